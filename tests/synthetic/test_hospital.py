import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from periop.ehr.columns import MORTALITY, OUTCOMES
from periop.synthetic.hospital import synthetic_hospital

# The first rows of Tables 1 and 2 of Bihorac et al. 2019.
PAPER = dict(
    zip(
        OUTCOMES,
        (20025, 16493, 7031, 6087, 4086, 3917, 2854, 1502, 1786, 3422, 4798, 6589, 8759),
        strict=True,
    )
)


@pytest.fixture(scope="module")
def hospital():
    return synthetic_hospital()


@pytest.fixture(scope="module")
def cohort(hospital):
    return hospital.cohort()


def test_extraction_recovers_every_outcome_that_was_drawn(hospital, cohort):
    columns = ["patient_id", "stay_id", "date", *OUTCOMES]
    assert_frame_equal(cohort[columns], hospital.truth[columns])


def test_it_has_the_size_and_prevalences_of_the_paper(cohort):
    assert cohort.height == 51_457
    assert cohort.filter(surgery_type="neurological").height == 8422
    for name, events in PAPER.items():
        assert abs(cohort[name].sum() - events) < 3.5 * events**0.5, name


def test_the_true_risks_are_calibrated_and_never_fall_with_the_horizon(hospital):
    for name in OUTCOMES:
        risk = pl.col(f"true_{name}")
        fifths = hospital.truth.drop_nulls(name).group_by(risk.rank("ordinal") * 5 // (pl.len() + 1))
        errors = fifths.agg(z=(pl.col(name) - risk).sum() / (risk * (1 - risk)).sum().sqrt())["z"]
        assert errors.abs().max() < 4, name
    assert (np.diff(hospital.truth[[f"true_{name}" for name in MORTALITY]].to_numpy()) > 0).all()


def test_both_low_and_high_sodium_are_dangerous(hospital, cohort):
    sodium, risk = cohort["lab_sodium_last"], hospital.truth["true_neurological_complication"]
    low, normal, high = (
        risk.filter(sodium.is_between(*band)).mean() for band in ((0, 132), (138, 141), (146, 200))
    )
    assert min(low, high) > 1.2 * normal


@pytest.mark.parametrize("size", [1, 45])
def test_a_seed_gives_the_same_hospital(size):
    first, again, other = (synthetic_hospital(size, seed).cohort() for seed in (1, 1, 2))
    assert first.height == size
    assert first.equals(again)
    assert not first.equals(other)
