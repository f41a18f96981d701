import numpy as np
import polars as pl
import pytest
from checks import refused
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from periop.development.job import develop
from periop.development.methods.update.coefficients import free_coefficients, reassembled
from periop.development.recalibration import recalibrate
from periop.link import expit, logit
from periop.models.catalogue import list_models
from periop.scoring.score import score
from periop.synthetic.cohort import synthetic_cohort


@pytest.fixture(scope="module")
def patients():
    return score(synthetic_cohort(20_000, seed=3).drop_nulls("asa"), "sort")


def dying(table, log_odds, seed=0):
    return table.with_columns(died=np.random.default_rng(seed).random(len(table)) < expit(log_odds))


def quick(table, model="sort", **options):
    return recalibrate(table, "died", model, **{"validation": "none", **options})


def test_sort_on_cares(public_data):
    folder = public_data / "cares"
    result = recalibrate(
        folder / "cares.csv.gz",
        "thirtydaymortality",
        "sort",
        method="slope",
        mapping=folder / "sort-map.toml",
    )
    assert [each.estimate for each in result.coefficients.values()] == pytest.approx(
        [1.005822, 1.141795], abs=1e-6
    )
    assert result.corrected.auroc.estimate == pytest.approx(result.before.auroc.estimate, abs=0.001)


@pytest.mark.parametrize("needed", ["none", "intercept", "slope", "refit"])
def test_the_closed_test_finds_the_update_that_is_needed(patients, saved_risks, needed):
    old = logit(patients["sort_risk"])
    truth = {
        "none": old,
        "intercept": old + 1,
        "slope": 0.6 * old - 1,
        "refit": old + 1.5 * (patients["cancer"] == "yes").to_numpy(),
    }
    table = dying(patients, truth[needed])
    result = quick(table)
    assert result.method == needed
    assert saved_risks(result, table) == pytest.approx(result.risk, rel=1e-9)
    assert logit(result.risk) == pytest.approx(truth[needed], abs=1.0)
    assert [test.df for test in result.tests] == [12, 11, 10]


def test_the_likelihood_ratio_is_that_of_an_independent_fit(patients):
    result = quick(patients, add=["sex", "pulse"])
    columns = np.column_stack([logit(patients["sort_risk"]), patients["sex"] == "male", patients["pulse"]])
    fits = [
        LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(
            columns[:, :n], patients["died"]
        )
        for n in (1, 3)
    ]
    losses = [
        log_loss(patients["died"], fit.predict_proba(columns[:, : fit.n_features_in_]), normalize=False)
        for fit in fits
    ]
    assert result.tests[0].p == pytest.approx(stats.chi2.sf(2 * (losses[0] - losses[1]), 2), rel=1e-5)
    assert [each.estimate for each in result.coefficients.values()] == pytest.approx(
        [*fits[1].intercept_, *fits[1].coef_[0]], abs=1e-6
    )


def test_wongs_table_3_is_recovered_from_patients_drawn_from_it():
    table = score(synthetic_cohort(120_000, seed=1).drop_nulls("asa"), "sort-judgement")
    table = dying(table, logit(table["sort_judgement_risk"]))
    result = quick(table, add="judgement", scale="percent")
    table_3 = [-6.403, 0.04028, 1.487, 2.365, 3.074, 4.156, 5.028]
    for found, value in zip(result.coefficients.values(), table_3, strict=True):
        assert abs(found.estimate - value) < 3 * found.standard_error < 0.25 * abs(value)
    intercept, slope, *bands = (each.estimate for each in result.coefficients.values())
    for curve, band in zip(result.curves, [0, *bands], strict=True):
        assert curve.risk == pytest.approx(expit(intercept + band + slope * 100 * curve.base))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("sort", {"add": ["judgement", "haemoglobin", "Age", "specialty"], "scale": "percent"}),
        ("p-possum", {"method": "refit", "assume_normal": True}),
        ("possum-morbidity", {"method": "slope"}),
        ("sort-judgement", {"method": "refit"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Too few events")
def test_the_saved_file_gives_the_fits_own_risks(patients, saved_risks, model, options):
    result = quick(patients, model, **options)
    reading = {"assume_normal": options.get("assume_normal", False)}
    assert saved_risks(result, patients, **reading) == pytest.approx(result.risk, rel=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("developed", "method"),
    [
        ({"method": "gam"}, "refit"),
        ({"interactions": [("lab", "ward")]}, "refit"),
        ({"method": "tree"}, "auto"),
    ],
    ids=str,
)
def test_a_local_model_can_be_recalibrated_in_its_turn(messy, saved_risks, developed, method):
    first = develop(messy.head(2000), "died", ["weight", "lab", "ward"], validation="none", **developed)
    second = quick(messy.tail(2000), first.model, method=method, name="second")
    third = quick(messy, second.model, method="slope", name="third")
    assert saved_risks(second, messy.tail(2000)) == pytest.approx(second.risk, rel=1e-9)
    assert saved_risks(third, messy) == pytest.approx(third.risk, rel=1e-9)


def test_every_published_formula_survives_being_taken_apart():
    formulas = [
        each.formula for model in list_models() for each in model.outcomes if each.formula.kind == "logistic"
    ]
    assert len(formulas) > 5
    for formula in formulas:
        rebuilt = reassembled(formula.terms, [part.coefficient for part in free_coefficients(formula.terms)])
        assert [term.model_dump(exclude={"typical"}) for term in rebuilt] == [
            term.model_dump(exclude={"typical"}) for term in formula.terms
        ]


def test_a_refit_keeps_what_the_patients_cannot_speak_to_and_the_models_limits(patients):
    result = quick(patients.filter(pl.col("asa") != "V"), method="refit")
    absent, below = result.coefficients["asa=V"], result.coefficients["asa=IV"]
    assert (absent.estimate - below.estimate, absent.low) == (pytest.approx(4.081 - 2.388), None)
    child = score(patients.head(2).with_columns(age=pl.Series([10, 50])), result.model)
    assert child["local_sort_risk"].is_null().to_list() == [True, False]


def test_noise_gains_nothing_once_optimism_is_allowed_for(patients):
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(len(patients), 8)))
    result = quick(patients.hstack(noise), add=noise.columns, validation="bootstrap", resamples=60)
    assert result.auroc_gain.estimate < 0.001
    assert result.corrected.auroc.estimate < result.apparent.auroc.estimate
    assert result.tests[0].p > 0.05


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"name": "sort"}, "saving.published_name"),
        ({"name": "../x"}, "saving.bad_name"),
        ({"scale": "percent"}, "recalibrate.scale_alone"),
        ({"add": "sex", "method": "refit"}, "recalibrate.add_with_method"),
        ({"add": "died"}, "predictors.outcome"),
        ({"add": "synthetic"}, "recalibrate.nothing_to_add"),
        ({"model": "paediatric-tree", "method": "refit"}, "recalibrate.no_coefficients"),
    ],
)
def test_mistakes_are_explained(patients, options, code):
    with refused(code):
        quick(patients, **options)
