"""What a spreadsheet does to percentages, codes, bands and dates is undone, or else named."""

from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from checks import refused

from periop.cohort.predictions import check_per_cent, predict_from_column
from periop.cohort.where import Condition
from periop.development.design.columns import read_predictor
from periop.ehr.terminology.lookups import load_lookups
from periop.tables.columns.loaded import LoadedTable
from periop.tables.formats.sheet_cells import SheetDetails
from periop.tables.formats.xlsx import XlsxBook
from periop.tables.table import open_table
from periop.tables.writing.tables import write_table
from periop.vocabulary.inputs import NumberInput


def loaded(source, name="x"):
    with open_table(source, [name], {}) as table:
        return LoadedTable(table, [name])


@pytest.fixture
def sheet(tmp_path):
    def load(*cells):
        """Each cell is a value and its format. The table starts at C3, on the second sheet."""
        book = openpyxl.Workbook()
        page = book.create_sheet()
        page["C3"], page["D3"] = "id", "x"
        for row, (value, form) in enumerate(cells, start=4):
            page.cell(row, 3, f"P{row}")
            page.cell(row, 4, value).number_format = form
        book.save(tmp_path / "t.xlsx")
        return loaded(tmp_path / "t.xlsx")

    return load


def risks(data, kind):
    return predict_from_column(data, "x", kind).values.tolist()


@pytest.mark.parametrize(
    ("cells", "kinds"),
    [
        ([(0.05, "0%"), (0.007, "0.0%;[Red]-0.0%")], ["risk", "risk_percent"]),
        ([(0.05, "0%"), ("0.7%", "@")], ["risk", "risk_percent"]),
        ([(0.05, "0%"), (0.7, "General")], ["risk_percent"]),
        ([(0.05, "0%"), (0.007, "General")], ["risk"]),
        ([(5, '0"%"'), (0.7, r"0.0\%")], ["risk_percent"]),
    ],
)
def test_a_cell_shown_as_5_per_cent_is_a_risk_of_one_in_twenty(sheet, cells, kinds):
    for kind in kinds:
        assert risks(sheet(*cells), kind) == pytest.approx([0.05, 0.007])


def test_a_percentage_is_in_per_cent_whether_formatted_or_written(sheet):
    data = sheet((0.55, "0%"), ("NA", "0%"), (0.3, "0%"))
    assert data.numbers("x", NumberInput(name="x", label="", unit="%"))[::2].tolist() == [55, 30]
    for table in (data, loaded(pl.DataFrame({"x": ["55%", "NA", "30 %"]}))):
        assert risks(table, "marker")[::2] == [55, 30]
        with refused('columns.unusable_value: "55%"'):
            table.numbers("x")
    with refused('columns.unusable_value: "55%"'):
        risks(sheet((0.55, "0%"), (0.3, "General")), "marker")
    assert Condition.parse("x<50%").test(data)[0].tolist() == [False, False, True]
    with refused("where.per_cent"):
        Condition.parse("x<50").test(data)


def test_a_predictor_in_per_cent_is_a_number_with_that_unit():
    predictor, _ = read_predictor(loaded(pl.DataFrame({"x": ["55%", "30%", "7.5%"]})), "x")
    assert (predictor.question.unit, predictor.values.tolist()) == ("%", [55, 30, 7.5])


@pytest.mark.parametrize("suffix", [".xls", ".ods"])
def test_the_formats_of_other_workbooks(suffix):
    """Saved by LibreOffice 7.4, with a merged title, a comment, and cells and rows that repeat."""
    with open_table(Path(__file__).with_name(f"formats{suffix}"), ["x"], {}) as table:
        assert pl.concat(table.batches())[list(table.columns)].rows() == [
            ("00007", "5%", "5%", "5%"),
            ("00007", "5%", "5%", "5%"),
            ("00123", "0.7%", "0.7%", "0.7"),
            ("00004", "12.3450%", "NA", "12.0"),
        ]


