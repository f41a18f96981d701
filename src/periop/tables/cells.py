"""A column as its distinct values, so that each spelling is parsed once however many rows have it."""

import numpy as np
import polars as pl

from periop.arrays import FloatArray, IntArray
from periop.errors import TableError
from periop.tables.mapping import Entry
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import value_key

_SAMPLE_ROWS = 2048
_MOST_REMEMBERED = 20_000


class Spellings:
    """The different values of a column, as text, gathered over its batches. ``values`` ends with null."""

    def __init__(self) -> None:
        self._remember(pl.Series([], dtype=pl.String))

    def positions(self, column: pl.Series) -> IntArray:
        """Each row's position in ``values``, which is replaced if this batch has new ones."""
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            raise TableError(
                f'Column "{column.name}" holds {column.dtype} values, not text, numbers or dates.'
            )
        texts = column.cast(pl.String)
        if not 1 < len(self.values) < _MOST_REMEMBERED:
            # The first rows usually show every spelling, which saves a pass over the rest.
            self._remember(texts.head(_SAMPLE_ROWS))
        # Matching 64-bit hashes is three times as fast as matching text. What they do not place is matched as text.
        hashes = texts.hash().to_numpy()
        positions: IntArray = self._position_by_slot[hashes.astype(np.uint16).astype(np.intp)]
        if len(rows := np.flatnonzero(self._hashes[positions] != hashes)):
            rest, null_before = texts.gather(rows), len(self.values) - 1
            if rest.cast(self._known, strict=False).null_count() > rest.null_count():
                self._remember(pl.concat([self.values, rest]))
                positions[positions == null_before] = len(self.values) - 1
            positions[rows] = (
                rest.cast(self._known).to_physical().cast(pl.Int64).fill_null(len(self.values) - 1)
            )
        return positions

    def _remember(self, texts: pl.Series) -> None:
        known = texts.drop_nulls().unique(maintain_order=True)
        self._known, self.values = pl.Enum(known), known.extend_constant(None, 1)
        self._hashes = self.values.hash().to_numpy()
        self._position_by_slot = np.zeros(2**16, dtype=np.intp)
        self._position_by_slot[self._hashes.astype(np.uint16)] = np.arange(len(self.values))


def distinct(column: pl.Series) -> tuple[pl.Series, IntArray]:
    """The different values of a column as text, the last being null, and each row's position among them."""
    spellings = Spellings()
    positions = spellings.positions(column)
    return spellings.values, positions


def mostly_distinct(column: pl.Series) -> bool:
    """Whether so few values repeat that finding the different ones would save nothing."""
    return (
        column.dtype in (pl.String, pl.Float32) and column.head(_SAMPLE_ROWS).n_unique() > _SAMPLE_ROWS // 2
    )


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
