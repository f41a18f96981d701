"""Meta-analysis against metafor, and the random intercept against lme4. The values are from gold/hospitals.R."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from checks import refused
from scipy.special import expit, logit

from periop.stats.estimate import Estimate
from periop.stats.meta_analysis import poisson_random_effects, random_effects
from periop.stats.performance.units import UnitPerformance, pool_units
from periop.stats.proportions import observed_expected
from periop.stats.regression.logistic import fit_logistic
from periop.stats.regression.random_intercept import fit_random_intercept

FOLDER = Path(__file__).parents[1] / "gold"
GOLD = json.loads((FOLDER / "hospitals.json").read_text())


def estimates(values, variances):
    return [Estimate(y, standard_error=v**0.5) for y, v in zip(values, variances, strict=True)]


@pytest.mark.parametrize("case", GOLD["analyses"], ids=lambda case: len(case["values"]))
def test_pooling_agrees_with_metafor(case):
    found = random_effects(estimates(case["values"], case["variances"]))
    assert {key: getattr(found, key) for key in case["pooled"]} == pytest.approx(case["pooled"], abs=1e-8)
    assert (found.prediction_low is None) == (len(case["values"]) < 3)


@pytest.mark.parametrize("case", GOLD["counts"])
def test_pooled_counts_agree_with_glmer_and_metafor(case):
    found = poisson_random_effects(np.array(case["observed"], float), np.array(case["expected"]))
    assert {key: getattr(found, key) for key in case["lme4"]} == pytest.approx(case["lme4"], abs=1e-4)
    # metafor integrates more finely, and allows for doubt about the variance.
    assert [found.estimate, found.low, found.high] == pytest.approx(case["metafor"], rel=0.02)


@pytest.mark.parametrize(("units", "deaths"), [(20, 2), (60, 15)])
def test_pooled_observed_over_expected_is_unbiased_with_few_deaths(units, deaths):
    random, none, found = np.random.default_rng(2), Estimate(None), []
    for _ in range(80):
        counts = random.poisson(deaths * np.exp(random.normal(0, 0.2, units))).tolist()
        each = [
            UnitPerformance(500, n, deaths, none, observed_expected(n, deaths, n=500), none) for n in counts
        ]
        found.append(pool_units(dict(enumerate(each)), 0.95).observed_expected)
    assert np.mean([np.log(each.estimate) / each.standard_error for each in found]) == pytest.approx(
        0, abs=0.3
    )
    assert np.mean([each.low < 1 < each.high for each in found]) > 0.9


def test_units_with_no_deaths_at_all_have_no_pooled_ratio():
    assert poisson_random_effects(np.zeros(3), np.ones(3)).estimate is None


def test_one_unit_is_not_pooled_and_identical_ones_keep_an_interval():
    assert random_effects(estimates([1], [0.1])).estimate is None
    found = random_effects(estimates([1, 1, 1], [0.03] * 3))
    assert found.high == pytest.approx(1 + 4.302653 * 0.1)


def test_intervals_cover_a_known_mean_and_a_new_unit():
    random, covered = np.random.default_rng(1), []
    for _ in range(300):
        variances = random.uniform(0.01, 0.1, 15)
        found = random_effects(estimates(random.normal(0, np.sqrt(variances + 0.2)), variances))
        another = random.normal(0, 0.2**0.5)
        covered.append([found.low < 0 < found.high, found.prediction_low < another < found.prediction_high])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)


@pytest.mark.parametrize("name", ["offset", "crude", "fitted"])
def test_the_random_intercept_agrees_with_glmer(name):
    table, gold = pl.read_csv(FOLDER / "hospitals.csv").sample(fraction=1, shuffle=True, seed=1), GOLD[name]
    columns = table.select("age", "urgent").to_numpy().T if name == "fitted" else []
    fit = fit_random_intercept(
        np.column_stack([np.ones(len(table)), *columns]),
        table["died"].to_numpy(),
        np.unique(table["hospital"].to_numpy(), return_inverse=True)[1],
        offset=logit(table["risk"].to_numpy()) if name == "offset" else None,
    )
    assert fit.deviance == pytest.approx(gold["deviance"], abs=1e-5)
    assert fit.coefficients == pytest.approx(gold["coefficients"], abs=2e-5)
    assert np.sqrt(np.diag(fit.covariance)) == pytest.approx(gold["errors"], rel=1e-4)
    assert fit.variance**0.5 == pytest.approx(gold["sd"], abs=2e-5)
    assert fit.intercepts == pytest.approx(gold["modes"], abs=2e-5)
    assert fit.intercept_errors == pytest.approx(gold["mode_errors"], abs=2e-5)


def test_identical_units_give_the_ordinary_fit():
    random = np.random.default_rng(2)
    x = random.normal(size=200)
    design, died = (
        np.tile(np.column_stack([np.ones(200), x]), (4, 1)),
        np.tile(random.random(200) < expit(x), 4),
    )
    fit = fit_random_intercept(design, died, np.repeat(np.arange(4), 200))
    assert fit.variance == 0
    assert fit.coefficients == pytest.approx(fit_logistic(design, died).coefficients, abs=1e-5)
    assert {(each.estimate, each.low) for each in fit.odds_ratios()} == {(1, None)}


@pytest.mark.parametrize("seed", range(40))
def test_grouped_rows_fit_as_their_patients_do(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 30)
    sizes = random.integers(5, 10 ** random.integers(1, 4), count) + 10
    deaths = random.binomial(sizes, expit(random.normal(-2, random.choice([0, 0.3, 1, 2.5]), count)))
    units = 2 * np.arange(count)  # some have no patients
    grouped = fit_random_intercept(np.ones((count, 1)), deaths, units, sizes)
    died = np.concatenate([np.arange(n) < d for n, d in zip(sizes, deaths, strict=True)])
    single = fit_random_intercept(np.ones((len(died), 1)), died, np.repeat(units, sizes))
    assert grouped.intercepts == pytest.approx(single.intercepts, abs=1e-4)
    assert not grouped.intercepts[1::2].any()


def test_one_unit_has_no_random_intercept():
    with refused("fit.no_estimate"):
        fit_random_intercept(np.ones((4, 1)), [0, 1, 0, 0], np.zeros(4, dtype=int))
