"""Every way of holding rows out goes through one function."""

import numpy as np
import pytest

from periop.development.design.dataset import Dataset, Number
from periop.development.methods.logistic.method import LogisticMethod
from periop.development.resampling.cross_validation import held_out_risks
from periop.development.resampling.scheme import Scheme
from periop.vocabulary.inputs import NumberInput


def test_leaving_out_a_unit_gives_it_the_rates_of_the_others():
    random = np.random.default_rng(0)
    units, exposed = random.choice([2, 7, 300], 900), random.integers(2, size=900)
    predictor = Number(NumberInput(name="exposed", label="exposed"), exposed.astype(float))
    data = Dataset.of([predictor], random.random(900) < 0.2 + 0.2 * exposed + units / 1000, units=units)
    (risk,) = held_out_risks(LogisticMethod(), data, [data.units], Scheme("cv"))
    x = data.number("exposed")
    others = (data.units[:, None] != data.units) & (x[:, None] == x)
    assert risk == pytest.approx((others & data.outcome).sum(axis=1) / others.sum(axis=1))
