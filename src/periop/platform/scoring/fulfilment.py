"""What the record tables say has become of each booking: an operation that names none, or a death."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from periop.ehr.columns import PATIENT
from periop.ehr.features.selection import with_deaths
from periop.ehr.records import Records
from periop.ehr.terminology.code_lists import code_key
from periop.platform.fhir.histories import History, TrackedBooking
from periop.platform.scoring.clock import latest
from periop.platform.scoring.rules import RecordRules

_DAYS_LATE = timedelta(days=2)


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
        taken = {plan.began for plan in plans}
        for plan in plans:
            person = history.person(plan.patient_id)
            for row in operations[person] if plan.status in ("planned", "completed") else ():
                is_free = row["started"] not in taken and row["booked_code"] is None
                if (
                    is_free
                    and matching(row["system"], row["code"], row["description"] or "")
                    and _fulfils(row, plan, history)
                ):
                    plan.status, plan.began = "performed", row["started"]
                    taken.add(plan.began)
                    break
            if plan.status in ("planned", "on hold") and person in dead:
                plan.status = "died"
            if began := plan.began:
                plan.in_hospital = any(stay["admitted"] <= latest(began) for stay in open_stays[person])
                plan.fate = _fate(began, stays[person], unread[person]) | {
                    "deceased": person in dead,
                    "died": _day(dead.get(person)),
                }
                then = [row for row in operations[person] if row["started"] == began]
                plan.other_code = not any(_is_as_booked(row, plan) for row in then)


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
        "has_stay": bool(own),
        "discharged": _day(max(filter(None, (stay["discharged"] for stay in own)), default=None)),
        "in_doubt": not all(came_back),
    }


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
    return bool(plan.when <= latest(started) and started.date() <= (plan.when + _DAYS_LATE).date())
