"""A column of dates of death, in which each cell is a date, says that there is none, or says neither."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray
from periop.cohort.calendar import Calendar, tomorrow
from periop.errors import TableError, counted
from periop.messages import Setting
from periop.tables.columns.date_text import SERIAL_1970
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable
from periop.tables.layout.header import ROW, unnamed
from periop.tables.layout.shapes import Shape, shape_of
from periop.tables.options import odd_rows
from periop.tables.table import WORKBOOK_SUFFIXES, SourceTable
from periop.vocabulary.spelling import is_missing, state_of, value_key
from periop.vocabulary.states import WRITTEN_NULLS, State

DEATH_UNKNOWN = "date of death unknown or unreadable"
_FEWEST_STAND_INS = 5
_BEYOND_ANY_FOLLOW_UP = 20 * 365
_SAYS_DIED = r"(?i)\b(?:died|dead|death|deceased|rip|dod)\b|†"
_OF_TIME = re.compile(r"(?i)date|day|time|when|seen|last|disch|admi|follow|born|birth|dob|_dt|note|comment")
_MOST_SPELLINGS = 2000
_ALIVE_ADVICE = (
    'If it stands for "alive", write   values = {{ "{value}" = "" }}   under [{column}] in a mapping file '
    "({mapping})."
)


class DatesOfDeath(NamedTuple):
    day: FloatArray
    """NaN for a patient who is alive, and also where it is ``unknown``."""
    unknown: BoolArray
    """Something other than a date is written, such as "unknown" or "#REF!". The patient may well have died."""


def says_alive(cells: pl.Series) -> BoolArray:
    """The cells that record no death: those that are empty or NULL, or the one mark that a program wrote for that."""
    if cells.dtype.is_temporal() or cells.dtype.is_numeric():
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null().to_numpy()
    values, codes = distinct(cells.cast(pl.String))
    texts = [(text or "").strip() for text in values]
    alive = np.array([state_of(text) is State.ABSENT for text in texts], dtype=bool)
    if not alive[codes].any() and len(marks := WRITTEN_NULLS.intersection(texts)) == 1:
        alive = np.isin(texts, list(marks))
    return alive[codes]


def refuse_displaced_deaths(table: SourceTable, column: str | None) -> None:
    """An empty date of death means alive, so refuse one that has slipped into the next column, or the margin.

    The table must be open. Only its first batch is looked at.
    """
    is_typed = table.is_text or (table.path and table.path.suffix.lower() in WORKBOOK_SUFFIXES)
    if column is None or not is_typed or table.options.get("totals") == "keep":
        return
    names = list(table.columns)
    at = names.index(column)
    margins = [name for name in names if name.rstrip("0123456789") == unnamed(1)[:-1] and name != column]
    beside = [name for name in names[max(at - 1, 0) : at + 2] if name != column and not _OF_TIME.search(name)]
    if not (others := list(dict.fromkeys(margins + beside))):
        return
    batch = next(table.batches([column, *others]))
    alive = pl.Series(says_alive(batch[column]))
    for name in others:
        cells = batch[name].cast(pl.String).str.strip_chars()
        marked = cells.filter(cells.str.contains(r"\w[-/. ]\w+[-/., ]+\d")).unique(maintain_order=True)
        dates = [text for text in marked.head(_MOST_SPELLINGS) if shape_of(text) is Shape.DATE]
        astray = cells.is_in(dates).fill_null(value=False)
        # A column of dates in its own right has them for those who died too, or holds little else.
        is_own = (astray & ~alive).any() or (name not in margins and 2 * astray.sum() >= cells.count())
        astray &= not is_own and len(marked) <= _MOST_SPELLINGS
        if name in margins:
            astray |= cells.str.contains(_SAYS_DIED).fill_null(value=False)
        if (astray := astray & alive).any():
            position = int(astray.arg_true()[0])
            raise odd_rows(
                "deaths.displaced",
                '{place}: this may be a death, but "{column}" is empty, which means alive ({rows} in all). Move it '
                "there.",
                place=table.place(name, batch, position),
                row=batch[ROW][position],
                column=column,
                rows=counted(int(astray.sum()), "row"),
            )


def read_deaths(
    data: LoadedTable, name: str, calendar: Calendar, operated: FloatArray | None = None
) -> DatesOfDeath:
    """Days of death. A stand-in for "alive" would leave out every survivor, so it is refused."""
    data.table.refuse_merged(data.entry(name).column)
    if not calendar.dated and (data.kind(name) == "date" or (data.numbers(name) >= SERIAL_1970).any()):
        raise TableError(
            "deaths.dates_and_day_numbers",
            '"{column}" holds dates, but the operations have day numbers. Write both one way.',
            column=name,
        )
    day, cells = calendar.read(data, name), data.cells(name)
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
    alive = np.isnan(day) & (data.states(name).absent | says_alive(cells))
    if calendar.dated and operated is not None:
        # A date such as 9999-12-31 means alive if that is how the column says so, and otherwise unknown.
        now = tomorrow()
        last = np.fmax.reduce(operated, initial=now)
        never = day > last + _BEYOND_ANY_FOLLOW_UP
        # A nearer one is mistyped, unless the table is made up and its operations are still to come too.
        ahead = never if last > now else day > now
        stand_ins = ahead if ahead.sum() >= _FEWEST_STAND_INS else never
        day = np.where(ahead, np.nan, day)
        alive |= stand_ins & (stand_ins.sum() > alive.sum())
    if not (unknown := np.isnan(day) & ~alive).any():
        return DatesOfDeath(day, unknown)
    written = cells.cast(pl.String).str.strip_chars().alias("value")
    value, count = written.filter(unknown).value_counts().sort("count", "value").row(-1)
    is_listed = value_key(value) in map(value_key, data.entry(name).missing) or not is_missing(value)
    if is_listed and count >= (~np.isnan(day)).sum() and count > alive.sum():
        # The mapping calls it missing, and it is too common to be an undated death.
        data.table.assumed.add(
            "assumed.alive", '"{value}" in "{column}" is taken to mean alive.', value=value, column=name
        )
        return DatesOfDeath(day, unknown & ~written.eq_missing(value).to_numpy())
    if count >= _FEWEST_STAND_INS and count > alive.sum():
        raise TableError(
            "deaths.alive_or_unknown",
            '{table}, column "{column}": "{value}", in {rows:,} rows, could mean that the patient is alive or that '
            "nobody knows. Leave the cell empty for a patient who is alive.",
            _ALIVE_ADVICE,
            table=data.table.name,
            column=name,
            value=value,
            rows=count,
            mapping=Setting("mapping"),
        )
    return DatesOfDeath(day, unknown)
