"""A formula's terms taken apart into coefficients that can be refitted, and put together again."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from periop.development.methods.update.ladders import Ladder
from periop.errors import listed
from periop.models.model import Model
from periop.models.terms import (
    BandsTerm,
    LevelsTerm,
    MissingTerm,
    NumberTerm,
    PairTerm,
    ProductTerm,
    RiskTerm,
    ScoreTerm,
    SplineTerm,
    Term,
)
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called

_MOST_VALUES = 20  # a table with more, such as an encoding, is refitted as a whole


class FreeCoefficient(NamedTuple):
    """``unit`` is the term with this coefficient at 1 and its others at 0."""

    label: str
    coefficient: float
    unit: Term


def free_coefficients(terms: Sequence[Term]) -> Iterator[FreeCoefficient]:
    """Levels that share a value go on sharing one. A spline or a product has one coefficient, which scales it."""
    taken = {"intercept"}
    for term in terms:
        labelled = _coefficients(term)
        for index, (label, coefficient) in enumerate(labelled):
            while label in taken:
                label += "'"
            taken.add(label)
            yield FreeCoefficient(
                label, coefficient, _with(term, [float(i == index) for i in range(len(labelled))])
            )


def ladders_of(terms: Sequence[Term], model: Model) -> Iterator[Ladder]:
    """Each table among the terms. Columns count from 1, in the order of `free_coefficients`."""
    start = 1
    for term in terms:
        values = [value for _, value in _coefficients(term)]
        if isinstance(term, LevelsTerm | BandsTerm) and 0 < len(_table(term)) <= _MOST_VALUES:
            in_turn, is_scale = _in_turn(term, model)
            column_of = {0.0: 0} | {value: start + index for index, value in enumerate(values)}
            rising, steps = tuple(sorted(set(in_turn))), np.diff(in_turn)
            ordered = is_scale and bool((steps >= 0).all() or (steps <= 0).all())
            yield Ladder(tuple(column_of[value] for value in rising), rising, ordered)
        start += len(values)


def _in_turn(term: LevelsTerm | BandsTerm, model: Model) -> tuple[list[float], bool]:
    """The value of each level or band that the model allows, and whether they make a scale of three or more."""
    if isinstance(term, BandsTerm):
        return list(term.values), len(term.values) > 2
    shared, barred = shared_input_called(term.input), model.levels_barred(term.input)
    values = [term.values.get(level, 0.0) for level in model.levels_of(term.input) if level not in barred]
    return values, len(values) > 2 and shared is not None and shared.name in ORDERED_INPUTS


def reassembled(terms: Sequence[Term], coefficients: Sequence[float]) -> tuple[Term, ...]:
    """The terms with new coefficients, given in the order of `free_coefficients`."""
    supply = iter(coefficients)
    return tuple(_with(term, [next(supply) for _ in _coefficients(term)]) for term in terms)


def _table(term: LevelsTerm | BandsTerm) -> dict[float, list[str]]:
    """The levels or bands that have each value other than 0."""
    if isinstance(term, LevelsTerm):
        pairs = list(term.values.items())
    else:
        edges = [f"{edge:g}" for edge in term.edges] or ["inf"]
        bands = [f"<{edges[0]}", *(f"{low} to {high}" for low, high in pairwise(edges)), f"{edges[-1]}+"]
        pairs = list(zip(bands, term.values, strict=False))
    table: dict[float, list[str]] = {}
    for name, value in pairs:
        if value:
            table.setdefault(value, []).append(name)
    return table


def _coefficients(term: Term) -> list[tuple[str, float]]:
    match term:
        case LevelsTerm() | BandsTerm() if len(table := _table(term)) <= _MOST_VALUES:
            return [(f"{term.input}={listed(names, 3)}", value) for value, names in table.items()]
        case NumberTerm():
            name = term.input if term.transform == "none" else f"{term.transform}({term.input})"
            return [
                (f"{name}^{i + 1}" if i else name, value)
                for i, value in enumerate(term.coefficients)
                if value
            ]
        case MissingTerm():
            return [(f"{term.input}=missing", term.coefficient)]
        case ScoreTerm():
            return [(term.score, term.coefficient)]
        case RiskTerm():
            return [(f"risk of {term.outcome}", term.coefficient)]
        case PairTerm():
            return [(f"{term.rows.input}:{term.columns.input} (multiple)", 1.0)]
        case ProductTerm():
            return [(f"{':'.join(factor.input for factor in term.factors)} (multiple)", 1.0)]
    return [(f"{term.input} (multiple)", 1.0)]


def _with(term: Term, new: Sequence[float]) -> Term:
    changes: dict[str, object]
    match term:
        case LevelsTerm() | BandsTerm():
            table = _table(term)
            values = new if len(table) <= _MOST_VALUES else [value * new[0] for value in table]
            becomes = {0.0: 0.0, **dict(zip(table, values, strict=True))}
            if isinstance(term, LevelsTerm):
                changes = {"values": {level: becomes[value] for level, value in term.values.items()}}
            else:
                changes = {"values": tuple(becomes[value] for value in term.values)}
        case NumberTerm():
            supply = iter(new)
            changes = {"coefficients": tuple(next(supply) if value else 0.0 for value in term.coefficients)}
        case SplineTerm():
            changes = {"pieces": tuple(tuple(value * new[0] for value in piece) for piece in term.pieces)}
        case PairTerm():
            changes = {"values": tuple(tuple(value * new[0] for value in row) for row in term.values)}
        case ProductTerm(factors=(first, *others)):
            changes = {
                "factors": (_with(first, [value * new[0] for _, value in _coefficients(first)]), *others)
            }
        case _:
            changes = {"coefficient": new[0]}
    return term.model_copy(update={**changes, "typical": None})
