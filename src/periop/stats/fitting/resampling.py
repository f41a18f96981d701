"""Dealing patients into folds, splits and bootstrap samples.

``units`` numbers the rows from 0 so that rows with one number, such as a patient's, stay together.
"""

import numpy as np

from periop.arrays import BoolArray, IntArray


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
