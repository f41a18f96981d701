"""A column of dates. What one cell cannot show, such as day first or month first, is settled by the whole column."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.columns.cells import Recoder
from periop.tables.columns.date_text import (
    IN_EITHER_ORDER,
    SHORT_YEAR,
    clear_dates,
    distinct_days,
    fields_of,
    ordered_dates,
    serial_dates,
    without_time,
)
from periop.tables.columns.mapping import Entry
from periop.tables.options import DateOrder
from periop.tables.table import SourceTable
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import quoted
from periop.vocabulary.spelling import state_of
from periop.vocabulary.states import State, States

DateArray = NDArray[np.datetime64]

_FEW_BIRTHS = 5
# Four dates in ten have a day of 12 or less, so five such and none other are a 1 in 100 chance.
_FEWEST_TO_LOOK_SWAPPED = 5
_TYPED = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
"""A workbook's real date, in a column that also holds text."""


@dataclass(frozen=True)
class Dates:
    """A day per row, without any time of day. It is NaT where there is none, and ``states`` says why."""

    days: DateArray
    states: States
    short_year: BoolArray
    """The year had two digits, so its century is a convention: 1970 to 2069."""
    problems: Notes
    """For the unreadable cells that hold something which the user can explain or put right."""


def without_stand_ins(days: DateArray) -> DateArray:
    """NaT for the ends of a database's calendar, which it writes where it has no date.

    Shifted dates, as in MIMIC, run to the 23rd century.
    """
    is_real = (days > np.datetime64("1900-01-01")) & (days < np.datetime64("2999-01-01"))
    return np.where(is_real, days, np.datetime64("NaT", "D"))


