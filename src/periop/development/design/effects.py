"""Effects: each turns a predictor into columns of a design, and its coefficients into a model file's term."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import MISSING, Dataset, Number
from periop.development.design.preprocessing import LevelPooling, MeanImputation, ModelInputs, Preprocessor
from periop.models.formulas import Logistic
from periop.models.model import OWN_VALUE
from periop.models.terms import (
    BandsTerm,
    InputTerm,
    LevelsTerm,
    MissingTerm,
    NumberTerm,
    NumericTerm,
    ProductTerm,
    SplineTerm,
    Term,
)
from periop.stats.regression.logistic import FitError
from periop.stats.regression.restricted_splines import cubic_pieces, default_knots, spline_columns

_REACH = 1000  # times the span of the knots
_LEAST_SPREAD = 1e-4  # of a number's size

Cells = tuple[Sequence[str], IntArray]


class Effect(ABC):
    """Arrays of columns are held a column to a row, so that they stack without being rearranged."""

    preprocessor: Preprocessor

    @property
    def name(self) -> str:
        """The variable. Effects with the same name are tested, kept and dropped together."""
        return self.preprocessor.question.name

    @property
    def labels(self) -> list[str]:
        """The name of each column."""
        return [self.name]

    @property
    def parts(self) -> tuple["Effect", ...]:
        """The main effects that it is made of."""
        return (self,)

    def label_of(self, level: str) -> str:
        """The name of a level's column."""
        return f"{self.name}={level}"

    @abstractmethod
    def columns(self, data: Dataset) -> FloatArray: ...

    @abstractmethod
    def terms(self, coefficients: FloatArray, inputs: ModelInputs) -> Sequence[Term]: ...

    def cells(self, data: Dataset) -> Cells | None:
        """The names of the sets into which it divides patients, and each patient's set, if it does so."""
        return None

    def contribution(self, coefficients: FloatArray, data: Dataset) -> FloatArray:
        return np.asarray(np.dot(coefficients, self.columns(data)))


class MainEffect(Effect):
    """An effect that is one term on one input."""

    @abstractmethod
    def term(self, coefficients: FloatArray, inputs: ModelInputs) -> InputTerm: ...

    def terms(self, coefficients: FloatArray, inputs: ModelInputs) -> Sequence[Term]:
        term = self.term(coefficients, inputs)
        if not (isinstance(term, NumericTerm) and isinstance(self.preprocessor, MeanImputation)):
            return [term]
        # In a file with several outcomes the fill may be another fit's mean.
        own, saved = term.at(np.array([self.preprocessor.mean, inputs.fills[self.name].value]))
        return [term] if own == saved else [term, MissingTerm(input=self.name, coefficient=own - saved)]


@dataclass(frozen=True, eq=False)
class LinearEffect(MainEffect):
    preprocessor: MeanImputation
    centre: float = 0.0

    def columns(self, data: Dataset) -> FloatArray:
        return self.preprocessor.values(data)[None] - self.centre

    def term(self, coefficients: FloatArray, inputs: ModelInputs) -> InputTerm:
        return NumberTerm(input=self.name, coefficients=(float(coefficients[0]),), centre=self.centre)


def centre_of(predictor: Number) -> float:
    """0, unless the number varies so little beside its size that a fit would take it for a second intercept."""
    known = predictor.values[~predictor.missing].astype(np.float64)
    if not len(known) or not np.ptp(known) or (spread := known.std()) > _LEAST_SPREAD * abs(known.mean()):
        return 0.0
    return round(float(known.mean()), -int(np.floor(np.log10(spread))))


