"""The kinds of term that fitted models use, and the refusal of malformed files."""

import json
import math
import subprocess
import sys
from itertools import product

import numpy as np
import polars as pl
import pytest
from checks import refused
from hypothesis import given
from hypothesis import strategies as st

from periop import Model, load_model, risk, score
from periop.models.catalogue import choose, choose_all
from periop.models.files import extend
from periop.models.patient import patient_risk

X = {"kind": "number", "name": "x", "label": "x", "min": 0, "max": 10}
KIND = {"kind": "category", "name": "kind", "label": "kind", "levels": [{"name": name} for name in "abc"]}


def fields(terms, **more):
    outcome = {"name": "y", "label": "y", "formula": {"kind": "logistic", "intercept": 0, "terms": terms}}
    return {
        "format": 1,
        "name": "m",
        "title": "m",
        "population": "",
        "inputs": [X, KIND],
        "outcomes": [outcome],
    } | more


def model(terms, **more):
    return Model.model_validate(fields(terms, **more))


def log_odds(result):
    return tuple(math.log(p / (1 - p)) for p in (result.risk_min, result.risk_max))


def number(*coefficients, **more):
    return {"kind": "number", "input": "x", "coefficients": coefficients, **more}


def levels(**values):
    return {"kind": "levels", "input": "kind", "values": values}


def test_a_number_is_transformed_then_clamped_then_centred():
    curved = model([number(2, 3, transform="log", min=0.5, max=2, centre=1)])
    for x, d in ((0, -0.5), (5, math.log(5) - 1), (10, 1)):
        assert log_odds(risk(curved, x=x))[0] == pytest.approx(2 * d + 3 * d**2)


def test_a_curve_is_bounded_at_its_turning_point():
    assert log_odds(risk(model([number(-0.6, 0.1)]))) == pytest.approx((-0.9, 4))
    assert log_odds(risk(model([number(-2, 1, transform="sqrt")]), x="0-4")) == pytest.approx((-1, 0))


def test_a_spline_is_level_beyond_its_knots_and_bounded_inside_them():
    spline = model(
        [{"kind": "spline", "input": "x", "knots": [2, 4, 6], "pieces": [[0, 2, -1, 0], [0, 0, 0, -0.25]]}]
    )
    assert [log_odds(risk(spline, x=x))[0] for x in (0, 2.5, 5, 9)] == pytest.approx([0, 0.75, -0.25, -2])
    assert log_odds(risk(spline)) == pytest.approx((-2, 1))


def test_terms_that_share_an_unknown_are_bounded_together():
    # x - 0.9 x for kind c: term by term it would be -9 to 10.
    interacting = model([number(1), {"kind": "product", "factors": [levels(c=-0.9), number(1)]}])
    assert log_odds(risk(interacting, kind="c")) == pytest.approx((0, 1))


@given(
    st.lists(st.floats(-1, 1), min_size=8, max_size=8),
    st.sampled_from(["", "2-7", "3"]),
    st.sampled_from(["", "a/c", "b"]),
)
def test_bounds_are_those_of_trying_every_answer(weights, x, kind):
    a, b, c, d, e, f, g, h = weights
    bands = {"kind": "bands", "input": "x", "edges": [3, 6], "values": [f, g, h]}
    tangled = model(
        [number(a), levels(a=b, b=c), {"kind": "product", "factors": [levels(a=d, c=e), number(1)]}, bands]
    )
    low, high = {"": (0, 10), "2-7": (2, 7), "3": (3, 3)}[x]
    tried = [
        a * v + {"a": b + d * v, "b": c, "c": e * v}[k] + (f if v < 3 else g if v < 6 else h)
        for v, k in product(
            np.clip([0, 3 - 1e-12, 3, 6 - 1e-12, 6, 10], low, high), kind.replace("/", "") or "abc"
        )
    ]
    assert log_odds(risk(tangled, x=x, kind=kind)) == pytest.approx((min(tried), max(tried)), abs=1e-6)


