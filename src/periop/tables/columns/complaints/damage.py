"""What a spreadsheet or its typist leaves in place of a value, and that cannot safely be undone."""

from collections.abc import Callable, Iterable

import polars as pl

from periop.errors import TableError
from periop.messages import Setting
from periop.vocabulary.responses import quoted

# Excel's form, and that of a float too large to hold every digit. R's 1e+05 has lost nothing.
_SCIENTIFIC = r"^\s*\d(?:[.,]\d+)?(?:E\+\d+|e\+(?:1[5-9]|[2-9]\d))\s*$"
_FEWEST_IN_OUTLINE = 10


def refuse_scientific(texts: pl.Series, place: Callable[[int], str]) -> None:
    """Refuse values like 9.43477E+12, under which many patients or codes would become one."""
    signed = texts.str.contains("+", literal=True)
    if signed.any() and (found := signed & texts.str.contains(_SCIENTIFIC)).any():
        position = found.arg_true()[0]
        raise TableError(
            "columns.scientific_notation",
            "{place}: {value} has been turned into scientific notation, as a spreadsheet does to long numbers, and "
            "its last digits are lost.",
            "Export the column again as text.",
            place=place(position),
            value=quoted(texts[position]),
        )


def refuse_ditto_marks(
    texts: pl.Series, place: Callable[[int], str], explained: Iterable[str], marks: frozenset[str]
) -> None:
    """Leaving such rows out would keep only the first of each run. ``explained`` are the mapping's spellings."""
    marks = marks - {text.lower() for text in explained}
    forms = [form for mark in marks for form in (mark, mark.upper(), mark.capitalize(), mark.title())]
    if (found := texts.is_in(forms)).any():
        position = found.arg_true()[0]
        raise TableError(
            "columns.ditto_mark",
            "{place}: {value} seems to stand for the cell above. Write the value on every row.",
            "If it means something else, say what under values in a mapping file ({mapping}).",
            place=place(position),
            value=texts[position],
            mapping=Setting("mapping"),
        )


def refuse_outline(cells: pl.Series, place: Callable[[int], str], name: str) -> None:
    """Refuse a column that is mostly empty, and written only at its top and where it changes, as in a pivot table."""
    if 2 * cells.null_count() <= len(cells) or len(cells) < _FEWEST_IN_OUTLINE or cells[0] is None:
        return
    written = cells.drop_nulls()
    if len(written) > 1 and (written != written.shift()).all():
        raise TableError(
            "columns.outline",
            "{place} is empty, as most are: the column seems to be written only where it changes. Fill it down.",
            'If the empty cells are unknown, write   missing = [""]   under [{name}] in a mapping file ({mapping}).',
            place=place(cells.is_null().arg_true()[0]),
            name=name,
            mapping=Setting("mapping"),
        )
