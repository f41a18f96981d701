"""Which of a workbook's sheets is the table."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from periop.errors import TableError, did_you_mean, listed
from periop.messages import Setting
from periop.tables.layout.header import HEADER_SEARCH_ROWS, shapes_under_titles, wanted_in
from periop.tables.layout.shapes import Row, Shape

_FEWEST_WORD_COLUMNS = 4
"""Notes and lists of definitions have fewer."""


class SheetGlimpse(NamedTuple):
    name: str
    names: int
    """How many of the wanted names any row near its top has."""
    is_records: bool
    """Whether it has rows that are like one another, as notes have not."""
    height: int
    width: int
    is_hidden: bool


def glimpse(
    name: str, top: Sequence[Row], height: int, wanted: Collection[str], *, is_hidden: bool
) -> SheetGlimpse:
    """``top`` is the first rows of a sheet that is ``height`` rows long."""
    shapes = shapes_under_titles(top)
    data = {row for row in shapes.rows if shapes.is_like_data(row)}
    used = [shape for shape in shapes.shapes if shape is not Shape.NOTHING]
    is_records = (
        len(used) > 1
        and 2 * len(data) > len(set(shapes.rows))
        and (len(used) >= _FEWEST_WORD_COLUMNS or (len(shapes.rows) > 1 and set(used) != {Shape.WORDS}))
    )
    # A header with nothing under it is a blank form.
    rows = [row for row in top if any(row)][:-1][:HEADER_SEARCH_ROWS]
    names = max((wanted_in(row, wanted) for row in rows if row not in data or row is rows[0]), default=0)
    return SheetGlimpse(name, names, is_records, height, len(used), is_hidden)


def choose_sheet(book: str, sheets: Sequence[SheetGlimpse]) -> str:
    """The one sheet that could be the table. The user must choose if another could be too."""
    sheets = [each for each in sheets if each.width]
    if not sheets:
        raise TableError("table.empty", "{table} is empty.", table=book)
    sheets = [each for each in sheets if each.is_records or each.names > 1] or sheets
    best = max(sheets, key=lambda each: (each.names, not each.is_hidden, each.height * each.width))
    rivals = [each.name for each in sheets if each is best or _could_be_the_data(each, best)]
    if len(rivals) > 1:
        raise TableError(
            "workbook.several_sheets",
            "{table} has several sheets that could be the table: {sheets}.",
            "Choose one with {setting}.",
            table=book,
            sheets=listed(rivals),
            setting=Setting("sheet"),
        )
    return best.name


def _could_be_the_data(sheet: SheetGlimpse, best: SheetGlimpse) -> bool:
    """It names much the same columns, or has room for them under other names and is no mere summary."""
    if 2 * sheet.names > best.names or sheet.names == best.names:
        return True
    is_substantial = sheet.height > best.height or 2 * sheet.width > best.width
    is_out_of_sight = sheet.is_hidden and not best.is_hidden
    return sheet.is_records and 2 * sheet.width > best.names and is_substantial and not is_out_of_sight


def named_sheet(book: str, names: Sequence[str], choice: str | int) -> str:
    """The sheet that the user chose, by its name or its number from 1."""
    for name in names:
        if name.strip().casefold() == str(choice).strip().casefold():
            return name
    if str(choice).isdecimal() and 1 <= int(choice) <= len(names):
        return names[int(choice) - 1]
    raise TableError(
        "workbook.no_such_sheet",
        '{table} has no sheet "{sheet}".{hint} Its sheets are: {sheets}.',
        table=book,
        sheet=choice,
        hint=did_you_mean(str(choice), names),
        sheets=listed(names),
    )
