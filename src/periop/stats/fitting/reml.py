"""Logistic regression with ridge penalties on groups of columns, their strengths chosen by REML.

As in ``mgcv::bam``, the strengths are chosen afresh for the working linear model of each Newton step.
Wood, Goude and Shaw, Appl Stat 2015;64:139.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import FloatArray, IntArray
from periop.stats.regression import newton
from periop.stats.regression.logistic import LogisticFit, fit_logistic

UNPENALISED = -1
_REACH = (-14.0, 9.0)  # of a log strength, about that at which the penalty matches the information
_SETTLED = 0.01  # a gain in twice the restricted log likelihood that is not worth another step


@dataclass(frozen=True)
class PenalisedFit:
    """``strengths`` has the penalty of each group. ``freedom`` has each column's effective degrees of freedom."""

    fit: LogisticFit
    strengths: FloatArray
    freedom: FloatArray


def fit_reml(design: FloatArray, events: ArrayLike, groups: IntArray, gamma: float = 1.0) -> PenalisedFit:
    """``groups`` numbers each column's penalty from 0, or is `UNPENALISED`.

    ``gamma``, as in mgcv, treats the sample as that many times smaller, which gives simpler fits.
    """
    tuner = Tuner(groups, gamma)
    fit = fit_logistic(design, events, tolerance=newton.ROUGH, retune=tuner if groups.max() >= 0 else None)
    return PenalisedFit(fit, np.exp(tuner.logs), np.vecdot(fit.covariance, fit.information))


class Tuner:
    """Chooses the penalty for a working linear model, starting from the last ``logs`` of the strengths."""

    def __init__(self, groups: IntArray, gamma: float) -> None:
        self.gamma = gamma
        self.members = (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float64)
        self.sizes = self.members.sum(axis=1)
        self.logs = np.full(len(self.sizes), np.nan)

    def __call__(self, coefficients: FloatArray, score: FloatArray, information: FloatArray) -> FloatArray:
        matched = np.log(self.members @ np.diag(information) / self.sizes + 1e-12)
        low, high = matched + _REACH[0], matched + _REACH[1]
        logs = np.where(np.isnan(self.logs), matched - 3, self.logs)
        response = (information @ coefficients + score) / np.sqrt(self.gamma)
        value = self._criterion(logs, information, response)
        for _ in range(40):
            gradient, curvature = self._derivatives(logs, information, response)
            free = np.flatnonzero(~((logs >= high) & (gradient < 0) | (logs <= low) & (gradient > 0)))
            step = np.zeros_like(logs)
            step[free] = _downhill(gradient[free], curvature[np.ix_(free, free)])
            if -gradient @ step < _SETTLED:
                break
            for shrink in 0.4 ** np.arange(8):
                trial = np.clip(logs + shrink * step, np.minimum(low, logs), np.maximum(high, logs))
                if (reached := self._criterion(trial, information, response)) < value:
                    logs, value = trial, reached
                    break
            else:
                break
        self.logs = logs
        return self._penalty(logs)

    def _penalty(self, logs: FloatArray) -> FloatArray:
        return np.diag(np.exp(logs) @ self.members)

    def _criterion(self, logs: FloatArray, information: FloatArray, response: FloatArray) -> float:
        """Minus twice the restricted log likelihood, but for a constant."""
        from scipy.linalg import solve_triangular

        scaled, scale = newton.steadied(information + self._penalty(logs))
        try:
            root = np.linalg.cholesky(scaled)
        except np.linalg.LinAlgError:
            return np.inf
        explained = solve_triangular(root, response / scale, lower=True, check_finite=False)
        return float(2 * np.log(np.diag(root) * scale).sum() - explained @ explained - self.sizes @ logs)

    def _derivatives(
        self, logs: FloatArray, information: FloatArray, response: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        covariance = newton.inverse(information + self._penalty(logs))
        coefficients = covariance @ response
        weighted = self.members * np.exp(logs)[:, None]
        first = weighted @ (coefficients**2 + np.diag(covariance))
        second = (
            weighted @ (covariance * (covariance + 2 * np.outer(coefficients, coefficients))) @ weighted.T
        )
        return first - self.sizes, np.diag(first) - second


def _downhill(gradient: FloatArray, curvature: FloatArray) -> FloatArray:
    """A Newton step that goes downhill, and not far, even where the criterion is flat or concave."""
    steadied = curvature + np.diag(np.abs(gradient) / 8)
    values, vectors = np.linalg.eigh(steadied)
    return np.asarray(-vectors @ (gradient @ vectors / np.maximum(np.abs(values), 1e-6))).clip(-3, 3)
