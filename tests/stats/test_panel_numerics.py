"""The panel's numerics, each against a slow and obvious version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from periop.link import expit
from periop.stats.fitting.active_set import fit_active_set
from periop.stats.fitting.collinearity import refused_in_order
from periop.stats.fitting.forest import ForestShape, Survival, grow_forest, tune_forest
from periop.stats.fitting.leave_out import left_out_log_odds
from periop.stats.fitting.out_of_fold import OutOfFold, bootstrap_patients, over_folds
from periop.stats.fitting.reml import UNPENALISED, fit_reml
from periop.stats.performance.classification import best_cut_off
from periop.stats.performance.discrimination import auroc
from periop.stats.proportions import proportion
from periop.stats.regression.logistic import fit_logistic


def wide(seed, rows=6000, columns=60):
    """Correlated columns, of which eight matter. The first thirty are in groups of three."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + 0.6 * random.normal(size=(rows, 1))
    effects = np.zeros(columns)
    effects[[0, 1, 2, 7, 30, 31, 40, 50]] = [0.6, -0.4, 0.3, 0.5, 0.4, -0.3, 0.15, 0.1]
    groups = np.concatenate([[UNPENALISED], np.arange(30) // 3, 10 + np.arange(columns - 30)])
    return np.column_stack([np.ones(rows), x]), random.random(rows) < expit(x @ effects - 2), groups


@pytest.mark.parametrize("seed", range(3))
def test_the_active_set_finds_the_full_reml_fit(seed):
    design, events, groups = wide(seed)
    full = design @ fit_reml(design, events, groups, 2.0).fit.coefficients
    found = fit_active_set(design.T.astype(np.float32), events, groups, 2.0)
    assert np.std(found.design @ found.fit.coefficients - full) < 0.02 * np.std(full)
    assert {1, 2, 3, 8, 31, 32} <= set(found.columns)
    assert len(found.columns) < 30


def test_a_start_that_has_seen_the_test_rows_does_not_flatter_the_fit():
    """All is noise, and the start is a fit that has learnt the test rows' noise by heart."""
    gains = []
    for seed in range(8):
        design, _, groups = wide(seed, rows=1500)
        events = np.random.default_rng([seed, 1]).random(1500) < 0.2
        overfitted = design @ fit_logistic(design, events).coefficients
        columns = design[:1200].T.astype(np.float32)
        warm, cold = (
            fit_active_set(columns, events[:1200], groups, 2.0, near) for near in (overfitted[:1200], None)
        )
        tested = [design[1200:, each.columns] @ each.fit.coefficients for each in (warm, cold)]
        gains.append(np.mean((events[1200:] - 0.2) * (tested[0] - tested[1])))
        leak = np.mean((events[1200:] - 0.2) * (overfitted[1200:] - tested[1]))
    assert abs(np.mean(gains)) < 0.02 * leak


def test_the_active_set_copes_with_copies_constants_and_a_perfect_predictor():
    design, events, _ = wide(0, rows=800)
    columns = np.array([design[:, 0], design[:, 1], design[:, 1], np.zeros(800), events], dtype=np.float32)
    found = fit_active_set(columns, events, np.arange(-1, 4), 2.0)
    assert roc_auc_score(events, found.design @ found.fit.coefficients) == 1
    assert 3 not in found.columns


@pytest.mark.parametrize("rows_each", [1, 3, 12])
def test_leaving_out_in_one_step_agrees_with_fitting_again(rows_each):
    design, events, _ = wide(1, rows=600)
    design, penalty = design[:, :9], np.diag([0.0, *[2.0] * 8])
    units = np.random.default_rng(0).permutation(600) // rows_each
    fit = fit_logistic(design, events, penalty=penalty)
    exact = np.empty(600)
    for rows in (units == unit for unit in np.unique(units)):
        again = fit_logistic(design[~rows], events[~rows], penalty=penalty, start=fit.coefficients)
        exact[rows] = design[rows] @ again.coefficients
    error = left_out_log_odds(design, events, fit, units) - exact
    assert np.std(error) < 0.05 * np.std(design @ fit.coefficients - exact)


@given(st.integers(0, 10_000), st.floats(1.5, 20))
def test_admission_matches_working_out_every_factor(seed, limit):
    random = np.random.default_rng(seed)
    x = random.normal(size=(40, 3)) @ random.normal(size=(3, 8)) + 0.4 * random.normal(size=(40, 8))
    x[:, 5] = x[:, 0]
    kept, refused = [0], []
    for column in range(1, 8):
        trial = np.corrcoef(x[:, [*kept, column]].T)
        fits = column != 5 and np.linalg.inv(trial)[-1, -1] <= limit
        (kept if fits else refused).append(column)
    assert [column for column, _ in refused_in_order(np.cov(x.T), limit)] == refused


def test_an_unrelated_column_is_admitted_however_inflated_the_others_are():
    covariance = np.array([[1, 0.948, 0.05], [0.948, 1, -0.05], [0.05, -0.05, 1]])
    assert refused_in_order(covariance, 10) == []


def lives(seed, size, followed=1.0):
    """Two features, the true risks at three horizons, and deaths of which some are followed to the first only."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(size, 2))
    risks = expit(features[:, :1] + np.array([-2.5, -1.5, -0.5]))
    known = np.ones((size, 3), dtype=bool)
    known[random.random(size) > followed, 1:] = False
    return features, risks, Survival.of((random.random((size, 1)) < risks) & known, known)


def test_follow_up_ends_at_death_or_at_the_first_unknown():
    dead = np.array([[0, 0, 0], [1, 1, 1], [0, 1, 0], [0, 0, 0], [0, 0, 1]], dtype=bool)
    known = np.array([[1, 1, 1], [1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 0, 1]], dtype=bool)
    survival = Survival.of(dead, known)
    assert survival.at_risk.sum(axis=1).tolist() == [3, 1, 2, 1, 1]
    assert np.argwhere(survival.died).tolist() == [[1, 0], [2, 1]]
    # Each interval's hazard is a half, so every one that was followed costs log 2.
    assert survival.log_loss(np.tile([0.5, 0.75, 0.875], (5, 1))) == pytest.approx(8 / 5 * np.log(2))


def test_short_follow_up_does_not_bias_the_later_horizons():
    features, truth, survival = lives(0, 12_000, followed=0.4)
    risks = grow_forest(features, survival, np.arange(12_000), ForestShape(1 / 16, 2)).out_of_bag
    np.testing.assert_allclose(risks.mean(axis=0), truth.mean(axis=0), atol=0.015)
    assert np.abs(risks - truth).mean() < 0.025


@pytest.mark.parametrize("seed", range(3))
def test_risk_never_falls_and_is_never_certain(seed):
    features, _, survival = lives(seed, 300, followed=0.5)
    risks = grow_forest(features, survival, np.arange(300), ForestShape(0.01, 1), seed).risks(10 * features)
    assert (np.diff(risks, axis=1) >= 0).all()
    assert 0 < risks.min() <= risks.max() < 1


def test_out_of_bag_risks_do_not_see_a_patients_other_rows():
    random = np.random.default_rng(0)
    features, dead = (
        random.normal(size=(400, 2)).repeat(10, axis=0),
        (random.random((400, 1)) < 0.5).repeat(10, axis=0),
    )
    survival = Survival.of(dead, np.ones_like(dead))
    by_patient, by_row = (
        roc_auc_score(dead, grow_forest(features, survival, units, ForestShape(0.005, 2)).out_of_bag)
        for units in (np.arange(4000) // 10, np.arange(4000))
    )
    assert by_patient < 0.6 < 0.85 < by_row


def test_tuning_keeps_the_least_loss_and_prefers_large_leaves_for_noise():
    features, _, survival = lives(0, 3000)
    forest, losses = tune_forest(features, survival, np.arange(3000))
    assert survival.log_loss(forest.out_of_bag) == min(losses.values())
    assert tune_forest(features[::-1], survival, np.arange(3000))[0].shape.leaf_share >= 1 / 8


def out_of_fold(size=4000, copies=1, seed=0):
    random = np.random.default_rng(seed)
    risk = expit(random.normal(-2, 1.2, size))
    parts = (
        random.random(size) < risk,
        risk,
        risk >= 0.15,
        np.arange(size),
        (np.arange(size) % 5).astype(np.int8),
    )
    return OutOfFold(*(part.repeat(copies) for part in parts))


def test_bootstrap_intervals_match_the_formulas_for_independent_rows():
    rows = out_of_fold()
    (found,) = bootstrap_patients([[rows]], 0.99)
    outcome, high = rows.outcome, rows.high
    assert found["auroc"].estimate == pytest.approx(roc_auc_score(outcome, rows.risk))
    assert found["relative_risk"].estimate == pytest.approx(outcome[high].mean() / outcome[~high].mean())
    for name, expected in {
        "auroc": auroc(outcome, rows.risk, level=0.99),
        "sensitivity": proportion((outcome & high).sum(), outcome.sum(), 0.99),
        "specificity": proportion((~outcome & ~high).sum(), (~outcome).sum(), 0.99),
        "positive_predictive_value": proportion((outcome & high).sum(), high.sum(), 0.99),
        "negative_predictive_value": proportion((~outcome & ~high).sum(), (~high).sum(), 0.99),
        "accuracy": proportion((outcome == high).sum(), len(high), 0.99),
    }.items():
        assert found[name].estimate == pytest.approx(expected.estimate)
        assert found[name].high - found[name].low == pytest.approx(expected.high - expected.low, rel=0.12), (
            name
        )


def test_copies_of_a_patient_do_not_narrow_the_intervals():
    once, four_times = (bootstrap_patients([[out_of_fold(1000, copies)]], 0.95)[0] for copies in (1, 4))
    for name, found in once.items():
        assert (four_times[name].low, four_times[name].high) == pytest.approx(
            (found.low, found.high), rel=0.01
        )


def test_percentiles_over_folds():
    repeats = [out_of_fold(1500, seed=seed) for seed in range(8)]
    folds = [(each, each.folds == fold) for each in repeats for fold in range(5)]
    areas = [roc_auc_score(each.outcome[rows], each.risk[rows]) for each, rows in folds]
    found = over_folds(repeats, 0.9)["auroc"]
    expected = (np.mean(areas), *np.quantile(areas, [0.05, 0.95]))
    assert (found.estimate, found.low, found.high) == pytest.approx(expected, abs=0.002)


def test_constant_risks_are_not_estimable_rather_than_a_crash():
    rows = out_of_fold(300)
    flat = OutOfFold(rows.outcome, np.full(300, 0.2), np.zeros(300, dtype=bool), rows.clusters, rows.folds)
    (found,) = bootstrap_patients([[flat]], 0.99)
    assert found["auroc"].estimate == 0.5
    assert "no patient was called high risk" in found["positive_predictive_value"].note
    assert found["calibration_slope"].estimate is None


def test_the_best_cut_off_is_the_best_of_all():
    rows = out_of_fold(400)
    youden = [
        (rows.risk[rows.outcome] >= each).mean() - (rows.risk[~rows.outcome] >= each).mean()
        for each in rows.risk
    ]
    assert best_cut_off(rows.outcome, rows.risk) == rows.risk[np.argmax(youden)]
    assert best_cut_off([0, 0], [0.1, 0.2]) is None
