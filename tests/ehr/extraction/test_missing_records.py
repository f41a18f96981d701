"""Exports that have lost records, and odd shapes that have not."""

import json

import pytest
from checks import codes, refused
from ehr.extraction.test_fhir import OPERATION, PATIENT, STAY, concept, haemoglobin, resource

from periop.ehr.job import extract
from periop.ehr.sources.coded import NO_CODE, NO_MEDICATION
from periop.ehr.sources.fhir.resources import records_from_fhir

ICD = "http://hl7.org/fhir/sid/icd-10-cm"


@pytest.fixture
def exported(tmp_path):
    def cohort(*resources):
        (tmp_path / "export.ndjson").write_text(
            "\n".join(map(json.dumps, [PATIENT, STAY, OPERATION, *resources]))
        )
        return extract(tmp_path).cohort.row(0, named=True)

    return cohort


def test_a_manifest_tells_of_a_file_that_is_cut_at_the_end_of_a_line(exported, tmp_path):
    output = [{"type": "Observation", "url": name, "count": 1} for name in "ab"]
    (tmp_path / "manifest.json").write_text(json.dumps({"transactionTime": "2024", "output": output}))
    assert exported(haemoglobin("a", 9), haemoglobin("b", 8))["lab_haemoglobin_count"] == 2
    with refused("records.fewer_than_promised", promised=2, found=1):
        exported(haemoglobin("a", 9))


def test_a_medication_that_the_files_lack_is_named_as_the_cause(exported, tmp_path, left_out):
    def order(name, **reference):
        return resource(
            "MedicationRequest", name, authoredOn=STAY["period"]["start"], medicationReference=reference
        )

    lost = {"reference": "Medication/lost"}
    found = exported(order("a", **lost), order("b"), order("c", **lost, display="Morphine"))
    assert (found["drug_opioid"], found["drug_beta_blocker"]) == (1, None)
    assert left_out(extract(tmp_path), "medications") == {NO_MEDICATION: 1, NO_CODE: 1}


def test_a_diagnosis_that_a_stay_lists_and_the_files_lack_is_unknown(exported):
    listed = [{"condition": {"reference": f"Condition/{name}"}} for name in ("I10", "I50")]
    earlier = STAY | {"id": "d", "period": {"start": "2023-01-01", "end": "2023-01-05"}, "diagnosis": listed}
    one, other = (resource("Condition", code, code=concept(code, ICD)) for code in ("I10", "I50"))
    assert exported(earlier, one, other)["charlson_index"] == 1
    found = exported(earlier, one)
    assert (found["charlson_heart_failure"], found["charlson_index"]) == (None, None)


@pytest.mark.parametrize(("name", "last"), [("Hemoglobin", None), ("Ferritin", 9)])
def test_a_result_that_a_report_lists_and_the_files_lack_is_unknown(exported, name, last):
    results = [{"reference": "Observation/a"}, {"reference": "Observation/lost", "display": name}]
    times = dict.fromkeys(("effectiveDateTime", "issued"), "2024-03-01T08:00:00-05:00")
    report = resource("DiagnosticReport", "r", result=results, **times)
    assert exported(haemoglobin("a", 9), report)["lab_haemoglobin_last"] == last


@pytest.mark.parametrize(
    ("change", "last"),
    [
        ({}, 9),
        ({"effectiveDateTime": "2024-03-01T07:00:00.000-05:00"}, 9),
        ({"effectiveDateTime": "2024-03-01T06:00:00-05:00"}, None),
        ({"status": "entered-in-error"}, None),
    ],
)
def test_a_report_that_links_no_result_is_answered_by_one_of_the_same_instant(exported, change, last):
    times = dict.fromkeys(("effectiveDateTime", "issued"), "2024-03-01T07:00:00-05:00")
    report = resource("DiagnosticReport", "r", code=concept("718-7", "http://loinc.org"), **times)
    earlier = haemoglobin("b", 12) | dict.fromkeys(times, "2024-03-01T05:00:00-05:00")
    assert exported(report, earlier, haemoglobin("a", 9) | times | change)["lab_haemoglobin_last"] == last


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"valueString": "Haemolysed"}, "no number"),
        ({"valueRange": {"low": {"value": 7, "unit": "g/dL"}}}, "no number"),
        ({"valueString": "<7"}, "haemoglobin with no unit"),
    ],
)
def test_a_result_with_no_number_is_not_blamed_on_its_unit(value, cause):
    records, _ = records_from_fhir([PATIENT, haemoglobin("a", 9) | {"valueQuantity": None} | value])
    assert records.unread["cause"].to_list() == [cause]


