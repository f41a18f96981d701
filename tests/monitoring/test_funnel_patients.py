"""A funnel from patients' rows."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from checks import codes, refused

import periop

FOLDER = Path(__file__).parents[1] / "gold"
GOLD = json.loads((FOLDER / "hospitals.json").read_text())
TABLE = pl.read_csv(FOLDER / "hospitals.csv")
FIRST_DEATH = pl.int_range(pl.len()) == pl.col("died").arg_max()


def funnel(table=TABLE, **options):
    return periop.funnel(table, unit="hospital", outcome="died", **options)


def ratios(result):
    return [unit.shrunken_odds_ratio.estimate for unit in result.units]


@pytest.mark.parametrize(("name", "options"), [("offset", {"risk": "risk"}), ("crude", {})])
def test_shrunken_odds_ratios_are_those_of_lme4(name, options):
    result, gold = funnel(**options).to_dict(), GOLD[name]
    found = [[unit["shrunken_odds_ratio"][key] for unit in result["units"]] for key in ("estimate", "high")]
    modes = np.array(gold["modes"])
    assert np.log(found) == pytest.approx(
        np.array([modes, modes + 1.959964 * np.array(gold["mode_errors"])]), abs=1e-4
    )
    assert result["between_units"]["sd"] == pytest.approx(gold["sd"], abs=1e-4)


def test_rows_give_the_funnel_of_their_counts():
    counts = TABLE.group_by("hospital").agg(pl.len(), pl.sum("died", "risk"))
    summed = periop.funnel(counts, unit="hospital", cases="len", deaths="died", expected="risk")
    result = funnel(TABLE.with_columns(pl.col("risk") * 100), risk_percent="risk")
    for one, other in zip(result.units, summed.units, strict=True):
        assert (one.unit, one.n, one.observed, one.range_998) == (
            other.unit,
            other.n,
            other.observed,
            other.range_998,
        )
        assert one.expected == pytest.approx(other.expected)
    assert result.figure("caterpillar").axes[0].get_xscale() == "log"


def test_a_death_at_a_risk_of_zero_counts_as_at_a_tiny_risk():
    zero, tiny = (
        funnel(TABLE.with_columns(risk=pl.when(FIRST_DEATH).then(risk).otherwise("risk")), risk="risk")
        for risk in (0, 1e-7)
    )
    assert ratios(zero) == pytest.approx(ratios(tiny), rel=1e-4)


def test_a_death_that_is_left_out_is_counted_and_its_unit_named():
    result = funnel(TABLE.with_columns(risk=pl.when(~FIRST_DEATH).then("risk")), risk="risk")
    assert [(each.n, each.events) for each in result.exclusions] == [(1, 1)]
    assert result.warnings[0].fields["units"].startswith("A (1 of 420")


@pytest.mark.parametrize("table", [TABLE.filter(hospital="A"), TABLE.with_columns(died=0)])
def test_without_two_units_or_any_death_there_are_ranges_but_no_ratios(table):
    result = funnel(table, risk="risk")
    assert set(ratios(result)) == {None}
    assert "funnel.no_odds_ratios" in codes(result.warnings)
    assert result.figure_names == ["funnel"]


def test_a_patient_who_dies_twice_is_refused():
    table = TABLE.with_row_index("patient_id")
    table = pl.concat([table, table.filter(FIRST_DEATH).with_columns(pl.col("age") + 1)])
    with refused("monitor.counted_twice"):
        funnel(table, risk="risk")
    assert funnel(table, risk="risk", as_given=True).observed == TABLE["died"].sum() + 1


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("no_counts", {"cases": "n"}),
        ("other_layout", {"outcome": "died", "expected": "risk"}),
        ("other_layout", {"cases": "n", "deaths": "died", "model": "sort"}),
        ("two_standards", {"outcome": "died", "risk": "risk", "target": 0.1}),
    ],
)
def test_options_for_counts_and_for_patients_do_not_mix(code, options):
    with refused(f"funnel.{code}"):
        periop.funnel("unread.csv", unit="hospital", **options)
