import json
from datetime import datetime

import pytest
from checks import refused

from periop.ehr.features.predictors import predictors
from periop.ehr.features.selection import with_deaths
from periop.ehr.job import extract
from periop.ehr.sources.fhir.resources import records_from_fhir

PCS = "http://www.cms.gov/Medicare/Coding/ICD10"


def concept(code, system="http://loinc.org"):
    return {"coding": [{"system": system, "code": code}]}


def resource(kind, name, **fields):
    return {"resourceType": kind, "id": name, "subject": {"reference": "Patient/p"}} | fields


def haemoglobin(name, value, issued="2024-03-01T07:00:00-05:00", **fields):
    quantity = {"value": value, "code": "g/dL", "unit": "grams per decilitre"}
    shared = {"status": "final", "code": concept("718-7"), "effectiveDateTime": "2024-03-01T06:30:00-05:00"}
    return resource("Observation", name, issued=issued, valueQuantity=quantity, **shared | fields)


PATIENT = {"resourceType": "Patient", "id": "p", "birthDate": "1960", "gender": "female"}
PERIOD = {"start": "2024-03-01T06:00:00-05:00", "end": "2024-03-09T12:00:00-05:00"}
STAY = resource("Encounter", "e", status="finished", period=PERIOD)
OPERATION = resource(
    "Procedure",
    "op",
    status="completed",
    code=concept("0DTF0ZZ", PCS),
    encounter={"reference": "https://example.org/fhir/Encounter/e/_history/2"},
    performedDateTime="2024-03-01T09:00:00-05:00",
)


def features(*resources, **options):
    records, _ = records_from_fhir([*resources, OPERATION, STAY, PATIENT], **options)
    return predictors(records, records.operations).row(0, named=True)


def test_a_bundle_is_linked_by_full_url_and_reads_as_ndjson_does(tmp_path):
    patient = {name: value for name, value in PATIENT.items() if name != "id"}
    entries = [
        {"resource": each | {"subject": {"reference": "urn:uuid:77"}}}
        for each in (haemoglobin("o", 11), STAY, OPERATION)
    ]
    bundle = {"resourceType": "Bundle", "entry": [*entries, {"fullUrl": "urn:uuid:77", "resource": patient}]}
    (tmp_path / "bundle.json").write_text(json.dumps(bundle, indent=2), encoding="utf-8-sig")
    found = extract(tmp_path / "bundle.json").cohort
    assert found.select("age", "procedure", "lab_haemoglobin_last").row(0) == (63, "icd10pcs:0DTF0ZZ", 11)


@pytest.mark.parametrize("order", [1, -1])
def test_corrections_and_errors_replace_what_they_correct(tmp_path, order):
    results = [haemoglobin("a", 5), haemoglobin("a", 12, status="corrected")]
    results += [haemoglobin("b", 6), haemoglobin("b", 6, status="entered-in-error")]
    results += [haemoglobin("c", 7, meta={"versionId": "9"}), haemoglobin("c", 13, meta={"versionId": "10"})]
    lines = map(json.dumps, [PATIENT, STAY, OPERATION, *results][::order])
    (tmp_path / "export.ndjson").write_text("\n".join(lines) + "\n\n")
    for found in (features(*results[::order]), extract(tmp_path).cohort.row(0, named=True)):
        assert (found["lab_haemoglobin_min"], found["lab_haemoglobin_count"]) == (12, 2)


def test_times_in_different_zones_need_the_hospitals():
    results = [haemoglobin("a", 12, "2024-03-01T13:00:00Z"), haemoglobin("b", 7, "2024-03-01T06:30:00-08:00")]
    with refused("records.mixed_zones"):
        features(*results)
    found = features(*results, time_zone="America/New_York")
    assert (found["lab_haemoglobin_min"], found["lab_haemoglobin_count"]) == (12, 1)


def test_conditions_are_known_from_when_they_were_recorded():
    def condition(name, code, **fields):
        codings = [
            *concept("1", "http://snomed.info/sct")["coding"],
            *concept(code, "http://hl7.org/fhir/sid/icd-10-cm")["coding"],
        ]
        return resource("Condition", name, code={"coding": codings}, onsetDateTime="2001", **fields)

    found = features(
        condition("a", "I50.9", recordedDate="2023"),
        condition("b", "C78.0", recordedDate="2024-03"),
        condition("c", "B20", recordedDate="2020-01-01", verificationStatus=concept("refuted")),
    )
    assert found["charlson_index"] == 1


def test_drugs_may_be_named_referenced_or_contained():
    def order(name, **fields):
        return resource(
            "MedicationRequest", name, authoredOn="2024-03-01T07:00:00-05:00", **{"status": "active"} | fields
        )

    found = features(
        order("a", medicationReference={"reference": "Medication/m"}),
        {"resourceType": "Medication", "id": "m", "code": concept("C07AB02", "http://www.whocc.no/atc")},
        order(
            "b",
            medicationReference={"reference": "#d"},
            contained=[{"id": "d", "code": {"text": "Aspirin 81 mg"}}],
        ),
        order("c", medicationCodeableConcept={"text": "warfarin"}, doNotPerform=True),
        order("d", medicationCodeableConcept={"text": "insulin"}, status="cancelled"),
    )
    taken = {name for name, flag in found.items() if name.startswith("drug_") and flag}
    assert taken == {"drug_beta_blocker", "drug_antiplatelet"}


def test_merged_patients_bookings_wards_and_deaths():
    duplicate = PATIENT | {"id": "q", "link": [{"type": "replaced-by", "other": {"reference": "Patient/p"}}]}
    ward = {"location": {"reference": "Location/u"}, "period": PERIOD}
    records, _ = records_from_fhir(
        [
            haemoglobin("a", 9, subject={"reference": "Patient/q"}),
            duplicate,
            PATIENT,
            STAY | {"location": [ward], "hospitalization": {"dischargeDisposition": concept("exp")}},
            {"resourceType": "Location", "id": "u", "type": [concept("ICU")]},
            OPERATION | {"basedOn": [{"reference": "ServiceRequest/s"}]},
            resource("ServiceRequest", "s", code=concept("0DTF4ZZ", PCS)),
        ]
    )
    assert records.patients["patient_id"].to_list() == records.labs["patient_id"].to_list() == ["p"]
    assert records.icu["ended"].item() == with_deaths(records)["died"].item() == datetime(2024, 3, 9, 12)
    assert predictors(records, records.operations)["procedure"].item() == "icd10pcs:0DTF4ZZ"


def test_malformed_resources_are_counted():
    broken = [
        haemoglobin("a", 9, code="718-7"),
        haemoglobin("b", 9, issued="yesterday"),
        7,
        {"resourceType": "Patient"},
    ]
    _, quality = records_from_fhir([PATIENT, *broken])
    assert quality.left_out == {
        ("labs", "not valid FHIR"): 1,
        ("labs", "reported is not a date"): 1,
        ("other", "not a FHIR resource"): 1,
        ("patients", "not valid FHIR"): 1,
    }


def test_a_line_that_is_not_json_is_named(tmp_path):
    (tmp_path / "export.ndjson").write_text(json.dumps(PATIENT) + '\n{"resourceType": "Obs')
    with refused("records.not_json", place="line 2"):
        extract(tmp_path)
