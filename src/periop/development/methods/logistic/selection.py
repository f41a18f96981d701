"""Which of a logistic model's columns stay, and how far they shrink: screening, elimination and penalties."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.effects import (
    BandedEffect,
    DesignLayout,
    Indicators,
    MissingIndicator,
    SplineEffect,
)
from periop.development.methods.logistic.options import LogisticOptions
from periop.stats.fitting.elimination import eliminate, score_p
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import with_intercept_refitted
from periop.stats.regression import newton
from periop.stats.regression.logistic import LogisticFit, SeparationError, dependent_columns
from periop.stats.regression.penalties import (
    Shrinkage,
    fit_lasso,
    fit_ridge,
    heuristic_factor,
    null_deviance,
    scaled,
)
from periop.stats.regression.products import cross_products


@dataclass(frozen=True, eq=False)
class VariableSelection:
    """The ``columns`` that were kept and their fit; and what went, with its p-value where it had one."""

    columns: IntArray
    fit: LogisticFit
    separation: SeparationError | None
    collinear: IntArray
    screened: dict[str, float]
    eliminated: dict[str, float]
    shrinkage: Shrinkage | None = None

    @property
    def firth(self) -> bool:
        return self.separation is not None

    def for_all_rows(self, repeats: float) -> Self:
        """The same coefficients, as if the counts had not been `discounted`."""
        fit, shrinkage = self.fit, self.shrinkage
        fit = replace(
            fit,
            covariance=fit.covariance / repeats,
            information=fit.information * repeats,
            deviance=fit.deviance * repeats,
        )
        if shrinkage and shrinkage.kind == "ridge":
            shrinkage = replace(shrinkage, strength=shrinkage.strength * repeats)
        return replace(self, fit=fit, shrinkage=shrinkage)

    def coefficients(self, size: int) -> FloatArray:
        coefficients = np.zeros(size)
        coefficients[self.columns] = self.fit.coefficients
        return coefficients


def select(
    options: LogisticOptions,
    layout: DesignLayout,
    matrix: FloatArray,
    counts: BinomialCounts,
    whole: VariableSelection | None = None,
) -> VariableSelection:
    """A resample starts from the fit to the ``whole`` data, and need not be fitted to the last digit."""
    products = cross_products(matrix, counts.patients[None])[0]
    screened = _screened(options, layout, products, counts.events @ matrix)
    gone = [column for name in screened for column in layout.variables[name]]
    candidates = np.delete(np.arange(len(products)), gone)
    collinear = candidates[list(dependent_columns(products[np.ix_(candidates, candidates)]))]
    columns = np.setdiff1d(candidates, collinear)
    tolerance = newton.ROUGH if whole else newton.TOLERANCE
    start = whole.coefficients(len(products)) if whole else None
    eliminated: dict[str, float] = {}
    is_penalised = options.penalty in ("ridge", "lasso")
    if options.eliminate is not None or not is_penalised or len(columns) == 1:
        names, terms, needs = _terms(options, layout)
        found = eliminate(
            matrix if len(columns) == len(products) else matrix[:, columns],
            *counts,
            terms[columns],
            1.0 if options.eliminate is None else options.eliminate,
            needs,
            None if start is None else start[columns],
            tolerance,
        )
        columns, eliminated = columns[found.columns], {names[term]: p for term, p in found.dropped}
        if not is_penalised or len(columns) == 1:
            return VariableSelection(columns, found.fit, found.separation, collinear, screened, eliminated)
    tuning = (options.penalty_strength, None if start is None else start[columns], tolerance)
    if options.penalty == "ridge":
        shape = _ridge_shape(layout, matrix, counts.patients)[np.ix_(columns[1:], columns[1:])]
        fit, shrinkage = fit_ridge(matrix[:, columns], counts.events, counts.patients, shape, *tuning)
    else:
        fit, shrinkage = fit_lasso(matrix[:, columns], counts.events, counts.patients, *tuning)
    return VariableSelection(columns, fit, None, collinear, screened, eliminated, shrinkage)


def shrunk_uniformly(
    options: LogisticOptions,
    selection: VariableSelection,
    matrix: FloatArray,
    counts: BinomialCounts,
    repeats: float,
) -> VariableSelection:
    """With that penalty. Every candidate parameter counts, since selection spends those that it drops."""
    if options.penalty != "uniform":
        return selection
    if (factor := options.penalty_strength) is None:
        gain = null_deviance(counts.events.sum(), counts.patients.sum()) - selection.fit.deviance
        factor = heuristic_factor(gain / repeats, matrix.shape[1] - 1 - len(selection.collinear))
    fit = with_intercept_refitted(scaled(selection.fit, factor), matrix[:, selection.columns], counts)
    return replace(
        selection, fit=fit, shrinkage=Shrinkage("uniform", factor, factor * (len(fit.coefficients) - 1))
    )


def _screened(
    options: LogisticOptions, layout: DesignLayout, products: FloatArray, totals: FloatArray
) -> dict[str, float]:
    """The variables that fail on their own. Interactions and their parts are not screened."""
    if options.screen is None:
        return {}
    exempt = {name for pair in options.interactions for name in (*pair, ":".join(pair))}
    tests = {name: score_p(products, totals, columns) for name, columns in layout.variables.items()}
    return {name: p for name, p in tests.items() if p > options.screen and name not in exempt}


def _terms(
    options: LogisticOptions, layout: DesignLayout
) -> tuple[list[str], IntArray, list[tuple[int, int]]]:
    """What elimination may drop: the names, each column's place among them, and which needs which."""
    names = layout.labels if options.by_level else list(layout.variables)
    terms = np.full(len(layout.labels), -1)
    for variable, columns in enumerate(layout.variables.values()):
        terms[columns] = columns if options.by_level else variable
    for effect, span in zip(layout.effects, layout.spans, strict=True):
        if isinstance(effect, SplineEffect):
            terms[span] = terms[span.start]  # its columns mean nothing apart
    of = {name: set(terms[columns].tolist()) for name, columns in layout.variables.items()}
    needs = [
        (a, b) for pair in options.interactions for a in of[":".join(pair)] for b in of[pair[0]] | of[pair[1]]
    ]
    return names, terms, needs


def _ridge_shape(layout: DesignLayout, matrix: FloatArray, patients: FloatArray) -> FloatArray:
    """As in rms: a number is standardised, and levels shrink to their mean, whichever is the reference."""
    n = patients.sum()
    shape = np.diag(patients @ (matrix - patients @ matrix / n) ** 2 / (n - 1))
    for effect, span in zip(layout.effects, layout.spans, strict=True):
        if isinstance(effect, Indicators | BandedEffect | MissingIndicator):
            size = span.stop - span.start
            shape[span, span] = np.eye(size) - 1 / (size + 1)
    return shape
