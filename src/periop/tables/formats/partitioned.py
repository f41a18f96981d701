"""A table kept as a folder of Parquet files, perhaps under Hive's ``column=value`` folders."""

import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from periop.errors import TableError, counted, listed, warn
from periop.tables.formats.frames import read_lazy, unreadable
from periop.tables.formats.grid import Grid
from periop.tables.layout.header import ROW
from periop.vocabulary.documents import cannot_read
from periop.vocabulary.responses import quoted
from periop.vocabulary.spelling import is_missing, value_key

_SUFFIXES = (".parquet", ".pq")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}
_TAIL_BYTES = 65_536


def parquet_files(folder: Path) -> list[Path]:
    """In order, and relative to the folder. Names that start with . or _ are a writer's own, and are passed over."""
    try:
        names = sorted(path.relative_to(folder) for path in _files_under(folder))
    except OSError as error:
        raise cannot_read(error.filename, error, TableError) from error
    files = [name for name in names if name.suffix.lower() in _SUFFIXES]
    if not files:
        raise TableError(
            "partitions.none", "{folder} is a folder, but holds no .parquet files.", folder=folder
        )
    seen: dict[object, Path] = {}
    for file in files:
        first = seen.setdefault(((folder / file).resolve(), *_partition_values(file).items()), file)
        if first != file:
            raise TableError(
                "partitions.repeated_file",
                "Through a link, {folder} is the same file as {folder2}, so its rows would be repeated.",
                folder=folder / file,
                folder2=folder / first,
            )
    if others := [name for name in names if name.suffix.lower() not in _SUFFIXES]:
        warn(
            "partitions.files_left_out",
            "{folder}, {count} left out, as not named .parquet: {files}.",
            folder=str(folder),
            count=counted(len(others), "file"),
            files=listed(others, 5),
        )
    return files


def read_folder(folder: Path) -> Grid:
    """The files as one table. They must have the same columns, since a cell that is not there is not an empty one."""
    parts: dict[Path, pl.LazyFrame] = {}
    schemas: dict[Path, pl.Schema] = {}
    for file in parquet_files(folder):
        rows, values = pl.scan_parquet((folder / file).absolute(), glob=False), _partition_values(file)
        try:
            own = rows.collect_schema()
            for name in values.keys() & own.keys():
                check_partition_columns(
                    str(folder / file), file, rows.select(pl.nth(own.names().index(name)).unique()).collect()
                )
            parts[file] = rows.with_columns(
                pl.lit(value, pl.String).alias(name) for name, value in values.items() if name not in own
            )
            schemas[file] = parts[file].collect_schema()
        except pl.exceptions.PolarsError as error:
            raise unreadable(str(folder / file), error) from error
    types = _shared_types(folder, schemas)
    alike = (
        rows.select(pl.nth(schemas[file].names().index(name)).cast(kind) for name, kind in types.items())
        for file, rows in parts.items()
    )
    return read_lazy(pl.concat(alike), str(folder))


def _shared_types(folder: Path, schemas: dict[Path, pl.Schema]) -> dict[str, pl.DataType]:
    """A column whose type differs between files is read as text, which loses nothing."""
    types: dict[str, pl.DataType] = {}
    for name in dict.fromkeys(name for schema in schemas.values() for name in schema):
        if lacking := [file for file, schema in schemas.items() if name not in schema]:
            raise TableError(
                "partitions.columns_differ",
                '{file} has no column "{column}", which other files in its folder have.',
                "Give every file the same columns, with empty cells where nothing was recorded.",
                file=folder / lacking[0],
                column=name,
            )
        kind, *others = {schema[name] for schema in schemas.values()} - {pl.Null()} or {pl.Null()}
        types[name] = pl.String() if others else kind
    return types


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:
        raise TableError(
            "partitions.circular_link",
            "{folder} is a link to a folder that it is in, so its rows would be repeated.",
            folder=folder,
        )
    for path in folder.iterdir():
        if kind := "an Iceberg" if path.name.endswith(".metadata.json") else _TABLE_LOGS.get(path.name):
            raise TableError(
                "partitions.table_format",
                "{path} belongs to {kind} table, whose files may still hold rows that were deleted. Export the "
                "table as plain Parquet first.",
                path=path,
                kind=kind,
            )
        if not path.name.startswith((".", "_")) or (path.is_dir() and "=" in path.name):
            yield from _files_under(path, (*above, folder.resolve())) if path.is_dir() else [path]


def _partition_values(file: Path) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in file.parent.parts if "=" in name)
    return {name: None if value == _HIVE_NULL else value for name, value in pairs}


def with_partition_columns(grid: Grid, file: Path) -> Grid:
    """With the columns that the folders in ``file``, a relative path, name and that the file itself lacks."""
    values = {name: value for name, value in _partition_values(file).items() if name not in grid.columns}

    def read(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        added = [pl.lit(values[name], pl.String).alias(name) for name in names if name in values]
        for batch in grid.read([name for name in names if name not in values]):
            yield batch.with_columns(added)[[*names, ROW]]

    return replace(grid, columns=[*grid.columns, *values], read=read) if values else grid


def check_partition_columns(table: str, file: Path, batch: pl.DataFrame) -> None:
    """Refuse a cell that its folder's name contradicts, since other programs show the name in its place."""

    def key(text: str | None) -> str:
        return "" if text is None or is_missing(text) else value_key(text)

    for name, value in _partition_values(file).items():
        # Writers spell times in many ways, and a month's folder may be named after a column of days.
        if name in batch and not batch[name].dtype.is_temporal():
            for cell in batch[name].unique(maintain_order=True).cast(pl.String):
                if key(cell) != key(value):
                    raise TableError(
                        "partitions.contradicted",
                        '{table}, column "{name}": {value} differs from the {named} in its folder\'s name.',
                        "Correct the column, or rename the folder.",
                        table=table,
                        name=name,
                        value=quoted(cell or ""),
                        named=quoted(value or ""),
                    )


def file_stamp(path: Path) -> tuple[int, int]:
    """Tells one Parquet file from another of the same name: its size, and a checksum of its end."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _TAIL_BYTES, 0))
            return size, zlib.crc32(file.read())
    except OSError as error:
        raise cannot_read(path, error, TableError) from error
