"""Whether a row that looks odd is a blank, a rule, a repeated header, a total or a note, or is data after all."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Literal

import polars as pl

from periop.errors import TableError
from periop.messages import Setting
from periop.tables.layout.account import LayoutKind
from periop.tables.layout.appendages import fillers_among, notes_below, sums_among
from periop.tables.layout.header import ROW, Header, column_names, is_unit
from periop.tables.layout.shapes import (
    FIGURES,
    ColumnShapes,
    Row,
    Shape,
    filled,
    sample_size,
    shape_of,
    trimmed,
)
from periop.tables.layout.suspects import TOP_ROWS
from periop.tables.layout.totals import (
    DUMMY,
    EXAMPLE,
    NAMES_PATIENT,
    NOTE,
    RULE,
    SET_ASIDE,
    are_dummies_rare,
    is_prose,
    is_unmistakable,
    says_summary,
    says_total,
)
from periop.tables.options import TableOptions, odd_rows
from periop.vocabulary.responses import quoted
from periop.vocabulary.spelling import name_key, plain

_SAMPLE_ROWS = 500
_SENTENCE_WORDS = 4

_DOUBTS: dict[str, tuple[LayoutKind, str]] = {
    "total": ("total", "a total"),
    "formulas": ("note", "what formulas give on an empty line"),
    "example": ("note", "a template's example or a dummy patient"),
    "struck": ("note", "deleted, as it is struck through"),
    "headings": ("repeated header", "more headings, which may name other columns or units"),
}
"""What else a row could be, as a kind of layout and in words."""

_Verdict = LayoutKind | Literal["data"]


class RowJudge:
    """Judges rows against the data in a table's ``first`` batch, whose first columns are the header's as text.

    A row is layout only if it could not be a patient's. One that could be either is refused, unless the option
    ``totals`` says what to do with it.
    """

    def __init__(self, name: str, header: Header, first: pl.DataFrame, options: TableOptions) -> None:
        self._name, self._header, self._options = name, header, options
        self._width = len(header.cells)
        self._values: set[tuple[int, str]] = set()
        """Labels such as "Total" that some patient has in a column."""
        self.shapes = self._shapes_of(first)

    @cached_property
    def _headings(self) -> set[Row]:
        return {_keys(row) for row in self._header.rows}

    @cached_property
    def _titles(self) -> set[Row]:
        return {tuple(map(plain, filled(row))) for row in self._header.titles if any(row)}

    @cached_property
    def naming(self) -> list[int]:
        """The columns after the first that name or number the patient, and in which a dummy would stand out."""
        named = (at for at, key in enumerate(_keys(self._header.cells)) if re.fullmatch(NAMES_PATIENT, key))
        return [at for at in named if at and are_dummies_rare(self.shapes.cells(at))]

    @property
    def openings(self) -> list[str]:
        """What a title or a header, in any order, would start with if it came again."""
        firsts = (filled(row)[0] for row in (*self._header.rows, *self._header.titles) if any(row))
        return [text for text in (*firsts, *self._header.cells) if any(map(str.isalpha, text))]

    def rows(self, batch: pl.DataFrame) -> list[Row]:
        return [trimmed(row[: self._width]) for row in batch.rows()]

    def _shapes_of(self, batch: pl.DataFrame) -> ColumnShapes:
        # From end to end, since a table is often sorted, or pasted together from several.
        size = sample_size(self._width, _SAMPLE_ROWS)
        rows = self.rows(batch.head(3)) + self.rows(batch.slice(3).gather_every(batch.height // size + 1))
        return ColumnShapes([row for row in rows if not self._is_bare(row) and not self._is_worded_note(row)])

    def layout_among(self, batch: pl.DataFrame, positions: pl.Series) -> dict[int, tuple[LayoutKind, Row]]:
        if positions.is_empty():
            return {}
        rows = self.rows(batch[positions])
        first_seen = dict(zip(reversed(rows), batch[ROW].gather(positions).reverse(), strict=True))
        self._note_values(positions, rows)
        prose = self._prose_among(batch, positions)
        verdicts: dict[Row, _Verdict] = {
            row: "note" if row in prose else self._verdict(row, first_seen[row])
            for row in dict.fromkeys(rows)
        }
        placed = dict(zip(positions, rows, strict=True))
        found = {at: (kind, row) for at, row in placed.items() if (kind := verdicts[row]) != "data"}
        # A lone cell over a repeated header is that part's title, such as its year.
        for at, row in placed.items():
            is_lone = len(filled(row)) == 1 < len(row) - 1
            if is_lone and at not in found and verdicts.get(placed.get(at + 1, ())) == "repeated header":
                found[at] = "note", row
        for at, row in placed.items():
            is_heading = 0 < len(filled(row)) <= min(2, len(row) - 2)
            if is_heading and re.fullmatch(SET_ASIDE, plain(filled(row)[0])):
                self._refuse_set_aside(batch[at : at + 2 * TOP_ROWS], {row for _, row in found.values()})
            if at and at not in found and not row[-1] and self.shapes.starts_oddly(row):
                self._refuse_broken_line(batch[at - 1 : at + 1])
        return found

    def _prose_among(self, batch: pl.DataFrame, positions: pl.Series) -> set[Row]:
        """Notes with an unquoted comma. A space follows it, as none follows the table's own."""
        if self._width < 2 or batch.to_series(1).head(2).str.starts_with(" ").any():
            return set()
        spaced = positions.filter(batch.to_series(1).gather(positions).str.starts_with(" "))
        rows = (row[: self._width] for row in batch[spaced].rows())
        return {trimmed(row) for row in rows if row[0] and is_prose([cell for cell in row if cell])}

    def _refuse_broken_line(self, pair: pl.DataFrame) -> None:
        if self.shapes.is_one_row(*self.rows(pair)) and self._options.get("totals") != "keep":
            raise odd_rows(
                "layout.broken_line",
                "{table}, row {row} seems to be the rest of the row above, as when a cell with a line break is not in "
                "double quotes. Join the two.",
                table=self._name,
                row=pair[ROW][1],
            )

    def _refuse_set_aside(self, rows: pl.DataFrame, layout: set[Row]) -> None:
        """``rows`` start with a heading such as "Excluded". Where those that it heads end, only their keeper knows."""
        heading, *below = self.rows(rows)
        is_title = tuple(map(plain, filled(heading))) in self._titles
        heads_data = any(row not in layout and self.shapes.is_like_data(row) for row in below)
        if heads_data and not is_title and self._options.get("totals") != "keep":
            raise odd_rows(
                "layout.rows_set_aside",
                "{table}, row {row}: the rows under {heading} may not belong in it. Delete those that do not.",
                "If they all do, add {setting}.",
                table=self._name,
                row=rows[ROW][0],
                heading=quoted(filled(heading)[0]),
            )

    def _note_values(self, positions: pl.Series, rows: list[Row]) -> None:
        """A label is a value if it stands beside other words, or starts three rows running, as no total does."""
        labels = {row: (at, plain(row[at])) for row in set(rows) if (at := self._label(row)) is not None}
        self._values.update(label for row, label in labels.items() if not self._is_bare(row))
        whole = {
            at: labels[row]
            for at, row in zip(positions, rows, strict=True)
            if row in labels and not self._lacking(row)
        }
        self._values.update(
            label for at, label in whole.items() if whole.get(at - 1) == label == whole.get(at - 2)
        )

    def _lacking(self, row: Row) -> list[int]:
        """The columns that every row of data fills, and this one does not."""
        return [at for at in self.shapes.always_filled if shape_of(row[at]) is Shape.NOTHING]

    def _verdict(self, row: Row, number: int) -> _Verdict:
        cells = filled(row)
        is_rule = cells and all(re.fullmatch(f"{RULE}|-+", cell) for cell in cells)
        if is_rule or (number == self._header.end + 1 and self.shapes.numbers_the_columns(row)):
            return "rule"
        # Recoding a blank row leaves it mostly empty, and otherwise "unknown".
        if 2 * len(cells) < len(row) and all(shape_of(cell) is Shape.NOTHING for cell in cells):
            return "blank"
        if _keys(row) in self._headings:
            return "repeated header"
        if self._is_worded_note(row):
            return "note"
        self._refuse_other_separator(row, number)
        if (at := self._label(row)) is not None:
            return self._total_or_data(row, at, number)
        if self._is_lone_note(row):
            return "note"
        if self._is_example(row, number):
            return self._in_doubt("example", number, row)
        return self._headings_or_data(row, number)

    def _refuse_other_separator(self, row: Row, number: int) -> None:
        """A whole row that has landed in its first cell, as when two exports are joined, would count as no answers."""
        if len(row) > 2 and 2 * len(filled(row)) <= len(row) and self._options.get("totals") != "keep":
            for mark in ",;\t|":
                parts = tuple(map(str.strip, row[0].split(mark)))
                if len(parts) == len(row) and any(shape_of(part) in FIGURES for part in parts):
                    raise odd_rows(
                        "layout.other_separator",
                        "{table}, row {row} is all in one cell, parted by {mark!r}. Part it as the others are.",
                        table=self._name,
                        row=number,
                        mark=mark,
                    )

    def _is_example(self, row: Row, number: int) -> bool:
        """Whether a row says so in its first cell, or at the top of a table in any, where that is no usual value."""
        if re.fullmatch(DUMMY, plain(row[0])) and are_dummies_rare(self.shapes.cells(0)):
            return True
        if any(re.fullmatch(DUMMY, plain(row[at])) for at in self.naming):
            return True
        cells = row if number <= self._header.end + TOP_ROWS else row[:1]
        return any(
            re.fullmatch(EXAMPLE, plain(cell)) and self.shapes.cells(at).count(cell) <= TOP_ROWS
            for at, cell in enumerate(cells)
        )

    def _label(self, row: Row) -> int | None:
        """Where a row that starts with "Total", or the like, has that word."""
        at = next((at for at, cell in enumerate(row) if shape_of(cell) is not Shape.NOTHING), None)
        return at if at is not None and shape_of(row[at]) not in FIGURES and says_summary(row[at]) else None

    def _is_bare(self, row: Row) -> bool:
        """Whether a row has such a label, and otherwise only numbers and fillers such as "All wards"."""
        return self._label(row) is not None and all(
            shape_of(cell) in (Shape.NOTHING, Shape.NUMBER)
            or says_summary(cell)
            or plain(cell).startswith("all ")
            for cell in row
        )

    def _total_or_data(self, row: Row, at: int, number: int) -> _Verdict:
        label, shapes = row[at], self.shapes
        if self._options.get("keep_totals") and says_total(label):
            return "data"
        is_out_of_place = is_unmistakable(label) or shapes.is_coded(at)
        if not self._is_bare(row):
            return self._in_doubt("total", number, row) if is_out_of_place else "data"
        lacking = self._lacking(row)
        # Excel names a subtotal after its group, as in "Ward 3 Total".
        lacks_identifier = not row[0] and shapes.is_coded(0) and (0 in lacking or label.endswith(" Total"))
        is_unlike = is_out_of_place or len(lacking) > 1 or lacks_identifier or shapes.is_outweighed_by(row)
        is_a_value = (at, plain(label)) in self._values or label in shapes.cells(at)
        if is_unlike == is_a_value:
            return self._in_doubt("total", number, row)
        return "total" if is_unlike else "data"

    def _is_worded_note(self, row: Row) -> bool:
        """A title again, or a line such as "Page 2"."""
        cells = filled(row)
        if not 0 < len(cells) <= 2 <= len(row):
            return False
        texts = tuple(map(plain, cells))
        first, *others = (re.fullmatch(NOTE, text) for text in texts)
        is_captioned = ":" in texts[0] and (len(texts) <= len(row) / 2 or not row[-1])
        is_title = texts in self._titles and shape_of(cells[0]) is Shape.WORDS
        return is_title or bool(first and (all(others) or is_captioned))

    def _is_lone_note(self, row: Row) -> bool:
        """Words with nothing beside them, under numbers or dates, or a longer sentence than the first column has."""
        if len(row) <= 2 or any(row[1:]) or shape_of(row[0]) is not Shape.WORDS:
            return False
        longest = max((len(cell.split()) for cell in self.shapes.cells(0)), default=0)
        is_under_figures = self.shapes.is_coded(0) and self.shapes.shapes[0] in FIGURES
        return is_under_figures or len(row[0].split()) >= max(_SENTENCE_WORDS, longest + 2)

    def _headings_or_data(self, row: Row, number: int) -> _Verdict:
        """The columns under a header in another order would be read as one another."""
        own, keys = _keys(self._header.cells), _keys(row)
        named = {key for key in keys if key[:1].isalpha()}.intersection(own)
        is_named = len(named) > 1 and 2 * len(named) >= len(filled(row))
        if is_named and any(key in named and key != above for key, above in zip(keys, own, strict=False)):
            raise TableError(
                "layout.second_header",
                "{table}, row {row} is another header, whose columns are not in the order of those in row {header}.",
                "Put the two parts' columns in the same order, or keep them in separate files.",
                table=self._name,
                row=number,
                header=self._header.end,
            )
        is_headings = is_named or self.shapes.is_like_headings(row)
        if is_headings or number <= self._header.end + TOP_ROWS:
            self._refuse_units_in(row, number)
        if is_headings:
            return self._in_doubt("headings", number, row)
        if not row[-1] and self.shapes.has_slipped(row) and self._options.get("totals") != "keep":
            raise odd_rows(
                "layout.slipped_row",
                "{table}, row {row} seems to lack a cell, so that its others are each one column too far left.",
                table=self._name,
                row=number,
            )
        return "data"

    def appendages(self, kept: pl.DataFrame, struck: Collection[int]) -> dict[int, tuple[LayoutKind, Row]]:
        """By their positions, the rows of a whole table that are no data, though each looked like it.

        ``struck`` are the numbers of those that have a cell struck through.
        """
        notes = notes_below(kept, self.shapes)
        found: dict[int, tuple[LayoutKind, Row]] = {at: ("note", self.rows(kept[at])[0]) for at in notes}
        kept = kept[: notes.start]
        doubts = {
            "struck": kept[ROW].is_in(struck).arg_true() if struck else (),
            "formulas": fillers_among(kept, self.shapes),
            "total": () if self._options.get("keep_totals") else sums_among(kept, self.shapes),
        }
        for doubt, positions in doubts.items():
            for at in positions:
                (row,) = self.rows(kept[at])
                if (kind := self._in_doubt(doubt, kept[ROW][at], row)) != "data":
                    found[at] = kind, row
        return found

    def _in_doubt(self, doubt: str, number: int, row: Row) -> _Verdict:
        kind, other = _DOUBTS[doubt]
        if choice := self._options.get("totals"):
            return "data" if choice == "keep" else kind
        raise TableError(
            "layout.row_in_doubt",
            "{table}, row {row}, which starts with {label}, could be data or could be {other}.",
            "Delete it if it is not data.",
            "To settle every such row, use {settings}.",
            table=self._name,
            row=number,
            label=quoted((filled(row) or [""])[0]),
            other=other,
            settings=[Setting("totals", "keep"), Setting("totals", "drop")],
        )

    def _refuse_units_in(self, row: Row, number: int) -> None:
        """Dropping a row of units would lose what it says, and so risk reading g/L as g/dL."""
        if any(shape_of(cell) in FIGURES for cell in row):
            return
        for at, (cell, shape) in enumerate(zip(row, self.shapes.shapes, strict=False)):
            if shape is Shape.NUMBER and is_unit(cell):
                raise TableError(
                    "layout.units_row",
                    "{table}, row {row} holds units, not data.",
                    'Delete it, and give any unit that matters in the header, as in "{example}".',
                    table=self._name,
                    row=number,
                    example=f"{column_names(self._header.cells)[at]} ({cell.strip('()[]')})",
                )


def _keys(row: Row) -> Row:
    """A row's cells whatever their case and punctuation, without any empty ones at its end."""
    last = max((at for at, cell in enumerate(row) if cell), default=-1)
    return tuple(map(name_key, row[: last + 1]))
