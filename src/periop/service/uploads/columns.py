"""A first look at a table: where each input seems to be, and how its values would be read."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from periop.errors import InputError, TableError
from periop.models.catalogue import Target
from periop.scoring.procedures import FILLED_INPUTS, OPERATION_COLUMNS
from periop.scoring.scorer import column_names_for
from periop.service.pages import different_units, level_label
from periop.service.uploads.messages import for_the_page
from periop.service.uploads.orders import DID_NOT_HAPPEN, HAPPENED, Choice, Order
from periop.tables.columns import ages
from periop.tables.columns.distinct import distinct
from periop.tables.columns.inputs import InputReader
from periop.tables.columns.mapping import ColumnMapping
from periop.tables.columns.sources import find_source
from periop.tables.table import Table, open_table
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput
from periop.vocabulary.parsing import parse_levels
from periop.vocabulary.spelling import is_missing, value_key

MOST_VALUES = 30
_MOST_CONSTANTS = 50


@dataclass(frozen=True)
class Role:
    """A column that a job needs besides the models' inputs."""

    name: str
    label: str
    help: str
    usual_names: tuple[str, ...] = ()
    optional: bool = False


_OUTCOME = Role(
    "outcome", "Outcome", "Whether it happened to each patient.", ("outcome", "died", "death", "mortality")
)
ROLES = {
    "score": (),
    "validate": (_OUTCOME, Role("by", "Subgroups", "Such as hospital or sex, to compare.", optional=True)),
    "monitor": (
        _OUTCOME,
        Role("date", "Date of the operation", "", ("date", *ages.OPERATION_COLUMNS)),
        Role("unit", "Hospital, team or surgeon", "To compare them.", optional=True),
        Role(
            "patient",
            "Patient identifier",
            "So that a return to theatre is not counted twice.",
            optional=True,
        ),
    ),
}


@dataclass(frozen=True)
class Value:
    """One value in a column. ``reading`` is what it is taken to mean, and is empty if it is not understood."""

    written: str
    rows: int
    reading: str
    is_ambiguous: bool = False


@dataclass
class Slot:
    """One thing to be found in the table, as the page asks about it."""

    group: str
    name: str
    label: str
    choice: Choice
    help: str = ""
    optional: bool = False
    suggestion: str | None = None
    alternatives: list[tuple[Choice, str]] = field(default_factory=list)
    """The sources other than a column, each with its wording."""
    units: Sequence[str] = ()
    examples: Sequence[str] = ()
    values: Sequence[Value] = ()
    meanings: Sequence[tuple[str, str]] = ()
    fault: str = ""


@dataclass(frozen=True)
class Survey:
    name: str
    rows: int
    columns: Sequence[str]
    is_text: bool
    slots: Sequence[Slot]


def look_over(path: Path, order: Order, targets: Sequence[Target], most_rows: int) -> Survey:
    """Count the rows and, if the order is to inspect, lay the user's choices over those that names settle."""
    wanted = [*column_names_for(targets), *(name for role in ROLES[order.job] for name in role.usual_names)]
    with open_table(path, wanted, order.reading) as table:
        rows = 0
        for batch in table.batches(table.columns[:1]):
            if (rows := rows + batch.height) > most_rows:
                raise TableError(
                    "upload.too_many_rows",
                    "{path} has more than the {most_rows:,} rows that an upload may have.",
                    path=path,
                    most_rows=most_rows,
                )
        slots = list(_slots(table, order, targets)) if order.step == "inspect" else []
        return Survey(table.name, rows, table.columns, table.is_text, slots)


def _slots(table: Table, order: Order, targets: Sequence[Target]) -> Iterator[Slot]:
    for role in ROLES[order.job]:
        yield _role_slot(table, role, order.roles.get(role.name))
    questions = {each.name: each for target in reversed(targets) for each in target.model.inputs}
    for name in dict.fromkeys(name for target in targets for name in target.model.questions):
        slot = _input_slot(table, questions[name], order)
        slot.optional = all(
            each.model.is_optional(name) or name not in each.model.questions for each in targets
        )
        yield slot


def _found(table: Table, *names: str) -> str | None:
    with suppress(TableError):
        return table.find(*names)
    return None


def _checked(table: Table, choice: Choice | None) -> Choice | None:
    """A choice made for another sheet or header is forgotten."""
    named = (choice.column, choice.born, choice.on) if choice else ()
    return choice if all(name is None or name in table.columns for name in named) else None


