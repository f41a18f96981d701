"""Intervals that allow for one patient having several operations.

A statistic's variance is multiplied by its design effect: the sandwich variance of its influence values, summed within
each patient, over that with every operation independent. For the AUROC that is Obuchowski, Biometrics 1997;53:567.
"""

from dataclasses import replace
from math import erfc, sqrt
from typing import Any, TypeVar

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import expit, logit
from periop.stats.estimate import Difference, Estimate
from periop.stats.performance.discrimination import placements
from periop.stats.performance.record import Performance
from periop.stats.performance.units import UnitPerformance
from periop.stats.regression.logistic import FitError, fit_logistic

_Estimate = TypeVar("_Estimate", bound=Estimate)
_Record = TypeVar("_Record", bound=Performance | UnitPerformance)


def clusters_of(patients: IntArray) -> IntArray:
    """The rows' patients, numbered from 0 with no gap. A row with a negative code is a patient of its own."""
    return np.unique(np.where(patients < 0, -1 - np.arange(len(patients)), patients), return_inverse=True)[1]


def allowing_for(estimate: _Estimate, influence: FloatArray, patients: IntArray) -> _Estimate:
    """The estimate with its interval stretched. It is never narrowed."""
    value, low, high = estimate.estimate, estimate.low, estimate.high
    centred = influence - influence.mean()
    if value is None or low is None or high is None or not centred.any():
        return estimate
    factor = sqrt(max(1.0, float((np.bincount(patients, centred) ** 2).sum() / (centred @ centred))))
    bounds = {"identity": (-np.inf, np.inf), "log": (0, np.inf), "logit": (0, 1)}[estimate.scale]
    low, high = np.clip(value + factor * (np.array([low, high]) - value), *bounds).tolist()
    error = estimate.standard_error and estimate.standard_error * factor
    wider = replace(estimate, low=low, high=high, standard_error=error)
    if isinstance(wider, Difference) and wider.z is not None:
        return replace(wider, z=wider.z / factor, p=erfc(abs(wider.z / factor) / sqrt(2)))
    return wider


def auroc_influence(event: BoolArray, score: FloatArray) -> FloatArray:
    influence = np.zeros(len(event))
    if event.any() and not event.all():
        of_events, of_everyone = placements(event, score)
        influence[event], influence[~event] = (
            of_events - of_events.mean(),
            of_everyone[~event] - of_everyone[~event].mean(),
        )
    return influence


def calibration_influences(event: BoolArray, risk: FloatArray) -> dict[str, FloatArray]:
    """By the name of each measure. Only proportions matter, so constant factors are left out."""
    residual = event - risk * event.sum() / (risk.sum() or 1)
    found = {
        "observed_expected": residual,
        "calibration_in_the_large": residual,
        "brier": (event - risk) ** 2,
    }
    inner = (risk > 0) & (risk < 1)
    log_odds, slope = logit(risk[inner]), np.zeros(len(event))
    try:
        fit = fit_logistic(np.column_stack([np.ones(len(log_odds)), log_odds]), event[inner])
    except FitError:
        return found
    fitted = expit(fit.coefficients[0] + fit.coefficients[1] * log_odds)
    slope[inner] = (log_odds - np.average(log_odds, weights=fitted * (1 - fitted))) * (event[inner] - fitted)
    return found | {"calibration_slope": slope}


def widened_for_clusters(
    found: _Record,
    event: BoolArray,
    risk: FloatArray | None,
    patients: IntArray,
    ranked_by: FloatArray | None = None,
) -> _Record:
    """A record of performance, with each of its intervals allowing for the repeats. A marker has no ``risk``."""
    ranking = risk if ranked_by is None else ranked_by
    assert ranking is not None
    influences = {} if risk is None else calibration_influences(event, risk)
    influences["auroc"] = auroc_influence(event, ranking)
    measures: dict[str, Any] = {
        name: allowing_for(getattr(found, name), influences[name], patients)
        for name in influences
        if hasattr(found, name)
    }
    return replace(found, **measures)
