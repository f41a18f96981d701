"""Newton's method for the binomial likelihood, on a batch of replicates that share one design.

Every array of counts or coefficients has a row per replicate. ``periop.stats.logistic`` is the front door.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray

SINGULAR = 1e-11  # the share of a column's sum of squares that other columns must leave unexplained
_TOLERANCE = 1e-6  # on the largest change in anyone's log odds; the step is then taken, which squares it
_MOST_STEPS = 120
_BLOCK = 48_000  # numbers in a working array, so that a pass over the data stays in the cache


class Status(IntEnum):
    CONVERGED = 0
    SEPARATED = 1
    UNFINISHED = 2


@dataclass(frozen=True)
class Counts:
    """What is fitted. ``events`` and ``patients`` are replicates by rows of the design."""

    design: FloatArray
    events: FloatArray
    patients: FloatArray
    offset: FloatArray | None
    penalty: FloatArray

    def take(self, replicates: IntArray) -> Self:
        if len(replicates) == len(self.events):
            return self
        return replace(self, events=self.events[replicates], patients=self.patients[replicates])

    def blocks(self) -> list[slice]:
        rows, columns = self.design.shape
        size = max(_BLOCK // max(columns, len(self.events), 4), 512)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def log_odds(self, coefficients: FloatArray, rows: slice) -> FloatArray:
        log_odds: FloatArray = np.dot(coefficients, self.design[rows].T)
        if self.offset is not None:
            log_odds += self.offset[rows]
        return np.clip(log_odds, -700, 700, out=log_odds)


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


@cache
def _pairs(columns: int) -> tuple[IntArray, IntArray]:
    first, second = np.triu_indices(columns)
    return first, second


def cross_products(design: FloatArray, weights: FloatArray) -> FloatArray:
    """X'WX for each row of ``weights``."""
    replicates, columns = len(weights), design.shape[1]
    products = np.empty((replicates, columns, columns))
    if replicates >= 8 and columns <= replicates:
        first, second = _pairs(columns)
        upper = weights @ (design[:, first] * design[:, second])
        products[:, first, second] = products[:, second, first] = upper
    elif columns <= 8:
        transposed = np.ascontiguousarray(design.T)
        for replicate, weight in enumerate(weights):
            products[replicate] = (transposed * weight) @ transposed.T
    else:
        for replicate, root in enumerate(np.sqrt(weights)):
            scaled = design * root[:, None]
            products[replicate] = scaled.T @ scaled  # NumPy sends this to syrk, which does half the work
    return products


def likelihood(counts: Counts, coefficients: FloatArray) -> Likelihood:
    """One pass over the data."""
    replicates, columns = coefficients.shape
    deviance = np.zeros(replicates)
    score = np.zeros((replicates, columns))
    information = np.zeros((replicates, columns, columns))
    for rows in counts.blocks():
        events, patients = counts.events[:, rows], counts.patients[:, rows]
        log_odds = counts.log_odds(coefficients, rows)
        odds = np.exp(log_odds)
        total = odds + 1
        deviance += 2 * (np.vecdot(patients, np.log(total)) - np.vecdot(events, log_odds))
        survival = np.reciprocal(total, out=total)
        risk = np.multiply(odds, survival, out=odds)
        # Written so that a risk close to 1 loses no digits.
        score += (events * survival - (patients - events) * risk) @ counts.design[rows]
        risk *= survival
        risk *= patients
        information += cross_products(counts.design[rows], risk)
    return Likelihood(deviance, score, information)


