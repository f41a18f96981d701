"""CSV and TSV files, plain or gzipped. Every cell is read as text, so nothing is changed on the way in."""

import codecs
import csv
import gzip
import io
import re
import tempfile
import warnings
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from periop.errors import PeriopWarning, TableError, counted
from periop.tables.formats.grid import BATCH_ROWS, Grid, grid_of
from periop.tables.formats.packed import unzipped
from periop.tables.layout.account import HowRead
from periop.tables.layout.header import HEADER_SEARCH_ROWS, ROW, choose_header, column_names
from periop.tables.layout.rows import RowFilter, is_footer, without_layout_columns
from periop.tables.options import TableOptions
from periop.vocabulary.text import decode

WHOLE_FILE_BYTES = 64 * 2**20
"""A larger file is streamed, and is UTF-8 unless the user says otherwise."""
MOST_COLUMNS = 16_384
_SAMPLE_CHARACTERS = 4 * 2**20
_SEPARATORS = ",;\t|"
_TEXT_FORMULA = r'^="([^"]*)"$'


@dataclass(frozen=True)
class _Layout:
    separator: str
    line_end: str
    lines_above: int
    header: list[str]
    width: int
    """The most fields in any of the first rows. Those beyond the header must be empty."""
    titles: list[list[str]]
    has_text_formulas: bool
    """Some cells are written like ="007", which keeps Excel from dropping the zeros."""

    def row_filter(self, name: str, options: TableOptions) -> RowFilter:
        return RowFilter(name, self.header, self.titles, options.get("keep_totals", False))


def read_delimited(
    path: Path, name: str, wanted: Collection[str], options: TableOptions, resources: ExitStack
) -> Grid:
    """Open a text table. ``wanted`` holds the keys of the column names that the job looks for."""
    try:
        file = resources.enter_context(path.open("rb"))
        stream = unzipped(file, name)
        is_large = path.stat().st_size > WHOLE_FILE_BYTES
        data = b"" if is_large else stream.read(WHOLE_FILE_BYTES + 1)
        if not is_large and len(data) <= WHOLE_FILE_BYTES:
            encoding = options.get("encoding")
            text = data.decode(encoding).removeprefix("\ufeff") if encoding else decode(name, data)
            return _whole(name, text, wanted, options)
        in_place = path if path.is_file() and stream is file else None
        return _streamed(in_place, name, data, stream, wanted, options, resources)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TableError(f"{name} is damaged or cut short: {error}.") from error
    except (UnicodeError, LookupError) as error:
        raise TableError(
            f"{name} cannot be read as {options.get('encoding') or 'UTF-8'}. Name its encoding with --encoding."
        ) from error


def _whole(name: str, text: str, wanted: Collection[str], options: TableOptions) -> Grid:
    layout = _find_layout(name, text[:_SAMPLE_CHARACTERS], wanted, options.get("header_row"))
    _check_ending(name, text[-_SAMPLE_CHARACTERS:], layout)
    data_in = layout.row_filter(name, options)
    (frame,) = data_in([pl.concat(_batches(name, text.encode(), layout))])
    if frame[ROW].last() != text.rstrip().count(layout.line_end) + 1:
        _warn_of_swallowed_rows(name, frame, layout)
    grid = grid_of(without_layout_columns(frame, layout.header), data_in.how_read)
    return Grid(grid.columns, grid.read, grid.how_read, layout.separator)


def _warn_of_swallowed_rows(name: str, frame: pl.DataFrame, layout: _Layout) -> None:
    """Two ditto marks are, to CSV, one quoted cell that holds the rows between them."""
    other = f"[^{layout.separator}\\n]*"
    whole_row = rf"\n(?:{other}[{layout.separator}]){{{len(layout.header) - 1}}}"
    cells = pl.exclude(ROW).str.contains("\n", literal=True)
    suspects = frame.filter(pl.any_horizontal(cells))
    if 3 < len(layout.header) < 1000 and suspects.height:
        for row in suspects.filter(pl.any_horizontal(pl.exclude(ROW).str.contains(whole_row)))[ROW].head(1):
            message = (
                f"{name}, row {row}: a quoted cell seems to hold later rows. Look for a stray double quote."
            )
            warnings.warn(message, PeriopWarning, stacklevel=2)


