"""Net reclassification. Pencina and others, Stat Med 2008;27:157 and 2011;30:11."""

from dataclasses import dataclass, field
from math import hypot, sqrt

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import FloatArray, IntArray
from periop.stats.checks import as_outcome, as_risk, as_thresholds
from periop.stats.estimate import Difference, check_level
from periop.stats.performance.discrimination import one_sided
from periop.stats.tally import at_least


@dataclass(frozen=True, eq=False)
class Moves:
    """How many patients with one outcome moved each way, and the net share that moved the right way.

    With categories, ``table[i, j]`` counts those who went from category i to category j.
    """

    up: int
    down: int
    unchanged: int
    net: Difference
    table: IntArray | None = None


@dataclass(frozen=True)
class Reclassification(Difference):
    """The net reclassification improvement, from -2 to 2, and its two parts."""

    events: Moves | None = field(default=None, kw_only=True)
    non_events: Moves | None = field(default=None, kw_only=True)


def net_reclassification(
    outcome: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    thresholds: ArrayLike | None = None,
    *,
    level: float = 0.95,
) -> Reclassification:
    """The net share of events whom risk ``b`` puts higher than ``a`` does, plus that of non-events put lower.

    Without ``thresholds`` any change is a move, as in ``Hmisc::improveProb``. With them, only a change of
    category is; a risk equal to a threshold is in the category above.
    """
    check_level(level)
    event = as_outcome(outcome)
    before, after = as_risk(a, len(event), "a"), as_risk(b, len(event), "b")
    cut_offs = None if thresholds is None else np.unique(as_thresholds(thresholds))
    if obstacle := one_sided(int(event.sum()), int((~event).sum())):
        return Reclassification.not_estimable(obstacle)
    of_events = _table(before[event], after[event], cut_offs)
    of_others = _table(before, after, cut_offs) - of_events
    events, events_error = _moves(of_events, 1, level, is_shown=cut_offs is not None)
    non_events, non_events_error = _moves(of_others, -1, level, is_shown=cut_offs is not None)
    assert events.net.estimate is not None
    assert non_events.net.estimate is not None
    total = Difference.z_test(
        events.net.estimate + non_events.net.estimate, hypot(events_error, non_events_error), level, (-2, 2)
    )
    return Reclassification(**vars(total), events=events, non_events=non_events)


def risk_category(risk: FloatArray, thresholds: ArrayLike) -> IntArray:
    """How many of the rising ``thresholds`` each risk reaches."""
    cut_offs = at_least(thresholds)
    if len(cut_offs) > 10:
        return np.searchsorted(cut_offs, risk, side="right")
    return sum(((risk >= each).view(np.int8) for each in cut_offs), np.zeros(len(risk), np.int8)).astype(
        np.intp
    )


def _table(before: FloatArray, after: FloatArray, cut_offs: FloatArray | None) -> IntArray:
    """Patients by their category before and after. With no ``cut_offs``, any move is off the diagonal."""
    if cut_offs is None:
        up, down = np.count_nonzero(after > before), np.count_nonzero(after < before)
        return np.array([[len(before) - up - down, up], [down, 0]])
    size, cells = len(cut_offs) + 1, risk_category(before, cut_offs)
    cells *= size
    cells += risk_category(after, cut_offs)
    return np.bincount(cells, minlength=size**2).reshape(size, size)


def _moves(table: IntArray, right_way: int, level: float, *, is_shown: bool) -> tuple[Moves, float]:
    """The moves, and the standard error of their net share."""
    n, up, down = int(table.sum()), int(np.triu(table, 1).sum()), int(np.tril(table, -1).sum())
    error = sqrt((n * (up + down) - (up - down) ** 2) / n**3)
    net = Difference.z_test(right_way * (up - down) / n, error, level, within=(-1, 1))
    return Moves(up, down, n - up - down, net, table if is_shown else None), error
