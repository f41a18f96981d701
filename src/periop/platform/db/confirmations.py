"""Clinicians' answers to the scores' questions."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Connection, insert, select

from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.operations import BookedOperation
from periop.platform.db.queries import rows_among
from periop.platform.db.schema import confirmations, operations, patients
from periop.platform.fhir.ingestion import mark_stale
from periop.platform.scores.answers import Confirmation

_DOUBLE_CLICK = timedelta(seconds=10)
_WITH_BOOKING = (
    select(confirmations, operations.c.patient_id, operations.c.request_id)
    .join(operations)
    .order_by(confirmations.c.id)
)


def record_confirmation(
    database: Database, caller: Caller, operation: BookedOperation, word: Confirmation
) -> None:
    """The patient is then due to be assessed again. A form that is sent twice in a row counts once."""
    answers = {
        "operation": word.operation,
        "seen": dict(word.seen),
        "given": dict(word.given),
        "unread": dict(word.unread),
    }
    with database.writing() as connection:
        last = last_confirmations(connection, [operation.patient_id])[operation.patient_id].get(
            operation.request_id
        )
        if last and replace(last, at=word.at) == word and word.at - last.at < _DOUBLE_CLICK:
            return
        row = {"operation_id": operation.id, "clinician": word.clinician, "at": word.at, "answers": answers}
        connection.execute(insert(confirmations), row)
        mark_stale(connection, word.at, patients.c.id == operation.patient_id)
        log_access(connection, word.at, caller, "confirmed a score", [(operation.patient_id, operation.id)])


def last_confirmations(connection: Connection, ids: Collection[str]) -> Mapping[str, dict[str, Confirmation]]:
    """For each of these patients, by the booking's id."""
    found: dict[str, dict[str, Confirmation]] = defaultdict(dict)
    for row in rows_among(connection, _WITH_BOOKING, operations.c.patient_id, ids):
        found[row.patient_id][row.request_id] = Confirmation(row.clinician, row.at, **row.answers)
    return found
