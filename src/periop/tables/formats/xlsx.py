"""The number formats, formulas, hidden rows and date system of an .xlsx or .xlsm workbook, through openpyxl.

It is ten times as slow as the library that reads the values, so it reads a sheet only if that shows signs of them.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.styles.stylesheet import Stylesheet
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_STYLE
from openpyxl.xml.functions import fromstring

from periop.tables.formats.sheet_cells import SheetDetails, changes_meaning

_HIDDEN = re.compile(rb"hidden=.[1t]")
_NO_VALUE = re.compile(rb"f>(?!\s*<(?:\w+:)?v>[^<])")
_FORMULA = re.compile(rb"f>")
# XlsxWriter stores 0 for every formula, and asks Excel to work them all out on opening.
_STALE = re.compile(rb"fullCalcOnLoad=.[1t]")
_TRUE = ("1", "true")


class XlsxBook:
    def __init__(self, file: IO[bytes]) -> None:
        self._reader = ExcelReader(file, read_only=True, keep_links=False)
        with _quietly():
            self._reader.read_manifest()
            self._reader.read_workbook()
            self._parts = {sheet.name: link.target for sheet, link in self._reader.parser.find_sheets()}
        self._archive: zipfile.ZipFile = self._reader.archive

    def cells_spanned(self, sheet: str, *, enough: int) -> int:
        """Rows times columns, up to the last value; or a bound on that, if it is within ``enough``."""
        with self._archive.open(self._parts[sheet]) as source:
            _, _, columns, rows = WorkSheetParser(source, []).parse_dimensions() or (1, 1, 1, 1)
        # Some programs declare every sheet to be A1.
        if 1 < (rows or 1) * (columns or 1) <= enough:
            return int((rows or 1) * (columns or 1))
        with self._archive.open(self._parts[sheet]) as source, _quietly():
            ends = [(row, max(cells)) for row, cells in _ExtentParser(source, []).parse() if any(cells)]
        return int(max((row for row, _ in ends), default=0) * max((column for _, column in ends), default=0))

    def details(self, sheet: str) -> SheetDetails:
        details = SheetDetails(1904 if self._reader.wb.epoch.year == 1904 else 1900)
        formats = self._formats()
        is_stale = _STALE.search(self._archive.read(self._reader.parser.workbook_part_name)) is not None
        signs = [_HIDDEN, _FORMULA if is_stale else _NO_VALUE]
        if formats:
            signs.append(re.compile(f"s=.(?:{'|'.join(formats)})[\"']".encode()))
        if "0" not in formats and not self._shows_any(sheet, signs):
            return details
        with self._archive.open(self._parts[sheet]) as source, _quietly():
            parser = _DetailParser(source, details, formats)
            for _ in parser.parse():
                pass
        if is_stale and not parser.has_results:
            details.uncalculated += parser.zeros
        return details

    def _shows_any(self, sheet: str, signs: list[re.Pattern[bytes]]) -> bool:
        with self._archive.open(self._parts[sheet]) as source:
            end = b""
            while chunk := source.read(2**22):
                if any(sign.search(end + chunk) for sign in signs):
                    return True
                end = chunk[-32:]
        return False

    def _formats(self) -> dict[str, str]:
        """By the number of their style, the formats that change what a number means."""
        if ARC_STYLE not in self._archive.namelist():
            return {}
        tree = fromstring(self._archive.read(ARC_STYLE))
        # Other programs write fonts and fills that openpyxl refuses.
        tree[:] = [part for part in tree if part.tag.endswith(("}numFmts", "}cellXfs"))]
        styles = Stylesheet.from_tree(tree)
        codes = BUILTIN_FORMATS | styles.custom_formats
        found = (codes.get(style.numFmtId, "") for style in styles.cellXfs.xf)
        return {str(number): code for number, code in enumerate(found) if changes_meaning(code)}


class _ExtentParser(WorkSheetParser):  # type: ignore[misc]
    """Gives the column of each cell that holds something, and 0 for one that is only formatted."""

    col_counter: int

    def parse_cell(self, element: Any) -> int:
        place = element.get("r")
        self.col_counter = coordinate_to_tuple(place)[1] if place else self.col_counter + 1
        return self.col_counter if len(element) else 0


class _DetailParser(WorkSheetParser):  # type: ignore[misc]
    """Passes over the cells that have neither a formula nor one of the ``formats``, which are most of them."""

    def __init__(self, source: IO[bytes], details: SheetDetails, formats: dict[str, str]) -> None:
        super().__init__(source, [])
        self._details, self._formats = details, formats
        self.zeros: list[tuple[int, int]] = []
        self.has_results = False
        """Whether any formula has a value other than 0."""

    def parse_row(self, row: Any) -> None:
        self.row_counter: int = int(float(row.get("r", self.row_counter + 1)))
        if row.get("hidden") in _TRUE:
            self._details.hidden_rows.add(self.row_counter - 1)
        for position, cell in enumerate(row):
            form, has_formula = self._formats.get(cell.get("s", "0")), cell.find(FORMULA_TAG) is not None
            if form or has_formula:
                column = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else position
                if form:
                    self._details.formats[column][self.row_counter - 1] = form
                if has_formula:
                    self._note_formula(cell, (self.row_counter - 1, column))

    def _note_formula(self, cell: Any, place: tuple[int, int]) -> None:
        value = cell.findtext(VALUE_TAG)
        # A formula may rightly come to "", which is stored as empty text.
        if (not value and cell.get("t", "n") == "n") or (value is None and cell.get("t") != "inlineStr"):
            self._details.uncalculated.append(place)
        elif value == "0":
            self.zeros.append(place)
        else:
            self.has_results = True


@contextmanager
def _quietly() -> Iterator[None]:
    """openpyxl warns of features that it would lose on saving, which we never do."""
    with warnings.catch_warnings(action="ignore"):
        yield
