"""The header and the sheet are found by their shape, and every row of a file is accounted for."""

import csv
import datetime as dt
import warnings

import polars as pl
import pytest
import xlsxwriter
from checks import refused, warned
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from periop.tables.formats import delimited
from periop.tables.layout.header import ROW
from periop.tables.table import open_table

WANTED = ["age", "asa", "died", "risk"]
HEADER = ["id", "age", "asa", "died"]
OWN_HEADINGS = ["Hosp No", "Pt Age (yrs)", "Grade pre-op", "30d Status"]
PATIENTS = [[f"P{n}", 40 + n, 1 + n % 4, "Died" if n == 3 else "Alive"] for n in range(1, 9)]


def save(path, **sheets):
    if path.suffix == ".csv":
        (rows,) = sheets.values()
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return path
    with xlsxwriter.Workbook(
        path, {"default_date_format": "dd/mm/yyyy", "strings_to_formulas": False}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def read(path, **options):
    with open_table(path, WANTED, options) as table:
        return pl.concat(table.batches()), table.how_read


@pytest.fixture(params=["t.csv", "t.xlsx"])
def rows_in(request, tmp_path):
    return lambda *rows, **options: read(save(tmp_path / request.param, Data=rows), **options)


@pytest.mark.parametrize("header", [HEADER, OWN_HEADINGS, ["V1", "V2", "V3", "V4"], ["", *HEADER[1:]]])
@pytest.mark.parametrize(
    "titles",
    [
        [],
        [["Audit of deaths"], []],
        [["age"], ["Who died, by ASA"]],
        [
            ["Period:", dt.date(2024, 1, 1), dt.date(2024, 12, 31)],
            ["Run by", "JS", "on", dt.date(2025, 1, 6)],
        ],
        [["Total", 356, 20]],
    ],
)
def test_the_header_is_told_by_its_shape(rows_in, titles, header):
    frame, how = rows_in(*titles, header, *PATIENTS)
    assert (frame.columns[1:4], frame.height, how.header_row) == (header[1:], 8, len(titles) + 1)


@pytest.mark.parametrize("titles", [[], [["Audit of deaths"]], [["Audit", "North site", "Draft"]]])
@pytest.mark.parametrize("header", [HEADER, OWN_HEADINGS])
@pytest.mark.parametrize("place", [1, 4, 8])
def test_a_header_sorted_in_among_the_data_is_refused(rows_in, titles, header, place):
    with refused("layout.data_above_header", header=len(titles) + place + 1, row=len(titles) + 1):
        rows_in(*titles, *PATIENTS[:place], header, *PATIENTS[place:])


def test_a_chosen_header_says_what_it_passes_over(rows_in):
    with warned("layout.data_above_chosen_header"):
        frame, how = rows_in(*PATIENTS[:2], HEADER, *PATIENTS[2:], header_row=3)
    assert (frame.height, how.layout) == (6, {"title": 2})


@pytest.mark.parametrize("rows", [PATIENTS, PATIENTS[2:], [["Audit of deaths"], *PATIENTS]])
def test_a_file_with_no_header(rows_in, rows):
    with refused("layout.no_header"):
        rows_in(*rows)


def test_names_settle_a_header_of_years(rows_in):
    frame, _ = rows_in(["asa", 2022, 2023, 2024], ["I", 5, 6, 7], ["II", 8, 9, 10])
    assert frame.columns[:4] == ["asa", "2022", "2023", "2024"]


@pytest.mark.parametrize(
    "again", [["id", "asa", "age", "died"], ["asa", "age", "id", "died"], ["MRN", "ASA", "Age", "died"]]
)
@pytest.mark.parametrize("first", [0, 1])
def test_a_second_header_in_another_order_is_refused(rows_in, again, first):
    rows = [[100 + n if first else row[0], *row[1:]] for n, row in enumerate(PATIENTS)]
    with refused("layout.second_header", row=6):
        rows_in(HEADER, *rows[:4], again, *rows[4:], totals="drop")


@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        (["Patient", "", "Result", ""], HEADER, HEADER),
        (["id", "Before", "", "died"], ["", "age", "asa", ""], HEADER),
        (
            ["", "Pre-op", "Post-op", ""],
            ["id", "Hb", "Hb", "died"],
            ["id", "Pre-op Hb", "Post-op Hb", "died"],
        ),
    ],
)
def test_a_header_of_two_rows(rows_in, upper, lower, names):
    frame, how = rows_in(upper, lower, *PATIENTS)
    assert (frame.columns[:4], frame.height, how.header_row) == (names, 8, 2)


