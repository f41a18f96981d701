"""Akbilgic et al., PLoS One 2018;13:e0191176, Table 4, with the two corrections in the model's errata."""

import math
from itertools import product

import pytest

from periop import load_model, risk

QUESTIONS = ("ventilated", "oxygen", "inotropes", "sepsis", "dnr", "emergent")
PERCENT = {
    "very low": 0.075,
    "moderately low": 1.347,
    "moderately high": 3.299,
    "high": 12.552,
    "very high": 38.601,
}


def group_of(ventilated, oxygen, inotropes, sepsis, dnr, emergent):
    if ventilated:
        return ("moderately high", "high", "very high")[inotropes + emergent]
    if oxygen:
        return "moderately high" if sepsis else "moderately low"
    return "high" if dnr else "very low"


@pytest.mark.parametrize("answers", list(product([False, True], repeat=6)))
def test_every_combination(answers):
    result = risk("paediatric-tree", dict(zip(QUESTIONS, answers, strict=True)), age=4)
    assert result.group.name == group_of(*answers)
    assert 100 * result.risk == pytest.approx(PERCENT[result.group.name])


@pytest.mark.parametrize(
    ("name", "deaths", "children"),
    [("very high", 149, 386), ("high", 182, 1450), ("moderately high", 121, 3668), ("moderately low", 38, 2821),
     ("very low", 131, 174_798)],
)  # fmt: skip
def test_intervals_are_the_wald_intervals_of_the_groups(name, deaths, children):
    group = next(group for group in load_model("paediatric-tree").outcome().groups if group.name == name)
    rate = deaths / children
    margin = 1.96 * math.sqrt(rate * (1 - rate) / children)
    assert (group.low, group.risk, group.high) == pytest.approx(
        (rate - margin, rate, rate + margin), abs=1e-5
    )


def test_every_partial_set_of_answers_is_bounded_by_its_completions():
    for answers in product([False, True, None], repeat=6):
        completions = product(*([False, True] if answer is None else [answer] for answer in answers))
        possible = [PERCENT[group_of(*complete)] / 100 for complete in completions]
        result = risk("paediatric-tree", dict(zip(QUESTIONS, answers, strict=True)), age=4)
        assert (result.risk_min, result.risk_max) == pytest.approx((min(possible), max(possible)))
        assert (result.risk is not None) == (len(set(possible)) == 1)


def test_the_explanation_is_the_path_taken():
    result = risk("paediatric-tree", dict.fromkeys(QUESTIONS, False) | {"oxygen": True}, age="3 days")
    assert [(d.inputs[0], d.answer) for d in result.drivers] == [
        ("ventilated", "no"),
        ("oxygen", "yes"),
        ("sepsis", "no"),
    ]


def test_an_adult_gets_no_risk():
    healthy = dict.fromkeys(QUESTIONS, False)
    assert risk("paediatric-tree", healthy, age=17.9).risk == 0.00075
    assert risk("paediatric-tree", healthy, age=18).risk_max is None
