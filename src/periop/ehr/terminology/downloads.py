"""Scanning the large terminology files that a hospital downloads."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from periop.errors import TableError, listed


@contextmanager
def scanning(path: Path, required: Sequence[str]) -> Iterator[pl.LazyFrame]:
    """Every column as text, under its name in lower case. Collect the query inside the block.

    Tab-separated files are unquoted, as RF2's and Athena's are: a quotation mark in a name is only a character.
    """
    try:
        if path.suffix.lower() == ".parquet":
            rows = pl.scan_parquet(path, glob=False)
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                header = file.readline(10_000)
            separator = max("\t,;|", key=lambda each: header.count(each.encode()))
            if path.suffix.lower() != ".gz":
                _refuse_cut_short(path, header, separator.encode())
            rows = pl.scan_csv(
                path,
                separator=separator,
                quote_char=None if separator == "\t" and b'"' not in header else '"',
                infer_schema=False,
                encoding="utf8-lossy",
                glob=False,
            )
        names = {name.strip().lower(): name for name in rows.collect_schema()}
        if absent := [name for name in required if name.lower() not in names]:
            raise TableError(
                "download.no_column",
                "{path} has no column {absent}.",
                "Give the file as it was downloaded.",
                path=path,
                absent=listed(absent),
            )
        yield rows.select(pl.col(written).cast(pl.String).alias(name) for name, written in names.items())
    except (OSError, EOFError, pl.exceptions.PolarsError) as error:
        why = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise TableError("download.unreadable", "Cannot read {path}: {why}.", path=path, why=why) from error


def _refuse_cut_short(path: Path, header: bytes, separator: bytes) -> None:
    """In part of a vocabulary, a disease has no ancestors and passes for a harmless one."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 10_000, 0))
        _, found, last = file.read().rpartition(b"\n")
    if found and last.strip(b"\r\0\x1a ") and last.count(separator) < header.count(separator):
        raise TableError(
            "download.cut_short",
            "{path} stops in the middle of a row.",
            "Download or unzip it again.",
            path=path,
        )


def identifier(column: str) -> pl.Expr:
    """SNOMED CT's and OMOP's identifiers have at most 18 digits, and take far less room as numbers."""
    return pl.col(column).str.strip_suffix(".0").cast(pl.Int64, strict=False)


def rows_for(table: pl.DataFrame, code: str) -> pl.DataFrame:
    """The rows with this identifier in the first column, by which the table is sorted."""
    if not (code.isascii() and code.isdigit() and len(code) <= 18):
        return table.clear()
    keys = table.to_series().to_numpy()
    return table[int(keys.searchsorted(int(code))) : int(keys.searchsorted(int(code), "right"))]
