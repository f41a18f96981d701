"""What was imputed and how it went, for a result's ``imputation``."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, sqrt
from typing import Self

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.cohort.imputation.imputer import Imputer
from periop.cohort.imputation.plan import MOST_DATASETS
from periop.errors import listed
from periop.messages import Message, Setting
from periop.stats.estimate import Estimate
from periop.stats.imputation.chained import Completed, drift
from periop.stats.imputation.rubin import on_pooling_scale

_MOST_PATTERNS = 10
_DRIFTING = 0.001
_MOST_MONTE_CARLO = 0.2  # of a standard error


@dataclass(frozen=True)
class ImputedInput:
    """``missing`` answers said nothing, and ``ranges`` something, such as ">89". None is a count that is withheld.

    ``recorded`` and ``imputed`` hold the share of each level, or a number's quartiles. A small ``drift_p`` says that
    the draws were still moving at the last iteration.
    """

    method: str
    missing: int | None
    ranges: int | None
    recorded: Mapping[str, float]
    imputed: Mapping[str, float]
    is_number: bool
    drift_p: float


@dataclass(frozen=True)
class MissingPattern:
    """The patients who lack just these ``inputs``. None stands for all the rarer patterns together."""

    inputs: tuple[str, ...] | None
    n: int
    events: int


@dataclass(frozen=True)
class ImputationCost:
    """The share of an estimate's information that is missing, and its Monte Carlo error over its standard error."""

    of: str
    measure: str
    missing_information: float
    monte_carlo_ratio: float


@dataclass(frozen=True, kw_only=True)
class Imputation:
    """``patients`` had some answer imputed. Of data sets from elsewhere, ``stacked_by`` a column, little is known."""

    datasets: int
    inputs: Mapping[str, ImputedInput] = field(default_factory=dict)
    patients: int | None = None
    patterns: tuple[MissingPattern, ...] = ()
    predictors: tuple[str, ...] = ()
    """What the imputation model holds besides the outcome."""
    iterations: int | None = None
    stacked_by: str | None = None
    costs: tuple[ImputationCost, ...] = ()

    @classmethod
    def of(cls, imputer: Imputer, drawn: Sequence[Completed], outcome: BoolArray) -> Self:
        inputs, lacking = {}, dict[str, BoolArray]()
        for place, column in sorted(enumerate(imputer.columns), key=lambda pair: -pair[1].needed.sum()):
            if column.needed.any() and column.name not in inputs:
                traces = np.array([each.trace[place] for each in drawn])
                inputs[column.name] = _described(column, [each.values[place] for each in drawn], traces)
            if column.needed.any():
                lacking[column.name] = lacking.get(column.name, False) | column.needed
        return cls(
            datasets=len(drawn),
            inputs=inputs,
            patients=int(np.any(list(lacking.values()), axis=0).sum()),
            patterns=_patterns(lacking, outcome),
            predictors=tuple(dict.fromkeys(each.name for each in (*imputer.columns, *imputer.auxiliary))),
            iterations=imputer.iterations,
        )

    def with_costs(self, estimates: Mapping[tuple[str, str], Sequence[Estimate]]) -> Self:
        """``estimates`` has each model's main measures in every data set."""
        costs = []
        for (name, measure), each in estimates.items():
            if (found := on_pooling_scale(each)) and found.standard_error > 0:
                lost = float(found.missing_information)
                costs.append(ImputationCost(name, measure, lost, sqrt(lost / self.datasets)))
        return replace(self, costs=tuple(costs))

    def without_counts(self) -> Self:
        """For sharing. Beside a cohort table, any of them might leave a small cell by subtraction."""
        inputs = {
            name: replace(each, missing=None, ranges=None, recorded={}, imputed={})
            for name, each in sorted(self.inputs.items())
        }
        return replace(self, inputs=inputs, patients=None, patterns=())

    def cautions(self) -> Iterator[Message]:
        if not (self.inputs or self.stacked_by):
            yield Message(
                "impute.nothing_missing",
                "No answer that the analysis needs was missing, so nothing was imputed.",
            )
        if drifting := [name for name, each in self.inputs.items() if each.drift_p < _DRIFTING]:
            yield Message(
                "impute.unsettled",
                "The imputed values of {inputs} had not settled by the last iteration.",
                "Run it again with {option}.",
                inputs=listed(drifting),
                option=Setting("iterations", min(4 * (self.iterations or 0), 200)),
            )
        worst = max(self.costs, key=lambda each: each.monte_carlo_ratio, default=None)
        if worst and worst.monte_carlo_ratio > _MOST_MONTE_CARLO:
            enough = min(10 * ceil(10 * worst.missing_information), MOST_DATASETS)
            yield Message(
                "impute.few_datasets",
                "With {datasets} data sets, chance moves an estimate by about {share:.0%} of its standard error.",
                "" if self.stacked_by else "For a result to publish, use {option}.",
                datasets=self.datasets,
                share=worst.monte_carlo_ratio,
                option=Setting("impute", enough),
            )


def _described(column: ImputationColumn, values: Sequence[FloatArray], traces: FloatArray) -> ImputedInput:
    def shape(answers: FloatArray) -> dict[str, float]:
        if not len(answers):
            return {}
        if not column.labels:
            return dict(
                zip(("p25", "median", "p75"), np.quantile(answers, [0.25, 0.5, 0.75]).tolist(), strict=True)
            )
        counts = np.bincount(answers.astype(np.intp), minlength=len(column.labels))
        return {
            label: count / len(answers)
            for label, count in zip(column.labels, counts.tolist(), strict=True)
            if count
        }

    blank = column.variable.blank
    return ImputedInput(
        column.method,
        int((column.needed & blank).sum()),
        int((column.needed & ~blank).sum()),
        shape(values[0][~column.variable.inexact]),
        shape(np.concatenate([each[column.needed] for each in values])),
        not column.labels,
        drift(traces),
    )


def _patterns(lacking: Mapping[str, BoolArray], outcome: BoolArray) -> tuple[MissingPattern, ...]:
    if not lacking:
        return ()
    packed = np.packbits(np.column_stack(list(lacking.values())), axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, first, codes, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    events, order = np.bincount(codes, outcome).astype(np.intp), np.argsort(-sizes, kind="stable")
    patterns = [
        MissingPattern(
            tuple(name for name, rows in lacking.items() if rows[first[code]]),
            int(sizes[code]),
            int(events[code]),
        )
        for code in order[:_MOST_PATTERNS]
    ]
    if len(rest := order[_MOST_PATTERNS:]):
        patterns.append(MissingPattern(None, int(sizes[rest].sum()), int(events[rest].sum())))
    return tuple(patterns)