@dataclass(frozen=True, eq=False)
class SplineEffect(MainEffect):
    """A restricted cubic spline, which is straight beyond its outer knots."""

    preprocessor: MeanImputation
    knots: FloatArray
    centre: float

    @classmethod
    def learn(cls, predictor: Number, knots: Sequence[float]) -> Self:
        """One number is how many knots to place, and several are the knots themselves."""
        known = predictor.values[~predictor.missing]
        placed = default_knots(known, int(knots[0])) if len(knots) == 1 else np.array(knots, dtype=np.float64)
        if len(placed) < 3:
            raise FitError(f"{predictor.question.name} has too few different values for a spline")
        return cls(MeanImputation.learn(predictor), placed, centre_of(predictor))

    @property
    def labels(self) -> list[str]:
        return [self.name + "'" * column for column in range(len(self.knots) - 1)]

    def columns(self, data: Dataset) -> FloatArray:
        return spline_columns(self.preprocessor.values(data) - self.centre, self.knots - self.centre)

    def term(self, coefficients: FloatArray, inputs: ModelInputs) -> InputTerm:
        """A model file's spline is level beyond its ends, so the straight tails are pieces that reach far out."""
        first, last, question = self.knots[0], self.knots[-1], self.preprocessor.question
        start = min(max(question.min, first - _REACH * (last - first)), first - (last - first) / 100)
        end = max(min(question.max, last + _REACH * (last - first)), last + (last - first) / 100)
        pieces = cubic_pieces(self.knots - self.centre, coefficients, start - self.centre).tolist()
        return SplineTerm(input=self.name, knots=(start, *self.knots.tolist(), end), pieces=pieces)


@dataclass(frozen=True, eq=False)
class BandedEffect(MainEffect):
    """A number cut at ``edges``. The lowest band is the reference, and an edge belongs to the band above it."""

    preprocessor: MeanImputation
    edges: tuple[float, ...]

    @classmethod
    def learn(cls, predictor: Number, edges: Sequence[float]) -> Self:
        """Missing values are put in the lowest band, so that their own term is measured from the reference."""
        filled, lowest = MeanImputation.learn(predictor), predictor.values[predictor.values < edges[0]]
        if filled.has_missing and len(lowest):
            filled = replace(filled, mean=float(lowest.mean()), note=OWN_VALUE)
        return cls(filled, tuple(edges))

    @cached_property
    def _bands(self) -> list[str]:
        edges = [f"{edge:.15g}" for edge in self.edges]
        return [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges)), f"{edges[-1]}+"]

    @property
    def labels(self) -> list[str]:
        return list(map(self.label_of, self._bands[1:]))

    def cells(self, data: Dataset) -> Cells:
        missing = np.isnan(data.number(self.name))
        return [*self._bands, MISSING], np.where(missing, len(self._bands), self._positions(data))

    def columns(self, data: Dataset) -> FloatArray:
        return np.eye(len(self._bands))[1:].take(self._positions(data), axis=1)

    def _positions(self, data: Dataset) -> IntArray:
        return np.searchsorted(self.edges, self.preprocessor.values(data), side="right")

    def term(self, coefficients: FloatArray, inputs: ModelInputs) -> InputTerm:
        return BandsTerm(input=self.name, edges=self.edges, values=(0.0, *coefficients.tolist()))


@dataclass(frozen=True, eq=False)
class MissingIndicator(MainEffect):
    """Whether a number was missing."""

    preprocessor: MeanImputation

    @property
    def labels(self) -> list[str]:
        return [self.label_of(MISSING)]

    def cells(self, data: Dataset) -> Cells:
        return ["recorded", MISSING], np.isnan(data.number(self.name)).astype(np.intp)

    def columns(self, data: Dataset) -> FloatArray:
        return self.cells(data)[1].astype(np.float64)[None]

    def term(self, coefficients: FloatArray, inputs: ModelInputs) -> InputTerm:
        return MissingTerm(input=self.name, coefficient=float(coefficients[0]))


@dataclass(frozen=True, eq=False)
class Indicators(MainEffect):
    """A column of 0 and 1 for each group of levels but the reference. ``table`` has their values by group."""

    preprocessor: LevelPooling
    table: FloatArray

    def columns(self, data: Dataset) -> FloatArray:
        return self.table.take(self.preprocessor.values(data), axis=1)

    def contribution(self, coefficients: FloatArray, data: Dataset) -> FloatArray:
        return (coefficients @ self.table).take(self.preprocessor.values(data))

    def term(self, coefficients: FloatArray, inputs: ModelInputs) -> InputTerm:
        values = (coefficients @ self.table).tolist()
        by_level = {level: values[self.preprocessor.group_of(level)] for level in inputs.levels(self.name)}
        return LevelsTerm(input=self.name, values=by_level)

    @classmethod
    def learn(cls, levels: LevelPooling, data: Dataset, reference: int | None) -> Self:
        """A group with no patients gets no column. If that is the reference, the first with any takes over."""
        patients = np.bincount(levels.values(data), minlength=len(levels.names))
        present = np.flatnonzero(patients)
        if reference is not None:
            present = present[present != (reference if reference in present else present[0])]
        table = np.eye(len(levels.names))[present]
        if levels.pools:  # a new level may fall into an empty group, and is then an average one
            table[:, patients == 0] = patients[present, None] / patients.sum()
        return cls(levels, table)

    @property
    def labels(self) -> list[str]:
        return [self.label_of(self.preprocessor.names[group]) for group in self.table.argmax(axis=1)]

    def label_of(self, level: str) -> str:
        is_yes = level == "yes" and self.preprocessor.question.spelling == "yes_no"
        return self.name if is_yes else super().label_of(level)

    def cells(self, data: Dataset) -> Cells:
        return self.preprocessor.names, self.preprocessor.values(data)


