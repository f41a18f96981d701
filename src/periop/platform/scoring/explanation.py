"""What drove a stored prediction, and what it lacked."""

from collections.abc import Mapping
from typing import Any

from periop.ehr.sources.results import OTHER_TEST
from periop.errors import InputError
from periop.models.explanation import Driver
from periop.models.model import Model
from periop.models.patient import patient_panel
from periop.models.screening import Filling
from periop.platform.fhir.histories import merged_groups
from periop.platform.scoring.assessment import Finding
from periop.platform.scoring.rescoring import Rescorer
from periop.reports.formats import trimmed
from periop.vocabulary.inputs import CategoryInput

_TOP = 3
_NOTICEABLE = 1.01
_FAMILIES = {
    **dict.fromkeys(("charlson_", "elixhauser_"), "Earlier diagnoses"),
    "drug_": "Drugs on the day of admission",
    "neighbourhood_": "Figures for the neighbourhood",
}
_AS_INTENDED = ("status ", "replaced by", "merged into", "repeats another", "not an order", OTHER_TEST)


def top_features(model: Model, inputs: Mapping[str, Any]) -> dict[str, list[Driver]]:
    """For each outcome, the three that raise its risk most above a typical patient's."""
    given = [(name, value) for name, value in inputs.items() if name in model.questions]
    results = patient_panel(model, model.reported, given, Filling())
    return {result.outcome: [*filter(_raises, result.drivers)][:_TOP] for result in results}


def _raises(driver: Driver) -> bool:
    """A tree's questions have no odds ratio, and nor has an input that is still unknown."""
    return driver.answer != "missing" if driver.odds_ratio is None else driver.odds_ratio >= _NOTICEABLE


def known_data(model: Model, inputs: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The label and value of each input that was known."""
    found = []
    for name, question in model.questions.items():
        if (value := inputs.get(name)) is not None:
            if isinstance(question, CategoryInput):
                is_flag = question.spelling == "yes_no"
                found.append((question.label, ("yes" if value else "no") if is_flag else str(value)))
            else:
                found.append((question.label, f"{trimmed(value, 4)} {question.unit}".strip()))
    return found


def missing_data(model: Model, inputs: Mapping[str, Any]) -> dict[bool, list[str]]:
    """The inputs that were unknown, by whether the model has a value of its own for them."""
    found: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for name, question in model.questions.items():
        if name == "history" and inputs.get(name) == "unknown":
            found[True][_FAMILIES["charlson_"]] = None
        elif name not in inputs:
            family = next((label for prefix, label in _FAMILIES.items() if name.startswith(prefix)), None)
            # "Haemoglobin, latest" and "Haemoglobin, lowest" are one gap.
            label = question.label.partition(",")[0] if name.startswith("lab_") else question.label
            found[name in model.fills][family or label] = None
    return {is_filled: list(labels) for is_filled, labels in found.items() if labels}


def unused_records(rescorer: Rescorer, patient_id: str) -> list[tuple[str, str, int]]:
    """The table, reason and number of the patient's records that arrived and could not be used."""
    with rescorer.database.reading() as connection:
        assessor, (history,) = rescorer.load(connection, merged_groups(connection, [patient_id]))
    try:
        _, quality = assessor.read([Finding(history, [])])
    except InputError:
        return []
    return [
        (*key, count)
        for key, count in sorted(quality.left_out.items())
        if not key[1].startswith(_AS_INTENDED)
    ]
