"""A code as a source writes it, and what it comes to in the systems of our lists."""

from typing import Final, Literal, NamedTuple

Irrelevant = Literal["irrelevant"]
IRRELEVANT: Final = "irrelevant"
"""Understood, and of no use to any feature. It casts no doubt, as an unread record does."""


class Coding(NamedTuple):
    """``system`` is a URI, an OID or one of our names. A part that the source does not give is empty."""

    system: str
    code: str
    display: str = ""


class Translation(NamedTuple):
    """``codings`` hold for certain. ``possible`` are those that a map allows too, so their conditions are unknown."""

    codings: tuple[Coding, ...] = ()
    possible: tuple[Coding, ...] = ()
    understood: bool = True


UNREAD: Final = Translation(understood=False)
