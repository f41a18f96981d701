"""All the codings of a record in one cell of text, so that each distinct record is translated only once."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import polars as pl

from periop.ehr.terminology.codings import Coding
from periop.tables.columns.distinct import per_value

EITHER = "\x1e"
"""Separates a record's codings, or a source's several spellings of one value, best first."""
PART = "\x1f"
"""Separates a coding's system, code and display."""
CATEGORY = "\x1d"
"""Comes before the codings of the record's category."""
OTHER_SPECIMEN = Coding("specimen", "not blood")
LOST_SPECIMEN = Coding("specimen", "not here")
"""Either may be among a result's categories."""
LOST_MEDICATION = Coding("medication", "not here")
"""Is among the categories of a drug that is known only by a reference, which leads nowhere."""

Answer = TypeVar("Answer")


class Concept(NamedTuple):
    codings: tuple[Coding, ...]
    category: tuple[Coding, ...] = ()

    @property
    def shown(self) -> Coding:
        """The first coding, with any name that the record has."""
        first = self.codings[0] if self.codings else Coding("", "")
        return first._replace(display=next(filter(None, (each.display for each in self.codings)), ""))


def packed(codings: Iterable[Sequence[str]]) -> str:
    return EITHER.join(map(PART.join, codings))


def concept_in(cell: str, system: str = "", display: str = "") -> Concept:
    """A plain code takes the ``system`` and ``display`` from the cells beside it."""

    def codings(text: str) -> tuple[Coding, ...]:
        return tuple(
            Coding(*each.split(PART)[:3]) if PART in each else Coding(system, each, display)
            for each in text.split(EITHER)
            if each
        )

    own, _, category = cell.partition(CATEGORY)
    return Concept(codings(own) or ((Coding(system, "", display),) if display else ()), codings(category))


def answers_for(function: Callable[..., Answer], *columns: pl.Series) -> tuple[list[Answer], pl.Series]:
    """``function`` of each distinct row of some text columns, and each row's position among those answers."""
    answers: list[Answer] = []

    def position(*texts: str) -> int:
        answers.append(function(*texts))
        return len(answers) - 1

    return answers, per_value(position, pl.UInt32(), *columns)
