from datetime import date

import numpy as np
import polars as pl
import pytest
from checks import codes, refused

from periop.monitoring.job import monitor


def review(table, **options):
    return monitor(table, **{"date": "day", "risk": "risk", "outcome": "died", **options})


def by_dates(table, end, **options):
    return review(table, outcome=None, death_date="death", follow_up_end=end, **options)


def reasons(result):
    return {left.reason: (left.n, left.events) for left in result.exclusions}


def test_charts_ranges_and_trend_match_r(gold):
    result = review(pl.DataFrame(gold["operations"]), limit=2.5)
    np.testing.assert_allclose(result.vlad, gold["vlad"], atol=1e-8)
    for odds, chart in result.cusums.items():
        np.testing.assert_allclose(chart.values, gold[odds]["values"], atol=1e-8)
        assert list(chart.signals) == gold[odds]["signals"] != []
    inner, outer, trend = result.range_95, result.range_998, result.trend
    assert [inner.low, inner.high, outer.low, outer.high] == gold["ranges"]
    assert [trend.estimate, trend.low, trend.high] == pytest.approx(gold["trend"], rel=1e-6)


def test_steiners_surgeons(public_data):
    table = pl.read_csv(public_data / "cardiac-surgery" / "cardiacsurgery.csv.gz").with_columns(
        risk=1 / (1 + (3.792759 - 0.079905 * pl.col("Parsonnet")).exp()),
        died=(pl.col("status") == 1) & (pl.col("time") <= 30),
    )
    result = review(table, date="date", unit="surgeon", start=731, limit=4.5)
    assert (result.n, result.observed, round(result.expected, 2)) == (3826, 253, 244.20)
    assert {unit.unit: unit.cusum.signals[0] for unit in result.units if unit.cusum.signals} == {
        "1": 368,
        "2": 203,
    }


def test_a_unit_is_monitored_as_if_it_were_alone(gold):
    table = pl.DataFrame(gold["operations"]).with_columns(team=pl.int_range(pl.len()) % 3)
    together, alone = review(table, unit="team"), review(table, where="team=1")
    assert together.units[1].cusum.limit == alone.cusum.limit != together.cusum.limit
    assert together.units[1].vlad.tolist() == alone.vlad.tolist()
    for parts in (together.units, together.periods):
        assert sum(part.observed for part in parts) == together.observed
        assert sum(part.expected for part in parts) == pytest.approx(together.expected)


def test_day_thirty_counts_whatever_the_time_of_the_operation(csv):
    deaths = ("2024-03-01", "2024-03-31", "2024-04-01")
    result = by_dates(csv("day,risk,death", *(f"2024-03-01 14:00,0.1,{day}" for day in deaths)), "2024-06-01")
    assert result.outcome.tolist() == [True, True, False]


def test_recent_deaths_wait_for_recent_survivors(csv):
    recent = ("2024-03-01,0.1,2024-03-05", "2024-03-01,0.1,")
    result = by_dates(csv("day,risk,death", "2024-02-09,0.2,", *recent), date(2024, 3, 10))
    assert (result.pending.n, result.pending.events, result.excluded) == (2, 1, 0)
    assert (result.n, result.observed, result.expected) == (1, 0, 0.2)
    assert result.cases().select("listed_for", "row", "outcome").rows() == [
        ("pending", 3, 1),
        ("pending", 4, None),
    ]
    with refused("cohort.no_rows", reasons={"pending: too recent to judge": 2}):
        by_dates(csv("day,risk,death", *recent), "2024-03-10")


def test_a_status_column_is_pending_too_once_the_end_of_follow_up_is_given(csv):
    table = csv("day,risk,died", "1,0.1,0", "60,0.1,1", *["60,0.1,"] * 3)
    result = review(table, follow_up_end=70)
    assert (result.n, result.observed, result.pending.n, result.pending.events) == (1, 0, 4, 1)


