"""One person's resources, and what can be told from them without the record tables."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Connection, select

from periop.ehr.sources.fhir.context import Context, id_in
from periop.ehr.sources.fhir.elements import Resource, start_of, words
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.ehr.sources.fhir.revisions import IN_ERROR
from periop.ehr.sources.fhir.shapes import Patient, shaped
from periop.platform.db.queries import rows_among
from periop.platform.db.schema import mentions, resources
from periop.platform.fhir.appointments import AppointmentSlot, slot_of
from periop.platform.fhir.banner import banner_of
from periop.platform.fhir.bookings import BOOKED_HERE, Booking, Status, booking_of, day_or_time, occurrence_of
from periop.platform.fhir.entries import MENTIONED, SHARED, KeptResource, stored_entries
from periop.platform.fhir.references import referred_to
from periop.platform.scores.answers import Confirmation, SourcedAnswer
from periop.platform.scoring.clock import LocalClock, latest
from periop.platform.scoring.gaps import Gaps
from periop.platform.scoring.rules import RecordRules

_BEGUN = ("in-progress", "on-hold", "stopped", "completed", "unknown")
_LINKS = select(mentions.c.patient_id, mentions.c.id).where(mentions.c.kind == "Patient")
_RESOURCES = select(resources)
_SHARED = _RESOURCES.where(resources.c.kind.in_(SHARED))
_REFERRED_TO = _RESOURCES.join(
    mentions, (mentions.c.kind == resources.c.kind) & (mentions.c.id == resources.c.id)
).where(mentions.c.kind.in_(MENTIONED), resources.c.patient_id.is_(None))


@dataclass(frozen=True)
class ScoreRisks:
    """One score's ``risks`` for a booking, or the ``problem`` that leaves it with none."""

    inputs: dict[str, Any] = field(default_factory=dict)
    risks: dict[str, dict[str, float]] = field(default_factory=dict)
    gaps: Gaps = field(default_factory=Gaps)
    problem: str | None = None


@dataclass
class TrackedBooking:
    """A booking, and what has become of it. Times are on the hospital's clock."""

    patient_id: str
    booking: Booking
    status: Status
    when: datetime | None
    written_time: str | None = None
    """``when``, as the booking or its appointment gave it."""
    began: datetime | None = None
    in_hospital: bool = False
    other_code: bool = False
    """It was performed, under no code that is the booked one."""
    problem: str | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    risks: dict[str, dict[str, float]] = field(default_factory=dict)
    gaps: Gaps = field(default_factory=Gaps)
    answers: dict[str, SourcedAnswer] = field(default_factory=dict)
    scores: dict[str, ScoreRisks] = field(default_factory=dict)
    fate: dict[str, Any] | None = None
    """What is known of the patient's death and discharge, and the ``scores`` that are meant for it, once it
    has been performed."""

    @property
    def operation(self) -> str:
        """Changes when another operation is booked under the same request."""
        return self.booking.written or self.booking.description

    @property
    def request_id(self) -> str:
        return str(self.booking.request["id"])

    @property
    def is_named_here(self) -> bool:
        return self.request_id.startswith(BOOKED_HERE)

    @property
    def _performers(self) -> list[Resource]:
        named = self.booking.request.get("performer", ())
        return [each for each in named if "Organization" not in f"{each.get('type')} {each.get('reference')}"]

    @property
    def surgeon(self) -> str | None:
        """As the record tables would name them."""
        return next(filter(None, map(id_in, self._performers)), None)

    def details(self, history: "History") -> dict[str, Any]:
        """What pages and cards say of it. ``offset`` is the hospital clock's from UTC, in minutes."""
        procedure, now, when, zone = self.booking.procedure, history.now, self.when, None
        if when and self.written_time and not history.rules.options.time_zone:
            written = datetime.fromisoformat(self.written_time)
            if written.replace(tzinfo=None) != when:
                # The booking's own clock, which is named since the other records are on another.
                when, zone = written.replace(tzinfo=None, microsecond=1), written.tzname()
        return {
            "description": self.booking.description,
            "written": self.booking.written,
            "procedure": procedure and f"{procedure.system} {procedure.code}",
            "surgeon": next(filter(None, (each.get("display") for each in self._performers)), self.surgeon),
            "replaces": history.replaced_by(self.request_id),
            "when": when and when.isoformat(),
            "zone": zone,
            "offset": (history.clock.local(now) - now.astimezone(UTC).replace(tzinfo=None))
            // timedelta(minutes=1),
            "in_hospital": self.in_hospital,
            "other_code": self.other_code,
            "answers": self.answers,
            "fate": self.fate,
            "incomplete": dict(history.incomplete),
            "read_at": history.read_at and history.read_at.isoformat(),
            "problem": self.problem if self.status == "planned" else None,
        }


