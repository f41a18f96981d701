"""Chained equations and Rubin's rules: against mice, a known truth, and the answers' own ranges."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.imputation import TRUTH, pooled_fits
from periop.stats.estimate import Difference, Estimate
from periop.stats.imputation.chained import impute
from periop.stats.imputation.pooling import ImputationPooling
from periop.stats.imputation.rubin import pool_chi_squared, pool_estimates, rubins_rules
from periop.stats.imputation.variables import CategoricalVariable, NumericVariable
from periop.stats.proportions import proportion

GOLD = json.loads((Path(__file__).parents[1] / "gold/imputation.json").read_text())


def test_rubins_rules_agree_with_mice():
    gold = GOLD["pooled"]
    found = rubins_rules(GOLD["estimates"], GOLD["standard_errors"], gold["dfcom"][0])
    ours = [found.estimate, found.standard_error**2, found.df, found.missing_information, *found.limits(0.95)]
    np.testing.assert_allclose(
        ours, [gold[name] for name in ("estimate", "t", "df", "fmi", "low", "high")], rtol=1e-7
    )
    tests = [
        Difference.z_test(values[3], errors[3], 0.95)
        for values, errors in zip(GOLD["estimates"], GOLD["standard_errors"], strict=True)
    ]
    assert pool_estimates(tests, 0.95, gold["dfcom"][0]).p == pytest.approx(gold["p"][3])


def test_an_estimate_is_pooled_on_its_own_scale():
    ratios = [Estimate.log_wald(value, 0.1, 0.95) for value in (1.0, 4.0)]
    assert pool_estimates(ratios, 0.95).estimate == pytest.approx(2.0)
    shares = [proportion(events, 100, 0.95) for events in (10, 50)]
    assert pool_estimates(shares, 0.95).estimate == pytest.approx(0.25)


def test_a_share_that_is_zero_in_some_data_sets_keeps_an_interval():
    pooled = pool_estimates([proportion(events, 50, 0.95) for events in (0, 0, 1, 3)], 0.95)
    assert pooled.estimate == pytest.approx(0.02)
    assert pooled.low == 0
    assert pooled.high > proportion(1, 50, 0.95).high


def test_tests_that_agree_pool_to_the_same_test_and_those_that_differ_to_a_weaker_one():
    assert pool_chi_squared([9.0] * 5, 3)[1] == pytest.approx(stats.chi2.sf(9, 3), rel=1e-3)
    assert pool_chi_squared([3.0, 9.0, 15.0, 5.0, 13.0], 3)[1] > 2 * stats.chi2.sf(9, 3)


@dataclass(frozen=True)
class Cell:
    threshold: float
    flagged: int
    others: int


def test_lists_keep_what_every_data_set_has_and_counts_still_add_up():
    datasets = [(Cell(0.1, 2, 5), Cell(0.2, 0, 7)), (Cell(0.1, 3, 4), Cell(0.2, 6, 1), Cell(0.3, 0, 7))]
    assert ImputationPooling(0.95)(datasets) == (Cell(0.1, 2, 5), Cell(0.2, 3, 4))
    assert [each.threshold for each in ImputationPooling(0.95, suppressed=True)(datasets)] == [0.1]


def test_pooled_coefficients_are_unbiased_and_their_intervals_hold_the_truth():
    estimates, covered = pooled_fits(np.random.default_rng(1), studies=80, n=1000, datasets=3, iterations=3)
    assert (np.abs(estimates.mean(axis=0) - list(TRUTH.values())) < 0.35 * estimates.std(axis=0)).all()
    assert 0.93 <= covered.mean() <= 0.97


def test_a_range_is_imputed_within_itself_and_recovers_the_tail():
    random = np.random.default_rng(2)
    other = random.normal(size=4000)
    age = 75 + 8 * other + 8 * random.normal(size=4000)
    old = age > 89
    ages = NumericVariable(np.where(old, 89, age), np.where(old, 120, age), np.zeros(4000, dtype=bool))
    drawn = impute([ages, NumericVariable.of(other)], random).values[0]
    assert np.array_equal(drawn[~old], age[~old])
    assert drawn[old].min() >= 89
    assert drawn[old].mean() == pytest.approx(age[old].mean(), abs=0.8)


@pytest.mark.parametrize("ordered", [False, True])
def test_levels_are_drawn_from_their_span_with_the_right_chances(ordered):
    random = np.random.default_rng(3)
    group = random.integers(2, size=6000)
    chances = special.softmax([[1.0, 0.5, 0, -1], [-1, 0, 1, 0.5]], axis=1)
    levels = (random.random(6000)[:, None] > chances[group].cumsum(axis=1)).sum(axis=1)
    luck = random.random(6000)
    codes = np.where(luck < 0.2, -1, np.where((luck < 0.5) & np.isin(levels, [1, 2]), -2, levels))
    variable = CategoricalVariable(
        codes, np.array([[1, 1, 1, 1], [0, 1, 1, 0]], dtype=bool), codes == -1, ordered
    )
    drawn = impute([variable, CategoricalVariable.of(group, 2)], random).values[0].astype(int)
    assert set(drawn[codes == -2]) == {1, 2}
    for each in (0, 1):
        np.testing.assert_allclose(
            np.bincount(drawn[group == each]) / (group == each).sum(), chances[each], atol=0.035
        )
