"""``--where``: conditions that choose the rows of an analysis."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from periop.arrays import BoolArray
from periop.errors import InputError, did_you_mean, listed
from periop.tables.loaded import LoadedTable
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.numbers import readings
from periop.vocabulary.parsing import parse_levels
from periop.vocabulary.responses import read_choices
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called
from periop.vocabulary.spelling import is_missing, plain, value_key, yes_or_no

_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}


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

    def test(self, data: LoadedTable) -> tuple[BoolArray, BoolArray]:
        """The rows that certainly meet it, and those that certainly do not. A missing value does neither."""
        if self.sign in _ORDERINGS:
            low, high, known, value = self._ordered(data)
            at_low, at_high = (_ORDERINGS[self.sign](end, value) for end in (low, high))
            return known & at_low & at_high, known & ~at_low & ~at_high
        texts, codes = data.texts(self.column)
        same, different = self._equality(texts)
        return (same[codes], different[codes]) if self.sign == "=" else (different[codes], same[codes])

    def _equality(self, texts: list[str]) -> tuple[BoolArray, BoolArray]:
        values = self.value.split("|")
        known = np.array([not is_missing(text) for text in texts])
        shared = shared_input_called(self.column)
        if isinstance(shared, CategoryInput) and not read_choices(shared, values).problems:
            wanted = {level for value in values for level in parse_levels(shared, value) or ()}
            # A value that the vocabulary does not know, such as a local specialty, is simply another value.
            problems = read_choices(shared, texts).problems.present
            possible = [
                set() if odd else set(parse_levels(shared, text) or ())
                for text, odd in zip(texts, problems, strict=True)
            ]
            if wanted and any(possible):
                same = np.array([bool(levels) and levels <= wanted for levels in possible])
                return same, known & np.array([not levels & wanted for levels in possible])
        keys = list(map(_comparable, texts))
        for value in values:
            if _comparable(value) not in keys and not is_missing(value) and not readings(plain(value)):
                held = sorted({text.strip() for text in texts if not is_missing(text)})
                raise InputError(
                    f'--where {self}: no row has "{value}".{did_you_mean(value, held)} '
                    f"The column holds {listed(held)}.",
                    field="where",
                )
        same = np.isin(keys, list(map(_comparable, values)))
        return same, (known | any(map(is_missing, values))) & ~same

    def _ordered(self, data: LoadedTable) -> tuple[Any, Any, BoolArray, Any]:
        """Each row's lowest and highest possible value, whether it has one, and the value to compare with."""
        if re.fullmatch(r"\d{4}-\d\d-\d\d", self.value):
            try:
                day = np.datetime64(date.fromisoformat(self.value))
            except ValueError as error:
                raise InputError(f"--where {self}: {error}.", field="where") from error
            days = data.dates(self.column)
            return days, days, ~np.isnat(days), day
        shared = shared_input_called(self.column)
        if isinstance(shared, CategoryInput) and shared.name in ORDERED_INPUTS:
            given = read_choices(shared, [self.value]).answers.as_ranks()
            if not given.inexact[0] and (levels := data.levels(self.column, shared)):
                ranks = levels.as_ranks()
                return ranks.low, ranks.high, ~ranks.missing, given.low[0]
        numbers = readings(plain(self.value))
        if not numbers or ("," in self.value and len(set(numbers.values())) > 1):
            raise InputError(
                f"--where {self}: compare with a plain number, or a date like 2024-03-31.", field="where"
            )
        answers = data.number_ranges(self.column)
        return answers.low, answers.high, ~answers.missing, next(iter(numbers.values()))


def _comparable(text: str) -> str:
    answer = yes_or_no(text)
    if answer is not None:
        return str(int(answer))
    return "" if is_missing(text) else value_key(text)
