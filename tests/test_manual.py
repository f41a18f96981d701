"""The manual's examples are run as a reader would run them, beside the demo's folder.

Commands in plain blocks are run. Those in other blocks need the reader's own files, so they are only parsed.
"""

import html
import re
import shlex
import shutil
import sys
import webbrowser
from contextlib import chdir
from pathlib import Path

import model_pages
import nbformat
import pytest
import python_reference
import uvicorn
from checks import refused
from nbclient import NotebookClient
from typer.main import get_command

from periop import risk, run_demo
from periop.cli.app import build_app, run
from periop.reports import figures

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", text_of(page), re.MULTILINE | re.DOTALL)
    return [code for named, code in found if named in languages]


def commands(page, *languages):
    lines = (line for block in blocks(page, *languages) for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("periop ")]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "periop-demo"
    folder.mkdir()
    with chdir(folder):
        run_demo(".")
    return folder


@pytest.fixture
def shell(demo, tmp_path, monkeypatch, capsys):
    """Runs a command beside a copy of the demo. A server gets as far as listening, and then stops."""
    shutil.copytree(demo, tmp_path / demo.name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_, **__: None)

    def run_one(words):
        words, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
        status, printed = run([*words, "--port", "0"] if words[0] == "serve" else words), capsys.readouterr()
        assert status == 0, (words, printed.err)
        if target:
            Path(target).write_text(printed.out, encoding="utf-8")
        return printed.out

    return run_one


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands(page, "") or blocks(page, "python")],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page, shell):
    for block in blocks(page, "toml"):
        if named := re.match(r"# (\S+\.toml)\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")
    for command in commands(page, ""):
        if command[0] != "demo":
            shell(command)
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)


def test_the_commands_that_cannot_be_run_are_well_formed():
    program = get_command(build_app())
    found = [words for page in PAGES for words in commands(page, "sh")]
    assert found
    for words in found:
        command = program
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words[:-2] if words[-2:-1] == [">"] else words)


def test_every_option_that_the_manual_names_exists():
    def options(command):
        own = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        return own.union(*map(options, getattr(command, "commands", {}).values()))

    known = options(get_command(build_app())) | {"--help", "--local-directory"}  # the last is Dask's
    for page in set(PAGES) - {ROOT / "docs/benchmarks.md"}:
        assert set(re.findall(r"`(--[a-z][a-z-]*)", text_of(page))) <= known, page.name


def test_each_cards_command_gives_the_file_that_the_card_opens(demo, shell, monkeypatch):
    def without_figures(path):
        return re.sub(r'src="data:[^"]*"', "", text_of(path))

    monkeypatch.chdir(demo.name)
    monkeypatch.setattr(figures, "render", lambda *_: b"")
    jobs, pages = set(), set()
    for card in re.findall(r"<article.*?</article>", text_of(demo / "index.html"), re.DOTALL):
        words = shlex.split(html.unescape(re.search(r"<pre>periop (.*?)</pre>", card)[1]))
        jobs.add(" ".join(words[: 2 if words[0] in ("congenital", "ehr") else 1]))
        opened = re.search(r'class="open" href="([^"]+)"', card)
        if not opened or words == ["models"]:
            shell(words)
            continue
        page = Path(opened[1])
        page.unlink()
        shell([*words, "--report", page.name, "--save", "parts"] if page.suffix == ".html" else words)
        for path in set(Path("parts").glob("*.csv")) - {Path("parts/contents.csv")}:
            assert not re.search(r'\d%? \(−?[\d.]+%?(?:\)| to )|"\d+,\d{3}"', text_of(path)), (
                words,
                path.name,
            )
        assert without_figures(page) == without_figures(demo / page), words
        assert "synthetic" in text_of(page)[:20_000].lower()
        pages.add(page.name)
    assert {page.name for page in demo.glob("*.html")} - pages == {"index.html", "models.html"}
    assert jobs == {
        *(
            "risk",
            "models",
            "score",
            "validate",
            "pool",
            "recalibrate",
            "develop",
            "monitor",
            "funnel",
            "plan",
            "serve",
        ),
        *("congenital score", "congenital monitor", "congenital develop", "ehr extract", "ehr train"),
    }


def test_the_demo_finds_what_was_put_there(demo):
    index = text_of(demo / "index.html")
    # SORT by hand: -7.366 + 1.411 + 0.712 + 0.381 + 0.667 + 1.591 = -2.604
    assert "death within 30 days at 6.9%" in index
    assert re.search(r"SORT is the best .* too many deaths", index)
    assert re.search(r"Hospital C signalled a rise in \w+ 2024", index)
    assert "doubled odds signalled at Centre D;" in index


@pytest.mark.parametrize(
    ("flags", "is_terminal", "environment", "opens"),
    [
        ([], True, {}, True),
        (["--no-open"], True, {}, False),
        ([], False, {}, False),
        ([], True, {"CI": "true"}, False),
    ],
)
def test_the_page_opens_only_at_a_terminal(tmp_path, monkeypatch, flags, is_terminal, environment, opens):
    opened, index = [], tmp_path / "index.html"
    monkeypatch.setattr("periop.demo.run.run_demo", lambda *_, **__: index)
    monkeypatch.setattr(webbrowser, "open", opened.append)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    for name, value in ({"CI": "", "DISPLAY": ":0"} | environment).items():
        monkeypatch.setenv(name, value)
    assert run(["demo", *flags]) == 0
    assert opened == [index.as_uri()] * opens


def test_the_demo_keeps_out_of_a_folder_with_other_files(tmp_path):
    (tmp_path / "operations.csv").write_text("mine")
    with refused("output.not_ours"):
        run_demo(tmp_path)
    assert (tmp_path / "operations.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("page", "answers", "expected"),
    [
        # -5 + 0.04 x 25 + 2 + 0.8 + 1.2 = 0
        ("reference/model-files.md", {"age": 85, "asa": 4, "frail": "yes", "lactate": 5}, 0.5),
        ("tasks/adding-a-model.md", {"age": 80, "asa": 3, "haemoglobin": "95 g/L"}, 0.0759),
    ],
)
def test_the_example_model_files(tmp_path, page, answers, expected):
    (tmp_path / "example.toml").write_text(blocks(ROOT / "docs" / page, "toml")[0])
    assert risk(tmp_path / "example.toml", answers).risk == pytest.approx(expected, abs=5e-5)


def test_the_model_pages_match_the_model_files():
    written = {path.name: text_of(path) for path in model_pages.FOLDER.iterdir()}
    assert written == model_pages.pages(), "run make docs"


def test_the_python_reference_matches_the_docstrings():
    assert text_of(python_reference.PAGE) == python_reference.page(), "run make docs"


def test_the_notebook_runs_and_shows_its_tables_and_figures(tmp_path):
    notebook = nbformat.read(ROOT / "docs/example.ipynb", as_version=4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        kind for cell in notebook.cells for each in cell.get("outputs", ()) for kind in each.get("data", ())
    ]
    assert (shown.count("text/html"), shown.count("image/png")) == (4, 2)


def test_links_lead_somewhere_and_every_page_has_one():
    linked = {ROOT / "README.md"}
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page.name, target)
            linked.add(path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
                assert anchor in slugs, (page.name, target, anchor)
    assert set(PAGES) <= linked
