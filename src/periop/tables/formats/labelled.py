"""Stata, SPSS and SAS files, with their value labels in place of the codes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from periop.errors import TableError
from periop.messages import Setting
from periop.tables.formats.grid import Grid, grid_of, missing_extra
from periop.vocabulary.parsing import as_text

LABELLED_FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


def read_labelled(path: Path, encoding: str | None) -> Grid:
    frame, about = _read(path, encoding)
    columns, labelled, levels = [], {}, {}
    for column in frame:
        if column.dtype == pl.Float64 and about.readstat_variable_types[column.name] == "float":
            # Stata's 12.95 has 32 bits, and would be 12.9499998 in 64.
            column = column.cast(pl.Float32)
        if labels := about.variable_value_labels.get(column.name):
            labelled[column.name] = {as_text(code): str(label) for code, label in labels.items()}
            texts = _texts(column, labels)
            levels[column.name] = list(dict.fromkeys(texts.values()))
            column = column.replace_strict(texts, default=None, return_dtype=pl.String)
        elif column.dtype.is_float() and (column == column.floor()).all() and (column.abs() < 2**53).all():
            column = column.cast(pl.Int64)
        columns.append(column)
    return replace(grid_of(pl.DataFrame(columns)), labels=labelled, levels=levels)


def _texts(column: pl.Series, labels: Mapping[Any, Any]) -> dict[Any, str]:
    """What each code in the column is shown as, in the order of the codes."""
    codes = column.drop_nulls().unique().sort()
    return {
        code: str(labels.get(code, as_text(shown)))
        for code, shown in zip(codes, codes.to_numpy(), strict=True)
    }


def _read(path: Path, encoding: str | None) -> tuple[pl.DataFrame, Any]:
    program, reader = LABELLED_FORMATS[path.suffix.lower()]
    try:
        import pyreadstat
    except ImportError as error:
        raise missing_extra(path, program.lower(), "pyreadstat") from error
    try:
        frame, about = getattr(pyreadstat, reader)(path, output_format="polars", encoding=encoding)
    except UnicodeError as error:
        raise TableError(
            "text.encoding",
            "{table} is damaged, or its text is not in the encoding that it declares.",
            "Name its encoding, as in {setting}.",
            table=str(path),
            setting=Setting("encoding", "cp1252"),
        ) from error
    # A column whose name is lost gives a TypeError.
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, TypeError) as error:
        raise TableError(
            "table.damaged",
            "{table} is damaged, or was not saved by {program} ({cause}).",
            table=str(path),
            program=program,
            cause=str(error),
        ) from error
    return frame, about
