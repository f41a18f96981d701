"""What a cell holds: a value, nothing, or something that is not known. The last is never read as either other."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, IntArray

WRITTEN_NULLS = frozenset({"NA", "<NA>", "NaN", "nan", "NaT", ".", "#NULL!"})
"""How R, pandas, SAS and Stata write an empty cell. A program that does so leaves no cell empty."""


class State(IntEnum):
    VALUE = 0
    ABSENT = 1
    """Empty, or NULL. Only this can say that something did not happen, as an empty date of death does."""
    UNKNOWN = 2
    """Said not to be known: ``NK``, ``?``, or a code that the mapping lists as missing."""
    UNREADABLE = 3
    """A value was there, and is lost: ``#REF!``, or a formula that was never worked out."""


@dataclass(frozen=True)
class States:
    """Each row's `State`. A row is in just one of ``value``, ``absent`` and ``unknown``."""

    codes: NDArray[np.int8]

    @classmethod
    def of(cls, states: Iterable[State]) -> Self:
        return cls(np.fromiter(states, dtype=np.int8))

    def take(self, rows: IntArray) -> "States":
        return States(self.codes[rows])

    @property
    def value(self) -> BoolArray:
        return np.asarray(self.codes == State.VALUE)

    @property
    def absent(self) -> BoolArray:
        return np.asarray(self.codes == State.ABSENT)

    @property
    def unknown(self) -> BoolArray:
        """Said not to be known, or unreadable."""
        return self.codes >= State.UNKNOWN

    @property
    def unreadable(self) -> BoolArray:
        """Unlike a predictor that was not measured, these may not take a model's term for a missing value."""
        return np.asarray(self.codes == State.UNREADABLE)
