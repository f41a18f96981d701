"""What a table's rows of data look like, so that a header, a title or a total can be told from them."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache
from statistics import median
from typing import NamedTuple

from periop.vocabulary.spelling import is_missing

PADDING = " \t\r\n\xa0\ufeff"
FEWEST_ADDED = 3
"""Fewer numbers could add up to another by chance."""
_SAMPLE_CELLS = 30_000
_NUMBER = re.compile(r"(?i)(?:n ?= ?|[<>=≤≥$£€]+ ?)?[-+−]?[\d.,' \xa0]*\d(?:e[+-]?\d+)? ?[%+]?")
_DATE = re.compile(
    r"(?i)(?:\d{1,4}(?:[-/.]\d\d?[-/.]|[-/ ]?[a-z]{3,9}[-/ ]?)\d{1,4}|[a-z]{3,9} \d\d?, \d{4})(?:[ t:]\d.*)?"
    r"|\d\d?:\d\d.*"
)

Row = tuple[str, ...]
"""Trimmed cells, of which an empty one is ""."""


class Shape(Enum):
    NOTHING = auto()
    NUMBER = auto()
    DATE = auto()
    CODE = auto()
    """A word with a digit in it, such as an identifier."""
    WORDS = auto()


FIGURES = (Shape.NUMBER, Shape.DATE)


@lru_cache(maxsize=_SAMPLE_CELLS)
def shape_of(cell: str) -> Shape:
    if len(cell) > 100:
        return Shape.WORDS
    if _NUMBER.fullmatch(cell):
        return Shape.NUMBER
    if _DATE.fullmatch(cell):
        return Shape.DATE
    if is_missing(cell):
        return Shape.NOTHING
    return Shape.CODE if " " not in cell and any(map(str.isdigit, cell)) else Shape.WORDS


def trimmed(cells: Sequence[str | None]) -> Row:
    return tuple([cell.strip(PADDING) if cell else "" for cell in cells])


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def sample_size(width: int, most: int) -> int:
    """How many rows of this width are worth looking at."""
    return min(most, max(_SAMPLE_CELLS // max(width, 1), 10))


class Likeness(NamedTuple):
    fits: int
    """The cells that are like others in their column."""
    clashes: int
    """Those that are not of their column's shape, as a heading over numbers is not."""


