"""The demo finds what was put in its data, and the commands that it shows are the ones that it ran."""

import html
import re
import shlex
import sys
import webbrowser
from pathlib import Path

import pytest
from checks import refused
from manual.pages import text_of

from periop import run_demo
from periop.cli.app import run
from periop.reports import figures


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
    monkeypatch.setattr("periop.run_demo", lambda *_, **__: index)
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
