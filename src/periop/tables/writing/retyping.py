"""Giving text a numeric type, for outputs that have types."""

import polars as pl

# Numbers that come back as they were written: no leading or trailing zeros, and no more digits than Excel keeps.
_WHOLE_NUMBER = r"^(?:0|-?[1-9][0-9]{0,10})$"
DECIMAL_NUMBER = r"^(?:0|-?[1-9][0-9]{0,10}|-?(?:0|[1-9][0-9]{0,10})\.[0-9]{0,19}[1-9])$"


def with_numbers(frame: pl.DataFrame) -> pl.DataFrame:
    """Turn text columns into numbers where nothing is lost by it: 71 and 12.5, but not 007 or 45.10."""

    def converted(column: pl.Series) -> pl.Series:
        if column.dtype != pl.String or column.null_count() == len(column):
            return column
        if column.str.contains(_WHOLE_NUMBER).all():
            return column.cast(pl.Int64)
        return column.cast(pl.Float64) if column.str.contains(DECIMAL_NUMBER).all() else column

    return pl.DataFrame([converted(column) for column in frame])
