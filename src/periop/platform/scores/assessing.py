"""From a booking's records, and any clinician's word, to each score's risks. Nothing here touches the database."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from periop.errors import InputError
from periop.messages import Message
from periop.models.model import Model
from periop.models.patient import PatientRisk, patient_risk, patient_risks
from periop.platform.fhir.histories import History, ScoreRisks, TrackedBooking
from periop.platform.scores.answers import Confirmation, SourcedAnswer, is_within, levels_in
from periop.platform.scores.evidence import Rows
from periop.platform.scores.prefill import Prefill
from periop.platform.scores.questions import Questionnaire, Scores, questionnaire_of
from periop.platform.scores.sources import OF_THE_BOOKING, populations
from periop.platform.scoring.gaps import FOR_OTHERS, Gaps
from periop.reports.formats import capitalised
from periop.vocabulary.inputs import CategoryInput, Input

_OPEN = ("note.missing", "note.unknown", "note.ambiguous")
_MOST_TRIED = 24


def assess_scores(history: History, plan: TrackedBooking, rows: Mapping[str, Rows], scores: Scores) -> None:
    """Give a planned booking its ``answers`` and ``scores``."""
    asked, prefill = questionnaire_of(scores), Prefill(history, plan, rows)
    word = history.confirmation_of(plan)
    for key, question in asked.questions.items():
        answer = prefill.answer(question.input)
        if word and (word.operation == plan.operation or _is_of_the_patient(prefill, question.input)):
            answer = _with_word(answer, key, question.input, word, prefill, history)
        plan.answers[key] = answer
    for score, version in scores.items():
        plan.scores[score] = _scored(score, version.model, asked, plan.answers, word)


def scores_for(history: History, plan: TrackedBooking, rows: Mapping[str, Rows], scores: Scores) -> list[str]:
    """Those that nothing shows a performed operation to be outside, whether or not they assessed it."""
    asked, prefill = questionnaire_of(scores), Prefill(history, plan, rows)
    deciding = {"age", *(name for score in scores for name in populations().get(score, ()))}
    answers = {
        key: prefill.answer(each.input) if each.input.name in deciding else SourcedAnswer()
        for key, each in asked.questions.items()
    }
    return [name for name, each in scores.items() if _scored(name, each.model, asked, answers, None).risks]


def _is_of_the_patient(prefill: Prefill, question: Input) -> bool:
    """Whether an answer still holds when another operation is booked."""
    sources = prefill.sources_of(question)
    return bool(sources) and not any(each.kind in OF_THE_BOOKING for each in sources)


def _with_word(
    answer: SourcedAnswer, key: str, question: Input, word: Confirmation, prefill: Prefill, history: History
) -> SourcedAnswer:
    """The clinician's answer stands, until it is stale or the records come to say something new and different."""
    recorded, given = answer.get("recorded"), word.given.get(key)
    is_news = recorded is not None and recorded != word.seen.get(key)
    if given is None:
        return answer | SourcedAnswer(confirmed=True) if recorded and not is_news else answer
    if recorded and is_news and not is_within(question, given, recorded):
        said = f"{word.clinician}'s answer, {given or 'not known'}: the records have changed since"
        return answer | SourcedAnswer(passed_over=said)
    own = SourcedAnswer(recorded=recorded) if recorded else SourcedAnswer()
    if unread := answer.get("unread"):
        if unread != word.unread.get(key):
            return answer | SourcedAnswer(
                passed_over=f"{answer['passed_over']}. It came after {word.clinician}'s answer"
            )
        own |= SourcedAnswer(unread=unread, passed_over=answer["passed_over"])
    if given and prefill.is_stale(question, word.at):
        return own | SourcedAnswer(passed_over=f"{word.clinician}'s answer, {given}: it is too old")
    date = history.clock.local(word.at).isoformat(timespec="minutes")
    own |= SourcedAnswer(source=f"Answered by {word.clinician}", date=date, confirmed=True)
    return own | SourcedAnswer(text=given) if given else own


