"""What the record tables say has become of each booking: an operation that names none, or a death."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from periop.ehr.columns import PATIENT
from periop.ehr.features.selection import with_deaths
from periop.ehr.records import Records
from periop.ehr.sources.fhir.elements import start_of, words
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.ehr.terminology.code_lists import code_key
from periop.platform.fhir.histories import History, TrackedBooking
from periop.platform.scoring.clock import has_no_time, latest
from periop.platform.scoring.rules import RecordRules

DAYS_LATE = timedelta(days=2)
_BROUGHT_FORWARD_BY, _NEAR = timedelta(days=90), timedelta(days=7)
_DEATH = re.compile(r"\b(?:died|dead|death|deceased|expired)\b", re.IGNORECASE)


def close_overtaken(
    booked: Iterable[tuple[History, list[TrackedBooking]]], records: Records, rules: RecordRules
) -> None:
    """Close the bookings that the records have overtaken."""
    operations = _by_patient(records.operations.sort("started", "code"))
    open_stays = _by_patient(records.stays.filter("inpatient", pl.col("discharged").is_null()))
    dead = dict(with_deaths(records).filter("deceased")[PATIENT, "died"].rows())
    stays, unread = _by_patient(records.stays), _by_patient(records.unread_of("deaths"))
    matching = rules.settings.lookups.operations.matching
    for history, plans in booked:
        person = history.person(history.ids[0])
        done = [
            row
            for row in operations[person]
            if matching(row["system"], row["code"], row["description"] or "")
        ]
        _claim(done, plans, history, is_dead=person in dead)
        for plan in plans:
            if plan.status in ("planned", "on hold") and person in dead:
                plan.status = "died"
            if began := plan.began:
                plan.in_hospital = any(stay["admitted"] <= latest(began) for stay in open_stays[person])
                plan.fate = _fate(began, stays[person], unread[person]) | {
                    "deceased": person in dead,
                    "died": _day(dead.get(person)),
                }
                plan.fate["in_doubt"] |= _may_have_ended_in_death(began, history)
                then = [row for row in operations[person] if row["started"] == began]
                plan.other_code = not any(_is_as_booked(row, plan) for row in then)


def _claim(
    done: list[dict[str, Any]], plans: list[TrackedBooking], history: History, *, is_dead: bool
) -> None:
    """Give each open booking the operation that names none and fits it. One that can no longer happen as booked
    then takes one that was near, or a death after it would be counted as a death before surgery."""
    taken = {plan.began for plan in plans}
    now = history.clock.local(history.now)
    for fits in (_fulfils, _took_its_place):
        for plan in (each for each in plans if each.status in ("planned", "completed")):
            is_over = (
                is_dead or plan.status == "completed" or (plan.when and latest(plan.when) + DAYS_LATE <= now)
            )
            for row in done if fits is _fulfils or is_over else ():
                is_free = row["started"] not in taken and row["booked_code"] is None
                if (is_free or (fits is _took_its_place and _is_booked_twice(row, plan))) and fits(
                    row, plan, history
                ):
                    plan.status, plan.began = "performed", row["started"]
                    taken.add(plan.began)
                    break


def _is_booked_twice(operation: dict[str, Any], plan: TrackedBooking) -> bool:
    """Once in periop and once in the record system, or once by a launch and once by the feed."""
    return plan.is_named_here or bool(plan.when and plan.when.date() == operation["started"].date())


def _took_its_place(operation: dict[str, Any], plan: TrackedBooking, history: History) -> bool:
    started, authored = operation["started"], history.time(plan.booking.authored)
    if plan.when is None or (authored and latest(started) < authored):
        return False
    if plan.is_named_here:
        return bool(abs(started.date() - plan.when.date()) <= _NEAR)
    # With no day on which it was booked, an operation long before may be the last of a series.
    earliest = _BROUGHT_FORWARD_BY if authored else _NEAR
    return _is_as_booked(operation, plan) and bool(
        timedelta() <= plan.when.date() - started.date() <= earliest
    )


def _fate(began: datetime, stays: list[dict[str, Any]], unread: list[dict[str, Any]]) -> dict[str, Any]:
    """How the operation's stay ended, if it had one. A discharge that was not understood may have been a death."""
    own = [
        stay
        for stay in stays
        if stay["admitted"]
        and stay["admitted"].date() <= began.date()
        and (began.date() <= stay["discharged"].date() if stay["discharged"] else stay["inpatient"])
    ]
    last = max(filter(None, (stay["admitted"] for stay in stays)), default=datetime.min)
    came_back = (row["about"] == "discharge" and (row["time"] or last) < last for row in unread)
    return {
        "operated": _day(began),
        "has_time": not has_no_time(began),
        "has_stay": bool(own),
        "discharged": _day(max(filter(None, (stay["discharged"] for stay in own)), default=None)),
        "in_doubt": not all(came_back),
    }


def _may_have_ended_in_death(began: datetime, history: History) -> bool:
    """A theatre system may say so in the Procedure's outcome alone."""
    for done in (each.resource for each in history.of_kind("Procedure") if not each.is_withdrawn):
        with suppress(*MALFORMED):
            is_then = _day(history.time(start_of(done, "performed"))) == _day(began)
            if is_then and _DEATH.search(words(done.get("outcome")) or ""):
                return True
    return False


def _day(time: datetime | None) -> str | None:
    return time.date().isoformat() if time else None


def _by_patient(rows: pl.DataFrame) -> dict[str, list[dict[str, Any]]]:
    found = defaultdict(list)
    for row in rows.to_dicts():
        found[row[PATIENT]].append(row)
    return found


def _is_as_booked(operation: dict[str, Any], plan: TrackedBooking) -> bool:
    procedure = plan.booking.procedure
    return procedure is not None and code_key(procedure.code, procedure.system) == operation["code"]


def _fulfils(operation: dict[str, Any], plan: TrackedBooking, history: History) -> bool:
    """Whether an operation that names no booking is this one.

    It came after the booking was made, and either was on the booked day or just after, or has the booked code.
    One with another code that preceded the booked time is an earlier operation.
    """
    started, authored = operation["started"], history.time(plan.booking.authored)
    if authored and latest(started) < authored:
        return False
    is_same = _is_as_booked(operation, plan)
    if plan.when is None:
        return is_same and authored is not None
    if is_same:
        return bool(started.date() >= plan.when.date())
    return bool(plan.when <= latest(started) and started.date() <= (plan.when + DAYS_LATE).date())
