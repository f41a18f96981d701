import numpy as np
import polars as pl
import pytest
from checks import refused

from periop import validate

N = 400
TABLE = pl.DataFrame(
    {
        "died": np.random.default_rng(0).random(N) < 0.3,
        "risk": np.linspace(0.01, 0.6, N),
        "albumin": np.arange(N) / 10 + 10,
        "age": [str(20 + row % 80) if row % 80 < 70 else ">89" for row in range(N)],
        "surgeon": np.arange(N) % 25,
        "icu_days": [0] * (N - 30) + list(range(1, 31)),
        "date": np.datetime64("2023-01-01") + np.arange(N),
        "note": [f"note {row}" for row in range(N)],
    }
)


def sizes(by, **options):
    found = validate(TABLE, "died", risk="risk", by=by, **options).subgroups[by].groups
    return {group.level: group.n for group in found}


def test_a_measurement_is_cut_at_its_quartiles():
    assert sizes("albumin") == {
        "under 20": 100,
        "20 to under 30": 100,
        "30 to under 40": 100,
        "40 or over": 100,
    }
    assert sizes("icu_days") == {"under 1": 370, "1 or over": 30}


def test_cuts_may_be_chosen_and_a_range_is_placed_only_within_one_band():
    assert sizes("age", cuts={"age": [65]}) == {"under 65": 225, "65 or over": 175}
    assert sizes("age", cuts={"age": [95]}) == {"under 95": 350, "missing": 50}


@pytest.mark.parametrize(
    ("by", "options", "count"), [("surgeon", {}, 25), ("icu_days", {"categorical": "icu_days"}, 31)]
)
def test_numbers_that_are_labels_stay_apart(by, options, count):
    assert len(sizes(by, **options)) == count


def test_dates_are_cut_into_years_or_one_years_quarters():
    assert sizes("date") == {"2023": 365, "2024": 35}
    assert sizes("date", where="date=2023") == {"2023 Q1": 90, "2023 Q2": 91, "2023 Q3": 92, "2023 Q4": 92}


def test_free_text_is_neither_described_nor_compared():
    with refused("validate.cannot_describe"):
        validate(TABLE, "died", risk="risk", describe="note")
    with refused("validate.too_many_subgroups"):
        sizes("note")
