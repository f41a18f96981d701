"""Markdown for the pages that ``make docs`` writes."""

import re


def notice(source):
    return f"<!-- Made by `make docs` from {source}. Edit those, not this page. -->"


def escaped(text):
    return re.sub(r"([<|*\\])", r"\\\1", text)


def table(columns, rows):
    lines = ["| " + " | ".join(row) + " |" for row in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])