def _scored(
    score: str,
    model: Model,
    asked: Questionnaire,
    answers: Mapping[str, SourcedAnswer],
    word: Confirmation | None,
) -> ScoreRisks:
    own = {name: answers[key] for name, key in asked.keys[score].items()}
    for name, allowed in populations().get(score, {}).items():
        question = asked.questions[asked.keys[score][name]].input
        assert isinstance(question, CategoryInput)
        if (levels := levels_in(question, own[name].get("text", ""))) and allowed.isdisjoint(levels):
            return ScoreRisks(problem=f"{FOR_OTHERS} {model.population}")
    inputs = {name: own[name]["text"] for name in model.questions if "text" in own[name]}
    try:
        results = _results(model, tuple(inputs.items()))
    except InputError as error:
        return ScoreRisks(problem=capitalised(str(error)))
    if not (given := [each for each in results if each.risk_min is not None]):
        return ScoreRisks(problem=f"It does not apply: {results[0].note}.")
    risks = {each.outcome: {"low": each.risk_min or 0.0, "high": each.risk_max or 0.0} for each in given}
    gaps = Gaps(sources={name: _source_of(own[name]) for name in inputs})
    unsettled, cautions = _notes(given)
    if any(each.risk is None for each in given):
        gaps["unknown"] = [model.questions[name].label for name in unsettled]
        gaps["open"] = unsettled
    if cautions:
        gaps["cautions"] = cautions
    if word and any(each.get("confirmed") for each in own.values()):
        # An answer that has since been taken away is a change too.
        answered = (
            name for name, key in asked.keys[score].items() if word.seen.get(key) or word.given.get(key)
        )
        is_current = all(own[name].get("confirmed") for name in (*inputs, *answered))
        gaps["confirmed"] = {"by": word.clinician, "at": word.at.isoformat(), "is_current": is_current}
    estimates = (key for key in asked.keys[score].values() if asked.questions[key].is_estimate)
    if any(not answers[key].get("confirmed") for key in estimates):
        gaps["awaits_estimate"] = True
    return ScoreRisks(inputs, risks, gaps)


def _source_of(answer: SourcedAnswer) -> dict[str, str]:
    return {key: str(value) for key, value in answer.items() if key in ("text", "source", "date")}


@lru_cache(maxsize=4096)
def _results(model: Model, given: tuple[tuple[str, str], ...]) -> list[PatientRisk]:
    return [patient_risk(model, each.name, given, explain=False) for each in model.reported]


def _notes(results: Sequence[PatientRisk]) -> tuple[list[str], list[str]]:
    """The inputs that keep a risk open, and the model's other remarks."""
    unsettled, cautions = [], []
    for note in (note for each in results for note in each.notes):
        if isinstance(note, Message) and note.code in _OPEN:
            unsettled.append(str(note.fields["input"]))
        else:
            cautions.append(f"{capitalised(str(note))}.")
    return list(dict.fromkeys(unsettled)), list(dict.fromkeys(cautions))


def most_telling_first(model: Model, inputs: Mapping[str, str], unsettled: Sequence[str]) -> list[str]:
    """The open questions, in order of how much an answer would narrow the range, on average."""
    tried = [
        (name, text) for name in unsettled for text in _answers_to(model.questions[name], inputs.get(name))
    ]
    results = patient_risks(model, model.outcome().name, [{**inputs, name: text} for name, text in tried])
    widths: dict[str, list[float]] = {name: [] for name in unsettled}
    for (name, _), result in zip(tried, results, strict=True):
        if result.risk_min is not None and result.risk_max is not None:
            low, high = (min(max(end, 1e-9), 1 - 1e-9) for end in (result.risk_min, result.risk_max))
            widths[name].append(math.log(high / (1 - high)) - math.log(low / (1 - low)))
    return sorted(
        unsettled, key=lambda name: sum(widths[name]) / len(widths[name]) if widths[name] else math.inf
    )


def _answers_to(question: Input, given: str | None) -> Iterator[str]:
    if isinstance(question, CategoryInput):
        yield from (levels_in(question, given or "") or question.level_names)[:_MOST_TRIED]
    elif math.isfinite(middle := (question.min + question.max) / 2):
        yield f"{round(middle) if question.whole else middle:g}"
