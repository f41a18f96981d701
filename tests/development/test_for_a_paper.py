"""What a developed logistic model says of itself: its equation, points, fills, units and labels."""

import re

import numpy as np
import polars as pl
import pytest

import periop
from periop import develop, risk
from periop.development.methods.logistic import thinning
from periop.errors import InputError
from periop.link import expit
from periop.models.catalogue import load_model
from periop.reports.builders import document_of
from tests.checks import refused

pytestmark = pytest.mark.filterwarnings("ignore:Too few events")
PREDICTORS = ["weight", "lab", "ward", "smoker", "asa"]


@pytest.fixture(scope="module")
def result(messy):
    return develop(messy, "died", PREDICTORS, splines=["weight", "lab"], resamples=20)


@pytest.fixture(scope="module")
def albumin():
    """In g/dL, and not measured in the fittest."""
    random = np.random.default_rng(1)
    values, unmeasured = random.normal(3.6, 0.5, 2000).round(1), random.random(2000) < 0.3
    died = random.random(2000) < expit(np.where(unmeasured, -4, 2 - values))
    return pl.DataFrame({"albumin": np.where(unmeasured, np.nan, values), "died": died}).fill_nan(None)


def test_the_written_equation_gives_the_models_risk(gold_table):
    fitted = develop(gold_table, "died", ["years", "grade", "flag"], splines={"years": 3}, validation="none")
    row = gold_table.row(0, named=True)
    answers = {f"[grade is {row['grade']}]", f"[flag is {'yes' if row['flag'] else 'no'}]"}
    text = (
        re.sub(r"\n +", " ", fitted.equation).replace("×", "*").replace("³", "**3").replace("years'", "curve")
    )
    text = re.sub(r"\[\w+ is \w+\]", lambda found: str(found[0] in answers), text)
    formulas = dict(line.split(" = ") for line in text.splitlines() if " = " in line)
    known = {"years": row["years"]}
    known["curve"] = eval(formulas["curve"], known)
    assert expit(np.array([eval(formulas["L"], known)])) == pytest.approx(fitted.risk[0], rel=1e-5)


def test_the_points_score_is_an_ordinary_model_of_whole_points(messy, result, tmp_path):
    result.points.save(tmp_path / "points.json")
    model = load_model(tmp_path / "points.json")
    assert model.scores["points"].is_whole
    risks = model.predict(messy)
    assert np.unique(risks.round(10)) == pytest.approx([each.risk for each in result.points.totals])
    change = periop.stats.auroc(messy["died"], risks).estimate - result.apparent.auroc.estimate
    assert change == pytest.approx(result.points.auroc_change.estimate)
    assert -0.02 < change < 0.005
    assert risks.sum() == pytest.approx(result.events)


def test_points_are_refused_where_effects_do_not_add(messy, tmp_path):
    for options in ({"method": "tree"}, {"interactions": "lab:smoker"}):
        with refused("points.not_additive"):
            develop(messy, "died", PREDICTORS, points=tmp_path / "points.json", **options)


def test_the_report_has_what_a_paper_needs(result, tmp_path):
    names = {getattr(block, "name", None) for block in document_of(result).blocks()}
    assert names >= {
        "cohort",
        "fills",
        "joint-tests",
        "effects",
        "decision-curve",
        "instability",
        "nomogram",
        "points",
    }
    assert result.to_frame()["Coefficient"].to_list() == [
        each.estimate for each in result.coefficients.values()
    ]
    periop.report(result, tmp_path / "report.html")
    assert "Riley" in (tmp_path / "report.html").read_text()


def test_instability_matches_the_standard_error_of_a_risk():
    table = pl.DataFrame({"arm": ["a", "b"] * 500, "died": [1, 1] * 100 + [0, 1] * 100 + [0, 0] * 300})
    errors = np.sqrt(np.array([0.2 * 0.8, 0.4 * 0.6]) / 500)
    found = develop(table, "died", "arm", duplicates="keep").instability
    assert found.mean_error == pytest.approx(np.sqrt(2 / np.pi) * errors.mean(), rel=0.08)


