"""Which rows are one patient's."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from periop.arrays import IntArray
from periop.tables.columns.loaded import Categories, LoadedTable

_STAND_IN = r"^(?:(?:0[ -]?){8,}|(?:9[ -]?){8,})$"


def read_patients(data: LoadedTable, name: str) -> Categories:
    """Identifiers. 999 999 9999 and 0000000000 stand for "none", and would make one patient of many."""
    found = data.identifiers(name)
    stand_in = pl.Series([*found.labels, ""], dtype=pl.String).str.contains(_STAND_IN).to_numpy()
    return Categories(np.where(stand_in[found.codes], -1, found.codes), found.labels)


def patient_codes(data: LoadedTable, names: Iterable[str]) -> IntArray:
    """Each row's patient, by a key of any number of columns, or -1 where part of the key is missing."""
    return joint_codes([read_patients(data, name) for name in names], len(data))


def joint_codes(key: Iterable[Categories], rows: int) -> IntArray:
    """`patient_codes`, for columns that have been read."""
    codes, *others = [column.codes for column in key] or [np.full(rows, -1)]
    for more in others:
        pairs = np.unique(codes * (more.max() + 1) + more, return_inverse=True)[1]
        codes = np.where((codes < 0) | (more < 0), -1, pairs)
    return codes
