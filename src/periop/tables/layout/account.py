"""How a table was read: where it was found, and what became of every row of the file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

LayoutKind = Literal["title", "blank", "rule", "repeated header", "total", "note"]
DateSystem = Literal[1900, 1904]


@dataclass(frozen=True)
class HowRead:
    """``file_rows`` is ``header_rows``, plus the ``layout`` rows, plus ``data_rows``."""

    file_rows: int
    """Up to the last that holds anything."""
    data_rows: int
    file: str | None = None
    """Its name without its folders. A data frame and standard input have none."""
    sheet: str | None = None
    other_sheets: tuple[str, ...] = ()
    header_row: int | None = None
    """As a spreadsheet shows it. A format that names its own columns, such as Parquet, has none."""
    header_rows: int = 0
    """2 where a row of headings stands under a row that groups them."""
    layout: Mapping[LayoutKind, int] = field(default_factory=dict)
    hidden_rows: int = 0
    """Among ``data_rows``: a row that is hidden, by hand or by a filter, is read like any other."""
    merged_cells: int = 0
    """The cells that took the value of the merged cell that covers them."""
