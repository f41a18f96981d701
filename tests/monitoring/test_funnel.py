import numpy as np
import polars as pl
import pytest
import xlsxwriter
from checks import codes, refused

from periop.errors import TableError
from periop.monitoring.funnel.job import funnel

HEADER = "unit,cases,deaths"
UNITS = ("Ash,101,3", "Birch,207,5", "Cedar,153,9", "Elm,311,6")


def plot(table, **options):
    return funnel(table, **{"unit": "unit", "cases": "cases", "deaths": "deaths", **options})


def counts(result):
    return {unit.unit: (unit.n, unit.observed) for unit in result.units}


@pytest.mark.parametrize(("kind", "expected"), [("ratios", "expected"), ("rates", None)])
def test_limits_and_overdispersion_match_r(gold, kind, expected):
    table, wanted = pl.DataFrame(gold["units"]), gold[kind]
    result = plot(table, expected=expected)
    ranges = [[u.range_95.low, u.range_95.high, u.range_998.low, u.range_998.high] for u in result.units]
    assert ranges == wanted["ranges"]
    assert result.overdispersion.phi.estimate == pytest.approx(wanted["phi"])
    assert "funnel.overdispersed" in codes(result.warnings)
    for method in ("additive", "multiplicative"):
        adjusted = plot(table, expected=expected, overdispersion=method)
        highest = np.maximum(np.floor(wanted[method]), np.array(ranges)[:, 1])
        assert [unit.range_95.high for unit in adjusted.units] == highest.tolist()
    assert plot(table.reverse(), expected=expected).overdispersion == result.overdispersion


def test_only_bristol_is_above_the_outer_limit(public_data):
    table = public_data / "uk-child-heart-centres" / "child-heart-surgery-1991.csv"
    result = funnel(table, unit="Hospital", cases="Operations", deaths="Deaths")
    assert [unit.unit for unit in result.units if unit.position == "above_998"] == ["Bristol"]


def test_any_word_for_death_is_reported_as_death(csv):
    assert plot(csv(HEADER, *UNITS), event_name=" Deaths").event == "death"
    assert plot(csv(HEADER, *UNITS), event_name="readmission").event == "readmission"


def test_a_unit_with_no_deaths(csv):
    (unit,) = plot(csv(f"{HEADER},expected", "A,200,0,5"), expected="expected").units
    ratio = unit.observed_expected
    assert (ratio.estimate, ratio.low, round(ratio.high, 3), unit.position) == (0, 0, 0.738, "below_95")


@pytest.mark.parametrize(
    ("deaths", "position"),
    [(7, "below_998"), (8, "below_95"), (12, "within"), (29, "within"), (30, "above_95"), (35, "above_998")],
)
def test_positions_against_a_target(csv, deaths, position):
    # In R, qbinom(c(0.001, 0.025, 0.975, 0.999), 200, 0.1) is 8, 12, 29 and 34.
    assert plot(csv(HEADER, f"A,200,{deaths}"), target=0.1).units[0].position == position


def test_a_unit_spelt_two_ways(csv):
    rows = ("St Mary's,10,1", "St Mary's,11,1", "st. marys ,20,2", "Leicester,30,1", "Leicster,5,0")
    result = plot(csv(HEADER, *rows, "Ward A,7,0", "Ward B,7,0", "1.1,9,0", "11,9,0"), as_given=True)
    assert counts(result)["St Mary's"] == (41, 4)
    assert len(result.units) == 7
    (alike,) = (warning for warning in result.warnings if warning.code == "units.alike")
    assert alike.fields["names"] == '"Leicester" and "Leicster"'


@pytest.mark.parametrize("deaths", [0, 10])
def test_no_deaths_or_no_survivors(csv, deaths):
    result = plot(csv(HEADER, *(f"{name},10,{deaths}" for name in "ABCDEF")), overdispersion="additive")
    assert {unit.position for unit in result.units} == {"within"}


