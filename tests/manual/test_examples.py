"""The examples of the README, the tutorial, the reference pages and the notebook."""

import nbformat
import pytest
from manual.pages import DOCS, PAGES, TASKS, blocks, each_with_examples, follow
from nbclient import NotebookClient

from periop import risk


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


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@each_with_examples(page for page in PAGES if page not in TASKS)
def test_a_pages_examples_run(page, shell):
    follow(page, shell)
