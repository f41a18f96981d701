"""Inputs on which other tools have gone wrong, and input that must be refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import refused

from periop import stats


def test_direction_is_never_flipped():
    assert stats.auroc([1, 1, 0, 0], [0.1, 0.3, 0.2, 0.4]).estimate == 0.25


def test_large_counts_do_not_overflow():
    outcome = np.repeat([1, 1, 0, 0], [45_000, 15_000, 15_000, 45_000])
    risk = np.repeat([0.8, 0.2, 0.8, 0.2], [45_000, 15_000, 15_000, 45_000])
    found = stats.auroc(outcome, risk)
    assert found.estimate == 0.75
    assert (found.high - found.low) / (2 * 1.959964) == pytest.approx(0.00125, rel=1e-4)
    assert stats.net_reclassification(outcome, np.full(len(risk), 0.5), risk).estimate == 1


def test_one_event_has_an_area_but_no_interval():
    found = stats.auroc([0, 0, 0, 1], [0.1, 0.2, 0.4, 0.3])
    assert (found.estimate, found.low, found.high) == (pytest.approx(2 / 3), None, None)
    assert "interval not estimable, because" in found.note


@pytest.mark.parametrize(("outcome", "reason"), [(0, "no patient had"), (1, "every patient had")])
def test_a_single_outcome_is_not_estimable(outcome, reason):
    y, a, b = [outcome] * 3, [0.1, 0.2, 0.3], [0.3, 0.1, 0.2]
    for found in (
        stats.auroc(y, a),
        stats.bootstrap_auroc(y, a),
        stats.delong_test(y, a, b),
        stats.unpaired_delong_test(y, a, [0, 1], [1, 2]),
        stats.net_reclassification(y, a, b),
        stats.calibration(y, a).calibration_slope,
        stats.calibration(y, a).smooth.ici,
        stats.choose_cut_off(y, a).cut_off,
    ):
        assert found.estimate is None
        assert reason in found.note
    assert stats.roc_curve(y, a) is None


def test_perfect_separation_claims_no_certainty():
    y, risk = [0, 0, 0, 1, 1], [0.1, 0.2, 0.3, 0.6, 0.7]
    assert (stats.auroc(y, risk).estimate, stats.auroc(y, risk).low) == (1, None)
    assert "separation" in stats.calibration(y, risk).calibration_slope.note


def test_a_score_does_not_differ_from_a_rescaling_of_itself():
    score = np.array([1, 3, 2, 5, 4, 6])
    found = stats.delong_test([0, 0, 1, 0, 1, 1], score, score / 10)
    assert (found.estimate, found.p) == (0, 1)


def test_calibration_in_the_large_is_not_the_intercept_of_the_slope():
    found = stats.calibration([1] + [0] * 9 + [1] * 5 + [0] * 5, [0.2] * 10 + [0.5] * 10)
    assert found.calibration_in_the_large.estimate == pytest.approx(-0.25207, abs=5e-6)
    assert found.calibration_slope.estimate == pytest.approx(1.58496, abs=5e-6)
    assert found.observed_expected.estimate == pytest.approx(0.85714, abs=5e-6)
    assert found.scaled_brier.estimate == pytest.approx(1 - (0.64 + 9 * 0.04 + 10 * 0.25) / 20 / 0.21)


def test_risks_of_exactly_0_and_1_are_kept():
    y, risk = [0, 1, 0, 1], [0, 0, 0.5, 1]
    found = stats.calibration(y, risk)
    assert (found.brier.estimate, found.contradicted) == (0.3125, 1)
    assert stats.auroc(y, risk).estimate == 0.625
    assert "exactly 0 or 1" in found.calibration_slope.note
    assert "no patient had the event" not in found.calibration_slope.note
    test = stats.hosmer_lemeshow(y, risk)
    assert (test.statistic, test.p, sum(group.n for group in test.groups)) == (None, 0, 4)


@pytest.mark.parametrize("risk", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("smoother", ["spline", "lowess"])
def test_a_constant_risk_has_no_slope(risk, smoother):
    found = stats.calibration([0, 1, 0, 1], [risk] * 4, smoother=smoother)
    assert found.calibration_slope.estimate is None
    assert found.smooth.curve is None
    assert stats.auroc([0, 1, 0, 1], [risk] * 4).estimate == 0.5


@pytest.mark.parametrize("seed", range(3))
def test_ties_are_never_split_between_groups(seed):
    order = np.random.default_rng(seed).permutation(20)
    y, risk = np.array([1] + [0] * 18 + [1]), np.repeat([0.01, 0.05], [16, 4])
    found = stats.hosmer_lemeshow(y[order], risk[order], groups=10)
    assert [(group.n, group.events) for group in found.groups] == [(16, 1), (4, 1)]
    assert found.df == 2
    assert stats.hosmer_lemeshow(y, risk, fitted=True).p is None


def test_nine_external_groups_have_nine_degrees_of_freedom():
    """Protopapa 2014: chi-squared 12.16, p 0.204. Eight groups here fit exactly; one gives the 12.16."""
    risks = [0.5, *(step / 100 for step in range(1, 9))]
    patients, events = [190_000, *[100] * 8], [95_760, *range(1, 9)]
    y = np.concatenate([np.arange(n) < k for n, k in zip(patients, events, strict=True)])
    found = stats.hosmer_lemeshow(y, np.repeat(risks, patients))
    assert (found.statistic, found.df, round(found.p, 3)) == (pytest.approx(12.16), 9, 0.204)


def test_a_risk_at_the_threshold_is_positive():
    y, risk = [1, 0, 0, 0, 1], [0.05, 0.05, 0.01, 0.01, 0.2]
    assert stats.decision_curve(y, risk, [0.05])[0].estimate == pytest.approx(0.38947, abs=5e-6)
    assert stats.treat_all(y, [0.05])[0].estimate == pytest.approx(0.36842, abs=5e-6)


def test_rounding_error_does_not_move_a_risk_below_its_threshold():
    risk = [0.7 / 100, 0.001]
    assert risk[0] < 0.007
    assert stats.classify([1, 0], risk, 0.007).true_positives == 1
    assert stats.net_reclassification([1, 0], [0.001, 0.001], risk, [0.007]).events.up == 1


def test_no_deaths_has_an_exact_interval():
    found = stats.observed_expected(0, 5)
    assert (found.estimate, found.low, found.high) == (0, 0, pytest.approx(0.738, abs=5e-4))


def test_no_cut_off_may_be_the_most_accurate():
    found = stats.choose_cut_off([0, 1, 0, 0, 0], [1, 2, 3, 4, 5], "accuracy")
    assert found.classification is None
    assert "no one high risk" in found.cut_off.note


def test_a_cut_off_chosen_on_noise_is_corrected_towards_chance():
    random = np.random.default_rng(1)
    found = [stats.choose_cut_off(np.arange(400) < 40, random.random(400)) for _ in range(20)]
    apparent = np.mean(
        [
            c.classification.sensitivity.estimate + c.classification.specificity.estimate
            for c in found
            if c.classification
        ]
    )
    corrected = np.mean(
        [
            c.corrected_sensitivity.estimate + c.corrected_specificity.estimate
            for c in found
            if c.classification
        ]
    )
    assert apparent > 1.07
    assert 0 < corrected - 1 < 0.6 * (apparent - 1)


@pytest.mark.parametrize("column", [list, np.array, pl.Series, pd.Series])
def test_any_kind_of_column_is_accepted(column):
    assert stats.auroc(column([True, False, True, False]), column([4, 3, 2, 1])).estimate == 0.75


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda: stats.auroc([1, 2], [0.1, 0.2]), "stats.bad_values: 0 or 1"),
        (lambda: stats.auroc(pl.Series([True, None]), [0.1, 0.2]), "stats.bad_values: nan"),
        (lambda: stats.auroc(pd.Series([1, None], dtype="Int64"), [0.1, 0.2]), "stats.bad_values: nan"),
        (lambda: stats.auroc(["dead", "alive"], [0.1, 0.2]), "stats.not_numbers"),
        (lambda: stats.auroc([0, 1], [0.1, np.nan]), "stats.bad_values: finite"),
        (lambda: stats.auroc([0, 1], np.ma.array([1, 2], mask=[0, 1])), "stats.masked"),
        (lambda: stats.auroc([0, 1], [0.1]), "stats.lengths_differ"),
        (lambda: stats.auroc([0, 1], [[0.9, 0.1], [0.2, 0.8]]), "stats.shape"),
        (lambda: stats.auroc([], []), "stats.shape"),
        (lambda: stats.auroc([0, 1], [1, 2], level=95), "stats.level: 0.95"),
        (lambda: stats.calibration([0, 1], [0.2, 12]), "stats.bad_values: per cent"),
        (lambda: stats.calibration([0, 1], [0.2, np.nan]), "stats.bad_values: nan"),
        (lambda: stats.calibration([0, 1], [0.2, 0.3], smoother="loess"), "option.unknown_choice: spline"),
        (lambda: stats.decision_curve([0, 1], [0.1, 0.2], [5]), "stats.threshold: 0.05"),
        (lambda: stats.choose_cut_off([0, 1], [1, 2], 90.0), "stats.specificity: 0.9"),
        (lambda: stats.choose_cut_off([0, 1], [1, 2], "best"), "option.unknown_choice: youden"),
        (lambda: stats.hosmer_lemeshow([0, 1], [0.1, 0.2], groups=1), "stats.few_groups"),
        (lambda: stats.proportion(3, 2), "stats.count_beyond_total"),
    ],
)
def test_bad_input_is_refused(call, code):
    with refused(code):
        call()


def test_asah_as_in_proc(public_data):
    table = pl.read_csv(public_data / "asah" / "aSAH.csv.gz")
    poor = table["outcome"] == "Poor"
    assert stats.auroc(poor, table["s100b"]).estimate == pytest.approx(0.731369, abs=5e-7)
    assert stats.auroc(poor, table["wfns"]).estimate == pytest.approx(0.823679, abs=5e-7)
    found = stats.delong_test(poor, table["s100b"], table["wfns"])
    assert [found.z, found.p] == pytest.approx([2.208984, 0.027176], abs=5e-7)
