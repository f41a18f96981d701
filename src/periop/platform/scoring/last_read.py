"""Keeping what a launch read from the record system, and remembering what it could not read."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from typing import TypedDict

from sqlalchemy import Connection, bindparam, delete, select, update

from periop.ehr.sources.fhir.elements import codes
from periop.errors import InputError
from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.queries import rows_among
from periop.platform.db.schema import operations, patients, resources
from periop.platform.fhir.bookings import BOOKED_HERE
from periop.platform.fhir.bundles import Bundle, EntryRequest
from periop.platform.fhir.entries import SHARED, KeptResource, Key, stored_entries
from periop.platform.fhir.fetching import CATEGORIES
from periop.platform.fhir.histories import History, merged_groups, read_entries
from periop.platform.fhir.ingestion import keep, mark_stale, server_mark
from periop.platform.fhir.matching import are_numbered_differently
from periop.platform.fhir.prefetch import (
    ANOTHERS,
    DRUGS,
    NOT_LABORATORY,
    NOT_SUPPLIED,
    ObservationCodes,
    Prefetch,
    carried_despite,
)
from periop.platform.fhir.references import referred_to
from periop.platform.scoring.joining import MatchedRecords, matched, without_copies

_LAST_READS = select(patients.c.id, patients.c.last_read)
_EARLIER_DAY = "they were last read on an earlier day"
# A stay or an operation that a server has stopped listing has still to be followed to its outcome.
_GONE_IF_NOT_LISTED = ("Condition", "Observation", "ServiceRequest", "Appointment", *DRUGS)
_CHANGEABLE = ("ServiceRequest", "Encounter")
# A second copy of a stay or an operation would be a second case.
_HARMLESS_TWICE = ("Condition", "Observation", "ServiceRequest")


class LastRead(TypedDict):
    """``is_fed`` says that the feed had by then sent records of this patient too.

    ``listed`` are the bookings and stays that were read.
    """

    at: str
    gaps: dict[str, str]
    is_fed: bool
    listed: list[str]


def keep_read(
    database: Database,
    caller: Caller,
    fhir_base: str,
    patient_id: str,
    prefetch: Prefetch,
    sought: ObservationCodes,
) -> str:
    """Returns the patient's id in the store. The records and their gaps are written together, or not at all."""
    with database.writing() as connection:
        now, found = database.now(), matched(connection, prefetch, patient_id)
        (ids,) = merged_groups(connection, [found.person])
        held = [each for own in read_entries(connection, ids)[0].values() for each in own]
        is_fed = _is_fed(list(filter(None, last_reads(connection, ids).values())), held)
        _check_same_person(found, is_fed=is_fed)
        if all(each.kind != "Appointment" for each in held):
            prefetch.excuse_appointments(NOT_SUPPLIED)
        taken = found.taken - _read_from(connection, fhir_base, found.taken)
        prefetch.gaps |= {each.kind: ANOTHERS for each in found.fresh if each.key in taken}
        new = [each for each in found.fresh if each.key not in taken]
        if is_fed:
            kinds = {each.kind for each in held if found.person != patient_id} - set(_HARMLESS_TWICE)
            new = [each for each in without_copies(new, held) if each.kind not in kinds]
        _forget_unlisted(connection, now, fhir_base, found, prefetch, sought)
        keep(connection, now, Bundle(None, [EntryRequest(each) for each in new], is_batch=True), fhir_base)
        listed = ["/".join(each.key) for each in found.fresh if each.kind in _CHANGEABLE]
        last = LastRead(at=now.isoformat(), gaps=prefetch.gaps, is_fed=is_fed, listed=listed)
        connection.execute(update(patients).where(patients.c.id == found.person).values(last_read=last))
        mark_stale(connection, now, patients.c.id == found.person)
        log_access(connection, now, caller, "opened periop from the patient's chart", [(found.person, None)])
    return found.person


def _read_from(connection: Connection, fhir_base: str, among: Collection[Key]) -> set[Key]:
    """A resource of this server's that is held for somebody else has been moved. Any other only shares its id."""
    own = select(resources.c.kind, resources.c.id).filter_by(server=server_mark(fhir_base))
    query = own.where(resources.c.kind.in_({kind for kind, _ in among}))
    return {
        (row.kind, row.id)
        for row in rows_among(connection, query, resources.c.id, (name for _, name in among))
    }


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
    connection: Connection,
    now: datetime,
    fhir_base: str,
    found: MatchedRecords,
    prefetch: Prefetch,
    sought: ObservationCodes,
) -> None:
    """Of what came from this server, by a launch or a pull, a whole search takes the place of the last."""
    listed = {each.key: each.body for each in found.fresh}
    own = select(resources).filter_by(patient_id=found.person, server=server_mark(fhir_base))
    # A booking whose day has come stays, with its appointment, since servers stop listing those that are done.
    is_past = (operations.c.status != "planned") | (operations.c.booked_for < now)
    past = set(
        connection.scalars(select(operations.c.request_id).filter_by(patient_id=found.person).where(is_past))
    )
    kinds = set(_GONE_IF_NOT_LISTED) - {
        "Observation" if each == NOT_LABORATORY else each for each in prefetch.gaps
    }

    def is_gone(entry: KeptResource) -> bool:
        if entry.kind in ("ServiceRequest", "Appointment"):
            return entry.key not in listed and past.isdisjoint(
                [entry.id, *referred_to(entry.resource, "basedOn")]
            )
        if entry.kind == "Observation" and prefetch.is_by_category and entry.key not in listed:
            categories, named = (set(codes(entry.resource.get(each))) for each in ("category", "code"))
            return bool(categories & set(CATEGORIES) or named & (sought.tests | sought.others))
        return listed.get(entry.key) != entry.body

    held = stored_entries(connection.execute(own.where(resources.c.kind.in_(kinds))))
    if gone := [{"sort": each.kind, "name": each.id} for each in held if is_gone(each)]:
        each_one = (resources.c.kind == bindparam("sort")) & (resources.c.id == bindparam("name"))
        connection.execute(delete(resources).where(each_one), gone)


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
    unseen = [
        each
        for kind in incomplete.keys() & _CHANGEABLE
        for each in history.of_kind(kind)
        if "/".join(each.key) not in last["listed"] and (each.received_at or at) <= at
    ]
    # A stay that had not ended may have become an emergency since.
    outdated = {
        each.key for each in unseen if each.kind == "Encounter" and each.resource.get("status") != "finished"
    }
    return replace(
        history,
        entries=[each for each in history.entries if each.key not in outdated],
        incomplete=incomplete,
        unverified={
            each.id
            for each in unseen
            if each.kind == "ServiceRequest" and not each.id.startswith(BOOKED_HERE)
        },
        carried=carried_despite(gaps),
        read_at=None if is_fed else at,
    )
