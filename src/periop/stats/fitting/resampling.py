"""Dealing patients into folds, splits and bootstrap samples, and running the work in parallel.

``units`` numbers the rows from 0 so that rows with one number, such as a patient's, stay together.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from periop.arrays import BoolArray, IntArray

Task = TypeVar("Task")
Answer = TypeVar("Answer")


def deal_folds(
    outcome: BoolArray,
    units: IntArray,
    folds: int,
    random: np.random.Generator,
    strata: IntArray | None = None,
) -> IntArray:
    """The fold of each row. Folds have nearly equal shares of the events and of each stratum."""
    return _places(outcome, units, strata, random) % folds


def hold_out(
    outcome: BoolArray,
    units: IntArray,
    share: float,
    random: np.random.Generator,
    strata: IntArray | None = None,
) -> BoolArray:
    """Marks the rows of ``share`` of the units, as nearly as can be in each stratum and outcome."""
    places = _places(outcome, units, strata, random)
    return np.asarray((places * share + random.random()) % 1 < share)


def bootstrap_rows(units: IntArray, random: np.random.Generator) -> IntArray:
    """The rows of as many units as there are, drawn with replacement, in rising order."""
    count = int(units.max()) + 1
    drawn = np.bincount(random.integers(count, size=count), minlength=count)
    return np.repeat(np.arange(len(units)), drawn[units])


def _places(
    outcome: BoolArray, units: IntArray, strata: IntArray | None, random: np.random.Generator
) -> IntArray:
    """Each row's place in a queue of units, shuffled within outcome and stratum."""
    present = np.flatnonzero(np.bincount(units))
    had_event, stratum = np.zeros((2, present[-1] + 1), dtype=np.intp)
    had_event[units[outcome]] = 1
    if strata is not None:
        np.maximum.at(stratum, units, strata)
    queue = random.permutation(present)
    queue = queue[np.lexsort((stratum[queue], had_event[queue]))]
    places = np.empty_like(stratum)
    places[queue] = np.arange(len(queue))
    return np.asarray(places[units])


def in_parallel(work: Callable[[Task], Answer], tasks: Sequence[Task], workers: int = -1) -> Iterator[Answer]:
    """The answers in the order of the tasks, and the same to the last bit for any number of workers."""
    from joblib import Parallel, delayed
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield from Parallel(workers, prefer="threads", return_as="generator")(map(delayed(work), tasks))
