"""The strengths of ridge penalties on groups of columns, chosen by REML.

As in ``mgcv::bam``, the strengths are chosen afresh for the working linear model of each Newton step.
Wood, Goude and Shaw, Appl Stat 2015;64:139.
"""

import numpy as np
import scipy

from periop.arrays import FloatArray, IntArray
from periop.stats.regression import newton

UNPENALISED = -1
_VAGUE = 1e4
_REACH = (-14.0, 9.0)  # of a log strength, about that at which the penalty matches the information
_SETTLED = 0.01  # a gain in twice the restricted log likelihood that is not worth another step


class Smoothing:
    """Chooses the variances for a working linear model, starting from the last ``logs`` of the strengths.

    ``groups`` numbers each column's penalty from 0. The `UNPENALISED` get next to none, and the intercept none.
    """

    def __init__(self, groups: IntArray) -> None:
        self.ridge = np.append(0, (groups[1:] == UNPENALISED) / _VAGUE)
        self.members = (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float64)
        self.sizes = self.members.sum(axis=1)
        self.logs = np.full(len(self.sizes), np.nan)

    def __call__(self, information: FloatArray, response: FloatArray) -> FloatArray:
        """Each column's variance, given X'WX and X'Wz."""
        if len(self.sizes):
            self.logs = self._tuned(information + np.diag(self.ridge), response)
        return np.append(np.inf, 1 / (self.ridge + np.exp(self.logs) @ self.members)[1:])

    def _tuned(self, information: FloatArray, response: FloatArray) -> FloatArray:
        matched = np.log(self.members @ np.diag(information) / self.sizes + 1e-12)
        low, high = matched + _REACH[0], matched + _REACH[1]
        logs = np.where(np.isnan(self.logs), matched - 3, self.logs)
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
        return logs

    def _penalty(self, logs: FloatArray) -> FloatArray:
        return np.diag(np.exp(logs) @ self.members)

    def _criterion(self, logs: FloatArray, information: FloatArray, response: FloatArray) -> float:
        """Minus twice the restricted log likelihood, but for a constant."""
        scaled, scale = newton.steadied(information + self._penalty(logs))
        try:
            root = np.linalg.cholesky(scaled)
        except np.linalg.LinAlgError:
            return np.inf
        explained = scipy.linalg.solve_triangular(root, response / scale, lower=True, check_finite=False)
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
