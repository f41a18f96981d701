"""How people write numbers: with either decimal mark, as a range, with a unit."""

import math
import re
from typing import Literal, NamedTuple

from periop.errors import InputError
from periop.vocabulary.spelling import plain

DecimalMark = Literal[".", ","]

# Finds 1,200 or 1.200 in a text: the mark could be a decimal one or stand between thousands.
TWO_READINGS = r"(?:^|[^0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?:$|[^0-9.,eE])"

_FORMS = {
    mark: re.compile(rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:e[+-]?\d+)?")
    for mark, other in (".,", ",.")
}
_NUMBER = r"[+-]?[.,]?\d(?:[\d.,']| (?=\d{3}))*(?:e[+-]?\d+)?"
_QUANTITY = re.compile(
    rf"(?P<prefix>[a-z]+ )?(?P<sign>[<>]=?)? ?(?P<first>{_NUMBER})(?: ?- ?(?P<second>{_NUMBER})|(?P<plus> ?\+))?"
    r" ?(?P<unit>[^\d.,+<>=-].*)?"
)
_LONGEST = 100


class Quantity(NamedTuple):
    """A number or a range as written. An open end is infinite; ``strict`` marks "<" and ">"."""

    low: float
    high: float
    strict: bool
    unit: str


def readings(text: str) -> dict[str, float]:
    """The value of a bare number under each decimal mark that makes sense of it."""
    return {
        mark: float(re.sub(rf"[^\de+{mark}-]", "", text).replace(",", "."))
        for mark, form in _FORMS.items()
        if re.match(r"[+-]?[.,]?\d", text) and form.fullmatch(text)
    }


def evident_mark(text: str) -> str | None:
    """The decimal mark that a text must be using, if it shows one: "," for "12,5 g/dL"."""
    for number in re.findall(_NUMBER, plain(text[:_LONGEST])):
        if len(marks := readings(number)) == 1:
            return next(iter(marks))
    return None


def parse_quantity(text: str, decimal: DecimalMark | None = None) -> Quantity:
    """Read "12,5", ">89", "65-79" or "120 g/L". ``decimal`` settles a number with two readings."""
    match = _QUANTITY.fullmatch(plain(text)) if len(text) <= _LONGEST else None
    if not match or (match["sign"] and (match["second"] or match["plus"])):
        raise InputError("value.not_a_number", "is not a number")
    low = high = _number(match["first"], decimal)
    sign = match["sign"] or ""
    if match["second"]:
        high = _number(match["second"], decimal)
    elif match["plus"] or sign.startswith(">"):
        high = math.inf
    elif sign:
        low = -math.inf
    if low > high:
        raise InputError("value.falling_range", "is not a number or a rising range")
    return Quantity(low, high, sign in ("<", ">"), (match["prefix"] or "") + (match["unit"] or ""))


def _number(text: str, decimal: DecimalMark | None) -> float:
    found = readings(text)
    if not found or not all(map(math.isfinite, found.values())):
        raise InputError("value.not_a_number", "is not a number")
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    if decimal is None and "," in text:
        raise InputError(
            "value.two_readings",
            "could be {small:g} or {large:g}; write it without the comma",
            small=found[","],
            large=found["."],
        )
    return found[decimal or "."]
