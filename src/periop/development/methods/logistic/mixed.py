"""Refitting a logistic model's chosen columns with a random intercept for each unit."""

from dataclasses import replace

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.stats.regression import newton
from periop.stats.regression.logistic import LogisticFit
from periop.stats.regression.random_intercept import RandomInterceptFit, fit_random_intercept


def with_random_intercept(
    fit: LogisticFit, design: FloatArray, data: Dataset, *, keeps_slopes: bool
) -> tuple[LogisticFit, RandomInterceptFit]:
    """``design`` has a row for each row of ``data``, or for each of its patterns.

    A fit that was shrunk, or corrected for separation, ``keeps_slopes``: only its intercepts are fitted again.
    """
    assert data.units is not None
    width = int(data.units.max()) + 1
    places = np.arange(len(data)) if len(design) == len(data) else data.places
    cells, cell = np.unique(places * width + data.units, return_inverse=True)
    rows, units = design[cells // width], cells % width
    events, patients = np.bincount(cell, data.outcome), np.bincount(cell)
    if keeps_slopes:
        offset = rows[:, 1:] @ fit.coefficients[1:]
        mixed = fit_random_intercept(rows[:, :1], events, units, patients, offset=offset)
        covariance = fit.covariance.copy()
        covariance[0, 0] += mixed.variance / len(np.unique(units))
        coefficients = np.append(mixed.coefficients, fit.coefficients[1:])
        return replace(fit, coefficients=coefficients, covariance=covariance), mixed
    mixed = fit_random_intercept(rows, events, units, patients)
    # As far as repeat operations widened each standard error without the random intercept.
    widening = (fit.standard_errors / np.sqrt(np.diag(newton.inverse(fit.information)))).clip(1)
    covariance = mixed.covariance * np.outer(widening, widening)
    information = newton.inverse(mixed.covariance)
    return LogisticFit(mixed.coefficients, covariance, information, mixed.deviance), mixed
