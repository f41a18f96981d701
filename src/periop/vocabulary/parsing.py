"""One written answer to one input. Every spelling is understood here and nowhere else.

A refusal is an ``InputError`` whose text completes a sentence that starts with the value.
"""

import math
import re
from contextlib import suppress

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.errors import InputError, did_you_mean, listed
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.numbers import DecimalMark, parse_quantity
from periop.vocabulary.spelling import asa_grades, plain, state_of, value_key, without_code, yes_or_no
from periop.vocabulary.states import State

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"\d\d?[-/. ]{_MONTH}(?:[-/. ]\d+)?|{_MONTH}[-/. ]\d\d?|(?:\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{4}})(?: 00:00:00)?"
)
_BAND_AS_DATE = (
    "A spreadsheet makes such a date of a band like 1-5, or of a number in a cell formatted for dates"
)


class ImplausibleError(InputError):
    """A number outside its input's range. ``unit`` is one in which it would be plausible."""

    def __init__(self, question: NumberInput, value: float, factor: float) -> None:
        fitting = (
            unit
            for unit, other in {question.unit: 1.0, **question.units}.items()
            if other != factor and question.min <= value / factor * other <= question.max
        )
        # An age of 999 is a code for "unknown" far more often than a number of days.
        self.unit = None if question.completed else next(fitting, None)
        side, limit = ("above", question.max) if value > question.max else ("below", question.min)
        hint = f"; is it in {self.unit}?" if self.unit else ""
        super().__init__(
            "value.implausible",
            "is implausible ({side} {limit}){hint}",
            side=side,
            limit=f"{limit:g} {question.unit}".rstrip(),
            hint=hint,
        )


def as_text(value: object) -> str:
    """A cell or an argument as a person would have typed it."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.floating):
        # Through text, so that a 32-bit 12.95 does not become 12.9499998.
        value = float(str(value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def parse_levels(question: CategoryInput, text: str) -> tuple[int, ...] | None:
    """The positions of the levels that ``text`` allows, or None if it is missing."""
    if found := question.meanings.get(question.key(text)):
        return found
    if (state := state_of(text)) is not State.VALUE:
        return tuple(range(len(question.levels))) if state is State.UNREADABLE else None
    for names in _respellings(question, text):
        meanings = [question.meanings.get(question.key(name), ()) for name in names]
        if meanings and all(meanings):
            return tuple(sorted({position for meaning in meanings for position in meaning}))
    if question.measurement and re.search(r"\d", text) and not _DATE.fullmatch(plain(text)):
        return _measured_levels(question, text)
    hint = did_you_mean(text, question.level_names) if question.unseen is None else ""
    hint = f" {_BAND_AS_DATE}" if _DATE.fullmatch(plain(text)) else hint
    raise InputError(
        "value.not_a_level",
        "is not one of {levels}{hint}",
        levels=listed(question.level_names),
        hint=hint and f".{hint}",
    )


def _measured_levels(question: CategoryInput, text: str) -> tuple[int, ...]:
    measurement = question.measurement
    assert measurement
    if measurement.mistaken_for and not parse_quantity(text).unit:
        raise InputError(
            "value.needs_a_unit",
            "could be a {label} or {other}; write a {label} with its unit, {unit}",
            label=measurement.label.casefold(),
            other=measurement.mistaken_for,
            unit=measurement.unit,
        )
    low, high = np.array([parse_number(measurement, text)]).T
    return tuple(np.flatnonzero(question.levels_between(low, high)).tolist())


def with_unit(text: str, unit: str) -> str:
    """A number or a range with this unit, unless it has its own. Any other text is left as it is."""
    with suppress(InputError):
        if unit and not parse_quantity(text, ".").unit:
            # "7 10^9/L" would read as two numbers.
            return f"{text} {'x' * unit[0].isdigit()}{unit}"
    return text


def _respellings(question: CategoryInput, text: str) -> list[list[str]]:
    """Other ways to read an answer, best first. Each lists the levels that it could be."""
    if question.spelling == "asa":
        return [asa_grades(text)]
    if question.spelling == "yes_no":
        answer = yes_or_no(text)
        return [] if answer is None else [["yes" if answer else "no"]]
    if question.spelling == "code":
        code = question.key(text)
        return [[code[:length]] for length in range(min(len(code), 32), 0, -1)]
    return [[value_key(text)], [without_code(text)], re.split(r"/| or ", plain(text))]


def parse_number(
    question: NumberInput, text: str, *, factor: float = 1.0, decimal: DecimalMark | None = None
) -> tuple[float, float] | None:
    """The lowest and highest value that ``text`` allows, in the input's unit, or None if it is missing.

    ``factor`` converts from the column's unit; a unit written in the text takes its place.
    """
    if (state := state_of(text)) is not State.VALUE:
        return (question.min, question.max) if state is State.UNREADABLE else None
    if _DATE.fullmatch(plain(text)):
        raise InputError("value.is_a_date", "is not a number. {cause}", cause=_BAND_AS_DATE)
    written = parse_quantity(text, decimal)
    factor = question.factor(written.unit) if written.unit else factor
    low, high = convert(np.array([written.low, written.high]), factor).tolist()
    if low < high:
        in_steps = (question.whole or question.completed) and factor == 1
        low, high = _closed_range(low, high, strict=written.strict, in_steps=in_steps)
    elif question.whole and low % 1:
        raise InputError("value.not_whole", "is not a whole number")
    if low > question.max or high < question.min:
        raise ImplausibleError(question, low if low > question.max else high, factor)
    return max(low, question.min), min(high, question.max)


def _closed_range(low: float, high: float, *, strict: bool, in_steps: bool) -> tuple[float, float]:
    """Both ends as values that are possible. In steps, ">89" starts at 90 and "65-79" ends just below 80."""
    if strict:
        above = low + 1 if in_steps and low.is_integer() else math.nextafter(low, math.inf)
        return above, math.nextafter(high, -math.inf)
    return low, math.nextafter(high + 1, -math.inf) if in_steps and high.is_integer() else high


def convert(values: FloatArray, factor: float) -> FloatArray:
    """Change unit. The rounding keeps 129.5 g/L on the edge at 12.95 g/dL, not a hair below it."""
    with np.errstate(over="ignore"):
        return values if factor == 1 else np.round(values * factor, 10)


def is_acceptable(question: NumberInput, values: FloatArray) -> BoolArray:
    """Which plain, converted numbers ``parse_number`` would return unchanged."""
    plausible = (values >= question.min) & (values <= question.max)
    return plausible & (values == np.floor(values)) if question.whole else plausible
