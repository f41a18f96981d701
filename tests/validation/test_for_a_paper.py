"""What reviewers ask of a validation. R's values come from tests/gold/subgroups.R."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import confusion_matrix, roc_auc_score

from periop import report, synthetic_cohort, validate
from periop.reports.builders import document_of
from periop.reports.document import Text


@pytest.fixture(scope="module")
def rows():
    i = np.arange(1, 601)
    a = expit(-3 + 3 * (i * 37 % 101) / 101)
    b = expit(logit(a) * 0.7 + (i * 11 % 13) / 13 - 1)
    return pl.DataFrame({"a": a, "b": b, "site": i % 3, "died": (i * 53 % 97) / 97 < a * (1 + (i % 3 == 1))})


@pytest.fixture(scope="module")
def result(rows):
    return validate(rows, "died", risk=["a", "b"], by="site", threshold=0.2, duplicates="keep")


def test_one_test_of_heterogeneity_is_raos(result):
    test = result.subgroups["site"].heterogeneity["a"]
    assert (test.statistic, test.df, test.p) == pytest.approx((29.831626, 4, 5.2963e-06), rel=1e-5)


def test_paired_differences(result):
    (pair,) = result.comparisons
    found = [
        (each.estimate, each.standard_error)
        for each in (pair.brier_difference, *pair.net_benefit_differences)
    ]
    assert np.array(found) == pytest.approx(
        np.array([[0.016605173, 0.002899927], [-0.0329166667, 0.0093675038]])
    )


def test_each_subgroup_is_classified_and_has_a_curve(rows, result):
    for group in result.subgroups["site"].groups:
        own, found = rows.filter(site=int(group.level)), group.predictors["a"]
        _, false_alarms, misses, hits = confusion_matrix(own["died"], own["a"] >= 0.2).ravel()
        assert found.at_thresholds[0].sensitivity.estimate == pytest.approx(hits / (hits + misses))
        assert found.net_benefit[0].estimate == pytest.approx((hits - false_alarms / 4) / len(own))
    assert "calibration-site-a" in result.figure_names


def test_small_cells_are_not_shown_within_subgroups(rows):
    shared = validate(rows, "died", risk="a", by="site", min_cell=5, duplicates="keep")
    for group in shared.subgroups["site"].groups:
        assert (group.predictors["a"].at_thresholds, group.predictors["a"].calibration_curve) == ((), None)


def test_each_patient_twice_is_no_more_certain_than_once(rows):
    once = rows.with_row_index("id")
    twice = pl.concat([once.with_columns(visit=pl.lit(visit)) for visit in (1, 2)])
    single = validate(once, "died", risk=["a", "b"])
    double = validate(twice, "died", risk=["a", "b"], patient="id", duplicates="keep")
    assert (double.n, double.patients.n, double.patients.events) == (1200, 600, single.events)
    for measure in ("auroc", "observed_expected", "calibration_in_the_large", "calibration_slope", "brier"):
        errors = [getattr(each.predictors["a"], measure).standard_error for each in (single, double)]
        assert errors[1] == pytest.approx(errors[0], rel=0.01), measure
    assert double.comparisons[0].auroc_difference.z == pytest.approx(
        single.comparisons[0].auroc_difference.z, rel=0.01
    )
    assert "1,200 operations" in repr(double)


def test_a_points_score_is_ranked_by_its_points(public_data):
    grades = {"None": "13-25", "Mild": "11-11.9", "Moderate/Severe": "<=10.9"}
    columns = {"asa": "ASAcategorybinned", "urgency": "PriorityCategory", "rdw": "RDW15.7"}
    columns |= {"ischaemic_heart_disease": "IHDRCRICategory", "heart_failure": "CHFRCRICategory"}
    mapping = {"haemoglobin": {"column": "Anemiacategorybinned", "values": grades}}
    table = public_data / "cares" / "cares.csv.gz"
    found = validate(table, "thirtydaymortality", model="cares", mapping=mapping, columns=columns)
    assert (found.n, found.predictors["cares"].auroc.estimate) == (57_856, pytest.approx(0.933, abs=0.0005))


def test_a_model_of_another_outcome_is_not_said_to_predict_deaths():
    draw = np.random.default_rng(0)
    names = [
        "high_risk_surgery",
        "ischaemic_heart_disease",
        "heart_failure",
        "cerebrovascular_disease",
        "insulin",
    ]
    answers = draw.random((900, 5)) < 0.3
    table = pl.DataFrame(answers, names).with_columns(
        creatinine=1.0, died=draw.random(900) < answers.mean(axis=1)
    )
    found = validate(table, "died", model="rcri")
    assert found.predictors["rcri"].auroc.estimate == pytest.approx(
        roc_auc_score(table["died"], answers.sum(axis=1))
    )
    headline = " ".join(each.text for each in document_of(found).sections[0].blocks if isinstance(each, Text))
    assert "predicts another outcome" in headline
    assert "as many deaths" not in headline


def test_the_report_has_plain_exclusions_linear_axes_and_a_checklist_with_blanks(tmp_path):
    found = validate(synthetic_cohort(3000), "died", model="sort", where="age>=40", axes="linear")
    flow = found.to_frame("flow", library="polars")
    assert flow["group"].to_list()[1:3] == ["Left out as asked", "Could not be analysed"]
    assert "Missing: ASA physical status" in flow["row"]
    assert found.figure("calibration").axes[0].get_xscale() == "linear"
    items = dict(
        found.to_frame("tripod", library="polars").select("Item", "Section of this report").iter_rows()
    )
    assert (items["20a"], items["17"], "22" in items) == ("Patients", None, False)
    assert report(found, tmp_path / "paper.docx")
