"""Harm that a spreadsheet does to identifiers and codes, and that cannot be undone."""

from collections.abc import Callable

import polars as pl

from periop.errors import TableError
from periop.vocabulary.responses import quoted

# Excel's form, and that of a float too large to hold every digit. R's 1e+05 has lost nothing.
_SCIENTIFIC = r"^\s*\d(?:[.,]\d+)?(?:E\+\d+|e\+(?:1[5-9]|[2-9]\d))\s*$"


def refuse_scientific(texts: pl.Series, place: Callable[[int], str]) -> None:
    """Refuse values like 9.43477E+12, under which many patients or codes would become one."""
    signed = texts.str.contains("+", literal=True)
    if signed.any() and (found := signed & texts.str.contains(_SCIENTIFIC)).any():
        position = found.arg_true()[0]
        raise TableError(
            "columns.scientific_notation",
            "{place}: {value} has been turned into scientific notation, as a spreadsheet does to long numbers, and "
            "its last digits are lost.",
            "Export the column again as text.",
            place=place(position),
            value=quoted(texts[position]),
        )