def _streamed(
    in_place: Path | None,
    name: str,
    start: bytes,
    rest: io.BufferedIOBase,
    wanted: Collection[str],
    options: TableOptions,
    resources: ExitStack,
) -> Grid:
    encoding = options.get("encoding") or "utf-8"
    start += rest.read(_SAMPLE_CHARACTERS)
    sample = start[:_SAMPLE_CHARACTERS].decode(encoding, errors="replace").removeprefix("\ufeff")
    layout = _find_layout(name, sample, wanted, options.get("header_row"))
    if in_place and codecs.lookup(encoding).name == "utf-8":
        source = in_place.absolute()
    else:
        # Polars streams only plain UTF-8, and some columns are read twice.
        folder = resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        source = Path(folder, "table.csv")
        with source.open("wb") as copy:
            _copy_as_utf8(start, rest, encoding, copy)
    with source.open("rb") as file:
        file.seek(-min(_SAMPLE_CHARACTERS, source.stat().st_size), io.SEEK_END)
        _check_ending(name, file.read().decode(errors="replace"), layout)

    data_in = layout.row_filter(name, options)

    def read(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for batch in data_in(_batches(name, source, layout)):
            yield batch[[*columns, ROW]]

    def how_read() -> HowRead:
        if data_in.how_read is None:
            sum(map(len, read([])))
        assert data_in.how_read
        return data_in.how_read

    return Grid(column_names(layout.header), read, how_read, layout.separator)


def _copy_as_utf8(start: bytes, rest: io.BufferedIOBase, encoding: str, copy: IO[bytes]) -> None:
    decoder = codecs.getincrementaldecoder(encoding)()
    chunk = start
    while chunk:
        copy.write(decoder.decode(chunk).encode())
        chunk = rest.read(_SAMPLE_CHARACTERS)
    decoder.decode(b"", final=True)


def _records(lines: list[str], separator: str, most: int) -> list[list[str]]:
    records: list[list[str]] = []
    with suppress(csv.Error):
        records.extend(
            record for _, record in zip(range(most), csv.reader(lines, delimiter=separator), strict=False)
        )
    return records


def _find_layout(name: str, sample: str, wanted: Collection[str], header_row: int | None) -> _Layout:
    if "\0" in sample:
        raise TableError(
            f"{name} is not a text table. Check its file extension, or name its encoding with --encoding."
        )
    line_end = "\r" if "\n" not in sample and "\r" in sample else "\n"
    lines = list(islice(io.StringIO(sample, newline=line_end), (header_row or 0) + 4 * HEADER_SEARCH_ROWS))
    starts = range(HEADER_SEARCH_ROWS) if header_row is None else [header_row - 1]
    candidates = [
        (start, separator, record)
        for start in starts
        for separator in _SEPARATORS
        for record in _records(lines[start : start + HEADER_SEARCH_ROWS], separator, 1)
        if any(map(str.strip, record))
    ]
    if not candidates:
        raise TableError(
            f"{name} has no header" + (f" in row {header_row}." if header_row else ": it is empty.")
        )
    if max(len(record) for _, _, record in candidates) > MOST_COLUMNS:
        raise TableError(f"{name} has more than the {MOST_COLUMNS:,} columns that a table may have.")
    start, separator, header = candidates[choose_header([(at, cells) for at, _, cells in candidates], wanted)]
    width = max(map(len, _records(lines[start:], separator, HEADER_SEARCH_ROWS)))
    titles = [
        record for line in lines[:start][-HEADER_SEARCH_ROWS:] for record in _records([line], separator, 1)
    ]
    has_text_formulas = '="' in sample and re.search(rf'(?m)(?:^|[{separator}])"?="', sample) is not None
    return _Layout(separator, line_end, start, header, width, titles, has_text_formulas)


def _check_ending(name: str, ending: str, layout: _Layout) -> None:
    last_line = ending.rpartition(layout.line_end)[2]
    # An odd number of quotes is the end of a cell that has several lines.
    if last_line.strip() and last_line.count('"') % 2 == 0:
        fields = next(iter(_records([last_line], layout.separator, 1)), layout.header)
        named = max(position for position, cell in enumerate(layout.header, start=1) if cell.strip())
        if len(fields) < named and not is_footer(fields[0]):
            raise TableError(
                f"{name} seems to be cut short: its last line has {counted(len(fields), 'field')} of {named}. "
                "Export it again, or delete that line if it is not a patient."
            )


def _batches(name: str, source: Path | bytes, layout: _Layout) -> Iterator[pl.DataFrame]:
    names = column_names(layout.header)
    spare = [f"\0{position}" for position in range(len(names), layout.width + 1)]
    rows = pl.scan_csv(
        source,
        has_header=False,
        separator=layout.separator,
        eol_char=layout.line_end,
        skip_lines=layout.lines_above,
        schema=dict.fromkeys([*names, *spare], pl.String),
        missing_columns="insert",
        glob=False,
    )
    if layout.has_text_formulas:
        rows = rows.select(pl.all().str.replace(_TEXT_FORMULA, "$1"))
    next_row = layout.lines_above + 1
    try:
        for batch in rows.collect_batches(chunk_size=BATCH_ROWS):
            numbered = batch.with_columns(pl.int_range(next_row, next_row + batch.height).alias(ROW))
            is_first, next_row = next_row == layout.lines_above + 1, next_row + batch.height
            numbered = numbered.slice(1 if is_first else 0)
            _check_nothing_spare(name, numbered, spare, layout)
            yield numbered.drop(spare)
    except pl.exceptions.PolarsError as error:
        raise TableError(f"{name} {_cause(source, layout, str(error))}") from error


def _check_nothing_spare(name: str, batch: pl.DataFrame, spare: list[str], layout: _Layout) -> None:
    for column in spare:
        if batch[column].null_count() < batch.height:
            overfull = batch.filter(batch[column].str.strip_chars() != "")
            if overfull.height:
                raise TableError(f"{name} {_too_many_fields(overfull[ROW][0], layout)}")


def _too_many_fields(row: int, layout: _Layout) -> str:
    return (
        f"has more fields in row {row} than the {len(layout.header)} in its header (row {layout.lines_above + 1}). "
        f"A value that contains {layout.separator!r} must be in double quotes."
    )


def _cause(source: Path | bytes, layout: _Layout, failure: str) -> str:
    """Say where the file is malformed, which Polars does not."""
    if "utf-8" in failure.lower() or "utf8" in failure.lower():
        return "is not UTF-8, which a very large file is taken to be. Name its encoding, as in --encoding cp1252."
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        lines = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline=layout.line_end)
        odd_line = None
        for number, line in enumerate(lines, start=1):
            if number <= layout.lines_above:
                continue
            if line.count('"') % 2:
                odd_line = odd_line or number
            elif not odd_line and any(
                len(r) > layout.width + 1 for r in _records([line], layout.separator, 1)
            ):
                return _too_many_fields(number, layout)
    where = f", perhaps in line {odd_line}" if odd_line else ""
    return f'has a stray or unclosed double quote{where}. A value that has one is written like "5"" cut".'
