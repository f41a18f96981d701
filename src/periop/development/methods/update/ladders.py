"""A refit that respects a table of levels or bands as a whole.

A level that no patient has moves with its neighbours, and a scale keeps the order in which it was published.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from periop.arrays import FloatArray
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import fit_or_firth, independent_columns, refit_logistic
from periop.stats.regression.logistic import LogisticFit


class Ladder(NamedTuple):
    """A table's distinct ``values``, rising, with the design's column for each. The value 0 has the intercept's."""

    columns: tuple[int, ...]
    values: tuple[float, ...]
    ordered: bool

    def among(self, design: FloatArray, patients: FloatArray) -> "Ladder":
        """The rungs that some of these patients are on."""
        on = {column: float(patients @ design[:, column]) for column in self.columns}
        on[0] = 2 * on.get(0, 0) - sum(on.values())
        rungs = [rung for rung in zip(self.columns, self.values, strict=True) if on[rung[0]] > 1e-9]
        return Ladder(tuple(column for column, _ in rungs), tuple(value for _, value in rungs), self.ordered)

    def steps(self, size: int) -> Iterator[tuple[FloatArray, float]]:
        """For each pair of neighbours, the contrast that gives the change in their gap, and the published gap."""
        for (low, below), (high, above) in pairwise(zip(self.columns, self.values, strict=True)):
            contrast = np.zeros(size)
            contrast[[low, high]] = -1, 1
            contrast[0] = 0
            yield contrast, above - below


class OrderedRefit(NamedTuple):
    """Changes to every coefficient are ``shift`` plus ``spread`` times those of ``fit``.

    ``ties`` has the contrast of each pair of neighbours that were pooled, since apart they would be out of order.
    """

    fit: LogisticFit
    firth: bool
    spread: FloatArray
    shift: FloatArray
    ties: list[FloatArray]

    @property
    def changes(self) -> FloatArray:
        return self.shift + self.spread @ self.fit.coefficients


def ordered_steps(ladders: Sequence[Ladder], size: int) -> tuple[FloatArray, FloatArray]:
    """The contrasts that must not close a gap by more than its size, a row each, and those gaps."""
    steps = [step for ladder in ladders if ladder.ordered for step in ladder.steps(size)]
    return np.reshape([contrast for contrast, _ in steps], (-1, size)), np.array([gap for _, gap in steps])


def refit_in_order(
    design: FloatArray,
    counts: BinomialCounts,
    offset: FloatArray,
    columns: Sequence[int],
    ladders: Sequence[Ladder],
) -> OrderedRefit:
    """Fit the ``columns`` that vary, pooling the neighbours that are furthest out of order until none is."""
    size = design.shape[1]
    present = [ladder.among(design, counts.patients) for ladder in ladders]
    contrasts, gaps = ordered_steps(present, size)
    free, tied = np.eye(size)[:, columns[1:]], list[int]()
    while True:
        spread, shift = _with_ties(free, contrasts[tied], gaps[tied])
        fit, separation = fit_or_firth(design @ spread, *counts, offset=offset + design @ shift)
        left = gaps + contrasts @ (shift + spread @ fit.coefficients)
        left[tied] = 0
        if left.min(initial=0) > -1e-9:
            break
        tied.append(int(left.argmin()))
    carry = _carried(ladders, present, size)
    return OrderedRefit(fit, separation is not None, carry @ spread, carry @ shift, list(contrasts[tied]))


def resamples_in_order(
    design: FloatArray,
    samples: BinomialCounts,
    offset: FloatArray,
    ladders: Sequence[Ladder],
    unordered: FloatArray,
) -> FloatArray:
    """The changes of `refit_in_order` for each sample, starting from those that it has with no level pooled.

    Samples that lack and pool the same levels are fitted together.
    """
    size, changes = design.shape[1], unordered.copy()
    waiting: dict[tuple[tuple[int, ...], tuple[Ladder, ...], frozenset[int]], list[int]] = defaultdict(list)
    for sample, patients in enumerate(samples.patients):
        present = tuple(ladder.among(design, patients) for ladder in ladders)
        waiting[tuple(independent_columns(design, patients)), present, frozenset()].append(sample)
    while waiting:
        columns, present, tied = key = min(waiting, key=lambda each: len(each[2]))
        alike, (contrasts, gaps) = np.array(waiting.pop(key)), ordered_steps(present, size)
        if tied:
            spread, shift = _with_ties(np.eye(size)[:, columns[1:]], contrasts[list(tied)], gaps[list(tied)])
            counts = BinomialCounts(samples.events[alike], samples.patients[alike])
            nearest = (changes[alike] - shift) @ spread  # its columns are orthonormal
            fits = refit_logistic(design @ spread, counts, nearest, offset + design @ shift)
            changes[alike] = shift + fits.coefficients @ spread.T
        left = gaps + changes[alike] @ contrasts.T
        left[:, list(tied)] = 0
        in_order = left.min(axis=1, initial=0) >= -1e-9
        if in_order.any():
            changes[alike[in_order]] @= _carried(ladders, present, size).T
        for sample, own in zip(alike[~in_order].tolist(), left[~in_order], strict=True):
            waiting[columns, present, tied | {int(own.argmin())}].append(sample)
    return changes


def _with_ties(free: FloatArray, contrasts: FloatArray, gaps: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The spread and shift of `OrderedRefit` that close these gaps."""
    size, rules = len(free), contrasts @ free
    basis = free @ scipy.linalg.null_space(rules) if rules.size else free
    shift = free @ np.linalg.lstsq(rules, -gaps)[0] if rules.size else np.zeros(size)
    return np.column_stack([np.eye(size)[0], basis]), shift


def _carried(ladders: Sequence[Ladder], present: Sequence[Ladder], size: int) -> FloatArray:
    """The matrix that gives an empty rung its neighbours' change: between them in proportion, or else the nearest's."""
    carry = np.eye(size)
    for ladder, known in zip(ladders, present, strict=True):
        own = np.eye(size)[list(known.columns)]
        own[:, 0] = 0
        weights = [np.interp(ladder.values, known.values, unit) for unit in np.eye(len(own))]
        changes = dict(zip(ladder.columns, np.transpose(weights) @ own, strict=True))
        # The reference stays at 0, so what it would have gained goes to the intercept.
        reference = changes.pop(0, np.zeros(size))
        carry[0] += reference
        for column, change in changes.items():
            carry[column] = change - reference
    return carry
