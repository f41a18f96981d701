"""What a fit learns about a predictor without the outcome, and the model file's inputs that follow from it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import MISSING, Category, Dataset, Number, changed
from periop.development.design.hierarchies import Hierarchy
from periop.models.model import OWN_VALUE, Fill
from periop.vocabulary.inputs import CategoryInput, Input, Level, NumberInput

POOLED = "(other)"
MIN_RECORDS = 100


@dataclass(frozen=True, eq=False)
class MeanImputation:
    """A number whose missing values take the training mean."""

    question: NumberInput
    mean: float
    has_missing: bool
    note: str = ""

    @classmethod
    def learn(cls, predictor: Number) -> Self:
        known = predictor.values[~predictor.missing]
        return cls(
            predictor.question, float(known.mean()) if len(known) else 0.0, len(known) < len(predictor.values)
        )

    def values(self, data: Dataset) -> FloatArray:
        values = data.number(self.question.name)
        return np.where(np.isnan(values), self.mean, values)


@dataclass(frozen=True, eq=False)
class LevelPooling:
    """A category whose levels fall into the groups called ``names``, settled without sight of the outcome.

    If it ``pools``, the last group is `POOLED`, for rare and unseen levels. Otherwise each level is its own group.
    """

    question: CategoryInput
    names: tuple[str, ...]
    pools: bool = False
    hierarchy: Hierarchy | None = None

    @classmethod
    def learn(cls, predictor: Category, min_records: int = 0) -> Self:
        """A level with under ``min_records`` rows joins its nearest ancestor that has them, counting descendants."""
        whole = cls(predictor.question, predictor.question.level_names, hierarchy=predictor.hierarchy)
        if not min_records:
            return replace(whole, hierarchy=None)
        records = np.bincount(predictor.values, minlength=len(whole.names))
        if not predictor.hierarchy:
            # A level that is itself called "(Other)", as R writes it, belongs in the pool.
            records[list(predictor.question.meanings.get(POOLED, ()))] = 0
        totals: Counter[str] = Counter()
        for level, count in zip(whole.names, records.tolist(), strict=True):
            totals.update(dict.fromkeys(whole._lineage(level), count))
        common = [name for name, total in totals.items() if total >= min_records]
        return replace(
            whole, names=(*(sorted(common) if predictor.hierarchy else common), POOLED), pools=True
        )

    def values(self, data: Dataset) -> IntArray:
        """The group of each row."""
        codes = data.codes(self.question.name)
        return self._homes[codes] if self.pools else codes

    @cached_property
    def _homes(self) -> IntArray:
        return np.array([self.group_of(level) for level in self.question.level_names])

    def group_of(self, level: str) -> int:
        """The group of any level, seen or not."""
        known = (self._positions[name] for name in self._lineage(level) if name in self._positions)
        return next(known, len(self.names) - 1)

    def worth_saving(self) -> set[str]:
        """The levels that a model file has to list. The rest are as well served by the pool."""
        if not self.hierarchy:
            return set(self.names)
        codes = {*self.names, *self.hierarchy.parents} - set(self.hierarchy.parents.values())
        return {code for code in codes if self.names[self.group_of(code)] != POOLED}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def _lineage(self, level: str) -> list[str]:
        return self.hierarchy.lineage(level) if self.hierarchy and level not in (MISSING, POOLED) else [level]


Preprocessor = MeanImputation | LevelPooling


@dataclass(frozen=True)
class ModelInputs:
    """The inputs and fills of a model file."""

    questions: dict[str, Input]
    fills: dict[str, Fill]

    @classmethod
    def serving(cls, preprocessors: Iterable[Preprocessor]) -> Self:
        """Inputs that suit all of ``preprocessors``, which may come from the fits to several outcomes."""
        by_name: dict[str, list[Preprocessor]] = {}
        for preprocessor in preprocessors:
            by_name.setdefault(preprocessor.question.name, []).append(preprocessor)
        inputs = cls({}, {})
        for name, (first, *others) in by_name.items():
            if isinstance(first, MeanImputation):
                inputs.questions[name] = first.question
                inputs.fills[name] = Fill(value=first.mean, note=first.note)
                continue
            question = _question([first, *(each for each in others if isinstance(each, LevelPooling))])
            inputs.questions[name] = question
            if MISSING in question.level_names:
                inputs.fills[name] = Fill(value=MISSING, note=OWN_VALUE)
        return inputs

    def levels(self, name: str) -> tuple[str, ...]:
        question = self.questions[name]
        assert isinstance(question, CategoryInput)
        return question.level_names


def _question(preprocessors: list[LevelPooling]) -> CategoryInput:
    question = preprocessors[0].question
    if not any(preprocessor.pools for preprocessor in preprocessors):
        return question
    wanted = set().union(*(preprocessor.worth_saving() for preprocessor in preprocessors)) - {MISSING, POOLED}
    if question.spelling == "yes_no":
        wanted |= {"no", "yes"}
    known = [level for level in question.levels if level.name in wanted]
    added = [*sorted(wanted - set(question.level_names)), MISSING, POOLED]
    levels = (*known, *(Level(name=name) for name in added))
    return changed(question, levels=levels, unseen=POOLED, spans={})
