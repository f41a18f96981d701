"""The FHIR data types that several resources share."""

import calendar
from collections.abc import Iterator, Mapping
from sys import intern
from typing import Any

from periop.ehr.sources.concepts import CATEGORY, EITHER, PART

Resource = Mapping[str, Any]
Row = tuple[str, dict[str, Any]]
"""A record table's name, and a row of it."""

TABLES = {
    **{"Patient": "patients", "Encounter": "stays", "Procedure": "operations", "Condition": "diagnoses"},
    **{"Observation": "labs", "MedicationRequest": "medications", "MedicationAdministration": "medications"},
}
"""The record table of each type of resource that is read."""
NO_SYSTEM = "unnamed"
"""A procedure with no system in a table is an operation of the hospital's own. In FHIR it could be anything."""

_MIMIC_ITEMS = ("CodeSystem/mimic-d-items", "CodeSystem/mimic-d-labitems")


def codings(concepts: Any) -> list[Resource]:
    """The codings of a CodeableConcept, or of a list of them."""
    if isinstance(concepts, list):
        return [coding for concept in concepts for coding in codings(concept)]
    return [coding for coding in (concepts or {}).get("coding", ()) if coding.get("code")]


def codes(concepts: Any) -> list[str]:
    """The codes alone, with MIMIC's item numbers spelt as its tables' are."""
    return [
        f"mimic:{coding['code']}" if coding.get("system", "").endswith(_MIMIC_ITEMS) else coding["code"]
        for coding in codings(concepts)
    ]


def concept_of(concepts: Any, category: Any = None, *, system: str = "") -> str:
    """Every coding of a CodeableConcept or a list of them, and its text, as one cell. ``system`` is the default."""
    if isinstance(concepts, list):
        cell = EITHER.join(filter(None, map(concept_of, concepts)))
    elif concepts:
        parts = [
            f"{each.get('system') or system}{PART}{each.get('code', '')}{PART}{each.get('display', '')}"
            for each in concepts.get("coding", ())
        ]
        if text := concepts.get("text"):
            parts.append(PART + PART + text)
        cell = EITHER.join(parts)
    else:
        cell = ""
    # A batch then holds one copy of each different cell.
    return intern(cell + CATEGORY + concept_of(category) if category else cell)


def words(concept: Resource | None) -> str | None:
    """What a CodeableConcept is called."""
    shown = [coding.get("display") for coding in (concept or {}).get("coding", ())]
    return next(filter(None, [*shown, (concept or {}).get("text")]), None)


def extensions(element: Resource, *endings: str) -> Iterator[Resource]:
    return (each for each in element.get("extension", ()) if each.get("url", "").lower().endswith(endings))


def start_of(resource: Resource, stem: str) -> str | None:
    """The start of a choice such as ``performed[x]``."""
    time: str | None = resource.get(f"{stem}DateTime") or resource.get(f"{stem}Instant")
    return time or resource.get(f"{stem}Period", {}).get("start")


def middle_of(day: str | None) -> str | None:
    """A date of birth, which may be only a year or a month."""
    return day and day + {4: "-07-01", 7: "-15"}.get(len(day), "")


def end_of(day: str | None) -> str | None:
    """The last day that a partial date may stand for."""
    if not day or len(day) > len("2024-01"):
        return day
    year, month = int(day[:4]), int(day[5:] or 12)
    return f"{year:04}-{month:02}-{calendar.monthrange(year, month)[1]}"
