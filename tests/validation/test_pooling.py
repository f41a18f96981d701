"""`validate` by unit, and `pool`. The expected values are from gold/hospitals.R."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from checks import codes, refused

import periop
from periop.cli.app import run

FOLDER = Path(__file__).parents[1] / "gold"
GOLD = json.loads((FOLDER / "hospitals.json").read_text())
TABLE = pl.read_csv(FOLDER / "hospitals.csv").with_columns(icu="urgent")


def validate(table=TABLE, outcome="died", **options):
    return periop.validate(table, outcome, **({"cut_off": (), "risk": "risk"} | options))


@cache
def own(name):
    return validate(TABLE.filter(hospital=name))


def figures(result):
    return {name: (each["units"], each["pooled"]) for name, each in result.to_dict()["predictors"].items()}


def said(result, code):
    return next(each.fields for each in result.warnings if each.code == code)


def with_deaths(table, name, deaths):
    among = (pl.col("died").cum_sum().over("hospital") > deaths) & (pl.col("hospital") == name)
    return table.with_columns(died=pl.when(among).then(0).otherwise("died"))


def test_pooled_performance_agrees_with_proc_glm_and_metafor():
    result = validate(unit="hospital")
    pooled = result.to_dict()["predictors"]["risk"]["pooled"]
    for measure, gold in GOLD["validation"].items():
        assert {key: pooled[measure][key] for key in gold} == pytest.approx(gold, abs=1e-6)
    assert [pooled[measure]["units"] for measure in GOLD["validation"]] == [7, 8, 7]
    assert said(result, "pool.left_out")["units"] == said(result, "pool.no_events")["units"] == '"H"'
    frame = result.to_frame("pooled", library="polars")
    assert GOLD["validation"]["auroc"]["prediction_low"] == pytest.approx(
        frame["Prediction interval low"][0], abs=1e-6
    )


@pytest.mark.parametrize(
    "options", [{"marker": "age", "level": 0.9}, {"patient": "id", "duplicates": "keep"}]
)
def test_pooling_separate_results_equals_the_one_run(options):
    table = TABLE.with_columns(id=pl.int_range(pl.len()) // 2).filter(pl.col("hospital") > "D")
    parts = {name: validate(table.filter(hospital=name), **options) for name in "EFGH"}
    assert figures(periop.pool(parts)) == figures(validate(table, unit="hospital", **options))


def test_files_are_pooled_from_the_command_line_however_windows_wrote_them(tmp_path, capsys):
    TABLE.write_csv(table := tmp_path / "all.csv")
    for name, encoding in zip("ABC", ("utf-8", "utf-16", "utf-8-sig"), strict=True):
        assert (
            run(
                [
                    "validate",
                    str(table),
                    *f"--outcome died --risk risk --where hospital={name} --json".split(),
                ]
            )
            == 0
        )
        (tmp_path / f"{name}.json").write_text(capsys.readouterr().out, encoding, newline="\r\n")
    files = [str(tmp_path / f"{name}.json") for name in "ABC"]
    assert run(["pool", *files, "--json", "--report", str(tmp_path / "pooled.html")]) == 0
    found = json.loads(capsys.readouterr().out)["predictors"]["risk"]
    assert (found["units"], found["pooled"]) == figures(periop.pool({name: own(name) for name in "ABC"}))[
        "risk"
    ]
    assert "prediction interval" in (tmp_path / "pooled.html").read_text(encoding="utf-8")


def test_two_hospitals_have_no_prediction_interval_and_one_is_not_pooled():
    pooled = periop.pool(own("A"), own("B")).predictors["risk"].pooled.auroc
    assert pooled.low < pooled.estimate < pooled.high
    assert pooled.prediction_low is None
    with refused("pool.too_few"):
        periop.pool(own("A"))
    assert "pool.one_unit" in codes(validate(TABLE.filter(hospital="A"), unit="hospital").warnings)


def test_a_withheld_result_is_named_and_not_covered():
    small = validate(with_deaths(TABLE, "D", 3).filter(hospital="D"), min_cell=5)
    rest = {name: own(name) for name in "ABC"}
    result = periop.pool(rest | {"D": json.loads(small.to_json())})
    assert result.withheld == ("D",)
    assert said(result, "pool.withheld")["units"] == '"D"'
    assert figures(result) == figures(periop.pool(rest))
    assert small.table_names == []


def test_one_run_shows_a_small_unit_only_together_with_another():
    table = with_deaths(TABLE.filter(pl.col("hospital") < "F"), "D", 3)
    result = validate(table, unit="hospital", min_cell=5)
    units = result.predictors["risk"].units
    assert said(result, "pool.combined")["units"] == "B, D"
    assert min(each.events for each in units.values()) >= 5
    assert sum(each.events for each in units.values()) == table["died"].sum()


def test_a_condition_that_names_a_patient_is_not_shared():
    table = TABLE.with_columns(mrn=pl.format("P{}", pl.int_range(pl.len())))
    parts = [
        validate(table.filter(hospital=name), where=f"mrn!={mrn}", min_cell=5)
        for name, mrn in (("A", "P17"), ("B", "P431"))
    ]
    assert "P17" not in parts[0].to_json()
    assert periop.pool(parts).n == 420 + 260 - 2


def test_a_repeated_result_is_refused(tmp_path):
    again = validate(TABLE.filter(hospital="A").reverse(), level=0.9)
    whole = TABLE.filter(pl.col("hospital") < "D")
    (path := tmp_path / "D.json").write_text(validate(TABLE.head(3), min_cell=5).to_json())
    for extra in ([again], [validate(whole)], [validate(whole, unit="hospital")], [path, path]):
        with refused("pool.repeated"):
            periop.pool(own("A"), own("B"), own("C"), extra, as_given=True)


@pytest.mark.parametrize(
    ("code", "options", "columns"),
    [
        ("outcomes", {"outcome": "icu"}, {}),
        ("outcomes", {"event": 0}, {}),
        ("conditions", {"where": "age>=50"}, {}),
        ("conditions", {"where": "urgent=1"}, {}),
        ("assumptions", {"assume_normal": True}, {}),
        ("data", {}, {"synthetic": True}),
        ("models", {"risk": "other"}, {"other": pl.col("risk") / 2}),
    ],
)
def test_unlike_results_are_pooled_only_as_given(code, options, columns):
    other = validate(TABLE.filter(hospital="C").with_columns(**columns), **options)
    with refused(f"pool.different_{code}"):
        periop.pool(own("A"), own("B"), other)
    result = periop.pool(own("A"), own("B"), other, as_given=True)
    assert code == "models" or f"pool.different_{code}" in codes(result.warnings)
    assert result.synthetic == (code == "data")


def test_another_spelling_of_the_same_thing_is_pooled():
    table = TABLE.filter(hospital="B").select(
        Died=pl.col("died").replace_strict({0: "alive", 1: "dead"}), Risk=100 * pl.col("risk")
    )
    other = periop.validate(table, "Died", event="dead", risk_percent="Risk", level=0.8)
    found, expected = (periop.pool(own("A"), each).predictors["risk"] for each in (other, own("B")))
    assert found.pooled.auroc.high == pytest.approx(expected.pooled.auroc.high)
    slopes = (each.units["Result 2"].calibration_slope.high for each in (found, expected))
    assert next(slopes) == pytest.approx(next(slopes))


def test_other_models_fits_and_apparent_performance_are_refused():
    a, b = (TABLE.filter(hospital=name) for name in "AB")
    one, other = (periop.develop(each, "died", "age", name="local", validation="none") for each in (a, b))
    external = validate(TABLE.filter(hospital="C"), risk=(), model=one)
    with refused("pool.different_fits"):
        periop.pool(external, validate(a, risk=(), model=other), as_given=True)
    with refused("pool.different_models"):
        periop.pool(external, own("B"), as_given=True)
    with refused("pool.different_origins"):
        periop.pool(external, validate(a, risk=(), model=one))
    assert periop.pool(external, validate(b, risk=(), model={"renamed": one})).n == 510 + 260


def test_two_outcomes_of_one_model_are_not_pooled_under_one_name():
    result = periop.validate(periop.synthetic_cohort(150), "died", model={"m": "sort"}).to_dict()
    parts = [result, result | {"predictors": {"m": result["predictors"]["m"] | {"model_outcome": "icu"}}}]
    with refused("pool.different_outcomes"):
        periop.pool(parts)


@pytest.mark.parametrize(
    ("code", "damage"),
    [
        ("not_a_result", lambda text: text[:5000]),
        ("not_a_result", lambda text: ""),
        ("not_a_result", lambda text: "[1, 2]"),
        ("not_a_result", lambda text: "[" * 100_000),
        ("earlier_version", lambda text: text.replace('"where"', '"x"')),
        ("damaged", lambda text: text.replace('"n": 260', '"n": 2', 1)),
        ("damaged", lambda text: text.replace('"scale": "logit"', '"scale": "log"')),
        ("damaged", lambda text: text.replace('"standard_error": 0', '"standard_error": -0')),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, code, damage):
    (path := tmp_path / "B.json").write_text(damage(own("B").to_json()))
    with refused(f"pool.{code}"):
        periop.pool(own("A"), path)


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for name in "AB":
        (tmp_path / name).mkdir()
        (tmp_path / name / "result.json").write_text(own(name).to_json())
    result = periop.pool(sorted(tmp_path.glob("*/*.json")))
    assert list(result.predictors["risk"].units) == ["A/result.json", "B/result.json"]


def test_each_unit_is_pooled_over_imputations_before_the_units_are():
    model = periop.develop(TABLE.head(900), "died", ["age", "urgent"], validation="none")
    patchy = TABLE.with_columns(age=pl.when(pl.int_range(pl.len()) % 5 > 0).then("age"))
    model = model.model.model_copy(update={"fills": {}})
    whole, result = (
        validate(table, risk=(), model=model, unit="hospital", **options)
        for table, options in ((TABLE, {}), (patchy, {"impute": 5}))
    )
    (before,), (after,) = whole.predictors.values(), result.predictors.values()
    assert [each.n for each in after.units.values()] == [each.n for each in before.units.values()]
    assert after.pooled.auroc.estimate == pytest.approx(before.pooled.auroc.estimate, abs=0.03)
    assert np.isfinite(after.pooled.observed_expected.prediction_high)
    assert result.imputation.datasets == 5


def test_a_hospital_that_loses_every_patient_is_named():
    table = TABLE.with_columns(risk=pl.when(pl.col("hospital") != "B").then("risk"))
    result = validate(table, unit="hospital", where="hospital!=C")
    assert said(result, "pool.units_lost")["units"] == '"B"'


def test_conditions_that_choose_a_hospital_must_not_overlap():
    a, b, both = (validate(where=f"hospital={name}") for name in ("A", "B", "A|C"))
    assert not {"pool.parts_of_one_table"} & set(codes(periop.pool(a, b).warnings))
    assert periop.pool(validate(TABLE.head(500), where="hospital=A"), own("B")).n == 420 + 260
    for overlapping in (both, validate()):
        with refused("pool.different_conditions"):
            periop.pool(a, b, overlapping)
    halves = periop.pool([validate(where=f"urgent={each}") for each in (0, 1)])
    assert said(halves, "pool.parts_of_one_table")["columns"] == "urgent"


def test_what_each_hospital_was_warned_of_reaches_the_pooled_result():
    model = periop.develop(TABLE, "died", "age", where="urgent=0", validation="none")
    parts = [validate(risk=(), model=model, where=f"hospital={name}", assume_normal=True) for name in "AB"]
    result = periop.pool(parts)
    assert said(result, "pool.partly_apparent")["units"] == '"Result 1", "Result 2"'
    assert all("normal" in each.assumed[-1] for each in result.results)