@pytest.mark.parametrize(
    ("row", "options", "code"),
    [
        ("B,10,11,1", {}, "funnel.above_cases"),
        ("B,10,-1,1", {}, "funnel.negative"),
        ("B,10,2.5,1", {}, "funnel.not_whole"),
        ("B,10,1,0", {"expected": "e"}, "funnel.none_expected"),
        ("B,10,1,1", {"expected": "e", "expected_percent": "e"}, "funnel.two_standards"),
        ("B,10,1,101", {"expected_percent": "e", "as_given": True}, "funnel.above_cases"),
        ("B,10,1,1", {"target": 0.1, "expected": "e"}, "funnel.two_standards"),
        ("B,10,1,1", {"overdispersion": True}, "option.unknown_choice"),
    ],
)
def test_bad_counts_and_options_are_explained(csv, row, options, code):
    with refused(code):
        plot(csv(f"{HEADER},e", "A,10,1,1", row), **options)


def test_a_mark_in_a_count_separates_thousands_unless_both_readings_are_whole(csv):
    assert plot(csv(HEADER, 'A,"6,579",5', 'B,"2,000",3', "C,90,1")).n == 8669
    assert plot(csv(HEADER, 'A,"2,000",3', "B,90,1")).n == 2090
    assert plot(csv("unit;cases;deaths", "A;6.579;5", "B;90;1")).n == 6669
    with refused("columns.two_readings"):
        plot(csv(HEADER, 'A,"6,000",5'))
    with refused("funnel.not_whole"):
        plot(csv(HEADER, "A,6579,2.345"))


SIZES, DEATHS, RATES = (200, 300, 400, 500, 600, 700), (4, 5, 9, 10, 11, 15), (1.9, 2.1, 2.0, 2.2, 1.8, 2.0)
EXPECTED = [size * rate / 100 for size, rate in zip(SIZES, RATES, strict=True)]


def state_report(heading, values):
    return pl.DataFrame({"unit": list("ABCDEF"), "cases": SIZES, "deaths": DEATHS, heading: values})


@pytest.mark.parametrize(
    ("heading", "values", "unit"),
    [
        ("Expected mortality rate (%)", RATES, None),
        ("e", RATES, None),
        ("e", [f"{rate}%" for rate in RATES], None),
        ("e", [rate / 100 for rate in RATES], "proportion"),
        ("Expected per 1,000", [rate * 10 for rate in RATES], "per 1,000"),
    ],
)
def test_an_expected_rate_is_refused_as_a_count_and_read_as_a_rate(heading, values, unit):
    table = state_report(heading, values)
    with refused("funnel.rate_as_expected"):
        plot(table, expected=heading)
    if unit:
        with refused("funnel.not_percent"):
            plot(table, expected_percent=heading)
    result = plot(table, expected_percent=heading, mapping={heading: {"unit": unit}} if unit else None)
    assert [each.expected for each in result.units] == pytest.approx(EXPECTED)
    assert (round(result.expected, 1), {each.position for each in result.units}) == (53.9, {"within"})


def test_the_units_sizes_tell_rates_from_counts_when_the_totals_agree():
    cases, rates = [20, 35, 60, 110, 180, 250], [10.0, 9.0, 11.0, 10.0, 9.5, 10.4]
    expected = [2.0, 3.15, 6.6, 11.0, 17.1, 26.0]
    table = pl.DataFrame(
        {"unit": list("ABCDEF"), "cases": cases, "deaths": [2, 4, 5, 12, 16, 28], "a": rates, "b": expected}
    )
    with refused("funnel.rate_as_expected", scale="%"):
        plot(table, expected="a")
    with refused("funnel.not_percent", scale="count"):
        plot(table, expected_percent="b")
    for given in ({"expected_percent": "a"}, {"expected": "b"}):
        assert [each.expected for each in plot(table, **given).units] == pytest.approx(expected)
    # Smaller units may really take sicker patients.
    assert plot(table.with_columns(deaths=pl.lit(10)), expected="a").expected == pytest.approx(59.9)


