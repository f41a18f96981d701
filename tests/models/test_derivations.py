"""Inputs that follow from others. Clearances are Cockcroft and Gault's, worked out by hand beside each case."""

import math

import polars as pl
import pytest
from checks import codes, refused
from hypothesis import given
from hypothesis import strategies as st

from periop import list_models, load_model, risk, score
from periop.models.patient import patient_risks

NOES = (
    "thoracic_aorta previous_cardiac_surgery rest_angina recent_infarct endocarditis critical_state insulin"
)
WELL = dict.fromkeys([*NOES.split(), "lung_disease", "arteriopathy", "poor_mobility"], "no")
WELL |= {"age": 60, "sex": "male", "euroscore_urgency": "elective", "cardiac_procedures": "isolated CABG"}
WELL |= {"nyha": "I"}
HEART = WELL | {"lv_function": "good", "pulmonary_hypertension": "none"}
BMI = """
format = 1
name = "bmi"
title = "Made up"
population = "Anybody."
inputs = [
    { name = "bmi", label = "BMI", min = 10, max = 90 },
    { name = "mass", label = "Mass", min = 1, max = 400 },
    { name = "height", label = "Height", min = 0, max = 250 },
]
[[derivations]]
input = "bmi"
factors = [{ kind = "number", input = "mass" }]
divisors = [{ kind = "number", input = "height", coefficients = [0, 1] }]
[[outcomes]]
name = "death"
label = "Death"
formula = { kind = "logistic", intercept = -5, terms = [{ kind = "number", input = "bmi", coefficients = [0.1] }] }
"""


def expit(log_odds):
    return 1 / (1 + math.exp(-log_odds))


def with_kidneys(level, **more):
    return risk("euroscore2", HEART | more, renal_impairment=level).risk


def scored(answers, **options):
    return score(pl.DataFrame([answers]), "euroscore2", **options).row(0, named=True)


def test_numbers_answer_their_bands_everywhere():
    answers = WELL | {
        "lv_function": "40%",
        "pulmonary_hypertension": "25 mmHg",
        "renal_impairment": "90 mL/min",
    }
    (in_a_batch,) = patient_risks(load_model("euroscore2"), "death", [answers])
    found = {risk("euroscore2", answers).risk, scored(answers)["euroscore2_risk"], in_a_batch.risk}
    assert list(found) == [pytest.approx(expit(-5.324537 + 0.0285181 + 0.3150652))]
    assert round(found.pop(), 4) == 0.0068


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("lv_function", {20: "very poor", 21: "poor", 30: "poor", "50%": "moderate", 51: "good"}),
        ("pulmonary_hypertension", {30: "none", 31: "moderate", 55: "moderate", "56 mm Hg": "severe"}),
        ("renal_impairment", {"50 ml/min": "severe", "85 mL/min": "moderate", ">90 mL/min": "none"}),
    ],
)
def test_the_edges_of_the_bands(name, levels):
    patient = HEART | {"renal_impairment": "none"}
    for number, level in levels.items():
        assert (
            risk("euroscore2", patient | {name: number}).risk
            == risk("euroscore2", patient | {name: level}).risk
        )


@pytest.mark.parametrize(
    "answer",
    [{"renal_impairment": 90}, {"renal_impairment": "90 µmol/L"}, {"lv_function": 2}, {"lv_function": 0.4}],
)
def test_a_number_that_could_be_something_else_is_refused(answer):
    with refused("answer.not_understood"):
        risk("euroscore2", answer)


def test_a_bare_clearance_needs_a_column_or_a_mapping_that_says_so():
    with refused("scoring.none_scored"):
        scored(HEART | {"renal_impairment": 60})
    found = [
        scored(HEART | {name: 60}) for name in ("CrCl", "Creatinine clearance", "Renal impairment (mL/min)")
    ]
    found.append(scored(HEART | {"renal_impairment": 60}, mapping={"renal_impairment": {"unit": "mL/min"}}))
    assert {row["euroscore2_risk"] for row in found} == {with_kidneys("moderate")}
    assert risk("euroscore2", HEART, creatinine_clearance=60).risk == with_kidneys("moderate")


@pytest.mark.parametrize(
    ("sex", "weight", "creatinine", "level"),
    [
        ("male", 81, 1, "none"),  # 80 x 81 / 72 = 90
        ("male", 76.5, 1, "moderate"),  # 85
        ("female", 81, "88.4 µmol/L", "moderate"),  # 76.5
        ("male", 90, 2, "severe"),  # 50
    ],
)
def test_clearance_is_worked_out(sex, weight, creatinine, level):
    answers = HEART | {"sex": sex, "weight": weight, "creatinine": creatinine, "dialysis": "no"}
    one = risk("euroscore2", answers)
    assert one.risk == scored(answers)["euroscore2_risk"] == with_kidneys(level, sex=sex)
    assert one.note is None


