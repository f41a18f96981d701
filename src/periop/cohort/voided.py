"""Rows whose own status says that the operation did not happen, or that the record no longer stands."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from periop.arrays import BoolArray, IntArray
from periop.errors import TableError, counted
from periop.messages import Setting
from periop.tables.layout.header import ROW
from periop.tables.table import SourceTable
from periop.vocabulary.spelling import name_key, yes_or_no

_NAMED_AS_STATUS = re.compile(
    "(?:case|op|operation|procedure|surgery|theatre|booking|record|row|entry|form)?(?:status|state)"
)
_NAMED_AS_FLAG = re.compile(
    "(?:is|case|op|operation|record)?(?:cancell?ed|deleted|voided|superseded|excluded?|(?:test|dummy)(?:patient|record))"
    "(?:flag|yn)?"
)
_VOID = (
    r"(?i)^\s*(?:cancell?ed\b.*|postponed|not[ -](?:done|performed)|deleted|void(?:ed)?|superseded|duplicate"
    r"|entered[ -]in[ -]error)\s*$"
)


def voided_rows(table: SourceTable, named: Collection[str | None]) -> list[pl.DataFrame]:
    """Such cells in the first batch, for each column of statuses or flags that the user has not ``named``."""
    keys = {name: name_key(name) for name in table.columns if name not in named}
    flags = [name for name, key in keys.items() if _NAMED_AS_FLAG.fullmatch(key)]
    names = flags + [name for name, key in keys.items() if _NAMED_AS_STATUS.fullmatch(key)]
    if not names or table.options.get("totals") == "keep":
        return []
    batch, found = next(table.batches(names)), []
    for name in (
        name for name in names if not batch[name].dtype.is_nested() and batch[name].dtype != pl.Object
    ):
        cells = batch[name].cast(pl.String)
        yes = [text for text in cells.drop_nulls().unique() if yes_or_no(text)] if name in flags else []
        is_void = (cells.is_in(yes) | cells.str.contains(_VOID)).fill_null(value=False)
        # A table of nothing else was chosen for that.
        found += [pl.DataFrame([cells, batch[ROW]]).filter(is_void)] * (not is_void.all())
    return found


def refuse_voided(table: str, voided: list[pl.DataFrame], row_numbers: IntArray, among: BoolArray) -> None:
    for cells in filter(len, voided):
        if len(found := cells.filter(np.isin(cells[ROW], row_numbers[among]))):
            (status, row), column = found.row(0), found.columns[0]
            raise TableError(
                "cohort.voided_rows",
                '{table}, column "{column}", row {row}: "{status}" seems to say that the row does not count ({rows} in '
                "all).",
                "Leave such rows out with {where}.",
                "If they do count, add {keep}.",
                table=table,
                column=column,
                row=row,
                status=status,
                rows=counted(len(found), "row"),
                where=Setting("where", f"{column}!={status.strip()}"),
                keep=Setting("totals", "keep"),
            )
