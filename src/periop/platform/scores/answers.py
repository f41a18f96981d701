"""An answer to one of a score's questions, where it came from, and what a clinician has said."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypedDict

from periop.errors import InputError
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.parsing import parse_levels, parse_number

NOT_MEASURED = "not measured"


class SourcedAnswer(TypedDict, total=False):
    """``text`` is what the score is given, and is absent if nothing settles the question.

    ``recorded`` is what the records alone say. ``passed_over`` tells of a record that was not used, and why.
    """

    text: str
    source: str
    date: str
    recorded: str
    passed_over: str
    unread: str
    """A record that bears on the question, and could not be read."""
    confirmed: bool


@dataclass(frozen=True)
class Confirmation:
    """A clinician's word on a form. ``seen`` is what it showed from the records, and ``given`` what they changed.

    An empty answer there says that it is not known. ``operation`` is what was booked at the time.
    """

    clinician: str
    at: datetime
    operation: str
    seen: Mapping[str, str]
    given: Mapping[str, str]
    unread: Mapping[str, str] = field(default_factory=dict)
    """The unread records that the form showed."""


def with_unit(number: str, unit: str) -> str:
    # "7 10^9/L" would read as two numbers.
    return f"{number} {'x' * unit[:1].isdigit()}{unit}".strip()


def number_and_unit(question: NumberInput, text: str) -> tuple[str, str]:
    """The two parts of an answer that `with_unit` wrote. Any other is left whole."""
    for unit in (question.unit, *question.units):
        if unit and text.endswith(ending := " " + with_unit("", unit)):
            return text.removesuffix(ending), unit
    return text, question.unit


def meaning_of(question: Input, text: str) -> tuple[float, ...] | None:
    """The levels or the ends that an answer allows. One that the question cannot take raises `InputError`."""
    if isinstance(question, CategoryInput):
        return parse_levels(question, text)
    return parse_number(question, text)


def fitted_to(question: Input, text: str) -> str | None:
    """A record's answer in the question's own terms, or None if the question cannot take it or it says nothing."""
    try:
        if isinstance(question, CategoryInput):
            levels = parse_levels(question, text) or ()
            says_something = 0 < len(levels) < len(question.levels)
            return "/".join(question.level_names[at] for at in levels) if says_something else None
        ends = parse_number(question, text)
        if ends is None or ends == (question.min, question.max):
            return None
        if ends[0] < ends[1] or not parse_quantity(text).unit:
            return text
    except InputError:
        return None
    # The record tables have converted it. The unit that needs the fewest figures is the laboratory's own.
    factors = {question.unit: 1.0, **question.units}
    unit = min(factors, key=lambda each: len(f"{ends[0] / factors[each]:.7e}".split("e")[0].rstrip("0")))
    return with_unit(f"{ends[0] / factors[unit]:.6g}", unit)


def is_within(question: Input, text: str, other: str) -> bool:
    """Whether all that one answer allows, the other allows too."""
    try:
        one, wider = meaning_of(question, text), meaning_of(question, other)
    except InputError:
        return False
    if one is None or wider is None:
        return False
    if isinstance(question, CategoryInput):
        return set(one) <= set(wider)
    return wider[0] <= one[0] and one[1] <= wider[1]


def levels_in(question: CategoryInput, text: str) -> list[str]:
    try:
        return [question.level_names[at] for at in parse_levels(question, text) or ()]
    except InputError:
        return []
