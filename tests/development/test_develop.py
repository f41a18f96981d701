"""The saved model, internal validation, and what is said about doubtful input."""

import inspect

import numpy as np
import polars as pl
import pytest
from checks import codes, refused, warned
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import periop
from periop import recalibrate
from periop.development.job import develop
from periop.errors import PeriopWarning
from periop.link import expit
from periop.scoring.score import score
from periop.validation.job import validate

ALL = ["weight", "lab", "ward", "surgeon", "code", "smoker", "asa"]
FEW = ["weight", "lab", "smoker"]
METHODS = [
    {
        "cuts": {"weight": [60, 90]},
        "interactions": [("weight", "smoker"), ("lab", "ward")],
        "pool": {"surgeon": 150, "code": 100},
    },
    {"method": "tree", "groups": 6, "depth": 5, "min_leaf": 30},
    {"method": "gam"},
    {"method": "gam", "shrink": False, "knots": 8},
]


def quick(table, predictors=ALL, **options):
    codes = {"code": "prefix"} if "code" in predictors else None
    return develop(table, "died", predictors, **{"validation": "none", "codes": codes, **options})


@pytest.mark.parametrize(("column", "options"), [("code", {}), ("surgeon", {"most_levels": 20})])
def test_a_logistic_model_pools_the_rare_levels_of_a_large_category(messy, column, options):
    unasked, asked = quick(messy, [column], **options), quick(messy, [column], pool={column: 100})
    assert unasked.model.outcomes == asked.model.outcomes


def test_the_bootstrap_of_a_gam_that_fits_noise_is_not_trusted():
    random = np.random.default_rng(0)
    noise = pl.DataFrame(
        {"id": np.arange(900), "op": random.integers(90, size=900), "died": random.random(900) < 0.3}
    )
    with refused("develop.optimism_remains"):
        develop(noise, "died", "op", categorical="op", method="gam", resamples=10)


@pytest.mark.parametrize(
    ("option", "column"), [("outcome", "died"), ("unit", "ward"), ("patient", "patient")]
)
def test_a_columns_values_in_place_of_its_name_are_refused(messy, option, column):
    with refused("option.values_for_name", field=option):
        develop(messy, **{"outcome": "died", "predictors": "weight", option: messy[column].to_numpy()})


def test_a_new_code_in_an_empty_group_is_an_average_one_and_not_the_reference():
    table = pl.DataFrame(
        {
            "code": np.repeat(["A1", "A2"], [300, 100]),
            "died": [*(np.arange(300) < 30), *(np.arange(100) < 50)],
        }
    ).with_row_index("id")
    model = quick(table, ["code"], pool={"code": 100}).model
    average = expit(0.75 * np.log(30 / 270) + 0.25 * np.log(50 / 50))
    found = model.predict(pl.DataFrame({"code": ["A1", "A2", "A9", "Z1"]}))
    assert list(found) == pytest.approx([0.1, 0.5, average, average])


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_the_saved_file_gives_the_fits_own_risks(messy, saved_risks, options):
    result = quick(messy, **options)
    assert saved_risks(result, messy) == pytest.approx(result.risk, rel=1e-9)
    assert result.apparent.auroc.estimate == pytest.approx(roc_auc_score(messy["died"], result.risk))


@pytest.mark.parametrize(
    "options", [{"resamples": 20}, *({**each, "folds": 2, "repeats": 1} for each in METHODS[:3])], ids=str
)
@pytest.mark.filterwarnings("ignore:Too few events")
def test_neither_the_order_of_rows_nor_the_workers_matter(messy, options):
    predictors = FEW if "resamples" in options else ALL
    common = {"validation": None, "patient": "patient", **options}
    first = quick(messy, predictors, workers=1, **common)
    second = quick(messy.sample(fraction=1, shuffle=True, seed=1), predictors, workers=3, **common)
    assert first.to_json() == second.to_json()
    assert first.model == second.model


