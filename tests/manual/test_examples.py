"""The manual's examples are run as a reader would run them, beside the demo's folder."""

import re
from pathlib import Path

import nbformat
import pytest
from manual.pages import DOCS, PAGES, ROOT, blocks, commands
from nbclient import NotebookClient

from periop import risk


def has_examples(page):
    return any(kind in ("python", "console") or (not kind and commands(code)) for kind, code in blocks(page))


def check_transcript(code, shell):
    typed, *shown = code.removeprefix("$ ").splitlines()
    printed = " ".join(shell(*commands(typed), status=2 if shown[0].startswith("Error:") else 0).split())
    assert [line for line in shown if line != "..." and line not in printed] == [], printed


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize(
    "page", list(filter(has_examples, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_a_pages_examples_run(page, shell):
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


@pytest.mark.parametrize(
    ("page", "answers", "expected"),
    [
        # -5 + 0.04 x 25 + 2 + 0.8 + 1.2 = 0
        ("reference/model-files.md", {"age": 85, "asa": 4, "frail": "yes", "lactate": 5}, 0.5),
        ("tasks/adding-a-model.md", {"age": 80, "asa": 3, "haemoglobin": "95 g/L"}, 0.0759),
    ],
)
def test_the_example_model_files(tmp_path, page, answers, expected):
    (tmp_path / "example.toml").write_text(next(code for kind, code in blocks(DOCS / page) if kind == "toml"))
    assert risk(tmp_path / "example.toml", answers).risk == pytest.approx(expected, abs=5e-5)


def test_the_notebook_runs_and_shows_its_tables_and_figures(tmp_path):
    notebook = nbformat.read(DOCS / "example.ipynb", as_version=4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        kind for cell in notebook.cells for each in cell.get("outputs", ()) for kind in each.get("data", ())
    ]
    assert (shown.count("text/html"), shown.count("image/png")) == (4, 2)
