"""Columns whose every cell can be read, and which would still give a wrong number."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest
from checks import codes, refused, warned

from periop import develop, risk, score, score_to_file, synthetic_cohort
from periop.cli.app import run
from periop.scoring.partitions import score_folder
from periop.tables.columns.loaded import LoadedTable
from periop.tables.formats import grid
from periop.tables.table import open_table

COHORT = synthetic_cohort(400).with_columns(died=pl.int_range(400) % 3 == 0)
QUICK = {"validation": "none"}
PATIENT = {"asa": "3", "urgency": "urgent", "severity": "major", "specialty": "colorectal", "cancer": "yes"}
RANDOM = np.random.default_rng(0)


def numbers(name, cells, **options):
    with open_table(pl.DataFrame({name: cells}, strict=False), [], options) as table:
        return LoadedTable(table, [name]).numbers(name).tolist()


def patients(**columns):
    return pl.DataFrame(columns).with_columns(**{name: pl.lit(text) for name, text in PATIENT.items()})


def fit(table, *predictors, **options):
    return develop(table, "died", list(predictors), **QUICK, **options)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("others", "code"),
    [(range(15, 60), 99), (range(60, 250), 999), (range(20), -9), (range(-20, 9), -99), ([0, 1] * 9, 9)],
)
def test_a_repeated_code_far_from_the_other_values_is_refused(others, code, as_text):
    cells = [*map(str if as_text else int, [code, *others, code])]
    with refused("columns.missing_code", codes=[str(code)]):
        numbers("x", cells)
    assert np.isnan(numbers("x", cells, mapping={"x": {"missing": [code]}})[0])
    assert numbers("x", cells, mapping={"x": {"values": {code: code}}})[0] == code


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("base_excess", [-9, -9, *range(-6, 6)]),
        ("platelets", [999, 999, *range(20, 800, 7)]),
        ("age", [99, 99, *range(30, 65)]),
        ("spo2", [99, 99, 94, 95, 95, 96, 96, 96]),
        ("change", [-1, 0, 1] * 9),
        ("stay", [999, *range(30)]),
    ],
)
def test_a_real_value_is_not_taken_for_a_code(name, cells):
    assert numbers(name, cells) == cells


def test_one_stray_value_does_not_hide_a_common_code():
    with refused("columns.missing_code", codes=["999"]):
        numbers("x", [1200, *[999] * 20, *range(60, 260)])


@pytest.mark.parametrize("code", [999, -99])
def test_develop_refuses_a_code_among_ages(code):
    coded = COHORT.with_columns(age=pl.when(pl.int_range(400) % 20 == 0).then(code).otherwise("age"))
    with refused("columns.missing_code", codes=[str(code)]):
        fit(coded, "age")


@pytest.mark.parametrize(
    ("name", "unit", "per_own_unit"),
    [
        ("urea", "BUN mg/dL", 2.8),
        ("urea", "urea mg/dL", 6),
        ("urea", "urea g/L", 0.06006),
        ("haemoglobin", "mmol/L", 0.6206),
        ("blood_loss", "L", 0.001),
    ],
)
def test_a_column_in_another_unit_is_refused_until_it_is_declared(name, unit, per_own_unit, monkeypatch):
    monkeypatch.setattr(grid, "BATCH_ROWS", 150)
    other = COHORT.with_columns(pl.col(name) * per_own_unit)
    with refused("columns.wrong_unit", column=name, unit=unit):
        score(other, "p-possum")
    declared = score(other, "p-possum", mapping={name: {"unit": unit}})["p_possum_risk"]
    assert declared.mean() == pytest.approx(score(COHORT, "p-possum")["p_possum_risk"].mean(), rel=0.03)


def test_urea_in_grams_is_read_from_its_heading():
    grams = COHORT.with_columns(pl.col("urea") * 0.06006).rename({"urea": "Urea (g/L)"})
    risks = [score(table, "p-possum")["p_possum_risk"].mean() for table in (grams, COHORT)]
    assert risks[0] == pytest.approx(risks[1], rel=0.03)


def test_a_renal_units_urea_is_taken_at_its_word():
    renal = COHORT.with_columns(pl.col("urea") * 3)
    in_header = score(renal.rename({"urea": "Urea (mmol/L)"}), "p-possum")["p_possum_risk"]
    assert in_header.equals(score(renal, "p-possum", mapping={"urea": {"unit": "mmol/L"}})["p_possum_risk"])
    for unaided in (renal.head(20), COHORT.with_columns(pl.col("urea") * 2)):
        assert score(unaided, "p-possum")["p_possum_risk"].count()


def test_a_urea_that_is_high_in_everyone_is_read():
    renal = COHORT.with_columns(pl.col("urea") + 18)
    with warned("columns.high_urea"):
        assert score(renal, "p-possum").equals(score(renal, "p-possum", mapping={"urea": {"unit": "mmol/L"}}))
    with refused("columns.wrong_unit"):
        score(COHORT.with_columns(pl.col("urea") * 4.5), "p-possum")


def in_files(folder, *parts):
    folder.mkdir()
    for number, part in enumerate(parts):
        part.write_parquet(folder / f"{number:02}.parquet")
    return folder


def test_a_wrong_unit_is_found_in_files_that_are_each_too_short_to_show_it(tmp_path):
    parts = COHORT.head(100).with_columns(pl.col("urea") * 2.8).iter_slices(20)
    with refused("columns.wrong_unit", unit="BUN mg/dL"):
        score_folder(in_files(tmp_path / "parts", *parts), "p-possum", tmp_path / "out", workers=1)


def test_the_mapping_is_checked_against_every_file_of_a_folder(tmp_path):
    renamed = COHORT.rename({"haemoglobin": "haemoglobn"})
    options = {"mapping": {"haemoglobn": {"unit": "g/dL"}}, "workers": 1, "assume_normal": True}
    with refused("mapping.misspelt_section", meant="haemoglobin"):
        score_folder(in_files(tmp_path / "parts", renamed, COHORT), "p-possum", tmp_path / "out", **options)


@pytest.mark.parametrize("heading", ["age_unit", "Age units", "Unit of age", "AgeUOM", "Units", "Age type"])
def test_a_column_of_units_is_used(heading):
    table = patients(age=["18", "840", "70", "70 years"], **{heading: ["months", "Mths", "y", None]})
    adult = risk("sort", age=70, **PATIENT).risk
    assert score(table, "sort")["sort_risk"].to_list() == [None, adult, adult, adult]


def test_a_type_that_is_no_unit_is_passed_over():
    table = patients(age=[70, 70], age_type=["adult", "elderly"])
    assert score(table, "sort")["sort_risk"].count() == 2


@pytest.mark.parametrize("unit", [None, "fortnights", "#REF!"])
def test_a_number_whose_unit_is_not_known_is_not_used(unit):
    table = patients(age=[70, 70], age_unit=["years", unit])
    with warned("columns.not_understood"):
        assert score(table, "sort")["sort_risk"].is_null().to_list() == [False, True]
    assert score(table, "sort", mapping={"age": {"unit_column": ""}})["sort_risk"].count() == 2


@pytest.mark.parametrize("beside", [{"unit": ["ICU", "Ward 3"]}, {"age_units": [2, 3]}])
def test_not_every_unit_is_one_of_measurement(beside):
    assert score(patients(age=[70, 80], **beside), "sort")["sort_risk"].count() == 2


def test_develop_converts_by_a_column_of_units_or_refuses():
    in_litres = pl.int_range(400) % 2 == 0
    mixed = COHORT.select(
        "died",
        hb=pl.col("haemoglobin") * (1 + 9 * in_litres),
        hb_unit=pl.when(in_litres).then(pl.lit("g/L")).otherwise(pl.lit("g/dl")),
    )
    expected = score(COHORT, fit(COHORT, "haemoglobin").model).to_series(COHORT.width)
    assert score(mixed, fit(mixed, "hb").model).to_series(3).to_list() == pytest.approx(expected.to_list())
    with refused("columns.mixed_units"):
        fit(mixed.rename({"hb": "assay", "hb_unit": "assay units"}), "assay")


def test_every_unknown_spelling_is_named_in_a_mapping_that_can_be_filled_in():
    table = patients(age=[70] * 4).with_columns(urgency=pl.Series(["urgent", "P2", 'so "so"', "P2"]))
    with warned("columns.not_understood") as caught:
        score(table, "sort")
    mapping = tomllib.loads(re.search(r"(?s)\n\[.*", str(caught[0].message))[0].replace("...", "urgent"))
    assert list(mapping["urgency"]["values"]) == ["P2", 'so "so"']
    assert score(table, "sort", mapping=mapping)["sort_risk"].count() == 4


@pytest.mark.filterwarnings("ignore::periop.PeriopWarning")
def test_only_what_was_not_measured_takes_a_fitted_models_missing_value_term():
    model = fit(COHORT.rename({"haemoglobin": "Hb (g/dL)"}), "haemoglobin").model
    table = pl.DataFrame({"Hb (g/dL)": ["9", None, "NA", "#REF!", "#N/A", "haemolysed"]})
    exact, low, high = score(table, model).get_columns()[1:4]
    assert exact.is_null().to_list() == [False, False, False, True, True, True]
    assert exact[1] == exact[2]
    assert (low[3:] <= exact[0]).all(ignore_nulls=False)
    assert (exact[0] <= high[3:]).all(ignore_nulls=False)


@pytest.mark.parametrize("name", ["age", "asa", "cancer", "hospital"])
def test_develop_leaves_out_a_row_with_a_spreadsheets_error(name):
    damaged = COHORT.with_columns(pl.col(name).cast(pl.String))
    damaged[0, name] = "#VALUE!"
    result = fit(damaged, name)
    assert result.coefficients == fit(damaged[1:], name).coefficients
    assert [each.n for each in result.exclusions] == [1]


@pytest.mark.parametrize("cells", [["yes", "no"], ["0", "1"], ["1", "2", "3", "4"]])
def test_a_stray_word_does_not_change_what_kind_a_predictor_is(cells):
    table = COHORT.select("died", "patient_id", x=pl.Series(["oops", *RANDOM.choice(cells, 399)]))
    with refused("columns.unusable_value", spellings=["oops"]):
        fit(table, "x")


def test_an_ordered_category_keeps_its_order():
    order = ["slight", "moderate", "grave"]
    table = COHORT.select("died", "patient_id", pain=pl.Series(RANDOM.choice(order, 400))).to_pandas()
    table["pain"] = table["pain"].astype("category").cat.reorder_categories(order, ordered=True)
    assert fit(table, "pain").model.questions["pain"].level_names[:3] == tuple(order)
    with open_table(table, [], {}) as opened:
        ranks = LoadedTable(opened, ["pain"]).ranks("pain")
    assert ranks.low.tolist() == (table["pain"].cat.codes + 1).tolist()


def test_score_says_how_the_table_was_read(tmp_path, capsys):
    table = tmp_path / "t.csv"
    table.write_text("Audit\n\nAge,ASA grade,urgency,severity,specialty\n70,3,U,major,GI\n80,9,U,minor,GI\n")
    (tmp_path / "m.toml").write_text(
        '[cancer]\nconstant="no"\n[urgency]\nvalues={U="urgent"}\n[asa]\nmissing=9'
    )
    (coverage,) = score_to_file(table, "sort", tmp_path / "out.csv", mapping=tmp_path / "m.toml")
    assert coverage.reading.header_row == 3
    assert set(codes(coverage.reading.assumed)) == {
        f"assumed.{what}" for what in ("unit", "column", "recoded", "constant")
    }
    assert not run(["score", str(table), "--model", "sort", "--map", str(tmp_path / "m.toml")])
    said = capsys.readouterr().err
    assert all(sentence in said for sentence in coverage.reading.assumed)


def test_a_report_does_not_give_away_the_names_that_a_mapping_hides():
    mapping = {"surgeon": {"values": {"Smith": "A"}}}
    with open_table(pl.DataFrame({"surgeon": ["Smith"]}), [], {"mapping": mapping}) as table:
        (said,) = LoadedTable(table, ["surgeon"]).table.assumed
    assert "Smith" not in said
