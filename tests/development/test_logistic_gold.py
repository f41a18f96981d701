"""Splines, penalties, FLIC and robust errors against R. tests/gold/shrinkage.R made the figures."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from periop import develop
from periop.link import logit
from periop.stats.regression.restricted_splines import default_knots

pytestmark = pytest.mark.filterwarnings("ignore:Too few events")
R = json.loads((Path(__file__).parents[1] / "gold" / "shrinkage.json").read_text())
PLAIN, CURVED = ["years", "marker", "noise", "grade", "flag"], {"years": None, "marker": 4}


def fit(table, predictors=PLAIN, **options):
    return develop(table, "died", predictors, validation="none", duplicates="keep", **options)


def estimates(result, part="estimate"):
    return [getattr(each, part) for each in result.coefficients.values()]


def test_splines_and_their_tests_agree_with_rms(gold_table):
    result, expected = fit(gold_table, splines=CURVED), R["splines"]
    assert estimates(result) == pytest.approx(expected["coefficients"], abs=1e-7)
    assert estimates(result, "standard_error") == pytest.approx(expected["errors"], rel=1e-5)
    ours = [test for whole in result.tests.values() for test in (whole, whole.nonlinear) if test]
    assert [test.statistic for test in ours] == pytest.approx(expected["tests"]["statistic"][:7], rel=1e-5)
    assert [test.df for test in ours] == expected["tests"]["df"][:7]


def test_a_saved_spline_runs_straight_beyond_its_knots(gold_table, saved_risks):
    far = pl.DataFrame({"years": [1, 119], "marker": [-9, 9], "noise": 0, "grade": "a", "flag": 0})
    assert logit(saved_risks(fit(gold_table, splines=CURVED), far)) == pytest.approx(R["beyond"], abs=1e-6)


def test_a_predictor_is_tested_with_its_interactions(gold_table):
    tests = fit(
        gold_table, ["marker", "flag", "years"], splines={"marker": 3}, interactions="marker:flag"
    ).tests
    expected = R["crossed"]["statistic"]
    ours = [tests["marker"], tests["marker"].nonlinear, tests["flag"], tests["marker:flag"]]
    assert [test.statistic for test in ours] == pytest.approx([expected[i] for i in (0, 2, 3, 6)], rel=1e-5)


def test_knots_are_placed_as_rms_places_them(gold_table):
    years, marker, noise = (gold_table[name].to_numpy() for name in PLAIN[:3])
    samples = {
        "three": (years, 3),
        "seven": (years, 7),
        "small": (years[:60], 4),
        "few": (marker.round(), 3),
        "zeros": (marker.clip(0), 5),
        "ends": (years.clip(30, 80), 4),
        "tied": ((noise**4).round(1), 4),
    }
    for name, sample in samples.items():
        assert default_knots(*sample) == pytest.approx(R["knots"][name]), name


def test_ridge_agrees_with_rms(gold_table):
    result = fit(gold_table, splines=CURVED, penalty="ridge", penalty_strength=8)
    assert estimates(result) == pytest.approx(R["ridge"]["coefficients"], abs=1e-7)
    assert estimates(result, "standard_error") == pytest.approx(R["ridge"]["errors"], rel=1e-5)
    tuned = fit(gold_table.head(300), penalty="ridge")
    assert tuned.shrinkage.strength == pytest.approx(R["best_ridge"], rel=0.1)


@pytest.mark.parametrize(("row", "strength"), [(0, 0.05), (1, 0.02), (2, 0.004)])
def test_the_lasso_agrees_with_glmnet(gold_table, row, strength):
    result = fit(gold_table, penalty="lasso", penalty_strength=strength)
    assert estimates(result) == pytest.approx([value for value in R["lasso"][row] if value], abs=1e-5)


def test_uniform_shrinkage_refits_the_intercept(gold_table):
    assert estimates(fit(gold_table.head(300), penalty="uniform")) == pytest.approx(R["uniform"], abs=1e-6)


def test_flic_agrees_with_a_direct_fit(gold_table):
    table = gold_table.head(300).with_columns(died=pl.col("died") * (pl.col("grade") != "c"))
    result = fit(table, ["marker", "grade"])
    assert estimates(result) == pytest.approx(R["flic"], abs=1e-4)
    assert result.apparent.observed_expected.estimate == pytest.approx(1)


def test_repeated_patients_are_counted_once_and_widen_the_intervals(gold_table):
    table = gold_table.with_row_index("id")
    table = pl.concat([table, table.head(700), table.head(300)])
    result, naive = fit(table, patient="id"), fit(table)
    assert estimates(result, "standard_error") == pytest.approx(R["robust"]["errors"], rel=1e-4)
    assert (result.n, result.patients, result.patients_with_event) == (2500, 1500, gold_table["died"].sum())
    assert result.model.provenance.patients == 1500
    # Each patient has 1, 2 or 3 identical rows, so the design effect is near the mean square over the mean.
    widening = result.apparent.auroc.standard_error / naive.apparent.auroc.standard_error
    assert widening == pytest.approx(np.sqrt((800 + 4 * 400 + 9 * 300) / 2500), rel=0.05)
