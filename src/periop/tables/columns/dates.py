"""Dates as people and spreadsheets write them. Day-first or month-first is settled for a whole column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray
from periop.errors import TableError
from periop.tables.columns.distinct import distinct
from periop.tables.options import DateOrder
from periop.tables.table import Table
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import quoted
from periop.vocabulary.spelling import is_missing

DateArray = NDArray[np.datetime64]

_TIME = r"(?:,? +|t|:)\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)? ?(?:z|utc|gmt|bst|[+-]\d\d(?::?\d\d)?)?$"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|ust|tember|ober|ember|e|y|t)?"
_CLEAR_FORMS = (
    (r"^\d{4} \d\d? \d\d?$", "%Y %m %d"),
    (r"^(?:18|19|20|21)\d{6}$", "%Y%m%d"),
    (r"^\d{4} [a-z]{3} \d\d?$", "%Y %b %d"),
    (r"^\d\d? [a-z]{3} \d{4}$", "%d %b %Y"),
    (r"^\d\d? [a-z]{3} \d\d$", "%d %b %y"),
    (r"^[a-z]{3} \d\d? \d{4}$", "%b %d %Y"),
    (r"^[a-z]{3} \d\d? \d\d$", "%b %d %y"),
)
_ORDERED_FORMS = {
    order: ((r"^\d\d? \d\d? \d{4}$", f"{start} %Y"), (r"^\d\d? \d\d? \d\d$", f"{start} %y"))
    for order, start in (("dmy", "%d %m"), ("mdy", "%m %d"))
}
_SHORT_YEAR = r"^(?:\d\d?|[a-z]{3}) \S+ \d\d$"
_EXCEL_EPOCH = date(1899, 12, 30)
# A smaller number is more likely a year or a count than a date before 1906, and 030545 is a date without its slashes.
_EXCEL_SERIALS = (2200, 73_050)
_FEW_BIRTHS = 5


@dataclass(frozen=True)
class Dates:
    """A day per row; NaT where it is missing or has a problem. Any time of day is dropped."""

    days: DateArray
    short_year: BoolArray
    """The year had two digits, so its century is a convention: 1970 to 2069."""
    problems: Notes


class DateReader:
    """Reads one column of a table, batch by batch."""

    def __init__(self, table: Table, column: str, missing: Sequence[str] = ()) -> None:
        """``missing`` are further spellings of "unknown", such as 1900-01-01."""
        self._missing = pl.Series([text.strip().lower() for text in missing], dtype=pl.String)
        self._table = table
        self._column = column
        self._serials_checked = False
        self._order: DateOrder | None = table.options.get("date_order")

    def read(self, batch: pl.DataFrame) -> Dates:
        dates = self._read(batch[self._column])
        if self._missing.is_empty():
            return dates
        placeholders = _parsed(_fields(self._missing), (*_CLEAR_FORMS, *_ORDERED_FORMS[self._order or "dmy"]))
        written = batch[self._column].cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
        known = ~(
            np.isin(dates.days, placeholders.to_numpy()) | written.is_in(self._missing.to_list()).to_numpy()
        )
        return Dates(
            np.where(known, dates.days, np.datetime64("NaT")),
            dates.short_year & known,
            dates.problems.only(known),
        )

    def _read(self, cells: pl.Series) -> Dates:
        if cells.dtype in (pl.Date, pl.Datetime):
            return Dates(cells.dt.date().to_numpy(), np.zeros(len(cells), dtype=bool), Notes.none(len(cells)))
        written, codes = _distinct_days(cells)
        fields = _fields(written)
        if self._order is None and fields.str.contains(r"^\d\d? \d\d? \d+$").any():
            self._order = self._column_order()
        serials = _serials(written)
        if serials.count() and not self._serials_checked:
            self._refuse_bare_digits()
        days = _parsed(fields, (*_CLEAR_FORMS, *_ORDERED_FORMS[self._order or "dmy"])).fill_null(serials)
        problems = [
            "" if day is not None or is_missing(text or "") else f"{quoted(text)} is not a date"
            for text, day in zip(written, days, strict=True)
        ]
        short_year = fields.str.contains(_SHORT_YEAR).fill_null(value=False).to_numpy()
        return Dates(days.to_numpy()[codes], short_year[codes], Notes.of(problems).take(codes))

    def _refuse_bare_digits(self) -> None:
        """Make sure that a number such as 30545 is a spreadsheet's day number, and not 03/05/45 less its zero."""
        self._serials_checked = True
        batches = self._table.batches([self._column])
        written = pl.concat(_distinct_days(batch[self._column])[0] for batch in batches).unique().sort()
        numbers = written.filter(
            written.str.contains(r"^\d{5,6}(?:\.0)?$") & ~written.is_in(self._missing.implode())
        )
        digits = numbers.str.strip_suffix(".0")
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
                f'{self._table.name}, column "{self._column}": {quoted(doubtful[0])} may be a date without its '
                "slashes, so the column's numbers cannot be taken for a spreadsheet's day numbers. Write the dates "
                "like 2024-03-31, or format the cells as dates."
            )

    def _column_order(self) -> DateOrder:
        only: dict[str, str] = {}
        for batch in self._table.batches([self._column]):
            written, codes = _distinct_days(batch[self._column])
            dmy, mdy = (_parsed(_fields(written), forms) for forms in _ORDERED_FORMS.values())
            kinds = {
                "dmy": dmy.is_not_null() & mdy.is_null(),
                "mdy": mdy.is_not_null() & dmy.is_null(),
                "": dmy != mdy,
            }
            for kind, found in kinds.items():
                if found.any() and kind not in only:
                    first = int(np.flatnonzero(codes == found.arg_true()[0])[0])
                    only[kind] = (
                        f"{self._table.place(self._column, batch, first)}: {quoted(batch[self._column][first])}"
                    )
        doubtful = only.pop("", None)
        if len(only) == 2:
            raise TableError(
                f"{only['dmy']} is day-first, but {only['mdy']} is month-first. Write them one way."
            )
        if doubtful and not only:
            raise TableError(
                f"{doubtful} could be day-first or month-first. Say which with --date-order dmy or mdy."
            )
        return "mdy" if "mdy" in only else "dmy"


def _distinct_days(cells: pl.Series) -> tuple[pl.Series, NDArray[np.intp]]:
    values, codes = distinct(cells)
    days, day_codes = distinct(values.str.strip_chars().str.to_lowercase().str.replace(_TIME, ""))
    return days, day_codes[codes]


def _fields(written: pl.Series) -> pl.Series:
    """Day, month and year alone: "friday, 1st march 2024" becomes "1 mar 2024"."""
    return (
        written.str.replace(_WEEKDAY, "")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1")
        .str.replace(_MONTH, " $1 ")
        .str.replace_all(r"[\s,./'-]+", " ")
        .str.strip_chars()
    )


def _parsed(fields: pl.Series, forms: tuple[tuple[str, str], ...]) -> pl.Series:
    text = pl.lit(fields)
    readings = (
        pl.when(text.str.contains(shape)).then(text.str.to_date(form, strict=False)) for shape, form in forms
    )
    return pl.select(pl.coalesce(readings)).to_series()


def _serials(written: pl.Series) -> pl.Series:
    serial = pl.lit(written.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
    days = (
        pl.when(serial.is_between(*_EXCEL_SERIALS), ~pl.lit(written).str.starts_with("0"))
        .then(serial.floor())
        .cast(pl.Int32)
    )
    return pl.select((days + (_EXCEL_EPOCH - date(1970, 1, 1)).days).cast(pl.Date)).to_series()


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
