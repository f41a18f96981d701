"""Settling, for a whole column, whether 1,200 and 1.200 are about one or twelve hundred."""

from typing import cast

import polars as pl

from periop.errors import TableError
from periop.messages import Setting
from periop.tables.table import SourceTable
from periop.vocabulary.numbers import TWO_READINGS, DecimalMark, evident_mark
from periop.vocabulary.responses import quoted
from periop.vocabulary.states import WRITTEN_NULLS

MARKS = [Setting("decimal", "."), Setting("decimal", ",")]


def plain_numbers(texts: pl.Series) -> pl.Series | None:
    """The cells as floats, if each is empty or a finite number with one reading. Most columns of numbers are."""
    numbers = texts.cast(pl.Float64, strict=False)
    if (
        numbers.null_count() > texts.null_count()
        and not texts.filter(numbers.is_null()).is_in(WRITTEN_NULLS).all()
    ) or not numbers.is_finite().all():
        return None
    # A number with two readings starts with a digit from 1 to 9.
    large = numbers.abs() >= 1
    return None if large.any() and texts.filter(large).str.contains(TWO_READINGS).any() else numbers


def decimal_mark(table: SourceTable, column: str) -> DecimalMark:
    """The mark that the column's other numbers show. Without one, a doubtful column is refused."""
    if declared := table.options.get("decimal"):
        return declared
    # Where the comma is the decimal mark, files are separated by something else.
    point_is_usual = table.grid.separator in (None, ",")
    cells = (batch[column].cast(pl.String) for batch in table.batches([column]))
    if point_is_usual and not any(texts.str.contains(",", literal=True).any() for texts in cells):
        return "."
    evidence: set[str | None] = set()
    doubtful = None
    for batch in table.batches([column]):
        texts = batch[column].cast(pl.String)
        # Only the shape of a number tells, so a million values come down to a few.
        marked = texts.filter(texts.str.contains(r"[0-9][.,][0-9]"))
        shapes = marked.str.replace_all(r"[1-9]", "1").str.replace_all(r"\B0", "1").unique()
        evidence.update(map(evident_mark, shapes))
        doubts = texts.str.contains(TWO_READINGS)
        if point_is_usual:
            doubts &= texts.str.contains(",", literal=True)
        if doubtful is None and doubts.any():
            position = doubts.arg_true()[0]
            doubtful = f"{table.place(column, batch, position)}: {quoted(texts[position])}"
    evidence.discard(None)
    if len(evidence) == 1:
        return cast("DecimalMark", evidence.pop())
    if doubtful is None:
        return "."
    raise TableError(
        "columns.two_readings",
        "{cell} has two readings, since its mark could be a decimal one or separate thousands.",
        "Say which is the decimal mark with {marks}.",
        cell=doubtful,
        marks=MARKS,
    )
