"""An answer that nobody gave is not one that was not measured: its range holds every risk that it could have had."""

import json
import math
from pathlib import Path

import polars as pl
import pytest
from checks import codes
from hypothesis import given
from hypothesis import strategies as st

import periop
from periop.models.patient import patient_risks

SAVED = Path(__file__).with_name("first_release")


def albumin_model(tmp_path, missing):
    """Log odds of -2 - 0.5 (albumin - 3.5), plus ``missing`` if it was not measured."""
    terms = [
        {"kind": "number", "input": "alb", "centre": 3.5, "coefficients": [-0.5]},
        {"kind": "missing", "input": "alb", "coefficient": missing},
    ]
    formula = {"kind": "logistic", "intercept": -2, "terms": terms}
    fields = {"format": 1, "name": "local", "title": "Local", "population": "Anyone"}
    fields |= {"inputs": [{"kind": "number", "name": "alb", "label": "Albumin", "min": 1, "max": 6}]}
    fields |= {
        "fills": {"alb": {"value": 3.5}},
        "outcomes": [{"name": "y", "label": "Y", "formula": formula}],
    }
    (tmp_path / "local.json").write_text(json.dumps(fields))
    return periop.load_model(tmp_path / "local.json")


def expit(log_odds):
    return 1 / (1 + math.exp(-log_odds))


@pytest.mark.parametrize(("missing", "ends"), [(-3, (-5, -0.75)), (0.5, (-3.25, -0.75)), (2, (-3.25, 0))])
def test_the_range_is_from_the_lowest_to_the_highest_of_measured_and_not(tmp_path, missing, ends):
    model, expected = albumin_model(tmp_path, missing), pytest.approx(list(map(expit, ends)))
    omitted, unmeasured = periop.risk(model), periop.risk(model, alb=None)
    assert (omitted.risk, codes(omitted.notes)) == (None, ["note.unknown"])
    assert [omitted.risk_min, omitted.risk_max] == expected
    assert (unmeasured.risk, codes(unmeasured.notes)) == (pytest.approx(expit(-2 + missing)), ["note.filled"])
    assert periop.risk(model, alb="not measured").risk == unmeasured.risk

    batch = patient_risks(model, "y", [{}, {"alb": None}, {"alb": 3.5}])
    table = periop.score(pl.DataFrame({"alb": ["#REF!", None, "3.5"]}), model)
    for risks in ([each.risk for each in batch], table["local_risk"].to_list()):
        assert risks == [None, unmeasured.risk, pytest.approx(expit(-2))]
    assert [batch[0].risk_min, batch[0].risk_max] == expected
    assert list(table.select("local_risk_min", "local_risk_max").row(0)) == expected


@pytest.mark.parametrize("kind", ["logistic", "tree", "gam", "panel"])
@given(data=st.data())
def test_leaving_answers_out_widens_a_fitted_models_risk_and_never_moves_it(kind, data):
    model = periop.load_model(SAVED / f"{kind}.json")
    answers = {}
    for question in model.inputs:
        if question.kind == "number":
            values = st.floats(max(question.min, 18 * (question.name == "age")), question.max)
        else:
            values = st.sampled_from(question.level_names)
        answers[question.name] = data.draw(st.none() | values if question.name in model.fills else values)
    kept = data.draw(st.sets(st.sampled_from(sorted(answers)), min_size=len(answers) - 2))
    outcome = model.reported[-1].name
    whole, part = patient_risks(model, outcome, [answers, {name: answers[name] for name in kept}])
    if whole.risk is not None:
        assert part.risk_min - 1e-9 <= whole.risk <= part.risk_max + 1e-9
