"""What a single record says to a score's question."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Evidence:
    """What one record says. With a ``fault`` it is not used, and nor is an older one in its place.

    ``wordings`` are the record's other ways of giving its value, which must not say something else.
    """

    text: str
    source: str
    time: datetime | None = None
    fault: str = ""
    wordings: tuple[str, ...] = ()


def modified(*parts: Mapping[str, Any]) -> str:
    """The fault of a record with a modifier extension, which FHIR forbids a reader to pass over."""
    return "an extension changes its meaning" * any(each.get("modifierExtension") for each in parts)
