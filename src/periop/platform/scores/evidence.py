"""What a single record says to a score's question."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Evidence:
    """What one record says. With a ``fault`` it is not used, and nor is an older one in its place."""

    text: str
    source: str
    time: datetime | None = None
    fault: str = ""
