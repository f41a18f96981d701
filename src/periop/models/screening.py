"""Responses made ready for a formula: limits applied, gaps filled, and a note on each of these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from periop.arrays import BoolArray
from periop.messages import Message
from periop.models.model import OWN_VALUE, Fill, Model, Restriction
from periop.models.ranges import KnownTerms, input_term_range
from periop.vocabulary.answers import Answers, Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, Input
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses

_MOST_FILLS_NAMED = 5
_GAPS = ("missing", "ambiguous", "unknown")
# In a model for 16 and over, "<18" is a child, but "<65" is an adult.
_LEAST_SHARE_INSIDE = 0.2


@dataclass
class Screened:
    """Answers that a formula can take, and what has to be said about them."""

    answers: dict[str, Answers]
    """Here ``missing`` marks only the answers that were filled."""
    refusals: Notes
    """Why a row gets no risk at all."""
    refusal_reasons: Notes
    """The first such reason, without the patient's values."""
    gaps: Notes
    """The missing and ambiguous answers that could move the risk."""
    remarks: Notes
    fills: Notes
    """The missing answers that were filled."""
    perhaps_missing: dict[str, BoolArray] = field(default_factory=dict)
    """For an input with a missing-value term, the rows whose answer is unknown: it may not have been measured."""
    terms: dict[str, KnownTerms] = field(default_factory=dict)
    """For each input, filled in as the formula reads it."""

    @cached_property
    def has_notes(self) -> bool:
        """For one that `screen` has finished with, which may then serve many patients."""
        return bool(self.refusals or self.gaps or self.remarks or self.fills)


def screen(model: Model, outcome: str, name: str, given: Responses, assume_normal: bool = False) -> Screened:
    """Check one input against the model's limits and cautions, and prepare it if ``outcome`` uses it."""
    question, used = model.questions[name], name in model.inputs_read(outcome)
    none = Notes.none(len(given.answers.missing))
    screened = Screened({}, none, none, none, none, none, terms={name: {}})
    needed = used or (not model.is_optional(name) and name not in model.terms_on)
    if name in model.fills:
        given = given.with_words_as_unreadable()
    if needed and given.problems:
        screened.refusals = given.problems
        screened.refusal_reasons = Notes.where(
            given.problems.present, Message("note.not_understood", "{input} not understood", input=name)
        )
    answers, unknown = given.answers, _unknown(question, given.answers)
    if unknown is not None:
        answers = replace(answers, missing=answers.missing | unknown)  # it says as little about a limit
    answers = _restrict(screened, model, question, answers, needed=needed)
    if used:
        screened.remarks += given.remarks
        if unknown is not None:
            answers = replace(answers, missing=given.answers.missing)
            if any(term.kind == "missing" for term in model.terms_on[name]):
                screened.perhaps_missing[name] = unknown
        answers = _fill(screened, question, answers, _fill_for(model, name, assume_normal))
        answers = _settle(screened, model, name, answers, unknown)
    screened.answers[name] = answers if used else answers.pin()
    return screened


def _unknown(question: Input, answers: Answers) -> BoolArray | None:
    """The rows, if any, that allow every answer without being missing: unreadable, or never asked."""
    if not answers.is_open:
        return None
    if isinstance(question, CategoryInput):
        assert isinstance(answers, Choices)
        whole = [-1 - index for index, span in enumerate(answers.spans) if len(span) == len(question.levels)]
        rows = np.isin(answers.codes, whole) & ~answers.missing
    else:
        assert isinstance(answers, Numbers)
        rows = (answers.low <= question.min) & (answers.high >= question.max) & ~answers.missing
    return rows if rows.any() else None


def screen_all(
    model: Model, outcome: str, responses: Mapping[str, Responses], assume_normal: bool = False
) -> Screened:
    return combined(
        [screen(model, outcome, name, responses[name], assume_normal) for name in model.questions]
    )


def combined(inputs: Sequence[Screened]) -> Screened:
    """All of a model's screened inputs as one."""
    first = inputs[0]
    whole = Screened({}, first.refusals, first.refusal_reasons, first.gaps, first.remarks, first.fills)
    for part in inputs:
        whole.answers |= part.answers
        whole.perhaps_missing |= part.perhaps_missing
        whole.terms |= part.terms
    noted = [part for part in inputs[1:] if part.has_notes]
    for part in noted:
        if part.refusals:
            whole.refusals += part.refusals
            whole.refusal_reasons = whole.refusal_reasons.otherwise(part.refusal_reasons)
        if part.gaps:
            whole.gaps += part.gaps
        if part.remarks:
            whole.remarks += part.remarks
    if filled := [part.fills for part in (first, *noted) if part.fills]:
        whole.fills = _listed_or_counted(filled)
    return whole


