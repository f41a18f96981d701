"""CSV and TSV files, plain or gzipped. Every cell is read as text, so nothing is changed on the way in."""

import codecs
import gzip
import io
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from periop.arrays import IntArray
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.formats.dialect import (
    Dialect,
    check_ending,
    check_nothing_swallowed,
    find_dialect,
    malformed,
    too_many_fields,
)
from periop.tables.formats.grid import BATCH_ROWS, Grid, grid_of
from periop.tables.formats.packed import unzipped
from periop.tables.formats.signatures import check_is_text
from periop.tables.layout.account import HowRead
from periop.tables.layout.header import ROW, column_names
from periop.tables.layout.rows import RowFilter, without_layout_columns
from periop.tables.options import TableOptions
from periop.vocabulary.text import decode, is_ascii

WHOLE_FILE_BYTES = 64 * 2**20
"""A larger file is streamed, and is UTF-8 unless the user says otherwise."""
_SAMPLE_CHARACTERS = 4 * 2**20
_CHUNK_BYTES = 2**18
_TEXT_FORMULA = r'^="([^"]*)"$'
# With no digit lost, unlike a spreadsheet's 9.43477E+12.
_LONG_FLOAT = r"^-?\d\.(?:\d{6,}e\+0[0-6]|\d{15,}e\+(?:0\d|1[0-4]))$"


def read_delimited(
    path: Path, name: str, wanted: Collection[str], options: TableOptions, resources: ExitStack
) -> Grid:
    """Open a text table. ``wanted`` holds the keys of the column names that the job looks for."""
    try:
        file = resources.enter_context(path.open("rb"))
        stream = unzipped(file, name)
        check_is_text(name, stream.peek(1024))
        is_large = path.stat().st_size > WHOLE_FILE_BYTES
        data = b"" if is_large else stream.read(WHOLE_FILE_BYTES + 1)
        if not is_large and len(data) <= WHOLE_FILE_BYTES:
            if encoding := options.get("encoding"):
                data = data.decode(encoding).removeprefix("\ufeff").encode()
            elif not is_ascii(data):
                data = decode(name, data).encode()
            return _whole(name, data, wanted, options)
        in_place = path if path.is_file() and stream is file else None
        return _streamed(in_place, name, data, stream, wanted, options, resources)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TableError(
            "table.damaged", "{table} is damaged or cut short.", "Copy or export it again.", table=name
        ) from error
    except (UnicodeError, LookupError) as error:
        raise TableError(
            "text.encoding",
            "{table} cannot be read as {encoding}.",
            "Name its encoding with {setting}.",
            table=name,
            encoding=options.get("encoding") or "UTF-8",
            setting=Setting("encoding"),
        ) from error


def _whole(name: str, text: bytes, wanted: Collection[str], options: TableOptions) -> Grid:
    """``text`` is UTF-8."""
    dialect = find_dialect(
        name, text[:_SAMPLE_CHARACTERS].decode(errors="ignore"), wanted, options.get("header_row")
    )
    check_ending(name, text[-_SAMPLE_CHARACTERS:].decode(errors="ignore"), dialect)
    names = column_names(dialect.header.cells)
    no_rows = pl.DataFrame(schema={**dict.fromkeys(names, pl.String), ROW: pl.Int64})
    frame = pl.concat(list(_batches(name, text, dialect)) or [no_rows])
    if b'"' in text and frame.height < text.count(dialect.line_end.encode()) + 1 - dialect.lines_before_data:
        check_nothing_swallowed(name, frame, dialect)
    frame, how_read = RowFilter(name, dialect.header, options).whole(frame)
    grid = grid_of(without_layout_columns(frame, dialect.header.cells), how_read)
    # A row can have ended early only if the last column has a gap.
    kept = text if frame[names[-1]].has_nulls() else b""
    return replace(grid, separator=dialect.separator, field_counts=lambda: _field_counts([kept], dialect))


def _field_counts(chunks: Iterable[bytes], dialect: Dialect) -> IntArray:
    """Polars reads a field that is not there as it does an empty one."""
    punctuation = f'"{dialect.separator}{dialect.line_end}'.encode()
    others = bytes(set(range(256)) - set(punctuation))
    counts, in_quotes, carried = [], False, 0
    for chunk in chunks:
        marks = np.frombuffer(chunk.translate(None, others), np.uint8)
        if (is_quote := marks == ord('"')).any() or in_quotes:
            is_inside = np.logical_xor.accumulate(np.append(in_quotes, is_quote))
            marks, in_quotes = marks[~(is_quote | is_inside[1:])], is_inside[-1]
        ends = np.append(-1 - carried, np.flatnonzero(marks == ord(dialect.line_end)))
        counts.append(np.diff(ends).astype(np.int32))
        carried = len(marks) - 1 - ends[-1]
    return np.concatenate(counts)


