"""The summary blocks of a report, in a terminal."""

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text as Plain

from periop.cli.terminal import printable
from periop.reports.document import SYNTHETIC_LABEL, Bullets, Caution, Code, Document, Heading, Table, Text

_TEXT_WIDTH = 100


def print_summary(document: Document) -> None:
    console = Console(highlight=False)
    console.print(_plain(console, document.title, "bold"))
    _paragraph(console, document.subtitle)
    if document.synthetic:
        console.print(_plain(console, SYNTHETIC_LABEL, "magenta"))
    for block in document.blocks():
        if not block.summary or isinstance(block, Caution):
            continue
        console.print()
        match block:
            case Text():
                _paragraph(console, block.text)
            case Heading():
                console.print(_plain(console, block.text, "bold"))
            case Code():
                indented = "\n".join(f"  {line}" for line in block.text.splitlines())
                console.print(_plain(console, indented, "cyan"), soft_wrap=True)
            case Bullets():
                for item in block.items:
                    _paragraph(console, f"- {item}")
            case Table():
                _table(console, block)


def _plain(console: Console, text: str, style: str = "") -> Plain:
    return Plain(printable(text, console.encoding), style)


def _paragraph(console: Console, text: str, style: str = "") -> None:
    if not console.is_terminal:
        console.print(_plain(console, text, style), soft_wrap=True)
        return
    console.print(_plain(console, text, style), width=min(console.width, _TEXT_WIDTH))


def _table(console: Console, table: Table) -> None:
    if table.caption:
        _paragraph(console, table.caption, "bold")
    # A file or pipe has no edge to wrap at.
    target = console if console.is_terminal else Console(width=10_000)
    for number, columns in enumerate(_columns_that_fit(table, target.width)):
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index in columns:
            justify: JustifyMethod = "left" if index < table.labels else "right"
            grid.add_column(_plain(console, table.columns[index]), justify=justify, overflow="fold")
        for row in table.rows:
            if isinstance(row, str):
                grid.add_row(_plain(console, row, "bold"))
            else:
                grid.add_row(*(_plain(console, row[index]) for index in columns))
        target.line(min(number, 1))
        target.print(grid)
    if table.note:
        _paragraph(console, table.note, "dim")


def _columns_that_fit(table: Table, width: int) -> list[list[int]]:
    """The columns of each part of a table that is too wide. Every part repeats the labels."""
    headings = [max(column.split(), key=len, default="") for column in table.columns]  # they may wrap
    rows = (row for row in table.rows if not isinstance(row, str))
    widths = [max(map(len, cells)) + 2 for cells in zip(headings, *rows, strict=True)]
    labels = list(range(min(table.labels, len(widths))))
    room = max(width + 2 - sum(widths[: table.labels]), width // 2)  # long labels wrap instead
    parts: list[list[int]] = [[]]
    for index in range(table.labels, len(widths)):
        if parts[-1] and sum(widths[each] for each in (*parts[-1], index)) > room:
            parts.append([])
        parts[-1].append(index)
    return [labels + part for part in parts]