def test_follow_up_for_each_patient(csv):
    rows = (
        "0,.1,,30",
        "0,.1,,29",
        "0,.1,5,5",
        "0,.1,5,",
        "0,.1,5,20",
        "0,.1,40,",
        "90,.1,95,95",
        "90,.1,,100",
    )
    result = by_dates(csv("day,risk,death,seen", *rows), "seen")
    assert result.outcome.tolist() == [False, True, True, False]
    assert (result.pending.n, result.pending.events) == (3, 2)
    assert reasons(result) == {"followed up for less than 30 days": (1, 0)}


@pytest.mark.parametrize("deaths", [("20", ""), ("", "20"), ("20", "20")])
def test_a_date_of_death_on_any_row_counts_once(csv, deaths):
    table = csv("id,day,risk,death", f"a,0,.1,{deaths[0]}", f"a,10,.5,{deaths[1]}", "b,3,.2,")
    result = by_dates(table, 99, patient="id")
    assert (result.n, result.observed, result.expected) == (2, 1, pytest.approx(0.3))
    assert result.marks["reintervention"].marked.tolist() == [True, False]
    assert reasons(result) == {"a further operation in an episode": (1, 0)}


def test_an_episode_is_judged_thirty_days_after_its_first_operation(csv):
    table = csv("id,day,risk,death", "a,0,.1,", "a,25,.5,35", "b,0,.1,45", "b,25,.1,", "b,40,.1,")
    assert by_dates(table, 99, patient="id").outcome.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("records", "outcomes", "warning"),
    [
        (["0,1", "10,1"], [True], None),
        (["0,1", "10,0"], [True], None),
        (["0,", "10,0"], [False], None),
        (["0,0", "10,1"], [True], "follow_up.only_later_operation"),
        (["0,1", "100,1"], [False, True], "follow_up.death_repeated"),
        (["0,0", "25,1", "40,1"], [False, True], "follow_up.death_repeated"),
        (["0,1", "100,0"], [False], "monitor.rows_lost"),
    ],
)
def test_a_patient_dies_once(csv, records, outcomes, warning):
    result = review(csv("id,risk,day,died", *(f"a,.1,{record}" for record in records)), patient="id")
    assert result.outcome.tolist() == outcomes
    assert warning in codes(result.warnings) if warning else not result.warnings


def test_each_rows_status_can_be_trusted_and_other_events_can_recur(csv):
    table = csv("id,risk,day,died", "a,.1,0,0", "a,.1,25,1", "b,.1,0,1", "b,.1,99,1")
    assert review(table, patient="id", first_record=True).outcome.tolist() == [False, False, True]
    assert review(table, patient="id", event_name="infection").outcome.tolist() == [True, True, True]


def test_an_outcome_that_may_be_death_is_not_counted_twice_unasked(csv):
    twice = csv("id,risk,day,status", "a,.1,0,1", "a,.1,99,1", "b,.1,0,0")
    with refused("monitor.event_repeated", row=2):
        review(twice, outcome="status", patient="id")
    assert review(twice, outcome="status", patient="id", event_name="death").observed == 1
    assert review(twice, outcome="status", patient="id", event_name="readmission").observed == 2
    once = csv("id,risk,day,status", "a,.1,0,0", "a,.1,99,1", "b,.1,0,1", "b,.1,9,1")
    assert review(once, outcome="status", patient="id").observed == 2


def test_a_death_on_a_row_that_is_filtered_out_is_not_lost(csv):
    table = csv("id,day,risk,died,urgent", "a,0,.1,0,no", "a,4,.4,1,yes")
    result = review(table, patient="id", where="urgent=no")
    assert (result.n, result.observed, result.marks["reintervention"].n) == (1, 1, 1)


def test_neither_the_period_nor_a_missing_risk_lets_a_reoperation_start_an_episode(csv):
    table = csv(
        "id,day,risk,died",
        "a,5,.1,1",
        "a,12,.4,1",
        "b,11,,1",
        "b,15,.4,1",
        "c,20,.2,0",
        "d,20,.2,",
        "e,,.2,0",
    )
    result = review(table, patient="id", start=10)
    assert (result.n, result.observed) == (1, 0)
    assert reasons(result) == {
        "before day 10": (1, 1),
        "date missing": (1, 0),
        "a further operation in an episode": (2, 0),
        "outcome unknown": (1, 0),
        "risk missing": (1, 1),
    }
    assert "monitor.rows_lost" in codes(result.warnings)


