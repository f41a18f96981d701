"""Finding a patient by what a page shows."""

from sqlalchemy import Connection, func, select

from periop.errors import InputError, listed
from periop.platform.db.schema import awaited, identifiers, patients, resources
from periop.platform.fhir.references import AWAITED, number_key


def patient_known_as(connection: Connection, written: str, *, any_case: bool = False) -> str:
    """The id of the patient with this id, record number or NHS number. ``Patient/ID`` is only ever an id."""
    if written.startswith("Patient/"):
        return written.removeprefix("Patient/")
    value = number_key(written)
    is_it = func.lower(identifiers.c.value) == func.lower(value) if any_case else identifiers.c.value == value
    numbered = select(identifiers.c.id).where(is_it, identifiers.c.kind == "Patient")
    waiting = (
        select(resources.c.patient_id)
        .join(awaited)
        .where(awaited.c.value == value, resources.c.patient_id.startswith(AWAITED))
    )
    arrived = set(
        connection.scalars(
            select(patients.c.person_id).where(patients.c.id.in_([written, *connection.scalars(numbered)]))
        )
    )
    found = sorted(arrived | set(connection.scalars(waiting)))
    if len(found) > 1:
        raise InputError(
            "patient.several",
            '"{written}" is the id or a number of several patients.',
            "Name one of {ids}.",
            written=written,
            ids=listed(f"Patient/{each}" for each in found),
        )
    return found[0] if found else written
