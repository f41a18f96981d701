"""The forms in which people, spreadsheets and databases write a date. Every job reads dates by these."""

from datetime import date

import polars as pl

from periop.arrays import IntArray
from periop.tables.columns.distinct import distinct
from periop.tables.layout.account import DateSystem
from periop.tables.options import DateOrder

TIME_OF_DAY = (
    r"(?P<before>\d)(?:,? +(?:at |- )?|t|:)(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:]\d+)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?|hrs?)? ?"
    r"(?P<zone>z|(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|utc|[a-z]{1,4}t|[a-z]+/[a-z_/]+)?(?P<year> \d{4})?$"
)
"""What follows a day in lower-case text, as in ``01-jan-22 10.30.00.000000 pm`` or ``mar 5 10:30:00 est 2024``."""
IN_EITHER_ORDER = r"^\d\d? \d\d? \d+$"
SHORT_YEAR = r"^(?:\d\d?|[a-z]{3}) \S+ \d\d$"
SERIAL_1970 = 25_569

# HL7's 20240301103000, and the 20240301.0 of a column that was held as floats.
_COMPACT = r"^(\d{8})(?:\.0+|[t ]?(?:[01]\d|2[0-3])[0-5]\d(?:[0-5]\d(?:\.\d+)?)?(?:z|[+-]\d{4})?)$"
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
_DAY_ZERO = {1900: date(1899, 12, 30), 1904: date(1904, 1, 1)}
# A smaller number is more likely a year or a count than a date before 1906, and 030545 is a date without its slashes.
SERIALS = (2200, 73_050)


def distinct_days(cells: pl.Series) -> tuple[pl.Series, IntArray]:
    """A column's different texts without their times of day, in lower case, and each row's position in them."""
    values, codes = distinct(cells)
    days, day_codes = distinct(without_time(values))
    return days, day_codes[codes]


def without_time(texts: pl.Series) -> pl.Series:
    tidy = texts.str.replace_all(r"\s+", " ").str.strip_chars().str.to_lowercase()
    days = tidy.str.replace(TIME_OF_DAY, "${before}${year}").str.replace(_COMPACT, "$1")
    # A time with no day stays whole, to be quoted as it was written.
    return days.zip_with(days.str.len_bytes().fill_null(0) > 2, tidy)


def fields_of(days: pl.Series) -> pl.Series:
    """Day, month and year alone: "friday, 1st march 2024" becomes "1 mar 2024"."""
    return (
        days.str.replace(_WEEKDAY, "")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b(?: of\b)?", "$1")
        .str.replace(_MONTH, " $1 ")
        .str.replace_all(r"[\s,./'\x{2010}-\x{2014}-]+", " ")
        .str.strip_chars()
    )


def clear_dates(fields: pl.Series) -> pl.Series:
    """Those that start with the year or name the month, and null for the rest."""
    return _parsed(fields, _CLEAR_FORMS)


def ordered_dates(fields: pl.Series, order: DateOrder) -> pl.Series:
    """Those written like 01/02/2024, and null for the rest."""
    return _parsed(fields, _ORDERED_FORMS[order])


def _parsed(fields: pl.Series, forms: tuple[tuple[str, str], ...]) -> pl.Series:
    text = pl.lit(fields)
    readings = (
        pl.when(text.str.contains(shape)).then(text.str.to_date(form, strict=False)) for shape, form in forms
    )
    return pl.select(pl.coalesce(readings)).to_series()


def serial_dates(days: pl.Series, system: DateSystem = 1900) -> pl.Series:
    """Those that are a spreadsheet's day numbers, and null for the rest."""
    serial = pl.lit(days.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
    whole = pl.when(serial.is_between(*SERIALS), ~pl.lit(days).str.starts_with("0")).then(serial.floor())
    since_1970 = whole.cast(pl.Int32) + (_DAY_ZERO[system] - date(1970, 1, 1)).days
    return pl.select(since_1970.cast(pl.Date)).to_series()


def parse_date(text: str, order: DateOrder | None = None) -> date | None:
    """One date, such as an option's. None if it is no date, or has two readings and no ``order``."""
    fields = fields_of(without_time(pl.Series([text])))
    orders: tuple[DateOrder, ...] = (order,) if order else ("dmy", "mdy")
    found = {clear_dates(fields)[0], *(ordered_dates(fields, each)[0] for each in orders)} - {None}
    return found.pop() if len(found) == 1 else None
