"""What a file really is, going by its first bytes, so that a wrong extension can be named as such."""

import re
from typing import NamedTuple

from periop.errors import TableError

ZIP = b"PK\x03\x04"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""An .xls workbook, or any workbook that is locked by a password."""


class _Kind(NamedTuple):
    pattern: bytes
    name: str
    remedy: str


_SAVE_AS = "Open it in Excel, and save it as .xlsx or CSV."
_KINDS = (
    _Kind(
        rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<(?:!doctype|html|head|body|meta|style|table|div)\b|mime-v)",
        "a web page",
        _SAVE_AS,
    ),
    _Kind(rb"(?:\xef\xbb\xbf)?\s*<(?:\?xml|Workbook)", "an XML document", _SAVE_AS),
    _Kind(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"[^"]*"\s*:', "JSON", "Export the table as CSV."),
    _Kind(rb"%PDF-", "a PDF document", "Export the table itself as .xlsx or CSV."),
    _Kind(ZIP, "a workbook or a ZIP archive", "End its name with .xlsx, or unpack it."),
    _Kind(COMPOUND_FILE, "an Excel or other Office file", "If it is a workbook, end its name with .xls."),
    _Kind(rb"PAR1\x15", "a Parquet file", "End its name with .parquet."),
    _Kind(rb"\$FL[23]@", "an SPSS file", "End its name with .sav."),
    _Kind(rb"<stata_dta>", "a Stata file", "End its name with .dta."),
    _Kind(rb"HEADER RECORD\*{7}LIB", "a SAS transport file", "End its name with .xpt."),
    _Kind(rb"RD[AX][23]\n|X\n\0\0\0", "an R data file", "End its name with .RData or .rds."),
)


def check_is_text(name: str, start: bytes) -> None:
    if kind := _kind_of(start):
        raise _misnamed(name, kind)


def not_a_workbook(name: str, start: bytes) -> TableError:
    """For a file that has a workbook's extension, and does not start like one."""
    if not start:
        return TableError("table.empty", "{table} is empty.", "Copy or export it again.", table=name)
    if kind := _kind_of(start):
        return _misnamed(name, kind)
    if b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return _misnamed(name, _Kind(b"", "text", "End its name with .csv."))
    return damaged_workbook(name)


def damaged_workbook(name: str) -> TableError:
    return TableError(
        "workbook.damaged",
        "{table} is damaged or cut short.",
        "Copy it again, or open it in Excel and save it as a new .xlsx file.",
        table=name,
    )


def _kind_of(start: bytes) -> _Kind | None:
    return next((kind for kind in _KINDS if re.match(kind.pattern, start)), None)


def _misnamed(name: str, kind: _Kind) -> TableError:
    return TableError(
        "table.wrong_extension",
        "{table} is {kind}, whatever its name says. {remedy}",
        table=name,
        kind=kind.name,
        remedy=kind.remedy,
    )
