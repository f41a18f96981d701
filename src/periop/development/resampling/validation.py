"""Internal validation: the whole procedure is repeated, and judged on patients that it did not see."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.development.design.dataset import Dataset
from periop.development.methods.base import Method, Refit
from periop.development.resampling.splits import (
    bootstrap_rows,
    stratified_group_folds,
    stratified_group_split,
)
from periop.link import expit
from periop.options import check_between, check_choice
from periop.parallel.tasks import EVERY_CORE, Workers, in_parallel
from periop.results import NOT_IN_JSON
from periop.stats.estimate import Estimate
from periop.stats.fitting.optimism import BinomialCounts, Optimism, batch_sizes
from periop.stats.performance.discrimination import one_sided
from periop.stats.performance.record import Performance, PerformanceWithCurve
from periop.stats.regression.logistic import FitError

Kind = Literal["bootstrap", "cv", "temporal", "split", "none"]
Progress = Callable[[int, int], object]
"""Told how many fits are done, and how many there are in all."""


@dataclass(frozen=True)
class Scheme:
    """How to validate. ``workers`` changes the time taken and nothing else."""

    kind: Kind
    resamples: int = 1000
    folds: int = 5
    repeats: int = 2
    test_share: float = 0.3
    seed: int = 0
    workers: Workers = field(default=EVERY_CORE, metadata=NOT_IN_JSON, compare=False)

    def __post_init__(self) -> None:
        check_choice("validation", self.kind, get_args(Kind))
        check_between("resamples", self.resamples, 10, 100_000)
        check_between("folds", self.folds, 2, 100)
        check_between("repeats", self.repeats, 1, 1000)
        check_between("test_share", self.test_share, 0.05, 0.95)
        check_between("seed", self.seed, 0, 2**63)

    def random(self, task: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, task])


@dataclass(frozen=True, eq=False)
class Validated:
    """``fits`` counts the repeats of the procedure that succeeded.

    ``held_out`` has each row's risk from a model that never saw it, or NaN; the bootstrap gives none.
    """

    performance: PerformanceWithCurve
    fits: int = 0
    held_out: FloatArray | None = None


def validate_internally(
    method: Method,
    data: Dataset,
    apparent: PerformanceWithCurve,
    scheme: Scheme,
    level: float,
    progress: Progress | None = None,
) -> Validated:
    """What the method's model can be expected to do on new patients like these."""
    if scheme.kind == "none":
        return Validated(PerformanceWithCurve.not_estimable("no internal validation was asked for"))
    try:
        if scheme.kind == "bootstrap":
            return _corrected(apparent, bootstrap(method, data, scheme, progress), scheme)
        risks = held_out_risks(method, data, _test_sets(data, scheme), scheme, progress)
    except FitError as error:
        return Validated(PerformanceWithCurve.not_estimable(f"in part of the data {error.reason}"))
    tested = ~np.isnan(risks[0])
    first = PerformanceWithCurve.of(data.outcome[tested], risks[0, tested], level)
    others = [Performance.of(data.outcome[tested], risk[tested], level) for risk in risks[1:]]
    fits = scheme.folds * scheme.repeats if scheme.kind == "cv" else 1
    return Validated(first.averaged_with(others), fits, risks[0])


def _test_sets(data: Dataset, scheme: Scheme) -> list[list[BoolArray]]:
    """For each repeat, the sets of rows that are held out in turn."""
    if scheme.kind == "temporal":
        assert data.later is not None
        return [[data.later]]
    if scheme.kind == "split":
        return [
            [
                stratified_group_split(
                    data.outcome, data.clusters, scheme.test_share, scheme.random(0), data.strata
                )
            ]
        ]
    deals = (
        stratified_group_folds(data.outcome, data.clusters, scheme.folds, scheme.random(i), data.strata)
        for i in range(scheme.repeats)
    )
    return [[folds == fold for fold in np.unique(folds)] for folds in deals]


