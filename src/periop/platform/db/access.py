"""Who saw which patient."""

import getpass
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, or_, select

from periop.platform.db.database import AnyRow, Database
from periop.platform.db.numbers import patient_known_as
from periop.platform.db.schema import accesses, patients

CARD = "saw a card"


@dataclass(frozen=True)
class Caller:
    """``actor`` was authenticated. ``viewer`` is the person who sees the answer, or None if it could be anybody.

    ``known_to_ehr`` says that the record system calls the viewer by the same name.
    """

    actor: str
    viewer: str | None = None
    known_to_ehr: bool = False


def command_line() -> Caller:
    try:
        user = getpass.getuser()
    except (OSError, KeyError):
        user = "unknown"
    return Caller(f"command line ({user})", user)


def log_access(
    connection: Connection,
    now: datetime,
    caller: Caller,
    action: str,
    about: Iterable[tuple[str | None, str | None]] = ((None, None),),
    *,
    showed_risk: bool = False,
) -> None:
    """``about`` has a patient and an operation for each line."""
    line = {
        "at": now,
        "actor": caller.actor,
        "viewer": caller.viewer,
        "action": action,
        "showed_risk": showed_risk,
    }
    if rows := [line | {"patient_id": patient, "operation_id": operation} for patient, operation in about]:
        connection.execute(insert(accesses), rows)


def record_access(
    database: Database,
    caller: Caller,
    action: str,
    about: Iterable[tuple[str | None, str | None]] = ((None, None),),
    *,
    showed_risk: bool = False,
) -> None:
    """Call it before answering: what cannot be logged is not shown."""
    with database.writing(alone=False) as connection:
        log_access(connection, database.now(), caller, action, about, showed_risk=showed_risk)


def records_of(connection: Connection, patient_id: str) -> list[str]:
    """This patient's id, and those of any records that were merged with it."""
    person = select(patients.c.person_id).where(patients.c.id == patient_id).scalar_subquery()
    return sorted(
        {patient_id, *connection.scalars(select(patients.c.id).where(patients.c.person_id == person))}
    )


def endings_of(connection: Connection, patient_id: str, beginning: str) -> list[str]:
    """What follows in each of the patient's lines whose action begins so."""
    about = accesses.c.patient_id.in_(records_of(connection, patient_id))
    actions = connection.scalars(
        select(accesses.c.action).where(about, accesses.c.action.startswith(beginning))
    )
    return [each.removeprefix(beginning) for each in actions]


def showed_risk_to(viewer: Any, *, known_to_ehr: bool) -> ColumnElement[bool]:
    """The lines in which a risk went to this person, or to somebody who cannot be told from them."""
    them = [accesses.c.viewer == viewer, accesses.c.viewer.is_(None)]
    return accesses.c.showed_risk & or_(*them, *([] if known_to_ehr else [accesses.c.action == CARD]))


def may_have_seen_risk(connection: Connection, caller: Caller, patient_id: str) -> bool:
    about = accesses.c.patient_id.in_(records_of(connection, patient_id))
    shown = showed_risk_to(caller.viewer, known_to_ehr=caller.known_to_ehr)
    return connection.scalar(select(accesses.c.id).where(about, shown).limit(1)) is not None


def access_log(
    database: Database,
    *,
    patient_id: str | None = None,
    user: str | None = None,
    since: datetime | None = None,
    most: int | None = None,
) -> list[AnyRow]:
    """The latest lines, oldest first. ``patient_id`` may be a number that the patient has."""
    query = select(accesses).order_by(accesses.c.id.desc()).limit(most)
    with database.reading() as connection:
        if patient_id is not None:
            patient = patient_known_as(connection, patient_id, any_case=True)
            query = query.where(accesses.c.patient_id.in_(records_of(connection, patient)))
        if user is not None:
            query = query.where(
                (accesses.c.viewer == user)
                | (accesses.c.actor == user)
                | accesses.c.actor.startswith(f"{user} (", autoescape=True)
            )
        if since is not None:
            query = query.where(accesses.c.at >= since)
        return list(connection.execute(query))[::-1]
