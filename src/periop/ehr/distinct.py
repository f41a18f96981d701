"""Plain functions applied to columns, once for each different value."""

from collections.abc import Callable
from functools import cache

import numpy as np
import polars as pl

from periop.tables.cells import distinct

_FEW_ROWS = 500


def per_value(function: Callable[..., object], dtype: pl.DataType, *columns: pl.Series) -> pl.Series:
    """``function`` of each row of some text columns. It is given "" for a missing value."""
    name = columns[0].name
    if len(columns[0]) <= _FEW_ROWS:
        # For one patient, finding the distinct values would take longer than the work.
        once = cache(function)
        rows = zip(*(column.to_list() for column in columns), strict=True)
        return pl.Series(name, [once(*(text or "" for text in row)) for row in rows], dtype=dtype)
    values, positions = distinct(columns[0])
    combinations = [values]
    for column in columns[1:]:
        values, codes = distinct(column)
        pairs = positions * len(values) + codes
        possible = len(combinations[0]) * len(values)
        if possible <= 4 * len(pairs):
            present = np.bincount(pairs, minlength=possible) > 0
            found, positions = np.flatnonzero(present), (np.cumsum(present) - 1)[pairs]
        else:
            found, positions = np.unique(pairs, return_inverse=True)
        combinations = [
            *(each.gather(found // len(values)) for each in combinations),
            values.gather(found % len(values)),
        ]
    answers = [
        function(*row) for row in zip(*(each.fill_null("").to_list() for each in combinations), strict=True)
    ]
    return pl.Series(name, answers, dtype=dtype).gather(positions)
