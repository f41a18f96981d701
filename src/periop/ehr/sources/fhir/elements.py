"""The FHIR data types that several resources share, in JSON as it is written."""

from collections.abc import Mapping
from typing import Any

Resource = Mapping[str, Any]
Row = tuple[str, dict[str, Any]]
"""A record table's name, and a row of it."""

TABLES = {
    **{"Patient": "patients", "Encounter": "stays", "Procedure": "operations", "Condition": "diagnoses"},
    **{"Observation": "labs", "MedicationRequest": "medications", "MedicationAdministration": "medications"},
}
"""The record table of each type of resource that is read."""


def codings(concepts: Any) -> list[Resource]:
    """The codings of a CodeableConcept, or of a list of them."""
    if isinstance(concepts, list | tuple):
        return [coding for concept in concepts for coding in codings(concept)]
    return [coding for coding in (concepts or {}).get("coding", ()) if coding.get("code")]


def codes(concepts: Any) -> list[str]:
    return [coding["code"] for coding in codings(concepts)]


def words(concept: Resource | None) -> str | None:
    """What a CodeableConcept is called."""
    shown = [coding.get("display") for coding in (concept or {}).get("coding", ())]
    return next(filter(None, [*shown, (concept or {}).get("text")]), None)


def start_of(resource: Resource, stem: str) -> str | None:
    """The start of a choice such as ``performed[x]``."""
    time: str | None = resource.get(f"{stem}DateTime") or resource.get(f"{stem}Instant")
    return time or resource.get(f"{stem}Period", {}).get("start")
