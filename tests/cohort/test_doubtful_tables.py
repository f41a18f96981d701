"""Ordinary tables that resemble damaged ones, and damaged ones that resemble ordinary ones."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from checks import refused

import periop
from periop.cohort.load import load_cohort
from periop.reports.builders import document_of

ROWS = 200
ROW = pl.int_range(pl.len())
COUNTS = "unit,cases,deaths\nAsh,412,9\nBirch,305,6\nCedar,523,14\nDale,277,3\n"


@pytest.fixture
def audit():
    generator = np.random.default_rng(0)
    risk = generator.uniform(0.02, 0.4, ROWS).round(3)
    return pl.DataFrame(
        {
            "id": [f"P{1000 + row}" for row in range(ROWS)],
            "date": [date(2023, 1, 1) + timedelta(3 * row) for row in range(ROWS)],
            "age": generator.integers(20, 90, ROWS),
            "risk": risk,
            "died": (generator.random(ROWS) < risk).astype(int),
        }
    )


def review(table, outcome="died", **options):
    return periop.monitor(table, outcome, date="date", risk="risk", limit=4, **options)


def fit(table):
    return periop.develop(table, "died", predictors=["age"], validation="none")


def plot(tmp_path, text, **options):
    (path := tmp_path / "counts.csv").write_text(text)
    return periop.funnel(path, unit="unit", cases="cases", deaths="deaths", **options)


@pytest.mark.parametrize("rows", [80, 200, 800])
def test_a_table_made_of_cycles_is_no_pasted_export(rows):
    made_up = pl.DataFrame({"row": range(rows)}).select(
        age=40 + ROW % 40, asa=1 + ROW % 4, died=ROW % 10 == 0
    )
    assert load_cohort(made_up, {}, outcome="died").included.all()


def test_one_column_in_a_cycle_does_not_hide_a_pasted_export(audit):
    part = audit[:60].select("age", "risk", "died", theatre=ROW % 3)
    with refused("cohort.duplicate_rows", rows=60):
        load_cohort(pl.concat([part, part]), {}, outcome="died")


def test_a_table_written_out_from_round_counts_is_not_doubled():
    rows = [(unit, asa, row < 2 * asa) for unit in "ABCD" for asa in (1, 2, 3, 4) for row in range(50)]
    table = pl.DataFrame(rows, schema=["unit", "asa", "died"], orient="row")
    assert load_cohort(table, {}, outcome="died").included.all()


def test_a_join_is_found_however_many_rows_it_makes(audit):
    joined = audit.join(pl.DataFrame({"diagnosis": list("ABCDEFGHI")}), how="cross")
    with refused("cohort.duplicate_rows", rows=8 * ROWS):
        review(joined)
    assert review(joined, duplicates="drop").n == ROWS


def test_an_overlap_is_found_in_another_order_and_letter_case(audit):
    table = audit.with_columns(died=pl.col("died").replace_strict({0: "no", 1: "yes"}))
    with refused("cohort.duplicate_rows", rows=50):
        review(pl.concat([table, table[150:].reverse().with_columns(pl.col("died").str.to_uppercase())]))


def test_stacked_imputations_may_repeat_identifiers_and_dates(audit):
    table = pl.concat(audit.with_columns(dataset=number) for number in (1, 2, 3))
    assert periop.validate(table, "died", risk="risk", imputation="dataset", cut_off=()).n == ROWS


def test_an_updated_export_never_loses_its_outcomes(audit):
    earlier = audit[:150].with_columns(died=pl.when(ROW < 100).then("died"))
    both = pl.concat([earlier, audit[100:]])
    with refused("cohort.duplicate_rows", rows=50):
        review(both, patient="id")
    with refused("cohort.repeats_disagree", row=151, original=101):
        review(both, duplicates="drop")


def test_one_updated_row_is_part_of_an_overlap(audit):
    earlier = audit[:150].with_columns(died=pl.when(ROW != 120).then("died"))
    with refused("cohort.repeats_disagree", row=171, original=121):
        review(pl.concat([earlier, audit[100:]]), duplicates="drop")


@pytest.mark.filterwarnings("ignore:Too few events")
def test_an_age_of_0_is_a_code_only_among_adults(audit):
    with refused("columns.missing_code", codes=["0"]):
        fit(audit.with_columns(pl.col("age") * (ROW % 20 > 0)))
    assert fit(audit.with_columns(age=ROW % 17)).n == ROWS


def test_a_risk_of_0_is_a_code_if_its_patients_die_like_the_others(audit):
    table = audit.with_columns(pl.col("risk") * (ROW % 4 != 1))
    with refused("risk.zero_as_unknown", rows=50):
        review(table)
    assert review(table, mapping={"risk": {"missing": [0]}}).n == 150
    assert review(table, mapping={"risk": {"values": {"0": "0"}}}).n == ROWS


def test_a_death_in_the_future_is_no_survival(audit):
    deaths = [day if died else None for day, died in audit["date", "died"].rows()]
    deaths[audit["died"].arg_max()] = date.today() + timedelta(400)
    result = review(
        audit.with_columns(dod=pl.Series(deaths)), None, death_date="dod", follow_up_end="2025-01-01"
    )
    assert (result.n, result.observed) == (ROWS - 1, audit["died"].sum() - 1)


def test_one_style_of_date_does_not_settle_another(audit):
    day = pl.col("date").dt
    styled = pl.when(day.day() > 12).then(day.strftime("%d/%m/%Y")).otherwise(day.strftime("%m-%d-%y"))
    with refused("dates.ambiguous_order"):
        review(audit.with_columns(date=styled))


@pytest.mark.parametrize("statistic", ["mean", "count"])
def test_an_unlabelled_statistic_is_in_doubt(audit, tmp_path, statistic):
    figure = getattr(audit["age"], statistic)()
    (path := tmp_path / "audit.csv").write_text(f"{audit.write_csv()},,{figure:.1f},,\n")
    with refused("layout.row_in_doubt", row=ROWS + 2):
        review(path)


def test_an_of_which_row_is_not_a_unit(tmp_path):
    result = plot(tmp_path, COUNTS + "  of which emergency,88,2\nTotal,1517,32\n")
    assert (len(result.units), result.n, result.observed) == (4, 1517, 32)


def test_stacked_tables_are_added_up_only_on_request(tmp_path):
    text = COUNTS + "\nunit,cases,deaths\nAsh,101,4\nBirch,77,2\n"
    with refused("funnel.stacked_tables"):
        plot(tmp_path, text)
    assert plot(tmp_path, text, as_given=True).observed == 38


def test_survivors_and_ratios_are_refused_under_any_heading(tmp_path):
    with refused("funnel.survivors_as_deaths"):
        plot(tmp_path, "unit,cases,deaths\nAsh,412,403\nBirch,305,299\n")
    with refused("funnel.survivors_as_expected"):
        plot(
            tmp_path, "unit,cases,deaths,e\nAsh,412,9,412\nBirch,305,6,305\nCedar,523,14,523\n", expected="e"
        )
    with refused("funnel.result_as_expected"):
        plot(tmp_path, "unit,cases,deaths,e\nAsh,412,9,98\nBirch,305,6,91\nCedar,523,14,120\n", expected="e")


@pytest.mark.parametrize("count", ["9¹", "10²", "9①"])
def test_a_footnotes_mark_is_not_a_digit(tmp_path, count):
    with refused("columns.unusable_value"):
        plot(tmp_path, f"unit,cases,deaths\nAsh,412,9\nBirch,305,6\nCedar,523,{count}\n")


def test_an_invisible_character_does_not_make_another_hospital(tmp_path):
    found = plot(
        tmp_path, "unit,year,cases,deaths\nAsh,2023,412,9\nAsh\u200b,2024,305,6\nCedar,2024,523,14\n"
    )
    assert {unit.unit: unit.observed for unit in found.units} == {"Ash": 15, "Cedar": 14}


def test_per_cent_mixed_with_probabilities_is_refused():
    row = np.arange(400)
    table = pl.DataFrame(
        {"id": row, "died": row % 9 == 0, "risk": (8 + row % 7) / np.where(row < 200, 1, 100)}
    )
    with refused("risk.mixed_scales"):
        periop.validate(table, "died", risk_percent="risk")
    assert periop.validate(table, "died", risk_percent="risk", mapping={"risk": {"unit": "%"}}).n == 400


@pytest.mark.parametrize("deaths", [{"outcome": "died"}, {"death_date": "dod"}])
def test_monitor_refuses_per_cent_mixed_with_probabilities(audit, deaths):
    mixed = audit.with_columns(
        risk=pl.col("risk") * (1 + ROW % 2 * 99), dod=pl.when(pl.col("died") == 1).then("date")
    )
    with refused("risk.mixed_scales"):
        periop.monitor(mixed, date="date", risk_percent="risk", limit=4, follow_up_end="2024-12-31", **deaths)


def test_a_share_that_lost_its_per_cent_format_is_refused(audit):
    def admitted(bare, **options):
        table = audit.head(4).with_columns(risk=pl.Series(["4%", "6%", "3%", bare]))
        found = periop.plan(table, date="date", risk_percent="risk", threshold=0.05, **options)
        return found.thresholds[0].admissions

    with refused("columns.shares_among_percent"):
        admitted("0.07")
    assert [admitted("7"), admitted("0.7"), admitted("0.07", mapping={"risk": {"unit": "%"}})] == [2, 1, 1]
    units = pl.DataFrame(
        {"unit": ["A", "B"], "cases": [400, 300], "deaths": [9, 6], "rate": ["2.1%", "0.02"]}
    )
    with refused("columns.shares_among_percent"):
        periop.funnel(units, unit="unit", cases="cases", deaths="deaths", expected_percent="rate")


def test_a_table_saved_by_numpy_is_read(audit, tmp_path):
    columns = np.column_stack([np.arange(ROWS), 3 * np.arange(ROWS), audit["risk"], audit["died"]])
    np.savetxt(path := tmp_path / "t.csv", columns, delimiter=",", header="id,date,risk,died")
    found = review(path, patient="id")
    assert (found.n, found.observed) == (ROWS, audit["died"].sum())
    assert found.expected == pytest.approx(audit["risk"].sum())


def test_a_join_is_found_without_dates(audit):
    joined = audit.drop("date").join(pl.DataFrame({"drug": list("ABC")}), how="cross").filter(ROW % 5 > 0)
    with refused("cohort.duplicate_rows", rows=len(joined) - ROWS):
        fit(joined)
    assert periop.validate(joined, "died", risk="risk", duplicates="drop").n == ROWS


def test_a_hospitals_identifier_is_no_join(audit):
    table = audit.select(hospital_id=ROW % 25, hospital=(ROW % 25).cast(pl.String) + "x", died=ROW % 67 == 0)
    assert periop.funnel(table, unit="hospital", outcome="died").n == ROWS


@pytest.mark.parametrize("end", [0, 1])
def test_a_certain_risk_that_stands_apart_is_a_code_though_nobody_died(audit, end):
    table = audit.with_columns(risk=pl.when(ROW % 40 == 1, died=0).then(end).otherwise("risk"))
    with refused("risk.zero_as_unknown", value=str(end)):
        review(table)
    with refused("risk.zero_as_unknown"):
        periop.plan(table, date="date", risk="risk")


@pytest.mark.parametrize("digits", [1, 2, 3])
def test_risks_that_were_rounded_to_0_are_predictions(digits):
    generator = np.random.default_rng(digits)
    risk = 1 / (1 + np.exp(generator.normal(4, 2, 3000)))
    table = pl.DataFrame({"risk": risk.round(digits), "died": generator.random(3000) < 2 * risk})
    assert review(table.with_columns(date=ROW // 10)).n == 3000


@pytest.mark.parametrize("part", [ROW > 40, ROW.is_between(60, 120), pl.col("unit") == "B"])
def test_survivors_left_blank_in_part_of_a_table(audit, part):
    audit = audit.with_columns(unit=pl.Series(list("ABCD") * 50))
    table = audit.with_columns(pl.when(~part | (pl.col("died") == 1)).then("died"))
    with refused("outcome.events_alone"):
        review(table, unit="unit")
    with refused("outcome.events_alone"):
        periop.funnel(table, unit="unit", outcome="died")
    assert review(table, mapping={"died": {"values": {"": "no"}}}).n == ROWS


@pytest.mark.parametrize("blank", [ROW > 120, ROW % 3 > 0])
@pytest.mark.parametrize("order", ["date", "died"])
def test_outcomes_that_are_simply_unknown_are_left_out(audit, blank, order):
    table = audit.with_columns(pl.when(~blank).then("died")).sort(order, nulls_last=True)
    assert review(table).n == table["died"].count()


def test_a_units_months_may_have_the_same_counts(tmp_path):
    rows = [(unit, 90 + month * 7 % 11 + 20 * at, 2) for at, unit in enumerate("ABC") for month in range(12)]
    text = "unit,cases,deaths\n" + "".join("{},{},{}\n".format(*row) for row in rows)
    with refused("funnel.rows_may_overlap"):
        plot(tmp_path, text)
    assert plot(tmp_path, text, as_given=True).observed == 72


def over(periods, heading="period"):
    rows = (
        f"{unit},{period},{300 + 37 * at + 11 * place},{5 + at + place}\n"
        for at, unit in enumerate(("Ash", "Birch", "Cedar"))
        for place, period in enumerate(periods)
    )
    return f"unit,{heading},cases,deaths\n" + "".join(rows)


@pytest.mark.parametrize(
    "text",
    [
        over(["2019-2021", "2020-2022"]),
        over(["2018/19-2020/21", "2020/21-2022/23"]),
        over(["Apr 2021 - Mar 2022", "Oct 2021 to Sep 2022"]),
        over(["2023", "2023 Q4"]),
        over(["12 months to March 2023", "12 months to June 2023"]),
        over(["Q3", "YTD"]),
        over(["30-day mortality", "90-day mortality"], "Measure"),
        over(["07/01/2019,06/30/2022", "07/01/2020,06/30/2023"], "Start Date,End Date"),
    ],
)
def test_periods_that_overlap_are_not_added_up(tmp_path, text):
    with refused("funnel.overlapping_rows"):
        plot(tmp_path, text)
    assert plot(tmp_path, text, as_given=True).observed == 39


@pytest.mark.parametrize(
    "text",
    [
        over(["2021-2022", "2022-2023"]),
        over(["2011/12", "2012/13"]),
        over(["2008-10", "2008-11"]),
        over(["2017-19", "2020-22"]),
        over(["Year ending March 2023", "Year ending March 2024"]),
        over(["2022-01-01,2023-01-01", "2023-01-01,2024-01-01"], "from,to"),
    ],
)
def test_periods_that_follow_one_another_are_added_up(tmp_path, text):
    assert plot(tmp_path, text).observed == 39


@pytest.mark.parametrize(
    "counts", [lambda size, at: (size, 3 + at), lambda size, at: (size * (at + 1), 3 * at)]
)
def test_rows_that_count_the_same_patients_are_not_added_up(tmp_path, counts):
    rows = (
        (unit, "wxyz"[at], *counts(size, at))
        for unit, size in (("A", 411), ("B", 305), ("C", 523))
        for at in range(4)
    )
    with refused("funnel.overlapping_rows"):
        plot(tmp_path, "unit,part,cases,deaths\n" + "".join("{},{},{},{}\n".format(*row) for row in rows))


def test_risks_of_the_opposite_outcome_are_refused(audit):
    flipped = audit.with_columns(died=1 - pl.col("died"))
    for table in (flipped, audit.with_columns(risk=1 - pl.col("risk"))):
        with refused("outcome.reversed"):
            review(table)
    assert review(flipped, event=0).observed == audit["died"].sum()


@pytest.mark.filterwarnings("ignore:Too few events")
def test_an_outcome_with_its_code_and_an_age_with_its_words(audit):
    died = pl.col("died").replace_strict({0: "1 - Alive", 1: "2 - Dead"})
    written = audit.with_columns(died, age=pl.format("{} y.o.", "age"))
    assert fit(written).to_dict()["coefficients"] == fit(audit).to_dict()["coefficients"]
    with refused("columns.unusable_value"):
        fit(audit.with_columns(age=pl.format("{}y 3m", "age")))


def test_stays_that_look_like_hours_need_their_unit(audit):
    with refused("plan.stay_not_in_days"):
        periop.plan(audit.with_columns(stay=20 + ROW % 70), date="date", risk="risk", stay="stay")


def test_a_reports_heading_shows_an_outcome_that_the_mapping_reverses(audit):
    mapping = {"died": {"values": {"0": "yes", "1": "no"}}}
    result = periop.validate(
        audit.with_columns(died=1 - pl.col("died")), "died", risk="risk", mapping=mapping
    )
    assert document_of(result).subtitle.endswith("(died = 0)")


@pytest.mark.parametrize("written", [0.027, 2.7])
def test_one_units_rate_among_expected_deaths(tmp_path, written):
    text = "unit,cases,deaths,e\nAsh,412,13,11\nBirch,1288,31,{}\nCedar,655,22,18\nDale,871,29,24\nElm,540,12,16\n"
    with refused("funnel.mixed_scales"):
        plot(tmp_path, text.format(written), expected="e")
    assert plot(tmp_path, text.format(9), expected="e").expected == 78


def test_a_units_revised_counts_are_not_another_unit(tmp_path):
    with refused("funnel.rows_may_overlap"):
        plot(tmp_path, COUNTS + "Birch (revised),307,7\n")


@pytest.mark.parametrize("hours", [[24, 48, 48, 96], [31, 50, 70, 77, 101, 118]])
def test_a_few_stays_in_hours(audit, hours):
    table = audit.with_columns(stay=pl.Series(np.r_[np.arange(ROWS - len(hours)) % 5 + 1, hours]))
    with refused("plan.stay_in_two_units"):
        periop.plan(table, date="date", risk="risk", stay="stay")
    assert (
        periop.plan(table, date="date", risk="risk", stay="stay", mapping={"stay": {"unit": "days"}}).n
        == ROWS
    )


@pytest.mark.parametrize("stand_in", [date(1900, 1, 1), date(9999, 12, 31)])
def test_a_databases_first_or_last_day_is_no_date(audit, stand_in):
    table = audit.with_columns(date=pl.when(ROW < 4).then(stand_in).otherwise("date"))
    with pytest.warns(periop.errors.PeriopWarning):
        assert periop.develop(table, "died", ["age"], date="date").n == ROWS - 4
    assert periop.validate(table, "died", risk="risk", where="date<=2030").n == ROWS - 4
