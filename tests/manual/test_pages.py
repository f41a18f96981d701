"""The manual's form. `make site` checks the links within it."""

import re

import command_line
import model_pages
import pytest
import python_reference
from manual.pages import DOCS, PAGES, ROOT, TASKS, blocks, commands, text_of, without_redirection
from typer.main import get_command

from periop.cli.app import build_app


def test_the_tutorial_and_the_task_pages_stay_short():
    assert sum(len(text_of(page).split()) for page in [DOCS / "tutorial.md", *TASKS]) < 12_000


@pytest.mark.parametrize(
    "page",
    [page for page in TASKS if page.stem != "deployment"],
    ids=lambda page: page.name,
)
def test_a_task_opens_with_an_example_that_is_run(page):
    """Deployment needs the hospital's own servers."""
    assert re.match(r"# .*\n\n```(\nperiop |python\n)", text_of(page))


def test_the_commands_that_are_not_run_are_well_formed():
    program = get_command(build_app())
    found = [
        words
        for page in PAGES
        for kind, code in blocks(page)
        if kind in ("", "sh")
        for words in commands(code)
    ]
    assert found
    for words in found:
        command = program
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, without_redirection(words)[0])


def test_every_option_that_the_manual_names_exists():
    options = [each for command in command_line.commands().values() for each in command.params]
    known = {name for each in options for name in (*each.opts, *each.secondary_opts)}
    known |= {"--help", "--version", "--local-directory"}  # the last is Dask's
    for page in set(PAGES) - {DOCS / "benchmarks.md"}:
        assert set(re.findall(r"`(--[a-z][a-z-]*)", text_of(page))) <= known, page


def test_the_model_pages_match_the_model_files():
    written = {path.name: text_of(path) for path in model_pages.FOLDER.iterdir()}
    assert written == model_pages.pages(), "run make docs"


@pytest.mark.parametrize("script", [command_line, python_reference])
def test_a_reference_matches_the_source(script):
    assert text_of(script.PAGE) == script.page(), "run make docs"


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_into_the_manual_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(ROOT / name)):
        path = ROOT / (target or name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                target
            )


def test_the_pages_that_the_source_names_exist():
    sources = [*(ROOT / "src").rglob("*.py"), *(ROOT / "src").rglob("*.html")]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", text_of(path))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_citation_in_the_source_is_among_the_references():
    citation = re.compile(r"\b(?:19|20)\d\d;\d+:[a-z]?\d+")
    sources = [*(ROOT / "src").rglob("*.py"), *(ROOT / "src").rglob("*.toml"), *PAGES]
    cited = {each for path in sources for each in citation.findall(text_of(path))}
    assert cited == set(citation.findall(text_of(DOCS / "references.md")))
