"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl

from periop.errors import TableError, did_you_mean, listed
from periop.tables.grid import Grid, grid_of, without_layout_columns, without_layout_rows
from periop.tables.header import HEADER_SEARCH_ROWS, ROW, choose_header, column_names, wanted_in
from periop.tables.options import TableOptions

LARGEST_UNPACKED_BYTES = 2 * 2**30
_NUMBER_OR_TIME = r"^(-?[0-9.]+|\d{4}-\d\d-\d\d \d\d:\d\d:[0-9.]+)$"


def unpacked_size(path: Path) -> int:
    """The bytes that a workbook holds once unzipped."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def read_workbook(path: Path, wanted: Collection[str], options: TableOptions) -> Grid:
    """Open the chosen sheet, or else the one sheet whose header names the ``wanted`` columns."""
    try:
        if unpacked_size(path) > LARGEST_UNPACKED_BYTES:
            raise TableError(
                f"{path} unpacks to more than {LARGEST_UNPACKED_BYTES >> 30} GB. Save it as CSV."
            )
        workbook = fastexcel.read_excel(path)
        name, position, cells = _best_sheet(path, workbook, wanted, options)
        header = cells.row(position)
        body = cells.slice(position + 1)
        body.columns = column_names(header)
        body = body.with_columns(pl.int_range(position + 2, position + 2 + body.height).alias(ROW))
        rows = without_layout_rows(body, header)
        return grid_of(without_layout_columns(_typed(rows, workbook, name, position), header))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise TableError(f"{path} is damaged, locked by a password, or not a workbook ({cause}).") from error


def _best_sheet(
    path: Path, workbook: fastexcel.ExcelReader, wanted: Collection[str], options: TableOptions
) -> tuple[str, int, pl.DataFrame]:
    header_row = options.get("header_row")
    found: list[tuple[int, str, int, pl.DataFrame]] = []
    for name in _sheets(path, workbook.sheet_names, options.get("sheet")):
        cells = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        positions = range(HEADER_SEARCH_ROWS) if header_row is None else [header_row - 1]
        if rows := [(position, cells.row(position)) for position in positions if position < cells.height]:
            position, header = rows[choose_header(rows, wanted)]
            found.append((wanted_in(header, wanted), name, position, cells))
    if not found:
        raise TableError(
            f"{path} has no header" + (f" in row {header_row}." if header_row else ": it is empty.")
        )
    most = max(matches for matches, *_ in found)
    best = [sheet[1:] for sheet in found if sheet[0] == most or sheet[0] > most / 2]
    if len(best) > 1:
        raise TableError(
            f"{path} has several sheets that could be the table: "
            f"choose among {listed(s[0] for s in best)} with --sheet."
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
