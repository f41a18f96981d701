"""Settling which resource each entry of a Bundle is, and which ones it names, by FHIR R4's conditional rules."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from pydantic_core import from_json

from periop.ehr.sources.fhir.elements import codes, start_of, words
from periop.ehr.sources.fhir.revisions import DELETED
from periop.errors import InputError, listed
from periop.platform.fhir.bundles import UNSETTLED, Bundle, EntryRequest, refusal_at, with_references
from periop.platform.fhir.directory import Directory
from periop.platform.fhir.entries import SHARED, KeptResource, subject_of
from periop.platform.fhir.references import (
    AWAITS,
    ResourceSearch,
    Token,
    followed_references,
    referent,
    referred_to,
)

# What is named comes before what names it.
_ORDER = {"Patient": 0, "Medication": 1, "Location": 1, "Encounter": 2, "ServiceRequest": 3}


@dataclass(frozen=True)
class Skipped:
    """An entry that changes nothing: ``entry`` already meets its ``ifNoneExist``, or there is nothing to keep."""

    why: Literal["exists", "absent", "ignored"]
    entry: KeptResource | None = None


Matched = KeptResource | Skipped | InputError


def match_entries(
    bundle: Bundle, directory: Directory, *, always_by_identifier: bool = False
) -> list[Matched]:
    """Each entry under the id that it has in the store, with its references resolved as far as they can be.

    ``always_by_identifier`` is for records that the store may hold under other ids than their sender's.
    """
    found: list[Matched] = [
        each if isinstance(each, InputError) else Skipped("ignored") for each in bundle.entries
    ]
    asked = {index: each for index, each in enumerate(bundle.entries) if isinstance(each, EntryRequest)}
    matcher = _Matcher(directory, list(asked.values()), always_by_identifier)
    order = sorted(asked, key=lambda index: _ORDER.get(asked[index].entry.kind, len(_ORDER)))
    for is_identified in (False, True):
        for index in order:
            try:
                found[index] = (
                    matcher.linked(found[index]) if is_identified else matcher.identified(asked[index])
                )
            except InputError as error:
                found[index] = refusal_at(f"Bundle.entry[{index}]", error)
                if not bundle.is_batch:
                    raise refusal_at(f"Bundle.entry[{index}]", error) from None
    return found


def searches_in(entry: KeptResource) -> Iterator[ResourceSearch]:
    """For what it names that has not arrived."""
    references = followed_references(entry.resource) if entry.is_waiting else ()
    return (ResourceSearch.parse(each[AWAITS]) for each, _ in references if AWAITS in each)


def resolved(entry: KeptResource, directory: Directory) -> KeptResource:
    """With every reference that awaits a resource pointed at it, if it is there."""
    if not entry.is_waiting:
        return entry
    resource = from_json(entry.body)
    waiting = [
        (ResourceSearch.parse(each[AWAITS]), each)
        for each, _ in followed_references(resource)
        if AWAITS in each
    ]
    for search, reference in sorted(waiting, key=lambda pair: pair[0].kind != "Patient"):
        found = [each for each in directory.find(search) if each.key != entry.key]
        if len(found) > 1 and search.kind != "Patient":
            # A visit's or an order's number may be unique only within a patient.
            found = [each for each in found if each.patient_id == subject_of(resource)[1]] or found
        if len(found) > 1 and (search.kind == "Patient" or "identifier" not in reference):
            raise _several(found)
        if len(found) == 1:
            reference["reference"] = "/".join(found[0].key)
            del reference[AWAITS]
    return KeptResource.of(resource, subject_of(resource)[1] or entry.patient_id, entry.received_at)


def namesakes(entry: KeptResource, directory: Directory) -> list[KeptResource]:
    """Those that share an identifier with it, and that nothing tells from it."""
    if not (tokens := [each for each in entry.identifiers if each.system]):
        return []
    found = directory.find(ResourceSearch.by_identifier(entry.kind, *tokens))
    return [
        each
        for each in found
        if _essence(each) == _essence(entry) and not are_numbered_differently(each, entry)
    ]


class _Matcher:
    def __init__(self, directory: Directory, asked: list[EntryRequest], always_by_identifier: bool) -> None:
        self._directory, self._always = directory, always_by_identifier
        self._targets: dict[str, str] = {}
        directory.load_ids(each.entry.key for each in asked)
        unsettled = [each for each in asked if each.alias or always_by_identifier]
        searches = [each.condition for each in unsettled if each.condition]
        searches += [search for each in asked for search in searches_in(each.entry)]
        directory.load_numbers(
            [(search.kind, token.value) for search in searches for token in search.tokens("identifier")]
            + [(each.entry.kind, token.value) for each in unsettled for token in each.entry.identifiers]
        )
        for each in asked:
            if not each.alias and not always_by_identifier:
                directory.add(each.entry)

    def identified(self, asked: EntryRequest) -> Matched:
        if not asked.alias and not self._always:
            return asked.entry
        entry = resolved(self._renamed(asked.entry), self._directory)
        match = self._meeting(asked) if asked.condition else self._directory.get(*entry.key)
        if match is None and (not asked.has_own_id or self._always):
            match = self._namesake(entry)
        if match is None and entry.resource.get(DELETED):
            return Skipped("absent")
        name = match.id if match else self._new_id(asked)
        if asked.alias or name != entry.id:
            self._targets[f"{entry.kind}/{asked.alias or entry.id}"] = f"{entry.kind}/{name}"
        if match and asked.only_if_new and not match.is_withdrawn:
            return Skipped("exists", match)
        entry = _stored_as(entry, name, asked.condition)
        self._directory.add(entry)
        return entry

    def linked(self, entry: Matched) -> Matched:
        if not isinstance(entry, KeptResource):
            return entry
        entry = resolved(self._renamed(entry), self._directory)
        if f"/{UNSETTLED}" in entry.body:
            raise InputError("fhir.depends_on_refused", "refers to an entry that was refused.")
        if entry.patient_id and '"reference":"urn:' in entry.body and self._has_stray_subject(entry):
            raise InputError(
                "fhir.subject_not_in_bundle",
                "has a subject that is not in the Bundle.",
                "Name it as Patient/ID, or by its identifier.",
            )
        if entry.kind == "Appointment" and entry.patient_id is None and not entry.is_withdrawn:
            return self._with_patient(entry)
        return entry

    def _renamed(self, entry: KeptResource) -> KeptResource:
        if not self._targets or (body := with_references(entry.body, self._targets)) == entry.body:
            return entry
        resource = from_json(body)
        return replace(entry, patient_id=subject_of(resource)[1], resource=resource, body=body)

    def _meeting(self, asked: EntryRequest) -> KeptResource | None:
        assert asked.condition is not None
        criteria = tuple(
            (name, tuple(map(self._patient_named, tokens)) if name == "patient" else tokens)
            for name, tokens in asked.condition.criteria
        )
        found = self._directory.find(ResourceSearch(asked.condition.kind, criteria))
        if len(found) > 1:
            raise _several(found)
        if found and asked.has_own_id and not asked.only_if_new and found[0].id != asked.entry.id:
            raise InputError(
                "fhir.id_differs", "has an id other than that of the resource that its search finds."
            )
        return next(iter(found), None)

    def _patient_named(self, token: Token) -> Token:
        return Token(None, referent(self._targets.get(f"Patient/{token.value}", ""))[1] or token.value)

    def _namesake(self, entry: KeptResource) -> KeptResource | None:
        """The resource that this one is, going by its identifiers."""
        found = namesakes(entry, self._directory)
        return found[0] if len(found) == 1 else None

    def _new_id(self, asked: EntryRequest) -> str:
        """The sender's, unless a different resource has it."""
        entry = asked.entry
        if (other := self._directory.get(*entry.key)) is None:
            return entry.id
        if not asked.has_own_id or asked.only_if_new:
            return str(uuid.uuid4())
        if are_numbered_differently(other, entry):
            raise InputError("fhir.id_taken", "has the id of a resource with other identifiers.")
        return entry.id

    def _has_stray_subject(self, entry: KeptResource) -> bool:
        """A ``urn:uuid`` means nothing outside its own Bundle, unless it is the patient's id."""
        subject = (
            entry.resource.get("subject", {}) if entry.kind not in ("Patient", "Appointment", *SHARED) else {}
        )
        is_urn = subject.get("reference", "").startswith("urn:")
        return is_urn and self._directory.get("Patient", str(entry.patient_id)) is None

    def _with_patient(self, appointment: KeptResource) -> Matched:
        """An appointment that names no patient is for whoever it was for before, or its request is for."""
        requests = filter(None, referred_to(appointment.resource, "basedOn"))
        known = [self._directory.get("ServiceRequest", name) for name in requests]
        known.append(self._directory.held.get(appointment.key))
        if patient_id := next((each.patient_id for each in known if each and each.patient_id), None):
            return replace(appointment, patient_id=patient_id)
        if "basedOn" in appointment.resource:
            raise InputError(
                "fhir.appointment_for_nobody",
                "names no patient, and is based on no request that is held.",
                "Give the patient as a participant.",
            )
        return Skipped("ignored")


