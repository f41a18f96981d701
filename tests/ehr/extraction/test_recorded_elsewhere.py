"""What is recorded in an unusual place, or not quite legibly, is right or unknown, and never "no"."""

import pytest

from periop.ehr.features.selection import with_deaths
from periop.ehr.job import extract
from periop.ehr.terminology.codings import Coding
from periop.ehr.terminology.lookups import default_lookups
from tests.ehr.extraction import sick_patient
from tests.ehr.extraction.test_habits import (
    ICD,
    LOINC,
    PERIOD,
    about,
    albumin,
    before_operation,
    coded,
    diagnosis,
    read,
    stay,
)

SNOMED = "http://snomed.info/sct"
EARLY = {"start": "2024-03-10T18:00:00", "end": "2024-03-15T12:00:00"}
PART = stay(id="part", partOf={"reference": "Encounter/e"}, period=EARLY)
LAST_YEAR = {"id": "old", "period": {"start": "2023-01-01", "end": "2023-01-09"}}
FAILURE = coded(ICD, "I50.9")


def observed(system, code, **fields):
    return about("Observation", "o", code=coded(system, code), effectiveDateTime="2024-04-02", **fields)


@pytest.mark.parametrize(
    ("resource", "deceased", "day"),
    [
        (PART | {"hospitalization": {"dischargeDisposition": coded("", "exp")}}, True, "2024-03-20"),
        (observed(SNOMED, "419620001"), True, "2024-04-02"),
        (observed(SNOMED, "419620001", valueBoolean=False), None, None),
        (observed(LOINC, "81956-5", valueDateTime="2024-03-30"), True, "2024-03-30"),
        (observed(LOINC, "69453-9", valueString="Sepsis"), True, None),
        (observed(LOINC, "69453-9", valueString="N/A"), None, None),
        (observed(LOINC, "81956-5"), None, None),
        (about("Condition", "c", code=coded(SNOMED, "419099009")), True, None),
        (stay(id="other", type=[coded(SNOMED, "308646001")]), True, None),
    ],
)
def test_a_death_counts_wherever_it_is_recorded(resource, deceased, day):
    found = with_deaths(read(stay(), resource)).row(0, named=True)
    assert (found["deceased"], found["died"] and str(found["died"].date())) == (deceased, day)


def test_a_bed_is_in_the_ward_that_it_is_part_of():
    moved = stay(location=[{"location": {"reference": "Location/bed"}, "period": PERIOD}])
    bed = {"resourceType": "Location", "id": "bed", "name": "Bed 4", "partOf": {"reference": "Location/u"}}
    unit = {"resourceType": "Location", "id": "u", "type": [coded(SNOMED, "309904001")]}
    assert read(moved, bed, unit).icu.height == 1
    assert read(moved, bed).unread_of("icu").height == 1
    assert read(moved, bed | {"name": "Ward 5"}).unread.is_empty()


def test_a_service_may_be_intensive_care():
    assert read(stay(), PART | {"serviceType": coded(SNOMED, "310032008")}).icu.height == 1
    unlisted = coded(SNOMED, "741073001", "Neonatal intensive care service")
    assert read(stay(), PART | {"serviceType": unlisted}).unread_of("icu").height == 1


@pytest.mark.parametrize(
    ("resource", "failure", "dementia"),
    [
        (stay(**LAST_YEAR, reasonCode=[FAILURE]), None, 0),
        (stay(**LAST_YEAR, reasonCode=[{"text": "Heart failure"}]), None, None),
        (stay(**LAST_YEAR, reasonCode=[{"text": "Follow-up"}]), 0, 0),
        (stay(**LAST_YEAR, diagnosis=[{"condition": {"display": "CCF"}}]), None, None),
        (about("Procedure", "p", performedDateTime="2023-01-02", complication=[FAILURE]), None, 0),
        (about("Procedure", "p", performedDateTime="2023-01-02", reasonCode=[FAILURE]), None, 0),
        (diagnosis("I50.9", recordedDate="2024"), None, 0),
        (diagnosis("I50.9", recordedDate="2024-02"), 1, 0),
        (diagnosis("I50.9", recordedDate="2024-04"), 0, 0),
        (diagnosis("none") | {"code": coded(SNOMED, "160245001")}, 0, 0),
    ],
)
def test_a_diagnosis_that_is_only_mentioned_is_unknown(resource, failure, dementia):
    found = before_operation(stay(), diagnosis("I10"), resource)
    assert (found["charlson_heart_failure"], found["charlson_dementia"]) == (failure, dementia)


