"""Validation with missing answers: bounds, imputation, and data sets imputed elsewhere."""

import numpy as np
import polars as pl
import pytest
from checks import codes, refused
from scipy import special

from periop import score, validate
from periop.cli.app import run
from periop.cohort.imputation.imputer import Imputer
from periop.cohort.imputation.predictions import IncompletePredictions
from periop.cohort.load import load_cohort
from periop.cohort.predictions import gather_predictors
from periop.synthetic.trust import trust_operations

INPUTS = ["age", "asa", "urgency", "severity", "specialty", "cancer"]
QUICK = {"cut_off": (), "model": "sort"}


@pytest.fixture(scope="module")
def whole():
    """Deaths are at three times SORT's odds, so that a small table has enough."""
    table = (
        trust_operations()
        .select(*INPUTS, "sex", "hospital")
        .drop_nulls()
        .filter(pl.col("age") >= 18)
        .head(4000)
    )
    risk = score(table, "sort")["sort_risk"].to_numpy()
    died = np.random.default_rng(0).random(4000) < special.expit(special.logit(risk) + 1.5)
    return table.with_columns(died=died, risk=risk, number=pl.int_range(4000)).drop_nulls().drop_nans("risk")


@pytest.fixture(scope="module")
def patchy(whole):
    """ASA is lost in half of those who died and a tenth of the rest."""
    luck = pl.Series(np.random.default_rng(1).random(whole.height))
    lost = luck < 0.1 + 0.4 * whole["died"]
    vague = (luck > 0.9) & whole["asa"].is_in(["II", "III"])
    return whole.with_columns(
        asa=pl.when(lost).then(None).when(vague).then(pl.lit("II-III")).otherwise("asa")
    )


@pytest.fixture(scope="module")
def imputed(patchy):
    return validate(patchy, "died", **QUICK, marker="asa", by="sex", impute=5)


def test_imputation_recovers_what_the_complete_cases_miss(whole, patchy, imputed):
    truth = validate(whole, "died", **QUICK).predictors["sort"]
    found, complete = imputed.predictors["sort"], imputed.complete_case.predictors["sort"]
    assert (imputed.n, imputed.events) == (whole.height, whole["died"].sum())
    assert complete.observed_expected.is_below(truth.observed_expected.estimate)
    assert found.observed_expected.estimate == pytest.approx(truth.observed_expected.estimate, rel=0.06)
    assert found.auroc.estimate == pytest.approx(truth.auroc.estimate, abs=0.02)
    assert found.auroc.standard_error > 0.95 * truth.auroc.standard_error
    asa = imputed.to_dict()["imputation"]["inputs"]["asa"]
    assert (asa["missing"], asa["ranges"]) == (patchy["asa"].null_count(), (patchy["asa"] == "II-III").sum())
    assert imputed.imputation.predictors[:2] == ("age", "asa")  # in the model's order, so that draws repeat
    assert sum(each.n for each in imputed.imputation.patterns) == imputed.n
    assert imputed.complete_case.n == validate(patchy, "died", **QUICK, marker="asa").n


def test_curves_and_tables_are_pooled_whole(imputed):
    found = imputed.predictors["sort"]
    curve, table = found.calibration_curve, found.at_thresholds[0]
    assert ((curve.low < curve.observed) & (curve.observed < curve.high)).all()
    assert table.true_positives + table.false_negatives == imputed.events == found.profile.events[-1]
    assert found.profile.expected[-1] == pytest.approx(found.expected)
    assert (np.diff(found.profile.events) >= 0).all()
    assert imputed.comparisons[0].auroc_difference.p is not None


def test_neither_the_order_of_rows_nor_the_workers_matter(patchy, imputed):
    again = validate(
        patchy.sample(fraction=1, shuffle=True, seed=0),
        "died",
        **QUICK,
        marker="asa",
        by="sex",
        impute=5,
        workers=1,
    )
    for each in ("auroc", "observed_expected"):
        pair = (
            getattr(result.subgroups["sex"].groups[0].predictors["sort"], each) for result in (imputed, again)
        )
        assert next(pair).low == pytest.approx(next(pair).low, abs=1e-12)


def test_draws_keep_to_ranges_limits_and_each_other(patchy):
    number = pl.col("number")
    table = patchy.with_columns(
        age=pl.when(number % 50 == 0)
        .then(pl.lit("<65"))
        .when(number == 1)
        .then(pl.lit("12"))
        .otherwise(pl.col("age").cast(str)),
        died=pl.when(number == 2).then(None).otherwise("died"),
    )
    predictors = gather_predictors(model="sort", marker="asa")
    incomplete = IncompletePredictions(
        load_cohort(table, {}, outcome="died", predictors=predictors), assume_normal=False
    )
    kept = incomplete.cohort
    assert table.filter(~kept.included)["number"].to_list() == [1, 2]
    values = Imputer(kept, incomplete.columns, [], 3).draw_once(np.arange(kept.included.sum()), seed=0)
    *inputs, marker = (each for each in zip(incomplete.columns, values, strict=True))
    drawn, table = {column.name: each for column, each in inputs}, table.filter(kept.included)
    assert np.array_equal(drawn["asa"], marker[1])
    assert set(drawn["asa"][(table["asa"] == "II-III").fill_null(value=False)]) == {1, 2}
    young = drawn["age"][table["age"] == "<65"]
    assert 16 <= young.min() < young.max() < 65


