"""A document as one HTML page that needs no other file, no script and no network."""

import base64
import re
from datetime import date
from functools import cache
from importlib.metadata import version
from platform import python_version

from jinja2 import Environment

from periop.reports import figures
from periop.reports.document import PAGE_WIDTH, SYNTHETIC_LABEL, Chart, Document, Table
from periop.reports.rendering.templating import templates_of

_LINE_CHARACTERS = 96
_LABEL_CHARACTERS = 28  # a longer label wraps, which is better than every number doing so
_LIBRARIES = ("NumPy", "SciPy", "Polars", "Matplotlib")


def render_page(document: Document) -> str:
    sections = [section for section in document.sections if section.blocks]
    return render_template("report.html", document=document, sections=sections, synthetic=document.synthetic)


def render_template(name: str, **values: object) -> str:
    """A template of this package, given ``values`` and what every page shows."""
    return (
        _templates()
        .get_template(name)
        .render(values, page_width=PAGE_WIDTH, synthetic_label=SYNTHETIC_LABEL, made_with=made_with())
    )


@cache
def _templates() -> Environment:
    templates = templates_of("periop.reports")
    templates.filters.update(
        image=image_of, kind=lambda block: type(block).__name__, parts=number_and_bracket
    )
    templates.tests["wide"] = is_wide
    return templates


def made_with() -> str:
    today, libraries = date.today(), ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    software = f"periop {version('periop')} (Python {python_version()}, {libraries})"
    return f"Made on {today.day} {today:%B %Y} with {software}."


def image_of(chart: Chart) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figures.render(chart, "svg")).decode()


def number_and_bracket(cell: str) -> list[str]:
    """A number and the bracket after it, between which a narrow column may break the line."""
    return re.split(r" (?=\()", cell, maxsplit=1)


def is_wide(table: Table) -> bool:
    """Whether rows would wrap on paper, in which case every bracket goes under its number."""
    columns = zip(*(row for row in table.rows if not isinstance(row, str)), strict=True)
    return sum(min(max(map(len, cells)), _LABEL_CHARACTERS) + 2 for cells in columns) > _LINE_CHARACTERS
