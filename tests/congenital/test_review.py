import json
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from checks import codes, refused
from scipy.stats import binomtest

from periop import congenital
from periop.congenital.records.weights import implausible_for_age
from periop.synthetic.congenital import CENTRES, TROUBLE_FROM

pytestmark = pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")

DATED = {"operation_date": 0, "discharge_date": None, "death_date": None}
END = "2024-01-01"


def children(*changes):
    """Each with an identifier and a weight of their own, unless a change says otherwise."""
    return [{"patient": f"p{n}", "weight_kg": 6 + n / 10, **change} for n, change in enumerate(changes)]


def reasons(result):
    return {each.reason: (each.n, each.events) for each in result.exclusions}


@pytest.fixture(scope="module")
def review(extract, tables):
    return congenital.monitor(extract, tables, limit=4.5)


def test_the_review_agrees_with_a_walk_through_each_childs_records(extract, review):
    histories = defaultdict(list)
    for row in extract.unique(maintain_order=True).iter_rows(named=True):
        histories[row["patient_id"]].append(row | {"day": row["3.01 Date of procedure"]})
    last = extract["3.01 Date of procedure"].max()
    episodes = deaths = catheters = 0
    for history in histories.values():
        busy_until = None
        for row in history:
            day, is_adult = row["day"], (row["day"] - row["date_of_birth"]).days >= 18 * 365.25
            if row["3.07 Type of procedure"] == "3. catheter" or row["2.03 Weight"] is None or is_adult:
                continue
            if (busy_until is None or (day - busy_until).days > 30) and (last - day).days >= 30:
                soon = [each for each in history if 0 <= (each["day"] - day).days <= 30]
                age = np.array((day - row["date_of_birth"]).days / 365.25)
                if not implausible_for_age(age, np.array(row["2.03 Weight"])):
                    episodes += 1
                    deaths += row["date_of_death"] is not None and (row["date_of_death"] - day).days <= 30
                    catheters += any(each["3.07 Type of procedure"] == "3. catheter" for each in soon)
            busy_until = max(filter(None, (busy_until, day, row["4.01 Date of discharge"])))
    assert (review.n, review.observed, review.marks["catheter reintervention"].n) == (
        episodes,
        deaths,
        catheters,
    )
    assert review.n + review.pending.n + sum(each.n for each in review.exclusions) == len(extract)


def test_the_planted_trouble_is_found(extract, tables):
    *_, troubled = congenital.monitor(extract, tables, start=TROUBLE_FROM, limit=4.5).units
    assert (troubled.unit, troubled.position) == (CENTRES[-1], "above_998")
    assert troubled.cusum.signals


def test_every_breakdown_accounts_for_every_episode(review):
    assert list(review.mortality) == ["diagnosis", "procedure", "age", "weight", "anatomy"]
    for levels in review.mortality.values():
        totals = [sum(getattr(each, name) for each in levels) for name in ("n", "deaths", "expected")]
        assert totals == pytest.approx([review.n, review.observed, review.expected])
        exact = binomtest(levels[0].deaths, levels[0].n).proportion_ci()
        assert (levels[0].rate.low, levels[0].rate.high) == pytest.approx(exact)


def test_a_condition_can_use_an_age_that_comes_from_dates(records, tables):
    given = records(*children({"birth_date": -364}, {"birth_date": -365}), **DATED).drop("age_years")
    assert congenital.monitor(given, tables, where="age>=1", follow_up_end=END).n == 1


def test_only_the_table_of_cases_names_patients(review):
    assert "C000" not in review.to_json()
    assert review.cases()["patient"].str.starts_with("C000").all()
    assert {"n", "observed", "expected", "vlad", "cusum", "units", "quality"} <= set(
        json.loads(review.to_json())
    )


def test_day_30_counts_and_a_death_counts_once(records, tables):
    given = records(
        *children({"death_date": 0}, {"death_date": 30}, {"death_date": 31}),
        {"patient": "twice", "weight_kg": 8.0},
        {"patient": "twice", "operation_date": 5, "procedures": "120103", "death_date": 6},
        {"patient": "late", "weight_kg": 9.0},
        {"patient": "late", "operation_date": 25, "procedures": "120103", "death_date": 40},
        **DATED,
    )
    result = congenital.monitor(given, tables, follow_up_end=END)
    assert (result.n, result.observed, result.deaths_after_later_operation) == (5, 3, 1)
    assert result.reinterventions == {"surgical": 2, "catheter": 0}


def test_a_recent_death_is_pending_with_the_recent_survivors(records, tables):
    given = records(*children({}, {"operation_date": 59, "death_date": 63}, {"operation_date": 59}), **DATED)
    result = congenital.monitor(given, tables)
    assert (result.n, result.observed, result.pending.n, result.pending.events) == (1, 0, 2, 1)
    assert result.warnings[0].code == "congenital.follow_up_end_assumed"
    assert congenital.monitor(given, tables, follow_up_end="2023-03-31").observed == 1


def test_a_child_followed_for_too_short_a_time_is_not_a_survivor(records, tables):
    given = records(*children({"follow_up_date": 300}, {"follow_up_date": 12}), **DATED)
    assert reasons(congenital.monitor(given, tables)) == {"followed up for less than 30 days": (1, 0)}


def test_a_death_in_hospital_needs_no_date_of_its_own(records, tables):
    changes = children({"discharge_status": "D. Died in hospital"}, {"discharge_status": "A. Alive"})
    result = congenital.monitor(records(*changes, **DATED | {"discharge_date": 9}), tables, follow_up_end=END)
    assert (result.n, result.observed) == (2, 1)


