"""A user's table, whatever its format: its columns by name, and its rows in batches."""

import atexit
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, get_args

import polars as pl

from periop.errors import InputError, TableError, listed, nearest
from periop.options import check_choice, check_keywords
from periop.tables.columns.assumptions import Assumptions
from periop.tables.columns.mapping import ColumnMapping, Entry
from periop.tables.formats import frames
from periop.tables.formats.delimited import read_delimited
from periop.tables.formats.grid import Grid, grid_of
from periop.tables.formats.labelled import LABELLED_FORMATS, read_labelled
from periop.tables.formats.partitioned import read_folder
from periop.tables.formats.r_data import R_SUFFIXES, read_r
from periop.tables.layout.account import HowRead
from periop.tables.layout.header import ROW
from periop.tables.options import DateOrder, Doubtful, TableOptions, TableSource
from periop.vocabulary.documents import cannot_read
from periop.vocabulary.numbers import DecimalMark
from periop.vocabulary.spelling import name_key

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# What pandas, R, Polars and Excel's tables add to a heading that comes again.
_COPY_NUMBER = re.compile(r"(_duplicated_|[._ ])?[0-9]{1,2}$")
TABLE_SUFFIX = re.compile(r"\.(?:(?:csv|tsv|txt)(?:\.gz)?|parquet|pq|xlsx)$", re.IGNORECASE)
"""Marks the files in a folder that are tables."""


@dataclass(frozen=True)
class SourceTable:
    name: str
    """What messages call it."""
    path: Path | None
    grid: Grid
    mapping: ColumnMapping
    options: TableOptions
    assumed: Assumptions = field(default_factory=Assumptions, compare=False)
    """Grows as columns are read."""

    @property
    def columns(self) -> Sequence[str]:
        return self.grid.columns

    @property
    def files(self) -> list[Path]:
        """The files behind it, which no output may replace."""
        return [path for path in (self.path, self.mapping.path) if path]

    @property
    def is_text(self) -> bool:
        return self.grid.separator is not None

    @property
    def how_read(self) -> HowRead:
        """Ask after reading the rows, or a streamed file is read once more."""
        return replace(self.grid.how_read(), file=self.path.name if self.path else None)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """All the rows in order, with ``ROW`` after the chosen columns. A table with none is refused."""
        rows = 0
        for batch in self.grid.read(self.columns if columns is None else list(dict.fromkeys(columns))):
            rows += batch.height
            if batch.height:
                yield batch
        if not rows:
            raise TableError("table.no_rows", "{table} has no rows.", table=self.name)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column in self.columns:
            found.setdefault(name_key(column), []).append(column)
        return found

    @cached_property
    def _copies(self) -> dict[str, list[str]]:
        return _copies_among(self.columns)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its case, spaces and punctuation."""
        for name in names:
            matches = self._by_key.get(name_key(name), [])
            if len(matches) > 1 and name in matches:
                matches = [name]
            twins = dict.fromkeys(
                [*matches, *(each for match in matches for each in self._copies.get(match, ()))]
            )
            if len(twins) > 1:
                raise TableError(
                    "table.repeated_column",
                    '{table} has more than one column for "{name}": {columns}.',
                    "Rename or remove one.",
                    table=self.name,
                    name=name,
                    columns=listed(twins),
                )
            if matches:
                return matches[0]
        return None

    def require(self, name: str) -> str:
        """The column of this name, or an error that suggests the nearest."""
        if (column := self.find(name)) is not None:
            return column
        guess = self.nearest(name)
        hint = f' Did you mean "{guess}"?' if guess else ""
        raise TableError(
            "table.no_column",
            '{table} has no column "{name}".{hint} Its columns are: {columns}.',
            table=self.name,
            name=name,
            hint=hint,
            columns=listed(self.columns, 50),
        )

    def nearest(self, *names: str) -> str | None:
        """The column most like any of these names. It is only ever a suggestion."""
        keys = {name_key(column): column for column in self.columns}
        for name in map(name_key, names):
            starting = [key for key in keys if len(name) > 2 and key.startswith(name)]
            starting += [
                key for key, column in keys.items() if name in re.split(r"[\W_]+", column.casefold())
            ]
            containing = [key for key in keys if len(name) > 3 and name in key]
            if match := min(starting or containing, key=len, default=None) or nearest(name, keys):
                return keys[match]
        return None

    def entry_at(self, column: str, entry: Entry) -> Entry:
        """A mapping's section as it applies to this column, completed by any that is named after the column."""
        if row := self.grid.uncalculated.get(column):
            raise TableError(
                "workbook.uncalculated",
                '{table}, column "{column}", row {row}: the workbook holds this formula, but not its value.',
                "Open and save it in Excel first.",
                table=self.name,
                column=column,
                row=row,
            )
        entry = entry.over(self.mapping.get(column)).model_copy(update={"column": column})
        return entry.with_labels(labels) if (labels := self.grid.labels.get(column)) else entry

    def refuse_merged(self, column: str | None) -> None:
        """A merged cell gives its value to each of its rows, which is right for a name but not for what is counted."""
        if row := self.grid.merged.get(column or ""):
            raise TableError(
                "workbook.merged_count",
                '{table}, column "{column}", row {row}: a merged cell would be counted in each cell that it covers.',
                "Unmerge it, and give each patient or count a cell of its own.",
                table=self.name,
                column=column,
                row=row,
            )

    def place(self, column: str, batch: pl.DataFrame, position: int) -> str:
        """Where a cell is, for a message."""
        return f'{self.name}, column "{column}", row {batch[ROW][position]}'


