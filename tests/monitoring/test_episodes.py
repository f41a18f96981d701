import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from periop.monitoring.episodes import chained_episodes, count_reinterventions, fixed_episodes

RECORDS = st.lists(
    st.tuples(st.integers(-1, 2), st.integers(-20, 130) | st.none(), st.integers(0, 40), st.booleans()),
    max_size=25,
)


def arrays(records):
    patient, day, stay, eligible = ([record[field] for record in records] for field in range(4))
    day = np.array(day, dtype=float)
    return np.array(patient, dtype=int), day, day + stay, np.array(eligible, dtype=bool)


def one_at_a_time(patient, day, discharge, eligible, chained):
    first, open_episodes = [-1] * len(day), {}
    usable = np.flatnonzero(eligible & ~np.isnan(day))
    for row in sorted(usable, key=lambda row: (day[row], discharge[row] if chained else 0)):
        start, since = open_episodes.get(patient[row], (None, -np.inf))
        if patient[row] < 0 or day[row] > since + 30:
            start, since = row, day[row]
        open_episodes[patient[row]] = start, max(since, discharge[row]) if chained else since
        first[row] = start
    return first


@pytest.mark.parametrize(
    ("days", "first"),
    [
        ([0, 30], [0, 0]),
        ([0, 31], [0, 1]),
        ([10, 35, 60, 100], [0, 0, 2, 3]),
        ([5, 5, 0], [2, 2, 2]),
        ([5, 5], [0, 0]),
    ],
)
def test_an_episode_lasts_thirty_days_from_its_first_operation(days, first):
    assert fixed_episodes(np.zeros(len(days), dtype=int), np.array(days, dtype=float)).tolist() == first


def test_a_chained_episode_runs_on_from_each_discharge():
    day = np.array([10.0, 35, 60, 100])
    assert chained_episodes(np.zeros(4, dtype=int), day, day + 5).tolist() == [0, 0, 0, 3]


@given(RECORDS)
def test_both_rules_agree_with_taking_one_record_at_a_time(records):
    patient, day, discharge, eligible = given_arrays = arrays(records)
    assert fixed_episodes(patient, day, eligible=eligible).tolist() == one_at_a_time(*given_arrays, False)
    assert chained_episodes(patient, day, discharge, eligible=eligible).tolist() == one_at_a_time(
        *given_arrays, True
    )


@given(RECORDS)
def test_reinterventions_are_the_patients_later_procedures_within_the_horizon(records):
    patient, day, discharge, starts = arrays(records)
    procedures = discharge % 3 > 0
    expected = [
        sum(
            bool(starts[row] and procedures[other] and patient[other] == patient[row] >= 0)
            and day[other] <= day[row] + 30
            and (day[other], other) > (day[row], row)
            for other in range(len(day))
        )
        for row in range(len(day))
    ]
    assert count_reinterventions(patient, day, starts, procedures).tolist() == expected
