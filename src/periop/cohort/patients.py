"""Which rows are one patient's."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from periop.arrays import IntArray
from periop.errors import TableError, counted, listed
from periop.messages import Setting
from periop.tables.columns.categories import Categories
from periop.tables.columns.loaded import LoadedTable
from periop.tables.formats.grid import in_batches
from periop.vocabulary.spelling import value_key

_STAND_IN = (
    r"^(?:(?:0-?){8,}|(?:9-?){8,}|1{10}|0?123456789|1234567890|x{3,}|[*#?.-]*"
    r"|none|nil|tbc|tba|anon|anonymous|redacted|withheld|pending|#[a-z/0]+[!?])$"
)
_UNTIDY = rf"(?i)[^a-z\d_/-]|^\d{{3}}-|[a-z][_/-]\d|{_STAND_IN}"
# 007 and 7 may be two patients, but 004821 and 4821 are one whose zeros a spreadsheet dropped.
_SHORTEST_PADDED = 6
# Words, zeros, nines or -1: a stand-in among hospital numbers, but perhaps a patient's in another scheme.
_MAY_STAND_IN = r"^(?:[^1-9]*|[a-zA-Z]*9{4,}|-[19]+)(?:\.0)?$"
_NUMBERED = r"^[a-z]{0,4}[\d/-]+[a-z]?$"
_FEWEST_OTHERS = 5  # identifiers, for each of those
_MOST_ROWS_EACH = 10  # on average; more, and it is the hospital in a key of two columns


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
    _refuse_shared_stand_ins(data, name, found.codes, labels)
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


def _refuse_shared_stand_ins(data: LoadedTable, name: str, codes: IntArray, labels: pl.Series) -> None:
    """An identifier such as 0 or "no MRN" would make one patient of all who have it, and one death of theirs."""
    is_odd = labels.str.contains(_MAY_STAND_IN)
    odd = is_odd.arg_true().to_numpy()
    if not 0 < _FEWEST_OTHERS * len(odd) <= len(labels) - len(odd):
        return
    rows = np.bincount(codes + 1)[1:]
    shared = odd[rows[odd] > 1]
    if not len(shared) or rows.sum() - rows[odd].sum() > _MOST_ROWS_EACH * len(labels):
        return
    others = in_batches(patient_keys, labels.filter(~is_odd)).drop_nulls()
    lengths = others.str.len_chars()
    # A random pseudonym may happen to have no digit.
    is_random = others.str.contains(_NUMBERED).sum() < 0.9 * len(others)
    usual_lengths = set(lengths.unique()) if is_random else set()
    vouched = set(map(value_key, data.entry(name).values))

    def is_out_of_place(key: str) -> bool:
        is_in_series = key[-1].isdigit() and (others.str.starts_with(key[:-1]) & (lengths == len(key))).any()
        return not is_in_series and len(key) not in usual_lengths

    found = {
        code: labels[code]
        for code, key in zip(shared.tolist(), patient_keys(labels[shared]), strict=True)
        if key and value_key(labels[code]) not in vouched and is_out_of_place(key)
    }
    if found:
        raise TableError(
            "patients.stand_in",
            '{place}: {shown} ({count} in all) is unlike the other identifiers, so it may stand for "unknown".',
            "\nUnder [{name}] in a mapping file ({mapping}), add   missing = [{shown}]   if it does, or   "
            "values = {{ {kept} }}   if it is one patient's.",
            place=data.place(name, int(np.argmax(np.isin(codes, list(found))))),
            name=name,
            stand_ins=list(found.values()),
            shown=listed(f'"{text}"' for text in found.values()),
            count=counted(int(rows[list(found)].sum()), "row"),
            kept=listed(f'"{text}" = "{text}"' for text in found.values()),
            mapping=Setting("mapping"),
        )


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
