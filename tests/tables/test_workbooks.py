"""What a workbook holds besides its values is taken into account, and a file that is none is named for what it is."""

import datetime as dt
import zipfile

import odfdo
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from checks import refused

from periop import score, validate
from periop.tables.columns.loaded import LoadedTable
from periop.tables.formats.sheet_cells import SheetDetails
from periop.tables.formats.xlsx import XlsxBook
from periop.tables.table import open_table

SORT = ["age", "asa", "urgency", "specialty", "severity", "cancer"]
PATIENT = [70, 3, "urgent", "colorectal", "xmajor"]


def workbook(path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


def edited(path, replacements):
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, content in parts.items():
            for before, after in replacements.items():
                content = content.replace(before, after)
            new.writestr(name, content)
    return path


def loaded(path):
    with open_table(path, [], {}) as table:
        return LoadedTable(table, table.columns)


def test_a_merged_name_belongs_to_each_row_that_it_covers(tmp_path):
    def merge(sheet):
        for cells in ("A1:D1", "A3:A4", "A5:A6", "A7:D7"):
            sheet.merge_cells(cells)

    counts = [["North", 2023, 100, 2], [None, 2024, 110, 14], ["South", 2023, 101, 2], [None, 2024, 111, 1]]
    path = workbook(
        tmp_path / "t.xlsx",
        [["Deaths"], ["hospital", "year", "cases", "deaths"], *counts, ["Source: us"]],
        merge,
    )
    with pytest.warns(UserWarning, match="row 7"):
        data = loaded(path)
    assert data.frame["hospital"].to_list() == ["North", "North", "South", "South"]
    assert (data.table.how_read.merged_cells, data.table.grid.merged) == (2, {"hospital": 4})


def test_a_patient_who_is_merged_over_two_rows_does_not_die_twice(tmp_path):
    rows = [
        ["operation", "risk", "died"],
        ["Hernia", 0.1, 0],
        ["Colectomy", 0.3, 1],
        ["Stoma"],
        ["Hip", 0.2, 0],
    ]
    path = workbook(
        tmp_path / "t.xlsx", rows, lambda sheet: [sheet.merge_cells(each) for each in ("B3:B4", "C3:C4")]
    )
    with refused("workbook.merged_count", column="died", row=4):
        validate(path, "died", risk="risk")


def test_merged_cells_and_hidden_rows_in_opendocument(tmp_path):
    table = odfdo.Table("Data")
    table.set_values([["hospital", "cases"], ["North", 100], [None, 110], ["South", 90]])
    table.set_span("A2:A3")
    table.get_elements("table:table-row")[3].set_attribute("table:visibility", "filter")
    document = odfdo.Document("spreadsheet")
    document.body.clear()
    document.body.append(table)
    document.save(tmp_path / "t.ods")
    data = loaded(tmp_path / "t.ods")
    assert (data.frame["hospital"].to_list(), data.table.how_read.hidden_rows) == (
        ["North", "North", "South"],
        1,
    )


def test_hidden_rows_are_read_and_counted(tmp_path):
    rows = [["id", "age"], *([f"P{n}", 50 + n] for n in range(6))]
    path = workbook(tmp_path / "t.xlsx", rows, lambda sheet: sheet.row_dimensions.group(3, 4, hidden=True))
    on_text = b'<autoFilter ref="A1:B7"><filterColumn colId="0"><customFilters><customFilter val="P1"/>'
    edited(
        path, {b"</sheetData>": b"</sheetData>" + on_text + b"</customFilters></filterColumn></autoFilter>"}
    )
    how = loaded(path).table.how_read
    assert (how.data_rows, how.hidden_rows) == (6, 2)


def with_formula(path, *value):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, SORT)
        sheet.write_row(1, 0, PATIENT)
        sheet.write_formula(1, 5, "=IF(A2>0,1,0)", None, *value)
    return path


def test_a_formula_that_was_never_worked_out_is_refused(tmp_path):
    for path in (
        with_formula(tmp_path / "zero.xlsx"),
        workbook(tmp_path / "none.xlsx", [SORT, [*PATIENT, "=A2>0"]]),
    ):
        with refused("workbook.uncalculated", column="cancer", row=2):
            score(path, "sort")


