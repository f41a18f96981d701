"""The demo's front page, which leads to each job's report."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def glimpse(document: Document, chart: str) -> tuple[str, Chart | None]:
    """A report's opening findings, and its first figure whose name starts with ``chart``."""
    sentences: list[str] = []
    for block in document.sections[0].blocks:
        sentences += (
            [block.text] if isinstance(block, Text) else block.items if isinstance(block, Bullets) else []
        )
    charts = (
        block for block in document.blocks() if isinstance(block, Chart) and block.name.startswith(chart)
    )
    return " ".join(sentences[:2]), next(charts, None)


def render_index(entries: Sequence[Entry]) -> str:
    return render_template("index.html", entries=entries)
