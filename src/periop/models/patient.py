"""One patient's risk. This path imports neither Polars nor SciPy."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from periop.arrays import BoolArray
from periop.errors import InputError, did_you_mean, listed
from periop.models.catalogue import ModelSource, choose
from periop.models.deriving import derived_number, reconciled
from periop.models.evaluator import Evaluation, Risks, evaluate
from periop.models.explanation import Driver, Explainer
from periop.models.model import Group, Model, Outcome
from periop.models.screening import Screened, combined, screen
from periop.vocabulary.answers import Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, Input
from periop.vocabulary.notes import Notes, parts_of
from periop.vocabulary.parsing import as_text, with_unit
from periop.vocabulary.responses import Responses, read_texts


@dataclass(frozen=True)
class PatientRisk:
    """A probability from 0 to 1.

    ``risk`` is None when missing answers leave it open between ``risk_min`` and ``risk_max``.
    All three are None for a patient outside the model's limits, and ``note`` says why.
    """

    model: str
    outcome: str
    risk: float | None
    risk_min: float | None
    risk_max: float | None
    group: Group | None
    points: dict[str, float | None]
    note: str | None
    drivers: tuple[Driver, ...]
    high_risk: bool | None = None
    """Whether the risk is at or above the outcome's cut-off, if it has one and the answers settle that."""

    @property
    def notes(self) -> tuple[str, ...]:
        """The parts of ``note``, each with its ``code`` and ``fields``."""
        return parts_of(self.note or "")

    def __repr__(self) -> str:
        if self.risk_min is None:
            found = "no risk"
        else:
            found = f"{self.risk_min:.3g}" + (f" to {self.risk_max:.3g}" if self.risk is None else "")
        return f"<PatientRisk {self.model}, {self.outcome}: {found}{f' ({self.note})' if self.note else ''}>"

    def to_dict(self) -> dict[str, Any]:
        drivers = [{**asdict(driver), "inputs": list(driver.inputs)} for driver in self.drivers]
        return {**vars(self), "group": self.group and self.group.model_dump(), "drivers": drivers}


def risk(
    model: ModelSource,
    given: Mapping[str, object] | None = None,
    /,
    *,
    assume_normal: bool = False,
    **named: object,
) -> PatientRisk:
    """One patient's risk and what drives it: ``risk("sort", age=70, asa="III", ...)``.

    Answers are spelt as in a table, and may carry a unit: ``haemoglobin="120 g/L"``. One that is left out is
    unknown, and gives a range. ``None`` or ``"not measured"`` takes the model's own term for a missing value, if it
    has one. An answer that cannot be understood, or that the model does not ask for, is refused.
    """
    target = choose(model)
    answers = [*(given or {}).items(), *named.items()]
    return patient_risk(target.model, target.outcome.name, answers, assume_normal)


def patient_risk(
    model: Model,
    outcome_name: str,
    given: Iterable[tuple[str, object]],
    assume_normal: bool = False,
    *,
    explain: bool = True,
) -> PatientRisk:
    """``risk`` for a loaded model."""
    return patient_panel(model, [model.outcome(outcome_name)], given, assume_normal, explain=explain)[0]


def patient_panel(
    model: Model,
    outcomes: Sequence[Outcome],
    given: Iterable[tuple[str, object]],
    assume_normal: bool = False,
    *,
    explain: bool = True,
) -> list[PatientRisk]:
    """``patient_risk`` for several outcomes of a panel, which costs little more than for one."""
    assert model.panel or len(outcomes) == 1
    texts, first = _by_input(model, given), model.outcome().name if model.panel else outcomes[0].name
    read = {
        name: _read_answer(model, id(model), first, name, texts.get(name), assume_normal)
        for name in model.questions
    }
    if model.derivations or model.contradictions:
        read |= _reconciled(model, first, read, assume_normal)
    screened = combined([each.screened for each in read.values()])
    evaluation = Evaluation(model, screened)
    explainer = None
    if explain and not screened.refusals[0]:
        explainer = Explainer(model, evaluation.ranges, {name: each.words for name, each in read.items()})
    return [
        _result(model, outcome, evaluation.risks(outcome), 0, explainer.drivers(outcome) if explainer else ())
        for outcome in outcomes
    ]


def patient_risks(
    model: Model, outcome_name: str, patients: Sequence[Mapping[str, object]], *, assume_normal: bool = False
) -> list[PatientRisk]:
    """Many patients, without drivers. As in a table, an answer that is not understood gives a note and no risk."""
    outcome = model.outcome(outcome_name)
    texts = []
    for index, patient in enumerate(patients):
        try:
            texts.append(_by_input(model, patient.items()))
        except InputError as error:
            raise error.within(str(index)) from error
    responses = {}
    for name, question in model.questions.items():
        spellings = Notes.of([patient.get(name, "") for patient in texts])
        responses[name] = read_texts(question, spellings.texts).take(spellings.codes)
        if _would_be_filled(model, name, assume_normal):
            responses[name] = _unasked(
                responses[name], np.array([name not in each for each in texts], dtype=bool)
            )
    risks = evaluate(model, reconciled(model, responses), outcome, assume_normal=assume_normal)
    return [_result(model, outcome, risks, row, ()) for row in range(len(patients))]


