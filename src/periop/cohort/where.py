"""Conditions that choose the rows of an analysis. A row meets one, fails it, or is not known to do either."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.cohort.periods import parse_period
from periop.errors import InputError, TableError, did_you_mean, listed
from periop.messages import Setting
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.answers import Numbers
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.numbers import readings
from periop.vocabulary.parsing import parse_levels
from periop.vocabulary.responses import read_choices, read_texts
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called
from periop.vocabulary.spelling import is_missing, plain, value_key, yes_or_no

# Each with the end of a period that it compares with: "<=2023" takes in December, and "<2023" stops before January.
_ORDERINGS: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    "<=": (operator.le, 1),
    ">=": (operator.ge, 0),
    "<": (operator.lt, 0),
    ">": (operator.gt, 1),
}
_STRAY_SHARE = 0.02

_Span = tuple[float, float]
_Matches = tuple[BoolArray, BoolArray, BoolArray]
"""The rows that are certainly one of the values, those that are certainly none, and those that are missing."""


@dataclass(frozen=True)
class Condition:
    """``COLUMN=VALUE``, ``!=``, ``<``, ``<=``, ``>`` or ``>=``. ``a|b`` after ``=`` or ``!=`` is either value."""

    column: str
    sign: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        match = re.fullmatch(r"\s*(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(\S.*?)\s*", text)
        if not match:
            raise InputError(
                "where.malformed",
                "{where} is not COLUMN=VALUE, or the same with !=, <, <=, > or >=.",
                where=Setting("where", text),
                field="where",
            )
        return cls(match[1], match[2].replace("==", "="), match[3].strip("\"'"))

    def __str__(self) -> str:
        return f"{self.column} {self.sign} {self.value}"

    def left_out(self, data: LoadedTable) -> dict[str, BoolArray]:
        """The rows that it leaves out, by reason. A row counts under the first."""
        meets, fails = self.test(data)
        return {f"not {self}": fails, f"unknown whether {self}": ~meets}

    def test(self, data: LoadedTable) -> tuple[BoolArray, BoolArray]:
        """The rows that certainly meet it, and those that certainly do not. A missing value does neither."""
        if data.cells(self.column).has_nulls() and data.kind(self.column) == "category":
            data.require_filled_down(self.column)
        if self.sign in _ORDERINGS:
            if (found := self._on_a_scale(data, [self.value])) is None:
                raise self._error(
                    "where.not_on_a_scale", "{where}: compare with a plain number, or a date like 2024-03-31."
                )
            (cells, (span,)), (compare, end) = found, _ORDERINGS[self.sign]
            at_low, at_high = compare(cells.low, span[end]), compare(cells.high, span[end])
            return ~cells.missing & at_low & at_high, ~cells.missing & ~at_low & ~at_high
        values = [value.strip() for value in self.value.split("|")]
        # Finding what a long column takes for missing is slow, and matters only if such a word is asked for.
        is_absent = data.missing_in(self.column) if any(map(is_missing, values)) else is_missing
        stated = [value for value in values if not is_absent(value)]
        same, different, missing = (
            self._by_level(data, stated) or self._by_value(data, stated) or self._by_text(data, stated)
        )
        if len(stated) < len(values):
            same = same | (missing & ~data.states(self.column).unreadable)
        return (same, different) if self.sign == "=" else (different, same)

    def _error(self, code: str, /, *sentences: str, **fields: object) -> InputError:
        where = Setting("where", f"{self.column}{self.sign}{self.value}")
        return InputError(code, *sentences, where=where, field="where", **fields)

    def _on_a_scale(self, data: LoadedTable, values: list[str]) -> tuple[Numbers, list[_Span]] | None:
        """The column and the values as days, ranks or numbers."""
        are_dates = all(re.fullmatch(r"\d{4}-\d\d-\d\d", value) for value in values)
        if are_dates or data.kind(self.column) == "date":
            dates = data.dates(self.column)
            days = dates.astype(np.float64)
            return Numbers(days, days, np.isnat(dates)), [self._period(data, value) for value in values]
        if (ranks := data.ranks(self.column)) and (scale := shared_input_called(self.column)):
            given = read_texts(scale, values)
            if problem := given.problems.texts[-1]:
                raise self._error("where.not_a_level", "{where}: {problem}", problem=problem)
            return None if given.answers.is_open else (ranks, [(x, x) for x in given.answers.as_ranks().low])
        in_percent = data.shows_percent(self.column)
        numbers = [readings(plain(value).removesuffix("%" if in_percent else "").strip()) for value in values]
        if all("." in number and "," not in value for number, value in zip(numbers, values, strict=True)):
            question = NumberInput(name=self.column, label="", units={"%": 1}) if in_percent else None
            cells = data.number_ranges(self.column, question)
            if in_percent and not all(value.endswith("%") for value in values):
                raise self._error(
                    "where.per_cent", "{where}: the column is in per cent, so write the % sign."
                )
            return cells, [(number["."], number["."]) for number in numbers]
        return None

    def _period(self, data: LoadedTable, value: str) -> _Span:
        if period := parse_period(value, data.table.options.get("date_order")):
            return period
        raise self._error(
            "where.not_a_date",
            '{where}: the column holds dates, and "{value}" is not plainly one. Write a day, month, quarter or '
            "year, like 2024-03-31, 2024-03, 2024-Q1 or 2024.",
            value=value,
        )

    def _by_level(self, data: LoadedTable, values: list[str]) -> _Matches | None:
        """For a shared input, by meaning. A value unknown to it, such as a local specialty, is just another value."""
        shared = shared_input_called(self.column)
        if not isinstance(shared, CategoryInput) or read_choices(shared, values).problems:
            return None
        wanted = {level for value in values for level in parse_levels(shared, value) or ()}
        texts, codes = data.texts(self.column)
        read = read_choices(shared, texts)
        odd, missing = read.problems.present, read.answers.missing
        possible = [
            set() if skip else set(parse_levels(shared, text) or ())
            for text, skip in zip(texts, odd, strict=True)
        ]
        same = np.array([bool(levels) and levels <= wanted for levels in possible])
        different = ~missing & np.array([not levels & wanted for levels in possible])
        if shared.name != "specialty":
            different &= ~(odd if shared.name in ORDERED_INPUTS else _stray(odd, codes))
        return (same[codes], different[codes], (missing & ~odd)[codes]) if any(possible) else None

    def _by_value(self, data: LoadedTable, values: list[str]) -> _Matches | None:
        """For dates and numbers, so that 1.50 is 1.5. A number with a leading zero is a code."""
        if not values or any(map(is_missing, values)):
            return None
        is_dated = data.kind(self.column) == "date"
        if not is_dated and any(re.match(r"0\d", value) for value in values):
            return None
        try:
            found = self._on_a_scale(data, values)
        except TableError:
            if is_dated or any("-" in value[1:] for value in values):
                raise
            return None  # the column has words too
        if found is None:
            return None
        cells, spans = found
        possible = np.any([(cells.low <= last) & (first <= cells.high) for first, last in spans], axis=0)
        return possible & ~cells.inexact & ~cells.missing, ~possible & ~cells.missing, cells.missing

    def _by_text(self, data: LoadedTable, values: list[str]) -> _Matches:
        texts, codes = data.texts(self.column)
        missing = np.array(list(map(data.missing_in(self.column), texts)))
        key, unreadable = self._reading(data, texts, codes, missing, values)
        held = sorted({text.strip() for text, absent in zip(texts, missing, strict=True) if not absent})
        keys = set(map(key, held))
        for value in values:
            if key(value) not in keys:
                raise self._error(
                    "where.no_such_value",
                    '{where}: no row has "{value}".{hint} The column holds {held}. For several values, write a|b.',
                    value=value,
                    hint=did_you_mean(value, held),
                    held=listed(held),
                )
        wanted = set(map(key, values))
        same = ~missing & np.array([key(text) in wanted for text in texts])
        return same[codes], (~missing & ~same & ~unreadable)[codes], missing[codes]

    def _reading(
        self, data: LoadedTable, texts: list[str], codes: IntArray, missing: BoolArray, values: list[str]
    ) -> tuple[Callable[[str], object], BoolArray]:
        """How to compare the column's texts, and the stray words among its yeses and noes or its numbers."""
        others = ~missing & np.array([yes_or_no(text) is None for text in texts])
        answers = len(codes) - int((others | missing)[codes].sum())
        # N and F are both "no" only in a column that holds next to nothing else.
        is_yes_or_no = all(yes_or_no(value) is not None for value in values) and (
            not others.any()
            or ((_stray(others, codes) == others).all() and answers > 4 * others[codes].sum())
        )
        if is_yes_or_no and values:
            return yes_or_no, others
        words = ~missing & np.array([re.search(r"^\D*$|[^\W\d]{3}", text) is not None for text in texts])
        figures = [text for text, is_other in zip(texts, missing | words, strict=True) if not is_other]
        # "12 furlongs" among years makes the column look like labels, as "4a" would.
        is_number = (
            bool(values)
            and words.any()
            and (
                data.kind(self.column) == "number"
                or (
                    (_stray(words, codes) == words).all() and bool(figures) and all(map(str.isdigit, figures))
                )
            )
        )
        return value_key, _stray(words, codes) & is_number


def _stray(odd: BoolArray, codes: IntArray) -> BoolArray:
    """The odd values that are too rare to be a category of their own, as "ICU" is among numbered wards."""
    return odd & (np.bincount(codes, minlength=len(odd)) <= max(1, _STRAY_SHARE * len(codes)))
