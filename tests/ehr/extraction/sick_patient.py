"""One man of 77, an emergency for a right hemicolectomy, as each kind of system would write him."""

import json
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

BORN, RECORDED, TAKEN, GIVEN = "1946-06-15", "2023-05-01", "2024-03-01T05:00:00", "2024-03-01T07:00:00"
ADMITTED, OPERATED, DISCHARGED = "2024-03-01T04:00:00", "2024-03-01T09:00:00", "2024-03-20T12:00:00"
LATER, LEFT_ICU, DIED = "2024-03-03T06:00:00", "2024-03-05T12:00:00", "2024-03-25"
DISEASES = {
    "I50.9": "84114007",
    "N18.4": "431857002",
    "C78.7": "94381002",
    "J44.9": "13645005",
    "E11.22": "127013003",
    "I10": "59621000",
}
CHARLSON = 1 + 2 + 6 + 1 + 2
# LOINC, SNOMED CT, MIMIC's item, the value and its unit, and the same in the UK's units.
BLOODS = {
    "creatinine": ("2160-0", "1000731000000107", "50912", 3.1, "mg/dL", 274.04, "umol/L"),
    "haemoglobin": ("718-7", "1022431000000105", "51222", 7.9, "g/dL", 79, "g/L"),
    "albumin": ("1751-7", "1000821000000103", "50862", 2.1, "g/dL", 21, "g/L"),
    "white_cells": ("6690-2", "1022541000000102", "51301", 24, "10*3/uL", 24, "10*9/L"),
}
ICD, PCS = "http://hl7.org/fhir/sid/icd-10-cm", "http://www.cms.gov/Medicare/Coding/ICD10"
LOINC, SNOMED, EPIC = "http://loinc.org", "http://snomed.info/sct", "urn:oid:1.2.840.114350.1.13.99.2.7.2"
ACT, ROLE = (f"http://terminology.hl7.org/CodeSystem/v3-{name}Code" for name in ("Act", "Role"))
UK = "https://fhir.hl7.org.uk"
OPTIONS = {"deaths_until": "2024-12-31", "all_tests": True}


def results(irrelevant=0):
    """Each result's LOINC code, MIMIC item, value, unit and time. The rest are of magnesium."""
    found = [(loinc, item, value, unit, TAKEN) for loinc, _, item, value, unit, *_ in BLOODS.values()]
    found.append(("2160-0", "50912", 4.9, "mg/dL", LATER))
    return found + [("19123-9", "50960", 1 + n / 100, "mg/dL", TAKEN) for n in range(irrelevant * len(found))]


def diseases(irrelevant=0):
    return [*DISEASES, *(f"L{20 + n // 9}.{n % 9}" for n in range(irrelevant * len(DISEASES)))]


def drugs(irrelevant=0):
    return ["Morphine", *(f"Paracetamol {n + 1}00 mg" for n in range(irrelevant))]


def _table(columns, *rows):
    return [dict(zip(columns.split(), map(str, row), strict=True)) for row in rows]


def own(irrelevant=0):
    return {
        "patients": _table("patient_id born sex died", (1, BORN, "male", DIED)),
        "stays": _table(
            "patient_id stay_id admitted discharged inpatient admission_urgency",
            (1, 1, ADMITTED, DISCHARGED, "yes", "emergency"),
        ),
        "operations": _table(
            "patient_id stay_id started system code",
            (1, 1, OPERATED, "icd10pcs", "0DTF0ZZ"),
            *((1, 1, GIVEN, "icd10pcs", f"BW2{n}ZZZ") for n in range(irrelevant)),
        ),
        "diagnoses": _table(
            "patient_id system code recorded",
            *((1, "icd10cm", code, RECORDED) for code in diseases(irrelevant)),
        ),
        "labs": _table(
            "patient_id test value unit taken", *((1, row[0], *row[2:]) for row in results(irrelevant))
        ),
        "medications": _table("patient_id drug started", *((1, name, GIVEN) for name in drugs(irrelevant))),
        "icu": _table("patient_id started ended", (1, OPERATED, LEFT_ICU)),
    }