@pytest.mark.parametrize("heading", ["e", "Expected deaths"])
def test_expected_deaths_are_refused_as_a_rate(heading):
    with refused("funnel.not_percent", scale="count"):
        plot(state_report(heading, EXPECTED), expected_percent=heading)


def test_a_real_excess_is_not_taken_for_a_rate():
    quarter = [each / 4.5 for each in EXPECTED]
    assert plot(state_report("e", quarter), expected="e").observed_expected.estimate > 4
    assert plot(state_report("e", RATES), expected="e", as_given=True).expected == pytest.approx(12)


@pytest.mark.parametrize(
    ("heading", "option", "values", "code"),
    [
        ("Mortality (%)", "deaths", [2] * 6, "funnel.rate_as_count"),
        ("Deaths per 1000", "deaths", [20] * 6, "funnel.rate_as_count"),
        ("Survivors", "deaths", [size - 5 for size in SIZES], "funnel.survivors_as_deaths"),
        ("Risk-adjusted mortality rate", "expected_percent", RATES, "funnel.result_as_expected"),
        ("O/E ratio", "expected", [1.0] * 6, "funnel.result_as_expected"),
    ],
)
def test_a_column_of_results_is_not_taken_for_another(heading, option, values, code):
    with refused(code):
        plot(state_report(heading, values), **{option: heading})
    assert plot(state_report(heading, values), **{option: heading}, as_given=True).n == 2700


@pytest.mark.parametrize("cell", ["<5", "*", "", "#REF!"])
def test_a_suppressed_count_is_unknown(csv, cell):
    result = plot(csv(HEADER, *UNITS, f"Fir,41,{cell}"), target=0.03)
    assert (result.n, result.observed, result.excluded) == (772, 23, 1)
    assert "funnel.count_unknown" in codes(result.warnings)


def test_a_unit_is_not_judged_by_its_bad_years_alone(csv):
    # 9 deaths in 150 is above the 95% range for 2%, and 9 to 13 in 450 is not.
    table = csv(f"{HEADER},year", "A,150,9,1", "A,148,<5,2", "A,152,<5,3", "B,311,6,1")
    with refused("funnel.suppressed_counts_matter", unit="A", row=3):
        plot(table, target=0.02)
    assert plot(table, target=0.02, skip_unknown=True).units[0].position == "above_95"


def test_rows_with_no_name_never_vanish(csv):
    table = csv(f"{HEADER},year", "A,101,3,1", ",97,9,2", "B,207,5,1", "B,188,4,2", "unknown,31,2,1")
    with pytest.raises(TableError) as caught:
        plot(table)
    assert caught.value.fields["row"] == 3
    result = plot(table, skip_unknown=True)
    assert [(each.n, each.events) for each in result.exclusions] == [(2, 11)]


def test_counts_pasted_twice_are_refused(csv):
    table = csv(HEADER, *UNITS, "Narnia,772,23", *UNITS, "Narnia,772,23")
    with refused("cohort.duplicate_rows"):
        plot(table)
    assert plot(table, duplicates="drop").n == 772


@pytest.mark.parametrize("merged", [0, 2])
def test_a_merged_name_holds_for_its_rows_and_a_merged_count_is_refused(tmp_path, merged):
    rows = [HEADER.split(","), ["North", 101, 7], ["North", 109, 9], ["South", 104, 1], ["East", 108, 2]]
    with xlsxwriter.Workbook(tmp_path / "merged.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(1, merged, 2, merged, "")
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if (row, column) != (2, merged):
                    sheet.write(row, column, cell)
    if merged:
        with refused("workbook.merged_count", column="deaths"):
            plot(tmp_path / "merged.xlsx")
    else:
        assert counts(plot(tmp_path / "merged.xlsx", as_given=True))["North"] == (210, 16)


def test_a_table_with_no_cases_is_refused(csv):
    with refused("cohort.no_rows"):
        plot(csv(HEADER, "A,0,0", "B,0,0"))
