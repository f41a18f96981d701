import json
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.special import xlogy

from periop.development.design.dataset import Category
from periop.development.design.hierarchies import Hierarchy
from periop.development.design.preprocessing import LevelPooling
from periop.development.resampling.bootstrap import bootstrap_rows
from periop.development.resampling.cross_validation import (
    stratified_group_folds,
    stratified_group_split,
)
from periop.link import expit
from periop.stats.fitting.cart import Column, Node, Split, grow, pool
from periop.stats.fitting.elimination import eliminate
from periop.stats.fitting.optimism import BinomialCounts, Optimism
from periop.stats.fitting.reml import Smoothing
from periop.stats.fitting.robust import fit_or_firth, refit_logistic
from periop.stats.fitting.splines import Spline, outlier_limits, place_knots
from periop.stats.regression.logistic import fit_logistic
from periop.stats.tally import distinct
from periop.vocabulary.inputs import CategoryInput, Level

FOLDER = Path(__file__).parents[1] / "gold"
GOLD, TABLE = json.loads((FOLDER / "fitting.json").read_text()), pl.read_csv(FOLDER / "fitting.csv")
GRADES = TABLE["grade"].to_numpy()[:, None] == np.array(list("abcd"))
seeds = st.integers(0, 1000)


@pytest.mark.parametrize(
    ("kind", "numbers"), [("continuous", ["years", "marker", "noise"]), ("discrete", [])]
)
def test_optimism_agrees_with_rms_validate_on_the_same_resamples(kind, numbers):
    gold = GOLD["optimism"][kind]
    counts = np.array([list(text) for text in gold["counts"]], dtype=float)
    rows = counts.shape[1]
    design = np.column_stack([np.ones(len(TABLE)), GRADES[:, 1:], *TABLE.select("flag", *numbers)])[:rows]
    design, pattern = np.unique(design, axis=0, return_inverse=True)
    member = np.eye(len(design))[pattern]
    died = member * TABLE["died"].to_numpy()[:rows, None]
    original, samples = (
        BinomialCounts(died.sum(axis=0), member.sum(axis=0)),
        BinomialCounts(counts @ died, counts @ member),
    )
    fits = refit_logistic(design, samples, fit_logistic(design, *original).coefficients)
    found = Optimism.measure(fits.coefficients @ design.T, samples, original)
    assert found.auroc.mean() == pytest.approx(gold["auroc"], abs=1e-5)
    assert found.brier.mean() == pytest.approx(gold["brier"], abs=1e-6)
    assert found.slope.mean() == pytest.approx(gold["slope"], abs=1e-4)


def test_bootstrap_counts_keep_the_total_and_the_mean():
    original = BinomialCounts(np.array([0.0, 5, 20]), np.array([50.0, 30, 20]))
    samples = original.draw(4000, np.random.default_rng(0))
    assert (samples.patients.sum(axis=1) == 100).all()
    assert samples.events.mean(axis=0) == pytest.approx(original.events, abs=0.2)
    assert (samples.events[:, 2] == samples.patients[:, 2]).all()


def test_a_resample_that_is_separated_or_lacks_a_level_is_still_fitted():
    design = np.array([[1.0, 0], [1, 1]])
    samples = BinomialCounts(np.array([[3.0, 0], [3, 0]]), np.array([[10.0, 10], [10, 0]]))
    risks = expit(refit_logistic(design, samples, np.zeros(2)).coefficients @ design.T)
    odds = risks[0] / (1 - risks[0])
    assert odds[1] / odds[0] == pytest.approx((0.5 / 10.5) / (3.5 / 7.5), abs=1e-3)
    assert 10 * risks[0].sum() == pytest.approx(3)
    assert risks[1] == pytest.approx([0.3, 0.3], abs=1e-3)


def test_reml_agrees_with_bam_on_ridge_penalties():
    design = np.column_stack([np.ones(len(TABLE)), GRADES, TABLE["marker"], TABLE["flag"]])
    smoothing = Smoothing(np.array([-1, 0, 0, 0, 0, 1, 1]))

    def retune(coefficients, score, information):
        gamma = 2  # as in gold/fitting.R
        return np.diag(1 / smoothing(information, (information @ coefficients + score) / gamma**0.5))

    found = fit_logistic(design, TABLE["died"], tolerance=0.02, retune=retune)
    assert found.coefficients == pytest.approx(GOLD["gam"]["ridge"], abs=0.01)


@given(seeds, st.integers(3, 9))
def test_a_spline_is_natural_cubic_and_its_penalty_is_its_curvature(seed, count):
    random = np.random.default_rng(seed)
    values = np.sort(random.lognormal(3, 1, 200))
    knots = place_knots(values, count)
    spline, columns = Spline.fit(values, knots)
    coefficients = random.normal(size=count - 1)
    natural = CubicSpline(knots, spline.columns(knots) @ coefficients, bc_type="natural")
    assert columns @ coefficients == pytest.approx(natural(values), abs=1e-8)
    bends = natural(knots, 2)
    curvature = np.diff(knots) @ (bends[:-1] ** 2 + bends[:-1] * bends[1:] + bends[1:] ** 2) / 3
    assert curvature * np.ptp(knots) ** 3 == pytest.approx(coefficients[1:] @ coefficients[1:], rel=1e-5)


