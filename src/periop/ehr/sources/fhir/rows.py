"""Which element of each FHIR resource becomes which column of the record tables."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from periop.ehr.sources.concepts import (
    CATEGORY,
    EITHER,
    LOST_MEDICATION,
    LOST_SPECIMEN,
    OTHER_SPECIMEN,
    PART,
    concept_in,
    packed,
)
from periop.ehr.sources.fhir.cells import admission_flag, concept_of, end_of, is_not_blood, middle_of, named
from periop.ehr.sources.fhir.context import Context
from periop.ehr.sources.fhir.elements import Row
from periop.ehr.sources.fhir.mentions import (
    A_COMPLICATION,
    A_REASON,
    AN_ANSWER,
    UNCONFIRMED,
    VAGUE_DATE,
    MentionReader,
)
from periop.ehr.sources.fhir.revisions import instant_of, statuses
from periop.ehr.sources.fhir.shapes import (
    NO_CONCEPT,
    NO_META,
    CodeableConcept,
    CodingElement,
    Concepts,
    DomainResource,
    Encounter,
    Extension,
    FhirCondition,
    Hospitalization,
    Ingredient,
    Medication,
    MedicationAdministration,
    MedicationDispense,
    MedicationRequest,
    MedicationStatement,
    Observation,
    Patient,
    Procedure,
    Reference,
    Specimen,
    ValueQuantity,
    shaped,
)
from periop.ehr.sources.fhir.wards import WardReader
from periop.ehr.sources.quality import Quality
from periop.ehr.terminology import names
from periop.ehr.terminology.codings import Coding
from periop.ehr.terminology.lookups import Lookups
from periop.vocabulary.spelling import is_missing, yes_or_no

UNREADABLE = "#VALUE!"
_DAY = len("2024-01-31")
_NO_SYSTEM = "unnamed"
"""A procedure with no system in a table is an operation of the hospital's own. In FHIR it could be anything."""
_CARE = ("icu", "ventilation")
_NOT_DONE = frozenset({"not-performed", "not-asked", "not-applicable", "asked-declined", "temp-unknown"})
_YEAR_OR_MONTH = re.compile(r"\b(?:19|20)\d\d(?:-(?:0[1-9]|1[0-2]))?\b")
_UNSURE = frozenset({"provisional", "unconfirmed"})
_CUT_DOWN = frozenset({"SUBSETTED", "REDACTED", "MASKED"})
_INJECTION = re.compile(rf"{PART}J\d{{4}}{PART}([^{EITHER}{CATEGORY}]+)")  # HCPCS
_NO_QUANTITY = ValueQuantity()


