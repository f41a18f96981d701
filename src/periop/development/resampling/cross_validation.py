"""Holding rows out in turn: cross-validation, random and temporal splits, and leaving out one unit at a time.

Each is a *partition*, which gives every row its fold, or `NEVER_TESTED`. A dataset's ``units`` are one as they stand.
``clusters`` numbers the rows from 0 so that rows with one number, such as a patient's, stay together.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.development.design.dataset import Dataset
from periop.development.methods.base import Method
from periop.development.resampling.scheme import Progress, Scheme
from periop.link import expit
from periop.parallel.tasks import Workers, in_parallel
from periop.stats.performance.discrimination import one_sided
from periop.stats.regression.logistic import FitError

Partition = NDArray[np.signedinteger[Any]]
NEVER_TESTED = -1
_TUNING_FOLDS = 5
_Answer = TypeVar("_Answer")


def partitions(data: Dataset, scheme: Scheme) -> list[Partition]:
    """One for each repeat of a cross-validation, and just one for a split."""
    outcome, clusters, strata = data.outcome, data.clusters, data.strata
    if scheme.kind == "cv":
        return [
            stratified_group_folds(outcome, clusters, scheme.folds, scheme.random(repeat), strata).astype(
                np.int8
            )
            for repeat in range(scheme.repeats)
        ]
    tested = data.later
    if tested is None:
        tested = stratified_group_split(outcome, clusters, scheme.test_share, scheme.random(0), strata)
    return [np.where(tested, 0, NEVER_TESTED)]


def tuning_partition(data: Dataset, seed: int) -> Partition:
    """For a method to tune itself on: the units if there are several, and otherwise random folds."""
    if data.units is not None and np.ptp(data.units) > 0:
        return data.units
    return stratified_group_folds(
        data.outcome, data.clusters, _TUNING_FOLDS, np.random.default_rng(seed), data.strata
    )


def each_fold(
    work: Callable[[BoolArray], _Answer],
    repeats: Sequence[Partition],
    workers: Workers,
    progress: Progress | None = None,
) -> Iterator[tuple[int, BoolArray, _Answer]]:
    """Each fold's repeat, its rows, and what ``work`` makes of those rows, which it must not fit to."""

    def test_fold(task: tuple[int, int]) -> _Answer:
        return work(repeats[task[0]] == task[1])

    tasks = [
        (repeat, fold)
        for repeat, folds in enumerate(repeats)
        for fold in np.unique(folds[folds >= 0]).tolist()
    ]
    for done, answer in enumerate(in_parallel(test_fold, tasks, workers)):
        if progress:
            progress(done + 1, len(tasks))
        repeat, fold = tasks[done]
        yield repeat, repeats[repeat] == fold, answer


def held_out_risks(
    method: Method,
    data: Dataset,
    repeats: Sequence[Partition],
    scheme: Scheme,
    progress: Progress | None = None,
) -> FloatArray:
    """A row of risks for each repeat. Each fold is scored by a fit to all the other rows."""

    def predict(tested: BoolArray) -> FloatArray:
        training = data.take(np.flatnonzero(~tested))
        if obstacle := one_sided(training.events, len(training) - training.events):
            raise FitError(obstacle)
        return expit(method.fit(training, scheme.seed).log_odds(data.take(np.flatnonzero(tested))))

    risks = np.full((len(repeats), len(data)), np.nan)
    for repeat, tested, risk in each_fold(predict, repeats, scheme.workers, progress):
        risks[repeat, tested] = risk
    if np.isnan(risks).all():
        raise FitError("there is no patient to test on")
    return risks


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
