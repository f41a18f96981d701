"""Logistic regression with penalised columns and random effects, whose variances are chosen as it goes.

As in ``mgcv::bam``, they are chosen afresh for the working linear model of each Newton step. The columns and each
random effect take their steps in turn. Wood, Goude and Shaw, Appl Stat 2015;64:139.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from periop.arrays import FloatArray, IntArray
from periop.link import expit, logit
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.random_effects import RandomEffect
from periop.stats.regression import newton

Columns = NDArray[np.float32]
"""A design, a column to a row, the first being ones. Single precision halves the work."""
ChooseVariances = Callable[[FloatArray, FloatArray], FloatArray]

_MOST_ROUNDS, _PATIENCE = 30, 8
_STALE = 20  # tolerances of change in the log odds, after which the information is worked out again
_BLOCK = 2048
_SAMPLE, _ROWS_PER_COLUMN = 4000, 20
_SWEEPS = 6
_COLUMNS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class MixedFit:
    """``variances`` has each coefficient's prior variance: 0 if its column is left out.

    ``information`` is the rough X'WX of the last Newton step, if one was taken on these columns.
    """

    counts: BinomialCounts
    columns: Columns
    coefficients: FloatArray
    variances: FloatArray
    random: Sequence[RandomEffect]
    log_odds: FloatArray
    information: FloatArray = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def null(cls, counts: BinomialCounts, columns: Columns, random: Sequence[RandomEffect]) -> Self:
        """The intercept alone."""
        coefficients = np.zeros(len(columns))
        coefficients[0] = logit((counts.events.sum() + 0.01) / (counts.patients.sum() + 0.02))
        log_odds = np.full(columns.shape[1], coefficients[0])
        return cls(counts, columns, coefficients, np.zeros(len(columns)), random, log_odds)

    def widened(self, columns: Columns) -> Self:
        """The same fit on ``columns``, which begin with its own."""
        extra = (0, len(columns) - len(self.columns))
        padded = np.pad(self.coefficients, extra), np.pad(self.variances, extra)
        return replace(self, columns=columns, coefficients=padded[0], variances=padded[1])

    def narrowed(self, kept: IntArray) -> Self:
        """Without the other columns' part in the log odds."""
        if len(kept) == len(self.columns):
            return self
        lost = self.coefficients.copy()
        lost[kept] = 0
        return replace(
            self,
            columns=self.columns[kept],
            coefficients=self.coefficients[kept],
            variances=self.variances[kept],
            information=self.information[np.ix_(kept, kept)],
            log_odds=self.log_odds - _times(lost, self.columns),
        )

    @cached_property
    def working(self) -> tuple[FloatArray, FloatArray]:
        """Each row's weight and residual."""
        return _working(self.counts, self.log_odds)

    def left_out(self, folds: IntArray) -> FloatArray:
        """Each row's log odds had its fold been left out, by one Newton step with the variances held as they are.

        Each fold is taken to hold an equal share of what is known about the columns. Rad and Maleki,
        J R Stat Soc B 2020;82:965.
        """
        (weights, residuals), count = self.working, int(folds.max()) + 1
        rows = np.arange(len(folds))
        by_fold = np.zeros((count, len(folds)), np.float32)
        by_fold[folds, rows] = residuals
        left = (1 - 1 / count) * self.information + np.diag(1 / self.variances)
        steps = (by_fold @ self.columns.T) @ newton.inverse(left)
        found = self.log_odds - (steps.astype(np.float32) @ self.columns)[folds, rows]
        for effect in self.random:
            cells, shape = folds * len(effect.effects) + effect.levels, (count, len(effect.effects))
            own, pulls = (
                np.bincount(cells, each, np.prod(shape)).reshape(shape).astype(np.float64)
                for each in (weights, residuals)
            )
            others = (own.sum(axis=0) - own).clip(0)
            moved = np.array(
                [effect.posterior(*each, free=True).means for each in zip(others, pulls, strict=True)]
            )
            found -= (moved - moved[:, -1:]).take(cells)
        return np.asarray(found)

    def uncertainty(self) -> tuple[FloatArray, list[FloatArray]]:
        """The coefficients' covariance, allowing for the random effects; and how far each of those effects would fall
        for a unit rise in each coefficient."""
        weights = self.working[0]
        totals = [effect.totals(weights) for effect in self.random]
        falls = [np.zeros((len(total), len(self.columns))) for total in totals]
        information, sweeps = information_of(self.columns, weights), _SWEEPS if len(self.random) > 1 else 1
        for start in range(0, len(self.columns) if self.random else 0, _COLUMNS_AT_ONCE):
            part = self.columns[start : start + _COLUMNS_AT_ONCE]
            absorbed = np.empty_like(part)
            for index, column in enumerate(part, start):
                left = column.astype(np.float64)
                for effect, total, fall in [*zip(self.random, totals, falls, strict=True)] * sweeps:
                    before = fall[:, index].copy()
                    fall[:, index] = effect.posterior(
                        total, effect.totals(weights * left) + total * before
                    ).means
                    left -= (fall[:, index] - before)[effect.levels]
                absorbed[index - start] = weights * (column - left)
            information[start : start + len(part)] -= absorbed @ self.columns.T
        # Sweeps that have not quite converged must not leave a negative variance.
        values, vectors = np.linalg.eigh((information + information.T) / 2)
        information = (vectors * np.abs(values)) @ vectors.T
        return newton.inverse(information + np.diag(1 / self.variances)), falls


