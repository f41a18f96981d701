"""How well a score ranks patients: the area under the ROC curve (C-statistic), and DeLong's tests.

Higher always means riskier, so a score that runs the wrong way has an area below 0.5.
DeLong, DeLong and Clarke-Pearson, Biometrics 1988;44:837.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.errors import InputError
from periop.stats.checks import as_outcome, as_score
from periop.stats.estimate import Difference, Estimate, check_level
from periop.stats.search import count_below
from periop.stats.tally import Tally, distinct, running_total

_TOO_FEW = "it needs at least two patients with the event and two without"
_CELLS_PER_BATCH = 1_000_000


@dataclass(frozen=True, eq=False)
class Ranking:
    """Where the non-events lie among the distinct scores of the events.

    Cell ``2i + 1`` of ``non_events`` holds those tied with ``scores[i]``, and cell ``2i`` those in the gap
    below it. Events are rare, so this is far smaller and quicker to make than a ranking of everyone.
    """

    scores: FloatArray
    events: IntArray
    non_events: IntArray

    @classmethod
    def of(cls, outcome: ArrayLike, score: ArrayLike) -> Self:
        event = as_outcome(outcome)
        values = as_score(score, len(event))
        scores, events = distinct(values[event])
        everyone = np.sort(values)
        bounds = np.column_stack([np.searchsorted(everyone, scores, side) for side in ("left", "right")])
        non_events = np.diff(bounds.ravel(), prepend=0, append=len(values))
        non_events[1::2] -= events
        return cls(scores, events, non_events)

    @classmethod
    def of_tally(cls, tally: Tally) -> Self:
        rows = tally.with_events
        bounds = tally.patients_below[np.column_stack([rows, rows + 1]).ravel()]
        non_events = np.diff(bounds, prepend=0, append=tally.n)
        non_events[1::2] -= tally.events[rows]
        return cls(tally.scores[rows], tally.events[rows], non_events)

    @property
    def n_events(self) -> int:
        return int(self.events.sum())

    @property
    def n_non_events(self) -> int:
        return int(self.non_events.sum())

    @property
    def obstacle(self) -> str | None:
        """Why there is no area, if there is none."""
        return one_sided(self.n_events, self.n_non_events)

    @property
    def has_variance(self) -> bool:
        return min(self.n_events, self.n_non_events) > 1

    def area(self) -> float:
        return float(_area(self.events, self.non_events))

    def variance(self) -> float:
        area = self.area()
        of_events = _outranked(self.non_events) / self.n_non_events - area
        of_non_events = _outranking(self.events) / self.n_events - area
        return float(
            self.events @ of_events**2 / (self.n_events * (self.n_events - 1))
            + self.non_events @ of_non_events**2 / (self.n_non_events * (self.n_non_events - 1))
        )

    def auroc(self, level: float = 0.95) -> Estimate:
        check_level(level)
        if self.obstacle:
            return Estimate.not_estimable(self.obstacle)
        if not self.has_variance:
            return Estimate.without_interval(self.area(), _TOO_FEW)
        if (variance := self.variance()) == 0:
            reason = "every score is the same" if self.area() == 0.5 else "the outcomes do not overlap"
            return Estimate.without_interval(self.area(), reason)
        error = sqrt(variance)
        return Estimate.wald(self.area(), error, level, within=(0, 1)).pooled_on("logit", error)

    def resamples(self, count: int, seed: int) -> Iterator[tuple[IntArray, IntArray]]:
        """Batches of bootstrap samples, stratified by outcome, as rows like ``events`` and ``non_events``."""
        random = np.random.default_rng(seed)
        batch = max(1, _CELLS_PER_BATCH // len(self.non_events))
        for done in range(0, count, batch):
            size = min(batch, count - done)
            yield resample_counts(self.events, size, random), resample_counts(self.non_events, size, random)


def one_sided(events: int, non_events: int) -> str | None:
    """The reason to give when only one of the two outcomes occurs."""
    if events == 0:
        return "no patient had the event"
    return "every patient had the event" if non_events == 0 else None


def auroc(outcome: ArrayLike, score: ArrayLike, *, level: float = 0.95) -> Estimate:
    """The chance that a patient with the event scores higher than one without, with DeLong's interval.

    A tie counts as a half. The same as ``pROC::ci.auc`` with ``direction = "<"``.
    """
    return Ranking.of(outcome, score).auroc(level)


def bootstrap_auroc(
    outcome: ArrayLike, score: ArrayLike, *, resamples: int = 2000, level: float = 0.95, seed: int = 0
) -> Estimate:
    """The AUROC with a percentile interval. Events and non-events are resampled apart, as in pROC."""
    if resamples < 100:
        raise InputError(
            "stats.few_resamples",
            "An interval needs at least 100 resamples, not {value}.",
            value=resamples,
            field="resamples",
        )
    ranking = Ranking.of(outcome, score)
    if (by_formula := ranking.auroc(level)).low is None:
        return by_formula
    areas = np.concatenate([_area(*batch) for batch in ranking.resamples(resamples, seed)])
    low, high = np.quantile(areas, [(1 - level) / 2, (1 + level) / 2])
    return Estimate(by_formula.estimate, float(low), float(high)).pooled_on("logit", areas.std(ddof=1))


def delong_test(outcome: ArrayLike, a: ArrayLike, b: ArrayLike, *, level: float = 0.95) -> Difference:
    """The AUROC of ``b`` less that of ``a``, both scored on the same patients. As ``pROC::roc.test``."""
    check_level(level)
    event = as_outcome(outcome)
    first, second = as_score(a, len(event), "a"), as_score(b, len(event), "b")
    events = int(np.count_nonzero(event))
    non_events = len(event) - events
    if obstacle := one_sided(events, non_events):
        return Difference.not_estimable(obstacle)
    gain_of_events, gain_of_non_events = map(
        operator.isub, placements(event, second), placements(event, first)
    )
    gain_of_non_events = gain_of_non_events[~event]
    difference = float(gain_of_events.sum() / (events * non_events))
    if min(events, non_events) < 2:
        return Difference.without_interval(difference, _TOO_FEW)
    variance = gain_of_events.var(ddof=1) / (events * non_events**2)
    variance += gain_of_non_events.var(ddof=1) / (non_events * events**2)
    if variance == 0 and difference == 0:
        return Difference(0.0, 0.0, 0.0, "the two rank the outcomes alike", z=0.0, p=1.0)
    return Difference.z_test(difference, sqrt(variance), level, within=(-1, 1))


def unpaired_delong_test(
    outcome_a: ArrayLike, a: ArrayLike, outcome_b: ArrayLike, b: ArrayLike, *, level: float = 0.95
) -> Difference:
    """The AUROC in group ``b`` less that in group ``a``, which shares no patient with it.

    As in ``pROC::roc.test``, ``z`` is referred to a t distribution with Welch's degrees of freedom.
    """
    return compare_rankings(Ranking.of(outcome_a, a), Ranking.of(outcome_b, b), level)


def compare_rankings(a: Ranking, b: Ranking, level: float) -> Difference:
    """``unpaired_delong_test`` on groups that are already ranked."""
    from scipy import special

    check_level(level)
    if obstacle := a.obstacle or b.obstacle:
        return Difference.not_estimable(f"in one group {obstacle}")
    difference = b.area() - a.area()
    if not (a.has_variance and b.has_variance):
        return Difference.without_interval(difference, f"{_TOO_FEW} in each group")
    if not (a.variance() and b.variance()):
        return Difference.without_interval(difference, "the AUROC of one group has no interval")
    variance = a.variance() + b.variance()
    df = variance**2 / sum(each.variance() ** 2 / (each.n_events + each.n_non_events - 1) for each in (a, b))
    z = difference / sqrt(variance)
    margin = float(special.stdtrit(df, (1 + level) / 2)) * sqrt(variance)
    low, high = max(difference - margin, -1.0), min(difference + margin, 1.0)
    p = 2 * float(special.stdtr(df, -abs(z)))
    return Difference(difference, low, high, z=z, p=p, standard_error=sqrt(variance))


def _outranked(non_events: IntArray) -> FloatArray:
    """For each distinct score of an event, the non-events below it, ties counting a half."""
    return np.cumsum(non_events, axis=-1)[..., 1::2] - non_events[..., 1::2] / 2


def _outranking(events: IntArray) -> FloatArray:
    """For each cell of non-events, the events above it, ties counting a half."""
    at_or_above = events.sum() - running_total(events)
    cells = np.empty(2 * len(events) + 1)
    cells[0::2] = at_or_above
    cells[1::2] = at_or_above[:-1] - events / 2
    return cells


def _area(events: IntArray, non_events: IntArray) -> FloatArray:
    # Sums of halves are exact, so the area is correctly rounded whatever the order of the rows.
    pairs = events.sum(axis=-1) * non_events.sum(axis=-1)
    return np.asarray((events * _outranked(non_events)).sum(axis=-1) / pairs)


def placements(event: BoolArray, score: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The non-events below each event, and the events above each patient."""
    scores, events = distinct(score[event])
    outranking, ends = _outranking(events), np.append(scores, np.inf)
    above, non_events = np.empty(len(score)), np.zeros(len(outranking), dtype=np.intp)
    for start in range(0, len(score), _CELLS_PER_BATCH):
        rows = slice(start, start + _CELLS_PER_BATCH)
        cell = count_below(scores, score[rows])
        is_tied = ends.take(cell) == score[rows]
        cell *= 2
        cell += is_tied
        non_events += np.bincount(cell, minlength=len(non_events))
        outranking.take(cell, out=above[rows], mode="clip")
    non_events[1::2] -= events
    return _outranked(non_events)[count_below(scores, score[event])], above


def resample_counts(counts: IntArray, size: int, random: np.random.Generator) -> IntArray:
    """``size`` bootstrap samples of the patients in ``counts``, each as a row of counts."""
    total = int(counts.sum())
    if total <= 4 * len(counts):
        # With so few patients to a cell, drawing patients is quicker than drawing a count for each cell.
        cells = np.repeat(np.arange(len(counts)), counts)[random.integers(total, size=(size, total))]
        cells += np.arange(size)[:, None] * len(counts)
        return np.bincount(cells.ravel(), minlength=size * len(counts)).reshape(size, -1)
    return random.multinomial(total, counts / total, size)
