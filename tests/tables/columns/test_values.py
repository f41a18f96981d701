"""Mappings, units, decimal marks and dates."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from checks import refused, warned
from hypothesis import given
from hypothesis import strategies as st

from periop import score
from periop.cohort.load import load_cohort
from periop.cohort.where import Condition
from periop.tables.columns.dates import years_between
from periop.tables.columns.distinct import Spellings, distinct
from periop.tables.columns.inputs import InputReader
from periop.tables.columns.sources import find_source
from periop.tables.formats import grid
from periop.tables.table import open_table
from periop.vocabulary.shared import shared_input

WELL = {"asa": "II", "urgency": "elective", "specialty": "other", "severity": "minor", "cancer": "no"}
CONSTANTS = {name: {"constant": value} for name, value in WELL.items()}


def read(name, cells, **options):
    with open_table(pl.DataFrame(cells), [], options) as table:
        reader = InputReader(table, find_source(table, shared_input(name)))
        answers = reader.read(pl.concat(table.batches())).answers
        return [
            None if unsure else value
            for value, unsure in zip(answers.low.tolist(), answers.inexact, strict=True)
        ]


def loaded(cells, **options):
    return load_cohort(pl.DataFrame({"x": cells}), options, columns=["x"]).data


@pytest.mark.parametrize(
    ("name", "columns", "mapping", "expected"),
    [
        ("haemoglobin", {"Hb": [120, 999]}, {"unit": "g/l", "missing": 999}, [12, None]),
        (
            "haemoglobin",
            {"Hb": ["120", "999.0", "Clot"]},
            {"unit": "g/L", "missing": [999, "clot"]},
            [12, None, None],
        ),
        ("haemoglobin", {"Hb (g/L)": [120]}, {}, [12]),
        ("haemoglobin", {"hb_g_dl": [12]}, {}, [12]),
        ("haemoglobin", {"Hb": pl.Series([12.95], dtype=pl.Float32)}, {}, [12.95]),
        ("haemoglobin", {"Hb": [12.0, float("nan")]}, {}, [12, None]),
        ("urea", {"BUN (mg/dL)": [14]}, {"column": "bun mg/dl"}, [4.998]),
        ("urea", {"BUN": [14]}, {"column": "BUN", "unit": "BUN mg/dL"}, [4.998]),
        ("age", {"age_months": [6]}, {}, [0.5]),
        ("age", {"age": ["Elderly", "40"]}, {"values": {"elderly": 85}}, [85, 40]),
    ],
)
def test_units_and_recoding(name, columns, mapping, expected):
    assert read(name, columns, mapping={name: mapping}) == expected


@pytest.mark.parametrize(
    "column",
    ["BUN", "result (mg/dl)", "BUN (g/L)", "urea_mg_dl", "Urea (mg%)", "Blood urea nitrogen", "PRBUN"],
)
def test_a_header_that_hints_at_another_unit_is_not_taken_as_the_default(column):
    with refused("columns.unit_in_name"):
        read("urea", {column: [14]}, columns={"urea": column})


@pytest.mark.parametrize("column", ["AgeMonths", "age_mths_at_op", "AgeInDays"])
def test_an_age_that_may_not_be_in_years_needs_its_unit(column):
    with refused("columns.unit_in_name"):
        read("age", {column: [70]}, columns={"age": column})


def test_a_section_named_after_the_column_applies_too():
    mapping = {"U": {"unit": "BUN mg/dL", "missing": [99]}}
    assert read("urea", {"U": [14, 99]}, columns={"urea": "U"}, mapping=mapping) == [4.998, None]


def test_a_placeholder_date_of_birth_can_be_declared_missing():
    cells = {"dob": ["1905-01-01", "1 Jan 1905", "never", "2000-01-01"], "op date": ["2020-01-01"] * 4}
    assert read("age", cells, mapping={"age": {"missing": ["1905-01-01", "Never"]}}) == [None, None, None, 20]


def test_a_column_that_is_mostly_implausible_is_refused_with_the_unit_to_declare():
    from periop import synthetic_cohort

    in_grams_per_litre = (
        synthetic_cohort(100).with_columns(pl.col("haemoglobin") * 10).rename({"haemoglobin": "Hb"})
    )
    with refused("columns.wrong_unit", column="Hb", unit="g/L"):
        score(in_grams_per_litre, "p-possum", assume_normal=True)


@pytest.mark.parametrize(
    ("mapping", "code"),
    [
        ({"agee": {"unit": "months"}}, "mapping.misspelt_section: agee age"),
        ({"age": {"colum": "x"}}, "mapping.bad_section: colum:"),
        ({"age": "x"}, "mapping.not_a_section"),
        ({"age": {"column": "age", "constant": 3}}, "mapping.bad_section: only one of"),
        ({"age": {"column": "ages"}}, 'table.no_column: "age"'),
        ({"age": {"unit": "kg"}}, "mapping.unknown_unit: years, months"),
        ({"asa": {"constant": "IX"}}, "mapping.bad_constant"),
    ],
)
def test_a_faulty_mapping(mapping, code):
    with refused(code):
        score(pl.DataFrame({"age": [50]}), "sort", mapping=CONSTANTS | mapping)


def test_a_mapping_saved_by_notepad_and_the_short_form_over_it(tmp_path):
    path = tmp_path / "map.toml"
    path.write_bytes('[Age]\r\ncolumn = "other"\r\nvalues = { "âgé" = 85 }\r\n'.encode("cp1252"))
    assert read("age", {"years": ["ÂGÉ"]}, mapping=path, columns={"age": "years"}) == [85]


def test_a_missing_column_suggests_the_nearest_and_shows_the_mapping():
    frame = pl.DataFrame(WELL | {"age": 50}).rename({"asa": "ASA_preop"})
    with refused("columns.not_found"):
        score(frame, "sort")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,200", "3,5"], {}, [1.2, 3.5]),
        (["1,200", "3.5"], {}, [1200, 3.5]),
        (["1.200", "0,125"], {}, [1200, 0.125]),
        (["1.200", "7"], {}, [1.2, 7]),
        (["1,200", "7"], {"decimal": "."}, [1200, 7]),
        (["1,200", "1.200"], {"decimal": ","}, [1.2, 1200]),
    ],
)
def test_the_decimal_mark_is_settled_by_the_whole_column(monkeypatch, cells, options, expected):
    monkeypatch.setattr(grid, "BATCH_ROWS", 1)
    assert loaded(cells, **options).numbers("x").tolist() == expected


def test_numbers_that_all_differ_are_read_like_any_others():
    values = np.random.default_rng(0).random(3000) * 50
    cells = ["NA", ">89", *(repr(value).replace(".", ",") for value in values.tolist())]
    np.testing.assert_array_equal(loaded(cells).numbers("x"), [np.nan, np.nan, *values])


def test_a_number_with_two_readings_is_refused(tmp_path):
    with refused("columns.two_readings"):
        loaded(["7", "1,200"]).numbers("x")
    (tmp_path / "t.csv").write_text("x;y\n1.200;a\n")
    with refused("columns.two_readings"):
        load_cohort(tmp_path / "t.csv", {}, columns=["x"]).data.numbers("x")


@pytest.mark.parametrize(
    "cell",
    ["2024-03-25", "2024/3/25", "20240325", 20240325, "25/03/2024", "3/25/2024", "25.03.24", "25-Mar-24", "25MAR2024",
     "March 25, 2024", "Monday 25th March 2024", "2024-03-25T23:30:00+01:00", "25/03/2024 2:05 PM", 45376, "45376.6",
     dt.date(2024, 3, 25), dt.datetime(2024, 3, 25, 23, 59)],
)  # fmt: skip
def test_spellings_of_a_date(cell):
    assert loaded([cell, None]).dates("x").tolist() == [dt.date(2024, 3, 25), None]


def test_the_order_of_day_and_month_is_settled_by_the_whole_column_or_asked_for(monkeypatch):
    monkeypatch.setattr(grid, "BATCH_ROWS", 1)
    assert loaded(["01/02/2024", "01/13/2024"]).dates("x")[0] == np.datetime64("2024-01-02")
    assert loaded(["01/02/2024"], date_order="dmy").dates("x")[0] == np.datetime64("2024-02-01")
    with refused("dates.ambiguous_order"):
        loaded(["01/02/2024", "2024-01-13"]).dates("x")
    with refused("dates.mixed_order"):
        loaded(["13/02/2024", "01/13/2024"]).dates("x")


@pytest.mark.parametrize("cell", ["31/02/2024", "1950", "030545", "soon", "2024-13-01"])
def test_not_a_date(cell):
    with refused("columns.unusable_value: row 1"):
        loaded([cell]).dates("x")


@given(st.dates(dt.date(1905, 1, 1), dt.date(2024, 12, 31)), st.integers(0, 100), st.integers(-2, 2))
def test_age_counts_birthdays(born, years, days):
    on = born + dt.timedelta(round(years * 365.25) + days)
    age = years_between(np.array([born], dtype="datetime64[D]"), np.array([on], dtype="datetime64[D]"))[0]
    assert age // 1 == on.year - born.year - ((on.month, on.day) < (born.month, born.day))


def test_age_from_dates_of_birth_and_operation():
    born = ["26/03/1959", "25/03/1959", "25/03/44", "25/03/20", "25/03/2030", None]
    frame = pl.DataFrame({"DOB": born, "Operation date": ["2024-03-25"] * 6})
    with warned("columns.not_understood", rows="2 rows"):
        result = score(frame, "sort", mapping=CONSTANTS)
    z = np.log(result["sort_risk"] / (1 - result["sort_risk"])).to_list()
    assert z[:3] == pytest.approx([-7.366, -7.366 + 0.777, -7.366 + 1.591])
    assert result["sort_note"].to_list()[3:] == [
        "the year of birth needs four digits to tell a child from a centenarian",
        "the date of birth is after the operation",
        "age missing",
    ]


@given(st.lists(st.lists(st.none() | st.text("ab ", max_size=14), min_size=1), min_size=1, max_size=4))
def test_spellings_give_back_every_cell_of_every_batch(batches):
    spellings = Spellings()
    for cells in [*batches, [None, *map(str, range(3000)), None], *batches]:
        positions = spellings.positions(pl.Series(cells, dtype=pl.String))
        assert spellings.values.gather(positions).to_list() == cells


def test_categories_ignore_case_and_spacing_and_come_in_natural_order():
    groups = loaded(["Ward 10", "ward 9", " WARD 10", "Ward 10", "NA", "None", "3.0", "3"]).categories("x")
    assert groups.labels == ("3", "None", "ward 9", "Ward 10")
    assert groups.codes.tolist() == [3, 2, 3, 3, -1, 1, 0, 0]


@given(st.lists(st.none() | st.text("ab", max_size=3)))
def test_distinct_values_come_in_order_of_appearance_and_end_with_null(cells):
    values, positions = distinct(pl.Series(cells, dtype=pl.String))
    assert values.to_list() == [*dict.fromkeys(cell for cell in cells if cell is not None), None]
    assert values.gather(positions).to_list() == cells


def column(name, cells, header=None, **options):
    return load_cohort(pl.DataFrame({header or name: cells}), options, columns=[name]).data


def test_nk_among_a_surgeons_initials_is_a_surgeon():
    data = column("surgeon", ["AB", "NK", "JRS", "unknown"])
    with warned("columns.initials", value="NK", column="surgeon"):
        assert data.categories("surgeon").labels == ("AB", "JRS", "NK")
    assert Condition.parse("surgeon=NK").test(data)[0].tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("name", "cells", "section", "is_name"),
    [
        ("surgeon", ["AB", "CD", "NA"], {"missing": "NA"}, False),
        ("surgeon", ["Surgeon 1", "Surgeon 2", "NA"], {}, False),
        ("anaesthetic", ["GA", "LA", "NA"], {}, False),
        ("region", ["Europe", "Asia", "NA"], {"values": {"NA": "NA"}}, True),
    ],
)
def test_na_is_otherwise_missing_unless_the_mapping_keeps_it(name, cells, section, is_name):
    assert ("NA" in column(name, cells, mapping={name: section}).categories(name).labels) == is_name


@pytest.mark.parametrize(
    ("header", "mapping"), [("age", {"age": {"unit": "months"}}), ("Age (months)", None)]
)
def test_an_analysis_reads_an_age_in_years_whatever_its_unit(header, mapping):
    assert column("age", ["18", "2 years"], header, mapping=mapping).numbers("age").tolist() == pytest.approx(
        [1.5, 2]
    )


def test_a_section_under_a_synonym_applies_to_an_analysis_as_it_does_to_a_model():
    data = column("asa", ["2", "fit", "9"], mapping={"ASA grade": {"values": {"fit": "I"}, "missing": "9"}})
    assert data.categories("asa").labels == ("I", "II")


def test_identifiers_keep_leading_zeros_apart():
    assert loaded(["007", "7", " a1", "A1", "", "unknown"]).identifiers("x").codes.tolist() == [
        0,
        1,
        2,
        2,
        -1,
        -1,
    ]
