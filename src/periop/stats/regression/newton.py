"""Newton's method for the binomial likelihood, on a batch of replicates that share one design.

Every array of counts or coefficients has a row per replicate. ``periop.stats.regression.logistic`` is the front door.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import expit
from periop.parallel.blas import one_blas_thread
from periop.parallel.tasks import in_parallel
from periop.stats.regression.products import SparsePairs, cross_products, quadratic_forms

SINGULAR = 1e-11  # the share of a column's sum of squares that other columns must leave unexplained
TOLERANCE = 1e-6  # on the largest change in anyone's log odds; the step is then taken, which squares it
ROUGH = 0.02  # leaves the log odds within about 1e-4, and standard errors within 1%
_MOST_STEPS = 120
_BLOCK = 48_000  # numbers in a working array, so that a pass over the data stays in the cache
_SHARED_FROM = 2_000_000  # rows times columns
_PARTS = 8

Retune = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]


class Convergence(IntEnum):
    CONVERGED = 0
    SEPARATED = 1
    UNFINISHED = 2


@dataclass(frozen=True)
class BinomialProblem:
    """What is fitted. ``events`` and ``patients`` are replicates by rows of the design."""

    design: FloatArray
    events: FloatArray
    patients: FloatArray
    offset: FloatArray | None
    penalty: FloatArray
    pairs: SparsePairs = None
    """The design's `sparse_pairs`."""

    def take(self, replicates: IntArray) -> Self:
        if len(replicates) == len(self.events):
            return self
        return replace(self, events=self.events[replicates], patients=self.patients[replicates])

    def blocks(self) -> list[slice]:
        rows, columns = self.design.shape
        size = max(_BLOCK // max(columns, len(self.events), 4), 512)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def times(self, coefficients: FloatArray, rows: slice = slice(None)) -> FloatArray:
        """The design times each replicate's coefficients."""
        return _product(coefficients, self.design[rows].T)

    def score(self, residuals: FloatArray, rows: slice) -> FloatArray:
        return _product(residuals, self.design[rows])

    def information(self, weights: FloatArray, rows: slice) -> FloatArray:
        return cross_products(self.design[rows], weights, self.pairs_of(rows))

    def pairs_of(self, rows: slice) -> SparsePairs:
        return None if self.pairs is None else self.pairs[rows]

    def log_odds(self, coefficients: FloatArray, rows: slice = slice(None)) -> FloatArray:
        log_odds = self.times(coefficients, rows)
        if self.offset is not None:
            log_odds += self.offset[rows]
        return np.clip(log_odds, -700, 700, out=log_odds)


class Lines(BinomialProblem):
    """An intercept and a slope, where each replicate has its own predictor: a column of ``design``."""

    def take(self, replicates: IntArray) -> Self:
        part = super().take(replicates)
        return part if part is self else replace(part, design=self.design.T[replicates].T)

    def times(self, coefficients: FloatArray, rows: slice = slice(None)) -> FloatArray:
        line = self.design[rows].T * coefficients[:, 1:]
        return np.add(line, coefficients[:, :1], out=line)

    def score(self, residuals: FloatArray, rows: slice) -> FloatArray:
        return np.column_stack([residuals.sum(axis=1), np.vecdot(residuals, self.design[rows].T)])

    def information(self, weights: FloatArray, rows: slice) -> FloatArray:
        return np.stack([self.score(weights, rows), self.score(weights * self.design[rows].T, rows)], axis=1)


def _product(left: FloatArray, right: FloatArray) -> FloatArray:
    # With one column `@` falls back on a slow loop, and np.dot copies what is not contiguous.
    return np.asarray(np.dot(left, right) if 1 in right.shape else left @ right)


class Likelihood(NamedTuple):
    """Minus twice the log likelihood, with the score and Fisher information. None is penalised."""

    deviance: FloatArray
    score: FloatArray
    information: FloatArray


class Solution(NamedTuple):
    """``direction`` is the last Newton step, along which a separated fit escapes."""

    coefficients: FloatArray
    deviance: FloatArray
    information: FloatArray
    status: IntArray
    direction: FloatArray
    penalty: FloatArray


def likelihood(counts: BinomialProblem, coefficients: FloatArray) -> Likelihood:
    """One pass over the data. A long one is cut into a fixed number of parts, for the cores to share."""
    blocks = counts.blocks()
    if counts.design.size < _SHARED_FROM:
        return _likelihood(counts, coefficients, blocks)
    parts = in_parallel(
        partial(_likelihood, counts, coefficients), [blocks[i::_PARTS] for i in range(_PARTS)]
    )
    return Likelihood(*(np.sum(totals, axis=0) for totals in zip(*parts, strict=True)))


def _likelihood(counts: BinomialProblem, coefficients: FloatArray, blocks: list[slice]) -> Likelihood:
    replicates, columns = coefficients.shape
    deviance = np.zeros(replicates)
    score = np.zeros((replicates, columns))
    information = np.zeros((replicates, columns, columns))
    for rows in blocks:
        events, patients = counts.events[:, rows], counts.patients[:, rows]
        log_odds = counts.log_odds(coefficients, rows)
        odds = np.exp(log_odds)
        total = odds + 1
        deviance += 2 * (np.vecdot(patients, np.log(total)) - np.vecdot(events, log_odds))
        survival = np.reciprocal(total, out=total)
        risk = np.multiply(odds, survival, out=odds)
        # Written so that a risk close to 1 loses no digits.
        score += counts.score(events * survival - (patients - events) * risk, rows)
        risk *= survival
        risk *= patients
        information += counts.information(risk, rows)
    return Likelihood(deviance, score, information)


def unit_diagonal(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A symmetric matrix, or a stack of them, rescaled so that the columns' units do not matter."""
    scale = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
    scale = np.where(scale > 1e-150, scale, 1.0)
    return matrix / scale[..., None] / scale[..., None, :], scale


def steadied(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    scaled, scale = unit_diagonal(matrix)
    return scaled + 1e-14 * np.eye(matrix.shape[-1]), scale


def inverse(matrix: FloatArray) -> FloatArray:
    """The inverse of an information matrix, or of each in a stack."""
    scaled, scale = steadied(matrix)
    return np.asarray(np.linalg.inv(scaled) / scale[..., None] / scale[..., None, :])


def solve(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    scaled, scale = steadied(matrix)
    return np.asarray(np.linalg.solve(scaled, (vector / scale)[..., None])[..., 0] / scale)


def _judge(counts: BinomialProblem, step: FloatArray, tolerance: float) -> tuple[BoolArray, BoolArray]:
    """Which steps are negligible, and which prove separation by harming no patient's likelihood."""
    moved = counts.times(step)
    largest = np.maximum(moved.max(axis=1), -moved.min(axis=1))
    separated = np.zeros(len(step), dtype=np.bool_)
    unrestrained = np.vecdot(step @ counts.penalty, step) < 1e-12
    suspects = np.flatnonzero((largest > max(tolerance, 0.1)) & unrestrained)
    if len(suspects):
        events, patients, change = counts.events[suspects], counts.patients[suspects], moved[suspects]
        harm = np.maximum(-change * (events > 0), change * (patients > events)).max(axis=1)
        separated[suspects] = harm < 1e-9 * (np.abs(change) * (patients > 0)).max(axis=1)
    return largest < tolerance, separated


def _collapsed(before: FloatArray, after: FloatArray) -> BoolArray:
    """Whether a step threw some patients so near 0 or 1 that almost no information is left to bring them back."""
    vanished = (np.diagonal(after, axis1=1, axis2=2) < 1e-5 * np.diagonal(before, axis1=1, axis2=2)).any(
        axis=1
    )
    return np.asarray(vanished | (np.abs((inverse(after) * before).sum(axis=(1, 2))) > 1e5))


@one_blas_thread()
def maximise(
    counts: BinomialProblem, start: FloatArray, tolerance: float = TOLERANCE, retune: Retune | None = None
) -> Solution:
    """Damped Newton steps, until each replicate has converged or has been shown to have no maximum.

    For a single fit, ``retune(coefficients, score, information)`` may choose the penalty before each step.
    """
    replicates, columns = start.shape
    coefficients, step = start.copy(), np.zeros_like(start)
    deviance, information = np.zeros(replicates), np.zeros((replicates, columns, columns))
    objective, promised = np.full(replicates, np.inf), np.zeros(replicates)
    status = np.full(replicates, Convergence.UNFINISHED, dtype=np.intp)
    active = np.arange(replicates)
    for steps in range(_MOST_STEPS):
        trial = coefficients[active] + step[active]
        found = likelihood(counts.take(active), trial)
        reached = found.deviance + np.vecdot(trial @ counts.penalty, trial)
        # A full step near the maximum gains all that was promised. Far less means that it overshot.
        good = reached <= objective[active] - 0.4 * promised[active] + 1e-10 * (1 + np.abs(reached))
        if len(long := np.flatnonzero(good & (promised[active] > 1))):
            good[long] = ~_collapsed(
                information[active[long]] + counts.penalty, found.information[long] + counts.penalty
            )
        step[active[~good]] /= 3
        promised[active[~good]] /= 3
        # With very few events the choice can go round in circles, so in the end it is held still.
        if retune and good[0] and steps < _MOST_STEPS // 3:
            counts = replace(counts, penalty=retune(trial[0], found.score[0], found.information[0]))
        moved, trial = active[good], trial[good]
        coefficients[moved] = trial
        deviance[moved], information[moved] = found.deviance[good], found.information[good]
        pull = trial @ counts.penalty
        objective[moved] = deviance[moved] + np.vecdot(pull, trial)
        gradient = found.score[good] - pull
        step[moved] = solve(information[moved] + counts.penalty, gradient)
        promised[moved] = np.vecdot(gradient, step[moved])
        flat = moved[promised[moved] < 100 * tolerance]
        if len(flat):
            converged, separated = _judge(counts.take(flat), step[flat], tolerance)
            status[flat[separated]], status[flat[converged]] = Convergence.SEPARATED, Convergence.CONVERGED
            if tolerance >= ROUGH and len(
                rest := flat[~converged & ~separated & step[flat].round().any(axis=1)]
            ):
                # A level with one outcome moves by about 1 a step, so rounding finds its direction 20 steps sooner.
                rest = rest[_judge(counts.take(rest), step[rest].round(), tolerance)[1]]
                status[rest], step[rest] = Convergence.SEPARATED, step[rest].round()
        active = np.flatnonzero(status == Convergence.UNFINISHED)
        if not len(active):
            break
    return Solution(coefficients + step, deviance - promised, information, status, step, counts.penalty)


def _firth_step(
    counts: BinomialProblem, coefficients: FloatArray, found: Likelihood
) -> tuple[FloatArray, FloatArray]:
    """The Newton step for the padded counts, and the leverages that pad them."""
    covariance = inverse(found.information + counts.penalty)
    score, information = found.score - coefficients @ counts.penalty, found.information + counts.penalty
    leverages = np.empty(counts.patients.shape)
    for rows in counts.blocks():
        design, risk = counts.design[rows], expit(counts.log_odds(coefficients, rows))
        variance = risk * (1 - risk)
        each = variance * quadratic_forms(design, covariance, counts.pairs_of(rows)).clip(0)
        leverages[:, rows] = padding = each * counts.patients[:, rows]
        score += counts.score(padding * (0.5 - risk), rows)
        # Padding adds to the information too, but noticeably only for the few patients with much leverage.
        if len(heavy := np.flatnonzero((each > 0.02).any(axis=0))):
            information += cross_products(design[heavy], (padding * variance)[:, heavy])
    return solve(information, score), leverages


@one_blas_thread()
def maximise_firth(counts: BinomialProblem, start: FloatArray, tolerance: float = TOLERANCE) -> Solution:
    """Firth's estimate, which is the ordinary one once each row is padded with half its leverage in each outcome.

    Firth, Biometrika 1993;80:27. Heinze and Schemper, Stat Med 2002;21:2409.
    """
    replicates, columns = start.shape
    coefficients = start.copy()
    deviance, information = np.zeros(replicates), np.zeros((replicates, columns, columns))
    status = np.full(replicates, Convergence.UNFINISHED, dtype=np.intp)
    active = np.arange(replicates)
    for steps in range(4 * _MOST_STEPS):
        part, before = counts.take(active), coefficients[active]
        found = likelihood(part, before)
        step, leverages = _firth_step(part, before, found)
        change = np.abs(counts.times(step)).max(axis=1)
        if len(far := np.flatnonzero(change > 2)):
            padded = replace(part, events=part.events + leverages / 2, patients=part.patients + leverages)
            step[far] = maximise(padded.take(far), before[far], tolerance=1).coefficients - before[far]
        coefficients[active], information[active] = before + step, found.information
        deviance[active] = found.deviance - 2 * np.vecdot(found.score, step)
        # Under complete separation the last steps crawl along a ridge, by far less than a standard error.
        crawling = steps > 30 and np.einsum("bi,bij,bj->b", step, found.information, step) < 1e-8
        status[active[(change < tolerance) | crawling]] = Convergence.CONVERGED
        active = np.flatnonzero(status == Convergence.UNFINISHED)
        if not len(active):
            break
    return Solution(coefficients, deviance, information, status, np.zeros_like(start), counts.penalty)
