"""Logistic fits that always give an answer: Firth's under separation, and 0 for a level that is absent."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from periop.arrays import FloatArray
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
from periop.stats.regression.products import cross_products

if TYPE_CHECKING:
    from scipy.sparse import csr_array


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
    return fit(firth=True), known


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
    pairs: "csr_array | None" = None,
) -> ReplicateFits:
    """`fit_or_firth` for each sample. A column that adds nothing in a sample has the coefficient 0 there.

    Say ``firth`` if the whole data were separated, since every sample then is too.
    """
    refit = partial(fit_replicates, design, offset=offset, start=start, tolerance=newton.ROUGH, pairs=pairs)
    fits = refit(*samples, firth=firth)
    if len(apart := np.flatnonzero(fits.separated)):
        again = refit(samples.events[apart], samples.patients[apart], firth=True)
        fits.coefficients[apart], fits.deviance[apart] = again.coefficients, again.deviance
    for sample in np.flatnonzero(np.isnan(fits.deviance)):
        events, patients = samples.events[sample], samples.patients[sample]
        kept = independent_columns(design, patients)
        fit, _ = fit_or_firth(design[:, kept], events, patients, None, newton.ROUGH, offset)
        fits.coefficients[sample] = 0
        fits.coefficients[sample, kept], fits.deviance[sample] = fit.coefficients, fit.deviance
    return fits