def held_out_risks(
    method: Method,
    data: Dataset,
    test_sets: Sequence[Sequence[BoolArray]],
    scheme: Scheme,
    progress: Progress | None = None,
) -> FloatArray:
    """A row of risks for each repeat. Each test set is scored by a fit to all the other rows."""

    def predict(task: tuple[int, BoolArray]) -> FloatArray:
        tested = task[1]
        training = data.take(np.flatnonzero(~tested))
        if obstacle := one_sided(training.events, len(training) - training.events):
            raise FitError(obstacle)
        if not tested.any():
            raise FitError("there is no patient to test on")
        return expit(method.fit(training, scheme.seed).log_odds(data.take(np.flatnonzero(tested))))

    tasks = [(repeat, tested) for repeat, sets in enumerate(test_sets) for tested in sets]
    risks = np.full((len(test_sets), len(data)), np.nan)
    for done, risk in enumerate(in_parallel(predict, tasks, scheme.workers)):
        risks[tasks[done]] = risk
        if progress:
            progress(done + 1, len(tasks))
    return risks


def bootstrap(method: Method, data: Dataset, scheme: Scheme, progress: Progress | None = None) -> Optimism:
    """Repeat the method on samples of the patients. A sample that it cannot fit is left out."""
    patterns, original = data.collapsed
    refit = method.refit(data)
    sizes = batch_sizes(scheme.resamples, len(patterns), refit.columns) if refit else [1] * scheme.resamples
    clustered = data.is_clustered

    def quickly(refit: Refit, size: int, random: np.random.Generator) -> Optimism:
        if clustered:
            drawn = (data.count(bootstrap_rows(data.clusters, random)) for _ in range(size))
            samples = BinomialCounts(*map(np.concatenate, zip(*drawn, strict=True))).two_sided()
        else:
            samples = original.draw(size, random).two_sided()
        return (
            Optimism.measure(refit.log_odds(samples), samples, original)
            if len(samples.events)
            else Optimism.none()
        )

    def in_full(random: np.random.Generator) -> Optimism:
        rows = bootstrap_rows(data.clusters, random)
        sample = data.count(rows).two_sided()
        if not len(sample.events):
            return Optimism.none()
        fit = method.fit(data.take(rows), scheme.seed)
        return Optimism.measure(fit.log_odds(patterns)[None], sample, original)

    def work(task: int) -> Optimism:
        try:
            return quickly(refit, sizes[task], scheme.random(task)) if refit else in_full(scheme.random(task))
        except FitError:
            return Optimism.none()

    def watched(batches: Iterable[Optimism]) -> Iterator[Optimism]:
        for done, batch in zip(np.cumsum(sizes).tolist(), batches, strict=True):
            if progress:
                progress(done, scheme.resamples)
            yield batch

    return Optimism.join(watched(in_parallel(work, range(len(sizes)), scheme.workers)))


def _corrected(apparent: PerformanceWithCurve, optimism: Optimism, scheme: Scheme) -> Validated:
    """The apparent figures less their optimism, with their intervals moved as far.

    Noma and others, Stat Med 2021;40:5691, call this the location-shifted interval.
    """
    fits = len(optimism.auroc)
    if fits < scheme.resamples / 2:
        reason = f"only {fits:,} of {scheme.resamples:,} resamples could be fitted"
        return Validated(PerformanceWithCurve.not_estimable(reason), fits)
    slopes = optimism.slope[~np.isnan(optimism.slope)]
    if len(slopes) < fits / 2 or apparent.calibration_slope.estimate is None:
        slope = Estimate.not_estimable(
            "the model, or most of the resamples' models, have no calibration slope"
        )
    else:
        slope = apparent.calibration_slope.shifted(slopes.mean() - apparent.calibration_slope.estimate)
    corrected = PerformanceWithCurve(
        auroc=apparent.auroc.shifted(-optimism.auroc.mean(), (0, 1)),
        brier=apparent.brier.shifted(-optimism.brier.mean(), (0, 1)),
        calibration_slope=slope,
        observed_expected=Estimate.not_estimable("the bootstrap does not correct it"),
        curve=optimism.corrected(apparent.curve) if apparent.curve else None,
        groups=apparent.groups,
    )
    return Validated(corrected, fits)
