"""Choosing terms: Wald and score tests, variance inflation, and backward elimination."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from periop.arrays import FloatArray, IntArray
from periop.stats.fitting.robust import fit_or_firth
from periop.stats.regression import newton
from periop.stats.regression.logistic import LogisticFit, SeparationError, dependent_columns


@dataclass(frozen=True)
class Elimination:
    """The columns that remain with their fit, and each term that went with its p-value, in order."""

    columns: IntArray
    fit: LogisticFit
    separation: SeparationError | None
    dropped: tuple[tuple[int, float], ...]


def chi_squared_p(statistic: float, df: float) -> float:
    return float(scipy.special.chdtrc(df, max(statistic, 0.0))) if df > 0 else 1.0


def wald_statistic(fit: LogisticFit, columns: IntArray) -> float:
    coefficients = fit.coefficients[columns]
    return float(coefficients @ newton.solve(fit.covariance[np.ix_(columns, columns)], coefficients))


def wald_p(fit: LogisticFit, columns: IntArray) -> float:
    """The test that all of ``columns`` have a coefficient of zero."""
    return chi_squared_p(wald_statistic(fit, columns), len(columns))


def score_p(products: FloatArray, totals: FloatArray, columns: IntArray) -> float:
    """The score test of ``columns`` on their own, which for a category is Pearson's chi-squared test.

    ``products`` is X'X and ``totals`` is X'y, for a design whose first column is ones.
    """
    chosen = np.append(0, columns)
    chosen = np.delete(chosen, list(dependent_columns(products[np.ix_(chosen, chosen)])))
    rate = totals[0] / products[0, 0]
    score = totals[chosen] - rate * products[0, chosen]
    statistic = score @ newton.solve(products[np.ix_(chosen, chosen)], score) / (rate * (1 - rate))
    return chi_squared_p(float(statistic), len(chosen) - 1)


def refused_in_order(covariance: FloatArray, limit: float) -> list[tuple[int, float]]:
    """Admit each column in turn, unless its variance inflation factor on those already admitted is above ``limit``.

    Returns the others with their factors. Of a test's latest, lowest and highest result this keeps the latest,
    which dropping the most inflated would lose, since it lies between the other two.
    """
    correlation, _ = newton.unit_diagonal(covariance)
    root, refused = np.zeros_like(correlation), []  # the admitted columns' Cholesky factor
    for column, related in enumerate(correlation):
        left = related - root[column] @ root.T
        if left[column] * limit < 1:
            refused.append((column, 1 / float(left[column]) if left[column] > newton.SINGULAR else np.inf))
        else:
            root[:, column] = left / np.sqrt(left[column])
    return refused


def eliminate(
    design: FloatArray,
    events: FloatArray,
    patients: FloatArray,
    terms: IntArray,
    threshold: float,
    needs: Sequence[tuple[int, int]] = (),
    start: FloatArray | None = None,
    tolerance: float = newton.TOLERANCE,
) -> Elimination:
    """Drop the term with the largest Wald p-value and refit, until none is above ``threshold``.

    ``terms`` numbers each column's term; a negative number is never dropped. Given (a, b) in ``needs``,
    b stays as long as a does, as a main effect stays with its interaction.
    """
    columns, separation = np.arange(len(terms)), None
    dropped: list[tuple[int, float]] = []
    while threshold < 1:
        fit, separation = fit_or_firth(design, events, patients, start, newton.ROUGH, known=separation)
        left, start = terms[columns], fit.coefficients
        p, worst = _weakest(fit, left, needs)
        if p <= threshold:
            break
        dropped.append((worst, p))
        going, staying = np.flatnonzero(left == worst), np.flatnonzero(left != worst)
        # Where the others would move to if the likelihood were quadratic: about one Newton step saved.
        shift = newton.solve(fit.covariance[np.ix_(going, going)], fit.coefficients[going])
        start = (fit.coefficients - fit.covariance[:, going] @ shift)[staying]
        separation = separation and _without(separation, going)
        design, columns = design.T[staying].T, columns[staying]
    fit, separation = fit_or_firth(design, events, patients, start, tolerance, known=separation)
    return Elimination(columns, fit, separation, tuple(dropped))


def _without(separation: SeparationError, going: IntArray) -> SeparationError | None:
    """The same separation once some columns have gone, unless it involved them."""
    if np.isin(separation.columns, going).any():
        return None
    columns = separation.columns - going.searchsorted(separation.columns)
    return SeparationError(tuple(columns.tolist()))


def _weakest(fit: LogisticFit, terms: IntArray, needs: Sequence[tuple[int, int]]) -> tuple[float, int]:
    """The largest p-value among the terms that may go, and its term."""
    alone = scipy.special.chdtrc(1, fit.coefficients**2 / np.diag(fit.covariance)).tolist()
    columns: dict[int, list[int]] = {}
    for column, term in enumerate(terms.tolist()):
        columns.setdefault(term, []).append(column)
    held = {needed for term, needed in needs if term in columns}
    tests = (
        (alone[own[0]] if len(own) == 1 else wald_p(fit, np.array(own)), term)
        for term, own in columns.items()
        if term >= 0 and term not in held
    )
    return max(tests, default=(0.0, 0))
