"""The panel's numerics, each against a slow and obvious version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from periop.link import expit
from periop.stats.fitting.elimination import refused_in_order
from periop.stats.fitting.forest import ForestShape, Survival, grow_forest, tune_forest
from periop.stats.fitting.out_of_fold import OutOfFold, bootstrap_patients, over_folds
from periop.stats.performance.classification import best_cut_off
from periop.stats.performance.discrimination import auroc
from periop.stats.proportions import proportion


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
