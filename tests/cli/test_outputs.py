"""What a command writes never costs the user a file, and never leaves an old run's figures behind."""

import datetime as dt
import subprocess
import sys
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from checks import refused

import periop
from periop.cli.app import run

INPUTS = ["age", "asa", "urgency", "specialty", "severity", "cancer"]
ANSWERS = [70, 3, "urgent", "colorectal", "major", "yes"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("periop.reports.figures.render", lambda chart, *_: chart.name.encode())
    periop.synthetic_cohort(1500).write_csv("cohort.csv")
    return "cohort.csv"


def validation(table, **options):
    return periop.validate(table, "died", risk="true_risk", **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_saved_folder_holds_one_run_and_keeps_the_users_own_files(table):
    periop.report(validation(table, by="hospital"), save="out")
    first = contents("out")
    Path("out/notes.txt").write_text("mine")
    periop.report(validation(table, min_cell=5), save="out")
    periop.report(validation(table, min_cell=5), save="fresh")
    assert set(first) - set(contents("fresh"))
    assert contents("out") == contents("fresh") | {"notes.txt": b"mine"}


def test_a_file_that_is_not_in_the_manifest_is_never_replaced(table):
    Path("out").mkdir()
    Path("out/cohort.csv").write_text("mine")
    with refused("output.not_ours", files="cohort.csv"):
        periop.report(validation(table), save="out")
    assert contents("out") == {"cohort.csv": b"mine"}


def test_a_saved_file_that_was_edited_is_the_users(table):
    periop.report(validation(table), save="out")
    Path("out/flow.csv").write_text("with my comments")
    before = contents("out")
    with refused("output.changed_since", files="flow.csv"):
        periop.report(validation(table), save="out")
    assert contents("out") == before


def test_a_manifest_reaches_nothing_outside_its_folder(table):
    periop.report(validation(table), save="out")
    Path("flow.csv").write_bytes(Path("out/flow.csv").read_bytes())
    manifest = Path("out/.periop-manifest")
    line = next(each for each in manifest.read_text().splitlines() if each.endswith(" flow.csv"))
    manifest.write_text(manifest.read_text() + line.replace("flow.csv", "../flow.csv") + "\n")
    periop.report(validation(table), save="out")
    assert Path("flow.csv").exists()


@pytest.mark.parametrize("name", ["book.xlsx", "notes.docx", "other.csv", "model.toml"])
def test_a_model_is_not_written_over_another_kind_of_file(table, name):
    Path(name).write_text("mine")
    with refused("output.wrong_extension"):
        periop.recalibrate(table, "died", model="sort", out=name)
    assert Path(name).read_text() == "mine"


def command(line, **streams):
    words = [sys.executable, "-m", "periop", *line.split()]
    return subprocess.run(words, stderr=subprocess.PIPE, text=True, check=False, **streams)


def test_the_file_behind_standard_input_is_an_input(table):
    before = Path(table).read_bytes()
    with Path(table).open("rb") as given:
        done = command(
            f"monitor - --outcome died --risk true_risk --date date --save-cases {table}", stdin=given
        )
    assert (done.returncode, Path(table).read_bytes()) == (2, before)
    assert "is an input" in done.stderr


@pytest.mark.parametrize("line", ["score cohort.csv --model sort", "risk sort age=70 --json"])
def test_a_full_disk_is_an_error_and_not_a_traceback(table, line):
    with Path("/dev/full").open("wb") as full:
        done = command(line, stdout=full)
    assert done.returncode == 2
    assert [each.split()[0] for each in done.stderr.splitlines()] == ["Error:"]


def test_a_scored_workbook_keeps_each_cells_type(tmp_path, capsys):
    book = openpyxl.Workbook()
    cells = [
        [12.5, dt.datetime(2024, 3, 1), dt.time(9, 30), True, "0123", 0.57],
        ["n/a", "TBC", "late", "?", 123, "none"],
        [7, dt.datetime(2024, 3, 2, 8, 15), None, False, "45", 0.5],
    ]
    book.active.append([*INPUTS, *"abcdef"])
    for row in cells:
        book.active.append([*ANSWERS, *row])
    book.active["L2"].number_format = "0%"
    book.create_sheet("Read me").append(["Made for the audit"])
    book.save(tmp_path / "in.xlsx")
    assert (
        run(["score", str(tmp_path / "in.xlsx"), "--model", "sort", "--out", str(tmp_path / "out.xlsx")]) == 0
    )
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    written = [list(row) for row in sheet.iter_rows(min_row=2, min_col=7, max_col=12, values_only=True)]
    assert [[(type(cell), cell) for cell in row] for row in written] == [
        [(type(cell), cell) for cell in row] for row in cells
    ]
    assert [sheet[name].number_format for name in ("L2", "L4")] == ["0%", "General"]
    assert "Read me" in capsys.readouterr().err


def test_a_word_for_missing_does_not_turn_a_text_files_numbers_into_text(tmp_path):
    answers = dict(zip(INPUTS, ANSWERS, strict=True))
    rows = pl.DataFrame({"hb": ["12.5", "n/a"], "code": ["45.1", "H07"], **answers})
    rows.write_csv(tmp_path / "in.csv")
    periop.score_to_file(tmp_path / "in.csv", "sort", tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(sheet.iter_rows(min_row=2, max_col=2, values_only=True)) == [(12.5, "45.1"), ("n/a", "H07")]
