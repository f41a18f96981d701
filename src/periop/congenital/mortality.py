"""Mortality by diagnosis, procedure, age, weight and anatomy, as Pagel 2013 tabulates it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.congenital.audit import Audit
from periop.congenital.records.extract import DAYS_IN_YEAR
from periop.monitoring.core import NOT_RECORDED
from periop.stats.estimate import Estimate
from periop.stats.proportions import observed_expected, proportion
from periop.tables.columns.categories import Categories

# Halfway between days, so that an age in years falls on the same side however it was rounded.
AGE_EDGES = (30.5 / DAYS_IN_YEAR, 364.5 / DAYS_IN_YEAR)
AGE_BANDS = ("0 to 30 days", "1 to 11 months", "12 months or more")
_WEIGHT_EDGES = (2.5, 5, 10, 20, 40)
_WEIGHT_BANDS = (
    "Under 2.5 kg",
    "2.5 to <5 kg",
    "5 to <10 kg",
    "10 to <20 kg",
    "20 to <40 kg",
    "40 kg or more",
)


@dataclass(frozen=True)
class Mortality:
    """The episodes at one level. ``expected`` and the ratio are None without a model's risks."""

    level: str
    n: int
    deaths: int
    rate: Estimate
    expected: float | None
    observed_expected: Estimate | None


def age_bands(age: FloatArray) -> Categories:
    return _banded(age, AGE_EDGES, AGE_BANDS)


def break_down(
    audit: Audit, included: BoolArray, died: BoolArray, risk: FloatArray | None = None
) -> dict[str, tuple[Mortality, ...]]:
    """The mortality of the ``included`` episodes, with exact 95% intervals, divided in five ways."""
    groups, extract = audit.groups, audit.extract
    divisions = {
        "diagnosis": groups.primary_diagnosis,
        "procedure": groups.specific_procedure,
        "age": age_bands(extract.age.values),
        "weight": _banded(extract.weight.values, _WEIGHT_EDGES, _WEIGHT_BANDS),
        "anatomy": groups.anatomy,
    }
    return {name: tuple(mortality_by(levels, included, died, risk)) for name, levels in divisions.items()}


def mortality_by(
    levels: Categories, included: BoolArray, died: BoolArray, risk: FloatArray | None = None
) -> Iterator[Mortality]:
    labels = (*levels.labels, NOT_RECORDED)
    codes = levels.codes[included] % len(labels)
    sizes, deaths = np.bincount(codes).tolist(), np.bincount(codes, died[included]).astype(int).tolist()
    totals = [None] * len(sizes) if risk is None else np.bincount(codes, risk[included]).tolist()
    for label, n, dead, expected in zip(labels, sizes, deaths, totals, strict=False):
        if n:
            ratio = None if expected is None else observed_expected(dead, expected)
            yield Mortality(label, n, dead, proportion(dead, n), expected, ratio)


def _banded(values: FloatArray, edges: tuple[float, ...], labels: tuple[str, ...]) -> Categories:
    return Categories(np.where(np.isnan(values), -1, np.digitize(values, edges)), labels)
