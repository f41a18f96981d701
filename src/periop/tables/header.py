"""Finding the header among title rows, and naming the columns."""

from collections.abc import Collection, Sequence

from periop.vocabulary.spelling import name_key, name_stem

HEADER_SEARCH_ROWS = 50
ROW = "\0row"
"""An extra column in every batch: the row's number as a spreadsheet would show it."""

Cells = Sequence[str | None]


def header_fitness(cells: Cells, wanted: Collection[str]) -> tuple[int, int]:
    """How like the header a row is: the wanted names in it, and then the number of different words."""
    words = {cell for cell in cells if cell and any(map(str.isalpha, cell))}
    keys = {key for word in words for key in (name_key(word), name_stem(word))}
    return len(keys.intersection(wanted)), len(words)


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
