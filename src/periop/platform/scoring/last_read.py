"""Keeping what a launch read from the record system, and remembering what it could not read."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import TypedDict

from sqlalchemy import Connection, delete, select, update

from periop.errors import InputError
from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.queries import in_parts, rows_among
from periop.platform.db.schema import patients, resources
from periop.platform.fhir.bookings import BOOKED_HERE
from periop.platform.fhir.bundles import Bundle, EntryRequest
from periop.platform.fhir.entries import SHARED, KeptResource
from periop.platform.fhir.histories import History, merged_groups, read_entries
from periop.platform.fhir.ingestion import keep, mark_stale
from periop.platform.fhir.matching import are_numbered_differently
from periop.platform.fhir.prefetch import ANOTHERS, DRUGS, NOT_SUPPLIED, Prefetch, carried_despite
from periop.platform.scoring.joining import MatchedRecords, matched, without_copies

_LAST_READS = select(patients.c.id, patients.c.last_read)
_EARLIER_DAY = "they were last read on an earlier day"
# A booking, a stay or an operation that a server has stopped listing has still to be followed to its outcome.
_GONE_IF_NOT_LISTED = ("Condition", "Observation", *DRUGS)
# A second copy of a stay or an operation would be a second case.
_HARMLESS_TWICE = ("Condition", "Observation", "ServiceRequest")


class LastRead(TypedDict):
    """``is_fed`` says that the feed had by then sent records of this patient too."""

    at: str
    gaps: dict[str, str]
    is_fed: bool


def keep_read(database: Database, caller: Caller, patient_id: str, prefetch: Prefetch) -> str:
    """Returns the patient's id in the store. The records and their gaps are written together, or not at all."""
    with database.writing() as connection:
        now, found = database.now(), matched(connection, prefetch, patient_id)
        (ids,) = merged_groups(connection, [found.person])
        held = [each for own in read_entries(connection, ids)[0].values() for each in own]
        is_fed = _is_fed(list(filter(None, last_reads(connection, ids).values())), held)
        _check_same_person(found, is_fed=is_fed)
        prefetch.gaps |= {each.kind: ANOTHERS for each in found.fresh if each.key in found.taken}
        new = [each for each in found.fresh if each.key not in found.taken]
        if is_fed:
            kinds = {each.kind for each in held if found.person != patient_id} - set(_HARMLESS_TWICE)
            new = [each for each in without_copies(new, held) if each.kind not in kinds]
        else:
            _forget_unlisted(connection, found, held, prefetch.gaps)
        keep(connection, now, Bundle(None, [EntryRequest(each) for each in new], is_batch=True))
        last = LastRead(at=now.isoformat(), gaps=prefetch.gaps, is_fed=is_fed)
        connection.execute(update(patients).where(patients.c.id == found.person).values(last_read=last))
        mark_stale(connection, now, patients.c.id == found.person)
        log_access(connection, now, caller, "opened periop from the patient's chart", [(found.person, None)])
    return found.person


def own_record(found: MatchedRecords) -> KeptResource:
    if own := next((each for each in found.fresh if each.key == ("Patient", found.person)), None):
        return own
    raise InputError(
        "launch.unreadable_patient", "The patient's own record is not valid FHIR R4, so no risk is given."
    )


def _check_same_person(found: MatchedRecords, *, is_fed: bool) -> None:
    sent = own_record(found)
    if (held := found.held.get(sent.key)) is None or held.identifiers & sent.identifiers:
        return
    is_born_apart = held.resource.get("birthDate") != sent.resource.get("birthDate")
    if are_numbered_differently(held, sent) or (is_fed and is_born_apart):
        raise InputError(
            "launch.another_patient",
            "periop already holds a patient with this id, and another number or date of birth. So no risk is given.",
            "The feed and the record system must not use one id for two people: tell whoever looks after periop.",
        )


def _forget_unlisted(
    connection: Connection, found: MatchedRecords, held: Iterable[KeptResource], gaps: Mapping[str, str]
) -> None:
    """With no feed to tell of a deletion or a correction, a whole search takes the place of the last."""
    listed = {each.key: each.body for each in found.fresh}
    for kind in set(_GONE_IF_NOT_LISTED) - gaps.keys():
        own = (each for each in held if each.kind == kind and each.patient_id == found.person)
        for part in in_parts(each.id for each in own if listed.get(each.key) != each.body):
            connection.execute(delete(resources).where(resources.c.kind == kind, resources.c.id.in_(part)))


def last_reads(connection: Connection, ids: Collection[str]) -> dict[str, LastRead | None]:
    """For each of these patients who is held."""
    return {row.id: row.last_read for row in rows_among(connection, _LAST_READS, patients.c.id, ids)}


def _is_fed(reads: Collection[LastRead], held: Iterable[KeptResource]) -> bool:
    last = max((datetime.fromisoformat(each["at"]) for each in reads), default=None)
    arrivals = (
        each.received_at for each in held if each.kind not in SHARED and not each.id.startswith(BOOKED_HERE)
    )
    return any(each["is_fed"] for each in reads) or any(not last or (at and at > last) for at in arrivals)


def as_last_read(history: History, reads: Collection[LastRead], *, feed_has_drugs: bool) -> History:
    """What a launch could not read stays in doubt until the next, unless the server never gives it and the feed does.

    Drugs count by the day, so yesterday's list says nothing of today's.
    """
    if not reads:
        return history
    last = max(reads, key=lambda each: each["at"])
    at, is_fed = datetime.fromisoformat(last["at"]), _is_fed(reads, history.entries)
    gaps = dict(last["gaps"])
    if history.clock.local(at).date() < history.clock.local(history.now).date():
        gaps = dict.fromkeys(DRUGS, _EARLIER_DAY) | gaps
    supplied = (
        {each.kind for each in history.entries} - set(DRUGS) | set(DRUGS * feed_has_drugs)
        if is_fed
        else set()
    )
    incomplete = {
        kind: cause
        for kind, cause in gaps.items()
        if cause not in (NOT_SUPPLIED, _EARLIER_DAY) or kind not in supplied
    }
    return replace(
        history, incomplete=incomplete, carried=carried_despite(gaps), read_at=None if is_fed else at
    )