class DateReader:
    """Reads one column of a table, batch by batch."""

    def __init__(self, table: SourceTable, column: str, entry: Entry | None = None) -> None:
        """Without an ``entry``, the column takes any section of the mapping that is named after it."""
        self._table, self._column = table, column
        self._entry = entry or table.mapping.get(column) or Entry()
        self._recode = Recoder(self._entry)
        self._serials_checked = False

    def read(self, batch: pl.DataFrame) -> Dates:
        cells = batch[self._column]
        if cells.dtype in (pl.Date, pl.Datetime) and not (self._recode or self._entry.swapped):
            empty = States(cells.is_null().to_numpy() * np.int8(State.ABSENT))
            return Dates(
                cells.dt.date().to_numpy(), empty, np.zeros(len(cells), bool), Notes.none(len(cells))
            )
        written, codes = distinct_days(cells)
        written = self._recoded(written)
        fields = fields_of(written)
        days = self._whole_dates(written, fields)
        if days.count() and self._entry.swapped:
            days = _swapped(days)
        if fields.str.contains(IN_EITHER_ORDER).any():
            days = days.fill_null(ordered_dates(fields, self._order))
        states, problems = np.zeros(len(days), dtype=np.int8), [""] * len(days)
        for position in days.is_null().arg_true():
            states[position] = state_of(text := written[position] or "")
            if states[position] == State.VALUE:
                states[position], problems[position] = State.UNREADABLE, f"{quoted(text)} is not a date"
        short_year = (fields.str.contains(SHORT_YEAR) & days.is_not_null()).to_numpy()
        return Dates(
            days.to_numpy()[codes], States(states[codes]), short_year[codes], Notes.of(problems).take(codes)
        )

    def _recoded(self, written: pl.Series) -> pl.Series:
        """With the mapping applied. A placeholder such as 1900-01-01 is found however the column writes it."""
        if not self._recode:
            return written
        named = without_time(pl.Series([*self._entry.values, *self._entry.missing], dtype=pl.String))
        meant = [*self._entry.values.values(), *["unknown"] * len(self._entry.missing)]
        by_day = {day: text for day, text in zip(self._any_dates(named), meant, strict=True) if day}
        by_text = dict(zip(named, meant, strict=True))
        texts = [
            by_day.get(day, by_text.get(text, self._recode(text)))
            for text, day in zip(written, self._any_dates(written), strict=True)
        ]
        return without_time(pl.Series(texts, dtype=pl.String))

    def _any_dates(self, written: pl.Series) -> pl.Series:
        fields, order = fields_of(written), self._table.options.get("date_order")
        days = _converted(written, fields, self._table)
        dmy, mdy = ordered_dates(fields, order or "dmy"), ordered_dates(fields, order or "mdy")
        return days.fill_null(dmy.fill_null(mdy).set((dmy != mdy).fill_null(value=False), None))

    def _whole_dates(self, written: pl.Series, fields: pl.Series) -> pl.Series:
        """The dates that have one reading whatever the order."""
        system = self._table.grid.date_system
        serials = serial_dates(written, system or 1900)
        if serials.count() and system is None:
            raise TableError(
                "dates.unknown_system",
                '{table}, column "{column}" has plain day numbers, which may count from 1900 or from 1904.',
                "Format them as dates, or save the workbook as .xlsx.",
                table=self._table.name,
                column=self._column,
            )
        if serials.count() and not self._serials_checked:
            self._serials_checked = True
            self._refuse_bare_digits()
            self._table.assumed.add(
                "assumed.day_numbers",
                'Numbers in "{column}" are a spreadsheet\'s dates, counted from {system}.',
                column=self._column,
                system=system,
            )
        return clear_dates(fields).fill_null(serials)

    @cached_property
    def _written(self) -> pl.Series:
        """The whole column's different days, in order of appearance."""
        batches = self._table.batches([self._column])
        days = pl.concat(distinct_days(batch[self._column])[0] for batch in batches)
        return self._recoded(days.unique(maintain_order=True))

    def _first(self, among: pl.Series) -> tuple[str, str]:
        """The place and text of the first cell that is among these of ``_written``."""
        wanted = self._written.filter(among)[0]
        for batch in self._table.batches([self._column]):
            written, codes = distinct_days(batch[self._column])
            if len(found := (self._recoded(written) == wanted).arg_true()):
                row = int(np.argmax(codes == found[0]))
                return self._table.place(self._column, batch, row), quoted(str(batch[self._column][row]))
        raise AssertionError(wanted)

    def _refuse_bare_digits(self) -> None:
        """Make sure that a number such as 30545 is a spreadsheet's day number, and not 03/05/45 less its zero."""
        digits = self._written.filter(self._written.str.contains(r"^\d{5,6}(?:\.0)?$")).sort()
        digits = digits.str.strip_suffix(".0")
        fits = [
            digits.str.zfill(6).str.to_date(form, strict=False).is_not_null() for form in ("%d%m%y", "%m%d%y")
        ]
        is_long = digits.str.len_chars() == 6
        # Day numbers from 2009 to 2018 all fit month-first, but then they all start with a 4.
        is_birth = re.search("(?i)birth|born|dob", self._column) is not None and 0 < len(digits) < _FEW_BIRTHS
        could_all_be = any(each.all() for each in fits) and (is_birth or digits.str.head(1).n_unique() > 1)
        doubtful = digits if could_all_be else digits.filter(is_long & (fits[0] | fits[1]))
        if len(doubtful):
            raise TableError(
                "dates.bare_digits",
                '{table}, column "{column}": {value} may be a date without its slashes, so the column\'s numbers '
                "cannot be taken for a spreadsheet's day numbers.",
                "Write the dates like 2024-03-31, or format the cells as dates.",
                table=self._table.name,
                column=self._column,
                value=quoted(doubtful[0]),
            )

    @cached_property
    def _order(self) -> DateOrder:
        fields = fields_of(self._written)
        dmy, mdy = ordered_dates(fields, "dmy"), ordered_dates(fields, "mdy")
        doubtful = (dmy != mdy).fill_null(value=False)
        if self._entry.swapped is None and not doubtful.any() and dmy.fill_null(mdy).count():
            self._refuse_half_swapped(fields)
        order = self._table.options.get("date_order") or self._evident_order(dmy, mdy, doubtful)
        self._table.assumed.add(
            "assumed.date_order",
            'Dates in "{column}" are {first} first.',
            column=self._column,
            first="day" if order == "dmy" else "month",
        )
        return order

    def _evident_order(self, dmy: pl.Series, mdy: pl.Series, doubtful: pl.Series) -> DateOrder:
        if (short := _may_start_with_year(fields_of(self._written))).any():
            place, value = self._first(short)
            raise TableError(
                "dates.year_first",
                "{place}: {value} may start with its year, as the column's first numbers vary far less than its last.",
                "If so, write years with four digits.",
                "If not, say which comes first with {orders}.",
                place=place,
                value=value,
                orders=[Setting("date_order", "dmy"), Setting("date_order", "mdy")],
            )
        day_first, month_first = dmy.is_not_null() & mdy.is_null(), mdy.is_not_null() & dmy.is_null()
        if day_first.any() and month_first.any():
            (place, value), (other_place, other) = self._first(day_first), self._first(month_first)
            raise TableError(
                "dates.mixed_order",
                "{place}: {value} is day-first, but {other_place}: {other} is month-first.",
                "Write them one way.",
                place=place,
                value=value,
                other_place=other_place,
                other=other,
            )
        if (unsettled := _unsettled(self._written, doubtful, day_first | month_first)).any():
            place, value = self._first(unsettled)
            raise TableError(
                "dates.ambiguous_order",
                "{place}: {value} could be day-first or month-first.",
                "Say which with {orders}.",
                place=place,
                value=value,
                orders=[Setting("date_order", "dmy"), Setting("date_order", "mdy")],
            )
        return "mdy" if month_first.any() else "dmy"

    def _refuse_half_swapped(self, fields: pl.Series) -> None:
        """A spreadsheet set for the other order makes dates of the texts that it can, wrongly, and leaves the rest."""
        days = _converted(self._written, fields, self._table)
        changed = (days != _swapped(days)).fill_null(value=False)
        if not changed.any() or (days.dt.day() > 12).any():
            return
        cells = (batch[self._column].cast(pl.String) for batch in self._table.batches([self._column]))
        if changed.sum() >= _FEWEST_TO_LOOK_SWAPPED or any(each.str.contains(_TYPED).any() for each in cells):
            place, value = self._first(changed)
            raise TableError(
                "dates.half_swapped",
                "{place}: {value} may have its day and month swapped. The column's dates are text wherever the day is "
                "above 12, which is what a spreadsheet set for another country leaves.",
                "Export the column again, or under [{column}] in a mapping file ({mapping}) write swapped = true to "
                "swap them back, or swapped = false if they are right.",
                place=place,
                value=value,
                column=self._column,
                mapping=Setting("mapping"),
            )


