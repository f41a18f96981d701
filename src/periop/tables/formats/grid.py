"""What every file format is read into: named columns that arrive in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from periop.tables.layout.header import ROW

BATCH_ROWS = 131_072


@dataclass(frozen=True)
class Grid:
    """``read(columns)`` yields those columns, and ``ROW``, for all the rows in order."""

    columns: Sequence[str]
    read: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    separator: str | None = None
    """Set for a text file, whose cells have no types."""
    hides_percent: bool = False
    """Set for a workbook whose formats cannot be read, so that 0.05 may be a cell that shows 5%."""
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each column whose codes were replaced by labels, the label of each code."""


def grid_of(frame: pl.DataFrame) -> Grid:
    """A table that is already in memory. Its rows count from 1 unless it has a ``ROW`` column."""
    if ROW not in frame.columns:
        frame = frame.with_row_index(ROW, offset=1)
    columns = [name for name in frame.columns if name != ROW]
    return Grid(columns, lambda names: frame[[*names, ROW]].iter_slices(BATCH_ROWS))
