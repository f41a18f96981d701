import csv
import datetime as dt
import errno
import os

import openpyxl
import polars as pl
import pytest
from checks import refused

from periop.errors import PeriopError
from periop.tables.writing import workbooks as workbook_writing
from periop.tables.writing.files import write_file
from periop.tables.writing.tables import write_csv, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
FORMATS = ["csv", "tsv", "csv.gz", "xlsx", "parquet"]


def test_csv_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    harmless = ["-5", "+1.5", "-1e-3", "-", "a=b", 'say "x", then\ngo']
    write_table(pl.DataFrame({"=name": [*FORMULAS, *harmless]}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=name", *(f"'{text}" for text in FORMULAS), *harmless]


def test_excel_text_stays_text(tmp_path):
    texts = [*FORMULAS, "{=1}", "https://example.org", "<r></r></is><f>1</f><is><r></r>"]
    write_table(pl.DataFrame({"=name": texts}), tmp_path / "t.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=name", *texts]]


def test_excel_gets_numbers_only_where_nothing_is_lost(tmp_path):
    row = {
        "id": "007",
        "code": "45.10",
        "age": "71",
        "hb": "12.5",
        "long": 10**17 + 1,
        "day": dt.date(2024, 3, 1),
    }
    write_table(pl.DataFrame(row), tmp_path / "t.xlsx")
    values = [cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]]
    assert values == ["007", "45.10", 71, 12.5, str(10**17 + 1), dt.datetime(2024, 3, 1)]


def test_a_table_too_long_for_a_worksheet_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_writing, "EXCEL_ROWS", 2)
    with refused("output.too_many_rows"):
        write_table(pl.DataFrame({"a": [1, 2, 3]}), tmp_path / "t.xlsx")


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), PeriopError),
    ],
)
def test_a_failure_part_way_leaves_the_old_file_and_nothing_else(tmp_path, suffix, failure, raised):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise failure

    path = tmp_path / f"t.{suffix}"
    path.write_text("old")
    with pytest.raises(raised):
        write_table(batches(), path)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


def test_an_input_is_never_overwritten_even_through_a_link(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("data")
    (tmp_path / "link.csv").symlink_to(source)
    with refused("output.is_input"):
        write_file(tmp_path / "link.csv", "new", [source])
    assert source.read_text() == "data"


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private.csv"
    path.touch(0o600)
    write_file(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("name", "code"), [("t.xls", "output.wrong_extension"), ("no/t.csv", "output.no_folder")]
)
def test_an_unusable_name(tmp_path, name, code):
    with refused(code):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / name)


def test_a_reader_that_has_gone_is_a_broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb", buffering=0) as file, pytest.raises(BrokenPipeError):
        write_csv(iter([pl.DataFrame({"a": [1]})]), file)
