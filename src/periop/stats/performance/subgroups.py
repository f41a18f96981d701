"""Performance within one subgroup of patients."""

from dataclasses import dataclass
from typing import Self

from periop.arrays import BoolArray, FloatArray
from periop.stats.estimate import Difference, Estimate
from periop.stats.performance.calibration_summary import calibration
from periop.stats.performance.curves import RiskProfile
from periop.stats.performance.discrimination import Ranking, compare_rankings
from periop.stats.performance.groups import HosmerLemeshow


@dataclass(frozen=True)
class SubgroupPerformance:
    """``auroc_difference`` is from the reference subgroup, which itself has none."""

    auroc: Estimate
    auroc_difference: Difference | None
    observed_expected: Estimate
    calibration_slope: Estimate
    hosmer_lemeshow: HosmerLemeshow | None = None
    profile: RiskProfile | None = None

    @classmethod
    def of(
        cls,
        outcome: BoolArray,
        score: FloatArray,
        level: float,
        reference: Ranking | None = None,
        *,
        not_a_risk: str | None = None,
    ) -> Self:
        """``not_a_risk`` says why a score has no calibration, if it has none."""
        ranking = Ranking.of(outcome, score)
        area = ranking.auroc(level)
        difference = None if reference is None else compare_rankings(reference, ranking, level)
        if not_a_risk:
            lacking = Estimate.not_estimable(not_a_risk)
            return cls(area, difference, lacking, lacking)
        found = calibration(outcome, score, level=level, smoother=None)
        return cls(area, difference, found.observed_expected, found.calibration_slope)
