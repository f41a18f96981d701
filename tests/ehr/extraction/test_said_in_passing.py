"""The sick patient, with one fact moved to where a real system may keep it. It is read, or it is unknown."""

import pytest

from periop.ehr.features.outcomes import deaths_of
from periop.ehr.features.predictors import cases_of, predictors
from periop.ehr.job import extract
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources.fhir.resources import records_from_fhir
from periop.errors import TableError
from tests.ehr.extraction import sick_patient as sick
from tests.ehr.extraction.sick_patient import ACT, EPIC, ICD, LOINC, SNOMED, coded, resource, result

STAY = {"reference": "Encounter/stay"}
FAILURE, OPIOID, HIGHEST = "charlson_heart_failure", "drug_opioid", "lab_creatinine_max"
MORPHINE = {"medicationCodeableConcept": {"text": "Morphine"}}
CREATININE = result("x", coded(LOINC, "2160-0"), 9, "mg/dL")
NAMED = result("x", coded(EPIC, "CREATININE"), 9, "mg/dL") | {"specimen": {"reference": "Specimen/s"}}
CONDITION = sick.us_core()["I50.9"]


def read(without, *more):
    found = sick.us_core()
    del found["1"]["deceasedDateTime"]
    found.pop(without, None)
    return records_from_fhir((found | {each["id"]: each for each in more}).values())[0]


def shown(system, code, display):
    return {"coding": [{"system": system, "code": code, "display": display}]}


def visit(name, start, end, kind="IMP", **fields):
    fields |= {"class": {"system": ACT, "code": kind}, "period": {"start": start, "end": end}}
    return resource("Encounter", name, **fields)


def last_part(disposition):
    left = {"dischargeDisposition": disposition}
    return visit("part", sick.LEFT_ICU, sick.DISCHARGED, partOf=STAY, hospitalization=left)


@pytest.mark.parametrize(
    ("without", "more", "column", "expected"),
    [
        (
            "Morphine",
            [resource("MedicationDispense", "x", whenHandedOver=sick.GIVEN, **MORPHINE)],
            OPIOID,
            None,
        ),
        (
            "Morphine",
            [resource("MedicationDispense", "x", whenHandedOver=sick.RECORDED, **MORPHINE)],
            OPIOID,
            0,
        ),
        (
            "Morphine",
            [
                resource(
                    "MedicationRequest",
                    "x",
                    authoredOn=sick.GIVEN,
                    category=[coded("", "discharge")],
                    **MORPHINE,
                )
            ],
            OPIOID,
            0,
        ),
        ("", [CONDITION | {"verificationStatus": coded("", "unconfirmed")}], FAILURE, None),
        ("", [CONDITION | {"verificationStatus": shown(EPIC, "3", "Refuted")}], FAILURE, 0),
        ("", [CONDITION | {"modifierExtension": [{"url": "ruled-out"}]}], FAILURE, None),
        ("", [CONDITION | {"code": coded(ICD, "R69") | {"text": "Heart failure"}}], FAILURE, None),
        (
            "I50.9",
            [
                resource(
                    "Observation",
                    "x",
                    effectiveDateTime=sick.RECORDED,
                    valueCodeableConcept=CONDITION["code"],
                )
            ],
            FAILURE,
            None,
        ),
        ("", [NAMED], HIGHEST, None),
        ("", [NAMED, resource("Specimen", "s", type={"text": "Serum"})], HIGHEST, 9),
        ("", [CREATININE | {"specimen": NAMED["specimen"]}], HIGHEST, 9),
        ("", [CREATININE | {"code": coded(LOINC, "2160-0") | {"text": "Drain creatinine"}}], HIGHEST, 3.1),
        ("", [CREATININE | {"code": coded(LOINC, "24321-2") | {"text": "Creatinine"}}], HIGHEST, None),
        ("", [CREATININE | {"code": coded(LOINC, "2161-8") | {"text": "Creatinine"}}], HIGHEST, 3.1),
        ("", [CREATININE | {"focus": [{"reference": "Patient/donor"}]}], HIGHEST, 3.1),
        (
            "",
            [visit("stay", sick.ADMITTED, sick.DISCHARGED, priority=shown(EPIC, "R", "Resuscitation"))],
            "admission_urgency",
            None,
        ),
        ("", [visit("stay", sick.ADMITTED, sick.DISCHARGED, "EMER")], "admission_urgency", "emergency"),
        ("", [visit("x", "2024-03-01T01:00:00", sick.ADMITTED)], "admission_urgency", "emergency"),
    ],
)
def test_predictors(without, more, column, expected):
    records = read(without, *more)
    assert predictors(records, records.operations)[column].item() == expected


UNKNOWN_CAUSE = resource("Condition", "x", code=coded(ICD, "R99"), encounter=STAY)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([UNKNOWN_CAUSE], None),
        ([UNKNOWN_CAUSE, visit("back", "2024-06-01T09:00:00", "2024-06-01T10:00:00", "AMB")], 0),
        ([last_part(coded(EPIC, "20"))], None),
        ([last_part(shown(EPIC, "20", "Expired"))], 1),
        (
            [
                last_part(coded(EPIC, "7")),
                visit(
                    "stay",
                    sick.ADMITTED,
                    sick.DISCHARGED,
                    hospitalization={"dischargeDisposition": coded("", "home")},
                ),
            ],
            0,
        ),
    ],
)
def test_deaths(more, expected):
    records = read("", *more)
    settings = ExtractionSettings(follow_up_days=365)
    assert deaths_of(cases_of(records, records.operations), records, settings)["death_1m"].item() == expected


def test_what_an_export_names_and_lacks_is_unknown(tmp_path):
    found = sick.us_core()
    del found["result-1"]
    members = [{"reference": "Observation/gone", "display": "Hemoglobin"}]
    found["x"] = resource(
        "Observation", "x", code=coded(LOINC, "58410-2"), effectiveDateTime=sick.TAKEN, hasMember=members
    )
    brief = {"start": sick.OPERATED, "end": "2024-03-01T12:00:00"}
    found["y"] = resource("Procedure", "y", code=coded(SNOMED, "40617009"), performedPeriod=brief)
    found["z"] = resource("Procedure", "z", code=coded(sick.PCS, "5A1955Z"), performedDateTime=sick.LATER)
    cohort = extract(sick.written(tmp_path, found), **sick.OPTIONS).cohort
    assert cohort["lab_haemoglobin_count", "ventilation_over_48h"].row(0) == (None, None)


def test_a_servers_errors_stop_the_run(tmp_path):
    failed = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "exception"}]}
    with pytest.raises(TableError) as raised:
        extract(sick.written(tmp_path, sick.us_core() | {"x": failed}))
    assert raised.value.code == "records.server_errors"


def test_omop_follows_its_own_conventions(tmp_path):
    tables = sick.omop()
    metastasis = tables["condition_occurrence"].pop(2)["condition_source_concept_id"]
    blank = dict.fromkeys([*tables["measurement"][0], "measurement_source_concept_id", "unit_concept_id"], "")
    rows = [blank | each for each in tables["measurement"]]
    rows[1] |= {"unit_concept_id": "8713", "unit_source_value": "g/L"}
    moved = {"person_id": "1", "measurement_source_concept_id": metastasis, "measurement_date": sick.RECORDED}
    tables["measurement"] = [*rows, blank | moved]
    cohort = extract(sick.written(tmp_path, tables), **sick.OPTIONS).cohort
    assert cohort["charlson_index", "lab_haemoglobin_last"].row(0) == (sick.CHARLSON, 7.9)
