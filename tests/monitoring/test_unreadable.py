"""What `monitor` and `plan` make of cells that cannot be read: a refusal or an exclusion, never another answer."""

from datetime import date, datetime

import pytest
import xlsxwriter
from checks import codes, refused

from periop import funnel
from periop.monitoring.capacity.plan import plan
from periop.monitoring.job import monitor

WORDS = ("unknown", "NK", "#REF!", "?")


def review(table, **options):
    return monitor(table, **{"date": "day", "risk": "risk", "outcome": "died", **options})


def by_dates(table, **options):
    return review(table, **{"outcome": None, "death_date": "death", "follow_up_end": 400, **options})


def reasons(result):
    return {left.reason: left.n for left in result.exclusions}


def test_only_an_empty_date_of_death_is_alive(csv):
    rows = [
        f"2024-01-02,{risk},{int(cell not in ('', 'NULL'))},{cell}"
        for risk, cell in zip(
            (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7), ("2024-01-05", *WORDS, "", "NULL"), strict=True
        )
    ]
    table, end = csv("day,risk,died,death", *rows), "2024-12-31"
    result = by_dates(table, follow_up_end=end)
    assert (result.n, result.observed, reasons(result)) == (3, 1, {"date of death unknown or unreadable": 4})
    assert "monitor.rows_lost" in codes(result.warnings)
    with_status = by_dates(table, follow_up_end=end, outcome="died")
    assert (with_status.n, with_status.observed) == (7, 5)


def test_a_status_that_counts_later_deaths_settles_no_unknown_date(csv):
    result = by_dates(csv("day,risk,died,death", "0,.1,1,200", "1,.1,1,NK", "2,.1,0,"), outcome="died")
    assert (result.n, result.observed) == (2, 0)


def test_an_unknown_date_of_death_holds_for_the_patient_until_their_last_operation(csv):
    table = csv(
        "id,day,risk,death", "a,0,.1,", "a,100,.2,", "a,110,.3,unknown", "b,0,.4,NK", "b,5,.5,9", "c,0,.6,"
    )
    result = by_dates(table, patient="id")
    assert (result.expected, result.observed) == (pytest.approx(0.1 + 0.4 + 0.6), 1)


@pytest.mark.parametrize("word", WORDS)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a,{},.1,0,yes", "a,9,.5,1,yes"),
        ("a,0,.1,0,yes", "a,{},.5,1,yes"),
        ("a,0,.1,0,yes", "a,9,.5,{},yes"),
        ("a,0,{},0,yes", "a,9,.5,1,yes"),
        ("a,0,.1,0,{}", "a,9,.5,1,yes"),
    ],
)
def test_an_episode_with_an_unreadable_row_is_left_out_whole(csv, first, second, word):
    rows = (first.format(word), second.format(word), "b,3,.2,0,yes", "c,4,.3,0,no")
    result = review(csv("id,day,risk,died,done", *rows), patient="id", where="done=yes")
    assert (result.n, result.observed, result.expected, result.excluded) == (1, 0, 0.2, 3)


@pytest.mark.parametrize(
    ("cell", "excluded"),
    [("999 000 0018", "a further operation in an episode"), ("#REF!", "patient unknown or unreadable")],
)
def test_a_death_counts_once_however_the_patient_is_written(csv, cell, excluded):
    result = review(csv("id,day,risk,died", "9990000018,2,.3,1", f"{cell},5,.3,1"), patient="id")
    assert (result.observed, reasons(result)) == (1, {excluded: 1})


def test_an_unreadable_end_of_follow_up_makes_no_survivor(csv):
    result = by_dates(csv("day,risk,death,seen", "0,.1,,90", "0,.2,,#REF!"), follow_up_end="seen")
    assert (result.n, reasons(result)) == (1, {"followed up for less than 30 days": 1})


@pytest.mark.parametrize(("option", "code"), [("unit", "units.empty"), ("patient", "monitor.no_patients")])
def test_an_empty_column_is_refused(csv, option, code):
    with refused(code, column="blank"):
        review(csv("day,blank,risk,died", "1,,.1,0", "2,,.1,1"), **{option: "blank"})


def test_dates_of_death_that_were_not_exported_are_refused(csv):
    table = csv("day,risk,death", *(f"{day},.2," for day in range(50)))
    with refused("monitor.no_deaths_recorded", column="death"):
        by_dates(table)
    assert by_dates(table, as_given=True).observed == 0


