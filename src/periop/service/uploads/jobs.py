"""An order carried out by the same functions that the command line calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from periop.cohort.ledger import Exclusion
from periop.errors import InputError, counted
from periop.models.catalogue import Target
from periop.results import Result
from periop.service.uploads.columns import ROLES
from periop.service.uploads.messages import on_the_page
from periop.service.uploads.orders import HAPPENED, Brief, Choice, Order
from periop.tables.options import TableOptions
from periop.validation.result import Excluded
from periop.vocabulary.spelling import is_missing


@dataclass(frozen=True)
class Product:
    """A file to download, and what to say of it."""

    path: Path
    summary: Sequence[str]
    warnings: Sequence[str] = ()


def run(table: Path, order: Order, targets: Sequence[Target], brief: Brief) -> Product:
    for role in ROLES[order.job]:
        if not role.optional and order.column_for(role.name) is None:
            raise InputError("upload.column_needed", 'Choose a column for "{label}".', label=role.label)
    # An optional input that the user leaves out must not be found by its name after all.
    mapping = {
        name: choice.entry if choice.source else {"constant": ""}
        for name, choice in order.inputs.items()
        if not choice.listed
    }
    if outcome := order.roles.get("outcome"):
        values = {written: meant and _word_for(meant, outcome) for written, meant in outcome.values.items()}
        mapping["outcome"] = {"values": values}
    options: TableOptions = {**order.reading, "mapping": mapping}
    if order.job == "score":
        return _score(table, order, targets, brief, options)
    return (_validate if order.job == "validate" else _monitor)(table, order, targets, options)


def _word_for(meaning: str, outcome: Choice) -> str:
    """The table's own first word with this meaning, so that a report can quote it."""
    words = (written for written, meant in outcome.values.items() if meant == meaning)
    return next((word for word in words if not is_missing(word)), meaning)


def _beside(table: Path, ending: str) -> Path:
    return Path(f"{Path(table.name.removesuffix('.gz')).stem}-{ending}")


def _score(
    table: Path, order: Order, targets: Sequence[Target], brief: Brief, options: TableOptions
) -> Product:
    from periop.reports.scoring import coverage_sentence, reading_lines
    from periop.scoring.score import score_to_file

    out = _beside(table, "scored.xlsx" if order.as_workbook else "scored.csv")
    procedures = brief.procedures if any(choice.listed for choice in order.inputs.values()) else None
    coverage = score_to_file(table, targets, out, procedures=procedures, **options)
    scale = "Risks are probabilities: 0.03 is 3%."
    return Product(out, [*map(coverage_sentence, coverage), scale, *reading_lines(coverage[0])])


def _validate(table: Path, order: Order, targets: Sequence[Target], options: TableOptions) -> Product:
    from periop.validation.job import validate
    from periop.validation.result import Validation

    outcome, by = str(order.column_for("outcome")), order.column_for("by")
    result = validate(
        table,
        outcome=outcome,
        event=_word_for(HAPPENED, order.roles["outcome"]),
        model=targets,
        by=by or (),
        duplicates=order.duplicates,
        **options,
    )
    assert isinstance(result, Validation)
    return _report(result, _beside(table, "validation.html"), result.exclusions)


def _monitor(table: Path, order: Order, targets: Sequence[Target], options: TableOptions) -> Product:
    from periop.monitoring.job import monitor

    if len(targets) > 1:
        raise InputError("upload.one_model", "Monitoring follows one model. Choose just one.")
    result = monitor(
        table,
        date=str(order.column_for("date")),
        outcome=order.column_for("outcome"),
        event=_word_for(HAPPENED, order.roles["outcome"]),
        model=targets[0],
        unit=order.column_for("unit"),
        patient=order.column_for("patient"),
        duplicates=order.duplicates,
        **options,
    )
    return _report(result, _beside(table, "monitoring.html"), result.exclusions)


def _report(result: Result, path: Path, exclusions: Sequence[Exclusion | Excluded]) -> Product:
    from periop.reports.builders import document_of
    from periop.reports.output import write_page

    document = document_of(result).worded(on_the_page)
    write_page(document, path)
    left_out = (f"Left out: {counted(each.n, 'row')} ({each.reason})." for each in exclusions if each.n)
    return Product(path, [document.subtitle, *left_out, "Open the report in any browser."], result.warnings)
