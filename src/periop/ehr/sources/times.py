"""Dates with times of day, on the hospital's clock."""

import re
from datetime import date, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from periop.cohort.deaths import says_alive
from periop.ehr.records import ANY_TIME, TIME, is_date_only
from periop.errors import InputError, TableError
from periop.messages import Setting
from periop.tables.columns.date_text import TIME_OF_DAY
from periop.tables.columns.dates import DateReader
from periop.tables.table import SourceTable
from periop.vocabulary.responses import quoted
from periop.vocabulary.states import WRITTEN_NULLS

_ISO_FORMS = ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f")
_ISO_WITH_ZONE = r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?)(Z|[+-]\d\d:?\d\d)$"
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
        times = texts.str.to_datetime(_ISO_FORMS[0], time_unit="us", strict=False, cache=False)
        if times.null_count() == texts.null_count():
            return times
        parts = texts.str.extract_groups(_ISO_WITH_ZONE).struct.unnest()
        bare = parts["1"].fill_null(texts)
        times = pl.select(
            pl.coalesce(
                pl.lit(bare).str.to_datetime(form, time_unit="us", strict=False) for form in _ISO_FORMS
            )
        ).to_series()
        return (
            self.local(times, parts["2"], has_dates=has_dates)
            .set(times.dt.year() < 100, None)
            .alias(texts.name)
        )

    def local(self, written: pl.Series, zones: pl.Series, *, has_dates: bool = False) -> pl.Series:
        """``zones`` are as written after each time: "Z", "-05:00" or null.

        Midnight on the hospital's own clock is how exports pad a date, and stays one. Any other is an instant. So is
        midnight in UTC, in a format that ``has_dates`` of its own.
        """
        if not zones.count():
            return written
        minutes = {zone: _offset_minutes(zone) for zone in zones.drop_nulls().unique()}
        rows = pl.DataFrame({"time": written, "offset": zones.replace_strict(minutes, return_dtype=pl.Int64)})
        time, offset = pl.col("time"), pl.col("offset")
        midnight = is_date_only(time)
        converted, is_padded = time, midnight & (offset != 0 if has_dates else True)
        if self._zone is None:
            timed = rows.filter(offset.is_not_null(), ~midnight)
            self._offsets.update(timed.select(time.dt.date(), offset).unique().iter_rows())
        else:
            in_utc = time - pl.duration(minutes=offset)
            converted = in_utc.dt.convert_time_zone(self._zone).dt.replace_time_zone(None)
            is_padded &= converted == time
        # An instant at midnight must not pass for a bare date.
        converted += pl.duration(microseconds=is_date_only(converted).cast(pl.Int64))
        is_instant = offset.is_not_null() & ~is_padded & (time != ANY_TIME)
        return rows.select(pl.when(is_instant).then(converted).otherwise(time)).to_series()

    def check(self) -> None:
        """Call once every time has been read."""
        offsets = {offset for _, offset in self._offsets}
        days = pl.Series([day for day, _ in self._offsets], dtype=pl.Date)
        mixed = days.filter(days.is_duplicated()).unique().sort()
        if offsets and (max(offsets) - min(offsets) > 60 or (mixed.diff() < _CLOCK_CHANGES_APART).any()):
            raise InputError(
                "records.mixed_zones",
                "The records' times are in different zones ({least:+g} to {most:+g} hours from UTC).",
                "Name the hospital's, as in {setting}.",
                least=min(offsets) / 60,
                most=max(offsets) / 60,
                setting=Setting("time_zone", "America/New_York"),
                field="time_zone",
            )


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
