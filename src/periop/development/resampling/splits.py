"""Stratified group k-fold, random and temporal splits, and the cluster bootstrap, on plain arrays.

``clusters`` numbers the rows from 0 so that rows with one number, such as a patient's, stay together.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, IntArray


def stratified_group_folds(
    outcome: BoolArray,
    clusters: IntArray,
    folds: int,
    random: np.random.Generator,
    strata: IntArray | None = None,
) -> IntArray:
    """The fold of each row. Folds have nearly equal shares of the events and of each stratum."""
    return _places(outcome, clusters, strata, random) % folds


def stratified_group_split(
    outcome: BoolArray,
    clusters: IntArray,
    share: float,
    random: np.random.Generator,
    strata: IntArray | None = None,
) -> BoolArray:
    """Marks the rows of ``share`` of the clusters, as nearly as can be in each stratum and outcome."""
    places = _places(outcome, clusters, strata, random)
    return np.asarray((places * share + random.random()) % 1 < share)


def first_test_time(times: NDArray[Any], share: float) -> Any:
    """The time from which the latest ``share`` of the rows lie. The earliest time is kept for fitting."""
    rising = np.sort(times)
    after_first = min(rising.searchsorted(rising[0], "right"), len(rising) - 1)
    return rising[max(int(len(rising) * (1 - share)), after_first)]


def bootstrap_rows(clusters: IntArray, random: np.random.Generator) -> IntArray:
    """The rows of as many clusters as there are, drawn with replacement, in rising order."""
    count = int(clusters.max()) + 1
    drawn = np.bincount(random.integers(count, size=count), minlength=count)
    return np.repeat(np.arange(len(clusters)), drawn[clusters])


def _places(
    outcome: BoolArray, clusters: IntArray, strata: IntArray | None, random: np.random.Generator
) -> IntArray:
    """Each row's place in a queue of clusters, shuffled within outcome and stratum."""
    present = np.flatnonzero(np.bincount(clusters))
    had_event, stratum = np.zeros((2, present[-1] + 1), dtype=np.intp)
    had_event[clusters[outcome]] = 1
    if strata is not None:
        np.maximum.at(stratum, clusters, strata)
    queue = random.permutation(present)
    queue = queue[np.lexsort((stratum[queue], had_event[queue]))]
    places = np.empty_like(stratum)
    places[queue] = np.arange(len(queue))
    return np.asarray(places[clusters])
