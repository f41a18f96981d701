"""Where each of a job's own columns seems to be, and what in it the user must settle."""

from collections.abc import Callable

from periop.cohort.units import look_alikes
from periop.errors import TableError
from periop.scoring.procedures import Procedures
from periop.service.uploads import catalogue
from periop.service.uploads.catalogue import Role
from periop.service.uploads.mapping_file import as_outcome
from periop.service.uploads.messages import for_the_page
from periop.service.uploads.orders import DID_NOT_HAPPEN, HAPPENED, Choice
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
from periop.tables.columns.dates import DateReader
from periop.tables.columns.kinds import kind_of
from periop.tables.columns.mapping import Entry
from periop.tables.table import SourceTable
from periop.vocabulary.spelling import is_missing

_MOST_OUTCOMES = 30
_MATCHES = 5


def role_slot(
    table: SourceTable, role: Role, chosen: Choice | None, procedures: Callable[[], Procedures]
) -> Slot:
    choice = checked(table, chosen) or _usual(table, role)
    choice = as_outcome(choice) if role.name == catalogue.OUTCOME.name else choice
    slot = Slot("roles", role.name, role.label, choice, role.help, role.optional)
    if choice.column is None:
        slot.suggestion = table.nearest(*role.usual_names)
        return slot
    cells = cells_of(table, choice.column)[choice.column]
    slot.units = list(catalogue.SCALES.get(role.name, ()))
    if saved := [scale for scale in slot.units if catalogue.SCALE_UNITS[scale] == choice.unit]:
        slot.change(unit=saved[0])
    slot.examples = list(value_counts(cells.head(1000)))[:4]
    match role.name:
        case catalogue.OUTCOME.name:
            _ask_outcomes(slot, value_counts(cells), len(cells))
        case catalogue.DATE.name | catalogue.DEATH_DATE.name:
            _ask_dates(slot, table, choice.column)
        case catalogue.UNIT.name:
            _ask_units(slot, value_counts(cells))
        case catalogue.OPERATION.name:
            _ask_operations(slot, value_counts(cells), procedures())
    return slot


def _usual(table: SourceTable, role: Role) -> Choice:
    """The column that the mapping file names, or else one with a usual name."""
    entry = table.mapping.get(role.name) or Entry()
    column = found(table, entry.column) if entry.column else found(table, *role.usual_names)
    return as_choice(table.entry_at(column, entry)) if column else Choice()


def _ask_outcomes(slot: Slot, counts: dict[str, int], rows: int) -> None:
    if len(counts) > _MOST_OUTCOMES:
        slot.fault = f"This column has {len(counts):,} different values, so it cannot say yes or no."
        return
    # Many audits mark a death and leave the others blank.
    if blank := rows - sum(counts.values()):
        counts[""] = blank
    # In a column called "alive", 1 is no death: so the user says what each value means.
    slot.values = [Value(text, rows, "Not known" * is_missing(text)) for text, rows in counts.items()]
    slot.meanings = [(HAPPENED, "It happened"), (DID_NOT_HAPPEN, "It did not happen"), *slot.meanings]
    slot.unread = ""


def _ask_dates(slot: Slot, table: SourceTable, column: str) -> None:
    frame, entry = (
        cells_of(table, column),
        Entry(column=column, missing=slot.choice.missing, swapped=slot.choice.swapped),
    )
    try:
        if kind_of(frame[column], column, entry, as_time=True) == "number":
            return  # a study's own day numbers
        states = DateReader(table, column, entry).read(frame).states
    except TableError as error:
        slot.fault = for_the_page(error.message)
        return
    counts = value_counts(frame[column].filter(states.unknown | states.unreadable))
    slot.offer(
        [
            Value(text, rows, "Not known" * is_missing(text), is_ambiguous=True)
            for text, rows in counts.items()
        ]
    )
    slot.meanings = [("unknown", "Not known"), *[("", "Alive")] * (slot.name == catalogue.DEATH_DATE.name)]
    slot.notice, slot.unread = (
        "These are not dates. A row whose date is not known is left out, and counted.",
        "",
    )


def _ask_units(slot: Slot, counts: dict[str, int]) -> None:
    alike: dict[str, dict[str, None]] = {}
    for group in look_alikes(list(counts)[: 10 * MOST_VALUES]):
        for name in group:
            alike.setdefault(name, {}).update(dict.fromkeys(other for other in group if other != name))
    # Each may only join a commoner name, so that two cannot change places.
    order = {name: place for place, name in enumerate(counts)}
    slot.values = [
        Value(
            name,
            counts[name],
            "A unit of its own",
            True,
            [(other, f"The same as {other}") for other in commoner],
        )
        for name, others in alike.items()
        if (commoner := [other for other in others if order[other] < order[name]])
    ][:MOST_VALUES]
    slot.meanings, slot.notice = (), "These names are nearly the same as others."


def _ask_operations(slot: Slot, counts: dict[str, int], procedures: Procedures) -> None:
    unlisted = [
        (name, rows) for name, rows in counts.items() if not (procedures.exactly(name) or is_missing(name))
    ]
    slot.values = [
        Value(name, rows, "", meanings=[(each.name, each.name) for each in procedures.search(name, _MATCHES)])
        for name, rows in unlisted[:MOST_VALUES]
    ]
    slot.meanings, slot.unread = (), "Not on the list: a range of risk"
    slot.notice = "Each menu has the closest operations on the list. None is used until you choose it."
