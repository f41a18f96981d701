"""The number formats, formulas, hidden rows and date system of an .xlsx or .xlsm workbook, through openpyxl.

It is ten times as slow as the library that reads the values, so it reads a sheet only if that shows signs of them.
"""

import re
import warnings
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.styles.stylesheet import Stylesheet
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_STYLE
from openpyxl.xml.functions import fromstring

from periop.errors import TableError
from periop.tables.formats.sheet_cells import SheetDetails, changes_meaning, with_superscripts

_HIDDEN = re.compile(rb"row [^>]*hidden=.[1t]")
_HIDDEN_NUMBER = re.compile(rb"row r=.(\d+)[^>]*hidden=.[1t]")
_FORMULA = [re.compile(rb"f>"), re.compile(rb"<f ")]
_NO_VALUE = [re.compile(start + rb"(?!<v>[^<])") for start in (rb"/f>", rb":f>", rb"<f [^>]*/>")]
# XlsxWriter stores 0 for every formula, and asks Excel to work them all out on opening.
_STALE = re.compile(rb"fullCalcOnLoad=.[1t]")
_SUPERSCRIPT = re.compile(rb"val=.superscript")
_TRUE = ("1", "true")
_REJECTED = (TypeError, ValueError, LookupError, OSError)
"""How openpyxl turns down what Excel accepts, such as Strict Open XML or a report writer's own attributes."""


class XlsxBook:
    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name = name
        self._reader = ExcelReader(file, read_only=True, keep_links=False)
        self._archive: zipfile.ZipFile = self._reader.archive
        self._members = self._archive.namelist()
        self._parts: dict[str, str] = {}
        with _quietly(), suppress(*_REJECTED):
            self._reader.read_manifest()
            self._reader.read_workbook()
            self._parts = {sheet.name: link.target for sheet, link in self._reader.parser.find_sheets()}

    def _parts_for(self, sheet: str) -> list[str]:
        """The sheet's file in the archive, or every sheet's if it is not known which that is."""
        if (part := self._parts.get(sheet, "")) in self._members:
            return [part]
        return [name for name in self._members if re.search(r"(?i)sheet[^/]*\.xml$", name)]

    def cells_spanned(self, sheet: str, *, enough: int) -> int:
        """Rows times columns, up to the last value; or a bound on that, if it is within ``enough``."""
        return max((self._spanned(part, enough) for part in self._parts_for(sheet)), default=0)

    def _spanned(self, part: str, enough: int) -> int:
        with self._archive.open(part) as source, suppress(*_REJECTED):
            _, _, columns, rows = WorkSheetParser(source, []).parse_dimensions()
            # Some programs declare every sheet to be A1.
            if 1 < rows * columns <= enough:
                return int(rows * columns)
        ends = []
        with self._archive.open(part) as source, _quietly(), suppress(*_REJECTED):
            for row, cells in _ExtentParser(source, []).parse():
                ends.append((row, max(cells)) if any(cells) else (0, 0))
        return int(max((row for row, _ in ends), default=0) * max((column for _, column in ends), default=0))

    def details(self, sheet: str) -> SheetDetails:
        is_stale = any(self._shows([_STALE], name) for name in self._members if name.endswith("workbook.xml"))
        doubtful_formulas = _FORMULA if is_stale else _NO_VALUE
        if self._parts.get(sheet) in self._members:
            with suppress(*_REJECTED):
                return self._details(self._parts[sheet], doubtful_formulas, is_stale=is_stale)
        if any(self._shows(doubtful_formulas, part) for part in self._parts_for(sheet)):
            raise TableError(
                "workbook.uncalculated",
                "{table} has formulas whose values may not have been worked out.",
                "Open it in Excel, and save it as an ordinary .xlsx workbook first.",
                table=self._name,
            )
        return SheetDetails(None, has_formats=False)

    def _details(
        self, part: str, doubtful_formulas: list[re.Pattern[bytes]], *, is_stale: bool
    ) -> SheetDetails:
        details = SheetDetails(1904 if self._reader.wb.epoch.year == 1904 else 1900)
        formats, struck = self._styles()
        styled = (
            [re.compile(f"s=.(?:{'|'.join([*formats, *struck])})[\"']".encode())] if formats or struck else []
        )
        raised = self._raised_strings()
        if (
            not raised
            and "0" not in formats
            and not self._shows([*styled, *doubtful_formulas, _SUPERSCRIPT], part)
        ):
            # Hidden rows are only counted, which is not worth parsing every cell for.
            details.hidden_rows = {
                int(row) - 1 for text in self._texts(part) for row in _HIDDEN_NUMBER.findall(text)
            }
            if details.hidden_rows or not self._shows([_HIDDEN], part):
                return details
        with self._archive.open(part) as source, _quietly():
            parser = _DetailParser(source, details, formats, struck, raised)
            rows = parser.parse()
            if next(rows, None) is None:
                raise LookupError(part)
            # What follows the rows is not needed, and it rejects some of that, such as a filter on text.
            with suppress(*_REJECTED):
                deque(rows, maxlen=0)
        if is_stale and not parser.has_results:
            details.uncalculated += parser.zeros
        return details

    def _raised_strings(self) -> dict[str, str]:
        """By their numbers, the shared strings that have a raised digit."""
        for part in self._members:
            if part.endswith("sharedStrings.xml") and self._shows([_SUPERSCRIPT], part):
                strings = enumerate(map(_raised_text, fromstring(self._archive.read(part))))
                return {str(number): text for number, text in strings if text}
        return {}

    def _shows(self, signs: list[re.Pattern[bytes]], part: str) -> bool:
        return any(sign.search(text) for text in self._texts(part) for sign in signs)

    def _texts(self, part: str) -> Iterator[bytes]:
        """Pieces that overlap, so that no tag is cut in all of them."""
        with self._archive.open(part) as source:
            end = b""
            while chunk := source.read(2**22):
                yield end + chunk
                end = chunk[-512:]

    def _styles(self) -> tuple[dict[str, str], set[str]]:
        """By their numbers, the styles whose format changes what a number means, and those that strike it through."""
        if ARC_STYLE not in self._members:
            return {}, set()
        tree = fromstring(self._archive.read(ARC_STYLE))
        fonts = [font.find("{*}strike") for font in tree.findall("{*}fonts/{*}font")]
        striking = [at for at, mark in enumerate(fonts) if mark is not None and mark.get("val", "1") in _TRUE]
        # Other programs write fonts and fills that openpyxl refuses.
        tree[:] = [part for part in tree if part.tag.endswith(("}numFmts", "}cellXfs"))]
        styles = Stylesheet.from_tree(tree)
        codes = BUILTIN_FORMATS | styles.custom_formats
        struck = {str(number) for number, style in enumerate(styles.cellXfs.xf) if style.fontId in striking}
        found = (codes.get(style.numFmtId, "") for style in styles.cellXfs.xf)
        return {str(number): code for number, code in enumerate(found) if changes_meaning(code)}, struck


