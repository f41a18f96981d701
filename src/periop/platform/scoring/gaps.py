"""What a prediction lacked. It is stored with the prediction, so that a card, a page and a RiskAssessment agree."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from periop.ehr.columns import UNKNOWN
from periop.ehr.features.unused import Unused
from periop.models.model import Model
from periop.vocabulary.unknowns import is_listed

DISCHARGES = "discharges"
KINDS = {
    **{
        "patients": "patient's details",
        "stays": "stays",
        DISCHARGES: "discharge codes",
        "operations": "procedures",
        "diagnoses": "diagnoses",
    },
    **{"labs": "test results", "medications": "drugs", "icu": "intensive care", "bookings": "bookings"},
}
"""What each record table is called on a page."""
FOR_OTHERS = "It is not for this operation."
_FAMILIES = {
    **dict.fromkeys(("charlson_", "elixhauser_", "history"), "Earlier diagnoses"),
    "drug_": "Drugs on the day of admission",
    "neighbourhood_": "Figures for the neighbourhood",
}
_EXAMPLES = 5
_LONGEST_EXAMPLE = 80


class UnusedRecords(TypedDict):
    kind: str
    cause: str
    n: int
    examples: list[str]


class Gaps(TypedDict, total=False):
    """``unknown`` inputs make the risk a range. ``waiting`` tests were taken too lately to count yet."""

    unknown: list[str]
    waiting: list[str]
    unused: list[UnusedRecords]
    ahead: bool
    """It is by the panel's form for a patient who has not been admitted."""
    # Only a score's have the rest. ``open`` names the inputs that ``unknown`` labels.
    open: list[str]
    sources: dict[str, dict[str, str]]
    cautions: list[str]
    confirmed: dict[str, Any]
    awaits_estimate: bool


def gaps_of(
    model: Model, inputs: Mapping[str, Any], unused: Iterable[Unused], fresh_tests: Iterable[str]
) -> Gaps:
    """``unused`` are the patient's records that could not be used. What is empty is left out."""
    gaps, families = Gaps(), tuple(f"lab_{test}_" for test in fresh_tests)
    if unknown := _labels(model, (name for name in model.questions if is_unknown(model, inputs, name))):
        gaps["unknown"] = unknown
    if waiting := _labels(model, (name for name in model.questions if name.startswith(families))):
        gaps["waiting"] = waiting
    if counted := counted_by_cause(unused):
        gaps["unused"] = counted
    return gaps


def is_unknown(model: Model, inputs: Mapping[str, Any], name: str) -> bool:
    """An input that is absent is otherwise one that was not measured, and the model has a value for it."""
    return name not in inputs and (name not in model.fills or is_listed(inputs.get(UNKNOWN), name))


def not_measured(model: Model, inputs: Mapping[str, Any]) -> list[str]:
    """The inputs for which the model used a value of its own."""
    absent = (
        name
        for name in model.questions
        if name not in inputs or (name, inputs[name]) == ("history", "unknown")
    )
    return _labels(model, (name for name in absent if not is_unknown(model, inputs, name)))


def counted_by_cause(unused: Iterable[Unused]) -> list[UnusedRecords]:
    found = defaultdict(list)
    for each in unused:
        found[each.kind, each.cause].append(
            " ".join(filter(None, (each.code, each.display)))[:_LONGEST_EXAMPLE]
        )
    return [
        UnusedRecords(kind=kind, cause=cause, n=len(named), examples=sorted(set(named) - {""})[:_EXAMPLES])
        for (kind, cause), named in sorted(found.items())
    ]


def _labels(model: Model, names: Iterable[str]) -> list[str]:
    def label(name: str) -> str:
        family = next((label for prefix, label in _FAMILIES.items() if name.startswith(prefix)), None)
        # "Haemoglobin, latest" and "Haemoglobin, lowest" are one gap.
        own = model.questions[name].label
        return family or (own.partition(",")[0] if name.startswith("lab_") else own)

    return list(dict.fromkeys(map(label, names)))
