"""The bootstrap estimate of a method's optimism, and performance corrected for it."""

from collections.abc import Iterable, Iterator

import numpy as np

from periop.development.design.dataset import Dataset
from periop.development.methods.base import Method, Refit
from periop.development.resampling.scheme import Progress, Scheme
from periop.development.resampling.splits import (
    bootstrap_rows,
)
from periop.parallel.tasks import in_parallel
from periop.stats.estimate import Estimate
from periop.stats.fitting.optimism import BinomialCounts, Optimism, batch_sizes
from periop.stats.performance.record import PerformanceWithCurve
from periop.stats.regression.logistic import FitError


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


def corrected(apparent: PerformanceWithCurve, optimism: Optimism, scheme: Scheme) -> PerformanceWithCurve:
    """The apparent figures less their optimism, with their intervals moved as far.

    Noma and others, Stat Med 2021;40:5691, call this the location-shifted interval.
    """
    fits = len(optimism.auroc)
    if fits < scheme.resamples / 2:
        reason = f"only {fits:,} of {scheme.resamples:,} resamples could be fitted"
        return PerformanceWithCurve.not_estimable(reason)
    slopes = optimism.slope[~np.isnan(optimism.slope)]
    if len(slopes) < fits / 2 or apparent.calibration_slope.estimate is None:
        slope = Estimate.not_estimable(
            "the model, or most of the resamples' models, have no calibration slope"
        )
    else:
        slope = apparent.calibration_slope.shifted(slopes.mean() - apparent.calibration_slope.estimate)
    return PerformanceWithCurve(
        auroc=apparent.auroc.shifted(-optimism.auroc.mean(), (0, 1)),
        brier=apparent.brier.shifted(-optimism.brier.mean(), (0, 1)),
        calibration_slope=slope,
        observed_expected=Estimate.not_estimable("the bootstrap does not correct it"),
        curve=optimism.corrected(apparent.curve) if apparent.curve else None,
        groups=apparent.groups,
    )
