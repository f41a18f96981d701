"""Performance within one subgroup of patients, and whether calibration differs between subgroups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import expit
from periop.stats.estimate import Difference, Estimate
from periop.stats.fitting.elimination import chi_squared_p
from periop.stats.performance.calibration_curve import CalibrationCurve
from periop.stats.performance.calibration_summary import calibration
from periop.stats.performance.classification import Classification
from periop.stats.performance.curves import RiskProfile
from periop.stats.performance.discrimination import Ranking, compare_rankings
from periop.stats.performance.groups import HosmerLemeshow
from periop.stats.performance.log_odds import LogOddsTally
from periop.stats.performance.net_benefit import NetBenefit
from periop.stats.regression.logistic import FitError
from periop.stats.tally import Tally


@dataclass(frozen=True)
class SubgroupPerformance:
    """``auroc_difference`` is from the reference subgroup, which itself has none."""

    auroc: Estimate
    auroc_difference: Difference | None
    observed_expected: Estimate
    calibration_slope: Estimate
    hosmer_lemeshow: HosmerLemeshow | None = None
    profile: RiskProfile | None = None
    calibration_curve: CalibrationCurve | None = None
    at_thresholds: tuple[Classification, ...] = ()
    net_benefit: tuple[NetBenefit, ...] = ()

    @classmethod
    def of(
        cls,
        outcome: BoolArray,
        score: FloatArray,
        level: float,
        reference: Ranking | None = None,
        *,
        not_a_risk: str | None = None,
        ranked_by: FloatArray | None = None,
    ) -> Self:
        """``not_a_risk`` says why a score has no calibration, if it has none."""
        ranking = Ranking.of(outcome, score if ranked_by is None else ranked_by)
        area = ranking.auroc(level)
        difference = None if reference is None else compare_rankings(reference, ranking, level)
        if not_a_risk:
            lacking = Estimate.not_estimable(not_a_risk)
            return cls(area, difference, lacking, lacking)
        found = calibration(outcome, score, level=level, smoother=None)
        return cls(area, difference, found.observed_expected, found.calibration_slope)


@dataclass(frozen=True)
class HeterogeneityTest:
    """A chi-squared test that every subgroup has the same calibration intercept and slope."""

    statistic: float
    df: int
    p: float


def calibration_heterogeneity(
    outcome: BoolArray, risk: FloatArray, members: Sequence[IntArray]
) -> HeterogeneityTest | None:
    """Rao's score test, which needs no fit within a subgroup, so one with no events counts too."""
    everyone = LogOddsTally.of(Tally.of_risks(outcome, risk))
    try:
        common = everyone.fit(_line(everyone.x)).coefficients
    except FitError:
        return None
    statistic, df = 0.0, -2
    for rows in members:
        group = LogOddsTally.of(Tally.of_risks(outcome[rows], risk[rows]))
        design = _line(group.x)
        fitted = expit(design @ common)
        score = design.T @ (group.events - group.patients * fitted)
        information = (design.T * group.patients * fitted * (1 - fitted)) @ design
        statistic += float(score @ np.linalg.pinv(information, rtol=1e-12) @ score)
        df += min(len(group.x), 2)
    return HeterogeneityTest(statistic, df, chi_squared_p(statistic, df)) if df > 0 else None


def _line(log_odds: FloatArray) -> FloatArray:
    return np.column_stack([np.ones(len(log_odds)), log_odds])
