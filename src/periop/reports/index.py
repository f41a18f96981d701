"""The demo's front page, which leads to each job's report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from periop.reports.document import Bullets, Chart, Document, Text
from periop.reports.page import render_template


@dataclass(frozen=True)
class Entry:
    title: str
    question: str
    command: str
    page: str
    finding: str
    chart: Chart | None = None

    @classmethod
    def of(cls, document: Document, title: str, question: str, command: str, page: str) -> Self:
        """An entry that shows the report's first finding and first figure."""
        blocks = list(document.blocks())
        findings = (
            b.text if isinstance(b, Text) else b.items[0] for b in blocks if isinstance(b, Text | Bullets)
        )
        chart = next((block for block in blocks if isinstance(block, Chart)), None)
        return cls(title, question, command, page, next(findings, ""), chart)


def render_index(entries: Sequence[Entry]) -> str:
    return render_template("index.html", entries=entries)
