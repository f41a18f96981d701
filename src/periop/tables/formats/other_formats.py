"""Per-cent signs and leading zeros in .xls and .ods workbooks, as ``SheetFormats.by_column`` gives them for .xlsx."""

import io
import re
import zipfile
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from periop.tables.formats.number_formats import PERCENT, Formats, format_of

if TYPE_CHECKING:
    from odfdo import Element

LARGEST_ODS_BYTES = 128 * 2**20
"""Unpacked. Reading the formats takes about ten times as much memory."""
_ODS_SIGNS = re.compile(rb"percentage|>0[ /-]?\d")


def other_formats(path: Path, archive: zipfile.ZipFile | None, sheet: str) -> Formats | None:
    """None if they cannot be read, as in .xlsb, for which no maintained library reads them."""
    if archive is None:
        return _xls(path, sheet)
    if (
        "content.xml" not in archive.namelist()
        or archive.getinfo("content.xml").file_size > LARGEST_ODS_BYTES
    ):
        return None
    return _ods(path, sheet) if _ODS_SIGNS.search(archive.read("content.xml")) else {}


def _xls(path: Path, sheet: str) -> Formats | None:
    import xlrd

    found: Formats = defaultdict(dict)
    try:
        with xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True, ragged_rows=True) as book:
            styles = [format_of(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
            for row, cells in enumerate(book.sheet_by_name(sheet).get_rows(), start=1):
                for column, cell in enumerate(cells):
                    if cell.ctype == xlrd.XL_CELL_NUMBER and (form := styles[cell.xf_index]):
                        found[column][row] = form
    except Exception:
        # It is stricter than the reader of values about files that Excel did not write, and fails in many ways.
        return None
    return found


def _ods(path: Path, sheet: str) -> Formats | None:
    """Each cell is stored with its type, and with the text that it shows."""
    from odfdo import Document

    # The library's own search by name fails on one with quotation marks.
    table = next((each for each in Document(path).body.tables if each.name == sheet), None)
    if table is None:
        return None
    found: Formats = defaultdict(dict)
    top = 1
    for row in table.get_elements("descendant::table:table-row"):
        left, height = 0, row.get_attribute_integer("table:number-rows-repeated") or 1
        for cell in row.children:
            width = cell.get_attribute_integer("table:number-columns-repeated") or 1
            if form := _ods_format(cell):
                for column, number in product(range(left, left + width), range(top, top + height)):
                    found[column][number] = form
            left += width
        top += height
    return found


def _ods_format(cell: "Element") -> int | None:
    kind = cell.get_attribute_string("office:value-type")
    if kind != "float":
        return PERCENT if kind == "percentage" else None
    # A comment on the cell comes before its text.
    shown = "".join(part.text for part in cell.children[-1:])
    return format_of(re.sub(r"\d", "0", shown.partition(",")[0])) if shown.startswith("0") else None
