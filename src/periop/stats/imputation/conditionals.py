"""Drawing one variable given the others.

Every model is fitted with the weights of a Bayesian bootstrap, which stands for a draw of its parameters and so makes
the imputations proper. Rubin, Ann Stat 1981;9:130. Rows whose answer is a range count at their present draw.
"""

from contextlib import suppress

import numpy as np
import scipy

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import logit
from periop.stats.imputation.variables import CategoricalVariable, NumericVariable
from periop.stats.regression.logistic import FitError, fit_logistic

_BLOCK = 1024
_DONORS = 5
_PRIOR_SD = 2.5  # of a log odds ratio, so that a level that one outcome never has still has a fit
_TOLERANCE = 0.2
_UNBOUNDED = 1e12


class NumberDraws:
    """Predictive mean matching for a blank, and a normal regression cut off at its ends for a range."""

    def __init__(self, variable: NumericVariable, weights: FloatArray, random: np.random.Generator) -> None:
        self._variable, self._random = variable, random
        self._told = np.flatnonzero(~variable.blank)
        self._blank = np.flatnonzero(variable.blank & variable.inexact)
        self._ranged = np.flatnonzero(~variable.blank & variable.inexact)
        self._weights = weights[self._told]
        self._roots = np.sqrt(weights * ~variable.blank)

    def start(self) -> FloatArray:
        low, high = self._variable.low, self._variable.high
        values, rows = low.copy(), self._ranged
        bottom = np.where(low[rows] < -_UNBOUNDED, high[rows], low[rows])
        top = np.where(high[rows] > _UNBOUNDED, bottom, high[rows])
        if len(exact := low[~self._variable.inexact]):
            # An open end stops only where values become implausible, which is too far out to start from.
            least, most = exact.min() - exact.std(), exact.max() + exact.std()
            bottom, top = np.clip(least, bottom, top), np.clip(most, bottom, top)
        values[rows] = self._random.uniform(bottom, top)
        values[self._blank] = self._random.choice(values[self._told], len(self._blank))
        return self._held(values)

    def draw(self, design: FloatArray, others: IntArray, values: FloatArray) -> FloatArray:
        mean, answers = self._fitted(design, others, values), values[self._told]
        spare = max(len(answers) - len(others), 1) / len(answers)
        spread = np.sqrt(np.average((answers - mean[self._told]) ** 2, weights=self._weights) / spare)
        values = values.copy()
        if len(self._ranged):
            values[self._ranged] = self._within_ranges(mean[self._ranged], max(spread, 1e-9))
        if len(self._blank):
            donors = matched_donors(mean[self._told], self._weights, mean[self._blank], self._random)
            values[self._blank] = values[self._told[donors]]
        return self._held(values)

    def _fitted(self, design: FloatArray, others: IntArray, values: FloatArray) -> FloatArray:
        """By weighted least squares, a block of rows at a time, so that no copy outgrows the cache."""
        products, totals = np.diag(1e-3 * (np.arange(len(design)) > 0)), np.zeros(len(design))
        for start in range(0, len(values), _BLOCK):
            rows = slice(start, start + _BLOCK)
            weighted = design[:, rows] * self._roots[rows]
            products += weighted @ weighted.T
            totals += weighted @ (values[rows] * self._roots[rows])
        coefficients = np.zeros(len(design))
        coefficients[others] = np.linalg.solve(products[np.ix_(others, others)], totals[others])
        return np.asarray(coefficients @ design)

    def _within_ranges(self, mean: FloatArray, spread: float) -> FloatArray:
        variable, rows = self._variable, self._ranged
        margin = 0.5 * variable.whole
        low = (variable.low[rows] - margin - mean) / spread
        high = (variable.high[rows] + margin - mean) / spread
        # In the lower tail, and in logarithms, a range far from the mean keeps its precision.
        side = np.where(low > 0, -1.0, 1.0)
        ends = scipy.special.log_ndtr(np.sort([side * low, side * high], axis=0))
        share = self._random.uniform(1e-12, 1, len(rows))
        drawn = scipy.special.ndtri_exp(ends[1] + np.log(share + (1 - share) * np.exp(ends[0] - ends[1])))
        return np.asarray(mean + side * spread * drawn)

    def _held(self, values: FloatArray) -> FloatArray:
        variable = self._variable
        return np.clip(values.round() if variable.whole else values, variable.low, variable.high)


