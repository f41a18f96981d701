"""Which element of each FHIR resource becomes which column of the record tables."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from periop.ehr.sources.concepts import CATEGORY, EITHER, PART, concept_in
from periop.ehr.sources.fhir.context import INGREDIENTS, Context, admission_flag, drug_concept
from periop.ehr.sources.fhir.elements import (
    NO_SYSTEM,
    Resource,
    Row,
    codes,
    codings,
    concept_of,
    end_of,
    extensions,
    middle_of,
    start_of,
    words,
)
from periop.ehr.sources.fhir.wards import WardReader
from periop.ehr.sources.quality import Quality
from periop.ehr.terminology.translation import Translator

_CARE = ("icu", "ventilation")
_NOT_DONE = frozenset({"not-performed", "not-asked", "not-applicable", "asked-declined", "temp-unknown"})
UNREADABLE = "#VALUE!"


class RowMaker:
    def __init__(self, translator: Translator, context: Context, quality: Quality) -> None:
        self._context, self._wards = context, WardReader(translator, context, quality)
        self._meaning = lru_cache(maxsize=2**14)(
            lambda field, cell: translator.meaning(field, *concept_in(cell))
        )
        self._makers: dict[str, Callable[[Resource], Iterator[Row]]] = {
            "patients": self._patient,
            "stays": self._encounter,
            "operations": self._procedure,
            "diagnoses": self._condition,
            "labs": self._observation,
            "medications": self._medication,
        }

    def rows(self, table: str, resource: Resource) -> list[Row]:
        return list(self._makers[table](resource))

    def _stay_of(self, resource: Resource) -> str | None:
        return self._context.stay(self._context.id_of(resource.get("encounter"), "Encounter"))

    def _patient(self, patient: Resource) -> Iterator[Row]:
        if (person := self._context.patient(patient["id"])) != patient["id"]:
            # The record that survives a merge is not always told of a death.
            if patient.get("deceasedDateTime") or patient.get("deceasedBoolean") is True:
                yield "deaths", {"patient_id": person, "died": patient.get("deceasedDateTime")}
            return
        homes = [
            each for each in patient.get("address", ()) if each.get("use") not in ("old", "work", "billing")
        ]
        races = [
            each["valueCoding"].get(key)
            for race in extensions(patient, "us-core-race")
            for each in extensions(race, "ombcategory")
            for key in ("display", "code")
        ]
        # An extension in place of the value says that it is absent for a reason.
        is_withheld = "_deceasedDateTime" in patient or "_deceasedBoolean" in patient
        yield (
            "patients",
            {
                "patient_id": patient["id"],
                "born": middle_of(patient.get("birthDate")),
                "sex": patient.get("gender"),
                "race": EITHER.join(filter(None, races)),
                "zip": next((home["postalCode"] for home in homes if "postalCode" in home), None),
                "died": patient.get("deceasedDateTime"),
                "deceased": patient.get("deceasedBoolean", "unknown" if is_withheld else None),
            },
        )

    def _encounter(self, encounter: Resource) -> Iterator[Row]:
        person, period = self._context.subject_of(encounter), encounter.get("period", {})
        kind, admission = encounter.get("class", {}), encounter.get("hospitalization", {})
        setting = concept_of({"coding": [kind]}) if kind else ""
        if encounter.get("status") != "planned":
            yield from self._wards.rows(encounter, person, setting)
        if "partOf" in encounter:
            return
        methods = [
            *_coded_extensions(encounter, "admissionmethod"),
            *_coded_extensions(admission, "admissionmethod"),
        ]
        ways = [
            *_coded_extensions(encounter, "dischargemethod"),
            *_coded_extensions(admission, "dischargemethod"),
        ]
        fates = [concept_of(each) for each in (*ways, admission.get("dischargeDisposition")) if each]
        # MIMIC gives its planned admissions the class AMB.
        is_admitted = kind.get("code") == "AMB" and "hospitalization" in encounter
        yield (
            "stays",
            {
                "patient_id": person,
                "stay_id": encounter["id"],
                "admitted": period.get("start"),
                "discharged": period.get("end"),
                "inpatient": "yes" if is_admitted else setting,
                "admission_urgency": "OBSENC"
                if kind.get("code") == "OBSENC"
                else concept_of([*methods, encounter.get("priority")]),
                "admission_source": concept_of(admission.get("admitSource")),
                "discharge": "dead"
                if any(self._meaning("discharge", each) == "dead" for each in fates)
                else EITHER.join(fates),
            },
        )

    def _procedure(self, procedure: Resource) -> Iterator[Row]:
        performed = concept_of(procedure.get("code"), procedure.get("category"), system=NO_SYSTEM)
        row = {
            "patient_id": self._context.subject_of(procedure),
            "started": start_of(procedure, "performed"),
            "ended": procedure.get("performedPeriod", {}).get("end"),
        }
        if (care := self._meaning("care", performed.partition(CATEGORY)[0])) in _CARE:
            yield care, row
            return
        requests = (
            self._context.id_of(each, "ServiceRequest") or "" for each in procedure.get("basedOn", ())
        )
        bookings = (self._context.concepts.get(("ServiceRequest", name)) for name in requests)
        actors = (each.get("actor", {}) for each in procedure.get("performer", ()))
        surgeons = (self._context.id_of(actor) for actor in actors if not _is_organisation(actor))
        yield (
            "operations",
            row
            | {
                "stay_id": self._stay_of(procedure),
                "code": performed,
                "booked_code": concept_of(next(filter(None, bookings), None)),
                "surgeon": next(filter(None, surgeons), None),
            },
        )

    def _condition(self, condition: Resource) -> Iterator[Row]:
        name = condition.get("id", "")
        stay = self._stay_of(condition) or self._context.stay(self._context.encounter_of.get(name))
        recorded = condition.get("recordedDate")
        if not recorded and not self._context.has("Encounter", stay):
            asserted = (each.get("valueDateTime") for each in extensions(condition, "asserteddate"))
            recorded = next(asserted, None) or start_of(condition, "onset")
        yield (
            "diagnoses",
            {
                "patient_id": self._context.subject_of(condition),
                "stay_id": stay,
                "code": concept_of(condition.get("code"), condition.get("category")),
                "recorded": end_of(recorded),
                "present_on_admission": admission_flag(condition) or self._context.flags.get(name),
            },
        )

    def _observation(self, observation: Resource) -> Iterator[Row]:
        person, taken = self._context.subject_of(observation), start_of(observation, "effective")
        parts = observation.get("component", ())
        has_own = not parts or any(key.startswith("value") for key in observation)
        for part in (observation, *parts) if has_own else parts:
            quantity = part.get("valueQuantity", {})
            value = quantity.get("value")
            yield (
                "labs",
                {
                    "patient_id": person,
                    "taken": taken,
                    "reported": observation.get("issued"),
                    "test": concept_of(part.get("code"), observation.get("category")),
                    "value": _other_value(part) if value is None else str(value),
                    "unit": _units(quantity),
                },
            )

    def _medication(self, order: Resource) -> Iterator[Row]:
        """A row for the drug, and one for each Medication that it names as an ingredient."""
        row = {
            "patient_id": self._context.subject_of(order),
            "started": start_of(order, "effective") or order.get("authoredOn"),
        }
        concept, reference = order.get("medicationCodeableConcept"), order.get("medicationReference", {})
        concept = self._drug(order, reference) if concept is None else concept
        parts = [(self._drug(order, each), each) for each in concept.get(INGREDIENTS, ())]
        for drug, named in ((concept, reference), *parts):
            names = [each["code"] for each in codings(drug) if each.get("system", "").endswith("-name")]
            texts = (PART + PART + name for name in (named.get("display"), *names) if name)
            cell = EITHER.join(filter(None, (concept_of(drug), *texts)))
            yield "medications", row | {"code": cell + concept_of(None, order.get("category"))}

    def _drug(self, order: Resource, reference: Resource) -> Resource:
        name = self._context.id_of(reference, "Medication") or ""
        contained = (
            drug_concept(each) for each in order.get("contained", ()) if f"#{each.get('id')}" == name
        )
        return next(contained, None) or self._context.concepts.get(("Medication", name), {})


def _coded_extensions(element: Resource, ending: str) -> list[Resource]:
    return [
        each["valueCodeableConcept"] for each in extensions(element, ending) if "valueCodeableConcept" in each
    ]


def _is_organisation(actor: Resource) -> bool:
    return "Organization" in actor.get("reference", "") or actor.get("type") == "Organization"


def _units(quantity: Resource) -> str | None:
    """The code comes first, and the unit as it is shown may explain a local one."""
    code: str | None = quantity.get("code")
    shown: str | None = quantity.get("unit")
    return code + EITHER + shown if code and shown and code != shown else code or shown


def _other_value(result: Resource) -> str | None:
    """None for a test that gave no result. One that is withheld, or of a type that we do not read, is unreadable."""
    written = (
        result.get("valueInteger"),
        result.get("valueString"),
        words(result.get("valueCodeableConcept")),
    )
    if (value := next((each for each in written if each is not None), None)) is not None:
        return str(value)
    if "dataAbsentReason" in result:
        is_lost = _NOT_DONE.isdisjoint(codes(result["dataAbsentReason"]))
    else:
        is_lost = ("interpretation" in result or "note" in result) and "hasMember" not in result
    return UNREADABLE if is_lost or any(key.startswith("value") for key in result) else None
