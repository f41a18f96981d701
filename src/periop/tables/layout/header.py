"""Finding the header among title rows, and naming the columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from periop.errors import TableError, counted, warn
from periop.messages import Setting
from periop.tables.layout.shapes import FIGURES, ColumnShapes, Row, Shape, filled, sample_size, shape_of
from periop.tables.layout.totals import RULE, says_summary
from periop.vocabulary.spelling import is_missing, name_key, name_stem, plain

HEADER_SEARCH_ROWS = 50
ROW = "\0row"
"""An extra column in every batch: the row's number as a spreadsheet would show it."""

_UNIT = re.compile(
    r"[(\[]?(?:years?|yrs?|months|days|hours|kg|g|cm|ml|%|mmhg|bpm"
    r"|(?:[kmnpuμ]?(?:g|mol|l|eq|iu|u)|x? ?10[*^e]?\d+|beats|breaths)?/(?:[dmuμ]?l|min|kg|m2|mol)(?:/.+)?)[)\]]?"
)


@dataclass(frozen=True)
class Header:
    titles: Sequence[Row]
    """All the rows above it."""
    rows: Sequence[Row]
    """One, or two where the upper groups the lower."""

    @property
    def end(self) -> int:
        """The number of its last row."""
        return len(self.titles) + len(self.rows)

    @property
    def cells(self) -> Row:
        """Each column's heading: the lower of two, after its group's if other columns have the same one."""
        if len(self.rows) == 1:
            return self.rows[0]
        upper, lower = zip(*zip_longest(*self.rows, fillvalue=""), strict=True)
        groups: list[str] = list(accumulate(upper, lambda before, cell: cell or before))
        uses = Counter(lower)
        return tuple(
            f"{group} {own}".strip() if own and (uses[own] > 1 or is_unit(own)) else own or above
            for above, group, own in zip(upper, groups, lower, strict=True)
        )


def is_unit(cell: str) -> bool:
    return _UNIT.fullmatch(plain(cell)) is not None and not is_missing(cell)


def wanted_in(cells: Row, wanted: Collection[str]) -> int:
    """How many of the wanted names a row has."""
    words = {cell for cell in cells if len(cell) < 200 and any(map(str.isalpha, cell))}
    return len({*map(name_key, words), *map(name_stem, words)}.intersection(wanted))


def rows_to_search(header_row: int | None) -> int:
    """How many rows from the top of a file `find_header` needs."""
    return (header_row or HEADER_SEARCH_ROWS) + HEADER_SEARCH_ROWS


def shapes_under_titles(rows: Sequence[Row]) -> ColumnShapes:
    """The shapes of the columns, from the last of a file's first rows."""
    rows = [row for row in rows if not _says_nothing(row)]
    return ColumnShapes(rows[-sample_size(max(map(len, rows), default=0), len(rows)) :])


def find_header(name: str, rows: Sequence[Row], wanted: Collection[str], header_row: int | None) -> Header:
    """The header among a file's first rows. It is told by its shape, and the ``wanted`` names only break ties."""
    if all(map(_says_nothing, rows)):
        raise TableError("table.empty", "{table} is empty.", table=name)
    shapes = shapes_under_titles(rows)
    if header_row is None:
        at = _by_shape(name, rows, shapes, wanted)
        _refuse_units_above(name, rows, at, shapes)
        return _with_its_other_row(rows, at, shapes)
    if header_row > len(rows) or not any(rows[header_row - 1]):
        raise TableError(
            "layout.empty_header", "{table} has no header in row {row}.", table=name, row=header_row
        )
    if passed := [number for number, row in enumerate(rows[: header_row - 1], 1) if _is_data(row, shapes)]:
        warn(
            "layout.data_above_chosen_header",
            "{table}: left out {rows} like data above the header that was chosen (first: row {row}).",
            table=name,
            rows=counted(len(passed), "row"),
            row=passed[0],
        )
    return Header(rows[: header_row - 1], [rows[header_row - 1]])


def _says_nothing(row: Row) -> bool:
    return all(re.fullmatch(RULE, cell) for cell in filled(row))


def _is_data(row: Row, shapes: ColumnShapes) -> bool:
    first, *others = filled(row) or [""]
    # Sums are often kept over the headings of their columns, where a filter cannot hide them.
    is_unlabelled = (
        shape_of(first) is Shape.NUMBER and not (row[0] or shapes.is_wide(row)) and shapes.is_coded(0)
    )
    is_total = (is_unlabelled or says_summary(first)) and all(
        shape_of(cell) is Shape.NUMBER for cell in others
    )
    is_layout = _says_nothing(row) or first.endswith(":") or is_total or shapes.numbers_the_columns(row)
    return not is_layout and shapes.is_like_data(row)


def _contrast(row: Row, shapes: ColumnShapes) -> int:
    """How unlike its columns a row is, in the way that headings are: words over figures, and no figures itself."""
    return max(shapes.likeness(row).clashes - 2 * sum(shape_of(cell) in FIGURES for cell in row), 0)