def test_a_formula_with_its_value_is_read_even_if_that_is_zero(tmp_path):
    assert score(with_formula(tmp_path / "t.xlsx", 1), "sort")["sort_risk"][0] == pytest.approx(
        0.14667, abs=1e-5
    )
    saved = edited(with_formula(tmp_path / "t.xlsx"), {b' fullCalcOnLoad="1"': b""})
    assert score(saved, "sort")["sort_risk"][0] == pytest.approx(0.08106, abs=1e-5)


def test_a_formula_in_a_column_that_is_not_used_stops_nothing(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [[*SORT, "double"], [*PATIENT, "yes", "=2*A2"]])
    assert score(path, "sort")["sort_risk"][0] == pytest.approx(0.14667, abs=1e-5)


def test_an_error_is_not_an_empty_cell_and_each_cell_keeps_its_type(tmp_path):
    cells = [3, "#REF!", None, "None", dt.date(2024, 3, 1), dt.time(8, 30), True, 0.25]
    data = loaded(workbook(tmp_path / "t.xlsx", [["id", "x"], *([n, cell] for n, cell in enumerate(cells))]))
    assert data.frame["x"].to_list()[:4] == ["3", "#REF!", None, "None"]
    assert [(type(cell), cell) for cell in data.table.grid.sheet_column("x").values] == [
        (type(cell), cell) for cell in cells
    ]


def test_days_count_from_1904_in_a_workbook_that_says_so(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(
        tmp_path / "t.xlsx", {"date_1904": True, "default_date_format": "d mmm yy"}
    ) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["plain", "formatted"])
        sheet.write_row(1, 0, [43890, dt.date(2024, 3, 1)])
    data = loaded(tmp_path / "t.xlsx")
    assert [str(data.dates(name)[0]) for name in ("plain", "formatted")] == ["2024-03-01"] * 2
    monkeypatch.setattr(XlsxBook, "details", lambda *_: SheetDetails(None, has_formats=False))
    with refused("dates.unknown_system"):
        loaded(tmp_path / "t.xlsx").dates("plain")


def test_a_workbook_under_the_other_extension_is_read(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["id", "age"], ["P1", 70]]).rename(tmp_path / "t.xls")
    assert loaded(path).frame.select(pl.col("age")).item() == 70


OLE = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600)


@pytest.mark.parametrize(
    ("name", "content", "code", "fields"),
    [
        ("t.xls", b"\n<html><table><tr><td>age", "table.wrong_extension", {"kind": "a web page"}),
        ("t.xls", b'<?xml version="1.0"?><Workbook>', "table.wrong_extension", {"kind": "an XML document"}),
        ("t.xls", b"age\tasa\n70\t3\n", "table.wrong_extension", {"kind": "text"}),
        ("t.csv", b"PK\x03\x04\x14\0", "table.wrong_extension", {"kind": "a workbook or a ZIP archive"}),
        ("t.csv", b'[{"age": 70}]', "table.wrong_extension", {"kind": "JSON"}),
        ("t.xlsx", b"", "table.empty", {}),
        ("t.xlsx", b"PK\x03\x04\x14\0" * 50, "workbook.damaged", {}),
        ("t.xls", OLE, "workbook.damaged", {}),
        ("t.xlsx", OLE + "EncryptedPackage".encode("utf-16-le"), "workbook.password", {}),
        ("~$t.xlsx", b"\x05Audit" + b" " * 160, "workbook.lock_file", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_has_one_cause(tmp_path, name, content, code, fields):
    (tmp_path / name).write_bytes(content)
    with refused(code, **fields):
        loaded(tmp_path / name)


def test_a_workbook_with_nothing_in_it(tmp_path):
    with refused("table.empty"):
        loaded(workbook(tmp_path / "t.xlsx", []))


@pytest.mark.parametrize(
    "oddity",
    [
        {b"<workbookView ": b'<workbookView WindowWidth="1" '},
        {b"<sheetPr>": b'<sheetPr synchVertical="1">'},
        {b"schemas.openxmlformats.org/spreadsheetml/2006/main": b"purl.oclc.org/ooxml/spreadsheetml/main"},
    ],
)
def test_what_other_programs_write_is_read_unless_a_formula_may_lack_its_value(tmp_path, oddity):
    def saved(cancer):
        return edited(workbook(tmp_path / "t.xlsx", [SORT, [*PATIENT, cancer]]), oddity)

    assert score(saved("yes"), "sort")["sort_risk"][0] == pytest.approx(0.14667, abs=1e-5)
    with refused("workbook.uncalculated"):
        score(saved("=A2>0"), "sort")
