"""What an Excel sheet shows that its stored values lack: per-cent signs and leading zeros.

The library that reads the values does not read formats, so the sheet is read again, but only if it has such a format.
"""

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import polars as pl

PERCENT = -1
"""Any other format is the number of digits to which it pads."""
Formats = dict[int, dict[int, int]]
"""For each column, counted from A as 0, the format of each row that has one of these."""

_BUILT_IN = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')
_REFERENCE = re.compile(r"([A-Z]{1,3})(\d+)")
_DECLARED_END = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3}\d+)"')


class Cell(NamedTuple):
    row: int
    """From 1."""
    column: int
    """From 0."""


class SheetFormats:
    """The sheets of an open .xlsx or .xlsm file."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    @staticmethod
    def can_read(archive: zipfile.ZipFile) -> bool:
        return "xl/workbook.xml" in archive.namelist()

    def is_chart(self, sheet: str) -> bool:
        return "chartsheets/" in self._parts[sheet]

    def cells_spanned(self, sheet: str, *, enough: int) -> int:
        """Rows times columns, up to the last value; or a bound on that, if it is within ``enough``."""
        with self._archive.open(self._parts[sheet]) as file:
            declared = _DECLARED_END.search(file.read(4096))
        end = _cell(declared[1].decode()) if declared else Cell(1, 0)
        # Some programs declare every sheet to be A1.
        if end != (1, 0) and end.row * (end.column + 1) <= enough:
            return end.row * (end.column + 1)
        last = [0, 0]

        def extend(cell: Cell, _: str) -> None:
            last[:] = max(last[0], cell.row), max(last[1], cell.column + 1)

        self._visit(sheet, extend)
        return last[0] * last[1]

    def by_column(self, sheet: str) -> Formats:
        found: Formats = defaultdict(dict)

        def note(cell: Cell, style: str) -> None:
            if style in self._styles:
                found[cell.column][cell.row] = self._styles[style]

        if self._styles:
            self._visit(sheet, note, numbers_only=True)
        return found

    def _visit(self, sheet: str, visit: Callable[[Cell, str], None], *, numbers_only: bool = False) -> None:
        """Call ``visit`` with the place and style of each cell that has a value."""
        row, steps, anchor, attributes = 0, 0, "", {}

        def start(tag: str, given: dict[str, str]) -> None:
            nonlocal row, steps, anchor, attributes
            tag = tag.rpartition(":")[2]
            if tag == "c":
                # A cell or a row that does not say where it is follows the one before.
                attributes = given
                anchor, steps = (given["r"], 0) if "r" in given else (anchor, steps + 1)
            elif tag == "row":
                row = int(given.get("r", row + 1))
                anchor, steps = "A1", -1
            elif tag in ("v", "is"):
                style = attributes.get("s", "0")
                if not numbers_only or (style in self._styles and attributes.get("t", "n") == "n"):
                    visit(Cell(row, _cell(anchor).column + steps), style)

        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        with self._archive.open(self._parts[sheet]) as file:
            parser.ParseFile(file)

    def _xml(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(name))

    @cached_property
    def _parts(self) -> dict[str, str]:
        """Each sheet's file in the archive."""
        targets = {link.get("Id"): link.attrib["Target"] for link in self._xml("xl/_rels/workbook.xml.rels")}
        members = {name.lower(): name for name in self._archive.namelist()}
        parts = {}
        for sheet in self._xml("xl/workbook.xml").iterfind(".//{*}sheet"):
            (target,) = (targets[value] for key, value in sheet.items() if key.endswith("}id"))
            path = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/").lower()
            parts[sheet.attrib["name"]] = members.get(path, target)
        return parts

    @cached_property
    def _styles(self) -> dict[str, int]:
        if "xl/styles.xml" not in self._archive.namelist():
            return {}
        styles = self._xml("xl/styles.xml")
        own = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = _BUILT_IN | {each.get("numFmtId", ""): each.get("formatCode", "") for each in own}
        formats = (
            format_of(codes.get(each.get("numFmtId", ""), "")) for each in styles.iterfind("{*}cellXfs/*")
        )
        return {str(style): found for style, found in enumerate(formats) if found}


def _cell(reference: str) -> Cell:
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        raise ValueError(f"{reference[:20]} is not a cell")
    column = sum(26**power * (ord(letter) - ord("@")) for power, letter in enumerate(match[1][::-1]))
    return Cell(int(match[2]), column - 1)


def format_of(code: str) -> int | None:
    """Only a bare % multiplies by 100; one in quotes is a caption."""
    positive = _LITERAL.sub("", code).partition(";")[0]
    if "%" in positive:
        return PERCENT
    whole = positive.partition(".")[0]
    return whole.count("0") if re.fullmatch(r"0[ 0/-]*0", whole) else None


def as_shown(values: pl.Series, formats: pl.Series) -> pl.Series:
    """Text with each cell's per-cent sign or leading zeros. Nothing is rounded."""

    def shown(text: str | None, form: int | None) -> str | None:
        if text is None or form is None or not re.fullmatch(r"[-+.\de]+", text):
            return text
        if form == PERCENT:
            # Exactly three decimals could be taken for thousands.
            return re.sub(r"(\.\d{3})$", r"\g<1>0", f"{float(text) * 100:.15g}") + "%"
        whole, point, rest = text.removesuffix(".0").partition(".")
        return whole.zfill(form) + point + rest

    return pl.Series(values.name, list(map(shown, values.cast(pl.String), formats)), dtype=pl.String)
