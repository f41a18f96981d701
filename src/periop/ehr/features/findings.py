"""Which names of a code list each case has: yes, no or unknown.

Polars takes longer to plan a hundred columns than one patient's take to work out, so this is in NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from periop.arrays import BoolArray
from periop.ehr.terminology.code_lists import CodeList

Masks = NDArray[np.uint64]
"""A bit for each name of a list."""
Answers = NDArray[np.uint8]
NO, MAYBE, YES = range(3)
"""In this order, "and" is the minimum, "or" is the maximum, and "not" is ``YES`` less the answer."""
ALL_NAMES = 2**64 - 1
_FLAGS = pl.Series([0, None, 1], dtype=pl.Int8)


@dataclass(frozen=True, eq=False)
class ListFindings:
    """For each case, the names that a record gives for ``certain``, and those that an unread one leaves in ``doubt``.

    Nothing is known of a case that is not ``covered``.
    """

    codes: CodeList
    certain: Masks
    doubt: Masks
    covered: BoolArray

    def answers(self) -> Answers:
        """A row for each name, and a column for each case."""
        possible = np.where(self.covered, self.certain | self.doubt, np.uint64(ALL_NAMES))
        return self._bits(self.certain * self.covered) + self._bits(possible)

    def _bits(self, masks: Masks) -> Answers:
        octets = np.ascontiguousarray(masks.astype("<u8", copy=False).view(np.uint8).reshape(-1, 8).T)
        places = np.arange(len(self.codes.names))
        return (octets[places // 8] >> (places % 8).astype(np.uint8)[:, None]) & np.uint8(1)


def by_case(cases: int, case: NDArray[np.integer], masks: Masks) -> Masks:
    """Each case's masks together."""
    found = np.zeros(cases, dtype=np.uint64)
    # Most records are in no list.
    listed = np.flatnonzero(masks)
    np.bitwise_or.at(found, case[listed], masks[listed])
    return found


def among(cases: int, case: pl.Series | NDArray[np.integer]) -> BoolArray:
    """Whether each case's number is one of these."""
    found = np.zeros(cases, dtype=np.bool_)
    found[np.asarray(case)] = True
    return found


def flags_of(names: Sequence[str], answers: Answers) -> list[pl.Series]:
    """Columns of 1, 0 and null."""
    return split(names, _FLAGS[pl.Series(answers.ravel()).cast(pl.get_index_type())])


def split(names: Sequence[str], values: pl.Series) -> list[pl.Series]:
    """Columns that lie end to end."""
    rows = len(values) // (len(names) or 1)
    return [values[at * rows : (at + 1) * rows].alias(name) for at, name in enumerate(names)]
