"""Results, the page, saved files and the terminal, on a made-up result."""

import base64
import csv
import json
import re
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from xml.etree import ElementTree

import docx
import numpy as np
import pytest
from checks import refused

from periop.cli.present import present
from periop.cli.summary import print_summary
from periop.cli.terminal import print_aside
from periop.reports import figures, formats
from periop.reports.builders import builder
from periop.reports.document import Bullets, Caution, Chart, Code, Document, Heading, Section, Table, Text
from periop.reports.rendering.output import report
from periop.results import NOT_IN_JSON, Result, to_plain
from periop.stats.estimate import Estimate

AWKWARD = "=<script>[bold]$\\frac$ \x1b[2J 病院"


@dataclass(frozen=True, eq=False)
class Echo(Result):
    words: str
    private: object = field(default=None, metadata=NOT_IN_JSON)


@builder.register
def echo_document(result: Echo) -> Document:
    words = result.words

    def draw(figure):
        axes = figure.add_subplot(title=words)
        axes.plot([0, 1], label="_underscored")
        figures.legend_below(figure, axes)

    blocks = [
        *(kind(words, summary=True) for kind in (Text, Heading, Code)),
        Bullets([words], summary=True),
        Text("only on the page"),
        Caution("take care"),
        Table(
            "../up",
            words,
            [words, words],
            [
                words,
                [words, formats.estimate(Estimate(-1.52, -2.04, 0.0), partial(formats.trimmed, figures=2))],
            ],
            note=words,
            summary=True,
        ),
        Table("UP", "again", ["a"], [["b"]]),
        Chart("../up", words, draw, height=1.5, width=4),
    ]
    return Document(words, words, [Section(words, blocks), Section("empty section", [])])


def test_results_become_strict_json():
    values = [
        np.array([1.0, np.nan]),
        np.inf,
        np.int64(2),
        np.array(["2024-03-01", "NaT"], "datetime64[D]"),
        date(2024, 3, 1),
    ]
    assert to_plain({1: values}) == {"1": [[1.0, None], None, 2, ["2024-03-01", None], "2024-03-01"]}
    assert to_plain(Estimate.not_estimable("of this")) == {
        "estimate": None,
        "low": None,
        "high": None,
        "note": "not estimable, because of this",
        "standard_error": None,
        "scale": "identity",
    }
    assert json.loads(Echo("a", object()).to_json()) == {
        "words": "a",
        "reading": None,
        "warnings": [],
        "synthetic": False,
    }
    with pytest.raises(TypeError, match="NOT_IN_JSON"):
        to_plain(object())


def test_the_page_is_one_offline_file_in_which_text_stays_text(tmp_path):
    (path,) = report(Echo(AWKWARD, warnings=("mind this",)), tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;[bold]" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert [
        page.count(text)
        for text in ("not a certified medical device", "mind this", "Synthetic", "empty section")
    ] == [1, 1, 0, 0]
    texts = list(ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]+)', page)[1])).itertext())
    assert {AWKWARD.replace("\x1b", ""), "_underscored"} <= set(texts)


def test_a_word_report_has_real_tables_numbered_captions_and_figures_fit_to_print(tmp_path):
    (path,) = report(Echo(AWKWARD, warnings=("mind this",), synthetic=True), tmp_path / "report.docx")
    word, safe = docx.Document(path), AWKWARD.replace("\x1b", "")
    assert [[cell.text for cell in row.cells] for row in word.tables[0].rows][::2] == [
        [safe, safe],
        [safe, "−1.5 (−2 to 0)"],
    ]
    captions = [each._p for each in word.paragraphs if each.style.name == "Caption"]
    assert ["".join(each.xpath(".//w:t/text()")) for each in captions] == [
        f"Table 1. {safe}.",
        "Table 2. again.",
        f"Figure 1. {safe}.",
    ]
    assert [each.xpath("w:fldSimple/@w:instr")[0].split()[0] for each in captions] == ["SEQ"] * 3
    (image,) = (part.image for part in word.part.package.image_parts)
    assert image.px_width / word.inline_shapes[0].width.inches >= 300
    assert "mind this" in [each.text for each in word.paragraphs]
    assert "Synthetic" in word.sections[0].header.paragraphs[0].text


