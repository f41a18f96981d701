"""The smooth calibration curve, and how far it lies from the diagonal.

Austin and Steyerberg, Stat Med 2019;38:4051.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from periop.arrays import FloatArray, IntArray
from periop.link import expit
from periop.stats.discrimination import one_sided
from periop.stats.estimate import Estimate, normal_quantile
from periop.stats.logistic import FitError, LogisticFit, fit_logistic
from periop.stats.tally import Tally, quantiles

# The fewest events (and non-events) for each set of knots, and the knots' quantiles.
_KNOTS = ((100, (0.05, 0.35, 0.65, 0.95)), (30, (0.1, 0.5, 0.9)), (0, ()))
_CURVE_POINTS = 100
_DRAWS = 1000
_SIMULATED_PATIENTS = 500


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """The observed rate at each predicted risk, with a pointwise band. ``knots`` are risks."""

    risk: FloatArray
    observed: FloatArray
    low: FloatArray
    high: FloatArray
    knots: FloatArray


@dataclass(frozen=True)
class SmoothCalibration:
    """The curve, with the mean, median and 90th centile over patients of its distance from their risk."""

    curve: CalibrationCurve | None
    ici: Estimate
    e50: Estimate
    e90: Estimate

    @classmethod
    def absent(cls, why: Estimate) -> Self:
        return cls(None, why, why, why)


def smooth_calibration(log_odds: Tally, level: float) -> SmoothCalibration:
    """Fit a restricted cubic spline in the predicted log odds, with as many knots as the events bear."""
    events, non_events = log_odds.n_events, log_odds.n - log_odds.n_events
    if reason := one_sided(events, non_events):
        return SmoothCalibration.absent(Estimate.not_estimable(reason))
    reason = "every patient has the same risk"
    for fewest, shares in _KNOTS:
        knots = _knots(log_odds, shares)
        if min(events, non_events) < fewest or len(knots) in (1, 2) or len(log_odds.scores) == 1:
            continue
        design = spline_basis(log_odds.scores, knots)
        try:
            fit = fit_logistic(design, log_odds.events, log_odds.patients)
        except FitError as error:
            reason = error.reason
            continue
        return SmoothCalibration(
            _curve(log_odds, knots, fit, level), *_distances(log_odds, design, fit, level)
        )
    return SmoothCalibration.absent(Estimate.not_estimable(reason))


def spline_basis(x: FloatArray, knots: FloatArray) -> FloatArray:
    """Ones, ``x`` and the curved terms of a cubic spline that is straight beyond its outer knots."""
    columns = [np.ones_like(x), x]
    if len(knots):
        *cubes, next_to_last, last = (np.maximum(x - knot, 0) ** 2 * (x - knot) for knot in knots)
        for knot, cube in zip(knots, cubes, strict=False):
            tail = next_to_last * (knots[-1] - knot) - last * (knots[-2] - knot)
            columns.append((cube - tail / (knots[-1] - knots[-2])) / (knots[-1] - knots[0]) ** 2)
    return np.column_stack(columns)


def _knots(log_odds: Tally, shares: tuple[float, ...]) -> FloatArray:
    """Quantiles of an even blend of the patients and of the information that they carry.

    With a rare outcome, quantiles of patients alone would put every knot below most of the events.
    """
    information = log_odds.patients / (2 + 2 * np.cosh(log_odds.scores.clip(-30, 30)))
    cumulative = (log_odds.patients_below[1:] / log_odds.n + np.cumsum(information) / information.sum()) / 2
    return np.unique(log_odds.scores[np.searchsorted(cumulative, shares)])


def _curve(log_odds: Tally, knots: FloatArray, fit: LogisticFit, level: float) -> CalibrationCurve:
    x = np.linspace(log_odds.scores[0], log_odds.scores[-1], _CURVE_POINTS)
    design = spline_basis(x, knots)
    fitted = design @ fit.coefficients
    margin = normal_quantile(level) * np.sqrt(((design @ fit.covariance) * design).sum(axis=1).clip(0))
    return CalibrationCurve(
        expit(x), expit(fitted), expit(fitted - margin), expit(fitted + margin), expit(knots)
    )


def _distances(log_odds: Tally, design: FloatArray, fit: LogisticFit, level: float) -> list[Estimate]:
    """ICI, E50 and E90, with intervals from curves drawn from the fit's sampling distribution."""
    risk = expit(log_odds.scores)
    distance = np.abs(expit(design @ fit.coefficients) - risk)
    order = np.argsort(distance)
    mean = distance @ log_odds.patients / log_odds.n
    estimates = np.array([mean, *quantiles(distance[order], log_odds.patients[order], [0.5, 0.9])])

    rows = _evenly_spaced(log_odds)
    random = np.random.default_rng(0)
    drawn = random.multivariate_normal(fit.coefficients, fit.covariance, _DRAWS, check_valid="ignore")
    distances = np.abs(expit(np.vstack([fit.coefficients, drawn]) @ design[rows].T) - risk[rows])
    summaries = np.vstack([distances.mean(axis=1), np.quantile(distances, [0.5, 0.9], axis=1)])
    changes = summaries[:, 1:] - summaries[:, :1]
    down, up = np.quantile(changes, [(1 - level) / 2, (1 + level) / 2], axis=1)

    # Noise only ever adds to a small distance, so the lower limit reaches as far down as the upper
    # reaches up, and is zero if the curve cannot be told from the diagonal.
    low = (estimates + np.minimum(down, -np.abs(up))).clip(0) * _differs_from_diagonal(fit, level)
    high = (estimates + np.maximum(up, 0)).clip(max=1)
    return [Estimate(*limits) for limits in np.column_stack([estimates, low, high]).tolist()]


def _evenly_spaced(tally: Tally) -> IntArray:
    """The rows of the tally that hold patients evenly spaced from lowest to highest."""
    ranks = (np.arange(_SIMULATED_PATIENTS) + 0.5) * tally.n / _SIMULATED_PATIENTS
    return np.searchsorted(tally.patients_below[1:], ranks.astype(np.intp), side="right")


def _differs_from_diagonal(fit: LogisticFit, level: float) -> bool:
    departure = fit.coefficients - np.eye(len(fit.coefficients))[1]
    return bool(special.chdtrc(len(departure), departure @ fit.information @ departure) < 1 - level)
