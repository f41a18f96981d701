"""`reml.fit_reml` for a wide design in which most groups of columns are shrunk to nothing.

Only the groups that earn a place are fitted. The others are consulted through their score, and join if that would
improve the same criterion. Tipping and Faul, Proc 9th Int Workshop Artif Intell Stat 2003.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import expit, logit
from periop.stats.fitting.batches import by_size
from periop.stats.fitting.reml import UNPENALISED, Tuner
from periop.stats.regression import newton
from periop.stats.regression.logistic import LogisticFit, fit_logistic

_OUT = np.inf  # the log strength of a group that is not fitted
_LEAST_FREEDOM = 0.05  # effective degrees of freedom, below which a group leaves
_LEAST_GAIN = 0.05  # in twice the restricted log likelihood, for a group to join
_WORTH_REFITTING = 0.25
_STALE = 0.3  # the typical change in log odds after which the information is worked out again
_STRENGTHS = np.exp(np.arange(-12, 3.5, 0.5))  # tried for a newcomer, as multiples of its information
_TOLERANCE = 0.1  # on the last Newton step, which leaves log odds within about 0.005
_ROUNDS = 8
_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class ActiveFit:
    """``fit`` is to ``design``, which holds the chosen ``columns``. The others' coefficients are exactly 0."""

    columns: IntArray
    design: FloatArray
    fit: LogisticFit


def fit_active_set(
    columns: NDArray[np.float32],
    events: BoolArray,
    groups: IntArray,
    gamma: float = 1.0,
    near: FloatArray | None = None,
) -> ActiveFit:
    """``columns`` is the design a column to a row, the first being ones. Single precision halves the work.

    ``near``, log odds that are roughly right, saves steps. The choice of groups always starts from none.
    """
    log_odds = np.full(len(events), logit(np.array(events.mean()))) if near is None else near
    search = _Search(groups, gamma)
    found, informed_at, information = None, log_odds, _information(columns, log_odds)
    for _ in range(_ROUNDS):
        risk = expit(log_odds)
        weights = risk * (1 - risk)
        if weights @ (log_odds - informed_at) ** 2 > _STALE**2 * weights.sum():
            informed_at, information = log_odds, _information(columns, log_odds)
        if found is None:
            response = (columns @ (weights * log_odds + events - risk).astype(np.float32)).astype(np.float64)
        else:
            response = information[:, found.columns] @ found.fit.coefficients
            response += columns @ (events - risk).astype(np.float32)
            if search.newcomers(information, response)[0].max(initial=0) < _WORTH_REFITTING:
                break
        start = search.settle(information, response)
        chosen, tuner = search.fitted()
        design = _gathered(columns, chosen)
        fit = fit_logistic(
            design,
            events,
            start=None if found is None and near is None else start,
            tolerance=_TOLERANCE,
            retune=tuner if len(tuner.logs) else None,
        )
        search.logs[search.logs < _OUT] = tuner.logs
        found, log_odds = ActiveFit(chosen, design, fit), design @ fit.coefficients
    assert found
    return found


def _gathered(columns: NDArray[np.float32], chosen: IntArray) -> FloatArray:
    design = np.empty((len(chosen), columns.shape[1]))
    for row, column in zip(design, chosen, strict=True):
        row[:] = columns[column]
    return design.T


def _information(columns: NDArray[np.float32], log_odds: FloatArray) -> FloatArray:
    risk = expit(log_odds)
    roots = np.sqrt(risk * (1 - risk)).astype(np.float32)
    total = np.zeros((len(columns), len(columns)))
    for start in range(0, len(roots), _BLOCK):
        scaled = columns[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
        total += scaled @ scaled.T
    # Rounding must not make a collinear design look impossible.
    return total + np.diag(1e-5 * np.diag(total))


class _Search:
    """Chooses groups and strengths for a working linear model, given as X'WX and X'Wz."""

    def __init__(self, groups: IntArray, gamma: float) -> None:
        self.groups, self.gamma = groups, gamma
        self.logs = np.full(groups.max() + 1, _OUT)

    def fitted(self) -> tuple[IntArray, Tuner]:
        """The columns that are in, and a tuner that starts from their present strengths."""
        present = self.logs < _OUT
        chosen = np.flatnonzero(np.append(present, True)[self.groups])
        tuner = Tuner(np.append(np.cumsum(present) - 1, UNPENALISED)[self.groups[chosen]], self.gamma)
        tuner.logs = self.logs[present]
        return chosen, tuner

    def settle(self, information: FloatArray, response: FloatArray) -> FloatArray:
        """Let groups join and leave until none would. Returns the coefficients of the columns that are in."""
        has_left = np.zeros(len(self.logs), dtype=np.intp)
        while True:
            gains, logs = self.newcomers(information, response)
            gains[has_left > 1] = 0
            # The strongest first, since most of the others only echo them.
            joining = gains > max(_LEAST_GAIN, gains.max(initial=0) / 30)
            if not joining.any():
                break
            self.logs[joining] = logs[joining]
            chosen, tuner = self.fitted()
            own = information[np.ix_(chosen, chosen)]
            penalty = tuner(np.zeros(len(chosen)), response[chosen], own)
            freedom = tuner.members @ np.vecdot(newton.inverse(own + penalty), own)
            present = np.flatnonzero(self.logs < _OUT)
            self.logs[present] = np.where(freedom < _LEAST_FREEDOM, _OUT, tuner.logs)
            has_left[present] += freedom < _LEAST_FREEDOM
        chosen, covariance = self._covariance(information)
        return np.asarray(covariance @ response[chosen])

    def newcomers(self, information: FloatArray, response: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What each group that is out would gain by joining alone, and its best log strength."""
        chosen, covariance = self._covariance(information)
        across = information[:, chosen]
        explained = across @ covariance
        scores = (response - explained @ response[chosen]) / np.sqrt(self.gamma)
        gains, logs = np.zeros((2, len(self.logs)))
        for members in self._absent():
            left = (
                information[members[:, :, None], members[:, None]] - explained[members] @ across[members].mT
            )
            values, vectors = np.linalg.eigh(left)
            values = values.clip(1e-9)[..., None]
            squares = (vectors.mT @ scores[members, None]) ** 2
            strengths = values.max(axis=1, keepdims=True) * _STRENGTHS
            gain = (squares / (values + strengths) - np.log1p(values / strengths)).sum(axis=1)
            group, best = self.groups[members[:, 0]], gain.argmax(axis=1)
            gains[group], logs[group] = gain.max(axis=1), np.log(strengths[np.arange(len(best)), 0, best])
        return gains, logs

    def _covariance(self, information: FloatArray) -> tuple[IntArray, FloatArray]:
        strengths = np.append(np.exp(self.logs), 0)[self.groups]
        chosen = np.flatnonzero(strengths < _OUT)
        return chosen, newton.inverse(information[np.ix_(chosen, chosen)] + np.diag(strengths[chosen]))

    def _absent(self) -> list[IntArray]:
        """For each size of group, a table of columns with a line for each such group that is out."""
        out = np.flatnonzero(np.append(self.logs == _OUT, False)[self.groups])
        return [out[lines] for lines in by_size(self.groups[out])]