def test_a_changed_copy_does_not_keep_the_originals_working():
    original = model([levels(a=1)])
    assert log_odds(risk(original, kind="a"))[0] == pytest.approx(1)
    changed = original.model_copy(
        update={"inputs": original.inputs[1:], "outcomes": model([levels(a=2)]).outcomes}
    )
    assert list(changed.questions) == ["kind"]
    assert log_odds(risk(changed, kind="a"))[0] == pytest.approx(2)


def test_a_fill_is_used_and_noted():
    filled = model(
        [number(0.1), {"kind": "missing", "input": "x", "coefficient": -1}], fills={"x": {"value": 4}}
    )
    assert log_odds(risk(filled, x=None))[0] == pytest.approx(-0.6)
    assert risk(filled, x=None).note == "x missing: given the model's value for a missing answer"
    assert risk(model([number(0.1)], fills={"x": {"value": 4}}), x=None).note == "x missing: taken as 4"
    assert log_odds(risk(filled, x=4))[0] == pytest.approx(0.4)


def test_an_unseen_level_takes_the_pooled_one_with_a_note():
    pooled = model([levels(c=1)], inputs=[KIND | {"unseen": "c"}])
    result = risk(pooled, kind="z")
    assert log_odds(result) == pytest.approx((1, 1))
    assert "new to the model" in result.note


def test_an_edge_that_must_be_exceeded():
    cut = model([{"kind": "bands", "input": "x", "edges": [2], "above": [2], "values": [0, 1]}])
    assert [log_odds(risk(cut, x=x))[0] for x in (2, 2.001, ">2")] == pytest.approx([0, 1, 1])


def test_a_forest_averages_its_trees():
    trees = {"kind": "trees", "terms": [number(1)], "roots": [0, 3], "term": [0, -1, -1, 0, -1, -1]}
    trees |= {"threshold": [5, 0, 0, 2, 0, 0], "left": [1, 0, 0, 4, 0, 0], "right": [2, 0, 0, 5, 0, 0]}
    forest = model(
        [], outcomes=[{"name": "y", "label": "y", "formula": trees | {"risk": [0, 0.1, 0.3, 0, 0.2, 0.6]}}]
    )
    assert [risk(forest, x=x).risk for x in (1, 2, 5)] == pytest.approx([0.15, 0.35, 0.45])


def panel():
    """Two complications, and one stump over the first one's risk that gives death by two dates."""
    stump = {
        "kind": "trees",
        "terms": [{"kind": "risk", "outcome": "a", "scale": "probability"}],
        "term": [0, -1, -1],
    }
    stump |= {"threshold": [0.7, 0, 0], "left": [1, 0, 0], "right": [2, 0, 0], "risk": [0, 0.1, 0.3]}
    summary = [{"kind": "risk", "outcome": name, "scale": "logit", "coefficient": 0.5} for name in "ab"]
    formulas = {
        "a": {"kind": "logistic", "intercept": 0, "terms": [number(0.2, typical=0.4), levels(b=0.1)]},
        "b": {"kind": "logistic", "intercept": 0, "terms": [number(0.1)]},
        "soon": stump,
        "later": {"kind": "same_trees", "outcome": "soon", "risk": [0, 0.2, 0.5]},
    }
    outcomes = [{"name": name, "label": name, "formula": formula} for name, formula in formulas.items()]
    outcomes[-1] |= {"cut_off": 0.5, "explained_by": summary}
    return model([], outcomes=outcomes, panel=True)


def test_a_panel_shares_trees_and_marks_high_risks():
    scored = score(pl.DataFrame({"x": [1, 9, None], "kind": "a"}), panel())
    assert scored.select("m_soon_risk", "m_later_risk", "m_later_risk_max", "m_later_high_risk").rows() == [
        (0.1, 0.2, 0.2, False),
        (0.3, 0.5, 0.5, True),
        (None, None, 0.5, None),
    ]


