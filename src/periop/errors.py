"""The exception family. Every message is written for the person who supplied the input."""

import warnings
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import overload

from periop.messages import Message


class _Told(Exception):
    """Takes the arguments of a `Message`, or a message that is already made."""

    @overload
    def __init__(self, code: Message, /) -> None: ...
    @overload
    def __init__(self, code: str, first: str, /, *advice: str, **fields: object) -> None: ...
    def __init__(self, code: str, /, *sentences: str, **fields: object) -> None:
        self.message = code if isinstance(code, Message) else Message(code, *sentences, **fields)
        super().__init__(self.message)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (type(self), self.message), vars(self)

    @property
    def code(self) -> str:
        """Which message this is. It stays the same when the wording changes."""
        return self.message.code

    @property
    def fields(self) -> Mapping[str, object]:
        return self.message.fields


def _unpickled(kind: type[_Told], message: Message) -> _Told:
    return kind.__new__(kind, message)  # a subclass's own __init__ takes other arguments


class PeriopError(_Told):
    """Something that the user can put right. The command line prints it and exits with 2."""


class InputError(PeriopError, ValueError):
    """A value or option that cannot be used."""

    @property
    def field(self) -> str | None:
        """The input or keyword at fault, where there is a single one."""
        name = self.fields.get("field")
        return None if name is None else str(name)

    def within(self, part: str) -> "InputError":
        """The same error, with its ``field`` placed inside a part of the request."""
        field = f"{part}.{self.field}" if self.field else part
        return InputError(self.code, *self.message.sentences, **{**self.fields, "field": field})


class TableError(PeriopError):
    """A table or mapping that cannot be read, or a file that cannot be written."""


class ModelError(PeriopError):
    """A model that does not exist, is malformed or cannot be fitted."""


class RemoteError(PeriopError):
    """A server of the hospital's that is slow, down or unwilling, or that sends something malformed."""

    @property
    def is_passing(self) -> bool:
        """Whether the same call may well work later."""
        status = self.fields.get("status")
        return self.code in ("remote.slow", "remote.down") or status in (408, 429, 500, 502, 503, 504)


class PeriopWarning(_Told, UserWarning):
    """The job went on, but the user should know this."""


def warn(code: str, /, *sentences: str, **fields: object) -> None:
    """Give a `PeriopWarning` at once. It is for a result that is right: one that may be wrong is refused."""
    warnings.warn(PeriopWarning(code, *sentences, **fields), stacklevel=3)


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
