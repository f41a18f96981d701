"""Picking out, at little cost for each row, the few rows of a batch that may not be data."""

from collections.abc import Iterable

import polars as pl

from periop.tables.layout.shapes import FIGURES, PADDING, ColumnShapes, sample_size
from periop.tables.layout.totals import (
    DUMMY,
    EXAMPLE,
    FOOTNOTE,
    NOTE,
    RULE,
    SET_ASIDE,
    SUMMARY,
    are_dummies_rare,
)
from periop.vocabulary.spelling import is_missing

_MOST_OPENINGS = 200
_MOST_NAMED = 131_072
TOP_ROWS = 5
"""They may number the columns, give their units, or be a template's examples."""
_MOST_SHORT, _FEW_SHORT = 1000, 10
"""Each row that ends early is judged singly, so after the first batch only a few are."""


class Suspects:
    """Finds the rows that open with a word such as "Total", have one cell, end early, or have words for figures.

    The first ``width`` columns of a batch are text. ``openings`` are the first cells of the header and the titles.
    The columns ``naming`` the patient are searched for a dummy, but only near the top of a long table.
    """

    def __init__(self, width: int, openings: Iterable[str], shapes: ColumnShapes, naming: list[int]) -> None:
        self._width, self._naming = width, naming
        known = [text for text in dict.fromkeys(openings) if 0 < len(text) < 200][:_MOST_OPENINGS]
        dummy = [DUMMY] * are_dummies_rare(shapes.cells(0))
        opening = "|".join(
            (*map(pl.escape_regex, known), RULE, SUMMARY, NOTE, FOOTNOTE, EXAMPLE, SET_ASIDE, *dummy)
        )
        self._opening = rf"(?i)^[\s\x{{feff}}]*(?:{opening})\s*$"
        by_fullness = sorted(range(width), key=lambda at: shapes.cells(at).count(""))
        self._others = [at for at in by_fullness if at]
        self._figures = [
            at for at in by_fullness if at < len(shapes.shapes) and shapes.shapes[at] in FIGURES
        ][:3]
        self._last = max(
            (at for at in range(width) if 10 * shapes.cells(at).count("") < len(shapes.rows)), default=0
        )
        self._most_short = sample_size(width, _MOST_SHORT)
        self._opens_with_digit = all(cell[:1].isdigit() for cell in shapes.cells(0)) and not any(
            text[0].isdigit() for text in known[:1]
        )

    def __call__(self, batch: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """The positions of the suspects, and of the rows that are wholly empty."""
        first = batch.to_series()
        rows = pl.int_range(batch.height, dtype=pl.UInt32, eager=True)
        top = rows.head(TOP_ROWS)
        lone = self._blank_in(batch, rows, self._others[:20])
        last = batch.to_series(self._last)
        short = last.is_null().arg_true().head(self._most_short) if last.has_nulls() else rows.clear()
        self._most_short = _FEW_SHORT
        if self._opens_with_digit:
            # Comparing is several times as fast as matching, and clears a column of identifiers or dates.
            cell = pl.first()
            unclear = (cell < "0") | (cell >= ":") | cell.str.ends_with("otal")
            rows = first.to_frame().select(unclear.fill_null(value=True).arg_true()).to_series()
        labelled, empty = self._labelled(batch, rows)
        names = (batch.to_series(at).head(_MOST_NAMED) for at in self._naming)
        dummies = [cells.str.contains(rf"(?i)^\s*(?:{DUMMY})\s*$").arg_true() for cells in names]
        self._naming = []
        found = pl.concat([top, labelled, lone, short, self._worded(batch, rows), *dummies]).unique().sort()
        return found.filter(~found.is_in(empty.implode())), empty

    @staticmethod
    def _cells(batch: pl.DataFrame, rows: pl.Series, at: int) -> pl.Series:
        return batch.to_series(at) if len(rows) == batch.height else batch.to_series(at).gather(rows)

    def _blank_in(self, batch: pl.DataFrame, rows: pl.Series, columns: list[int]) -> pl.Series:
        for at in columns:
            if len(rows):
                cells = self._cells(batch, rows, at)
                rows = rows.filter((cells < "!").fill_null(value=True))
        return rows if columns else rows.clear()

    def _labelled(self, batch: pl.DataFrame, rows: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The rows whose first cell that is not blank is a label or a mark for missing, and those with no such cell."""
        found = [rows.clear()]
        for at in range(self._width):
            if rows.is_empty():
                break
            cells = self._cells(batch, rows, at)
            if cells.null_count() == len(cells):
                continue
            matches = cells.str.contains(rf"{self._opening}|^[\s\x{{feff}}]*$").fill_null(value=True)
            if at:
                words = cells.filter(~cells.str.contains("[1-9]")).unique()
                matches |= cells.is_in([text for text in words if is_missing(text)]).fill_null(value=True)
            rows, cells = rows.filter(matches), cells.filter(matches)
            is_blank = cells.str.strip_chars(PADDING).fill_null("") == ""
            found.append(rows.filter(~is_blank))
            rows = rows.filter(is_blank)
        return pl.concat(found), rows

    def _worded(self, batch: pl.DataFrame, rows: pl.Series) -> pl.Series:
        """The rows that have a word where every few columns of figures should have one, as a second header does."""
        for at in self._figures:
            if len(rows):
                rows = rows.filter(self._cells(batch, rows, at) >= ":")
        for at in self._figures:
            cells = self._cells(batch, rows, at)
            rows = rows.filter(~cells.is_in([text for text in cells.unique() if is_missing(text)]))
        return rows if self._figures else rows.clear()