class RowMaker:
    """``by_shape`` has the function that gives each type of resource's rows."""

    def __init__(self, lookups: Lookups, context: Context, quality: Quality) -> None:
        translator = lookups.translator
        self._mentions = MentionReader(lookups, quality)
        self._context, self._quality = context, quality
        self._wards = WardReader(translator, context, quality)
        self._meaning = lru_cache(maxsize=2**14)(
            lambda field, cell: translator.meaning(field, *concept_in(cell))
        )
        self._is_named_only = lru_cache(maxsize=2**14)(
            lambda cell: translator.is_known_only_by_name(concept_in(cell).codings)
        )
        self._admission = lru_cache(maxsize=2**12)(self._kind_of_admission)
        self.by_shape: dict[type, Callable[[Any], list[Row]]] = {
            Patient: self._patient,
            Encounter: self._encounter,
            Procedure: self._procedure,
            FhirCondition: self._condition,
            Observation: self._observation,
            MedicationAdministration: self._medication,
            MedicationRequest: self._medication,
            MedicationStatement: self._statement,
            MedicationDispense: self._dispense,
        }

    def _stay_of(self, resource: DomainResource) -> str | None:
        return self._context.stay(self._context.id_of(resource.encounter, "Encounter"))

    def _patient(self, patient: Patient) -> list[Row]:
        died, deceased = patient.deceased_date_time, patient.deceased_boolean
        if patient.extension and _is_notified_dead(patient.extension):
            deceased = True
        if (person := self._context.patient(_id_of(patient))) != patient.id:
            # The record that survives a merge is not always told of a death.
            return [("deaths", {"patient_id": person, "died": died})] if died or deceased is True else []
        homes = (each.postal_code for each in patient.address if each.use not in ("old", "work", "billing"))
        # An extension in place of the value says that it is absent for a reason.
        if deceased is None and (patient.withheld_death, patient.withheld_date_of_death) != (None, None):
            deceased = "unknown"
        row = {
            "patient_id": person,
            "born": middle_of(patient.birth_date),
            "sex": _sex(patient),
            "race": _race(patient.extension),
            "zip": next(filter(None, homes), None),
            "died": died,
            "deceased": None if deceased is None else str(deceased),
        }
        return [("patients", row)]

    def _encounter(self, encounter: Encounter) -> list[Row]:
        person = self._context.subject_of(encounter)
        setting, kind = self._admission(
            encounter.setting, encounter.priority, encounter.hospitalization, encounter.extension
        )
        rows = [] if encounter.status == "planned" else [*self._wards.rows(encounter, person, setting)]
        whole = self._context.stay(encounter.id)
        if encounter.status != "planned":
            rows += self._said_of_stay(encounter, person, whole)
        if encounter.part_of and kind["discharge"] == "dead":
            # Some systems copy the stay's ending to each of its parts.
            died = self._context.ends.get(whole) or encounter.period.end
            rows.append(("deaths", {"patient_id": person, "died": died}))
        if encounter.part_of and whole != encounter.id:
            rows += self._unread_ending(encounter, kind["discharge"], person, whole)
            if not self._context.has(Encounter, whole):
                self._quality.skip("stays", "part of an Encounter that is not here")
            return rows
        if encounter.part_of and not encounter.part_of.reference:
            return rows
        period = encounter.period
        row = {
            "patient_id": person,
            "stay_id": _id_of(encounter),
            "admitted": period.start,
            "discharged": period.end,
        }
        return [*rows, ("stays", row | kind)]

    def _unread_ending(self, part: Encounter, cell: str, person: str | None, stay: str | None) -> list[Row]:
        """The last part's discharge is the stay's, if that has none of its own."""
        if not cell or stay in self._context.with_disposition or self._meaning("discharge", cell):
            return []
        end, stay_end = part.period.end, self._context.ends.get(stay)
        if end and stay_end and end[:_DAY] < stay_end[:_DAY]:
            return []
        return [*self._mentions.ending(cell, patient_id=person, time=end or part.period.start)]

    def _said_of_stay(self, encounter: Encounter, person: str | None, stay: str | None) -> list[Row]:
        rows = self._death(person, concept_of(encounter.type)) if encounter.type else []
        if not (encounter.reason_code or encounter.diagnosis):
            return rows
        place = {"patient_id": person, "stay_id": stay}
        on_admission = None if encounter.part_of else True
        rows += self._mentions.diagnoses(
            encounter.reason_code, A_REASON, present_on_admission=on_admission, **place
        )
        for each in encounter.diagnosis:
            if (name := each.condition.display) and not (
                each.condition.reference or each.condition.identifier
            ):
                flag = admission_flag(each.extension)
                rows.append(("diagnoses", place | {"code": PART + PART + name, "present_on_admission": flag}))
        return rows

    def _death(self, person: str | None, cell: str, died: str | None = None) -> list[Row]:
        """If a record's code says that the patient died. With no date from anywhere, mortality is unknown."""
        return [("deaths", {"patient_id": person, "died": died})] if self._mentions.death_in(cell) else []

    def _kind_of_admission(
        self,
        kind: CodingElement | None,
        priority: CodeableConcept,
        admission: Hospitalization | None,
        extensions: tuple[Extension, ...],
    ) -> tuple[str, dict[str, str]]:
        """The encounter's class, and the columns that do not tell one stay from another."""
        setting, code = (concept_of(CodeableConcept((kind,))), kind.code) if kind else ("", "")
        # MIMIC gives its planned admissions the class AMB.
        is_admitted = code == "AMB" and admission is not None
        admission = admission or Hospitalization()
        methods, ways = (
            [
                each.value_codeable_concept or NO_CONCEPT
                for each in named(extensions + admission.extension, ending)
            ]
            for ending in ("admissionmethod", "dischargemethod")
        )
        fates = list(filter(None, map(concept_of, (*ways, admission.discharge_disposition))))
        is_fatal = names.says_dead(admission.destination.display) or any(
            self._meaning("discharge", each) == "dead" for each in fates
        )
        urgency = code if code == "OBSENC" else concept_of((*methods, priority))
        return setting, {
            "inpatient": "yes" if is_admitted else setting,
            "admission_urgency": urgency or ("emergency" if code == "EMER" else ""),
            "admission_source": concept_of(admission.admit_source),
            "discharge": "dead" if is_fatal else EITHER.join(fates),
        }

    def _procedure(self, procedure: Procedure) -> list[Row]:
        context, performed = self._context, concept_of(procedure.code, procedure.category, _NO_SYSTEM)
        row = {
            "patient_id": context.subject_of(procedure),
            "started": procedure.performed_date_time or procedure.performed_period.start,
            "ended": procedure.performed_period.end,
        }
        # Past operations often have only a year, which says at least that they were over by its end.
        if len(vague := row["started"] or procedure.performed_string) < _DAY or not row["started"]:
            row["ended"] = row["ended"] or end_of(max(_YEAR_OR_MONTH.findall(vague), default=None))
        if (care := self._meaning("care", performed.partition(CATEGORY)[0])) in _CARE:
            return [(care, row)]
        bookings = [
            context.bookings.get(context.id_of(each, "ServiceRequest")) for each in procedure.based_on
        ]
        surgeons = [
            context.id_of(each.actor) for each in procedure.performer if not _is_organisation(each.actor)
        ]
        row |= {
            "stay_id": self._stay_of(procedure),
            "code": performed,
            "booked_code": concept_of(next(filter(None, bookings), None)),
            "surgeon": next(filter(None, surgeons), None),
        }
        rows = [("operations", row), *self._death(row["patient_id"], performed)]
        if f"{PART}J" in performed and (drug := _INJECTION.search(performed)):
            rows += self._mentions.drugs(
                PART + PART + drug[1], patient_id=row["patient_id"], time=row["started"]
            )
        if procedure.reason_code or procedure.complication:
            place = self._place(row, row["started"])
            rows += self._mentions.diagnoses(procedure.reason_code, A_REASON, **place)
            rows += self._mentions.diagnoses(procedure.complication, A_COMPLICATION, **place)
        return rows

    def _place(self, row: dict[str, Any], time: str | None) -> dict[str, str | None]:
        """For a diagnosis that is mentioned: in its stay, or failing that at the earliest that the time allows."""
        earliest = time and time + "-01-01"[len(time) - len("2024") :]
        is_placed = self._context.has(Encounter, row["stay_id"])
        return {
            "patient_id": row["patient_id"],
            "stay_id": row["stay_id"],
            "time": None if is_placed else earliest,
        }

    def _condition(self, condition: FhirCondition) -> list[Row]:
        context, recorded, extensions = self._context, condition.recorded_date, condition.extension
        encounter, flag = context.as_diagnosis(condition.id)
        stay = self._stay_of(condition) or context.stay(encounter)
        if not recorded and not context.has(Encounter, stay):
            asserted = (each.value_date_time for each in named(extensions, "asserteddate"))
            recorded = next(asserted, None) or condition.onset_date_time or condition.onset_period.start
        row = {
            "patient_id": context.subject_of(condition),
            "stay_id": stay,
            "code": concept_of(condition.code, condition.category),
            "recorded": recorded and end_of(recorded),
            "present_on_admission": (admission_flag(extensions) if extensions else None) or flag,
        }
        rows = self._death(row["patient_id"], row["code"] or "")
        # A modifier that we do not know may say "ruled out".
        if condition.modifier_extension or (
            condition.verification_status and not _UNSURE.isdisjoint(statuses(condition))
        ):
            place = {name: row[name] for name in ("patient_id", "stay_id", "present_on_admission")}
            rows += self._mentions.diagnoses(condition.code, UNCONFIRMED, time=row["recorded"], **place)
        else:
            rows.insert(0, ("diagnoses", row))
        if recorded and recorded != row["recorded"]:
            rows += self._mentions.diagnoses(condition.code, VAGUE_DATE, **self._place(row, recorded))
        return rows

    def _observation(self, observation: Observation) -> list[Row]:
        rows = self._results(observation)
        if observation.specimen or observation.focus:
            for row in (row for table, row in rows if table == "labs"):
                if mark := self._specimen_mark(observation, row):
                    row["test"] += (EITHER if CATEGORY in row["test"] else CATEGORY) + packed([mark])
        if observation.value_codeable_concept and rows:
            own = {"patient_id": rows[0][1]["patient_id"], "stay_id": None}
            place = self._place(own, observation.effective or observation.issued)
            rows += self._mentions.diagnoses(observation.value_codeable_concept, AN_ANSWER, **place)
        return rows

    def _specimen_mark(self, observation: Observation, row: dict[str, Any]) -> Coding | None:
        """If it is not the patient's own blood, or neither its Specimen nor its code is there to say that it is."""
        context = self._context
        for each in observation.focus:  # such as a donor or a baby
            is_person = re.search(r"\b(?:Patient|RelatedPerson)\b", f"{each.type} {each.reference}")
            if is_person and context.patient(context.id_of(each, "Patient")) != row["patient_id"]:
                return OTHER_SPECIMEN
        if not (specimen := observation.specimen):
            return None
        if (name := context.id_of(specimen, "Specimen")) in context.not_blood:
            return OTHER_SPECIMEN
        for own in observation.contained:
            if f"#{own.get('id')}" == name and is_not_blood(shaped(own, Specimen).type):
                return OTHER_SPECIMEN
        if specimen.display and is_not_blood(CodeableConcept(text=specimen.display)):
            return OTHER_SPECIMEN
        if not self._is_named_only(row["test"]) or specimen.reference.startswith("#"):
            return None
        return None if context.is_blood(name) or names.is_of_blood(specimen.display) else LOST_SPECIMEN

    def _results(self, observation: Observation) -> list[Row]:
        """A row for its own result, and one for each component's."""
        person = self._context.subject_of(observation)
        if not observation.component:
            row = _result(person, observation, observation)
            if observation.value_quantity:
                return [row]
            return self._observed_death(person, observation) or [row]
        if death := self._observed_death(person, observation):
            return death
        parts = [shaped(each, Observation) for each in observation.component]
        if any(part.is_malformed for part in parts):
            raise ValueError
        return [_result(person, observation, part) for part in [observation] * observation.has_value + parts]

    def _observed_death(self, person: str | None, observation: Observation) -> list[Row]:
        """A certificate may be written days later, so its own time is not that of death."""
        cell = concept_of(observation.code)
        if not (kind := self._mentions.death_in(cell)) or observation.data_absent_reason:
            return []
        answer = _other_value(observation) or ""
        # A form's field for the date or cause of death may be sent empty for the living.
        is_blank = answer != UNREADABLE and is_missing(answer) and (kind != "death" or observation.has_value)
        if is_blank or observation.value_boolean is False or yes_or_no(answer) is False:
            return []
        own = observation.effective if kind == "death" and not observation.has_value else None
        return self._death(person, cell, str(observation.value_date_time or own or "") or None)

    def _statement(self, statement: MedicationStatement) -> list[Row]:
        """One with no day of starting is of what the patient takes at home, which no feature asks."""
        time = statement.effective or ""
        if len(time) < _DAY or statement.status in ("not-taken", "intended"):
            return []
        return self._perhaps_given(statement, time)

    def _dispense(self, dispense: MedicationDispense) -> list[Row]:
        return self._perhaps_given(dispense, dispense.when_handed_over or dispense.when_prepared)

    def _perhaps_given(self, record: MedicationAdministration, time: str | None) -> list[Row]:
        drugs = (row for _, row in self._medication(record))
        return [
            each
            for row in drugs
            for each in self._mentions.drugs(row["code"], patient_id=row["patient_id"], time=time)
        ]

    def _medication(self, order: MedicationAdministration) -> list[Row]:
        """A row for the drug, and one for each Medication that it names as an ingredient."""
        person, started = self._context.subject_of(order), order.effective or order.authored_on
        if isinstance(order, MedicationRequest) and order.dosage_instruction:
            started = _first_due(order) or started
        concept, reference = order.medication_codeable_concept, order.medication_reference
        concept, parts = (concept, []) if concept else self._drug(order, reference)
        cells = [_drug_cell(concept, reference.display, order.category)]
        for each in parts:
            item = each.item_reference
            drug = self._drug(order, item)[0] if item else each.item_codeable_concept
            cells.append(_drug_cell(drug, item.display if item else "", order.category))
        return [("medications", {"patient_id": person, "started": started, "code": cell}) for cell in cells]

    def _drug(
        self, order: DomainResource, reference: Reference
    ) -> tuple[CodeableConcept | None, list[Ingredient]]:
        """A Medication's code, with its name wherever that was put, and the ingredients that this leaves out.

        The code is None if the Medication that is named is not in the records.
        """
        name = self._context.id_of(reference, "Medication")
        own = (shaped(each, Medication) for each in order.contained if f"#{each.get('id')}" == name)
        drug = next(own, None) or self._context.drugs.get(name)
        if drug is None and (reference.reference or reference.identifier):
            return None, []
        if drug is None or drug.is_malformed:
            return NO_CONCEPT, []
        called = [each.value for each in drug.identifier if each.system.endswith(("-name", "-mix"))]
        words = [drug.code.text, *called, *(each.item_codeable_concept.name for each in drug.ingredient)]
        concept = CodeableConcept(drug.code.coding, " ".join(filter(None, words)))
        parts = [] if called else drug.ingredient
        return concept, [each for each in parts if _may_be_another_drug(each, concept)]


