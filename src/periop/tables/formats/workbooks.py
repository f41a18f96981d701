"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import fastexcel
import polars as pl

from periop.errors import TableError, did_you_mean, listed
from periop.tables.formats.grid import Grid, grid_of
from periop.tables.formats.number_formats import PERCENT, Formats, SheetFormats, as_shown
from periop.tables.formats.other_formats import other_formats
from periop.tables.formats.packed import check_inflation, unpacked_size
from periop.tables.layout.header import HEADER_SEARCH_ROWS, ROW, choose_header, column_names, wanted_in
from periop.tables.layout.rows import RowFilter, without_layout_columns
from periop.tables.options import TableOptions

LARGEST_UNPACKED_BYTES = 2 * 2**30
MOST_CELLS = 100_000_000
"""In the rectangle from A1 to a sheet's last value, for all of which memory is set aside."""
_DAMAGE = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    ExpatError,
    LookupError,
    ValueError,
)
_NUMBER_OR_TIME = r"^(-?[0-9.]+|\d{4}-\d\d-\d\d \d\d:\d\d:[0-9.]+)$"


def read_workbook(path: Path, wanted: Collection[str], options: TableOptions, resources: ExitStack) -> Grid:
    """Open the chosen sheet, or else the one sheet whose header names the ``wanted`` columns."""
    try:
        if (size := unpacked_size(path)) > LARGEST_UNPACKED_BYTES:
            raise TableError(
                f"{path} unpacks to more than {LARGEST_UNPACKED_BYTES >> 30} GB. Save it as CSV."
            )
        check_inflation(path, path.stat().st_size, size)
        workbook = fastexcel.read_excel(path)
        archive = resources.enter_context(zipfile.ZipFile(path)) if zipfile.is_zipfile(path) else None
        formats = SheetFormats(archive) if archive and SheetFormats.can_read(archive) else None
        sheets = _sheets(path, workbook.sheet_names, options.get("sheet"))
        sheets = [name for name in sheets if not (formats and formats.is_chart(name))]
        for name in sheets:
            if formats and formats.cells_spanned(name, enough=MOST_CELLS) > MOST_CELLS:
                raise TableError(
                    f'{path}, sheet "{name}" spans more than {MOST_CELLS:,} cells. Look for a stray value far below '
                    "or to the right of the table (Ctrl+End goes there), or save it as CSV."
                )
        sheet = _best_sheet(path, workbook, sheets, wanted, options)
        by_column = formats.by_column(sheet.name) if formats else other_formats(path, archive, sheet.name)
        return _grid(path, workbook, by_column, sheet, options)
    except _DAMAGE as error:
        cause = str(error).splitlines()[0]
        raise TableError(
            f"{path} is damaged, cut short, locked by a password, or not a workbook ({cause})."
        ) from error


class _Sheet(NamedTuple):
    name: str
    header_position: int
    cells: pl.DataFrame
    """All of them, as text."""
    first_column: int
    """Empty columns at the left are not loaded."""


def _grid(
    path: Path,
    workbook: fastexcel.ExcelReader,
    formats: Formats | None,
    sheet: _Sheet,
    options: TableOptions,
) -> Grid:
    position = sheet.header_position
    header, body = sheet.cells.row(position), sheet.cells.slice(position + 1)
    body.columns = column_names(header)
    body = body.with_columns(pl.int_range(position + 2, position + 2 + body.height).alias(ROW))
    titles = sheet.cells.head(position).tail(HEADER_SEARCH_ROWS).rows()
    data_in = RowFilter(str(path), header, titles, options.get("keep_totals", False))
    (texts,) = data_in([body])
    assert data_in.how_read
    others = tuple(name for name in workbook.sheet_names if name != sheet.name)
    rows = _typed(texts, workbook, sheet.name, position)
    for column, values in enumerate(rows.drop(ROW), start=sheet.first_column):
        if not formats or column not in formats:
            continue
        shown = rows[ROW].replace_strict(formats[column], default=None, return_dtype=pl.Int64)
        with_digits = shown.filter(texts[values.name].str.contains(r"\d"))
        # Padding fractions would pass 38.9 off as a code, when it may have been 038.90.
        if with_digits.count() and (values.dtype != pl.Float64 or (with_digits == PERCENT).any()):
            rows = rows.with_columns(as_shown(values, shown))
    grid = grid_of(
        without_layout_columns(rows, header), replace(data_in.how_read, sheet=sheet.name, other_sheets=others)
    )
    return replace(grid, hides_percent=formats is None)


