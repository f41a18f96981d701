"""Training on a flat table, and what the other jobs make of the panel."""

import json

import numpy as np
import polars as pl
import pytest
from checks import refused, warned
from fastapi.testclient import TestClient

import periop
from periop.cli.app import run
from periop.development.methods.panel.method import PanelMethod, cross_validate, fit_panel
from periop.development.resampling.scheme import Scheme
from periop.ehr.panel.job import train
from periop.ehr.panel.study import Request, read_study
from periop.link import expit, logit
from periop.reports.builders import document_of
from periop.reports.rendering.page import render_page
from periop.service.app import create_app
from periop.service.settings import Settings

OUTCOMES = ["icu", "wound", "died_30", "died_365"]
PATIENT = {"age": 55, "sodium": 127, "frail": "yes", "ward": "ward 3", "noise": 0}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("panel") / "local.json"


@pytest.fixture(scope="module")
def result(flat, named, path):
    return train(flat, **named, folds=3, repeats=1, out=path)


@pytest.fixture(scope="module")
def patient(result):
    return {name: PATIENT[name] for name in result.model.questions}


@pytest.mark.parametrize("forest", [False, True])
def test_the_file_gives_the_risks_that_were_fitted(flat, named, tmp_path, forest):
    path = tmp_path / "local.json"
    result = train(flat, **named, folds=2, repeats=1, forest=forest, out=path)
    assert (result.model.outcomes[-1].formula.kind == "same_trees") == forest
    assert ("random forest" in render_page(document_of(result))) == forest
    study = read_study(flat, Request(**named), [], {})
    fitted = fit_panel(study.sample, PanelMethod(forest=forest), Scheme("cv")).risks(study.sample.data)
    scored = periop.score(flat, path)[study.rows]
    np.testing.assert_allclose(scored.select(f"local_{name}_risk" for name in OUTCOMES), fitted, rtol=1e-9)
    for name, outcome in result.outcomes.items():
        is_high = scored[f"local_{name}_risk"] >= outcome.cut_off.estimate
        assert scored[f"local_{name}_high_risk"].equals(is_high)


def test_horizons_are_ordered_and_unknown_outcomes_left_out(flat, result):
    assert list(result.outcomes) == OUTCOMES
    assert result.outcomes["died_30"].label == "Death within 30 days"
    wound = result.outcomes["wound"]
    assert (wound.n, wound.events) == (flat["wound"].count(), flat["wound"].sum())
    assert (np.isnan(wound.validated.held_out) == flat["wound"].is_null().to_numpy()).all()


def test_the_top_features_are_the_true_causes(result, path, patient):
    top = {name: periop.risk(f"{path}:{name}", patient).drivers[0].inputs for name in OUTCOMES}
    assert top == {"icu": ("sodium",), "wound": ("frail",), "died_30": ("sodium",), "died_365": ("sodium",)}
    assert {each.name for each in result.outcomes["icu"].features[:3]} == {"age", "sodium", "ward"}


def test_contributions_are_measured_from_the_average_patient(flat, path, patient):
    average = logit(periop.score(flat, f"{path}:icu")["local_icu_risk"].to_numpy()).mean()
    found = periop.risk(f"{path}:icu", patient)
    moved = sum(np.log(driver.odds_ratio) for driver in found.drivers)
    assert logit(np.array(found.risk)) - moved == pytest.approx(average, abs=0.02)


def test_death_is_seen_through_a_predictor_that_no_complication_depends_on(flat):
    died = np.random.default_rng(0).random(len(flat)) < expit(1.5 * flat["noise"].to_numpy() - 2.5)
    table, options = (
        flat.with_columns(died=died),
        {"folds": 2, "repeats": 1, "predictors": ["age", "frail", "noise"]},
    )
    found = (
        train(table, complications="wound", mortality="died", **options)
        .outcomes["died"]
        .validated.performance
    )
    assert found.auroc.estimate > periop.stats.auroc(died, flat["noise"]).estimate - 0.01
    assert found.observed_expected.estimate == pytest.approx(1, abs=0.05)


def test_the_range_of_death_holds_every_answer_that_was_left_out(flat, path):
    found = periop.risk(f"{path}:died_365", age=55)
    risks = periop.score(flat.with_columns(age=55), f"{path}:died_365")["local_died_365_risk"]
    assert found.risk_min <= risks.min() < risks.max() <= found.risk_max < 1


