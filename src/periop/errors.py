"""The exception family. Every message is written for the person who supplied the input."""

from collections.abc import Iterable
from difflib import get_close_matches


class PeriopError(Exception):
    """Something that the user can put right. The command line prints it and exits with 2."""


class InputError(PeriopError, ValueError):
    """A value or option that cannot be used. ``field`` names it, where there is a single one."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class TableError(PeriopError):
    """A table or mapping that cannot be read, or a file that cannot be written."""


class ModelError(PeriopError):
    """A model that does not exist, is malformed or cannot be fitted."""


class PeriopWarning(UserWarning):
    """The job went on, but the user should know this."""


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate most like ``word``, if any is close."""
    folded = {candidate.casefold(): candidate for candidate in candidates}
    matches = get_close_matches(word.casefold(), folded, n=1)
    return folded[matches[0]] if matches else None


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no candidate is close."""
    match = nearest(word, candidates)
    return f' Did you mean "{match}"?' if match else ""


def listed(items: Iterable[object], most: int = 30) -> str:
    """Items separated by commas, cut short after ``most``."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: int, noun: str) -> str:
    """``1 row``, ``2,500 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
