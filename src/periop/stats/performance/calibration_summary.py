"""Whether risks are right on average, and at every level of risk.

Van Calster and others, J Clin Epidemiol 2016;74:167.
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import FloatArray
from periop.options import check_choice
from periop.stats.estimate import Estimate, check_level
from periop.stats.performance.calibration_curve import (
    CalibrationCurve,
    Smooth,
    SmoothCalibration,
    lowess_smooth,
    spline_smooth,
)
from periop.stats.performance.discrimination import one_sided
from periop.stats.performance.log_odds import LogOddsTally
from periop.stats.proportions import observed_expected
from periop.stats.regression.logistic import FitError
from periop.stats.tally import Tally

Smoother = Literal["spline", "lowess"]
_CONSTANT = "every patient has the same risk"
_CERTAIN_LEFT_OUT = "leaves out risks of exactly 0 or 1, which have no log odds"


@dataclass(frozen=True)
class Calibration:
    """How predicted risks compare with what happened.

    ``calibration_in_the_large`` is the shift in log odds that would make the risks right on average: above 0,
    they are too low. It is fitted with the slope held at 1, so it is not the intercept that goes with
    ``calibration_slope``. A slope below 1 means that the risks are too extreme. ``contradicted`` counts the
    events at a risk of exactly 0 and the non-events at exactly 1.
    """

    expected: float
    observed_expected: Estimate
    brier: Estimate
    scaled_brier: Estimate
    calibration_in_the_large: Estimate
    calibration_slope: Estimate
    contradicted: int | None
    smooth: SmoothCalibration | None


def calibration(
    outcome: ArrayLike, risk: ArrayLike, *, level: float = 0.95, smoother: Smoother | None = "spline"
) -> Calibration:
    """Observed over expected, the Brier score, calibration-in-the-large, the slope and the smooth curve.

    Risks of exactly 0 or 1 count in the first two, and are left out of the fits, as in ``rms::val.prob``.
    With ``smoother="lowess"`` the curve, ICI and E90 are that function's too; None skips them.
    """
    check_level(level)
    check_choice("smoother", smoother, get_args(Smoother))
    return calibration_of_tally(Tally.of_risks(outcome, risk), level, smoother)


def calibration_of_tally(tally: Tally, level: float, smoother: Smoother | None) -> Calibration:
    expected = float(tally.scores @ tally.patients)
    log_odds = LogOddsTally.of(tally)
    in_the_large, slope = _recalibration(tally, log_odds, level)
    if log_odds.risks.n < tally.n:
        in_the_large, slope = (
            replace(each, note=f"{each.note}; it {_CERTAIN_LEFT_OUT}" if each.note else _CERTAIN_LEFT_OUT)
            for each in (in_the_large, slope)
        )
    return Calibration(
        expected,
        observed_expected(tally.n_events, expected, level, n=tally.n),
        *_brier(tally, level),
        in_the_large,
        slope,
        contradicted=_contradicted(tally),
        smooth=_smooth_calibration(tally, log_odds, smoother, level) if smoother else None,
    )


def _contradicted(tally: Tally) -> int:
    at_zero = tally.events[0] * (tally.scores[0] == 0)
    return int(at_zero + (tally.patients[-1] - tally.events[-1]) * (tally.scores[-1] == 1))


def smooth_curve(
    outcome: ArrayLike, risk: ArrayLike, level: float, smoother: Smoother
) -> CalibrationCurve | None:
    """The curve of `calibration`, without its figures."""
    tally = Tally.of_risks(outcome, risk)
    try:
        return _smooth(tally, LogOddsTally.of(tally), smoother, level).curve
    except FitError:
        return None


def _smooth_calibration(
    risks: Tally, log_odds: LogOddsTally, smoother: Smoother, level: float
) -> SmoothCalibration:
    try:
        smooth = _smooth(risks, log_odds, smoother, level)
    except FitError as error:
        return SmoothCalibration.absent(Estimate.not_estimable(error.reason))
    return SmoothCalibration(smooth.curve, *smooth.distances())


def _smooth(risks: Tally, log_odds: LogOddsTally, smoother: Smoother, level: float) -> Smooth:
    tally = risks if smoother == "lowess" else log_odds.risks
    if obstacle := _obstacle(risks, tally) or (_CONSTANT if len(tally.scores) == 1 else None):
        raise FitError(obstacle)
    return lowess_smooth(risks, level) if smoother == "lowess" else spline_smooth(log_odds, level)


def _obstacle(everyone: Tally, fitted: Tally) -> str | None:
    if obstacle := one_sided(everyone.n_events, everyone.n - everyone.n_events):
        return obstacle
    return None if 0 < fitted.n_events < fitted.n else "risks between 0 and 1 do not cover both outcomes"


def _recalibration(risks: Tally, log_odds: LogOddsTally, level: float) -> tuple[Estimate, Estimate]:
    """Calibration-in-the-large and the slope."""
    if obstacle := _obstacle(risks, log_odds.risks):
        return Estimate.not_estimable(obstacle), Estimate.not_estimable(obstacle)

    def last_coefficient(design: FloatArray, offset: FloatArray | None = None) -> Estimate:
        try:
            fit = log_odds.fit(design, offset)
        except FitError as error:
            return Estimate.not_estimable(error.reason)
        return Estimate.wald(fit.coefficients[-1], fit.standard_errors[-1], level)

    ones = np.ones(len(log_odds.x))
    in_the_large = last_coefficient(ones[:, None], log_odds.x)
    if len(ones) == 1:
        return in_the_large, Estimate.not_estimable(_CONSTANT)
    return in_the_large, last_coefficient(np.column_stack([ones, log_odds.x]))


class _Squares(NamedTuple):
    """Some patients' squared errors: their number and total, and the sum of their squares about their mean."""

    n: float
    total: float
    scatter: float

    @classmethod
    def of(cls, errors: FloatArray, patients: FloatArray) -> "_Squares":
        squares, n = errors * errors, float(patients.sum())
        total = float(patients @ squares)
        squares -= total / max(n, 1)
        return cls(n, total, float(patients @ np.square(squares, out=squares)))

    def about(self, centre: float) -> float:
        return self.scatter + self.n * (self.total / max(self.n, 1) - centre) ** 2


