"""Records as real systems send them: each is read, makes something unknown, or stops the run."""

from datetime import datetime

import pytest
from checks import codes, refused
from ehr.extraction import sick_patient as patient
from ehr.extraction.sick_patient import (
    CHARLSON,
    EPIC,
    ICD,
    OPTIONS,
    ROLE,
    SNOMED,
    UK,
    coded,
    resource,
    written,
)

from periop.ehr.features.predictors import predictors
from periop.ehr.features.unused import unused_records
from periop.ehr.job import extract
from periop.ehr.records import SourceCoverage
from periop.ehr.sources.fhir.resources import records_from_fhir


@pytest.fixture
def run(tmp_path):
    return lambda records, **options: extract(written(tmp_path, records), **OPTIONS | options)


@pytest.fixture
def found(run):
    return lambda records, **options: run(records, **options).cohort.row(0, named=True)


def test_diseases_in_snomed_without_a_map_are_unknown_and_counted(run):
    records = patient.uk_core() | {"I10": patient.us_core()["I10"]}
    result = run(records)
    row = result.cohort.row(0, named=True)
    assert (row["charlson_index"], row["charlson_heart_failure"], row["lab_creatinine_last"]) == (
        None,
        None,
        3.1,
    )
    assert result.unknown_predictors["charlson_*"] == 1
    assert {each.table: each.understood for each in result.tables}["diagnoses"] == pytest.approx(1 / 6)
    assert "records.predictors_unknown" in codes(result.warnings)
    unused = unused_records(records_from_fhir(records.values())[0], "1")
    assert {each.code for each in unused} == set(patient.DISEASES.values()) - {patient.DISEASES["I10"]}


def test_an_unread_record_casts_doubt_only_on_its_kind_and_time(found):
    def with_local(kind, **elements):
        return found(patient.us_core() | {"x": resource(kind, "x", code=coded(EPIC, "9"), **elements)})

    early = with_local("Condition", recordedDate="2020-01-01")
    assert (early["charlson_heart_failure"], early["charlson_dementia"], early["drug_insulin"]) == (
        1,
        None,
        0,
    )
    assert with_local("Condition", recordedDate="2024-06-01")["charlson_index"] == CHARLSON
    test = with_local("Observation", effectiveDateTime=patient.TAKEN, valueQuantity={"value": 1})
    assert (test["lab_albumin_last"], test["lab_sodium_count"], test["charlson_index"]) == (
        2.1,
        None,
        CHARLSON,
    )
    old = with_local("Observation", effectiveDateTime="2020-01-01", valueQuantity={"value": 1})
    assert (old["lab_sodium_count"], old["unknown_predictors"]) == (0, None)


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        *((text, "mg/dL", 1.8) for text in ("1.8 H", "1.8 (HH)", "1.8*", "H 1.8", "1.8 mg/dL")),
        ("159.12", "micromol/L", 1.8),
        *((text, "mg/dL", None) for text in ("1.8 umol/L", "see note", "180")),
        ("1.8", "furlongs", None),
    ],
)
def test_a_result_is_read_or_unknown_and_never_unmeasured(found, value, unit, expected):
    records = patient.own()
    records["labs"][0] |= {"value": value, "unit": unit}
    row = found(records)
    assert (row["lab_creatinine_last"], row["lab_creatinine_count"]) == (expected, expected and 1)
    assert ("lab_creatinine_*" in (row["unknown_predictors"] or "")) == (expected is None)


def test_a_test_that_the_feed_has_never_carried_is_unknown():
    coverage = SourceCoverage.of_names(SourceCoverage(tests=frozenset({"sodium"})).names())
    records, _ = records_from_fhir(patient.us_core().values(), coverage=coverage)
    row = predictors(records, records.operations).row(0, named=True)
    assert (row["lab_sodium_count"], row["lab_crp_count"], row["lab_albumin_last"]) == (0, None, 2.1)


def test_every_coding_and_a_bare_onset_are_used(found):
    records = {name: each for name, each in patient.us_core().items() if name not in patient.DISEASES}
    codings = [{"system": SNOMED, "code": "1"}, *({"system": ICD, "code": code} for code in patient.DISEASES)]
    records["all"] = resource("Condition", "all", code={"coding": codings}, onsetDateTime="2021-02-01")
    assert found(records)["charlson_index"] == CHARLSON


def test_midnight_in_utc_is_an_instant():
    records = patient.us_core()
    records["operation"]["performedDateTime"] = "2024-03-02T00:00:00Z"
    read, _ = records_from_fhir(records.values(), time_zone="America/Los_Angeles")
    assert read.operations["started"].item() == datetime(2024, 3, 1, 16)


def test_a_local_class_is_not_inpatient(found):
    records = patient.us_core()
    call = {"class": {"system": EPIC, "code": "13"}, "period": {"start": patient.GIVEN, "end": patient.LATER}}
    assert found(records | {"call": resource("Encounter", "call", **call)})["stay_id"] == "stay"
    records["stay"]["class"] = call["class"]
    for link in ({}, {"encounter": {"reference": "Encounter/stay"}}):
        records["operation"] |= link
        with refused("records.no_cohort", reasons={"not known to be an inpatient": 1}):
            found(records)


@pytest.mark.parametrize(
    ("system", "code", "expected"),
    [
        ("https://www.nubc.org/CodeSystem/PatDischargeStatus", "20", 1),
        ("https://www.nubc.org/CodeSystem/PatDischargeStatus", "01", 0),
        (f"{UK}/CodeSystem/UKCore-DischargeDestinationEngland", "79", 1),
        (EPIC, "20", None),
    ],
)
def test_a_discharge_code_may_be_the_only_word_of_a_death(found, system, code, expected):
    records = patient.us_core()
    del records["1"]["deceasedDateTime"]
    records["stay"]["hospitalization"] = {"dischargeDisposition": coded(system, code)}
    assert found(records)["death_1m"] == expected


