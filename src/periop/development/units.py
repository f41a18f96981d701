"""`develop` by unit: internal-external cross-validation, in which each unit is left out in turn."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from periop.cohort.load import Cohort
from periop.cohort.units import read_units, units_among, units_lost
from periop.development.methods.base import Fit, Method
from periop.development.methods.logistic.method import LogisticMethod, RegressionFit
from periop.development.resampling.columns import check_units_to_leave_out
from periop.development.resampling.cross_validation import held_out_risks
from periop.development.resampling.scheme import Scheme
from periop.development.results import Development
from periop.development.run import FittingRun
from periop.errors import InputError
from periop.messages import Message, Setting
from periop.stats.performance.clustering import widened_for_clusters
from periop.stats.performance.units import UnitPerformance, pool_units
from periop.stats.regression.logistic import FitError
from periop.stats.regression.random_intercept import BetweenUnits
from periop.stats.tally import rows_by_group
from periop.tables.columns.categories import Categories
from periop.validation.pooling.cautions import about_lost, pooling_cautions
from periop.vocabulary.spelling import plain

MOST_LEFT_OUT = 500
_MIXED_RESAMPLES = 200
_Developed = TypeVar("_Developed", bound=Development)


def has_random_intercept(method: Method) -> bool:
    return isinstance(method, LogisticMethod) and method.random_intercept


def default_validation(method: Method) -> Scheme:
    """Resamples with a random intercept cannot be fitted together, so there are fewer."""
    scheme = method.default_validation
    return replace(scheme, resamples=_MIXED_RESAMPLES) if has_random_intercept(method) else scheme


def check_unit(unit: str | None, method: Method, predictors: list[str]) -> None:
    if unit is None and has_random_intercept(method):
        raise InputError(
            "develop.intercept_without_unit",
            "{option} needs {unit}, the column of hospitals.",
            option=Setting("random_intercept", True),
            unit=Setting("unit"),
            field="random_intercept",
        )
    if unit is not None and plain(unit) in map(plain, predictors):
        raise InputError(
            "develop.unit_is_predictor",
            '"{column}" cannot be a predictor too, since a unit that is left out would have no coefficient.',
            "To allow for it in a logistic model, use {option}.",
            column=unit,
            option=Setting("random_intercept", True),
            field="unit",
        )


def units_to_leave_out(cohort: Cohort, name: str) -> Categories:
    """Those of the included rows."""
    units = units_among(read_units(cohort.data, name)[0], cohort.included)
    check_units_to_leave_out("unit", name, len(units.labels), MOST_LEFT_OUT)
    return units


def across_units(result: _Developed, run: FittingRun, fit: Fit, name: str, units: Categories) -> _Developed:
    """With each unit's performance under the whole procedure fitted to the others, and the pooled."""
    data, level = run.data, run.level
    codes = units.codes[data.rows]
    result = replace(
        result, unit=name, warnings=(*result.warnings, *about_lost(units_lost(run.cohort, name)))
    )
    if isinstance(fit, RegressionFit) and fit.mixed:
        ratios = dict(zip(units.labels, fit.mixed.odds_ratios(level), strict=True))
        result = replace(result, between_units=BetweenUnits.of(fit.mixed), shrunken_odds_ratios=ratios)
    try:
        (risks,) = held_out_risks(run.method, data, [codes], run.scheme, run.progress)
    except FitError as error:
        failed = Message(
            "develop.unit_not_left_out",
            "The units could not be left out in turn, because without one of them {reason}.",
            reason=error.reason,
        )
        return replace(result, warnings=(*result.warnings, failed))
    found = {}
    for label, rows in zip(units.labels, rows_by_group(codes, len(units.labels)), strict=True):
        outcome, risk = data.outcome[rows], risks[rows]
        found[label] = UnitPerformance.of(outcome, risk, risk, level)
        if data.is_clustered:
            patients = np.unique(data.clusters[rows], return_inverse=True)[1]
            found[label] = widened_for_clusters(found[label], outcome, risk, patients)
    pooled = pool_units(found, level)
    said = pooling_cautions([(result.name, found, pooled)], result.model.outcome().mortality)
    return replace(result, units=found, pooled=pooled, warnings=(*result.warnings, *said))
