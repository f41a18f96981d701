"""Stata and SPSS files, with their value labels in place of the codes."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from periop.errors import TableError
from periop.tables.formats.grid import Grid, grid_of
from periop.vocabulary.parsing import as_text


def read_labelled(path: Path, encoding: str | None) -> Grid:
    """Open a .dta, .sav or .zsav file."""
    extra = "stata" if path.suffix.lower() == ".dta" else "spss"
    try:
        import pyreadstat
    except ImportError as error:
        raise TableError(f"Reading {path} needs the {extra} extra: pip install pyreadstat") from error
    read = pyreadstat.read_dta if extra == "stata" else pyreadstat.read_sav
    try:
        frame, about = read(path, output_format="polars", encoding=encoding)
    except UnicodeError as error:
        raise TableError(
            f"{path} is damaged, or its text needs --encoding, as in --encoding cp1252."
        ) from error
    # A column whose name is lost gives a TypeError.
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, TypeError) as error:
        raise TableError(f"{path} is damaged or is not a Stata or SPSS file: {error}.") from error
    assert isinstance(frame, pl.DataFrame)
    columns, labelled = [], {}
    for column in frame:
        if column.dtype == pl.Float64 and about.readstat_variable_types[column.name] == "float":
            # Stata's 12.95 has 32 bits, and would be 12.9499998 in 64.
            column = column.cast(pl.Float32)
        if labels := about.variable_value_labels.get(column.name):
            labelled[column.name] = {as_text(code): str(label) for code, label in labels.items()}
            codes = column.drop_nulls().unique()
            texts = [
                str(labels.get(code, as_text(shown)))
                for code, shown in zip(codes, codes.to_numpy(), strict=True)
            ]
            column = column.replace_strict(codes, texts, default=None, return_dtype=pl.String)
        elif column.dtype.is_float() and (column == column.floor()).all() and (column.abs() < 2**53).all():
            column = column.cast(pl.Int64)
        columns.append(column)
    return replace(grid_of(pl.DataFrame(columns)), labels=labelled)
