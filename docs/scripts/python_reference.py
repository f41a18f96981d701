"""Writes the Python reference from the public names' signatures and docstrings. Run by ``make docs``."""

import inspect
import re
from pathlib import Path

from markdown_text import notice

import periop
from periop.cohort.options import CohortOptions
from periop.messages import Message
from periop.models.patient import PatientRisk
from periop.results import Result
from periop.tables.options import TableOptions

PAGE = Path(__file__).parents[1] / "reference/python.md"
SHARED = [Result, PatientRisk, Message, TableOptions, CohortOptions]


def words(thing):
    return re.sub(r"``(.+?)``", r"`\1`", inspect.getdoc(thing) or "")


def call(name, function):
    """How it is called, with defaults and without types, wrapped to fit a page."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    text = re.sub(r"<function .*? at 0x\w+>", "...", f"{name}{inspect.Signature(parameters)}")
    return "```text\n" + re.sub(r"(.{70,}?,) ", "\\1\n    ", text) + "\n```"


def members(kind):
    for name, member in vars(kind).items():
        if name[0] != "_" and member.__doc__ and (kind is not periop.Model or name in ("predict", "outcome")):
            if inspect.isfunction(member):
                yield from (call(name, member), words(member))
            elif isinstance(member, property):
                yield f"`{name}`: {words(member)}"


def entry(name, thing):
    if inspect.isfunction(thing):
        return [f"### `{name}`", call(name, thing), words(thing)]
    return [f"### `{name}`", words(thing), *members(thing)]


def page():
    parts = [
        notice("the docstrings"),
        "# Python reference",
        "[Python](../tasks/python.md) shows how these are used together.",
    ]
    for module in (periop, periop.congenital, periop.sample_size, periop.stats):
        parts.append(f"## `{module.__name__}`")
        for name in sorted(module.__all__):
            if not inspect.ismodule(thing := getattr(module, name)):
                parts += entry(name, thing)
    parts.append("## What they share")
    parts += [part for kind in SHARED for part in entry(kind.__name__, kind)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
