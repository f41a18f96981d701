"""The stay in which an operation is to be, and whether the patient may be an emergency."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from periop.ehr.records import ANY_TIME, EVERYTHING
from periop.ehr.sources.fhir.elements import Resource, words
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.platform.fhir.appointments import slot_of
from periop.platform.fhir.bookings import codings_of
from periop.platform.fhir.histories import History, TrackedBooking
from periop.platform.scores.evidence import Rows
from periop.platform.scoring.clock import latest

ACUTE, _HURRIED = ("emergency", "urgent"), ("urgent", "asap", "stat")
_EMERGENCY_DEPARTMENT = "emergency department"
# An admission that has no end after this long was never closed.
_LONGEST_STAY, _PLANNED_WITHIN = timedelta(days=120), timedelta(days=2)
_FOR_OBSERVATION = "OBSENC"
_BETWEEN_STAYS = timedelta(days=1)
_EMERGENCY = re.compile(r"(?<!non.)\b(?:emergency|emergent|urgent)\b(?! suspected)", re.IGNORECASE)

# A remark may be about an emergency contact, so the word must stand alone or be said of the operation.
_SAID_OF_THE_OPERATION = re.compile(
    r"(?:^|[.,;:\n]|\b(?:now|as)\b)\W*(?:an )?(?:emergency|emergent|urgent)"
    r"\s*(?:$|[-–—.,;:!*(\n]|(?:case|operation|surgery|list|theatre)\b)",
    re.IGNORECASE,
)


def _is_booked_as_an_emergency(request: Resource) -> bool:
    remarks = [words(each) for each in request.get("orderDetail") or ()]
    with suppress(*MALFORMED):
        remarks += [each.get("text") for each in request.get("note") or ()]
    reasons = []
    with suppress(*MALFORMED):
        reasons += [words(each.get("valueCodeableConcept")) for each in request["_priority"]["extension"]]
    named = (request.get("code"), *request.get("category", ()), *({"text": each} for each in reasons))
    return _names_an_emergency(*named) or any(_SAID_OF_THE_OPERATION.search(str(each)) for each in remarks)


def _names_an_emergency(*concepts: Resource | None) -> bool:
    """By their words, which are all that a local code has to go by."""
    names = (
        name
        for concept in filter(None, concepts)
        for coding in concept.get("coding") or [{}]
        for name in (concept.get("text"), coding.get("display"), coding.get("code"))
    )
    return any(_EMERGENCY.search(str(each)) for each in names)


class Admission:
    """``when`` is the operation's time, or ``now`` if it is overdue or has none."""

    def __init__(self, history: History, plan: TrackedBooking, rows: Mapping[str, Rows]) -> None:
        self._history, self._plan, self._rows = history, plan, rows
        self._now = history.clock.local(history.now)
        self.when = plan.began or max(plan.when or self._now, self._now)

    @cached_property
    def stay(self) -> dict[str, Any] | None:
        """The admission, begun or planned, in which the operation is to be."""
        when = latest(self.when)

        def holds_it(stay: dict[str, Any]) -> bool:
            admitted, discharged = stay["admitted"], stay["discharged"]
            if not admitted or admitted > when or (discharged and latest(discharged) < self.when):
                return False
            return bool(when - admitted <= (_LONGEST_STAY if admitted <= self._now else _PLANNED_WITHIN))

        # A clinic visit or a planned stay may be open beside an emergency admission.
        holding = filter(holds_it, self._rows["stays"])
        return max(
            holding, key=lambda stay: (stay["admission_urgency"] in ACUTE, stay["admitted"]), default=None
        )

    @cached_property
    def sign_of_emergency(self) -> str:
        """Why the admission, if there is one, cannot be taken for a planned one."""
        stay = self.stay or {}
        if _is_booked_as_an_emergency(self._plan.booking.request):
            return "the operation is named as urgent or an emergency"
        if self._has_an_emergency_appointment:
            return "its appointment is named as urgent or an emergency"
        if stay.get("admission_urgency") in ACUTE:
            return "the admission was an emergency"
        if stay.get("admission_urgency") != "elective":
            if self._follows_an_emergency(stay):
                return "the stay follows on from an emergency admission"
            if stay.get("admission_source") == _EMERGENCY_DEPARTMENT or self._follows_an_emergency_visit():
                return "the patient came in as an emergency"
        for row in (row for row in self._rows["unread"] if row["kind"] == "stays"):
            is_this = row["stay_id"] == stay.get("stay_id") and row["about"] == "admission_urgency"
            if is_this or row["about"] == EVERYTHING or (row["about"] is None and self._may_be_now(row)):
                return "the admission could not be read"
        return ""

    @property
    def sign_of_plan(self) -> str:
        """Why an emergency admission may have nothing to do with this operation."""
        booking = self._plan.booking
        booked = self._history.time(booking.authored)
        is_earlier = self.stay and booked and latest(booked) < self.stay["admitted"]
        is_routine = booking.request.get("priority") == "routine"
        return "the operation was booked as routine before it" if is_earlier and is_routine else ""

    @cached_property
    def doubt(self) -> str:
        """Why having no sign of an emergency says little. An elective operation is booked before the admission."""
        stay, booked = self.stay, self._history.time(self._plan.booking.authored)
        if stay and stay["admission_urgency"] == "elective":
            return ""
        since, verb = (
            (stay["admitted"], "is") if stay and stay["inpatient"] else (self._unclassed_since, "may be")
        )
        if not since or since > self._now or (booked and latest(booked) < since):
            return ""
        return f"the patient {verb} in hospital, and nothing says that this was planned"

    @property
    def _unclassed_since(self) -> datetime | None:
        """The start of a visit that is under way, and whose class does not say whether it is an admission."""
        starts = []
        for visit in (each.resource for each in self._history.of_kind("Encounter")):
            with suppress(*MALFORMED):
                kind = self._meaning("encounter_class", {"coding": [visit.get("class") or {}]})
                if visit["status"] == "in-progress" and not kind and not visit["period"].get("end"):
                    starts.append(self._history.time(visit["period"]["start"]))
        return min((each for each in starts if each and self._now - each <= _LONGEST_STAY), default=None)

    @property
    def _has_an_emergency_appointment(self) -> bool:
        history = self._history
        slot = slot_of(self._plan.request_id, history.of_kind("Appointment"), history.rules.bookings)
        if not slot or slot.is_called_off:
            return False
        return _names_an_emergency(*slot.kinds) or bool(_SAID_OF_THE_OPERATION.search(slot.comment))

    def _follows_an_emergency(self, stay: dict[str, Any]) -> bool:
        """Some systems begin a new stay at each change of ward."""
        if (since := stay.get("admitted")) is None:
            return False
        ended = (each for each in self._rows["stays"] if each["admitted"] and each["discharged"])
        for earlier in sorted(ended, key=lambda each: each["discharged"], reverse=True):
            if earlier["admitted"] < since <= latest(earlier["discharged"]) + _BETWEEN_STAYS:
                if earlier["admission_urgency"] in ACUTE:
                    return True
                since = earlier["admitted"]
        return False

    def _follows_an_emergency_visit(self) -> bool:
        """The record tables leave out some kinds of visit, such as a stay for observation."""
        visits, since = [], self.stay["admitted"] if self.stay else self.when
        for visit in (each.resource for each in self._history.of_kind("Encounter") if not each.is_withdrawn):
            with suppress(*MALFORMED):
                start, end = (
                    self._history.time((visit.get("period") or {}).get(key)) for key in ("start", "end")
                )
                classes = [visit.get("class"), *(each["class"] for each in visit.get("classHistory") or ())]
                kinds = [self._meaning("encounter_class", {"coding": [each]}) for each in classes if each]
                is_open = (
                    not end
                    and visit.get("status") == "in-progress"
                    and (classes[0] or {}).get("code") == _FOR_OBSERVATION
                )
                if start and is_open and self._now - start <= _LONGEST_STAY:
                    since = min(since, start)
                if (
                    "emergency" in kinds
                    or self._meaning("admission_urgency", visit.get("priority")) in ACUTE
                    or _names_an_emergency({"coding": list(filter(None, classes))}, *visit.get("type") or ())
                ):
                    visits.append(end or start)
        return any(last and latest(last) >= since - _BETWEEN_STAYS for last in visits)

    def _meaning(self, field: str, concept: Resource | None) -> str | None:
        return (
            self._history.rules.settings.lookups.translator.meaning(field, codings_of(concept))
            if concept
            else None
        )

    def _may_be_now(self, unread: dict[str, Any]) -> bool:
        began, ended = (None if unread[key] == ANY_TIME else unread[key] for key in ("time", "until"))
        return bool(latest(ended) >= self._now if ended else not began or self._now - began <= _LONGEST_STAY)

    @cached_property
    def is_acute(self) -> bool:
        return bool(self.sign_of_emergency) or self._plan.booking.request.get("priority") in _HURRIED
