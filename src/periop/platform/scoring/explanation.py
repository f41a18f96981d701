"""What drove a stored prediction, and what it knew."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from periop.ehr.columns import MORTALITY
from periop.ehr.terminology.lookups import Lookups
from periop.models.explanation import Driver
from periop.models.model import Model
from periop.models.patient import patient_panel
from periop.platform.scoring.gaps import is_unknown
from periop.reports.formats import trimmed
from periop.vocabulary.inputs import CategoryInput

_TOP = 3
_NOTICEABLE, _STANDS_OUT = 1.01, 1.5
_ALIKE = frozenset({"age", "sex", "procedure", "surgery_type", "admission_urgency", "surgeon"})


@dataclass(frozen=True)
class Explained:
    """For each outcome, the three ``features`` that raise it most above a typical patient's.

    ``similar`` is its range for a patient of the same age and sex, having the same operation, who is otherwise
    typical. The complications that ``stand_out`` exceed that by the most.
    """

    features: dict[str, list[Driver]]
    similar: dict[str, tuple[float, float]]
    stand_out: list[str]


def explained(model: Model, inputs: Mapping[str, Any], lookups: Lookups) -> Explained:
    def with_unit(driver: Driver) -> Driver:
        unit = (
            _unit(driver.inputs[0], lookups) if len(driver.inputs) == 1 and driver.inputs[0] in inputs else ""
        )
        return replace(driver, answer=f"{driver.answer} {unit}") if unit not in driver.answer else driver

    given = [(name, inputs.get(name)) for name in model.questions if not is_unknown(model, inputs, name)]
    groups = [model.reported] if model.panel else [[each] for each in model.reported]
    results = [each for outcomes in groups for each in patient_panel(model, outcomes, given)]
    similar, excess = {}, {}
    for result in results:
        own = [
            each.odds_ratio
            for each in result.drivers
            if each.odds_ratio and not _ALIKE.issuperset(each.inputs)
        ]
        if own and result.risk_min is not None and result.risk_max is not None:
            ratio = math.prod(own)
            low, high = (risk / (risk + (1 - risk) * ratio) for risk in (result.risk_min, result.risk_max))
            similar[result.outcome] = low, high
            if ratio >= _STANDS_OUT and result.outcome not in MORTALITY:
                excess[result.outcome] = result.risk_min - low
    return Explained(
        {result.outcome: [*map(with_unit, filter(_raises, result.drivers))][:_TOP] for result in results},
        similar,
        sorted(excess, key=lambda name: -excess[name])[:_TOP],
    )


def _raises(driver: Driver) -> bool:
    """A tree's questions have no odds ratio, and nor has an input that is still unknown."""
    return driver.answer != "missing" if driver.odds_ratio is None else driver.odds_ratio >= _NOTICEABLE


def _unit(name: str, lookups: Lookups) -> str:
    """That of a laboratory result, which a panel's file does not hold."""
    test, _, summary = name.removeprefix("lab_").rpartition("_")
    known = lookups.laboratory.tests.get(test) if name.startswith("lab_") and summary != "count" else None
    return known.unit.replace("10*9", "× 10⁹") if known else ""


def known_data(model: Model, inputs: Mapping[str, Any], lookups: Lookups) -> list[tuple[str, str]]:
    """The label and value of each input that was known."""
    found = []
    for name, question in model.questions.items():
        if (value := inputs.get(name)) is not None:
            if isinstance(question, CategoryInput):
                is_flag = question.spelling == "yes_no"
                found.append((question.label, ("yes" if value else "no") if is_flag else str(value)))
            else:
                unit = question.unit or _unit(name, lookups)
                found.append((question.label, f"{trimmed(value, 4)} {unit}".strip()))
    return found