def _may_be_another_drug(part: Ingredient, whole: CodeableConcept) -> bool:
    if item := part.item_reference:
        return bool(item.display) or "Substance/" not in item.reference
    own = part.item_codeable_concept
    return bool(own.coding) and not own.name and names.is_fluid(whole.name)


def _sex(patient: Patient) -> str | None:
    if patient.gender not in (None, "unknown"):
        return patient.gender
    at_birth = (each.value_code for each in named(patient.extension, "birthsex"))
    return next((code for code in at_birth if code in ("F", "M")), patient.gender)


def _is_notified_dead(extensions: tuple[Extension, ...]) -> bool:
    """By the NHS's notification, which is 1 if informal and 2 if formal."""
    ending = "deathnotificationstatus"
    said = (
        each.value_codeable_concept
        for own in named(extensions, ending)
        for each in named(own.extension, ending)
    )
    return any(code in ("1", "2") for each in said if each for code in each.codes)


def _id_of(resource: DomainResource) -> str:
    if not resource.id:
        raise ValueError
    return resource.id


def _first_due(order: MedicationRequest) -> str | None:
    """When the first dose is due, if that is after the order was written, as it may be in a clinic weeks before."""
    timings = [each.timing for each in order.dosage_instruction]
    due = [time for each in timings for time in (each.repeat.bounds_period.start, *each.event) if time]
    with suppress(ValueError):
        first = min(due, key=instant_of)
        if not order.authored_on:
            return first
        is_same_day = first == order.authored_on[: len(first)]
        return first if not is_same_day and instant_of(first) > instant_of(order.authored_on) else None
    return None


