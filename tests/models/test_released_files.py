"""Files that periop 0.1.0 and 0.3.0 saved still open, and mean what they did.

Never regenerate ``first_release/`` or ``release_0_3/``. Their models were fitted to made-up patients.
 The expected risks are
worked out here from each file's own numbers, by the rules in docs/reference/model-files.md.
"""

import json
import math
import random
from bisect import bisect_right
from pathlib import Path
from statistics import fmean

import polars as pl
import pytest

from periop import load_model, score

SAVED = Path(__file__).with_name("first_release")
LATER = SAVED.with_name("release_0_3")
KINDS = ["recalibrated", "logistic", "tree", "gam", "panel", "congenital"]
USUAL = {"age": (18, 95), "haemoglobin": (7, 17), "urea": (2, 25), "egfr": (10, 120), "weight": (2, 40)}


def value_of(term, patient, filled, risks):
    answer = patient.get(term.get("input"))
    match term["kind"]:
        case "levels":
            return term["values"].get(answer, 0)
        case "product":
            return math.prod(value_of(each, patient, filled, risks) for each in term["factors"])
        case "pair":
            rows, columns = (weights_on(term[side], patient, filled) for side in ("rows", "columns"))
            return sum(
                one * other * term["values"][row][column] for row, one in rows for column, other in columns
            )
        case "bands":
            return term["values"][bisect_right(term["edges"], answer)]
        case "missing":
            return term["coefficient"] * (term["input"] in filled)
        case "number":
            x = {"none": float, "log": math.log, "sqrt": math.sqrt}[term["transform"]](answer)
            x = min(max(x, term.get("min", -math.inf)), term.get("max", math.inf)) - term["centre"]
            return sum(weight * x**power for power, weight in enumerate(term["coefficients"], start=1))
        case "spline":
            knots = term["knots"]
            x = min(max(answer, knots[0]), knots[-1])
            piece = bisect_right(knots[:-1], x) - 1
            return sum(
                weight * (x - knots[piece]) ** power for power, weight in enumerate(term["pieces"][piece])
            )
    risk = risks[term["outcome"]]
    return term["coefficient"] * {"logit": math.log(risk / (1 - risk)), "probability": risk}[term["scale"]]


def weights_on(side, patient, filled):
    answer, knots = patient[side["input"]], side["knots"]
    if side["levels"]:
        return [(side["levels"].index(answer), 1)]
    if side["missing"] and side["input"] in filled:
        return [(len(knots), 1)]
    x = min(max(answer, knots[0]), knots[-1])
    below = bisect_right(knots[:-1], x) - 1
    share = (x - knots[below]) / (knots[below + 1] - knots[below])
    return [(below, 1 - share), (below + 1, share)]


def leaf_of(trees, node, values):
    while (term := trees["term"][node]) >= 0:
        node = trees["right" if values[term] >= trees["threshold"][node] else "left"][node]
    return node


def by_hand(model, patient):
    filled = {name: model["fills"][name]["value"] for name, answer in patient.items() if answer is None}
    risks, leaves = {}, {}
    for outcome in model["outcomes"]:
        name, formula = outcome["name"], outcome["formula"]
        values = [value_of(term, patient | filled, filled, risks) for term in formula.get("terms", ())]
        if formula["kind"] == "logistic":
            risks[name] = 1 / (1 + math.exp(-formula["intercept"] - sum(values)))
            risks[name] += risks.get(formula.get("after"), 0) * (1 - risks[name])
            continue
        if formula["kind"] == "trees":
            leaves[name] = [leaf_of(formula, root, values) for root in formula["roots"]]
        risks[name] = fmean(formula["risk"][leaf] for leaf in leaves[formula.get("outcome", name)])
    return [risks[outcome["name"]] for outcome in model["outcomes"] if not outcome["internal"]]


def answer_to(question, model, draw):
    name = question["name"]
    if name in model["fills"] and draw.random() < 0.15:
        return None
    if question["kind"] == "number":
        return draw.uniform(*((0, 15) if (model["name"], name) == ("congenital", "age") else USUAL[name]))
    barred = {level for limit in model["limits"] if limit["input"] == name for level in limit["levels"]}
    return draw.choice(
        [each["name"] for each in question["levels"] if each["name"] not in {"missing", *barred}]
    )


@pytest.mark.parametrize("release", [SAVED, LATER], ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_gives_the_risks_that_its_numbers_say(kind, release):
    path, draw = release / f"{kind}.json", random.Random(0)
    model = json.loads(path.read_text(encoding="utf-8"))
    patients = [{each["name"]: answer_to(each, model, draw) for each in model["inputs"]} for _ in range(40)]
    scored = score(pl.DataFrame(patients), path).select(pl.col("^.*_risk$")).select(pl.col(pl.Float64))
    assert scored.n_unique() > 1
    for patient, risks in zip(patients, scored.rows(), strict=True):
        assert list(risks) == pytest.approx(by_hand(model, patient), rel=1e-10)


def test_a_mapping_file():
    table = pl.DataFrame(
        {
            "Birth": "1950-03-01",
            "Operated": "2020-03-01",
            "ASA_preop": ["severe", "9"],
            "Hb": 104,
            "sex": "male",
        }
    )
    model = json.loads((SAVED / "logistic.json").read_text(encoding="utf-8"))
    patient = {"age": 70, "urgency": "urgent", "haemoglobin": 10.4, "sex": "male"}
    expected = [by_hand(model, patient | {"asa": asa})[0] for asa in ("III", None)]
    scored = score(table, SAVED / "logistic.json", mapping=SAVED / "mapping.toml")
    assert scored["logistic_risk"].to_list() == pytest.approx(expected, rel=1e-10)


def test_a_later_mapping_file_and_a_panels_form_for_patients_not_yet_admitted():
    table = pl.DataFrame(
        {
            "Years": 70,
            "Grade": ["severe", "9"],
            "Hb": 10.4,
            "Measured in": "g/dL",
            "NCEPOD": 2,
        }
    )
    model = json.loads((LATER / "gam.json").read_text(encoding="utf-8"))
    expected = [
        by_hand(model, {"age": 70, "urgency": "urgent", "haemoglobin": 10.4, "asa": asa})[0]
        for asa in ("III", None)
    ]
    scored = score(table, LATER / "gam.json", mapping=LATER / "mapping.toml")
    assert scored["gam_risk"].to_list() == pytest.approx(expected, rel=1e-10)
    panel = load_model(LATER / "panel.json")
    assert panel.questions.keys() - panel.ahead.questions.keys() == {"drug_opioid", "admission_source"}


@pytest.mark.parametrize("kind", KINDS[:-1])  # the congenital file has no such note
def test_a_model_that_said_in_a_note_that_it_was_synthetic_still_is(kind):
    path = SAVED / f"{kind}.json"
    assert "synthetic" not in json.loads(path.read_text(encoding="utf-8"))
    assert load_model(path).synthetic
