"""Tables over pairs of inputs, and risks that accumulate. Ranges are checked by trying every answer."""

from itertools import combinations, product

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.interpolate import RegularGridInterpolator

from periop.link import expit, logit
from periop.models import pairs
from periop.models.model import Model
from periop.models.patient import patient_risk, patient_risks, risk
from periop.models.terms import SplineTerm

KNOTS, LEVELS = [1.0, 3.0, 8.0], ["a", "b", "c"]
SIDES = {
    "x": {"knots": KNOTS, "missing": True},
    "y": {"knots": KNOTS, "missing": True},
    "z": {"knots": KNOTS},
    "u": {"levels": LEVELS},
    "v": {"levels": LEVELS},
}
# Each way of answering, with the exact answers that it allows. ... is a question left out.
NUMBERS = {2.5: [2.5], None: [None], "2-5": [2, 3, 4, 5], ...: [0, 1, 2, 3, 8, 10, None]}
CHOICES = {"b": ["b"], "a/c": ["a", "c"], ...: LEVELS}


def model_of(*outcomes):
    inputs = [
        {"kind": "number", "name": name, "label": name, "min": 0, "max": 10}
        if "knots" in side
        else {"kind": "category", "name": name, "label": name, "levels": [{"name": each} for each in LEVELS]}
        for name, side in SIDES.items()
    ]
    fills = {name: {"value": 4.0} for name in "xyz"}
    outcomes = [
        {"name": f"o{at}", "label": "", "formula": {"kind": "logistic", "intercept": -1, **each}}
        for at, each in enumerate(outcomes)
    ]
    return Model(name="m", title="", population="", inputs=inputs, fills=fills, outcomes=outcomes)


def pair(first, second, random):
    rows, columns = ({"input": name, **SIDES[name]} for name in (first, second))
    shape = [3 + ("missing" in side) for side in (rows, columns)]
    return {"kind": "pair", "rows": rows, "columns": columns, "values": random.normal(0, 0.4, shape).tolist()}


def tangled(random):
    lines = [SplineTerm.joining(name, np.array(KNOTS), random.normal(size=3)) for name in "xyz"]
    others = [
        {"kind": "missing", "input": "x", "coefficient": 1.5},
        {"kind": "levels", "input": "u", "values": {"c": 1}},
    ]
    return {"terms": [*lines, *others, *(pair(*names, random) for names in combinations(SIDES, 2))]}


def answered(random):
    ways = {name: NUMBERS if "knots" in side else CHOICES for name, side in SIDES.items()}
    given = {name: [*each][min(random.integers(5), len(each) - 1)] for name, each in ways.items()}
    exact = [
        dict(zip(given, each, strict=True)) for each in product(*(ways[name][given[name]] for name in given))
    ]
    return {name: each for name, each in given.items() if each is not ...}, exact


def test_a_table_is_read_between_its_knots_and_level_beyond_them():
    term = pair("x", "z", np.random.default_rng(0))
    model, table = model_of({"terms": [term]}), np.array(term["values"])
    between = RegularGridInterpolator((KNOTS, KNOTS), table[:3])
    for x, z, expected in [(2, 7, between([2, 7])[0]), (0, 10, table[0, 2]), (None, 2, table[3, :2].mean())]:
        assert logit(risk(model, x=x, z=z).risk) + 1 == pytest.approx(expected)


@pytest.mark.parametrize("cells", [30_000, 20])
def test_ranges_are_exact_and_never_too_narrow_when_split(monkeypatch, cells):
    monkeypatch.setattr(pairs, "_MOST_CELLS", cells)
    random = np.random.default_rng(0)
    model, cases = model_of(tangled(random)), [answered(random) for _ in range(25)]
    together = patient_risks(model, "o0", [given for given, _ in cases])
    for (given, exact), among_others in zip(cases, together, strict=True):
        found, every = risk(model, given), [each.risk for each in patient_risks(model, "o0", exact)]
        assert (found.risk_min, found.risk_max) == (among_others.risk_min, among_others.risk_max)
        assert found.risk_min <= min(every) <= max(every) <= found.risk_max
        assert (
            logit(found.risk_max) - logit(found.risk_min)
            <= np.ptp(logit(every)) * (1 if cells > 20 else 1.5) + 1e-9
        )


def test_a_risk_after_another_includes_it():
    random = np.random.default_rng(1)
    first, second = tangled(random), tangled(random)
    model, apart = model_of(first, {**second, "after": "o0"}), model_of(first, second)
    for given, exact in (answered(random) for _ in range(5)):
        early, since = (
            np.array([each.risk for each in patient_risks(apart, name, exact)]) for name in ("o0", "o1")
        )
        late = [each.risk for each in patient_risks(model, "o1", exact)]
        assert late == pytest.approx(1 - (1 - early) * (1 - since))
        (found,) = patient_risks(model, "o1", [given])
        assert found.risk_min <= min(late) <= max(late) <= found.risk_max


def test_a_later_risks_drivers_include_the_earlier_ones():
    small = {"terms": [{"kind": "levels", "input": "u", "values": {"b": 0.01}}]}
    model = model_of(
        {"terms": [{"kind": "levels", "input": "v", "values": {"a": 0}}]}, small, {"terms": [], "after": "o1"}
    )
    (driver,) = (found := patient_risk(model, "o2", [("u", "b")])).drivers
    assert np.log(driver.odds_ratio) == pytest.approx(
        logit(found.risk) - logit(1 - (1 - expit(-1)) ** 2), rel=0.01
    )


@pytest.mark.parametrize(
    "fault",
    [
        {"values": [[0, 0, 0]]},
        {"rows": {"input": "u", "levels": ["a", "b"]}, "values": [[0, 0, 0]] * 2},
        {"rows": {"input": "u", "knots": KNOTS}},
        {"rows": {"input": "v", "levels": LEVELS}},
        {"rows": {"input": "z", "knots": [1, 1, 2]}},
    ],
)
def test_a_malformed_table_is_refused(fault):
    with pytest.raises(ValidationError):
        model_of({"terms": [pair("u", "v", np.random.default_rng(0)) | fault]})
