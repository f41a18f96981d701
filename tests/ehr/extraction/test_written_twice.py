"""One thing written as two records, and records that only look like what matters."""

import pytest

from periop.ehr.job import extract
from tests.ehr.extraction import sick_patient as sick
from tests.ehr.extraction.sick_patient import LOINC, coded, resource

LAST = "lab_haemoglobin_last"


@pytest.fixture
def row_of(tmp_path):
    return lambda records: extract(sick.written(tmp_path, records), min_stay=0, **sick.OPTIONS).cohort.row(
        0, named=True
    )


@pytest.mark.parametrize(("handover", "icu"), [("2024-03-02T10:00:00", 1), ("2024-03-02", None)])
def test_abutting_stays_are_one_admission(row_of, handover, icu):
    tables = sick.own()
    (stay,) = tables["stays"]
    tables["stays"] = [stay | {"discharged": handover}, stay | {"stay_id": "2", "admitted": handover}]
    assert row_of(tables)["icu_over_48h"] == icu


def test_a_bill_a_past_operation_and_a_service_change_nothing(row_of):
    found = sick.us_core()
    found["operation"]["encounter"] = {"reference": "Encounter/stay"}
    extra = {
        "bill": found["operation"] | {"id": "bill", "performedDateTime": "2024-03-01"},
        "past": resource("Procedure", "past", code=coded("cpt", "44950")),
        "hours": resource("Procedure", "hours", code=coded("HCPCS", "G0378"), performedDateTime=sick.GIVEN),
    }
    assert row_of(found | extra) == row_of(found)


@pytest.mark.parametrize("specimen", [{"display": "Drain fluid"}, {"reference": "Specimen/s"}])
def test_another_specimen_is_not_blood(row_of, specimen):
    found = sick.us_core()
    found["s"] = resource("Specimen", "s", type=coded(sick.SNOMED, "122575003"))
    found["x"] = sick.result("x", coded(LOINC, "2160-0"), 9, "mg/dL") | {"specimen": specimen}
    assert row_of(found)["lab_creatinine_max"] == 3.1


def test_the_unit_chooses_between_two_codes(row_of):
    found = sick.us_core()
    found["result-1"]["code"]["coding"].insert(0, {"system": LOINC, "code": "20570-8"})
    assert row_of(found)[LAST] == 7.9


def test_untimed_wards_leave_intensive_care_unknown(row_of):
    found = sick.us_core()
    found["stay"]["location"] = [
        {"location": {"reference": "Location/ward"}},
        {"location": {"display": "Ward 5"}},
    ]
    assert row_of(found)["icu_over_48h"] is None


def test_a_diagnosis_that_was_ruled_out_does_not_count(row_of):
    tables = sick.omop()
    for code, each in zip(sick.DISEASES, tables["condition_occurrence"], strict=True):
        each["condition_status_source_value"] = "Ruled out" if code == "C78.7" else "Final"
    assert row_of(tables)["charlson_index"] == sick.CHARLSON - 6


@pytest.mark.parametrize(("status", "index"), [("32899", None), ("32910", sick.CHARLSON)])
def test_a_preliminary_diagnosis_is_in_doubt_and_a_referrals_is_not(row_of, status, index):
    tables = sick.omop()
    for code, each in zip(sick.DISEASES, tables["condition_occurrence"], strict=True):
        each["condition_status_concept_id"] = status if code == "C78.7" else "32902"
    assert row_of(tables)["charlson_index"] == index


@pytest.mark.parametrize(
    ("old", "new"), [("preliminary", "corrected"), ("preliminary", "final"), ("final", "amended")]
)
def test_a_result_sent_again_replaces_the_first(row_of, old, new):
    found = sick.us_core()
    found["result-1"] |= {"status": new, "identifier": [{"value": "1"}]}
    first = found["result-1"] | {"id": "x", "status": old, "valueQuantity": {"value": 9.9, "code": "g/dL"}}
    row = row_of({"x": first} | found)
    assert (row[LAST], row["lab_haemoglobin_count"]) == (7.9, 1)


def test_expired_in_a_facility_is_a_death(row_of):
    tables = sick.own()
    del tables["patients"][0]["died"]
    tables["stays"][0]["discharge"] = "Expired in Medical Facility"
    assert row_of(tables)["days_to_death"] == 19
