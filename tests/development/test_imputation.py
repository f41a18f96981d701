"""Developing and recalibrating with imputed answers."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from checks import refused
from scipy.special import expit

from periop import develop, recalibrate, score
from periop.cohort.imputation.imputer import Imputer

pytestmark = pytest.mark.filterwarnings("ignore::periop.PeriopWarning")
GOLD = json.loads((Path(__file__).parents[1] / "gold/imputation.json").read_text())
PREDICTORS = ["age", "asa", "albumin", "frail"]


@pytest.fixture(scope="module")
def whole():
    random, n = np.random.default_rng(0), 2000
    age = random.normal(68, 12, n).clip(18, 104).round()
    asa = np.digitize((age - 68) / 12 + random.logistic(size=n), [-1.5, 0.5, 2.5])
    albumin, frail = (
        (44 - 2 * asa + random.normal(0, 4, n)).round(1),
        random.random(n) < expit((age - 75) / 10),
    )
    died = random.random(n) < expit(
        -3.2 + 0.02 * (age - 68) + 0.7 * asa - 0.08 * (albumin - 40) + 0.6 * frail
    )
    fixed = {"urgency": "urgent", "severity": "major", "specialty": "colorectal", "cancer": "no"}
    return pl.DataFrame(
        {
            "age": age.astype(int),
            "asa": np.array(["I", "II", "III", "IV"])[asa],
            "albumin": albumin,
            "frail": frail,
            "died": died,
            "hospital": random.choice(list("ABCD"), n),
            **fixed,
        }
    )


@pytest.fixture(scope="module")
def patchy(whole):
    lost = np.random.default_rng(1).random((4, whole.height)) < 0.1 + 0.2 * whole["died"].to_numpy()
    vague = pl.Series(lost[3]) & whole["asa"].is_in(["II", "III"])
    return whole.with_columns(
        *(
            pl.when(pl.Series(~rows)).then(name)
            for rows, name in zip(lost, ("albumin", "frail"), strict=False)
        ),
        asa=pl.when(pl.Series(lost[2])).then(None).when(vague).then(pl.lit("II-III")).otherwise("asa"),
        age=pl.when(pl.col("age") > 89).then(pl.lit(">89")).otherwise(pl.col("age").cast(str)),
    )


def test_a_logistic_model_of_mices_data_sets_is_mices_pooled_fit():
    found = develop(
        pl.DataFrame(GOLD["long"]), "died", ["age", "albumin", "frail"], imputation=".imp", resamples=10
    )
    ours = [(each.estimate, each.low, each.high, each.p) for each in found.coefficients.values()]
    np.testing.assert_allclose(
        np.transpose(ours), [GOLD["pooled"][name] for name in ("estimate", "low", "high", "p")], rtol=1e-6
    )
    original = pl.DataFrame(GOLD["long"]).filter(pl.col(".imp") == 0)
    assert (found.n, found.complete_case.n) == (150, original.drop_nulls().height)


def test_pooled_coefficients_are_near_those_of_the_whole_table(whole, patchy):
    truth = develop(whole, "died", PREDICTORS, validation="none").coefficients
    found = develop(patchy, "died", PREDICTORS, impute=20, validation="none")
    assert (found.n, list(found.coefficients)) == (whole.height, list(truth))
    for label, each in found.coefficients.items():
        assert abs(each.estimate - truth[label].estimate) < 1.5 * each.standard_error
    assert found.coefficients["albumin"].standard_error > truth["albumin"].standard_error
    assert found.imputation.inputs["age"].ranges == (patchy["age"] == ">89").sum()
    assert found.imputation.inputs["asa"].ranges == (patchy["asa"] == "II-III").sum()
    assert "missing-patterns" in found.table_names


@pytest.mark.parametrize(
    "options",
    [
        {"eliminate": 0.1, "splines": "albumin"},
        {"penalty": "lasso", "penalty_strength": 0.002},
        {"method": "tree", "depth": 3},
        {"method": "gam"},
        {"unit": "hospital", "random_intercept": True},
    ],
    ids=str,
)
def test_performance_is_that_of_the_saved_model_under_its_rule(patchy, options):
    found = develop(
        patchy, "died", PREDICTORS, impute=2, iterations=2, name="new", validation="split", **options
    )
    scored = score(patchy.drop("died"), found.model)["new_risk"].to_numpy()
    exact = ((patchy["asa"] != "II-III").fill_null(value=True) & (patchy["age"] != ">89")).to_numpy()
    np.testing.assert_allclose(scored[exact], found.risk[exact], rtol=1e-5)
    assert found.risk.sum() == pytest.approx(found.events, rel=0.25 if found.tree else 0.03)
    assert found.apparent.auroc.is_above(0.5)
    assert "imputed-answers" in found.table_names


def test_each_fold_imputes_its_own_training_rows_once(patchy, monkeypatch):
    seen, draw = [], Imputer.draw
    monkeypatch.setattr(
        Imputer, "draw", lambda self, rows, *rest: seen.append(len(rows)) or draw(self, rows, *rest)
    )
    develop(patchy, "died", PREDICTORS, impute=2, iterations=2, folds=2, repeats=1)
    assert sorted(seen) == pytest.approx([1000, 1000, 2000, 2000], abs=2)


def test_a_held_out_outcome_does_not_reach_its_risk(patchy):
    table = patchy.with_columns(year=2020 + pl.int_range(pl.len()) % 3)
    flipped = table.with_columns(died=pl.col("died") ^ (pl.col("year") == 2022))
    first, second = (
        develop(each, "died", PREDICTORS, impute=2, date="year", test_from=2022).held_out
        for each in (table, flipped)
    )
    np.testing.assert_allclose(first, second)


def test_neither_the_order_of_rows_nor_the_workers_matter(patchy):
    options = {"impute": 2, "iterations": 2, "resamples": 10, "auxiliary": "hospital"}
    first = develop(patchy, "died", PREDICTORS, **options, workers=2)
    second = develop(
        patchy.sample(fraction=1, shuffle=True, seed=0), "died", PREDICTORS, **options, workers=1
    )
    assert (first.coefficients, first.corrected.auroc) == (second.coefficients, second.corrected.auroc)


@pytest.mark.parametrize(
    "options", [{"method": "slope"}, {"method": "refit"}, {}, {"add": ["albumin", "age"]}], ids=str
)
def test_recalibration_is_near_that_of_the_whole_table(whole, patchy, options):
    truth = recalibrate(whole, "died", "sort", validation="none", **options)
    found = recalibrate(patchy, "died", "sort", impute=3, iterations=3, resamples=30, name="new", **options)
    assert (found.n, found.validation.fits) == (whole.height, 30)
    assert found.before.observed_expected.estimate == pytest.approx(
        truth.before.observed_expected.estimate, rel=0.06
    )
    assert score(whole, found.model)["new_risk"].sum() == pytest.approx(found.events, rel=0.05)
    assert found.complete_case.events < 0.8 * found.events
    assert "complete-cases" in found.table_names


def test_a_recalibrated_risk_pools_data_sets_from_elsewhere():
    table = pl.DataFrame(GOLD["long"]).with_columns(risk=1 / (1 + (0.1 * pl.col("albumin") - 3).exp()))
    found = recalibrate(table, "died", risk="risk", method="slope", imputation=".imp", validation="none")
    each = [
        recalibrate(
            table, "died", risk="risk", method="slope", where=f".imp={number}", validation="none"
        ).coefficients["slope"]
        for number in range(1, 5)
    ]
    slopes, errors = np.array([(one.estimate, one.standard_error) for one in each]).T
    assert found.coefficients["slope"].estimate == pytest.approx(slopes.mean())
    assert found.coefficients["slope"].standard_error ** 2 == pytest.approx(
        (errors**2).mean() + 1.25 * slopes.var(ddof=1)
    )
    assert found.model.outcome().formula.terms[0].coefficient == pytest.approx(slopes.mean())


def test_complete_cases_cannot_be_imputed(patchy):
    with refused("impute.complete_cases"):
        develop(patchy, "died", PREDICTORS, impute=5, complete_cases=True)
