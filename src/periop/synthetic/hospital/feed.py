"""The made-up hospital as a live feed: each patient's FHIR resources, as they stood at any moment."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from periop.synthetic.hospital.as_fhir import fhir_resources
from periop.synthetic.hospital.case_mix import PROCEDURES

Resource = dict[str, Any]
_SURGERY_OF = {code: name for name, code in PROCEDURES}
_SURGICAL = {"coding": [{"system": "http://snomed.info/sct", "code": "387713003"}]}
_BOOKED_AHEAD = timedelta(days=14)


@dataclass(frozen=True, eq=False)
class Journey:
    """One patient's resources in the end, and the booking of their first operation."""

    patient_id: str
    started: datetime
    booking: Resource
    resources: list[Resource]
    is_cancelled: bool = False

    def as_at(self, now: datetime) -> list[Resource]:
        """What the hospital had on record. A stay's diagnoses are coded when it ends."""

        def is_past(time: str) -> bool:
            return datetime.fromisoformat(time).replace(tzinfo=self.started.tzinfo) <= now

        stays = (each for each in self.resources if each["resourceType"] == "Encounter")
        ended = {f"Encounter/{each['id']}" for each in stays if is_past(each["period"]["end"])}
        closed = "revoked" if self.is_cancelled else "completed"
        known = [self.booking | {"status": closed if self.started <= now else "active"}]
        for each in self.resources:
            kind = each["resourceType"]
            if kind == "Patient":
                has_died = is_past(each.get("deceasedDateTime", "2999-01-01") + "T23:59:59")
                known.append(each if has_died else _without(each, "deceasedDateTime"))
            elif kind == "Encounter" and f"Encounter/{each['id']}" not in ended:
                start = each["period"]["start"]
                progress = {
                    "status": "in-progress" if is_past(start) else "planned",
                    "period": {"start": start},
                }
                known += (
                    [_without(each, "diagnosis") | progress] if is_past(start) or "partOf" not in each else []
                )
            elif (
                each["encounter"]["reference"] in ended if kind == "Condition" else is_past(_known_from(each))
            ):
                known.append(each)
        return known


def _without(resource: Resource, key: str) -> Resource:
    return {name: value for name, value in resource.items() if name != key}


def _known_from(resource: Resource) -> str:
    period = resource.get("performedPeriod") or resource.get("period") or {}
    times = (resource.get(key) for key in ("issued", "effectiveDateTime", "performedDateTime"))
    return str(next(filter(None, times), None) or period["end"])


def moved(tables: Mapping[str, pl.DataFrame], days: Mapping[str, int]) -> dict[str, pl.DataFrame]:
    """The patients in ``days``, each with their whole life moved on by so many."""
    shift = pl.duration(days=pl.col("patient_id").replace_strict(days, return_dtype=pl.Int64))
    return {
        name: rows.filter(pl.col("patient_id").is_in(list(days))).with_columns(
            pl.col(pl.Date, pl.Datetime) + shift
        )
        for name, rows in tables.items()
    }


def journeys(tables: Mapping[str, pl.DataFrame]) -> Iterator[Journey]:
    own = defaultdict(list)
    for _, lines in fhir_resources(tables):
        for resource in map(json.loads, lines["json"]):
            own[resource.get("subject", {}).get("reference") or f"Patient/{resource['id']}"].append(resource)
    for reference, resources in own.items():
        # The index operations come first in their table.
        operation = next(each for each in resources if "performedDateTime" in each)
        name = reference.removeprefix("Patient/")
        started = datetime.fromisoformat(operation["performedDateTime"])
        operation["basedOn"] = [{"reference": f"ServiceRequest/b{name}"}]
        code = operation["code"]["coding"][0]["code"]
        booking = {
            "resourceType": "ServiceRequest",
            "id": f"b{name}",
            "intent": "order",
            "category": [_SURGICAL],
            "subject": {"reference": reference},
            "code": operation["code"] | {"text": f"{_SURGERY_OF[code].capitalize()} operation {code}"},
            "authoredOn": (started - _BOOKED_AHEAD).isoformat(),
            "occurrenceDateTime": started.isoformat(),
            "performer": [operation["performer"][0]["actor"]],
        }
        yield Journey(name, started, booking, resources)
