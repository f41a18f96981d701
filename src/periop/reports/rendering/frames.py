"""A report's tables as frames of numbers, at full precision and with risks from 0 to 1."""

import math
import re
from collections.abc import Iterator, Sequence

import polars as pl

from periop.reports.document import Document, Table
from periop.reports.formats import ABSENT, Shown

_INTERVAL = re.compile(r",? \(?[\d.]+% (?:CI|interval)\)?$")
_Record = dict[str, object]


def frames_of(document: Document) -> dict[str, pl.DataFrame]:
    """Each table by its name. Tables with one name are parts of one, split to fit a page."""
    records: dict[str, list[_Record]] = {}
    for table in document.blocks():
        if isinstance(table, Table):
            records.setdefault(table.name, []).extend(_records(table))
    return {name: _frame(rows) for name, rows in records.items()}


def _frame(records: list[_Record]) -> pl.DataFrame:
    names = dict.fromkeys(name for record in records for name in record)
    return pl.DataFrame(
        [pl.Series(name, [each.get(name) for each in records], strict=False) for name in names]
    )


def _records(table: Table) -> Iterator[_Record]:
    names, labels = _column_names(table), table.labels
    rows = [row for row in table.rows if not isinstance(row, str)]
    numeric = [any(isinstance(row[index], Shown) for row in rows) for index in range(len(names))]
    is_number = [all(isinstance(row[index], Shown) for row in rows) for index in range(labels)]
    group: _Record = {"group": None} if len(rows) < len(table.rows) else {}
    for row in table.rows:
        if isinstance(row, str):
            group = {"group": str(row)}
            continue
        record = dict(group)
        for index in range(labels):
            record |= _values(names[index], row[index], numeric=is_number[index])
        if table.across:
            for name, cell in zip(table.columns[labels:], row[labels:], strict=True):
                values = _values("", cell, numeric=True)
                yield {table.across: name, **record, "estimate": values.pop("", None), **values}
        else:
            for index in range(labels, len(names)):
                record |= _values(names[index], row[index], numeric=numeric[index])
            yield record


def _column_names(table: Table) -> Sequence[str]:
    names: list[str] = []
    for heading in table.columns:
        name = _INTERVAL.sub("", heading) or ("measure" if table.across else "row")
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names


def _values(name: str, cell: str, *, numeric: bool) -> _Record:
    """A word among numbers, such as "withheld", goes to a column of its own."""
    if not numeric:
        return {name: None if cell in ("", ABSENT) else str(cell)}
    if isinstance(cell, Shown):
        return {
            f"{name} {part}".strip(): None if value is None or math.isnan(value) else value
            for part, value in cell.numbers.items()
        }
    return {name: None} | ({} if cell in ("", ABSENT) else {f"{name} note".strip(): str(cell)})
