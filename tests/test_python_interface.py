"""What a user of pandas, scikit-learn and notebooks expects. Expected values are scikit-learn's."""

import inspect
from importlib.metadata import version

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import refused
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import periop

FEATURES = ["age", "haemoglobin"]


@pytest.fixture(scope="module")
def frame():
    """Shuffled and filtered, as a frame is after a split."""
    rows = periop.synthetic_cohort(4000).to_pandas().sample(frac=0.8, random_state=0)
    return rows.assign(died=rows["died"].astype(str).str.lower().isin(["1", "true", "yes"]).astype(int))


def area(result, name):
    return result.predictors[name].auroc.estimate


def test_the_version():
    assert periop.__version__ == version("periop")


def test_an_array_is_used_even_if_a_column_has_its_name(frame):
    noise = np.random.default_rng(0).random(len(frame))
    result = periop.validate(frame, "died", risk={"true_risk": noise})
    assert area(result, "true_risk") == pytest.approx(roc_auc_score(frame.died, noise))


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (lambda risk: risk, "true_risk"),
        (lambda risk: risk.to_numpy(), "risk"),
        (lambda risk: risk.to_list(), "risk"),
        (lambda risk: risk.to_numpy()[:, None], "risk"),
        (lambda risk: pl.Series("p", risk.to_numpy()), "p"),
        (lambda risk: risk.to_frame("xgb"), "xgb"),
        (lambda risk: [risk.to_numpy() / 2, risk.to_numpy()], "risk 2"),
    ],
)
def test_risks_in_any_container(frame, given, name):
    result = periop.validate(frame, "died", risk=given(frame.true_risk))
    assert result.predictors[name].brier.estimate == pytest.approx(
        brier_score_loss(frame.died, frame.true_risk)
    )


def test_a_gap_in_an_array_is_an_exclusion_and_a_marker_may_be_a_series(frame):
    risk = frame.true_risk.to_numpy().copy()
    risk[:7] = np.nan
    result = periop.validate(frame, "died", risk={"p": risk}, marker={"older": frame.age})
    assert (result.n, result.excluded) == (len(frame) - 7, 7)
    assert area(result, "older") == pytest.approx(roc_auc_score(frame.died[7:], frame.age[7:]))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda risk: risk.sort_index(), "supplied.other_index"),
        (lambda risk: risk.to_numpy()[1:], "supplied.wrong_length"),
        (lambda risk: np.column_stack([1 - risk, risk]), "supplied.not_one_column"),
    ],
)
def test_values_that_could_belong_to_other_rows_are_refused(frame, change, code):
    with refused(code):
        periop.validate(frame, "died", risk=change(frame.true_risk))


@pytest.mark.parametrize("words", [(0, 1), ("survived", "died"), ("no", "yes")])
@pytest.mark.parametrize("as_file", [False, True])
def test_a_classifier_gives_its_probability_of_the_event_whatever_the_order_of_its_classes(
    frame, words, as_file, tmp_path
):
    rows = frame.assign(status=np.array(words)[frame.died])
    complete = rows.dropna(subset=FEATURES)
    assert len(complete) < len(rows)
    classifier = make_pipeline(StandardScaler(), LogisticRegression()).fit(
        complete[FEATURES], complete.status
    )
    risk = classifier.predict_proba(complete[FEATURES])[:, list(classifier.classes_).index(words[1])]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    result = periop.validate(tmp_path / "rows.csv" if as_file else rows, "status", model={"mine": classifier})
    assert (result.n, result.predictors["mine"].expected) == (len(complete), pytest.approx(risk.sum()))


def test_a_classifier_that_does_not_know_its_columns_is_refused(frame):
    with refused("supplied.unnamed_features"):
        periop.validate(frame, "died", model=LogisticRegression().fit(frame[["age"]].to_numpy(), frame.died))


def test_monitor_takes_an_array_too(frame):
    risk = frame.true_risk.to_numpy() / 2
    result = periop.monitor(frame, outcome="died", date="date", risk=risk)
    assert result.expected == pytest.approx(risk.sum())


def test_a_fit_is_a_model_and_predicts_an_array(frame):
    fit = periop.develop(frame, "died", ["age"], validation="none")
    expected = (
        LogisticRegression(C=np.inf, tol=1e-10).fit(frame[["age"]], frame.died).predict_proba(frame[["age"]])
    )
    assert fit.model.predict(frame) == pytest.approx(expected[:, 1], rel=1e-4)
    assert periop.validate(frame, "died", model=fit).predictors[fit.model.name].apparent
    assert periop.risk(fit, age=frame.age.iloc[0]).risk == pytest.approx(expected[0, 1], rel=1e-4)


def test_predict_is_nan_where_there_is_only_a_range_even_on_a_scored_table():
    patient = {
        "age": 70,
        "urgency": "urgent",
        "specialty": "colorectal",
        "severity": "xmajor",
        "cancer": "yes",
    }
    scored = periop.score(pd.DataFrame({"asa": ["III", None], **patient}), "sort")
    risks = periop.load_model("sort").predict(scored)
    assert risks == pytest.approx([periop.risk("sort", patient, asa=3).risk, np.nan], nan_ok=True)


def test_what_is_no_model_is_named():
    with refused("model.not_a_model", kind="int"):
        periop.load_model(3)


def test_a_result_with_another_dataclass_among_its_bases_is_one_line_too():
    table = pd.DataFrame({"day": range(1, 41), "died": [0] * 39 + [1], "risk": 0.03})
    shown = repr(periop.monitor(table, outcome="died", risk="risk", date="day"))
    assert shown.startswith("<Monitoring: ")
    assert len(shown) < 500


def test_a_result_shows_itself_and_gives_numbers_and_figures(frame):
    result = periop.validate(frame.rename(columns={"true_risk": "<b>"}), "died", risk="<b>", marker="age")
    assert len(repr(result)) < 500
    assert len(repr(result.predictors["<b>"])) < 1000
    assert len(repr(periop.list_models())) < 2000
    assert "&lt;b&gt; ranks patients" in result._repr_html_()
    table = result.to_frame().set_index(["predictor", "measure"])
    row = table.loc["<b>", "AUROC"]
    assert row.low < row.estimate == pytest.approx(roc_auc_score(frame.died, frame.true_risk))
    assert isinstance(result.to_frame("cohort", library="polars"), pl.DataFrame)
    assert isinstance(figure := result.figure("roc"), Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    with refused("report.no_such_part"):
        result.to_frame("nothing")


@pytest.mark.parametrize("job", ["score", "score_to_file", "validate", "monitor", "funnel", "plan"])
def test_help_shows_every_keyword_of_a_job(job):
    keywords = inspect.signature(getattr(periop, job)).parameters
    assert ("sheet" in keywords, "options" in keywords) == (True, False)
