"""Performance in each of several hospitals, and pooled over them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import sqrt

from periop.results import Concise
from periop.stats.estimate import Estimate
from periop.stats.meta_analysis import PooledEstimate, can_be_pooled, random_effects

CONTINUITY_CORRECTION = 0.5
POOLED_MEASURES = ("auroc", "observed_expected", "calibration_slope")


@dataclass(frozen=True, kw_only=True)
class UnitPerformance(Concise):
    """How one predictor did in one unit. A marker has no ``expected`` events."""

    n: int
    events: int
    expected: float | None
    auroc: Estimate
    observed_expected: Estimate
    calibration_slope: Estimate

    @classmethod
    def taken_from(cls, measured: object, n: int, events: int, expected: float | None) -> "UnitPerformance":
        """From any record that has the three measures."""
        found = {name: getattr(measured, name) for name in POOLED_MEASURES}
        return cls(n=n, events=events, expected=expected, **found)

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
