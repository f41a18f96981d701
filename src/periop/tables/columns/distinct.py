"""A column as its distinct values, so that each spelling is parsed once however many rows have it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from periop.arrays import IntArray
from periop.errors import TableError
from periop.tables.formats.grid import BATCH_ROWS

_FEW_ROWS = 500
_SAMPLE_ROWS = 2048
_MOST_REMEMBERED = 20_000


def distinct(column: pl.Series) -> tuple[pl.Series, IntArray]:
    """A column's different values as text, in order of appearance and then null, and each row's position in them."""
    if not (isinstance(column.dtype, pl.Categorical | pl.Date) or column.dtype.is_integer()):
        column = _as_texts(column)
    keys = _numbered(column)
    firsts = np.full(int(keys.max(initial=0)) + 1, len(keys))
    for start in range(0, len(keys), BATCH_ROWS):
        batch = keys[start : start + BATCH_ROWS]
        new = (
            np.flatnonzero((firsts == len(keys))[batch])
            if len(firsts) < BATCH_ROWS
            else np.arange(len(batch))
        )
        np.minimum.at(firsts, batch[new], start + new)
    if column.has_nulls():
        firsts[0] = len(keys)
    order = np.argsort(firsts)[: np.count_nonzero(firsts < len(keys))]
    positions = np.full(len(firsts), len(order))
    positions[order] = np.arange(len(order))
    return column.gather(firsts[order]).cast(pl.String).extend_constant(None, 1), positions[keys]


def mostly_distinct(column: pl.Series) -> bool:
    """Whether so few values repeat that finding the different ones would save nothing."""
    return (
        column.dtype in (pl.String, pl.Float32) and column.head(_SAMPLE_ROWS).n_unique() > _SAMPLE_ROWS // 2
    )


def per_value(function: Callable[..., object], dtype: pl.DataType, *columns: pl.Series) -> pl.Series:
    """``function`` of each row of some text columns. It is given "" for a missing value."""
    name = columns[0].name
    if len(columns[0]) <= _FEW_ROWS:
        # For one patient, finding the distinct rows would take longer than the work.
        return pl.Series(name, list(map(cache(function), *_texts(columns))), dtype=dtype)
    keys = _keys(columns)
    examples = np.zeros(keys.max() + 1, dtype=np.uint32)
    examples[keys] = np.arange(len(keys), dtype=np.uint32)
    answers = list(map(function, *_texts([column.gather(examples) for column in columns])))
    return pl.Series(name, answers, dtype=dtype).gather(keys)


class Spellings:
    """The different values of a column, as text, gathered over its batches. ``values`` ends with null."""

    def __init__(self) -> None:
        self.values = pl.Series([None], dtype=pl.String)

    def positions(self, column: pl.Series) -> IntArray:
        """Each row's position in ``values``, which is replaced if this batch has new ones."""
        texts = _as_texts(column)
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


def _as_texts(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise TableError(
            "columns.unreadable_type",
            'Column "{column}" holds {type} values, not text, numbers or dates.',
            column=column.name,
            type=str(column.dtype),
        )
    return column.cast(pl.String)


def _texts(columns: Sequence[pl.Series]) -> Iterator[list[str]]:
    return ([text or "" for text in column.to_list()] for column in columns)


def _keys(columns: Sequence[pl.Series]) -> NDArray[np.integer]:
    """A small number for each row, which only equal rows share."""
    varying = [column for column in columns if not column.eq_missing(column[:1]).all()] or columns[:1]
    keys = _numbered(varying[0])
    for column in varying[1:]:
        numbers = _numbered(column)
        keys = keys.astype(np.int64) * (int(numbers.max()) + 1) + numbers
        if keys.max() > len(keys):
            keys = np.unique(keys, return_inverse=True)[1]
        else:
            keys = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    return keys


def _numbered(column: pl.Series) -> NDArray[np.integer]:
    """A small number for each value. If any is null, that has 0."""
    if isinstance(column.dtype, pl.Categorical):
        numbers = column.to_physical().cast(pl.UInt32)
    elif (least := _least_if_close(column)) is not None:
        numbers = (column.to_physical().cast(pl.Int64) - least).cast(pl.UInt32)
    else:
        coded = pl.first().cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
        numbers = column.to_frame().lazy().select(coded.to_physical()).collect(engine="streaming").to_series()
    return np.asarray(((numbers + 1).fill_null(0) if numbers.has_nulls() else numbers).to_numpy())


def _least_if_close(column: pl.Series) -> int | None:
    """The least of some whole numbers or dates, if all lie close to it."""
    if not (column.dtype.is_integer() or column.dtype == pl.Date):
        return None
    low, high = column.to_physical().min(), column.to_physical().max()
    if isinstance(low, int) and isinstance(high, int) and high - low <= len(column) and abs(low) < 2**62:
        return low
    return None
