"""A patient's planned operations for a CDS Hooks call: from the store, joined with the prefetch, which is not kept."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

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
from periop.platform.fhir.entries import SHARED, KeptResource, canonical
from periop.platform.fhir.fetching import kinds_to_read
from periop.platform.fhir.histories import History, ScoreRisks, TrackedBooking, merged_groups
from periop.platform.fhir.prefetch import (
    FAILED,
    KIND_OF,
    NOT_SUPPLIED,
    Prefetch,
    carried_despite,
    read_prefetch,
)
from periop.platform.scoring.assessment import Assessor
from periop.platform.scoring.batching import Batcher
from periop.platform.scoring.joining import matched, without_copies
from periop.platform.scoring.rescoring import Rescorer


def planned_operations(
    rescorer: Rescorer, batcher: Batcher, patient_id: str, sent: Mapping[str, Any]
) -> list[BookedOperation]:
    """Soonest first. One that is scored from the prefetch too has no ``id``."""
    stored = stored_operations(rescorer, patient_id)
    if stored is not None and not sent:
        return stored
    prefetch = read_prefetch(sent)
    prefetch.excuse_appointments(NOT_SUPPLIED, FAILED)
    may_be_booked = stored or any(kind in ("ServiceRequest", "Appointment") for kind, _ in prefetch.entries)
    if stored is not None and not may_be_booked:
        return []
    with rescorer.database.reading() as connection:
        if stored is not None and not prefetch.is_partial and _is_all_held(connection, prefetch, patient_id):
            return stored
        found = matched(connection, prefetch, patient_id)
    person, fresh, held = found.person, found.fresh, found.held
    if person != patient_id:
        stored = stored_operations(rescorer, person)
    new = [each for each in fresh if each.key not in held or _supersedes(each, held[each.key])]
    if stored is not None and not new and not prefetch.is_partial:
        return stored
    with rescorer.database.reading() as connection:
        assessor, (history,) = rescorer.load(connection, merged_groups(connection, [person]))
    history = _joined(history, new, prefetch.gaps, is_stored=stored is not None)
    is_booked = any(plan.status == "planned" for plan in history.plans(()))
    if stored is None and (is_booked or "ServiceRequest" in prefetch.gaps):
        needed = kinds_to_read(has_panel=assessor.version is not None)
        _check_whole(
            history, person, {kind: cause for kind, cause in prefetch.gaps.items() if kind in needed}
        )
    if not is_booked:
        return []
    shared = {each.key: each for each in (*assessor.shared, *fresh) if each.kind in SHARED}
    assessor = replace(assessor, shared=list(shared.values()), with_cases=False)
    plans = [plan for plan in batcher.assess(assessor, history).plans if plan.status == "planned"]
    if not stored:
        return [unkept_operation(plan, history, assessor) for plan in plans]
    with rescorer.database.reading() as connection:
        return [
            _as_stored(connection, plan, history, stored) or unkept_operation(plan, history, assessor)
            for plan in plans
        ]


def stored_operations(rescorer: Rescorer, patient_id: str) -> list[BookedOperation] | None:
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


def _supersedes(sent: KeptResource, held: KeptResource) -> bool:
    return sent.body != held.body and replaces(sent.resource, held.resource)


def _joined(
    history: History, new: list[KeptResource], gaps: Mapping[str, str], *, is_stored: bool
) -> History:
    """Where the prefetch sent nothing of a kind, the store's records of it stand, if it has any."""
    entries = {each.key: each for each in history.entries}
    for each in without_copies(new, history.entries):
        if each.kind not in SHARED:
            entries[each.key] = replace(each, received_at=history.now)
    held = {each.kind for each in history.entries} if is_stored else set()
    incomplete = {
        kind: cause for kind, cause in gaps.items() if cause not in (NOT_SUPPLIED, FAILED) or kind not in held
    }
    return replace(
        history,
        entries=list(entries.values()),
        incomplete={**history.incomplete, **incomplete},
        carried=carried_despite(gaps) | (history.carried or frozenset()),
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