@pytest.mark.parametrize(
    "fields",
    [
        *({"code": coded(LOINC, code, "Albumin")} for code in ("LAB45", "1751", "1751-8")),
        {"code": coded(SNOMED, "ALB1")},
        {"valueQuantity": {"value": 6, "unit": "g/dL", "code": "g/L"}},
        {"valueQuantity": {"value": 3.5, "unit": "g/dL", "comparator": "<"}},
        {"code": coded(LOINC, "2160-0"), "valueQuantity": {"value": 1.2, "unit": "mg/dL", "comparator": ">"}},
    ],
)
def test_a_result_that_could_be_anything_is_unread(fields):
    records = read(albumin(**fields))
    assert (records.labs.height, records.unread_of("labs").height) == (0, 1)


@pytest.mark.parametrize(
    "name", ["MORPH SULF 10MG/ML INJ", "NON-FORMULARY MEDICATION", "Morfhine", "OXYCOD/APAP"]
)
def test_a_name_that_may_hide_a_drug_is_unread(name):
    assert not default_lookups().translator.drug([Coding("", "", name)]).understood


def test_a_drug_that_is_stated_to_have_been_started_is_unknown():
    stated = about("MedicationStatement", "m", medicationCodeableConcept={"text": "Morphine"})
    found = before_operation(stay(), stated | {"effectiveDateTime": "2024-03-10T08:00:00"})
    assert (found["drug_opioid"], found["drug_statin"]) == (None, 0)
    assert before_operation(stay(), stated)["drug_opioid"] == 0


def extracted(tmp_path, tables):
    return extract(sick_patient.written(tmp_path, tables), deaths_until="2026-01-01").cohort.row(
        0, named=True
    )


def test_ventilation_that_is_only_coded_is_unknown(tmp_path):
    tables = sick_patient.own()
    tables["ventilation"] = [{"patient_id": "1", "started": "2020-01-01", "ended": "2020-01-02"}]
    assert extracted(tmp_path, tables)["ventilation_over_48h"] == 0
    tables["operations"].append(
        tables["operations"][0] | {"system": "opcs4", "code": "E85.1", "started": sick_patient.LATER}
    )
    assert extracted(tmp_path, tables)["ventilation_over_48h"] is None


@pytest.mark.parametrize(
    ("table", "cells", "column", "expected"),
    [
        ("visit_detail", {"discharged_to_concept_id": "4216643"}, "death_1m", 1),
        ("person", {"death_datetime": sick_patient.DISCHARGED}, "death_1m", 1),
        ("observation", {"observation_concept_id": "4306655"}, "death_1m", 1),
        ("observation", {"observation_concept_id": "40771960"}, "death_1m", None),
        ("visit_detail", {"visit_detail_source_value": "Surgical ICU"}, "icu_over_48h", None),
        ("visit_detail", {"care_site_id": "7"}, "icu_over_48h", 1),
        (
            "observation",
            {
                "observation_concept_id": "4214956",
                "value_as_concept_id": "4182210",
                "observation_date": "2020-01-01",
            },
            "charlson_dementia",
            None,
        ),
        ("measurement", {"operator_concept_id": "4172704"}, "lab_creatinine_last", None),
    ],
)
def test_omop_is_read_wherever_it_keeps_a_fact(tmp_path, table, cells, column, expected):
    tables = sick_patient.omop(ward=9201)
    del tables["death"]
    long_ago = {"visit_detail_start_date": "2020-01-01", "visit_detail_end_date": "2020-01-02"}
    tables["care_site"] = [{"care_site_id": "7", "place_of_service_concept_id": "32037"}]
    tables["observation"] = [{"person_id": "1", "observation_date": sick_patient.DISCHARGED[:10]}]
    tables[table] = [row | cells for row in tables[table]]
    blank = dict.fromkeys(tables["visit_detail"][0], "")
    tables["visit_detail"].append(blank | long_ago | {"person_id": "1", "visit_detail_concept_id": "32037"})
    assert extracted(tmp_path, tables)[column] == expected
