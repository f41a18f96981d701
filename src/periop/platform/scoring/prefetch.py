"""Scoring a patient who is not in the store from a CDS Hooks call's prefetch. None of it is kept."""

from collections.abc import Iterator, Mapping
from typing import Any

from fastapi import HTTPException

from periop.ehr.records import Coverage
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.errors import InputError, listed
from periop.platform.db.database import Database
from periop.platform.db.models import live_version
from periop.platform.db.operations import BookedOperation, StoredPrediction
from periop.platform.fhir.bundles import EntryRequest, read_bundle
from periop.platform.fhir.entries import SHARED, KeptResource
from periop.platform.fhir.histories import History
from periop.platform.fhir.references import referent
from periop.platform.scoring.assessment import Assessor
from periop.platform.scoring.rules import RecordRules

_ID = "{{context.patientId}}"
TEMPLATES = {
    "patient": f"Patient/{_ID}",
    "serviceRequests": f"ServiceRequest?patient={_ID}&status=active",
    "encounters": f"Encounter?patient={_ID}",
    "conditions": f"Condition?patient={_ID}",
    "procedures": f"Procedure?patient={_ID}",
    "observations": f"Observation?patient={_ID}&category=laboratory",
    "medicationRequests": f"MedicationRequest?patient={_ID}",
    "medicationAdministrations": f"MedicationAdministration?patient={_ID}",
}


def operations_in(
    database: Database, rules: RecordRules, patient_id: str, prefetch: Mapping[str, Any]
) -> list[BookedOperation]:
    """The planned operations. A gap in the records is refused: it would pass for good health."""
    with database.reading() as connection:
        version = live_version(connection)

    def history_of(*keys: str) -> History:
        return History([patient_id], _entries(prefetch, keys, patient_id), rules, database.now())

    if not any(plan.status == "planned" for plan in history_of("serviceRequests").plans(())):
        return []
    history = history_of(*TEMPLATES)
    if history.patient(patient_id) is None:
        raise HTTPException(412, "The prefetch does not hold the Patient that the context names.")
    if any(_names_no_drug(entry, history) for entry in history.entries):
        raise HTTPException(
            412, "A drug in the prefetch has no name. Include its Medication, or give a display."
        )
    (finding,) = Assessor(rules, version, (), Coverage()).assess([history])
    return [
        BookedOperation(
            id="",
            patient_id=patient_id,
            person_id=patient_id,
            request_id=plan.request_id,
            status=plan.status,
            booked_for=history.instant(plan.when, end_of_day=True),
            began_at=None,
            details=plan.details(history),
            banner=history.banner(patient_id),
            stale=False,
            standing_id=None,
            prediction=StoredPrediction("", history.now, version, plan.risks)
            if version and plan.risks
            else None,
        )
        for plan in finding.plans
        if plan.status == "planned"
    ]


def _entries(prefetch: Mapping[str, Any], keys: tuple[str, ...], patient_id: str) -> list[KeptResource]:
    try:
        if gaps := [f"{key} ({gap})" for key in keys if (gap := _gap(prefetch, key))]:
            raise HTTPException(
                412,
                f"This patient is not in the store, so the prefetch must be complete. It lacks: {listed(gaps)}.",
            )
        entries = [entry for key in keys for entry in _sent(prefetch[key])]
        found = [
            each.entry
            for each in read_bundle({"resourceType": "Bundle", "entry": entries}).entries
            if isinstance(each, EntryRequest)
        ]
    except InputError as error:
        fault = str(error).removeprefix(str(error.field))
        raise HTTPException(412, f"A resource in the prefetch{fault}") from None
    except MALFORMED:
        raise HTTPException(412, "The prefetch is not valid FHIR R4.") from None
    if any(each.patient_id not in (patient_id, None) for each in found):
        raise HTTPException(412, "The prefetch holds records of a patient other than the context's.")
    return list({each.key: each for each in found}.values())


def _gap(prefetch: Mapping[str, Any], key: str) -> str | None:
    """Null is no gap: the client looked, and found nothing."""
    if key not in prefetch:
        return "not supplied"
    if (value := prefetch[key]) is None:
        return None
    resources = [entry["resource"] for entry in _sent(value)]
    outcomes = [each for each in resources if each["resourceType"] == "OperationOutcome"]
    if value in outcomes or any(
        issue.get("severity") != "information" for each in outcomes for issue in each["issue"]
    ):
        return "the fetch failed"
    wanted = TEMPLATES[key].replace("?", "/").partition("/")[0]
    matches = (each for each in _sent(value) if each.get("search", {}).get("mode") != "include")
    if any(each["resource"]["resourceType"] not in (wanted, "OperationOutcome", *SHARED) for each in matches):
        return f"not a search for {wanted}"
    is_paged = any(link.get("relation") in ("next", "previous", "prev") for link in value.get("link", ()))
    if is_paged or value.get("total", 0) > sum(each["resourceType"] == wanted for each in resources):
        return "only one page"
    return None


def _sent(value: Any) -> Iterator[dict[str, Any]]:
    if value is not None:
        yield from value.get("entry", ()) if value["resourceType"] == "Bundle" else [{"resource": value}]


def _names_no_drug(entry: KeptResource, history: History) -> bool:
    """An order that only points to a Medication which did not come with it."""
    reference = entry.resource.get("medicationReference") if entry.kind not in SHARED else None
    if not isinstance(reference, dict) or reference.get("display"):
        return False
    target = str(reference.get("reference", ""))
    return not target.startswith("#") and all(
        each.id != referent(target)[1] for each in history.of_kind("Medication")
    )
