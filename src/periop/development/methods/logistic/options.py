"""The logistic method's options, tidied and checked."""

from collections.abc import Mapping, Sequence

import numpy as np

from periop.errors import InputError
from periop.messages import Setting
from periop.options import several
from periop.stats.regression.restricted_splines import DEFAULT_KNOTS

Splines = str | Sequence[str] | Mapping[str, float | Sequence[float] | None]
_MOST_KNOTS = 20


def pair_of(given: str | Sequence[str]) -> tuple[str, ...]:
    """``("a", "b")``, which may be written ``a:b``."""
    pair = tuple(map(str.strip, given.split(":") if isinstance(given, str) else given))
    if len(pair) != 2:
        raise InputError(
            "logistic.not_a_pair",
            '"{value}" is not two predictors joined by a colon, as in {example}.',
            value=given,
            example=Setting("interactions", "cancer:urgency"),
            field="interactions",
        )
    if pair[0] == pair[1]:
        raise InputError(
            "logistic.self_interaction",
            "An interaction needs two different predictors.",
            field="interactions",
        )
    return pair


def _are_rising(numbers: Sequence[float]) -> bool:
    return bool(len(numbers) and np.isfinite(numbers).all() and (np.diff(numbers) > 0).all())


def cuts_of(given: Mapping[str, Sequence[float]]) -> dict[str, Sequence[float]]:
    cuts: dict[str, Sequence[float]] = {name: several(edges) for name, edges in given.items()}
    for name, edges in cuts.items():
        if not _are_rising(edges):
            raise InputError(
                "logistic.cuts_not_rising",
                "The cut points of {column} must be rising numbers, such as 65,80.",
                column=name,
                field="cuts",
            )
    return cuts


def knots_of(given: Splines) -> dict[str, list[float]]:
    """For each spline, either its number of knots alone, or the knots."""
    named = given if isinstance(given, Mapping) else dict.fromkeys(several(given))
    splines = {
        name: np.ravel(DEFAULT_KNOTS if each is None else each).tolist() for name, each in named.items()
    }
    for name, knots in splines.items():
        count = knots[0] if len(knots) == 1 else len(knots)
        if count not in range(3, _MOST_KNOTS + 1) or not _are_rising(knots):
            raise InputError(
                "logistic.bad_knots",
                "The spline of {column} needs from 3 to {most} knots: give their number, such as 4, or their rising "
                "positions, such as 40,60,80.",
                column=name,
                most=_MOST_KNOTS,
                field="splines",
            )
    return splines
