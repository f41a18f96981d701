"""The risk-adjusted CUSUM, its run length, and the limit that gives a wanted run length.

Steiner, Cook, Farewell and Treasure, Biostatistics 2000;1:441.
"""

from math import ceil, expm1, inf, log, log1p

import numpy as np
import scipy

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import logit

_STATES = 400
_FRESH_START = np.eye(1, _STATES)[0]
_LONGEST_STRETCH = 4096
_BANDS_PER_LOG_ODDS = 50


def cusum_weights(outcome: BoolArray | bool, risk: FloatArray, odds_ratio: float) -> FloatArray:
    """Each operation's log likelihood ratio, for odds multiplied by ``odds_ratio`` against odds as predicted."""
    return np.asarray(outcome * log(odds_ratio) - np.log1p((odds_ratio - 1) * risk))


def cusum(
    outcome: BoolArray, risk: FloatArray, odds_ratio: float, limit: float
) -> tuple[FloatArray, IntArray]:
    """The chart after each operation, and the positions at which it reached ``limit``.

    It is never negative, whichever way the odds change, and starts again from zero after a signal.
    """
    weights = cusum_weights(outcome, risk, odds_ratio)
    chart, done, carried, stretch = np.empty_like(weights), 0, 0.0, _LONGEST_STRETCH
    while done < len(chart):
        # Until it signals, the chart is the running total's height above its lowest point so far.
        total = carried + weights[done : done + stretch].cumsum()
        values = chart[done : done + len(total)] = total - np.minimum(np.minimum.accumulate(total), 0)
        first = int((values >= limit).argmax())
        kept, carried = (first + 1, 0.0) if values[first] >= limit else (len(values), values[-1])
        done, stretch = done + kept, min(4 * kept + 64, _LONGEST_STRETCH)
    return chart, np.flatnonzero(chart >= limit)


class RunLength:
    """Average operations from a fresh start to a signal, for patients drawn at random from a case mix.

    The chart is taken as a Markov chain on a grid (Brook and Evans, Biometrika 1972;59:539).
    """

    def __init__(self, risk: FloatArray, odds_ratio: float, like: "RunLength | None" = None) -> None:
        """``like`` is one for the same risks, whose work is then not repeated."""
        self._bands: tuple[FloatArray, IntArray] = like._bands if like else _banded(risk)
        risks, counts = self._bands
        self.odds_ratio = odds_ratio
        self._steps = np.concatenate([cusum_weights(event, risks, odds_ratio) for event in (True, False)])
        self._chances = np.concatenate([risks * counts, (1 - risks) * counts]) / len(risk)
        self._solved: dict[float, tuple[float, float]] = {}

    def to_false_alarm(self, limit: float) -> float:
        """When the risks are right."""
        return self._averages(limit)[0]

    def to_detection(self, limit: float) -> float:
        """When the odds have changed by the ratio that the chart looks for."""
        return self._averages(limit)[1]

    def limit_for(self, run_length: float) -> float:
        """The limit, to three decimals, at which false alarms come so far apart on average.

        It is never so low that one operation alone could signal, so with very low risks they come further apart.
        """
        lowest = ceil(1000 * abs(log(self.odds_ratio))) / 1000

        def excess(limit: float) -> float:
            return log(self.to_false_alarm(limit) / run_length)

        # Wald's approximation gives a first guess. The log of the run length rises at least as fast as the limit,
        # so a step of the guess's error nearly always passes the answer.
        guess = max(log1p(run_length * abs(self._chances @ self._steps)), lowest)
        low, high = sorted((guess, max(guess - 1.1 * excess(guess), lowest)))
        if excess(low) > 0:
            low = lowest
            if excess(low) > 0:
                return lowest
        if excess(high) < 0:
            high = log(run_length)  # the run length is at least exp(limit)
        return max(round(float(scipy.optimize.brentq(excess, low, high, xtol=1e-3)), 3), lowest)

    def _averages(self, limit: float) -> tuple[float, float]:
        if limit not in self._solved:
            self._solved[limit] = self._solve(limit)
        return self._solved[limit]

    def _solve(self, limit: float) -> tuple[float, float]:
        steps, chances = self._steps, self._chances
        if abs(chances @ steps) < 1e-14:
            return inf, inf
        width = limit / (_STATES - 0.5)
        # A step is shared between its two nearest states so that exp(step) keeps its mean of 1.
        # Rounding would lose the tiny steps of low-risk survivors.
        below = np.floor(steps / width)
        upper = chances * np.expm1(steps - below * width) / expm1(width)
        jumps, shares = np.concatenate([below, below + 1]), np.concatenate([chances - upper, upper])
        states = np.minimum(np.maximum(jumps, -_STATES), _STATES).astype(np.intp) + _STATES
        moves = np.bincount(states, shares, 2 * _STATES + 1)
        up, down = moves[_STATES + 1 :], moves[_STATES - 1 :: -1]
        leaving = up.sum() + down.sum()
        # Visits to each state before the chart falls below zero or signals (Page, Biometrika 1954;41:100).
        column, row = np.concatenate([[leaving], -up[:-1]]), np.concatenate([[leaving], -down[:-1]])
        visits = scipy.linalg.solve_toeplitz((column, row), _FRESH_START, check_finite=False)

        def average(visits: FloatArray, shares: FloatArray, chances: FloatArray) -> float:
            signals = float(visits @ np.bincount(states, shares, 2 * _STATES + 1)[:_STATES:-1].cumsum())
            # Run length varies inversely with drift, which the grid alters slightly.
            drifts = width * float(shares @ jumps) / float(chances @ steps)
            return float(visits.sum()) / signals * drifts if signals > 0 else inf

        # Once the odds have changed, a path is as much likelier as its likelihood ratio says, which is exp(height).
        tilted = (
            visits * np.exp(width * np.arange(_STATES)),
            shares * np.exp(width * jumps),
            chances * np.exp(steps),
        )
        return average(visits, shares, chances), average(*tilted)


def _banded(risk: FloatArray) -> tuple[FloatArray, IntArray]:
    """The mean risk and the patients in each narrow band, so that a million risks cost no more than a thousand."""
    if not (risk.min(initial=1) > 0 and risk.max(initial=0) < 1):
        risk = risk[(risk > 0) & (risk < 1)]
    bands = np.floor(logit(risk) * _BANDS_PER_LOG_ODDS).astype(np.intp)
    bands -= bands.min(initial=0)
    counts = np.bincount(bands)
    return np.bincount(bands, risk)[counts > 0] / counts[counts > 0], counts[counts > 0]
