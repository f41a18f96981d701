"""Running totals along a score, from which the ROC, predictiveness and MADCAP curves are read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import FloatArray, IntArray
from periop.stats.tally import Tally, quantiles, running_total

_POINTS = 100  # on each of a curve's two axes


@dataclass(frozen=True, eq=False)
class RocCurve:
    """Sensitivity and specificity when a score at or above each cut-off is positive. The last is infinite."""

    cut_offs: FloatArray
    sensitivity: FloatArray
    specificity: FloatArray


@dataclass(frozen=True, eq=False)
class RiskProfile:
    """The patients, events and expected events below each cut-off. The last is infinite, and counts all.

    ``events`` and ``expected`` against ``patients`` is the MADCAP chart (Gallivan and others, Eur J
    Cardiothorac Surg 2006;29:431), and ``cut_offs`` against ``patients`` the predictiveness curve (Pepe and
    others, Am J Epidemiol 2008;167:362). Totals are taken only between distinct scores, so the order of tied
    patients has no effect. A score that is not a risk has no ``expected``.
    """

    cut_offs: FloatArray
    patients: IntArray
    events: IntArray
    expected: FloatArray | None

    @property
    def roc(self) -> RocCurve | None:
        """The ROC curve, if both outcomes occur."""
        non_events = self.patients - self.events
        if not (self.events[-1] and non_events[-1]):
            return None
        return RocCurve(self.cut_offs, 1 - self.events / self.events[-1], non_events / non_events[-1])


@dataclass(frozen=True)
class Spread:
    """Centiles of a score. All are None when there are no patients."""

    p5: float | None = None
    p25: float | None = None
    median: float | None = None
    p75: float | None = None
    p95: float | None = None


def roc_curve(outcome: ArrayLike, score: ArrayLike) -> RocCurve | None:
    """The ROC curve at every distinct score, or None if only one outcome occurs."""
    tally = Tally.of_scores(outcome, score)
    return profile_at(tally, np.arange(len(tally.scores) + 1), is_risk=False).roc


def risk_profile(outcome: ArrayLike, risk: ArrayLike) -> RiskProfile:
    """The running totals at up to 200 cut-offs, which is enough to draw."""
    tally = Tally.of_risks(outcome, risk)
    return profile_at(tally, drawing_positions(tally), is_risk=True)


def profile_at(tally: Tally, positions: IntArray, *, is_risk: bool) -> RiskProfile:
    expected = np.zeros(len(tally.scores) + 1)
    if is_risk:
        np.cumsum(np.multiply(tally.scores, tally.patients, out=expected[1:]), out=expected[1:])
    return RiskProfile(
        np.where(positions < len(tally.scores), tally.scores.take(positions, mode="clip"), np.inf),
        tally.patients_below[positions],
        tally.events_below(positions),
        expected[positions] if is_risk else None,
    )


def drawing_positions(tally: Tally) -> IntArray:
    """Every position if there are few, or else those at each centile of the patients and of the events."""
    last = len(tally.scores)
    if last <= 2 * _POINTS:
        return np.arange(last + 1)
    steps = np.arange(1, _POINTS)
    of_patients = np.searchsorted(tally.patients_below, tally.n * steps // _POINTS)
    passed = np.searchsorted(
        running_total(tally.events[tally.with_events]), tally.n_events * steps // _POINTS
    )
    of_events = np.append(0, tally.with_events + 1)[passed]
    return np.union1d(np.append(of_patients, of_events), [0, last])


def spread(values: FloatArray, counts: IntArray | None = None, *, fewest_beyond: int = 0) -> Spread:
    """Centiles of rising ``values``, but for those with fewer than ``fewest_beyond`` patients outside."""
    n = len(values) if counts is None else int(counts.sum())
    if not n:
        return Spread()
    centiles = np.array([5, 25, 50, 75, 95])
    is_shown = np.minimum(centiles, 100 - centiles) * n >= 100 * fewest_beyond
    found = quantiles(values, counts, centiles / 100).tolist()
    return Spread(*(value if shown else None for value, shown in zip(found, is_shown, strict=True)))
