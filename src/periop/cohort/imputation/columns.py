"""A table's answers as the variables of an imputation model, and the variables' draws as answers again."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import expit, logit
from periop.stats.imputation.variables import CategoricalVariable, ImputationVariable, NumericVariable
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.answers import Answers, Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, Input
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called

MOST_IMPUTED_LEVELS = 50
_FEW_VALUES = 12  # a number with no more is a scale, such as a count of risk factors
_LEAST_RISK = 1e-9


@dataclass(frozen=True, eq=False)
class ImputationColumn:
    """``source`` is the table's columns that it is read from. ``needed`` marks the answers that an analysis lacks."""

    name: str
    source: tuple[str, ...]
    variable: ImputationVariable
    needed: BoolArray
    labels: tuple[str, ...] = ()
    """The names of a category's levels."""
    scores: FloatArray | None = None
    """The values of a number that is imputed as a scale."""
    as_log_odds: bool = False

    @classmethod
    def of_input(cls, question: Input, source: tuple[str, ...], answers: Answers) -> Self:
        if isinstance(answers, Numbers):
            whole = not isinstance(question, CategoryInput) and question.whole
            return cls.of_numbers(question.name, source, answers, whole=whole)
        assert isinstance(question, CategoryInput)
        return cls.of_choices(question.name, source, answers, question.level_names)

    @classmethod
    def of_choices(
        cls, name: str, source: tuple[str, ...], answers: Choices, labels: tuple[str, ...]
    ) -> Self:
        spans = np.ones((len(answers.spans) + 1, len(labels)), dtype=np.bool_)
        for row, span in enumerate(answers.spans):
            spans[row] = np.isin(np.arange(len(labels)), span)
        blank = answers.inexact & (
            answers.missing | np.isin(-1 - answers.codes, np.flatnonzero(spans.all(axis=1)))
        )
        shared = shared_input_called(name)
        ordered = bool(shared and shared.name in ORDERED_INPUTS) or all(
            label[:1].isdigit() for label in labels
        )
        return cls(
            name, source, CategoricalVariable(answers.codes, spans, blank, ordered), answers.inexact, labels
        )

    @classmethod
    def of_numbers(
        cls,
        name: str,
        source: tuple[str, ...],
        answers: Numbers,
        *,
        whole: bool = False,
        is_risk: bool = False,
    ) -> Self:
        unbounded = answers.missing & ~answers.inexact
        low, high = np.where(unbounded, -np.inf, answers.low), np.where(unbounded, np.inf, answers.high)
        told, inexact = ~answers.missing, low < high
        widest = (low <= low.min(where=told, initial=np.inf)) & (
            high >= high.max(where=told, initial=-np.inf)
        )
        blank = inexact & (answers.missing | widest)
        seen = np.unique(low[~inexact])
        first, last = np.searchsorted(seen, low), np.searchsorted(seen, high, side="right")
        if 0 < len(seen) <= _FEW_VALUES and (first < last).all():
            ends, span = np.unique(np.column_stack([first, last]), axis=0, return_inverse=True)
            spans = (ends[:, :1] <= np.arange(len(seen))) & (np.arange(len(seen)) < ends[:, 1:])
            scale = CategoricalVariable(np.where(inexact, -1 - span, first), spans, blank, ordered=True)
            return cls(name, source, scale, inexact, scores=seen)
        if is_risk:
            low, high = (logit(end.clip(_LEAST_RISK, 1 - _LEAST_RISK)) for end in (low, high))
            return cls(name, source, NumericVariable(low, high, blank), inexact, as_log_odds=True)
        if len(seen) and seen[0] >= 0:  # "<5" of something that is never negative
            low = np.where(high > 0, low.clip(0), low)
        whole = bool((whole or (len(seen) and (seen % 1 == 0).all())) and (np.ceil(low) <= high).all())
        if whole:
            low, high = np.ceil(low), np.floor(high)
        return cls(name, source, NumericVariable(low, high, blank, whole), inexact)

    @classmethod
    def auxiliary(cls, data: LoadedTable, name: str, rows: IntArray, *, as_groups: bool = False) -> Self:
        """A column that only helps to impute the others. ``as_groups`` says that it holds labels, such as hospitals."""
        source, kind = tuple(data.entry(name).columns), "category" if as_groups else data.kind(name)
        if kind == "number":
            responses = data.responses(name, data.number_as_shown(name))
            column = cls.of_numbers(name, source, responses.answers.as_ranks().take(rows))
        elif kind == "date":
            dates = data.dates(name)[rows]
            days = np.where(np.isnat(dates), 0.0, dates.astype(np.int64))
            column = cls.of_numbers(name, source, Numbers(days, days, np.isnat(dates)))
        else:
            found = data.categories(name)
            codes, anything = found.codes[rows], tuple(range(len(found.labels)))
            column = cls.of_choices(name, source, Choices(codes, (anything,), codes < 0), tuple(found.labels))
        column = replace(column, needed=np.zeros(len(rows), dtype=np.bool_))
        return column.as_it_stands() if as_groups or not column.is_imputable else column

    @property
    def is_imputable(self) -> bool:
        variable = self.variable
        if (
            isinstance(variable, CategoricalVariable)
            and len(np.unique(variable.codes.clip(0))) > MOST_IMPUTED_LEVELS
        ):
            return False
        return not variable.blank.all()

    def as_it_stands(self) -> Self:
        """With nothing to draw, so that it only predicts the others: every inexact answer is one more level."""
        variable = self.variable
        levels = variable.levels if isinstance(variable, CategoricalVariable) else 0
        codes = np.where(variable.inexact, levels, variable.keys[0]).astype(np.intp)
        return replace(
            self, variable=CategoricalVariable.of(codes, levels + 1), needed=np.zeros_like(self.needed)
        )

    @property
    def method(self) -> str:
        variable = self.variable
        if isinstance(variable, NumericVariable):
            blanks, ranges = variable.blank.any(), (variable.inexact & ~variable.blank).any()
            return ", and ".join(
                ["predictive mean matching"] * int(blanks)
                + ["normal regression within its range"] * int(ranges)
            )
        if variable.levels <= 2:
            return "logistic regression"
        return "ordinal regression" if variable.ordered else "multinomial regression"

    def answers(self, drawn: FloatArray) -> FloatArray:
        """The variable's values as the table would have them: numbers, or positions among the levels."""
        if self.scores is not None:
            return self.scores[drawn.astype(np.intp)]
        return expit(drawn).round(12) if self.as_log_odds else drawn
