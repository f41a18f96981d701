"""A column of dates of death, in which each cell is a date, says that there is none, or says neither."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray
from periop.cohort.calendar import EXCEL_1970, Calendar
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable, entry_for
from periop.vocabulary.spelling import value_key

DEATH_UNKNOWN = "date of death unknown or unreadable"
_EMPTY = frozenset({"", "null"})
# How R, pandas, SAS and Stata write an empty cell. A program that does so leaves no cell empty.
_WRITTEN_FOR_EMPTY = frozenset({"NA", "<NA>", "NaN", "nan", "NaT", "."})
_FEWEST_STAND_INS = 5
_ALIVE_ADVICE = (
    'If a value stands for "alive", list it as   missing = ["{value}"]   under [{column}] in a mapping file '
    "({mapping})."
)


class DatesOfDeath(NamedTuple):
    day: FloatArray
    """NaN for a patient who is alive, and also where it is ``unknown``."""
    unknown: BoolArray
    """Something other than a date is written, such as "unknown" or "#REF!". The patient may well have died."""


def says_alive(cells: pl.Series, stand_ins: Iterable[str] = ()) -> BoolArray:
    """The cells that record no death: those that are empty or NULL, or that the user lists as ``stand_ins``."""
    if cells.dtype.is_temporal() or cells.dtype.is_numeric():
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null().to_numpy()
    values, codes = distinct(cells.cast(pl.String))
    texts = [(text or "").strip() for text in values]
    meant = _EMPTY | set(map(value_key, stand_ins))
    markers = _WRITTEN_FOR_EMPTY.intersection(texts)
    if len(markers) == 1 and not any(text.casefold() in _EMPTY for text in texts):
        meant |= set(map(value_key, markers))
    return np.array([value_key(text) in meant for text in texts], dtype=bool)[codes]


def read_deaths(
    data: LoadedTable, name: str, calendar: Calendar, operated: FloatArray | None = None
) -> DatesOfDeath:
    """Days of death. A stand-in for "alive" would leave out every survivor, so it is refused."""
    day, cells = calendar.read(data, name), data.cells(name)
    if not calendar.dated and (day >= EXCEL_1970).any():
        raise TableError(
            "deaths.dates_and_day_numbers",
            '"{column}" holds dates, but the operations have day numbers. Write both one way.',
            column=name,
        )
    if operated is not None and (early := day < operated).sum() > max(2, (~np.isnan(day)).sum() / 4):
        position = int(np.argmax(early))
        raise TableError(
            "deaths.before_operations",
            "{place}: {value} is before the operation, as are {more:,} more. The column must give the day of "
            "death, not the days until it.",
            _ALIVE_ADVICE,
            place=data.place(name, position),
            value=cells[position],
            more=int(early.sum()) - 1,
            column=name,
            mapping=Setting("mapping"),
        )
    stand_ins = entry_for(data.table, name).missing
    # A date or a number that was not taken as one is among the mapping's stand-ins, however it is written.
    listed = cells.cast(pl.String).str.contains(r"^[^#]*[0-9]").fill_null(value=False).to_numpy()
    alive = np.isnan(day) & (says_alive(cells, stand_ins) | (listed & bool(stand_ins)))
    unknown = np.isnan(day) & ~alive
    if unknown.any():
        value, count = cells.filter(unknown).cast(pl.String).value_counts(sort=True).row(0)
        if count >= _FEWEST_STAND_INS and count > alive.sum():
            raise TableError(
                "deaths.alive_or_unknown",
                '{table}, column "{column}": "{value}", in {rows:,} rows, could mean that the patient is alive or '
                "that nobody knows. Leave the cell empty for a patient who is alive.",
                _ALIVE_ADVICE,
                table=data.table.name,
                column=name,
                value=value,
                rows=count,
                mapping=Setting("mapping"),
            )
    return DatesOfDeath(day, unknown)
