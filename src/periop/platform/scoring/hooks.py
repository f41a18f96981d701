"""A patient's planned operations for a CDS Hooks call: from the store, joined with the prefetch, which is not kept."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from periop.ehr.records import SourceCoverage
from periop.ehr.sources.fhir.elements import codes
from periop.ehr.sources.fhir.resources import NOT_VALID
from periop.ehr.sources.fhir.revisions import replaces
from periop.errors import InputError, listed
from periop.platform.db.models import Version
from periop.platform.db.operations import (
    BookedOperation,
    StoredPrediction,
    StoredScore,
    bodies_of,
    find_patient,
    inputs_of,
    planned_for,
)
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.directory import Directory
from periop.platform.fhir.entries import SHARED, KeptResource, canonical
from periop.platform.fhir.histories import History, ScoreRisks, TrackedBooking, merged_groups
from periop.platform.fhir.matching import match_entries
from periop.platform.fhir.prefetch import FAILED, KIND_OF, NOT_SUPPLIED, Prefetch, read_prefetch
from periop.platform.scoring.assessment import Assessor
from periop.platform.scoring.rescoring import Rescorer

_ANOTHERS = "some that were sent are another patient's"
# What a whole search shows to be carried, whatever the feed does.
_CARRIED = {
    ("Observation",): ["labs", "test:*"],
    ("Condition",): ["diagnoses"],
    ("MedicationRequest", "MedicationAdministration"): ["medications", "medication_times"],
}


def planned_operations(rescorer: Rescorer, patient_id: str, sent: Mapping[str, Any]) -> list[BookedOperation]:
    """Soonest first. One that is scored from the prefetch too has no ``id``."""
    stored = _stored(rescorer, patient_id)
    if stored is not None and not sent:
        return stored
    prefetch = read_prefetch(sent)
    may_be_booked = stored or any(kind in ("ServiceRequest", "Appointment") for kind, _ in prefetch.entries)
    if stored is not None and not may_be_booked:
        return []
    with rescorer.database.reading() as connection:
        if stored is not None and not prefetch.is_partial and _is_all_held(connection, prefetch, patient_id):
            return stored
        person, fresh, held = _matched(connection, prefetch, patient_id)
    if person != patient_id:
        stored = _stored(rescorer, person)
    new = [each for each in fresh if each.key not in held or _supersedes(each, held[each.key])]
    if stored is not None and not new and not prefetch.is_partial:
        return stored
    with rescorer.database.reading() as connection:
        assessor, (history,) = rescorer.load(connection, merged_groups(connection, [person]))
    history = _joined(history, new, prefetch.gaps, is_stored=stored is not None)
    is_booked = any(plan.status == "planned" for plan in history.plans(()))
    if stored is None and (is_booked or "ServiceRequest" in prefetch.gaps):
        _check_whole(history, person, prefetch.gaps)
    if not is_booked:
        return []
    shared = {each.key: each for each in (*assessor.shared, *fresh) if each.kind in SHARED}
    whole = [
        name for kinds, names in _CARRIED.items() if prefetch.gaps.keys().isdisjoint(kinds) for name in names
    ]
    assessor = replace(
        assessor,
        shared=list(shared.values()),
        coverage=assessor.coverage | SourceCoverage.of_names(whole),
        with_cases=False,
    )
    plans = [plan for plan in assessor.assess([history])[0].plans if plan.status == "planned"]
    with rescorer.database.reading() as connection:
        return [
            _as_stored(connection, plan, history, stored or []) or unkept_operation(plan, history, assessor)
            for plan in plans
        ]


def _stored(rescorer: Rescorer, patient_id: str) -> list[BookedOperation] | None:
    """None if the store does not have the patient's own record."""
    for is_last in (False, True):
        with rescorer.database.reading() as connection:
            if (patient := find_patient(connection, patient_id)) is None:
                return None
            planned = planned_for(connection, patient.person_id)
        stale = [patient_id] * patient.stale + [each.patient_id for each in planned if each.stale]
        if is_last or not stale:
            break
        rescorer.refresh(stale)
    return planned if patient is not None and patient.banner else None


def _is_all_held(connection: Connection, prefetch: Prefetch, patient_id: str) -> bool:
    """The usual case, which needs no reading."""
    held = bodies_of(connection, patient_id)
    return all(canonical(each["resource"]) in held for _, each in prefetch.entries)


