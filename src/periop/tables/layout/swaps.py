"""Columns of numbers that change their meaning part-way down, as when rows are pasted from another sheet."""

from itertools import combinations

import numpy as np
import polars as pl

from periop.arrays import FloatArray
from periop.tables.layout.header import ROW
from periop.tables.layout.shapes import ColumnShapes, Shape
from periop.tables.options import odd_rows

_SAMPLE_ROWS = 400
_MOST_COLUMNS = 40
_FEWEST_ROWS = 15
_FEWEST_VALUES = 5


def refuse_swapped_columns(name: str, rows: pl.DataFrame, shapes: ColumnShapes) -> None:
    """It sees only columns of which one is nearly always the larger, as blood pressure is than pulse."""
    sample = rows.gather_every(rows.height // _SAMPLE_ROWS + 1)
    numeric = [at for at, shape in enumerate(shapes.shapes) if shape is Shape.NUMBER][:_MOST_COLUMNS]
    columns = {
        cells.name: _numbers(cells)
        for cells in map(sample.to_series, numeric)
        if cells.n_unique() > _FEWEST_VALUES
    }
    for (left, one), (right, other) in combinations(columns.items(), 2):
        both = np.flatnonzero(np.isfinite(one) & np.isfinite(other))
        if (at := _place_of_swap(one[both], other[both])) is not None:
            raise odd_rows(
                "layout.swapped_columns",
                '{table}: "{left}" and "{right}" seem to change places at about row {row}. Put them in one order.',
                "If they are right as they stand, add {setting}.",
                table=name,
                left=left,
                right=right,
                row=sample[ROW][int(both[at])],
            )


def refuse_second_table(name: str, rows: pl.DataFrame) -> None:
    """Rows below the last blank line, of which most are far from anything above it in two columns of numbers."""
    numbers = rows[ROW]
    if rows.is_empty() or numbers[-1] - numbers[0] < rows.height:
        return
    start = int((numbers.diff() > 1).arg_true()[-1])
    if start < _FEWEST_ROWS or rows.height - start < 2:
        return
    above, below = (
        part[:, :-1].gather_every(part.height // _SAMPLE_ROWS + 1) for part in (rows[:start], rows[start:])
    )
    strange = [
        column
        for column in above.columns[:_MOST_COLUMNS]
        if _is_strange(_numbers(above[column]), _numbers(below[column]))
    ]
    if len(strange) > 1:
        raise odd_rows(
            "layout.second_table",
            '{table}: the rows from {row} seem to be another table, as their "{left}" and "{right}" are unlike any '
            "above. Move them to a file of their own.",
            "If they belong in this one, add {setting}.",
            table=name,
            row=numbers[start],
            left=strange[0],
            right=strange[1],
        )


def _is_strange(above: FloatArray, below: FloatArray) -> bool:
    above, below = above[np.isfinite(above)], below[np.isfinite(below)]
    if len(above) < _FEWEST_ROWS or len(below) < 2:
        return False
    steps, low, high = np.diff(above), above.min(), above.max()
    # A year, a serial number or whatever the table is grouped by rightly moves on.
    if min((steps > 0).mean(), (steps < 0).mean()) < 0.05:
        return False
    return bool(
        ((below > high + (high - low) / 2) | (below < min(low / 2, low - (high - low) / 10))).mean() > 0.5
    )


def _numbers(cells: pl.Series) -> FloatArray:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()


def _place_of_swap(one: FloatArray, other: FloatArray) -> int | None:
    is_larger = one > other
    if not _FEWEST_ROWS <= is_larger.sum() <= len(one) - _FEWEST_ROWS:
        return None
    at = int(np.argmax(np.abs(np.cumsum(is_larger - is_larger.mean())))) + 1
    if min(at, len(one) - at) < _FEWEST_ROWS or abs(is_larger[:at].mean() - is_larger[at:].mean()) < 0.8:
        return None
    before, after = (np.median([one[part], other[part]], axis=1) for part in (slice(at), slice(at, None)))
    gap, apart = abs(before[0] - before[1]), np.abs(one - other)
    # In a sorted table, a rising and a falling column cross gradually.
    is_sudden = min(np.median(apart[at - 5 : at]), np.median(apart[at : at + 5])) > gap / 2
    return at if is_sudden and (np.abs(before - after[::-1]) < gap / 3).all() else None
