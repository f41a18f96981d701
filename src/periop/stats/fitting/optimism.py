"""How much better a model looks on the patients it was fitted to, measured on bootstrap samples.

Harrell, Lee and Mark, Stat Med 1996;15:361. Patients are grouped by their pattern of predictors, so that a
bootstrap sample is a row of counts and many samples are handled as one array.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.link import expit, logit
from periop.stats.performance.calibration_curve import CalibrationCurve, spline_basis
from periop.stats.performance.discrimination import resample_counts
from periop.stats.regression.logistic import FitError, fit_lines, fit_logistic

_BINS, _BIN_WIDTH = 400, 0.1  # of log odds, centred on 0
_CELLS_PER_BATCH = 300_000


class BinomialCounts(NamedTuple):
    """Events and patients with each pattern; for samples, a row per sample."""

    events: FloatArray
    patients: FloatArray

    def two_sided(self) -> "BinomialCounts":
        """The samples in which both outcomes occur."""
        events = self.events.sum(axis=1)
        usable = (events > 0) & (events < self.patients.sum(axis=1))
        return self if usable.all() else BinomialCounts(self.events[usable], self.patients[usable])

    def draw(self, size: int, random: np.random.Generator) -> "BinomialCounts":
        """Bootstrap samples of the patients."""
        with_event = np.flatnonzero(self.events)
        cells = np.concatenate([self.patients - self.events, self.events[with_event]]).astype(np.intp)
        drawn = resample_counts(cells, size, random)
        patients = drawn[:, : len(self.events)].astype(np.float64)
        events = np.zeros_like(patients)
        events[:, with_event] = drawn[:, len(self.events) :]
        patients += events
        return BinomialCounts(events, patients)


@dataclass(frozen=True, eq=False)
class Optimism:
    """For each resample's model, its AUROC and Brier score on its own sample less those on the original.

    ``slope`` is its calibration slope on the original, NaN if it has none. ``binned`` holds events and
    patients by predicted log odds, summed over the samples, first on them and then on the original.
    """

    auroc: FloatArray
    brier: FloatArray
    slope: FloatArray
    binned: FloatArray

    @classmethod
    def measure(cls, log_odds: FloatArray, samples: BinomialCounts, original: BinomialCounts) -> Self:
        """``log_odds`` has a row for each sample's model, and a column for each pattern."""
        with_event = np.flatnonzero(original.events)
        risk = expit(log_odds)
        at_events = risk[:, with_event]
        squared = np.square(risk, out=risk)
        bins = (log_odds * (1 / _BIN_WIDTH) + _BINS / 2).clip(0, _BINS - 1).astype(np.intp)
        brier, binned = [], []
        for all_events, patients in (samples, original):
            events = all_events[..., with_event]
            errors = np.vecdot(squared, patients) + np.vecdot(1 - 2 * at_events, events)
            brier.append(errors / patients.sum(axis=-1))
            binned.append([_totals(bins[:, with_event], events), _totals(bins, patients)])
        few_patterns = 4 * len(original.patients) < original.patients.sum()
        auroc = (_auroc_gaps_of_patterns if few_patterns else _auroc_gaps)(log_odds, samples, original)
        return cls(auroc, brier[0] - brier[1], _slopes(log_odds, original, bins), np.sum(binned, axis=2))

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0), np.empty(0), np.empty(0), np.zeros((2, 2, _BINS)))

    @classmethod
    def join(cls, batches: Iterable["Optimism"]) -> Self:
        parts = list(batches)
        return cls(
            np.concatenate([part.auroc for part in parts]),
            np.concatenate([part.brier for part in parts]),
            np.concatenate([part.slope for part in parts]),
            np.sum([part.binned for part in parts], axis=0),
        )

    def net_benefit(self, thresholds: FloatArray) -> FloatArray:
        """The optimism of the net benefit at each threshold."""
        edges = (np.arange(_BINS) - _BINS / 2) * _BIN_WIDTH
        benefits = []
        for events, patients in self.binned:
            found, alarms = (
                np.interp(logit(thresholds), edges, each[::-1].cumsum()[::-1])
                for each in (events, patients - events)
            )
            benefits.append((found - alarms * thresholds / (1 - thresholds)) / patients.sum())
        return np.asarray(benefits[0] - benefits[1])

    def corrected(self, curve: CalibrationCurve) -> CalibrationCurve | None:
        """The apparent curve and its band, moved by the gap between the two curves of the resamples."""
        knots = np.empty(0) if curve.knots is None else logit(curve.knots)
        design = spline_basis((np.arange(_BINS) + 0.5 - _BINS / 2) * _BIN_WIDTH, knots)
        try:
            own, original = (fit_logistic(design, *counts).coefficients for counts in self.binned)
        except FitError:
            return None
        gap = spline_basis(logit(curve.risk), knots) @ (own - original)
        observed, low, high = (expit(logit(line) - gap) for line in (curve.observed, curve.low, curve.high))
        return CalibrationCurve(curve.risk, observed, low, high, curve.knots)


