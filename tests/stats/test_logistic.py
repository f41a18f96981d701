import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from checks import refused
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from periop.link import expit, logit
from periop.stats.regression.logistic import (
    CollinearityError,
    SeparationError,
    fit_lines,
    fit_logistic,
    fit_replicates,
)

GOLD = Path(__file__).parents[1] / "gold"


def sample(seed, rows=300, columns=3, intercept=-1.0):
    random = np.random.default_rng(seed)
    design = np.column_stack([np.ones(rows), random.normal(size=(rows, columns - 1))])
    return design, random.random(rows) < expit(intercept + design[:, 1:].sum(axis=1) / columns)


def test_offset_agrees_with_glm():
    table, gold = pl.read_csv(GOLD / "fitting.csv"), json.loads((GOLD / "fitting.json").read_text())["offset"]
    fit = fit_logistic(
        np.column_stack([np.ones(len(table)), table["flag"]]), table["died"], offset=table["marker"]
    )
    assert fit.coefficients == pytest.approx(gold["coefficients"], abs=1e-9)
    assert fit.standard_errors == pytest.approx(gold["errors"], rel=1e-6)
    assert fit.deviance == pytest.approx(gold["deviance"], abs=1e-6)


@pytest.mark.parametrize(("events", "patients"), [([3, 7], [10, 20]), ([1, 999], [1e7, 1000])])
def test_two_by_two_has_its_closed_form(events, patients):
    fit = fit_logistic([[1, 0], [1, 1]], events, patients)
    cells = np.array([events, np.subtract(patients, events)], dtype=float)
    assert fit.coefficients[1] == pytest.approx(np.diff(np.log(cells[0] / cells[1]))[0], abs=1e-9)
    assert fit.standard_errors[1] == pytest.approx(np.sqrt((1 / cells).sum()), rel=1e-5)


@pytest.mark.parametrize("design", [[[1, 0], [1, 1]], [[1, 1], [1, 0]]])
def test_separation_is_reported_and_firth_adds_a_half_to_each_cell(design):
    with pytest.raises(SeparationError) as caught:
        fit_logistic(design, [3, 0], [10, 10])
    assert 1 in caught.value.columns
    fit = fit_logistic(design, [3, 0], [10, 10], firth=True)
    assert expit(np.dot(design, fit.coefficients)) == pytest.approx([0.31818, 0.04545], abs=1e-5)


@pytest.mark.parametrize("kind", ["complete", "one patient"])
def test_firth_maximises_the_likelihood_with_jeffreys_prior(kind):
    design, outcome = sample(1, 60)
    if kind == "complete":
        outcome = design[:, 1] > 0.3
    else:
        design[:, 2] = np.arange(60) == 7

    def objective(coefficients):
        log_odds = design @ coefficients
        weights = expit(log_odds) * expit(-log_odds)
        prior = np.linalg.slogdet(design.T @ (design * weights[:, None]))[1] / 2
        return np.logaddexp(0, log_odds).sum() - outcome @ log_odds - prior

    best = optimize.minimize(
        objective, np.zeros(3), method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-12}
    )
    assert fit_logistic(design, outcome, firth=True).coefficients == pytest.approx(best.x, abs=1e-4)


def test_one_separated_patient_among_many_is_found():
    design, outcome = sample(2, 200_000, intercept=-4)
    design[:, 1], outcome[5] = np.arange(200_000) != 5, False
    with pytest.raises(SeparationError):
        fit_logistic(design, outcome)


def test_a_wild_value_is_not_taken_for_separation():
    design, outcome = sample(3, 1000, 2)
    first = np.argmax(outcome)
    without = fit_logistic(np.delete(design, first, axis=0), np.delete(outcome, first))
    design[first, 1] = 1e7
    assert fit_logistic(design, outcome).coefficients == pytest.approx(without.coefficients, abs=1e-7)


def test_the_later_of_collinear_columns_is_named():
    design, outcome = sample(4)
    with pytest.raises(CollinearityError) as caught:
        fit_logistic(np.column_stack([design, design[:, 1] - 2 * design[:, 2], np.full(300, 3)]), outcome)
    assert caught.value.columns == (3, 4)


def test_collinearity_is_found_beside_a_column_that_barely_varies():
    design = np.array([[1, 1.7e9 + 2e6, 0.3, 1.1], [1, 1.7e9 - 1e6, -1.2, 0.4], [1, 1.7e9, 0.8, -0.7]])
    with pytest.raises(CollinearityError) as caught:
        fit_logistic(design, [1, 2, 3], [5, 5, 5])
    assert caught.value.columns == (3,)


