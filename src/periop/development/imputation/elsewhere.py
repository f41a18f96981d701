"""Predictors whose missing answers another program imputed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.cohort.imputation.stacked import StackedCohorts
from periop.cohort.load import Cohort
from periop.development.design.candidates import Candidates
from periop.development.design.dataset import Number, Predictor
from periop.vocabulary.answers import Choices, Numbers


@dataclass(frozen=True, eq=False)
class GivenDraws:
    """``values`` has each data set's values of each of the ``columns``, for the included rows of ``cohort``.

    An answer counts as missing if the original lacks it, or if the data sets disagree about it.
    """

    cohort: Cohort
    predictors: list[Predictor]
    left_out: dict[str, str]
    columns: list[ImputationColumn]
    values: list[list[FloatArray]]

    @classmethod
    def read(cls, cohort: Cohort, stacked_by: str, candidates: Candidates) -> Self:
        stack = StackedCohorts.of(cohort, stacked_by)
        together, read, left_out = replace(candidates, complete_cases=True).read_some(stack.together)
        first, rows = stack.in_every_dataset(together)
        places = np.cumsum(together.included) - 1
        values = [[each.values[places[own]].astype(np.float64) for each in read] for own in rows]
        predictors = [replace(each, values=each.values[places[rows[0]]]) for each in read]
        original = None if stack.original_of is None else stack.original_of[stack.patients[rows[0]]]
        columns = []
        for predictor, drawn in zip(predictors, zip(*values, strict=True), strict=True):
            name, lacking = predictor.question.name, np.ptp(drawn, axis=0) > 0
            if original is not None:
                lacking |= ~cohort.data.states(name).value[original]
            if isinstance(predictor, Number):
                columns.append(ImputationColumn.of_numbers(name, (), Numbers(drawn[0], drawn[0], lacking)))
            else:
                labels = predictor.question.level_names
                answers = Choices(
                    np.where(lacking, -1, predictor.values), (tuple(range(len(labels))),), lacking
                )
                columns.append(ImputationColumn.of_choices(name, (), answers, labels))
        return cls(first, predictors, left_out, columns, values)

    def draw(self, rows: IntArray, seed: int) -> Sequence[FloatArray]:
        """One of the data sets, which differs from resample to resample."""
        chosen = np.random.default_rng([seed, int(np.count_nonzero(np.diff(rows) == 0)), len(rows)]).integers(
            len(self.values)
        )
        return [each[rows] for each in self.values[chosen]]