def test_a_missing_flag_is_not_a_no(path, patient):
    no, unknown, yes = (
        periop.risk(f"{path}:wound", patient | {"frail": each}) for each in ("no", None, "yes")
    )
    assert 1.1 * no.risk < unknown.risk < yes.risk
    assert "frail" in [note.fields.get("input") for note in unknown.notes]


def test_neither_the_order_of_rows_nor_the_workers_matter(flat, named, result):
    again = train(flat.reverse(), **named, folds=3, repeats=1, name="local", workers=1)
    assert again.to_dict() == result.to_dict()
    assert again.model.outcomes == result.model.outcomes


def test_a_patients_rows_stay_in_one_fold(flat, named):
    thrice = pl.concat([flat.head(700)] * 3)
    sample = read_study(
        thrice, Request(["icu"], {}, named["predictors"], patient="id"), [], {"duplicates": "keep"}
    ).sample
    scheme = Scheme("cv", repeats=2)
    whole = fit_panel(sample, PanelMethod(), scheme)
    first, second = cross_validate(sample, PanelMethod(), whole, scheme)["icu", "youden"]
    for repeat in (first, second):
        assert len({*zip(repeat.clusters, repeat.folds, strict=True)}) == 700
        assert np.ptp(np.bincount(repeat.folds, repeat.outcome)) <= 3
    assert (first.folds != second.folds).mean() > 0.7


def test_a_column_called_patient_id_is_heeded_unasked(flat):
    twice = pl.concat([flat, flat]).rename({"id": "Patient ID"})
    assert (
        train(twice, complications="icu", predictors="age", repeats=0, duplicates="keep").patients
        == flat.height
    )


@pytest.mark.filterwarnings("ignore:With fewer than 100 events")
@pytest.mark.parametrize("forest", [False, True])
def test_death_cannot_read_who_had_the_complication_from_its_risk(forest):
    """Nearly all deaths follow the complication. A model that saw through its features would expect few."""
    ratios = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        asa = random.choice(["I", "II", "III"], 3000)
        icu = random.random(3000) < np.select([asa == "I", asa == "II"], [0.005, 0.02], 0.05)
        died = random.random(3000) < np.where(icu, 0.6, 0.003)
        table = pl.DataFrame({"asa": asa, "icu": icu, "died": died})
        found = train(
            table, name="p", complications="icu", mortality="died", predictors="asa", repeats=0, forest=forest
        )
        scored = periop.score(table, found.model)
        ratios.append(scored["p_died_risk"].mean() / died.mean())
        assert scored.filter(asa="III")["p_died_high_risk"].all()
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_the_papers_percentiles_need_its_many_folds(flat, result):
    steps = []
    many = train(
        flat.head(900),
        complications="icu",
        predictors="age",
        repeats=40,
        progress=lambda *step: steps.append(step),
    )
    validated = many.outcomes["icu"].validated
    by_fold, overall = validated.over_folds.auroc, validated.performance.auroc
    assert by_fold.low < overall.low < overall.high < by_fold.high
    assert steps == [(done, 201) for done in range(1, 202)]
    assert "over-folds" in {getattr(block, "name", "") for block in document_of(many).blocks()}
    assert result.outcomes["icu"].validated.over_folds is None


def test_an_outcome_with_too_few_events_is_named(flat, named):
    with warned("panel.too_rare", counts="stroke (7)"):
        found = train(flat, complications=["stroke", "icu"], predictors=named["predictors"], repeats=0)
    assert [each.name for each in found.model.outcomes] == ["icu"]
    assert list(found.to_dict()["not_fitted"]) == ["stroke"]
    assert "was not validated" in render_page(document_of(found))


def test_warnings_of_a_leak_and_of_follow_up_that_favours_deaths(flat):
    table = flat.with_columns(
        pl.when(pl.col("died_30") | (pl.col("id") % 2 == 0)).then("died_365"),
        nights=pl.col("icu") * (3 + pl.col("id") % 9),
    )
    with warned("develop.leak", "panel.one_sided_follow_up"):
        found = train(
            table,
            complications="icu",
            mortality=["died_30", "died_365"],
            predictors=["age", "nights"],
            repeats=0,
        )
    assert list(found.outcomes) == ["icu", "died_30"]


@pytest.mark.filterwarnings("ignore:With fewer than 100 events")
def test_a_horizon_is_not_guessed_when_no_one_was_followed_up_to_it(flat):
    is_even = pl.col("id") % 2 == 0
    apart = flat.with_columns(pl.when(is_even).then("died_30"), pl.when(~is_even).then("died_365"))
    with warned("panel.unfollowed", "panel.few_events", outcomes="died_365"):
        found = train(
            apart, complications="icu", mortality=["died_30", "died_365"], predictors="age", repeats=0
        )
    assert list(found.outcomes) == ["icu", "died_30"]


