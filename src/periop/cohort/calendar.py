"""Time as whole days: dates counted from 1970, or a study's own day numbers."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.periods import parse_period
from periop.errors import InputError, TableError
from periop.messages import Setting
from periop.tables.columns.dates import DateArray
from periop.tables.columns.loaded import LoadedTable
from periop.tables.options import TableOptions
from periop.vocabulary.numbers import readings

Day = str | int | float | date
"""A date or a day number, as a user gives it."""
Interval = Literal["month", "quarter", "year"]

MONTHS: dict[Interval, int] = {"month": 1, "quarter": 3, "year": 12}
_DAYS: dict[Interval, int] = {"month": 30, "quarter": 91, "year": 365}
_PERIODS = re.compile("year|month|week|quarter", re.IGNORECASE)


def days_of(dates: DateArray) -> FloatArray:
    """Days since 1970, with NaN for NaT."""
    return np.where(np.isnat(dates), np.nan, dates.astype("datetime64[D]").astype(np.int64))


def tomorrow() -> float:
    """The latest day that it can be anywhere."""
    return float(days_of(np.array([np.datetime64("today")]))[0]) + 1


@dataclass(frozen=True)
class Calendar:
    """Whether days stand for dates, or are plain day numbers."""

    dated: bool = True

    @classmethod
    def of(cls, data: LoadedTable, name: str) -> Self:
        """That of a column of dates or of day numbers. Years and other periods are refused."""
        if data.kind(name, as_time=True) != "number":
            return cls()
        days = data.numbers(name)
        if _PERIODS.search(name) or not ((days < 1980) | (days > 2060)).any():
            raise TableError(
                "calendar.not_days",
                '{table}, column "{column}": these look like years or other periods, not days. Name a column of '
                "dates, or of day numbers counted from the start of the study.",
                table=data.table.name,
                column=name,
            )
        return cls(dated=False)

    def read(self, data: LoadedTable, name: str) -> FloatArray:
        """A column as days, with NaN for those that are missing. A stand-in is kept, as it may mean alive."""
        return days_of(data.dates(name, keep_stand_ins=True)) if self.dated else np.floor(data.numbers(name))

    def parse(self, given: Day | None, keyword: str, options: TableOptions | None = None) -> float | None:
        """The day that the option ``keyword`` names. A year, quarter or month is taken in whole."""
        if given is None:
            return None
        text = str(given).strip()
        if not self.dated:
            if (number := readings(text).get(".")) is not None:
                return float(np.floor(number))
        elif period := parse_period(text, (options or {}).get("date_order")):
            return period[1] if keyword.endswith("end") else period[0]
        raise InputError(
            "calendar.not_a_day",
            '{option} must be {wanted}, not "{value}".',
            option=Setting(keyword),
            wanted="a date like 2024-03-31" if self.dated else "a day number, as the table has those",
            value=text,
            field=keyword,
        )

    def shown(self, days: FloatArray | IntArray) -> DateArray | IntArray:
        """Days as a result holds them."""
        whole = days.astype(np.intp)
        return whole.view("datetime64[D]") if self.dated else whole

    def value(self, day: float) -> date | int:
        """One day as a result holds it."""
        value: date | int = self.shown(np.array([day]))[0].item()
        return value

    def label(self, day: float) -> str:
        return day_label(self.value(day))

    def periods(self, days: FloatArray | IntArray, interval: Interval) -> IntArray:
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
        raise InputError(
            "calendar.period_backwards",
            "{start} ({first}) is after {end} ({last}).",
            start=Setting("start"),
            end=Setting("end"),
            first=calendar.label(start),
            last=calendar.label(end),
        )
    outside = {}
    if start is not None:
        outside[f"before {calendar.label(start)}"] = day < start
    if end is not None:
        outside[f"after {calendar.label(end)}"] = day > end
    return outside


def longest_gap(days: FloatArray | IntArray) -> tuple[float, float]:
    """The two successive days with operations that are furthest apart."""
    ordered = days if (days[1:] >= days[:-1]).all() else np.sort(days)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    after = int(np.argmax(np.diff(distinct, prepend=distinct[0])))
    return float(distinct[max(after - 1, 0)]), float(distinct[after])


def about_gap(before: float, after: float, calendar: Calendar) -> dict[str, object]:
    """A message's fields for a gap's ends, and for the options that choose another period."""
    ends = {"before": calendar.label(before), "after": calendar.label(after)}
    return {**ends, "start": Setting("start"), "end": Setting("end")}
