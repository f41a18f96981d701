"""Writing the codes that were not understood, as tables for the hospital to fill in."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import count
from pathlib import Path

import polars as pl

from periop.ehr.terminology.codings import Coding
from periop.ehr.terminology.list_files import DEFAULTS, OMOP
from periop.ehr.terminology.local_codes import TABLES, Key, key_of, kind_of_file, listed_codes
from periop.ehr.terminology.lookups import Lookups, make_folder
from periop.ehr.terminology.suggestions import suggestion
from periop.errors import listed, warn
from periop.messages import Setting
from periop.tables.writing.files import write_file
from periop.tables.writing.tables import write_table

MIN_USES = 5
_COLUMNS = dict.fromkeys(("file", "kind", "system", "code", "display"), pl.String()) | {
    "records": pl.Int64(),
    "suggestion": pl.String(),
}
# A record or telephone number, a date, an address for email, or a name with its title.
_IDENTIFYING = re.compile(
    r"\d(?:[ -]?\d){5,}|\d{1,4}[/.-]\d{1,2}[/.-]\d{2,4}|\S@\S+\.|\b(?:Mr|Mrs|Ms|Miss|Dr|MRS?)\.? [A-Z]|\bDOB\b"
)
# What a spreadsheet would turn into another number, a date or a truth value.
_FRAGILE = (
    r"(?i)^(?:0\d.*|\d{12,}|\d+[^\d].*|[.,('].*|true|false"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d+)$"
)
_GUIDE = """\
These tables list the codes that periop did not understand, commonest first.

Fill in the column "meaning", and pass this folder to periop as its tables. To take the suggestion, write accept.
A row that you leave empty stays unknown. Do not remove the apostrophe before a code: it keeps a spreadsheet from
changing it. To mark all the other codes of a system as irrelevant, add a row whose code is *.

