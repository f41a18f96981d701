"""What `periop.monitor` returns."""

from dataclasses import dataclass, field
from datetime import date

import polars as pl

from periop.arrays import IntArray
from periop.cohort.ledger import Exclusion
from periop.monitoring.cases import cases_behind_signals
from periop.monitoring.comparison import ObservedAgainstPredicted
from periop.monitoring.operations import Operations, Subject
from periop.monitoring.tracks import Track
from periop.results import NOT_IN_JSON, Result
from periop.stats.estimate import Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Period(ObservedAgainstPredicted):
    period: str


@dataclass(frozen=True)
class Pending:
    """Operations too recent to judge, and the events already known among them."""

    n: int
    events: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Monitoring(Track, Result):
    """The track of all the operations together, and in ``units`` that of each unit."""

    units: tuple[Track, ...]
    """Without a column of units, the one track of all operations."""
    periods: tuple[Period, ...]
    trend: Estimate
    """The factor by which the odds of the event change in a year, beyond what the risks predict."""
    start: date | int
    end: date | int
    recent_start: date | int
    rows: int
    excluded: int
    """Rows that are neither analysed nor pending."""
    exclusions: tuple[Exclusion, ...]
    pending: Pending
    target_run_length: float | None
    """None if the limit was given."""
    subject: Subject
    operations: Operations = field(metadata=NOT_IN_JSON, repr=False)
    pending_positions: IntArray = field(metadata=NOT_IN_JSON, repr=False)

    @property
    def has_units(self) -> bool:
        return len(self.units) > 1

    def cases(self) -> pl.DataFrame:
        """The operations behind each signal, and those pending. It identifies patients, so keep it local."""
        return cases_behind_signals(
            self.operations, [self, *self.units] if self.has_units else self.units, self.pending_positions
        )
