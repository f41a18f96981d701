"""What every file format is read into: named columns that arrive in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from periop.arrays import IntArray
from periop.errors import TableError
from periop.tables.layout.account import DateSystem, HowRead
from periop.tables.layout.header import ROW

BATCH_ROWS = 131_072


class SheetColumn(NamedTuple):
    """One column as its workbook holds it, with an entry for each row of data."""

    values: Sequence[object]
    """Text, numbers, booleans, dates, times and durations. An empty cell is None, and an error is its text."""
    formats: Sequence[str | None]
    """The format, such as ``0.0%`` or ``00000``, of each number that is shown in per cent or with leading zeros."""


@dataclass(frozen=True)
class Grid:
    """``read(columns)`` yields those columns, and ``ROW``, for all the rows in order."""

    columns: Sequence[str]
    read: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    how_read: Callable[[], HowRead]
    """A streamed file is read to its end for this, unless it already has been."""
    separator: str | None = None
    """Set for a text file, whose cells have no types."""
    hides_percent: bool = False
    """Set for a workbook whose formats cannot be read, so that 0.05 may be a cell that shows 5%."""
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each column whose codes were replaced by labels, the label of each code."""
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each column of ordered categories, its levels from first to last."""
    date_system: DateSystem | None = 1900
    """The year from which a plain number counts days, or None for a workbook that does not say."""
    uncalculated: Mapping[str, int] = field(default_factory=dict)
    """For each column with a formula that has no value, the first such row."""
    merged: Mapping[str, int] = field(default_factory=dict)
    """For each column in which a merged cell's value is repeated, the first row that took one."""
    sheet_column: Callable[[str], SheetColumn | None] = lambda _: None
    """A workbook's column with each cell's own type."""
    field_counts: Callable[[], IntArray] | None = None
    """Set for a text file: each row's number of fields. It may give nothing if no row is short."""
    is_streamed: bool = False


def grid_of(frame: pl.DataFrame, how_read: HowRead | None = None) -> Grid:
    """A table that is already in memory. Its rows count from 1 unless it has a ``ROW`` column."""
    if ROW not in frame.columns:
        frame = frame.with_row_index(ROW, offset=1)
    columns = [name for name in frame.columns if name != ROW]
    how_read = how_read or HowRead(frame.height, frame.height)
    return Grid(
        columns,
        lambda names: frame[[*names, ROW]].iter_slices(BATCH_ROWS),
        lambda: how_read,
        levels=levels_in(frame.schema),
    )


def in_batches(function: Callable[[pl.Series], pl.Series], cells: pl.Series) -> pl.Series:
    """``function`` of each stretch of a long column in turn, so that its workings stay small."""
    return pl.concat(
        function(cells.slice(start, BATCH_ROWS)) for start in range(0, len(cells) or 1, BATCH_ROWS)
    )


def levels_in(schema: pl.Schema) -> dict[str, list[str]]:
    return {name: kind.categories.to_list() for name, kind in schema.items() if isinstance(kind, pl.Enum)}


def missing_extra(path: Path, extra: str, package: str) -> TableError:
    return TableError(
        "table.missing_extra",
        "Reading {table} needs the {extra} extra: pip install {package}",
        table=str(path),
        extra=extra,
        package=package,
    )
