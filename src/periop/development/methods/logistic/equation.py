"""A logistic model written out, so that a reader can work out a risk from the report alone."""

from collections.abc import Iterator

import numpy as np

from periop.development.design.dataset import MISSING
from periop.development.design.effects import (
    BandedEffect,
    Effect,
    Indicators,
    Interaction,
    MissingIndicator,
    SplineEffect,
)
from periop.development.design.preprocessing import MeanImputation
from periop.development.methods.logistic.method import RegressionFit
from periop.stats.regression.restricted_splines import cube_weights


def equation(fit: RegressionFit) -> str:
    lines = ["risk = 1 / (1 + exp(-L))", "", f"L = {fit.coefficients[0]:.7g}"]
    for effect, span in fit.used:
        pairs = zip(fit.coefficients[span], _factors(effect), strict=True)
        lines += [f"    {_signed(value)} × {factor}" for value, factor in pairs if value]
    notes = dict.fromkeys(note for effect, _ in fit.used for part in effect.parts for note in _notes(part))
    return "\n".join([*lines, "", "[...] is 1 if it is true, and otherwise 0.", *notes])


def _signed(value: float, figures: int = 7) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{figures}g}"


def _factors(effect: Effect) -> list[str]:
    if isinstance(effect, Interaction):
        return [f"{a} × {b}" for a in _factors(effect.first) for b in _factors(effect.second)]
    if isinstance(effect, Indicators | BandedEffect | MissingIndicator):
        levels = (label.removeprefix(effect.name)[1:] or "yes" for label in effect.labels)
        return [f"[{effect.name} is {level}]" for level in levels]
    first, *curves = effect.labels
    centre = getattr(effect, "centre", 0)
    return [f"({first} {_signed(-centre, 15)})" if centre else first, *curves]


def _notes(effect: Effect) -> Iterator[str]:
    name, learnt = effect.name, effect.preprocessor
    if isinstance(learnt, MeanImputation):
        if learnt.question.unit:
            yield f"{name} is in {learnt.question.unit}."
        yield f"If {name} is {MISSING}, put {learnt.mean:.{15 if getattr(effect, 'centre', 0) else 7}g} for it."
    if isinstance(effect, SplineEffect):
        for label, weights in zip(effect.labels[1:], cube_weights(effect.knots), strict=True):
            cubes = (
                f"{_signed(weight, 10)} × max({name} {_signed(-knot, 15 if effect.centre else 10)}, 0)³"
                for weight, knot in zip(weights, effect.knots, strict=True)
                if weight
            )
            yield f"{label} = " + "\n    ".join(cubes).removeprefix("+ ")
    elif isinstance(effect, BandedEffect):
        yield f"The reference for {name} is under {effect.edges[0]:.15g}."
    elif isinstance(effect, Indicators):
        unlisted = np.flatnonzero(~effect.table.any(axis=0))
        yield f"The reference for {name} is {' or '.join(effect.preprocessor.names[i] for i in unlisted)}."
        if effect.preprocessor.hierarchy:
            yield f"A rare or new {name} counts as its nearest ancestor. The model file lists each one's value."