def test_validate_knows_the_table_that_a_model_was_fitted_to(messy):
    model = quick(messy, FEW).model
    assert "apparent" in " ".join(validate(messy.reverse(), outcome="died", model=model).warnings).lower()


@pytest.mark.parametrize("options", [METHODS[0], METHODS[2]], ids=str)
def test_a_temporal_split_is_a_fit_to_the_past_scored_on_the_future(messy, options):
    result = quick(messy, validation=None, date="date", test_from="2023-01-01", **options)
    later = (messy["date"].dt.year() == 2023).to_numpy()
    assert np.isnan(result.held_out).tolist() == (~later).tolist()
    assert result.corrected.auroc.estimate == pytest.approx(
        roc_auc_score(messy["died"].filter(later), result.held_out[later])
    )
    flipped = messy.with_columns(died=pl.col("died") ^ pl.Series(later))
    again = quick(flipped, validation=None, date="date", test_from="2023-01-01", **options)
    assert again.held_out[later] == pytest.approx(result.held_out[later], abs=0.08)


def test_held_out_risks_come_from_the_other_rows_alone(messy):
    result = quick(messy, FEW, validation="split", patient="patient", stratify=["date", "ward"])
    tested = pl.Series(~np.isnan(result.held_out))
    assert tested.mean() == pytest.approx(0.3, abs=0.02)
    assert not set(messy["patient"].filter(tested)) & set(messy["patient"].filter(~tested))
    by_hand = score(messy.filter(tested), quick(messy.filter(~tested), FEW).model)["local_logistic_risk"]
    assert result.held_out[tested] == pytest.approx(by_hand.to_numpy())


def test_repeated_rows_of_a_patient_do_not_hide_overfitting(messy):
    once = messy.head(1000).with_row_index("id")
    optimism = [
        result.apparent.auroc.estimate - result.corrected.auroc.estimate
        for table, patient in ((once, None), (pl.concat([once] * 4), "id"), (pl.concat([once] * 4), None))
        for result in [
            quick(
                table,
                [*FEW, "ward", "asa"],
                validation="bootstrap",
                resamples=300,
                patient=patient,
                duplicates="keep",
            )
        ]
    ]
    assert optimism[1] == pytest.approx(optimism[0], rel=0.3)
    assert optimism[2] < optimism[0] / 2


def test_progress_is_reported_up_to_the_total(messy):
    calls = []
    quick(messy, FEW, validation="bootstrap", resamples=200, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1] == (200, 200)


def test_a_gam_is_level_beyond_its_range_and_copes_with_new_and_missing_answers(messy):
    model = quick(messy, ["weight", "surgeon", "code"], method="gam", min_records=100).model
    rare = messy["surgeon"].value_counts().sort("count")["surgeon"][0]
    patients = pl.DataFrame(
        [
            (500, "S1", "A0.1"),
            (1e9, "S1", "A0.1"),
            (70, "S999", "A0.1"),
            (70, rare, "A0.1"),
            (70, "S1", "a0 77"),
            (70, "S1", "A0"),
            (None, None, None),
        ],
        ["weight", "surgeon", "code"],
        orient="row",
    )
    scored = score(patients, model)
    risks, notes = scored["local_gam_risk"], scored["local_gam_note"]
    assert risks.gather([0, 2, 4]).to_list() == risks.gather([1, 3, 5]).to_list()
    assert risks.null_count() == 0
    assert "outside the range" in notes[0]
    assert "weight missing" in notes[6]
    assert f'"{rare}"' not in model.model_dump_json()


def test_a_gam_finds_a_curve_and_its_band_covers_it():
    random = np.random.default_rng(0)
    x, noise = random.uniform(-2, 2, (2, 20_000))
    table = pl.DataFrame({"x": x, "noise": noise, "twin": x + 0.01 * noise[::-1]})
    table = table.with_columns(died=random.random(20_000) < expit(x**2 / 2 - 3))
    result = quick(table, ["x", "noise", "twin"], method="gam")
    curve, flat = result.terms
    truth = (curve.x**2 - np.mean(x**2)) / 2
    assert np.mean((curve.low < truth) & (truth < curve.high)) > 0.9
    assert flat.spread < 0.05
    assert sum("collinear" in (each.left_out or "") for each in result.predictors) == 1