def test_dialysis_replaces_the_clearance_and_is_never_assumed_away():
    failing = HEART | {"weight": 70, "creatinine": 6}
    unasked = risk("euroscore2", failing)
    assert (unasked.risk_min, unasked.risk_max) == (with_kidneys("dialysis"), with_kidneys("severe"))
    assert "note.source_missing" in codes(unasked.notes)
    for answers in (failing, HEART, HEART | {"crcl": 12}):
        assert risk("euroscore2", answers, dialysis="yes").risk == with_kidneys("dialysis")
    assert risk("euroscore2", HEART, crcl=12, dialysis="#REF!").risk is None


@given(
    st.fixed_dictionaries(
        {
            "age": st.integers(18, 95),
            "sex": st.sampled_from(["male", "female"]),
            "weight": st.floats(30, 200),
            "creatinine": st.floats(0.3, 12),
            "dialysis": st.booleans(),
        }
    ),
    st.dictionaries(
        st.sampled_from(["age", "sex", "weight", "creatinine", "dialysis"]), st.sampled_from([None, "#REF!"])
    ),
)
def test_losing_a_source_only_widens_the_range(answers, lost):
    whole, part = (risk("euroscore2", HEART | answers | each) for each in ({}, lost))
    assert part.risk_min <= whole.risk <= part.risk_max


def test_a_stated_answer_stands_and_a_bad_source_stops_only_the_rows_that_need_it():
    sources = HEART | {"weight": 81, "creatinine": 1, "dialysis": "no"}
    stated = risk("euroscore2", sources, renal_impairment="severe")
    assert (stated.risk, codes(stated.notes)) == (with_kidneys("severe"), ["note.answers_disagree"])
    undeclared = sources | {"creatinine": 90}
    assert scored(undeclared | {"renal_impairment": "none"})["euroscore2_risk"] == with_kidneys("none")
    with refused("scoring.none_scored"):
        scored(undeclared)
    with refused("columns.not_found", names=["body_weight"]):
        scored(HEART | {"creatinine": 1})
    with refused("columns.not_found", names=["renal_impairment"]):
        scored(HEART)


def test_a_number_is_derived_too(tmp_path):
    (path := tmp_path / "bmi.toml").write_text(BMI)
    assert risk(path, mass=100, height=2).risk == pytest.approx(expit(-2.5))
    between = risk(path, mass="80-120", height=2)
    assert (between.risk_min, between.risk_max) == pytest.approx((expit(-3), expit(-2)))
    assert risk(path, mass=100, height=0).risk is None
    assert codes(risk(path, mass=100, height=200).notes) == ["value.implausible"]
    assert risk(path, bmi=25.4, mass=100, height=2).note is None
    assert codes(risk(path, bmi=35, mass=100, height=2).notes) == ["note.answers_disagree"]


@pytest.mark.parametrize("source", ["bmi", "nothing"])
def test_a_derivation_needs_other_inputs(tmp_path, source):
    (path := tmp_path / "bmi.toml").write_text(BMI.replace('input = "mass"', f'input = "{source}"'))
    with refused("model.invalid"):
        load_model(path)


@pytest.mark.parametrize(
    ("model", "answers", "disagree"),
    [
        ("nela", {"cancer": "no", "malignancy": "distant"}, True),
        ("p-possum", {"cancer": "no", "malignancy": "yes"}, True),
        ("nela", {"urgency": "elective", "nela_urgency": "2-6 h"}, True),
        ("nela", {"urgency": "emergency", "nela_urgency": "6-18 h", "malignancy": "distant"}, False),
        ("nela", {"cancer": "yes", "malignancy": "none", "urgency": "elective"}, False),
    ],
)
def test_only_a_certain_contradiction_is_noted(model, answers, disagree):
    (in_a_batch,) = patient_risks(load_model(model), load_model(model).outcome().name, [answers])
    for result in (risk(model, answers), in_a_batch):
        assert ("note.answers_disagree" in codes(result.notes)) == disagree


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("white_cells", "12 /uL"),
        ("white_cells", "60 /uL"),
        ("haemoglobin", "17 g/L"),
        ("creatinine", "6 µmol/L"),
        ("albumin", "4.5 g/L"),
        ("duration", "3 minutes"),
    ],
)
def test_a_usual_value_under_a_smaller_unit_is_refused(name, typed):
    model = next(model for model in list_models() if name in model.questions)
    with refused("answer.not_understood"):
        risk(model, {name: typed})
