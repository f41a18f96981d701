"""Logistic regression with a normally distributed intercept for each unit, by Laplace's approximation.

The likelihood is the one that ``lme4::glmer`` maximises by default. Given the coefficients, each unit's intercept is
a problem in one dimension, and the gradient has a closed form, so a fit takes a few dozen passes over the rows.
"""

from dataclasses import dataclass
from math import exp, sqrt

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import FloatArray, IntArray
from periop.stats.estimate import Estimate, normal_quantile
from periop.stats.regression import newton
from periop.stats.regression.logistic import FitError, fit_logistic

_LARGEST_VARIANCE = 100.0
_MOST_STEPS = 200
_CONVERGED = 1e-3  # the gradient, in standard errors, that a fit may be left with


@dataclass(frozen=True, eq=False)
class RandomInterceptFit:
    """``intercepts`` are the units' conditional modes, as from lme4's ``ranef``, and ``variance`` is between units.

    ``covariance`` and ``intercept_errors`` take that variance as known.
    """

    coefficients: FloatArray
    covariance: FloatArray
    variance: float
    intercepts: FloatArray
    intercept_errors: FloatArray
    deviance: float

    def odds_ratios(self, level: float = 0.95) -> list[Estimate]:
        """Each unit's odds against the average unit's, shrunk towards 1 by as much as they are uncertain."""
        if self.variance == 0:
            alike = Estimate.without_interval(1, "the units vary no more than chance would make them")
            return [alike] * len(self.intercepts)
        pairs = zip(self.intercepts.tolist(), self.intercept_errors.tolist(), strict=True)
        return [Estimate.log_wald(exp(mode), error, level) for mode, error in pairs]


@dataclass(frozen=True)
class BetweenUnits:
    """How much units differ. ``sd`` is in log odds, and ``intercept`` is the fixed one, that of the average unit.

    The ``median_odds_ratio`` is the typical one between two units taken at random, the higher over the lower.
    """

    intercept: float
    sd: float
    median_odds_ratio: float

    @classmethod
    def of(cls, fit: RandomInterceptFit) -> "BetweenUnits":
        ratio = exp(sqrt(2 * fit.variance) * normal_quantile(0.5))
        return cls(float(fit.coefficients[0]), sqrt(fit.variance), ratio)


def fit_random_intercept(
    design: ArrayLike,
    events: ArrayLike,
    units: IntArray,
    patients: ArrayLike | None = None,
    *,
    offset: FloatArray | None = None,
) -> RandomInterceptFit:
    """As `fit_logistic`, with ``units`` numbered from 0. No fixed intercept is added."""
    from scipy import optimize

    if not np.ptp(units):
        raise FitError("a random intercept needs at least two units")
    fixed = fit_logistic(design, events, patients, offset=offset).coefficients
    likelihood = _Laplace(design, events, units, patients, offset)
    variance = likelihood.moment_variance(fixed)
    likelihood.evaluate(fixed, variance)
    # In these coordinates every standard error is near 1, so the first step is nearly Newton's.
    axes = np.linalg.cholesky(likelihood.covariance(variance))
    spread = 1 / sqrt(((likelihood.information / (1 + variance * likelihood.information)) ** 2).sum() / 2)

    def objective(point: FloatArray) -> tuple[float, FloatArray]:
        value, by_coefficient, by_variance = likelihood.evaluate(fixed + axes @ point[1:], spread * point[0])
        return -value, -np.append(spread * by_variance, by_coefficient @ axes)

    found = optimize.minimize(
        objective,
        np.append(variance / spread, np.zeros(len(fixed))),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, _LARGEST_VARIANCE / spread), *[(None, None)] * len(fixed)],
        options={"gtol": 1e-5, "ftol": 1e-15, "maxiter": _MOST_STEPS},
    )
    value, gradient = objective(found.x)
    variance = float(spread * found.x[0])
    if variance > 0.999 * _LARGEST_VARIANCE:
        raise FitError("the unit alone all but decides the outcome")
    if variance == 0:
        gradient[0] = min(gradient[0], 0)
    if not np.abs(gradient).max() < _CONVERGED:
        raise FitError("the fit did not converge")
    return RandomInterceptFit(
        fixed + axes @ found.x[1:],
        likelihood.covariance(variance),
        variance,
        likelihood.modes,
        np.sqrt(variance / (1 + variance * likelihood.information)),
        2 * value,
    )