def _matched(
    connection: Connection, prefetch: Prefetch, patient_id: str
) -> tuple[str, list[KeptResource], Mapping[tuple[str, str], KeptResource]]:
    """The patient's id in the store, the prefetch's resources under their ids there, and what it holds under them.

    A resource that cannot be used leaves a gap in its kind.
    """
    bundle = read_bundle(
        {"resourceType": "Bundle", "type": "batch", "entry": [each for _, each in prefetch.entries]}
    )
    directory, person, found = Directory(connection), patient_id, []
    for (kind, sent), each in zip(
        prefetch.entries, match_entries(bundle, directory, always_by_identifier=True), strict=True
    ):
        if isinstance(each, InputError):
            prefetch.gaps[kind] = NOT_VALID
        elif isinstance(each, KeptResource):
            found.append((kind, each))
            if each.kind == "Patient" and sent["resource"].get("id", each.id) == patient_id:
                person = each.id
    own = {None, person}
    if any(each.patient_id not in own for _, each in found):
        own.update(*merged_groups(connection, [person]))
    prefetch.gaps |= {kind: _ANOTHERS for kind, each in found if each.patient_id not in own}
    held = {key: each for key, each in directory.held.items() if each.patient_id in own}
    return person, [each for _, each in found if each.patient_id in own], held


def _supersedes(sent: KeptResource, held: KeptResource) -> bool:
    return sent.body != held.body and replaces(sent.resource, held.resource)


def _joined(
    history: History, new: list[KeptResource], gaps: Mapping[str, str], *, is_stored: bool
) -> History:
    """Where the prefetch sent nothing of a kind, the store's records of it stand, if it has any."""
    entries = {each.key: each for each in history.entries}
    slots = {_slot(each) for each in history.of_kind("ServiceRequest") if each.resource["status"] == "active"}
    for each in new:
        # The feed's copy of a booking may have neither its id nor its identifiers.
        is_copy = each.kind == "ServiceRequest" and each.key not in entries and _slot(each) in slots
        if each.kind not in SHARED and not is_copy:
            entries[each.key] = replace(each, received_at=history.now)
    held = {each.kind for each in history.entries} if is_stored else set()
    incomplete = {
        kind: cause for kind, cause in gaps.items() if cause not in (NOT_SUPPLIED, FAILED) or kind not in held
    }
    return replace(history, entries=list(entries.values()), incomplete=incomplete)


def _slot(booking: KeptResource) -> str:
    resource = booking.resource
    return str(
        [
            sorted(codes(resource.get("code"))) or booking.id,
            *(resource[key] for key in resource if key.startswith("occurrence")),
        ]
    )


def _check_whole(history: History, patient_id: str, gaps: Mapping[str, str]) -> None:
    """With only the prefetch to go on, CDS Hooks asks for a refusal if it lacks what is needed."""
    if history.patient(patient_id) is None:
        gaps = {"Patient": "it is not the one that the context names", **gaps}
    if gaps:
        raise InputError(
            "cds.prefetch_incomplete",
            "This patient is not in the store, so the prefetch must be complete. It lacks: {gaps}.",
            gaps=listed(f"{key} ({gaps[kind]})" for key, kind in KIND_OF.items() if kind in gaps),
        )


def _as_stored(
    connection: Connection, plan: TrackedBooking, history: History, stored: list[BookedOperation]
) -> BookedOperation | None:
    """The stored operation, if the prefetch has changed nothing in it."""
    for each in stored:
        if (each.request_id, each.details["when"]) == (plan.request_id, plan.details(history)["when"]):
            said = (
                (inputs_of(connection, each.prediction.id), each.prediction.gaps) if each.prediction else None
            )
            is_same = said == ((plan.inputs, plan.gaps) if plan.risks else None)
            return each if is_same and each.details.get("answers", {}) == plan.answers else None
    return None


def unkept_operation(plan: TrackedBooking, history: History, assessor: Assessor) -> BookedOperation:
    """It has no ``id``, and nor have its predictions."""

    def predicted(
        version: Version | None, found: TrackedBooking | ScoreRisks, score: str | None = None
    ) -> StoredPrediction | None:
        if version is None or not found.risks:
            return None
        return StoredPrediction("", history.now, version.form_of(found.gaps), found.risks, found.gaps, score)

    scores = [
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
