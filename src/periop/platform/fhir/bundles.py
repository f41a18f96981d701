"""A posted Bundle, checked and taken apart. Nothing here touches the database."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from periop.ehr.sources.cleaning import Cleaner
from periop.ehr.sources.fhir.context import entries
from periop.ehr.sources.fhir.elements import Resource, start_of
from periop.ehr.sources.fhir.resources import MALFORMED, ResourceReader
from periop.ehr.sources.times import Clock
from periop.ehr.terminology.lookups import default_lookups
from periop.errors import InputError
from periop.platform.fhir.banner import banner_of
from periop.platform.fhir.bookings import check_booking
from periop.platform.fhir.revisions import DELETED, IN_ERROR, precedence, statuses_of

SHARED = ("Medication", "Location")
KEPT = (
    *("Patient", "Encounter", "Condition", "Procedure", "ServiceRequest", "Observation"),
    *("MedicationRequest", "MedicationAdministration", *SHARED),
)
# FHIR allows 64 characters and no underscore, but large record systems go beyond that.
ID = r"[A-Za-z0-9._-]{1,128}"
_REFERENCE = re.compile(rf"(?:urn:uuid:|(?:.*/)?(?P<kind>[A-Z][A-Za-z]+)/)(?P<id>{ID})(?:/_history/{ID})?")
_MENTION = re.compile(rf'"reference":"(?:[^"]*/)?({"|".join(SHARED)})/({ID})')


@dataclass(frozen=True)
class Entry:
    """A resource to keep. ``patient_id`` is None for a drug or a ward, and for a withdrawal that names nobody."""

    kind: str
    id: str
    patient_id: str | None
    resource: Resource
    body: str
    received_at: datetime | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.id

    @property
    def names_patient_by_urn(self) -> bool:
        subject = self.resource.get("subject", {}) if self.kind not in ("Patient", *SHARED) else {}
        return str(subject.get("reference", "")).startswith("urn:")

    @property
    def mentions(self) -> set[tuple[str, str]]:
        merged = {("Patient", other) for other in merged_with(self.resource)}
        return {*_MENTION.findall(self.body), *merged}


@dataclass(frozen=True)
class Bundle:
    """``entries`` has None for each resource of a kind that is not kept."""

    digest: str
    entries: list[Entry | None]


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def read_bundle(bundle: Any) -> Bundle:
    """Refuses the whole Bundle if any entry is malformed. Messages give the place, and never a patient's values."""
    if not isinstance(bundle, dict) or bundle.get("resourceType") != "Bundle":
        raise InputError('Send a FHIR Bundle: a JSON object whose resourceType is "Bundle".', field="Bundle")
    place = "Bundle.entry"
    try:
        found = []
        for index, entry in enumerate(bundle.get("entry", [])):
            place = f"Bundle.entry[{index}]"
            found += [(place, url, resource) for url, resource in _resources_in(entry)]
        local = {url: f"{each['resourceType']}/{each['id']}" for _, url, each in found if url}
        reader = ResourceReader(cleaner := Cleaner(default_lookups()), Clock())
        kept = []
        for place, _, resource in found:  # noqa: B007
            kept.append(entry := _entry(_resolved(resource, local)))
            if entry:
                _check(entry.resource, reader, cleaner)
        envelope = [bundle.get(name) for name in ("id", "identifier", "timestamp", "meta")]
        return Bundle(
            digest_of("\n".join([_canonical(envelope), *(each.body for each in kept if each)])), kept
        )
    except InputError as error:
        raise InputError(f"{place} {error}.", field=place) from None
    except MALFORMED:
        raise InputError(
            f"{place} is not valid FHIR R4: an element has the wrong shape.", field=place
        ) from None


def _resources_in(entry: Resource) -> Iterator[tuple[str | None, Resource]]:
    """Each with its full URL. A deletion is kept as a withdrawal."""
    method = entry.get("request", {}).get("method", "PUT")
    if method == "DELETE":
        kind, name = referent(entry["request"]["url"])
        if not kind or not name or kind == "Patient":
            raise InputError(
                "can delete one resource by its type and id. To erase a patient: periop platform erase"
            )
        yield None, {"resourceType": kind, "id": name, "status": IN_ERROR, DELETED: True}
    elif method not in ("PUT", "POST") or "resource" not in entry:
        raise InputError("must hold a whole resource, or be a DELETE")
    else:
        for url, resource in entries({"resourceType": "Bundle", "entry": [entry]}):
            name = resource.get("id") or _own_id(entry, resource)
            yield url, {**resource, "id": name}