@dataclass(eq=False)
class History:
    """``ids`` are those of records that are merged. ``now`` is the moment at which they are looked at."""

    ids: list[str]
    entries: list[KeptResource]
    rules: RecordRules
    now: datetime
    incomplete: Mapping[str, str] = field(default_factory=dict)
    """The types of resource of which some may be missing, each with the cause."""
    confirmations: Mapping[str, Confirmation] = field(default_factory=dict)
    """The last for each booking, by its id."""
    registered_deaths: Mapping[str, date | None] = field(default_factory=dict)
    carried: frozenset[str] | None = None
    """If records were read from the record system, what its searches gave whole, as `SourceCoverage.names`."""
    read_at: datetime | None = None
    """When that was, if nothing has come by the feed."""
    unverified: Collection[str] = ()
    """The ids of bookings that could not be read again then, and so may have changed."""

    def may_have_moved(self, plan: TrackedBooking) -> bool:
        return plan.request_id in self.unverified or (
            "Appointment" in self.incomplete and not plan.is_named_here
        )

    def confirmation_of(self, plan: TrackedBooking) -> Confirmation | None:
        """The last on this booking, or on one that it replaced."""
        names = (plan.request_id, *self.replaced_by(plan.request_id)) if self.confirmations else ()
        return max(filter(None, map(self.confirmations.get, names)), key=lambda each: each.at, default=None)

    def of_kind(self, kind: str) -> list[KeptResource]:
        return [entry for entry in self.entries if entry.kind == kind]

    @cached_property
    def clock(self) -> LocalClock:
        booked = [occurrence_of(each.resource) for each in self.of_kind("ServiceRequest")]
        booked += [each.resource.get("start") for each in self.of_kind("Appointment")]
        return LocalClock(
            self.rules.options.time_zone, filter(None, booked), (each.body for each in self.entries)
        )

    def on_one_clock(self, entry: KeptResource) -> Resource:
        """As the record tables should read it."""
        return from_json(self.clock.on_one_clock(entry.body)) if self.clock.is_mixed else entry.resource

    @cached_property
    def _context(self) -> Context:
        context = Context()
        for entry in self.of_kind("Patient"):
            context.learn(None, shaped(entry.resource, Patient))
        return context

    def person(self, patient_id: str) -> str:
        """The record that survived any merges."""
        return self._context.patient(patient_id) or patient_id

    def patient(self, patient_id: str) -> Resource | None:
        person = self.person(patient_id)
        return next((entry.resource for entry in self.of_kind("Patient") if entry.id == person), None)

    def banner(self, patient_id: str) -> dict[str, Any] | None:
        """How pages name the patient."""
        if (patient := self.patient(patient_id)) is None:
            return None
        return banner_of(patient) | {"synthetic": self._context.synthetic or self.rules.options.synthetic}

    def plans(self, systems: Collection[str]) -> list[TrackedBooking]:
        """Every booking, earliest first. ``systems`` are the code systems that the model knows."""
        plans, rules, appointments = [], self.rules, self.of_kind("Appointment")
        requests = [each.resource for each in self.of_kind("ServiceRequest")]
        standing = (each for each in requests if each["status"] not in ("draft", IN_ERROR))
        replaced = {name for each in standing for name in referred_to(each, "replaces") if name != each["id"]}
        for entry in self.of_kind("ServiceRequest"):
            booking = booking_of(entry.resource, rules.bookings, rules.settings.lookups, systems)
            if booking and entry.patient_id:
                plan = TrackedBooking(entry.patient_id, booking, booking.status, None)
                self._schedule(plan, booking.when)
                if slot := slot_of(entry.id, appointments, rules.bookings):
                    self._follow_slot(plan, entry, slot)
                self._follow(plan, entry)
                if entry.id in replaced and plan.status in ("planned", "on hold"):
                    plan.status = "withdrawn"
                plans.append(plan)
        return sorted(plans, key=lambda plan: (plan.when or datetime.max, plan.request_id))

    def replaced_by(self, request_id: str) -> list[str]:
        """The bookings whose place this one has taken, directly or not."""
        requests, found = {each.id: each.resource for each in self.of_kind("ServiceRequest")}, [request_id]
        for name in found:
            found.extend(
                {each for each in referred_to(requests.get(name, {}), "replaces") if each} - set(found)
            )
        return sorted(found[1:])

    def time(self, text: str | None) -> datetime | None:
        try:
            return self.clock.read(text) if text and "1900" < text < "2900" else None
        except (TypeError, ValueError, OverflowError):
            return None

    def _schedule(self, plan: TrackedBooking, written: str | None) -> None:
        plan.written_time, plan.when = written, self.time(written)

    def _follow_slot(self, plan: TrackedBooking, request: KeptResource, slot: AppointmentSlot) -> None:
        """An appointment gives the time. One that is called off cancels the booking, unless that has since moved."""
        start = day_or_time(slot.start)
        if slot.is_called_off and plan.status == "planned":
            was = self.time(start)
            is_earlier = plan.when and (was is None or was.date() < plan.when.date())
            # One on an earlier day may have been a clinic.
            if is_earlier and (_is_later(request, slot) or (was and not slot.is_theatre)):
                return
            plan.status = "cancelled"
        self._schedule(plan, start or plan.written_time)

    def _follow(self, plan: TrackedBooking, request: KeptResource) -> None:
        """Take the word of any Procedure that is based on the booking, or that has only its name and day to go by."""
        if plan.status == "withdrawn":
            return
        linked = [
            each
            for each in self.of_kind("Procedure")
            if request.id in referred_to(each.resource, "basedOn") or self._is_named_as(plan, each)
        ]
        abandoned = [each for each in linked if each.resource.get("status") == "not-done"]
        if begun := [each for each in linked if each.resource.get("status") in _BEGUN]:
            plan.status, plan.began = "performed", min(filter(None, map(self._start, begun)), default=None)
        elif not all(self._was_rebooked(plan, request, attempt) for attempt in abandoned):
            plan.status = "cancelled"

    def _is_named_as(self, plan: TrackedBooking, procedure: KeptResource) -> bool:
        """The record tables match the others, by their codes."""
        done = procedure.resource
        if plan.booking.procedure or plan.status not in ("planned", "completed") or done.get("basedOn"):
            return False
        with suppress(*MALFORMED):
            names = {done["code"].get("text"), words(done["code"])}
            return bool(
                plan.booking.description.casefold() in {each.casefold() for each in names if each}
                and done.get("status") in _BEGUN
                and plan.when
                and (began := self._start(procedure))
                and began.date() == plan.when.date()
            )
        return False

    def _start(self, procedure: KeptResource) -> datetime | None:
        return self.time(start_of(procedure.resource, "performed"))

    def _was_rebooked(self, plan: TrackedBooking, request: KeptResource, attempt: KeptResource) -> bool:
        """Whether a booking that was called off is still open, for a later day or by a later word."""
        if plan.status != "planned":
            return False
        if plan.when and (day := self._start(attempt)):
            return day.date() < plan.when.date()
        return _is_later(request, attempt)

    def instant(self, local: datetime | None, *, end_of_day: bool = False) -> datetime | None:
        return local and self.clock.instant(latest(local) if end_of_day else local)


