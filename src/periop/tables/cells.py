"""A column as its distinct values, so that each spelling is parsed once however many rows have it."""

import numpy as np
import polars as pl

from periop.arrays import FloatArray, IntArray
from periop.errors import TableError
from periop.tables.mapping import Entry
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import value_key

_SAMPLE_ROWS = 2048


def distinct(column: pl.Series) -> tuple[pl.Series, IntArray]:
    """The different values of a column as text, the last being null, and each row's position among them."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise TableError(f'Column "{column.name}" holds {column.dtype} values, not text, numbers or dates.')
    texts = column.cast(pl.String)
    # The first rows usually show every spelling, which saves a pass over the rest.
    values = texts.head(_SAMPLE_ROWS).drop_nulls().unique(maintain_order=True)
    positions = texts.cast(pl.Enum(values), strict=False)
    if positions.null_count() > texts.null_count():
        values = pl.concat(
            [values, texts.filter(positions.is_null()).drop_nulls().unique(maintain_order=True)]
        )
        positions = texts.cast(pl.Enum(values))
    codes = positions.to_physical().cast(pl.Int64).fill_null(len(values)).to_numpy()
    return values.extend_constant(None, 1), np.asarray(codes, dtype=np.intp)


class Recoder:
    """Applies a mapping's ``values`` and ``missing``, whatever the case and spacing of either side."""

    def __init__(self, entry: Entry) -> None:
        pairs = {**entry.values, **dict.fromkeys(entry.missing, "")}
        self._replacements = {value_key(written): meant for written, meant in pairs.items()}
        self._numbers = pl.Series(list(self._replacements), dtype=pl.String).cast(pl.Float64, strict=False)

    def __call__(self, cell: object) -> str:
        text = as_text(cell)
        return self._replacements.get(value_key(text), text) if self._replacements else text

    def without_recoded(self, numbers: FloatArray) -> FloatArray:
        """NaN in place of the numbers that the mapping replaces, such as a 999 for "unknown"."""
        return np.where(np.isin(numbers, self._numbers.drop_nulls().to_numpy()), np.nan, numbers)
