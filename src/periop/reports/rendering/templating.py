"""Jinja as every page uses it: all text is escaped, and a misspelt name is an error."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from periop.reports.document import DISCLAIMER


def templates_of(package: str) -> Environment:
    templates = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["disclaimer"] = DISCLAIMER
    return templates
