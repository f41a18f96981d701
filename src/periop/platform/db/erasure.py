"""Erasing a patient."""

import secrets
from dataclasses import dataclass

from sqlalchemy import delete, func, select, update

from periop.errors import InputError
from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.numbers import patient_known_as
from periop.platform.db.schema import accesses, operations, patients, predictions, receipts, resources
from periop.platform.fhir.histories import merged_groups


@dataclass(frozen=True)
class Erasure:
    """``lingers`` says that another process was reading, so SQLite's journal still holds the old pages."""

    records: list[str]
    resources: int
    predictions: int
    alias: str
    lingers: bool


def erase(database: Database, patient: str, caller: Caller) -> Erasure:
    """Remove all that is held on a patient and on records merged with theirs.

    The access log keeps its lines, under an alias that leads back to nobody.
    """
    alias = f"erased:{secrets.token_hex(4)}"
    with database.writing() as connection:
        (ids,) = merged_groups(connection, [patient_known_as(connection, patient)])
        count = select(func.count())
        held = connection.execute(count.where(resources.c.patient_id.in_(ids))).scalar_one()
        theirs = select(operations.c.id).where(operations.c.patient_id.in_(ids))
        made = connection.execute(count.where(predictions.c.operation_id.in_(theirs))).scalar_one()
        connection.execute(delete(receipts).where(receipts.c.patient_id.in_(ids)))
        removed = connection.execute(delete(patients).where(patients.c.id.in_(ids))).rowcount
        renamed = (
            update(accesses).where(accesses.c.patient_id.in_(ids)).values(patient_id=alias, operation_id=None)
        )
        if not connection.execute(renamed).rowcount and not removed:
            raise InputError(
                "patient.unknown",
                '{name} holds nothing on "{patient}".',
                "Give the number that the pages show, or the id of the Patient resource.",
                name=database.name,
                patient=patient,
            )
        log_access(connection, database.now(), caller, "erased the patient", [(alias, None)])
    lingers = bool(database.path and database.outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])
    return Erasure(ids, held, made, alias, lingers)