def test_nulls_numbers_and_single_items_are_read(exported):
    odd = haemoglobin(7, 9, encounter=None, meta={"versionId": 1}, category=concept("laboratory"))
    odd["code"] = {"coding": {"system": "http://loinc.org", "code": "718-7", "display": None}}
    assert exported(odd, {"resourceType": "Claim", "code": 3})["lab_haemoglobin_last"] == 9


@pytest.mark.parametrize("when", [{"performedDateTime": "1998"}, {"performedString": "in about 2011"}])
def test_an_operation_of_long_ago_with_only_a_year_casts_no_doubt(exported, when):
    past = resource("Procedure", "past", code=concept("44950", "http://www.ama-assn.org/go/cpt"))
    assert exported(past | when)["procedure"] == "icd10pcs:0DTF0ZZ"
    with refused("records.no_cohort"):
        exported(past | {"performedDateTime": "2024"})


def test_a_row_with_no_patient_casts_doubt_on_those_beside_it(source):
    result = extract(
        source(diagnoses="patient_id,system,code,recorded\n1,icd10,I10,2020-01-01\n,icd10,I50,2020-01-01\n")
    )
    assert result.cohort["charlson_heart_failure"].item() is None
    assert "records.rows_left_out" in codes(result.warnings)


@pytest.mark.parametrize(
    ("written", "due", "given"),
    [
        ("2024-02-20T10:00:00-05:00", "2024-03-01T07:00:00-05:00", 1),
        ("2024-03-01T07:00:00-05:00", "2024-03-01T15:00:00-05:00", 0),
        ("2024-03-01T07:00:00-05:00", "2024-03-01", 1),
        ("2024-03-01T15:00:00-05:00", "2024-03-01T07:00:00-05:00", 0),
    ],
)
def test_an_order_starts_when_it_is_due_and_never_before_it_was_written(exported, written, due, given):
    order = resource(
        "MedicationRequest", "m", authoredOn=written, medicationCodeableConcept={"text": "morphine"}
    )
    dosage = [{"timing": {"repeat": {"boundsPeriod": {"start": due}}}}]
    assert exported(order | {"dosageInstruction": dosage})["drug_opioid"] == given


@pytest.mark.parametrize(
    "status", [{"status": "Entered-In-Error"}, {"verificationStatus": {"text": "Refuted"}}]
)
def test_a_status_counts_however_it_is_written(exported, status):
    one, other = (
        resource("Condition", code, code=concept(code, ICD), recordedDate="2020") for code in ("I10", "I50")
    )
    assert exported(one, other | status)["charlson_heart_failure"] == 0


def test_a_resource_type_in_another_case_is_read(exported):
    assert exported(haemoglobin("a", 9) | {"resourceType": "OBSERVATION "})["lab_haemoglobin_last"] == 9


@pytest.mark.parametrize(("name", "given"), [("Héparine, warfarín", 1), ("Варфарин", None)])
def test_a_drug_with_accents_is_read_and_one_in_another_script_is_unknown(exported, name, given):
    orders = [
        resource(
            "MedicationRequest",
            text,
            authoredOn="2024-03-01T07:00:00-05:00",
            medicationCodeableConcept={"text": text},
        )
        for text in (name, "senna")
    ]
    assert exported(*orders)["drug_anticoagulant"] == given
