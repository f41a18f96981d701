"""Time as whole days: dates counted from 1970, or a study's own day numbers."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.errors import InputError, TableError
from periop.tables.columns.dates import DateArray
from periop.tables.columns.loaded import LoadedTable
from periop.tables.options import TableOptions
from periop.tables.table import open_table

Day = str | int | float | date
"""A date or a day number, as a user gives it."""
Interval = Literal["month", "quarter", "year"]

MONTHS: dict[Interval, int] = {"month": 1, "quarter": 3, "year": 12}
_DAYS: dict[Interval, int] = {"month": 30, "quarter": 91, "year": 365}
EXCEL_1970 = 25_569
_NUMBER = r"^\s*-?\d+(?:[.,]\d+)?\s*$"


def days_of(dates: DateArray) -> FloatArray:
    """Days since 1970, with NaN for NaT."""
    return np.where(np.isnat(dates), np.nan, dates.astype("datetime64[D]").astype(np.int64))


@dataclass(frozen=True)
class Calendar:
    """Whether days stand for dates, or are plain day numbers."""

    dated: bool = True

    @classmethod
    def of(cls, data: LoadedTable, name: str) -> Self:
        """Numbers are day numbers, unless they are large enough to be Excel's dates since 1970."""
        cells = data.cells(name)
        if cells.dtype.is_temporal():
            return cls()
        texts = cells.cast(pl.String)
        if 2 * texts.str.contains(_NUMBER).sum() <= texts.str.contains(r"\d").sum():
            return cls()
        numbers = texts.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if (numbers.fill_nan(None) >= EXCEL_1970).any():
            return cls()
        if re.search("year|month|week|quarter", name, re.IGNORECASE) or numbers.is_between(1980, 2060).all():
            raise TableError(
                f'{data.table.name}, column "{name}": these look like years or other periods, not days. Name a '
                "column of dates, or of day numbers counted from the start of the study."
            )
        return cls(dated=False)

    def read(self, data: LoadedTable, name: str) -> FloatArray:
        """A column as days, with NaN for those that are missing."""
        return days_of(data.dates(name)) if self.dated else np.floor(data.numbers(name))

    def parse(self, given: Day | None, option: str, options: TableOptions | None = None) -> float | None:
        """The day that an option names, read as a cell would be."""
        if given is None:
            return None
        reading: TableOptions = {"date_order": (options or {}).get("date_order")}
        try:
            with open_table(pl.DataFrame({"day": [str(given)]}), ["day"], reading) as table:
                data = LoadedTable(table, ["day"])
            # A bare number among dates is more likely a year or a slip than a date in Excel's count.
            is_slip = self.dated and re.fullmatch(r"\d{1,4}", str(given))
            day = np.nan if is_slip else float(self.read(data, "day")[0])
        except TableError:
            day = np.nan
        if np.isnan(day):
            wanted = "a date like 2024-03-31" if self.dated else "a day number, as the table has those"
            raise InputError(f'{option} must be {wanted}, not "{given}".', field=option.lstrip("-"))
        return day

    def shown(self, days: FloatArray) -> DateArray | IntArray:
        """Days as a result holds them."""
        whole = days.astype(np.intp)
        return whole.astype("datetime64[D]") if self.dated else whole

    def value(self, day: float) -> date | int:
        """One day as a result holds it."""
        value: date | int = self.shown(np.array([day]))[0].item()
        return value

    def label(self, day: float) -> str:
        return day_label(self.value(day))

    def periods(self, days: FloatArray, interval: Interval) -> IntArray:
        """A number for each day's period, which rises with time."""
        if self.dated:
            months = self.shown(days).astype("datetime64[M]").astype(np.intp)
            return np.asarray(months // MONTHS[interval], dtype=np.intp)
        return np.asarray((days - days.min()) // _DAYS[interval], dtype=np.intp)

    def period_label(self, first: float, last: float, interval: Interval) -> str:
        """What to call the period whose operations ran from ``first`` to ``last``."""
        day = self.value(first)
        if not isinstance(day, date):
            return f"Days {first:.0f} to {last:.0f}"
        labels = {"month": f"{day:%b} {day.year}", "quarter": f"{day.year} Q{(day.month + 2) // 3}"}
        return labels.get(interval, str(day.year))


def day_label(day: date | int) -> str:
    """``1 Mar 2024``, ``day 731``."""
    return f"{day.day} {day:%b} {day.year}" if isinstance(day, date) else f"day {day}"


def outside_period(
    day: FloatArray, start: float | None, end: float | None, calendar: Calendar
) -> dict[str, BoolArray]:
    """The rows that are not in the period, both ends included, by reason."""
    if start is not None and end is not None and start > end:
        raise InputError(f"--from ({calendar.label(start)}) is after --to ({calendar.label(end)}).")
    outside = {}
    if start is not None:
        outside[f"before {calendar.label(start)}"] = day < start
    if end is not None:
        outside[f"after {calendar.label(end)}"] = day > end
    return outside


def longest_gap(days: FloatArray) -> tuple[float, float]:
    """The two successive days with operations that are furthest apart."""
    distinct = np.unique(days)
    after = int(np.argmax(np.diff(distinct, prepend=distinct[0])))
    return float(distinct[max(after - 1, 0)]), float(distinct[after])
