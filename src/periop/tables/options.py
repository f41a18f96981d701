"""How a table is to be read. Every job takes these as keyword arguments."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from periop.errors import TableError
from periop.messages import Setting
from periop.vocabulary.numbers import DecimalMark

DateOrder = Literal["dmy", "mdy"]
Doubtful = Literal["keep", "drop"]
MappingSource = str | os.PathLike[str] | Mapping[str, Mapping[str, Any]]

TableSource = Any
"""The path of a table, or a Polars or pandas data frame."""


class TableOptions(TypedDict, total=False):
    """``mapping`` is a mapping file or its contents, and ``columns`` its short form, ``{"asa": "ASA grade"}``.

    ``header_row`` counts from 1. ``decimal`` and ``date_order`` settle a column that has two readings.
    ``totals`` settles the rows that could be either data or totals and notes. ``keep_totals`` keeps every row of sums.
    """

    mapping: MappingSource | None
    columns: Mapping[str, str] | None
    sheet: str | int | None
    encoding: str | None
    header_row: int | None
    decimal: DecimalMark | None
    date_order: DateOrder | None
    totals: Doubtful | None
    keep_totals: bool


def odd_rows(
    code: str, problem: str, advice: str = "If it is right as it stands, add {setting}.", /, **fields: object
) -> TableError:
    """The refusal of rows that look wrong, which ``totals="keep"`` overrides."""
    return TableError(code, problem, advice, **fields, setting=Setting("totals", "keep"))
