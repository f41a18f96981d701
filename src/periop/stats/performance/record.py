"""The record of a risk's performance that every job reports: AUROC, Brier score, calibration slope and O/E."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from statistics import fmean
from typing import Any, Self

from periop.arrays import BoolArray, FloatArray
from periop.results import NOT_IN_JSON, Concise
from periop.stats.estimate import Estimate
from periop.stats.performance.calibration_curve import CalibrationCurve
from periop.stats.performance.calibration_summary import calibration, smooth_curve
from periop.stats.performance.discrimination import auroc
from periop.stats.performance.groups import RiskGroup, hosmer_lemeshow


@dataclass(frozen=True, kw_only=True)
class Performance(Concise):
    """Discrimination and calibration. A job that reports more extends this record."""

    auroc: Estimate
    brier: Estimate
    calibration_slope: Estimate
    observed_expected: Estimate

    @classmethod
    def of(cls, outcome: BoolArray, risk: FloatArray, level: float = 0.95) -> Self:
        found = calibration(outcome, risk, level=level, smoother=None)
        area = auroc(outcome, risk, level=level)
        return cls(**{name: area if name == "auroc" else getattr(found, name) for name in MEASURES})

    @classmethod
    def not_estimable(cls, reason: str) -> Self:
        return cls(**dict.fromkeys(MEASURES, Estimate.not_estimable(reason)))


MEASURES = tuple(each.name for each in fields(Performance))


@dataclass(frozen=True, kw_only=True)
class PerformanceWithCurve(Performance):
    """With what a calibration plot shows: the smooth curve, and the patients in groups of risk."""

    curve: CalibrationCurve | None = None
    groups: tuple[RiskGroup, ...] = field(default=(), metadata=NOT_IN_JSON)

    @classmethod
    def of(cls, outcome: BoolArray, risk: FloatArray, level: float = 0.95) -> Self:
        return replace(
            super().of(outcome, risk, level),
            curve=smooth_curve(outcome, risk, level, "spline"),
            groups=hosmer_lemeshow(outcome, risk, level=level).groups,
        )

    def averaged_with(self, repeats: Sequence[Performance]) -> Self:
        """Each measure's mean over repeats of a cross-validation of the same patients. The curve stays this one's."""
        means: dict[str, Any] = {
            name: _mean([getattr(each, name) for each in (self, *repeats)]) for name in MEASURES
        }
        return replace(self, **means)


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    """What any of them lacks, the mean lacks too, and for the same reason."""
    means: dict[str, Any] = {}
    for part in ("estimate", "low", "high", "standard_error"):
        values = [getattr(each, part) for each in estimates]
        means[part] = None if None in values else fmean(values)
    return replace(
        min(estimates, key=lambda each: (each.estimate is not None, each.low is not None)), **means
    )
