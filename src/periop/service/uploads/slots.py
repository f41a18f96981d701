"""One thing to be found in a table, as the page asks about it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from periop.errors import TableError
from periop.service.uploads.orders import Choice
from periop.tables.columns.distinct import distinct
from periop.tables.columns.mapping import Entry
from periop.tables.table import SourceTable
from periop.vocabulary.spelling import value_key

MOST_VALUES = 500
"""In a column with more values to settle than this, the column itself is in doubt."""


@dataclass(frozen=True)
class Value:
    """One value in a column. ``reading`` is what it is taken to mean, and is empty if it is not understood."""

    written: str
    rows: int
    reading: str
    is_ambiguous: bool = False
    meanings: Sequence[tuple[str, str]] = ()
    """Those offered for this value alone, before the slot's."""


@dataclass
class Slot:
    """``unread`` says what becomes of a value that is not understood. Without it, the user must give a meaning."""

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
    needs_unit: bool = True
    """Numbers under a category may be its codes, and not measurements."""
    examples: Sequence[str] = ()
    values: Sequence[Value] = ()
    meanings: Sequence[tuple[str, str]] = (("", "Not known"),)
    unread: str = "Not understood: no risk"
    notice: str = ""
    fault: str = ""

    def offer(self, values: Sequence[Value]) -> None:
        """Ask about these values, those that are not understood first."""
        unread = sum(not value.reading for value in values)
        if unread > MOST_VALUES:
            self.fault = f"At least {unread:,} different values are not understood. Is this the right column?"
        else:
            self.values = sorted(values, key=lambda value: (bool(value.reading), not value.is_ambiguous))[
                : unread + 30
            ]

    @property
    def unshown(self) -> dict[str, object]:
        """What the page must send back although no menu holds it. A menu speaks for all its value's spellings."""
        shown = {value_key(value.written) for value in self.values}
        values = {text: meant for text, meant in self.choice.values.items() if value_key(text) not in shown}
        missing = tuple(text for text in self.choice.missing if value_key(text) not in shown)
        return self.choice.model_copy(update={"values": values, "missing": missing}).details

    def change(self, **changes: object) -> None:
        self.choice = self.choice.model_copy(update=changes)


def found(table: SourceTable, *names: str) -> str | None:
    with suppress(TableError):
        return table.find(*names)
    return None


def checked(table: SourceTable, choice: Choice | None) -> Choice | None:
    """A choice made for another sheet or header is forgotten. A bare column takes the mapping file's section."""
    if choice is None or not all(
        name in table.columns for name in (choice.column, choice.born, choice.on) if name
    ):
        return None
    return (
        as_choice(table.entry_at(choice.column, choice)) if choice.column and not choice.details else choice
    )


def as_choice(entry: Entry) -> Choice:
    return Choice(**entry.model_dump())


def cells_of(table: SourceTable, *columns: str) -> pl.DataFrame:
    return pl.concat(table.batches(columns))


def value_counts(cells: pl.Series) -> dict[str, int]:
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
