"""What kind a column is, the state of each cell, and the one reading of dates."""

from datetime import date, datetime

import polars as pl
import pytest
import xlsxwriter
from checks import refused
from hypothesis import given, settings
from hypothesis import strategies as st

from periop import develop, synthetic_cohort
from periop.tables.columns.date_text import parse_date
from periop.tables.columns.loaded import LoadedTable
from periop.tables.table import open_table
from periop.vocabulary.states import State

FORMS = (
    "%d%b%Y",
    "%b %d, %Y",
    "%Y%m%d",
    "%Y%m%d.0",
    "%Y%m%d%H%M%S",
    "%d-%b-%y %I.%M.%S.000000 %p",
    "%d%b%Y:%H:%M:%S",
    "%Y-%m-%d %H:%M:%S EST",
    "%Y-%m-%d %H:%M:%S.000 Europe/London",
    "%Y-%m-%dT%H:%M:%S-05:00",
    "%a %b %d %H:%M:%S CEST %Y",
    "%A %d %B %Y at %H:%M",
)


def loaded(source, name="x", **options):
    table = pl.DataFrame({name: source}) if isinstance(source, list) else source
    with open_table(table, [name], options) as opened:
        return LoadedTable(opened, [name])


def workbook(path, cells, **settings):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy", **settings}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", *cells])
        sheet.write_column(0, 1, ["id", *range(len(cells))])
    return path


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(FORMS), st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), min_size=1))
def test_every_form_of_date_is_one_to_every_job(form, times):
    texts = [f"{time:{form}}".upper() for time in times]
    data = loaded(texts)
    assert data.kind("x") == "date"
    assert data.dates("x").tolist() == [time.date() for time in times]
    assert parse_date(texts[0]) == times[0].date()


@pytest.mark.parametrize("form", FORMS[:3])
def test_develop_reads_dates_as_monitor_does(form):
    cohort = synthetic_cohort(600).with_columns(died=pl.int_range(600) % 3 == 0)
    written = cohort.with_columns(pl.col("date").dt.to_string(form))
    options = {"date": "date", "validation": "temporal"}
    fits = (develop(table, "died", ["age"], **options).coefficients for table in (cohort, written))
    assert next(fits) == next(fits)
    with refused("predictors.dates"):
        develop(written, "died", ["date"])


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["1", "2,5", "NA", "#REF!"], "number"),
        ("x", ["5%", "7%"], "number"),
        ("x", ["0", "1", "2", "3+"], "category"),
        ("x", ["18-64", "65-79", "80+"], "category"),
        ("x", ["Ward 1", "Ward 2"], "category"),
        ("x", [20240301, 20249999, 20240302], "number"),
        ("cost", [45352, 45353], "number"),
        ("op_date", [45352, 45353], "date"),
        ("date", [1, 2, 3], "number"),
        ("x", ["01/02/2024", "unknown", "unknown"], "date"),
    ],
)
def test_kinds(name, cells, kind):
    assert loaded(cells, name).kind(name) == kind


def test_only_an_empty_cell_or_null_is_absent():
    cells = ["2024-01-05", None, " ", "NULL", "alive", "unknown", "NK", "?", "1 Jan 1900", "#REF!"]
    data = loaded(cells, mapping={"x": {"missing": ["1900-01-01"], "values": {"Alive": ""}}})
    expected = [State.VALUE, *[State.ABSENT] * 4, *[State.UNKNOWN] * 4, State.UNREADABLE]
    assert data.states("x").codes.tolist() == expected


def test_dates_that_a_spreadsheet_half_swapped_are_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [date(2024, 9, 4), "13/04/2024", "25/04/2024"])
    for options in ({}, {"date_order": "dmy"}):
        with refused("dates.half_swapped"):
            loaded(path, **options).dates("x")
    for swapped, first in ((True, date(2024, 4, 9)), (False, date(2024, 9, 4))):
        days = loaded(path, mapping={"x": {"swapped": swapped}}).dates("x").tolist()
        assert days == [first, date(2024, 4, 13), date(2024, 4, 25)]


def test_real_dates_beside_typed_ones_are_read_if_they_cannot_have_been_swapped(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [date(2024, 4, 9), date(2024, 4, 20), "25/04/2024"])
    assert [day.day for day in loaded(path).dates("x").tolist()] == [9, 20, 25]


@pytest.mark.parametrize(("from_1904", "day"), [(True, 43890), (False, 45352)])
def test_day_numbers_count_from_the_workbooks_own_day_zero(tmp_path, from_1904, day):
    path = workbook(tmp_path / "t.xlsx", [day, day + 1], date_1904=from_1904)
    assert loaded(path).dates("x").tolist() == [date(2024, 3, 1), date(2024, 3, 2)]