def test_a_horizon_that_omits_earlier_deaths_is_given_them(flat):
    table = flat.with_columns(pl.when(~pl.col("died_30")).then("died_365"))
    whole, omitting = (
        train(each, complications="icu", mortality=["died_30", "died_365"], predictors="age", repeats=0)
        for each in (flat, table)
    )
    assert omitting.outcomes["died_365"].events == flat["died_365"].sum()
    assert omitting.model.outcomes == whole.model.outcomes


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"complications": []}, "panel.name_the_columns"),
        ({"complications": ["stroke"]}, "panel.nothing_to_fit"),
        ({"complications": ["icu", "ICU"]}, "panel.outcome_twice"),
        ({"complications": ["id"]}, "outcome.unreadable"),
        ({"event": {"sepsis": 1}}, "panel.unknown_outcome"),
        ({"complications": ["icuu"]}, "table.no_column"),
        ({"predictors": ["age", "died_30"]}, "predictors.outcome"),
        ({"mortality": ["died_365", "died_30"]}, "panel.alive_after_death"),
        ({"mortality": {"died_30": 30, "died_365": 30}}, "panel.same_horizon"),
        ({"mortality": {"died_30": 0}}, "option.out_of_range"),
        ({"without": "height"}, "predictors.not_among"),
        ({"with_race": True}, "panel.race_not_extracted"),
        ({"by": "id"}, "panel.many_subgroups"),
        ({"repeats": 101}, "option.out_of_range"),
        ({"folds": 1}, "option.out_of_range"),
        ({"level": 99}, "stats.level"),
        ({"name": "sort"}, "saving.published_name"),
        ({"out": "panel.toml"}, "output.wrong_extension"),
    ],
)
def test_mistakes_are_refused_with_the_reason(flat, named, changes, code):
    with refused(code):
        train(flat, **named | changes)


def test_validate_knows_the_training_table_and_monitor_takes_an_outcome(flat, path, result):
    for name in ("wound", "died_30"):
        (own,) = periop.validate(flat, outcome=name, model=f"{path}:{name}").predictors.values()
        assert own.apparent
    (other,) = periop.validate(
        flat.with_columns(pl.col("age") + 1), outcome="icu", model=f"{path}:icu"
    ).predictors.values()
    assert not other.apparent
    watched = periop.monitor(flat, date="id", outcome="died_30", model=f"{path}:died_30")
    assert watched.observed == flat["died_30"].sum()
    assert watched.expected == pytest.approx(watched.observed, rel=0.05)


def test_the_service_takes_the_panel(path, result, patient):
    client = TestClient(create_app(Settings.load([str(path)])), base_url="http://localhost")
    answer = client.post("/api/risk", json={"model": "local:died_30", "answers": patient}).json()
    assert answer["risk"] == periop.risk(f"{path}:died_30", patient).risk
    assert answer["high_risk"] is True


def test_the_command_and_its_report(flat, tmp_path, monkeypatch, capsys):
    hostile = "<b>$\\frac$ [bold]"
    flat.head(1500).with_columns(pl.col("icu").replace_strict({True: "unit", False: "ward"})).rename(
        {"icu": hostile}
    ).write_csv(tmp_path / "table.csv")
    monkeypatch.chdir(tmp_path)
    command = [
        "ehr",
        "train",
        "table.csv",
        "--complication",
        hostile,
        "--mortality",
        "died_365=365",
        "--folds",
        "2",
    ]
    command += [
        "--predictor",
        "age",
        "--predictor",
        "sodium",
        "--repeats",
        "1",
        "--by",
        "frail",
        "--where",
        "age>=25",
    ]
    command += ["--event", f"{hostile}=unit"]
    assert run([*command, "--out", "p.json", "--report", "p.html", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["n"] == (flat.head(1500)["age"] >= 25).sum()
    assert [each["level"] for each in found["outcomes"][hostile]["validated"]["subgroups"]["frail"]] == [
        "no",
        "yes",
        "missing",
    ]
    page = (tmp_path / "p.html").read_text(encoding="utf-8")
    assert "<b>$" not in page
    assert page.count("<img") == 4
    assert run(["risk", "p.json", "age=80", "sodium=130"]) == 0
    assert hostile in capsys.readouterr().out
    assert run([*command, "--out", "table.csv"]) == 2
    assert run([*command, "--mortality", "died_30=1m"]) == 2
    assert "whole number of days" in capsys.readouterr().err
