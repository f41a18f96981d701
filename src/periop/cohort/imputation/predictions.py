"""A cohort's predictions, worked out again from each data set of imputed answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.cohort.load import Cohort
from periop.cohort.predictions import Prediction
from periop.models.evaluator import evaluate
from periop.models.screening import screen, within_limits
from periop.tables.columns.sources import find_source
from periop.vocabulary.answers import Answers, Choices


class IncompletePredictions:
    """``cohort`` keeps the patients to whom every predictor would give a value, if only their answers were exact.

    ``columns`` are the models' inputs and the columns of risks or ranks, for those patients. An answer that a model
    fills by its own rule is left to that rule, since the model is judged as it would be used.
    """

    def __init__(self, cohort: Cohort, *, assume_normal: bool, exactly: Sequence[str] = ()) -> None:
        """``exactly`` names inputs whose exact answer is needed, even where the model does without it."""
        self._assume_normal, self._exactly = assume_normal, exactly
        refusals = tuple(
            replace(
                each, reasons=each.reasons.only(np.isnan(each.risks.low) if each.risks else ~cohort.included)
            )
            for each in cohort.predictions
        )
        cohort = replace(
            replace(cohort, predictions=refusals).with_every_prediction(), predictions=cohort.predictions
        )
        found = dict(self._columns(cohort))
        if stuck := [each for each in found.values() if each.needed.any() and not each.is_imputable]:
            rows = np.flatnonzero(cohort.included)
            for column in stuck:
                lacking = np.isin(np.arange(len(cohort.data)), rows[column.needed])
                cohort = cohort.without(lacking, f"{column.name} missing, and cannot be imputed")
            found = dict(self._columns(cohort))
        self.cohort = cohort
        self._owners = list(found)
        self.columns = [each if each.is_imputable else each.as_it_stands() for each in found.values()]

    def _columns(self, cohort: Cohort) -> Iterator[tuple[tuple[int, str], ImputationColumn]]:
        rows = np.flatnonzero(cohort.included)
        for place, prediction in enumerate(cohort.predictions):
            if prediction.target is None:
                assert prediction.answers
                source = (
                    tuple(cohort.data.entry(prediction.name).columns)
                    if prediction.data is cohort.data
                    else ()
                )
                numbers = prediction.answers.take(rows)
                yield (
                    (place, ""),
                    ImputationColumn.of_numbers(prediction.name, source, numbers, is_risk=prediction.is_risk),
                )
                continue
            model, outcome = prediction.target.model, prediction.target.outcome.name
            for name in (each for each in model.questions if each in model.inputs_read(outcome)):
                given, question = prediction.responses[name].take(rows), model.questions[name]
                answers = given.answers
                for other in cohort.predictions:
                    if other.target and other.responses.get(name) is prediction.responses[name]:
                        answers = within_limits(other.target.model, name, answers)
                found = find_source(cohort.data.table, question)
                column = ImputationColumn.of_input(
                    question, tuple(found.entry.columns) if found else (), answers
                )
                needed = screen(model, outcome, name, given, self._assume_normal).answers[name].inexact
                yield (place, name), column if name in self._exactly else replace(column, needed=needed)

    def completed(self, values: Sequence[FloatArray], *, with_answers: bool = False) -> Cohort:
        """The cohort under one draw of the ``columns``. Its responses stay as written, unless ``with_answers``."""
        drawn: list[dict[str, tuple[BoolArray, FloatArray]]] = [{} for _ in self.cohort.predictions]
        for (place, name), column, draws in zip(self._owners, self.columns, values, strict=True):
            if column.needed.any():
                rows = self.cohort.included.copy()
                rows[rows] = column.needed
                drawn[place][name] = rows, draws[column.needed]
        predictions = (
            self._predicted(prediction, draws, with_answers) if draws else prediction
            for prediction, draws in zip(self.cohort.predictions, drawn, strict=True)
        )
        return replace(self.cohort, predictions=tuple(predictions))

    def _predicted(
        self, prediction: Prediction, drawn: dict[str, tuple[BoolArray, FloatArray]], with_answers: bool
    ) -> Prediction:
        if (target := prediction.target) is None:
            values = _put(prediction.values, *drawn[""])
            return replace(prediction, values=values, reasons=prediction.reasons.only(np.isnan(values)))
        responses = dict(prediction.responses)
        for name, (rows, values) in drawn.items():
            given = responses[name]
            problems = given.problems.only(~rows)
            responses[name] = replace(
                given, answers=_answered(given.answers, rows, values), problems=problems
            )
        risks = evaluate(target.model, responses, target.outcome, assume_normal=self._assume_normal)
        kept = responses if with_answers else prediction.responses
        return replace(prediction, values=risks.risk, reasons=risks.reasons, risks=risks, responses=kept)


def _put(into: NDArray[Any], rows: BoolArray, values: FloatArray) -> NDArray[Any]:
    filled = into.copy()
    filled[rows] = values
    return filled


def _answered(answers: Answers, rows: BoolArray, values: FloatArray) -> Answers:
    missing = answers.missing & ~rows
    if isinstance(answers, Choices):
        return replace(answers, codes=_put(answers.codes, rows, values), missing=missing)
    return replace(
        answers, low=_put(answers.low, rows, values), high=_put(answers.high, rows, values), missing=missing
    )
