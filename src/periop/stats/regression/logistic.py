"""Logistic regression: weighted, penalised, and for one data set or many replicates of it at once."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import BoolArray, FloatArray
from periop.errors import ModelError
from periop.stats.regression import newton
from periop.stats.regression.newton import BinomialProblem, Convergence, Retune
from periop.stats.regression.products import SparsePairs, cross_products

_PILOT_FROM = 500_000  # rows times columns, above which a fit to a sample gives the starting point


class FitError(ModelError):
    """There is no estimate. ``reason`` completes "because ..."; ``columns`` are those at fault."""

    def __init__(self, reason: str, columns: tuple[int, ...] = ()) -> None:
        super().__init__("fit.no_estimate", "The model cannot be fitted, because {reason}.", reason=reason)
        self.reason = reason
        self.columns = columns


class CollinearityError(FitError):
    """Each of ``columns`` is a weighted sum of the columns before it."""


class SeparationError(FitError):
    """The likelihood has no maximum. The coefficients of ``columns`` would be infinite."""

    def __init__(self, columns: tuple[int, ...]) -> None:
        super().__init__("the outcome is predicted perfectly for some patients (separation)", columns)


@dataclass(frozen=True)
class LogisticFit:
    """A converged fit.

    ``deviance`` is minus twice the log likelihood of the patients, however they were grouped, without the
    penalty. ``information`` is X'WX, and ``covariance`` the inverse of that plus the penalty.
    """

    coefficients: FloatArray
    covariance: FloatArray
    information: FloatArray
    deviance: float

    @property
    def standard_errors(self) -> FloatArray:
        return np.sqrt(np.diag(self.covariance))


@dataclass(frozen=True)
class ReplicateFits:
    """A row per replicate. Where ``converged`` is false, the coefficients and deviance are NaN."""

    coefficients: FloatArray
    deviance: FloatArray
    converged: BoolArray
    separated: BoolArray


def fit_logistic(
    design: ArrayLike,
    events: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    penalty: FloatArray | None = None,
    start: ArrayLike | None = None,
    firth: bool = False,
    tolerance: float = newton.TOLERANCE,
    retune: Retune | None = None,
) -> LogisticFit:
    """Minimise the deviance plus b'Pb, where P is ``penalty``, or raise a `FitError` that says why not.

    Row i of ``design`` stands for ``patients[i]`` patients (one by default), of whom ``events[i]`` had the
    outcome. Counts may be fractions. No intercept is added. ``firth`` copes with separation.
    ``tolerance`` and ``retune`` are those of `newton.maximise`.
    """
    counts = _counts(design, events, patients, offset, penalty)
    first = _starting_point(counts, retune) if start is None else np.array(start, dtype=np.float64, ndmin=2)
    if firth:
        found = newton.maximise_firth(counts, first, tolerance)
    else:
        found = newton.maximise(counts, first, tolerance, retune)
    counts = replace(counts, penalty=found.penalty)
    information = found.information[0]
    if found.status[0] != Convergence.CONVERGED or _singular(information + counts.penalty):
        raise _diagnosis(counts, found)
    covariance = newton.inverse(information + counts.penalty)
    return LogisticFit(found.coefficients[0], covariance, information, float(found.deviance[0]))


def fit_replicates(
    design: ArrayLike,
    events: ArrayLike,
    patients: ArrayLike,
    *,
    offset: ArrayLike | None = None,
    penalty: FloatArray | None = None,
    start: ArrayLike | None = None,
    firth: bool = False,
    tolerance: float = newton.TOLERANCE,
    pairs: SparsePairs = None,
) -> ReplicateFits:
    """`fit_logistic` for each row of ``events`` and ``patients``, such as the counts of bootstrap samples.

    Pass the fit to the whole data as ``start``, and any `sparse_pairs` as ``pairs``. A replicate that cannot be
    fitted is marked, not raised.
    """
    counts = replace(_counts(design, events, patients, offset, penalty), pairs=pairs)
    first = _null_model(counts) if start is None else np.asarray(start, dtype=np.float64)
    first = np.broadcast_to(first, (len(counts.events), counts.design.shape[1]))
    return _marked((newton.maximise_firth if firth else newton.maximise)(counts, first, tolerance))


def fit_lines(predictors: FloatArray, events: FloatArray, patients: FloatArray) -> ReplicateFits:
    """The intercept and slope of the same outcomes on each row of ``predictors``, which are log odds."""
    shape = predictors.shape
    counts = newton.Lines(
        predictors.T, np.broadcast_to(events, shape), np.broadcast_to(patients, shape), None, np.zeros((2, 2))
    )
    return _marked(newton.maximise(counts, np.tile([0.0, 1.0], (len(predictors), 1)), 1e-3))


def _marked(found: newton.Solution) -> ReplicateFits:
    converged = (found.status == Convergence.CONVERGED) & ~_singular(found.information + found.penalty)
    return ReplicateFits(
        np.where(converged[:, None], found.coefficients, np.nan),
        np.where(converged, found.deviance, np.nan),
        converged,
        found.status == Convergence.SEPARATED,
    )


def dependent_columns(products: FloatArray) -> tuple[int, ...]:
    """The columns that add nothing to those before them, given X'X or X'WX."""
    left, _ = newton.unit_diagonal(products)
    if not _singular(left):
        return ()
    dependent, recipes = [], np.eye(len(left))
    for column, recipe in enumerate(recipes):
        # What is left of a column is judged beside the size of the multiples taken from it, which carry rounding.
        if left[column, column] < newton.SINGULAR * len(left) * (recipe @ recipe):
            dependent.append(column)
        else:
            shares = left[column + 1 :, column] / left[column, column]
            left[column + 1 :, column + 1 :] -= np.outer(shares, left[column, column + 1 :])
            recipes[column + 1 :, : column + 1] -= np.outer(shares, recipe[: column + 1])
    return tuple(dependent)


def _singular(information: FloatArray) -> BoolArray:
    scaled, _ = newton.unit_diagonal(information)
    try:
        np.linalg.cholesky(scaled - newton.SINGULAR * np.eye(scaled.shape[-1]))
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.eigvalsh(scaled)[..., 0] < newton.SINGULAR)
    return np.zeros(scaled.shape[:-2], dtype=np.bool_)


def _counts(
    design: ArrayLike,
    events: ArrayLike,
    patients: ArrayLike | None,
    offset: ArrayLike | None,
    penalty: FloatArray | None,
) -> BinomialProblem:
    matrix = np.asarray(design, dtype=np.float64)
    happened = np.atleast_2d(np.asarray(events, dtype=np.float64))
    total = np.ones(len(matrix)) if patients is None else np.asarray(patients, dtype=np.float64)
    shift = None if offset is None else np.asarray(offset, dtype=np.float64)
    if not total.any():
        raise FitError("there are no patients")
    if (
        not np.isfinite(np.dot(np.ones(len(matrix)), matrix)).all()
        or not np.isfinite(0 if shift is None else shift).all()
    ):
        raise FitError("a predictor is missing or infinite")
    columns = matrix.shape[1]
    penalty = np.zeros((columns, columns)) if penalty is None else penalty
    return BinomialProblem(matrix, happened, np.broadcast_to(total, happened.shape), shift, penalty)


def _null_model(counts: BinomialProblem) -> FloatArray:
    """Zeros, but for a first column of ones, which gets the overall log odds."""
    start = np.zeros((len(counts.events), counts.design.shape[1]))
    if (counts.design[:, 0] == 1).all():
        events, patients = counts.events.sum(axis=1), counts.patients.sum(axis=1)
        start[:, 0] = np.log((events + 0.5) / (patients - events + 0.5))
        if counts.offset is not None:
            start[:, 0] -= np.log(np.exp(counts.offset.clip(-30, 3)).mean())
    return start


def _starting_point(counts: BinomialProblem, retune: Retune | None) -> FloatArray:
    """On a large table, the fit to every row with a rare event and a weighted sample of the others."""
    if counts.design.size < _PILOT_FROM or len(counts.design) < 100 * counts.design.shape[1]:
        return _null_model(counts)
    has_event = counts.events[0] > 0
    weights = np.zeros(len(has_event))
    for rows in (np.flatnonzero(has_event), np.flatnonzero(~has_event)):
        stride = len(rows) // (len(has_event) // 12) + 1
        weights[rows[::stride]] = stride
    rows = np.flatnonzero(weights)
    pilot = replace(
        counts,
        design=counts.design[rows],
        events=counts.events[:, rows] * weights[rows],
        patients=counts.patients[:, rows] * weights[rows],
        offset=None if counts.offset is None else counts.offset[rows],
    )
    found = newton.maximise(pilot, _null_model(pilot), 0.3, retune)
    return found.coefficients if found.status[0] == Convergence.CONVERGED else _null_model(counts)


def _diagnosis(counts: BinomialProblem, found: newton.Solution) -> FitError:
    products = cross_products(counts.design, counts.patients)[0]
    if dependent := dependent_columns(products + counts.penalty):
        return CollinearityError("a predictor is constant, or is determined by the others", dependent)
    if found.status[0] != Convergence.SEPARATED:
        # With independent columns, the information vanishes only where risks have reached 0 or 1.
        if found.direction.any() and _singular(found.information[0] + counts.penalty):
            return SeparationError(tuple(range(counts.design.shape[1])))
        return FitError("the fit did not converge")
    direction = found.direction[0]
    moved = np.abs(counts.design @ direction) * (counts.patients[0] > 0)
    reach = np.abs(direction) * np.abs(counts.design).max(axis=0)
    columns = np.flatnonzero(reach > 1e-4 * moved.max())
    return SeparationError(tuple(columns.tolist()))
