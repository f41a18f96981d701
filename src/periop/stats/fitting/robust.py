"""Logistic fits that always give an answer: Firth's under separation, and 0 for a level that is absent.

Firth's estimate pulls every risk towards a half, so the intercept is then refitted (FLIC: Puhr and others, Stat Med
2017;36:2302). The first column of a design must be the intercept's.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from periop.arrays import FloatArray
from periop.link import expit
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.regression import newton
from periop.stats.regression.logistic import (
    LogisticFit,
    ReplicateFits,
    SeparationError,
    dependent_columns,
    fit_logistic,
    fit_replicates,
)
from periop.stats.regression.products import SparsePairs, cross_products


def fit_or_firth(
    design: FloatArray,
    events: FloatArray,
    patients: FloatArray,
    start: FloatArray | None = None,
    tolerance: float = newton.TOLERANCE,
    offset: FloatArray | None = None,
    known: SeparationError | None = None,
) -> tuple[LogisticFit, SeparationError | None]:
    """The ordinary fit if there is one, and otherwise Firth's with the separation that called for it.

    A separation that is already ``known`` saves the search for an estimate that does not exist.
    """

    def fit(*, firth: bool) -> LogisticFit:
        return fit_logistic(
            design, events, patients, offset=offset, start=start, tolerance=tolerance, firth=firth
        )

    if known is None:
        try:
            return fit(firth=False), None
        except SeparationError as separation:
            known = separation
    return with_intercept_refitted(fit(firth=True), design, BinomialCounts(events, patients), offset), known


def with_intercept_refitted(
    fit: LogisticFit, design: FloatArray, counts: BinomialCounts, offset: FloatArray | None = None
) -> LogisticFit:
    """The same slopes, with the intercept at which the expected events equal those observed."""
    coefficients, deviance = _recentred(fit.coefficients[None], design, counts, offset)
    return replace(fit, coefficients=coefficients[0], deviance=float(deviance[0]))


def _recentred(
    coefficients: FloatArray, design: FloatArray, counts: BinomialCounts, offset: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Each row of coefficients with its intercept refitted, and its deviance. A row of NaN stays so."""
    log_odds = coefficients @ design.T + (0 if offset is None else offset)
    moved, observed = coefficients.copy(), counts.events.sum(axis=-1)
    for _ in range(50):
        risk = expit(log_odds)
        expected = risk * counts.patients
        step = ((observed - expected.sum(axis=1)) / np.vecdot(expected, 1 - risk).clip(1e-300)).clip(-1, 1)
        log_odds += step[:, None]
        moved[:, 0] += step
        if not (np.abs(step) > 1e-5).any():
            break
    softplus = np.log1p(np.exp(log_odds.clip(None, 700)))
    return moved, 2 * (np.vecdot(counts.patients, softplus) - np.vecdot(counts.events, log_odds))


def independent_columns(design: FloatArray, patients: FloatArray) -> list[int]:
    """The columns that add something to those before them, among these patients."""
    dependent = dependent_columns(cross_products(design, patients[None])[0])
    return [column for column in range(design.shape[1]) if column not in dependent]


def refit_logistic(
    design: FloatArray,
    samples: BinomialCounts,
    start: FloatArray,
    offset: FloatArray | None = None,
    *,
    firth: bool = False,
    pairs: SparsePairs = None,
) -> ReplicateFits:
    """`fit_or_firth` for each sample. A column that adds nothing in a sample has the coefficient 0 there.

    ``start`` is for all the samples, or has a row for each. Say ``firth`` if the whole data were separated, since
    every sample then is too.
    """
    refit = partial(fit_replicates, design, offset=offset, tolerance=newton.ROUGH, pairs=pairs)
    starts = np.broadcast_to(start, (len(samples.events), design.shape[1]))
    fits = refit(*samples, start=starts, firth=firth)
    if len(apart := np.flatnonzero(fits.separated)):
        again = refit(samples.events[apart], samples.patients[apart], start=starts[apart], firth=True)
        fits.coefficients[apart], fits.deviance[apart] = again.coefficients, again.deviance
    if len(biased := np.flatnonzero(fits.separated | firth)):
        counts = BinomialCounts(samples.events[biased], samples.patients[biased])
        fits.coefficients[biased], fits.deviance[biased] = _recentred(
            fits.coefficients[biased], design, counts, offset
        )
    for sample in np.flatnonzero(np.isnan(fits.deviance)):
        events, patients = samples.events[sample], samples.patients[sample]
        kept = independent_columns(design, patients)
        fit, _ = fit_or_firth(design[:, kept], events, patients, None, newton.ROUGH, offset)
        fits.coefficients[sample] = 0
        fits.coefficients[sample, kept], fits.deviance[sample] = fit.coefficients, fit.deviance
    return fits
