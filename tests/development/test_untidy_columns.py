"""Untidy columns mean the same to a saved model as they did to the fit, or are refused."""

import polars as pl
import pytest
from checks import refused, warned

from periop.development.job import develop
from periop.development.recalibration import recalibrate
from periop.options import check_between
from periop.scoring.score import score


def fitted(table, predictor, **options):
    return develop(table, "died", [predictor], name="m", validation="none", **options)


def risks(result, table, **options):
    return score(pl.DataFrame(table), result.model, **options)["m_risk"].to_list()


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize("method", ["logistic", "tree", "gam"])
def test_yes_does_not_take_the_risk_of_no_where_only_no_was_written(messy, method):
    table = messy.select("died", smoker=pl.when(pl.col("smoker") == "N").then(pl.lit("N")))
    result = fitted(table, "smoker", method=method)
    no, false, zero, blank, yes = risks(result, {"smoker": ["no", "FALSE", "0", "", "Y"], "row": range(5)})
    assert no == false == zero < blank
    assert yes is None


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize("method", ["logistic", "tree", "gam"])
def test_a_disease_that_nobody_had_is_not_asked_for_when_its_gaps_are_anothers(messy, method):
    known = pl.int_range(pl.len()) % 5 > 0
    table = messy.select("died", rare=pl.when(known).then(0), common=pl.when(known).then(pl.col("smoker")))
    result = develop(table, "died", ["rare", "common"], method=method, name="m", validation="none")
    assert list(result.model.questions) == ["common"]
    assert "never yes" in result.predictors[0].left_out


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize(
    ("predictor", "header", "values"),
    [
        ("gender", "sex", ["M", "F"]),
        ("sex", "gender", ["M", "F", "prefers not to say"]),
        ("ASA class", "asa_grade", [1, 2, 3]),
        ("age_years", "age", [30, 50, 75]),
        ("hb", "Haemoglobin (g/L)", [90, 120, 140]),
    ],
)
def test_a_predictor_may_be_named_by_a_synonym_of_its_column(messy, predictor, header, values):
    table = messy.select("died", pl.Series(header, (values * len(messy))[: len(messy)]))
    result = fitted(table, predictor)
    assert risks(result, table) == pytest.approx(result.risk)
    assert result.risk == pytest.approx(
        fitted(table.rename({header: "x"}), "x", categorical="x" if "ASA" in predictor else ()).risk
    )


def test_a_missing_number_is_counted_in_no_band_and_is_compared_with_the_lowest():
    counts = {30.0: (200, 20), 55.0: (400, 80), 80.0: (200, 100), None: (100, 25)}
    rows = [(age, row < events) for age, (n, events) in counts.items() for row in range(n)]
    table = pl.DataFrame(rows, ["age", "died"], orient="row")
    result = fitted(table, "age", cuts={"age": [40, 65]})
    *bands, missing = result.univariable[0].rows
    assert [(row.n, row.events) for row in (*bands, missing)] == list(counts.values())
    odds_ratio = pytest.approx((25 / 75) / (20 / 180))
    assert missing.odds_ratio.estimate == odds_ratio
    assert result.coefficients["age=missing"].odds_ratio.estimate == odds_ratio
    assert risks(result, {"age": list(counts), "row": range(4)}) == pytest.approx([0.1, 0.2, 0.5, 0.25])


def test_a_saved_model_is_not_given_a_name_under_which_it_would_not_open(messy, tmp_path):
    with refused("output.wrong_extension"):
        fitted(messy, "weight").save(tmp_path / "model.toml")


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize("method", ["logistic", "tree", "gam"])
def test_no_does_not_take_the_risk_of_yes_where_only_yes_was_written(messy, method):
    result = fitted(messy.with_columns(pl.col("smoker").replace("N", "")), "smoker", method=method)
    yes, true, blank, no = risks(result, {"smoker": ["Y", "TRUE", "", "N"], "row": range(4)})
    assert yes == true > blank
    assert no is None


