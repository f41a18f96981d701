"""A day, a month, a quarter or a year, as a user writes one to compare dates with."""

import re
from datetime import date

import numpy as np

from periop.tables.columns.date_text import parse_date
from periop.tables.options import DateOrder

_YEAR = r"(?P<year>(?:19|2[012])\d\d)"
_QUARTERS = (rf"{_YEAR}[ -]?q(?P<part>[1-4])", rf"q(?P<part>[1-4])[ -]?{_YEAR}")
_MONTHS = (
    rf"{_YEAR}[-/. ](?P<part>\d\d?|[a-z]{{3,9}})",
    rf"(?P<part>\d\d?(?=\D)|[a-z]{{3,9}})[-/. ]?{_YEAR}",
)


def parse_period(text: str, order: DateOrder | None = None) -> tuple[float, float] | None:
    """The first and last days, since 1970, of ``2023``, ``2023 Q2``, ``2023-06``, ``June 2023`` or one date."""
    text = text.strip().lower()
    if re.fullmatch(_YEAR, text):
        return _months_from(date(int(text), 1, 1), 12)
    for pattern in _QUARTERS:
        if found := re.fullmatch(pattern, text):
            return _months_from(date(int(found["year"]), 3 * int(found["part"]) - 2, 1), 3)
    for pattern in _MONTHS:
        if found := re.fullmatch(pattern, text):
            first = parse_date(f"{found['year']} {found['part']} 1")
            return _months_from(first, 1) if first else None
    if (day := parse_date(text, order)) is None:
        return None
    number = float(np.datetime64(day).astype(np.int64))
    return number, number


def _months_from(first: date, months: int) -> tuple[float, float]:
    start, after = (
        (np.datetime64(first, "M") + np.array([0, months])).astype("datetime64[D]").astype(np.int64)
    )
    return float(start), float(after - 1)
