"""Observed events against the range that was predicted for them."""

from dataclasses import dataclass
from typing import Any, Literal

from periop.arrays import BoolArray, FloatArray
from periop.stats.estimate import Estimate
from periop.stats.poisson_binomial import poisson_binomial
from periop.stats.proportions import observed_expected, proportion

Position = Literal["within", "above_95", "above_998", "below_95", "below_998"]
LEVELS = (0.95, 0.998)


@dataclass(frozen=True)
class PredictedRange:
    """The fewest and most events that are inside a predicted range."""

    low: int
    high: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservedAgainstPredicted:
    """``position`` is that of the events, so "above" means more deaths than predicted."""

    n: int
    observed: int
    expected: float
    observed_expected: Estimate
    rate: Estimate
    range_95: PredictedRange
    range_998: PredictedRange
    position: Position


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitComparison(ObservedAgainstPredicted):
    unit: str


def compare_counts(
    n: int, observed: int, expected: float, inner: PredictedRange, outer: PredictedRange
) -> dict[str, Any]:
    """The fields of a `ObservedAgainstPredicted`, given its 95% and 99.8% ranges."""
    beyond: dict[Position, bool] = {
        "above_998": observed > outer.high,
        "above_95": observed > inner.high,
        "below_998": observed < outer.low,
        "below_95": observed < inner.low,
    }
    return {
        "n": n,
        "observed": observed,
        "expected": expected,
        "observed_expected": observed_expected(observed, expected),
        "rate": proportion(observed, n),
        "range_95": inner,
        "range_998": outer,
        "position": next((position for position, holds in beyond.items() if holds), "within"),
    }


def compare_patients(outcome: BoolArray, risk: FloatArray) -> dict[str, Any]:
    """The fields of a `ObservedAgainstPredicted`, with the exact ranges for these patients' own risks."""
    distribution = poisson_binomial(risk)
    inner, outer = (PredictedRange(*distribution.central_range(level)) for level in LEVELS)
    return compare_counts(len(risk), int(outcome.sum()), float(risk.sum()), inner, outer)
