"""One fit from several completed data sets of the same patients."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.methods.base import Fit, Method
from periop.development.methods.logistic import summary
from periop.development.methods.logistic.design import DesignMatrix
from periop.development.methods.logistic.method import RegressionFit
from periop.development.methods.logistic.mixed import with_random_intercept
from periop.development.methods.repeats import allowing_for_repeats
from periop.development.results import Coefficient
from periop.errors import TableError
from periop.messages import Message, Setting
from periop.stats.estimate import Estimate
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import fit_or_firth
from periop.stats.imputation.pooling import ImputationPooling
from periop.stats.imputation.rubin import rubins_rules
from periop.stats.regression.logistic import FitError, LogisticFit

_MOST_RECORDS = 100_000
STACKED_INTERVALS = Message(
    "impute.stacked_intervals",
    "The model was fitted once to all the imputed data sets, weighted to count as one. The intervals of its own "
    "effects leave out the doubt about the imputed answers, so they are somewhat narrow.",
)


@dataclass(frozen=True, eq=False)
class PooledFit:
    """``findings`` replace those fields of a result that a single data set would give."""

    fit: Fit
    findings: dict[str, Any] = field(default_factory=dict)
    remarks: tuple[Message, ...] = ()
    estimates: dict[tuple[str, str], Sequence[Estimate]] = field(default_factory=dict)
    """Each coefficient in every data set."""


def stacked(datasets: Sequence[Dataset]) -> Dataset:
    """All the rows, each with a weight of one over the number of data sets."""
    first, count = datasets[0], len(datasets)
    questions = [[each.question for each in data.predictors.values()] for data in datasets]
    if any(each != questions[0] for each in questions):
        raise TableError(
            "imputation.unlike_levels",
            "A predictor has levels in some of the imputed data sets that it lacks in others.",
            "Merge its rare levels with {mapping}.",
            mapping=Setting("mapping"),
        )
    predictors = [
        replace(each, values=np.concatenate([data.predictors[name].values for data in datasets]))  # type: ignore[arg-type]
        for name, each in first.predictors.items()
    ]
    held = (each.name for each in fields(first) if isinstance(getattr(first, each.name), np.ndarray))
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(data, name) for data in datasets]) for name in held
    }
    copies = np.repeat(np.arange(count), [len(data) for data in datasets])
    return replace(first, **arrays, copies=copies, datasets=count).holding(predictors)


def fit_to_all(method: Method, datasets: Sequence[Dataset], seed: int, level: float) -> PooledFit:
    """Whatever selects or tunes does so once, on the stack. Wood, White and Royston, Stat Med 2008;27:3227."""
    stack = stacked(datasets)
    fit = _for_stack(method, len(datasets)).fit(stack, seed)
    if not isinstance(fit, RegressionFit):
        return PooledFit(fit, remarks=(STACKED_INTERVALS,))
    pool = ImputationPooling(level, max(len(datasets[0]) - len(fit.selection.columns), 1))
    is_shrunk, is_mixed = fit.selection.shrinkage is not None, getattr(method, "random_intercept", False)
    each, alone, mixed = list[LogisticFit](), [], []
    for copy in range(len(datasets)):
        design, data = _one_of(fit.design, stack, copy)
        matrix = design.matrix[:, fit.selection.columns]
        alone.append(summary.univariable(design, data, level))
        found = None if is_shrunk else _refitted(matrix, design.counts, data, fit.selection.fit)
        if is_mixed:
            keeps_slopes = found is None or fit.selection.firth
            found, units = with_random_intercept(
                found or fit.selection.fit, matrix, data, keeps_slopes=keeps_slopes
            )
            mixed.append(units)
        each += [found] if found else []
    findings: dict[str, Any] = {"univariable": pool(alone)}
    if len(each) < len(datasets):
        return PooledFit(fit, findings, (STACKED_INTERVALS,))
    if mixed:
        intercepts = rubins_rules([one.intercepts for one in mixed], [one.intercept_errors for one in mixed])
        fit = replace(fit, mixed=replace(pool(mixed), intercept_errors=intercepts.standard_error))
    selection = replace(fit.selection, fit=_pooled(each, fit.selection.fit))
    estimates: dict[tuple[str, str], Sequence[Estimate]] = {
        (fit.layout.labels[column], "coefficient"): [
            Coefficient.of(one.coefficients[place], one.standard_errors[place], level) for one in each
        ]
        for place, column in enumerate(selection.columns)
    }
    findings["coefficients"] = {label: pool(found) for (label, _), found in estimates.items()}
    fit = replace(fit, selection=selection, coefficients=selection.coefficients(len(fit.coefficients)))
    if is_shrunk:
        return PooledFit(fit, {"univariable": findings["univariable"]}, (STACKED_INTERVALS,))
    return PooledFit(fit, findings, estimates=estimates)


def _for_stack(method: Method, copies: int) -> Method:
    """A level's rows are counted without weights, so the least that it needs grows with the stack.

    A random intercept is left to the fits to each data set.
    """
    options: Any = method
    names = {each.name for each in fields(options)}
    changes: dict[str, Any] = {}
    if "min_records" in names:
        changes["min_records"] = min(options.min_records * copies, _MOST_RECORDS)
    if "random_intercept" in names:
        changes["random_intercept"] = False
    if "pool" in names:
        changes["pool"] = {name: min(least * copies, _MOST_RECORDS) for name, least in options.pool.items()}
    return replace(options, **changes) if changes else method


def _one_of(design: DesignMatrix, stack: Dataset, copy: int) -> tuple[DesignMatrix, Dataset]:
    """One data set's part of the stack's design, so that knots and reference levels are the same in all."""
    rows = np.flatnonzero(stack.copies == copy)
    data = replace(stack.take(rows), copies=None, datasets=1)
    return DesignMatrix(design.layout, design.matrix[np.unique(stack.places[rows])], *data.collapsed), data


def _refitted(
    matrix: FloatArray, counts: BinomialCounts, data: Dataset, whole: LogisticFit
) -> LogisticFit | None:
    """None if the data set lacks a level that the stack has."""
    try:
        fit = fit_or_firth(matrix, *counts, start=whole.coefficients)[0]
    except FitError:
        return None
    return allowing_for_repeats(fit, matrix, data) if data.is_clustered else fit


def _pooled(fits: Sequence[LogisticFit], whole: LogisticFit) -> LogisticFit:
    """The mean coefficients, with Rubin's total covariance."""
    values = np.array([each.coefficients for each in fits])
    between = np.atleast_2d(np.cov(values, rowvar=False))
    total = np.mean([each.covariance for each in fits], axis=0) + (1 + 1 / len(fits)) * between
    return replace(whole, coefficients=values.mean(axis=0), covariance=total)
