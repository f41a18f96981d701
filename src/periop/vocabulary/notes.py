"""A short text per patient, held as codes so that a million patients cost no more strings than one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from periop.arrays import BoolArray, IntArray, narrowed


class _Several(str):
    """The notes on one row, as one text."""

    parts: tuple[str, ...]


def parts_of(text: str) -> tuple[str, ...]:
    """The separate notes in a row's text. Each is the `Message` that it was given as."""
    return text.parts if isinstance(text, _Several) else (text,) if text else ()


def _joined(first: str, second: str) -> str:
    if not first:
        return second
    both = _Several(f"{first}; {second}")
    both.parts = (*parts_of(first), *parts_of(second))
    return both


@lru_cache(maxsize=8)
def _zeros(size: int) -> IntArray:
    return np.broadcast_to(np.intp(0), size)


@dataclass(frozen=True)
class Notes:
    """Row ``i`` has the note ``texts[codes[i]]``. Code 0 is no note, and its text is empty. Codes may be narrow."""

    codes: IntArray
    texts: tuple[str, ...] = ("",)

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(_zeros(size))

    @classmethod
    def where(cls, rows: BoolArray, text: str) -> Self:
        return cls(rows.astype(np.int8), ("", text)) if rows.any() else cls.none(len(rows))

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        """One note per row; an empty text is no note."""
        code_of = {"": 0}
        codes = [code_of.setdefault(text, len(code_of)) for text in texts]
        return cls(np.array(codes, dtype=np.intp), tuple(code_of))

    @classmethod
    def joined(cls, parts: Sequence["Notes"]) -> Self:
        """The rows of each part in turn."""
        if not any(parts):
            return cls.none(sum(len(part.codes) for part in parts))
        every = cls.of([text for part in parts for text in part.texts])
        renumbered = np.split(narrowed(every.codes), np.cumsum([len(part.texts) for part in parts[:-1]]))
        return cls(
            np.concatenate([new[part.codes] for new, part in zip(renumbered, parts, strict=True)]),
            every.texts,
        )

    def packed(self) -> "Notes":
        return Notes(narrowed(self.codes), self.texts) if self else Notes.none(len(self.codes))

    def __bool__(self) -> bool:
        return len(self.texts) > 1

    def __getitem__(self, row: int) -> str:
        return self.texts[int(self.codes[row])]

    @property
    def present(self) -> BoolArray:
        return self.codes > 0 if self else np.zeros(len(self.codes), dtype=bool)

    def take(self, rows: IntArray) -> "Notes":
        return Notes(self.codes[rows], self.texts) if self else Notes.none(len(rows))

    def only(self, rows: BoolArray) -> "Notes":
        return Notes(self.codes * rows, self.texts) if self else self

    def otherwise(self, other: "Notes") -> "Notes":
        """These notes, and the other's on rows that have none."""
        return self + other.only(~self.present) if self and other else self or other

    def __add__(self, other: "Notes") -> "Notes":
        """Both notes on each row."""
        if not self or not other:
            return self or other
        rows = np.flatnonzero(other.codes)
        pairs, pair_of_row = np.unique(
            self.codes[rows].astype(np.intp) * len(other.texts) + other.codes[rows], return_inverse=True
        )
        joined = (
            _joined(self.texts[mine], other.texts[theirs])
            for mine, theirs in (divmod(pair, len(other.texts)) for pair in pairs.tolist())
        )
        codes = self.codes.astype(np.intp)
        codes[rows] = len(self.texts) + pair_of_row
        return Notes(codes, (*self.texts, *joined))
