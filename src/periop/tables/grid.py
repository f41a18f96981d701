"""What every file format is read into: named columns that arrive in batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from periop.tables.header import ROW, Cells, column_names, unnamed
from periop.vocabulary.spelling import is_missing

BATCH_ROWS = 131_072


@dataclass(frozen=True)
class Grid:
    """``read(columns)`` yields those columns, and ``ROW``, for all the rows in order."""

    columns: Sequence[str]
    read: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    separator: str | None = None
    """Set for a text file, whose cells have no types."""


def grid_of(frame: pl.DataFrame) -> Grid:
    """A table that is already in memory. Its rows count from 1 unless it has a ``ROW`` column."""
    if ROW not in frame.columns:
        frame = frame.with_row_index(ROW, offset=1)
    columns = [name for name in frame.columns if name != ROW]
    return Grid(columns, lambda names: frame[[*names, ROW]].iter_slices(BATCH_ROWS))


def without_layout_rows(batch: pl.DataFrame, header: Cells) -> pl.DataFrame:
    """Drop blank rows and repeats of the header. The batch's first columns are the header's, as text.

    A row that is mostly empty and otherwise says only "unknown" is blank too: recoding a blank row leaves that.
    """
    titles = [(title or "").strip().lower() for title in header]
    cells = [
        pl.nth(position).str.strip_chars(" \t\xa0\ufeff").fill_null("") for position in range(len(titles))
    ]
    suspects = batch.filter(
        pl.nth(0)
        .str.contains(rf"(?i)^[\s\x{{feff}}]*(?:{pl.escape_regex(titles[0])})?\s*$")
        .fill_null(value=True)
    )
    if suspects.is_empty():
        return batch
    repeated = suspects.filter(
        cell.str.to_lowercase() == title for cell, title in zip(cells, titles, strict=True)
    )
    blank = suspects.filter(pl.sum_horizontal(cell == "" for cell in cells) * 2 > len(cells))
    for position in range(len(titles)):
        column = blank.to_series(position).fill_null("")
        blank = blank.filter(column.is_in([text for text in column.unique() if is_missing(text)]))
    return batch.filter(~pl.col(ROW).is_in(pl.concat([repeated[ROW], blank[ROW]]).implode()))


def without_layout_columns(frame: pl.DataFrame, header: Cells) -> pl.DataFrame:
    """Drop the columns that have neither a name nor a value, such as a trailing separator makes."""
    return frame[
        [
            *(
                name
                for position, name in enumerate(column_names(header), start=1)
                if name != unnamed(position) or frame[name].null_count() < frame.height
            ),
            ROW,
        ]
    ]
