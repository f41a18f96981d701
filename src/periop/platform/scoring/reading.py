"""Reading stored resources into the record tables, and how much of them was understood."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time

import polars as pl
from sqlalchemy import Connection, Text, func, select, type_coerce

from periop.ehr.records import EVERYTHING, SCHEMAS, Records
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import Cleaner
from periop.ehr.sources.fhir.elements import TABLES
from periop.ehr.sources.fhir.resources import ResourceReader
from periop.ehr.sources.quality import Quality
from periop.ehr.sources.times import Clock
from periop.platform.db.database import Database
from periop.platform.db.queries import in_parts
from periop.platform.db.schema import patients, resources
from periop.platform.fhir.bookings import as_mapped, codings_of
from periop.platform.fhir.entries import KeptResource
from periop.platform.fhir.histories import History, TrackedBooking, merged_groups, read_entries
from periop.platform.fhir.references import AWAITED
from periop.platform.scoring.gaps import DISCHARGES, KINDS
from periop.platform.scoring.rules import RecordRules

Booked = tuple[History, Sequence[TrackedBooking]]
Tallies = dict[str, dict[str, int]]
"""For each kind of record, how many are ``held`` and how many of those are ``unread``."""

_PATIENTS_AT_ONCE = 500
_TALLY = pl.Struct({"held": pl.Int64, "unread": pl.Int64})


@dataclass(frozen=True)
class ShareUnderstood:
    """Of the records of one kind that are held."""

    held: int
    unread: int
    share: float


def read_histories(
    booked: Sequence[Booked], shared: Iterable[KeptResource], rules: RecordRules
) -> tuple[Records, Quality]:
    """The records' ``coverage`` is what these resources show."""
    archive = Archive(Cleaner(rules.settings.lookups))
    reader = ResourceReader(archive.cleaner, Clock(rules.options.time_zone))
    bookings = {plan.request_id: plan.booking for _, plans in booked for plan in plans}
    found = [entry.resource for entry in shared] + [
        as_mapped(entry.resource, bookings.get(entry.id))
        if entry.kind == "ServiceRequest"
        else history.on_one_clock(entry)
        for history, _ in booked
        for entry in history.entries
    ]
    reader.read_whole(found)
    for history, _ in booked:
        for kind, cause in history.incomplete.items():
            reader.incomplete(history.ids[0], kind, cause)
    for table, rows in reader.take():
        archive.add(table, rows)
    coverage = archive.coverage
    (records,) = archive.parts()
    if registered := [
        (history.person(name), day and datetime.combine(day, time()))
        for history, _ in booked
        for name, day in history.registered_deaths.items()
    ]:
        deaths = pl.DataFrame(registered, SCHEMAS["deaths"], orient="row")
        records = replace(records, deaths=pl.concat([records.deaths, deaths]))
    return replace(records, coverage=coverage), archive.cleaner.quality


def tallies_of(booked: Sequence[Booked], records: Records) -> list[Tallies]:
    unread: dict[str, Counter[str]] = defaultdict(Counter)
    for person, kind, about in records.unread["patient_id", "kind", "about"].iter_rows():
        unread[person][DISCHARGES if about == "discharge" else kind] += about != EVERYTHING
    found = []
    for history, plans in booked:
        held = Counter(TABLES[each.kind] for each in history.entries if each.kind in TABLES)
        lost = sum((unread[name] for name in history.ids), Counter())
        if "stays" in held:
            held[DISCHARGES] = held["stays"]
        if standing := [plan for plan in plans if plan.status != "withdrawn" and not plan.is_named_here]:
            held["bookings"], lost["bookings"] = (
                len(standing),
                sum(plan.booking.procedure is None for plan in standing),
            )
        found.append(
            {kind: {"held": count, "unread": min(lost[kind], count)} for kind, count in held.items()}
        )
    return found


def shares_understood(connection: Connection) -> dict[str, ShareUnderstood]:
    """By kind of record, over all that has been read."""
    texts = connection.scalars(
        select(type_coerce(patients.c.tallies, Text)).where(patients.c.tallies.is_not(None))
    )
    tallies = pl.Series(list(texts), dtype=pl.String).str.json_decode(pl.Struct(dict.fromkeys(KINDS, _TALLY)))
    sums = {kind: tallies.struct.field(kind).struct.unnest().sum().row(0) for kind in KINDS}
    return {
        kind: ShareUnderstood(held, unread, 1 - unread / held)
        for kind, (held, unread) in sums.items()
        if held
    }


def count_waiting(connection: Connection) -> int:
    """The records that name their patient by a number that no Patient has."""
    stand_ins = select(patients.c.id).where(patients.c.id.startswith(AWAITED))
    return connection.execute(select(func.count()).where(resources.c.patient_id.in_(stand_ins))).scalar_one()


def read_store(database: Database, rules: RecordRules) -> Quality:
    """The account of every stored record, with the codes of the bookings that are unmapped."""
    total = Quality()
    with database.reading() as connection:
        for groups in in_parts(
            merged_groups(connection, connection.scalars(select(patients.c.id))), _PATIENTS_AT_ONCE
        ):
            own, shared = read_entries(connection, [name for group in groups for name in group])
            histories = (
                History(group, [each for name in group for each in own[name]], rules, database.now())
                for group in groups
            )
            booked = [(history, history.plans(())) for history in histories]
            _, quality = read_histories(booked, shared, rules)
            for name in ("read", "unread", "left_out", "not_understood"):
                getattr(total, name).update(getattr(quality, name))
            for request in (
                plan.booking.request for _, plans in booked for plan in plans if not plan.booking.procedure
            ):
                for field, element in (("operation", "code"), ("booking_category", "category")):
                    total.not_understood.update(
                        (field, coding) for coding in codings_of(request.get(element))
                    )
    return total
