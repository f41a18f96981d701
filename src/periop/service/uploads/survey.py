"""A first look at a table: its first rows as they were read, and each thing that the job must find in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from periop.errors import TableError
from periop.models.catalogue import Target
from periop.results import TableReading
from periop.scoring.procedures import COMMON, load_procedures
from periop.scoring.scorer import column_names_for
from periop.service.uploads.catalogue import OPERATION
from periop.service.uploads.input_slots import input_slot
from periop.service.uploads.mapping_file import loaded_sections
from periop.service.uploads.orders import Order
from periop.service.uploads.role_slots import role_slot
from periop.service.uploads.slots import Slot
from periop.tables.layout.header import ROW
from periop.tables.reading import reading_of, where_read
from periop.tables.table import SourceTable, open_table
from periop.vocabulary.parsing import as_text

_ROWS_SHOWN, _COLUMNS_SHOWN = 5, 60


@dataclass(frozen=True)
class Survey:
    """Each of ``first_rows`` starts with its number in the file."""

    name: str
    rows: int
    columns: Sequence[str]
    is_text: bool
    reading: TableReading
    first_rows: Sequence[Sequence[str]]
    slots: Sequence[Slot]

    @property
    def where_read(self) -> str:
        return where_read(self.reading)


def look_over(
    path: Path, order: Order, targets: Sequence[Target], most_rows: int, procedures: str = COMMON
) -> Survey:
    """Count the rows and, if the order is to inspect, lay the user's choices over those that names settle."""
    wanted = [*column_names_for(targets), *(name for role in order.asked_roles for name in role.usual_names)]
    with open_table(path, wanted, {**order.reading, "mapping": loaded_sections(order)}) as table:
        rows = 0
        for batch in table.batches(table.columns[:1]):
            if (rows := rows + batch.height) > most_rows:
                raise TableError(
                    "upload.too_many_rows",
                    "{path} has more than the {most_rows:,} rows that an upload may have. Split it by year.",
                    path=path,
                    most_rows=most_rows,
                )
        first_rows, slots = [], []
        if order.step == "inspect":
            shown = table.columns[:_COLUMNS_SHOWN]
            first = next(table.grid.read(shown))[[ROW, *shown]].head(_ROWS_SHOWN)
            first_rows = [
                [as_text(cell).removesuffix(" 00:00:00") for cell in row] for row in first.iter_rows()
            ]
            slots = list(_slots(table, order, targets, procedures))
        return Survey(table.name, rows, table.columns, table.is_text, reading_of(table), first_rows, slots)


def _slots(table: SourceTable, order: Order, targets: Sequence[Target], procedures: str) -> Iterator[Slot]:
    ask = partial(role_slot, table, procedures=partial(load_procedures, procedures))
    for role in order.asked_roles:
        yield ask(role, order.roles.get(role.name))
    questions = {each.name: each for target in reversed(targets) for each in target.model.inputs}
    derived = {each.input for target in targets for each in target.model.derivations}
    is_listed = False
    for name in dict.fromkeys(name for target in targets for name in target.model.questions):
        slot = input_slot(table, questions[name], order, is_derived=name in derived)
        slot.optional = all(
            each.model.is_optional(name) or name not in each.model.questions for each in targets
        )
        is_listed |= slot.choice.listed
        yield slot
    if is_listed:
        yield ask(OPERATION, order.roles.get(OPERATION.name))
