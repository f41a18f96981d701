"""The bootstrap estimate of a method's optimism, and performance corrected for it."""

from collections.abc import Iterable

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.methods.base import Fit, Method, Refit
from periop.development.resampling.instability import FollowedPatients, Instability
from periop.development.resampling.scheme import Progress, Scheme
from periop.development.resampling.splits import (
    bootstrap_rows,
)
from periop.link import expit
from periop.parallel.tasks import in_parallel
from periop.stats.estimate import Estimate
from periop.stats.fitting.optimism import BinomialCounts, Optimism, batch_sizes
from periop.stats.performance.record import PerformanceWithCurve
from periop.stats.regression.logistic import FitError

_Refitted = tuple[FloatArray, BinomialCounts] | None
_MOST_FOLLOWED = 2000  # resamples


def bootstrap(
    method: Method, data: Dataset, scheme: Scheme, progress: Progress | None = None, fit: Fit | None = None
) -> tuple[Optimism, Instability | None]:
    """Repeat the method on samples of the patients. A sample that it cannot fit is left out.

    With the ``fit`` to all of them, the instability of its risks is measured too.
    """
    data = method.condensed(data, fit) if fit else data
    patterns, original = data.collapsed
    followed = FollowedPatients.among(expit(fit.log_odds(patterns)), original.patients) if fit else None
    refit = method.refit(data)
    sizes = batch_sizes(scheme.resamples, len(patterns), refit.columns) if refit else [1] * scheme.resamples
    clustered = data.is_clustered

    def quickly(refit: Refit, size: int, random: np.random.Generator) -> _Refitted:
        if clustered:
            drawn = (data.count(bootstrap_rows(data.clusters, random)) for _ in range(size))
            samples = BinomialCounts(*map(np.concatenate, zip(*drawn, strict=True))).two_sided()
        else:
            samples = original.draw(size, random).two_sided()
        return (refit.log_odds(samples), samples) if len(samples.events) else None

    def in_full(random: np.random.Generator) -> _Refitted:
        rows = bootstrap_rows(data.clusters, random)
        sample = data.count(rows).two_sided()
        if not len(sample.events):
            return None
        return method.fit(data.take(rows), scheme.seed).log_odds(patterns)[None], sample

    def work(task: int) -> tuple[Optimism, FloatArray | None]:
        try:
            found = (
                quickly(refit, sizes[task], scheme.random(task)) if refit else in_full(scheme.random(task))
            )
        except FitError:
            found = None
        if found is None:
            return Optimism.none(), None
        return Optimism.measure(*found, original), found[0][:, followed.patterns] if followed else None

    answers = in_parallel(work, range(len(sizes)), scheme.workers)
    optimism, kept = _gathered(answers, sizes, progress)
    return optimism, Instability.of(followed, np.vstack(kept)) if followed and kept else None


def _gathered(
    answers: Iterable[tuple[Optimism, FloatArray | None]], sizes: list[int], progress: Progress | None
) -> tuple[Optimism, list[FloatArray]]:
    batches, kept = [], []
    for done, (batch, log_odds) in zip(np.cumsum(sizes).tolist(), answers, strict=True):
        batches.append(batch)
        if log_odds is not None and done <= _MOST_FOLLOWED:
            kept.append(log_odds)
        if progress:
            progress(done, sum(sizes))
    return Optimism.join(batches), kept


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
