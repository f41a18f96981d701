"""The number formats, hidden rows and date system of .xls and .ods workbooks."""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from itertools import pairwise, product, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from periop.errors import TableError
from periop.tables.formats.sheet_cells import SheetDetails, changes_meaning, with_superscripts

if TYPE_CHECKING:
    from odfdo import Element

LARGEST_ODS_BYTES = 128 * 2**20
"""Unpacked. Reading the details takes about ten times as much memory."""
_END, _FORMULA, _CALCULATED_BY = 0x0A, 0x06, 0x1C1  # the records of an .xls file
_NO_RESULTS = (bytes(8), b"\3\0\0\0\0\0\xff\xff")
_ODS_SIGNS = re.compile(
    rb"percentage|>0[ /-]?\d|-spanned|:visibility|:formula|line-through-style=.[^n]|text-position=.[s1-9]"
    rb'|value-type="float"[^>]*>\s*<text:p>[-\d., ]+[^-\d., <]'
)
_ODS_1904 = re.compile(rb'null-date[^>]*"1904-')


def xls_details(path: Path, sheet: str) -> SheetDetails:
    import xlrd

    try:
        with xlrd.open_workbook(
            path, logfile=io.StringIO(), formatting_info=True, ragged_rows=True, on_demand=True
        ) as book:
            details, page = SheetDetails(1904 if book.datemode else 1900), book.sheet_by_name(sheet)
            details.hidden_rows = {row for row, about in page.rowinfo_map.items() if about.hidden}
            formats = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
            struck = [book.font_list[style.font_index].struck_out for style in book.xf_list]
            details.uncalculated = _xls_uncalculated(book, page.number)
            for place, runs in page.rich_text_runlist_map.items():
                text, starts = page.cell_value(*place), [0, *(start for start, _ in runs), None]
                raised = [False, *(book.font_list[font].escapement == 1 for _, font in runs)]
                pieces = (text[start:end] for start, end in pairwise(starts))
                details.raised[place] = with_superscripts(zip(pieces, raised, strict=True))
            for row, cells in enumerate(page.get_rows()):
                for column, cell in enumerate(cells):
                    details.struck += [(row, column)] * struck[cell.xf_index]
                    if cell.ctype == xlrd.XL_CELL_NUMBER and changes_meaning(formats[cell.xf_index]):
                        details.formats[column][row] = formats[cell.xf_index]
    except Exception:
        # It is stricter than the reader of values about files that Excel did not write, and fails in many ways.
        return SheetDetails(None, has_formats=False)
    return details


def _xls_uncalculated(book: Any, sheet: int) -> list[tuple[int, int]]:
    """A program that cannot work out formulas stores "" or 0 for each, and leaves out the mark of one that can."""

    def records(position: int) -> Iterator[tuple[int, bytes]]:
        book._position = position
        return (
            (code, data)
            for code, _, data in takewhile(lambda each: each[0] != _END, iter(book.get_record_parts, None))
        )

    if any(code == _CALCULATED_BY for code, _ in records(book.base)):
        return []
    formulas = [data for code, data in records(book._sh_abs_posn[sheet]) if code == _FORMULA]
    has_results = any(data[6:14] not in _NO_RESULTS for data in formulas)
    return [] if has_results else [struct.unpack_from("<HH", data) for data in formulas]


def ods_details(path: Path, archive: zipfile.ZipFile, sheet: str) -> SheetDetails:
    """Each cell is stored with its type, and with the text that it shows."""
    if archive.getinfo("content.xml").file_size > LARGEST_ODS_BYTES:
        raise TableError(
            "workbook.too_large",
            "{table} unpacks to more than {most} MB. Save it as .xlsx or CSV.",
            table=str(path),
            most=LARGEST_ODS_BYTES >> 20,
        )
    content = archive.read("content.xml")
    details = SheetDetails(1904 if _ODS_1904.search(content) else 1900)
    if not _ODS_SIGNS.search(content):
        return details
    from odfdo import Document

    # The library's own search by name fails on one with quotation marks.
    (table,) = (each for each in Document(io.BytesIO(path.read_bytes())).body.tables if each.name == sheet)
    struck = table.xpath("//style:style[*/@style:text-line-through-style != 'none']/@style:name")
    raised = table.xpath(
        "//style:style[*/@style:text-position[not(starts-with(., '0') or starts-with(., '-') or "
        "starts-with(., 'sub'))]]/@style:name"
    )
    top = 0
    for row in table.get_elements("descendant::table:table-row"):
        left, rows = 0, range(top, top + _count(row, "rows-repeated"))
        if row.get_attribute_string("table:visibility") in ("collapse", "filter"):
            details.hidden_rows.update(rows)
        for cell in row.children:
            columns = range(left, left + _count(cell, "columns-repeated"))
            _note_ods_cell(details, cell, rows, columns)
            if struck and cell.children and cell.get_attribute_string("table:style-name") in struck:
                details.struck += product(rows, columns)
            if raised and (pieces := cell.xpath("text:p//text()")):
                marks = cell.xpath("text:p/text:span[last()]/@text:style-name")
                if (
                    marks
                    and marks[0] in raised
                    and pieces[-1:] == cell.xpath("text:p/text:span[last()]/text()")
                ):
                    runs = [("".join(map(str, pieces[:-1])), False), (str(pieces[-1]), True)]
                    details.raised |= dict.fromkeys(product(rows, columns), with_superscripts(runs))
            left = columns.stop
        top = rows.stop
    return details


def _count(element: "Element", what: str) -> int:
    return element.get_attribute_integer(f"table:number-{what}") or 1


def _note_ods_cell(details: SheetDetails, cell: "Element", rows: range, columns: range) -> None:
    kind = cell.get_attribute_string("office:value-type")
    last = rows[0] + _count(cell, "rows-spanned") - 1, columns[0] + _count(cell, "columns-spanned") - 1
    if last != (rows[0], columns[0]):
        details.merged.append(((rows[0], columns[0]), last))
    if kind is None and not cell.children and cell.get_attribute_string("table:formula"):
        details.uncalculated += product(rows, columns)
    if kind in ("float", "percentage"):
        # A comment on the cell comes before its text.
        shown = "".join(part.text for part in cell.children[-1:])
        form = "0.0%" if kind == "percentage" else re.sub(r"\d", "0", shown.partition(",")[0])
        if captioned := re.fullmatch(r"[-\d., ]+([^-\d., %].*)", shown):
            form = f'General" {captioned[1]}"'
        if kind == "percentage" or (
            (captioned or shown.startswith("0")) and "%" not in form and changes_meaning(form)
        ):
            for row, column in product(rows, columns):
                details.formats[column][row] = form
