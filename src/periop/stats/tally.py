"""Patients and events at each distinct score: all that most statistics need to know.

Clinical scores take few values, so a tally is usually tiny. It does not depend on the order of the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import BoolArray, FloatArray, IntArray, narrowed
from periop.stats.checks import as_outcome, as_risk, as_score


def at_least(cut_offs: ArrayLike) -> FloatArray:
    """Cut-offs lowered by rounding error, so that 0.7% read as ``0.7 / 100`` reaches 0.007."""
    values = np.asarray(cut_offs, dtype=np.float64)
    return np.asarray(values * (1 - np.sign(values) * 4 * np.finfo(np.float64).eps))


def distinct(values: FloatArray) -> tuple[FloatArray, IntArray]:
    """The distinct values in rising order, and how often each occurs."""
    ordered = np.sort(values)
    is_edge = np.ones(len(ordered) + 1, dtype=np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    if is_edge.all():
        return ordered, np.broadcast_to(np.intp(1), len(ordered))
    edges = np.flatnonzero(is_edge)
    return ordered[edges[:-1]], np.diff(edges)


@dataclass(frozen=True, eq=False)
class Tally:
    """Distinct scores in rising order, with the patients and events at each.

    A *position* ``i`` divides the patients into those below ``scores[i]`` and those at or above it.
    """

    scores: FloatArray
    patients: IntArray
    events: IntArray

    @classmethod
    def of_scores(cls, outcome: ArrayLike, score: ArrayLike) -> Self:
        event = as_outcome(outcome)
        return cls._count(event, as_score(score, len(event)))

    @classmethod
    def of_risks(cls, outcome: ArrayLike, risk: ArrayLike) -> Self:
        event = as_outcome(outcome)
        return cls._count(event, as_risk(risk, len(event)))

    @classmethod
    def _count(cls, event: BoolArray, score: FloatArray) -> Self:
        scores, patients = distinct(score)
        event_scores, counts = distinct(score[event])
        events = np.zeros(len(patients), dtype=np.intp)
        events[np.searchsorted(scores, event_scores)] = counts
        return cls(scores, patients, events)

    @cached_property
    def patients_below(self) -> IntArray:
        """Patients below each position, the last being all of them."""
        return (
            np.arange(self.n + 1)
            if self.n == len(self.scores) and self.patients.all()
            else running_total(self.patients)
        )

    @cached_property
    def with_events(self) -> IntArray:
        """The rows that have any events. They are usually few."""
        return np.flatnonzero(self.events > 0)

    def events_below(self, positions: ArrayLike) -> IntArray:
        totals = running_total(self.events[self.with_events])
        return np.asarray(totals[np.searchsorted(self.with_events, np.asarray(positions))])

    @cached_property
    def n(self) -> int:
        return int(self.patients.sum())

    @cached_property
    def n_events(self) -> int:
        return int(self.events.sum())

    def position(self, cut_offs: ArrayLike) -> IntArray:
        """The position at which each cut-off divides the patients."""
        return np.searchsorted(self.scores, at_least(cut_offs))

    def flagged(self, positions: IntArray) -> tuple[IntArray, IntArray]:
        """The events, and the non-events, at or above each position."""
        events = self.n_events - self.events_below(positions)
        return events, self.n - self.patients_below[positions] - events

    def edges(self, cut_offs: ArrayLike) -> IntArray:
        """Positions that bound the groups made by the cut-offs, from first to last. No group is empty."""
        return np.union1d(self.position(cut_offs), [0, len(self.scores)])


def running_total(counts: IntArray) -> IntArray:
    """The sum before each item, and then the sum of all."""
    return np.cumulative_sum(counts, include_initial=True)


def rows_by_group(codes: IntArray, groups: int) -> list[IntArray]:
    """For each code from 0 to ``groups - 1``, the positions that have it, in rising order."""
    return np.split(
        np.argsort(narrowed(codes), kind="stable"), np.cumsum(np.bincount(codes, minlength=groups))[:-1]
    )


def quantiles(values: FloatArray, counts: IntArray | None, shares: ArrayLike) -> FloatArray:
    """Quantiles of rising ``values``, each repeated ``counts`` times or once, by the default rule of R and NumPy."""
    cumulative = None if counts is None else np.cumsum(counts)
    rank = np.asarray(shares, dtype=np.float64) * (
        (len(values) if cumulative is None else cumulative[-1]) - 1
    )
    ranks = np.array([np.floor(rank), np.ceil(rank)], dtype=np.intp)
    lower, upper = values[ranks if cumulative is None else np.searchsorted(cumulative, ranks, side="right")]
    return np.asarray(lower + (rank % 1) * (upper - lower))
