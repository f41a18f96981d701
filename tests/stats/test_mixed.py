"""Shrinkage and random effects, each against a slow and obvious version."""

from dataclasses import replace

import numpy as np
import pytest

from periop.link import expit
from periop.stats.fitting.mixed import MixedFit, fit_mixed
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.random_effects import Nesting, RandomEffect
from periop.stats.fitting.shrinkage import Expectation, VarianceEstimator
from periop.stats.regression.logistic import fit_logistic

KIND = Expectation(0.3, 0.25, 4)


def start(x, events, random=()):
    columns = np.vstack([np.ones(len(events)), x]).astype(np.float32)
    return MixedFit.null(BinomialCounts(events.astype(float), np.ones(len(events))), columns, random)


def flat(levels):
    return RandomEffect.unfitted(Nesting(np.full(levels.max() + 2, levels.max() + 1)), levels)


def shrunk(x, events, random=()):
    return fit_mixed(
        start(x, events, random),
        VarianceEstimator([1] * len(x), [KIND] * len(x), np.full(len(x), 0.02)),
        0.01,
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_trees_posterior_is_that_of_the_whole_matrix(seed):
    random, size = np.random.default_rng(seed), 30
    nesting = Nesting(np.append([random.integers(at + 1, size + 1) for at in range(size)], size))
    variances = random.uniform(0.1, 1, len(nesting.tiers))
    weights = random.exponential(3, size + 1) * (random.random(size + 1) < 0.7)
    responses = random.normal(size=size + 1) * weights
    steps, precision = np.eye(size + 1) - np.eye(size + 1)[nesting.parents], np.diag(weights)
    for tier, variance in zip(nesting.tiers, variances, strict=True):
        precision += steps[tier].T @ steps[tier] / variance
    effect = replace(RandomEffect.unfitted(nesting, np.arange(size)), variances=variances)
    found = effect.posterior(weights, responses, free=True)
    assert found.means == pytest.approx(np.linalg.solve(precision, responses))
    assert found.variances == pytest.approx(np.diag(np.linalg.inv(precision)))


@pytest.fixture(scope="module")
def crossed():
    """Two crossed categories, of which the first goes with a number."""
    random = np.random.default_rng(0)
    first, second = random.integers([[60], [30]], size=(2, 3000))
    x = random.normal(size=(3, 3000)) + random.normal(size=(3, 60))[:, first] * [[0.7], [0], [0]]
    log_odds = [0.5, -0.4, 0.3] @ x + np.resize([-0.7, 0.7], 60)[first] + np.resize([-0.4, 0.4], 30)[second]
    events = random.random(3000) < expit(log_odds - 1.5)
    fit = shrunk(x, events, [flat(first), flat(second)])
    design = np.column_stack([fit.columns.T, np.eye(60)[first], np.eye(30)[second]])
    variances = np.append(fit.variances, np.repeat([each.variances[0] for each in fit.random], [60, 30]))
    return fit, design, events, np.diag(1 / variances)


def test_taking_turns_reaches_the_joint_fit_and_its_covariance(crossed):
    fit, design, events, penalty = crossed
    joint = fit_logistic(design, events, penalty=penalty)
    assert np.std(fit.log_odds - design @ joint.coefficients) < 0.015
    assert np.diag(fit.uncertainty()[0])[1:] == pytest.approx(np.diag(joint.covariance)[1:4], rel=0.03)
    assert np.sqrt([each.variances[0] for each in fit.random]) == pytest.approx([0.7, 0.4], abs=0.15)


def test_leaving_out_in_one_step_agrees_with_fitting_again(crossed):
    fit, design, events, penalty = crossed
    folds, exact = np.arange(3000) % 10, np.empty(3000)
    for rows in (folds == fold for fold in range(10)):
        exact[rows] = design[rows] @ fit_logistic(design[~rows], events[~rows], penalty=penalty).coefficients
    assert np.std(fit.left_out(folds) - exact) < 0.3 * np.std(fit.log_odds - exact)


def test_sampled_information_reaches_the_same_fit_even_for_rare_flags():
    random = np.random.default_rng(1)
    flags = random.random((8, 40_000)) < np.geomspace(1e-4, 0.2, 8)[:, None]
    x = np.vstack([flags - flags.mean(axis=1, keepdims=True), random.normal(size=(2, 40_000))])
    events = random.random(40_000) < expit(x.sum(axis=0) - 3)
    found = fit_mixed(start(x, events), lambda *_: np.append(np.inf, np.ones(10)), 0.005)
    exact = fit_logistic(found.columns.T.astype(float), events, penalty=np.diag([0.0, *[1.0] * 10]))
    assert found.coefficients == pytest.approx(exact.coefficients, abs=0.03)


def test_many_weak_predictors_are_all_kept_and_among_a_few_strong_ones_noise_is_dropped():
    random = np.random.default_rng(2)
    x = random.normal(size=(80, 2000))
    weak, strong = (
        shrunk(x, random.random(2000) < expit(effects @ x - 1))
        for effects in (random.normal(0, 0.12, 80), np.arange(80) < 3)
    )
    assert np.count_nonzero(weak.variances) > 70
    assert strong.variances[:4].all()
    assert np.count_nonzero(strong.variances) < 25


def test_copies_constants_and_a_perfect_predictor_are_fitted():
    random = np.random.default_rng(3)
    x, events = random.normal(size=800), random.random(800) < 0.2
    fit = shrunk(np.array([x, x, 0 * x, events]), events)
    assert fit.log_odds[events].min() > 3 > -3 > fit.log_odds[~events].max()
    assert fit.coefficients[3] == 0
