"""What a report says, apart from how it is shown. The page, the terminal and saved files all read this.

All text is plain: it is escaped wherever it is shown, so it may hold the user's own words.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Self

from periop.messages import FrontEnd, worded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DISCLAIMER = "periop is software for research and audit, not a certified medical device."
SYNTHETIC_LABEL = "Synthetic data: these patients are made up."
PAGE_WIDTH = 7.2  # inches


@dataclass(frozen=True)
class Text:
    """A paragraph. Blocks marked ``summary`` are also printed in the terminal."""

    text: str
    _: KW_ONLY
    summary: bool = False


@dataclass(frozen=True)
class Caution:
    """A warning beside the thing that it is about. In the terminal it goes to standard error."""

    text: str
    _: KW_ONLY
    summary: bool = True


@dataclass(frozen=True)
class Heading:
    """A heading within a section."""

    text: str
    _: KW_ONLY
    summary: bool = False


@dataclass(frozen=True)
class Code:
    """A command or rules, with line breaks and indentation kept."""

    text: str
    _: KW_ONLY
    summary: bool = False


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


@dataclass(frozen=True)
class Chart:
    """A figure. ``draw`` is given an empty Matplotlib figure in the house style, and only if it is shown."""

    name: str
    caption: str
    draw: Callable[["Figure"], object]
    _: KW_ONLY
    height: float = 3.6
    width: float = PAGE_WIDTH
    summary: bool = False


Block = Text | Caution | Heading | Code | Bullets | Table | Chart


@dataclass(frozen=True)
class Section:
    """A section with no blocks is left out."""

    title: str
    blocks: Sequence[Block]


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
                Section(section.title, list(_worded(section.blocks, front_end))) for section in self.sections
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
