"""Candidate predictors as the columns of an imputation model, and the draws as predictors again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from periop.arrays import FloatArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.cohort.load import Cohort
from periop.development.design.columns import is_imputable
from periop.development.design.dataset import Category, Number, Predictor, changed
from periop.vocabulary.answers import Choices
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.shared import shared_input_called


def column_of(cohort: Cohort, predictor: Predictor) -> ImputationColumn:
    """``predictor`` holds the included rows. The table is read again for the ranges that it could not hold."""
    data, name, rows = cohort.data, predictor.question.name, np.flatnonzero(cohort.included)
    source = tuple(data.entry(name).columns)
    if isinstance(predictor, Number):
        answers = data.responses(name, predictor.question).answers.take(rows)
        return ImputationColumn.of_input(predictor.question, source, answers)
    labels = predictor.question.level_names[: predictor.size]
    codes, spans = np.where(predictor.missing, -1, predictor.values), [tuple(range(len(labels)))]
    scale = shared_input_called(name)
    if is_imputable(predictor) and isinstance(scale, CategoryInput) and (written := data.levels(name, scale)):
        for index, span in enumerate(written.spans):
            allowed = [labels.index(each) for each in np.take(scale.level_names, span) if each in labels]
            codes[predictor.missing & (written.codes[rows] == -1 - index)] = -1 - len(spans)
            spans.append(tuple(allowed) or spans[0])
    column = ImputationColumn.of_choices(name, source, Choices(codes, tuple(spans), codes == -1), labels)
    return column if is_imputable(predictor) else column.as_it_stands()


def completed(
    predictors: Sequence[Predictor], columns: Sequence[ImputationColumn], values: Sequence[FloatArray]
) -> list[Predictor]:
    """With the drawn values, and no level for a missing answer."""
    found = []
    for each, column, drawn in zip(predictors, columns, values, strict=True):
        if not column.needed.any():
            found.append(each)
        elif isinstance(each, Number):
            found.append(replace(each, values=drawn))
        else:
            question = changed(each.question, levels=each.question.levels[: each.size])
            found.append(Category(question, drawn.astype(np.intp)))
    return found
