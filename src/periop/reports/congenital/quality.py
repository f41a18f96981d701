"""The quality of an extract. Records are named only by their rows."""

from collections.abc import Iterator, Sequence

from periop.congenital.coding.allocation import audit_rules
from periop.congenital.records.duplicates import Duplicate
from periop.congenital.records.quality import ExtractQuality, FieldCompleteness
from periop.errors import counted, listed
from periop.reports import formats
from periop.reports.document import Block, Heading, Table, Text

_MOST_LISTED = 50
_MOST_ROWS = 8


def summary(quality: ExtractQuality) -> Text:
    overall = quality.overall
    return Text(
        f"Data quality: {formats.percent(overall.recorded['diagnosis'] / overall.n)} of operations have a usable "
        f"diagnosis; {counted(len(quality.exact_duplicates), 'exact duplicate')} excluded; "
        f"{counted(len(quality.probable_duplicates), 'probable duplicate')} and "
        f"{counted(len(quality.unknown_codes), 'unknown code')} to check.",
        summary=True,
    )


def blocks(quality: ExtractQuality) -> Iterator[Block]:
    yield summary(quality)
    rows: list[Sequence[str] | str] = [_completeness(quality.overall)]
    for title, levels in (("By year", quality.by_year), ("By centre", quality.by_centre)):
        rows += [title, *map(_completeness, levels)] if levels else []
    yield Table(
        "completeness",
        "The share of children’s heart operations with each field.",
        ["", "Records", *(name.capitalize() for name in quality.overall.recorded)],
        rows,
        note="A blank comorbidity may mean that there was none. A centre that records few has its risks understated.",
    )
    queries = (
        {
            "Problem": each.problem,
            "Rows": listed(each.rows, _MOST_ROWS),
            "Records": formats.count(len(each.rows)),
        }
        for each in quality.queries
    )
    note = "Rows are numbered as a spreadsheet shows them. The result’s JSON lists them all."
    yield Table.of("queries", "Records to check.", queries, note=note, labels=2)
    codes = (
        {
            "Code": each.code,
            "Field": each.field,
            "Records": formats.count(each.n),
            "First row": str(each.first_row),
        }
        for each in quality.unknown_codes[:_MOST_LISTED]
    )
    caption = "Codes that are in none of the tables, and so had no effect."
    yield Table.of("unknown-codes", caption, codes, note=_cut_short(len(quality.unknown_codes)), labels=2)
    yield from _duplicates(quality.exact_duplicates, quality.probable_duplicates)
    yield Heading("Where each field was found")
    yield Table(
        "columns",
        "The columns that were read.",
        ["Field", "Columns"],
        [[name, listed(columns, 4) or "(a constant)"] for name, columns in quality.columns.items()],
        labels=2,
    )


def credit() -> Text:
    return Text(
        f"Specific procedures are allocated by the rules of the National Congenital Heart Disease Audit, version "
        f"{audit_rules().version.split()[0]} (John Stickley, for NICOR). Diagnoses and flags come from the code tables "
        "that were supplied; those of PRAiS 4 are by UCL’s Clinical Operational Research Unit "
        "(doi:10.5281/zenodo.14039422, CC BY-NC-SA 4.0). Neither body has endorsed periop. The limits of a plausible "
        "weight for age are periop’s own."
    )


def _completeness(level: FieldCompleteness) -> list[str]:
    return [
        level.level,
        formats.count(level.n),
        *(formats.percent(n / level.n) for n in level.recorded.values()),
    ]


def _duplicates(exact: Sequence[Duplicate], probable: Sequence[Duplicate]) -> Iterator[Block]:
    if exact or probable:
        yield Heading("Duplicates")
    if exact:
        pairs = listed((f"{each.row} (of {each.earlier_row})" for each in exact), _MOST_LISTED)
        yield Text(f"These rows are exact copies, and were excluded: {pairs}.")
    rows = (
        {"Why": formats.capitalised(each.reason), "Row": str(each.row), "Like row": str(each.earlier_row)}
        for each in probable[:_MOST_LISTED]
    )
    caption = "Probable duplicates. They stay in until they are removed from the extract."
    yield Table.of("probable-duplicates", caption, rows, note=_cut_short(len(probable)))


def _cut_short(total: int) -> str:
    return (
        f"These are the first {_MOST_LISTED} of {total:,}. The result’s JSON lists them all."
        if total > _MOST_LISTED
        else ""
    )
