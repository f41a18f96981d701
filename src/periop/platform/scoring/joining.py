"""Joining what the record system gave for one patient with what the store holds, if there is one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from periop.ehr.sources.fhir.elements import codes
from periop.ehr.sources.fhir.resources import NOT_VALID
from periop.errors import InputError
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.directory import Directory
from periop.platform.fhir.entries import KeptResource, Key
from periop.platform.fhir.histories import merged_groups
from periop.platform.fhir.matching import match_entries
from periop.platform.fhir.prefetch import ANOTHERS, Prefetch


@dataclass(frozen=True)
class MatchedRecords:
    """The patient is ``person`` in the store. ``fresh`` are the resources that were sent, under their ids there.

    ``held`` is what the store has of the patient's under those ids, and ``taken`` are those that are somebody else's.
    """

    person: str
    fresh: list[KeptResource]
    held: Mapping[Key, KeptResource]
    taken: set[Key]


def matched(connection: Connection | None, prefetch: Prefetch, patient_id: str) -> MatchedRecords:
    """A resource that cannot be used leaves a gap in its kind."""
    bundle = read_bundle(
        {"resourceType": "Bundle", "type": "batch", "entry": [each for _, each in prefetch.entries]}
    )
    directory, person, found = Directory(connection), patient_id, []
    entries = match_entries(bundle, directory, always_by_identifier=connection is not None)
    for (kind, sent), each in zip(prefetch.entries, entries, strict=True):
        if isinstance(each, InputError):
            prefetch.gaps[kind] = NOT_VALID
        elif isinstance(each, KeptResource):
            found.append((kind, each))
            if each.kind == "Patient" and sent["resource"].get("id", each.id) == patient_id:
                person = each.id
    own = {None, person}
    owners = {each.patient_id for each in (*(each for _, each in found), *directory.held.values())}
    if connection and owners - own:
        own.update(*merged_groups(connection, [person]))
    prefetch.gaps |= {kind: ANOTHERS for kind, each in found if each.patient_id not in own}
    held = {key: each for key, each in directory.held.items() if each.patient_id in own}
    fresh = [each for _, each in found if each.patient_id in own]
    return MatchedRecords(person, fresh, held, directory.held.keys() - held.keys())


def without_copies(new: Iterable[KeptResource], held: Iterable[KeptResource]) -> list[KeptResource]:
    """The feed's copy of a booking may have neither the record system's id nor its identifiers."""
    requests = {each.key: each for each in held if each.kind == "ServiceRequest"}
    slots = {_slot(each) for each in requests.values() if each.resource["status"] == "active"}
    return [
        each
        for each in new
        if each.kind != "ServiceRequest" or each.key in requests or _slot(each) not in slots
    ]


def _slot(booking: KeptResource) -> str:
    resource = booking.resource
    times = (resource[key] for key in resource if key.startswith("occurrence"))
    return str([sorted(codes(resource.get("code"))) or booking.id, *times])
