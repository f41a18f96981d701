"""What drove a stored prediction, and what it knew."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from periop.ehr.terminology.lookups import Lookups
from periop.models.explanation import Driver
from periop.models.model import Model
from periop.models.patient import patient_panel
from periop.models.screening import Filling
from periop.platform.scoring.gaps import is_unknown
from periop.reports.formats import trimmed
from periop.vocabulary.inputs import CategoryInput

_TOP = 3
_NOTICEABLE = 1.01


def top_features(model: Model, inputs: Mapping[str, Any], lookups: Lookups) -> dict[str, list[Driver]]:
    """For each outcome, the three that raise its risk most above a typical patient's."""

    def with_unit(driver: Driver) -> Driver:
        unit = (
            _unit(driver.inputs[0], lookups) if len(driver.inputs) == 1 and driver.inputs[0] in inputs else ""
        )
        return replace(driver, answer=f"{driver.answer} {unit}") if unit not in driver.answer else driver

    given = [(name, inputs.get(name)) for name in model.questions if not is_unknown(model, inputs, name)]
    results = patient_panel(model, model.reported, given, Filling())
    return {result.outcome: [*map(with_unit, filter(_raises, result.drivers))][:_TOP] for result in results}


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
