"""How a text table is punctuated, and the ways in which it can break its own rules."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from periop.errors import TableError, counted
from periop.messages import Setting
from periop.tables.layout.header import ROW, Header, find_header, rows_to_search, wanted_in
from periop.tables.layout.shapes import Row, trimmed
from periop.tables.layout.totals import is_footer

MOST_COLUMNS = 16_384
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Dialect:
    separator: str
    line_end: str
    header: Header
    lines_above: int
    """Above the header. These differ from rows where a cell has several lines."""
    lines_before_data: int
    width: int
    """The most fields in any of the first rows. Those beyond the header must be empty."""
    has_text_formulas: bool
    """Some cells are written like ="007", which keeps Excel from dropping the zeros."""
    has_long_floats: bool
    """Whole numbers are written like 3.000000000000000000e+00, as ``numpy.savetxt`` does."""


class _Record(NamedTuple):
    cells: Row
    last_line: int


def _records(lines: Iterable[str], separator: str, most: int) -> list[_Record]:
    reader = csv.reader(lines, delimiter=separator)
    records: list[_Record] = []
    with suppress(csv.Error):
        records.extend(_Record(trimmed(cells), reader.line_num) for cells in islice(reader, most))
    return records


def find_dialect(name: str, sample: str, wanted: Collection[str], header_row: int | None) -> Dialect:
    """From the start of a file. ``wanted`` holds the keys of the column names that the job looks for."""
    if "\0" in sample:
        raise TableError(
            "text.not_text",
            "{table} is not a text table. Check its file extension.",
            "If it is text, name its encoding with {setting}.",
            table=name,
            setting=Setting("encoding"),
        )
    line_end = "\r" if "\n" not in sample and "\r" in sample else "\n"
    most = rows_to_search(header_row)
    lines = [line[0] for line in islice(re.finditer(f"[^{line_end}]*{line_end}|.+", sample), 4 * most)]
    readings = {each: _records(lines, each, most) for each in _SEPARATORS if each == "," or each in sample}
    separator = max(readings, key=lambda each: _regularity(readings[each], wanted))
    records = readings[separator]
    rows = [record.cells for record in records]
    if max(map(len, rows), default=0) > MOST_COLUMNS:
        raise TableError(
            "table.too_wide",
            "{table} has more than the {most:,} columns that a table may have.",
            table=name,
            most=MOST_COLUMNS,
        )
    if _has_row_names(sample, rows):
        rows[0] = ("", *rows[0])
    header = find_header(name, rows, wanted, header_row)
    above = len(header.titles)
    return Dialect(
        separator,
        line_end,
        header,
        lines_above=records[above - 1].last_line if above else 0,
        lines_before_data=records[header.end - 1].last_line,
        width=max(map(len, rows[above:])),
        has_text_formulas='="' in sample and re.search(rf'(?m)(?:^|[{separator}])"?="', sample) is not None,
        has_long_floats="0000e+0" in sample,
    )


def _has_row_names(sample: str, rows: list[Row]) -> bool:
    """R's write.table quotes its headings, and has none for the number that starts each row."""
    data = rows[1:-1] or rows[1:]  # the sample may end within its last row
    return (
        sample.startswith('"')
        and all(len(row) == len(rows[0]) + 1 and row[0].isdigit() for row in data)
        and len({row[0] for row in data}) == len(data) > 0
        # Otherwise the extra field may be a trailing separator, or remarks with no heading.
        and all(row[-1] for row in data)
    )


def _regularity(records: list[_Record], wanted: Collection[str]) -> tuple[int, int, int]:
    """How well a separator suits: it parts most lines into the same number of fields, with the wanted names."""
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    lines, width = max(((lines, width) for width, lines in widths.items()), default=(0, 0))
    if 2 * lines < sum(any(record.cells) for record in records) and width < 3:
        lines = width = 0
    names = max(
        (wanted_in(record.cells, wanted) for record in records[:20] if len(record.cells) > 1), default=0
    )
    return names if names > 1 else 0, lines, width


def check_ending(name: str, ending: str, dialect: Dialect) -> None:
    last_line = ending.rpartition(dialect.line_end)[2]
    # An odd number of quotes is the end of a cell that has several lines.
    if last_line.strip() and last_line.count('"') % 2 == 0:
        named = max(position for position, cell in enumerate(dialect.header.cells, start=1) if cell)
        for fields, _ in _records([last_line], dialect.separator, 1):
            if len(fields) < named and not is_footer(fields[0]):
                raise TableError(
                    "text.cut_short",
                    "{table} seems to be cut short: its last line has {fields} of {named}.",
                    "Export it again, or delete that line if it is not a patient.",
                    table=name,
                    fields=counted(len(fields), "field"),
                    named=named,
                )


def check_nothing_swallowed(name: str, rows: pl.DataFrame, dialect: Dialect) -> None:
    """Two ditto marks in a column are, to CSV, one quoted cell that holds the rows between them."""
    gaps, separator = len(dialect.header.cells) - 1, dialect.separator
    if not gaps:
        return
    for before, column in enumerate(rows.drop(ROW)):
        has_lines = column.str.contains(dialect.line_end, literal=True)
        if not has_lines.any():
            continue
        for row, cell in zip(rows[ROW].filter(has_lines), column.filter(has_lines), strict=True):
            first, *others = (line.count(separator) for line in cell.split(dialect.line_end))
            # It holds the rest of its own row, and the start of a later one.
            fills_rows = first >= gaps - before and others[-1] >= before and cell.count(separator) >= gaps
            # Prose puts a space after its commas.
            if fills_rows and 2 * cell.count(f"{separator} ") < cell.count(separator):
                raise TableError(
                    "text.swallowed_rows",
                    '{table}, column "{column}", row {row}: a double quote opens a cell that seems to hold later rows.',
                    "Remove any stray quote, and replace ditto marks with what they stand for.",
                    "If the cell is as it should be, save the table as a workbook.",
                    table=name,
                    column=column.name,
                    row=row,
                )


def too_many_fields(name: str, row: int, dialect: Dialect) -> TableError:
    return TableError(
        "text.too_many_fields",
        "{table} has more fields in row {row} than the {fields} in its header (row {header}).",
        "A value that contains {separator!r} must be in double quotes.",
        table=name,
        row=row,
        fields=len(dialect.header.cells),
        header=dialect.header.end,
        separator=dialect.separator,
    )


def malformed(name: str, source: Path | bytes, dialect: Dialect, failure: str) -> TableError:
    """Says where the file is malformed, which Polars does not."""
    if "utf-8" in failure.lower() or "utf8" in failure.lower():
        return TableError(
            "text.encoding",
            "{table} is not UTF-8, which a very large file is taken to be.",
            "Name its encoding, as in {setting}.",
            table=name,
            setting=Setting("encoding", "cp1252"),
        )
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        lines = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline=dialect.line_end)
        odd_line = None
        for number, line in islice(enumerate(lines, start=1), dialect.lines_above, None):
            if line.count('"') % 2:
                odd_line = odd_line or number
            elif not odd_line and any(
                len(cells) > dialect.width + 1 for cells, _ in _records([line], dialect.separator, 1)
            ):
                return too_many_fields(name, number, dialect)
    return TableError(
        "text.stray_quote",
        "{table} has a stray or unclosed double quote{where}.",
        'A value that has one is written like "5"" cut".',
        table=name,
        where=f", perhaps in line {odd_line}" if odd_line else "",
        line=odd_line,
    )
