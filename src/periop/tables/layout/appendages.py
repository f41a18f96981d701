"""Rows that only their place in a whole table gives away: sums under any label, and whatever is typed below it."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from periop.arrays import FloatArray
from periop.tables.layout.header import ROW
from periop.tables.layout.shapes import FEWEST_ADDED, ColumnShapes, Shape, filled, shape_of, trimmed

_MOST_CANDIDATES = 500
_FEWEST_SUMMED_UP = 10
_MOST_BELOW = 100
_MOST_STATISTICS = 3


def sums_among(rows: pl.DataFrame, shapes: ColumnShapes) -> Iterator[int]:
    """The positions of the rows that add up all those above them, or those since the last such row.

    Only a row with no first cell, or with few cells, is tried: AutoSum and subtotals leave the rest empty. One of
    the last, with no first cell, may hold means or counts.
    """
    cells = rows[:, :-1]
    if not any(column.has_nulls() for column in cells) and 2 * cells.width > shapes.usual_size:
        return
    size = pl.sum_horizontal(pl.all().is_not_null())
    lacks_first = pl.first().is_null() & (2 * pl.first().null_count() < pl.len())
    tried = cells.select((lacks_first | (2 * size <= shapes.usual_size)).arg_true()).to_series()
    tried = tried.filter(tried >= FEWEST_ADDED).tail(_MOST_CANDIDATES)
    numbers: dict[int, FloatArray] = {}
    start = 0
    for at, row in zip(tried, map(trimmed, cells[tried].rows()), strict=True):
        columns = [column for column, cell in enumerate(row) if shape_of(cell) is Shape.NUMBER]
        if len(filled(row)) > len(columns) + 1:
            continue
        numbers |= {column: _numbers(cells.to_series(column)) for column in columns if column not in numbers}
        is_last = bool(columns) and not row[0] and at >= rows.height - _MOST_STATISTICS
        if any(_adds_up([numbers[column][top : at + 1] for column in columns]) for top in {0, start}) or (
            is_last and all(_sums_up(numbers[column][: at + 1]) for column in columns)
        ):
            yield at
            start = at + 1
            for column in numbers:
                numbers[column][at] = np.nan


def _numbers(cells: pl.Series) -> FloatArray:
    return (
        cells.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy(writable=True)
    )


def _adds_up(columns: list[FloatArray]) -> bool:
    """Whether each ends in its sum. Noughts and a lone number prove nothing."""
    return all(np.isclose(each[-1], np.nansum(each[:-1]), rtol=1e-4) for each in columns) and any(
        len(each) > FEWEST_ADDED + (len(columns) == 1) and (each[:-1] > 0).sum() > 1 for each in columns
    )


def _sums_up(column: FloatArray) -> bool:
    """Whether it ends in its count, or in a mean that is no value of its own."""
    above, last = column[:-1], column[-1]
    known = above[~np.isnan(above)]
    if len(above) < _FEWEST_SUMMED_UP:
        return False
    is_mean = len(known) and last not in known and np.isclose(last, known.mean(), rtol=0.01)
    return bool(is_mean or last == len(known) >= _FEWEST_SUMMED_UP or last == len(above))


def fillers_among(rows: pl.DataFrame, shapes: ColumnShapes) -> Iterator[int]:
    """The positions of identical rows with numbers but no identifier or date, as formulas make of a form's empty lines.

    They may be numbered in their first column. If they lack no other cell, they must be several, and the last.
    """
    cells = rows[:, :-1]
    for at, column in enumerate(cells):
        is_key = at < len(shapes.shapes) and shapes.shapes[at] in (Shape.CODE, Shape.DATE)
        if (is_key or not at) and 1 < column.null_count() < len(column):
            found = column.is_null().arg_true()
            first, last = (trimmed(cells.row(each))[1:] for each in (found[0], found[-1]))
            is_tail = len(found) >= FEWEST_ADDED and found[0] + len(found) == len(column)
            is_bare = is_key and len(filled(first)) + bool(at) < shapes.usual_size - 1
            is_alike = (
                first == last and Shape.NUMBER in map(shape_of, first) and cells[found, 1:].n_unique() == 1
            )
            if is_alike and (is_bare or (is_tail and not at)):
                yield from found
                return


def notes_below(rows: pl.DataFrame, shapes: ColumnShapes) -> range:
    """The positions of a key or a small summary, set apart under a table whose rows start with an identifier or date.

    It opens with words alone, and none of its rows is wide or starts as the table's do.
    """
    first = end = rows.height
    if shapes.is_coded(0):
        for at in range(end - 1, max(end - _MOST_BELOW, 0), -1):
            row = trimmed(rows.row(at)[:-1])
            if shapes.is_wide(row) or shape_of(row[0]) not in (Shape.NOTHING, Shape.WORDS):
                break
            is_apart = rows[ROW][at] > rows[ROW][at - 1] + 1
            if is_apart and not shapes.likeness(row).fits and {*map(shape_of, filled(row))} == {Shape.WORDS}:
                first = at
    return range(first, end)