def fit_mixed(start: MixedFit, choose: ChooseVariances, tolerance: float) -> MixedFit:
    """Newton steps until the typical change in log odds is within ``tolerance``."""
    counts, columns, random = start.counts, start.columns, list(start.random)
    coefficients, variances, log_odds = start.coefficients, start.variances, start.log_odds
    informed_at, information = None, np.empty(0)
    for done in range(_MOST_ROUNDS):
        before, (weights, residuals) = log_odds, _working(counts, log_odds)
        # Only the score decides where Newton's method ends, so rough information will do unless progress is slow.
        if (
            informed_at is None
            or done == _PATIENCE
            or _typical(log_odds - informed_at, weights) > _STALE * tolerance
        ):
            informed_at = log_odds
            information = (_roughly if done < _PATIENCE else information_of)(columns, weights)
        response = information @ coefficients + columns @ residuals.astype(np.float32)
        variances = choose(information, response)
        fitted = np.flatnonzero(variances)
        penalty, step = 1 / variances[fitted], -coefficients
        step[fitted] += newton.solve(information[np.ix_(fitted, fitted)] + np.diag(penalty), response[fitted])
        change = _times(step, columns)
        size = _step_size(counts, log_odds, change, penalty, coefficients[fitted], step[fitted])
        coefficients, log_odds = coefficients + size * step, log_odds + size * change
        slopes, left = _working(counts, log_odds) if random else (weights, residuals)
        for index, effect in enumerate(random):
            random[index], shift = effect.stepped(slopes, left)
            moved = (random[index].effects - effect.effects + shift).take(effect.levels)
            log_odds += moved
            left -= slopes * moved
            coefficients[0] += shift
        if size < 1:
            informed_at = None
        elif _typical(log_odds - before, weights) < tolerance:
            break
    return MixedFit(counts, columns, coefficients, variances, random, log_odds, information)


def sampled(weights: FloatArray, size: int) -> tuple[IntArray, FloatArray]:
    """A systematic sample of at most ``size`` rows, in proportion to weight, and the weight that each stands for."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    chances = (weights * size / weights.sum()).clip(max=1)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    return rows, weights[rows] / chances[rows]


def _roughly(columns: Columns, weights: FloatArray) -> FloatArray:
    """`information_of` a long design, from its exact means and variances and the correlations in a sample."""
    size = max(_SAMPLE, _ROWS_PER_COLUMN * len(columns))
    if len(weights) < 2 * size:
        return information_of(columns, weights)
    single = (weights / weights.sum()).astype(np.float32)
    means, squares = np.array([(each @ single, each * each @ single) for each in columns], float).T
    rows, stands_for = sampled(weights, size)
    part = columns.take(rows, axis=1)
    part -= part[:, :1].copy()  # so that a column which is constant in the sample is exactly 0
    part -= (part @ (stands_for / stands_for.sum()).astype(np.float32))[:, None]
    correlation = newton.unit_diagonal(information_of(part, stands_for))[0]
    np.fill_diagonal(correlation, 1 + 1e-3)
    spreads = np.sqrt((squares - means**2).clip(0))
    return np.asarray(weights.sum() * (np.outer(means, means) + correlation * np.outer(spreads, spreads)))


def information_of(columns: Columns, weights: FloatArray) -> FloatArray:
    roots = np.sqrt(weights).astype(np.float32)
    total = np.zeros((len(columns), len(columns)))
    for start in range(0, len(roots), _BLOCK):
        scaled = columns[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
        total += scaled @ scaled.T
    # Rounding must not make a collinear design look impossible.
    return total + np.diag(1e-5 * np.diag(total))


def _times(coefficients: FloatArray, columns: Columns) -> FloatArray:
    return np.asarray(coefficients.astype(np.float32) @ columns, dtype=np.float64)


def _working(counts: BinomialCounts, log_odds: FloatArray) -> tuple[FloatArray, FloatArray]:
    risk = expit(log_odds.clip(-25, 25))
    expected = counts.patients * risk
    return expected * (1 - risk), counts.events - expected


def _typical(change: FloatArray, weights: FloatArray) -> float:
    return float(np.sqrt(weights @ change**2 / weights.sum()))


def _step_size(
    counts: BinomialCounts,
    log_odds: FloatArray,
    change: FloatArray,
    penalty: FloatArray,
    coefficients: FloatArray,
    step: FloatArray,
) -> float:
    """1, or less for as long as a shorter step does better."""

    def loss(size: float) -> float:
        reached = log_odds + size * change
        spared = counts.patients @ np.log1p(np.exp(reached.clip(max=700)))
        return float(spared - counts.events @ reached + penalty @ (coefficients + size * step) ** 2 / 2)

    size = 1.0
    if np.abs(change).max() > 0.5:
        least = loss(size)
        while size > 0.01 and (shorter := loss(size / 2)) < least - 0.5:
            size, least = size / 2, shorter
    return size
