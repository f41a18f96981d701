"""A resource as it is kept."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Self

from pydantic_core import from_json

from periop.ehr.sources.fhir.context import ALSO_THEIRS
from periop.ehr.sources.fhir.elements import Resource
from periop.ehr.sources.fhir.revisions import DELETED, IN_ERROR, statuses_of
from periop.ehr.sources.fhir.shapes import TYPES_READ
from periop.errors import InputError
from periop.platform.fhir.references import AWAITS, ID, Token, identifiers_of, referent

SHARED = ("Medication", "Location")
MENTIONED = (*SHARED, "Specimen")
"""One of these that names no patient is found by the records that name it."""
KEPT = TYPES_READ
Key = tuple[str, str]

_MENTION = re.compile(rf'"reference":"(?:[^"]*/)?({"|".join(MENTIONED)})/({ID})')
canonical = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False
).encode


@dataclass(frozen=True)
class KeptResource:
    """``patient_id`` is None for a drug or a ward, and for a withdrawal, appointment or specimen that names nobody."""

    kind: str
    id: str
    patient_id: str | None
    resource: Resource
    body: str
    received_at: datetime | None = None

    @classmethod
    def of(cls, resource: Resource, patient_id: str | None, received_at: datetime | None = None) -> Self:
        return cls(
            resource["resourceType"], resource["id"], patient_id, resource, canonical(resource), received_at
        )

    @property
    def key(self) -> Key:
        return self.kind, self.id

    @cached_property
    def identifiers(self) -> set[Token]:
        return identifiers_of(self.resource)

    @property
    def is_withdrawn(self) -> bool:
        return IN_ERROR in statuses_of(self.resource)

    @property
    def is_waiting(self) -> bool:
        """It names, by identifier or by a search, something that has not arrived."""
        return AWAITS in self.body

    @property
    def mentions(self) -> set[Key]:
        """The drugs, wards, specimens and merged records that it names."""
        if self.kind == "Patient":
            return {
                ("Patient", other) for other in (*merged_with(self.resource), *_also_theirs(self.resource))
            }
        return (
            set(_MENTION.findall(self.body))
            if "Medication/" in self.body or "Location/" in self.body or "Specimen/" in self.body
            else set()
        )


def stored_entries(rows: Iterable[Any]) -> Iterator[KeptResource]:
    """Rows of the table of resources, in one order on any database."""
    for kind, name, patient_id, body, received_at, _ in sorted(rows, key=lambda row: row[:2]):
        yield KeptResource(kind, name, patient_id, from_json(body), body, received_at)


def subject_of(resource: Resource) -> tuple[str | None, str | None]:
    """The type and id of whom a resource is about, as far as it says."""
    if (kind := resource["resourceType"]) == "Patient":
        return kind, resource["id"]
    if kind == "Appointment":
        actors = (
            referent(each.get("actor", {}).get("reference", "")) for each in resource.get("participant", ())
        )
        return next((actor for actor in actors if actor[0] == "Patient"), (None, None))
    return (None, None) if kind in SHARED else referent(resource.get("subject", {}).get("reference", ""))


def merged_with(resource: Resource, types: tuple[str, ...] = ("replaced-by", "replaces")) -> list[str]:
    """The other records of the same person that a Patient names."""
    links = resource.get("link", ()) if resource["resourceType"] == "Patient" else ()
    names = [referent(each["other"].get("reference", ""))[1] for each in links if each["type"] in types]
    if None in names:
        raise InputError(
            "fhir.link_names_nobody", "has a link that names its other record by neither id nor identifier."
        )
    return list(map(str, names))


def _also_theirs(patient: Resource) -> list[str]:
    """A link that is not a merge may lead to another server, whose ids are not ours."""
    links = (each for each in patient.get("link", ()) if each["type"] in ALSO_THEIRS)
    references = (str(each["other"].get("reference", "")) for each in links)
    return [name for each in references if each.startswith("Patient/") and (name := referent(each)[1])]


def following(entry: KeptResource, old: KeptResource | None) -> KeptResource:
    """A withdrawal takes what it leaves out from what it withdraws: the patient, the version and the identifiers."""
    if old is None or not entry.is_withdrawn:
        return entry
    inherited = {key: old.resource[key] for key in old.resource.keys() & {"meta", "identifier"}}
    return KeptResource.of(inherited | dict(entry.resource), entry.patient_id or old.patient_id)


def bare(resource: Resource) -> Resource:
    """Erasure could not find a withdrawal or a specimen that names no patient, so it keeps nothing about them."""
    meta = {
        key: value for key, value in resource.get("meta", {}).items() if key in ("versionId", "lastUpdated")
    }
    kept = {key: resource[key] for key in ("resourceType", "id", DELETED) if key in resource}
    said = {"status": IN_ERROR} if IN_ERROR in statuses_of(resource) else {"type": resource.get("type", {})}
    return kept | said | ({"meta": meta} if meta else {})
