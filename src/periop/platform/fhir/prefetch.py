"""One patient's records as the record system gives them, and the kinds of which they may lack some.

They come as a CDS Hooks call's prefetch, or are fetched into that form.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from periop.ehr.sources.fhir.resources import MALFORMED, NOT_VALID
from periop.ehr.sources.fhir.searches import ONE_PAGE, WITHHELD, is_harmless, is_redacted
from periop.platform.fhir.entries import MENTIONED

_ID = "{{context.patientId}}"
TEMPLATES = {
    "patient": f"Patient/{_ID}",
    "serviceRequests": f"ServiceRequest?patient={_ID}&status=active",
    "appointments": f"Appointment?patient={_ID}",
    "encounters": f"Encounter?patient={_ID}",
    "conditions": f"Condition?patient={_ID}",
    "procedures": f"Procedure?patient={_ID}",
    "observations": f"Observation?patient={_ID}&category=laboratory",
    "medicationRequests": f"MedicationRequest?patient={_ID}",
    "medicationAdministrations": f"MedicationAdministration?patient={_ID}",
}
KIND_OF = {key: template.replace("?", "/").partition("/")[0] for key, template in TEMPLATES.items()}
NOT_LABORATORY = "otherObservations"
"""The key, and the gap, for observations that had to be sought apart from the laboratory's."""
DRUGS = ("MedicationRequest", "MedicationAdministration")
ANOTHERS = "some that were sent are another patient's"
# What a whole search shows to be carried, whatever the feed does.
_CARRIED = {
    ("Observation",): ["labs", "test:*"],
    ("Condition",): ["diagnoses"],
    DRUGS: ["medications", "medication_times"],
}
NOT_SUPPLIED, FAILED = "the record system did not send them", "the record system could not fetch them"


@dataclass(frozen=True)
class ObservationCodes:
    """Those of the laboratory's ``tests``, and the ``others`` that may answer a score's question."""

    tests: frozenset[str]
    others: frozenset[str]


@dataclass
class Prefetch:
    """``entries`` are those of a Bundle, each with the kind that was asked for. ``gaps`` has a cause for each kind."""

    entries: list[tuple[str, Any]] = field(default_factory=list)
    gaps: dict[str, str] = field(default_factory=dict)
    is_by_category: bool = False
    """Only some categories and codes of observation were sought."""

    @property
    def is_partial(self) -> bool:
        """Whether it shows that there are more records than it has, and does not merely leave a kind out."""
        return not set(self.gaps.values()) <= {NOT_SUPPLIED, FAILED}

    def excuse_appointments(self, *causes: str) -> None:
        """Many record systems keep the time on the request, and have no Appointment to send."""
        if self.gaps.get("Appointment") in causes:
            del self.gaps["Appointment"]


def carried_despite(gaps: Mapping[str, str]) -> frozenset[str]:
    """In the words of `SourceCoverage.names`."""
    return frozenset(
        name for kinds, names in _CARRIED.items() if gaps.keys().isdisjoint(kinds) for name in names
    )


def read_prefetch(sent: Mapping[str, Any]) -> Prefetch:
    """Null is no gap: the client looked, and found nothing."""
    found = Prefetch(is_by_category=NOT_LABORATORY in sent)
    for key, kind in (KIND_OF | ({NOT_LABORATORY: "Observation"} if found.is_by_category else {})).items():
        try:
            entries, gap = _searched(sent[key], kind) if key in sent else ([], NOT_SUPPLIED)
        except MALFORMED:
            entries, gap = [], NOT_VALID
        found.entries += [(kind, each) for each in entries]
        if gap:
            found.gaps[key if key == NOT_LABORATORY else kind] = gap
    return found


def _searched(value: Any, kind: str) -> tuple[list[Any], str | None]:
    if value is None:
        return [], None
    if value["resourceType"] == "OperationOutcome":
        found_nothing = is_harmless(value) and any("details" in each for each in value["issue"])
        return [], None if found_nothing else _loss([value])
    entries = value.get("entry", []) if value["resourceType"] == "Bundle" else [{"resource": value}]
    # Some servers add who made each record, unasked.
    entries = [
        each
        for each in entries
        if each["resource"]["resourceType"] != "Provenance" or each["resource"] is value
    ]
    outcomes = [
        each["resource"] for each in entries if each["resource"]["resourceType"] == "OperationOutcome"
    ]
    matches = [
        each["resource"]["resourceType"]
        for each in entries
        if each.get("search", {}).get("mode") != "include"
    ]
    if set(matches) - {kind, "OperationOutcome", *MENTIONED}:
        return [], NOT_VALID
    kept = [{"fullUrl": each.get("fullUrl"), "resource": each["resource"]} for each in entries]
    if not all(map(is_harmless, outcomes)):
        return kept, _loss(outcomes) if kind not in matches else WITHHELD
    if value["resourceType"] == "Bundle" and is_redacted(value):
        return kept, WITHHELD
    is_paged = any(link.get("relation") in ("next", "previous", "prev") for link in value.get("link", ()))
    return kept, ONE_PAGE if is_paged or value.get("total", 0) > matches.count(kind) else None


def _loss(outcomes: list[Any]) -> str:
    issues = [issue for each in outcomes for issue in each["issue"]]
    has_failed = all(
        each.get("severity") in ("error", "fatal") and each.get("code") != "suppressed" for each in issues
    )
    return FAILED if has_failed else WITHHELD
