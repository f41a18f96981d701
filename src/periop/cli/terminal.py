"""The summary blocks of a report, in a terminal."""

import re

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text as Plain

from periop.reports.document import SYNTHETIC_LABEL, Bullets, Caution, Code, Document, Heading, Table, Text

_TEXT_WIDTH = 100
_asides: set[str] = set()
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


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


def print_warnings(document: Document) -> None:
    """The document's warnings, but for those that were printed while the job ran."""
    cautions = (block.text for block in document.blocks() if isinstance(block, Caution) and block.summary)
    for warning in (*document.warnings, *cautions):
        if (line := f"Warning: {warning}") not in _asides:
            print_aside(line, "yellow")
    _asides.clear()


def print_aside(text: str, style: str = "") -> None:
    """A line on standard error, where it stays out of piped results."""
    _asides.add(text)
    console = Console(stderr=True, highlight=False)
    console.print(_plain(console, text, style), soft_wrap=True)


def _plain(console: Console, text: str, style: str = "") -> Plain:
    """Text with no markup or control codes, in characters that the stream can carry."""
    text = _CONTROL.sub(" ", text.replace("−", "-"))
    return Plain(text.encode(console.encoding, "replace").decode(console.encoding), style)


def _paragraph(console: Console, text: str, style: str = "") -> None:
    if not console.is_terminal:
        console.print(_plain(console, text, style), soft_wrap=True)
        return
    console.print(_plain(console, text, style), width=min(console.width, _TEXT_WIDTH))


def _table(console: Console, table: Table) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(table.columns):
        is_label = index < table.labels
        grid.add_column(_plain(console, column), justify="left" if is_label else "right", overflow="fold")
    for row in table.rows:
        if isinstance(row, str):
            grid.add_row(_plain(console, row, "bold"))
        else:
            grid.add_row(*(_plain(console, cell) for cell in row))
    _paragraph(console, table.caption, "bold")
    # A file or pipe has no edge to wrap at.
    (console if console.is_terminal else Console(width=1000)).print(grid)
    if table.note:
        _paragraph(console, table.note, "dim")