"""
_ALSO = {
    "unit": "the unit as UCUM writes it, such as g/L",
    "operation": "a system and code, such as opcs4 H07.1 or cpt 44160, or ",
    "diagnosis": "a system and code, such as icd10 I50.9 or icd10cm N18.4 (several with ; between), or ",
    "drug": "the drug's generic name, an ATC code such as atc N02AA01, or ",
}


def _local_tables(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.~]*")) if kind_of_file(path)]


def tables_to_read(out: Path) -> Path | None:
    """The folder itself, if an earlier run or the hospital has put tables in it."""
    return (
        out
        if _local_tables(out) or any((out / path.name).exists() for path in DEFAULTS.glob("*.csv"))
        else None
    )


def write_unread_codes(
    unread: Mapping[tuple[str, Coding], int],
    lookups: Lookups,
    out: Path,
    *,
    excel: bool = False,
    min_uses: int = MIN_USES,
) -> pl.DataFrame:
    """No file that is already in ``out`` is touched: codes that none of them lists go in a further one.

    Returns every code that is still unread, with the file that lists it.
    """
    files = {
        key_of(kind, coding): path for path in _local_tables(out) for _, kind, coding, _ in listed_codes(path)
    }
    fresh = {kind: _free_name(out, stem, ".xlsx" if excel else ".csv") for kind, stem in TABLES.items()}
    rows = pl.DataFrame(
        [
            (
                files.get(key, fresh[key[0]]).name,
                key[0],
                *coding,
                records,
                suggestion(key[0], coding, lookups),
            )
            for key, coding, records in _fit_to_show(unread, min_uses)
        ],
        schema=_COLUMNS,
        orient="row",
    ).sort("records", "system", "code", "display", descending=[True, False, False, False])
    for kind, path in fresh.items():
        if (new := rows.filter(file=path.name)).height:
            make_folder(out)
            write_table(_to_fill_in(new, kind, excel=excel), path)
    if rows.height and not (guide := out / "README.txt").exists():
        write_file(guide, _guide(lookups).encode())
    standard = (
        lookups.values.meaning("code_system", each) for each in rows.filter(kind="diagnosis")["system"]
    )
    if not (lookups.snomed_maps or lookups.vocabulary) and {"snomed", "omop"} & set(standard):
        warn(
            "codes.need_a_map",
            "Some diagnoses are in SNOMED CT, which need not be filled in by hand.",
            "Give a map with {maps}, or OMOP's vocabulary with {vocabulary}.",
            maps=Setting("snomed_maps"),
            vocabulary=Setting("vocabulary"),
        )
    return rows


def _fit_to_show(unread: Mapping[tuple[str, Coding], int], min_uses: int) -> list[tuple[Key, Coding, int]]:
    """Each code once, with its commonest name. What somebody typed about one patient is left out."""
    spellings: dict[Key, Counter[Coding]] = defaultdict(Counter)
    # One row is enough for a record that repeats its code as a source value, or as an OMOP concept.
    coded = [(kind, each) for kind, each in unread if each.system not in ("", OMOP)]
    twins = {(kind, "", each.code) for kind, each in coded} | {
        (kind, OMOP, each.display) for kind, each in coded
    }
    for (kind, coding), records in unread.items():
        name = coding.display if coding.system == OMOP else coding.code
        is_twin = bool(name) and (kind, coding.system, name) in twins
        if kind in TABLES and (coding.code or coding.display) and not is_twin:
            spellings[key_of(kind, coding)][coding] += records
    shown, withheld = [], 0
    for key, seen in spellings.items():
        coding = min(seen, key=lambda each: (not each.display, -seen[each], each))
        is_rare = seen[coding] < min_uses
        is_typed = not coding.code or not coding.system
        if is_typed and _is_private(key[0], coding, is_rare=is_rare):
            withheld += seen.total()
            continue
        varies = len({each.display for each in seen} - {""}) > 1
        if _IDENTIFYING.search(coding.display) or (is_rare and varies):
            coding = coding._replace(display="")
        shown.append((key, coding, seen.total()))
    if withheld:
        warn(
            "codes.withheld",
            "{records:,} records have only free text, which is rare or may identify a patient, and is not listed.",
            "To list the rare ones, set {setting}.",
            records=withheld,
            setting=Setting("min_uses", 1),
        )
    return shown


def _is_private(kind: str, coding: Coding, *, is_rare: bool) -> bool:
    """Of a text with no code, or a cell with no system, which may hold anything."""
    text = coding.code or coding.display
    if kind == "test" and coding.code:  # a laboratory's own codes are often long numbers
        return not text.isdigit() and " " in text and _IDENTIFYING.search(text) is not None
    if text.isdigit():
        return is_rare and len(text) > 4
    return _IDENTIFYING.search(text) is not None or (is_rare and (not coding.code or " " in text))


def _free_name(folder: Path, stem: str, suffix: str) -> Path:
    taken = {path.name.lower().partition(".")[0] for path in folder.glob("*")}
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return folder / (next(name for name in names if name not in taken) + suffix)


def _to_fill_in(rows: pl.DataFrame, kind: str, *, excel: bool) -> pl.DataFrame:
    code = pl.col("code")
    is_fragile = code.str.starts_with("'") if excel else code.str.contains(_FRAGILE)
    table = rows.drop("file", "kind").with_columns(
        code=pl.when(is_fragile).then("'" + code).otherwise(code), meaning=pl.lit("")
    )
    table = table.with_columns(pl.col(pl.String).replace("", None))
    return table.drop("display").rename({"system": "test", "code": "unit"}) if kind == "unit" else table


def _guide(lookups: Lookups) -> str:
    choices = lookups.local_meanings.choices
    return _GUIDE + "".join(
        f"{stem}: {_ALSO.get(kind, '')}{'' if kind == 'unit' else listed(choices(kind), 100)}\n\n"
        for kind, stem in TABLES.items()
    )
