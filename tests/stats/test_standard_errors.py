"""Each estimate's standard error is on the scale on which it is pooled."""

import numpy as np
import pytest

from periop import stats
from periop.link import expit, logit
from periop.stats.performance.record import Performance


def test_standard_errors_are_the_spread_of_repeated_studies_on_their_scale():
    random = np.random.default_rng(0)
    risks = expit(random.normal(-1.5, 1, (300, 1500)))
    studies = [Performance.of(random.random(len(risk)) < risk, risk) for risk in risks]
    scales = {"auroc": "logit", "brier": "log", "calibration_slope": "identity"}
    # The usual variance of O/E ignores how risks vary, so is too large by design. The next test holds it.
    for name in scales:
        found = [getattr(each, name) for each in studies]
        assert found[0].scale == scales[name]
        values = {"logit": logit, "log": np.log, "identity": np.array}[scales[name]](
            np.array([each.estimate for each in found])
        )
        assert np.mean([each.standard_error for each in found]) == pytest.approx(values.std(), rel=0.15)


def test_counts_have_the_textbook_standard_errors():
    assert stats.proportion(10, 50).standard_error == pytest.approx((1 / 10 + 1 / 40) ** 0.5)
    assert stats.observed_expected(10, 8, n=50).standard_error == pytest.approx((0.8 / 10) ** 0.5)
    assert stats.observed_expected(10, 8).standard_error == pytest.approx(10**-0.5)
    assert stats.proportion(0, 50).standard_error is stats.observed_expected(0, 8).standard_error is None


def test_a_shifted_estimate_is_as_uncertain_as_it_was():
    moved = stats.Estimate(0.9).pooled_on("logit", 0.02).shifted(-0.1)
    assert moved.standard_error == pytest.approx(0.02 / (0.8 * 0.2))
