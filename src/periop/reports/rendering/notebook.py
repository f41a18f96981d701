"""A result as Python shows it: one line, a summary in a notebook, frames and figures."""

import sys
import textwrap
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from periop.errors import InputError, did_you_mean, listed
from periop.options import check_choice
from periop.reports import figures
from periop.reports.builders import document_of
from periop.reports.document import SYNTHETIC_LABEL, Chart, Figure, Table, Text
from periop.reports.rendering.frames import frames_of
from periop.reports.rendering.page import render_template
from periop.results import Result

_LONGEST_LINE = 400
_Part = TypeVar("_Part")


class View:
    """It shows what the report shows, so a count that the report withholds is withheld here too."""

    def __init__(self, result: Result) -> None:
        self._kind = type(result).__name__
        self._document = document_of(result)

    def line(self) -> str:
        found = (block.text for block in self._document.blocks() if isinstance(block, Text) and block.summary)
        text = " ".join([f"{self._document.subtitle.rstrip('.')}.", *found])
        return f"<{self._kind}: {textwrap.shorten(text, _LONGEST_LINE, placeholder=' ...')}>"

    def html(self) -> str:
        blocks = [block for block in self._document.blocks() if block.summary]
        return render_template("summary.html", document=self._document, summary=blocks)

    @cached_property
    def frames(self) -> dict[str, pl.DataFrame]:
        return frames_of(self._document)

    @cached_property
    def charts(self) -> dict[str, Chart]:
        return {block.name: block for block in self._document.blocks() if isinstance(block, Chart)}

    def frame(self, name: str | None, library: str | None) -> Any:
        check_choice("library", library, ("pandas", "polars"))
        summaries = (
            each.name for each in self._document.blocks() if isinstance(each, Table) and each.summary
        )
        main = self._document.main if self._document.main in self.frames else next(summaries, None)
        frame = _chosen(self.frames, name or main, "table")
        if library == "pandas" or (library is None and "pandas" in sys.modules):
            import pandas

            return pandas.DataFrame({column.name: column.to_numpy() for column in frame})
        return frame

    def figure(self, name: str | None) -> Figure:
        stamp = SYNTHETIC_LABEL if self._document.synthetic else ""
        return figures.figure_of(_chosen(self.charts, name, "figure"), stamp)


def _chosen(parts: Mapping[str, _Part], name: str | None, kind: str) -> _Part:
    name = name or next(iter(parts), "")
    if name not in parts:
        raise InputError(
            "report.no_such_part",
            'This result has no {kind} "{name}".{hint} It has: {names}.',
            kind=kind,
            name=name,
            hint=did_you_mean(name, parts),
            names=listed(parts, 100) or "none",
            field="name",
        )
    return parts[name]