def _best_sheet(
    path: Path,
    workbook: fastexcel.ExcelReader,
    names: list[str],
    wanted: Collection[str],
    options: TableOptions,
) -> _Sheet:
    header_row = options.get("header_row")
    found: list[tuple[int, _Sheet]] = []
    for name in names:
        loaded = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        cells = loaded.to_polars()
        positions = range(HEADER_SEARCH_ROWS) if header_row is None else [header_row - 1]
        if rows := [(position, cells.row(position)) for position in positions if position < cells.height]:
            position, header = rows[choose_header(rows, wanted)]
            sheet = _Sheet(name, position, cells, loaded.selected_columns[0].absolute_index)
            found.append((wanted_in(header, wanted), sheet))
    if not found:
        raise TableError(
            f"{path} has no header" + (f" in row {header_row}." if header_row else ": it is empty.")
        )
    most = max(matches for matches, _ in found)
    best = [sheet for matches, sheet in found if matches == most or matches > most / 2]
    if len(best) > 1:
        raise TableError(
            f"{path} has several sheets that could be the table: "
            f"choose among {listed(sheet.name for sheet in best)} with --sheet."
        )
    return best[0]


def _sheets(path: Path, names: list[str], choice: str | int | None) -> list[str]:
    if choice is None:
        return names
    for name in names:
        if name.strip().casefold() == str(choice).strip().casefold():
            return [name]
    if str(choice).isdecimal() and 1 <= int(choice) <= len(names):
        return [names[int(choice) - 1]]
    raise TableError(
        f'{path} has no sheet "{choice}".{did_you_mean(str(choice), names)} Its sheets are: {listed(names)}.'
    )


def _typed(
    rows: pl.DataFrame, workbook: fastexcel.ExcelReader, sheet: str, header_position: int
) -> pl.DataFrame:
    """Numbers and dates as the workbook holds them.

    Read as text they are cut to nine decimals, and read by type, words such as "None" are lost; so both are read.
    """
    texts = [column for column in rows.iter_columns() if column.name != ROW]
    positions = [index for index, column in enumerate(texts) if column.str.contains(_NUMBER_OR_TIME).any()]
    if not positions:
        return rows
    typed = workbook.load_sheet(
        sheet,
        header_row=None,
        skip_rows=header_position + 1,
        schema_sample_rows=None,
        use_columns=lambda column: column.index in positions,
    ).to_polars()[rows[ROW] - (header_position + 2)]
    return rows.with_columns(
        _merged(texts[index], values) for index, values in zip(positions, typed, strict=True)
    )


def _merged(text: pl.Series, values: pl.Series) -> pl.Series:
    values = values.alias(text.name)
    if values.dtype == pl.Float64:
        whole = (values == values.floor()) & (values.abs() < 2**53)
        if values.null_count() == text.null_count():
            return values.cast(pl.Int64) if whole.all() else values
        return text.zip_with(whole.fill_null(value=True), values.cast(pl.String))
    if values.dtype == pl.Datetime and values.null_count() == text.null_count():
        if (values.dt.year() < 1900).all():
            # Excel holds a time of day as that time on its day zero.
            return values.dt.time()
        return values.cast(pl.Date) if (values == values.dt.truncate("1d")).all() else values
    return text
