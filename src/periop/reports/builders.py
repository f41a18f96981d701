"""Finds the report of a result.

The report of a result defined anywhere in ``periop.JOB`` is registered by the module ``periop.reports.JOB``, or by
``periop.JOB.reports`` if the job stands above the reports, or by the part of either that is named as the
result's own module is::

    @builder.register
    def funnel_document(result: Funnel) -> Document: ...
"""

from dataclasses import replace
from functools import singledispatch
from importlib import import_module
from importlib.util import find_spec

from periop.errors import InputError
from periop.reports.document import Block, Bullets, Document, Text
from periop.results import Result, TableReading
from periop.tables.reading import where_read


@singledispatch
def builder(result: object) -> Document:
    raise InputError(
        "report.not_a_result",
        "There is no report for a {result}. Pass the result of an analysis, such as periop.validate.",
        result=type(result).__name__,
    )


def document_of(result: Result) -> Document:
    for kind in type(result).__mro__:
        package, *modules = kind.__module__.split(".")
        if package == "periop" and len(modules) > 1 and issubclass(kind, Result):
            for name in filter(find_spec, (f"periop.reports.{modules[0]}", f"periop.{modules[0]}.reports")):
                if hasattr(import_module(name), "__path__") and find_spec(part := f"{name}.{modules[1]}"):
                    import_module(part)
    document = builder(result)
    first, *others = document.sections
    return replace(
        document,
        sections=[replace(first, blocks=[*first.blocks, *reading_blocks(result.reading)]), *others],
        warnings=(*result.warnings, *document.warnings),
        synthetic=result.synthetic or document.synthetic,
    )


def reading_blocks(reading: TableReading | None, *, summary: bool = True) -> list[Block]:
    """What every summary and report says about how its table was read."""
    if reading is None:
        return []
    assumed = [Bullets(reading.assumed, summary=summary)] if reading.assumed else []
    return [Text(where_read(reading), summary=summary), *assumed]
