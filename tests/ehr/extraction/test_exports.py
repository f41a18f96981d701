"""Downloads and tables as they reach a hospital's analyst."""

import zipfile

import pytest

from periop.ehr.job import extract
from tests.checks import refused
from tests.ehr.extraction import sick_patient as sick
from tests.ehr.terminology.downloads import member, write_athena, write_map

MAP = "der2_iisssccRefset_ExtendedMapSnapshot_US1000124_20250301.txt"


def row(tmp_path, records, **options):
    return extract(sick.written(tmp_path, records), **sick.OPTIONS | options).cohort.row(0, named=True)


def his_map(tmp_path):
    return write_map(tmp_path / MAP, [member(concept, code) for code, concept in sick.DISEASES.items()])


def test_a_release_need_not_be_unzipped(tmp_path):
    with zipfile.ZipFile(release := tmp_path / "release.zip", "w") as packed:
        packed.write(his_map(tmp_path), f"Snapshot/Refset/Map/{MAP}")
        packed.writestr(f"Delta/{MAP.replace('Snapshot', 'Delta')}", "")
    assert row(tmp_path, sick.uk_core(), snomed_maps=[release])["charlson_index"] == sick.CHARLSON


def test_a_download_that_is_cut_short_is_refused(tmp_path):
    text = (path := his_map(tmp_path)).read_bytes()
    path.write_bytes(text[: text.index(b"E11.22") + 3])
    with refused("download.cut_short"):
        row(tmp_path, sick.uk_core(), snomed_maps=[path])


@pytest.mark.parametrize(
    ("code", "saved"), [("00302", "302"), ("302.10", "302.1"), ("1234567890123456", "1234567890123450")]
)
def test_a_code_that_a_spreadsheet_changed_is_not_among_all_the_others(tmp_path, code, saved):
    records, tables = sick.epic()
    records["result-2"]["code"] = sick.coded(sick.EPIC, code)
    tables["local_tests"][2]["code"] = saved
    tables["local_tests"].append({"system": sick.EPIC, "code": "*", "meaning": "irrelevant"})
    found = row(tmp_path, records, tables=sick.written(tmp_path, tables))
    assert found["lab_albumin_count"] is None


@pytest.mark.parametrize(
    ("form", "table", "patient", "stay"),
    [
        (sick.mimic, "labevents", "subject_id", "hadm_id"),
        (sick.omop, "measurement", "person_id", "visit_occurrence_id"),
    ],
)
def test_a_result_with_only_a_stay_reaches_its_patient(tmp_path, form, table, patient, stay):
    records = form()
    records[table] = [each | {stay: "1"} for each in records[table]]
    records[table][2][patient] = ""
    assert row(tmp_path, records)["lab_albumin_last"] == 2.1


@pytest.mark.parametrize(("comment", "count"), [("LESS THAN 1.0.  VERIFIED.", None), ("SPECIMEN CLOTTED", 0)])
def test_a_result_past_the_range_in_mimics_comments_is_unknown(tmp_path, comment, count):
    records = sick.mimic()
    records["labevents"] = [each | {"comments": ""} for each in records["labevents"]]
    records["labevents"][2] |= {"valuenum": "", "comments": comment}
    assert row(tmp_path, records)["lab_albumin_count"] == count


def test_mimics_flag_alone_tells_of_a_death(tmp_path):
    records = sick.mimic()
    records["patients"][0]["dod"] = ""
    for each, flag in zip(records["admissions"], "10", strict=True):
        each["hospital_expire_flag"] = flag
    assert row(tmp_path, records)["death_1m"] == 1


def test_a_vocabularys_ids_may_be_saved_with_a_point(tmp_path):
    concepts = [
        (number, "a", "Condition", "SNOMED", "S", code) for number, code in enumerate(sick.DISEASES.values())
    ]
    folder = write_athena(tmp_path / "athena", concepts, [(316139, 0), ("432851.0", 2)])
    assert row(tmp_path, sick.uk_core(), vocabulary=folder)["charlson_index"] == 1 + 6
