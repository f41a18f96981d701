"""Which ServiceRequests book an operation, and what each one's code stands for."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from periop.ehr.sources.fhir.elements import Resource, codes, codings, start_of, words
from periop.ehr.terminology.codings import Coding, Translation
from periop.ehr.terminology.list_files import table_rows
from periop.ehr.terminology.lookups import Lookups
from periop.errors import InputError, TableError, listed

Status = Literal["planned", "on hold", "performed", "completed", "cancelled", "died", "withdrawn"]
"""``completed`` is a closed booking whose operation is not on record. ``withdrawn`` should never have been one."""

SURGICAL = "387713003"  # SNOMED CT: surgical procedure
NOT_AN_OPERATION = "none"
BOOKED_HERE = "periop-booked-"
"""Starts the id of a booking that a clinician named in periop, since the record system showed none."""
_STATUSES: dict[str, Status] = {
    **{"active": "planned", "unknown": "planned", "on-hold": "on hold", "completed": "completed"},
    **{"revoked": "cancelled", "draft": "withdrawn", "entered-in-error": "withdrawn"},
}
_NEVER_OPERATIONS = ("http://loinc.org",)
# A category in one of these is understood, so that one which is not surgical rules an operation out.
_STANDARD = (
    "http://snomed.info/sct",
    "http://terminology.hl7.org/",
    "http://hl7.org/fhir/",
    *_NEVER_OPERATIONS,
)
_TIME = re.compile(r"\d{4}(-\d\d(-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?)?)?")


BookingTable = Mapping[tuple[str, str], Coding | None]
"""By the booking's system and code. An empty system stands for any, and None for "not an operation"."""


@dataclass(frozen=True)
class Booking:
    """``written`` is its code as it was sent, and ``procedure`` is None if that is unmapped."""

    request: Resource
    status: Status
    description: str
    written: str
    procedure: Coding | None

    @property
    def when(self) -> str | None:
        return day_or_time(occurrence_of(self.request))

    @property
    def authored(self) -> str | None:
        return day_or_time(self.request.get("authoredOn"))


def occurrence_of(request: Resource) -> str | None:
    timing = request.get("occurrenceTiming", {})
    first = next(filter(None, timing.get("event", ())), None)
    return start_of(request, "occurrence") or first or start_of(timing.get("repeat", {}), "bounds")


def day_or_time(text: str | None) -> str | None:
    """A month is no date for an operation."""
    return text if text and len(text) >= len("2024-01-31") else None


def read_booking_table(path: Path, lookups: Lookups) -> BookingTable:
    table: dict[tuple[str, str], Coding | None] = {}
    for place, row in table_rows(path, ["booking_code", "system", "code"], ["booking_system", "description"]):
        procedure = None
        if row["code"].casefold() != NOT_AN_OPERATION:
            system = lookups.values.meaning("procedure_system", row["system"])
            if not system or not row["code"]:
                raise TableError(
                    "bookings.no_procedure",
                    "{place} needs a code, and a system among {systems}.",
                    "For a booking that is not an operation, write the code {none}.",
                    place=place,
                    systems=listed(lookups.values.allowed("procedure_system")),
                    none=NOT_AN_OPERATION,
                )
            procedure = Coding(system, row["code"], row["description"])
        if table.setdefault((row["booking_system"], row["booking_code"].casefold()), procedure) != procedure:
            raise TableError(
                "bookings.mapped_twice",
                '{place}: "{code}" is already mapped to something else.',
                place=place,
                code=row["booking_code"],
            )
    return table


def check_booking(request: Resource) -> None:
    check_status(request, _STATUSES)
    check_times(occurrence_of(request), request.get("authoredOn"))
    check_codes([request.get("code", {}), *request.get("category", ()), *(request.get("orderDetail") or ())])
    _check_texts(
        each.get(key, "") for each in request.get("performer", ()) for key in ("reference", "display")
    )


def check_status(resource: Resource, allowed: Collection[str]) -> None:
    if resource.get("status") not in allowed:
        raise InputError("fhir.bad_status", "needs a status among {allowed}.", allowed=listed(allowed))


def check_times(*texts: str | None) -> None:
    for text in (each for each in texts if each is not None):
        try:
            if not _TIME.fullmatch(text) or not 1900 <= int(text[:4]) < 2900:
                raise ValueError
            datetime.fromisoformat(text) if day_or_time(text) else date.fromisoformat(f"{text}-01-01"[:10])
        except ValueError:
            raise InputError(
                "fhir.bad_time", "has a time that is not like 2024-01-31 or 2024-01-31T09:00:00+01:00."
            ) from None


def check_codes(concepts: list[Resource]) -> None:
    _check_texts(each.get(key, "") for each in codings(concepts) for key in ("system", "code", "display"))
    _check_texts(words(each) or "" for each in concepts)


def _check_texts(texts: Iterable[object]) -> None:
    if not all(isinstance(text, str) for text in texts):
        raise TypeError


def _keys(concepts: Any) -> list[tuple[str, str]]:
    """Where the table of bookings may have them."""
    return [
        (system, each["code"].casefold())
        for each in codings(concepts)
        for system in (each.get("system", ""), "")
    ]


def is_ruled_out(concepts: Any, table: BookingTable) -> bool:
    """Whether the table of bookings says that any of these codes is not an operation's."""
    return any(key in table and table[key] is None for key in _keys(concepts))


def booking_of(
    request: Resource, table: BookingTable, lookups: Lookups, systems: Collection[str] = ()
) -> Booking | None:
    """None if the request is for something other than an operation.

    ``systems`` are the code systems that the model knows; a code in another is unmapped. With none, any will do.
    """
    given = codings(request.get("code"))
    written = " ".join(f"{each.get('system', '')}|{each['code']}".lstrip("|") for each in given)
    description = (request.get("code") or {}).get("text") or words(request.get("code"))
    status = _STATUSES[request["status"]]
    if request.get("doNotPerform") or request.get("intent") in ("proposal", "option"):
        status = "withdrawn"

    def booking(procedure: Coding | None) -> Booking:
        name = description or (procedure and procedure.display) or (given and given[0]["code"])
        return Booking(request, status, name or "Unnamed operation", written, procedure)

    for key in _keys(request.get("code")):
        if key in table:
            return booking(table[key]) if table[key] else None
    translator, named = lookups.translator, codings_of(request.get("code"))
    categories = codings_of(request.get("category"))
    meant = translator.meaning("booking_category", categories) if categories else None
    found = translator.operation([*named, *([Coding("", "", description)] if description else [])])
    operations = [each for each in found.codings if lookups.operations.matching(*each)]
    is_surgical = meant == "surgery" or SURGICAL in codes(request.get("category"))
    is_other = (
        meant is not None
        or is_ruled_out(request.get("category"), table)
        or any(each.system.startswith(_STANDARD) for each in categories)
        or any(each.system in _NEVER_OPERATIONS for each in named)
    )
    # With nothing to say what it is, it is shown as unmapped: an operation must not vanish.
    if not (operations or (is_surgical and found != Translation()) or not (found.understood or is_other)):
        return None
    return booking(next((each for each in operations if not systems or each.system in systems), None))


def codings_of(concepts: Any) -> list[Coding]:
    return [
        Coding(each.get("system", ""), each["code"], each.get("display", "")) for each in codings(concepts)
    ]


def as_mapped(request: Resource, booking: Booking | None) -> Resource:
    """The request as the feature code should read it: with the mapped code, or with none."""
    bare = {key: value for key, value in request.items() if key != "code"}
    if booking is None or booking.procedure is None:
        return bare
    return bare | {"code": {"coding": [booking.procedure._asdict()]}}
