"""Every summary, report and JSON result says how its table was read, and no more than may be shared."""

import json

import openpyxl
import polars as pl
import pytest
from checks import codes

import periop
from periop.cli.app import run
from periop.reports.builders import document_of
from periop.reports.document import Bullets, Text
from periop.synthetic.cohort import synthetic_cohort
from periop.synthetic.hospital import synthetic_hospital


def said(blocks):
    texts = [
        [each.text] if isinstance(each, Text) else each.items if isinstance(each, Bullets) else []
        for each in blocks
    ]
    return [text for each in texts for text in each if hasattr(text, "code")]


@pytest.fixture
def filtered(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Audit"
    for row in (
        ["Laparotomies"],
        [],
        ["died", "risk"],
        *([number % 2, number / 25] for number in range(1, 21)),
    ):
        sheet.append(row)
    for number in range(4, 7):
        sheet.row_dimensions[number].hidden = True
    book.save(path := tmp_path / "filtered.xlsx")
    return path


def test_hidden_rows_are_read_and_mentioned(filtered, capsys):
    command = ["validate", str(filtered), "--outcome", "died", "--risk", "risk"]
    assert run([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    facts = ("file", "sheet", "header_row", "file_rows", "data_rows", "hidden_rows")
    assert [result["n"], *map(result["reading"].get, facts)] == [20, "filtered.xlsx", "Audit", 3, 23, 20, 3]
    assert run(command) == 0
    summary = " ".join(capsys.readouterr().out.split())
    assert all(words in summary for words in ('sheet "Audit"', "row 3", "hides 3 rows"))


def test_the_account_discloses_no_small_count(filtered):
    reading = periop.validate(filtered, "died", risk="risk", min_cell=5).reading
    assert (reading.data_rows, reading.hidden_rows) == (20, None)
    table = pl.DataFrame({"died": [0, 1] * 10 + [None] * 2, "risk": [0.3] * 22})
    reading = periop.validate(table, "died", risk="risk", min_cell=5).reading
    assert (reading.file_rows, reading.data_rows) == (None, None)


@pytest.mark.parametrize(("deaths", "min_cell", "is_told"), [(3, 1, True), (20, 1, False), (20, 5, False)])
def test_a_report_with_small_counts_names_the_option(deaths, min_cell, is_told):
    table = pl.DataFrame({"died": [1] * deaths + [0] * 40, "risk": [0.3] * (deaths + 40)})
    document = document_of(periop.validate(table, "died", risk="risk", min_cell=min_cell))
    assert ("validate.small_counts" in codes(said(document.blocks()))) == is_told


def test_a_report_opens_with_constants_and_recodings_and_names_no_folder(tmp_path):
    (folder := tmp_path / "private-folder").mkdir()
    table = synthetic_cohort(6000).drop("cancer")
    table.with_columns(pl.col("urgency").cast(str).replace("elective", "planned list")).write_csv(
        folder / "t.csv"
    )
    (folder / "map.toml").write_text(
        '[cancer]\nconstant = "yes"\n[urgency]\nvalues = { "planned list" = "elective" }'
    )
    result = periop.validate(folder / "t.csv", "died", model="sort", mapping=folder / "map.toml")
    first, *_, methods = document_of(result).sections
    for section in (first, methods):
        text = " ".join(said(section.blocks))
        assert all(words in text for words in ("t.csv", "cancer", "planned list"))
    periop.report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "periop recalibrate t.csv" in page
    assert "private-folder" not in page + result.to_json()


def test_an_extractions_report_names_its_source_and_not_the_folders_above(tmp_path):
    synthetic_hospital(60, 0).write(source := tmp_path / "private-folder" / "records", "periop")
    assert document_of(periop.extract(source)).subtitle.startswith("records (")