@pytest.mark.parametrize("system", ["icd9", "table"])
def test_a_rare_or_new_code_takes_its_chapter_or_group(saved_risks, tmp_path, system):
    random = np.random.default_rng(0)
    code = np.repeat(["36.15", "35.21", "37.22", "47.01", "01.24"], [600, 60, 60, 900, 20])
    table = pl.DataFrame(
        {"code": code, "died": random.random(len(code)) < np.where(np.char.startswith(code, "3"), 0.3, 0.03)}
    )
    groups = tmp_path / "groups.csv"
    groups.write_text("code,group\n36.15,heart\n35.21,heart\n37.22,heart\n39.99,heart\n47.01,bowel\n")
    codes = {"code": "icd9" if system == "icd9" else groups}
    result = quick(table, ["code"], method="gam", codes=codes, min_records=100)
    assert saved_risks(result, table) == pytest.approx(result.risk)
    risks = saved_risks(result, pl.DataFrame({"code": ["35.21", "39.99", "01.24", "88.88"]}))
    assert risks[0] == risks[1] > risks[2] == risks[3]


@pytest.mark.parametrize("options", [{}, {"splines": "x"}, {"interactions": "x:risk"}, {"add": "x"}])
def test_a_number_far_from_zero_is_fitted_as_well_as_one_near_it(options, saved_risks):
    random = np.random.default_rng(0)
    x, risk = random.normal(size=2000), random.uniform(0.1, 0.4, 2000)
    near = pl.DataFrame({"x": x, "risk": risk, "died": random.random(2000) < expit(x - 1)})
    far = near.with_columns(pl.col("x") + 1e7)
    if "add" in options:
        fits = [recalibrate(each, "died", risk="risk", validation="none", **options) for each in (near, far)]
    else:
        fits = [quick(each, ["x", "risk"], **options) for each in (near, far)]
    assert saved_risks(fits[1], far) == pytest.approx(fits[0].risk, abs=1e-6)
    assert "logistic.centred" in codes(fits[1].warnings)


def test_standardised_ages_are_fitted_whole_and_other_negative_ages_are_refused():
    random = np.random.default_rng(0)
    age = random.normal(0.2, size=600)
    table = pl.DataFrame({"age": age, "died": random.random(600) < expit(age - 1)})
    peer = LogisticRegression(C=1e9, tol=1e-9).fit(table[["age"]], table["died"])
    assert quick(table, ["age"]).risk == pytest.approx(peer.predict_proba(table[["age"]])[:, 1], abs=1e-5)
    with refused("develop.negative_ages"):
        quick(table.with_columns(pl.col("age") * 20), ["age"])


def test_collinear_columns_are_named_with_what_determines_them(messy):
    table = messy.with_columns(pounds=pl.col("weight") * 2.2, site=pl.lit("here"))
    result = quick(table, ["weight", "smoker", "pounds", "site"])
    assert list(result.coefficients) == ["intercept", "weight", "smoker"]
    assert result.warnings == ("Left out as collinear: pounds (determined by weight).",)
    assert result.predictors[3].left_out == "the same for every patient"


def test_a_main_effect_stays_with_its_interaction():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 3000))
    table = pl.DataFrame({"a": a, "b": b, "died": random.random(3000) < expit(a * b - 1)})
    result = quick(table, ["a", "b"], interactions=[("a", "b")], screen=1e-4, eliminate=1e-4)
    assert list(result.coefficients) == ["intercept", "a", "b", "a:b"]


def test_missing_predictors_can_drop_a_column_or_a_row(messy):
    assert "missing for" in quick(messy, FEW, max_missing=0.1).predictors[1].left_out
    complete = quick(messy, FEW, complete_cases=True)
    (exclusion,) = complete.exclusions
    lacking = messy.filter(pl.col("lab").is_null())
    assert (exclusion.reason, exclusion.n, exclusion.events) == (
        "lab missing",
        len(lacking),
        lacking["died"].sum(),
    )


