import numpy as np
import polars as pl
import pytest
from checks import refused
from hypothesis import given
from hypothesis import strategies as st

from periop.monitoring.capacity.occupancy import beds_in_use, daily_mean, enough_for
from periop.monitoring.capacity.plan import plan


def demand(table, **options):
    return plan(table, **{"date": "day", "risk": "risk", "threshold": 0.05, **options}).thresholds[0]


@given(st.lists(st.tuples(st.integers(-10, 19), st.integers(0, 15)), min_size=1), st.integers(50, 100))
def test_beds_agree_with_counting_each_day(patients, percent):
    daily = [sum(admitted <= day < admitted + stay for admitted, stay in patients) for day in range(20)]
    found = beds_in_use(*np.array(patients).T, 20)
    assert found.tolist() == daily
    enough = min(beds for beds in daily if 100 * sum(used <= beds for used in daily) >= 20 * percent)
    assert enough_for(found, percent / 100) == enough


def test_days_without_operations_count_and_the_threshold_is_included(csv):
    found = demand(csv("day,risk", "2024-03-04,0.05", "2024-03-04,0.2", "2024-03-08,0.049"), stay=1.5)
    assert found.daily_admissions.tolist() == [2, 0, 0, 0, 0]
    assert found.daily_beds.tolist() == [2, 2, 0, 0, 0]
    assert (found.admissions_per_day.estimate, found.beds.estimate, found.beds.low) == (0.4, 2, None)


def test_a_steady_ward_holds_arrivals_times_stay():
    table = pl.DataFrame({"day": np.repeat(np.arange(100), 2), "risk": 0.1})
    found = demand(table, stay=3)
    assert (found.beds.estimate, found.beds.low, found.beds.high, found.mean_beds.estimate) == (6, 6, 6, 6)
    assert demand(table, stay=3, start=50, end=52).daily_beds.tolist() == [6, 6, 6]
    assert demand(table, where="day>=50").admissions_per_day.estimate == 2


def test_a_missing_stay_is_the_mean_of_those_admitted(csv):
    found = demand(csv("day,risk,stay", "0,.1,1", "0,.1,5", "0,.1,", "0,.1,0", "5,.01,90"), stay="stay")
    assert found.daily_beds.tolist() == [3, 2, 1, 1, 1, 0]


def test_a_missing_input_leaves_a_patient_undecided_only_if_it_matters(csv):
    header = "day,age,asa,urgency,severity,specialty,cancer"
    # By SORT's coefficients, over all ASA grades: 0.06% to 5.1%, and 6.4% to 86%.
    rows = ("1,30,,elective,minor,breast,no", "1,85,,immediate,complex,vascular,yes")
    result = plan(csv(header, *rows), date="day", model="sort", threshold=[0.03, 0.06], stay=1)
    assert [(d.admissions, d.undecided, d.beds_with_undecided) for d in result.thresholds] == [
        (1, 1, 2),
        (1, 0, 1),
    ]


def test_the_interval_for_a_daily_mean_covers_it():
    years = np.random.default_rng(0).poisson(np.tile([4, 4, 4, 4, 3, 1, 1], (150, 52)))
    covered = [not (found.is_above(3) or found.is_below(3)) for found in map(daily_mean, years)]
    assert 0.89 <= np.mean(covered) < 1


@pytest.mark.parametrize(
    ("row", "options", "code"),
    [
        ("2042-03-05,.1,1", {}, "plan.long_gap"),
        ("2024-03-05,.1,-1", {"stay": "stay"}, "plan.impossible_stay"),
        ("2024-03-05,.1,1", {"stay": 0}, "option.out_of_range"),
        ("2024-03-05,.1,1", {"coverage": 95}, "plan.coverage"),
        ("2024-03-05,,1", {}, "cohort.no_rows"),
    ],
)
def test_bad_input_is_explained(csv, row, options, code):
    with refused(code):
        demand(csv("day,risk,stay", "2024-03-04,,1", row), **options)


@pytest.mark.parametrize(
    ("options", "code"),
    [({"stay": "stey"}, 'table.no_column: "stay"'), ({"threshold": 5}, "stats.threshold: 0.05")],
)
def test_a_slip_is_pointed_to_what_was_meant(csv, options, code):
    with refused(code):
        demand(csv("day,risk,stay", "2024-03-04,.1,1"), **options)


@pytest.mark.parametrize(
    ("heading", "cell", "days"),
    [
        *[("los", cell, 2) for cell in ("2 days", "2 nights", "36 h", "48hrs", "1d 4h", "36:00", "2000 min")],
        *[
            ("los", cell, 2)
            for cell in ('"1 day, 4:00:00"', "1 days 04:00:00", "24h 30m", "1 day and 3 hours")
        ],
        *[
            (heading, "48", 2)
            for heading in ("icu_hours", "LOS (hrs)", "stay_hr", "ICU h", "hours_in_icu", "ICUHours")
        ],
        ("stay_minutes", "1441", 2),
        ("icu_hours", "3 days", 3),
        ("los", "1 week", 7),
    ],
)
def test_a_stay_is_read_in_its_own_unit(csv, heading, cell, days):
    table = csv(f"day,risk,{heading}", f"1,.1,{cell}", "9,.001,")
    result = plan(table, date="day", risk="risk", stay="los", columns={"los": heading}, threshold=0.05)
    assert result.thresholds[0].daily_beds.sum() == days


def test_a_mapping_gives_the_unit_of_stay(csv):
    table = csv("day,risk,los", "1,.1,48", "9,.001,")
    options = {"date": "day", "risk": "risk", "stay": "los", "threshold": 0.05}
    assert plan(table, **options, mapping={"los": {"unit": "hours"}}).thresholds[0].daily_beds.sum() == 2
