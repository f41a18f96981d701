"""Riley's criteria, against pmsampsize 1.1.3 and pmvalsampsize 0.1.0, and against simulated patients."""

import json

import numpy as np
import pytest
from checks import codes, refused
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from periop import sample_size, stats, synthetic_cohort, validate
from periop.cli.app import run


def test_development_from_r_squared():
    # pmsampsize(type = "b", csrsquared = 0.288, parameters = 24, prevalence = 0.174)
    found = sample_size.develop(rate=0.174, parameters=24, r_squared=0.288)
    assert (list(found.criteria.values()), found.n, found.events) == ([623, 662, 221], 662, 116)


def test_development_from_an_auroc(capsys):
    # pmsampsize(type = "b", cstatistic = 0.85, parameters = 20, prevalence = 0.015), which simulates
    assert (
        run(["sample-size", "develop", "--rate", "0.015", "--parameters", "20", "--auroc", "0.85", "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert list(found["criteria"].values()) == pytest.approx([5920, 2722, 23], rel=0.015)


def test_r_squared_is_that_of_a_fit_to_very_many_patients():
    """pmsampsize's million patients gave 0.0299, and a sample of that size varies by about 0.0003."""
    gap = np.sqrt(2) * norm.ppf(0.85)
    score = np.concatenate(
        [gap + norm.ppf((np.arange(3000) + 0.5) / 3000), norm.ppf((np.arange(197_000) + 0.5) / 197_000)]
    )
    event = np.arange(len(score)) < 3000
    risk = LogisticRegression(C=np.inf, tol=1e-10).fit(score[:, None], event).predict_proba(score[:, None])
    gain = log_loss(event, np.full(len(event), 0.015)) - log_loss(event, risk)
    found = sample_size.develop(rate=0.015, parameters=20, auroc=0.85).assumed["r_squared"]
    assert found == pytest.approx(1 - np.exp(-2 * gain), rel=0.001)


def test_validation():
    # pmvalsampsize(type = "b", prevalence = 0.018, cstatistic = 0.8, lpnormal = c(-5, 2.5), oeciwidth = 1)
    found = sample_size.validate(
        rate=0.018, auroc=0.8, log_odds_mean=-5, log_odds_sd=2.5, observed_expected_width=1
    )
    assert found.criteria["observed_expected"] == 905
    assert found.criteria["calibration_slope"] == pytest.approx(4563, rel=0.01)
    assert found.criteria["auroc"] == pytest.approx(4252, abs=3)


def test_so_many_simulated_patients_give_the_widths_asked_for():
    needed, draw = (
        sample_size.validate(rate=0.1, auroc=0.75, slope_width=0.04).criteria,
        np.random.default_rng(0),
    )
    event = draw.random(needed["calibration_slope"]) < 0.1
    gap = np.sqrt(2) * norm.ppf(0.75)
    risk = expit(np.log(1 / 9) + gap * draw.normal(gap * event) - gap**2 / 2)
    slope = stats.calibration(event, risk).calibration_slope
    assert slope.high - slope.low == pytest.approx(0.04, rel=0.03)


@given(st.floats(0.001, 0.9), st.floats(0.51, 0.999), st.integers(1, 200))
def test_more_parameters_never_need_fewer_patients(rate, auroc, parameters):
    fewer, more = (
        sample_size.develop(rate=rate, auroc=auroc, parameters=each).n for each in (parameters, 201)
    )
    assert 0 < fewer <= more


def test_a_guess_at_the_models_strength_is_said():
    assert codes(sample_size.develop(rate=0.1, parameters=10).warnings) == ["sample_size.strength_assumed"]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"rate": 2}, "option.out_of_range"),
        ({"auroc": 0.4}, "option.out_of_range"),
        ({"auroc": None, "r_squared": 0.3}, "option.out_of_range"),
        ({"r_squared": 0.05}, "option.conflict"),
    ],
)
def test_impossible_assumptions_are_refused(changes, code):
    with refused(code):
        sample_size.develop(**{"rate": 0.02, "parameters": 10, "auroc": 0.8} | changes)


def test_validate_applies_the_criteria_to_what_it_finds():
    result = validate(synthetic_cohort(12_000), "died", risk="true_risk")
    planned = sample_size.validate(
        rate=result.rate.estimate, auroc=result.predictors["true_risk"].auroc.estimate
    )
    assert result.events > 100
    assert (result.sample_size, result.warnings[0].fields["needed"]) == (planned.criteria, planned.n)
