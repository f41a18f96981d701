"""Finding the header among title rows, and naming the columns."""

from collections.abc import Collection, Sequence

from periop.vocabulary.spelling import name_key, name_stem

HEADER_SEARCH_ROWS = 50
ROW = "\0row"
"""An extra column in every batch: the row's number as a spreadsheet would show it."""

Cells = Sequence[str | None]


def wanted_in(cells: Cells, wanted: Collection[str]) -> int:
    """How many of the wanted names a row has."""
    words = _words(cells)
    return len({*map(name_key, words), *map(name_stem, words)}.intersection(wanted))


def choose_header(rows: Sequence[tuple[int, Cells]], wanted: Collection[str]) -> int:
    """Which of these rows, each with its position, is the header: the one with the most wanted names, then words.

    If a row like it stands further up, with other rows between, two exports have been joined. The first is then
    the header, so that no patient is taken for a title.
    """
    found = [wanted_in(cells, wanted) for _, cells in rows]
    best = max(range(len(rows)), key=lambda index: (found[index], len(_words(rows[index][1]))))
    filled = {position for position, cells in rows if any(cell and cell.strip(" ,;\t") for cell in cells)}
    for index, (position, _) in enumerate(rows):
        if found[index] > max(found[best] / 2, 1) and any(
            position < other < rows[best][0] for other in filled
        ):
            return index
    return best


def _words(cells: Cells) -> set[str]:
    return {cell for cell in cells if cell and any(map(str.isalpha, cell))}


def column_names(header: Cells) -> list[str]:
    """Names that are trimmed, present and different. A repeated ``asa`` becomes ``asa (2)``."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = first = (cell or "").strip().strip("\ufeff") or unnamed(position)
        copies = 1
        while name in names:
            copies += 1
            name = f"{first} ({copies})"
        names[name] = None
    return list(names)


def unnamed(position: int) -> str:
    return f"column {position}"
