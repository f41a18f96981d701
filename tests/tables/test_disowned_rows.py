"""Rows that a file itself marks as no patient's, or that have slipped out of their columns."""

import csv
from pathlib import Path

import openpyxl
import pytest
from checks import refused, warned
from openpyxl.styles import Font

from periop.tables.table import open_table

HEADER = ["id", "age", "asa", "risk", "died", "note"]
ROWS = [[f"P{100 + n}", 40 + n, 1 + n % 4, (5 + n) / 200, int(n % 5 == 0), None] for n in range(30)]


def height(path, **options):
    with open_table(path, [], options) as table:
        return table.how_read.data_rows


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        with (path := tmp_path / "audit.csv").open("w", newline="") as file:
            csv.writer(file).writerows([HEADER, *rows])
        return path

    return save


@pytest.mark.parametrize(
    ("at", "first", "note"),
    [
        (0, "EXAMPLE", ""),
        (0, "e.g. P123", ""),
        (1, "P1", "Example - delete this row"),
        (20, "Test patient", ""),
        (30, "TEST0001", ""),
    ],
)
def test_a_templates_example_is_in_doubt(saved, at, first, note):
    path = saved([*ROWS[:at], [first, 65, 2, 0.1, 1, note], *ROWS[at:]])
    with refused("layout.row_in_doubt", row=at + 2):
        height(path)
    with warned("layout.totals_left_out"):
        assert (height(path, totals="drop"), height(path, totals="keep")) == (30, 31)


@pytest.mark.parametrize("header", [[], [HEADER]])
@pytest.mark.parametrize(
    "heading", [["EXCLUDED"], [None, "Table 2: patients not included"], ["Cancelled", "n=5"]]
)
def test_rows_under_a_heading_that_sets_them_aside(saved, heading, header):
    with refused("layout.rows_set_aside", row=28):
        height(saved([*ROWS[:25], [], heading, *header, *ROWS[25:]]))


def test_a_footnote_on_exclusions_sets_nothing_aside(saved):
    with warned("layout.totals_left_out"):
        assert height(saved([*ROWS, [], ["Cancelled operations are not listed"]])) == 30


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_row_that_lacks_a_cell(saved, lost):
    with refused("layout.slipped_row", row=12):
        height(saved([*ROWS[:10], ROWS[10][:lost] + ROWS[10][lost + 1 :], *ROWS[11:]]))


def test_a_row_may_end_early(saved):
    assert height(saved([*ROWS[:10], ROWS[10][:4], ROWS[11][:2], *ROWS[12:]])) == 30


def test_struck_rows_are_in_doubt_in_every_kind_of_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    for cell in (*book.active[7], book.active["A9"], book.active["F3"]):  # the last is empty
        cell.font = Font(strike=True)
    book.save(path := tmp_path / "struck.xlsx")
    for each in (path, *(Path(__file__).with_name(f"struck.{kind}") for kind in ("xls", "ods"))):
        with refused("layout.row_in_doubt", row=7):
            height(each)
        with warned("layout.totals_left_out"):
            assert height(each, totals="drop") == 28


def test_an_xls_formula_that_was_never_worked_out():
    """Written by xlwt, with the formula 60+10 for an age."""
    path = Path(__file__).with_name("uncalculated.xls")
    with refused("workbook.uncalculated", row=3), open_table(path, [], {"columns": {"age": "age"}}) as table:
        table.entry_at("age", table.mapping.get("age"))


@pytest.mark.parametrize(("at", "numbered"), [(30, False), (12, False), (30, True)])
def test_what_formulas_make_of_empty_lines_is_in_doubt(tmp_path, at, numbered):
    rows = [HEADER, *ROWS[:at], *[[None, None, None, 0.0123, 0, None]] * 2, *ROWS[at:]]
    with (path := tmp_path / "form.csv").open("w", newline="") as file:
        csv.writer(file).writerows([n or "line"] * numbered + row for n, row in enumerate(rows))
    with refused("layout.row_in_doubt", row=at + 2):
        height(path)


def test_a_table_that_is_made_up_throughout_has_no_dummies(saved):
    assert height(saved([[f"TEST{n}", *row[1:]] for n, row in enumerate(ROWS)])) == 30


@pytest.mark.parametrize("name", ["ZZTEST, PATIENT", "Test Patient", "TEST, TEST", "Dummy, do not use"])
def test_a_dummy_is_known_by_its_name(tmp_path, name):
    names = ["Testa, M", "Sample, J", "Dummett, A"] * 10
    names[20] = name
    with (path := tmp_path / "audit.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [*row, each] for row, each in zip([HEADER, *ROWS], ["Name", *names], strict=True)
        )
    with refused("layout.row_in_doubt", row=22):
        height(path)
    with warned("layout.totals_left_out"):
        assert height(path, totals="drop") == 29


def test_a_second_table_with_no_header(saved):
    shuffled = [ROWS[7 * n % 30] for n in range(30)]
    assert height(saved([*shuffled[:25], [], *shuffled[25:]])) == 30
    other = [[f"P{n}", 2, 70 + n, 0.1, 0] for n in range(3)]
    with refused("layout.second_table", row=33):
        height(path := saved([*shuffled, [], *other]))
    assert height(path, totals="keep") == 33


def test_rows_with_another_separator(saved):
    with refused("layout.other_separator", row=32):
        height(saved([*ROWS, ["P900;70;2;0.1;1;"]]))


@pytest.mark.parametrize(
    "note", ["Warning: results truncated at 30 rows", "Exported data exceeded the allowed volume."]
)
def test_an_export_that_says_it_is_incomplete(saved, note):
    with refused("layout.export_cut_short", row=32):
        height(path := saved([*ROWS, [note]]))
    with warned("layout.totals_left_out"):
        assert height(path, totals="drop") == 30
