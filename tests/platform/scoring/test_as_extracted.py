"""The live platform reads what extraction reads, and doubts what it doubts."""

import pytest

from periop.ehr.sources.fhir.shapes import SHAPES
from periop.platform.db import schema
from periop.platform.fhir.entries import KEPT
from tests.platform.live import LOINC, at, booking, concept, diagnosis, drug, haemoglobin, patient, stay

SUBJECT = {"subject": {"reference": "Patient/p1"}}
LAB = {"status": "final", "effectiveDateTime": at(-3), "issued": at(-2.5), **SUBJECT}
MEMBERS = [{"reference": "Observation/o1", "display": "Hemoglobin"}]


def test_every_type_that_extraction_reads_is_kept():
    assert set(SHAPES) <= set(KEPT)


def test_a_dispensed_drug_is_not_taken_for_none(ward):
    ward.post(patient(), booking(), drug())
    assert ward.inputs()["drug_opioid"] == 0
    dispense = {"resourceType": "MedicationDispense", "id": "d", "status": "completed"}
    dispense |= {"medicationCodeableConcept": {"text": "Morphine"}, "whenHandedOver": at(-2)}
    assert ward.post(dispense, dispense | SUBJECT) == ["ignored", "created"]
    assert "drug_opioid" not in ward.inputs()


@pytest.mark.parametrize("whose", [SUBJECT, {}])
def test_a_result_stops_counting_when_its_specimen_proves_not_to_be_blood(ward, whose):
    drained = haemoglobin(4, "o2", hours=-2, specimen={"reference": "Specimen/s"})
    ward.post(patient(), booking(), haemoglobin(12), drained)
    specimen = {"resourceType": "Specimen", "id": "s", "type": {"text": "Urine"}, "note": [{"text": "Bed 4"}]}
    ward.post(specimen | whose)
    assert whose or ward.planned()[0].stale
    ward.rescorer.refresh(["p1"])
    assert ward.inputs()["lab_haemoglobin_last"] == 12
    assert not any("Bed 4" in row.body for row in ward.rows(schema.resources) if not row.patient_id)


@pytest.mark.parametrize(
    "owner",
    [
        {"resourceType": "Observation", "code": concept(LOINC, "58410-2"), "hasMember": MEMBERS},
        {"resourceType": "DiagnosticReport", "code": concept(LOINC, "58410-2"), "result": MEMBERS},
        {"resourceType": "DiagnosticReport", "code": concept(LOINC, "718-7")},
    ],
)
def test_a_result_that_is_named_is_unknown_until_it_arrives(ward, owner):
    ward.post(patient(), booking(), haemoglobin(12, "o0", hours=-4), owner | LAB | {"id": "r"})
    assert "lab_haemoglobin_last" not in ward.inputs()
    ward.post(haemoglobin(7))
    assert ward.inputs()["lab_haemoglobin_last"] == 7


def test_a_diagnosis_that_is_named_is_unknown_until_it_arrives(ward):
    period = {"start": "2023-01-01", "end": "2023-01-05"}
    earlier = stay(until=1, period=period, diagnosis=[{"condition": {"reference": "Condition/c1"}}])
    ward.post(patient(), booking(), diagnosis("401.9", "c0"), earlier)
    assert "charlson_index" not in ward.inputs()
    ward.post(diagnosis("428.0"))
    assert ward.inputs()["charlson_index"] == 1
