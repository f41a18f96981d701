"""The report of an extraction: cohort flow, Tables 1 and 2 of Bihorac et al., and data quality."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from periop.ehr.columns import COMPLICATIONS, MORTALITY, OUTCOMES
from periop.ehr.extraction import Extraction, Prevalence
from periop.errors import counted, listed
from periop.messages import Message
from periop.reports import figures, formats
from periop.reports.builders import builder
from periop.reports.document import Block, Bullets, Chart, Document, Figure, Section, Table, Text
from periop.reports.formats import ABSENT, capitalised, count, percent

_FORMATS = {"periop": "periop's record tables", "mimic": "MIMIC-IV", "omop": "OMOP CDM", "fhir": "FHIR R4"}
# Each complication's heading in a table, and its title in a figure.
_SHORT_NAMES = ("Kidney", "ICU", "Vent.", "Wound", "Neuro.", "Cardio.", "Sepsis", "VTE")
_TITLES = (
    "Kidney injury",
    "ICU > 48 h",
    "Ventilation > 48 h",
    "Wound",
    "Neurological",
    "Cardiovascular",
    "Sepsis",
    "Thrombosis",
)
_FLAG_GROUPS = {
    "charlson": "Charlson conditions",
    "elixhauser": "Elixhauser conditions",
    "drug": "Drugs on the day of admission",
}
_TABLE_NAMES = {
    "labs": "Laboratory results",
    "icu": "Intensive care",
    "operations": "Procedures",
    "deaths": "Death records",
}
_MOST_TYPES, _MOST_REASONS = 30, 25


@builder.register
def extraction_document(result: Extraction) -> Document:
    return Document(
        "Surgical cohort from hospital records",
        f"{Path(result.source).resolve().name} ({_FORMATS[result.format]})",
        [
            Section("Cohort", _flow(result)),
            Section("Outcomes", _outcomes(result)),
            Section("By type of surgery", _by_surgery(result)),
            Section("Data quality", _quality(result)),
            Section("Predictors", _predictors(result)),
            Section("Rules", [Bullets(result.rules)]),
        ],
    )


def _flow(result: Extraction) -> Iterator[Block]:
    yield Text(
        f"The cohort has {counted(result.n, 'index operation')} on {counted(result.patients, 'patient')}, "
        f"with {count(result.predictors)} predictors.",
        summary=True,
    )
    rows, left = [["Stays in the records", "", count(result.stays)]], result.stays
    for each in result.exclusions:
        left -= each.n
        rows.append([capitalised(each.reason), count(each.n), count(left)])
    rows.append(["In the cohort", "", count(result.n)])
    note = "A stay is counted under the first reason that applies."
    yield Table(
        "flow", "From stays to the cohort", ["", "Left out", "Remaining"], rows, note=note, summary=True
    )


def _outcomes(result: Extraction) -> Iterator[Block]:
    rows = (
        {
            "Outcome": OUTCOMES[name],
            "Events": count(each.events) if each.known else ABSENT,
            "Unknown": count(result.n - each.known),
            "Rate (95% CI)": formats.rate(each.rate) if each.known else ABSENT,
        }
        for name, each in result.outcomes.items()
    )
    note = "Rates are among the operations whose outcome is known. Complications are within the stay."
    yield Table.of("outcomes", "Outcomes after the index operation", rows, note=note, summary=True)
    by_reason: dict[str, list[str]] = {}
    for name, reason in result.unknown_because.items():
        by_reason.setdefault(reason, []).append(OUTCOMES[name].lower())
    if by_reason:
        yield Text("An outcome that the records cannot establish is unknown, not absent:")
        yield Bullets(
            [
                Message(
                    "records.unknown_because",
                    "{outcomes}: {reason}.",
                    outcomes=capitalised(formats.joined(names)),
                    reason=reason,
                )
                for reason, names in by_reason.items()
            ]
        )


def _cell(prevalence: Prevalence) -> str:
    if not prevalence.known:
        return ABSENT
    share = prevalence.events / prevalence.known
    rounded = "<1%" if 0 < share <= 0.005 else f"{share:.0%}"
    return formats.showing(f"{count(prevalence.events)} ({rounded})", prevalence.events, share=share)


def _by_surgery(result: Extraction) -> Iterator[Block]:
    shown = result.surgery_types[:_MOST_TYPES]
    groups = [
        ("All", result.n, result.outcomes),
        *((capitalised(each.name), each.n, each.outcomes) for each in shown),
    ]
    note = "Events (per cent of the operations whose outcome is known)."
    if len(shown) < len(result.surgery_types):
        note += f" Only the {_MOST_TYPES} commonest types are shown."

    def table(name: str, caption: str, headings: Mapping[str, str], key: str = "") -> Table:
        rows = [
            [label, count(n), *(_cell(outcomes[each]) for each in headings)] for label, n, outcomes in groups
        ]
        return Table(name, caption, ["Surgery", "n", *headings.values()], rows, note=note + key)

    if known := [name for name in COMPLICATIONS if result.outcomes[name].known]:
        key = (
            " Kidney: acute kidney injury. ICU, Vent.: intensive care, ventilation over 48 hours. Neuro.: neurological "
            "and delirium. Cardio.: cardiovascular. VTE: venous thromboembolism."
        )
        headings = dict(zip(COMPLICATIONS, _SHORT_NAMES, strict=True))
        yield table("complications", "Complications by type of surgery", headings, key)
        yield Chart(
            "complications",
            "Complications by type of surgery, with 95% intervals. The dashed line is the whole cohort's rate.",
            partial(_draw_rates, result, known),
            height=figures.grid_shape(len(known), 4)[0] * (0.8 + 0.17 * len(shown)),
        )
    if any(result.outcomes[name].known for name in MORTALITY):
        headings = {name: label.removeprefix("Death within ") for name, label in MORTALITY.items()}
        key = " Later horizons are known for fewer operations, so they can have fewer deaths."
        yield table("mortality", "Cumulative mortality by type of surgery", headings, key)


def _draw_rates(result: Extraction, names: list[str], figure: Figure) -> None:
    shown = result.surgery_types[:_MOST_TYPES]
    titles = dict(zip(COMPLICATIONS, _TITLES, strict=True))
    across = figures.grid_shape(len(names), 4)[1]
    for position, (axes, name) in enumerate(zip(figures.panels(figure, len(names), 4), names, strict=True)):
        figures.intervals(axes, range(len(shown)), [each.outcomes[name].rate for each in shown], markersize=3)
        axes.axvline(result.outcomes[name].rate.estimate or 0, **figures.REFERENCE)
        labels = [
            figures.shortened(capitalised(each.name)) if position % across == 0 else "" for each in shown
        ]
        figures.name_rows(axes, labels)
        axes.set_xlim(0, min(axes.get_xlim()[1], 1.02))
        axes.set_title(titles[name], fontsize=8.5)
        axes.locator_params(axis="x", nbins=3)
        figures.percent_axis(axes.xaxis)


def _quality(result: Extraction) -> Iterator[Block]:
    names = {each.table: _TABLE_NAMES.get(each.table, capitalised(each.table)) for each in result.tables}
    rows = (
        {
            "Table": names[each.table],
            "Read": count(each.read),
            "Usable": count(each.used),
            "Left out": count(each.read - each.used),
            "Unread": count(each.unread),
            "Understood": percent(each.understood) if each.understood is not None else ABSENT,
        }
        for each in result.tables
        if each.read or each.table != "deaths"
    )
    note = (
        "Most rows that are left out are understood, and of no use to a predictor. An unread row makes unknown "
        "whatever it might have changed."
    )
    is_unread = any(each.unread for each in result.tables)
    yield Table.of("records", "Rows in the records", rows, note=note, summary=is_unread)
    reasons: list[list[str] | str] = []
    for table in result.tables:
        if table.left_out:
            reasons.append(names[table.table])
            reasons += [
                [capitalised(each.reason), count(each.n), count(each.first_row)]
                for each in table.left_out[:_MOST_REASONS]
            ]
            if rest := table.left_out[_MOST_REASONS:]:
                reasons.append(
                    [counted(len(rest), "other reason"), count(sum(each.n for each in rest)), ABSENT]
                )
    if reasons:
        yield Table("left-out", "Why rows were left out", ["Reason", "Rows", "First at row"], reasons)
    unrecognised = (
        {
            "Field": capitalised(name.replace("_", " ")),
            "Written as (rows)": listed(f"{text} ({count(n)})" for text, n in spellings.items()),
        }
        for name, spellings in result.unrecognised.items()
    )
    note = "To give them a meaning, fill in the tables that periop ehr codes writes."
    yield Table.of(
        "unrecognised", "The commonest spellings that were not recognised", unrecognised, note=note, labels=2
    )


def _predictors(result: Extraction) -> Iterator[Block]:
    rows = (
        {
            "Column": each.column + (f" ({each.unit})" if each.unit else ""),
            "Known": percent(each.known / result.n),
            "Median (quartiles)": formats.quartiles(each.quartiles) if each.quartiles else "",
        }
        for each in result.completeness
        if each.known
    )
    never = [
        each.column.removeprefix("lab_").removesuffix("_last")
        for each in result.completeness
        if not each.known
    ]
    note = f"Never known: {listed(never, 60)}." if never else ""
    yield Table.of("predictors", "What was known before the operation", rows, note=note)
    if result.unknown_predictors:
        yield Table(
            "unknown",
            "Predictors that are unknown",
            ["Column", "Operations", "Share"],
            [[name, count(n), percent(n / result.n)] for name, n in result.unknown_predictors.items()],
            note="A record could not be read or placed in time, or the source lacks its kind. * is any ending.",
        )
    flags: list[list[str] | str] = []
    for prefix, heading in _FLAG_GROUPS.items():
        present = {
            name: each for name, each in result.flags.items() if name.startswith(prefix) and each.events
        }
        if present:
            flags.append(f"{heading} (known for {count(next(iter(present.values())).known)})")
            flags += [[name, count(each.events), formats.rate(each.rate)] for name, each in present.items()]
    if flags:
        note = "With no earlier diagnosis on record, conditions are unknown. Those that nobody had are not shown."
        yield Table(
            "conditions", "Conditions and drugs", ["Column", "Operations", "Rate (95% CI)"], flags, note=note
        )
