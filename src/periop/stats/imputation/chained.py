"""Multiple imputation by chained equations. White, Royston and Wood, Stat Med 2011;30:377."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from periop.arrays import FloatArray, IntArray
from periop.parallel.blas import one_blas_thread
from periop.stats.imputation.conditionals import LevelDraws, NumberDraws
from periop.stats.imputation.variables import CategoricalVariable, ImputationVariable
from periop.stats.regression.logistic import FitError

ITERATIONS = 5
_MOST_INDICATORS = 150  # for one variable, whose rarer levels then count as its commonest


class Completed(NamedTuple):
    """One data set: each variable's numbers or level codes, and the mean of its draws after each iteration."""

    values: list[FloatArray]
    trace: FloatArray


@one_blas_thread()
def impute(
    variables: Sequence[ImputationVariable], random: np.random.Generator, iterations: int = ITERATIONS
) -> Completed:
    """One proper draw of every inexact answer."""
    if any(each.blank.all() for each in variables):
        raise FitError("a variable has no answers from which to impute")
    weights = random.exponential(size=len(variables[0].blank))
    draws = {
        place: LevelDraws(each, weights, random)
        if isinstance(each, CategoricalVariable)
        else NumberDraws(each, weights, random)
        for place, each in enumerate(variables)
        if each.inexact.any()
    }
    values = [
        draws[place].start() if place in draws else each.keys[0] for place, each in enumerate(variables)
    ]
    codings = [_Covariate(*pair) for pair in zip(variables, values, strict=True)]
    blocks = [coding.columns(each) for coding, each in zip(codings, values, strict=True)]
    owners = np.repeat(np.arange(-1, len(blocks)), [1, *map(len, blocks)])
    design = np.vstack([np.ones(len(weights)), *blocks])
    trace = np.full((len(variables), iterations), np.nan)
    for iteration in range(iterations):
        for place, conditional in draws.items():
            values[place] = conditional.draw(design, np.flatnonzero(owners != place), values[place])
            design[owners == place] = codings[place].columns(values[place])
            trace[place, iteration] = values[place][variables[place].inexact].mean()
    return Completed(values, trace)


class _Covariate:
    """A variable as a predictor of the others: indicators, or a number in units of two standard deviations."""

    def __init__(self, variable: ImputationVariable, values: FloatArray) -> None:
        self._levels: IntArray | None = None
        if isinstance(variable, CategoricalVariable):
            counts = np.bincount(values.astype(np.intp))
            self._levels = np.argsort(-counts, kind="stable")[
                1 : min(np.count_nonzero(counts), _MOST_INDICATORS)
            ]
        self._centre, self._unit = values.mean(), 2 * values.std() or 1.0

    def columns(self, values: FloatArray) -> FloatArray:
        if self._levels is None:
            return np.asarray((values[None] - self._centre) / self._unit)
        return np.asarray(values == self._levels[:, None], dtype=np.float64)


def drift(traces: FloatArray) -> float:
    """The p-value that one variable's chains, a row each, were still moving one way over their last iterations."""
    moves = traces[:, -1] - traces[:, traces.shape[1] // 2]
    if not (error := moves.std(ddof=1) / np.sqrt(len(moves))) > 0:
        return 1.0
    return float(2 * scipy.special.stdtr(len(moves) - 1, -abs(moves.mean()) / error))
