"""Cells without the padding, blanks and stand-in dates that exports write."""

from collections.abc import Sequence
from datetime import datetime
from typing import cast

import polars as pl

from periop.ehr.records import ANY_TIME, TIME, nulls

FEW_ROWS = 500
"""Up to here, a loop takes less time than Polars does to plan its work."""
_OPEN_ENDED = datetime(2900, 1, 1)  # databases write 2999 or 9999 for "not yet"
_EARLIEST = datetime(1900, 1, 1)  # and this, or earlier, for "none"
_USUAL = pl.Series([_EARLIEST, _OPEN_ENDED], dtype=TIME).to_physical().to_list()
_WHITE_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def blanks_in(column: str) -> list[str]:
    """How exports write an empty cell. As the name of a test, NA is sodium, and a surgeon may be N.A."""
    if column == "surgeon":
        return ["", "NULL", "null", "\\N"]
    return [""] if column in ("test", "measurement_source_value") else ["", "NA", "NULL", "null", "\\N"]


def _trimmed(texts: pl.Series, blanks: Sequence[str]) -> pl.Series:
    """Without padding, and null however an export wrote a blank."""
    if len(texts) <= FEW_ROWS:
        stripped = (text and text.strip(_WHITE_SPACE) for text in texts.to_list())
        return pl.Series(texts.name, [None if text in blanks else text for text in stripped], pl.String)
    return without_blanks(texts.str.strip_chars(), blanks)


def without_blanks(texts: pl.Series, blanks: Sequence[str]) -> pl.Series:
    shortest = texts.str.len_bytes().min()
    for blank in blanks:
        if isinstance(shortest, int) and shortest <= len(blank) and (found := texts == blank).any():
            texts = texts.set(found, None)
    return texts


def tidy_column(name: str, kind: pl.DataType, rows: pl.DataFrame) -> pl.Series:
    """A time, a number, or trimmed text; null if it is blank or the column is absent."""
    column: pl.Series | None = rows.get_column(name, default=None)
    if column is None or not column.count():
        return nulls(name, TIME if kind == TIME else pl.String(), rows.height)
    if kind == TIME:
        time = column.cast(TIME)
        if (
            _USUAL[0] < cast(int, time.to_physical().min())
            and cast(int, time.to_physical().max()) < _USUAL[1]
        ):
            return time
        return time.set((time >= _OPEN_ENDED) | ((time <= _EARLIEST) & (time != ANY_TIME)), None)
    if kind == pl.Float64 and column.dtype.is_numeric():
        column = column.cast(pl.String) if column.dtype == pl.Float32 else column
        return column.cast(pl.Float64).fill_nan(None)
    return _trimmed(column.cast(pl.String), blanks_in(name))
