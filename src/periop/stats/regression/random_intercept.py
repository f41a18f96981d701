"""Logistic regression with a normally distributed intercept for each unit, by Laplace's approximation.

The likelihood is the one that ``lme4::glmer`` maximises by default. Given the coefficients, each unit's intercept is
a problem in one dimension, and the gradient has a closed form, so a fit takes a few dozen passes over the rows.
"""

from dataclasses import dataclass
from math import exp, sqrt

import numpy as np
import scipy
from numpy.typing import ArrayLike

from periop.arrays import FloatArray, IntArray, narrowed
from periop.stats.estimate import Estimate, normal_quantile
from periop.stats.regression import newton
from periop.stats.regression.logistic import FitError, fit_logistic
from periop.stats.tally import running_total

_LARGEST_VARIANCE = 100.0
_BLOCK_ROWS = 32_768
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
    if not np.ptp(units):
        raise FitError("a random intercept needs at least two units")
    fixed = fit_logistic(design, events, patients, offset=offset).coefficients
    likelihood = _Laplace(design, events, units, patients, offset)
    variance = likelihood.moment_variance(fixed)
    likelihood.evaluate(fixed, variance)
    # In these coordinates every standard error is near 1, so the first step is nearly Newton's.
    axes = np.linalg.cholesky(likelihood.covariance(fixed, variance))
    spread = 1 / sqrt(((likelihood.information / (1 + variance * likelihood.information)) ** 2).sum() / 2)

    def objective(point: FloatArray) -> tuple[float, FloatArray]:
        value, by_coefficient, by_variance = likelihood.evaluate(fixed + axes @ point[1:], spread * point[0])
        return -value, -np.append(spread * by_variance, by_coefficient @ axes)

    found = scipy.optimize.minimize(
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
        likelihood.covariance(fixed + axes @ found.x[1:], variance),
        variance,
        likelihood.modes,
        np.sqrt(variance / (1 + variance * likelihood.information)),
        2 * value,
    )


class _Laplace:
    """The approximate log likelihood, which is a sum over units. They are taken in blocks that fit the cache."""

    def __init__(
        self,
        design: ArrayLike,
        events: ArrayLike,
        units: IntArray,
        patients: ArrayLike | None,
        offset: FloatArray | None,
    ) -> None:
        # In order of unit, a sum over each is a sum over a slice.
        order, sizes = np.argsort(narrowed(units), kind="stable"), np.bincount(units)
        starts = running_total(sizes)[:-1]
        firsts = np.flatnonzero(np.diff(starts // _BLOCK_ROWS)) + 1
        design, events = np.asarray(design), np.asarray(events)
        self._blocks = [
            _Units(
                own,
                np.ascontiguousarray(design[rows].T, dtype=np.float64),
                events[rows],
                1.0 if patients is None else np.asarray(patients)[rows].astype(np.float64),
                0.0 if offset is None else offset[rows],
            )
            for own, rows in zip(np.split(sizes, firsts), np.split(order, starts[firsts]), strict=True)
        ]

    @property
    def modes(self) -> FloatArray:
        """Those last evaluated."""
        return np.concatenate([block.modes for block in self._blocks])

    @property
    def information(self) -> FloatArray:
        """Each unit's, at its mode."""
        return np.concatenate([block.information for block in self._blocks])

    def moment_variance(self, coefficients: FloatArray) -> float:
        """A starting value, from how far each unit's events lie from those expected."""
        residuals = np.concatenate([block.at(coefficients)[0] for block in self._blocks])
        excess = residuals**2 - self.information
        return float(np.clip(excess.sum() / (self.information @ self.information), 0, 1))

    def evaluate(self, coefficients: FloatArray, variance: float) -> tuple[float, FloatArray, float]:
        """The log likelihood, and its derivatives by the coefficients and by the variance."""
        value, by_coefficient, by_variance = zip(
            *(each.evaluate(coefficients, variance) for each in self._blocks), strict=True
        )
        return sum(value), np.sum(by_coefficient, axis=0), sum(by_variance)

    def covariance(self, coefficients: FloatArray, variance: float) -> FloatArray:
        """Of the coefficients, at the point last evaluated."""
        return newton.inverse(
            np.sum([each.precision(coefficients, variance) for each in self._blocks], axis=0)
        )


class _Units:
    """Some units' rows, in order of unit. It keeps the last ``modes`` and each unit's ``information`` at them."""

    def __init__(
        self,
        sizes: IntArray,
        columns: FloatArray,
        events: FloatArray,
        patients: FloatArray | float,
        offset: FloatArray | float,
    ) -> None:
        self._sizes, self._present = sizes, sizes > 0
        self._starts = running_total(sizes)[:-1][self._present]
        self._columns, self._events, self._patients, self._offset = columns, events, patients, offset
        self._observed = self._by_unit(events.astype(np.float64))
        self.modes = np.zeros(len(sizes))

    def at(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return self._residuals(coefficients @ self._columns + self._offset + self._by_row(self.modes))

    def evaluate(self, coefficients: FloatArray, variance: float) -> tuple[float, FloatArray, float]:
        fixed = coefficients @ self._columns + self._offset
        for _ in range(_MOST_STEPS):
            log_odds = fixed + self._by_row(self.modes)
            residuals, risk, weights = self._residuals(log_odds)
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
        skew = weights * (1 - 2 * risk)
        conditional = variance / widening
        drift = conditional * self._by_unit(skew)
        through_weights = self._by_row(conditional) * (skew - self._by_row(drift) * weights)
        by_coefficient = self._columns @ (self._events - self._patients * risk - through_weights / 2)
        by_variance = (residuals**2 - (self.information + drift * residuals) / widening).sum() / 2
        return float(value), by_coefficient, float(by_variance)

    def precision(self, coefficients: FloatArray, variance: float) -> FloatArray:
        weighted = self._columns * self.at(coefficients)[2]
        sums = self._by_unit(weighted)
        conditional = variance / (1 + variance * self.information)
        return np.asarray(weighted @ self._columns.T - (sums * conditional) @ sums.T)

    def _residuals(self, log_odds: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Each unit's observed less expected events, and each row's risk and weight."""
        risk = 1 / (1 + np.exp(-log_odds.clip(-700)))
        expected = self._patients * risk
        weights = expected * (1 - risk)
        self.information = self._by_unit(weights)
        return self._observed - self._by_unit(expected), risk, weights

    def _by_unit(self, values: FloatArray) -> FloatArray:
        sums = np.zeros((*values.shape[:-1], len(self._sizes)))
        sums[..., self._present] = np.add.reduceat(values, self._starts, axis=-1)
        return sums

    def _by_row(self, values: FloatArray) -> FloatArray:
        return np.repeat(values, self._sizes)
