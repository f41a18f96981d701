import json

import numpy as np
import polars as pl
import pytest
from checks import codes, refused

from periop import stats
from periop.cohort.load import load_cohort
from periop.cohort.predictions import Predictor
from periop.models.catalogue import load_model
from periop.models.model import Provenance
from periop.synthetic.cohort import synthetic_cohort
from periop.validation.job import validate


@pytest.fixture(scope="module")
def operations():
    return synthetic_cohort(6000)


def test_cares_gives_what_r_gives(public_data):
    folder = public_data / "cares"
    result = validate(
        folder / "cares.csv.gz",
        outcome="thirtydaymortality",
        model=["srs", "sort"],
        mapping=folder / "sort-map.toml",
    ).to_dict()
    assert (result["n"], result["events"]) == (85_966, 460)
    assert [(each["n"], each["events"]) for each in result["exclusions"] if "asa" in each["reason"]] == [
        (4819, 79)
    ]
    sort = result["predictors"]["sort"]
    assert list(sort["auroc"].values())[:3] == pytest.approx([0.895336, 0.879718, 0.910954], abs=5e-7)
    for name, value in {
        "observed_expected": 1.458030,
        "calibration_in_the_large": 0.392400,
        "calibration_slope": 1.141795,
    }.items():
        assert sort[name]["estimate"] == pytest.approx(value, abs=5e-7)
    assert sort["brier"]["estimate"] == pytest.approx(0.00508252, abs=5e-9)
    at_one_per_cent = next(each for each in sort["net_benefit"] if each["threshold"] == 0.01)
    assert at_one_per_cent["estimate"] == pytest.approx(0.00291095, abs=5e-9)
    assert result["predictors"]["srs"]["auroc"]["estimate"] == pytest.approx(0.888055, abs=5e-7)
    (comparison,) = result["comparisons"]
    assert (comparison["a"], comparison["b"]) == ("srs", "sort")
    assert comparison["auroc_difference"]["p"] == pytest.approx(0.119022, abs=5e-7)
    assert comparison["nri"]["estimate"] == pytest.approx(0.055578, abs=5e-7)
    assert "more common among the patients who could not be scored" in result["warnings"][0]


def test_asah_markers(public_data):
    result = validate(
        public_data / "asah" / "aSAH.csv.gz", outcome="outcome", event="Poor", marker=["s100b", "wfns"]
    )
    assert [each.auroc.estimate for each in result.predictors.values()] == pytest.approx(
        [0.731369, 0.823679], abs=5e-7
    )
    test = result.comparisons[0].auroc_difference
    assert [test.z, test.p] == pytest.approx([2.208984, 0.027176], abs=5e-7)
    assert "marker" in result.comparisons[0].nri.note
    assert result.predictors["wfns"].net_benefit == ()


def test_predictors_are_compared_on_the_rows_that_all_can_score():
    table = pl.DataFrame(
        {
            "y": [1, 0, 1, 0, 1, 0, None, 1],
            "a": [0.4, 0.1, 0.3, 0.35, None, 0.2, 0.5, 0.9],
            "b": [3, 1, 2, 2, 5, None, 1, 1],
            "ward": ["x"] * 7 + ["z"],
        }
    )
    result = validate(table, outcome="y", risk="a", marker="b", where="ward=x")
    assert (result.rows, result.eligible, result.n, result.events) == (8, 7, 4, 2)
    assert [(each.n, each.events, each.filtered) for each in result.exclusions] == [
        (1, 1, True),
        (1, 0, False),
        (1, 1, False),
        (1, 0, False),
    ]
    assert [(each.coverage, each.auroc.estimate) for each in result.predictors.values()] == [
        (6, 0.75),
        (6, 0.875),
    ]
    assert result.lost_rate.estimate == 0.5


def test_per_cent_is_declared_and_never_guessed():
    table = pl.DataFrame({"y": [0, 0, 1], "p": [0.2, 0.5, 0.8]})
    assert validate(table, outcome="y", risk_percent="p").predictors["p"].expected == pytest.approx(0.015)
    with refused("risk.out_of_range"):
        validate(pl.DataFrame({"y": [0, 1], "p": [0.2, 12]}), outcome="y", risk="p")


