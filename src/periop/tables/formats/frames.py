"""Parquet files and data frames, whose columns already have types."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from periop.errors import TableError
from periop.tables.formats.grid import BATCH_ROWS, Grid, grid_of, levels_in
from periop.tables.layout.account import HowRead
from periop.tables.layout.header import ROW, column_names
from periop.vocabulary.parsing import as_text


def is_pandas(source: object) -> bool:
    return any(
        kind.__module__.partition(".")[0] == "pandas" and kind.__name__ == "DataFrame"
        for kind in type(source).__mro__
    )


def read_parquet(path: Path) -> Grid:
    return read_lazy(pl.scan_parquet(path.absolute(), glob=False), str(path))


def unreadable(name: str, error: Exception) -> TableError:
    return TableError(
        "table.damaged", "{table} cannot be read: {cause}", table=name, cause=str(error).splitlines()[0]
    )


def read_lazy(rows: pl.LazyFrame, name: str) -> Grid:
    try:
        schema = rows.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise unreadable(name, error) from error
    columns = schema.names()

    def read(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        chosen = rows.with_row_index(ROW, offset=1).select(
            pl.nth([*(columns.index(n) + 1 for n in names), 0])
        )
        try:
            yield from chosen.collect_batches(chunk_size=BATCH_ROWS)
        except pl.exceptions.PolarsError as error:
            raise unreadable(name, error) from error

    @cache
    def how_read() -> HowRead:
        height = rows.select(pl.len()).collect().item()
        return HowRead(height, height)

    return Grid(columns, read, how_read, levels=levels_in(schema))


def read_pandas(frame: Any) -> Grid:
    """Convert only the columns that are asked for, and without PyArrow."""
    columns = column_names([str(name) for name in frame.columns])

    def read(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        converted = [_from_pandas(frame.iloc[:, columns.index(name)]).alias(name) for name in names]
        return grid_of(pl.DataFrame([*converted, pl.Series(ROW, np.arange(1, len(frame) + 1))])).read(names)

    levels = {
        name: list(map(as_text, kind.categories))
        for name, kind in zip(columns, frame.dtypes, strict=True)
        if getattr(kind, "ordered", False)
    }
    return Grid(columns, read, lambda: HowRead(len(frame), len(frame)), levels=levels)


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if column.dtype.kind == "M":
        return pl.Series(column.dt.tz_localize(None).to_numpy().astype("datetime64[us]"))
    try:
        codes, values = column.factorize()
    except TypeError as error:
        raise TableError(
            "table.nested_column",
            'Column "{column}" holds lists or the like, not text, numbers or dates.',
            column=column.name,
        ) from error
    # Missing values have the code -1, and so take the last entry.
    return pl.Series([*map(as_text, values), None], dtype=pl.String).gather(codes)