def test_a_range_is_not_taken_for_a_number(messy):
    table = messy.with_columns(
        age=pl.when(pl.col("weight") > 100).then(pl.lit(">89")).otherwise(pl.col("weight").cast(str))
    )
    (exclusion,) = quick(table, ["age"]).exclusions
    assert (exclusion.reason, exclusion.n) == ("age given only as a range", (messy["weight"] > 100).sum())


def test_a_declared_unit_is_applied_when_fitting_as_when_scoring(messy, saved_risks):
    table, mapping = (
        messy.with_columns(days=pl.col("weight") * 365.25),
        {"age": {"column": "days", "unit": "days"}},
    )
    result = quick(table.filter(pl.col("weight") < 110), ["age"], mapping=mapping)
    in_years = table.filter(pl.col("weight") < 110).rename({"weight": "age"})
    assert saved_risks(result, in_years) == pytest.approx(result.risk)


@pytest.mark.parametrize("method", ["logistic", "tree", "gam"])
@pytest.mark.parametrize(
    "leak",
    [
        pl.when("died").then(pl.lit("mortuary")).otherwise(pl.lit("home")),
        pl.when("died").then("weight"),
        pl.col("weight") - 80 * pl.col("died"),
    ],
    ids=["level", "missing", "number"],
)
def test_a_predictor_that_gives_the_outcome_away_is_flagged(messy, leak, method):
    with warned("develop.leak", column="leak"):
        result = quick(messy.head(1000).with_columns(leak=leak), ["smoker", "leak"], method=method)
    assert 0 < np.min(result.risk) < np.max(result.risk) <= 1
    assert result.apparent.auroc.estimate > 0.98


def test_too_few_events_is_said_before_fitting(messy):
    with pytest.raises(PeriopWarning, check=lambda warning: warning.code == "develop.few_events"):
        quick(
            messy.head(60),
            FEW,
            validation="bootstrap",
            progress=lambda *_: pytest.fail("it was fitted first"),
        )


@pytest.mark.parametrize("options", [{"eliminate": 1e-9}, {"method": "tree"}], ids=str)
def test_a_model_with_no_useful_predictor_is_still_a_model(messy, saved_risks, options):
    result = quick(messy, ["asa"], **options)
    assert saved_risks(result, messy) == pytest.approx(messy["died"].mean())
    assert result.warnings[0].code == "develop.nothing_useful"


@pytest.mark.parametrize(
    ("predictors", "options", "code"),
    [
        ([], {}, "develop.no_predictors"),
        (["wieght"], {}, "table.no_column"),
        (["died"], {}, "predictors.outcome"),
        (["weight", "Weight"], {}, "predictors.twice"),
        (["date"], {}, "predictors.dates"),
        (FEW, {"method": "forest"}, "option.unknown_choice"),
        (FEW, {"knots": 4}, "develop.other_method"),
        (FEW, {"tune_by": "date"}, "develop.other_method"),
        (FEW, {"method": "tree", "tune_by": "patient"}, "resampling.unit_count"),
        (FEW, {"method": "tree", "specificity": 95}, "option.out_of_range"),
        (FEW, {"cuts": {"smoker": [1]}}, "logistic.wrong_kind"),
        (FEW, {"cuts": {"weight": [80, 65]}}, "logistic.cuts_not_rising"),
        (FEW, {"reference": {"smoker": "sometimes"}}, "logistic.unknown_reference"),
        (FEW, {"interactions": [("lab", "lab")]}, "logistic.self_interaction"),
        (FEW, {"interactions": "lab"}, "logistic.not_a_pair"),
        (
            FEW,
            {"validation": None, "date": "date", "test_from": "2020-01-01", "test_share": 0.5},
            "resampling.two_splits",
        ),
        (FEW, {"categorical": "ward"}, "predictors.not_among"),
        (FEW, {"codes": {"weight": "prefix"}}, "predictors.codes_as_numbers"),
        (FEW, {"validation": "cv", "resamples": 50}, "resampling.other_kind"),
        (FEW, {"validation": "temporal"}, "resampling.no_date"),
        (FEW, {"validation": None, "date": "date", "test_from": "2030-01-01"}, "resampling.empty_period"),
        (FEW, {"validation": "bootstrap", "resamples": 10**9}, "option.out_of_range"),
        (FEW, {"where": "died=0"}, "develop.one_outcome"),
        (FEW, {"name": "SORT"}, "saving.published_name"),
        (FEW, {"out": "model.toml"}, "output.wrong_extension"),
    ],
)
def test_mistakes_are_explained(messy, predictors, options, code):
    with refused(code):
        quick(messy, predictors, **options)