@dataclass(frozen=True, eq=False)
class Interaction(Effect):
    first: MainEffect
    second: MainEffect

    @property
    def name(self) -> str:
        return f"{self.first.name}:{self.second.name}"

    @property
    def parts(self) -> tuple[Effect, ...]:
        return self.first, self.second

    @property
    def labels(self) -> list[str]:
        return [f"{a}:{b}" for a, b in product(self.first.labels, self.second.labels)]

    def cells(self, data: Dataset) -> Cells | None:
        first, second = self.first.cells(data), self.second.cells(data)
        if first is None or second is None:
            return None
        return [f"{a}:{b}" for a, b in product(first[0], second[0])], first[1] * len(second[0]) + second[1]

    def columns(self, data: Dataset) -> FloatArray:
        return (self.first.columns(data)[:, None] * self.second.columns(data)).reshape(-1, len(data))

    def terms(self, coefficients: FloatArray, inputs: ModelInputs) -> Sequence[Term]:
        singles = np.eye(len(self.first.labels))
        return [
            ProductTerm(factors=(self.first.term(unit, inputs), self.second.term(row, inputs)))
            for unit, row in zip(singles, coefficients.reshape(len(singles), -1), strict=True)
            if row.any()
        ]


@dataclass(frozen=True, eq=False)
class DesignLayout:
    """Effects side by side, after a column of ones."""

    effects: Sequence[Effect]

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each effect."""
        ends = np.cumsum([1, *(len(effect.labels) for effect in self.effects)]).tolist()
        return [slice(start, end) for start, end in pairwise(ends)]

    @cached_property
    def labels(self) -> list[str]:
        return ["intercept", *(label for effect in self.effects for label in effect.labels)]

    def matrix(self, data: Dataset) -> FloatArray:
        """The design matrix, with a row for each of ``data``."""
        columns = np.ones((len(self.labels), len(data)))
        for effect, span in zip(self.effects, self.spans, strict=True):
            columns[span] = effect.columns(data)
        return columns.T

    @cached_property
    def variables(self) -> dict[str, IntArray]:
        """The columns of each variable."""
        columns: dict[str, list[int]] = {}
        for effect, span in zip(self.effects, self.spans, strict=True):
            columns.setdefault(effect.name, []).extend(range(span.start, span.stop))
        return {name: np.array(found, dtype=np.intp) for name, found in columns.items()}


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """Log odds that are a sum of effects. ``means`` has the training mean of each column."""

    layout: DesignLayout
    coefficients: FloatArray
    means: FloatArray

    @cached_property
    def used(self) -> list[tuple[Effect, slice]]:
        pairs = zip(self.layout.effects, self.layout.spans, strict=True)
        return [(effect, span) for effect, span in pairs if self.coefficients[span].any()]

    @property
    def preprocessors(self) -> list[Preprocessor]:
        return [part.preprocessor for effect, _ in self.used for part in effect.parts]

    def log_odds(self, data: Dataset) -> FloatArray:
        total = np.full(len(data), self.coefficients[0])
        for effect, span in self.used:
            total += effect.contribution(self.coefficients[span], data)
        return total

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]:
        """The parts of a model file's outcome that the fit decides."""
        terms: list[Term] = []
        for effect, span in self.used:
            first, *rest = effect.terms(self.coefficients[span], inputs)
            typical = float(self.coefficients[span] @ self.means[span])
            terms += [first.model_copy(update={"typical": typical}), *rest]
        return {"formula": Logistic(intercept=float(self.coefficients[0]), terms=tuple(terms))}
