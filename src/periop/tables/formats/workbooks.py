"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum
from python_calamine import SheetVisibleEnum as Visibility

from periop.errors import TableError
from periop.tables.formats.grid import Grid, SheetColumn, grid_of
from periop.tables.formats.other_formats import ods_details, xls_details
from periop.tables.formats.packed import check_inflation, unpacked_size
from periop.tables.formats.sheet_cells import SheetDetails, as_shown, own_value, text_of, typed_column
from periop.tables.formats.signatures import COMPOUND_FILE, ZIP, damaged_workbook, not_a_workbook
from periop.tables.formats.xlsx import XlsxBook
from periop.tables.layout.header import ROW, Header, column_names, find_header, rows_to_search
from periop.tables.layout.rows import RowFilter, without_layout_columns
from periop.tables.layout.shapes import Row, trimmed
from periop.tables.layout.sheets import choose_sheet, glimpse, named_sheet
from periop.tables.options import TableOptions
from periop.vocabulary.spelling import UNCALCULATED

LARGEST_UNPACKED_BYTES = 2 * 2**30
MOST_CELLS = 100_000_000
"""In the rectangle from A1 to a sheet's last value, for all of which memory is set aside."""
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, LookupError, TypeError)
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")

_Cells = list[list[Any]]


def read_workbook(path: Path, wanted: Collection[str], options: TableOptions, resources: ExitStack) -> Grid:
    """Open the chosen sheet, or else the only one that could be the table."""
    try:
        book = _Book(path, resources)
        if (choice := options.get("sheet")) is not None:
            name = named_sheet(str(path), book.names, choice)
        else:
            name = book.names[0] if len(book.names) == 1 else _best_sheet(book, wanted, options)
        cells, details = book.cells_and_details(name)
    except PasswordError as error:
        raise _locked(path) from error
    except (*_DAMAGE, ValueError) as error:
        raise damaged_workbook(str(path)) from error
    top = _as_text(cells[: rows_to_search(options.get("header_row"))])
    title = str(path) if len(book.names) == 1 else f'{path}, sheet "{name}"'
    grid = _grid(title, cells, details, find_header(title, top, wanted, options.get("header_row")), options)
    others = tuple(each for each in book.names if each != name)
    how_read = replace(grid.how_read(), sheet=name, other_sheets=others)
    return replace(grid, how_read=lambda: how_read)


