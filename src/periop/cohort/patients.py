"""Which rows are one patient's."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from periop.arrays import IntArray
from periop.tables.columns.categories import Categories
from periop.tables.columns.loaded import LoadedTable
from periop.tables.formats.grid import in_batches

_STAND_IN = (
    r"^(?:(?:0-?){8,}|(?:9-?){8,}|1{10}|0?123456789|1234567890|x{3,}|[*#?.-]*"
    r"|none|nil|tbc|tba|anon|anonymous|redacted|withheld|pending|#[a-z/0]+[!?])$"
)
_UNTIDY = rf"(?i)[^a-z\d_/-]|^\d{{3}}-|[a-z][_/-]\d|{_STAND_IN}"
# 007 and 7 may be two patients, but 004821 and 4821 are one whose zeros a spreadsheet dropped.
_SHORTEST_PADDED = 6


def patient_key(written: pl.Expr) -> pl.Expr:
    """An identifier without what typing and spreadsheets vary: case, spaces, and the ".0" of a number.

    Leading zeros and punctuation count, but for the hyphens of an NHS number or of RX-1234. A stand-in such as
    999 999 9999 or "TBC" would make one patient of many, and gives null.
    """
    key = (
        written.cast(pl.String)
        .str.to_lowercase()
        .str.replace_all(r"^'|[\s\u{200b}\u{feff}]", "")
        .str.replace(r"^(\d+)\.0$", "$1")
        .str.replace(r"^([a-z]+)[_/-](\d+)$", "$1$2")
        .str.replace(r"^(\d{3})-(\d{3})-(\d{4})$", "$1$2$3")
    )
    return pl.when(~key.str.contains(_STAND_IN)).then(key)


def patient_keys(cells: pl.Series) -> pl.Series:
    """`patient_key` of a column. Most identifiers need only be put in lower case."""
    texts = cells.cast(pl.String)
    if texts.str.contains(_UNTIDY).any():
        return texts.to_frame().select(patient_key(pl.first())).to_series()
    return texts.str.to_lowercase()


def read_patients(data: LoadedTable, name: str) -> Categories:
    """Each row's patient, or -1 where the identifier is missing or a stand-in."""
    found = data.identifiers(name)
    labels = in_batches(
        lambda codes: found.texts(codes.to_numpy()), pl.int_range(len(found.labels), eager=True)
    )
    is_zero_led = labels.str.starts_with("0").any()
    may_lack_zeros = is_zero_led and labels.str.len_bytes().n_unique() > 1
    if not may_lack_zeros and not labels.str.contains(_UNTIDY).any():
        return found
    keys = in_batches(patient_keys, labels)
    may_lack_zeros = may_lack_zeros or (is_zero_led and labels.str.ends_with(".0").any())
    if may_lack_zeros and (bare := _without_zeros(keys, labels)).n_unique() < keys.n_unique():
        keys = bare
        data.table.assumed.add(
            "assumed.lost_zeros",
            'Long numbers in "{column}" that differ only in leading zeros are taken to be one patient.',
            column=name,
        )
    merged = Categories.by_keys(keys, labels)
    return Categories(np.append(merged.codes, -1)[found.codes], merged.labels)


def _without_zeros(keys: pl.Series, written: pl.Series) -> pl.Series:
    """Those of short keys too, if some such as 7.0 have plainly been through a number."""
    is_padded = (keys.str.len_bytes() >= _SHORTEST_PADDED) | written.str.contains(r"^\d+\.0$").any()
    return keys.str.replace(r"^0+([1-9]\d*)$", "$1").zip_with(is_padded.fill_null(value=False), keys)


def patient_codes(data: LoadedTable, names: Iterable[str]) -> IntArray:
    """Each row's patient, by a key of any number of columns, or -1 where part of the key is missing."""
    return joint_codes([read_patients(data, name) for name in names], len(data))


def joint_codes(key: Iterable[Categories], rows: int) -> IntArray:
    """`patient_codes`, for columns that have been read."""
    codes, *others = [column.codes for column in key] or [np.broadcast_to(np.intp(-1), rows)]
    for more in others:
        pairs = np.unique(codes * (more.max() + 1) + more, return_inverse=True)[1]
        codes = np.where((codes < 0) | (more < 0), -1, pairs)
    return codes
