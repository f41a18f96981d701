"""Where each of a model's inputs seems to be, and how its values would be read."""

from dataclasses import replace
from itertools import islice
from typing import cast

from periop.errors import InputError, TableError
from periop.scoring.procedures import FILLED_INPUTS, OPERATION_COLUMNS
from periop.service.pages import different_units, level_label
from periop.service.uploads.messages import for_the_page
from periop.service.uploads.orders import Choice, Order
from periop.service.uploads.slots import (
    MOST_VALUES,
    Slot,
    Value,
    as_choice,
    cells_of,
    checked,
    found,
    value_counts,
)
from periop.tables.columns.inputs import InputReader
from periop.tables.columns.mapping import ColumnMapping
from periop.tables.columns.sources import find_source
from periop.tables.table import SourceTable
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput
from periop.vocabulary.parsing import parse_levels, with_unit

_MOST_CONSTANTS = 50
_BLANKS = (
    "A blank, or a value with several meanings, may give only a range of risk. A report leaves such rows out."
)


def input_slot(table: SourceTable, question: Input, order: Order, *, is_derived: bool = False) -> Slot:
    by_name, fault = Choice(), ""
    try:
        if source := find_source(table, question):
            by_name = as_choice(source.entry)
    except TableError as error:
        fault = for_the_page(error.message) * bool(table.mapping.get(question.name, *question.synonyms))
    usual = by_name
    if not by_name.source and not fault:
        is_listed = question.name in FILLED_INPUTS and table.mapping.get("operation")
        usual = Choice(listed=True) if is_listed else by_name
    chosen = checked(table, order.inputs.get(question.name))
    slot = Slot("inputs", question.name, question.label, chosen or usual, fault="" if chosen else fault)
    _offer_alternatives(slot, question, table, by_name, is_derived=is_derived)
    if slot.choice.column is None:
        slot.suggestion = None if slot.choice.source else table.nearest(question.name, *question.synonyms)
        if slot.choice.born and slot.choice.on and isinstance(question, NumberInput):
            _read_numbers(slot, question, table)
        return slot
    cells = cells_of(table, slot.choice.column)[slot.choice.column]
    counts = value_counts(cells)
    slot.examples = list(counts)[:4]
    if isinstance(question, CategoryInput):
        unit = slot.choice.unit or ""
        if (number := question.measurement) and any(with_unit(text, number.unit) != text for text in counts):
            slot.units, slot.needs_unit = different_units(number), False
        slot.offer([_as_level(question, *each, unit) for each in islice(counts.items(), 2 * MOST_VALUES)])
        # Many audits tick a box for "yes" and leave the others blank.
        if blank := len(cells) - sum(counts.values()):
            slot.values = [*slot.values, Value("", blank, "Not known", is_ambiguous=True)]
        slot.notice = _BLANKS * any(value.is_ambiguous for value in slot.values)
    else:
        _read_numbers(slot, question, table)
    return slot


def _offer_alternatives(
    slot: Slot, question: Input, table: SourceTable, by_name: Choice, *, is_derived: bool
) -> None:
    if question.name == "age":
        dates = (
            slot.choice
            if slot.choice.born is not None
            else by_name
            if by_name.born
            else Choice(born="", on="")
        )
        slot.alternatives.append(
            (Choice(born=dates.born, on=dates.on), "From the dates of birth and operation")
        )
    if question.name in FILLED_INPUTS and not by_name.source:
        column = found(table, *OPERATION_COLUMNS) or "the operation’s name"
        slot.alternatives.append((Choice(listed=True), f"Look it up from {column}"))
    constants = {"": "Work it out from other columns" if is_derived else "Not known for anyone"}
    if isinstance(question, CategoryInput):
        levels = [(level.name, level_label(level)) for level in question.levels]
        slot.meanings = [*levels, *slot.meanings]
        constants |= {name: f"Everyone: {label}" for name, label in levels if len(levels) <= _MOST_CONSTANTS}
    if slot.choice.constant is not None:
        constants.setdefault(slot.choice.constant, f"Everyone: {slot.choice.constant}")
    slot.alternatives += [(Choice(constant=name), label) for name, label in constants.items()]


def _as_level(question: CategoryInput, text: str, rows: int, unit: str) -> Value:
    try:
        levels = parse_levels(question, with_unit(text, unit))
    except InputError:
        return Value(text, rows, question.unseen or "")
    labels = [level_label(question.levels[at]) for at in levels or ()]
    return Value(text, rows, " or ".join(labels) or "Not known", is_ambiguous=len(labels) > 1)


def _read_numbers(slot: Slot, question: NumberInput, table: SourceTable) -> None:
    units = different_units(question) if question.unit and slot.choice.column else []
    slot.units = units
    as_written = slot.choice.model_copy(update={"values": {}})
    table = replace(table, mapping=ColumnMapping({question.name: as_written.entry}))
    try:
        source = find_source(table, question)
    except TableError:
        slot.fault = f"The column's name suggests a unit other than {question.unit}. Choose its unit."
        return
    assert source is not None
    frame = cells_of(table, *source.entry.columns)
    try:
        reader = InputReader(table, source)
        problems = reader.read(frame).problems
        reader.tally.check_unit()
    except TableError as error:
        # The unit is left for the user: one that the page filled in would come back as declared.
        slot.fault = for_the_page(error.message)
        return
    if units:
        slot.change(unit=next(unit for unit in units if question.factor(unit) == source.factor))
    try:
        reader.tally.check_codes()
    except TableError as error:
        counts, codes = value_counts(frame[str(slot.choice.column)]), cast("list[str]", error.fields["codes"])
        slot.values = [
            Value(code, counts.get(code, 0), "", meanings=[(code, "A real value")]) for code in codes
        ]
        slot.notice, slot.unread = for_the_page(error.message), ""
        return
    if unread := int(problems.present.sum()):
        slot.fault = f"{unread:,} cannot be used, such as {problems[int(problems.present.argmax())]}"
        if slot.choice.column:
            counts = value_counts(frame[slot.choice.column].filter(problems.present))
            slot.offer([Value(text, rows, "") for text, rows in counts.items()] if len(counts) <= 30 else [])
