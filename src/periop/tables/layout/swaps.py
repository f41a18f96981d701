"""Two columns of numbers that change places part-way down, as when rows are pasted from a sheet in another order."""

from itertools import combinations

import numpy as np
import polars as pl

from periop.arrays import FloatArray
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.layout.header import ROW
from periop.tables.layout.shapes import ColumnShapes, Shape

_SAMPLE_ROWS = 400
_MOST_COLUMNS = 40
_FEWEST_ROWS = 15
_FEWEST_VALUES = 5


def refuse_swapped_columns(name: str, rows: pl.DataFrame, shapes: ColumnShapes) -> None:
    """It sees only columns of which one is nearly always the larger, as blood pressure is than pulse."""
    sample = rows.gather_every(rows.height // _SAMPLE_ROWS + 1)
    numeric = [at for at, shape in enumerate(shapes.shapes) if shape is Shape.NUMBER][:_MOST_COLUMNS]
    columns = {
        cells.name: cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        for cells in map(sample.to_series, numeric)
        if cells.n_unique() > _FEWEST_VALUES
    }
    for (left, one), (right, other) in combinations(columns.items(), 2):
        both = np.flatnonzero(np.isfinite(one) & np.isfinite(other))
        if (at := _place_of_swap(one[both], other[both])) is not None:
            raise TableError(
                "layout.swapped_columns",
                '{table}: "{left}" and "{right}" seem to change places at about row {row}. Put them in one order.',
                "If they are right as they stand, add {setting}.",
                table=name,
                left=left,
                right=right,
                row=sample[ROW][int(both[at])],
                setting=Setting("totals", "keep"),
            )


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