@pytest.mark.parametrize("penalty", ["uniform", "ridge", "lasso"])
def test_a_penalty_that_is_tuned_in_each_resample_mends_the_slope(penalty, saved_risks):
    random = np.random.default_rng(3)
    x = random.normal(size=(400, 16))
    table = pl.DataFrame(x).with_columns(died=random.random(400) < expit(x[:, :4].sum(axis=1) / 2 - 1.5))
    plain, shrunk = (
        develop(table, "died", table.columns[:-1], penalty=each, resamples=30) for each in ("none", penalty)
    )
    assert shrunk.validation.fits == 30
    assert shrunk.corrected.calibration_slope.estimate > plain.corrected.calibration_slope.estimate + 0.05
    assert saved_risks(shrunk, table) == pytest.approx(shrunk.risk)
    assert shrunk.risk.sum() == pytest.approx(shrunk.events)


def test_grouping_low_risk_survivors_leaves_the_optimism_as_it_was(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(16_000, 10))
    table = pl.DataFrame(x).with_columns(died=random.random(16_000) < expit(x[:, 0] - 5.8))
    grouped = develop(table, "died", table.columns[:-1], resamples=200).corrected
    monkeypatch.setattr(thinning, "LARGE", 10**9)
    whole = develop(table, "died", table.columns[:-1], resamples=200).corrected
    assert grouped.auroc.estimate != whole.auroc.estimate
    assert grouped.auroc.estimate == pytest.approx(whole.auroc.estimate, abs=0.007)
    assert grouped.calibration_slope.estimate == pytest.approx(whole.calibration_slope.estimate, abs=0.03)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"splines": {"lab": 2}}, "logistic.bad_knots"),
        ({"splines": {"lab": [3, 2, 1]}}, "logistic.bad_knots"),
        ({"splines": "ward"}, "logistic.wrong_kind"),
        ({"splines": "lab", "cuts": {"lab": 1}}, "logistic.cut_and_spline"),
        ({"penalty_strength": 2}, "logistic.strength_alone"),
    ],
)
def test_mistakes_are_refused(messy, options, code):
    with refused(code):
        develop(messy, "died", PREDICTORS, **options)


@pytest.mark.parametrize("header", ["albumin", "alb", "Albumin (g/dL)"])
def test_a_blood_test_has_its_unit_and_limits(albumin, header):
    model = develop(albumin.rename({"albumin": header}), "died", header, validation="none").model
    assert risk(model, {header: "25 g/L"}).risk == pytest.approx(risk(model, {header: 2.5}).risk)
    with pytest.raises(InputError):
        risk(model, {header: 25})


def test_a_transformed_blood_test_is_given_no_unit(albumin):
    fitted = develop(albumin.with_columns(pl.col("albumin") - 3.6), "died", "albumin", validation="none")
    assert (fitted.n, fitted.model.inputs[0].unit) == (2000, "")


def test_the_note_for_an_unmeasured_test_names_no_value_that_would_give_another_risk(albumin):
    model = develop(albumin, "died", "albumin", validation="none").model
    found = risk(model, albumin="not measured")
    assert found.risk == pytest.approx(albumin.filter(pl.col("albumin").is_null())["died"].mean())
    assert not re.search(r"\d", found.note)
    assert risk(model).risk is None


def test_a_mapping_gives_an_input_its_words(messy):
    mapping = {
        "lab": {"label": "Marker", "help": "The latest.", "unit": "U/mL"},
        "smoker": {"label": "Smokes"},
    }
    lab, smoker = develop(messy, "died", ["lab", "smoker"], mapping=mapping, validation="none").model.inputs
    assert (lab.label, lab.help, lab.unit, smoker.label) == ("Marker", "The latest.", "U/mL", "Smokes")


def test_one_blank_cell_does_not_raise_everyones_risk():
    rows = range(1000)
    table = pl.DataFrame(
        {
            "died": [row % 50 == 7 for row in rows],
            "specialty": [f"s{row % 7}" for row in rows],
            "sex": [None if row == 0 else "female" if row % 3 else "male" for row in rows],
        }
    )
    fitted = develop(table, "died", ["specialty", "sex"], validation="none")
    assert fitted.firth
    assert fitted.risk.sum() == pytest.approx(20)
