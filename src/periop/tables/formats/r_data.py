"""R's .rds and .RData files."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from periop.errors import TableError, listed
from periop.messages import Setting
from periop.tables.formats.frames import is_pandas, read_pandas
from periop.tables.formats.grid import Grid, missing_extra
from periop.tables.formats.packed import check_unpacks_safely
from periop.tables.layout.sheets import named_sheet
from periop.tables.options import TableOptions
from periop.vocabulary.parsing import as_text

R_SUFFIXES = (".rds", ".rdata", ".rda")


def read_r(path: Path, options: TableOptions) -> Grid:
    """The file's data frame. If it has several, the option ``sheet`` names one."""
    found = _objects(path, options.get("encoding"))
    named = found.items() if isinstance(found, dict) else [(path.stem, found)]
    frames = {str(name): each for name, each in named if is_pandas(each)}
    if not frames:
        raise TableError("r.no_data_frame", "{table} holds no data frame.", table=str(path))
    choice = options.get("sheet")
    if choice is None and len(frames) > 1:
        raise TableError(
            "workbook.several_sheets",
            "{table} holds several data frames: {sheets}.",
            "Choose one with {setting}.",
            table=str(path),
            sheets=listed(frames),
            setting=Setting("sheet"),
        )
    name = named_sheet(str(path), list(frames), 1 if choice is None else choice)
    grid = read_pandas(frames[name])
    if len(frames) == 1:
        return grid
    how_read = replace(
        grid.how_read(), sheet=name, other_sheets=tuple(each for each in frames if each != name)
    )
    return replace(grid, how_read=lambda: how_read)


def _objects(path: Path, encoding: str | None) -> Any:
    try:
        import rdata
    except ImportError as error:
        raise missing_extra(path, "r", "rdata") from error
    check_unpacks_safely(path)
    classes: dict[Any, Any] = {**rdata.conversion.DEFAULT_CLASS_MAP, **_CLASSES}
    try:
        # It warns of each class that it passes over, such as a tibble's, on the way to one that it knows.
        with warnings.catch_warnings(action="ignore"):
            return rdata.read_rds(path, constructor_dict=classes, default_encoding=encoding or "utf-8")
    except Exception as error:
        # A damaged file makes its parser fail in many ways.
        raise TableError(
            "table.damaged",
            "{table} is damaged, or holds something other than plain data frames.",
            "In R, save the data frame alone with saveRDS().",
            table=str(path),
        ) from error


def _numbers(values: Any) -> Any:
    return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)


def _dates(days: Any, _: Mapping[str, Any]) -> Any:
    import pandas as pd

    return pd.to_datetime(np.floor(_numbers(days)), unit="D").array


def _times(seconds: Any, about: Mapping[str, Any]) -> Any:
    """As R would print them: in their own time zone, or else in this computer's."""
    import pandas as pd

    zone = str(about.get("tzone", [""])[0]) or "tzlocal()"
    return pd.to_datetime(_numbers(seconds), unit="s", utc=True).tz_convert(zone).tz_localize(None).array


def _durations(amounts: Any, about: Mapping[str, Any]) -> Any:
    """With their unit, so that an age of 500 weeks is not read as years."""
    unit = str(about["units"][0])
    return np.array(
        [None if np.isnan(each) else f"{as_text(each)} {unit}" for each in _numbers(amounts)], object
    )


def _long_integers(bits: Any, _: Mapping[str, Any]) -> Any:
    """bit64 keeps each one in the bits of a double, with the lowest for NA."""
    numbers = np.asarray(bits, dtype=float).view(np.int64)
    return np.array([None if each == np.iinfo(np.int64).min else str(each) for each in numbers], object)


_CLASSES: dict[Any, Any] = {
    "Date": _dates,
    "POSIXct": _times,
    "difftime": _durations,
    "integer64": _long_integers,
}
