"""The bootstrap estimate of a method's optimism, performance corrected for it, and the instability of its risks."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import Dataset
from periop.development.methods.base import Fit, Method
from periop.development.resampling.scheme import Progress, Scheme
from periop.link import expit
from periop.parallel.tasks import in_parallel
from periop.results import NOT_IN_JSON
from periop.stats.estimate import Estimate
from periop.stats.fitting.optimism import BinomialCounts, Optimism, batch_sizes
from periop.stats.performance.record import PerformanceWithCurve
from periop.stats.regression.logistic import FitError

_FOLLOWED = 400
_MOST_FOLLOWED = 2000  # resamples


class FollowedPatients(NamedTuple):
    """The ``patterns`` whose risks are kept from each resample, and the share of the patients that each stands for."""

    patterns: IntArray
    risk: FloatArray
    weights: FloatArray

    @classmethod
    def among(cls, risk: FloatArray, patients: FloatArray) -> "FollowedPatients":
        """All of a few patterns. Of many, a systematic sample that favours the rare high risks."""
        order = np.argsort(risk, kind="stable")
        if len(order) <= _FOLLOWED:
            return cls(order, risk[order], patients[order] / patients.sum())
        favour = np.sqrt(risk[order].clip(1e-6))
        reach = np.cumsum(patients[order] * favour)
        marks = (np.arange(_FOLLOWED) + 0.5) / _FOLLOWED * reach[-1]
        chosen, times = np.unique(reach.searchsorted(marks), return_counts=True)
        weights = times / favour[chosen]
        return cls(order[chosen], risk[order[chosen]], weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Instability:
    """How much one patient's risk depends on the sample. Riley and Collins, Biom J 2023;65:2200302.

    ``mean_error`` is the mean absolute gap between a patient's risk and those from the resamples' models.
    For the patients who were followed, ``errors`` has each one's gap, and ``centiles`` the 2.5th, 25th, 75th and
    97.5th centiles of their risks.
    """

    mean_error: float
    risk: FloatArray = field(metadata=NOT_IN_JSON, repr=False)
    errors: FloatArray = field(metadata=NOT_IN_JSON, repr=False)
    centiles: FloatArray = field(metadata=NOT_IN_JSON, repr=False)

    @classmethod
    def of(cls, followed: FollowedPatients, log_odds: FloatArray) -> Self:
        """``log_odds`` has a row for each resample's model."""
        risks = expit(log_odds)
        errors = np.abs(risks - followed.risk).mean(axis=0)
        centiles = np.quantile(risks, [0.025, 0.25, 0.75, 0.975], axis=0)
        return cls(float(followed.weights @ errors), followed.risk, errors, centiles)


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
    clustered, watched = data.is_clustered, followed.patterns if followed else np.empty(0, np.intp)

    def work(task: int) -> tuple[Optimism, FloatArray | None]:
        random = scheme.random(task)
        if refit and not clustered:
            samples = original.draw(sizes[task], random).two_sided()
        else:
            drawn = [bootstrap_rows(data.clusters, random) for _ in range(sizes[task])]
            samples = BinomialCounts(
                *map(np.concatenate, zip(*map(data.count, drawn), strict=True))
            ).two_sided()
        if len(samples.events):
            with suppress(FitError):
                log_odds = refit.log_odds(samples) if refit else in_full(drawn[0])
                return Optimism.measure(log_odds, samples, original), log_odds[:, watched]
        return Optimism.none(), None

    def in_full(rows: IntArray) -> FloatArray:
        return method.fit(data.take(rows), scheme.seed).log_odds(patterns)[None]

    batches, kept = [], []
    answers = in_parallel(work, range(len(sizes)), scheme.workers)
    for done, (batch, log_odds) in zip(np.cumsum(sizes).tolist(), answers, strict=True):
        batches.append(batch)
        if log_odds is not None and done <= _MOST_FOLLOWED:
            kept.append(log_odds)
        if progress:
            progress(done, sum(sizes))
    return Optimism.join(batches), Instability.of(followed, np.vstack(kept)) if followed and kept else None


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


def bootstrap_rows(clusters: IntArray, random: np.random.Generator) -> IntArray:
    """The rows of as many clusters as there are, drawn with replacement, in rising order."""
    count = int(clusters.max()) + 1
    drawn = np.bincount(random.integers(count, size=count), minlength=count)
    return np.repeat(np.arange(len(clusters)), drawn[clusters])