@pytest.mark.parametrize("seed", range(10))
def test_firth_gives_an_answer_when_the_outcomes_lie_far_apart(seed):
    design, outcome = sample(seed, 400)
    design[:, 1] = 5 * outcome + design[:, 1] / 10
    risk = expit(design @ fit_logistic(design, outcome, firth=True).coefficients)
    assert risk == pytest.approx(outcome.astype(float), abs=0.2)


def test_firth_recovers_from_an_offset_that_is_far_out():
    design, events, patients = (
        np.column_stack([np.ones(4), np.eye(4)[:, 1:]]),
        [950, 40, 3, 9],
        [1000, 42, 3, 9],
    )
    offset = np.array([-8.0, 1, -16, -12])
    fit = fit_logistic(design, events, patients, offset=offset, firth=True)
    assert expit(design @ fit.coefficients + offset) == pytest.approx(
        np.add(events, 0.5) / np.add(patients, 1)
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_predictor_that_is_not_finite_is_refused(value):
    with refused("fit.no_estimate"):
        fit_logistic([[1, 0], [1, value]], [0, 1])


def test_the_link_does_not_overflow():
    assert expit([-1000, 0, 1000]).tolist() == [0, 0.5, 1]
    fit = fit_logistic(np.ones((4, 1)), [0, 1, 0, 1], offset=[-1000, 0, 0, 1000])
    assert fit.coefficients == pytest.approx([0], abs=1e-9)


@given(st.integers(0, 1000), st.integers(2, 12), st.floats(0, 50))
def test_the_penalised_score_is_zero_at_the_fit(seed, columns, strength):
    design, outcome = sample(seed, columns=columns)
    penalty = np.diag([0] + [strength] * (columns - 1))
    fit = fit_logistic(design, outcome, penalty=penalty)
    score = design.T @ (outcome - expit(design @ fit.coefficients))
    assert score == pytest.approx(penalty @ fit.coefficients, abs=1e-7)


@given(st.integers(0, 1000), st.sampled_from([1e-8, 1e-3, 1e4, 1e9]))
def test_units_do_not_matter(seed, unit):
    design, outcome = sample(seed)
    scaled = fit_logistic(design * [1, unit, 1], outcome).coefficients * [1, unit, 1]
    assert scaled == pytest.approx(fit_logistic(design, outcome).coefficients, abs=1e-8)


def test_a_large_table_shared_between_cores_solves_the_score_equations():
    design, outcome = sample(5, 150_000, 15, intercept=-4)
    fit = fit_logistic(design, outcome)
    risk = expit(design @ fit.coefficients)
    assert np.abs(design.T @ (outcome - risk)).max() < 1e-6
    assert fit.covariance == pytest.approx(
        np.linalg.inv(design.T @ (design * (risk * (1 - risk))[:, None])), abs=1e-9
    )


@pytest.mark.parametrize("firth", [False, True])
def test_replicates_equal_separate_fits_to_repeated_rows(firth):
    design, outcome = sample(6)
    counts = np.random.default_rng(0).poisson(1, (12, 300))
    fits = fit_replicates(design, counts * outcome, counts, firth=firth)
    for found, repeats in zip(fits.coefficients, counts, strict=True):
        alone = fit_logistic(design.repeat(repeats, axis=0), outcome.repeat(repeats), firth=firth)
        assert found == pytest.approx(alone.coefficients, abs=1e-6)


def test_replicates_without_an_estimate_are_marked():
    fits = fit_replicates([[1, 0], [1, 1]], [[3, 0], [3, 1], [3, 0]], [[10, 10], [10, 10], [10, 0]])
    assert fits.converged.tolist() == [False, True, False]
    assert fits.separated.tolist() == [True, False, False]
    assert np.isnan(fits.coefficients[[0, 2]]).all()


def test_lines_have_their_own_predictors():
    predictors = np.array([logit([0.2, 0.5]), [-1.0, 3.0], [0.5, 0.5]])
    slopes = fit_lines(predictors, np.array([1.0, 5]), np.array([10.0, 10])).coefficients[:, 1]
    assert slopes == pytest.approx([1.58496, np.log(9) / 4, np.nan], abs=1e-5, nan_ok=True)
