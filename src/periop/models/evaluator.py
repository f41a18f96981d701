"""The one evaluator: responses in, risks out, for one patient or a hundred million."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.models.model import SYNTHETIC_CAUTION, Model, Outcome
from periop.models.ranges import Range, Ranges
from periop.models.screening import Screened, screen_all
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses


@dataclass(frozen=True)
class Risks:
    """One outcome's risk for each patient, as a probability. NaN is no value."""

    risk: FloatArray
    """NaN unless every possible answer gives the same risk."""
    low: FloatArray
    high: FloatArray
    group: IntArray
    """A position in the outcome's groups, or -1."""
    points: dict[str, FloatArray]
    notes: Notes
    reasons: Notes
    """Why there is no risk, without the patient's values, so that analyses can count it."""

    def is_high(self, cut_off: float) -> FloatArray:
        """1 where the risk is certainly at or above the cut-off, 0 where it is certainly below, else NaN."""
        return np.where(self.low >= cut_off, 1.0, np.where(self.high < cut_off, 0.0, np.nan))


def evaluate(
    model: Model, responses: Mapping[str, Responses], outcome: Outcome, *, assume_normal: bool = False
) -> Risks:
    """The risk of ``outcome`` for each row of ``responses``, which holds every input of the model."""
    screened = screen_all(model, outcome.name, responses, assume_normal)
    return Evaluation(model, screened).risks(outcome)


class Evaluation:
    """A model on screened answers. A panel's outcomes share one, so that nothing is worked out twice."""

    def __init__(self, model: Model, screened: Screened) -> None:
        self._screened = screened
        notes = screened.gaps + screened.remarks + screened.fills
        if model.synthetic:
            notes = Notes.where(np.ones(len(notes.codes), dtype=bool), SYNTHETIC_CAUTION) + notes
        self._notes = screened.refusals.otherwise(notes)
        self._with_gaps: tuple[IntArray, Ranges] | None = None
        answers, perhaps_missing = screened.answers, screened.perhaps_missing
        # Only the rows with a gap pay for the search for extremes.
        if screened.gaps and not screened.gaps.present.all():
            rows = np.flatnonzero(screened.gaps.present)
            gappy = {name: given.take(rows) for name, given in answers.items()}
            self._with_gaps = (
                rows,
                Ranges(model, gappy, {name: each[rows] for name, each in perhaps_missing.items()}),
            )
            answers, perhaps_missing = {name: given.pin() for name, given in answers.items()}, {}
        self.ranges = Ranges(model, answers, perhaps_missing, known=screened.terms)

    def risks(self, outcome: Outcome) -> Risks:
        scores = scores_of(outcome)
        ranges = [self.ranges.risk(outcome), *map(self.ranges.score, scores)]
        if self._with_gaps:
            rows, bounded = self._with_gaps
            ranges = [Range(whole.low.copy(), whole.high.copy()) for whole in ranges]
            for whole, part in zip(ranges, [bounded.risk(outcome), *map(bounded.score, scores)], strict=True):
                whole.low[rows], whole.high[rows] = part
        screened = self._screened
        if screened.refusals:
            refused = screened.refusals.present
            ranges = [Range(*(np.where(refused, np.nan, end) for end in each)) for each in ranges]
        risk, *points = (low if low is high else np.where(low == high, low, np.nan) for low, high in ranges)
        group = np.full(len(risk), -1)
        if outcome.groups:
            group = np.where(
                np.isnan(risk), -1, np.searchsorted([each.risk for each in outcome.groups], risk)
            )
        reasons = screened.refusal_reasons.otherwise(screened.gaps and screened.gaps.only(np.isnan(risk)))
        return Risks(risk, *ranges[0], group, dict(zip(scores, points, strict=True)), self._notes, reasons)


def scores_of(outcome: Outcome) -> list[str]:
    """The scores whose points are reported with this outcome."""
    return list(dict.fromkeys(term.score for term in outcome.formula.terms if term.kind == "score"))
