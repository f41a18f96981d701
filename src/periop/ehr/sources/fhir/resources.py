"""FHIR resources as rows of the record tables. Nothing here touches a file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from periop.ehr.records import TIME, Coverage, Records
from periop.ehr.sources.cleaning import EITHER, WRITTEN, Cleaner, Quality
from periop.ehr.sources.fhir.context import Context, admission_flag, drug_concept, entries
from periop.ehr.sources.fhir.elements import (
    Resource,
    codes,
    codings,
    end_of,
    extensions,
    middle_of,
    start_of,
    words,
)
from periop.ehr.sources.times import UNREADABLE, Clock
from periop.ehr.terminology.lookups import Lookups, default_lookups

MALFORMED = (AttributeError, KeyError, TypeError, ValueError, RecursionError)
"""What reading a resource raises if an element has the wrong shape."""

_TABLES = {
    **{"Patient": "patients", "Encounter": "stays", "Procedure": "operations", "Condition": "diagnoses"},
    **{"Observation": "labs", "MedicationRequest": "medications", "MedicationAdministration": "medications"},
}
_DID_NOT_HAPPEN = frozenset(
    {"entered-in-error", "cancelled", "not-done", "preparation", "draft", "registered"}
    | {"refuted", "provisional", "differential", "unconfirmed"}
)
_NOT_INPATIENT = frozenset({"AMB", "HH", "VR", "FLD"})

Row = tuple[str, dict[str, Any]]


def records_from_fhir(
    resources: Iterable[Resource],
    lookups: Lookups | None = None,
    *,
    time_zone: str | None = None,
    coverage: Coverage | None = None,
) -> tuple[Records, Quality]:
    """The records in some resources or Bundles, in any order, and a count of those that could not be used.

    ``coverage`` says what the hospital's feed carries at all, since one patient's resources cannot show that.
    """
    cleaner, clock = Cleaner(lookups or default_lookups()), Clock(time_zone)
    reader = ResourceReader(cleaner, clock)
    resources = list(resources)
    for resource in resources:
        reader.learn(resource)
    for resource in resources:
        reader.read(resource)
    tables = {table: cleaner.clean(table, rows) for table, rows in reader.take()}
    clock.check()
    return Records.of(cleaner.link(tables), coverage), cleaner.quality


class ResourceReader:
    """Give every resource to ``learn``, and then each to ``read``. ``take`` empties it of rows."""

    def __init__(self, cleaner: Cleaner, clock: Clock) -> None:
        self._lookups, self._quality, self._clock = cleaner.lookups, cleaner.quality, clock
        self.context = Context(cleaner.lookups.values)
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._readers: dict[str, Callable[[Resource], Iterator[Row]]] = {
            "patients": self._patient,
            "stays": self._encounter,
            "operations": self._procedure,
            "diagnoses": self._condition,
            "labs": self._observation,
            "medications": self._medication,
        }

    @property
    def waiting(self) -> int:
        return sum(map(len, self._rows.values()))

    def learn(self, resource: Resource) -> None:
        for url, inner in self._entries(resource, counting=False):
            try:
                self.context.learn(url, inner)
            except MALFORMED:
                continue  # it is counted when it is read

    def read(self, resource: Resource) -> None:
        for _, inner in self._entries(resource, counting=True):
            if table := _TABLES.get(str(inner.get("resourceType"))):
                try:
                    reason = self._reason_to_skip(inner)
                    rows = [] if reason else list(self._readers[table](inner))
                except MALFORMED:
                    reason, rows = "not valid FHIR", []
                if reason:
                    self._quality.skip(table, reason)
                for name, row in rows:
                    self._rows[name].append(row)

    def take(self) -> Iterator[tuple[str, pl.DataFrame]]:
        tables, self._rows = self._rows, defaultdict(list)
        # All the times are read together, since for one patient each call costs more than its rows do.
        written = [
            _text(row.get(name))
            for table, rows in tables.items()
            for name, kind in WRITTEN[table].items()
            if kind == TIME
            for row in rows
        ]
        times = self._times(pl.Series(written, dtype=pl.String))
        for table, rows in tables.items():
            columns = []
            for name, kind in WRITTEN[table].items():
                if kind == TIME:
                    columns.append(times[: len(rows)].alias(name))
                    times = times[len(rows) :]
                else:
                    columns.append(pl.Series(name, [_text(row.get(name)) for row in rows], dtype=pl.String))
            yield table, pl.DataFrame(columns)

    def _entries(self, resource: Resource, *, counting: bool) -> list[tuple[str | None, Resource]]:
        try:
            return list(entries(resource))
        except MALFORMED:
            self._quality.skip("other", "not a FHIR resource", int(counting))
            return []

    def _times(self, texts: pl.Series) -> pl.Series:
        times = self._clock.read(texts)
        if times.null_count() == texts.null_count():
            return times
        return times.scatter((times.is_null() & texts.is_not_null()).arg_true(), UNREADABLE)

    def _reason_to_skip(self, resource: Resource) -> str | None:
        if self.context.is_superseded(resource):
            return "replaced by a later version"
        for status in (resource.get("status"), *codes(resource.get("verificationStatus"))):
            if status in _DID_NOT_HAPPEN:
                return f"status {status}"
        if resource.get("doNotPerform") or resource.get("intent") in ("proposal", "plan"):
            return "not an order to give it"
        if resource["resourceType"] == "Patient" and self.context.patient(resource["id"]) != resource["id"]:
            return "merged into another patient"
        return None

    def _subject(self, resource: Resource) -> dict[str, Any]:
        return {"patient_id": self.context.patient(self.context.id_of(resource.get("subject")))}

    def _coded(self, field: str, concept: Resource | None) -> Resource:
        """The coding whose system comes first in values.csv."""
        values = self._lookups.values
        order = values.allowed(field)

        def rank(coding: Resource) -> int:
            system = values.meaning(field, coding.get("system", ""))
            return order.index(system) if system else len(order)

        return min(codings(concept), key=rank, default={})

    def _patient(self, patient: Resource) -> Iterator[Row]:
        homes = [
            each for each in patient.get("address", ()) if each.get("use") not in ("old", "work", "billing")
        ]
        races = [
            each["valueCoding"].get(key)
            for race in extensions(patient, "us-core-race")
            for each in extensions(race, "ombcategory")
            for key in ("display", "code")
        ]
        yield (
            "patients",
            {
                "patient_id": patient["id"],
                "born": middle_of(patient.get("birthDate")),
                "sex": patient.get("gender"),
                "race": EITHER.join(filter(None, races)),
                "zip": next((home["postalCode"] for home in homes if "postalCode" in home), None),
                "died": patient.get("deceasedDateTime"),
                "deceased": patient.get("deceasedBoolean"),
            },
        )

    def _encounter(self, encounter: Resource) -> Iterator[Row]:
        subject, period = self._subject(encounter), encounter.get("period", {})
        kind, admission = encounter.get("class", {}).get("code", ""), encounter.get("hospitalization")
        systems = [each.get("system", "") for each in encounter.get("identifier", ())]
        kinds = (kind, *codes(encounter.get("type")), *codes(encounter.get("serviceType")), *systems)
        intensive = [period] if self._lookups.values.meaning("care", *kinds) == "icu" else []
        intensive += [
            place.get("period", period)
            for place in encounter.get("location", ())
            if self.context.id_of(place["location"]) in self.context.intensive_care
            and place.get("status") not in ("planned", "reserved")
        ]
        for each in intensive if encounter.get("status") != "planned" else ():
            yield "icu", subject | {"started": each.get("start"), "ended": each.get("end")}
        if "partOf" in encounter:
            return
        if "exp" in codes((admission or {}).get("dischargeDisposition")):
            yield "deaths", subject | {"died": period.get("end")}
        yield (
            "stays",
            subject
            | {
                "stay_id": encounter["id"],
                "admitted": period.get("start"),
                "discharged": period.get("end"),
                # MIMIC gives its planned admissions the class AMB.
                "inpatient": kind not in _NOT_INPATIENT or admission is not None,
                "admission_urgency": kind
                if kind == "OBSENC"
                else EITHER.join(codes(encounter.get("priority"))),
                "admission_source": EITHER.join(codes((admission or {}).get("admitSource"))),
            },
        )

    def _procedure(self, procedure: Resource) -> Iterator[Row]:
        row = self._subject(procedure) | {"started": start_of(procedure, "performed")}
        if care := self._lookups.values.meaning("care", *codes(procedure.get("code"))):
            yield care, row | {"ended": procedure.get("performedPeriod", {}).get("end")}
            return
        performed = self._coded("procedure_system", procedure.get("code"))
        requests = (self.context.id_of(each) or "" for each in procedure.get("basedOn", ()))
        bookings = (self.context.concepts.get(("ServiceRequest", name)) for name in requests)
        booked = self._coded("procedure_system", next(filter(None, bookings), None))
        actors = (each.get("actor", {}) for each in procedure.get("performer", ()))
        surgeons = (
            self.context.id_of(actor) for actor in actors if "Organization/" not in actor.get("reference", "")
        )
        yield (
            "operations",
            row
            | {
                "stay_id": self.context.stay(self.context.id_of(procedure.get("encounter"))),
                "system": performed.get("system"),
                "code": performed.get("code"),
                "description": performed.get("display") or words(procedure.get("code")),
                "booked_system": booked.get("system"),
                "booked_code": booked.get("code"),
                "surgeon": next(filter(None, surgeons), None),
            },
        )

    def _condition(self, condition: Resource) -> Iterator[Row]:
        coding, name = self._coded("diagnosis_system", condition.get("code")), condition.get("id", "")
        encounter = self.context.id_of(condition.get("encounter")) or self.context.encounter_of.get(name)
        yield (
            "diagnoses",
            self._subject(condition)
            | {
                "stay_id": self.context.stay(encounter),
                "system": coding.get("system"),
                "code": coding.get("code"),
                "recorded": end_of(condition.get("recordedDate")),
                "present_on_admission": admission_flag(condition) or self.context.flags.get(name),
            },
        )

    def _observation(self, observation: Resource) -> Iterator[Row]:
        row = self._subject(observation) | {
            "taken": start_of(observation, "effective"),
            "reported": observation.get("issued"),
        }
        parts = observation.get("component", ())
        has_own = not parts or any(key.startswith("value") for key in observation)
        for part in (*([observation] if has_own else []), *parts):
            quantity = part.get("valueQuantity", {})
            written = (quantity.get("value"), part.get("valueInteger"), part.get("valueString"))
            value = next((each for each in written if each is not None), None)
            yield (
                "labs",
                row
                | {
                    "test": EITHER.join(codes(part.get("code"))),
                    "value": words(part.get("valueCodeableConcept")) if value is None else value,
                    "unit": quantity.get("code") or quantity.get("unit"),
                },
            )

    def _medication(self, order: Resource) -> Iterator[Row]:
        concept, reference = order.get("medicationCodeableConcept"), order.get("medicationReference", {})
        if concept is None:
            name = self.context.id_of(reference) or ""
            contained = (
                drug_concept(each) for each in order.get("contained", ()) if f"#{each.get('id')}" == name
            )
            concept = next(contained, None) or self.context.concepts.get(("Medication", name), {})
        coding = self._coded("drug_system", concept)
        named = [each["code"] for each in codings(concept) if each.get("system", "").endswith("-name")]
        names = [
            *(each.get("display") for each in codings(concept)),
            concept.get("text"),
            reference.get("display"),
        ]
        yield (
            "medications",
            self._subject(order)
            | {
                "drug": " ".join(dict.fromkeys(filter(None, [*names, *named]))),
                "system": coding.get("system"),
                "code": coding.get("code"),
                "started": start_of(order, "effective") or order.get("authoredOn"),
            },
        )


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else str(value)
