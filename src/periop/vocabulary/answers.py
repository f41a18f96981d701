"""Many patients' answers to one input, as arrays. An answer is a set of possibilities, usually of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Choices:
    """Answers to a category. A code from 0 up is a level's position; ``-1 - i`` is any level in ``spans[i]``."""

    codes: IntArray
    spans: tuple[tuple[int, ...], ...]
    missing: BoolArray

    @classmethod
    def of(cls, possible: Sequence[tuple[int, ...]], missing: BoolArray) -> "Choices":
        spans: dict[tuple[int, ...], int] = {}
        codes = [
            levels[0] if len(levels) == 1 else -1 - spans.setdefault(levels, len(spans))
            for levels in possible
        ]
        return cls(np.array(codes, dtype=np.intp), tuple(spans), missing)

    @classmethod
    def joined(cls, parts: Sequence["Choices"]) -> "Choices":
        """The rows of each part in turn."""
        spans = tuple(dict.fromkeys(span for part in parts for span in part.spans))
        codes = np.concatenate([part.codes for part in parts], dtype=np.intp)
        for part, own in zip(
            parts, np.split(codes, np.cumsum([len(each.codes) for each in parts[:-1]])), strict=True
        ):
            if part.spans != spans[: len(part.spans)]:
                rows = np.flatnonzero(own < 0)
                own[rows] = np.array([-1 - spans.index(span) for span in part.spans])[-1 - own[rows]]
        return cls(codes, spans, np.concatenate([part.missing for part in parts]))

    @cached_property
    def inexact(self) -> BoolArray:
        return self.codes < 0

    @cached_property
    def is_open(self) -> bool:
        """Whether any answer is inexact."""
        return bool(self.inexact.any())

    def take(self, rows: IntArray) -> "Choices":
        return Choices(self.codes[rows], self.spans, self.missing[rows])

    def fill(self, level: int) -> "Choices":
        return replace(self, codes=np.where(self.missing, level, self.codes))

    def pin(self, preferred: float = 0, rows: BoolArray | None = None) -> "Choices":
        """Make answers exact: the preferred level where it is possible, else the first that is."""
        if not self.is_open:
            return self
        chosen = np.array([preferred if preferred in span else span[0] for span in self.spans], dtype=np.intp)
        rows = self.inexact if rows is None else rows & self.inexact
        codes = self.codes.copy()
        codes[rows] = chosen[-1 - codes[rows]]
        return replace(self, codes=codes)

    def as_ranks(self) -> "Numbers":
        """The lowest and highest possible level of each answer, for an ordered scale."""
        last = self.spans and Choices(self.codes, tuple(span[::-1] for span in self.spans), self.missing)
        low, high = (choices.pin(-1).codes.astype(np.float64) for choices in (self, last or self))
        return Numbers(low, high, self.missing)

    def within(self, levels: frozenset[int]) -> BoolArray:
        """Rows whose answer is certainly one of ``levels``."""
        spans = [-1 - index for index, span in enumerate(self.spans) if levels.issuperset(span)]
        table = np.zeros(max(self.codes.max(initial=0), *levels) + 1 + len(self.spans), dtype=bool)
        table[[*levels, *spans]] = True
        return table[self.codes]

    def without(self, levels: frozenset[int]) -> "Choices":
        """Drop ``levels`` from the spans that allow something else too."""
        spans = tuple(tuple(level for level in span if level not in levels) or span for span in self.spans)
        return replace(self, spans=spans)


@dataclass(frozen=True)
class Numbers:
    """Answers to a number, each somewhere from ``low`` to ``high`` inclusive."""

    low: FloatArray
    high: FloatArray
    missing: BoolArray

    @classmethod
    def joined(cls, parts: Sequence["Numbers"]) -> "Numbers":
        """The rows of each part in turn."""
        low = high = np.concatenate([part.low for part in parts], dtype=np.float64)
        if any(part.high is not part.low for part in parts):
            high = np.concatenate([part.high for part in parts], dtype=np.float64)
        return cls(low, high, np.concatenate([part.missing for part in parts]))

    @cached_property
    def inexact(self) -> BoolArray:
        return self.low < self.high

    @cached_property
    def is_open(self) -> bool:
        """Whether any answer is inexact."""
        return bool(self.inexact.any())

    def take(self, rows: IntArray) -> "Numbers":
        return Numbers(self.low[rows], self.high[rows], self.missing[rows])

    def fill(self, value: float) -> "Numbers":
        return replace(
            self, low=np.where(self.missing, value, self.low), high=np.where(self.missing, value, self.high)
        )

    def pin(self, preferred: float = -np.inf, rows: BoolArray | None = None) -> "Numbers":
        """Make answers exact, at the possible value nearest to the preferred one."""
        if not self.is_open:
            return self
        value = np.clip(preferred, self.low, self.high)
        if rows is None:
            return replace(self, low=value, high=value)
        return replace(self, low=np.where(rows, value, self.low), high=np.where(rows, value, self.high))

    def as_ranks(self) -> "Numbers":
        return self

    def clip(self, low: float, high: float) -> "Numbers":
        return replace(self, low=np.clip(self.low, low, high), high=np.clip(self.high, low, high))


Answers = Choices | Numbers
