"""The logistic method's options, tidied and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from periop.development.design.preprocessing import MIN_RECORDS
from periop.errors import InputError
from periop.messages import Setting
from periop.options import check_between, check_choice, needs_too, several
from periop.stats.regression.penalties import Penalty
from periop.stats.regression.restricted_splines import DEFAULT_KNOTS

Splines = str | Sequence[str] | Mapping[str, float | Sequence[float] | None]
MOST_COLUMNS = 2000
_MOST_KNOTS = 20


@dataclass(frozen=True)
class LogisticOptions:
    """``screen`` and ``eliminate`` are p-values above which a variable goes; by default none does.

    ``by_level`` eliminates single levels, which join the reference, as ASA II did in SORT. A level with fewer
    rows than its variable has in ``pool`` joins the other rare ones. In codes, and in a category of more than
    ``most_levels`` levels, that is ``min_records`` unless ``pool`` says otherwise.

    ``splines`` names the numbers that get a restricted cubic spline, with five knots or as in ``{"age": 4}`` or
    ``{"age": [40, 60, 80]}``. ``penalty`` is ``uniform``, ``ridge`` or ``lasso``, and is tuned unless
    ``penalty_strength`` is given. ``random_intercept`` gives each ``unit`` an intercept of its own.
    """

    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    splines: Splines = ()
    penalty: Penalty = "none"
    penalty_strength: float | None = None
    interactions: Sequence[tuple[str, str]] = ()
    reference: Mapping[str, str] = field(default_factory=dict)
    pool: Mapping[str, int] = field(default_factory=dict)
    screen: float | None = None
    eliminate: float | None = None
    by_level: bool = False
    most_levels: int = 50
    min_records: int = MIN_RECORDS
    random_intercept: bool = False

    def __post_init__(self) -> None:
        # As with every option, one value may stand for a list of one.
        object.__setattr__(self, "cuts", _cuts_of(self.cuts))
        object.__setattr__(self, "splines", _knots_of(self.splines))
        object.__setattr__(self, "interactions", tuple(map(_pair_of, several(self.interactions))))
        check_between("screen", self.screen, 0.0, 1.0)
        check_between("eliminate", self.eliminate, 0.0, 1.0)
        check_between("most_levels", self.most_levels, 2, MOST_COLUMNS)
        check_between("min_records", self.min_records, 1, 100_000)
        for least in self.pool.values():
            check_between("pool", least, 1, 100_000)
        if self.by_level and self.eliminate is None:
            raise needs_too("logistic.by_level_alone", "by_level", "eliminate")
        check_choice("penalty", self.penalty, get_args(Penalty))
        check_between(
            "penalty_strength", self.penalty_strength, 1e-9, 1.0 if self.penalty == "uniform" else 1e9
        )
        if self.penalty_strength is not None and self.penalty == "none":
            raise needs_too("logistic.strength_alone", "penalty_strength", "penalty")

    @property
    def knots(self) -> dict[str, list[float]]:
        return _knots_of(self.splines)


def _pair_of(given: str | Sequence[str]) -> tuple[str, ...]:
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


def _cuts_of(given: Mapping[str, Sequence[float]]) -> dict[str, Sequence[float]]:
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


def _knots_of(given: Splines) -> dict[str, list[float]]:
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
