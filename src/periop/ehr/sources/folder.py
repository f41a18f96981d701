"""The files of a source, found by name and read through the one table reader."""

import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from periop.ehr.sources.times import Clock, TimeReader
from periop.errors import TableError, listed
from periop.tables.header import ROW
from periop.tables.options import TableOptions, TableSource
from periop.tables.table import Table, open_table

_TABLE_SUFFIX = re.compile(r"\.(?:(?:csv|tsv|txt)(?:\.gz)?|parquet|pq|xlsx)$", re.IGNORECASE)
_DEEPEST = 3
_CODE_COLUMNS = ("code", "booked_code", "icd_code")


@dataclass(frozen=True)
class Folder:
    """``name`` is what messages call it. ``used`` collects the files that were read."""

    name: str
    root: Path
    files: Sequence[Path]
    clock: Clock
    options: TableOptions
    used: list[Path] = field(default_factory=list)

    def find(self, table: str) -> list[Path]:
        """``labs.csv``, whatever its case and format, or else every table in a folder called ``labs``."""
        tables = [path for path in self.files if _TABLE_SUFFIX.search(path.name)]
        named = [path for path in tables if _TABLE_SUFFIX.sub("", path.name).lower() == table]
        named = [path for path in named if len(path.parts) == min(len(each.parts) for each in named)]
        if len(named) > 1:
            names = listed(path.relative_to(self.root) for path in named)
            raise TableError(f"{self.name} has more than one {table} table: {names}. Keep one.")
        return named or [
            path for path in tables if path.parent != self.root and path.parent.name.lower() == table
        ]

    def require(self, *tables: str) -> None:
        if missing := [table for table in tables if not self.find(table)]:
            held = listed((path.relative_to(self.root) for path in self.files), 12) or "nothing"
            raise TableError(
                f"{self.name} has no table for {listed(missing)}, such as {missing[0]}.csv or {missing[0]}.parquet. "
                f"It holds {held}. Is --format right?"
            )

    def batches(
        self, table: str, required: Sequence[str], optional: Sequence[str] = (), times: Sequence[str] = ()
    ) -> Iterator[pl.DataFrame]:
        for path in self.find(table):
            yield from self.read(path, required, optional, times)

    def whole(
        self, table: str, required: Sequence[str], optional: Sequence[str] = (), times: Sequence[str] = ()
    ) -> pl.DataFrame:
        """A small table, with no rows if the source lacks it."""
        batches = list(self.batches(table, required, optional, times))
        return pl.concat(batches) if batches else _blank([*required, *optional], times, 0)

    def read(
        self,
        source: TableSource,
        required: Sequence[str],
        optional: Sequence[str] = (),
        times: Sequence[str] = (),
    ) -> Iterator[pl.DataFrame]:
        """The columns as text, or as times, and ``ROW``. An optional column that is absent is null."""
        with open_table(source, [*required, *optional], self.options) as table:
            self.used.extend(table.files)
            found = {name: table.require(name) for name in required}
            found |= {name: column for name in optional if (column := table.find(name))}
            readers = {name: TimeReader(table, found[name], self.clock) for name in times if name in found}
            absent = [name for name in optional if name not in found]
            # Not Table.batches, which refuses a table with no rows: a source may well have one.
            for batch in filter(len, table.grid.read(list(found.values()))):
                columns = [
                    (
                        readers[name].read(batch) if name in readers else _text(table, name, batch[column])
                    ).alias(name)
                    for name, column in found.items()
                ]
                yield pl.DataFrame(
                    [*columns, *_blank(absent, times, batch.height), batch[ROW].cast(pl.Int64)]
                )


def _blank(names: Sequence[str], times: Sequence[str], rows: int) -> pl.DataFrame:
    schema = {name: pl.Datetime("us") if name in times else pl.String() for name in names}
    return pl.DataFrame(schema=schema).clear(rows if names else 0)


def _text(table: Table, name: str, cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        raise TableError(
            f'{table.name}, column "{cells.name}" holds {cells.dtype} values, not text or numbers.'
        )
    if name in _CODE_COLUMNS and cells.dtype.is_numeric() and cells.count():
        raise TableError(
            f'{table.name}, column "{cells.name}" holds numbers, so its codes have lost their leading and trailing '
            "zeros: 042 is not 42. Export it as text."
        )
    if cells.dtype.is_float():
        # A column of whole numbers with gaps often arrives as 12.0.
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


@contextmanager
def open_folder(source: Path, clock: Clock, options: TableOptions) -> Iterator[Folder]:
    """A folder, a ZIP archive of one, or a single file."""
    if not source.exists():
        raise TableError(f"Cannot read {source}: there is no such file or folder.")
    if source.is_dir():
        yield Folder(str(source), source, _files_in(source), clock, options)
    elif source.suffix.lower() != ".zip":
        yield Folder(str(source), source.parent, [source], clock, options)
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as unpacked:
            try:
                with zipfile.ZipFile(source) as packed:
                    packed.extractall(unpacked)
            except (zipfile.BadZipFile, OSError, RuntimeError, EOFError) as error:
                raise TableError(f"Cannot unpack {source}: {error}.") from error
            yield Folder(str(source), Path(unpacked), _files_in(Path(unpacked)), clock, options)


def _files_in(root: Path) -> list[Path]:
    paths = (path for depth in range(1, _DEEPEST + 1) for path in root.glob("/".join("*" * depth)))
    return sorted(
        path
        for path in paths
        if not any(part.startswith((".", "__MACOSX", "~$")) for part in path.relative_to(root).parts)
        and path.is_file()
    )
