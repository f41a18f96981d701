"""One fit from several completed data sets of the same patients."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.effects import TargetEncoding
from periop.development.methods.base import Fit, Method
from periop.development.methods.logistic import summary
from periop.development.methods.logistic.method import DesignMatrix, RegressionFit
from periop.development.methods.repeats import allowing_for_repeats
from periop.development.results import Coefficient
from periop.messages import Message
from periop.stats.estimate import Estimate
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import fit_or_firth
from periop.stats.imputation.pooling import ImputationPooling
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
    stack: Dataset
    findings: dict[str, Any] = field(default_factory=dict)
    remarks: tuple[Message, ...] = ()
    estimates: dict[tuple[str, str], Sequence[Estimate]] = field(default_factory=dict)
    """Each coefficient in every data set."""


def stacked(datasets: Sequence[Dataset]) -> Dataset:
    """All the rows, each with a weight of one over their number. Every data set has its patients in the same order."""
    first, count = datasets[0], len(datasets)
    predictors = [
        replace(each, values=np.concatenate([data.predictors[name].values for data in datasets]))  # type: ignore[arg-type]
        for name, each in first.predictors.items()
    ]
    tiled = first.take(np.tile(np.arange(len(first)), count))
    return replace(tiled, copies=np.repeat(np.arange(count), len(first)), datasets=count).holding(predictors)


def fit_to_all(method: Method, datasets: Sequence[Dataset], seed: int, level: float) -> PooledFit:
    """Whatever selects or tunes does so once, on the stack. Wood, White and Royston, Stat Med 2008;27:3227."""
    stack = stacked(datasets)
    fit = _counting_copies(method, len(datasets)).fit(stack, seed)
    if not isinstance(fit, RegressionFit):
        return PooledFit(fit, stack, remarks=(STACKED_INTERVALS,))
    pool = ImputationPooling(level, max(len(datasets[0]) - len(fit.selection.columns), 1))
    each, alone = list[LogisticFit](), []
    for copy in range(len(datasets)):
        design, data = _one_of(fit.design, stack, copy)
        alone.append(summary.univariable(design, data, level))
        if fit.selection.shrinkage is None:
            each += refitted(design.matrix[:, fit.selection.columns], design.counts, data, fit.selection.fit)
    findings: dict[str, Any] = {"univariable": pool(alone)}
    if len(each) < len(datasets):
        return PooledFit(fit, stack, findings, (STACKED_INTERVALS,))
    selection = replace(fit.selection, fit=pooled(each, fit.selection.fit))
    labels = [fit.layout.labels[column] for column in selection.columns]
    estimates = coefficients_by_label(labels, each, level)
    findings["coefficients"] = {label: pool(found) for (label, _), found in estimates.items()}
    fit = replace(fit, selection=selection, coefficients=selection.coefficients(len(fit.coefficients)))
    return PooledFit(fit, stack, findings, estimates=estimates)


def _counting_copies(method: Method, copies: int) -> Method:
    """A level's rows are counted without weights, so the least that it needs grows with the stack."""
    options: Any = method
    names = {each.name for each in fields(options)}
    changes: dict[str, Any] = {}
    if "min_records" in names:
        changes["min_records"] = min(options.min_records * copies, _MOST_RECORDS)
    if "pool" in names:
        changes["pool"] = {name: min(least * copies, _MOST_RECORDS) for name, least in options.pool.items()}
    return replace(options, **changes) if changes else method


def copy_of(stack: Dataset, copy: int) -> Dataset:
    """One of the data sets again, in the stack's order."""
    return replace(stack.take(np.flatnonzero(stack.copies == copy)), copies=None, datasets=1)


def _one_of(design: DesignMatrix, stack: Dataset, copy: int) -> tuple[DesignMatrix, Dataset]:
    """One data set's part of the stack's design, so that knots and reference levels are the same in all."""
    data, rows = copy_of(stack, copy), np.flatnonzero(stack.copies == copy)
    if any(isinstance(effect, TargetEncoding) for effect in design.layout.effects):
        return DesignMatrix(design.layout, design.matrix[rows], data, BinomialCounts.of(data.outcome)), data
    return DesignMatrix(design.layout, design.matrix[np.unique(stack.places[rows])], *data.collapsed), data


def refitted(
    matrix: FloatArray, counts: BinomialCounts, data: Dataset, whole: LogisticFit, offset: FloatArray | None = None
) -> list[LogisticFit]:
    """The fit to one data set, or none if it lacks a level that the stack has."""
    try:
        fit = fit_or_firth(matrix, *counts, start=whole.coefficients, offset=offset)[0]
    except FitError:
        return []
    by_row = 0.0 if offset is None else offset[data.places]
    return [allowing_for_repeats(fit, matrix, data, by_row) if data.is_clustered else fit]


def pooled(fits: Sequence[LogisticFit], whole: LogisticFit) -> LogisticFit:
    """The mean coefficients, with Rubin's total covariance."""
    values = np.array([each.coefficients for each in fits])
    between = np.atleast_2d(np.cov(values, rowvar=False))
    total = np.mean([each.covariance for each in fits], axis=0) + (1 + 1 / len(fits)) * between
    return replace(whole, coefficients=values.mean(axis=0), covariance=total)


def coefficients_by_label(labels: Sequence[str], fits: Sequence[LogisticFit], level: float) -> dict[tuple[str, str], Sequence[Estimate]]:
    return {
        (label, "coefficient"): [Coefficient.of(each.coefficients[place], each.standard_errors[place], level) for each in fits]
        for place, label in enumerate(labels)
    }
