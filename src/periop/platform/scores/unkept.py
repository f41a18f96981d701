"""One patient's operations, assessed from their FHIR resources with no database. Nothing is kept."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from periop.ehr.records import SourceCoverage
from periop.ehr.sources.fhir.elements import Resource
from periop.ehr.sources.fhir.resources import MALFORMED, NOT_VALID
from periop.errors import InputError
from periop.platform.db.models import Version
from periop.platform.db.operations import BookedOperation, StoredPrediction, StoredScore
from periop.platform.fhir.appointments import check_appointment
from periop.platform.fhir.bookings import SURGICAL, check_booking
from periop.platform.fhir.entries import KEPT, SHARED, KeptResource
from periop.platform.fhir.histories import History, ScoreRisks, TrackedBooking
from periop.platform.fhir.references import referent
from periop.platform.scores.answers import Confirmation
from periop.platform.scores.questions import Scores
from periop.platform.scoring.assessment import Assessor
from periop.platform.scoring.rules import RecordRules

NOT_BOOKED = "not-booked"
"""The ``request_id`` of the operation that stands in when none is booked."""
_CHECKS = {"ServiceRequest": check_booking, "Appointment": check_appointment}


def assess_unkept(
    patient_id: str,
    resources: Iterable[Resource],
    scores: Scores,
    rules: RecordRules,
    now: datetime,
    *,
    panel: Version | None = None,
    incomplete: Mapping[str, str] | None = None,
    confirmations: Mapping[str, Confirmation] | None = None,
) -> list[BookedOperation]:
    """The planned operations, soonest first, each with its prefilled ``details["answers"]`` and its ``scores``.

    If none is booked there is one all the same, of which the form asks everything. ``incomplete`` has the cause for
    each type of resource that was not wholly fetched, and ``confirmations`` go by the operations' ``request_id``.
    """
    gaps, entries = dict(incomplete or {}), {}
    for resource in (each for each in resources if each.get("resourceType") in KEPT):
        try:
            entry = _entry(resource, patient_id, now)
            entries[entry.key] = entry
        except (*MALFORMED, InputError):
            gaps[resource["resourceType"]] = NOT_VALID
    own = [each for each in entries.values() if each.kind not in SHARED]
    history = History([patient_id], own, rules, now, gaps, confirmations or {})
    if history.patient(patient_id) is None:
        raise InputError("patient.not_sent", "The record system did not send the patient's own record.")
    shared = [each for each in entries.values() if each.kind in SHARED]
    carried = ["labs", "test:*", "diagnoses", *rules.options.declared]
    assessor = Assessor(rules, panel, shared, SourceCoverage.of_names(carried), scores, with_cases=False)
    for is_last in (False, True):
        plans = [plan for plan in assessor.assess([history])[0].plans if plan.status == "planned"]
        if plans or is_last:
            break
        history = replace(history, entries=[*own, _entry(_stand_in(patient_id, gaps), patient_id, now)])
    return [unkept_operation(plan, history, assessor) for plan in plans]


def _entry(resource: Resource, patient_id: str, now: datetime) -> KeptResource:
    kind = resource["resourceType"]
    whose = (
        resource["id"] if kind == "Patient" else referent(resource.get("subject", {}).get("reference", ""))[1]
    )
    if kind not in (*SHARED, "Appointment") and whose != patient_id:
        raise ValueError("another patient's")
    if check := _CHECKS.get(kind):
        check(resource)
    return KeptResource.of(resource, None if kind in SHARED else patient_id, now)


def _stand_in(patient_id: str, gaps: Mapping[str, str]) -> Resource:
    return {
        **{"resourceType": "ServiceRequest", "id": NOT_BOOKED, "status": "active", "intent": "order"},
        "subject": {"reference": f"Patient/{patient_id}"},
        "category": [{"coding": [{"system": "http://snomed.info/sct", "code": SURGICAL}]}],
        "code": {
            "text": "The bookings could not all be read" if "ServiceRequest" in gaps else "Nothing is booked"
        },
    }


def unkept_operation(plan: TrackedBooking, history: History, assessor: Assessor) -> BookedOperation:
    """It has no ``id``, and nor have its predictions."""

    def predicted(
        version: Version | None, found: TrackedBooking | ScoreRisks, score: str | None = None
    ) -> StoredPrediction | None:
        if version is None or not found.risks:
            return None
        return StoredPrediction("", history.now, version, found.risks, found.gaps, score)

    scores: Sequence[StoredScore] = [
        StoredScore(name, assessor.scores[name], predicted(assessor.scores[name], each, name), each.problem)
        for name, each in plan.scores.items()
    ]
    return BookedOperation(
        id="",
        patient_id=plan.patient_id,
        person_id=history.person(plan.patient_id),
        request_id=plan.request_id,
        status=plan.status,
        booked_for=history.instant(plan.when, end_of_day=True),
        began_at=None,
        details=plan.details(history),
        banner=history.banner(plan.patient_id),
        stale=False,
        standing_id=None,
        prediction=predicted(assessor.version, plan),
        scores=scores,
    )