def test_an_unknown_status_is_excluded_unless_it_is_asked_to_be_alive(records, tables):
    statuses = ("A. Alive", "D. Dead", "9. Unknown", "", "dead", "A")
    given = records(*children(*({"30 day status": each} for each in statuses)), operation_date=0)
    result = congenital.monitor(given, tables)
    assert (result.n, result.observed, reasons(result)) == (4, 2, {"outcome unknown": (2, 0)})
    assert result.quality.overall.recorded["outcome"] == 4
    assert congenital.monitor(given, tables, unknown_alive=True).n == 6


def test_a_column_in_which_yes_may_mean_alive_is_not_guessed(records, tables):
    given = records(*children({"alive_30d": 1}, {"alive_30d": 1}, {"alive_30d": 0}), operation_date=0)
    with refused("outcome.yes_may_be_alive"):
        congenital.monitor(given, tables, columns={"status_30d": "alive_30d"})
    assert congenital.monitor(given, tables, columns={"status_30d": "alive_30d"}, event=0).observed == 1


def test_a_reoperation_never_passes_for_a_first_operation(records, tables):
    given = records(
        {"patient": "a", "centre": "X"},
        {"patient": "a", "centre": "Y", "operation_date": 9, "death_date": 10},
        {"patient": "b", "centre": "Y", "operation_date": 12},
        **DATED,
    )
    for choice in ({"start": "2023-01-05"}, {"where": "centre=Y"}):
        result = congenital.monitor(given, tables, follow_up_end=END, **choice)
        assert (result.n, result.observed) == (1, 0)


def test_a_death_in_a_record_that_cannot_be_scored_is_not_lost_quietly(records, tables):
    given = records(*children({}, {"procedure_type": "", "death_date": 3}), **DATED)
    result = congenital.monitor(given, tables, follow_up_end=END)
    assert reasons(result) == {"procedure type missing or not understood": (1, 1)}
    assert "monitor.rows_lost" in codes(result.warnings)


def test_a_pseudonymised_extract_gives_the_same_episodes_and_deaths(extract, tables):
    born = pl.col("date_of_birth")
    dates = {"Raop": "3.01 Date of procedure", "Raodis": "4.01 Date of discharge", "Raod": "date_of_death"}
    ages = {
        name: ((pl.col(column) - born).dt.total_days() / 365.25).round(6) for name, column in dates.items()
    }
    aged = extract.with_columns(**ages, dob_year=born.dt.year(), dob_month=born.dt.month())
    aged = aged.drop("date_of_birth", *dates.values())
    wanted = congenital.monitor(extract, tables, follow_up_end="2026-01-01", limit=4.5)
    by_month = congenital.monitor(aged, tables, follow_up_end="2026-01-01", limit=4.5)
    undated = congenital.monitor(aged.drop("dob_year"), tables, limit=4.5)
    for found in (by_month, undated):
        assert (found.n, found.observed, found.reinterventions) == (
            wanted.n,
            wanted.observed,
            wanted.reinterventions,
        )
        assert found.expected == pytest.approx(wanted.expected, rel=1e-5)
    assert abs((by_month.start - wanted.start).days) <= 16
    assert undated.warnings[0].code == "congenital.undated"
    with refused("congenital.needs_dates"):
        congenital.monitor(aged.drop("dob_year"), tables, start="2020-01-01")


def test_age_bands_and_anatomy(records, tables):
    changes = children(
        {"age_years": 30 / 365.25, "diagnoses": "900001"},
        {"age_years": 31 / 365.25, "procedures": "123111"},
        {"age_years": 364 / 365.25, "diagnoses": "900006;900016"},
        {"age_years": 365 / 365.25},
        {"diagnoses": "900026"},
        {"diagnoses": ""},
    )
    found = congenital.monitor(records(*changes, **DATED), tables, follow_up_end=END).mortality
    assert [each.n for each in found["age"]] == [1, 4, 1]
    assert [each.n for each in found["anatomy"]] == [1] * 6


def test_data_quality(records, tables):
    changes = children(
        {"centre": "X", "diagnoses": "900020;999999"},
        {"centre": "X", "diagnoses": "999999", "discharge_date": -4},
        {"centre": "Y", "weight_kg": None, "operation_date": 400},
        {"centre": "Y", "procedure_type": "3. catheter", "diagnoses": "888888"},
    )
    quality = congenital.monitor(records(*changes, changes[0], **DATED), tables).quality
    assert [(each.level, each.n, each.recorded["diagnosis"]) for each in quality.by_centre] == [
        ("X", 2, 1),
        ("Y", 1, 1),
    ]
    assert [(each.level, each.recorded["weight"]) for each in quality.by_year] == [("2023", 2), ("2024", 0)]
    assert [(each.code, each.n, each.first_row) for each in quality.unknown_codes] == [("999999", 2, 1)]
    assert [(each.row, each.earlier_row) for each in quality.exact_duplicates] == [(5, 1)]
    assert {each.problem: each.rows for each in quality.queries} == {
        "Weight missing or unusable": (3,),
        "No usable diagnosis": (2,),
        "Discharged before the operation": (2,),
    }


def test_deaths_cannot_be_counted_without_patients_and_30_day_outcomes(records, tables):
    with refused("congenital.no_follow_up"):
        congenital.monitor(records({}, operation_date=0, discharge_status="A. Alive"), tables)
