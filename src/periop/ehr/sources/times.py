"""Dates with times of day, on the hospital's clock."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from periop.ehr.records import TIME, is_date_only
from periop.errors import InputError, TableError
from periop.tables.columns.dates import DateReader
from periop.tables.table import Table
from periop.vocabulary.responses import quoted

UNREADABLE = datetime(1000, 1, 1)
"""Stands for text that is not a time, which is not the same as no time."""

_ISO_FORMS = ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f")
_ISO_WITH_ZONE = r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?)(Z|[+-]\d\d:?\d\d)$"
_TIME_OF_DAY = (
    r"(?: |t|\d{4}:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)? ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>z|utc|gmt|bst|[+-]\d\d(?::?\d\d)?)?$"
)
_CLOCK_CHANGES_APART = timedelta(days=60)
_FEWEST_TO_CONDEMN = 5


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
                    f'"{zone}" is not a time zone such as Europe/London or America/New_York.',
                    field="time_zone",
                ) from None
        self._zone = zone
        self._offsets: set[tuple[date, int]] = set()

    def read(self, texts: pl.Series) -> pl.Series:
        """ISO 8601 times, and null for any other text."""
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
        return self.local(times, parts["2"]).set(times.dt.year() < 100, None).alias(texts.name)

    def local(self, written: pl.Series, zones: pl.Series) -> pl.Series:
        """``zones`` are as written after each time: "Z", "-05:00" or null."""
        if not zones.count():
            return written
        minutes = {zone: _offset_minutes(zone) for zone in zones.drop_nulls().unique()}
        rows = pl.DataFrame({"time": written, "offset": zones.replace_strict(minutes, return_dtype=pl.Int64)})
        time, offset = pl.col("time"), pl.col("offset")
        timed = offset.is_not_null() & ~is_date_only(time)
        if self._zone is None:
            self._offsets.update(rows.filter(timed).select(time.dt.date(), offset).unique().iter_rows())
            return written
        converted = (
            (time - pl.duration(minutes=offset)).dt.convert_time_zone(self._zone).dt.replace_time_zone(None)
        )
        # A time that happens to convert to midnight must not pass for a bare date.
        converted += pl.duration(microseconds=is_date_only(converted).cast(pl.Int64))
        return rows.select(pl.when(timed).then(converted).otherwise(time)).to_series()

    def check(self) -> None:
        """Call once every time has been read."""
        offsets = {offset for _, offset in self._offsets}
        days = pl.Series([day for day, _ in self._offsets], dtype=pl.Date)
        mixed = days.filter(days.is_duplicated()).unique().sort()
        if offsets and (max(offsets) - min(offsets) > 60 or (mixed.diff() < _CLOCK_CHANGES_APART).any()):
            raise InputError(
                f"The records' times are in different zones ({min(offsets) / 60:+g} to {max(offsets) / 60:+g} hours "
                "from UTC). Name the hospital's with --time-zone, as in --time-zone America/New_York.",
                field="time_zone",
            )


def _offset_minutes(zone: str) -> int:
    if zone[0] not in "+-":
        return 60 if zone == "bst" else 0
    digits = zone[1:].replace(":", "")
    return (60 * int(digits[:2]) + int(digits[2:] or 0)) * (-1 if zone[0] == "-" else 1)


class TimeReader:
    """Reads one column of a table, batch by batch, in any form that ``DateReader`` knows."""

    def __init__(self, table: Table, column: str, clock: Clock) -> None:
        self._table, self._column, self._clock = table, column, clock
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
        if len(others):
            times = times.scatter(others, self._as_people_write(batch[others]))
            self._refuse_if_mostly_unreadable(batch, times)
        return times

    def _refuse_if_mostly_unreadable(self, batch: pl.DataFrame, times: pl.Series) -> None:
        """The column is then in a form that we do not know, and the few that pass for dates may be wrong too."""
        unreadable = (times == UNREADABLE).arg_true()
        if len(unreadable) >= _FEWEST_TO_CONDEMN and 2 * len(unreadable) > times.count():
            first = unreadable[0]
            raise TableError(
                f"{self._table.place(self._column, batch, first)}: {quoted(str(batch[self._column][first]))} is not "
                "a date, and nor is most of the column. Write them like 2024-03-31 14:30."
            )

    def _as_people_write(self, batch: pl.DataFrame) -> pl.Series:
        dates = self._dates.read(batch)
        texts = batch[self._column].cast(pl.String).str.strip_chars().str.to_lowercase()
        if dates.short_year.any():
            first = int(dates.short_year.argmax())
            raise TableError(
                f'{self._table.place(self._column, batch, first)}: "{texts[first]}" does not say which century it '
                "is in. Export the dates with four-digit years."
            )
        parts = texts.str.extract_groups(_TIME_OF_DAY).struct.unnest()
        hour, minute, second = (
            pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second")
        )
        impossible = (minute > 59) | (second > 60) | (3600 * hour + 60 * minute + second > 86_400)
        impossible |= pl.col("half").eq_missing("a") & (hour > 12)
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
            pl.when(pl.lit(pl.Series(dates.problems.present)) | impossible)
            .then(pl.lit(UNREADABLE))
            .otherwise(pl.lit(pl.Series(dates.days)).cast(TIME) + pl.duration(seconds=seconds))
        ).to_series()
        return self._clock.local(times, parts["zone"])
