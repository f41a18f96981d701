"""A unit's rows are added up, so they must not be for periods that overlap, as rolling three-year figures do."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

import polars as pl
import polars.selectors as cs

from periop.arrays import BoolArray
from periop.cohort.load import Cohort
from periop.cohort.periods import parse_period
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.columns.categories import Categories
from periop.tables.layout.header import ROW
from periop.tables.options import DateOrder
from periop.vocabulary.spelling import plain

_Span = tuple[float, float]
_YEAR = 365
_MOST_PERIODS = 1000
_YEARS = re.compile(r"(?:fy ?)?(?P<first>(?:19|20)\d\d) ?(?:[-/]|to) ?(?P<last>(?:19|20)?\d\d)")
_ENDING = re.compile(
    r"(?:rolling )?(?:(?P<n>\d+)[ -])?(?P<step>month|year)s? (?:to|ending|ended) (?P<end>.+)"
)
_RUNNING = re.compile(r"(?i)(?<![a-z])(?:ytd|year.to.date|cumulative|rolling|running total)(?![a-z])")
_START, _END = (
    re.compile(rf"(?i)(?<![a-z])(?:{words})|(?:{words})$") for words in ("start|from|begin", r"end|to\b")
)
_OF_TIME = re.compile(r"(?i)year|period|date|month|quarter|time|window|\b(?:fy|yr|start|end|from|to)\b")


def refuse_overlaps(cohort: Cohort, units: Categories, counted: list[str], several: BoolArray) -> None:
    """``several`` are the rows that share their unit with another, and ``counted`` the columns that are added up."""
    if not several.any():
        return
    assert cohort.every_column is not None
    rows = cohort.every_column.filter(several).select(
        cs.string() | cs.temporal() - cs.duration() | cs.numeric()
    )
    others = rows.drop(ROW, *counted, strict=False).select(pl.all().cast(pl.String).fill_null(""))
    numbers, codes = cohort.data.row_numbers[several], units.codes[several]
    for labels in _periods(others):
        readings = (
            {label: _span(label, order) for label in labels.unique()} for order in get_args(DateOrder)
        )
        # Periods end on the 30th or 31st, which settles the order of day and month.
        spans = max(readings, key=lambda each: sum(map(bool, each.values())))
        found = sorted(
            (code, span, number, label)
            for code, number, label in zip(codes, numbers, labels, strict=True)
            if (span := spans[label])
        )
        for (unit, span, row, label), (next_unit, next_span, _, next_label) in pairwise(found):
            if unit == next_unit and span != next_span and next_span[0] < span[1]:
                raise _overlap(cohort, units.labels[unit], int(row), f'"{label}" overlaps "{next_label}"')
    for text, row in [*((name, 0) for name in counted), *_running(others)]:
        if _RUNNING.search(text):
            raise _overlap(
                cohort, units.labels[codes[row]], int(numbers[row]), f'"{text}" takes in earlier rows'
            )


def _running(others: pl.DataFrame) -> Iterator[tuple[str, int]]:
    """The heading and the values, with their first positions, of each column that tells periods apart."""
    for cells in others:
        if 1 < cells.n_unique() <= len(cells) / 2:
            yield cells.name, 0
            yield from ((cells[at], at) for at in cells.arg_unique())


def _periods(others: pl.DataFrame) -> Iterator[pl.Series]:
    """Each column that may name periods, and the first and last days together if they have a column each."""
    few = [cells for cells in others if cells.n_unique() <= _MOST_PERIODS]
    yield from (cells for cells in few if _OF_TIME.search(cells.name) or cells.n_unique() <= len(cells) / 2)
    starts, ends = ([cells for cells in few if words.search(cells.name)] for words in (_START, _END))
    if starts and ends:
        yield starts[0] + " to " + ends[0]


def _span(label: str, order: DateOrder | None = None) -> _Span | None:
    """The first and last days. Two years running, as in 2023/24, are a financial year."""
    text = re.sub(r"(?<=\d) 00:00:00(?:\.0+)?", "", plain(label)).replace("–", "-")
    # 2008-11 may be a month.
    if (years := _YEARS.fullmatch(text)) and int(years["last"]) > 12:
        first = int(years["first"])
        if (more := (int(years["last"]) - first) % 100) == 1:
            return _between(f"{first}-04-01", f"{first + 1}-03-31")
        if 1 < more <= 10:
            return _between(f"{first}", f"{first + more}")
    if (ending := _ENDING.fullmatch(text)) and (end := _span(ending["end"], order)):
        return end[1] + 5 - int(ending["n"] or 1) * _YEAR / (12 if ending["step"] == "month" else 1), end[1]
    if whole := parse_period(text, order):
        return whole
    cuts = re.finditer(r" ?(?:-|\bto\b|\bthrough\b) ?", text[:60])
    return next(filter(None, (_between(text[: cut.start()], text[cut.end() :], order) for cut in cuts)), None)


def _between(first: str, last: str, order: DateOrder | None = None) -> _Span | None:
    if (start := _span(first, order)) and (end := _span(last, order)) and start[0] <= end[0]:
        return start[0], end[1]
    return None


def _overlap(cohort: Cohort, unit: str, row: int, why: str) -> TableError:
    return TableError(
        "funnel.overlapping_periods",
        '{table}, row {row}: {why}, so adding up the rows of "{unit}" would count patients twice.',
        "Choose one period with {where}.",
        "If they count different patients, add {override}.",
        table=cohort.data.table.name,
        row=row,
        why=why,
        unit=unit,
        where=Setting("where"),
        override=Setting("as_given", True),
    )