class _Book:
    """A workbook of any kind, whatever its extension says."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        self.path = path
        is_zip = _checked_start(path).startswith(ZIP)
        self._archive = resources.enter_context(zipfile.ZipFile(path)) if is_zip else None
        members = self._archive.namelist() if self._archive else []
        self._is_ods = "content.xml" in members
        is_xlsx = bool(members) and not self._is_ods and "xl/workbook.bin" not in members
        self._xlsx = XlsxBook(str(path), resources.enter_context(path.open("rb"))) if is_xlsx else None
        # Only by its path does the library say that a file has a password.
        source = (
            path
            if not members and path.suffix.lower() == ".xls"
            else resources.enter_context(path.open("rb"))
        )
        self._values = resources.enter_context(CalamineWorkbook.from_object(source))
        self.sheets = [each for each in self._values.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        self.names = [each.name for each in self.sheets]
        self._loaded: dict[str, CalamineSheet] = {}

    def sheet(self, name: str) -> CalamineSheet:
        if name not in self._loaded:
            if self._xlsx and self._xlsx.cells_spanned(name, enough=MOST_CELLS) > MOST_CELLS:
                raise TableError(
                    "workbook.stray_cell",
                    '{table}, sheet "{sheet}" spans more than {most:,} cells.',
                    "Look for a stray value far below or to the right of the table (Ctrl+End goes there), "
                    "or save it as CSV.",
                    table=str(self.path),
                    sheet=name,
                    most=MOST_CELLS,
                )
            self._loaded[name] = self._values.get_sheet_by_name(name, load_merged_cells=not self._is_ods)
        return self._loaded[name]

    def cells(self, name: str, rows: int | None = None) -> _Cells:
        """From A1."""
        return self.sheet(name).to_python(False, rows, preserve_errors=True, empty_as_none=True)

    def cells_and_details(self, name: str) -> tuple[_Cells, SheetDetails]:
        cells = self.cells(name)
        if self._archive and self._is_ods:
            details = ods_details(self.path, self._archive, name)
        else:
            details = self._excel_details(name)
            details.merged = self.sheet(name).merged_cell_ranges
        self._loaded.clear()
        for (row, column), text in details.raised.items():
            cells[row][column] = text
        width = max([len(cells[0]) if cells else 0, *(column + 1 for _, column in details.uncalculated)])
        for row, column in details.uncalculated:
            cells += ([] for _ in range(len(cells), row + 1))
            cells[row] += [None] * (width - len(cells[row]))
            cells[row][column] = UNCALCULATED
        if details.uncalculated:
            cells = [row + [None] * (width - len(row)) for row in cells]
        return cells, details

    def _excel_details(self, name: str) -> SheetDetails:
        if self._xlsx:
            return self._xlsx.details(name)
        # No maintained library reads more of .xlsb than its values and merged cells.
        return SheetDetails(None, has_formats=False) if self._archive else xls_details(self.path, name)


def _checked_start(path: Path) -> bytes:
    """The first bytes of a file that is fit to be opened as a workbook."""
    with path.open("rb") as file:
        start = file.read(1024)
        if start.startswith(COMPOUND_FILE) and _ENCRYPTED in start + file.read():
            raise _locked(path)
    if not start.startswith((ZIP, COMPOUND_FILE)):
        if path.name.startswith("~$"):
            raise TableError(
                "workbook.lock_file",
                '{table} is only the marker that Excel keeps while a workbook is open. Choose the one without "~$".',
                table=str(path),
            )
        raise not_a_workbook(str(path), start)
    if (size := unpacked_size(path)) > LARGEST_UNPACKED_BYTES:
        raise TableError(
            "workbook.too_large",
            "{table} unpacks to more than {most} GB. Save it as CSV.",
            table=str(path),
            most=LARGEST_UNPACKED_BYTES >> 30,
        )
    check_inflation(path, path.stat().st_size, size)
    return start


def _locked(path: Path) -> TableError:
    return TableError(
        "workbook.password",
        "{table} is locked by a password.",
        "Open it in Excel, and save a copy without one (File, Info, Protect Workbook).",
        table=str(path),
    )


def _as_text(cells: _Cells) -> list[Row]:
    return [trimmed(list(map(text_of, row))) for row in cells]


def _best_sheet(book: _Book, wanted: Collection[str], options: TableOptions) -> str:
    glimpses = [
        glimpse(
            each.name,
            _as_text(book.cells(each.name, rows_to_search(options.get("header_row")))),
            book.sheet(each.name).height,
            wanted,
            is_hidden=each.visible != Visibility.Visible,
        )
        for each in book.sheets
    ]
    return choose_sheet(str(book.path), glimpses)


def _grid(name: str, cells: _Cells, details: SheetDetails, header: Header, options: TableOptions) -> Grid:
    names = column_names(header.cells)

    def frame_of(rows: Sequence[int]) -> pl.DataFrame:
        columns = zip(*(cells[row] for row in rows), strict=True) if rows else [()] * len(names)
        typed = (typed_column(column).alias(name) for name, column in zip(names, columns, strict=True))
        return pl.DataFrame([*typed, pl.Series(ROW, rows, dtype=pl.Int64) + 1])

    frame = frame_of(range(header.end, len(cells)))
    texts = pl.DataFrame([each if each.name == ROW else each.cast(pl.String) for each in frame])
    struck = {
        row + 1
        for row, at in details.struck
        if row < len(cells) and any(map(text_of, cells[row][at : at + 1]))
    }
    texts, how_read = RowFilter(name, header, options).whole(texts, struck)
    rows = (texts[ROW] - 1).to_list()
    # After the totals and notes have gone, since a note that is merged across the table would look like data.
    merged = list(_fill_merged(cells, details, set(rows), header.end))
    if merged or len(rows) < frame.height:
        frame = frame_of(rows)

    def formats_in(column: int) -> list[str | None]:
        found = details.formats.get(column, {})
        return [found.get(row) if type(cells[row][column]) in (int, float) else None for row in rows]

    def sheet_column(column: str) -> SheetColumn | None:
        if column not in names:
            return None
        at = names.index(column)
        return SheetColumn(
            [own_value(None if cells[row][at] == "" else cells[row][at]) for row in rows], formats_in(at)
        )

    formatted = (at for at in details.formats if at < len(names))
    frame = frame.with_columns(
        as_shown(frame.to_series(at), formats_in(at)).alias(names[at]) for at in formatted
    )
    how_read = replace(
        how_read, hidden_rows=len(details.hidden_rows.intersection(rows)), merged_cells=len(merged)
    )
    kept = set(rows) if details.uncalculated else set()
    return replace(
        grid_of(without_layout_columns(frame, header.cells), how_read),
        hides_percent=not details.has_formats,
        date_system=details.date_system,
        sheet_column=sheet_column,
        uncalculated=_first_rows([place for place in details.uncalculated if place[0] in kept], names),
        merged=_first_rows(merged, names),
    )


def _first_rows(places: list[tuple[int, int]], names: Sequence[str]) -> dict[str, int]:
    return {names[column]: row + 1 for row, column in sorted(places, reverse=True)}


def _fill_merged(
    cells: _Cells, details: SheetDetails, data: set[int], first: int
) -> Iterator[tuple[int, int]]:
    """Give a merged cell's value to each cell of data that it covers, and yield those."""
    for (top, left), (bottom, right) in details.merged:
        if first <= top < len(cells) and left < len(cells[top]) and cells[top][left] is not None:
            form = details.formats.get(left, {}).get(top)
            rows = range(top, min(bottom + 1, len(cells)))
            for row, column in product(rows, range(left, min(right + 1, len(cells[top])))):
                if row in data and (row, column) != (top, left):
                    cells[row][column] = cells[top][left]
                    if form:
                        details.formats[column][row] = form
                    yield row, column
