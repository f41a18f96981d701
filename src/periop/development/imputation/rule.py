"""What a model fitted to imputed data does with a missing answer. The rule needs no outcome, so it works in clinic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import POOLED
from periop.development.imputation.predictors import completed
from periop.models.model import Fill, Model
from periop.stats.imputation.variables import NumericVariable
from periop.vocabulary.inputs import CategoryInput


@dataclass(frozen=True, eq=False)
class MissingRule:
    """A missing answer is taken as what was typically imputed: a number's mean, or a category's commonest level.

    ``columns`` hold all the cohort's patients, and ``typical`` was learnt from some of them.
    """

    columns: Sequence[ImputationColumn]
    typical: Sequence[float]

    @classmethod
    def learn(
        cls, columns: Sequence[ImputationColumn], rows: IntArray, drawn: Sequence[Sequence[FloatArray]]
    ) -> Self:
        """``drawn`` has each data set's values of each column, for these ``rows``."""
        typical = []
        for column, values in zip(columns, zip(*drawn, strict=True), strict=True):
            blank = column.variable.blank[rows]
            answers = np.concatenate([each[blank] if blank.any() else each for each in values])
            usual = np.bincount(answers.astype(np.intp)).argmax() if column.labels else answers.mean()
            typical.append(float(usual))
        return cls(columns, typical)

    def applied(self, data: Dataset) -> Dataset:
        """A range takes its possible answer nearest to the typical one."""
        values = [
            _filled(column, usual, data.rows)
            for column, usual in zip(self.columns, self.typical, strict=True)
        ]
        predictors = completed(list(data.predictors.values()), self.columns, values)
        return replace(data, predictors=dict(zip(data.predictors, predictors, strict=True)))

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
        return model.with_fills(fills)


def _filled(column: ImputationColumn, usual: float, rows: IntArray) -> FloatArray:
    variable = column.variable.take(rows)
    if isinstance(variable, NumericVariable):
        return np.where(variable.blank, usual, np.clip(usual, variable.low, variable.high))
    levels = np.arange(variable.levels, dtype=np.float64) if column.scores is None else column.scores
    if column.scores is None:
        nearest = levels[np.where(variable.spans, np.abs(levels - usual), np.inf).argmin(axis=1)]
    else:
        nearest = np.clip(
            usual,
            *(pick(np.where(variable.spans, levels, np.nan), axis=1) for pick in (np.nanmin, np.nanmax)),
        )
    return np.append(levels, nearest[::-1])[variable.codes]
