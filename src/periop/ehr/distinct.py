"""Plain functions applied to columns, once for each different value."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

FEW_ROWS = 500


def per_value(function: Callable[..., object], dtype: pl.DataType, *columns: pl.Series) -> pl.Series:
    """``function`` of each row of some text columns. It is given "" for a missing value."""
    name = columns[0].name
    if len(columns[0]) <= FEW_ROWS:
        # For one patient, finding the distinct rows would take longer than the work.
        return pl.Series(name, list(map(cache(function), *_texts(columns))), dtype=dtype)
    keys = _keys(columns)
    examples = np.zeros(keys.max() + 1, dtype=np.uint32)
    examples[keys] = np.arange(len(keys), dtype=np.uint32)
    answers = list(map(function, *_texts([column.gather(examples) for column in columns])))
    return pl.Series(name, answers, dtype=dtype).gather(keys)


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
    query = (
        column.to_frame().lazy().select(pl.first().cast(pl.Categorical(pl.Categories.random())).to_physical())
    )
    numbers = query.collect(engine="streaming").to_series()
    return np.asarray(((numbers + 1).fill_null(0) if numbers.has_nulls() else numbers).to_numpy())