class _ReadAnswer(NamedTuple):
    responses: Responses
    screened: Screened
    words: str


# Answers recur from patient to patient, and reading one costs more than the formula does.
@lru_cache(maxsize=4096)
def _read_answer(
    model: Model, _identity: int, outcome: str, name: str, text: str | None, assume_normal: bool
) -> _ReadAnswer:
    """One answer, screened and in words. None is a question that was not answered.

    It keeps the terms of one model, so an equal one has its own: each reloaded file would otherwise add to them.
    """
    question = model.questions[name]
    responses = read_texts(question, [text or ""])
    if problem := responses.problems[0]:
        stop = "" if problem.endswith(("?", ".")) else "."
        raise InputError("answer.not_understood", "{problem}{stop}", problem=problem, stop=stop, field=name)
    words = _in_words(question, responses, text or "")
    if text is None and _would_be_filled(model, name, assume_normal):
        responses = _unasked(responses, np.ones(1, dtype=bool))
    return _ReadAnswer(responses, screen(model, outcome, name, responses, assume_normal), words)


def _reconciled(
    model: Model, outcome: str, read: dict[str, _ReadAnswer], assume_normal: bool
) -> dict[str, _ReadAnswer]:
    """The readings that the other answers change. One that was worked out is worded with its number."""
    responses = reconciled(model, {name: each.responses for name, each in read.items()})
    changed = {
        name: _ReadAnswer(now, screen(model, outcome, name, now, assume_normal), read[name].words)
        for name, now in responses.items()
        if now is not read[name].responses
    }
    for derivation in model.derivations:
        name, question = derivation.input, model.questions[derivation.input]
        if name in changed and not responses[name].answers.is_open:
            words = _in_words(question, replace(responses[name], remarks=Notes.none(1)), "")
            low, high = derived_number(model, derivation, responses)
            was_open = read[name].responses.answers.is_open
            if isinstance(question, CategoryInput) and question.measurement and was_open and low == high:
                words += (
                    f" ({question.measurement.label.casefold()} {low[0]:.4g} {question.measurement.unit})"
                )
            changed[name] = changed[name]._replace(words=words)
    return changed


def _would_be_filled(model: Model, name: str, assume_normal: bool) -> bool:
    """Whether a missing answer takes the model's own value, which is for a test that was not done."""
    return name in model.fills and not (assume_normal and name in model.normal)


def _unasked(responses: Responses, rows: BoolArray) -> Responses:
    """With these rows unknown, and not missing: nobody has said that it was not measured."""
    return replace(responses, answers=replace(responses.answers, missing=responses.answers.missing & ~rows))


def _result(model: Model, outcome: Outcome, risks: Risks, row: int, drivers: Sequence[Driver]) -> PatientRisk:
    is_high = None if outcome.cut_off is None else _or_none(risks.is_high(outcome.cut_off)[row])
    return PatientRisk(
        model=model.name,
        outcome=outcome.name,
        risk=_or_none(risks.risk[row]),
        risk_min=_or_none(risks.low[row]),
        risk_max=_or_none(risks.high[row]),
        group=outcome.groups[risks.group[row]] if risks.group[row] >= 0 else None,
        points={name: _or_none(points[row]) for name, points in risks.points.items()},
        note=risks.notes[row] or None,
        drivers=tuple(drivers),
        high_risk=None if is_high is None else bool(is_high),
    )


def _by_input(model: Model, given: Iterable[tuple[str, object]]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for written, value in given:
        name = written if written in model.questions else _input_called(model, written)
        if name in texts:
            raise InputError("answer.given_twice", "{name} is given twice.", name=name, field=name)
        texts[name], question = as_text(value), model.questions[name]
        if question.kind == "category" and question.measurement and question.measurement.is_called(written):
            texts[name] = with_unit(texts[name], question.measurement.unit)
    return texts


def _input_called(model: Model, written: str) -> str:
    if name := model.input_called(written):
        return name
    hint = did_you_mean(written, model.questions)
    raise InputError(
        "answer.unknown_input",
        '{model} has no input "{written}".{hint} Its inputs are: {questions}.',
        model=model.name,
        written=written,
        hint=hint,
        questions=listed(model.questions),
        field=written,
    )


def _in_words(question: Input, response: Responses, text: str) -> str:
    answers = response.answers
    if answers.missing[0]:
        return "missing"
    if answers.inexact[0] or response.remarks:
        return text.strip()
    if isinstance(question, CategoryInput):
        assert isinstance(answers, Choices)
        level = question.levels[int(answers.codes[0])]
        return level.label or level.name
    assert isinstance(answers, Numbers)
    return f"{answers.low[0]:.6g} {question.unit}".strip()


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