def _own_id(entry: Resource, resource: Resource) -> str:
    """For a resource that came without one: the same whenever it is sent."""
    kind, name = referent(entry.get("request", {}).get("url", ""))
    if name and kind == resource["resourceType"]:
        return name
    identifiers = [each for each in resource.get("identifier", ()) if {"system", "value"} <= set(each)]
    whose = resource.get("subject")
    return digest_of(_canonical([identifiers, whose, resource.get("code")] if identifiers else resource))[:32]


def referent(reference: str) -> tuple[str | None, str | None]:
    """The type and id that a reference names, as far as it says."""
    found = _REFERENCE.fullmatch(reference)
    return (found["kind"], found["id"]) if found else (None, None)


def _resolved(element: Any, local: dict[str, str]) -> Any:
    """With references within the Bundle written as ``Type/id``, so that they outlast it."""
    if local and isinstance(element, dict):
        return {
            key: local.get(value, value)
            if key == "reference" and isinstance(value, str)
            else _resolved(value, local)
            for key, value in element.items()
        }
    return [_resolved(each, local) for each in element] if local and isinstance(element, list) else element


def _entry(resource: Resource) -> Entry | None:
    kind, name = resource["resourceType"], resource["id"]
    if kind not in KEPT:
        return None
    if not re.fullmatch(ID, name):
        raise InputError("has an id that is not up to 128 letters, digits, dots, hyphens and underscores")
    patient = name if kind == "Patient" else None
    if kind not in ("Patient", *SHARED):
        about, patient = referent(resource.get("subject", {}).get("reference", ""))
        if about not in (None, "Patient"):
            return None
        if patient is None and IN_ERROR not in statuses_of(resource):
            raise InputError('needs a subject, such as {"reference": "Patient/123"}')
        if patient is None:
            resource = _bare_withdrawal(resource)
    return Entry(kind, name, patient, resource, _canonical(resource))


def _bare_withdrawal(resource: Resource) -> Resource:
    """Erasure could not find it, so it keeps nothing about the patient."""
    meta = {
        key: value for key, value in resource.get("meta", {}).items() if key in ("versionId", "lastUpdated")
    }
    kept = {key: resource[key] for key in ("resourceType", "id", DELETED) if key in resource}
    return kept | {"status": IN_ERROR} | ({"meta": meta} if meta else {})


def _check(resource: Resource, reader: ResourceReader, cleaner: Cleaner) -> None:
    """Read it as scoring will, so that the sender hears of a fault."""
    precedence(resource)
    merged_with(resource)
    if resource["resourceType"] == "ServiceRequest":
        check_booking(resource)
        referred_to(resource, "replaces")
    if resource["resourceType"] == "Patient":
        banner_of(resource)
    if resource["resourceType"] == "Procedure":
        referred_to(resource, "basedOn")
        start_of(resource, "performed")
    reader.context.learn(None, resource)
    reader.read(resource)
    if any(reason == "not valid FHIR" for _, reason in cleaner.quality.left_out):
        raise ValueError


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def merged_with(resource: Resource) -> list[str]:
    """The other records of the same person that a Patient names."""
    links = resource.get("link", ()) if resource["resourceType"] == "Patient" else ()
    others = (
        each["other"].get("reference", "") for each in links if each["type"] in ("replaced-by", "replaces")
    )
    names = [referent(other)[1] for other in others]
    if None in names:
        raise InputError('has a link whose other record is not named as {"reference": "Patient/123"}')
    return list(map(str, names))


def referred_to(resource: Resource, element: str) -> list[str | None]:
    """The ids in a list of references, such as ``basedOn``."""
    return [referent(each.get("reference", ""))[1] for each in resource.get(element, ())]


def following(entry: Entry, old: Entry | None) -> Entry:
    """A withdrawal takes what it leaves out from the resource that it withdraws: the patient, and the version."""
    if old is None or IN_ERROR not in statuses_of(entry.resource):
        return entry
    resource = {key: old.resource[key] for key in old.resource.keys() & {"meta"}} | dict(entry.resource)
    return Entry(entry.kind, entry.id, entry.patient_id or old.patient_id, resource, _canonical(resource))