class ColumnShapes:
    """What each column holds, going by a sample of rows among which may be titles and headers."""

    def __init__(self, rows: Sequence[Row]) -> None:
        rows = [row for row in rows if any(row)]
        self._sample = rows
        sizes = [len(row) - row.count("") for row in rows]
        fullest = max(sizes, default=0)
        self.usual_size = median([size for size in sizes if 2 * size > fullest] or [0])
        wide = [row for row in rows if self.is_wide(row)]
        # A header seldom has a figure in it.
        self.rows = [row for row in wide if any(shape_of(cell) in FIGURES for cell in row)] or wide
        self._distinct = set(self.rows)
        width = max(map(len, rows), default=0)
        self._cells = [[row[at] if at < len(row) else "" for row in self.rows] for at in range(width)]
        self.shapes = [_usual_shape(cells) for cells in self._cells]

    @cached_property
    def _seen(self) -> Counter[tuple[int, str]]:
        return Counter((at, _pattern(cell)) for row in self._distinct for at, cell in enumerate(row))

    @cached_property
    def _is_categorical(self) -> list[bool]:
        """For each column, whether most of its cells hold something that another does too."""
        return [
            2 * sum(self._seen[at, _pattern(cell)] > 1 for cell in cells if cell) > len(cells)
            for at, cells in enumerate(self._cells)
        ]

    def is_wide(self, row: Row) -> bool:
        return 2 * (len(row) - row.count("")) > self.usual_size

    def is_coded(self, at: int) -> bool:
        """Whether nearly all of a column is identifiers, dates or numbers."""
        shapes = [shape for shape in map(shape_of, self.cells(at)) if shape is not Shape.NOTHING]
        return 10 * shapes.count(Shape.WORDS) < len(shapes) > len(self.rows) / 2

    @cached_property
    def always_filled(self) -> list[int]:
        records = (
            row for row in self._sample if sum(shape_of(cell) is not Shape.NOTHING for cell in row) > 1
        )
        columns = enumerate(zip(*records, strict=False))
        return [at for at, cells in columns if Shape.NOTHING not in map(shape_of, cells)]

    def is_outweighed_by(self, row: Row) -> bool:
        """Whether most of a row's numbers are at least the sums of their columns, as no patient's are."""
        verdicts = []
        for at, cell in enumerate(row):
            if own := _numbers([cell]):
                parts = [each for each in _numbers(self.cells(at)) if each > 0]
                verdicts.append(len(parts) >= FEWEST_ADDED and own[0] >= 0.999 * sum(parts))
        return 2 * sum(verdicts) > len(verdicts)

    def cells(self, at: int) -> list[str]:
        return self._cells[at] if at < len(self._cells) else [""]

    def likeness(self, row: Row) -> Likeness:
        fits = clashes = 0
        own = row in self._distinct
        has_figure = any(shape_of(cell) in FIGURES for cell in row)
        for at, (cell, usual) in enumerate(zip(row, self.shapes, strict=False)):
            shape = shape_of(cell)
            if shape is Shape.NOTHING:
                continue
            if shape is usual if shape in FIGURES else self._seen[at, _pattern(cell)] > own:
                fits += 1
            elif usual in FIGURES:
                clashes += shape is not Shape.CODE or cell[0].isalpha()
            elif usual is Shape.CODE:
                clashes += shape is Shape.WORDS
            elif not has_figure:
                clashes += self._is_categorical[at]
        return Likeness(fits, clashes)

    def has_slipped(self, row: Row) -> bool:
        """Whether a row's last cells are plainly those of the columns to their right, as when one has been deleted."""
        own, gain, moved = row in self._distinct, 0, 0
        for at, cell in reversed(list(enumerate(row[:-1]))):
            if cell:
                pattern, moved = _pattern(cell), moved + 1
                gain += (self._seen[at + 1, pattern] > own * (_pattern(row[at + 1]) == pattern)) - (
                    self._seen[at, pattern] > own
                )
                if gain + (moved > 2) > 1 and len(self.rows) > FEWEST_ADDED:
                    return True
        return False

    @cached_property
    def _starts_coded(self) -> bool:
        return self.is_coded(0)

    def starts_oddly(self, row: Row) -> bool:
        """Whether a row has words where the others have an identifier, a date or a number."""
        return shape_of(row[0]) is Shape.WORDS and self._starts_coded

    def is_one_row(self, first: Row, second: Row) -> bool:
        """Whether the first stops in a cell of words, and the second's figures belong in the columns after that."""
        stop = max((at for at, cell in enumerate(first) if cell), default=0)
        if not stop or shape_of(first[stop]) is not Shape.WORDS or any(second[len(first) - stop :]):
            return False
        moved = zip(map(shape_of, second), self.shapes[stop:], strict=False)
        return {shape is usual for shape, usual in moved if shape in FIGURES} == {True}

    def numbers_the_columns(self, row: Row) -> bool:
        """Whether a row is 1, 2, 3 and so on, as forms print over or under headings, even those of words or dates."""
        counts = all(cell.strip("()[]") == str(at) for at, cell in enumerate(filled(row), 1))
        return (
            counts and len(filled(row)) > FEWEST_ADDED and {*self.shapes} - {Shape.NOTHING} != {Shape.NUMBER}
        )

    def is_like_data(self, row: Row) -> bool:
        fits, clashes = self.likeness(row)
        return fits > clashes if self.is_wide(row) else fits > 1 and not clashes

    def is_like_headings(self, row: Row) -> bool:
        """Whether a row has different words, and no figure, over several columns of numbers or dates."""
        over_figures = [cell for cell, usual in zip(row, self.shapes, strict=False) if usual in FIGURES]
        words = {cell for cell in over_figures if shape_of(cell) is not Shape.NOTHING}
        has_figure = any(shape_of(cell) in FIGURES for cell in row)
        return not has_figure and len(words) > max(self.likeness(row).fits, 1)


def _numbers(cells: Sequence[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"\d+(?:[.,]\d+)?", cell)]


def _usual_shape(cells: Sequence[str]) -> Shape:
    shapes = list(map(shape_of, cells))
    return max(Shape, key=lambda shape: 0 if shape is Shape.NOTHING else shapes.count(shape))


@lru_cache(maxsize=4096)
def _pattern(cell: str) -> str:
    """A word or lone digit as it is, and a code or figure without its particulars: P1 is like Q204."""
    if shape_of(cell) in (Shape.WORDS, Shape.NOTHING) or len(cell) == 1:
        return cell.casefold()
    return "99" if cell.isdigit() else re.sub(r"\d+", "9", re.sub(r"[^\W\d_]", "a", cell))
