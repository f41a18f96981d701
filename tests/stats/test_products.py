import numpy as np
import pytest

from periop.stats.regression.logistic import fit_logistic, fit_replicates
from periop.stats.regression.products import cross_products, quadratic_forms, sparse_pairs


def categorical_design(random, rows=3000):
    levels = [np.eye(size)[random.integers(size, size=rows)][:, 1:] for size in (5, 12, 16)]
    return np.column_stack([np.ones(rows), random.normal(size=rows), *levels])


@pytest.mark.parametrize("replicates", [1, 20])
@pytest.mark.parametrize("sparse", [False, True])
def test_products_are_those_of_the_definition(replicates, sparse):
    random = np.random.default_rng(replicates)
    design = categorical_design(random)
    pairs, weights = sparse_pairs(design) if sparse else None, random.random((replicates, len(design)))
    assert (pairs is not None) == sparse
    matrices = np.array([design.T @ (weight[:, None] * design) for weight in weights])
    np.testing.assert_allclose(cross_products(design, weights, pairs), matrices, atol=1e-9)
    forms = [((design @ matrix) * design).sum(axis=1) for matrix in matrices]
    np.testing.assert_allclose(quadratic_forms(design, matrices, pairs), forms)


def test_a_design_of_measurements_keeps_no_products():
    assert sparse_pairs(np.random.default_rng(0).normal(size=(3000, 32))) is None


@pytest.mark.parametrize("firth", [False, True])
def test_resamples_with_kept_products_get_the_fit_that_each_would_alone(firth):
    random = np.random.default_rng(1)
    design = categorical_design(random)
    patients = random.poisson(1, (8, len(design))).astype(float)
    events = patients * (random.random(len(design)) < 0.2)
    together = fit_replicates(design, events, patients, firth=firth, pairs=sparse_pairs(design))
    alone = [
        fit_logistic(design, *each, firth=firth).coefficients for each in zip(events, patients, strict=True)
    ]
    np.testing.assert_allclose(together.coefficients, alone, atol=1e-6)
