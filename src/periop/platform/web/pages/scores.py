"""The scores' part of the patient page: the form, and what comes back from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from periop.errors import InputError
from periop.platform.db.operations import BookedOperation, StoredPrediction
from periop.platform.scores.answers import (
    NOT_MEASURED,
    Confirmation,
    SourcedAnswer,
    is_within,
    levels_in,
    number_and_unit,
    with_unit,
)
from periop.platform.scores.assessing import most_telling_first
from periop.platform.scores.questions import Scores, questionnaire_of
from periop.platform.scores.sources import populations
from periop.service.calculator.form import Question
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.numbers import parse_quantity

NOT_KNOWN = "?"
_LONGEST_ANSWER, _LONGEST_RECORD = 100, 300


@dataclass(frozen=True)
class FormField:
    """A question as the form shows it. ``spans`` are the levels of an answer that allows several."""

    key: str
    question: Question
    answer: SourcedAnswer
    value: str
    unit: str
    spans: Sequence[str]
    fault: str


def _field(
    key: str, question: Question, answer: SourcedAnswer, sent: Mapping[str, str] | None, fault: str
) -> FormField:
    value, unit, spans = answer.get("text", ""), "", []
    if isinstance(question.input, NumberInput):
        value, unit = number_and_unit(question.input, value)
    elif len(levels := levels_in(question.input, value)) > 1:
        value, spans = "", levels
    if answer.get("confirmed") and "text" not in answer and question.control in ("buttons", "menu"):
        value = NOT_KNOWN
    if sent is not None:
        value, unit = sent.get(f"none:{key}") or sent.get(f"answer:{key}", ""), sent.get(f"unit:{key}", unit)
    return FormField(key, question, answer, value, unit, spans, fault)


def _open_keys(prediction: StoredPrediction, keys: Mapping[str, str]) -> list[str]:
    inputs = {name: each["text"] for name, each in prediction.gaps.get("sources", {}).items()}
    names = most_telling_first(prediction.version.model, inputs, prediction.gaps.get("open", []))
    return [keys[name] for name in names if name in keys]


def score_values(
    operation: BookedOperation,
    scores: Scores,
    *,
    shows_risks: bool,
    sent: Mapping[str, str] | None = None,
    faults: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """For ``scores.html`` and ``questions.html``. The questions that would close a range come first."""
    asked, answers = questionnaire_of(scores), operation.details.get("answers", {})
    own = [each for each in operation.scores if each.name in scores and operation.status == "planned"]
    closing = {
        each.name: _open_keys(each.prediction, asked.keys[each.name]) for each in own if each.prediction
    }
    # A score that is for other operations asks only what would bring this one in.
    wanted = {
        key
        for each in own
        for name, key in asked.keys[each.name].items()
        if not each.is_for_others or name in populations()[each.name]
    }
    estimates = [key for key in wanted if asked.questions[key].is_estimate and not answers.get(key)]
    first = list(dict.fromkeys([*estimates, *(key for keys in closing.values() for key in keys)]))
    fields = {
        key: _field(key, question, answers.get(key, {}), sent, (faults or {}).get(key, ""))
        for key, question in asked.questions.items()
        if key in wanted
    }
    others = [each for key, each in fields.items() if key not in first]
    return {
        "shows_risks": shows_risks,
        "closing": {score: [fields[key] for key in keys] for score, keys in closing.items()},
        "to_answer": [fields[key] for key in first],
        "to_check": [each for each in others if each.answer.get("text")],
        "needless": [each for each in others if not each.answer.get("text")],
        "not_known": NOT_KNOWN,
        "not_done": NOT_MEASURED,
    }


def read_answers(
    scores: Scores, fields: Mapping[str, str], clinician: str, now: datetime
) -> tuple[Confirmation, dict[str, str]]:
    """What the form says, and what is wrong with any answer in it."""
    seen, given, faults = {}, {}, {}
    for key, question in questionnaire_of(scores).questions.items():
        if f"seen:{key}" not in fields:
            continue
        if recorded := fields[f"seen:{key}"][1:_LONGEST_ANSWER]:
            seen[key] = recorded
        text = _typed(question, fields, key)
        if text in ("", NOT_KNOWN):
            is_span = (
                isinstance(question.input, CategoryInput) and len(levels_in(question.input, recorded)) > 1
            )
            if (text and question.is_estimate) or (recorded and (text or not is_span)):
                given[key] = ""
        elif fault := question.fault_in(text):
            faults[key] = fault
        elif not (is_within(question.input, text, recorded) and is_within(question.input, recorded, text)):
            given[key] = text
    keys = questionnaire_of(scores).questions
    unread = {key: fields[f"unread:{key}"][:_LONGEST_RECORD] for key in keys if f"unread:{key}" in fields}
    return Confirmation(clinician, now, fields.get("operation", ""), seen, given, unread), faults


def _typed(question: Question, fields: Mapping[str, str], key: str) -> str:
    if question.filled_by and f"none:{key}" in fields:
        return NOT_MEASURED
    text = " ".join(fields.get(f"answer:{key}", "").split())[:_LONGEST_ANSWER]
    if not isinstance(question.input, NumberInput):
        return text
    try:
        has_unit = bool(parse_quantity(text, ".").unit)
    except InputError:
        return text
    return text if has_unit else with_unit(text, fields.get(f"unit:{key}", question.input.unit))