def _brier(tally: Tally, level: float) -> tuple[Estimate, Estimate]:
    """The mean squared error, and the share by which it beats giving everyone the observed rate."""
    n, rows = tally.n, tally.with_events
    of_events = _Squares.of(1 - tally.scores[rows], tally.events[rows].astype(np.float64))
    of_others = _Squares.of(tally.scores, np.subtract(tally.patients, tally.events, dtype=np.float64))
    brier = (of_events.total + of_others.total) / n

    def log_standard_error(centre_of_events: float, centre_of_others: float) -> float:
        squares = of_events.about(centre_of_events) + of_others.about(centre_of_others)
        return sqrt(squares / (n * (n - 1))) / brier

    if obstacle := one_sided(tally.n_events, n - tally.n_events):
        return Estimate.without_interval(brier, obstacle), Estimate.not_estimable(obstacle)
    if brier == 0:
        reason = "every prediction is exactly right"
        return Estimate.without_interval(0, reason), Estimate.without_interval(1, reason)
    plain = Estimate.log_wald(brier, log_standard_error(brier, brier), level)
    rate = tally.n_events / n
    ratio = brier / (rate * (1 - rate))
    error = log_standard_error(ratio * (1 - rate) ** 2, ratio * rate**2)
    relative = Estimate.log_wald(ratio, error, level)
    assert plain.high is not None
    assert relative.low is not None
    assert relative.high is not None
    scaled = Estimate(1 - ratio, 1 - relative.high, 1 - relative.low)
    return replace(plain, high=min(plain.high, 1.0)), scaled.pooled_on("identity", ratio * error)
