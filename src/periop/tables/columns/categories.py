"""A column as groups: a few, such as hospitals, or millions, such as patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from periop.arrays import IntArray


@dataclass(frozen=True)
class Categories:
    """Each row's position in ``labels``, or -1 where it is missing."""

    codes: IntArray
    labels: Sequence[str]

    @classmethod
    def by_keys(cls, keys: pl.Series, written: pl.Series) -> "Categories":
        """In the order of their keys, each under its first spelling. There may be millions."""
        codes = keys.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        first_rows = np.full(codes.max(initial=0) + 1, len(codes), dtype=np.uint32)
        np.minimum.at(first_rows, codes, np.arange(len(codes), dtype=np.uint32))
        codes -= 1
        return cls(codes, _ManyLabels(written, first_rows[1:]))

    def texts(self, codes: IntArray) -> pl.Series:
        """The labels of these codes. -1 gives null."""
        if isinstance(self.labels, _ManyLabels):
            return self.labels.at(codes)
        return pl.Series([*self.labels, None], dtype=pl.String).gather(codes)


@dataclass(frozen=True, eq=False)
class _ManyLabels(Sequence[str]):
    """Labels that stay in their column until they are asked for."""

    written: pl.Series
    rows: NDArray[np.uint32]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, code: Any) -> Any:
        return self.written[int(self.rows[code])].strip()

    def at(self, codes: IntArray) -> pl.Series:
        rows = pl.Series(self.rows).gather(pl.Series(codes).scatter(np.flatnonzero(codes < 0), None))
        return self.written.gather(rows).str.strip_chars()