def _raised_text(string: Any) -> str | None:
    """Rich text as it is shown, if it has a raised digit."""
    runs = [
        (run.findtext("{*}t") or "", run.find("{*}rPr/{*}vertAlign[@val='superscript']") is not None)
        for run in string.findall("{*}r")
    ]
    text = with_superscripts(runs)
    return text if text != "".join(piece for piece, _ in runs) else None


class _ExtentParser(WorkSheetParser):  # type: ignore[misc]
    """Gives the column of each cell that holds something, and 0 for one that is only formatted."""

    col_counter: int

    def parse_cell(self, element: Any) -> int:
        place = element.get("r")
        self.col_counter = coordinate_to_tuple(place)[1] if place else self.col_counter + 1
        return self.col_counter if len(element) else 0


class _DetailParser(WorkSheetParser):  # type: ignore[misc]
    """Passes over the cells that have neither a formula nor one of the ``formats``, which are most of them."""

    def __init__(
        self,
        source: IO[bytes],
        details: SheetDetails,
        formats: dict[str, str],
        struck: set[str],
        raised: dict[str, str],
    ) -> None:
        super().__init__(source, [])
        self._details, self._formats, self._struck = details, formats, struck
        self._raised = raised
        self.zeros: list[tuple[int, int]] = []
        self.has_results = False
        """Whether any formula has a value other than 0."""

    def parse_row(self, row: Any) -> int:
        self.row_counter: int = int(float(row.get("r", self.row_counter + 1)))
        if row.get("hidden") in _TRUE:
            self._details.hidden_rows.add(self.row_counter - 1)
        for position, cell in enumerate(row):
            form, has_formula = self._formats.get(cell.get("s", "0")), cell.find(FORMULA_TAG) is not None
            raised = self._raised_in(cell)
            if (is_struck := cell.get("s") in self._struck) or form or has_formula or raised:
                column = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else position
                self._details.struck += [(self.row_counter - 1, column)] * is_struck
                if raised:
                    self._details.raised[self.row_counter - 1, column] = raised
                if form:
                    self._details.formats[column][self.row_counter - 1] = form
                if has_formula:
                    self._note_formula(cell, (self.row_counter - 1, column))
        return self.row_counter

    def _raised_in(self, cell: Any) -> str | None:
        if (kind := cell.get("t")) == "s":
            return self._raised.get(cell.findtext(VALUE_TAG))
        return _raised_text(cell[-1]) if kind == "inlineStr" and len(cell) else None

    def _note_formula(self, cell: Any, place: tuple[int, int]) -> None:
        value = cell.findtext(VALUE_TAG)
        # A formula may rightly come to "", which is stored as empty text.
        if (not value and cell.get("t", "n") == "n") or (value is None and cell.get("t") != "inlineStr"):
            self._details.uncalculated.append(place)
        elif value == "0":
            self.zeros.append(place)
        else:
            self.has_results = True


def _quietly() -> AbstractContextManager[object]:
    """openpyxl warns of features that it would lose on saving, which we never do."""
    return warnings.catch_warnings(action="ignore")
