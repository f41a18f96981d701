"""``--where``: conditions that choose the rows of an analysis."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, NoReturn

import numpy as np

from periop.arrays import BoolArray
from periop.errors import InputError, TableError, did_you_mean, listed
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.answers import Numbers
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.numbers import readings
from periop.vocabulary.parsing import parse_levels
from periop.vocabulary.responses import read_choices, read_texts
from periop.vocabulary.shared import shared_input_called
from periop.vocabulary.spelling import is_missing, plain, value_key, yes_or_no

_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}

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
                f'--where "{text}" is not COLUMN=VALUE, or the same with !=, <, <=, > or >=.', field="where"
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
        if self.sign in _ORDERINGS:
            cells, (value,) = self._on_a_scale(data, [self.value]) or self._not_on_a_scale()
            at_low, at_high = (_ORDERINGS[self.sign](end, value) for end in (cells.low, cells.high))
            return ~cells.missing & at_low & at_high, ~cells.missing & ~at_low & ~at_high
        values = [value.strip() for value in self.value.split("|")]
        # Finding what a long column takes for missing is slow, and matters only if such a word is asked for.
        is_absent = data.missing_in(self.column) if any(map(is_missing, values)) else is_missing
        stated = [value for value in values if not is_absent(value)]
        same, different, missing = (
            self._by_level(data, stated) or self._by_value(data, stated) or self._by_text(data, stated)
        )
        if len(stated) < len(values):
            same = same | missing
        return (same, different) if self.sign == "=" else (different, same)

    def _not_on_a_scale(self) -> NoReturn:
        raise InputError(
            f"--where {self}: compare with a plain number, or a date like 2024-03-31.", field="where"
        )

    def _on_a_scale(self, data: LoadedTable, values: list[str]) -> tuple[Numbers, list[float]] | None:
        """The column and the values as days, ranks or numbers, whichever the values are."""
        if all(re.fullmatch(r"\d{4}-\d\d-\d\d", value) for value in values):
            try:
                wanted = [float((date.fromisoformat(value) - date(1970, 1, 1)).days) for value in values]
            except ValueError as error:
                raise InputError(f"--where {self}: {error}.", field="where") from error
            dates = data.dates(self.column)
            days = dates.astype(np.float64)
            return Numbers(days, days, np.isnat(dates)), wanted
        if (ranks := data.ranks(self.column)) and (scale := shared_input_called(self.column)):
            given = read_texts(scale, values)
            if problem := given.problems.texts[-1]:
                raise InputError(f"--where {self}: {problem}", field="where")
            return None if given.answers.is_open else (ranks, given.answers.as_ranks().low.tolist())
        in_percent = data.shows_percent(self.column)
        numbers = [readings(plain(value).removesuffix("%" if in_percent else "").strip()) for value in values]
        if all("." in number and "," not in value for number, value in zip(numbers, values, strict=True)):
            question = NumberInput(name=self.column, label="", units={"%": 1}) if in_percent else None
            cells = data.number_ranges(self.column, question)
            if in_percent and not all(value.endswith("%") for value in values):
                raise InputError(
                    f"--where {self}: the column is in per cent, so write the % sign.", field="where"
                )
            return cells, [number["."] for number in numbers]
        return None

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
        return (same[codes], different[codes], missing[codes]) if any(possible) else None

    def _by_value(self, data: LoadedTable, values: list[str]) -> _Matches | None:
        """For dates and numbers, so that 1.50 is 1.5. A number with a leading zero is a code."""
        if not values or any(map(is_missing, values)) or any(re.match(r"0\d", value) for value in values):
            return None
        try:
            found = self._on_a_scale(data, values)
        except TableError:
            if any("-" in value[1:] for value in values):
                raise
            return None  # the column has words too
        if found is None:
            return None
        cells, wanted = found
        possible = np.any([(cells.low <= value) & (value <= cells.high) for value in wanted], axis=0)
        return possible & ~cells.inexact & ~cells.missing, ~possible & ~cells.missing, cells.missing

    def _by_text(self, data: LoadedTable, values: list[str]) -> _Matches:
        texts, codes = data.texts(self.column)
        missing = np.array(list(map(data.missing_in(self.column), texts)))
        held = sorted({text.strip() for text, absent in zip(texts, missing, strict=True) if not absent})
        # N and F are both "no" only in a column that holds nothing else.
        key: Callable[[str], object] = (
            yes_or_no if all(yes_or_no(text) is not None for text in held) else value_key
        )
        keys = set(map(key, held))
        for value in values:
            if key(value) not in keys:
                raise InputError(
                    f'--where {self}: no row has "{value}".{did_you_mean(value, held)} '
                    f"The column holds {listed(held)}. For several values, write a|b.",
                    field="where",
                )
        wanted = set(map(key, values))
        same = ~missing & np.array([key(text) in wanted for text in texts])
        return same[codes], (~missing & ~same)[codes], missing[codes]
