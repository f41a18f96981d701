"""CSV and TSV files, plain or gzipped. Every cell is read as text, so nothing is changed on the way in."""

import codecs
import csv
import gzip
import io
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
from periop.tables.grid import BATCH_ROWS, Grid, grid_of, without_layout_columns, without_layout_rows
from periop.tables.header import HEADER_SEARCH_ROWS, ROW, choose_header, column_names
from periop.tables.options import TableOptions
from periop.vocabulary.text import decode

WHOLE_FILE_BYTES = 64 * 2**20
"""A larger file is streamed, and is UTF-8 unless the user says otherwise."""
MOST_COLUMNS = 16_384
_SAMPLE_CHARACTERS = 4 * 2**20
_SEPARATORS = ",;\t"


@dataclass(frozen=True)
class _Layout:
    separator: str
    line_end: str
    lines_above: int
    header: list[str]
    width: int
    """The most fields in any of the first rows. Those beyond the header must be empty."""


def read_delimited(path: Path, wanted: Collection[str], options: TableOptions, resources: ExitStack) -> Grid:
    """Open a text table. ``wanted`` holds the keys of the column names that the job looks for."""
    try:
        stream = _unpacked(resources.enter_context(path.open("rb")))
        is_large = path.stat().st_size > WHOLE_FILE_BYTES
        data = b"" if is_large else stream.read(WHOLE_FILE_BYTES + 1)
        if not is_large and len(data) <= WHOLE_FILE_BYTES:
            encoding = options.get("encoding")
            text = data.decode(encoding).removeprefix("\ufeff") if encoding else decode(path, data)
            return _whole(path, text, wanted, options)
        return _streamed(path, data, stream, wanted, options, resources)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TableError(f"{path} is damaged or cut short: {error}.") from error
    except (UnicodeError, LookupError) as error:
        raise TableError(
            f"{path} cannot be read as {options.get('encoding') or 'UTF-8'}. Name its encoding with --encoding."
        ) from error


def _unpacked(file: io.BufferedReader) -> io.BufferedIOBase:
    return gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _whole(path: Path, text: str, wanted: Collection[str], options: TableOptions) -> Grid:
    layout = _find_layout(path, text[:_SAMPLE_CHARACTERS], wanted, options.get("header_row"))
    _check_ending(path, text[-_SAMPLE_CHARACTERS:], layout)
    frame = pl.concat(_batches(path, text.encode(), layout))
    if frame[ROW].last() != text.rstrip().count(layout.line_end) + 1:
        _warn_of_swallowed_rows(path, frame, layout)
    grid = grid_of(without_layout_columns(frame, layout.header))
    return Grid(grid.columns, grid.read, layout.separator)


def _warn_of_swallowed_rows(path: Path, frame: pl.DataFrame, layout: _Layout) -> None:
    """Two ditto marks are, to CSV, one quoted cell that holds the rows between them."""
    other = f"[^{layout.separator}\\n]*"
    whole_row = rf"\n(?:{other}{layout.separator}){{{len(layout.header) - 1}}}"
    cells = pl.exclude(ROW).str.contains("\n", literal=True)
    suspects = frame.filter(pl.any_horizontal(cells))
    if 3 < len(layout.header) < 1000 and suspects.height:
        for row in suspects.filter(pl.any_horizontal(pl.exclude(ROW).str.contains(whole_row)))[ROW].head(1):
            message = (
                f"{path}, row {row}: a quoted cell seems to hold later rows. Look for a stray double quote."
            )
            warnings.warn(message, PeriopWarning, stacklevel=2)


def _streamed(
    path: Path,
    start: bytes,
    rest: io.BufferedIOBase,
    wanted: Collection[str],
    options: TableOptions,
    resources: ExitStack,
) -> Grid:
    encoding = options.get("encoding") or "utf-8"
    start += rest.read(_SAMPLE_CHARACTERS)
    sample = start[:_SAMPLE_CHARACTERS].decode(encoding, errors="replace").removeprefix("\ufeff")
    layout = _find_layout(path, sample, wanted, options.get("header_row"))
    source = path.absolute()
    if codecs.lookup(encoding).name != "utf-8" or not path.is_file() or isinstance(rest, gzip.GzipFile):
        # Polars streams only plain UTF-8, and some columns are read twice.
        folder = resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        source = Path(folder, "table.csv")
        with source.open("wb") as copy:
            _copy_as_utf8(start, rest, encoding, copy)
    with source.open("rb") as file:
        file.seek(-min(_SAMPLE_CHARACTERS, source.stat().st_size), io.SEEK_END)
        _check_ending(path, file.read().decode(errors="replace"), layout)

    def read(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return (batch[[*columns, ROW]] for batch in _batches(path, source, layout))

    return Grid(column_names(layout.header), read, layout.separator)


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


def _find_layout(path: Path, sample: str, wanted: Collection[str], header_row: int | None) -> _Layout:
    if "\0" in sample:
        raise TableError(
            f"{path} is not a text table. Check its file extension, or name its encoding with --encoding."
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
            f"{path} has no header" + (f" in row {header_row}." if header_row else ": it is empty.")
        )
    if max(len(record) for _, _, record in candidates) > MOST_COLUMNS:
        raise TableError(f"{path} has more than the {MOST_COLUMNS:,} columns that a table may have.")
    start, separator, header = candidates[choose_header([(at, cells) for at, _, cells in candidates], wanted)]
    width = max(map(len, _records(lines[start:], separator, HEADER_SEARCH_ROWS)))
    return _Layout(separator, line_end, start, header, width)


def _check_ending(path: Path, ending: str, layout: _Layout) -> None:
    last_line = ending.rpartition(layout.line_end)[2]
    # An odd number of quotes is the end of a cell that has several lines.
    if last_line.strip() and last_line.count('"') % 2 == 0:
        fields = len(next(iter(_records([last_line], layout.separator, 1)), layout.header))
        named = max(position for position, cell in enumerate(layout.header, start=1) if cell.strip())
        if fields < named:
            raise TableError(
                f"{path} seems to be cut short: its last line has {counted(fields, 'field')} of {named}. "
                "Export it again, or delete that line if it is not a patient."
            )


def _batches(path: Path, source: Path | bytes, layout: _Layout) -> Iterator[pl.DataFrame]:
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
    next_row = layout.lines_above + 1
    try:
        for batch in rows.collect_batches(chunk_size=BATCH_ROWS):
            numbered = batch.with_columns(pl.int_range(next_row, next_row + batch.height).alias(ROW))
            is_first, next_row = next_row == layout.lines_above + 1, next_row + batch.height
            numbered = numbered.slice(1 if is_first else 0)
            _check_nothing_spare(path, numbered, spare, layout)
            yield without_layout_rows(numbered.drop(spare), layout.header)
    except pl.exceptions.PolarsError as error:
        raise TableError(f"{path} {_cause(source, layout, str(error))}") from error


def _check_nothing_spare(path: Path, batch: pl.DataFrame, spare: list[str], layout: _Layout) -> None:
    for name in spare:
        if batch[name].null_count() < batch.height:
            overfull = batch.filter(batch[name].str.strip_chars() != "")
            if overfull.height:
                raise TableError(f"{path} {_too_many_fields(overfull[ROW][0], layout)}")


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
