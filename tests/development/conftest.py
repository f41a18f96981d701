import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from periop.link import expit
from periop.models.catalogue import load_model

GOLD = Path(__file__).parents[1] / "gold"


@pytest.fixture(scope="session")
def gold():
    return json.loads((GOLD / "fitting.json").read_text())


@pytest.fixture(scope="session")
def gold_table():
    return pl.read_csv(GOLD / "fitting.csv")


@pytest.fixture(scope="session")
def messy():
    """Every kind of predictor, with gaps, outliers, rare levels, codes and repeated patients."""
    random, size = np.random.default_rng(4), 4000
    weight, lab = random.normal(75, 15, size).round(1), random.lognormal(0, 1, size).round(2)
    ward = random.choice(["Ward 9", "ward 9 ", "Ward 10", "Day unit", "unknown"], size)
    surgeon = random.geometric(0.08, size)
    code = np.char.add(random.choice(["A0", "A1", "B2", "C3"], size, p=[0.5, 0.3, 0.19, 0.01]), ".")
    code = np.char.add(code, random.geometric(0.4, size).astype(str))
    smoker = random.random(size) < 0.3
    log_odds = -2.6 + ((weight - 75) / 25) ** 2 + 0.5 * np.log(lab) + 0.9 * smoker + 0.7 * (surgeon % 3 == 0)
    log_odds += 0.8 * (ward == "Ward 10") + 0.9 * np.char.startswith(code, "B")
    return pl.DataFrame(
        {
            "died": random.random(size) < expit(log_odds),
            "weight": weight,
            "lab": pl.Series(np.where(random.random(size) < 0.15, np.nan, lab), nan_to_null=True),
            "ward": ward,
            "surgeon": np.char.add("S", surgeon.astype(str)),
            "code": np.where(random.random(size) < 0.04, "", code),
            "smoker": np.where(smoker, "Y", "N"),
            "asa": random.choice(["1", "ASA 2", "II", "3E"], size),
            "patient": random.integers(2500, size=size),
            "date": np.datetime64("2021-01-01") + random.integers(1095, size=size),
        }
    )


@pytest.fixture
def saved_risks(tmp_path):
    """The risks that a result's model gives a table after a trip through its file."""

    def risks(result, table, **options):
        result.save(tmp_path / "saved.json")
        return load_model(tmp_path / "saved.json").predict(table, **options)

    return risks