def test_a_keyword_takes_what_its_option_would(messy):
    def fitted(**options):
        return quick(messy, ["weight", "asa"], **options).coefficients

    assert fitted(cuts={"weight": 80}, interactions="weight:asa", reference={"asa": 2}) == fitted(
        cuts={"weight": [80]}, interactions=[("weight", "asa")], reference={"asa": "II"}
    )


def test_a_word_among_numbers_is_pointed_out(messy):
    table = messy.with_columns(pl.col("weight").cast(str).replace({str(messy["weight"][2]): "heavy"}))
    with refused("columns.unusable_value", spellings=["heavy"]):
        quick(table, ["weight"])


def test_a_value_that_no_person_can_have_is_left_out_and_counted(messy):
    clean = messy.select("died", "lab", **{"Hb (g/dL)": pl.col("weight").clip(40, 110) / 6})
    slipped = clean.clone()
    slipped[0, "Hb (g/dL)"] = 128.0
    result, without = (quick(each, ["haemoglobin", "lab"]) for each in (slipped, clean[1:]))
    assert result.coefficients == without.coefficients
    assert result.model.questions == without.model.questions
    assert [each.n for each in result.exclusions] == [1]


def test_help_shows_every_keyword():
    keywords = inspect.signature(develop).parameters
    assert {"knots", "cuts", "tune_by", "resamples", "sheet"} <= set(keywords)
    assert all(each.kind != each.VAR_KEYWORD for each in keywords.values())


def test_an_unreadable_cell_is_not_called_a_range(messy):
    table = messy.with_columns(pl.col("weight").cast(str))
    table[0, "weight"], table[1, "weight"] = "#REF!", ">100"
    reasons = {each.reason: each.n for each in quick(table, FEW).exclusions}
    assert reasons == {"weight unreadable": 1, "weight given only as a range": 1}


def test_what_an_extract_could_not_read_is_not_fitted_as_never_measured(messy):
    unread = messy["lab"].is_null() & (messy["patient"] % 4 == 0)
    some = quick(messy.with_columns(unknown_predictors=pl.when(unread).then(pl.lit("sex la*"))), FEW)
    assert some.coefficients == quick(messy.filter(~unread), FEW).coefficients
    assert [(each.reason, each.n) for each in some.exclusions] == [("lab unknown", unread.sum())]
    many = quick(messy.with_columns(unknown_predictors=pl.lit("lab")), FEW)
    assert (many.n, list(many.coefficients)) == (len(messy), ["intercept", "weight", "smoker"])


def test_every_job_takes_an_unknown_predictor_as_unknown_and_not_as_not_measured(messy):
    model = quick(messy, ["weight", "lab"]).model
    unread = messy["lab"].is_null() & (pl.int_range(len(messy), eager=True) % 2 == 0)
    table = messy.drop("patient").with_columns(
        unknown_predictors=pl.when(unread).then(pl.lit("lab")), day=pl.int_range(len(messy)) // 10 + 1
    )
    assert 0 < score(table, model)["local_logistic_risk"].null_count() == unread.sum()
    assert periop.validate(table, "died", model=model).n == len(messy) - unread.sum()
    assert periop.monitor(table, date="day", outcome="died", model=model).n == len(messy) - unread.sum()