@contextmanager
def open_table(source: TableSource, wanted: Iterable[str], options: TableOptions) -> Iterator[SourceTable]:
    """Open a file, a folder of Parquet files, a data frame, or "-" for text on standard input.

    ``wanted``, the names that the job looks for, breaks ties between rows that are shaped like a header.
    """
    _check(options)
    mapping = ColumnMapping(options.get("mapping"), options.get("columns"))
    keys = {
        name_key(name) for name in (*wanted, *(name for entry in mapping.entries() for name in entry.columns))
    }
    with ExitStack() as resources:
        if isinstance(source, str | os.PathLike) and os.fspath(source) == "-":
            name, copy = "Standard input", Path(_copy_of(sys.stdin.buffer).name, "table")
            yield SourceTable(
                name, None, read_delimited(copy, name, keys, options, resources), mapping, options
            )
        elif isinstance(source, str | os.PathLike):
            path = Path(source)
            yield SourceTable(str(path), path, _read_file(path, keys, options, resources), mapping, options)
        else:
            yield SourceTable("The data frame", None, _read_frame(source), mapping, options)


@cache
def _copy_of(stream: IO[bytes]) -> TemporaryDirectory[str]:
    """A private folder that lasts as long as the process, since a job may open its table more than once."""
    folder = TemporaryDirectory(ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    with Path(folder.name, "table").open("wb") as file:
        shutil.copyfileobj(stream, file)
    return folder


def _check(options: TableOptions) -> None:
    check_keywords(options, TableOptions.__annotations__)
    check_choice("decimal", options.get("decimal"), get_args(DecimalMark))
    check_choice("date_order", options.get("date_order"), get_args(DateOrder))
    check_choice("totals", options.get("totals"), get_args(Doubtful))
    if (row := options.get("header_row")) is not None and row < 1:
        raise InputError("table.header_row", "The header row counts from 1.", field="header_row")


def _read_file(path: Path, wanted: set[str], options: TableOptions, resources: ExitStack) -> Grid:
    suffix = path.suffix.lower()
    if options.get("sheet") is not None and suffix not in (*WORKBOOK_SUFFIXES, *R_SUFFIXES):
        raise TableError(
            "table.no_sheets", "{table} is not a workbook, so it has no sheets.", table=str(path)
        )
    try:
        path.stat()
        if path.is_dir():
            return read_folder(path)
        if suffix in WORKBOOK_SUFFIXES:
            from periop.tables.formats.workbooks import read_workbook

            return read_workbook(path, wanted, options, resources)
        if suffix in R_SUFFIXES:
            return read_r(path, options)
        if suffix in LABELLED_FORMATS:
            return read_labelled(path, options.get("encoding"))
        if suffix in (".parquet", ".pq"):
            return frames.read_parquet(path)
        return read_delimited(path, str(path), wanted, options, resources)
    except OSError as error:
        raise cannot_read(path, error, TableError) from error


def _read_frame(source: object) -> Grid:
    if isinstance(source, pl.DataFrame):
        return grid_of(source)
    if isinstance(source, pl.LazyFrame):
        return frames.read_lazy(source, "The data frame")
    if frames.is_pandas(source):
        return frames.read_pandas(source)
    raise InputError(
        "table.not_a_table",
        "A table is a path or a Polars or pandas data frame, not a {kind}.",
        kind=type(source).__name__,
    )


def _copies_among(columns: Sequence[str]) -> dict[str, list[str]]:
    """For each heading that comes again, the columns that repeat it.

    ``died.1`` may be another question, so it counts only where the headings start again, as they do
    in two tables side by side.
    """
    stems = [_COPY_NUMBER.sub("", column) for column in columns]
    starts_again = len(set(stems[:2])) == 2 and (columns[0], columns[1]) in pairwise(stems[2:])
    copies: dict[str, list[str]] = {}
    for column, stem in zip(columns, stems, strict=True):
        for original in {column.removesuffix(" (2)"), stem if starts_again else column} - {column}:
            copies.setdefault(original, []).append(column)
    return copies