def test_patients_numbered_by_each_hospital(csv):
    table = csv("id,site,day,risk,died", "1,A,0,.1,0", "1,B,3,.1,0", ",B,3,.1,0", ",B,4,.1,0")
    merged = review(table, patient="id", unit="site")
    assert merged.n == 3
    assert "episodes.unit_differs" in codes(merged.warnings)
    assert "episodes.no_patient" in codes(merged.warnings)
    assert review(table, patient=["site", "id"], unit="site").n == 4


def test_a_date_of_death_overrules_the_status(csv):
    table = csv("day,risk,died,death", "0,.1,0,9", "0,.1,1,50", "0,.1,1,", "0,.1,,9", "0,.1,,", "0,.1,0,")
    result = review(table, death_date="death", follow_up_end=99)
    assert result.outcome.tolist() == [True, False, True, True, False]
    assert "follow_up.status_overruled" in codes(result.warnings)


def test_impossible_dates_of_death_are_left_out(csv):
    table = csv("id,day,risk,death", "a,10,.1,5", "b,0,.1,9", "b,5,.1,90", "c,0,.1,")
    assert reasons(by_dates(table, 99, patient="id")) == {
        "a further operation in an episode": (1, 0),
        "the patient's dates of death disagree": (1, 1),
        "date of death before the operation": (1, 0),
    }
    with refused("deaths.before_operations"):
        by_dates(csv("day,risk,death", *["2024-01-05,.1,1900-01-01"] * 3), "2025-01-01")
    with refused("deaths.dates_and_day_numbers"):
        by_dates(csv("day,risk,death", "5,.1,45300"), 99)


@pytest.mark.parametrize("day", ["2024-01-05", "5"])
def test_a_column_with_no_date_of_death_is_no_deaths(csv, day):
    end = "2025-01-01" if "-" in day else "99"
    assert by_dates(csv("day,risk,death", f"{day},.1,", f"{day},.1,NULL"), end).outcome.tolist() == [
        False,
        False,
    ]


@pytest.mark.parametrize(
    "days",
    [
        ("2024-03-13", "2024-03-02"),
        ("13/03/2024", "02/03/2024"),
        ("03/13/2024", "03/02/2024"),
        ("45364", "45353.5"),
        ("20240313", "20240302"),
    ],
)
def test_dates_however_written(csv, days):
    result = review(csv("day,risk,died", *(f"{day},.1,0" for day in days)))
    assert (result.start, result.end) == (date(2024, 3, 2), date(2024, 3, 13))


def test_unclear_dates_are_refused(csv):
    table = csv("day,risk,died", "01/02/2024,.1,0")
    with refused("dates.ambiguous_order"):
        review(table)
    assert review(table, date_order="mdy", end="01/02/2024").start == date(2024, 1, 2)
    with refused("calendar.not_days"):
        review(csv("day,risk,died", "2021,.1,0", "2022,.1,0"))


def test_one_days_operations_keep_their_order_and_periods_follow_the_calendar(csv):
    table = csv("day,risk,died", "2024-04-01 15:00,.3,1", "2024-04-01 09:00,.2,0", "2024-03-31 10:00,.1,0")
    result = review(table, period="quarter", recent=1)
    assert result.vlad == pytest.approx([0.1, -0.6, -0.4])
    assert [(period.period, period.n) for period in result.periods] == [("2024 Q1", 1), ("2024 Q2", 2)]
    assert (result.recent.n, result.recent.observed) == (2, 1)


def test_a_row_with_no_unit_stays_in(csv):
    result = review(
        csv("day,risk,died,site", "1,.1,0,Leeds", "1,.1,0, LEEDS ", "1,.1,0,Leeds", "2,.1,1,"), unit="site"
    )
    assert [(unit.unit, unit.n, unit.observed) for unit in result.units] == [
        ("Leeds", 3, 0),
        ("(not recorded)", 1, 1),
    ]