@pytest.mark.parametrize(
    ("header", "mapping"), [("Hb (g/L)", None), ("haemoglobin", {"haemoglobin": {"unit": "g/l"}})]
)
def test_a_declared_unit_is_saved_and_others_are_converted(messy, header, mapping):
    table = messy.select("died", (pl.col("weight") + 50).alias(header))
    result = fitted(table, "haemoglobin", mapping=mapping)
    assert risks(result, table, mapping=mapping) == pytest.approx(result.risk)
    assert risks(result, {"Hb (g/dL)": [12.0]}) == risks(result, {"haemoglobin": [120.0]})
    with refused("scoring.none_scored"):
        risks(result, {"haemoglobin": [12.0]})


def test_an_impossible_age_gets_no_risk(messy):
    result = fitted(messy.select("died", age=pl.col("weight") / 2), "age")
    with refused("scoring.none_scored"):
        risks(result, {"age": [999]})


def test_a_code_for_unknown_does_not_turn_a_scale_into_a_number(messy):
    table = messy.select("died", asa=pl.when(pl.col("lab") > 9).then(9).otherwise(pl.col("patient") % 3 + 1))
    with refused("columns.unusable_value", spellings=["9"]):
        fitted(table, "asa")
    assert "asa=III" in fitted(table, "asa", mapping={"asa": {"missing": [9]}}).coefficients


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize(
    "mapping",
    [
        {"asa grade": {"column": "other"}},
        {"grade": {"column": "asa", "missing": ["1"]}},
    ],
)
def test_a_mapping_that_scoring_would_read_differently_is_refused(messy, mapping):
    with refused("predictors.mapped_twice"):
        fitted(messy.with_columns(other=pl.col("asa").reverse()), "asa", mapping=mapping)


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
def test_a_section_under_a_synonym_is_read_alike_in_fitting_and_scoring(messy):
    mapping = {"asa grade": {"values": {"1": "IV"}}}
    result = fitted(messy, "asa", mapping=mapping)
    assert "I" not in result.model.questions["asa"].level_names
    assert risks(result, messy, mapping=mapping) == pytest.approx(result.risk)


def test_recalibrating_on_the_patients_already_fitted_is_called_apparent(messy):
    first, second = messy.head(2000), messy.tail(2000)
    base = fitted(first, "smoker").model
    with warned("recalibrate.same_patients"):
        assert recalibrate(first, "died", base, name="again").corrected.auroc.estimate is None
    assert not recalibrate(second, "died", base, name="again", validation="none").warnings


def test_the_fitted_range_has_no_negative_zero(messy):
    (caution,) = fitted(messy.select("died", dose=pl.col("patient") % 250), "dose").model.cautions
    assert str(caution.min) == "0.0"


def test_a_limit_is_named_as_an_option_or_in_words():
    with refused("option.out_of_range", value=30) as refusal:
        check_between("test_share", 30, 0.0, 1.0)
    assert refusal.value.field == "test_share"
    with refused("option.out_of_range"):
        check_between("The number of days", 1.5, 1, 9)


@pytest.mark.parametrize("label", ["(other)", "(Other)"])
def test_a_level_named_like_the_pool_joins_it(messy, saved_risks, label):
    table = messy.with_columns(pl.col("surgeon").replace("S3", label))
    result = fitted(table, "surgeon", pool={"surgeon": 100})
    assert saved_risks(result, table) == pytest.approx(result.risk, rel=1e-9)


def test_a_patient_may_be_named_by_several_columns_and_a_stand_in_is_nobody(messy):
    def is_clustered(patient, **columns):
        return fitted(messy.with_columns(**columns), "weight", patient=patient).validation.by_patient

    row = pl.int_range(pl.len())
    assert is_clustered("number", number=row // 2)
    assert not is_clustered(["site", "number"], site=row % 2, number=row // 2)
    assert not is_clustered("number", number=pl.when(row < 50).then(9_999_999_999).otherwise(row))