def mimic(irrelevant=0):
    return {
        "patients": _table("subject_id gender anchor_age anchor_year dod", (1, "M", 77, 2024, DIED)),
        "admissions": _table(
            "subject_id hadm_id admittime dischtime admission_type",
            (1, 1, "2024-02-28T04:00:00", DISCHARGED, "EW EMER."),
            (1, 2, "2023-04-20T10:00:00", RECORDED, "ELECTIVE"),
        ),
        "procedures_icd": _table(
            "subject_id hadm_id icd_code icd_version chartdate", (1, 1, "0DTF0ZZ", 10, "2024-03-02")
        ),
        "diagnoses_icd": _table(
            "subject_id hadm_id icd_code icd_version", *((1, 2, code, 10) for code in diseases(irrelevant))
        ),
        "labevents": _table(
            "subject_id itemid valuenum valueuom charttime storetime",
            *((1, *row[1:], row[-1]) for row in results(irrelevant)),
        ),
        "prescriptions": _table(
            "subject_id drug starttime", *((1, name, "2024-02-28T07:00:00") for name in drugs(irrelevant))
        ),
        "icustays": _table("subject_id intime outtime", (1, OPERATED, LEFT_ICU)),
    }


def omop(irrelevant=0, ward=32037):
    named = [
        ("0DTF0ZZ", "ICD10PCS", "Procedure"),
        *((code, "ICD10CM", "Condition") for code in diseases(irrelevant)),
        *((code, "LOINC", "Measurement") for code in dict.fromkeys(row[0] for row in results(irrelevant))),
        *((name, "RxNorm", "Drug") for name in drugs(irrelevant)),
    ]
    ids = {code: 100 + number for number, (code, *_) in enumerate(named)}

    def when(*times):
        return [part for time in times for part in (time[:10], time)]

    def times(*stems):
        return " ".join(f"{stem}_date {stem}_datetime" for stem in stems)

    return {
        "concept": _table(
            "concept_id concept_name concept_code vocabulary_id domain_id standard_concept",
            *((ids[row[0]], row[0], *row, "S") for row in named),
        ),
        "person": _table(
            "person_id gender_concept_id year_of_birth month_of_birth day_of_birth", (1, 8507, 1946, 6, 15)
        ),
        "visit_occurrence": _table(
            f"person_id visit_occurrence_id visit_concept_id {times('visit_start', 'visit_end')}",
            (1, 1, 262, *when(ADMITTED, DISCHARGED)),
        ),
        "procedure_occurrence": _table(
            f"person_id visit_occurrence_id procedure_concept_id {times('procedure')}",
            (1, 1, 100, *when(OPERATED)),
        ),
        "condition_occurrence": _table(
            "person_id condition_source_concept_id condition_start_date",
            *((1, ids[code], RECORDED) for code in diseases(irrelevant)),
        ),
        "measurement": _table(
            f"person_id measurement_concept_id value_as_number unit_source_value {times('measurement')}",
            *((1, ids[code], value, unit, *when(time)) for code, _, value, unit, time in results(irrelevant)),
        ),
        "drug_exposure": _table(
            f"person_id drug_concept_id {times('drug_exposure_start')}",
            *((1, ids[name], *when(GIVEN)) for name in drugs(irrelevant)),
        ),
        "visit_detail": _table(
            f"person_id visit_detail_concept_id {times('visit_detail_start', 'visit_detail_end')}",
            (1, ward, *when(OPERATED, LEFT_ICU)),
        ),
        "death": _table("person_id death_date", (1, DIED)),
    }


def coded(system, code):
    return {"coding": [{"system": system, "code": code}]}