def _listed_or_counted(fills: list[Notes]) -> Notes:
    """Each filled input by name, or only their number on a row that has too many to read."""
    counts = np.sum([fill.present for fill in fills], axis=0)
    few = counts <= _MOST_FILLS_NAMED
    texts = (
        Message("note.many_filled", "{count} inputs missing: given the model's own values", count=count)
        for count in range(1, int(counts.max()) + 1)
    )
    return reduce(add, (fill.only(few) for fill in fills)) + Notes(counts * ~few, ("", *texts))


def within_limits(model: Model, name: str, answers: Answers) -> Answers:
    """Each row's possible answers, less those for which the model is not meant."""
    none = Notes.none(len(answers.missing))
    return _restrict(
        Screened({}, none, none, none, none, none), model, model.questions[name], answers, needed=False
    )


def _restrict(
    screened: Screened, model: Model, question: Input, answers: Answers, *, needed: bool
) -> Answers:
    """Refuse rows outside a limit, and narrow the others' possible answers to those inside it."""
    for caution in model.cautions:
        if caution.input == question.name:
            screened.remarks += Notes.where(
                _caught_by(caution, question, answers), _note_of(caution, "note.caution")
            )
    for limit in model.limits:
        if limit.input != question.name:
            continue
        outside = Notes.where(_caught_by(limit, question, answers), _note_of(limit, "note.outside_limits"))
        screened.refusals += outside
        screened.refusal_reasons = screened.refusal_reasons.otherwise(outside)
        if isinstance(answers, Choices):
            answers = answers.without(_positions(limit, question))
            continue
        lowest, highest = _allowed(limit)
        if needed:
            unsure = answers.inexact & ((answers.low < lowest) | (answers.high > highest))
            if question.name in model.terms_on:
                unsure &= ~answers.missing
            screened.remarks += Notes.where(
                unsure, _note_of(limit, "note.perhaps_outside_limits", "could not rule out: {note}")
            )
        answers = answers.clip(lowest, highest)
    return answers


def _note_of(rule: Restriction, code: str, template: str = "{note}") -> Message:
    return Message(code, template, input=rule.input, note=rule.note)


def _positions(rule: Restriction, question: Input) -> frozenset[int]:
    assert isinstance(question, CategoryInput)
    return frozenset(map(question.level_names.index, rule.levels))


def _allowed(rule: Restriction) -> tuple[float, float]:
    lowest = -math.inf if rule.min is None else rule.min
    return lowest, math.inf if rule.below is None else math.nextafter(rule.below, -math.inf)


def _caught_by(rule: Restriction, question: Input, answers: Answers) -> BoolArray:
    """Rows to which the rule applies for all their possible answers, or for nearly all of a stated range."""
    if isinstance(answers, Choices):
        return answers.within(_positions(rule, question))
    lowest, highest = _allowed(rule)
    outside = (answers.high < lowest) | (answers.low > highest)
    if answers.is_open:
        inside = np.minimum(answers.high, highest) - np.maximum(answers.low, lowest)
        outside |= ~answers.missing & (inside < _LEAST_SHARE_INSIDE * (answers.high - answers.low))
    return outside


def _fill_for(model: Model, name: str, assume_normal: bool) -> Fill | None:
    if assume_normal and name in model.normal:
        return Fill(value=model.normal[name], note="assumed normal")
    fill = model.fills.get(name)
    if fill and not fill.note and any(term.kind == "missing" for term in model.terms_on.get(name, ())):
        # The filled number is then only where the missing-value term is measured from.
        return Fill(value=fill.value, note=OWN_VALUE)
    return fill


def _fill(screened: Screened, question: Input, answers: Answers, fill: Fill | None) -> Answers:
    if fill is None or not answers.missing.any():
        return answers
    shown = fill.value if isinstance(fill.value, str) else f"{fill.value:.4g}"
    note = Message(
        "note.filled", "{input} missing: {how}", input=question.name, how=fill.note or f"taken as {shown}"
    )
    screened.fills = Notes.where(answers.missing, note)
    if isinstance(answers, Numbers):
        return answers.fill(float(fill.value))
    assert isinstance(question, CategoryInput)
    return answers.fill(question.level_names.index(str(fill.value)))


def _settle(
    screened: Screened, model: Model, name: str, answers: Answers, unknown: BoolArray | None
) -> Answers:
    """Make exact the answers whose possibilities no term tells apart, such as ">89" in SORT."""
    rows = np.flatnonzero(answers.inexact)
    if not len(rows):
        return answers
    unsure = answers.take(rows)
    matters = answers.inexact & (answers.missing | screened.perhaps_missing.get(name, False))
    for term in model.terms_on[name]:
        low, high = input_term_range(model, term, unsure)
        matters[rows] |= low < high
    if matters.any():
        codes = np.where(matters, np.where(answers.missing, 1, 2 if unknown is None else 2 + unknown), 0)
        notes = (Message(f"note.{gap}", "{input} {gap}", input=name, gap=gap) for gap in _GAPS)
        screened.gaps += Notes(codes, ("", *notes))
    return replace(answers.pin(rows=~matters), missing=answers.missing & ~matters)
