"""The patients that a model is fitted to, as arrays in an order that the table's own order cannot change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.development.design.hierarchies import Hierarchy
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.performance.clustering import clusters_of
from periop.vocabulary.inputs import CategoryInput, NumberInput

MISSING = "missing"
_BLOCK = 32_768  # rows that fit the cache


@dataclass(frozen=True, eq=False)
class Number:
    """A numeric predictor. NaN is missing."""

    question: NumberInput
    values: FloatArray

    @property
    def missing(self) -> BoolArray:
        return np.isnan(self.values)


@dataclass(frozen=True, eq=False)
class Category:
    """A predictor whose ``values`` are positions in its levels. One of those may be `MISSING`."""

    question: CategoryInput
    values: IntArray
    hierarchy: Hierarchy | None = None

    @property
    def missing(self) -> BoolArray:
        names = self.question.level_names
        return np.asarray(self.values == (names.index(MISSING) if MISSING in names else -1))

    @property
    def size(self) -> int:
        """How many levels it has, not counting `MISSING`."""
        return len(self.question.levels) - (MISSING in self.question.level_names)


Predictor = Number | Category


def changed(question: CategoryInput, **fields: object) -> CategoryInput:
    """A copy with none of the original's cached look-ups."""
    own = {name: getattr(question, name) for name in CategoryInput.model_fields}
    return CategoryInput.model_validate(own | fields)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with the same predictors are neighbours, and share a number in ``patterns``.

    ``rows`` says where each row came from. Rows with one number in ``clusters`` are never split between fitting
    and testing. ``units``, such as years, are left out one at a time, ``strata`` are balanced between folds,
    and ``later`` marks the rows that a temporal split tests on. A stack of so many imputed ``datasets`` counts as
    one, and ``copies`` says which each row is from.
    """

    predictors: Mapping[str, Predictor]
    outcome: BoolArray
    patterns: IntArray
    rows: IntArray
    clusters: IntArray
    units: IntArray | None = None
    strata: IntArray | None = None
    later: BoolArray | None = None
    copies: IntArray | None = None
    datasets: int = 1

    @classmethod
    def of(
        cls,
        predictors: Sequence[Predictor],
        outcome: BoolArray,
        *,
        patients: IntArray | None = None,
        units: IntArray | None = None,
        strata: IntArray | None = None,
        later: BoolArray | None = None,
    ) -> Self:
        """Sort the rows by their contents, so that a seed gives the same folds however they were ordered.

        ``patients`` numbers each row's patient. A row with a negative number is a patient of its own.
        """
        pattern = _digest((predictor.values for predictor in predictors), len(outcome))
        rest = _digest(
            (each for each in (outcome, patients, units, strata, later) if each is not None), len(outcome)
        )
        order = np.lexsort((rest, pattern))
        starts = _run_starts(pattern[order])
        del rest, pattern
        clusters = np.arange(len(outcome))
        patterns = clusters if starts.all() else np.cumsum(starts) - 1
        if patients is not None:
            clusters = clusters_of(patients[order])
        by_name = {each.question.name: replace(each, values=each.values[order]) for each in predictors}  # type: ignore[arg-type]
        others: list[Any] = [None if each is None else each[order] for each in (units, strata, later)]
        return cls(by_name, outcome[order], patterns, order, clusters, *others)

    def holding(self, predictors: Sequence[Predictor]) -> Self:
        """The same rows with other values, sorted again so that each pattern's stay together."""
        pattern = _digest((predictor.values for predictor in predictors), len(self))
        order = np.argsort(pattern, kind="stable")
        data = replace(self, predictors={each.question.name: each for each in predictors}).take(order)
        return replace(data, patterns=np.cumsum(_run_starts(pattern[order])) - 1)

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def events(self) -> int:
        return int(np.count_nonzero(self.outcome))

    @cached_property
    def is_clustered(self) -> bool:
        """Whether some patient has more than one row."""
        return bool(np.bincount(self.clusters).max() > self.datasets)

    @cached_property
    def people(self) -> tuple[int, int]:
        """The patients, however many rows each has, and those of them who had the event."""
        return int(np.count_nonzero(np.bincount(self.clusters))), len(np.unique(self.clusters[self.outcome]))

    def number(self, name: str) -> FloatArray:
        predictor = self.predictors[name]
        assert isinstance(predictor, Number)
        return predictor.values.astype(np.float64, copy=False)

    def codes(self, name: str) -> IntArray:
        predictor = self.predictors[name]
        assert isinstance(predictor, Category)
        return predictor.values

    def take(self, rows: IntArray) -> Self:
        """These rows, which must be in rising order to keep patterns together. They may repeat."""
        held = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays: dict[str, Any] = {
            name: each[rows] for name, each in held.items() if isinstance(each, np.ndarray)
        }
        predictors = {name: replace(each, values=each.values[rows]) for name, each in self.predictors.items()}  # type: ignore[arg-type]
        return replace(self, predictors=predictors, **arrays)

    def made_up(self, values: Mapping[str, Any], size: int) -> Self:
        """So many imaginary patients. Each predictor has one value for them all, or one for each."""
        arrays: dict[str, Any] = {name: np.full(size, value) for name, value in values.items()}
        predictors = {name: replace(each, values=arrays[name]) for name, each in self.predictors.items()}
        return replace(self.take(np.zeros(size, dtype=np.intp)), predictors=predictors)

    @cached_property
    def collapsed(self) -> tuple["Dataset", BinomialCounts]:
        """One row for each pattern of predictors, with the events and patients that it stands for."""
        starts = np.flatnonzero(_run_starts(self.patterns))
        events = np.add.reduceat(self.outcome, starts, dtype=np.float64) / self.datasets
        patients = np.diff(starts, append=len(self)) / self.datasets
        return (self if len(starts) == len(self) else self.take(starts)), BinomialCounts(events, patients)

    def count(self, rows: IntArray) -> BinomialCounts:
        """The events and patients of each pattern among ``rows``, as one sample."""
        patterns, size = self.places[rows], int(self.places[-1]) + 1
        counts = [np.bincount(patterns, weights, size)[None] for weights in (self.outcome[rows], None)]
        return BinomialCounts(*(each / self.datasets for each in counts))

    @cached_property
    def places(self) -> IntArray:
        """Each row's place in `collapsed`."""
        return np.cumsum(_run_starts(self.patterns)) - 1


def _run_starts(values: NDArray[np.integer]) -> BoolArray:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _digest(columns: Iterable[NDArray[np.generic]], size: int) -> NDArray[np.uint64]:
    """64 well-mixed bits for each row's values, by SplitMix64's finaliser."""
    digest = np.zeros(size, dtype=np.uint64)
    for column in columns:
        for start in range(0, size, _BLOCK):
            part, values = digest[start : start + _BLOCK], column[start : start + _BLOCK]
            part ^= np.fmin(np.add(values, 0.0, dtype=np.float64), np.inf).view(
                np.uint64
            )  # one zero, one NaN
            part += np.uint64(0x9E3779B97F4A7C15)
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
                part ^= part >> np.uint64(shift)
                part *= np.uint64(factor)
    return digest