def test_a_death_at_a_risk_of_zero_is_kept_and_pointed_out():
    result = validate(
        pl.DataFrame({"died": [0, 1, 0, 1], "p": [0.0, 0.0, 0.5, 1.0]}), outcome="died", risk="p"
    )
    found = result.predictors["p"]
    assert (result.n, found.brier.estimate, found.auroc.estimate) == (4, 0.3125, 0.625)
    assert "validate.certain_and_wrong" in codes(result.warnings)


def test_few_events_and_a_reversed_score_bring_warnings(operations):
    result = validate(operations.with_columns(fitness=-pl.col("true_risk")), outcome="died", marker="fitness")
    assert result.predictors["fitness"].auroc.estimate < 0.2
    assert codes(result.warnings) == ["validate.few_events", "validate.reversed"]


def test_judgement_is_taken_at_the_midpoints_of_its_bands():
    bands = ["<1%", "1-2.5%", "2.6-5%", "5.1-10%", "10.1-50%", ">50%"]
    result = validate(pl.DataFrame({"y": [0, 0, 0, 1, 0, 1], "team": bands}), outcome="y", judgement="team")
    groups = result.predictors["team"].hosmer_lemeshow.groups
    assert [group.mean_risk for group in groups] == pytest.approx(
        [0.005, 0.0175, 0.0375, 0.075, 0.3, 0.75], abs=0.001
    )


def test_subgroups_are_what_where_would_give(operations):
    breakdown = validate(operations, outcome="died", risk="true_risk", by="sex", level=0.99).subgroups["sex"]
    parts = {}
    for group in breakdown.groups:
        alone = validate(operations, outcome="died", risk="true_risk", where=f"sex={group.level}", level=0.99)
        assert (group.n, group.events) == (alone.n, alone.events)
        for measure in ("auroc", "observed_expected", "calibration_slope"):
            assert getattr(group.predictors["true_risk"], measure) == getattr(
                alone.predictors["true_risk"], measure
            )
        parts[group.level] = operations.filter(sex=group.level).select(pl.col("died").cast(bool), "true_risk")
    (other,) = (group for group in breakdown.groups if group.level != breakdown.reference)
    expected = stats.unpaired_delong_test(*parts[breakdown.reference], *parts[other.level], level=0.99)
    assert other.predictors["true_risk"].auroc_difference == expected


def test_patients_with_no_subgroup_form_one_of_their_own():
    table = pl.DataFrame({"y": [0, 1, 0, 1], "p": [0.1, 0.2, 0.3, 0.4], "site": ["a", "A ", None, "NA"]})
    groups = validate(table, outcome="y", risk="p", by="site").subgroups["site"].groups
    assert [(group.level.lower(), group.n) for group in groups] == [("a", 2), ("missing", 2)]


def test_cohort_table_and_missingness(operations):
    result = validate(
        operations, outcome="died", model="p-possum", marker="asa", describe="sex", assume_normal=True
    )
    variables = {each.name: each for each in result.cohort}
    analysed, lost = operations.drop_nulls("asa"), operations.filter(pl.col("asa").is_null())
    died = analysed.filter(pl.col("died").cast(bool))
    assert [(each.level, each.n, each.events, each.lost) for each in variables["sex"].levels] == [
        (sex, *(part.filter(sex=sex).height for part in (analysed, died, lost))) for sex in ("female", "male")
    ]
    assert variables["age"].centiles.events.p25 == died["age"].quantile(0.25, "linear")
    assert variables["urea"].missing == analysed["urea"].null_count() > 0
    assert (variables["asa"].missing, variables["asa"].missing_in_lost) == (0, lost.height)


def test_a_centile_among_ranges_is_not_made_up():
    table = pl.DataFrame({"y": [0, 1] * 10, "p": [0.1] * 20, "age": [*map(str, range(60, 72)), *[">89"] * 8]})
    ages = validate(table, outcome="y", risk="p", describe="age").cohort[0].centiles.everyone
    assert (ages.median, ages.p75) == (69.5, None)