def _by_shape(name: str, rows: Sequence[Row], shapes: ColumnShapes, wanted: Collection[str]) -> int:
    """Of the rows above the first of data, the one that stands out most from the columns under it."""
    searched = [at for at, row in enumerate(rows[:HEADER_SEARCH_ROWS]) if not _says_nothing(row)]
    data = [at for at in searched if _is_data(rows[at], shapes)]
    first_data = data[0] if data else len(rows)
    contrasts = {at: _contrast(rows[at], shapes) for at in searched if at not in data}
    names = {at: wanted_in(rows[at], wanted) for at in contrasts}

    def merit(at: int) -> tuple[int, ...]:
        stands_out = 2 * contrasts[at] > max(contrasts.values())
        headings = len(set(filled(rows[at]))) if contrasts[at] else 0
        return shapes.is_wide(rows[at]), stands_out, names[at], contrasts[at], headings

    above = [at for at in contrasts if at < first_data and (shapes.is_wide(rows[at]) or names[at])]
    below = [
        at for at in contrasts if at > first_data and (shapes.is_like_headings(rows[at]) or names[at] > 1)
    ]
    # A title of several cells must not hide that the real header has been sorted in among the data.
    if above and (names[best := max(above, key=merit)] or all(merit(at) <= merit(best) for at in below)):
        return best
    if below:
        header = max(below, key=merit) + 1
        raise TableError(
            "layout.data_above_header",
            "{table}: row {header} looks like the header, but row {row}, above it, looks like data.",
            "Move the header to the top.",
            "If the rows above it are not data, use {setting}.",
            table=name,
            header=header,
            row=first_data + 1,
            setting=Setting("header_row", header),
        )
    # Headings may be figures, such as years. A value that is also a name, such as "Died", settles nothing.
    if data and (wanted_in(rows[first_data][:1], wanted) or wanted_in(rows[first_data], wanted) > 1):
        others = {cell for row in rows if row != rows[first_data] for cell in row}
        if wanted_in(tuple(cell for cell in rows[first_data] if cell not in others), wanted):
            return first_data
    raise TableError(
        "layout.no_header",
        "{table} seems to have no header: no row of headings stands above its data, in its first {most} rows.",
        "Add a row of column names at the top.",
        "If it has one, give its number with {setting}.",
        table=name,
        most=HEADER_SEARCH_ROWS,
        setting=Setting("header_row"),
    )


def _refuse_units_above(name: str, rows: Sequence[Row], header: int, shapes: ColumnShapes) -> None:
    """Passing over a row of units as a title would risk reading mg/dL as mmol/L."""
    for at, row in enumerate(rows[:header]):
        unsaid = [
            f"{heading} ({cell.strip('()[]')})"
            for cell, heading, shape in zip(row, rows[header], shapes.shapes, strict=False)
            if shape is Shape.NUMBER and heading[:1].isalpha() and is_unit(cell)
            if not name_key(heading).endswith(name_key(cell))
        ]
        if unsaid and 2 * sum(map(is_unit, row)) >= len(filled(row)):
            raise TableError(
                "layout.units_above",
                "{table}, row {row} holds units, above the header.",
                'Delete it, and give any unit that matters in the header, as in "{example}".',
                "To pass over it, use {setting}.",
                table=name,
                row=at + 1,
                example=unsaid[0],
                setting=Setting("header_row", header + 1),
            )


def _with_its_other_row(rows: Sequence[Row], at: int, shapes: ColumnShapes) -> Header:
    """Two rows are one header if neither names every column by itself."""
    own = rows[at]
    lacking = [
        column
        for column, heading in enumerate(own)
        if not heading and any(shapes.cells(column)) and _cell(rows, at + 1, column)
    ]
    if lacking and _is_headings(rows[at + 1], shapes) and shapes.likeness(rows[at + 1]).clashes:
        return Header(rows[:at], rows[at : at + 2])
    uses = Counter(own)
    is_completed = any(
        _cell(rows, at - 1, column) and (uses[heading] > 1 if heading else any(shapes.cells(column)))
        for column, heading in enumerate(own)
    )
    if is_completed and len(filled(rows[at - 1])) > 1 and _is_headings(rows[at - 1], shapes):
        return Header(rows[: at - 1], rows[at - 1 : at + 1])
    return Header(rows[:at], [own])


def _cell(rows: Sequence[Row], at: int, column: int) -> str:
    return rows[at][column] if 0 <= at < len(rows) and column < len(rows[at]) else ""


def _is_headings(row: Row, shapes: ColumnShapes) -> bool:
    is_plain = not _says_nothing(row) and not any(shape_of(cell) in FIGURES for cell in row)
    return is_plain and not shapes.likeness(row).fits


def column_names(header: Sequence[str | None]) -> list[str]:
    """Names that are trimmed, present and different. A repeated ``asa`` becomes ``asa (2)``."""
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for position, cell in enumerate(header, start=1):
        name = first = (cell or "").strip().strip("\ufeff") or unnamed(position)
        while name in names:
            copies[first] += 1
            name = f"{first} ({copies[first] + 1})"
        names[name] = None
    return list(names)


def unnamed(position: int) -> str:
    return f"column {position}"