class _Laplace:
    """The approximate log likelihood. It keeps the last ``modes`` and each unit's ``information`` at them."""

    def __init__(
        self,
        design: ArrayLike,
        events: ArrayLike,
        units: IntArray,
        patients: ArrayLike | None,
        offset: FloatArray | None,
    ) -> None:
        # In order of unit, a sum over each is a sum over a slice.
        order = np.argsort(units, kind="stable")
        self._sizes = np.bincount(units)
        self._present = self._sizes > 0
        self._starts = (np.cumsum(self._sizes) - self._sizes)[self._present]
        self._columns = np.asarray(design, dtype=np.float64).T.take(order, axis=1)
        self._events = np.asarray(events, dtype=np.float64)[order]
        self._patients = 1.0 if patients is None else np.asarray(patients, dtype=np.float64)[order]
        self._offset = 0.0 if offset is None else offset[order]
        self._observed = self._by_unit(self._events)
        self.modes = np.zeros(len(self._sizes))

    def moment_variance(self, coefficients: FloatArray) -> float:
        """A starting value, from how far each unit's events lie from those expected."""
        excess = self._residuals(coefficients @ self._columns + self._offset) ** 2 - self.information
        return float(np.clip(excess.sum() / (self.information @ self.information), 0, 1))

    def evaluate(self, coefficients: FloatArray, variance: float) -> tuple[float, FloatArray, float]:
        """The log likelihood, and its derivatives by the coefficients and by the variance."""
        fixed = coefficients @ self._columns + self._offset
        for _ in range(_MOST_STEPS):
            log_odds = fixed + self._by_row(self.modes)
            residuals = self._residuals(log_odds)
            widening = 1 + variance * self.information
            step = (variance * residuals - self.modes) / widening
            if np.abs(step).max() < 1e-10:
                break
            # Damped thus, a Newton step on a logistic likelihood cannot overshoot.
            self.modes = self.modes + np.sign(step) * np.log1p(np.abs(step))
        if variance == 0:
            self.modes = np.zeros_like(self.modes)
        normaliser = self._patients * (np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds))))
        penalty = self.modes @ self.modes / variance if variance else 0
        value = (self._events * log_odds - normaliser).sum() - (penalty + np.log(widening).sum()) / 2

        # The determinant moves with the weights, both directly and through the modes.
        skew = self._weights * (1 - 2 * self._risk)
        conditional = variance / widening
        drift = conditional * self._by_unit(skew)
        through_weights = self._by_row(conditional) * (skew - self._by_row(drift) * self._weights)
        by_coefficient = self._columns @ (self._events - self._patients * self._risk - through_weights / 2)
        by_variance = (residuals**2 - (self.information + drift * residuals) / widening).sum() / 2
        return float(value), by_coefficient, float(by_variance)

    def covariance(self, variance: float) -> FloatArray:
        """Of the coefficients, at the point last evaluated."""
        weighted = self._columns * self._weights
        sums = self._by_unit(weighted)
        conditional = variance / (1 + variance * self.information)
        return newton.inverse(weighted @ self._columns.T - (sums * conditional) @ sums.T)

    def _residuals(self, log_odds: FloatArray) -> FloatArray:
        """Each unit's observed less expected events."""
        self._risk = 1 / (1 + np.exp(-log_odds.clip(-700)))
        expected = self._patients * self._risk
        self._weights = expected * (1 - self._risk)
        self.information = self._by_unit(self._weights)
        return self._observed - self._by_unit(expected)

    def _by_unit(self, values: FloatArray) -> FloatArray:
        sums = np.zeros((*values.shape[:-1], len(self._sizes)))
        sums[..., self._present] = np.add.reduceat(values, self._starts, axis=-1)
        return sums

    def _by_row(self, values: FloatArray) -> FloatArray:
        return np.repeat(values, self._sizes)
