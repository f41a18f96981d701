"""Resamples that are put in order together agree with those fitted one at a time."""

import numpy as np
import pytest

from periop.development.methods.update.ladders import Ladder, refit_in_order, resamples_in_order
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import independent_columns, refit_logistic


def test_with_levels_that_are_absent_separated_or_out_of_order():
    random, ladder = np.random.default_rng(0), Ladder((0, 1, 2, 3), (0, 0.2, 0.5, 0.9), ordered=True)
    design, offset = np.column_stack([np.ones(4), np.eye(4)[:, 1:]]), np.array(ladder.values) - 2
    patients = random.poisson([200, 80, 1, 15], (40, 4)).astype(float)
    events = random.binomial(patients.astype(int), 0.12).astype(float)
    samples = BinomialCounts(events, patients)
    unordered = refit_logistic(design, samples, np.zeros(4), offset).coefficients
    together = resamples_in_order(design, samples, offset, [ladder], unordered)
    assert (np.diff(together @ design.T + offset) > -1e-9).all()
    for changes, counts in zip(together, map(BinomialCounts, events, patients), strict=True):
        alone = refit_in_order(design, counts, offset, independent_columns(design, counts.patients), [ladder])
        assert changes == pytest.approx(alone.changes, abs=0.02)
