import polars as pl
import pytest
from checks import refused, warned

from periop import load_model, risk, score, score_to_file, synthetic_cohort
from periop.tables.formats import delimited, frames, grid

WELL = {
    "age": "50",
    "asa": "II",
    "urgency": "elective",
    "specialty": "other",
    "severity": "minor",
    "cancer": "no",
}


def test_a_model_of_synthetic_data_says_so_with_every_risk_and_range():
    made_up = load_model("sort").model_copy(update={"synthetic": True})
    patients = [WELL, WELL | {"asa": None}, WELL | {"age": "9"}]
    notes = score(pl.DataFrame(patients), made_up)["sort_note"].to_list()
    assert notes == [risk(made_up, patient).note for patient in patients]
    assert ["made-up patients" in note for note in notes] == [True, True, False]
    assert notes[1].endswith("; asa missing")


def test_no_row_vanishes_and_each_unscored_one_says_why():
    changes = [{}, {"asa": None}, {"specialty": "vasculr"}, {"age": "9"}, {"age": "9", "asa": "VI"}]
    frame = pl.DataFrame([WELL | change for change in changes])
    with warned(
        "columns.not_understood", column="specialty", rows="1 row", place="row 3", spellings=["vasculr"]
    ):
        result = score(frame, "sort")
    assert result[frame.columns].equals(frame)
    assert result["sort_risk"].is_not_null().to_list() == [True, False, False, False, False]
    assert result["sort_risk_max"].is_not_null().to_list() == [True, True, False, False, False]
    notes = result["sort_note"].to_list()
    assert notes[:2] == [None, "asa missing"]
    assert notes[2].endswith('Did you mean "vascular"?')
    assert notes[3:] == ["age under 16 is outside the model", f"{notes[3]}; ASA VI is outside the model"]


def test_the_columns_that_each_model_adds():
    cohort = synthetic_cohort(20)
    assert score(cohort, ["srs", "p-possum"]).columns[cohort.width :] == [
        *("srs_risk", "srs_risk_min", "srs_risk_max", "srs_points", "srs_note"),
        *("p_possum_risk", "p_possum_risk_min", "p_possum_risk_max"),
        *("p_possum_physiological_points", "p_possum_operative_points", "p_possum_note"),
    ]
    child = dict.fromkeys(["ventilated", "oxygen", "inotropes", "sepsis", "dnr", "emergent"], 1) | {"age": 1}
    assert score(pl.DataFrame(child), "paediatric-tree")["paediatric_tree_group"].to_list() == ["very high"]


def test_assume_normal_also_covers_a_blood_test_that_has_no_column():
    cohort = synthetic_cohort(20).rename({"urea": "urea preop"})
    with refused("columns.not_found"):
        score(cohort, "p-possum")
    with warned("scoring.normal_for_everyone", name="urea", guess="urea preop"):
        result = score(cohort, "p-possum", assume_normal=True)
    assert result["p_possum_risk"].null_count() == 0
    assert result["p_possum_note"].str.contains("urea missing: assumed normal").all()


def test_an_optional_input_that_cannot_be_read_stops_nothing():
    assert score(pl.DataFrame(WELL | {"age": "adult"}), "srs")["srs_points"].to_list() == [4]


@pytest.mark.parametrize(
    ("frame", "models", "code"),
    [
        (WELL | {"age": "9"}, "sort", "scoring.none_scored: age under 16"),
        (WELL | {"sort_risk": 1}, "sort", "scoring.column_taken: sort_risk"),
        (WELL, ["sort", "SORT"], "scoring.same_names"),
        (WELL, [], "scoring.no_model"),
    ],
)
def test_refusals(frame, models, code):
    with refused(code):
        score(pl.DataFrame(frame), models)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx", "parquet"])
def test_streaming_to_a_file_gives_what_scoring_at_once_does(tmp_path, monkeypatch, suffix):
    cohort = synthetic_cohort(300)
    expected = score(cohort, "p-possum")
    cohort.write_csv(tmp_path / "in.csv")
    monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", 4096)
    for module in (delimited, frames, grid):
        monkeypatch.setattr(module, "BATCH_ROWS", 64)
    out = tmp_path / f"out.{suffix}"
    (coverage,) = score_to_file(tmp_path / "in.csv", "p-possum", out)
    written = score(out, "srs")
    assert written["patient_id"].equals(cohort["patient_id"])
    assert written["p_possum_note"].equals(expected["p_possum_note"])
    assert written["p_possum_risk_max"].cast(float).to_list() == pytest.approx(
        expected["p_possum_risk_max"].to_list(), rel=1e-14
    )
    assert coverage.range_only == cohort["urea"].null_count() == 300 - coverage.scored


def test_cares(public_data):
    result = score(public_data / "cares/cares.csv.gz", "sort", mapping=public_data / "cares/sort-map.toml")
    assert result.height == 90_785
    assert result["sort_note"].drop_nulls().value_counts().rows() == [("asa missing", 4819)]
    # R gives 460 deaths at an observed/expected ratio of 1.458030.
    assert 460 / result["sort_risk"].sum() == pytest.approx(1.458030, abs=5e-7)