def test_the_cases_behind_a_signal_start_where_the_chart_left_zero(csv):
    rows = (f"P{day},{day},.1,{died}" for day, died in enumerate([0, 0, 1, 0, 1, 1, 1, 0]))
    result = review(csv("id,day,risk,died", *rows), patient="id", limit=1.5)
    assert result.cusum.signals == (6,)
    cases = result.cases()
    assert cases.select("row", "patient").rows() == [(4, "P2"), (5, "P3"), (6, "P4"), (7, "P5")]
    assert cases["cusum"][-1] == pytest.approx(3 * np.log(2) - 4 * np.log(1.1))
    assert "P2" not in result.to_json()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"risk": None}, "monitor.one_source"),
        ({"model": "sort"}, "monitor.one_source"),
        ({"outcome": None}, "monitor.no_outcome"),
        ({"death_date": "day"}, "monitor.no_follow_up_end"),
        ({"follow_up_end": "soon"}, "monitor.unclear_follow_up_end"),
        ({"limit": 4, "run_length": 500}, "monitor.limit_and_run_length"),
        ({"limit": 0}, "option.out_of_range"),
        ({"run_length": float("nan")}, "option.out_of_range"),
        ({"horizon": 0}, "option.out_of_range"),
        ({"period": "week"}, "option.unknown_choice"),
        ({"start": "spring"}, "calendar.not_a_day"),
        ({"start": "2024-05-01", "end": "2024-04-01"}, "calendar.period_backwards"),
    ],
)
def test_bad_options_are_explained(csv, options, code):
    with refused(code):
        review(csv("day,risk,died", "2024-03-01,.1,0"), **options)


def test_an_empty_period_is_an_error(csv):
    with refused("cohort.no_rows", reasons={"before 1 Jan 2025": 1}):
        review(csv("day,risk,died", "2024-03-01,.1,0"), start="2025-01-01")


TRANSFERS = (
    "id,day,risk,died,year,site,kind",
    "a,60,.1,1,1,A,open",
    "a,425,.1,1,2,B,catheter",
    "b,362,.1,1,1,A,catheter",
    "b,368,.1,1,2,B,open",
    "c,100,.1,0,1,B,open",
    "d,400,.1,0,2,A,open",
)


@pytest.mark.parametrize("parts", [("year=1", "year=2"), ("Site=A", "site=B")])
def test_a_death_is_in_the_review_of_one_year_and_one_unit_alone(csv, parts):
    reviews = [review(csv(*TRANSFERS), patient="id", unit="site", where=part) for part in parts]
    assert [(each.n, each.observed) for each in reviews] == [(3, 1), (2, 1)]


def test_any_other_condition_says_which_rows_are_operations(csv):
    result = review(csv(*TRANSFERS), patient="id", where="kind=open")
    assert result.outcome.tolist() == [False, False, True, False]
    assert "episodes.follows_filtered_row" in codes(result.warnings)


@pytest.mark.parametrize("stand_in", ["9999999999", "999 999 9999", "0000000000"])
def test_patients_with_a_stand_in_number_are_not_one_patient(csv, stand_in):
    table = csv("id,day,risk,died", f"{stand_in},1,.1,1", f"{stand_in},5,.1,1", "99,5,.1,0", "99,6,.1,0")
    result = review(table, patient="id")
    assert (result.n, result.observed) == (3, 2)
    assert "episodes.no_patient" in codes(result.warnings)


def test_a_year_or_month_is_taken_in_whole(csv):
    table = csv(
        "day,risk,died", *(f"{day},.1,0" for day in ("2023-12-31", "2024-01-01", "2024-02-29", "2024-03-01"))
    )
    assert review(table, start=2024, end="2024-02").n == 2


def test_blank_units_join_those_that_are_written_as_not_recorded():
    table = pl.DataFrame(
        {
            "day": range(90),
            "risk": [0.1 + day / 1000 for day in range(90)],
            "died": [int(day % 10 == 0) for day in range(90)],
            "team": ["A", "(not recorded)", None] * 30,
        }
    )
    units = monitor(table, "died", date="day", risk="risk", unit="team").units
    assert {each.unit: (each.n, each.observed) for each in units} == {"(not recorded)": (60, 6), "A": (30, 3)}
