"""Checks on the arrays that the public statistics take. Nothing is dropped or guessed."""

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import BoolArray, FloatArray
from periop.errors import InputError
from periop.options import per_cent_hint


def as_outcome(outcome: ArrayLike) -> BoolArray:
    """Outcomes as booleans. Only 0, 1, False and True are accepted."""
    values = np.asarray(outcome)
    _check_shape(values, "outcome")
    _check_unmasked(outcome, "outcome")
    if values.dtype == np.bool_:
        return values
    if values.dtype.kind not in "iu":
        values = _as_numbers(values, "outcome")
    event: BoolArray = values == 1
    _refuse(values, ~event & (values != 0), "outcome", "each must be 0 or 1, with none missing")
    return event


def as_score(score: ArrayLike, n: int, name: str = "score") -> FloatArray:
    """``n`` finite numbers, on any scale on which higher means riskier."""
    values = _as_column(score, n, name)
    _refuse(values, ~np.isfinite(values), name, "each must be a finite number, with none missing")
    return values


def as_risk(risk: ArrayLike, n: int, name: str = "risk") -> FloatArray:
    """``n`` probabilities."""
    values = _as_column(risk, n, name)
    if not (values.min() >= 0 and values.max() <= 1):
        rule = "each must be from 0 to 1, with none missing. Divide per cent by 100"
        _refuse(values, ~((values >= 0) & (values <= 1)), name, rule)
    return values


def as_thresholds(thresholds: ArrayLike, name: str = "threshold") -> FloatArray:
    """Risks strictly between 0 and 1, in the order given."""
    values = _as_numbers(thresholds, name).ravel()
    for value in values[~((values > 0) & (values < 1))]:
        raise InputError(
            "stats.threshold",
            "A {field} must be a risk above 0 and below 1, not {value:g}.{hint}",
            value=value,
            hint=per_cent_hint(value),
            field=name,
        )
    return values


def _as_column(given: ArrayLike, n: int, name: str) -> FloatArray:
    _check_unmasked(given, name)
    values = _as_numbers(given, name)
    _check_shape(values, name)
    if len(values) != n:
        raise InputError(
            "stats.lengths_differ",
            "There are {n:,} outcomes but {length:,} values of {field}.",
            n=n,
            length=len(values),
            field=name,
        )
    return values


def _as_numbers(given: ArrayLike, name: str) -> FloatArray:
    try:
        return np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            "stats.not_numbers", "{field} must hold only numbers: {why}.", why=str(error), field=name
        ) from None


def _check_shape(values: np.ndarray, name: str) -> None:
    if values.ndim != 1 or not values.size:
        raise InputError(
            "stats.shape",
            "{field} must hold one value for each patient, but its shape is {shape}.",
            shape=values.shape,
            field=name,
        )


def _check_unmasked(given: ArrayLike, name: str) -> None:
    # NumPy would silently use whatever lies under the mask.
    if hasattr(given, "mask") and np.ma.is_masked(given):
        raise InputError(
            "stats.masked", "{field} has masked values.", "Leave those patients out first.", field=name
        )


def _refuse(values: np.ndarray, wrong: BoolArray, name: str, rule: str) -> None:
    if wrong.any():
        first = int(wrong.argmax())
        raise InputError(
            "stats.bad_values",
            "{field}, {wrong:,} of {n:,} values (first: index {index}, value {value:g}): {rule}.",
            wrong=int(wrong.sum()),
            n=len(values),
            index=first,
            value=values[first],
            rule=rule,
            field=name,
        )
