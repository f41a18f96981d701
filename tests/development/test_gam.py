"""The GAM's random effects and pairs, on patients whose true risks are known."""

import numpy as np
import polars as pl
import pytest
from checks import refused
from sklearn.metrics import log_loss

import periop
from periop.development.design.dataset import Category, Dataset
from periop.development.methods.gam.method import GamMethod
from periop.development.methods.gam.summary import described
from periop.link import expit, logit
from periop.reports.builders import document_of
from periop.reports.rendering.page import render_page
from periop.vocabulary.inputs import CategoryInput, Level

PREDICTORS = ["age", "urea", "urgent", "site", "noise"]


def gam(table, predictors, **options):
    return periop.develop(table, "died", predictors, method="gam", name="g", validation="none", **options)


def patients(size, seed=0, together=1.0):
    random = np.random.default_rng(seed)
    age, urea, noise = random.normal(size=(3, size))
    urgent, site, unmeasured = (
        random.random(size) < 0.4,
        random.integers(4, size=size),
        random.random(size) < 0.2,
    )
    urea[unmeasured] = 0
    pairs = 0.5 * age * urea + urgent * (site - 1.5) * 0.7 - 1.5 * urgent * unmeasured
    risk = expit(0.6 * age + 0.5 * urea + urgent + 0.3 * site + together * pairs - 2.3)
    columns = {
        "age": np.round(60 + 9 * age.clip(-4, 4)),
        "urea": pl.Series(np.where(unmeasured, np.nan, np.exp(1.8 + 0.5 * urea.clip(-3, 3)))).fill_nan(None),
        "urgent": np.where(urgent, "yes", "no"),
        "site": np.array(["head", "chest", "belly", "limb"])[site],
    }
    return pl.DataFrame({**columns, "noise": noise, "risk": risk, "died": random.random(size) < risk})


@pytest.fixture(scope="module")
def table():
    return patients(12_000)


@pytest.fixture(scope="module")
def result(table):
    return gam(table, PREDICTORS)


def test_the_true_pairs_are_found_saved_and_drawn(table, result, saved_risks):
    found = {(pair.rows.name, pair.columns.name) for pair in result.pairs[:3]}
    assert found == {("age", "urea"), ("urgent", "site"), ("urea", "urgent")}
    assert np.std(logit(result.risk) - logit(table["risk"].to_numpy())) < 0.15
    assert saved_risks(result, table) == pytest.approx(result.risk, rel=1e-9)
    assert "What each pair adds" in render_page(document_of(result))


def test_pairs_can_be_limited_or_forbidden(table):
    assert [len(gam(table, PREDICTORS, pairs=most).pairs) for most in (0, 1)] == [0, 1]
    with refused("gam.pairs_need_shrinkage"):
        GamMethod(pairs=2, shrink=False)


def test_additive_patients_seldom_get_a_pair():
    counts = [len(gam(patients(800, seed, together=0), PREDICTORS).pairs) for seed in range(10)]
    assert counts.count(0) >= 7


def test_the_order_of_rows_does_not_matter(table, result):
    assert gam(table.reverse(), PREDICTORS).model.outcomes == result.model.outcomes


def test_drivers_add_up_from_the_average_patient(result):
    answers = {"age": 80, "urea": None, "urgent": "yes", "site": "limb", "noise": 0}
    found = periop.risk(result.model, {name: answers[name] for name in result.model.questions})
    moved = sum(np.log(driver.odds_ratio) for driver in found.drivers)
    assert logit(found.risk) - moved == pytest.approx(logit(result.risk).mean())
    assert ("urgent", "site") in [driver.inputs for driver in found.drivers]


def test_a_model_with_pairs_can_be_refitted(result):
    other = patients(4000, 1, together=0.5)
    refitted = periop.recalibrate(other, "died", result.model, method="refit", validation="none")
    assert refitted.coefficients["age:urea (multiple)"].estimate == pytest.approx(0.5, abs=0.25)


@pytest.mark.parametrize(
    ("levels", "size", "spread", "trials"),
    [(8, 1600, 0.7, 100), (20, 3000, 0.3, 60), (150, 6000, 0.7, 20), (50, 5000, 0.25, 40)],
)
def test_intervals_for_levels_cover(levels, size, spread, trials):
    random, covered = np.random.default_rng(0), []
    question = CategoryInput(name="op", label="op", levels=[Level(name=str(at)) for at in range(levels)])
    for _ in range(trials):
        codes, truth = random.integers(levels, size=size), random.normal(0, spread, levels)
        data = Dataset.of([Category(question, codes)], random.random(size) < expit(truth[codes] - 2))
        (term,), _ = described(GamMethod().fit(data), 0.95)
        truth -= truth[codes].mean()
        covered += [*(term.low < truth) & (truth < term.high)]
    assert 0.93 <= np.mean(covered) <= 0.97


def test_a_level_with_twelve_deaths_has_a_wide_interval_and_a_new_level_takes_the_average():
    deaths = {"A": 2, "B": 5, "C": 10, "D": 12, "E": 30, "F": 60}
    table = pl.DataFrame(
        [(op, at < count) for op, count in deaths.items() for at in range(200)], ["op", "died"], orient="row"
    )
    result = gam(table, "op")
    (term,) = result.terms
    assert (term.high - term.low)[3] / 2 == pytest.approx(0.5, abs=0.1)
    new = periop.risk(result.model, op="G")
    assert logit(new.risk) == pytest.approx(logit(result.risk).mean(), abs=0.01)
    assert "new to the model" in new.note


def test_nested_codes_borrow_from_their_group():
    random = np.random.default_rng(0)
    group, member = random.integers([[12], [40]], size=(2, 5000))
    truth = random.normal(0, 1, 12)[group] + random.normal(0, 0.3, (12, 40))[group, member] - 2
    codes = [f"{'ABCDEFGHJKLM'[each]}{own:02}" for each, own in zip(group, member, strict=True)]
    table = pl.DataFrame({"code": codes, "died": random.random(5000) < expit(truth)})
    nested, flat = (
        np.std(logit(gam(table, "code", codes=each).risk) - truth) for each in ({"code": "prefix"}, None)
    )
    assert nested < 0.4 < 0.55 < flat


def test_boosting_is_compared_on_the_same_folds():
    some = patients(2500, together=2)
    options = {"method": "gam", "folds": 2, "repeats": 1, "boosting": True, "pairs": 0}
    result = periop.develop(some, "died", PREDICTORS, **options)
    found = result.boosting
    assert found.model.log_loss == pytest.approx(log_loss(some["died"], result.held_out))
    assert found.cost.estimate == pytest.approx(found.model.log_loss - found.boosting.log_loss)
    assert found.cost.low > 0
    assert found.boosting.log_loss > log_loss(some["died"], some["risk"])
    assert "Boosting is more accurate" in render_page(document_of(result))
    assert periop.develop(some.reverse(), "died", PREDICTORS, workers=1, **options).boosting == found


@pytest.mark.filterwarnings("ignore:Too few events")
def test_boosting_gets_folds_of_its_own_or_says_why_not():
    enough, few = (
        periop.develop(patients(size), "died", "age", resamples=10, boosting=True).boosting
        for size in (400, 40)
    )
    assert enough.scheme.kind == "cv"
    assert enough.model.performance.auroc.estimate > 0.55
    assert few.boosting is None
    assert "10 events" in few.cost.note
