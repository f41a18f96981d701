"""An order carried out by the same functions that the command line calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import periop
from periop.cohort.where import Condition
from periop.errors import InputError, counted
from periop.models.catalogue import Target
from periop.models.files import model_json
from periop.reports.document import Document
from periop.service.uploads.catalogue import JOBS, OPERATION, OUTCOME, SCALES
from periop.service.uploads.mapping_file import as_mapping_file, sections_of
from periop.service.uploads.messages import on_the_page
from periop.service.uploads.orders import HAPPENED, Brief, Choice, Order, Product
from periop.tables.writing.files import write_file
from periop.tables.writing.tables import write_table
from periop.vocabulary.spelling import is_missing, name_key

_MAPPING: dict[Product, str] = {"mapping": "These choices, as a mapping file for next time"}


@dataclass(frozen=True)
class Download:
    """A file, what to say of it, and the ``others`` that the same order can give."""

    path: Path
    summary: Sequence[str] = ()
    warnings: Sequence[str] = ()
    others: Mapping[Product, str] = field(default_factory=dict)


def run(table: Path, order: Order, targets: Sequence[Target], brief: Brief) -> Download:
    if order.product == "mapping":
        write_file(path := _beside(table, "mapping.toml"), as_mapping_file(order))
        return Download(path)
    keywords = _keywords(order, targets, brief)
    if order.job == "score":
        return _score(table, order, keywords)
    return _product(getattr(periop, order.job)(table, duplicates=order.duplicates, **keywords), table, order)


def _keywords(order: Order, targets: Sequence[Target], brief: Brief) -> dict[str, Any]:
    """The page remembers choices for other jobs and models too, so only this one's are passed on."""
    asked = {name for target in targets for name in target.model.questions}
    # An optional input that the user leaves out must not be found by its name after all.
    inputs = {
        name: each if each.source else Choice(constant="")
        for name, each in order.inputs.items()
        if name in asked
    }
    is_listed = any(choice.listed for choice in inputs.values())
    names = [role.name for role in (*order.asked_roles, *[OPERATION] * is_listed)]
    roles = {name: order.roles[name] for name in names if order.column_for(name)}
    _check_not_shadowed(roles, inputs)
    keywords: dict[str, Any] = {**order.reading, **_options(order), **_columns(order)}
    if outcome := roles.get(OUTCOME.name):
        values = {written: meant and _word_for(meant, outcome) for written, meant in outcome.values.items()}
        recoded = {written: meant for written, meant in values.items() if written != meant}
        roles[OUTCOME.name] = outcome.model_copy(update={"values": recoded})
        keywords["event"] = _word_for(HAPPENED, outcome)
    keywords["mapping"] = sections_of(order.model_copy(update={"inputs": inputs, "roles": roles}))
    if outcome and name_key(column := str(outcome.column)) in _filtered_on(keywords):
        # The filter is written in the table's own words, so the recoded outcome goes by another name.
        keywords["outcome"] = f"{column} as chosen"
        keywords["mapping"][keywords["outcome"]] = {"column": column} | keywords["mapping"].pop(column, {})
    if targets:
        keywords["model"] = targets if JOBS[order.job].several_models else targets[0]
    return keywords | ({"procedures": brief.procedures} if is_listed else {})


def _filtered_on(keywords: Mapping[str, Any]) -> set[str]:
    return {name_key(Condition.parse(text).column) for text in keywords.get("where", ())}


def _check_not_shadowed(roles: Mapping[str, Choice], inputs: Mapping[str, Choice]) -> None:
    """A job finds its columns by name, and an input's name means wherever that input comes from."""
    for column in (str(choice.column) for choice in roles.values()):
        for name, choice in inputs.items():
            if name_key(name) == name_key(column) and choice.column != column:
                raise InputError(
                    "upload.column_shadowed",
                    'The column "{column}" has the name of one of the model’s inputs, which you take from elsewhere. '
                    "Rename that column in the file.",
                    column=column,
                )


def _columns(order: Order) -> dict[str, str]:
    columns = {}
    for role in order.asked_roles:
        column, keyword = order.column_for(role.name), role.name
        if column and role.name in SCALES:
            keyword = SCALES[role.name].get(order.roles[role.name].unit or "", "")
        if column and keyword:
            columns[keyword] = column
        elif column or not role.optional:
            what = "the scale of" if column else "a column for"
            raise InputError("upload.column_needed", 'Choose {what} "{role}".', what=what, role=role.label)
    return columns


def _options(order: Order) -> dict[str, object]:
    options = {}
    for control in JOBS[order.job].controls:
        if text := order.options.get(control.keyword, "").strip():
            try:
                options[control.keyword] = control.read(text)
            except ValueError:
                raise InputError(
                    "upload.not_a_number", '"{option}" takes a whole number.', option=control.label
                ) from None
    return options


def _word_for(meaning: str, outcome: Choice) -> str:
    """The table's own first word with this meaning, so that a report can quote it."""
    words = (written for written, meant in outcome.values.items() if meant == meaning)
    return next((word for word in words if not is_missing(word)), meaning)


def _beside(table: Path, ending: str) -> Path:
    return Path(f"{Path(table.name.removesuffix('.gz')).stem}-{ending}")


def _score(table: Path, order: Order, keywords: dict[str, Any]) -> Download:
    from periop.reports.scoring import coverage_sentence, reading_lines

    out = _beside(table, "scored.xlsx" if order.as_workbook else "scored.csv")
    coverage = periop.score_to_file(table, out=out, **keywords)
    scale = "Risks are probabilities: 0.03 is 3%."
    return Download(
        out, [*map(coverage_sentence, coverage), scale, *reading_lines(coverage[0])], (), _MAPPING
    )


def _product(result: Any, table: Path, order: Order) -> Download:
    from periop.reports.builders import document_of
    from periop.reports.monitoring.review import unit_charts

    others: dict[Product, str] = {"word": "The report in Word"}
    if order.job == "monitor":
        others["cases"] = "The cases behind the signals (it identifies patients)"
        others |= {"charts": "Every unit’s chart"} if result.has_units else {}
    others |= {"model": "The new model, for the calculator"} if order.job == "recalibrate" else {}
    if order.product != "main" and order.product not in others:
        raise InputError("upload.no_such_product", "This job does not make that.")
    if order.product == "cases":
        write_table(result.cases(), path := _beside(table, "cases.xlsx"))
        return Download(path)
    if order.product == "model":
        write_file(path := Path(f"{result.model.name}.json"), model_json(result.model))
        return Download(path)
    document = document_of(result)
    if order.product == "charts":
        return _report(replace(document, sections=[unit_charts(result)]), _beside(table, "units.html"))
    left_out = (
        f"Left out: {counted(each.n, 'row')} ({each.in_words or each.reason})."
        for each in getattr(result, "exclusions", ())  # a withheld result has none
        if each.n
    )
    report = _report(document, _beside(table, f"{order.job}.{'docx' if order.product == 'word' else 'html'}"))
    summary = [document.subtitle, *left_out, "Open the report in any browser."]
    return Download(report.path, summary, result.warnings, others | _MAPPING)


def _report(document: Document, path: Path) -> Download:
    from periop.reports.rendering.output import write_page

    return Download(write_page(document.worded(on_the_page), path))
