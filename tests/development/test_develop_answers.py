"""Right answers: from R, from the papers' own models, and on noise."""

import numpy as np
import polars as pl
import pytest
from checks import warned

from periop.development.job import develop
from periop.link import expit, logit
from periop.scoring.score import score
from periop.stats import auroc

WHOLE = ["years", "marker", "noise", "grade", "flag"]
CARES = [
    *(
        "AGE",
        "GENDER",
        "PreopEGFRMDRD",
        "Preoptransfusionwithin30days",
        "AnaestypeCategory",
        "PriorityCategory",
    ),
    *("SurgRiskCategory", "Anemiacategorybinned", "RDW15.7", "ASAcategorybinned"),
    *(f"{name}RCRICategory" for name in ("CVA", "IHD", "CHF", "DMinsulin", "Creatinine")),
]


@pytest.mark.parametrize(
    ("case", "predictors", "options"),
    [
        ("glm", WHOLE, {}),
        ("reduced", WHOLE, {"eliminate": 0.05}),
        (
            "bands",
            ["years", "grade", "flag"],
            {"cuts": {"years": [65, 80]}, "interactions": [("grade", "flag")]},
        ),
    ],
)
def test_coefficients_agree_with_glm(gold, gold_table, case, predictors, options):
    found = develop(gold_table, "died", predictors, validation="none", **options).coefficients.values()
    assert [each.estimate for each in found] == pytest.approx(gold[case]["coefficients"], abs=1e-8)
    assert [each.standard_error for each in found] == pytest.approx(gold[case]["errors"], rel=1e-5)


def test_the_univariable_table_agrees_with_glm_and_chisq_test(gold, gold_table):
    grade = develop(gold_table, "died", WHOLE, validation="none").univariable[3]
    assert grade.p == pytest.approx(gold["grade_alone"]["p"], rel=1e-6)
    assert grade.rows[0].odds_ratio is None
    ratios = [row.odds_ratio.estimate for row in grade.rows[1:]]
    assert ratios == pytest.approx(np.exp(gold["grade_alone"]["coefficients"][1:]))
    assert [row.n for row in grade.rows] == gold_table["grade"].value_counts().sort("grade")[
        "count"
    ].to_list()


def test_the_gam_agrees_with_mgcv(gold, gold_table):
    result = develop(
        gold_table,
        "died",
        ["years", "marker", "grade", "flag"],
        method="gam",
        shrink=False,
        validation="none",
    )
    assert logit(result.risk[:60]) == pytest.approx(gold["gam"]["bam"], abs=0.01)
    assert logit(result.risk[:60]) == pytest.approx(gold["gam"]["gam"], abs=0.03)


def test_separation_names_the_level_and_gives_firths_risks():
    table = pl.DataFrame({"procedure": ["A"] * 10 + ["B"] * 10, "died": [1] * 3 + [0] * 17})
    with warned("develop.few_events"):
        result = develop(table, "died", "procedure")
    assert result.warnings[-1].fields["where"] == "procedure=B (10 patients, no events)"
    assert result.coefficients["procedure=B"].estimate == pytest.approx(-2.28238, abs=1e-5)
    assert result.risk.sum() == pytest.approx(3)


def draw(random, size, **shares):
    return {
        name: random.choice(list(p), size, p=np.divide(list(p.values()), sum(p.values())))
        for name, p in shares.items()
    }


def test_sort_is_recovered_from_patients_drawn_from_it():
    random, size = np.random.default_rng(0), 200_000
    table = pl.DataFrame(
        draw(
            random,
            size,
            asa={"I": 32, "II": 45, "III": 19, "IV": 3, "V": 1},
            urgency={"elective": 65, "expedited": 13, "urgent": 20, "immediate": 2},
            severity={"minor": 9, "intermediate": 25, "major": 33, "xmajor": 34},
            specialty={"vascular": 22, "urology": 78},
            cancer={"no": 9, "yes": 1},
            smoker={"no": 9, "yes": 1},
            sex={"female": 55, "male": 45},
        )
    ).with_columns(age=random.integers(18, 95, size))
    predictors = table.columns
    table = table.with_columns(died=random.random(size) < score(table, "sort")["sort_risk"].to_numpy())
    options = {
        "cuts": {"age": [65, 80]},
        "reference": {"specialty": "urology"},
        "screen": 0.1,
        "eliminate": 0.001,
    }
    found = develop(table, "died", predictors, by_level=True, validation="none", **options).coefficients
    table_4 = {
        **{
            "intercept": -7.366,
            "asa=III": 1.411,
            "asa=IV": 2.388,
            "asa=V": 4.081,
            "urgency=expedited": 1.236,
        },
        **{
            "urgency=urgent": 1.657,
            "urgency=immediate": 2.452,
            "severity=xmajor": 0.381,
            "specialty=vascular": 0.712,
        },
        **{"cancer": 0.667, "age=65 to <80": 0.777, "age=80+": 1.591},
    }
    assert found.keys() == table_4.keys()
    for term, value in table_4.items():
        assert abs(found[term].estimate - value) < 3 * found[term].standard_error < 0.3


