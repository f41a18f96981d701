"""The variables of an imputation model. Each row has one exact answer, or a set of possible ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class NumericVariable:
    """Each answer lies from ``low`` to ``high``. A ``blank`` one says nothing, though it is held to those limits."""

    low: FloatArray
    high: FloatArray
    blank: BoolArray
    whole: bool = False

    @classmethod
    def of(cls, values: FloatArray) -> Self:
        """NaN is blank."""
        blank = np.isnan(values)
        return cls(np.where(blank, -np.inf, values), np.where(blank, np.inf, values), blank)

    @cached_property
    def inexact(self) -> BoolArray:
        return self.low < self.high

    @property
    def keys(self) -> list[FloatArray]:
        return [self.low, self.high] if self.inexact.any() else [self.low]

    def take(self, rows: IntArray) -> Self:
        return replace(self, low=self.low[rows], high=self.high[rows], blank=self.blank[rows])


@dataclass(frozen=True, eq=False)
class CategoricalVariable:
    """A code from 0 up is a level. ``-1 - i`` is any of the levels that row i of ``spans`` marks."""

    codes: IntArray
    spans: BoolArray
    blank: BoolArray
    ordered: bool = False

    @classmethod
    def of(cls, codes: IntArray, levels: int, *, ordered: bool = False) -> Self:
        """A code of -1 is blank."""
        return cls(codes, np.ones((1, levels), dtype=np.bool_), codes < 0, ordered)

    @property
    def levels(self) -> int:
        return int(self.spans.shape[1])

    @cached_property
    def inexact(self) -> BoolArray:
        return self.codes < 0

    @property
    def keys(self) -> list[FloatArray]:
        # Spans are numbered as they were met, so they are ranked by what they allow.
        ranks = np.unique(self.spans, axis=0, return_inverse=True)[1]
        return [np.append(np.arange(self.levels), -1.0 - ranks[::-1])[self.codes]]

    def possible(self, rows: IntArray) -> BoolArray:
        """The levels that each of these inexact rows may have."""
        return self.spans[-1 - self.codes[rows]]

    def take(self, rows: IntArray) -> Self:
        return replace(self, codes=self.codes[rows], blank=self.blank[rows])


ImputationVariable = NumericVariable | CategoricalVariable


def order_by_contents(variables: Sequence[ImputationVariable], ties: NDArray[Any]) -> IntArray:
    """An order of the rows that the table's own order cannot change. ``ties`` settles it between equal rows."""
    return np.lexsort([ties, *(key for variable in variables for key in variable.keys)])
