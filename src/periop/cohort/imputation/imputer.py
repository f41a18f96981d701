"""Completed data sets for a cohort's columns. They depend on the seed, and not on the order of the rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from periop.arrays import FloatArray, IntArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.cohort.imputation.plan import ImputationPlan
from periop.cohort.load import Cohort
from periop.errors import InputError
from periop.messages import Setting
from periop.parallel.tasks import Workers, in_parallel
from periop.stats.imputation.chained import Completed, impute
from periop.stats.imputation.conditionals import matched_donors
from periop.stats.imputation.variables import (
    CategoricalVariable,
    ImputationVariable,
    NumericVariable,
    order_by_contents,
)
from periop.tables.layout.header import ROW

_STREAM = 0x1A9  # keeps these draws apart from those of resampling with the same seed


def auxiliary_columns(
    cohort: Cohort, outcome: str, plan: ImputationPlan, others: Sequence[str] = (), groups: Sequence[str] = ()
) -> list[ImputationColumn]:
    """Those that the user named, and the ``others`` and ``groups`` by which the analysis divides its patients."""
    data, rows = cohort.data, np.flatnonzero(cohort.included)
    own = data.entry(outcome).columns
    if any(data.entry(name).columns == own for name in plan.auxiliary):
        raise InputError(
            "impute.outcome_as_auxiliary",
            'The outcome, "{column}", is always in the imputation model. Leave it out of {option}.',
            column=outcome,
            option=Setting("auxiliary"),
            field="auxiliary",
        )
    return [
        ImputationColumn.auxiliary(data, name, rows, as_groups=name in groups)
        for name in dict.fromkeys([*groups, *plan.auxiliary, *others])
        if data.entry(name).columns != own
    ]


def content_ranks(cohort: Cohort, variables: Sequence[ImputationVariable]) -> IntArray:
    """Each included row's place in an order that follows from its contents."""
    ties = cohort.data.frame.select(pl.exclude(ROW)).hash_rows().to_numpy()[cohort.included]
    return np.argsort(order_by_contents(variables, ties))


class Imputer:
    """Draws ``columns``, of the cohort's included rows, from each other, the outcome and the ``auxiliary`` ones.

    One column of the table may be read twice, as ASA is by a model and as a marker. It is imputed once, in its
    finest reading, and the others follow from that.
    """

    def __init__(
        self,
        cohort: Cohort,
        columns: Sequence[ImputationColumn],
        auxiliary: Sequence[ImputationColumn],
        iterations: int,
    ) -> None:
        self.columns, self.iterations = columns, iterations
        sources = {each.source for each in columns}
        self.auxiliary = [each for each in auxiliary if each.source not in sources]
        outcome = CategoricalVariable.of(cohort.outcome[cohort.included].astype(np.intp), 2)
        self._variables = [*(each.variable for each in (*columns, *self.auxiliary)), outcome]
        self._leaders = _leaders(columns)
        self.ranks = content_ranks(cohort, self._variables)

    def datasets(self, count: int, seed: int, workers: Workers) -> list[Completed]:
        everyone = np.arange(len(self.ranks))
        return list(in_parallel(lambda number: self.draw(everyone, seed, number), range(count), workers))

    def draw_once(self, rows: IntArray, seed: int) -> list[FloatArray]:
        return self.draw(rows, seed, 0).values

    def draw(self, rows: IntArray, seed: int, number: int) -> Completed:
        """The columns for these rows, which may repeat, from models that see no other row."""
        random = np.random.default_rng([seed, _STREAM, number, len(np.unique(rows))])
        order = np.argsort(self.ranks[rows], kind="stable")
        variables = [each.take(rows[order]) for each in self._variables]
        chained = [place for place in range(len(variables)) if place not in self._leaders]
        found = impute([variables[place] for place in chained], random, self.iterations)
        values = dict(zip(chained, found.values, strict=True))
        for place, leader in self._leaders.items():
            values[place] = _following(variables[place], values[leader], random)
        places, back = range(len(self.columns)), np.argsort(order)
        traces = [found.trace[chained.index(self._leaders.get(place, place))] for place in places]
        return Completed(
            [self.columns[place].answers(values[place][back]) for place in places], np.array(traces)
        )


def _leaders(columns: Sequence[ImputationColumn]) -> dict[int, int]:
    """For each column that another reading of the same cells determines, that other's place."""
    detail = [len(np.unique(each.variable.keys[0][~each.variable.inexact])) for each in columns]
    leaders, free = {}, list[int]()
    for place in sorted(range(len(columns)), key=lambda place: -detail[place]):
        leader = next((each for each in free if _determines(columns[each], columns[place])), None)
        if leader is None:
            free.append(place)
        else:
            leaders[place] = leader
    return leaders


def _determines(leader: ImputationColumn, other: ImputationColumn) -> bool:
    if not leader.source or leader.source != other.source:
        return False
    both = ~leader.variable.inexact & ~other.variable.inexact
    if not both.any():
        return isinstance(leader.variable, NumericVariable) and isinstance(other.variable, NumericVariable)
    pairs = np.unique(np.column_stack([each.variable.keys[0][both] for each in (leader, other)]), axis=0)
    return len(pairs) == len(np.unique(pairs[:, 0]))


def _following(variable: ImputationVariable, led: FloatArray, random: np.random.Generator) -> FloatArray:
    """Each inexact answer is that of a row with the same value of its leader, or the nearest."""
    values = variable.keys[0].copy()
    exact, rows = np.flatnonzero(~variable.inexact), np.flatnonzero(variable.inexact)
    if np.array_equal(values[exact], led[exact]):
        values[rows] = led[rows]
    else:
        values[rows] = values[
            exact[matched_donors(led[exact], np.ones(len(exact)), led[rows], random, reach=1)]
        ]
    if isinstance(variable, NumericVariable):
        return np.clip(values, variable.low, variable.high)
    distance = np.abs(np.arange(variable.levels) - values[rows, None])
    values[rows] = np.where(variable.possible(rows), distance, np.inf).argmin(axis=1)
    return values