@lru_cache(maxsize=2**10)
def _race(extensions: tuple[Extension, ...]) -> str:
    races = (
        each.value_coding
        for race in named(extensions, "us-core-race")
        for each in named(race.extension, "ombcategory")
    )
    return EITHER.join(text for race in races if race for text in (race.display, race.code) if text)


@lru_cache(maxsize=2**14)
def _drug_cell(drug: CodeableConcept | None, shown: str, category: Concepts) -> str:
    if drug is None:
        if not shown:
            return CATEGORY + packed([LOST_MEDICATION]) + EITHER + concept_of(category)
        drug = NO_CONCEPT
    called = [each.code for each in drug.coding if each.system.endswith("-name")]
    texts = (PART + PART + name for name in (shown, *called) if name)
    return EITHER.join(filter(None, (concept_of(drug), *texts))) + concept_of(None, category)


def _is_organisation(actor: Reference) -> bool:
    return "Organization" in actor.reference or actor.type == "Organization"


def _result(person: str | None, observation: Observation, part: Observation) -> Row:
    quantity = part.value_quantity or _NO_QUANTITY
    value, code, shown = quantity.value, quantity.code, quantity.unit
    return "labs", {
        "patient_id": person,
        "taken": observation.effective,
        "reported": observation.issued,
        "test": concept_of(part.code, observation.category),
        "value": _other_value(part) if value is None else f"{quantity.comparator}{value}",
        # The code comes first, and the unit as it is shown may explain a local one, or contradict it.
        "unit": code + PART + shown if code and shown and code != shown else code or shown,
    }


def _other_value(result: Observation) -> str | None:
    """None for a test that gave no result. One that is withheld, or of a type that we do not read, is unreadable."""
    coded = result.value_codeable_concept
    for value in (result.value_integer, result.value_string, (coded and coded.name) or None):
        if value is not None:
            return str(value)
    if result.data_absent_reason:
        is_lost = _NOT_DONE.isdisjoint(result.data_absent_reason.codes)
    else:
        is_lost = (result.interpretation, result.note) != (None, None) and not result.has_member
    if result.meta is not NO_META and not result.has_member:
        is_lost |= any(each.code in _CUT_DOWN for each in (*result.meta.tag, *result.meta.security))
    return UNREADABLE if is_lost or result.has_value else None
