"""A patient's repeated rows add no evidence: three copies of each give what one gives."""

import numpy as np
import polars as pl
import pytest

from periop.development.job import develop
from periop.development.recalibration import recalibrate
from periop.link import expit

pytestmark = pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
COMMON = {"patient": "patient", "duplicates": "keep", "validation": "none"}


@pytest.fixture(scope="module")
def tables():
    random, size = np.random.default_rng(0), 800
    marker, noise = random.normal(size=(2, size))
    risk = expit(marker - 1.5)
    once = pl.DataFrame(
        {
            "patient": np.arange(size),
            "died": random.random(size) < risk,
            "marker": marker,
            "noise": noise,
            "ward": random.choice(list("ABCDE"), size),
            "risk": risk,
        }
    )
    return once, pl.concat([once] * 3)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "uniform"},
        {"penalty": "ridge"},
        {"penalty": "lasso"},
        {"screen": 0.1},
        {"eliminate": 0.1},
        {"method": "gam", "knots": 5},
    ],
    ids=str,
)
def test_selection_and_tuning(tables, options):
    once, thrice = (
        develop(each, "died", ["marker", "noise", "ward"], **COMMON, **options) for each in tables
    )
    assert np.abs(thrice.risk[:800] - once.risk).mean() < 0.001  # a GAM's knots move a little


def test_the_test_of_an_added_predictor(tables):
    once, thrice = (
        recalibrate(each, "died", risk="risk", add="ward", name="new", **COMMON) for each in tables
    )
    assert thrice.tests[0].statistic == pytest.approx(once.tests[0].statistic, rel=0.1)