def test_a_patient_who_dies_twice_is_refused_until_episodes_are_formed(csv):
    table = csv("Hospital Number,day,risk,died", "A 7,1,.1,1", "a7,4,.1,1", "NK,5,.1,1", "NK,6,.1,1")
    with refused("monitor.counted_twice", column="Hospital Number", events="1 death"):
        review(table)
    assert review(table, as_given=True).observed == 4


def test_hospitals_that_count_their_patients_from_1_are_refused(csv):
    table = csv("id,site,day,risk,died", *(f"{n},{site},{n},.1,0" for n in range(1, 13) for site in "AB"))
    with refused("monitor.patients_numbered_by_unit", shared=12):
        review(table, patient="id", unit="site")
    assert review(table, patient=["site", "id"], unit="site").n == 24


def test_outcomes_that_are_known_mainly_for_deaths_are_refused(csv):
    only_deaths = csv(
        "day,risk,died", *(f"{day},.05,{'' if day % 10 else int(day > 0)}" for day in range(90))
    )
    with refused("monitor.survivors_unknown"):
        review(only_deaths)
    assert review(only_deaths, as_given=True).observed == 8
    recent = csv(
        "day,risk,died", *(f"{day},.05,{0 if day < 80 else 1 if day == 99 else ''}" for day in range(100))
    )
    with refused("monitor.recent_outcomes_unknown"):
        review(recent)
    assert review(recent, follow_up_end=100).observed == 0


def test_rows_pasted_twice_are_no_reinterventions(csv):
    table = csv("id,day,risk,died", *["a,1,.1,0", "b,2,.2,1"] * 2)
    result = review(table, patient="id", duplicates="drop")
    assert (result.n, result.marks["reintervention"].n) == (2, 0)


def workbook(path, days, **options):
    with xlsxwriter.Workbook(path, options) as book:
        sheet, dated = book.add_worksheet(), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write_row(0, 0, ["day", "risk", "died"])
        for row, day in enumerate(days, start=1):
            sheet.write(row, 0, day, dated if isinstance(day, datetime) else None)
            sheet.write_row(row, 1, [0.1, 0])
    return path


def test_plain_days_of_a_1904_workbook(tmp_path):
    first = (date(2024, 3, 1) - date(1904, 1, 1)).days
    result = review(workbook(tmp_path / "mac.xlsx", range(first, first + 6), date_1904=True))
    assert (result.start, result.end) == (date(2024, 3, 1), date(2024, 3, 6))


def test_dates_that_a_spreadsheet_half_swapped_are_refused(tmp_path):
    days = [
        datetime(2024, 1, 4),
        datetime(2024, 5, 4),
        datetime(2024, 9, 4),
        "13/04/2024",
        "17/04/2024",
        "25/04/2024",
    ]
    with refused("dates.half_swapped"):
        review(workbook(tmp_path / "swapped.xlsx", days))


def beds(table, **options):
    return plan(table, date="day", risk="risk", threshold=0.05, stay="stay", **options)


@pytest.mark.parametrize("cell", [*WORDS, ">7"])
def test_an_unreadable_stay_is_not_the_mean_stay(csv, cell):
    table = csv("day,risk,stay", "0,.1,2", f"0,.2,{cell}", "1,.1,<1", f"2,.01,{cell}")
    with refused("plan.stay_unreadable", patients="1 patient"):
        beds(table)
    result = beds(table, skip_unknown=True)
    assert (result.thresholds[0].daily_beds.tolist(), result.excluded) == ([1, 2, 0], 1)


def test_an_unreadable_risk_is_undecided(csv):
    (found,) = beds(csv("day,risk,stay", "0,.1,2", "0,#REF!,2")).thresholds
    assert (found.admissions, found.undecided, found.beds_with_undecided) == (1, 1, 2)
    assert found.share.high == 1


def test_many_undated_admissions_are_refused(csv):
    table = csv("day,risk,stay", "0,.1,2", *(f"{word},.1,2" for word in WORDS))
    with refused("plan.many_undated"):
        beds(table)
    assert reasons(beds(table, skip_unknown=True)) == {"date missing": 4}


def test_counts_under_an_unreadable_name_are_refused(csv):
    table = csv("unit,cases,deaths", "Ash,400,9", "#N/A,515,24", "Elm,760,17", "Glen,432,12")
    columns = {"unit": "unit", "cases": "cases", "deaths": "deaths"}
    with refused("funnel.unit_blank"):
        funnel(table, **columns)
    assert reasons(funnel(table, **columns, skip_unknown=True)) == {"unit missing": 1}
