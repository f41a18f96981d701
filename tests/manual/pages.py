"""The manual's pages, and the examples in them. docs/editing.md says what each kind of code block means."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TASKS = sorted((DOCS / "tasks").glob("*.md"))


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    """The language and text of each code block, in order."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", text_of(page), re.MULTILINE | re.DOTALL)


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("periop ")]


def without_redirection(words):
    """The command, and the file that its output goes to, if any."""
    return (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)


def has_examples(page):
    return any(kind in ("python", "console") or (not kind and commands(code)) for kind, code in blocks(page))


def check_transcript(code, shell):
    typed, *shown = code.removeprefix("$ ").splitlines()
    printed = " ".join(shell(*commands(typed), status=2 if shown[0].startswith("Error:") else 0).split())
    assert [line for line in shown if line != "..." and line not in printed] == [], printed


def follow(page, shell):
    """Run a page's examples from top to bottom, as a reader would."""
    names = {}
    for kind, code in blocks(page):
        if kind == "toml" and (named := re.match(r"# (\S+\.toml)\n", code)):
            Path(named[1]).write_text(code, encoding="utf-8")
        elif kind == "python":
            exec(code, names)
        elif kind == "console":
            check_transcript(code, shell)
        elif not kind:
            for words in commands(code):
                if words[0] != "demo":
                    shell(words)


def each_with_examples(pages):
    return pytest.mark.parametrize(
        "page", list(filter(has_examples, pages)), ids=lambda page: page.relative_to(ROOT).as_posix()
    )