def _stored_as(entry: KeptResource, name: str, condition: ResourceSearch | None) -> KeptResource:
    """It takes the identifier that it was sought by, if it has none of that system, so that it is found again."""
    systems = {each.system for each in entry.identifiers}
    sought = condition.tokens("identifier") if condition and not entry.is_withdrawn else []
    lacking = [
        each._asdict() for each in sought if len(sought) == 1 and each.system and each.system not in systems
    ]
    if name == entry.id and not lacking:
        return entry
    resource = {**entry.resource, "id": name}
    if lacking:
        resource["identifier"] = [*(resource["identifier"] if entry.identifiers else ()), *lacking]
    return KeptResource.of(resource, name if entry.kind == "Patient" else entry.patient_id)


def _essence(entry: KeptResource) -> object:
    """What two resources must share besides an identifier to be one. A specimen's number is on each of its results."""
    resource = entry.resource
    if entry.kind == "Patient":
        return resource.get("birthDate")
    concept = resource.get("code") or resource.get("medicationCodeableConcept")
    what = sorted(map(str, codes(concept))) or words(concept) or resource.get("medicationReference")
    return entry.patient_id, what, start_of(resource, "effective"), start_of(resource, "performed")


def are_numbered_differently(one: KeptResource, other: KeptResource) -> bool:
    agreed = {each.system for each in one.identifiers & other.identifiers}
    return bool(
        ({each.system for each in one.identifiers} & {each.system for each in other.identifiers}) - agreed
    )


def _several(found: list[KeptResource]) -> InputError:
    return InputError(
        "fhir.several_matches",
        "names a resource by a search or an identifier that fits several: {matches}.",
        "Merge them with a Patient's link, or delete all but one.",
        matches=listed(("/".join(each.key) for each in found), 10),
    )
