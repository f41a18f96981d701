"""Keeping posted resources. A Bundle is written whole, together with the mark that its patients need rescoring."""

import secrets
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic_core import from_json
from sqlalchemy import Connection, delete, select, true, update

from periop.errors import InputError
from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.queries import in_parts, put, rows_among
from periop.platform.db.schema import mentions, patients, receipts, resources
from periop.platform.fhir.bundles import SHARED, Bundle, Entry, following
from periop.platform.fhir.revisions import replaces

Fate = Literal["created", "updated", "unchanged", "outdated", "ignored"]
_Key = tuple[str, str]


@dataclass(frozen=True)
class Receipt:
    """What became of each entry, and the patients whom the Bundle was about."""

    fates: list[Fate]
    patients: set[str]


def ingest(database: Database, bundle: Bundle, caller: Caller) -> Receipt:
    sent = [entry for entry in bundle.entries if entry]
    with database.writing() as connection:
        now = database.now()
        _check_subjects(connection, bundle)
        held = _held(connection, sent)
        entries = [entry and following(entry, held.get(entry.key)) for entry in bundle.entries]
        owners = {entry.patient_id or "" for entry in entries if entry}
        known = select(receipts.c.patient_id).where(receipts.c.digest == bundle.digest)
        repeated = {owner for (owner,) in rows_among(connection, known, receipts.c.patient_id, owners)}
        fates: list[Fate] = []
        changed: dict[_Key, Entry] = {}
        touched: set[str | None] = set()
        for entry in entries:
            old = entry and held.get(entry.key)
            fates.append(fate := _fate(entry, old, repeated))
            if entry and fate in ("created", "updated"):
                touched |= {entry.patient_id, (old or entry).patient_id}
                held[entry.key] = changed[entry.key] = entry
        changed_patients = {name for name in touched if name}
        _write(connection, list(changed.values()), changed_patients, now)
        put(
            connection,
            receipts,
            [{"patient_id": name, "digest": bundle.digest} for name in owners - repeated],
        )
        log_access(connection, now, caller, "posted records", [(name, None) for name in changed_patients])
    return Receipt(fates, (owners - {""}) | changed_patients)


def _check_subjects(connection: Connection, bundle: Bundle) -> None:
    """A ``urn:uuid`` means nothing outside its own Bundle, unless it is the patient's id."""
    doubtful = {
        each.patient_id: index
        for index, each in enumerate(bundle.entries)
        if each and each.names_patient_by_urn
    }
    known = {each.id for each in bundle.entries if each and each.kind == "Patient"}
    held = select(resources.c.id).where(resources.c.kind == "Patient")
    known.update(name for (name,) in rows_among(connection, held, resources.c.id, doubtful))
    for name in doubtful.keys() - known:
        place = f"Bundle.entry[{doubtful[name]}]"
        raise InputError(
            f"{place} has a subject that is not in the Bundle. Name it as Patient/ID.", field=place
        )


def _held(connection: Connection, sent: list[Entry]) -> dict[_Key, Entry]:
    ids = defaultdict(set)
    for entry in sent:
        ids[entry.kind].add(entry.id)
    return {
        (kind, row.id): Entry(kind, row.id, row.patient_id, from_json(row.body), row.body)
        for kind, names in ids.items()
        for row in rows_among(
            connection, select(resources).where(resources.c.kind == kind), resources.c.id, names
        )
    }


def _fate(entry: Entry | None, old: Entry | None, repeated: set[str]) -> Fate:
    if entry is None:
        return "ignored"
    if old is None:
        return "created"
    if old.body == entry.body:
        return "unchanged"
    # A sender that retries an old Bundle must not undo what came after it.
    is_retry = (entry.patient_id or "") in repeated
    return "updated" if not is_retry and replaces(entry.resource, old.resource) else "outdated"


def _write(connection: Connection, changed: list[Entry], names: set[str], now: datetime) -> None:
    merged = {other for entry in changed for kind, other in entry.mentions if kind == "Patient"}
    records = [entry.id for entry in changed if entry.kind == "Patient"]
    for part in in_parts(records):
        # A merge that is undone changes the other record too.
        links = (mentions.c.kind == "Patient") & mentions.c.patient_id.in_(part)
        merged.update(connection.scalars(delete(mentions).where(links).returning(mentions.c.id)))
    mark = _stale(now) | {"changed_at": now}
    put(connection, patients, [{"id": name, "person_id": name, **mark} for name in names], mark)
    rows = [
        {
            "kind": each.kind,
            "id": each.id,
            "patient_id": each.patient_id,
            "body": each.body,
            "received_at": now,
        }
        for each in changed
    ]
    put(connection, resources, rows, ["patient_id", "body", "received_at"])
    named = {(each.patient_id, *other) for each in changed if each.patient_id for other in each.mentions}
    put(connection, mentions, [dict(zip(("patient_id", "kind", "id"), row, strict=True)) for row in named])
    for part in in_parts(merged):
        mark_stale(connection, now, patients.c.id.in_(part))
    for kind in SHARED:
        for part in in_parts(each.id for each in changed if each.kind == kind):
            users = select(mentions.c.patient_id).where(mentions.c.kind == kind, mentions.c.id.in_(part))
            mark_stale(connection, now, patients.c.id.in_(users))


def _stale(now: datetime) -> dict[str, Any]:
    return {"revision": new_revision(), "stale": True, "due_at": now}


def new_revision() -> str:
    return secrets.token_hex(8)


def mark_stale(connection: Connection, now: datetime, which: Any = None) -> None:
    """Have some patients, or all of them, looked at again."""
    connection.execute(update(patients).where(true() if which is None else which).values(_stale(now)))
