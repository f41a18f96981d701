"""The lowest and highest sum of terms that pairs of inputs tie together.

Such a sum is straight between knots, so its extremes are at knots, levels or "not measured". The unknown inputs are
eliminated one at a time, which is exact. Where that would need too large a table, its terms are split into sets that
are bounded apart: wider, and never too narrow. Dechter and Rish, J ACM 2003;50:107.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.models.model import Model
from periop.models.terms import LevelsTerm, MissingTerm, PairAxis, PairTerm, SplineTerm, Term
from periop.vocabulary.answers import Answers, Choices, Numbers

_MOST_CELLS = 30_000  # for each patient
_ROWS_AT_ONCE = 128
_ROUNDING = 1e-12

Tabular = PairTerm | LevelsTerm | SplineTerm | MissingTerm


class _Tried(NamedTuple):
    """Answers to one input, each a number or a level's position. The last axis is the patients."""

    values: FloatArray | IntArray
    missing: BoolArray


class _Factor(NamedTuple):
    """``table`` has an axis for the sum and its negative, one for each of ``names``, and one for the patients."""

    names: tuple[str, ...]
    table: FloatArray


def place_on(model: Model, side: PairAxis, answers: Answers) -> FloatArray:
    """Where exact answers lie along one side of a pair's table."""
    return _place(model, side, _Tried(_exact(answers), answers.missing))


def tied_by_pairs(terms: Sequence[Term]) -> tuple[list[Tabular], list[Term]]:
    """The pairs with those other terms on their inputs that `extremes` can take; and the rest."""
    paired = {factor.input for term in terms if term.kind == "pair" for factor in term.factors}
    tied: list[Tabular] = []
    rest: list[Term] = []
    for term in terms:
        if term.kind == "pair" or (_is_tabular(term) and term.input in paired):
            tied.append(term)
        else:
            rest.append(term)
    return tied, rest


def _is_tabular(term: Term) -> TypeGuard[LevelsTerm | SplineTerm | MissingTerm]:
    return term.is_joined_lines if term.kind == "spline" else term.kind in ("levels", "missing")


def extremes(
    model: Model,
    terms: Sequence[Tabular],
    answers: Mapping[str, Answers],
    perhaps_missing: Mapping[str, BoolArray],
) -> tuple[FloatArray, FloatArray]:
    """Each patient's bounds depend on their own answers alone."""
    knots: dict[str, set[float]] = {}
    for term in terms:
        for part in (term.rows, term.columns) if term.kind == "pair" else (term,):
            knots.setdefault(part.input, set()).update(getattr(part, "knots", ()))
    is_open = np.array([answers[name].inexact | perhaps_missing.get(name, False) for name in knots])
    low, high = np.empty((2, is_open.shape[1]))
    for rows, unknown in _alike(is_open, [*knots]):
        tried = {}
        for name, points in knots.items():
            given = answers[name].take(rows)
            if name in unknown:
                perhaps = perhaps_missing[name][rows] if name in perhaps_missing else None
                tried[name] = _telling(model, name, given, sorted(points), perhaps)
            else:
                tried[name] = _Tried(_exact(given)[None], given.missing[None])
        least, negated = _least([_factor(model, term, tried) for term in terms], unknown)
        margin = _ROUNDING * (least < -negated)
        low[rows], high[rows] = least - margin, margin - negated
    return low, high


def _alike(is_open: BoolArray, names: list[str]) -> Iterator[tuple[IntArray, list[str]]]:
    """Batches of patients for whom the same inputs are unknown."""
    order = np.lexsort(is_open)
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(is_open[:, order]).any(axis=0))):
        unknown = [name for name, each in zip(names, is_open[:, rows[0]], strict=True) if each]
        step = _ROWS_AT_ONCE * (32 if len(unknown) < 2 else 1)
        for start in range(0, len(rows), step):
            yield rows[start : start + step], unknown


def _exact(answers: Answers) -> FloatArray | IntArray:
    return answers.codes if isinstance(answers, Choices) else answers.low