def test_a_row_of_descriptions_under_the_header_is_in_doubt(rows_in):
    rows = [HEADER, ["Hospital number", "Age in months", "ASA grade given", "Vital status"], *PATIENTS]
    with refused("layout.row_in_doubt", row=2):
        rows_in(*rows)
    assert rows_in(*rows, totals="drop")[0].height == 8


OTHER_SHEETS = {
    "empty": [],
    "a note": [["Kept by the audit office"]],
    "notes": [["Author", "JS"], ["Saved", dt.date(2024, 5, 1)], ["Scope", "All adults"]],
    "definitions": [["Field", "Type", "Meaning"], *([name, "text", f"The {name}"] for name in HEADER)],
    "a summary": [["Grade", "Patients"], ["I", 2], ["II", 6]],
    "a blank form": [HEADER],
}


@pytest.mark.parametrize("other", OTHER_SHEETS)
def test_a_sheet_that_could_not_be_the_data_is_passed_over_and_named(tmp_path, other):
    frame, how = read(save(tmp_path / "t.xlsx", Other=OTHER_SHEETS[other], Data=[HEADER, *PATIENTS]))
    assert (frame.height, how.sheet, how.other_sheets) == (8, "Data", ("Other",))


@pytest.mark.parametrize("other", ["empty", "a note", "notes", "definitions"])
def test_a_sheet_with_its_own_headings_is_preferred_to_notes(tmp_path, other):
    assert (
        read(save(tmp_path / "t.xlsx", Other=OTHER_SHEETS[other], Data=[OWN_HEADINGS, *PATIENTS]))[1].sheet
        == "Data"
    )


@pytest.mark.parametrize(
    "named", [[HEADER, *PATIENTS[:2]], [["asa", "died"], ["I", "Alive"], ["II", "Died"], ["III"], ["IV"]]]
)
@pytest.mark.parametrize("header", [[OWN_HEADINGS], []])
def test_a_sheet_that_names_the_columns_does_not_win_over_one_that_could_be_the_data(tmp_path, named, header):
    path = save(tmp_path / "t.xlsx", All=[*header, *PATIENTS], Named=named)
    with refused("workbook.several_sheets", sheets="All, Named"):
        read(path)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_thousands_of_columns_and_a_blank_row(tmp_path, name):
    row = list(range(5000))
    frame, how = read(save(tmp_path / name, Data=[[f"x{n}" for n in row], row, [], row, row]))
    assert (frame.shape, how.layout) == ((3, 5001), {"blank": 1})


TITLES = st.sampled_from(
    [("title", ["Audit of deaths, by age"]), ("title", ["Site:", "North"]), ("blank", [])]
)
LAYOUT = st.sampled_from(
    [
        ("blank", []),
        ("blank", ["", "", "", ""]),
        ("rule", ["---"] * 4),
        ("repeated header", HEADER),
        ("total", ["Total", 356, "", 1]),
        ("total", ["Mean (SD)", 44.5, 2.5, ""]),
        ("note", ["Page 1 of 2"]),
        ("note", ["Source: theatres"]),
        ("note", ["These figures are still provisional"]),
    ]
)
PATIENT = st.tuples(
    st.integers(1, 9999).map("P{}".format),
    st.integers(0, 99) | st.just(""),
    st.integers(1, 5) | st.sampled_from(["III", "NK"]),
    st.sampled_from(["Died", "Alive", "", "Total"]),
).map(lambda row: ("data", list(row)))


@pytest.mark.parametrize("form", ["csv", "streamed", "xlsx"])
@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(titles=st.lists(TITLES, max_size=4), body=st.lists(PATIENT | LAYOUT, max_size=25))
def test_every_row_is_the_header_or_layout_or_data(tmp_path, monkeypatch, form, titles, body):
    monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", 16 if form == "streamed" else 2**20)
    rows = [*titles, ("header", HEADER), *body, *(("data", row) for row in PATIENTS[:3]), *body[:2]]
    while rows[-1][0] == "blank":
        rows.pop()
    path = save(tmp_path / ("t.xlsx" if form == "xlsx" else "t.csv"), Data=[row for _, row in rows])
    with warnings.catch_warnings(action="ignore"):
        frame, how = read(path)
    kinds = [kind for kind, _ in rows]
    assert frame[ROW].to_list() == [number for number, kind in enumerate(kinds, start=1) if kind == "data"]
    assert how.layout == {kind: kinds.count(kind) for kind in set(kinds) - {"data", "header"}}
    assert how.file_rows == len(rows) == how.header_rows + sum(how.layout.values()) + how.data_rows
