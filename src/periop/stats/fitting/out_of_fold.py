"""How well out-of-fold risks did, with intervals from resampling patients or from the spread over folds.

Rows are counted into cells by their band of risk, whether they were called high risk, and their outcome. Every
measure follows from those counts, so a bootstrap sample costs one sparse product and no sorting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import logit
from periop.parallel.tasks import EVERY_CORE, Workers, in_parallel
from periop.stats.estimate import Estimate, PoolingScale
from periop.stats.performance.calibration_summary import calibration
from periop.stats.performance.discrimination import Ranking, resample_counts
from periop.stats.regression.logistic import fit_replicates

RESAMPLES = 2000
FEWEST_FOLDS = 200
"""With fewer, the outer 0.5% of the folds would be less than one fold."""
_BATCHES = (250, 100, 40, 20)  # samples at a time
_CELLS_PER_BATCH = 2_100_000
_BANDS = 100
_SCALES: dict[str, PoolingScale] = {
    "calibration_slope": "identity",
    "brier": "log",
    "observed_expected": "log",
    "relative_risk": "log",
}  # the other measures are shares
_UNBOUNDED = {
    "calibration_slope": (-np.inf, np.inf),
    "observed_expected": (0, np.inf),
    "relative_risk": (0, np.inf),
}
_WHY_NOT = {
    "positive_predictive_value": "no patient was called high risk",
    "negative_predictive_value": "every patient was called high risk",
    "low_group_risk": "every patient was called high risk",
    "relative_risk": "a risk group is empty, or the lower has no events",
    "calibration_slope": "the risks do not vary, or separate the outcomes",
}

Measures = dict[str, Estimate]


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """One repeat of a cross-validation. Each row has its risk, and ``high`` by its own fold's cut-off."""

    outcome: BoolArray
    risk: FloatArray
    high: BoolArray
    clusters: IntArray
    folds: NDArray[np.int8]

    @cached_property
    def _banded(self) -> tuple[IntArray, FloatArray]:
        """Each row's cell, and each band's mean risk. Edges are centiles of everyone and of the events."""
        shares = np.arange(1, _BANDS) / _BANDS
        groups = (np.sort(self.risk), np.sort(self.risk[self.outcome]))
        edges = np.unique([each[(shares * len(each)).astype(np.intp)] for each in groups])
        band = np.searchsorted(edges[edges > groups[0][0]], self.risk, side="right")
        means = np.bincount(band, self.risk) / np.bincount(band)
        return (4 * band + 2 * self.high + self.outcome).astype(np.int32), means

    def exact(self) -> dict[str, float]:
        found = calibration(self.outcome, self.risk, smoother=None)
        unbanded = {
            name: getattr(found, name).estimate
            for name in ("brier", "observed_expected", "calibration_slope")
        }
        unbanded["auroc"] = Ranking.of(self.outcome, self.risk).area()
        return self.whole | {name: np.nan if value is None else value for name, value in unbanded.items()}

    @cached_property
    def whole(self) -> dict[str, float]:
        cells, means = self._banded
        found = _measures(np.bincount(cells, minlength=4 * len(means))[None], means)
        return {name: float(values[0]) for name, values in found.items()}

    def by_fold(self) -> dict[str, FloatArray]:
        cells, means = self._banded
        shape = (int(self.folds.max()) + 1, 4 * len(means))
        counts = np.bincount(self.folds.astype(np.intp) * shape[1] + cells, minlength=shape[0] * shape[1])
        return _measures(counts.reshape(shape), means)

    def deviations(self, drawn: Any) -> dict[str, FloatArray]:
        """How far each measure moves in each sample. ``drawn`` has a row for each unit and a column for each sample."""
        cells, means = self._banded
        members = scipy.sparse.coo_array(
            (np.ones(len(cells), drawn.dtype), (cells, self.clusters)), (4 * len(means), len(drawn))
        )
        return {
            name: values - self.whole[name] for name, values in _measures((members @ drawn).T, means).items()
        }


