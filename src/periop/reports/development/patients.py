"""Who a model was fitted to, whether they were enough, and what it does with a missing answer."""

from collections.abc import Iterator
from dataclasses import replace

from periop.development.design.description import heading
from periop.development.methods.report import event_word
from periop.development.results import Fitted
from periop.errors import counted
from periop.models.model import Model
from periop.reports import formats
from periop.reports.document import Table, Text
from periop.reports.flow import flow_table
from periop.reports.validation.cohort import cohort_table
from periop.reports.validation.words import Words


def fitted_to(result: Fitted) -> str:
    """``6,083 patients with 48 deaths (0.79%)``, and their operations if some had several."""
    rate = formats.percent(result.patients_with_event / result.patients)
    events = counted(result.patients_with_event, event_word(result))
    if result.patients == result.n:
        return f"{counted(result.n, 'patient')} with {events} ({rate})"
    outcome = "died" if result.model.outcome().mortality else "had the event"
    return (
        f"{counted(result.n, 'operation')} on {counted(result.patients, 'patient')}, of whom "
        f"{result.patients_with_event:,} {outcome} ({rate}). That outcome followed "
        f"{counted(result.events, 'operation')}"
    )


def flow(result: Fitted) -> Table:
    word = event_word(result)
    table = flow_table(result.rows, result.exclusions, (result.n, result.events), word)
    if result.patients < result.n:
        table = replace(table, columns=[*table.columns[:-1], f"Rows with a known {word}"])
    return table


def cohort(result: Fitted) -> Iterator[Table]:
    if not result.cohort:
        return
    words = Words.about(
        result.level, mortality=result.model.outcome().mortality, repeats=result.patients < result.n
    )
    table = cohort_table(result.cohort, result.n, result.events, words)
    if result.patients < result.n:
        totals, *rows = table.rows
        table = replace(table, caption="Operations by outcome.", rows=[["Operations", *totals[1:]], *rows])
    yield table


def sample_size(result: Fitted) -> Text:
    needed = result.sample_size
    return Text(
        f"For {counted(needed.parameters, 'candidate parameter')}, Riley’s criteria (BMJ 2020;368:m441) ask for "
        f"{counted(needed.n, 'patient')}, and there were {result.patients:,}: "
        f"{'enough' if result.patients >= needed.n else 'too few'}. That takes the model to explain 15% of what a "
        "perfect one would."
    )


def fills(model: Model) -> Table:
    rows = (
        {"Input": heading(question), "If it is missing": _fill(model, name)}
        for name, question in model.questions.items()
        if name in model.terms_on and model.fills
    )
    caption = "What the model does with an answer that was not measured."
    note = "An empty cell counts as not measured. An answer that is left out or unreadable gives a range."
    return Table.of("fills", caption, rows, note=note, labels=2)


def _fill(model: Model, name: str) -> str:
    if (fill := model.fills.get(name)) is None:
        return "a range of risks"
    if isinstance(fill.value, str):
        taken = fill.note or f"taken as {fill.value}"
    else:
        taken = f"taken as {formats.trimmed(fill.value)}"
    if any(term.kind == "missing" for term in model.terms_on[name]):
        return f"{taken}, and its term for a missing answer is added"
    return taken
