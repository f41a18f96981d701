"""Tables out, as CSV, TSV, Excel or Parquet. A user's text never becomes a spreadsheet formula."""

import errno
import gzip
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import polars as pl
from polars.io.plugins import register_io_source

from periop.errors import TableError
from periop.tables.formats.grid import Grid
from periop.tables.writing.files import FilePath, check_extension, check_output, replacing

_FORMULA_START = r"^(?:[\t\r]|\s*[=+@-])"
_HARMLESS = r"^\s*(?:-+|[+-][0-9.,]+(?:[eE][+-]?[0-9]+)?%?)\s*$"

_Writer = Callable[[Iterator[pl.DataFrame], IO[bytes]], None]


def write_table(
    rows: pl.DataFrame | Iterable[pl.DataFrame],
    path: FilePath,
    inputs: Iterable[FilePath] = (),
    source: Grid | None = None,
) -> None:
    """Write a frame, or a stream of batches, in the format that the path's extension names.

    If the rows are all those of a ``source`` that is a workbook, its cells keep their types in a workbook.
    """
    writer = _writer_for(Path(path), source)
    with replacing(path, inputs) as file:
        try:
            writer(iter([rows] if isinstance(rows, pl.DataFrame) else rows), file)
        except pl.exceptions.PolarsError as error:
            raise TableError(
                "output.unwritable",
                "Cannot write {path}: {cause}",
                path=path,
                cause=str(error).splitlines()[0],
            ) from error


def check_table(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work is done, a table that could not be written."""
    check_output(path, inputs)
    _writer_for(Path(path))


def _writer_for(path: Path, source: Grid | None = None) -> _Writer:
    writers: dict[str, _Writer] = {
        ".csv": write_csv,
        ".tsv": partial(write_csv, separator="\t"),
        ".csv.gz": _write_gzipped_csv,
        ".xlsx": partial(_write_workbook, source=source),
        ".parquet": _write_parquet,
    }
    check_extension(path, "a table", writers)
    return next((writer for end, writer in writers.items() if path.name.lower().endswith(end)), write_csv)


def write_csv(batches: Iterator[pl.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    """UTF-8 with a decimal point. Text that starts like a formula gets an apostrophe before it."""

    def write(batch: pl.DataFrame) -> None:
        pl.DataFrame([_as_text(column) for column in batch]).write_csv(
            file, include_header=False, separator=separator
        )

    # One batch is written while the next is being made.
    with _naming_a_closed_pipe(), ThreadPoolExecutor(1) as writer:
        written = None
        for batch in batches:
            if written is None:
                header = _as_text(pl.Series(batch.columns)).to_frame().transpose()
                header.write_csv(file, include_header=False, separator=separator)
            else:
                written.result()
            written = writer.submit(write, batch)
        if written:
            written.result()


@contextmanager
def _naming_a_closed_pipe() -> Iterator[None]:
    """Polars' error has no number, which the command line needs to end quietly after ``| head``."""
    try:
        yield
    except OSError as error:
        if error.errno is None and f"(os error {errno.EPIPE})" in str(error):
            raise BrokenPipeError(errno.EPIPE, "Broken pipe") from error
        raise


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum, pl.Duration):
        column = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
    if column.dtype != pl.String or column.null_count() == len(column):
        return column
    # A look at first bytes clears most columns several times faster than a pattern does.
    first = column.cast(pl.Binary).bin.get(0, null_on_oob=True)
    if not ((first <= ord("-")) | (first == ord("=")) | (first == ord("@")) | (first > 127)).any():
        return column
    risky = column.str.contains(_FORMULA_START) & ~column.str.contains(_HARMLESS)
    return ("'" + column).zip_with(risky.fill_null(value=False), column).alias(column.name)


def _write_gzipped_csv(batches: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=3, mtime=0) as packed:
        write_csv(batches, cast("IO[bytes]", packed))


def _write_parquet(batches: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    first = next(batches)
    failures: list[BaseException] = []

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            yield from chain([first], batches)
        except BaseException as error:
            # Polars would wrap it in an error of its own.
            failures.append(error)

    register_io_source(source, schema=first.schema).sink_parquet(file)
    if failures:
        raise failures[0]


def _write_workbook(batches: Iterator[pl.DataFrame], file: IO[bytes], source: Grid | None) -> None:
    from periop.tables.writing.workbooks import write_workbook

    write_workbook(batches, file, source)