def _measures(cells: Any, means: FloatArray) -> dict[str, FloatArray]:
    """Each measure for each row of counts, or NaN."""
    counts = cells.astype(np.float64).reshape(len(cells), len(means), 2, 2)
    spared, events = counts.sum(axis=2).transpose(2, 0, 1)
    (true_low, missed), (false_high, found) = counts.sum(axis=1).transpose(1, 2, 0)
    high, low = found + false_high, true_low + missed
    with np.errstate(divide="ignore", invalid="ignore"):
        pairs = (found + missed) * (true_low + false_high)
        return {
            "auroc": np.vecdot(events, spared.cumsum(axis=1) - spared / 2) / pairs,
            "brier": (events @ (1 - means) ** 2 + spared @ means**2) / (high + low),
            "observed_expected": (found + missed) / ((events + spared) @ means),
            "calibration_slope": _slopes(events, events + spared, means, pairs > 0),
            "high_risk_share": high / (high + low),
            "sensitivity": found / (found + missed),
            "specificity": true_low / (true_low + false_high),
            "positive_predictive_value": found / high,
            "negative_predictive_value": true_low / low,
            "accuracy": (found + true_low) / (high + low),
            "low_group_risk": missed / low,
            "relative_risk": found / high / (missed / low),
        }


def _slopes(events: FloatArray, patients: FloatArray, means: FloatArray, usable: BoolArray) -> FloatArray:
    slopes = np.full(len(events), np.nan)
    if usable.any() and len(means) > 1:
        design = np.column_stack([np.ones(len(means)), logit(means.clip(1e-12, 1 - 1e-12))])
        fits = fit_replicates(design, events[usable], patients[usable], start=[0.0, 1.0], tolerance=0.1)
        slopes[usable] = fits.coefficients[:, 1]
    return slopes


def bootstrap_patients(
    predictions: Sequence[Sequence[OutOfFold]], level: float, seed: int = 0, workers: Workers = EVERY_CORE
) -> list[Measures]:
    """For each sequence of repeats, each measure's mean over them, with a percentile interval.

    The samples take the repeats in turn, and all the predictions share them. The models are not fitted again.
    """
    if not predictions:
        return []
    patients = np.ones(max(repeats[0].clusters.max() for repeats in predictions) + 1, dtype=np.intp)

    most = min(_CELLS_PER_BATCH / len(patients), RESAMPLES / len(predictions[0]))
    size = next((each for each in _BATCHES if each <= most), _BATCHES[-1])

    def batch(index: int) -> list[dict[str, FloatArray]]:
        counts = resample_counts(patients, size, np.random.default_rng([seed, index]))
        drawn = np.ascontiguousarray(counts.T, dtype=np.float32)
        return [repeats[index % len(repeats)].deviations(drawn) for repeats in predictions]

    centres = list(in_parallel(lambda repeats: [each.exact() for each in repeats], predictions, workers))
    batches = list(in_parallel(batch, range(RESAMPLES // size), workers))
    return [
        {
            name: _around(
                name, fmean(each[name] for each in exact), [each[i][name] for each in batches], level
            )
            for name in exact[0]
        }
        for i, exact in enumerate(centres)
    ]


def over_folds(repeats: Sequence[OutOfFold], level: float) -> Measures:
    """Each measure's mean over the folds of all the repeats, with its percentiles among them."""
    folds = [each.by_fold() for each in repeats]
    measures = {}
    for name in folds[0]:
        values = np.concatenate([each[name] for each in folds])
        mean = values.mean()
        measures[name] = _around(name, mean, [values - mean] if np.isfinite(mean) else [], level)
    return measures


def _around(name: str, value: float, deviations: Sequence[FloatArray], level: float) -> Estimate:
    if not np.isfinite(value):
        return Estimate.not_estimable(_WHY_NOT.get(name, "a fold has only one of the two outcomes"))
    moved = np.concatenate(deviations)
    finite = moved[np.isfinite(moved)]
    tail = (1 - level) / 2
    if len(finite) < (1 - tail) * len(moved) or not finite.any():
        return Estimate.without_interval(
            value, "it does not vary between samples, or some have too few events"
        )
    low, high = (value + np.quantile(finite, [tail, 1 - tail])).clip(*_UNBOUNDED.get(name, (0, 1)))
    found = Estimate(float(value), float(min(low, value)), float(max(high, value)))
    return found.pooled_on(_SCALES.get(name, "logit"), finite.std())
