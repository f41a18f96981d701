"""The panel on the synthetic hospital, whose true risks are known, and on CARES."""

import numpy as np
import polars as pl
import pytest
from checks import codes, refused

import periop
from periop.ehr import columns
from periop.ehr.panel.job import train
from periop.errors import PeriopWarning
from periop.link import logit
from periop.stats import auroc
from periop.synthetic.hospital import synthetic_hospital


@pytest.fixture(scope="module")
def hospital():
    return synthetic_hospital(40_000)


@pytest.fixture(scope="module")
def cohort(hospital):
    return hospital.cohort()


@pytest.fixture(scope="module")
def result(cohort):
    return train(cohort, repeats=1, folds=3)


@pytest.mark.parametrize("name", columns.OUTCOMES)
def test_risks_are_nearly_as_good_as_the_true_ones_and_calibrated(hospital, result, name):
    truth, found = hospital.truth.drop_nulls(name), result.outcomes[name].validated.performance
    best = auroc(truth[name], truth[f"true_{name}"]).estimate
    assert best - 0.02 < found.auroc.estimate < best + 0.005
    assert 0.9 < found.calibration_slope.estimate < 1.1
    assert 0.97 < found.observed_expected.estimate < 1.03


def test_a_cohorts_columns_need_no_naming(cohort, result):
    assert list(result.outcomes) == list(columns.OUTCOMES)
    assert [each.horizon_days for each in result.model.outcomes[8:]] == [30, 90, 180, 365, 730]
    assert result.outcomes["acute_kidney_injury"].n == cohort["acute_kidney_injury"].count()
    assert "race" not in {each.name for each in result.predictors}
    assert len(result.outcomes["sepsis"].validated.subgroups["race"]) == cohort["race"].n_unique()
    assert result.model.questions["lab_haemoglobin_last"].label == "Haemoglobin, latest"
    assert result.model.provenance.details["last_date"] == str(cohort["date"].max())
    assert {"lab_albumin_last", "lab_sodium_last", "egfr"} <= set(result.model.questions)
    assert result.synthetic
    assert not result.warnings


def test_the_saved_panel_holds_for_new_patients(result):
    later = synthetic_hospital(4000, seed=1)
    scored = periop.score(later.cohort(), result.model)
    for name in columns.OUTCOMES:
        risk, truth = scored[f"local_panel_{name}_risk"].to_numpy(), later.truth[f"true_{name}"].to_numpy()
        assert np.corrcoef(logit(risk), logit(truth))[0, 1] > 0.92
        assert risk.mean() == pytest.approx(truth.mean(), rel=0.1)
    deaths = scored.select(f"local_panel_{name}_risk" for name in columns.MORTALITY).to_numpy()
    assert (np.diff(deaths, axis=1) >= 0).all()


def test_shuffled_outcomes_cannot_be_predicted(cohort):
    """Surgeons, ZIP codes and procedures would give the outcome away if their effects leaked."""
    some = cohort.head(25_000)
    shuffled = some.with_columns(some.select(*columns.OUTCOMES).sample(fraction=1, shuffle=True, seed=0))
    predictors = ["surgeon", "zip", "procedure", "surgery_type", "age", "sex", "egfr", "lab_albumin_last"]
    found = train(shuffled, predictors=predictors, repeats=1, folds=3, min_records=10)
    areas = [each.validated.performance.auroc.estimate for each in found.outcomes.values()]
    assert areas == pytest.approx([0.5] * 13, abs=0.04)
    assert np.mean(areas) == pytest.approx(0.5, abs=0.012)
    assert found.warnings[-1].code == "panel.no_better_than_chance"
    assert found.warnings[-1] in found.model.notes


def test_a_cohorts_options_and_marks(cohort):
    few = cohort.head(1500).with_columns(retrospective=pl.lit("yes"), death_24m=None)
    with pytest.warns(PeriopWarning):
        found = train(
            few, complications="sepsis", without=["Surgeon", "procedure"], with_race=True, repeats=0
        )
    candidates = {each.name for each in found.predictors}
    assert "race" in candidates
    assert not candidates & {"surgeon", "procedure"}
    assert found.not_fitted["death_24m"].reason == "it is not known for any patient"
    assert list(found.outcomes) == ["sepsis", *list(columns.MORTALITY)[:-1]]
    assert found.model.retrospective
    assert "panel.retrospective" in codes(found.warnings)


@pytest.mark.parametrize("name", ["ICU over 48h", "days_to_death", "follow_up_days"])
def test_what_a_cohort_knows_only_afterwards_is_no_predictor(cohort, name):
    with refused("panel.late_predictor"):
        train(cohort, complications="sepsis", predictors=["age", name])


def test_cares(public_data):
    conditions = ("CVA", "IHD", "CHF", "DMinsulin", "Creatinine")
    predictors = ["AGE", "GENDER", "PreopEGFRMDRD", "Preoptransfusionwithin30days", "AnaestypeCategory"]
    predictors += [
        "PriorityCategory",
        "SurgRiskCategory",
        "Anemiacategorybinned",
        "RDW15.7",
        "ASAcategorybinned",
    ]
    found = train(
        public_data / "cares" / "cares.csv.gz",
        complications="ICUAdmgt24h",
        mortality={"thirtydaymortality": 30},
        predictors=[*predictors, *(f"{name}RCRICategory" for name in conditions)],
        repeats=1,
        folds=2,
    )
    icu, death = found.outcomes.values()
    assert (found.n, icu.events, death.events) == (90_785, 1264, 539)
    # Ridge logistic regression reaches 0.913 for intensive care on a held-out third.
    assert icu.validated.performance.auroc.estimate > 0.9
    assert death.validated.performance.auroc.estimate > 0.94
    lowest_tenth = death.validated.hosmer_lemeshow.groups[0]
    assert lowest_tenth.observed.low <= lowest_tenth.mean_risk <= lowest_tenth.observed.high
    for outcome in (icu, death):
        assert 0.95 < outcome.validated.performance.observed_expected.estimate < 1.05
        assert 0.9 < outcome.validated.performance.calibration_slope.estimate < 1.1
