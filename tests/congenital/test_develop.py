import numpy as np
import polars as pl
import pytest
from checks import refused
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import periop
from periop import congenital
from periop.congenital.records.weights import mean_for_age
from periop.reports.models import patient_document

pytestmark = pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")

# Pooling this much leaves no procedure without a death, so that the fit is an ordinary one.
SETTINGS = {"era_from": "2022-04-01", "low_volume": 620}
DAY, WEIGHT = pl.col("3.01 Date of procedure"), pl.col("2.03 Weight")
DIED = ((pl.col("date_of_death") - DAY).dt.total_days() <= 30).fill_null(value=False)


@pytest.fixture(scope="module")
def clean(extract):
    """Without the faulty weights, and without copies, whose order would matter."""
    days = (DAY - pl.col("date_of_birth")).dt.total_days()
    return extract.unique(["patient_id", DAY], maintain_order=True).filter(
        WEIGHT.is_between(1, 6 + days / 80)
    )


@pytest.fixture(scope="module")
def local(clean, tables):
    return congenital.develop(clean, tables, **SETTINGS)


def test_the_fit_is_an_ordinary_logistic_regression_on_the_papers_terms(clean, tables, local):
    scored = congenital.score(clean, tables, episodes="fixed").with_columns(
        risk=local.risk, tested=local.tested
    )
    scored = scored.filter(pl.col("risk").is_not_nan())
    days, procedure, tested = (
        (DAY - pl.col("date_of_birth")).dt.total_days(),
        pl.col("specific_procedure"),
        scored["tested"],
    )
    groups = {diagnosis: group.level for group in local.diagnosis_groups for diagnosis in group.diagnoses}
    design = scored.select(
        WEIGHT,
        "bypass",
        age=days / 365.25,
        infant=days > 30,
        child=days >= 365,
        procedure=pl.when((~pl.col("tested")).sum().over(procedure) >= 620)
        .then(procedure)
        .otherwise(pl.lit("rare")),
        diagnosis=pl.col("primary_diagnosis").replace_strict(groups),
        single=(pl.col("univentricular") == 1) | procedure.is_in(["Norwood", "Glenn", "Fontan"]),
        comorbidity=pl.max_horizontal("premature", "^.*_comorbidity$", "severity_of_illness"),
        era=pl.date(2022, 4, 1) <= DAY,
    ).to_dummies(["procedure", "diagnosis"], drop_first=True)
    died = scored.select(DIED).to_series()
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    peer.fit(design.filter(~tested).cast(pl.Float64).to_numpy(), died.filter(~tested))
    wanted = peer.predict_proba(design.cast(pl.Float64).to_numpy())[:, 1]
    np.testing.assert_allclose(scored["risk"], wanted, rtol=1e-5)
    area = roc_auc_score(died.filter(tested), wanted[tested.to_numpy()])
    assert local.corrected.auroc.estimate == pytest.approx(area, abs=1e-4)


def test_the_split_is_70_to_30_by_child_in_every_centre(clean, local):
    used = clean.with_columns(tested=local.tested).filter(~np.isnan(local.risk))
    sides = used.group_by("patient_id", "centre").agg(pl.col("tested").mean(), episodes=pl.len())
    assert sides["episodes"].max() > 1
    assert set(sides["tested"]) == {0, 1}
    assert sides.group_by("centre").agg(pl.col("tested").mean())["tested"].to_list() == pytest.approx(
        [0.3] * 4, abs=0.005
    )


def test_three_rising_diagnosis_groups_and_the_two_simpler_models(local):
    assert [group.level for group in local.diagnosis_groups] == ["low", "medium", "high"]
    assert np.diff([group.rate.estimate for group in local.diagnosis_groups]).min() > 0
    assert "Hypoplastic left heart" in local.diagnosis_groups[-1].diagnoses
    areas = {name: each.auroc.estimate for name, each in local.test.predictors.items()}
    assert list(areas) == ["Full model", "Procedure alone", "All but procedure"]
    assert areas["Full model"] > areas["Procedure alone"]
    assert list(local.test.subgroups) == ["age band", "anatomy", "procedure type", "era"]


def test_neither_the_test_set_nor_the_order_of_rows_shapes_the_model(clean, tables, local):
    tested = pl.lit(pl.Series(local.tested))
    altered = clean.with_columns(
        pl.when(tested).then(WEIGHT * 1.1).otherwise(WEIGHT),
        pl.when(tested).then(pl.lit("900021")).otherwise("2.01 Diagnosis").alias("2.01 Diagnosis"),
    )
    again = congenital.develop(altered.reverse(), tables, **SETTINGS)
    assert again.coefficients == local.coefficients


def test_an_anomalous_weight_is_replaced_in_development_and_excluded_from_the_test(clean, tables, local):
    used = ~np.isnan(local.risk)
    fitted, tested = (np.flatnonzero(used & side)[:2] for side in (~local.tested, local.tested))
    row = pl.int_range(pl.len())
    weight = (
        pl.when(row.is_in([fitted[0], tested[0]]))
        .then(240)
        .when(~row.is_in([fitted[1], tested[1]]))
        .then(WEIGHT)
    )
    result = congenital.develop(clean.with_columns(weight.alias("2.03 Weight")), tables, **SETTINGS)
    changes = {
        name: (part.n - local.parts[name].n, part.anomalous_weights - local.parts[name].anomalous_weights)
        for name, part in result.parts.items()
    }
    assert changes == {"development": (0, 2), "test": (-2, 2)}
    assert result.coefficients["weight"].estimate == pytest.approx(
        local.coefficients["weight"].estimate, abs=0.01
    )


def test_the_mean_for_age_is_that_of_the_band():
    reference = np.array([0.01, 0.02, 5.1, 5.9]), np.array([3.0, 4.0, 18.0, 22.0])
    assert mean_for_age(np.array([0.0, 5.5, 15.0]), *reference).tolist() == [3.5, 20, 20]


def test_the_saved_model_scores_and_monitors_by_the_papers_rule(clean, tables, local, tmp_path):
    local.save(path := tmp_path / "ours.json")
    used = ~np.isnan(local.risk)
    scored = congenital.score(clean, tables, model=path)
    np.testing.assert_allclose(scored["local_congenital_risk"].to_numpy()[used], local.risk[used], rtol=1e-9)
    review = congenital.monitor(clean, tables, model=path, limit=4.5)
    assert (review.episode_rule, review.n, review.observed) == ("fixed", local.n, local.events)
    assert any("agree by construction" in warning for warning in review.warnings)
    model = periop.load_model(path)
    assert model.audit_only
    assert "weight" not in model.fills


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"era_from": "2007-01-01"}, "congenital.empty_era: 1 Jan 2007"),
        ({"era_from": "soon"}, "calendar.not_a_day: era_from"),
        ({"test_share": 30}, "option.out_of_range: 0.3"),
        ({"name": "prais4"}, "saving.published_name"),
    ],
)
def test_bad_options_are_refused(options, code, clean, tables):
    with refused(code):
        congenital.develop(clean, tables, **options)


def test_a_small_extract_is_refused(clean, tables):
    with refused("congenital.too_small"):
        congenital.develop(clean.head(200), tables)


def test_a_model_of_made_up_children_says_so_with_each_risk(local):
    assert "fitted to made-up patients" in str(patient_document(local.model, [periop.risk(local.model)]))