def test_risk_groups_are_set_against_their_published_intervals():
    healthy = dict.fromkeys(["ventilated", "oxygen", "inotropes", "sepsis", "dnr", "emergent"], "no") | {
        "age": 3
    }
    sickest = healthy | dict.fromkeys(["ventilated", "inotropes", "emergent"], "yes")
    rows = [healthy | {"died": row < 2} for row in range(1000)] + [
        sickest | {"died": row < 4} for row in range(10)
    ]
    groups = (
        validate(pl.DataFrame(rows), outcome="died", model="paediatric-tree")
        .predictors["paediatric-tree"]
        .published_groups
    )
    assert [(each.n, each.events, each.position) for each in groups] == [
        (1000, 2, "above"),
        *[(0, 0, None)] * 3,
        (10, 4, "within"),
    ]
    assert (groups[0].published.low, groups[0].published.high) == (0.00062, 0.00088)


def fitted_to(table, where=()):
    """SORT under another name, with the fingerprints that fitting it to these rows would leave."""
    cohort = load_cohort(table, {}, outcome="died", predictors=[Predictor("model", "sort")], where=where)
    rows, whole = cohort.fingerprints(cohort.predictions[0].values)
    provenance = Provenance(
        method="test",
        patients=1,
        events=1,
        periop_version="0",
        rows_fingerprint=rows,
        table_fingerprint=whole,
    )
    return load_model("sort").model_copy(update={"name": "local", "provenance": provenance})


@pytest.mark.parametrize(
    ("fitted_where", "where", "apparent", "lost_df", "warning"),
    [
        ((), (), True, 2, "was fitted to these patients"),
        ((), "sex=male", True, 0, "was fitted to these patients"),
        ("sex=female", "sex=male", False, 0, "fitted to part of this table"),
    ],
)
def test_a_model_on_its_own_table_is_apparent(operations, fitted_where, where, apparent, lost_df, warning):
    result = validate(
        operations.reverse(), outcome="died", model=fitted_to(operations, fitted_where), where=where
    )
    found = result.predictors["local"]
    assert found.apparent == apparent
    assert found.hosmer_lemeshow.df == len(found.hosmer_lemeshow.groups) - lost_df
    assert any(warning in each for each in result.warnings)


def test_a_model_on_another_table_is_external(operations):
    result = validate(synthetic_cohort(3000, seed=1), outcome="died", model=fitted_to(operations))
    assert not result.predictors["local"].apparent
    assert not any("fitted" in each for each in result.warnings)


@pytest.mark.parametrize("min_cell", [1, 5])
def test_row_order_and_kind_of_frame_make_no_difference(operations, min_cell):
    def numbers(table):
        result = validate(
            table, outcome="died", model=["sort", "srs"], marker="asa", by="hospital", min_cell=min_cell
        )
        return json.loads(result.to_json(), parse_float=lambda text: float(f"{float(text):.9g}"))

    assert numbers(operations) == numbers(operations.sample(fraction=1, shuffle=True, seed=1).to_pandas())


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"risk": ()}, "validate.no_predictor"),
        ({"risk": [f"p{number}" for number in range(21)]}, "validate.too_many_predictors"),
        ({"threshold": 5}, "stats.threshold"),
        ({"threshold": np.nan}, "stats.threshold"),
        ({"threshold": []}, "validate.thresholds"),
        ({"level": 99}, "stats.level"),
        ({"specificity": 90}, "stats.specificity"),
        ({"cut_off": "best"}, "option.unknown_choice"),
        ({"groups": 1}, "option.out_of_range"),
        ({"groups": 2.5}, "option.out_of_range"),
        ({"seed": -1}, "option.out_of_range"),
        ({"smoother": None}, "option.unknown_choice"),
        ({"min_cell": 0}, "validate.min_cell"),
        ({"by": "patient_id"}, "validate.too_many_subgroups"),
        ({"cuts": {"age": [65]}}, "validate.not_a_subgroup"),
        ({"by": "age", "cuts": {"age": [np.nan]}}, "validate.cuts"),
    ],
)
def test_bad_settings_are_refused(operations, arguments, code):
    with refused(code):
        validate(operations, **{"outcome": "died", "risk": "true_risk", **arguments})
