"""The files of a source, found by name and read through the one table reader."""

import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

import polars as pl

from periop.ehr.sources.tidying import blanks_in, without_blanks
from periop.ehr.sources.times import Clock, TimeReader
from periop.errors import TableError, listed
from periop.messages import Message, Setting
from periop.parallel.cluster import Cluster
from periop.tables.columns.complaints.damage import refuse_scientific
from periop.tables.columns.decimals import decimal_mark
from periop.tables.columns.initials import names_among
from periop.tables.columns.mapping import Entry
from periop.tables.formats.packed import check_inflation, unpacked_size
from periop.tables.layout.header import ROW
from periop.tables.options import TableOptions, TableSource
from periop.tables.table import TABLE_SUFFIX, SourceTable, open_table
from periop.vocabulary.numbers import TWO_READINGS, DecimalMark

_DEEPEST = 4
_CLUTTER = (".", "__MACOSX", "~$")
_RESULT_COLUMNS = ("value", "valuenum", "value_as_number")
_STAY_KEYS = {"subject_id": "hadm_id", "person_id": "visit_occurrence_id"}
_CODE_COLUMNS = ("code", "booked_code", "icd_code")


@dataclass(frozen=True)
class Span:
    """Some of a file's batches, by their positions. ``ends`` collects the last row of each that was parsed."""

    start: int = 0
    stop: int | None = None
    ends: dict[int, int] = field(default_factory=dict)

    def among(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for position, batch in enumerate(islice(batches, self.stop)):
            self.ends[position] = batch[ROW][-1]
            if position >= self.start:
                yield batch

    @staticmethod
    def cover(spans: Sequence["Span"]) -> bool:
        """Whether these, once they are read, had each of a file's rows once."""
        are_joined = [*(each.start for each in spans), None] == [0, *(each.stop for each in spans)]
        return are_joined and all(each.ends.items() <= spans[-1].ends.items() for each in spans)


@dataclass(frozen=True)
class Folder:
    """``name`` is what messages call it. ``used`` collects the files that were read.

    ``doubts`` are sentences about tables that have a column to spare and lack another: it may be misnamed.
    A ``cluster`` may be asked to read the files, and each of its tasks reads a ``span``.
    """

    name: str
    root: Path
    files: Sequence[Path]
    clock: Clock
    options: TableOptions
    cluster: Cluster | None = None
    span: Span = field(default_factory=Span)
    used: list[Path] = field(default_factory=list)
    doubts: list[Message] = field(default_factory=list)

    def find(self, table: str) -> list[Path]:
        """``labs.csv``, whatever its case and format, or else every table in a folder called ``labs``."""
        tables = [path for path in self.files if TABLE_SUFFIX.search(path.name)]
        named = [path for path in tables if TABLE_SUFFIX.sub("", path.name).lower() == table]
        named = [path for path in named if len(path.parts) == min(len(each.parts) for each in named)]
        if len(named) > 1:
            names = listed(path.relative_to(self.root) for path in named)
            raise TableError(
                "records.two_tables",
                "{source} has more than one {table} table: {files}.",
                "Keep one.",
                source=self.name,
                table=table,
                files=names,
            )
        return named or [
            path for path in tables if table in map(str.lower, path.relative_to(self.root).parts[:-1])
        ]

    def require(self, *tables: str) -> None:
        if missing := [table for table in tables if not self.find(table)]:
            held = listed((path.name for path in self.files), 12) or "nothing"
            raise TableError(
                "records.no_table",
                "{source} has no table for {tables}, such as {first}.csv or {first}.parquet. It holds {held}.",
                "Is {setting} right?",
                source=self.name,
                tables=listed(missing),
                first=missing[0],
                held=held,
                setting=Setting("format"),
            )

    def batches(
        self, table: str, required: Sequence[str], optional: Sequence[str] = (), times: Sequence[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """With ``stay_id``, to tell whose a row is. It is read only from a file in which some row has no patient."""
        stay = _STAY_KEYS.get(required[0]) if required else None
        for path in self.find(table):
            stays = None
            for rows in self.read(path, required, optional, times):
                if not (stay and rows[required[0]].has_nulls()):
                    yield rows.with_columns(stay_id=pl.lit(None, pl.String))
                    continue
                if stays is None:
                    found = self.read(path, required[:1], [stay])
                    stays = pl.concat(
                        each.filter(pl.col(required[0]).is_null()).select(ROW, stay_id=stay) for each in found
                    )
                yield rows.join(stays, on=ROW, how="left", maintain_order="left")

    def whole(
        self, table: str, required: Sequence[str], optional: Sequence[str] = (), times: Sequence[str] = ()
    ) -> pl.DataFrame:
        """A small table, with no rows if the source lacks it."""
        if batches := list(self.batches(table, required, optional, times)):
            return pl.concat(batches).drop("stay_id")
        return _blank([*required, *optional], times, 0).with_columns(pl.Series(ROW, dtype=pl.Int64))

    def read(
        self,
        source: TableSource,
        required: Sequence[str],
        optional: Sequence[str] = (),
        times: Sequence[str] = (),
        extra: Sequence[str] = (),
    ) -> Iterator[pl.DataFrame]:
        """The columns as text, or as times, and ``ROW``. An absent column is null, or if ``extra`` is left out."""
        with open_table(source, [*required, *optional], self.options) as table:
            self.used.extend(table.files)
            found = {name: table.require(name) for name in required}
            found |= {name: column for name in (*optional, *extra) if (column := table.find(name))}
            readers = {
                name: self._reader(table, name, column, name in times) for name, column in found.items()
            }
            absent = [name for name in optional if name not in found]
            if absent and (spare := [column for column in table.columns if column not in found.values()]):
                self.doubts.append(
                    Message(
                        "records.columns_not_read",
                        "{file}: not read: {spare}.",
                        "Rename any that is one of {absent}.",
                        file=Path(table.name).name,
                        spare=listed(spare, 8),
                        absent=listed(absent),
                    )
                )
            # Not Table.batches, which refuses a table with no rows: a source may well have one.
            for batch in self.span.among(filter(len, table.grid.read(list(found.values())))):
                columns = [read(batch).alias(name) for name, read in readers.items()]
                yield pl.DataFrame(
                    [*columns, *_blank(absent, times, batch.height), batch[ROW].cast(pl.Int64)]
                )

    def _reader(
        self, table: SourceTable, name: str, column: str, is_time: bool
    ) -> Callable[[pl.DataFrame], pl.Series]:
        if is_time:
            return TimeReader(
                table, column, self.clock, of_death=name.startswith(("died", "dod", "death"))
            ).read
        if name in _RESULT_COLUMNS:
            mark = cache(lambda: decimal_mark(table, column))
            return lambda batch: _results(table, name, batch[column], mark)
        if name == "surgeon":
            is_name = cache(lambda: _na_is_a_name(table, column))
            return lambda batch: _surgeons(_text(table, name, batch[column]), is_name)
        if name.endswith(("_id", "code")):
            return lambda batch: _keys(table, name, batch, column)
        return lambda batch: _text(table, name, batch[column])


def _keys(table: SourceTable, name: str, batch: pl.DataFrame, column: str) -> pl.Series:
    """Identifiers or codes."""
    texts = _text(table, name, batch[column])
    if not batch[column].dtype.is_integer():
        refuse_scientific(texts, lambda position: table.place(column, batch, position))
    return texts


def _surgeons(texts: pl.Series, na_is_a_name: Callable[[], bool]) -> pl.Series:
    return texts.replace("NA", None) if (texts == "NA").any() and not na_is_a_name() else texts


def _na_is_a_name(table: SourceTable, column: str) -> bool:
    batches = (_text(table, "surgeon", batch[column]).unique() for batch in table.batches([column]))
    return "NA" in names_among(
        table, "surgeon", Entry(column=column), pl.concat(batches).drop_nulls().unique()
    )


def _results(table: SourceTable, name: str, cells: pl.Series, mark: Callable[[], DecimalMark]) -> pl.Series:
    """Numbers, or text in which 1,200 and 1.200 are written so as to have one reading."""
    if cells.dtype.is_numeric():
        return cells
    texts = _text(table, name, cells)
    doubtful = texts.str.contains(TWO_READINGS).fill_null(value=False)
    if table.grid.separator in (None, ",") and table.options.get("decimal") != ",":
        doubtful &= texts.str.contains(",", literal=True).fill_null(value=False)
    if not doubtful.any():
        return texts
    thousands = "." if mark() == "," else ","
    return (
        texts.str.replace(thousands, "", literal=True)
        .str.replace(",", ".", literal=True)
        .zip_with(doubtful, texts)
    )


def _blank(names: Sequence[str], times: Sequence[str], rows: int) -> pl.DataFrame:
    schema = {name: pl.Datetime("us") if name in times else pl.String() for name in names}
    return pl.DataFrame(schema=schema).clear(rows if names else 0)


def _text(table: SourceTable, name: str, cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        raise TableError(
            "records.nested_column",
            '{table}, column "{column}" holds {kind} values, not text or numbers.',
            table=table.name,
            column=cells.name,
            kind=str(cells.dtype),
        )
    if name in _CODE_COLUMNS and cells.dtype.is_numeric() and cells.count():
        raise TableError(
            "records.codes_as_numbers",
            '{table}, column "{column}" holds numbers, so its codes have lost their leading and trailing zeros: 042 is '
            "not 42.",
            "Export it as text.",
            table=table.name,
            column=cells.name,
        )
    texts = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    if not cells.dtype.is_numeric():
        # Readers join and fall back on these before the rows are cleaned.
        is_padded = texts.str.starts_with(" ").any() or texts.str.ends_with(" ").any()
        texts = without_blanks(texts.str.strip_chars() if is_padded else texts, blanks_in(name))
    if "code" in name or name in _RESULT_COLUMNS or not texts.str.ends_with(".0").any():
        return texts
    # A column of whole numbers with gaps is often saved as 12.0, which must still match a 12 elsewhere.
    return texts.str.replace(r"^(\d+)\.0$", "$1")


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """The source itself or, for a ZIP archive, a temporary folder of its contents."""
    if not source.exists():
        raise TableError(
            "records.no_source", "Cannot read {source}: there is no such file or folder.", source=source
        )
    if source.is_dir() or source.suffix.lower() != ".zip":
        yield source
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            check_inflation(source, source.stat().st_size, unpacked_size(source))
            with zipfile.ZipFile(source) as packed:
                packed.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, OSError, RuntimeError, EOFError) as error:
            raise TableError(
                "records.cannot_unpack", "Cannot unpack {source}: {cause}.", source=source, cause=str(error)
            ) from error
        inside = [path for path in Path(folder).iterdir() if not path.name.startswith(_CLUTTER)]
        yield inside[0] if len(inside) == 1 and inside[0].is_dir() else Path(folder)


def files_in(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root]
    paths = (path for depth in range(1, _DEEPEST + 1) for path in root.glob("/".join("*" * depth)))
    return sorted(
        path
        for path in paths
        if not any(part.startswith(_CLUTTER) for part in path.relative_to(root).parts) and path.is_file()
    )
