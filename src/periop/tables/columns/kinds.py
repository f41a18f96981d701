"""What kind a column is. Every job asks here, so a column is the same thing to all of them."""

import re
from typing import Literal

import numpy as np
import polars as pl

from periop.arrays import IntArray
from periop.errors import InputError
from periop.tables.columns.cells import Recoder
from periop.tables.columns.date_text import (
    SERIAL_1970,
    SERIALS,
    clear_dates,
    fields_of,
    ordered_dates,
    without_time,
)
from periop.tables.columns.mapping import Entry
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.shared import shared_input_called
from periop.vocabulary.spelling import is_missing

Kind = Literal["date", "number", "category"]

_MOST_SPELLINGS = 2000
_FEW_VALUES = 20  # so few that "0, 1, 2, 3+" is better read as levels than as numbers with a range among them
_BOUND = r"(?i)^\s*(?:[<>≤≥]=?|over|under|above|below|(?:less|more|greater) than)\s*\d|^\s*[\d.,]+\s*\+\s*$"
_NAMES_A_DATE = re.compile(r"(?:^|[^a-z])(?:date|dob|dod)|date(?:$|[^a-z])", re.IGNORECASE)


def kind_of(cells: pl.Series, name: str, entry: Entry, *, as_time: bool = False) -> Kind:
    """What most of the column's values are. Cells without a value have no say, and nor has the order of rows.

    Numbers are dates if all are written like 20240331, or if the column is named as a date, or used ``as_time``,
    and they are large enough to be a spreadsheet's dates since 1970.
    """
    if cells.dtype in (pl.Date, pl.Datetime):
        return "date"
    recode = Recoder(entry)
    counted = _counted(cells) if isinstance(cells.dtype, pl.Categorical) else None
    if not recode and _small_numbers(cells if counted is None else counted["value"]):
        return "number"
    texts, counts = _commonest(_counted(cells) if counted is None else counted, recode)
    if not len(texts):
        return "date" if as_time else "number"
    numbers = texts.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_plain = numbers.is_finite().fill_null(value=False).to_numpy()
    fields = fields_of(without_time(texts))
    days = clear_dates(fields).fill_null(ordered_dates(fields, "dmy")).fill_null(ordered_dates(fields, "mdy"))
    is_date = days.is_not_null().to_numpy()
    if as_time or _NAMES_A_DATE.search(f"{name} {entry.column or ''}"):
        if numbers.is_between(SERIAL_1970, np.inf if as_time else SERIALS[1]).any():
            is_date = is_date | is_plain
    elif not is_date[is_plain].all():
        is_date = is_date & ~is_plain
    with_digits = texts.str.contains(r"\d").to_numpy()
    if 2 * counts[is_date].sum() > counts[with_digits].sum():
        return "date"
    is_number = is_plain.copy()
    is_number[~is_plain] = [_is_one_number(name, text) for text in texts.filter(~is_plain)]
    # So many values, each a number and then the same words, are measurements in a unit that is not known.
    form = pl.col("text").str.replace_all(r"\d[\d.,]*", "9")
    is_measured = form.str.contains("^9 ?[a-z]") & (form.len().over(form) >= _FEW_VALUES)
    is_number |= texts.to_frame("text").select(is_measured).to_series().to_numpy()
    if is_number.sum() >= _FEW_VALUES:
        # A laboratory may report most of its results as ">90".
        is_number |= texts.str.contains(_BOUND).to_numpy()
    if len(texts) < _FEW_VALUES and is_number.sum() <= _FEW_VALUES / 2 and not as_time:
        # A stray word does not make labels of numbers, but "3+" or "4a" does.
        is_scale = (with_digits & ~is_number).any() or 4 * counts[~is_number].sum() > counts.sum()
        return "category" if is_scale else "number"
    return "number" if 2 * counts[is_number].sum() >= counts.sum() else "category"


def _small_numbers(cells: pl.Series) -> bool:
    """Whether every value is a plain number too small for a date, as in most columns."""
    if cells.dtype == pl.String:
        numbers = cells.cast(pl.Float64, strict=False)
        others = cells.filter(numbers.is_null()).drop_nulls().unique()
        return numbers.count() > 0 and _small_numbers(numbers) and all(map(is_missing, others))
    return cells.dtype.is_numeric() and not (cells.cast(pl.Float64).fill_nan(None) >= SERIAL_1970).any()


def _counted(cells: pl.Series) -> pl.DataFrame:
    return cells.alias("value").value_counts(name="rows").with_columns(pl.col("value").cast(pl.String))


def _commonest(found: pl.DataFrame, recode: Recoder) -> tuple[pl.Series, IntArray]:
    """The column's values once the mapping is applied, and how often each is found."""
    # Ties go by a hash, so that a long column is judged by a fair sample.
    found = found.top_k(_MOST_SPELLINGS, by=["rows", pl.col("value").hash()])
    texts = pl.Series(list(map(recode, found["value"])), dtype=pl.String)
    valued = np.array([not is_missing(text) for text in texts], dtype=bool)
    return texts.filter(valued), found["rows"].to_numpy()[valued]


def _is_one_number(name: str, text: str) -> bool:
    """Whether it is a number, perhaps in per cent or in a unit that a column of this name can have."""
    shared = shared_input_called(name)
    try:
        written = parse_quantity(text, ".")
        if written.unit not in ("", "%"):
            (shared if isinstance(shared, NumberInput) else NumberInput(name=name, label="")).factor(
                written.unit
            )
    except InputError:
        return False
    return written.low == written.high
