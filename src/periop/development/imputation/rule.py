"""What a model fitted to imputed data does with a missing answer. The rule needs no outcome, so it works in clinic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import POOLED, ModelInputs, Preprocessor
from periop.development.imputation.predictors import completed
from periop.development.methods.base import Fit
from periop.development.methods.tree.method import TreeFit
from periop.link import expit
from periop.models.formulas import Logistic
from periop.models.model import Fill, Model
from periop.models.terms import MissingTerm
from periop.stats.imputation.variables import CategoricalVariable, NumericVariable
from periop.stats.regression.logistic import fit_logistic
from periop.vocabulary.inputs import CategoryInput

_RIDGE = 0.01  # shares a shift equally among inputs that are always missing together


@dataclass(frozen=True, eq=False)
class FitWithRule:
    """A missing answer takes a ``typical`` value, and adds its ``shifts`` to the log odds.

    The shifts make the patients who lack each answer expect as many events as they did with their imputed answers.
    A tree has no log odds to shift. ``columns`` hold all the cohort's patients; the rule is learnt from some of them.
    """

    fit: Fit
    columns: Sequence[ImputationColumn]
    typical: Sequence[float]
    shifts: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def learn(cls, fit: Fit, columns: Sequence[ImputationColumn], datasets: Sequence[Dataset]) -> Self:
        """``datasets`` are those that were fitted, with their rows in one order."""
        data, used = datasets[0], {each.question.name for each in fit.preprocessors}
        answers = (
            np.array([each.predictors[column.name].values for each in datasets], dtype=np.float64)
            for column in columns
        )
        rule = cls(fit, columns, [_typical(*pair, data.rows) for pair in zip(columns, answers, strict=True)])
        lacking = {name: rows for name, rows in rule._lacking(data).items() if name in used and rows.any()}
        if isinstance(fit, TreeFit) or not lacking:
            return rule
        design = np.column_stack(list(lacking.values()))
        some = np.flatnonzero(design.any(axis=1))
        risk = np.mean([expit(fit.log_odds(each.take(some))) for each in datasets], axis=0)
        found = fit_logistic(
            design[some],
            risk,
            offset=rule.log_odds(data.take(some)),
            penalty=_RIDGE * np.eye(len(lacking)),
            start=np.zeros(len(lacking)),
        )
        return replace(rule, shifts=dict(zip(lacking, found.coefficients.tolist(), strict=True)))

    def _lacking(self, data: Dataset) -> dict[str, FloatArray]:
        return {each.name: each.variable.blank[data.rows].astype(np.float64) for each in self.columns}

    @property
    def preprocessors(self) -> Sequence[Preprocessor]:
        return self.fit.preprocessors

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]:
        return self.fit.outcome_fields(inputs)

    def filled(self, data: Dataset) -> Dataset:
        """A range takes its possible answer nearest to the typical one."""
        values = [
            _filled(column, usual, data.rows)
            for column, usual in zip(self.columns, self.typical, strict=True)
        ]
        return with_values(data, self.columns, values)

    def log_odds(self, data: Dataset) -> FloatArray:
        total, lacking = self.fit.log_odds(self.filled(data)), self._lacking(data)
        for name, shift in self.shifts.items():
            total = total + shift * lacking[name]
        return total

    def written_into(self, model: Model) -> Model:
        fills = dict(model.fills)
        for column, usual in zip(self.columns, self.typical, strict=True):
            question = model.questions.get(column.name)
            if question is None or column.name in model.optional or not column.needed.any():
                continue
            if isinstance(question, CategoryInput):
                level = column.labels[int(usual)]
                fills[column.name] = Fill(value=level if level in question.level_names else POOLED)
            else:
                fills[column.name] = Fill(value=usual)
        outcome = model.outcome()
        if isinstance(formula := outcome.formula, Logistic):
            terms = (MissingTerm(input=name, coefficient=shift) for name, shift in self.shifts.items())
            formula = Logistic(intercept=formula.intercept, terms=(*formula.terms, *terms))
            outcome = outcome.model_copy(update={"formula": formula})
        return model.model_copy(update={"fills": fills, "outcomes": (outcome,)})

    def in_words(self) -> Iterator[str]:
        """What a logistic model's equation needs besides."""
        for column, usual in zip(self.columns, self.typical, strict=True):
            if column.name in self.shifts:
                level = f"take it as {column.labels[int(usual)]} and " if column.labels else "also "
                yield f"If {column.name} is missing, {level}add {self.shifts[column.name]:.7g} to L."


def with_values(data: Dataset, columns: Sequence[ImputationColumn], values: Sequence[FloatArray]) -> Dataset:
    """The rows keep their order and their patterns."""
    predictors = completed(list(data.predictors.values()), columns, values)
    return replace(data, predictors=dict(zip(data.predictors, predictors, strict=True)))


def _typical(column: ImputationColumn, answers: FloatArray, rows: IntArray) -> float:
    """A number's mean. Of the levels that were imputed, the middle one of a scale, or else the commonest."""
    variable = column.variable
    if not (column.labels and isinstance(variable, CategoricalVariable)):
        return float(answers.mean())
    levels = (answers[:, blank] if (blank := variable.blank[rows]).any() else answers).ravel().astype(np.intp)
    return float(
        np.quantile(levels, 0.5, method="lower") if variable.ordered else np.bincount(levels).argmax()
    )


def _filled(column: ImputationColumn, usual: float, rows: IntArray) -> FloatArray:
    variable = column.variable.take(rows)
    if isinstance(variable, NumericVariable):
        return np.where(variable.blank, usual, np.clip(usual, variable.low, variable.high))
    levels = np.arange(variable.levels, dtype=np.float64) if column.scores is None else column.scores
    if column.scores is None:
        nearest = levels[np.where(variable.spans, np.abs(levels - usual), np.inf).argmin(axis=1)]
    else:
        possible = np.where(variable.spans, levels, np.nan)
        nearest = np.clip(usual, np.nanmin(possible, axis=1), np.nanmax(possible, axis=1))
    return np.append(levels, nearest[::-1])[variable.codes]