def test_drivers_add_up_an_input_over_the_outcomes_that_explain_a_forest():
    result = patient_risk(panel(), "later", {"x": 9, "kind": "b"}.items())
    assert result.high_risk
    assert [(d.label, math.log(d.odds_ratio)) for d in result.drivers] == [
        ("x", pytest.approx(0.5 * (1.8 - 0.4) + 0.5 * 0.9)),
        ("kind", pytest.approx(0.05)),
    ]


def test_many_fills_are_counted_and_not_listed():
    names = [f"x{index}" for index in range(7)]
    terms = [number(1) | {"input": name} for name in names]
    wide = model(
        terms, inputs=[X | {"name": name} for name in names], fills={name: {"value": 0} for name in names}
    )
    assert risk(wide, dict.fromkeys(names)).notes[0].fields == {"count": 7}
    assert risk(wide, dict.fromkeys(names[2:]), x0=1, x1=1).note.count("taken as 0") == 5


def test_a_model_built_on_another_keeps_its_range_and_limits():
    term = {"kind": "risk", "outcome": "death", "scale": "logit", "coefficient": -0.5}
    own = fields([term], inputs=[])
    built = Model.model_validate(extend(load_model("sort"), own))
    low, high = log_odds(risk("sort", age=70, urgency="urgent"))
    assert log_odds(risk(built, age=70, urgency="urgent")) == pytest.approx((-0.5 * high, -0.5 * low))
    assert risk(built, age=7).risk_max is None


def test_outcomes_are_chosen_after_a_colon_and_a_panel_gives_them_all(tmp_path):
    two = fields([number(1)], panel=True)
    two["outcomes"].append(two["outcomes"][0] | {"name": "z"})
    path = tmp_path / "panel.json"
    path.write_text(json.dumps(two))
    assert [target.name for target in choose_all(path)] == ["m:y", "m:z"]
    assert choose(f"{path}:Z").outcome.name == "z"
    with refused("model.outcome_needed"):
        choose(path)


LOOP = {
    "kind": "trees",
    "terms": [number(1)],
    "term": [0],
    "threshold": [1],
    "left": [0],
    "right": [0],
    "risk": [0],
}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "file.not_json"),
        ("[" * 100_000, "file.not_json"),
        ("[1]", "model.not_a_model"),
        (json.dumps(fields([], format=2)), "model.newer_format"),
        (json.dumps(fields([], name="SORT")), "model.name_taken"),
        (json.dumps(fields([], colour=1)), "model.invalid: colour"),
        (json.dumps(fields([], inputs=["nonsense"])), "model.unknown_input: nonsense"),
        (json.dumps(fields([levels(z=1)])), "model.invalid: no level z"),
        (json.dumps(fields([number(math.nan)])), "model.invalid: finite"),
        (json.dumps(fields([number(1) | {"input": "kind"}])), 'model.invalid: no numeric input "kind"'),
        (
            json.dumps(fields([{"kind": "risk", "outcome": "y", "scale": "logit"}])),
            "model.invalid: not an earlier outcome",
        ),
        (
            json.dumps(fields([{"kind": "bands", "input": "x", "edges": [2, 1], "values": [0, 1, 2]}])),
            "model.invalid: must rise",
        ),
        (
            json.dumps(fields([], outcomes=[{"name": "y", "label": "y", "formula": LOOP}])),
            "model.invalid: after its parent",
        ),
    ],
    ids=lambda value: value[-20:],
)
def test_a_malformed_file_is_refused(tmp_path, text, code):
    path = tmp_path / "model.json"
    path.write_text(text)
    with refused(code):
        load_model(path)


def test_an_unknown_name_suggests_the_nearest():
    with refused("model.not_found"):
        load_model("sort-judgment")


def test_one_patient_imports_neither_polars_nor_scipy():
    code = (
        "import sys; from periop.cli.app import run; run(['risk', 'p-possum', 'age=70']); print(*sys.modules)"
    )
    loaded = (
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.decode().split()
    )
    assert "periop.models.evaluator" in loaded
    assert not {"polars", "scipy", "matplotlib"} & set(loaded)
