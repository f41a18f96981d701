"""The one account of rows: each row of data is used, or excluded for one reason.

With the rows of layout in a result's `TableReading`, they add up to the rows of the file.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from periop.arrays import BoolArray, IntArray
from periop.errors import TableError, counted
from periop.messages import Message
from periop.results import NOT_IN_JSON


@dataclass(frozen=True)
class Exclusion:
    """Rows left out for one reason, and the known events among them. A row counts under its first reason."""

    reason: str
    n: int
    events: int = 0
    filtered: bool = False
    """The user asked for it, with ``where`` or ``duplicates``."""
    in_words: str = field(default="", kw_only=True, metadata=NOT_IN_JSON, compare=False, repr=False)
    """The reason for a report, where that differs: with inputs by their labels."""
    first_row: int | None = field(default=None, metadata=NOT_IN_JSON, compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class Ledger:
    """Where each row went. Excluding rows gives a new ledger, and a row keeps the first reason that it is given."""

    left_out: NDArray[np.int16]
    """Each row's position in ``exclusions``, or -1 while it is included."""
    exclusions: tuple[Exclusion, ...] = ()
    events: BoolArray | None = None
    row_numbers: IntArray | None = None

    @classmethod
    def of(cls, rows: int, events: BoolArray | None = None, row_numbers: IntArray | None = None) -> Self:
        """A ledger in which all of these rows are included."""
        return cls(np.full(rows, -1, dtype=np.int16), (), events, row_numbers)

    @cached_property
    def included(self) -> BoolArray:
        return self.left_out < 0

    @property
    def filtered(self) -> BoolArray:
        """The rows that the user asked to leave out."""
        rows = ~self.included
        rows[rows] = np.array([each.filtered for each in self.exclusions], dtype=bool)[self.left_out[rows]]
        return rows

    @property
    def rows(self) -> int:
        """The rows of data, whether used or excluded."""
        return len(self.left_out)

    @property
    def used(self) -> int:
        return self.rows - sum(each.n for each in self.exclusions)

    @property
    def counts(self) -> dict[str, int]:
        """How many rows were excluded, by reason."""
        return {each.reason: each.n for each in self.exclusions}

    @property
    def reasons(self) -> dict[str, BoolArray]:
        """Which rows were excluded, by reason."""
        return {each.reason: self.left_out == index for index, each in enumerate(self.exclusions)}

    def without(self, rows: BoolArray, reason: str, *, filtered: bool = False, in_words: str = "") -> Self:
        leaving = np.flatnonzero(rows & self.included)
        if not len(leaving):
            return self
        events = 0 if self.events is None else int(self.events[leaving].sum())
        first = None if self.row_numbers is None else int(self.row_numbers[leaving].min())
        exclusions = combined(
            [*self.exclusions, Exclusion(reason, len(leaving), events, filtered, first, in_words=in_words)]
        )
        left_out = self.left_out.copy()
        left_out[leaving] = [each.reason for each in exclusions].index(reason)
        return replace(self, left_out=left_out, exclusions=exclusions)

    def without_each(self, reasons: Mapping[str, BoolArray], *, filtered: bool = False) -> Self:
        """`without`, for each reason in turn."""
        ledger = self
        for reason, rows in reasons.items():
            ledger = ledger.without(rows, reason, filtered=filtered)
        return ledger

    def require_rows(self, table: str, event: str | None = None, causes: Iterable[str] = ()) -> Self:
        """Refuse if no row is left. Events are counted in the refusal, if there is a word for them."""
        if self.used:
            return self
        account = "; ".join(
            f"{each.reason}: {counted(each.n, 'row')}"
            + (f", with {counted(each.events, event)}" if event and each.events else "")
            for each in self.exclusions
        )
        raise TableError(
            "cohort.no_rows",
            "No row of {table} can be used ({account}).{gap}{causes}",
            table=table,
            account=account or "it has none",
            reasons=self.counts,
            causes=(told := [Message("cohort.cause", "{cause}", cause=cause) for cause in causes]) or "",
            gap="\n" if told else "",
        )


def combined(exclusions: Iterable[Exclusion]) -> tuple[Exclusion, ...]:
    """One exclusion for each reason, as when a table is read in batches."""
    totals: dict[str, Exclusion] = {}
    for each in exclusions:
        if (before := totals.get(each.reason)) is None:
            totals[each.reason] = each
        else:
            first = min(filter(None, (before.first_row, each.first_row)), default=None)
            totals[each.reason] = replace(
                before, n=before.n + each.n, events=before.events + each.events, first_row=first
            )
    return tuple(totals.values())


def sift(
    frame: pl.DataFrame, rules: Mapping[str, pl.Expr] | pl.Expr, row_column: str | None = None
) -> tuple[pl.DataFrame, Ledger]:
    """The rows of a frame to which no rule applies, and the ledger. A rule that gives null does not apply.

    ``rules`` are conditions by reason, or one expression that gives each row's reason or null. Each is worked out
    over the whole frame. ``row_column``, if the frame has it, gives each exclusion its ``first_row``.
    """
    numbers = frame[row_column].to_numpy() if row_column is not None and row_column in frame else None
    if isinstance(rules, pl.Expr):
        reasons = frame.with_columns(rules.cast(pl.String).alias("reason"))["reason"]
        applying = {
            reason: reasons.eq_missing(reason).to_numpy() for reason in reasons.drop_nulls().unique().sort()
        }
    else:
        found = frame.with_columns(rule.fill_null(value=False).alias(name) for name, rule in rules.items())
        applying = {reason: found[reason].to_numpy() for reason in rules}
    ledger = Ledger.of(frame.height, row_numbers=numbers).without_each(applying)
    return frame.filter(ledger.included) if ledger.exclusions else frame, ledger
