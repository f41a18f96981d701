"""A table as an Excel workbook. Every cell is written by its type, so text stays text."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import polars as pl
import xlsxwriter

from periop.errors import TableError
from periop.tables.writing.retyping import with_numbers

EXCEL_ROWS = 1_048_575
EXCEL_CELL_CHARACTERS = 32_767
_PERCENTAGE = r"^-?(?:0|[1-9][0-9]{0,5})(?:\.[0-9]{1,20})?%$"


def write_workbook(batches: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    parts: list[pl.DataFrame] = []
    for batch in batches:
        parts.append(batch)
        if sum(map(len, parts)) > EXCEL_ROWS:
            raise TableError(
                "output.too_many_rows",
                "A worksheet holds at most {excel_rows:,} rows. Write .csv or .parquet instead.",
                excel_rows=EXCEL_ROWS,
            )
    frame = pl.DataFrame([_for_excel(column) for column in with_numbers(pl.concat(parts))])
    packed = io.BytesIO()
    # XlsxWriter keeps rows in files of its own, which it would leave behind after a failure.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(packed, settings)
        sheet = book.add_worksheet()
        try:
            _fill(book, sheet, frame)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    file.write(packed.getbuffer())


def _fill(book: Any, sheet: Any, frame: pl.DataFrame) -> None:
    def write_percentage(row: int, position: int, text: str, style: Any) -> Any:
        return sheet.write_number(row, position, float(text.replace("%", "e-2")), style)

    sheet.freeze_panes(1, 0)
    bold = book.add_format({"bold": True})
    writers: list[tuple[Callable[..., int], Any]] = []
    for position, column in enumerate(frame):
        sheet.write_string(0, position, column.name, bold)
        sheet.set_column(position, position, min(max(len(column.name) + 2, 11), 40))
        if column.dtype in (pl.Date, pl.Datetime):
            shape = "yyyy-mm-dd" if column.dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"
            writers.append((sheet.write_datetime, book.add_format({"num_format": shape})))
        elif column.dtype == pl.String and column.count() and column.str.contains(_PERCENTAGE).all():
            decimals = column.str.extract(r"\.(\d+)").str.len_bytes().fill_null(0).clip(0, 4).sort()[-1]
            writers.append((write_percentage, book.add_format({"num_format": f"{0:.{decimals}%}"})))
        else:
            writers.append((sheet.write_string if column.dtype == pl.String else sheet.write_number, None))
    for number, row in enumerate(frame.iter_rows(), start=1):
        for position, (cell, (write, style)) in enumerate(zip(row, writers, strict=True)):
            if cell is not None:
                write(number, position, cell, style)


def _for_excel(column: pl.Series) -> pl.Series:
    """The column as dates, as numbers that Excel holds exactly, or else as text."""
    if column.dtype in (pl.Date, pl.Datetime) and (column.dt.year() > 1900).all():
        return column
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < 1e15).all():
        return column.cast(pl.String).cast(pl.Float64)
    text = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
    if (text.str.len_chars() > EXCEL_CELL_CHARACTERS).any():
        raise TableError(
            "output.cell_too_long",
            'Column "{column}" has a value too long for an Excel cell. Write .csv instead.',
            column=column.name,
        )
    return text
