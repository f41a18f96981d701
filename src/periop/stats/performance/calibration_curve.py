"""The smooth calibration curve, and how far it lies from the diagonal.

Austin and Steyerberg, Stat Med 2019;38:4051.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.link import expit
from periop.stats.estimate import Estimate, normal_quantile
from periop.stats.performance.log_odds import LogOddsTally
from periop.stats.performance.lowess import lowess
from periop.stats.regression.logistic import FitError, LogisticFit
from periop.stats.tally import Tally, quantiles

# The fewest events (and non-events) for each set of knots, and the knots' quantiles.
_KNOTS = ((100, (0.05, 0.35, 0.65, 0.95)), (30, (0.1, 0.5, 0.9)))
_CURVE_POINTS = 100
_DRAWS = 1000
_SIMULATED_PATIENTS = 250


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """The observed rate at each predicted risk, with a pointwise band. A spline's ``knots`` are risks."""

    risk: FloatArray
    observed: FloatArray
    low: FloatArray
    high: FloatArray
    knots: FloatArray | None = None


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


class Smooth(NamedTuple):
    """A fitted curve. Its ICI, E50 and E90 take far longer than it does, so they wait to be asked for."""

    curve: CalibrationCurve
    distances: Callable[[], list[Estimate]]


def spline_smooth(log_odds: LogOddsTally, level: float) -> Smooth:
    """Fit a restricted cubic spline in the predicted log odds, with as many knots as the events bear."""
    risks, (knots, design, fit) = log_odds.risks, _spline_fit(log_odds)

    def distances() -> list[Estimate]:
        sample = _evenly_spaced(risks)
        drawn = expit(
            _draws(fit.coefficients, fit.covariance) @ spline_basis(log_odds.exact[sample], knots).T
        )
        observed = np.interp(log_odds.exact, log_odds.x, expit(design @ fit.coefficients))
        return _distances(risks, observed, sample, drawn, level)

    return Smooth(_spline_curve(log_odds, knots, fit, level), distances)


def _spline_fit(log_odds: LogOddsTally) -> tuple[FloatArray, FloatArray, LogisticFit]:
    """The knots, design and fit. A straight line is the last resort, and its `FitError` is raised."""
    rarer = min(log_odds.risks.n_events, log_odds.risks.n - log_odds.risks.n_events)
    for fewest, shares in _KNOTS:
        if rarer >= fewest and len(knots := _knots(log_odds, shares)) > 2:
            with suppress(FitError):
                return knots, (design := spline_basis(log_odds.x, knots)), log_odds.fit(design)
    return (knots := np.empty(0)), (design := spline_basis(log_odds.x, knots)), log_odds.fit(design)


def lowess_smooth(risks: Tally, level: float) -> Smooth:
    """Smooth as ``rms::val.prob`` does, whose Eavg and E90 are the ICI and E90 here."""
    anchors, fitted, covariance = lowess(risks)
    margin = normal_quantile(level) * np.sqrt(np.diag(covariance))

    def distances() -> list[Estimate]:
        sample = _evenly_spaced(risks)
        drawn = np.array(
            [np.interp(risks.scores[sample], anchors, each) for each in _draws(fitted, covariance)]
        )
        return _distances(risks, np.interp(risks.scores, anchors, fitted), sample, drawn, level)

    lines = (np.clip(fitted + side * margin, 0, 1) for side in (0, -1, 1))
    return Smooth(CalibrationCurve(anchors, *lines), distances)


def spline_basis(x: FloatArray, knots: FloatArray) -> FloatArray:
    """Ones, ``x`` and the curved terms of a cubic spline that is straight beyond its outer knots."""
    columns = [np.ones_like(x), x]
    if len(knots):
        *cubes, next_to_last, last = (np.maximum(x - knot, 0) ** 2 * (x - knot) for knot in knots)
        for knot, cube in zip(knots, cubes, strict=False):
            tail = next_to_last * (knots[-1] - knot) - last * (knots[-2] - knot)
            columns.append((cube - tail / (knots[-1] - knots[-2])) / (knots[-1] - knots[0]) ** 2)
    return np.column_stack(columns)


def _knots(log_odds: LogOddsTally, shares: tuple[float, ...]) -> FloatArray:
    """Quantiles of an even blend of the patients and of the information that they carry.

    With a rare outcome, quantiles of patients alone would put every knot below most of the events.
    """
    patients = log_odds.patients
    information = patients / (2 + 2 * np.cosh(log_odds.x.clip(-30, 30)))
    cumulative = (np.cumsum(patients) / patients.sum() + np.cumsum(information) / information.sum()) / 2
    return np.unique(log_odds.x[np.searchsorted(cumulative, shares)])


def _spline_curve(
    log_odds: LogOddsTally, knots: FloatArray, fit: LogisticFit, level: float
) -> CalibrationCurve:
    x = np.linspace(log_odds.x[0], log_odds.x[-1], _CURVE_POINTS)
    design = spline_basis(x, knots)
    fitted = design @ fit.coefficients
    margin = normal_quantile(level) * np.sqrt(((design @ fit.covariance) * design).sum(axis=1).clip(0))
    return CalibrationCurve(
        expit(x), expit(fitted), expit(fitted - margin), expit(fitted + margin), expit(knots)
    )


def _distances(
    risks: Tally, observed: FloatArray, sample: IntArray, drawn: FloatArray, level: float
) -> list[Estimate]:
    """ICI, E50 and E90. ``drawn`` holds curves from the fit's sampling distribution, at rows ``sample``.

    ``observed`` is overwritten.
    """
    curve, each = observed[sample], np.subtract(observed, risks.scores, out=observed)
    np.abs(each, out=each)
    distance = each[None, sample]
    if len(each) < risks.n:
        each = np.repeat(each, risks.patients)
    mean = each.mean()
    each.sort(kind="stable")  # it merges runs, and a smooth curve has few
    estimates = np.array([mean, *quantiles(each, None, [0.5, 0.9])])

    def summaries(gaps: FloatArray) -> FloatArray:
        ordered = np.sort(np.abs(gaps))
        return np.array(
            [ordered.mean(axis=1), *(ordered[:, int(share * len(sample))] for share in (0.5, 0.9))]
        )

    changes = summaries(drawn - risks.scores[sample]) - summaries(distance)
    down, up = np.quantile(changes, [(1 - level) / 2, (1 + level) / 2], axis=1)
    # Noise only ever adds to a small distance, so the lower limit reaches at least as far down as the upper
    # reaches up, and is zero if noise alone could account for the whole distance.
    is_real = estimates > np.quantile(summaries(drawn - curve), level, axis=1)
    low = (estimates + np.minimum(down, -np.abs(up))).clip(0) * is_real
    high = (estimates + np.maximum(up, 0)).clip(max=1)
    return [Estimate(*limits) for limits in np.column_stack([estimates, low, high]).tolist()]


def _draws(mean: FloatArray, covariance: FloatArray) -> FloatArray:
    return np.random.default_rng(0).multivariate_normal(mean, covariance, _DRAWS, check_valid="ignore")


def _evenly_spaced(tally: Tally) -> IntArray:
    """The rows of the tally that hold patients evenly spaced from lowest to highest."""
    ranks = (np.arange(_SIMULATED_PATIENTS) + 0.5) * tally.n / _SIMULATED_PATIENTS
    return np.searchsorted(tally.patients_below[1:], ranks.astype(np.intp), side="right")
