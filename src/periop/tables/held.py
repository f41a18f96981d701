"""Columns kept in memory at a few bytes for each cell, where Polars spends sixteen or more on text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import polars as pl

from periop.tables.columns.decimals import plain_numbers
from periop.tables.columns.distinct import mostly_distinct
from periop.tables.formats.grid import grid_of
from periop.tables.table import SourceTable


@dataclass(frozen=True)
class HeldColumns:
    """In ``frame``, text may be categorical and whole numbers narrow. The methods give them their ``own`` types."""

    frame: pl.DataFrame
    own: Mapping[str, pl.DataType] = field(default_factory=dict)

    @classmethod
    def of(cls, table: SourceTable, columns: Sequence[str], numeric: Collection[str] = ()) -> "HeldColumns":
        """One batch is left as it is. In a longer table, ``numeric`` columns of plain numbers become floats."""
        batches = table.batches(columns)
        first, *more = islice(batches, 2)
        if not more:
            return cls(first)
        packers = [_Packer(table, cells, is_numeric=cells.name in numeric) for cells in first]
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            for batch in chain([first], more, batches):
                list(pool.map(_Packer.add, packers, batch))
        frame = pl.DataFrame([each.whole() for each in packers])
        changed = (each for each in first if frame[each.name].dtype not in (each.dtype, pl.Float64))
        return cls(frame, {each.name: each.dtype for each in changed})

    def as_written(self, part: pl.DataFrame) -> pl.DataFrame:
        """Some of the rows or columns of ``frame``."""
        if self.own.keys().isdisjoint(part.columns):
            return part
        return pl.DataFrame([each.cast(self.own.get(each.name, each.dtype)) for each in part])

    def in_place_of(self, table: SourceTable) -> SourceTable:
        """The table with these columns, so that it can outlive its file."""
        grid = grid_of(self.frame, table.grid.how_read())

        def read(names: Sequence[str]) -> Iterator[pl.DataFrame]:
            return map(self.as_written, grid.read(names))

        return replace(table, grid=replace(table.grid, read=read, how_read=grid.how_read))


class _Packer:
    """One column, batch by batch. It goes back to text at the first batch that cannot be packed like the others."""

    def __init__(self, table: SourceTable, first: pl.Series, *, is_numeric: bool) -> None:
        self.name, self._table = first.name, table
        is_text = first.dtype == pl.String
        self._is_numeric = is_text and is_numeric
        is_coded = is_text and not is_numeric and not _too_varied(first)
        self.codes = pl.Categorical(pl.Categories.random(physical=pl.UInt16)) if is_coded else None
        self._parts: list[pl.Series] | None = []

    def add(self, cells: pl.Series) -> None:
        if self._parts is None:
            return
        if self._is_numeric:
            numbers = plain_numbers(cells)
            self._parts = None if numbers is None else [*self._parts, numbers]
            return
        if self.codes is not None:
            with suppress(pl.exceptions.ComputeError):  # there are too many spellings
                self._parts.append(cells.cast(self.codes))
                return
            self.codes, self._parts = None, [part.cast(pl.String) for part in self._parts]
        self._parts.append(cells.shrink_dtype() if cells.dtype.is_integer() else cells)

    def whole(self) -> pl.Series:
        parts = self._parts or [batch[self.name] for batch in self._table.batches([self.name])]
        self._parts = None
        frames = (part.to_frame() for part in parts)
        return pl.concat(frames, how="vertical_relaxed", rechunk=parts[0].dtype != pl.String).to_series()


def _too_varied(cells: pl.Series) -> bool:
    """Thirty years of dates look all different at first, and are not."""
    return mostly_distinct(cells) and cells.n_unique() > 2**15