def batch_sizes(resamples: int, patterns: int, columns: int | None) -> list[int]:
    """Batches that suit the cache, but are large enough to share the products of a wide design's columns."""
    sharing = min(2 * (columns or 0), 10 * _CELLS_PER_BATCH // patterns)
    size = 1 if columns is None else min(max(_CELLS_PER_BATCH // patterns, sharing, 1), 250)
    return [min(size, resamples - done) for done in range(0, resamples, size)]


def _totals(bins: IntArray, weights: FloatArray) -> FloatArray:
    """The sum of the weights in each bin, for each row of ``bins``."""
    rows = zip(bins, np.broadcast_to(weights, bins.shape), strict=True)
    return np.array([np.bincount(row, weight, _BINS) for row, weight in rows], dtype=np.float64)


def _slopes(log_odds: FloatArray, original: BinomialCounts, bins: IntArray) -> FloatArray:
    """Each model's calibration slope.

    With many patterns, the survivors in each narrow bin are replaced by two points with the same mean and
    variance. That changes a slope by about a millionth, and saves most of the work.
    """
    with_event = np.flatnonzero(original.events)
    if log_odds.shape[1] < 2 * (_BINS + len(with_event)):
        return fit_lines(log_odds, *original).coefficients[:, 1]
    survivors = original.patients - original.events
    weighted = survivors * log_odds
    counts = _totals(bins, survivors)
    mean, square = (
        _totals(bins, moment) / np.maximum(counts, 1) for moment in (weighted, weighted * log_odds)
    )
    variance = square - mean**2
    spread = np.sqrt(variance * (variance > 1e-10))
    events = np.tile(original.events[with_event], (len(bins), 1))
    points = np.hstack([mean - spread, mean + spread, log_odds[:, with_event]])
    patients = np.hstack([counts / 2, counts / 2, events])
    return fit_lines(points, np.pad(events, ((0, 0), (2 * _BINS, 0))), patients).coefficients[:, 1]


def _auroc_gaps(log_odds: FloatArray, samples: BinomialCounts, original: BinomialCounts) -> FloatArray:
    with_event = np.flatnonzero(original.events)

    def areas(counts: BinomialCounts) -> FloatArray:
        survivors = np.broadcast_to((counts.patients - counts.events).astype(np.intp), log_odds.shape)
        first, last = np.empty((2, len(log_odds), len(with_event)))
        for sample, (scores, repeats) in enumerate(zip(log_odds, survivors, strict=True)):
            first[sample], last[sample] = _bounds(np.sort(scores.repeat(repeats)), scores[with_event])
        return _area(counts.events[..., with_event], first, last, survivors.sum(axis=1))

    return areas(samples) - areas(original)


def _bounds(rising: FloatArray, scores: FloatArray) -> tuple[IntArray, IntArray]:
    return rising.searchsorted(scores), rising.searchsorted(scores, "right")


def _area(events: FloatArray, below: FloatArray, up_to: FloatArray, survivors: FloatArray) -> FloatArray:
    """The AUROC, from the survivors who score less than each event and those who score no more."""
    return np.asarray(np.vecdot(events, below + up_to) / (2 * events.sum(axis=-1) * survivors))


def _auroc_gaps_of_patterns(
    log_odds: FloatArray, samples: BinomialCounts, original: BinomialCounts
) -> FloatArray:
    """Each model ranks the patterns once, which serves its own sample and the original alike."""
    with_event = np.flatnonzero(original.events)
    order = np.argsort(log_odds, axis=1)
    first, last = np.empty((2, len(log_odds), len(with_event)), dtype=np.intp)
    for sample, (scores, ranking) in enumerate(zip(log_odds, order, strict=True)):
        first[sample], last[sample] = _bounds(scores[ranking], scores[with_event])
    row = np.arange(len(log_odds))[:, None]

    def area(counts: BinomialCounts, places: IntArray) -> FloatArray:
        below = np.cumulative_sum(
            (counts.patients - counts.events).take(places), axis=1, include_initial=True
        )
        return _area(counts.events[..., with_event], below[row, first], below[row, last], below[:, -1])

    return area(samples, order + row * log_odds.shape[1]) - area(original, order)