def _is_later(one: KeptResource, other: KeptResource | AppointmentSlot) -> bool:
    return bool(one.received_at and other.received_at and one.received_at > other.received_at)


def merged_groups(connection: Connection, ids: Iterable[str]) -> list[list[str]]:
    """These patients and all who are merged with them, in groups."""
    group_of = {name: {name} for name in ids}
    unexplored = set(group_of)
    while unexplored:
        pairs = [
            row
            for column in _LINKS.selected_columns
            for row in rows_among(connection, _LINKS, column, unexplored)
        ]
        unexplored = {name for pair in pairs for name in pair} - group_of.keys()
        for one, other in pairs:
            together = group_of.get(one, {one}) | group_of.get(other, {other})
            group_of.update(dict.fromkeys(together, together))
    return [sorted(group) for name, group in group_of.items() if name == min(group)]


def read_entries(
    connection: Connection, ids: Collection[str]
) -> tuple[Mapping[str, list[KeptResource]], list[KeptResource]]:
    """Each patient's resources, and the drugs, wards and specimens to which they refer."""
    own = defaultdict(list)
    for entry in stored_entries(rows_among(connection, _RESOURCES, resources.c.patient_id, ids)):
        own[str(entry.patient_id)].append(entry)
    found = list(stored_entries(set(rows_among(connection, _REFERRED_TO, mentions.c.patient_id, ids))))
    shared = {each.key: each for each in found}
    # A bed names its ward, and a mixture its ingredients.
    while wanted := {key for each in found for key in each.mentions} - shared.keys():
        rows = rows_among(connection, _SHARED, resources.c.id, {name for _, name in wanted})
        found = [each for each in stored_entries(rows) if each.key in wanted]
        shared |= {each.key: each for each in found}
    return own, list(shared.values())
