"""Dates with times of day, on the hospital's clock."""

import re
from collections import Counter
from datetime import date, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from periop.cohort.deaths import says_alive
from periop.ehr.records import ANY_TIME, TIME, is_date_only
from periop.ehr.sources.concepts import answers_for
from periop.errors import InputError, TableError
from periop.messages import Setting
from periop.tables.columns.date_text import TIME_OF_DAY
from periop.tables.columns.dates import DateReader
from periop.tables.columns.distinct import per_value
from periop.tables.table import SourceTable
from periop.vocabulary.responses import quoted
from periop.vocabulary.states import WRITTEN_NULLS

_ENDING = re.compile(r"(?:\.([0-9]+))?(Z|[+-][0-9]{2}:?[0-9]{2})?")
_DATE_LENGTH, _TIME_LENGTH = len("2024-03-31"), len("2024-03-31 14:30:00")
_NAMED_OFFSETS = {
    **{"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
_CLOCK_CHANGES_APART = timedelta(days=60)
_FEWEST_TO_CONDEMN = 5
_BLANKS = [*sorted(WRITTEN_NULLS), "", "NULL", "null", "\\N", "N/A", "n/a", "-", "--"]


class Clock:
    """Puts times that carry an offset from UTC on one clock.

    With a ``zone`` they are converted. Without one they are kept as written, which is refused if their offsets differ
    by more than summer time can explain.
    """

    def __init__(self, zone: str | None = None) -> None:
        if zone is not None:
            try:
                ZoneInfo(zone)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise InputError(
                    "records.unknown_zone",
                    '"{zone}" is not a time zone such as Europe/London or America/New_York.',
                    zone=zone,
                    field="time_zone",
                ) from None
        self._zone = zone
        self._offsets: set[tuple[date, int]] = set()

    def read(self, texts: pl.Series, *, has_dates: bool = False) -> pl.Series:
        """ISO 8601 times, and null for any other text. See `local` for ``has_dates``."""
        first = texts.drop_nulls()[:1].to_list() if texts.has_nulls() else texts[:1].to_list()
        if not first or len(first[0]) in (_DATE_LENGTH, _TIME_LENGTH):
            # Most columns of a table have one form throughout.
            form = _DATE if not first or len(first[0]) == _DATE_LENGTH else _SPACED
            times = _parsed(pl.first(), form)
            if (found := texts.to_frame().select(times).to_series()).null_count() == texts.null_count():
                return found
        written, tails = texts.to_frame("text").select(_HEAD, _TAIL)
        endings, at = answers_for(_ending, tails)
        fraction, zones = pl.DataFrame(
            endings, {"fraction": pl.Duration("us"), "zone": pl.String}, orient="row"
        )[at]
        return self.local(written + fraction, zones, has_dates=has_dates).alias(texts.name)

    def local(self, written: pl.Series, zones: pl.Series, *, has_dates: bool = False) -> pl.Series:
        """``zones`` are as written after each time: "Z", "-05:00" or null.

        Midnight on the hospital's own clock is how exports pad a date, and stays one. Any other is an instant. So is
        midnight in UTC, in a format that ``has_dates`` of its own.
        """
        if not zones.count():
            return written
        rows = pl.DataFrame({"time": written, "offset": per_value(_offset_minutes, pl.Int64(), zones)})
        if self._zone is None:
            timed = rows.lazy().filter(_IS_TIMED).select(pl.col("time").dt.date(), "offset").unique()
            self._offsets.update(timed.collect(engine="in-memory").iter_rows())
        return rows.select(_on_clock(self._zone, has_dates)).to_series()

    def absorb(self, other: "Clock") -> None:
        self._offsets |= other._offsets

    def check(self) -> None:
        """Call once every time has been read."""
        offsets = {offset for _, offset in self._offsets}
        mixed = sorted(day for day, zones in Counter(day for day, _ in self._offsets).items() if zones > 1)
        is_frequent = any(later - day < _CLOCK_CHANGES_APART for day, later in pairwise(mixed))
        if offsets and (max(offsets) - min(offsets) > 60 or is_frequent):
            raise InputError(
                "records.mixed_zones",
                "The records' times are in different zones ({least:+g} to {most:+g} hours from UTC).",
                "Name the hospital's, as in {setting}.",
                least=min(offsets) / 60,
                most=max(offsets) / 60,
                setting=Setting("time_zone", "America/New_York"),
                field="time_zone",
            )


def _parsed(texts: pl.Expr, form: str) -> pl.Expr:
    times = texts.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return pl.when(texts.str.slice(0, 2) != "00").then(times)


def _head() -> pl.Expr:
    """A form is tried only where it may fit, since failing is slow."""
    text = pl.col("text")
    head, mark = text.str.head(_TIME_LENGTH), text.str.slice(_DATE_LENGTH, 1)
    forms = {"T": _SPACED.replace(" ", "T"), " ": _SPACED, "": _DATE}
    return pl.coalesce(_parsed(pl.when(mark == each).then(head), form) for each, form in forms.items())


_DATE, _SPACED = "%Y-%m-%d", "%Y-%m-%d %H:%M:%S"
_HEAD, _TAIL = _head(), pl.col("text").str.slice(_TIME_LENGTH).alias("tail")
_IS_TIMED = pl.col("offset").is_not_null() & ~is_date_only(pl.col("time"))


def _ending(text: str) -> tuple[int | None, str | None]:
    """The microseconds and zone that follow the seconds, or nothing if anything else does."""
    found = _ENDING.fullmatch(text)
    return (int((found[1] or "").ljust(6, "0")[:6]), found[2]) if found else (None, None)


@cache
def _on_clock(zone: str | None, has_dates: bool) -> pl.Expr:
    time, offset = pl.col("time"), pl.col("offset")
    converted, is_padded = time, is_date_only(time) & (offset != 0 if has_dates else True)
    if zone is not None:
        in_utc = time - pl.duration(minutes=offset)
        converted = in_utc.dt.convert_time_zone(zone).dt.replace_time_zone(None)
        is_padded &= converted == time
    # An instant at midnight must not pass for a bare date.
    converted += pl.duration(microseconds=is_date_only(converted).cast(pl.Int64))
    is_instant = offset.is_not_null() & ~is_padded & (time != ANY_TIME)
    return pl.when(is_instant).then(converted).otherwise(time)


def _offset_minutes(zone: str) -> int | None:
    """None for a zone that we cannot place."""
    if found := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        return (60 * int(found[2]) + int(found[3] or 0)) * (-1 if found[1] == "-" else 1)
    hours = _NAMED_OFFSETS.get(zone.lower())
    return None if hours is None else 60 * hours


class TimeReader:
    """Reads one column of a table, batch by batch, in any form that ``DateReader`` knows.

    A word such as "unknown" is `ANY_TIME`, and not a blank: an empty date of death says that the patient lives.
    """

    def __init__(self, table: SourceTable, column: str, clock: Clock, *, of_death: bool = False) -> None:
        self._table, self._column, self._clock = table, column, clock
        self._of_death = of_death
        self._dates = DateReader(table, column)

    def read(self, batch: pl.DataFrame) -> pl.Series:
        cells = batch[self._column]
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            cells = cells.dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z")
        elif cells.dtype in (pl.Date, pl.Datetime):
            return cells.cast(TIME)
        texts = cells.cast(pl.String)
        times = self._clock.read(texts)
        others = (times.is_null() & texts.is_not_null()).arg_true()
        if self._of_death and len(others):
            others = others.filter(~says_alive(texts)[others.to_numpy()])
        else:
            others = others.filter(~texts[others].str.strip_chars().is_in(_BLANKS))
        if len(others):
            times = times.scatter(others, self._as_people_write(batch[others]))
            self._refuse_if_mostly_unreadable(batch, times)
        return times

    def _refuse_if_mostly_unreadable(self, batch: pl.DataFrame, times: pl.Series) -> None:
        """The column is then in a form that we do not know, and the few that pass for dates may be wrong too."""
        unreadable = (times == ANY_TIME).arg_true()
        if len(unreadable) >= _FEWEST_TO_CONDEMN and 2 * len(unreadable) > times.count():
            first = unreadable[0]
            raise TableError(
                "records.not_dates",
                "{place}: {value} is not a date, and nor is most of the column.",
                "Write them like 2024-03-31 14:30, and leave the cell empty where there is none.",
                place=self._table.place(self._column, batch, first),
                value=quoted(str(batch[self._column][first])),
            )

    def _as_people_write(self, batch: pl.DataFrame) -> pl.Series:
        dates = self._dates.read(batch)
        texts = batch[self._column].cast(pl.String).str.strip_chars().str.to_lowercase()
        if dates.short_year.any():
            first = int(dates.short_year.argmax())
            raise TableError(
                "records.short_year",
                "{place}: {value} does not say which century it is in.",
                "Export the dates with four-digit years.",
                place=self._table.place(self._column, batch, first),
                value=quoted(texts[first]),
            )
        parts = texts.str.extract_groups(TIME_OF_DAY).struct.unnest()
        strange = [zone for zone in parts["zone"].drop_nulls().unique() if _offset_minutes(zone) is None]
        hour, minute, second = (
            pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second")
        )
        impossible = (minute > 59) | (second > 60) | (3600 * hour + 60 * minute + second > 86_400)
        impossible |= pl.col("half").eq_missing("a") & (hour > 12)
        impossible |= pl.col("zone").is_in(strange).fill_null(value=False)
        hour = (
            pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "p"))
        )
        # A spreadsheet's serial number holds the time of day in its fraction.
        fraction = pl.lit(texts.str.replace(",", ".").cast(pl.Float64, strict=False)).fill_nan(None) % 1
        seconds = (
            3600 * hour
            + 60 * minute
            + second
            + (86_400 * fraction).round().cast(pl.Int64, strict=False).fill_null(0)
        )
        times = parts.select(
            pl.when(pl.lit(pl.Series(dates.states.unknown)) | impossible)
            .then(pl.lit(ANY_TIME))
            .otherwise(pl.lit(pl.Series(dates.days)).cast(TIME) + pl.duration(seconds=seconds))
        ).to_series()
        return self._clock.local(times, parts["zone"])