def test_small_percentages_that_the_deaths_belie_are_refused_however_few(sheet):
    prediction = predict_from_column(sheet(*[(0.5, "General")] * 3), "x", "risk_percent")
    with refused("risk.not_per_cent"):
        check_per_cent(prediction, np.ones(3, dtype=bool))


def test_where_formats_are_unknown_a_fraction_is_refused_if_its_scale_matters(sheet, monkeypatch):
    monkeypatch.setattr(XlsxBook, "details", lambda *_: SheetDetails(None, has_formats=False))
    for kind in ("risk_percent", "marker"):
        with refused("columns.hidden_percent", value=0.05):
            risks(sheet((12, "General"), (0.05, "0%")), kind)
    data = sheet((0.05, "0%"))
    assert risks(data, "risk") == [0.05]
    assert data.numbers("x", NumberInput(name="x", label="", unit="kg")).tolist() == [0.05]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_percentages_that_are_written_out_are_still_percentages(sheet, tmp_path, suffix):
    write_table(sheet((0.05, "0%"), (0.007, "0%")).frame.select("x"), tmp_path / f"out{suffix}")
    assert risks(loaded(tmp_path / f"out{suffix}"), "risk_percent") == [0.05, 0.007]
    if suffix == ".xlsx":
        cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A3"]
        assert (cell.value, cell.number_format) == (0.007, "0.0%")


@pytest.mark.parametrize("column", "ABFH")
def test_the_format_of_a_formula_that_was_never_worked_out_is_no_other_columns(tmp_path, column):
    book = openpyxl.Workbook()
    page = book.active
    page["C1"], page["D1"], page["C2"], page["D2"] = "id", "x", "P1", 2
    page[f"{column}2"] = "=D2/100"
    page[f"{column}2"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    assert risks(loaded(tmp_path / "t.xlsx"), "risk_percent") == [0.02]


def test_zeros_that_a_format_adds_are_kept_and_nothing_is_rounded(sheet):
    data = sheet(
        (123, "00000"), (123, "General"), (38.95, "000.0"), (12345678, "000\\ 000\\ 0000"), ("7", "000")
    )
    assert data.cells("x").to_list() == ["00123", "123", "038.95", "0012345678", "7"]


@pytest.mark.parametrize(
    "cells", [["9434765919", "9.43477E+12"], ["1", "9,4E+12"], [1.0, 1.2345678901234567e17]]
)
def test_identifiers_in_scientific_notation(cells):
    with refused("columns.scientific_notation: row 2"):
        loaded(pl.DataFrame({"x": cells})).identifiers("x")


@pytest.mark.parametrize("cell", ["05-Oct", "Oct-50", "2024-05-10 00:00:00"])
def test_a_band_that_became_a_date(cell):
    data = loaded(pl.DataFrame({"x": [cell]}))
    with refused("columns.unusable_value"):
        risks(data, "judgement")
    with refused("marker.dates" if cell.startswith("2024") else "columns.unusable_value"):
        risks(data, "marker")


@pytest.mark.parametrize(("name", "cells"), [("x", [30545, 251150]), ("x", [30545, 61150]), ("dob", [30545])])
def test_dates_without_slashes_or_leading_zeros_are_not_day_numbers(name, cells):
    with refused("dates.bare_digits"):
        loaded(pl.DataFrame({name: cells}), name).dates(name)


def test_a_listed_code_that_has_lost_its_zero_does_not_become_a_wider_prefix(tmp_path):
    (tmp_path / "charlson.csv").write_text("name,systems,codes\ndementia,icd9cm,42\n")
    with refused("lists.lost_zero: row 2", written="42"):
        load_lookups(tmp_path)


def test_day_numbers_that_happen_to_fit_a_date_are_still_day_numbers():
    assert loaded(pl.DataFrame({"x": [42370, 42735]})).dates("x").astype(str).tolist() == [
        "2016-01-01",
        "2016-12-31",
    ]
