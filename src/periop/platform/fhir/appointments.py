"""What the Appointments that are based on a booking say of its time, and of whether it stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from periop.ehr.sources.fhir.elements import Resource, codes, words
from periop.ehr.sources.fhir.revisions import IN_ERROR
from periop.ehr.terminology.code_lists import any_of, words_of
from periop.platform.fhir.bookings import BookingTable, check_codes, check_status, check_times, is_ruled_out
from periop.platform.fhir.entries import KeptResource
from periop.platform.fhir.references import referred_to

_FIRM = ("booked", "arrived", "checked-in")
_TENTATIVE = ("proposed", "pending", "waitlist")
_CALLED_OFF = ("cancelled", "noshow")
_PAST = "fulfilled"
_NOT_THEATRE = """clinic* outpatient* consult* assessment preassessment preop preoperative pre+op* preadmission
pre+admission follow+up checkup check+up walkin review telephone video physio* imaging radiology postop* post+op*"""
_CLINIC = any_of(_NOT_THEATRE.split())
_THEATRE = any_of(["surg*", "operation", "operating", "theat*"])
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class AppointmentSlot:
    """``start`` is as it was written."""

    start: str | None
    is_called_off: bool
    received_at: datetime | None
    is_theatre: bool
    """It says that it is for surgery, as most do not."""
    kinds: list[Resource]
    comment: str


def check_appointment(appointment: Resource) -> None:
    check_status(appointment, (*_TENTATIVE, *_FIRM, _PAST, *_CALLED_OFF, IN_ERROR))
    check_times(appointment.get("start"))
    check_codes(_types(appointment))
    _words(appointment)
    referred_to(appointment, "basedOn")


def _types(appointment: Resource) -> list[Resource]:
    return [*appointment.get("serviceType", ()), appointment.get("appointmentType", {})]


def _words(appointment: Resource) -> str:
    """What it is for. The kind of visit says little, since even an operation may be booked as a follow-up."""
    concepts = [*appointment.get("serviceType", ()), *appointment.get("serviceCategory", ())]
    names = [words(each) for each in concepts]
    if not any(names):
        kind = appointment.get("appointmentType", {})
        names = [*codes(kind), kind.get("text"), appointment.get("description")]
    return words_of(" ".join(filter(None, names)))


def slot_of(
    request_id: str, appointments: Sequence[KeptResource], table: BookingTable
) -> AppointmentSlot | None:
    """The appointment that speaks for a booking: an open one, and of several the last, since clinics come first."""
    linked = [
        each
        for each in appointments
        if request_id in referred_to(each.resource, "basedOn")
        and not each.is_withdrawn
        and not is_ruled_out(_types(each.resource), table)
        and not _CLINIC.search(_words(each.resource))
    ]
    if not linked:
        return None
    chosen = max(linked, key=_standing)
    return AppointmentSlot(
        chosen.resource.get("start"),
        chosen.resource["status"] in _CALLED_OFF,
        chosen.received_at,
        bool(_THEATRE.search(_words(chosen.resource))),
        [
            *_types(chosen.resource),
            *chosen.resource.get("serviceCategory", ()),
            {"text": chosen.resource.get("description")},
        ],
        str(chosen.resource.get("comment", "")),
    )


def _standing(appointment: KeptResource) -> tuple[bool, datetime, bool, datetime]:
    status, written = appointment.resource["status"], appointment.resource.get("start", "")
    start = datetime.fromisoformat(written) if len(written) >= len("2024-01-31") else _LONG_AGO
    start = start if start.tzinfo else start.replace(tzinfo=UTC)
    return (
        status in (*_FIRM, *_TENTATIVE),
        start,
        status not in _CALLED_OFF,
        appointment.received_at or _LONG_AGO,
    )
