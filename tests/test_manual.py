"""The manual's examples are run as a reader would run them, beside the demo's folder."""

import re
import shlex
import shutil
from pathlib import Path

import model_pages
import pytest

from periop import risk, run_demo
from periop.cli.app import run
from periop.errors import PeriopError

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [code for named, code in found if named == language]


def commands(page):
    """The periop commands in plain blocks. Those that need the reader's own files or a server are marked sh."""
    lines = (line for block in blocks(page, "") for line in block.replace("\\\n", " ").splitlines())
    words = (shlex.split(line, comments=True) for line in lines if line.startswith("periop "))
    return [command[1:] for command in words if command[1] not in ("demo", "serve")]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run_demo(tmp_path_factory.mktemp("demo") / "periop-demo").parent


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) or blocks(page, "python")], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, demo, tmp_path, monkeypatch, capsys):
    shutil.copytree(demo, tmp_path / demo.name)
    monkeypatch.chdir(tmp_path)
    for command in commands(page):
        assert run(command) == 0, (command, capsys.readouterr().err)
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)


def test_the_demo_leads_to_a_labelled_report_for_each_job(demo):
    index = (demo / "index.html").read_text(encoding="utf-8")
    pages = set(re.findall(r'href="([^"]+\.html)"', index))
    assert pages == {page.name for page in demo.glob("*.html")} - {"index.html"}
    assert all("Synthetic data" in (demo / page).read_text(encoding="utf-8") for page in pages)
    for job in (
        "score",
        "validate",
        "recalibrate",
        "develop",
        "monitor",
        "funnel",
        "plan",
        "congenital",
        "ehr",
    ):
        assert f"periop {job} " in index


def test_the_demo_keeps_out_of_a_folder_with_other_files(tmp_path):
    (tmp_path / "operations.csv").write_text("mine")
    with pytest.raises(PeriopError, match="files of its own"):
        run_demo(tmp_path)
    assert (tmp_path / "operations.csv").read_text() == "mine"


def test_the_example_model_file(tmp_path):
    (tmp_path / "example.toml").write_text(blocks(ROOT / "docs/model-files.md", "toml")[0])
    # -5 + 0.04 x 25 + 2 + 0.8 + 1.2 = 0
    assert risk(tmp_path / "example.toml", age=85, asa=4, frail="yes", lactate=5).risk == pytest.approx(0.5)


def test_the_model_pages_match_the_model_files():
    written = {path.name: path.read_text(encoding="utf-8") for path in model_pages.FOLDER.iterdir()}
    assert written == model_pages.pages(), "run make docs"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