def test_parts_are_saved_inside_their_folder_with_the_synthetic_label(tmp_path):
    paths = report(Echo(AWKWARD, synthetic=True), save=tmp_path / "parts")
    assert sorted(paths) == sorted((tmp_path / "parts").glob("[!.]*"))
    assert [path.name for path in paths] == ["contents.csv", "up.csv", "up_2.csv", "up.svg", "up.png"]
    contents, (header, row) = (
        list(csv.reader(path.read_text("utf-8-sig").splitlines())) for path in paths[:2]
    )
    assert row == ["'" + AWKWARD, "'" + AWKWARD, "-1.52", "-2.04", "0.0", "yes"]
    assert [name.split()[-1] for name in header[-3:]] == ["low", "high", "synthetic"]
    assert contents[1] == ["up.csv", "'" + AWKWARD, "'" + AWKWARD, "yes"]
    assert not any(cell.startswith("=") for cell in header)
    assert "Synthetic data" in paths[3].read_text(encoding="utf-8")
    assert paths[4].read_bytes().startswith(b"\x89PNG")


def test_an_input_is_never_overwritten(tmp_path):
    inputs = (tmp_path / "up_2.csv", tmp_path / "table.html")
    for path in inputs:
        path.write_text("precious")
    for arguments in ({"save": tmp_path}, {"path": inputs[1]}):
        with refused("output.is_input"):
            report(Echo("a", inputs=inputs), **arguments)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        path.name: "precious" for path in inputs
    }


def test_what_cannot_be_a_report_is_refused(tmp_path):
    with refused("output.wrong_extension"):
        report(Echo("a"), tmp_path / "report.pdf")
    with refused("report.not_a_result", result="dict"):
        report({}, tmp_path / "report.html")


def test_the_terminal_shows_summary_blocks_as_plain_text(capsys):
    print_aside("Warning: mind this")
    present(Echo(AWKWARD, warnings=("mind this",)))
    out, err = capsys.readouterr()
    assert "[bold]" in out
    assert "-1.5 (-2 to 0)" in out
    assert not any(text in out for text in ("\x1b", "only on the page", "take care"))
    assert err.splitlines() == ["Warning: mind this", "Warning: take care"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (formats.number(-0.001), "0.00"),
        (formats.number(-1234.5), "−1,234.50"),
        (formats.significant(0.00508252), "0.00508"),
        (formats.significant(0.09996), "0.100"),
        (formats.trimmed(100.0), "100"),
        (formats.percent(0.0054), "0.54%"),
        (formats.percent(0.9996), "99.960%"),
        (formats.percent(1e-7), "<0.001%"),
        (formats.percent(1), "100%"),
        (formats.exact_percent(0.07), "7%"),
        (formats.p_value(0.0009), "<0.001"),
        (formats.estimate(Estimate(0.5, 0.25, 0.75), formats.percent), "50.0% (25.0% to 75.0%)"),
        (formats.estimate(Estimate.without_interval(2 / 3, "")), "0.67 (no interval)"),
        (formats.notes([("a", "why"), ("b", None), ("c", "why")]), "A and c: why."),
        (formats.notes([("a", "why"), ("a", "how")]), "A: why; how."),
        (formats.capitalised("eGFR"), "eGFR"),
    ],
)
def test_formats(written, expected):
    assert written == expected


def test_a_wide_table_is_split_to_fit_the_terminal(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "60")
    cells = [f"0.{number}00 (0.000 to 1.000)" for number in range(4)]
    table = Table("t", "Wide.", ["", *"abcd"], [["AUROC", *cells]], summary=True)
    print_summary(Document("", "", [Section("", [table])]))
    out = capsys.readouterr().out
    assert out.count("AUROC") == 2
    assert all(cell in out for cell in cells)