def _telling(
    model: Model, name: str, given: Answers, knots: list[float], perhaps: BoolArray | None
) -> _Tried:
    """The answers at which a sum can be extreme. One that a patient cannot have is replaced by one that they can."""
    values: FloatArray | IntArray
    if isinstance(given, Numbers):
        values = np.clip(np.array(knots)[:, None], given.low, given.high)
    else:
        values = np.array([given.pin(level).codes for level in range(len(model.levels_of(name)))])
    missing = np.broadcast_to(given.missing, values.shape)
    if name not in model.fills:
        return _Tried(values, missing)
    fill = model.fills[name].value
    filled = model.levels_of(name).index(fill) if isinstance(fill, str) else fill
    perhaps = np.zeros_like(given.missing) if perhaps is None else perhaps
    return _Tried(
        np.vstack([values, np.where(perhaps, filled, values[0])]),
        np.vstack([missing, given.missing | perhaps]),
    )


def _value(model: Model, term: LevelsTerm | SplineTerm | MissingTerm, tried: _Tried) -> FloatArray:
    if term.kind == "missing":
        return np.where(tried.missing, term.coefficient, 0.0)
    if term.kind == "levels":
        return term.table(model.levels_of(term.input))[tried.values.astype(np.intp, copy=False)]
    return term.at(tried.values.astype(np.float64, copy=False))


def _place(model: Model, side: PairAxis, tried: _Tried) -> FloatArray:
    place = _value(model, side.position, tried)
    return np.where(tried.missing, side.size - 1, place) if side.missing else place


def _factor(model: Model, term: Tabular, tried: Mapping[str, _Tried]) -> _Factor:
    if term.kind == "pair":
        first, second = (_place(model, side, tried[side.input]) for side in (term.rows, term.columns))
        names, table = [term.rows.input, term.columns.input], term.at(first[:, None], second[None])
    else:
        names, table = [term.input], _value(model, term, tried[term.input])
    sizes = {name: size for name, size in zip(names, table.shape, strict=False) if size > 1}
    return _Factor(tuple(sizes), np.stack([table, -table]).reshape(2, *sizes.values(), -1))


def _least(factors: list[_Factor], unknown: list[str]) -> FloatArray:
    sizes = {
        name: size for each in factors for name, size in zip(each.names, each.table.shape[1:], strict=False)
    }

    def cells(among: list[_Factor]) -> int:
        return math.prod(sizes[name] for name in {name for each in among for name in each.names})

    left = [name for name in unknown if name in sizes]
    while left:
        holding = {name: [each for each in factors if name in each.names] for name in left}
        name = min(left, key=lambda name: cells(holding[name]))
        left.remove(name)
        sets: list[list[_Factor]] = []
        for factor in sorted(holding[name], key=lambda each: -np.size(each.table)):
            home = next((each for each in sets if cells([*each, factor]) <= _MOST_CELLS), None)
            sets.append([factor]) if home is None else home.append(factor)
        factors = [each for each in factors if name not in each.names] + _eliminated(name, sets)
    return np.asarray(sum(each.table for each in factors))


def _eliminated(name: str, sets: list[list[_Factor]]) -> list[_Factor]:
    """Each set's least over ``name``. They first share out what each answer costs, so that they tend to agree on it.

    Ihler and others, Proc 28th Conf Uncertain Artif Intell 2012.
    """
    sums = [_sum(each, name) for each in sets]
    if len(sums) > 1:
        costs = [each.table.min(axis=tuple(range(2, each.table.ndim - 1)), keepdims=True) for each in sums]
        mean = sum(cost.reshape(2, cost.shape[1], -1) for cost in costs) / len(costs)
        sums = [
            _Factor(each.names, each.table + (np.reshape(mean, cost.shape) - cost))
            for each, cost in zip(sums, costs, strict=True)
        ]
    return [_Factor(each.names[1:], each.table.min(axis=1)) for each in sums]


def _sum(factors: list[_Factor], first: str) -> _Factor:
    names = tuple(dict.fromkeys([first, *(name for each in factors for name in each.names)]))
    total = np.zeros(())
    for own, table in reversed(factors):
        order = [1 + own.index(name) for name in names if name in own]
        absent = tuple(1 + at for at, name in enumerate(names) if name not in own)
        total = total + np.expand_dims(table.transpose(0, *order, -1), absent)
    return _Factor(names, total)
