"""Records that come twice, under another of the patient's records, or with no patient of their own."""

import pytest

from periop.ehr.job import extract
from tests.ehr.extraction import sick_patient as sick


def row(tmp_path, records, **options):
    return extract(sick.written(tmp_path, records), **sick.OPTIONS | options).cohort.row(0, named=True)


def albumin(value, **elements):
    return sick.result("result-2", sick.coded(sick.LOINC, "1751-7"), value, "g/dL") | elements


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ({"status": "final"}, {"status": "preliminary"}),
        ({"issued": "2024-03-01T07:00:00"}, {"issued": "2024-03-01T06:00:00"}),
        (
            {"meta": {"lastUpdated": "2024-03-01T03:00:00-05:00"}},
            {"meta": {"lastUpdated": "2024-03-01T07:00:00Z"}},
        ),
    ],
)
def test_the_later_of_two_unnumbered_versions_stands(tmp_path, new, old):
    found = row(tmp_path, sick.us_core() | {"result-2": albumin(2.1, **new), "old": albumin(4.4, **old)})
    assert (found["lab_albumin_max"], found["lab_albumin_count"]) == (2.1, 1)


@pytest.mark.parametrize(("again", "last"), [(2.1, 2.1), (4.4, None)])
def test_versions_that_tie_must_agree(tmp_path, again, last):
    found = row(tmp_path, sick.us_core() | {"again": albumin(again)})
    assert found["lab_albumin_last"] == last
    assert ("lab_albumin" in (found["unknown_predictors"] or "")) == (last is None)


def linked(kind, other):
    return {"link": [{"type": kind, "other": {"reference": other}}]}


@pytest.mark.parametrize(
    ("ours", "theirs", "charlson"),
    [
        ({}, linked("refer", "Patient/1"), sick.CHARLSON),
        (linked("seealso", "Patient/2"), linked("seealso", "Patient/1"), sick.CHARLSON),
        (linked("refer", "Patient/2"), None, sick.CHARLSON),
        (linked("refer", "Patient/2"), {"birthDate": sick.BORN}, sick.CHARLSON),
        (linked("seealso", "RelatedPerson/2"), {}, sick.CHARLSON - 1),
        (linked("seealso", "https://example.org/Patient/2"), {"birthDate": "1990-01-01"}, sick.CHARLSON - 1),
    ],
)
def test_records_that_are_linked_are_one_persons(tmp_path, ours, theirs, charlson):
    records = sick.us_core()
    records["1"] |= ours
    records["I50.9"]["subject"] = {"reference": "Patient/2"}
    if theirs is not None:
        records["2"] = {"resourceType": "Patient", "id": "2"} | theirs
    found = row(tmp_path, records)
    assert (found["patient_id"], found["age"], found["charlson_index"]) == ("1", 77, charlson)


def test_a_register_may_name_either_record(tmp_path):
    records = sick.us_core() | {"2": {"resourceType": "Patient", "id": "2"} | linked("refer", "Patient/1")}
    del records["1"]["deceasedDateTime"]
    (tmp_path / "register.csv").write_text(f"patient_id,died\n2,{sick.DIED}\n")
    assert row(tmp_path, records, deaths=tmp_path / "register.csv")["death_1m"] == 1


@pytest.mark.parametrize(("key", "is_read"), [("", True), ("#REF!", True), ("77", False)])
def test_a_row_that_names_a_stay_reaches_its_patient(tmp_path, key, is_read):
    records = sick.own()
    for table, place in (("diagnoses", 0), ("labs", 2)):
        records[table] = [each | {"stay_id": ""} for each in records[table]]
        records[table][place] |= {"patient_id": key, "stay_id": "2"}
    records["stays"].append(
        records["stays"][0] | {"stay_id": "2", "admitted": "2023-04-28T10:00:00", "discharged": sick.RECORDED}
    )
    found = row(tmp_path, records)
    assert (found["charlson_index"], found["lab_albumin_last"]) == (
        (sick.CHARLSON, 2.1) if is_read else (None, None)
    )
    assert ("lab_albumin" in (found["unknown_predictors"] or "")) != is_read


@pytest.mark.parametrize("keys", [["1", *[""] * 5], [*"234567"]])
def test_a_table_that_is_mostly_nobodys_is_unknown(tmp_path, keys):
    records = sick.own()
    for each, key in zip(records["diagnoses"], keys, strict=True):
        each["patient_id"] = key
    assert row(tmp_path, records)["charlson_index"] is None