def test_a_missing_risk_is_imputed_from_auxiliary_columns(whole):
    table = whole.with_columns(risk=pl.when(pl.col("number") % 3 > 0).then("risk"))
    found = validate(table, "died", risk="risk", cut_off=(), impute=3, auxiliary=["asa", "age", "urgency"])
    assert found.predictors["risk"].expected == pytest.approx(whole["risk"].sum(), rel=0.1)


def test_without_imputation_the_bounds_hold_the_truth(whole, patchy, capsys, tmp_path):
    bounds = validate(patchy, "died", **QUICK).observed_expected_bounds["sort"]
    ranges = score(patchy, "sort")
    assert bounds.low < whole["died"].sum() / whole["risk"].sum() < bounds.high
    assert bounds.most_expected == pytest.approx(ranges["sort_risk_max"].sum())
    assert not validate(whole, "died", **QUICK).observed_expected_bounds
    patchy.write_csv(tmp_path / "t.csv")
    assert run(["validate", str(tmp_path / "t.csv"), "--outcome", "died", "--model", "sort"]) == 0
    assert "--impute 20" in capsys.readouterr().out


def test_with_nothing_missing_nothing_changes(whole):
    found, plain = (validate(whole, "died", **QUICK, impute=impute) for impute in (2, None))
    assert found.to_dict()["predictors"] == plain.to_dict()["predictors"]
    assert "impute.nothing_missing" in codes(found.warnings)


def counts_in(part, name=""):
    if isinstance(part, dict):
        return [
            count
            for key, each in part.items()
            if key not in ("settings", "reading")
            for count in counts_in(each, key)
        ]
    if isinstance(part, list):
        return [count for each in part for count in counts_in(each, name)]
    return [part] if type(part) is int and name not in ("df", "datasets") else []


def test_small_cells_stay_hidden(patchy):
    found = validate(
        patchy.head(1500), "died", model="sort", by="hospital", impute=4, iterations=5, min_cell=5
    )
    assert not [count for count in counts_in(found.to_dict()) if 0 < count < 5]
    assert set(found.to_dict()["complete_case"]) == {"predictors"}
    assert "imputed-answers" in found.table_names


def stacked(whole, patchy, numbers):
    noise = np.random.default_rng(4).normal(size=(4, whole.height))
    sets = [
        (patchy if number == 0 else whole).with_columns(
            pl.lit(number).alias(".imp"),
            pl.col("number").alias(".id"),
            risk=special.expit(special.logit(whole["risk"].to_numpy()) + 0.3 * noise[number]),
        )
        for number in numbers
    ]
    return pl.concat(sets)


@pytest.mark.parametrize("numbers", [(0, 1, 2, 3), (1, 2, 3)])
def test_data_sets_imputed_elsewhere_are_pooled_by_rubins_rules(whole, patchy, numbers):
    table = stacked(whole, patchy, numbers)
    found = validate(table, "died", **QUICK, risk="risk", imputation=".imp")
    each = [
        validate(table, "died", risk="risk", cut_off=(), where=f".imp={number}")
        .predictors["risk"]
        .observed_expected
        for number in (1, 2, 3)
    ]
    logs = np.log([one.estimate for one in each])
    pooled = found.predictors["risk"].observed_expected
    assert (found.n, found.imputation.datasets) == (whole.height, 3)
    assert pooled.estimate == pytest.approx(np.exp(logs.mean()))
    assert pooled.standard_error**2 == pytest.approx(each[0].standard_error ** 2 + 4 / 3 * logs.var(ddof=1))
    assert (found.complete_case is None) == (0 not in numbers)


def test_an_outcome_that_was_imputed_elsewhere_is_not_used(whole, patchy):
    table = stacked(whole, patchy, (0, 1, 2))
    table = table.with_columns(died=pl.when((pl.col(".imp") > 0) | (pl.col(".id") >= 100)).then("died"))
    found = validate(table.sample(fraction=1, shuffle=True, seed=0), "died", **QUICK, imputation=".imp")
    assert found.n == (whole["number"] >= 100).sum()


def test_mistakes_are_refused(whole, patchy):
    table = stacked(whole, patchy, (1, 2))
    for code, given, options in (
        ("imputation.unnoticed", table, {}),
        ("imputation.unlike_datasets", table.head(-1), {"imputation": ".imp"}),
        ("imputation.dataset_count", table.head(50), {"imputation": ".imp"}),
        ("impute.twice", table, {"imputation": ".imp", "impute": 5}),
        ("impute.option_alone", patchy, {"auxiliary": "sex"}),
        ("impute.outcome_as_auxiliary", patchy, {"auxiliary": "died", "impute": 5}),
    ):
        with refused(code):
            validate(given, "died", **QUICK, **options)