def test_the_paediatric_tree_is_recovered_from_children_drawn_from_it():
    # The paper gives the groups' sizes; how they divide between leaves, and the unused answers, are made up.
    leaves = {
        "no no no - - -": 174_798, "no no yes - - -": 90, "no yes - no - -": 2821, "no yes - yes - -": 236,
        "yes - - - no no": 3432, "yes - - - no yes": 900, "yes - - - yes no": 460, "yes - - - yes yes": 386,
    }  # fmt: skip
    names = ["ventilated", "oxygen", "dnr", "sepsis", "inotropes", "emergent"]
    random = np.random.default_rng(0)
    answers = np.repeat([leaf.split() for leaf in leaves], [2 * n for n in leaves.values()], axis=0)
    chance = np.where(random.random(answers.shape) < [0, 0.5, 0.002, 0.06, 0.002, 0.16], "yes", "no")
    table = pl.DataFrame(np.where(answers == "-", chance, answers), names, orient="row")
    size = len(table)
    table = table.with_columns(
        age=5, year=random.integers(2012, 2015, size), asthma=random.random(size) < 0.06
    )
    truth = score(table, "paediatric-tree")
    table = table.with_columns(died=random.random(size) < truth["paediatric_tree_risk"].to_numpy())
    result = develop(table, "died", [*names, "asthma"], method="tree", tune_by="year", validation="none")
    # The smallest leaves have about 15 deaths, so chance can leave one of them in the next group.
    assert (score(table, result.model)["local_tree_group"] != truth["paediatric_tree_group"]).mean() < 0.002
    risks = [group.risk.estimate for group in result.tree.groups]
    assert risks == pytest.approx([0.00075, 0.01347, 0.03299, 0.12552, 0.38601], rel=0.2)
    assert result.tree.specificity.estimate == pytest.approx(0.957, abs=0.002)
    assert result.tree.sensitivity.estimate == pytest.approx(0.789, abs=0.03)
    (rule,) = result.tree.groups[-1].rules
    assert set(rule.split(" and ")) == {"ventilated = yes", "inotropes = yes", "emergent = yes"}
    assert (
        result.tree.logistic_specificity.estimate
        >= next(r for r in result.tree.tuning if r.chosen).specificity.estimate
    )


def test_a_crude_tree_does_not_win_by_landing_near_the_specificity():
    random, names = (
        np.random.default_rng(0),
        ["ventilated", "oxygen", "dnr", "sepsis", "inotropes", "emergent"],
    )
    table = pl.DataFrame(random.random((100_000, 6)) < [0.1, 0.1, 0.02, 0.2, 0.2, 0.3], names, orient="row")
    truth = score(table.with_columns(age=5), "paediatric-tree")["paediatric_tree_risk"].to_numpy()
    result = develop(
        table.with_columns(died=random.random(100_000) < truth),
        "died",
        names,
        method="tree",
        validation="none",
    )
    assert len(result.tree.groups) == 5
    assert np.abs(result.risk - truth).mean() < 0.001


@pytest.mark.filterwarnings("ignore:Too few events")
@pytest.mark.parametrize(
    "options",
    [{"screen": 0.1, "eliminate": 0.05}, {"method": "tree", "depth": 3, "groups": 4}, {"method": "gam"}],
    ids=str,
)
def test_45_candidates_of_noise_validate_at_chance(options):
    random = np.random.default_rng(1)
    table = pl.DataFrame(random.integers(0, [2, 2, 6] * 15, (3000, 45)))
    result = develop(
        table.with_columns(died=random.random(3000) < 0.12), "died", table.columns, repeats=1, **options
    )
    assert result.corrected.auroc.estimate == pytest.approx(0.5, abs=0.045)
    assert result.apparent.auroc.estimate > result.corrected.auroc.estimate


@pytest.mark.parametrize(
    "options",
    [{"pool": {"surgeon": 115}}, {"method": "tree", "depth": 2, "min_leaf": 100}, {"method": "gam"}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Too few events")
def test_500_levels_of_noise_validate_at_chance(options):
    random, size = np.random.default_rng(2), 60_000
    table = pl.DataFrame({"surgeon": random.integers(500, size=size), "died": random.random(size) < 0.05})
    result = develop(table, "died", "surgeon", categorical="surgeon", validation="cv", repeats=1, **options)
    assert result.corrected.auroc.estimate == pytest.approx(0.5, abs=0.02)


@pytest.mark.filterwarnings("ignore:Too few events")
def test_the_bootstrap_repeats_the_selection():
    random = np.random.default_rng(3)
    table = pl.DataFrame(random.normal(size=(500, 30)))
    table = table.with_columns(died=random.random(500) < expit(table[:, 0].to_numpy() - 1.5))
    selected = develop(table, "died", table.columns[:-1], eliminate=0.1, resamples=60)
    fixed = develop(table, "died", list(selected.coefficients)[1:], resamples=60)
    assert selected.apparent.auroc.estimate == pytest.approx(fixed.apparent.auroc.estimate)
    assert selected.corrected.auroc.estimate < fixed.corrected.auroc.estimate - 0.02
    curves = selected.apparent.curve, selected.corrected.curve
    assert np.ptp(logit(curves[1].observed)) < 0.9 * np.ptp(logit(curves[0].observed))


@pytest.mark.parametrize(("outcome", "boosting"), [("thirtydaymortality", 0.948), ("ICUAdmgt24h", 0.916)])
def test_on_cares_the_gam_is_as_good_as_explainable_boosting(public_data, outcome, boosting):
    table = pl.read_csv(public_data / "cares" / "cares.csv.gz", infer_schema=False).drop_nulls("Indexno")
    tested = pl.col("Indexno").cast(int) % 3 == 0
    model = develop(table.filter(~tested), outcome, CARES, method="gam", validation="none").model
    scored = score(table.filter(tested), model)
    area = auroc(scored[outcome].str.to_lowercase() == "yes", scored["local_gam_risk"])
    assert area.estimate > boosting - 0.003
