import numpy as np
import polars as pl
import pytest

from periop.link import expit


@pytest.fixture(scope="session")
def flat():
    """A small table with known risks: two complications, one too rare to fit, and death at two horizons."""
    random, size = np.random.default_rng(1), 2500
    age, sodium = random.uniform(20, 90, size).round(), random.normal(139, 4, size).round()
    frail, ward = random.random(size) < 0.25, random.integers(8, size=size)
    icu = expit(-2.4 + 0.04 * (age - 55) + 0.03 * (sodium - 139) ** 2 + 0.2 * ward - 0.7)
    wound = expit(-2.2 + 1.6 * frail + 0.01 * (age - 55))
    fate = random.random(size)
    return pl.DataFrame(
        {
            "id": np.arange(size),
            "age": age,
            "sodium": pl.Series(sodium).set(pl.Series(random.random(size) < 0.1), None),
            "frail": pl.Series(np.where(frail, "yes", "no")).set(pl.Series(random.random(size) < 0.1), None),
            "ward": [f"ward {number}" for number in ward],
            "noise": random.normal(size=size).round(2),
            "icu": random.random(size) < icu,
            "wound": pl.Series(random.random(size) < wound).set(pl.Series(random.random(size) < 0.2), None),
            "stroke": np.arange(size) < 7,
            "died_30": fate < 0.35 * icu,
            "died_365": fate < 0.1 + 0.6 * icu,
        }
    )


@pytest.fixture(scope="session")
def named():
    return {
        "complications": ["icu", "wound"],
        "mortality": {"died_365": 365, "died_30": 30},
        "predictors": ["age", "sodium", "frail", "ward", "noise"],
    }
