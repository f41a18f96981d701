"""The one evaluator: responses in, risks out, for one patient or a hundred million."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.models.model import Model, Outcome
from periop.models.ranges import Range, Ranges
from periop.models.screening import Filling, Screened, screen_all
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


def evaluate(
    model: Model, responses: Mapping[str, Responses], outcome: Outcome, *, assume_normal: bool = False
) -> Risks:
    """The risk of ``outcome`` for each row of ``responses``, which holds every input of the model."""
    screened = screen_all(model, outcome.name, responses, Filling(assume_normal))
    return evaluate_screened(model, screened, outcome)


def evaluate_screened(model: Model, screened: Screened, outcome: Outcome) -> Risks:
    """``evaluate``, for a caller that needs the screened answers too."""
    scores = scores_of(outcome)
    ranges = _ranges(model, screened, outcome, scores)
    if screened.refusals:
        refused = screened.refusals.present
        ranges = [Range(*(np.where(refused, np.nan, end) for end in each)) for each in ranges]
    risk, *points = (low if low is high else np.where(low == high, low, np.nan) for low, high in ranges)
    group = np.full(len(risk), -1)
    if outcome.groups:
        group = np.where(np.isnan(risk), -1, np.searchsorted([each.risk for each in outcome.groups], risk))
    return Risks(
        risk=risk,
        low=ranges[0].low,
        high=ranges[0].high,
        group=group,
        points=dict(zip(scores, points, strict=True)),
        notes=screened.refusals.otherwise(screened.gaps + screened.remarks),
        reasons=screened.refusal_reasons.otherwise(screened.gaps and screened.gaps.only(np.isnan(risk))),
    )


def scores_of(outcome: Outcome) -> list[str]:
    """The scores whose points are reported with this outcome."""
    return list(dict.fromkeys(term.score for term in outcome.formula.terms if term.kind == "score"))


def _ranges(model: Model, screened: Screened, outcome: Outcome, scores: list[str]) -> list[Range]:
    """The risk and then each score. Only the rows with a gap pay for the search for extremes."""

    def results(ranges: Ranges) -> list[Range]:
        return [ranges.risk(outcome), *map(ranges.score, scores)]

    answers = screened.answers
    if not screened.gaps or screened.gaps.present.all():
        return results(Ranges(model, answers))
    rows = np.flatnonzero(screened.gaps.present)
    exact = results(Ranges(model, {name: given.pin() for name, given in answers.items()}))
    bounded = results(Ranges(model, {name: given.take(rows) for name, given in answers.items()}))
    merged = [Range(whole.low.copy(), whole.high.copy()) for whole in exact]
    for whole, part in zip(merged, bounded, strict=True):
        whole.low[rows], whole.high[rows] = part
    return merged
