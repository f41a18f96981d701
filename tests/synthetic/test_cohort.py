"""The synthetic cohort against Table 1 of Wong et al., PLoS Med 2020;17:e1003253."""

import pytest

from periop import score, synthetic_cohort


@pytest.fixture(scope="module")
def cohort():
    return score(synthetic_cohort(), ["sort", "srs", "p-possum"], assume_normal=True)


@pytest.mark.parametrize(
    ("column", "value", "percent"),
    [("sex", "male", 47.2), ("urgency", "elective", 53.3), ("urgency", "immediate", 2.8), ("asa", "III", 29.0),
     ("asa", "IV", 5.9), ("severity", "xmajor", 23.3), ("specialty", "orthopaedic", 29.9),
     ("malignancy", "distant", 3.6)],
)  # fmt: skip
def test_case_mix(cohort, column, value, percent):
    assert 100 * (cohort[column] == value).mean() == pytest.approx(percent, abs=1)


def test_size_age_mortality_and_risks(cohort):
    assert cohort.height == 22_631
    assert cohort["age"].quantile([0.25, 0.5, 0.75]) == pytest.approx([46, 62, 73], abs=1)
    assert cohort["died"].sum() == pytest.approx(317, rel=0.15)
    for column, quartiles in {
        "sort": [0.2, 0.4, 1.6],
        "p_possum": [0.6, 1.1, 2.9],
        "srs": [0.8, 1.9, 4.4],
    }.items():
        assert (100 * cohort[f"{column}_risk"]).quantile([0.25, 0.5, 0.75]) == pytest.approx(
            quartiles, rel=0.25
        )


def test_the_seed_decides_everything():
    assert synthetic_cohort(50, seed=1).equals(synthetic_cohort(50, seed=1))
    assert not synthetic_cohort(50, seed=1).equals(synthetic_cohort(50, seed=2))