def _chunks(source: Path) -> Iterator[bytes]:
    with source.open("rb", buffering=0) as file:
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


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
    dialect = find_dialect(name, sample, wanted, options.get("header_row"))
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
        check_ending(name, file.read().decode(errors="replace"), dialect)

    data_in, has_gaps = RowFilter(name, dialect.header, options), False

    def read(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        nonlocal has_gaps
        is_first = data_in.how_read is None
        for batch in data_in(_batches(name, source, dialect)):
            has_gaps |= batch.to_series(-2).has_nulls()
            yield batch[[*columns, ROW]]
        if is_first and _has_cells_of_several_lines(source, dialect, how_read()):
            for batch in _batches(name, source, dialect):
                check_nothing_swallowed(name, batch, dialect)

    def how_read() -> HowRead:
        if data_in.how_read is None:
            sum(map(len, read([])))
        assert data_in.how_read
        return data_in.how_read

    def field_counts() -> IntArray:
        lines = how_read().file_rows
        may_be_short = has_gaps and not _is_full(source, dialect, lines)
        return _field_counts(_chunks(source) if may_be_short else [b""], dialect)

    return Grid(
        column_names(dialect.header.cells),
        read,
        how_read,
        dialect.separator,
        field_counts=field_counts,
        is_streamed=True,
    )


def _is_full(source: Path, dialect: Dialect, lines: int) -> bool:
    """Whether a file with no quotes has all its separators, which is far quicker to tell than each line's fields."""
    separators = 0
    for chunk in _chunks(source):
        if b'"' in chunk:
            return False
        separators += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(dialect.separator)))
    return separators == lines * (len(dialect.header.cells) - 1) and dialect.width == len(
        dialect.header.cells
    )


def _has_cells_of_several_lines(source: Path, dialect: Dialect, how_read: HowRead) -> bool:
    """Looking for a quote is far quicker than counting lines, and most large files have none."""
    if not any(b'"' in chunk for chunk in _chunks(source)):
        return False
    ends = (np.frombuffer(chunk, np.uint8) == ord(dialect.line_end) for chunk in _chunks(source))
    return int(sum(map(np.count_nonzero, ends))) != how_read.file_rows


def _copy_as_utf8(start: bytes, rest: io.BufferedIOBase, encoding: str, copy: IO[bytes]) -> None:
    decoder = codecs.getincrementaldecoder(encoding)()
    chunk = start
    while chunk:
        copy.write(decoder.decode(chunk).encode())
        chunk = rest.read(_SAMPLE_CHARACTERS)
    decoder.decode(b"", final=True)


def _batches(name: str, source: Path | bytes, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """The rows under the header."""
    header = dialect.header
    names = column_names(header.cells)
    spare = [f"\0{position}" for position in range(len(names), dialect.width + 1)]
    rows = pl.scan_csv(
        source,
        has_header=False,
        separator=dialect.separator,
        eol_char=dialect.line_end,
        skip_lines=dialect.lines_above,
        schema=dict.fromkeys([*names, *spare], pl.String),
        missing_columns="insert",
        glob=False,
    )
    if dialect.has_text_formulas:
        rows = rows.select(pl.all().str.replace(_TEXT_FORMULA, "$1"))
    if dialect.has_long_floats:
        rows = rows.with_columns(map(_with_whole_numbers, range(len(names))))
    next_row = len(header.titles) + 1
    try:
        for batch in rows.collect_batches(chunk_size=BATCH_ROWS):
            numbered = batch.hstack([pl.Series(ROW, np.arange(next_row, next_row + batch.height))])
            numbered = numbered.slice(max(header.end + 1 - next_row, 0))
            next_row += batch.height
            _check_nothing_spare(name, numbered, spare, dialect)
            yield numbered[[*names, ROW]]
    except pl.exceptions.PolarsError as error:
        raise malformed(name, source, dialect, str(error)) from error


def _with_whole_numbers(position: int) -> pl.Expr:
    """3 for 3.000000000000000000e+00, so that it can be an outcome, a grade, a day or an identifier."""
    cells = pl.nth(position)
    number = cells.cast(pl.Float64, strict=False)
    is_whole = cells.str.contains(_LONG_FLOAT) & (number == number.floor())
    return pl.when(is_whole).then(number.cast(pl.Int64, strict=False).cast(pl.String)).otherwise(cells)


def _check_nothing_spare(name: str, batch: pl.DataFrame, spare: list[str], dialect: Dialect) -> None:
    for column in spare:
        if batch[column].null_count() < batch.height:
            overfull = batch.filter(batch[column].str.strip_chars() != "")
            if overfull.height:
                raise too_many_fields(name, overfull[ROW][0], dialect)