def _role_slot(table: Table, role: Role, chosen: Choice | None) -> Slot:
    choice = _checked(table, chosen) or Choice(column=_found(table, *role.usual_names))
    slot = Slot("roles", role.name, role.label, choice, role.help, role.optional)
    if choice.column is None:
        slot.suggestion = table.nearest(*role.usual_names)
        return slot
    cells = _cells(table, choice.column)[choice.column]
    counts = _counts(cells)
    slot.examples = list(counts)[:4]
    if role is _OUTCOME:
        if len(counts) > MOST_VALUES:
            slot.fault = f"This column has {len(counts):,} different values, so it cannot say yes or no."
            return slot
        # Many audits mark a death and leave the others blank.
        if blank := len(cells) - sum(counts.values()):
            counts[""] = blank
        # In a column called "alive", 1 is no death: so the user says what each value means.
        slot.values = [Value(text, rows, "Not known" * is_missing(text)) for text, rows in counts.items()]
        slot.meanings = [(HAPPENED, "It happened"), (DID_NOT_HAPPEN, "It did not happen")]
    return slot


def _input_slot(table: Table, question: Input, order: Order) -> Slot:
    by_name = Choice()
    with suppress(TableError):
        if source := find_source(table, question):
            by_name = Choice(column=source.entry.column, born=source.entry.born, on=source.entry.on)
    slot = Slot(
        "inputs", question.name, question.label, _checked(table, order.inputs.get(question.name)) or by_name
    )
    if by_name.born:
        slot.alternatives.append((by_name, f"From {by_name.born} and {by_name.on}"))
    operations = _found(table, *OPERATION_COLUMNS)
    if order.job == "score" and question.name in FILLED_INPUTS and operations and not by_name.source:
        slot.alternatives.append((Choice(listed=True), f"Look it up from {operations}"))
    slot.alternatives.append((Choice(constant=""), "Not known for anyone"))
    if isinstance(question, CategoryInput):
        slot.meanings = [(level.name, level_label(level)) for level in question.levels]
        if len(slot.meanings) <= _MOST_CONSTANTS:
            slot.alternatives += [
                (Choice(constant=name), f"Everyone: {label}") for name, label in slot.meanings
            ]
    if slot.choice.column is None:
        slot.suggestion = None if slot.choice.source else table.nearest(question.name, *question.synonyms)
        return slot
    frame = _cells(table, slot.choice.column)
    counts = _counts(frame[slot.choice.column])
    slot.examples = list(counts)[:4]
    if isinstance(question, CategoryInput):
        _read_levels(slot, question, counts)
        # Many audits tick a box for "yes" and leave the others blank.
        if blank := frame.height - sum(counts.values()):
            slot.values = [*slot.values, Value("", blank, "Not known", is_ambiguous=True)]
    else:
        _read_numbers(slot, question, table, frame)
    return slot


def _cells(table: Table, column: str) -> pl.DataFrame:
    return pl.concat(table.batches([column]))


def _counts(cells: pl.Series) -> dict[str, int]:
    """The rows that hold each value, commonest first. Spellings that a mapping cannot tell apart are one value."""
    values, codes = distinct(cells)
    rows = np.bincount(codes, minlength=len(values))
    commonest = np.argsort(-rows, kind="stable")
    spelling: dict[str, str] = {}
    counts: dict[str, int] = {}
    for text, count in zip(values.gather(commonest), rows[commonest].tolist(), strict=True):
        if text and text.strip():
            first = spelling.setdefault(value_key(text), text)
            counts[first] = counts.get(first, 0) + count
    return counts


def _read_levels(slot: Slot, question: CategoryInput, counts: dict[str, int]) -> None:
    def read(text: str, rows: int) -> Value:
        try:
            levels = parse_levels(question, text)
        except InputError:
            return Value(text, rows, question.unseen or "")
        labels = [level_label(question.levels[at]) for at in levels or ()]
        return Value(text, rows, " or ".join(labels) or "Not known", is_ambiguous=len(labels) > 1)

    values = [read(text, rows) for text, rows in list(counts.items())[: 20 * MOST_VALUES]]
    slot.values = sorted(values, key=lambda value: (bool(value.reading), not value.is_ambiguous))[
        :MOST_VALUES
    ]
    if (unread := sum(not value.reading for value in values)) > MOST_VALUES:
        slot.fault = f"At least {unread:,} different values are not understood. Is this the right column?"


def _read_numbers(slot: Slot, question: NumberInput, table: Table, frame: pl.DataFrame) -> None:
    units = different_units(question)
    slot.units = units if question.unit else ()
    as_written = slot.choice.model_copy(update={"values": {}})
    table = replace(table, mapping=ColumnMapping({question.name: as_written.entry}))
    try:
        source = find_source(table, question)
    except TableError:
        slot.fault = f"The column's name suggests a unit other than {question.unit}. Choose its unit."
        return
    assert source is not None
    if question.unit:
        slot.choice.unit = next(unit for unit in units if question.factor(unit) == source.factor)
    try:
        problems = InputReader(table, source).read(frame).problems
    except TableError as error:
        slot.fault = for_the_page(error.message)
        return
    if unread := int(problems.present.sum()):
        slot.fault = f"{unread:,} cannot be used, such as {problems[int(problems.present.argmax())]}"
        counts = _counts(frame[str(slot.choice.column)].filter(problems.present))
        if len(counts) <= MOST_VALUES:
            slot.values = [Value(text, rows, "") for text, rows in counts.items()]
