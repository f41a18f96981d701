"""A GAM's columns. None depends on the outcome, so a panel makes them once for all of its outcomes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import Dataset
from periop.development.methods.base import check_size
from periop.development.methods.gam.axes import Axis, CategoryAxis, NumberAxis, Places
from periop.stats.fitting.elimination import refused_in_order
from periop.stats.fitting.mixed import Columns, information_of
from periop.stats.fitting.random_effects import RandomEffect
from periop.stats.fitting.shrinkage import Expectation

MAIN = Expectation(absent=0.3, typical=0.25, weight=4)
GAP = Expectation(absent=0.5, typical=0.25, weight=4)
CURVE = Expectation(absent=0.3, typical=0.12, weight=4)
PAIR = Expectation(absent=0.7, typical=0.05, weight=5)

MOST_COLUMNS = 4000
_MOST_LEVEL_COLUMNS = 24  # a larger category is fitted with no columns, and can be in no pair


class ColumnGroup(NamedTuple):
    """Columns that share a variance: a table's rows at one predictor's points, or the products of two tables'."""

    kind: Expectation
    names: tuple[str, ...]
    tables: tuple[FloatArray, ...]

    @property
    def size(self) -> int:
        return prod(map(len, self.tables))


class Grouped(NamedTuple):
    """A category that is fitted as a `RandomEffect`, with the level that stands for each of its points."""

    effect: RandomEffect
    levels: IntArray


@dataclass(frozen=True, eq=False)
class GamDesign:
    """``shares`` says how the patients fall on each axis. The curves come last among the ``groups``.

    ``inflated`` has the variance inflation factor of each predictor that was screened out.
    """

    axes: Mapping[str, Axis]
    places: Mapping[str, Places]
    shares: Mapping[str, FloatArray]
    groups: Sequence[ColumnGroup]
    columns: Columns
    random: Mapping[str, Grouped]
    inflated: dict[str, float]

    @classmethod
    def of(cls, axes: Sequence[Axis], data: Dataset, patients: FloatArray, vif: float) -> Self:
        """``patients`` is how many each row of ``data`` stands for."""
        places = {axis.name: axis.places(data) for axis in axes}
        random = {}
        for axis in axes:
            if isinstance(axis, CategoryAxis) and _is_large(axis):
                nesting, levels = axis.nesting()
                effect = RandomEffect.unfitted(nesting, levels[places[axis.name].lower])
                random[axis.name] = Grouped(effect, levels)
        small = [axis for axis in axes if axis.name not in random]
        straight = _groups(MAIN, ((axis, axis.straight) for axis in small))
        inflated = _inflated(straight, places, patients, vif)
        small = [axis for axis in small if axis.name not in inflated]
        groups = [
            *(group for group in straight if group.names[0] not in inflated),
            *_groups(GAP, _distinct_gaps(small, places)),
            *_groups(CURVE, ((axis, axis.curves) for axis in small if isinstance(axis, NumberAxis))),
        ]
        check_size(sum(group.size for group in groups), MOST_COLUMNS, "knots")
        columns = columns_after(np.ones((1, len(data)), np.float32), groups, places)
        kept = {axis.name: axis for axis in axes if axis.name not in inflated}
        shares = {name: places[name].shares(patients, len(axis.is_missing)) for name, axis in kept.items()}
        return cls(kept, places, shares, groups, columns, random, inflated)


def columns_after(first: Columns, groups: Sequence[ColumnGroup], places: Mapping[str, Places]) -> Columns:
    columns = np.empty((len(first) + sum(group.size for group in groups), first.shape[1]), np.float32)
    columns[: len(first)] = first
    sides: dict[int, FloatArray] = {}  # by the table's id, since many pairs share each
    for group, span in zip(groups, spans_of(groups, len(first)), strict=True):
        if len(group.names) == 1:
            columns[span] = places[group.names[0]].read(group.tables[0].astype(np.float32))
            continue
        for name, table in zip(group.names, group.tables, strict=True):
            if id(table) not in sides:
                sides[id(table)] = places[name].read(table.astype(np.float32))
        left, right = (sides[id(table)] for table in group.tables)
        np.multiply(left[:, None], right, out=columns[span].reshape(len(left), len(right), -1))
    return columns


def spans_of(groups: Sequence[ColumnGroup], start: int = 1) -> list[slice]:
    """Each group's columns."""
    ends = start + np.cumsum([group.size for group in groups], dtype=np.intp)
    return [slice(end - group.size, end) for group, end in zip(groups, ends.tolist(), strict=True)]


def _is_large(axis: CategoryAxis) -> bool:
    return bool(axis.preprocessor.hierarchy) or len(axis.records) > _MOST_LEVEL_COLUMNS


def _groups(kind: Expectation, tables: Iterable[tuple[Axis, FloatArray]]) -> list[ColumnGroup]:
    return [ColumnGroup(kind, (axis.name,), (table,)) for axis, table in tables if table.any()]


def _distinct_gaps(axes: Sequence[Axis], places: Mapping[str, Places]) -> Iterator[tuple[Axis, FloatArray]]:
    """Answers go missing together, such as all of an unknown history. One column stands for them all."""
    seen = set()
    for axis in axes:
        missing = axis.is_missing[places[axis.name].lower]
        if missing.any() and not missing.all() and (pattern := np.packbits(missing).tobytes()) not in seen:
            seen.add(pattern)
            yield axis, np.where(axis.is_missing, 2.0, 0.0)[None]


def _inflated(
    groups: Sequence[ColumnGroup], places: Mapping[str, Places], patients: FloatArray, vif: float
) -> dict[str, float]:
    """Numbers and two-level predictors are admitted in order, unless the earlier ones all but determine them."""
    single = [group for group in groups if group.size == 1]
    if len(single) < 2 or vif == np.inf:
        return {}
    moments = information_of(columns_after(np.ones((1, len(patients)), np.float32), single, places), patients)
    covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]
    return {single[index].names[0]: factor for index, factor in refused_in_order(covariance, vif)}
