"""A mapping's replacements for the values in cells."""

import numpy as np
import polars as pl

from periop.arrays import FloatArray
from periop.tables.columns.mapping import Entry
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import value_key


class Recoder:
    """Applies a mapping's ``values`` and ``missing``, whatever the case and spacing of either side.

    What is listed as missing becomes "unknown". To say that a value stands for an empty cell, map it to "".
    """

    def __init__(self, entry: Entry) -> None:
        pairs = {**entry.values, **dict.fromkeys(entry.missing, "unknown")}
        self._replacements = {value_key(written): meant for written, meant in pairs.items()}
        self._numbers = pl.Series(list(self._replacements), dtype=pl.String).cast(pl.Float64, strict=False)

    def __bool__(self) -> bool:
        return bool(self._replacements)

    def __call__(self, cell: object) -> str:
        text = as_text(cell)
        return self._replacements.get(value_key(text), text) if self._replacements else text

    def without_recoded(self, numbers: FloatArray) -> FloatArray:
        """NaN in place of the numbers that the mapping replaces, such as a 999 for "unknown"."""
        if not self._numbers.count():
            return numbers
        return np.where(np.isin(numbers, self._numbers.drop_nulls().to_numpy()), np.nan, numbers)