def matched_donors(
    offered: FloatArray,
    weights: FloatArray,
    wanted: FloatArray,
    random: np.random.Generator,
    reach: float = _DONORS,
) -> IntArray:
    """For each wanted value, one of about ``reach`` nearest on offer, or any that ties with it, drawn by weight."""
    order = np.argsort(offered, kind="stable")
    offered, below = offered[order], np.cumulative_sum(weights[order], include_initial=True)
    rounding = 1e-9 * np.abs(offered).max()
    wanted = wanted.clip(offered[0], offered[-1])
    start = below[np.searchsorted(offered, wanted - rounding)]
    stop = below[np.searchsorted(offered, wanted + rounding, side="right")]
    width = np.minimum(np.maximum(stop - start, reach), below[-1])
    start = np.clip((start + stop - width) / 2, 0, below[-1] - width)
    place = np.searchsorted(below, start + width * random.random(len(wanted)), side="right") - 1
    return np.asarray(order.take(place, mode="clip"))


class LevelDraws:
    """Logistic regressions: each level against the commonest, or for an ordered scale against all above it.

    The first is the multinomial model (Begg and Gray, Biometrika 1984;71:11), and the second the continuation ratio.
    """

    def __init__(
        self, variable: CategoricalVariable, weights: FloatArray, random: np.random.Generator
    ) -> None:
        self._variable, self._weights, self._random = variable, weights, random
        self._told = np.flatnonzero(~variable.blank)
        self._open = np.flatnonzero(variable.inexact)
        self._possible = variable.possible(self._open).T
        self._last: dict[int, FloatArray] = {}

    def start(self) -> FloatArray:
        variable = self._variable
        # Where no exact answer divides a span, each data set divides it differently, and the intervals show that.
        shares = np.bincount(
            variable.codes[~variable.inexact], minlength=variable.levels
        ) + 1e-3 * self._random.exponential(size=variable.levels)
        return self._drawn(np.log(shares)[:, None], variable.codes)

    def draw(self, design: FloatArray, others: IntArray, values: FloatArray) -> FloatArray:
        codes = values[self._told].astype(np.intp)
        counts = np.bincount(codes, minlength=self._variable.levels)
        seen, columns = np.flatnonzero(counts), design[others]
        at = columns.take(self._open, axis=1)
        log_chance = np.full((len(counts), len(self._open)), -1e4)
        if self._variable.ordered:
            above = np.zeros(len(self._open))
            for level in seen[:-1]:
                log_odds = self._fit(columns, codes, level, codes >= level) @ at
                above -= np.logaddexp(0, log_odds)
                log_chance[level] = above + log_odds
            log_chance[seen[-1]] = above
        else:
            commonest = counts.argmax()
            log_chance[commonest] = 0
            for level in seen[seen != commonest]:
                log_chance[level] = (
                    self._fit(columns, codes, level, (codes == level) | (codes == commonest)) @ at
                )
        return self._drawn(log_chance, self._variable.codes)

    def _fit(self, columns: FloatArray, codes: IntArray, level: int, among: BoolArray) -> FloatArray:
        rows = self._told[among]
        weights = self._weights[rows]
        events = weights * (codes[among] == level)
        penalty = np.diag((np.arange(len(columns)) > 0) / _PRIOR_SD**2)
        for start in (self._last.get(level), None):
            with suppress(FitError):
                design = columns.take(rows, axis=1).T
                fit = fit_logistic(
                    design, events, weights, penalty=penalty, start=start, tolerance=_TOLERANCE
                )
                self._last[level] = fit.coefficients
                return fit.coefficients
        return np.append(logit(np.array([events.sum() / weights.sum()])), np.zeros(len(columns) - 1))

    def _drawn(self, log_chance: FloatArray, codes: IntArray) -> FloatArray:
        log_chance = np.where(self._possible, log_chance, -np.inf)
        below = np.exp(log_chance - log_chance.max(axis=0)).cumsum(axis=0)
        values = codes.astype(np.float64)
        values[self._open] = (below <= self._random.random(len(self._open)) * below[-1]).sum(axis=0)
        return values
