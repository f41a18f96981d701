"""Performance in each of several hospitals, and pooled over them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

from periop.arrays import BoolArray, FloatArray
from periop.results import Concise
from periop.stats.estimate import Estimate
from periop.stats.meta_analysis import PooledEstimate, can_be_pooled, random_effects
from periop.stats.performance.calibration_summary import calibration
from periop.stats.performance.discrimination import auroc

CONTINUITY_CORRECTION = 0.5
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

    The ``corrected`` units had only one outcome, and enter O/E with a continuity correction.
    """

    auroc: PooledEstimate
    observed_expected: PooledEstimate
    calibration_slope: PooledEstimate
    left_out: Mapping[str, Mapping[str, str]]
    corrected: tuple[str, ...]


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
    corrected = tuple(name for name, each in units.items() if each.needs_correction)
    return PooledPerformance(**pooled, left_out=left_out, corrected=corrected)


def _why(estimate: Estimate) -> str:
    return (estimate.note or "it has no standard error").split("because ", 1)[-1]