def test_an_outlier_must_fail_both_tests():
    assert outlier_limits(*distinct(np.append(np.arange(1000.0), 1e6))) == (0, 500 + 3.5 * 250 / 0.6745)
    skewed = np.exp(np.linspace(0, 10, 1001))
    assert outlier_limits(*distinct(skewed))[1] == pytest.approx(np.exp(9.9))
    assert outlier_limits(*distinct(np.append(np.zeros(999), 4))) == (0, 4)


def pooled(levels, records, hierarchy=None):
    question = CategoryInput(name="x", label="x", levels=[Level(name=each) for each in levels])
    found = LevelPooling.learn(Category(question, np.repeat(range(len(levels)), records), hierarchy), 100)
    return [found.names[found.group_of(each)] for each in levels]


def test_rare_levels_share_the_last_group():
    assert pooled("abcd", [100, 60, 200, 40]) == ["a", "(other)", "c", "(other)"]


def test_a_rare_code_takes_its_longest_common_prefix_which_counts_all_descendants():
    codes = ["3611", "3615", "3722", "9904"]
    assert pooled(codes, [150, 30, 40, 20], Hierarchy()) == ["3611", "361", "3", "(other)"]


@pytest.mark.parametrize("separated", [False, True])
def test_elimination_matches_refitting_from_scratch(separated):
    random = np.random.default_rng(1)
    design = np.column_stack([np.ones(800), random.random((800, 12)) < 0.3])
    outcome = (random.random(800) < expit(-2 + design[:, 1:4].sum(axis=1))).astype(float)
    if separated:
        outcome[design[:, 9] == 1] = 0
    kept = list(range(13))
    while True:
        fit, _ = fit_or_firth(design[:, kept], outcome, np.ones(800))
        z = np.abs(fit.coefficients / fit.standard_errors)[1:]
        if z.min() > 1.959964:
            break
        del kept[z.argmin() + 1]
    found = eliminate(design, outcome, np.ones(800), np.arange(-1, 12), 0.05)
    assert found.columns.tolist() == kept
    assert found.fit.coefficients == pytest.approx(fit.coefficients, abs=1e-5)
    assert (found.separation is not None) == separated


@given(seeds, st.integers(2, 7))
def test_folds_and_splits_keep_patients_whole_and_balance_strata(seed, folds):
    random = np.random.default_rng(seed)
    patients = np.unique(random.integers(600, size=900), return_inverse=True)[1]
    strata, outcome = patients % 4, patients % 9 == 0
    dealt = stratified_group_folds(outcome, patients, folds, random, strata)
    tested = stratified_group_split(outcome, patients, 0.3, random, strata)
    first = np.unique(patients, return_index=True)[1]
    assert (dealt == dealt[first][patients]).all()
    assert (tested == tested[first][patients]).all()
    for cell in range(8):
        rows = first[(2 * strata + outcome)[first] == cell]
        assert np.ptp(np.bincount(dealt[rows], minlength=folds)) <= 1
        assert abs(tested[rows].sum() - 0.3 * len(rows)) <= 1 + 1e-9
    times = np.bincount(bootstrap_rows(patients, random), minlength=900)
    assert (times == times[first][patients]).all()
    assert times[first].sum() == len(first)


@pytest.mark.parametrize("gold", GOLD["trees"], ids=lambda gold: f"leaf{gold['min_leaf']}")
def test_trees_agree_with_rpart(gold):
    numbers = [
        Column.of_numbers(TABLE[name].to_numpy().astype(float)) for name in ("years", "marker", "noise")
    ]
    columns = [*numbers, Column(GRADES.argmax(axis=1), 4, None), Column(TABLE["flag"].to_numpy(), 2, None)]
    trees = grow(columns, TABLE["died"].to_numpy().astype(float), np.ones(len(TABLE)), [15, 40, 100], 6)
    leaves = trees[gold["min_leaf"]].cut_to(gold["depth"]).leaves()
    assert sorted([leaf.patients, leaf.events] for leaf in leaves) == sorted(gold["leaves"])


def chain(leaves):
    node = Node(*leaves[0])
    for leaf in leaves[1:]:
        node = Node(node.patients + leaf[0], node.events + leaf[1], Split(0, 0.5), (node, Node(*leaf)))
    return node


@given(seeds, st.integers(2, 4))
def test_pooling_is_the_best_of_all_ordered_partitions(seed, groups):
    random = np.random.default_rng(seed)
    patients = random.choice([101, 211, 307, 401, 503, 601, 701], 7, replace=False)
    events = random.integers(1, 60, 7)
    order = np.argsort(events / patients)

    def likelihood(n, hits):
        return (xlogy(hits, hits / n) + xlogy(n - hits, 1 - hits / n)).sum()

    best = max(
        likelihood(*(np.add.reduceat(counts[order], [0, *cuts]) for counts in (patients, events)))
        for cuts in combinations(range(1, 7), groups - 1)
    )
    pooled = pool(chain(list(zip(patients.tolist(), events.tolist(), strict=True))), groups)
    assert likelihood(pooled.patients, pooled.events) == pytest.approx(best)
    assert all(low < high for low, high in pairwise(pooled.risks))


def test_no_group_has_a_risk_of_zero_or_one():
    risks = pool(chain([(40, 0), (10_000, 5), (30, 30)]), 3).risks
    assert 0 < risks[0] < risks[1] == 0.0005 < risks[2] < 1