def resource(kind, name, **elements):
    return {"resourceType": kind, "id": name, "subject": {"reference": "Patient/1"}} | elements


def result(name, code, value, unit, time=TAKEN):
    quantity = {"value": value, "code": unit}
    return resource("Observation", name, code=code, effectiveDateTime=time, valueQuantity=quantity)


def us_core(irrelevant=0):
    """Resources by their ids."""
    ward = {"location": {"reference": "Location/ward"}, "period": {"start": OPERATED, "end": LEFT_ICU}}
    stay = {"class": {"system": ACT, "code": "IMP"}, "period": {"start": ADMITTED, "end": DISCHARGED}}
    found = [
        {"resourceType": "Patient", "id": "1", "birthDate": BORN, "gender": "male", "deceasedDateTime": DIED},
        {"resourceType": "Location", "id": "ward", "type": [coded(ROLE, "ICU")]},
        resource("Encounter", "stay", priority=coded("priority", "EM"), location=[ward], **stay),
        resource("Procedure", "operation", code=coded(PCS, "0DTF0ZZ"), performedDateTime=OPERATED),
        *(
            resource("Condition", code, code=coded(ICD, code), recordedDate=RECORDED)
            for code in diseases(irrelevant)
        ),
        *(
            result(f"result-{number}", coded(LOINC, row[0]), *row[2:])
            for number, row in enumerate(results(irrelevant))
        ),
        *(
            resource(
                "MedicationAdministration",
                name,
                medicationCodeableConcept={"text": name},
                effectiveDateTime=GIVEN,
            )
            for name in drugs(irrelevant)
        ),
    ]
    return {each["id"]: each for each in found}


def uk_core():
    found = us_core()
    method = coded(f"{UK}/CodeSystem/UKCore-AdmissionMethodEngland", "21")
    del found["stay"]["priority"]
    found["stay"]["hospitalization"] = {
        "extension": [
            {
                "url": f"{UK}/StructureDefinition/Extension-UKCore-AdmissionMethod",
                "valueCodeableConcept": method,
            }
        ]
    }
    for code, concept in DISEASES.items():
        found[code]["code"] = coded(SNOMED, concept)
    for number, (_, concept, *_, value, unit) in enumerate(BLOODS.values()):
        found[f"result-{number}"] = result(f"result-{number}", coded(SNOMED, concept), value, unit)
    return found


def epic():
    """The resources, and the tables that give their codes a meaning."""
    found = us_core()
    found["stay"]["class"] = {"system": EPIC, "code": "3"}
    found["ward"]["type"] = [coded(EPIC, "7")]
    found["operation"]["code"] = coded(EPIC, "1070")
    found["Morphine"]["medicationCodeableConcept"] = coded(EPIC, "5170")
    for number, code in enumerate(DISEASES):
        found[code]["code"] = coded(EPIC, f"20{number}")
    for number in range(len(BLOODS)):
        found[f"result-{number}"]["code"] = coded(EPIC, f"30{number}")
    meanings = {
        "encounter_classes": {"3": "inpatient"},
        "locations": {"7": "icu"},
        "operations": {"1070": "icd10pcs 0DTF0ZZ"},
        "drugs": {"5170": "opioid"},
        "diagnoses": {f"20{number}": f"icd10cm {code}" for number, code in enumerate(DISEASES)},
        "tests": {f"30{number}": name for number, name in enumerate(BLOODS)},
    }
    return found, {
        f"local_{kind}": _table("system code meaning", *((EPIC, *pair) for pair in rows.items()))
        for kind, rows in meanings.items()
    }


def written(parent, records):
    """A folder of tables, or of resources."""
    folder = Path(mkdtemp(dir=parent))
    for name, rows in records.items():
        if isinstance(rows, list):
            pl.DataFrame(rows).write_csv(folder / f"{name}.csv")
        else:
            with (folder / "export.ndjson").open("a") as file:
                file.write(json.dumps(rows) + "\n")
    return folder
