"""Keeping posted resources. A Bundle is written at once, together with the mark that its patients need rescoring."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, delete, exists, select, true, update

from periop.ehr.sources.fhir.revisions import replaces
from periop.errors import InputError
from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.queries import as_stored, in_parts, put, put_plain, rows_among
from periop.platform.db.schema import accesses, awaited, identifiers, mentions, patients, receipts, resources
from periop.platform.fhir.bundles import Bundle
from periop.platform.fhir.directory import Directory
from periop.platform.fhir.entries import (
    MENTIONED,
    SHARED,
    KeptResource,
    Key,
    following,
    merged_with,
    stored_entries,
)
from periop.platform.fhir.matching import Matched, Skipped, match_entries, namesakes, resolved, searches_in
from periop.platform.fhir.references import AWAITED, digest_of

Fate = Literal["created", "updated", "unchanged", "outdated", "exists", "absent", "ignored", "refused"]

_ANY_AWAITED = select(awaited.c.value).limit(1)


@dataclass(frozen=True)
class Receipt:
    """What became of each entry, the resource that it is or its refusal, and the patients whom the Bundle was about."""

    fates: list[Fate]
    entries: list[KeptResource | InputError | None]
    patients: set[str]
    changed: set[str]


def ingest(database: Database, bundle: Bundle, caller: Caller, fhir_base: str | None = None) -> Receipt:
    """``fhir_base`` is the server that periop read the resources from, if they were not sent to it."""
    # Writers take turns, so two Bundles cannot both find that a patient is new.
    with database.writing() as connection:
        receipt = keep(connection, now := database.now(), bundle, fhir_base)
        log_access(connection, now, caller, "posted records", [(name, None) for name in receipt.changed])
    return receipt


def keep(connection: Connection, now: datetime, bundle: Bundle, fhir_base: str | None) -> Receipt:
    directory = Directory(connection)
    matched = [
        following(each, directory.held.get(each.key)) if isinstance(each, KeptResource) else each
        for each in match_entries(bundle, directory)
    ]
    owners = {each.patient_id or "" for each in matched if isinstance(each, KeptResource)}
    repeated = _recipients(connection, bundle.digest, owners)
    changed: dict[Key, KeptResource] = {}
    fates: list[Fate] = []
    for each in matched:
        old = (
            changed.get(each.key) or directory.held.get(each.key) if isinstance(each, KeptResource) else None
        )
        fates.append(fate := _fate(each, old, repeated))
        if isinstance(each, KeptResource) and fate in ("created", "updated"):
            changed[each.key] = each
    servers = dict.fromkeys(changed, server_mark(fhir_base)) if fhir_base else {}
    for entry, server in list(_joined_to_the_feeds(connection, changed, servers, directory)):
        changed[entry.key], servers[entry.key] = entry, server
    changed |= {each.key: each for each in _waited_for(connection, changed, directory)}
    before = {key: directory.held[key] for key in changed if key in directory.held}
    touched = {each.patient_id for each in (*changed.values(), *before.values()) if each.patient_id}
    _write(connection, list(changed.values()), touched, now, servers)
    _index(connection, list(changed.values()), before)
    if bundle.digest:
        put(
            connection,
            receipts,
            [{"patient_id": name, "digest": bundle.digest} for name in owners - repeated],
        )
    touched -= _retire_stand_ins(connection, changed, before)
    entries = [each.entry if isinstance(each, Skipped) else each for each in matched]
    return Receipt(fates, entries, (owners - {""}) | touched, touched)


def _recipients(connection: Connection, digest: str | None, owners: set[str]) -> set[str]:
    """The patients to whom this very Bundle has been applied before."""
    known = select(receipts.c.patient_id).where(receipts.c.digest == digest)
    return {
        owner for (owner,) in rows_among(connection, known, receipts.c.patient_id, owners if digest else ())
    }


def _fate(entry: Matched, old: KeptResource | None, repeated: set[str]) -> Fate:
    if not isinstance(entry, KeptResource):
        return entry.why if isinstance(entry, Skipped) else "refused"
    if old is None:
        return "created"
    if old.body == entry.body:
        return "unchanged"
    # A sender that retries an old Bundle must not undo what came after it.
    is_retry = (entry.patient_id or "") in repeated
    return "updated" if not is_retry and replaces(entry.resource, old.resource) else "outdated"


def _joined_to_the_feeds(
    connection: Connection, arrived: dict[Key, KeptResource], servers: dict[Key, str], directory: Directory
) -> Iterator[tuple[KeptResource, str]]:
    """A Patient that periop read from a server, merged into the one that the feed has sent under another id."""
    patients = [each for each in arrived.values() if each.kind == "Patient" and each.identifiers]
    directory.load_numbers(("Patient", token.value) for each in patients for token in each.identifiers)
    pairs = [
        (each, other) for each in patients for other in namesakes(each, directory) if other.key != each.key
    ]
    read = select(resources.c.id, resources.c.server).where(resources.c.kind == "Patient")
    held = rows_among(connection, read, resources.c.id, (other.id for _, other in pairs))
    origin = {("Patient", row.id): row.server for row in held} | {key: servers.get(key) for key in arrived}
    for own, fed in (*pairs, *((other, each) for each, other in pairs)):
        if (
            (server := origin[own.key])
            and not origin[fed.key]
            and not (merged_with(own.resource) or merged_with(fed.resource))
        ):
            link = {"type": "replaced-by", "other": {"reference": f"Patient/{fed.id}"}}
            yield (
                KeptResource.of({**own.resource, "link": [*own.resource.get("link", ()), link]}, own.id),
                server,
            )


def _waited_for(
    connection: Connection, arrived: dict[Key, KeptResource], directory: Directory
) -> Iterator[KeptResource]:
    """The held resources that named one of these before it came, each now pointing at it."""
    if not arrived or connection.scalar(_ANY_AWAITED) is None:
        return
    values = {
        value
        for each in arrived.values()
        for value in (each.id, *(token.value for token in each.identifiers))
    }
    rows = set(rows_among(connection, select(resources).join(awaited), awaited.c.value, values))
    for old in stored_entries(rows):
        try:
            new = old if old.key in arrived else resolved(old, directory)
        except InputError:
            continue  # several fit, so it waits until they are merged
        if new.body != old.body:
            directory.held[old.key] = old
            yield new


def _retire_stand_ins(
    connection: Connection, changed: dict[Key, KeptResource], before: dict[Key, KeptResource]
) -> set[str]:
    """Hand the log and receipts of records that waited to their patient, and remove the ids that they waited under."""
    heirs = {
        old.patient_id: changed[key].patient_id
        for key, old in before.items()
        if old.patient_id and old.patient_id.startswith(AWAITED) and old.patient_id != changed[key].patient_id
    }
    retired = set()
    for stand_in, heir in heirs.items():
        is_empty = ~exists().where(resources.c.patient_id == stand_in)
        if connection.execute(delete(patients).where(patients.c.id == stand_in, is_empty)).rowcount:
            theirs = delete(receipts).where(receipts.c.patient_id == stand_in).returning(receipts.c.digest)
            put(
                connection,
                receipts,
                [{"patient_id": heir, "digest": each} for each in connection.scalars(theirs)],
            )
            connection.execute(
                update(accesses).where(accesses.c.patient_id == stand_in).values(patient_id=heir)
            )
            retired.add(stand_in)
    return retired


def _write(
    connection: Connection,
    changed: list[KeptResource],
    names: set[str],
    now: datetime,
    servers: dict[Key, str],
) -> None:
    named = {(each.patient_id, *other) for each in changed if each.patient_id for other in each.mentions}
    merged = {other for _, kind, other in named if kind == "Patient"}
    for part in in_parts(entry.id for entry in changed if entry.kind == "Patient"):
        # A merge that is undone changes the other record too.
        links = (mentions.c.kind == "Patient") & mentions.c.patient_id.in_(part)
        merged.update(connection.scalars(delete(mentions).where(links).returning(mentions.c.id)))
    mark = _stale(now) | {"changed_at": now}
    put(connection, patients, [{"id": name, "person_id": name, **mark} for name in names], mark)
    times = {
        each: as_stored(connection, resources.c.received_at, each or now)
        for each in {each.received_at for each in changed}
    }
    rows = (
        (each.kind, each.id, each.patient_id, each.body, times[each.received_at], servers.get(each.key))
        for each in changed
    )
    put_plain(connection, resources, rows, ["patient_id", "body", "received_at", "server"])
    put_plain(connection, mentions, named)
    for part in in_parts(merged):
        mark_stale(connection, now, patients.c.id.in_(part))
    for kind in MENTIONED:
        unowned = {each.id for each in changed if each.kind == kind and not each.patient_id}
        for part in in_parts(_with_parts(connection, kind, unowned) if kind in SHARED else unowned):
            users = select(mentions.c.patient_id).where(mentions.c.kind == kind, mentions.c.id.in_(part))
            mark_stale(connection, now, patients.c.id.in_(users))


def _with_parts(connection: Connection, kind: str, names: set[str]) -> set[str]:
    """Some wards or drugs, and the beds or mixtures whose meaning depends on them."""
    naming = select(resources).where(resources.c.kind == kind, resources.c.body.contains(f"{kind}/"))
    parts = list(stored_entries(connection.execute(naming))) if names else []
    while more := {each.id for each in parts if any(name in names for _, name in each.mentions)} - names:
        names = names | more
    return names


def _index(connection: Connection, changed: list[KeptResource], before: dict[Key, KeptResource]) -> None:
    """Keep the look-ups by identifier in step."""
    for table, values_of in ((identifiers, _numbers), (awaited, _awaited_numbers)):
        old = {(*key, value) for key, each in before.items() for value in values_of(each)}
        new = {(*each.key, value) for each in changed for value in values_of(each)}
        if gone := [dict(zip(table.c.keys(), row, strict=True)) for row in old - new]:
            connection.execute(delete(table).where(*(each == bindparam(each.name) for each in table.c)), gone)
        put_plain(connection, table, new - old)


def _numbers(entry: KeptResource) -> list[str]:
    return [token.value for token in entry.identifiers]


def _awaited_numbers(entry: KeptResource) -> list[str]:
    return [token.value for search in searches_in(entry) for _, tokens in search.criteria for token in tokens]


def _stale(now: datetime) -> dict[str, Any]:
    return {"revision": new_revision(), "stale": True, "due_at": now}


def server_mark(fhir_base: str) -> str:
    return digest_of(fhir_base)[:8]


def new_revision() -> str:
    return secrets.token_hex(8)


def mark_stale(connection: Connection, now: datetime, which: Any = None) -> None:
    """Have some patients, or all of them, looked at again."""
    connection.execute(update(patients).where(true() if which is None else which).values(_stale(now)))
