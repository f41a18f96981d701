"""A posted Bundle, checked and taken apart. Nothing here touches the database."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

from pydantic_core import from_json

from periop.ehr.sources.cleaning import Cleaner
from periop.ehr.sources.fhir.context import records_within
from periop.ehr.sources.fhir.elements import Resource, codes, start_of
from periop.ehr.sources.fhir.resources import MALFORMED, ResourceReader
from periop.ehr.sources.fhir.revisions import DELETED, IN_ERROR, precedence, statuses_of
from periop.ehr.sources.times import Clock
from periop.ehr.terminology.lookups import default_lookups
from periop.errors import InputError
from periop.platform.fhir.appointments import check_appointment
from periop.platform.fhir.banner import banner_of
from periop.platform.fhir.bookings import check_booking
from periop.platform.fhir.entries import (
    KEPT,
    SHARED,
    KeptResource,
    bare,
    canonical,
    merged_with,
    subject_of,
)
from periop.platform.fhir.references import (
    AWAITS,
    ID,
    NHS_NUMBER,
    ResourceSearch,
    Token,
    digest_of,
    followed_references,
    identifiers_of,
    number_key,
    referent,
    referred_to,
    searched_kind,
)

UNSETTLED = "periop-entry-"
"""Starts the id by which entries name one of their number whose own id depends on what the store holds."""
_PROSE = ("text", "conclusion", "presentedForm")
_MAY_BE_NOBODYS = ("DiagnosticReport", "MedicationDispense")  # such as a ward's stock
_ID = re.compile(ID)
_REFERENCE = re.compile(r'"reference":"([^"]*)"')


@dataclass(frozen=True)
class EntryRequest:
    """What an entry asks for. Without an ``alias`` its id is settled.

    Otherwise it is the held resource that meets ``condition`` or has its identifiers, if there is one.
    """

    entry: KeptResource
    alias: str | None = None
    condition: ResourceSearch | None = None
    only_if_new: bool = False
    has_own_id: bool = True


@dataclass(frozen=True)
class Bundle:
    """``entries`` has None for what is not kept, and the refusal of each entry of a batch that is malformed.

    ``digest`` tells a retry from a new Bundle. It is None if the sender gave nothing by which to tell.
    """

    digest: str | None
    entries: list[EntryRequest | InputError | None]
    is_batch: bool


def is_a_bundle(resource: Any) -> TypeGuard[Resource]:
    return isinstance(resource, dict) and resource.get("resourceType") == "Bundle"


def read_bundle(bundle: Any) -> Bundle:
    """A malformed entry refuses any Bundle but a batch. Messages give the place, and never a patient's values."""
    if not is_a_bundle(bundle):
        raise InputError(
            "fhir.not_a_bundle",
            'Send a FHIR Bundle: a JSON object whose resourceType is "Bundle".',
            field="Bundle",
        )
    is_batch = bundle.get("type") == "batch"
    try:
        sent = list(_flattened(bundle))
        envelope = [bundle.get(name) for name in ("id", "identifier", "timestamp", "meta")]
        parts = [canonical(envelope)]
    except MALFORMED as error:
        raise refusal_at("Bundle.entry", error) from None

    def attempt(index: int, step: Any, *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except MALFORMED as error:
            refusal = refusal_at(f"Bundle.entry[{index}]", error)
        if not is_batch:
            raise refusal
        return refusal

    requests = [attempt(index, _SentEntry.of, index, each) for index, each in enumerate(sent)]
    local = {each.url: each.target for each in requests if isinstance(each, _SentEntry) and each.url}
    checker = _Checker()
    found = [
        attempt(index, checker.interaction, each, local) if isinstance(each, _SentEntry) else each
        for index, each in enumerate(requests)
    ]
    for each in found if any(envelope) else ():
        if isinstance(each, EntryRequest):
            parts += [each.entry.body, *([each.condition.url] if each.condition else [])]
    return Bundle(digest_of("\n".join(parts)) if any(envelope) else None, found, is_batch)


def refusal_at(place: str, error: Exception) -> InputError:
    """An entry's fault, with its place in the Bundle."""
    if not isinstance(error, InputError):
        error = InputError("fhir.malformed", "is not valid FHIR R4: an element has the wrong shape.")
    return InputError(error.code, "{field} {fault}", field=place, fault=error.message)


def with_references(body: str, targets: Mapping[str, str]) -> str:
    """A resource's canonical JSON, with these references rewritten."""

    def rewritten(found: re.Match[str]) -> str:
        target = targets.get(found[1]) or targets.get("/".join(found[1].split("/")[-2:]))
        return f'"reference":"{target}"' if target else found[0]

    return _REFERENCE.sub(rewritten, body)


def _flattened(bundle: Resource) -> Iterator[Any]:
    if not isinstance(entries := bundle.get("entry", []), list):
        raise TypeError
    for entry in entries:
        inner = entry.get("resource") if isinstance(entry, dict) else None
        yield from (_flattened(inner) if is_a_bundle(inner) else [entry])


@dataclass(frozen=True)
class _SentEntry:
    """An entry whose references are still as they were sent."""

    url: str | None
    resource: Resource
    alias: str | None
    query: str | None
    only_if_new: bool
    has_own_id: bool

    @classmethod
    def of(cls, index: int, entry: Resource) -> "_SentEntry":
        request, url = entry.get("request", {}), entry.get("fullUrl")
        method, address = request.get("method", "PUT"), request.get("url", "")
        query = request.get("ifNoneExist") if method == "POST" else address if "?" in address else None
        if method == "DELETE":
            resource = _deletion(address)
        elif method in ("PUT", "POST") and "resource" in entry:
            resource = entry["resource"]
        else:
            raise InputError("fhir.unsupported_method", "must hold a whole resource, or be a DELETE.")
        kind, (named_kind, named) = resource["resourceType"], referent(address)
        url_kind, url_id = referent(url or "")
        own = resource.get("id") or (named if named_kind == kind else None) or (url_id if url_kind else None)
        # An id that only repeats the entry's urn:uuid lasts no longer than the Bundle.
        has_own_id = own is not None and (url != f"urn:uuid:{own}" or own == named)
        if not resource.get("id"):
            resource = {**resource, "id": own or url_id or _id_from_content(resource)}
        is_settled = kind not in KEPT or not (query or (not has_own_id and identifiers_of(resource)))
        if not isinstance(url or "", str) or not isinstance(query or "", str):
            raise TypeError
        return cls(
            url, resource, None if is_settled else f"{UNSETTLED}{index}", query, method == "POST", has_own_id
        )

    @property
    def target(self) -> str:
        """What a reference to its ``fullUrl`` becomes, so that it outlasts the Bundle."""
        kind = self.resource["resourceType"]
        if self.query and kind not in KEPT:
            # A surgeon has a new urn:uuid in each message, and the same search.
            return canonical(f"{kind}?{self.query.rpartition('?')[2]}")[1:-1]
        return canonical(f"{kind}/{self.alias or self.resource['id']}")[1:-1]


def _deletion(address: str) -> Resource:
    """It is kept as a withdrawal."""
    kind, name = (searched, None) if (searched := searched_kind(address)) else referent(address)
    if not kind or kind == "Patient":
        raise InputError(
            "fhir.cannot_delete",
            "can delete one resource, by its type and an id or a search.",
            "To erase a patient: periop platform erase.",
        )
    return {"resourceType": kind, "id": name, "status": IN_ERROR, DELETED: True}


def _id_from_content(resource: Resource) -> str:
    """For a resource that came without one: the same whenever it is sent."""
    identifiers = [each for each in resource.get("identifier", ()) if {"system", "value"} <= set(each)]
    whose = resource.get("subject")
    return digest_of(canonical([identifiers, whose, resource.get("code")] if identifiers else resource))[:32]


class _Checker:
    """Reads each resource as scoring will, so that the sender hears of a fault."""

    def __init__(self) -> None:
        self._reader = ResourceReader(Cleaner(default_lookups()), Clock())

    def interaction(self, request: _SentEntry, local: Mapping[str, str]) -> EntryRequest | None:
        if (entry := _entry(request.resource, local)) is None:
            return None
        self._check(entry.resource)
        condition = ResourceSearch.parse(request.query, entry.kind, local) if request.query else None
        return EntryRequest(
            entry, request.alias, condition, bool(condition and request.only_if_new), request.has_own_id
        )

    def _check(self, resource: Resource) -> None:
        precedence(resource)
        match resource["resourceType"]:
            case "Patient":
                merged_with(resource)
                banner_of(resource)
            case "ServiceRequest":
                check_booking(resource)
                referred_to(resource, "replaces")
            case "Appointment":
                check_appointment(resource)
            case "Procedure":
                referred_to(resource, "basedOn")
                start_of(resource, "performed")
        self._reader.check(resource)


def _entry(resource: Resource, local: Mapping[str, str]) -> KeptResource | None:
    kind, name = resource["resourceType"], resource["id"]
    if kind not in KEPT:
        return None
    if kind == "DiagnosticReport":
        resource = {key: value for key, value in resource.items() if key not in _PROSE}
    if not _ID.fullmatch(name):
        raise InputError(
            "fhir.bad_id", "has an id that is not up to 128 letters, digits, dots, hyphens and underscores."
        )
    body = canonical(resource)
    if local and (resolved := with_references(body, local)) != body:
        body, resource = resolved, from_json(resolved)
    may_search = "?" in body or '"identifier":{' in body or AWAITS in body
    if may_search and any(_search_in(*each) for each in followed_references(resource)):
        resource = _awaiting(from_json(body))
        body = canonical(resource)
    about, patient = subject_of(resource)
    if about not in (None, "Patient"):
        return None
    entry = KeptResource(kind, name, patient, resource, body)
    return _of_nobody(entry) if patient is None and kind not in SHARED else entry


def _of_nobody(entry: KeptResource) -> KeptResource | None:
    kind, resource = entry.kind, entry.resource
    if IN_ERROR in statuses_of(resource) or kind == "Specimen":
        return KeptResource.of(bare(resource), None)
    if kind in _MAY_BE_NOBODYS and "subject" not in resource and not any(records_within(resource)):
        return None
    if kind != "Appointment" and resource.get("subject", {}).get("type", "Patient") == "Patient":
        raise InputError("fhir.no_subject", "needs a subject that names its patient by id or by identifier.")
    return entry if kind == "Appointment" else None


def _awaiting(resource: Resource) -> Resource:
    """With each conditional or logical reference marked as still to be found."""
    for reference, usual_kind in followed_references(resource):
        if search := _search_in(reference, usual_kind):
            reference.pop("reference", None)
            reference[AWAITS] = search.url
            if search.kind == "Patient":
                reference["reference"] = f"Patient/{search.stand_in}"
    return resource


def _search_in(reference: Resource, usual_kind: str | None) -> ResourceSearch | None:
    text, identifier = reference.get("reference", ""), reference.get("identifier")
    if AWAITS in reference:
        raise ValueError
    if kind := searched_kind(text):
        return ResourceSearch.parse(text) if kind in KEPT else None
    if (
        identifier is None
        or (text and not text.startswith("urn:"))
        or not number_key(identifier.get("value") or "")
    ):
        return None
    system = identifier.get("system") or None
    is_patients = system == NHS_NUMBER or "MR" in codes(identifier.get("type"))
    kind = reference.get("type", "").rpartition("/")[2] or usual_kind or ("Patient" if is_patients else None)
    if kind not in KEPT:
        return None
    return ResourceSearch.by_identifier(kind, Token(system, number_key(identifier["value"])))
