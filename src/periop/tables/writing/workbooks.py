"""A table as an Excel workbook. Every cell is written by its type, so text stays text."""

import datetime as dt
import io
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import IO, Any

import polars as pl
import xlsxwriter

from periop.errors import TableError
from periop.tables.formats.grid import Grid, SheetColumn
from periop.tables.writing.retyping import DECIMAL_NUMBER
from periop.vocabulary.spelling import is_missing

EXCEL_ROWS = 1_048_575
EXCEL_CELL_CHARACTERS = 32_767
_PERCENTAGE = r"^-?(?:0|[1-9][0-9]{0,5})(?:\.[0-9]{1,20})?%$"
_MOST_MISSING_WORDS = 20
_TIME_FORMATS = {
    dt.date: "yyyy-mm-dd",
    dt.datetime: "yyyy-mm-dd hh:mm:ss",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm:ss",
}


def write_workbook(batches: Iterator[pl.DataFrame], file: IO[bytes], source: Grid | None = None) -> None:
    parts: list[pl.DataFrame] = []
    for batch in batches:
        parts.append(batch)
        if sum(map(len, parts)) > EXCEL_ROWS:
            raise TableError(
                "output.too_many_rows",
                "A worksheet holds at most {excel_rows:,} rows. Write .csv or .parquet instead.",
                excel_rows=EXCEL_ROWS,
            )
    columns = {
        column.name: (source and source.sheet_column(column.name)) or _cells_of(column)
        for column in pl.concat(parts)
    }
    packed = io.BytesIO()
    # XlsxWriter keeps rows in files of its own, which it would leave behind after a failure.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(packed, settings)
        sheet = book.add_worksheet()
        try:
            _fill(book, sheet, columns)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    file.write(packed.getbuffer())


def _fill(book: Any, sheet: Any, columns: dict[str, SheetColumn]) -> None:
    style = cache(lambda shape: shape and book.add_format({"num_format": shape}))
    writers = {str: sheet.write_string, bool: sheet.write_boolean}
    writers |= dict.fromkeys(_TIME_FORMATS, sheet.write_datetime)
    sheet.freeze_panes(1, 0)
    bold = book.add_format({"bold": True})
    for position, name in enumerate(columns):
        sheet.write_string(0, position, name, bold)
        sheet.set_column(position, position, min(max(len(name) + 2, 11), 40))
    rows = zip(*(zip(*column, strict=True) for column in columns.values()), strict=True)
    for number, row in enumerate(rows, start=1):
        for position, (cell, shape) in enumerate(row):
            if cell is not None:
                kind = type(cell)
                write = writers.get(kind, sheet.write_number)
                write(number, position, cell, style(shape or _TIME_FORMATS.get(kind)))


def _plain(column: pl.Series) -> SheetColumn:
    return SheetColumn(column.to_list(), [None] * len(column))


def _cells_of(column: pl.Series) -> SheetColumn:
    """The column in its own type if Excel holds that exactly, or else as text."""
    if column.dtype in (pl.Boolean, pl.Time, pl.Duration):
        return _plain(column)
    if column.dtype in (pl.Date, pl.Datetime) and (column.dt.year() > 1900).all():
        return _plain(column)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < 1e15).all():
        return _plain(column.cast(pl.String).cast(pl.Float64))
    text = column.cast(pl.String)
    if (text.str.len_chars() > EXCEL_CELL_CHARACTERS).any():
        raise TableError(
            "output.cell_too_long",
            'Column "{column}" has a value too long for an Excel cell. Write .csv instead.',
            column=column.name,
        )
    return _cells_of_text(text)


def _cells_of_text(text: pl.Series) -> SheetColumn:
    """Numbers or percentages where the column holds nothing else but words for missing, such as n/a."""
    for pattern in (DECIMAL_NUMBER, _PERCENTAGE):
        fits = text.str.contains(pattern)
        others = text.filter(~fits).unique()
        if fits.any() and len(others) <= _MOST_MISSING_WORDS and all(map(is_missing, others)):
            shape = None
            if pattern is _PERCENTAGE:
                decimals = text.str.extract(r"\.(\d+)").str.len_bytes().fill_null(0).clip(0, 4).sort()[-1]
                shape = f"{0:.{decimals}%}"
            cells = [
                float(cell.replace("%", "e-2")) if is_number else cell
                for cell, is_number in zip(text, fits, strict=True)
            ]
            return SheetColumn(cells, [shape] * len(text))
    return _plain(text)
