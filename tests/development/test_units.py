"""`develop` by unit. The expected values are from gold/hospitals.R."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from checks import codes, refused
from scipy.special import expit

import periop

FOLDER = Path(__file__).parents[1] / "gold"
GOLD = json.loads((FOLDER / "hospitals.json").read_text())
TABLE = pl.read_csv(FOLDER / "hospitals.csv")


def develop(table=TABLE, predictors=("age", "urgent"), **options):
    return periop.develop(table, "died", predictors, **({"unit": "hospital", "validation": "none"} | options))


def slopes(result):
    return [each.estimate for each in result.coefficients.values()][1:]


def test_leaving_out_each_hospital_agrees_with_glm_and_metafor():
    result = develop()
    pooled = result.to_dict()["pooled"]
    for measure, gold in GOLD["left_out"].items():
        assert {key: pooled[measure][key] for key in gold} == pytest.approx(gold, abs=1e-6)
    assert slopes(result) == pytest.approx(slopes(develop(unit=None)))
    assert "forest" in result.figure_names


def test_a_random_intercept_agrees_with_glmer_and_is_saved_for_the_average_unit():
    result, gold = develop(random_intercept=True, validation="bootstrap", resamples=10), GOLD["fitted"]
    found = result.coefficients.values()
    assert [each.estimate for each in found] == pytest.approx(gold["coefficients"], abs=1e-4)
    assert [each.standard_error for each in found] == pytest.approx(gold["errors"], rel=1e-3)
    assert np.log([each.estimate for each in result.shrunken_odds_ratios.values()]) == pytest.approx(
        gold["modes"], abs=1e-4
    )
    risk = result.model.predict(pl.DataFrame({"age": [70], "urgent": [1]}))
    assert risk == pytest.approx(expit(np.dot(gold["coefficients"], [1, 70, 1])), rel=1e-3)
    assert result.validation.fits == 10
    assert "caterpillar" in result.figure_names


@pytest.mark.parametrize("options", [{"penalty": "lasso"}, {"predictors": ["age", "rare"]}])
def test_shrunk_or_corrected_slopes_are_kept_beside_a_random_intercept(options):
    table = TABLE.filter(pl.col("hospital") < "D").with_columns(
        rare=(pl.col("age") < 35) & (pl.col("died") == 0)
    )
    result = develop(table, random_intercept=True, **options)
    assert slopes(result) == pytest.approx(slopes(develop(table, unit=None, **options)), rel=0.05)
    assert result.between_units.sd >= 0


@pytest.mark.parametrize(
    "options", [{"method": "tree", "depth": 2, "min_leaf": 50}, {"method": "gam"}, {"random_intercept": True}]
)
def test_a_units_own_outcomes_never_reach_its_risks(options):
    table = TABLE.filter(pl.col("hospital") < "C")
    flipped = table.with_columns(died=pl.when(hospital="A").then(pl.col("died").reverse()).otherwise("died"))
    one, other = (develop(each, **options).units for each in (table, flipped))
    assert one["A"].expected == pytest.approx(other["A"].expected)
    assert one["B"].expected != pytest.approx(other["B"].expected)


def test_a_row_with_no_unit_is_excluded_and_counted():
    result = develop(TABLE.with_columns(hospital=TABLE["hospital"].scatter([0, 1], [None, "#REF!"])))
    assert [(each.reason, each.n) for each in result.exclusions] == [("hospital missing", 2)]


def test_a_unit_that_has_every_death_cannot_be_left_out():
    result = develop(TABLE.filter(pl.col("hospital") > "F"))
    assert result.pooled is None
    assert "develop.unit_not_left_out" in codes(result.warnings)


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("develop.intercept_without_unit", {"unit": None, "random_intercept": True}),
        ("develop.unit_is_predictor", {"predictors": ["age", "Hospital"]}),
        ("develop.other_method", {"method": "tree", "random_intercept": True}),
        ("resampling.unit_count", {"where": "hospital=A"}),
    ],
)
def test_mistakes_are_refused(code, options):
    with refused(code):
        develop(**options)


def test_imputation_leaves_each_unit_near_its_complete_figures():
    patchy = TABLE.with_columns(urgent=pl.when(pl.int_range(pl.len()) % 10 > 0).then("urgent"))
    result, whole = (
        develop(patchy, impute=3, iterations=2, random_intercept=True),
        develop(random_intercept=True),
    )
    assert [(each.n, each.events) for each in result.units.values()] == [
        (each.n, each.events) for each in whole.units.values()
    ]
    assert result.pooled.auroc.estimate == pytest.approx(whole.pooled.auroc.estimate, abs=0.02)
    assert np.log([each.estimate for each in result.shrunken_odds_ratios.values()]) == pytest.approx(
        GOLD["fitted"]["modes"], abs=0.05
    )
