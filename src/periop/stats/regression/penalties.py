"""Logistic regression that is shrunk: uniformly, by a ridge penalty, or by the lasso.

The first column of a design is the intercept's, which is never penalised. A strength that is not given is chosen by
the corrected AIC, on the quadratic approximation of each Newton step, so a fit costs about as much as a plain one.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from periop.arrays import FloatArray
from periop.stats.regression import newton
from periop.stats.regression.logistic import FitError, LogisticFit, fit_logistic

Penalty = Literal["none", "uniform", "ridge", "lasso"]

_RIDGE_STRENGTHS = np.logspace(-2, 7, 451)
_LEAST_LASSO = 1e-3  # of the strength that removes every column
_TUNED_STEPS, _MOST_STEPS = 12, 100


@dataclass(frozen=True)
class Shrinkage:
    """``strength`` is the uniform factor, rms's ridge penalty or glmnet's lambda. ``df`` is the effective one."""

    kind: Penalty
    strength: float
    df: float


def null_deviance(events: float, patients: float) -> float:
    rate = events / patients
    return float(-2 * (events * np.log(rate) + (patients - events) * np.log1p(-rate)))


def heuristic_factor(chi_squared: float, df: int) -> float:
    """Van Houwelingen and le Cessie, Stat Med 1990;9:1303."""
    return max(1 - df / chi_squared, 0.0) if chi_squared > 0 else 0.0


def scaled(fit: LogisticFit, factor: float) -> LogisticFit:
    """The slopes times ``factor``, turned about the patients' weighted mean."""
    turn = np.eye(len(fit.coefficients)) * factor
    turn[0] = (1 - factor) * fit.information[0] / fit.information[0, 0]
    turn[0, 0] = 1
    return replace(fit, coefficients=turn @ fit.coefficients, covariance=turn @ fit.covariance @ turn.T)


def _aic(gain: FloatArray, df: FloatArray, patients: float) -> FloatArray:
    """Hurvich and Tsai's corrected AIC, as ``rms::pentrace`` has it. Higher is better."""
    return np.asarray(gain - 2 * df * patients / np.maximum(patients - df - 1, 1e-9))


