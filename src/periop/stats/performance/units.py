"""Performance in each of several hospitals, and pooled over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from statistics import median
from typing import Self

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.results import Concise
from periop.stats.estimate import Estimate
from periop.stats.meta_analysis import PooledEstimate, can_be_pooled, poisson_random_effects, random_effects
from periop.stats.performance.calibration_summary import calibration
from periop.stats.performance.discrimination import auroc

CONTINUITY_CORRECTION = 0.5
FEW_EVENTS = 10
POOLED_MEASURES = {"auroc": "AUROC", "observed_expected": "O/E", "calibration_slope": "calibration slope"}


@dataclass(frozen=True)
class UnitPerformance(Concise):
    """How one predictor did in one unit. A marker has no ``expected`` events."""

    n: int
    events: int
    expected: float | None
    auroc: Estimate
    observed_expected: Estimate
    calibration_slope: Estimate

    @classmethod
    def of(cls, outcome: BoolArray, ranking: FloatArray, risk: FloatArray | str, level: float) -> Self:
        """The AUROC is that of the ``ranking``. In place of a ``risk``, give the reason that there is none."""
        n, events, area = len(outcome), int(outcome.sum()), auroc(outcome, ranking, level=level)
        if isinstance(risk, str):
            return cls(n, events, None, area, Estimate.not_estimable(risk), Estimate.not_estimable(risk))
        found = calibration(outcome, risk, level=level, smoother=None)
        return cls(n, events, found.expected, area, found.observed_expected, found.calibration_slope)

    @property
    def needs_correction(self) -> bool:
        """With only one outcome, log O/E is infinite or has no variance."""
        return bool(self.expected) and self.events in (0, self.n)

    def to_pool(self, measure: str) -> Estimate:
        """The estimate as it enters the meta-analysis."""
        if measure != "observed_expected" or not self.needs_correction:
            estimate: Estimate = getattr(self, measure)
            return estimate
        assert self.expected
        # Adding to the expected too keeps a unit with no deaths below 1, however few were expected.
        added = 0 if self.events else CONTINUITY_CORRECTION
        observed = self.events + added
        error = sqrt((1 - observed / (self.n + CONTINUITY_CORRECTION + added)) / observed)
        return Estimate(observed / (self.expected + added), standard_error=error, scale="log")


@dataclass(frozen=True, kw_only=True)
class PooledPerformance(Concise):
    """``left_out`` gives, for each measure, the units that it does not cover and why.

    The ``corrected`` units had only one outcome, and enter O/E with a continuity correction. With few events,
    O/E is instead pooled ``from_counts``, which needs none.
    """

    auroc: PooledEstimate
    observed_expected: PooledEstimate
    calibration_slope: PooledEstimate
    left_out: Mapping[str, Mapping[str, str]]
    corrected: tuple[str, ...]
    from_counts: bool = False


def pool_units(units: Mapping[str, UnitPerformance], level: float) -> PooledPerformance:
    """The logit of the AUROC, the log of O/E and the slope, each by `random_effects`."""
    is_risk = any(each.expected is not None for each in units.values())
    pooled, left_out = {}, {}
    for measure in POOLED_MEASURES:
        estimates = {name: each.to_pool(measure) for name, each in units.items()}
        pooled[measure] = random_effects(list(filter(can_be_pooled, estimates.values())), level)
        left_out[measure] = {name: _why(each) for name, each in estimates.items() if not can_be_pooled(each)}
        if measure != "auroc" and not is_risk:
            pooled[measure] = replace(pooled[measure], note=next(iter(estimates.values())).note)
            left_out[measure] = {}
    counted = [each for each in units.values() if each.expected]
    # Log O/E is biased by about 1 / (2 O), which more units do nothing to shrink, though they narrow its interval.
    if from_counts := len(counted) > 1 and median(each.events for each in counted) < max(
        FEW_EVENTS, len(counted)
    ):
        pooled["observed_expected"] = _from_counts(counted, level)
    corrected = tuple(name for name, each in units.items() if each.needs_correction and not from_counts)
    return PooledPerformance(**pooled, left_out=left_out, corrected=corrected, from_counts=from_counts)


def _from_counts(units: Sequence[UnitPerformance], level: float) -> PooledEstimate:
    """The counts are divided by as much as repeat operations or imputation widened the units' own variances."""
    rows = [
        (each.n, each.events, each.expected, each.observed_expected.standard_error or 0) for each in units
    ]
    n, observed, expected, errors = np.array(rows, dtype=np.float64).T
    effect = max(((observed * errors) ** 2).sum() / max(observed @ (1 - observed / n), 1e-9), 1)
    return poisson_random_effects(observed / effect, expected / effect, level)


def _why(estimate: Estimate) -> str:
    return (estimate.note or "it has no standard error").split("because ", 1)[-1]
