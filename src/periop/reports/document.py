"""What a report says, apart from how it is shown. The page, the terminal and saved files all read this.

All text is plain: it is escaped wherever it is shown, so it may hold the user's own words.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from periop.messages import FrontEnd, worded

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:
    Axes = Figure = Any  # for annotations, since Matplotlib is slow to import and is needed only to draw

DISCLAIMER = "periop is software for research and audit, not a certified medical device."
SYNTHETIC_LABEL = "Synthetic data: these patients are made up."
PAGE_WIDTH = 7.2  # inches

Row = Mapping[str, str]


@dataclass(frozen=True)
class _Words:
    text: str
    _: KW_ONLY
    summary: bool = False


class Text(_Words):
    """A paragraph. Blocks marked ``summary`` are also printed in the terminal."""


class Heading(_Words):
    """A heading within a section."""


class Code(_Words):
    """A command or rules, with line breaks and indentation kept."""


@dataclass(frozen=True)
class Caution(_Words):
    """A warning beside the thing that it is about. In the terminal it goes to standard error."""

    _: KW_ONLY
    summary: bool = True


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    _: KW_ONLY
    summary: bool = False


@dataclass(frozen=True)
class Table:
    """Formatted cells. ``name`` is the stem of its file when saved.

    A row that is one string, not a sequence of them, is a heading over the rows that follow. The first
    ``labels`` columns are words, and the rest are aligned as numbers. ``across`` says what those others are,
    if they are several of a kind, such as predictors.
    """

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str] | str]
    _: KW_ONLY
    note: str = ""
    labels: int = 1
    across: str = ""
    summary: bool = False

    @classmethod
    def of(cls, name: str, caption: str, rows: Iterable[Row | str], first: str = "", **options: Any) -> Self:
        """From rows that have their cells by heading. The heading "" stands for ``first``, which may be the user's."""
        rows = list(rows)
        headings: Row = next((row for row in rows if not isinstance(row, str)), {})
        cells = [row if isinstance(row, str) else list(row.values()) for row in rows]
        return cls(name, caption, [heading or first for heading in headings], cells, **options)


@dataclass(frozen=True)
class Chart:
    """A figure. ``draw`` is given an empty Matplotlib figure in the house style, and only if it is shown."""

    name: str
    caption: str
    draw: Callable[[Figure], object]
    _: KW_ONLY
    height: float = 3.6
    width: float = PAGE_WIDTH
    summary: bool = False


Block = Text | Caution | Heading | Code | Bullets | Table | Chart


@dataclass
class Section:
    """Plain text among its blocks is a paragraph. A table with no columns is left out, as is an empty section."""

    title: str
    blocks: Sequence[Block]

    def __init__(self, title: str, blocks: Iterable[Block | str]) -> None:
        given = (Text(each) if isinstance(each, str) else each for each in blocks)
        self.title, self.blocks = title, [each for each in given if getattr(each, "columns", True)]


@dataclass(frozen=True)
class Document:
    """``warnings`` and ``synthetic`` are filled in from the result. ``main`` names the table that sums it up."""

    title: str
    subtitle: str
    sections: Sequence[Section]
    _: KW_ONLY
    main: str = ""
    warnings: Sequence[str] = ()
    synthetic: bool = False

    def blocks(self) -> Iterator[Block]:
        for section in self.sections:
            yield from section.blocks

    def worded(self, front_end: FrontEnd) -> Self:
        """With every message in a front end's words."""
        return replace(
            self,
            sections=[
                Section(section.title, _worded(section.blocks, front_end)) for section in self.sections
            ],
            warnings=[worded(warning, front_end) for warning in self.warnings],
        )


def _worded(blocks: Sequence[Block], front_end: FrontEnd) -> Iterator[Block]:
    for block in blocks:
        match block:
            case Text() | Caution() | Code():
                if text := worded(block.text, front_end):
                    yield replace(block, text=text)
            case Bullets():
                yield replace(block, items=[worded(item, front_end) for item in block.items])
            case Table():
                yield replace(block, note=worded(block.note, front_end))
            case _:
                yield block
