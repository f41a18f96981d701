"""Finds the report of a result.

The report of a result defined anywhere in ``periop.JOB`` is registered by the module ``periop.reports.JOB``::

    @builder.register
    def funnel_document(result: Funnel) -> Document: ...
"""

from dataclasses import replace
from functools import singledispatch
from importlib import import_module
from importlib.util import find_spec

from periop.errors import InputError
from periop.reports.document import Document
from periop.results import Result


@singledispatch
def builder(result: object) -> Document:
    raise InputError(
        f"There is no report for a {type(result).__name__}. Pass the result of an analysis, such as periop.validate."
    )


def document_of(result: Result) -> Document:
    for kind in type(result).__mro__:
        package, *modules = kind.__module__.split(".")
        if package == "periop" and modules and find_spec(name := f"periop.reports.{modules[0]}"):
            import_module(name)
    document = builder(result)
    return replace(
        document,
        warnings=(*result.warnings, *document.warnings),
        synthetic=result.synthetic or document.synthetic,
    )
