"""A sheet's cells as columns: what they hold, and what the sheet shows besides."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import polars as pl
from python_calamine import CellError

from periop.tables.layout.account import DateSystem
from periop.tables.layout.header import is_unit

Span = tuple[tuple[int, int], tuple[int, int]]
"""The first and last cells of a merged range, each as its row and column from 0."""

_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')
_CAPTION = re.compile(r'(?:[0#?]|General)((?:"[^"]*"|\\.| )+)(?:_.)?(?:;|$)')
_SHORT_UNIT = re.compile(
    r"(?i)[hdmy]|(?:hr|hour|min|minute|day|wk|week|mo|mth|month|lb)s?|st|oz|in|kpa|°[cf]"
)
_WORDS = re.compile(r'"([^"]+)";(?:"([^"]+)")?;"([^"]+)"(?:;@?)?')
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_PLAIN_NUMBER = re.compile(r"[-+.\de]+")


@dataclass
class SheetDetails:
    """What the library that reads the values does not give. Rows and columns count from 0."""

    date_system: DateSystem | None
    has_formats: bool = True
    """False if they could not be read, so that 0.05 may be a cell that shows 5%."""
    formats: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """By column and row, those that `changes_meaning`."""
    uncalculated: list[tuple[int, int]] = field(default_factory=list)
    struck: list[tuple[int, int]] = field(default_factory=list)
    raised: dict[tuple[int, int], str] = field(default_factory=dict)
    """The text of cells with a superscript, whose value has it as one more digit."""
    hidden_rows: set[int] = field(default_factory=set)
    merged: list[Span] = field(default_factory=list)


def changes_meaning(number_format: str) -> bool:
    """Whether a format shows a number in per cent, with a unit, with leading zeros, or as a word."""
    return any(shows(number_format) for shows in (_is_percent, _unit_shown, _padded_digits, _words_shown))


def with_superscripts(runs: Iterable[tuple[str, bool]]) -> str:
    """A cell's text, from its pieces and whether each is raised."""
    return "".join(text.translate(_RAISED) if is_raised else text for text, is_raised in runs)


@cache
def _unit_shown(number_format: str) -> str:
    """The unit that a format writes after the number, as `0" months"` does."""
    found = _CAPTION.search(number_format)
    caption = re.sub(r'["\\]', "", found[1]).strip() if found else ""
    return caption if caption != "%" and (is_unit(caption) or _SHORT_UNIT.fullmatch(caption)) else ""


@cache
def _words_shown(number_format: str) -> dict[str, str]:
    """What stands for 1, -1 and 0 in a format such as `"Alive";;"Dead"`."""
    found = _WORDS.fullmatch(number_format)
    return (
        {number: word for number, word in zip(("1", "-1", "0"), found.groups(), strict=True) if word}
        if found
        else {}
    )


def _positive_part(number_format: str) -> str:
    return _LITERAL.sub("", number_format).partition(";")[0]


@cache
def _is_percent(number_format: str) -> bool:
    """Only a bare % multiplies by 100; one in quotes is a caption."""
    return "%" in _positive_part(number_format)


@cache
def _padded_digits(number_format: str) -> int:
    whole = _positive_part(number_format).partition(".")[0]
    return whole.count("0") if re.fullmatch(r"0[ 0/-]*0", whole) else 0


def own_value(cell: object) -> object:
    """A cell with an error as its text, and a whole number as an integer."""
    if isinstance(cell, CellError):
        return cell.value
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell


def text_of(cell: object) -> str | None:
    match own_value(cell):
        case None | "":
            return None
        case bool():
            return str(cell).lower()
        case dt.date() if not isinstance(cell, dt.datetime):
            return f"{cell} 00:00:00"
        case value:
            return str(value)


def typed_column(cells: Sequence[Any]) -> pl.Series:
    """Numbers, dates or times if every cell is one, and otherwise text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {str}:
        return pl.Series(cells, dtype=pl.String).replace("", None)
    if str in kinds and "" in cells:
        return typed_column([None if cell == "" else cell for cell in cells])
    if kinds and kinds <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64)
        is_whole = ((numbers == numbers.floor()) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if is_whole else numbers
    if kinds in ({dt.date}, {dt.time}):
        return pl.Series(cells)
    if kinds and kinds <= {dt.date, dt.datetime}:
        moments = [dt.datetime.combine(cell, dt.time()) if type(cell) is dt.date else cell for cell in cells]
        return pl.Series(moments, dtype=pl.Datetime("ms"))
    return pl.Series(list(map(text_of, cells)), dtype=pl.String)


def as_shown(values: pl.Series, formats: Sequence[str | None]) -> pl.Series:
    """The column as text with each cell's per-cent sign, unit, word or leading zeros. Nothing is rounded."""
    used = {each for each in formats if each}
    # Padding fractions would pass 38.9 off as a code, when it may have been 038.90.
    if not used or (
        values.dtype == pl.Float64 and not any(_is_percent(each) or _unit_shown(each) for each in used)
    ):
        return values

    def shown(text: str | None, form: str | None) -> str | None:
        if text is None or form is None or not _PLAIN_NUMBER.fullmatch(text):
            return text
        if _is_percent(form):
            # Exactly three decimals could be taken for thousands.
            percent = f"{float(text) * 100:.15g}"
            return f"{percent}0%" if percent[-4:-3] == "." else f"{percent}%"
        if word := _words_shown(form).get(text.removesuffix(".0")):
            return word
        if unit := _unit_shown(form):
            return f"{text.removesuffix('.0')} {unit}"
        whole, point, rest = text.removesuffix(".0").partition(".")
        return whole.zfill(_padded_digits(form)) + point + rest

    return pl.Series(list(map(shown, values.cast(pl.String), formats)), dtype=pl.String)
