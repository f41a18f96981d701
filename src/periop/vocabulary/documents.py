"""Files that are read whole: mappings, models and settings. Their size and nesting are limited."""

import re
import tomllib
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from periop.errors import InputError, PeriopError
from periop.vocabulary.text import decode

LARGEST_TOML_BYTES = 2**20
DEEPEST = 200
"""This is also the JSON parser's own limit."""
MOST_KEYS = 100_000
"""In any one table or object."""
_NUMBERS = frozenset({int, float})
_TOO_DEEP = f"is nested more than {DEEPEST} deep"

# The parser's time and memory grow with the square of a dotted key's length.
_KEY_PARTS = re.compile(r"""(?:\.[ \t]*(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)++""")


def cannot_read(path: object, failure: OSError, error: type[PeriopError]) -> PeriopError:
    return error(
        "file.unreadable",
        "Cannot read {file}: {cause}.",
        file=str(path),
        cause=failure.strerror or str(failure),
    )


def _too_deep(path: Path, error: type[PeriopError]) -> PeriopError:
    return error("file.too_deep", "{file} {fault}.", file=str(path), fault=_TOO_DEEP)


def read_text(path: Path, largest: int, error: type[PeriopError] = InputError) -> str:
    """The file's text, with any kind of line end as a line feed. ``largest`` is in bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as failure:
        raise cannot_read(path, failure, error) from failure
    if len(data) > largest:
        raise error(
            "file.too_large",
            "{file} is larger than the {most} MB that such a file may be.",
            file=str(path),
            most=largest >> 20,
        )
    return decode(path, data, error).replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path, error: type[PeriopError] = InputError) -> dict[str, Any]:
    text = read_text(path, LARGEST_TOML_BYTES, error)
    if any(key.count(".") > DEEPEST for key in _KEY_PARTS.findall(text)):
        raise _too_deep(path, error)
    try:
        fields = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(path, error) from None
    except ValueError as failure:
        raise error(
            "file.not_toml",
            "{file} is not valid TOML: {fault}.{hint}",
            file=str(path),
            fault=str(failure),
            hint=_likely_cause(text),
        ) from failure
    _check_shape(path, fields, error)
    return fields


def read_json(path: Path, largest: int, error: type[PeriopError] = InputError) -> Any:
    text = read_text(path, largest, error)
    try:
        fields = from_json(text)
    except ValueError as failure:
        raise error(
            "file.not_json", "{file} {fault}.", file=str(path), fault=json_fault(failure)
        ) from failure
    _check_shape(path, fields, error)
    return fields


def _check_shape(path: Path, fields: object, error: type[PeriopError]) -> None:
    level = [fields]
    for _ in range(DEEPEST + 1):
        tables = [each for each in level if isinstance(each, dict)]
        if any(len(table) > MOST_KEYS for table in tables):
            raise error(
                "file.too_many_keys",
                "{file} has more than {most:,} keys in one place.",
                file=str(path),
                most=MOST_KEYS,
            )
        # Long lists of numbers, as a forest has, hold nothing deeper.
        lists = [
            each for each in level if isinstance(each, list) and not _NUMBERS.issuperset(map(type, each))
        ]
        level = [*chain.from_iterable(map(dict.values, tables)), *chain.from_iterable(lists)]
        if not level:
            return
    raise _too_deep(path, error)


def json_fault(failure: ValueError) -> str:
    """What is wrong, to follow the name of a file or a line."""
    if "recursion limit" in str(failure):
        return _TOO_DEEP
    return f"is not JSON{', or is cut short' if 'EOF' in str(failure) else ''} ({failure})"


def _likely_cause(text: str) -> str:
    if re.search("[\xa0\u202f]", text):
        return " It has no-break spaces, as text copied from a web page does: type them again."
    return " Delete the lines of ```." if "```" in text else " Text needs straight double quotes."