def _converted(written: pl.Series, fields: pl.Series, table: SourceTable) -> pl.Series:
    """The cells that a spreadsheet may have made into dates."""
    return clear_dates(fields).fill_null(serial_dates(written, table.grid.date_system or 1900))


def _unsettled(written: pl.Series, doubtful: pl.Series, settled: pl.Series) -> pl.Series:
    """The doubtful dates that no other settles. A style with several, and no day above 12, may have its own order."""
    if not settled.any():
        return doubtful
    style = written.str.replace_all(r"\b\d\d?\b", "9").str.replace(r"\d{4}", "9999")
    dates = pl.DataFrame({"style": style, "doubtful": doubtful, "settled": settled})
    is_apart = (pl.col("doubtful").sum() >= _FEWEST_TO_LOOK_SWAPPED) & ~pl.col("settled").any()
    return dates.select(pl.col("doubtful") & is_apart.over("style")).to_series()


def _may_start_with_year(fields: pl.Series) -> pl.Series:
    """The dates like 24-03-15, if all could be year-first and would then span under half as many years."""
    short = fields.str.contains(r"^\d\d \d\d \d\d$").fill_null(value=False)
    days = fields.filter(short).str.to_date("%y %m %d", strict=False)
    if len(days) < _FEWEST_TO_LOOK_SWAPPED or days.has_nulls():
        return short & False
    years, last = days.dt.year().to_numpy(), days.dt.day().to_numpy()
    return short & bool(years.min() > 2001 and np.ptp(last) > max(2 * np.ptp(years), 15))


def _swapped(days: pl.Series) -> pl.Series:
    day = pl.lit(days).dt
    other = pl.date(day.year(), day.day().clip(1, 12), day.month())
    return pl.select(pl.when(day.day() <= 12).then(other).otherwise(pl.lit(days))).to_series()


def years_between(born: DateArray, on: DateArray) -> FloatArray:
    """Age in years, whose whole part is the number of birthdays. One on 29 February falls on 1 March."""
    month = born.astype("datetime64[M]")

    def birthday(age: NDArray[np.int64]) -> DateArray:
        return np.asarray(
            (month + (12 * age).astype("timedelta64[M]")).astype("datetime64[D]") + (born - month)
        )

    known = ~np.isnat(born) & ~np.isnat(on)
    age = np.where(known, (on.astype("datetime64[Y]") - born.astype("datetime64[Y]")).astype(np.int64), 0)
    age -= birthday(age) > on
    last = birthday(age)
    return np.asarray(age + (on - last) / (birthday(age + 1) - last), dtype=np.float64)
