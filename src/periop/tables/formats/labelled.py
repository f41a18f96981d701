"""Stata, SPSS and SAS files, with their value labels in place of the codes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from periop.errors import TableError
from periop.messages import Setting
from periop.tables.formats.grid import Grid, grid_of, missing_extra
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import is_missing

LABELLED_FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_FEWEST_UNLABELLED = 3
_NO_ANSWER = re.compile(r"(?i)refus|declin|know|applic|missing|invalid|\bnot\b|\bno (?:answer|data|re)")


def read_labelled(path: Path, encoding: str | None) -> Grid:
    frame, about = _read(path, encoding)
    frame = frame.with_columns(_with_declared_unknowns(path, encoding, frame))
    columns, labelled, levels = [], {}, {}
    for column in frame:
        if column.dtype == pl.Float64 and about.readstat_variable_types[column.name] == "float":
            # Stata's 12.95 has 32 bits, and would be 12.9499998 in 64.
            column = column.cast(pl.Float32)
        if labels := about.variable_value_labels.get(column.name):
            on_scale = _on_scale(column, labels)
            # A mapping may name either a code or its label, whichever the cells hold.
            labelled[column.name] = dict(
                (str(label), as_text(code)) if code in on_scale else (as_text(code), str(label))
                for code, label in labels.items()
            )
            labels = {code: label for code, label in labels.items() if code not in on_scale}
        if labels:
            texts = _texts(column, labels)
            levels[column.name] = list(dict.fromkeys(texts.values()))
            column = column.replace_strict(texts, default=None, return_dtype=pl.String)
        elif column.dtype.is_float() and (column == column.floor()).all() and (column.abs() < 2**53).all():
            column = column.cast(pl.Int64)
        columns.append(column)
    return replace(grid_of(pl.DataFrame(columns)), labels=labelled, levels=levels)


def _with_declared_unknowns(path: Path, encoding: str | None, frame: pl.DataFrame) -> Iterator[pl.Series]:
    """The columns of dates or text that have both empty cells and codes declared missing, with "unknown" for those.

    An empty date of death means alive, and the library gives the two alike.
    """
    names = [each.name for each in frame if each.has_nulls() and not each.dtype.is_numeric()]
    if not names or path.suffix.lower() == ".xpt":
        return
    written, _ = _read(path, encoding, usecols=names, user_missing=True, disable_datetime_conversion=True)
    for name in names:
        is_empty = pl.Series([cell in (None, "") for cell in written[name]])
        if (declared := frame[name].is_null() & ~is_empty).any() and is_empty.any():
            yield frame[name].cast(pl.String).set(declared, "unknown")


def _on_scale(column: pl.Series, labels: Mapping[Any, Any]) -> set[Any]:
    """The labelled codes that are points on a scale, as 90 is for "ninety or older", and 999 for "refused" is not."""
    values = set(column.drop_nulls().unique()) if column.dtype.is_numeric() else set()
    plain = values - set(labels)
    if len(plain) < _FEWEST_UNLABELLED or len(plain) <= len(values - plain):
        return set()
    margin = 1 + (max(plain) - min(plain)) / 2
    return {
        code
        for code, label in labels.items()
        if not isinstance(code, str)
        and min(plain) - margin <= code <= max(plain) + margin
        and (code >= 0 or min(plain) < 0)
        and not (is_missing(str(label)) or _NO_ANSWER.search(str(label)))
    }


def _texts(column: pl.Series, labels: Mapping[Any, Any]) -> dict[Any, str]:
    """What each code in the column is shown as, in the order of the codes."""
    codes = column.drop_nulls().unique().sort()
    return {
        code: str(labels.get(code, as_text(shown)))
        for code, shown in zip(codes, codes.to_numpy(), strict=True)
    }


def _read(path: Path, encoding: str | None, **how: object) -> tuple[pl.DataFrame, Any]:
    program, reader = LABELLED_FORMATS[path.suffix.lower()]
    try:
        import pyreadstat
    except ImportError as error:
        raise missing_extra(path, program.lower(), "pyreadstat") from error
    try:
        frame, about = getattr(pyreadstat, reader)(path, output_format="polars", encoding=encoding, **how)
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