@pytest.mark.parametrize(("died", "expected"), [("unknown", None), ("NK", None), ("?", None), ("NULL", 0)])
def test_only_an_empty_date_of_death_is_survival(found, died, expected):
    records = patient.own()
    records["patients"][0]["died"] = died
    assert found(records)["death_1m"] == expected


@pytest.mark.parametrize("concept", [4305366, 4149943, 763903, 40481392])
def test_omops_intensive_care_units(found, concept):
    assert found(patient.omop(ward=concept))["icu_over_48h"] == 1


def test_a_coronary_care_unit_is_intensive_care(found):
    records = patient.us_core()
    records["ward"]["type"] = [coded(ROLE, "CCU")]
    assert found(records)["icu_over_48h"] == 1


def test_a_drug_with_only_a_date_on_the_day_is_unknown(found):
    records = patient.own()
    records["medications"].append({"patient_id": "1", "drug": "insulin", "started": "2024-03-01"})
    row = found(records)
    assert (row["drug_insulin"], row["drug_opioid"], row["drug_statin"]) == (None, 1, 0)
    assert row["unknown_predictors"] == "drug_*"


def outcome(code, issue):
    issues = [{"severity": "warning", "code": issue, "details": coded(EPIC, code)}]
    return {"resource": {"resourceType": "OperationOutcome", "issue": issues}, "search": {"mode": "outcome"}}


@pytest.mark.parametrize(
    ("links", "outcomes", "expected"),
    [
        ({"next": "https://ehr.example/Condition?page=2"}, [], None),
        ({"next": "https://ehr.example/Condition?page=last"}, [], CHARLSON),
        ({}, [outcome("59204", "suppressed")], None),
        ({}, [outcome("4101", "processing"), outcome("4119", "processing")], CHARLSON),
    ],
)
def test_a_search_may_be_incomplete(found, links, outcomes, expected):
    def page(entries, **links):
        link = [{"relation": name, "url": url} for name, url in links.items()]
        return {"resourceType": "Bundle", "type": "searchset", "link": link, "entry": entries}

    records = patient.us_core()
    entries = [{"resource": records.pop(code)} for code in patient.DISEASES]
    records["first"] = page([*entries[1:], *outcomes], **links)
    records["last"] = page(entries[:1], self="https://ehr.example/Condition?page=last")
    row = found(records)
    assert (row["charlson_index"], row["charlson_renal"], row["lab_sodium_count"]) == (expected, 1, 0)


@pytest.mark.parametrize(
    "subject",
    [
        {"identifier": {"system": "https://fhir.nhs.uk/Id/nhs-number", "value": "9434765919"}},
        {"reference": "Patient?identifier=https://fhir.nhs.uk/Id/nhs-number|9434765919"},
    ],
)
def test_a_subject_may_be_named_by_identifier(found, subject):
    records = {name: each | {"subject": subject} for name, each in patient.us_core().items()}
    records["1"]["identifier"] = [{"system": "https://fhir.nhs.uk/Id/nhs-number", "value": "9434765919"}]
    assert found(records) == found(patient.us_core())


def hospital(size=30):
    return {
        table: [row | {"patient_id": f"{number:04}"} for number in range(1, size + 1) for row in rows]
        for table, rows in patient.own().items()
    }


def test_common_local_discharge_codes_do_not_leave_only_the_dead(run):
    records = hospital(10)
    for person, stay in zip(records["patients"][1:], records["stays"][1:], strict=True):
        person["died"], stay["discharge"] = "", "7"
    records["stays"][0]["discharge"] = "8"
    assert run(records).cohort["death_1m"].to_list() == [1] + [0] * 9


def test_identifiers_that_lost_their_zeros_are_refused_or_unknown(run):
    records = hospital()
    for row in records["icu"][:20]:
        row["patient_id"] = row["patient_id"].lstrip("0")
    with refused("records.broken_keys", table="icu", unmatched=20, rows=30):
        run(records)
    assert run(records, allow_unmatched=True).cohort["icu_over_48h"].to_list() == [None] * 20 + [1] * 10


def test_a_table_that_matches_almost_nobody_is_unknown(run):
    records = hospital()
    for row in records["icu"][1:]:
        row["patient_id"] = f"other-{row['patient_id']}"
    result = run(records)
    assert result.cohort["icu_over_48h"].to_list() == [1] + [None] * 29
    assert "records.table_in_doubt" in codes(result.warnings)


@pytest.mark.parametrize("stamp", [patient.DISCHARGED, f"{patient.DISCHARGED[:10]}T23:59:59"])
def test_operations_dated_at_discharge_are_refused(run, stamp):
    records = hospital(6)
    for row in records["operations"]:
        row["started"] = stamp
    with refused("records.dated_at_discharge", on_last_day=6, stays=6):
        run(records)
    assert run(records, trust_operation_dates=True).n == 6


def test_icd9_codes_that_lost_their_zeros_are_refused(run):
    records = patient.own()
    records["diagnoses"] = [
        records["diagnoses"][0] | {"system": "icd9cm", "code": f"{400 + number}.1"} for number in range(60)
    ]
    with refused("records.lost_zeros"):
        run(records)
    assert run(records, trust_codes=True).n == 1


def test_synthea_patients_give_their_operations_or_a_reason(public_data):
    result = extract(public_data / "synthea-surgery", min_stay=0)
    assert result.patients >= 15
    assert result.stays == result.n + sum(each.n for each in result.exclusions) == 724
    assert result.unknown_predictors["charlson_*"] == result.n
