"""Answers worked out from others, and notes on those that contradict each other.

A derivation only narrows what was said, so an answer that was given stands, and an unknown source leaves a range.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from periop.arrays import BoolArray
from periop.errors import listed
from periop.messages import Message
from periop.models.model import Model
from periop.models.ranges import Range, input_term_range
from periop.models.relations import Contradiction, Derivation
from periop.vocabulary.answers import Answers, Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses

# A number that was written down rounded does not disagree with the same one worked out in full.
_ROUNDING = 0.05


def reconciled(model: Model, given: Mapping[str, Responses]) -> dict[str, Responses]:
    """Every input's responses, after the model's derivations and with a note on each contradiction."""
    responses = dict(given)
    for derivation in model.derivations:
        responses[derivation.input] = _derived(model, derivation, responses)
    for rule in model.contradictions:
        rows = _contradicted(model, rule, given)
        if model.derivations:
            rows = rows | _contradicted(model, rule, responses)
        if rows.any():
            name = next(name for name in rule.answers if name in model.terms_on)
            responses[name] = _noting(responses[name], _disagreement(rows, rule.answers, rule.note))
    return responses


def derived_number(model: Model, derivation: Derivation, responses: Mapping[str, Responses]) -> Range:
    """The lowest and highest value that the sources' answers allow."""
    low = high = np.ones(1)
    unbounded = np.zeros(1, dtype=bool)
    with np.errstate(all="ignore"):
        for terms, combine in ((derivation.factors, np.multiply), (derivation.divisors, np.divide)):
            for term in terms:
                part = input_term_range(model, term, responses[term.input].answers)
                corners = [combine(so_far, end) for so_far in (low, high) for end in part]
                low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
                if combine is np.divide:
                    unbounded = unbounded | ((part.low <= 0) & (part.high >= 0))
        unbounded = unbounded | np.isnan(low) | np.isnan(high)
        # The rounding keeps a clearance of exactly 85 on its edge.
        return Range(np.where(unbounded, -np.inf, low.round(9)), np.where(unbounded, np.inf, high.round(9)))


def _derived(model: Model, derivation: Derivation, responses: Mapping[str, Responses]) -> Responses:
    name, question = derivation.input, model.questions[derivation.input]
    stated = responses[name]
    own = [each for each in derivation.sources if each not in model.terms_on] or derivation.sources
    untried = np.logical_and.reduce([responses[each].answers.missing for each in own])
    if untried.all():
        return stated
    number = derived_number(model, derivation, responses)
    if isinstance(question, NumberInput):
        result, agrees = _as_number(question, stated, number, untried)
    else:
        result, agrees = _as_band(model, derivation, responses, number, untried)
    labels = listed(model.questions[each].label.casefold() for each in derivation.sources)
    note = f"{question.label.casefold()} is not what follows from {labels}, and was taken as given"
    result = _noting(result, _disagreement(~agrees, (name, *derivation.sources), note))
    still_open = result.answers.inexact & ~untried
    faults = reduce(add, (responses[each].problems for each in own))
    gaps = (
        Notes.where(
            still_open & responses[each].answers.inexact,
            Message("note.source_missing", "{source} is needed to work out {input}", source=each, input=name),
        )
        for each in own
    )
    return Responses(
        replace(result.answers, missing=stated.answers.missing & untried),
        result.problems.otherwise(faults.only(still_open)),
        reduce(add, gaps, result.remarks),
    )


def _as_number(
    question: NumberInput, stated: Responses, number: Range, untried: BoolArray
) -> tuple[Responses, BoolArray]:
    given = stated.answers.as_ranks()
    low, high = np.maximum(given.low, number.low), np.minimum(given.high, number.high)
    narrows = ~untried & (low <= high)
    implausible = ~untried & given.inexact & ((number.high < question.min) | (number.low > question.max))
    fault = Message("value.implausible", "{input} works out as implausible", input=question.name)
    answers = Numbers(np.where(narrows, low, given.low), np.where(narrows, high, given.high), given.missing)
    problems = stated.problems.otherwise(Notes.where(implausible, fault))
    return Responses(answers, problems, stated.remarks), untried | (low - high <= _ROUNDING * abs(high))


def _as_band(
    model: Model,
    derivation: Derivation,
    responses: Mapping[str, Responses],
    number: Range,
    untried: BoolArray,
) -> tuple[Responses, BoolArray]:
    question, stated = model.questions[derivation.input], responses[derivation.input]
    assert isinstance(question, CategoryInput)
    given, follows = _possible(question, stated.answers), question.levels_between(*number)
    if override := derivation.unless:
        switch, reply = model.questions[override.input], responses[override.input]
        assert isinstance(switch, CategoryInput)
        applies, replies = np.isin(switch.level_names, override.levels), _possible(switch, reply.answers)
        may, must = replies[:, applies].any(axis=1), ~replies[:, ~applies].any(axis=1)
        level = question.level_names.index(override.gives)
        follows[:, level] |= may
        note = Message(
            "note.overridden",
            "{input} taken as {level}, because of {source}",
            input=question.name,
            level=override.gives,
            source=override.input,
        )
        stated = _noting(stated, Notes.where(must & ~given[:, level], note) + reply.problems)
        given[must], follows[must] = False, True
        # A reply that was given and lost may have been the one that overrides.
        given[:, level] |= may & ~reply.answers.missing & ~reply.problems.present
    both = given & (follows | untried[:, None])
    agrees = np.count_nonzero(both, axis=1) > 0
    return replace(stated, answers=_choices(np.where(agrees[:, None], both, given))), agrees


def _choices(possible: BoolArray) -> Choices:
    bits = 1 << np.arange(possible.shape[1], dtype=np.int64)
    kinds, rows = np.unique(np.dot(possible, bits), return_inverse=True)
    levels = [tuple(np.flatnonzero(kind & bits).tolist()) for kind in kinds]
    return Choices.of(levels, np.zeros(len(levels), dtype=bool)).take(rows)


def _possible(question: CategoryInput, answers: Answers) -> BoolArray:
    """For each row, whether each level is possible."""
    assert isinstance(answers, Choices)
    positions = np.arange(len(question.levels))
    possible: BoolArray = answers.codes[:, None] == positions
    for index, span in enumerate(answers.spans):
        possible[answers.codes == -1 - index] = np.isin(positions, span)
    return possible


def _contradicted(model: Model, rule: Contradiction, responses: Mapping[str, Responses]) -> BoolArray:
    def certainly(name: str) -> BoolArray:
        answers = responses[name].answers
        assert isinstance(answers, Choices)
        levels = frozenset(map(model.levels_of(name).index, rule.answers[name]))
        return answers.within(levels) & ~answers.missing

    first, *others = rule.answers
    rows = certainly(first)
    return reduce(np.logical_and, map(certainly, others), rows) if rows.any() else rows


def _disagreement(rows: BoolArray, inputs: Collection[str], note: str) -> Notes:
    return Notes.where(
        rows,
        Message("note.answers_disagree", "the answers disagree: {note}", inputs=tuple(inputs), note=note),
    )


def _noting(responses: Responses, notes: Notes) -> Responses:
    return replace(responses, remarks=responses.remarks + notes)