def unit_diagonal(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A symmetric matrix, or a stack of them, rescaled so that the columns' units do not matter."""
    scale = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
    scale = np.where(scale > 1e-150, scale, 1.0)
    return matrix / scale[..., None] / scale[..., None, :], scale


def _steadied(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    scaled, scale = unit_diagonal(matrix)
    return scaled + 1e-14 * np.eye(matrix.shape[-1]), scale


def inverse(matrix: FloatArray) -> FloatArray:
    """The inverse of an information matrix, or of each in a stack."""
    scaled, scale = _steadied(matrix)
    return np.asarray(np.linalg.inv(scaled) / scale[..., None] / scale[..., None, :])


def solve(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    scaled, scale = _steadied(matrix)
    return np.asarray(np.linalg.solve(scaled, (vector / scale)[..., None])[..., 0] / scale)


def _judge(counts: Counts, step: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Which steps are negligible, and which prove separation by harming no patient's likelihood."""
    moved = np.dot(step, counts.design.T)
    largest = np.maximum(moved.max(axis=1), -moved.min(axis=1))
    separated = np.zeros(len(step), dtype=np.bool_)
    for replicate in np.flatnonzero(largest > 0.1):
        events, patients, change = counts.events[replicate], counts.patients[replicate], moved[replicate]
        harm = max(-change[events > 0].min(initial=0), change[patients > events].max(initial=0))
        size = np.abs(change[patients > 0]).max(initial=0)
        restrained = step[replicate] @ counts.penalty @ step[replicate] > 1e-12
        separated[replicate] = harm < 1e-9 * size and not restrained
    return largest < _TOLERANCE, separated


def maximise(counts: Counts, start: FloatArray) -> Solution:
    """Damped Newton steps, until each replicate has converged or has been shown to have no maximum."""
    replicates, columns = start.shape
    coefficients, step = start.copy(), np.zeros_like(start)
    deviance, information = np.zeros(replicates), np.zeros((replicates, columns, columns))
    objective, promised = np.full(replicates, np.inf), np.zeros(replicates)
    status = np.full(replicates, Status.UNFINISHED, dtype=np.intp)
    active = np.arange(replicates)
    for _ in range(_MOST_STEPS):
        trial = coefficients[active] + step[active]
        found = likelihood(counts.take(active), trial)
        pull = trial @ counts.penalty
        reached = found.deviance + np.vecdot(pull, trial)
        # A full step near the maximum gains all that was promised. Far less means that it overshot.
        good = reached <= objective[active] - 0.4 * promised[active] + 1e-10 * (1 + np.abs(reached))
        step[active[~good]] /= 3
        promised[active[~good]] /= 3
        moved = active[good]
        coefficients[moved], objective[moved] = trial[good], reached[good]
        deviance[moved], information[moved] = found.deviance[good], found.information[good]
        gradient = (found.score - pull)[good]
        step[moved] = solve(information[moved] + counts.penalty, gradient)
        promised[moved] = np.vecdot(gradient, step[moved])
        flat = moved[promised[moved] < 1e-4]
        if len(flat):
            converged, separated = _judge(counts.take(flat), step[flat])
            status[flat[separated]], status[flat[converged]] = Status.SEPARATED, Status.CONVERGED
        active = np.flatnonzero(status == Status.UNFINISHED)
        if not len(active):
            break
    return Solution(coefficients + step, deviance, information, status, step)


def _leverages(counts: Counts, coefficients: FloatArray, information: FloatArray) -> FloatArray:
    odds = np.exp(-np.abs(counts.log_odds(coefficients, slice(None))))
    leverages: FloatArray = counts.patients * odds / (1 + odds) ** 2
    for replicate, covariance in enumerate(inverse(information + counts.penalty)):
        leverages[replicate] *= np.vecdot(counts.design @ covariance, counts.design)
    return leverages


def maximise_firth(counts: Counts, start: FloatArray) -> Solution:
    """Firth's estimate, which is the ordinary one once each row gains half its leverage in each outcome.

    Firth, Biometrika 1993;80:27. Heinze and Schemper, Stat Med 2002;21:2409.
    """
    coefficients = start.copy()
    deviance, _, information = likelihood(counts, coefficients)
    status = np.full(len(start), Status.UNFINISHED, dtype=np.intp)
    active = np.arange(len(start))
    for _ in range(4 * _MOST_STEPS):
        part, before = counts.take(active), coefficients[active]
        leverages = _leverages(part, before, information[active])
        padded = replace(part, events=part.events + leverages / 2, patients=part.patients + leverages)
        coefficients[active] = after = maximise(padded, before).coefficients
        deviance[active], _, information[active] = likelihood(part, after)
        change = np.abs(np.dot(after - before, counts.design.T)).max(axis=1)
        status[active[change < _TOLERANCE / 10]] = Status.CONVERGED
        active = np.flatnonzero(status == Status.UNFINISHED)
        if not len(active):
            break
    return Solution(coefficients, deviance, information, status, np.zeros_like(start))
