"""Random-effects meta-analysis of one statistic over hospitals. Debray and others, BMJ 2017;356:i6460."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
import scipy

from periop.arrays import FloatArray
from periop.stats.estimate import FROM_SCALE, TO_SCALE, Estimate, PoolingScale, check_level
from periop.stats.regression.logistic import FitError
from periop.stats.regression.random_intercept import fit_random_intercept

_NO_PREDICTION = "a prediction interval needs at least three units"
_AS_POISSON = 1e5  # patients for each event, among whom a binomial count is a Poisson one


@dataclass(frozen=True, repr=False)
class PooledEstimate(Estimate):
    """The value in the average unit, and the prediction interval for the true value in another.

    ``tau2`` is the variance between units, on the pooling ``scale``. ``i2``, from 0 to 1, is its share of all the
    variation in their estimates. ``units`` counts those that were pooled.
    """

    prediction_low: float | None = None
    prediction_high: float | None = None
    tau2: float | None = None
    i2: float | None = None
    units: int = 0


def can_be_pooled(estimate: Estimate) -> bool:
    return estimate.estimate is not None and bool(estimate.standard_error)


def interval_about(value: float, margin: float, scale: PoolingScale) -> tuple[float, float]:
    """The ends that lie ``margin`` to each side of a value on its pooling scale."""
    centre = float(TO_SCALE[scale](value))
    return float(FROM_SCALE[scale](centre - margin)), float(FROM_SCALE[scale](centre + margin))


def random_effects(estimates: Sequence[Estimate], level: float = 0.95) -> PooledEstimate:
    """Pool by REML, with Hartung and Knapp's interval, and a prediction interval on k - 2 degrees of freedom.

    Units that agree more closely than chance would have them do not narrow the interval. Each estimate must pass
    `can_be_pooled`. The same as ``metafor::rma(test = "adhoc")`` and its ``predict(pi.type = "riley")``.
    """
    if (k := len(estimates)) < 2:
        return PooledEstimate(None, note="not estimable, because pooling needs at least two units", units=k)
    scale = estimates[0].scale
    values = TO_SCALE[scale](np.array([each.estimate for each in estimates], dtype=np.float64))
    variances = np.array([each.standard_error for each in estimates], dtype=np.float64) ** 2
    tau2 = _reml_variance(values, variances)
    weights = 1 / (variances + tau2)
    mean = weights @ values / weights.sum()
    inflation = max(weights @ (values - mean) ** 2 / (k - 1), 1)
    return _pooled(mean, sqrt(inflation / weights.sum()), tau2, 1 / variances, scale, level)


def poisson_random_effects(observed: FloatArray, expected: FloatArray, level: float = 0.95) -> PooledEstimate:
    """Pool O/E from the counts of two or more units, which stays unbiased however few their events.

    Stijnen and others, Stat Med 2010;29:3046. The model is that of ``metafor::rma.glmm(measure = "IRLN")``.
    """
    k, patients = len(observed), _AS_POISSON * np.maximum(observed, expected)
    try:
        fit = fit_random_intercept(
            np.ones((k, 1)), observed, np.arange(k), patients, offset=np.log(expected / patients)
        )
    except FitError:
        return PooledEstimate(None, note="not estimable, because the units have too few events", units=k)
    (mean,), error = fit.coefficients, sqrt(fit.covariance[0, 0])
    return _pooled(mean, error, fit.variance, expected * np.exp(mean), "log", level)


def _pooled(
    mean: float, error: float, tau2: float, precision: FloatArray, scale: PoolingScale, level: float
) -> PooledEstimate:
    """From figures on the pooling scale. ``precision`` is that of each unit's own estimate."""
    tail, k, estimate = (1 + check_level(level)) / 2, len(precision), float(FROM_SCALE[scale](mean))
    typical_variance = (k - 1) * precision.sum() / (precision.sum() ** 2 - precision @ precision)
    reach = float(scipy.special.stdtrit(k - 2, tail)) * sqrt(tau2 + error**2)
    low, high = interval_about(estimate, reach, scale) if k > 2 else (None, None)
    return PooledEstimate(
        estimate,
        *interval_about(estimate, float(scipy.special.stdtrit(k - 1, tail)) * error, scale),
        note=None if k > 2 else _NO_PREDICTION,
        standard_error=error,
        scale=scale,
        prediction_low=low,
        prediction_high=high,
        tau2=tau2,
        i2=float(tau2 / (tau2 + typical_variance)),
        units=k,
    )


def _reml_variance(values: FloatArray, variances: FloatArray) -> float:
    """The restricted likelihood can have several peaks, so each is found from a grid, and the highest taken."""

    def log_likelihood(tau2: float) -> float:
        weights = 1 / (variances + tau2)
        residuals = values - weights @ values / weights.sum()
        return float(np.log(weights).sum() - np.log(weights.sum()) - weights @ residuals**2)

    def score(tau2: float) -> float:
        weights = 1 / (variances + tau2)
        pulls = weights * (values - weights @ values / weights.sum())
        return float(pulls @ pulls - weights.sum() + weights @ weights / weights.sum())

    grid = np.append(0, np.geomspace(variances.min() / 100, 4 * (np.ptp(values) ** 2 + variances.max()), 60))
    rising = np.array([score(each) > 0 for each in grid])
    peaks = (
        scipy.optimize.brentq(score, grid[at], grid[at + 1], xtol=1e-14)
        for at in np.flatnonzero(rising[:-1] & ~rising[1:])
    )
    return float(max([0.0, *peaks], key=log_likelihood))
