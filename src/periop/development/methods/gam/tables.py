"""A fitted GAM as tables of log odds, which score patients and become the terms of a model file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import ModelInputs, Preprocessor
from periop.development.methods.gam.axes import Axis, NumberAxis, Places
from periop.models.formulas import Logistic
from periop.models.terms import LevelsTerm, MissingTerm, PairAxis, PairTerm, SplineTerm, Term


class PairTable(NamedTuple):
    """The table is ``first.T @ second``. ``typical`` is its mean over the patients."""

    first: FloatArray
    second: FloatArray
    typical: float

    def read(self, first: Places, second: Places) -> FloatArray:
        return np.asarray((first.read(self.first) * second.read(self.second)).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Gam:
    """Each of ``mains`` averages 0 over the patients, and so does each row and column of a pair's table."""

    axes: Mapping[str, Axis]
    intercept: float
    mains: Mapping[str, FloatArray]
    pairs: Mapping[tuple[str, ...], PairTable]

    @property
    def preprocessors(self) -> list[Preprocessor]:
        return [self.axes[name].preprocessor for name in self.mains]

    def scaled(self, weight: float, shift: float) -> Self:
        """The GAM whose log odds are ``weight`` times these, plus ``shift``."""
        return replace(
            self,
            intercept=weight * self.intercept + shift,
            mains={name: weight * table for name, table in self.mains.items() if weight},
            pairs={
                names: PairTable(weight * pair.first, pair.second, weight * pair.typical)
                for names, pair in self.pairs.items()
                if weight
            },
        )

    def contributions(self, places: Mapping[str, Places]) -> Iterator[tuple[tuple[str, ...], FloatArray]]:
        """What each term adds to each row's log odds."""
        for name, table in self.mains.items():
            yield (name,), places[name].read(table)
        for names, pair in self.pairs.items():
            yield names, pair.read(*(places[name] for name in names))

    def places(self, data: Dataset) -> dict[str, Places]:
        return {name: self.axes[name].places(data) for name in self.mains}

    def log_odds(self, data: Dataset, places: Mapping[str, Places] | None = None) -> FloatArray:
        parts = self.contributions(self.places(data) if places is None else places)
        return sum((part for _, part in parts), np.full(len(data), self.intercept))

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]:
        return {"formula": Logistic(intercept=self.intercept, terms=tuple(self.terms(inputs)))}

    def terms(self, inputs: ModelInputs) -> Iterator[Term]:
        for name, table in self.mains.items():
            if isinstance(axis := self.axes[name], NumberAxis):
                yield (line := SplineTerm.joining(name, axis.knots, table[:-1], typical=0.0))
                if axis.preprocessor.has_missing:
                    filled = line.at(np.array([inputs.fills[name].value]))[0]
                    yield MissingTerm(input=name, coefficient=table[-1] - filled)
            else:
                values = table[self._saved_points(name, inputs)].tolist()
                yield LevelsTerm(
                    input=name, values=dict(zip(inputs.levels(name), values, strict=True)), typical=0.0
                )
        for names, pair in self.pairs.items():
            table = (pair.first.T @ pair.second)[
                np.ix_(*(self._saved_points(name, inputs) for name in names))
            ]
            first, second = (self._saved_axis(name, inputs) for name in names)
            yield PairTerm(rows=first, columns=second, values=table.tolist(), typical=pair.typical)

    def _saved_points(self, name: str, inputs: ModelInputs) -> list[int]:
        if isinstance(axis := self.axes[name], NumberAxis):
            return list(range(len(axis.knots) + axis.preprocessor.has_missing))
        return [axis.preprocessor.group_of(level) for level in inputs.levels(name)]

    def _saved_axis(self, name: str, inputs: ModelInputs) -> PairAxis:
        if isinstance(axis := self.axes[name], NumberAxis):
            return PairAxis(input=name, knots=axis.knots.tolist(), missing=axis.preprocessor.has_missing)
        return PairAxis(input=name, levels=inputs.levels(name))