def _working(
    coefficients: FloatArray, score: FloatArray, information: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """X'WX and X'Wz of the working model, for the slopes alone."""
    target, centre = information @ coefficients + score, information[0, 1:] / information[0, 0]
    return information[1:, 1:] - np.outer(centre, information[0, 1:]), target[1:] - centre * target[0]


def fit_ridge(
    design: FloatArray,
    events: FloatArray,
    patients: FloatArray,
    shape: FloatArray,
    strength: float | None = None,
    start: FloatArray | None = None,
    tolerance: float = newton.TOLERANCE,
) -> tuple[LogisticFit, Shrinkage]:
    """Minimise the deviance plus ``strength`` times b'Sb, where S is the ``shape`` of the penalty on the slopes."""
    whiten, unit, chosen = np.linalg.inv(np.linalg.cholesky(shape)), np.pad(shape, (1, 0)), strength or 1.0

    def retune(*state: FloatArray) -> FloatArray:
        nonlocal chosen
        products, target = _working(*state)
        sizes, directions = np.linalg.eigh(whiten @ products @ whiten.T)
        sizes, along = sizes.clip(0), directions.T @ (whiten @ target)
        damped = 1 / (sizes + _RIDGE_STRENGTHS[:, None])
        gain = (damped * (2 - sizes * damped)) @ along**2
        chosen = float(_RIDGE_STRENGTHS[_aic(gain, damped @ sizes, patients.sum()).argmax()])
        return chosen * unit

    fit = fit_logistic(
        design,
        events,
        patients,
        penalty=chosen * unit,
        start=start,
        tolerance=tolerance,
        retune=None if strength else retune,
    )
    return fit, Shrinkage("ridge", chosen, float((fit.covariance * fit.information).sum()) - 1)


def fit_lasso(
    design: FloatArray,
    events: FloatArray,
    patients: FloatArray,
    strength: float | None = None,
    start: FloatArray | None = None,
    tolerance: float = newton.TOLERANCE,
) -> tuple[LogisticFit, Shrinkage]:
    """Minimise half the mean deviance plus ``strength`` times the standardised slopes' sizes, as glmnet does.

    The fit has no covariance. Its degrees of freedom are its slopes that are not zero: Zou, Hastie and Tibshirani,
    Ann Stat 2007;35:2173.
    """
    n, size = float(patients.sum()), design.shape[1]
    centred = design[:, 1:] - patients @ design[:, 1:] / n
    spread = np.sqrt(patients @ centred**2 / n)
    least = _LEAST_LASSO * float(np.abs(events @ centred / spread).max()) / n
    problem = newton.BinomialProblem(design, events[None], patients[None], None, np.zeros((size, size)))

    def measure(at: FloatArray) -> newton.Likelihood:
        return newton.Likelihood(*(part[0] for part in newton.likelihood(problem, at[None])))

    def objective(at: FloatArray, found: newton.Likelihood) -> float:
        return float(found.deviance + 2 * n * chosen * (np.abs(at[1:]) @ spread))

    null = np.append(np.log(events.sum() / (n - events.sum())), np.zeros(size - 1))
    coefficients, chosen, tuning = null if start is None else start, strength or least, strength is None
    found = measure(coefficients)
    for steps in range(_MOST_STEPS):
        products, target = _working(coefficients, found.score, found.information)
        products, target = products / np.outer(spread, spread) / n, target / spread / n
        slopes = None if tuning else _with_same_signs(products, target, np.sign(coefficients[1:]), chosen)
        if slopes is None:
            slopes, chosen = _lasso_step(products, target, n, least if tuning else chosen, tune=tuning)
        step = np.append(0, slopes / spread - coefficients[1:])
        step[0] = (found.score[0] - found.information[0] @ step) / found.information[0, 0]
        change, before = np.abs(design @ step).max(), objective(coefficients, found)
        if change < tolerance:
            fit = LogisticFit(
                coefficients + step, np.full((size, size), np.nan), found.information, found.deviance.item()
            )
            return fit, Shrinkage("lasso", chosen, float(np.count_nonzero(slopes)))
        tuning &= change > 0.1 and steps < _TUNED_STEPS
        step *= min(1, 8 / change)
        while objective(coefficients + step, found := measure(coefficients + step)) > before * (1 + 1e-10):
            step /= 2
        coefficients = coefficients + step
    raise FitError("the lasso did not converge")


def _with_same_signs(
    products: FloatArray, target: FloatArray, signs: FloatArray, strength: float
) -> FloatArray | None:
    """The working model's slopes, if none has to enter, leave or change sign. That saves tracing the path."""
    active, slopes = signs != 0, np.zeros(len(signs))
    slopes[active] = newton.solve(products[np.ix_(active, active)], (target - strength * signs)[active])
    is_optimal = (np.sign(slopes) == signs).all() and (
        np.abs(target - products @ slopes)[~active] <= strength
    ).all()
    return slopes if is_optimal else None


def _lasso_step(
    products: FloatArray, target: FloatArray, n: float, weakest: float, *, tune: bool
) -> tuple[FloatArray, float]:
    """The working model's slopes at the ``weakest`` penalty, or at the best one on the path down to it."""
    from sklearn.linear_model import lars_path_gram

    # scikit-learn's tolerances are absolute, so the problem is posed with a penalty of 1 at the end.
    scale = max(weakest, 1e-12)
    strengths, _, path = lars_path_gram(
        target / scale,
        products + 1e-10 * np.eye(len(target)),
        n_samples=1,
        alpha_min=1.0,
        method="lasso",
        max_iter=8 * len(target),
    )
    path = path * scale
    if not tune:
        return path[:, -1], weakest
    gain = n * (2 * target @ path - (path * (products @ path)).sum(axis=0))
    best = int(_aic(gain, np.count_nonzero(path, axis=0), n).argmax())
    # A little short of the point at which the next column enters, so that it stays out as the fit settles.
    near = 0.98 * strengths[best] + 0.02 * strengths[best - 1] if best else 1.02 * strengths[0]
    slopes = 0.98 * path[:, best] + 0.02 * path[:, max(best - 1, 0)]
    return slopes, float(max(near, 1.0) * scale)
