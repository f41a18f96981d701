"""Shapes in which record systems send what matters, each of which could pass for "no"."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from periop.ehr.features.predictors import predictors
from periop.ehr.features.selection import index_operations, with_deaths
from periop.ehr.job import extract
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources.fhir.resources import records_from_fhir
from periop.ehr.terminology.code_shapes import codes_in
from periop.ehr.terminology.codings import Coding
from periop.ehr.terminology.local_codes import key_of
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.responses import read_numbers
from periop.vocabulary.unknowns import with_unknowns
from tests.checks import refused

ICD, LOINC = "http://hl7.org/fhir/sid/icd-10-cm", "http://loinc.org"
PATIENT = {"resourceType": "Patient", "id": "p", "birthDate": "1947-02-11", "gender": "male"}
PERIOD = {"start": "2024-03-10T06:00:00", "end": "2024-03-20T12:00:00"}


def coded(system, code, display=""):
    return {"coding": [{"system": system, "code": code, "display": display}]}


def about(kind, name, **fields):
    return {"resourceType": kind, "id": name, "subject": {"reference": "Patient/p"}} | fields


def stay(**fields):
    return about("Encounter", "e", period=PERIOD, **{"class": {"code": "IMP"}}) | fields


def albumin(value=2.1, **fields):
    usual = {"code": coded(LOINC, "1751-7"), "effectiveDateTime": "2024-03-10T08:00:00"}
    return about("Observation", f"o{value}", valueQuantity={"value": value, "unit": "g/dL"}, **usual) | fields


def diagnosis(code, **fields):
    return about("Condition", code, code=coded(ICD, code), recordedDate="2023-01-01") | fields


def read(*resources):
    return records_from_fhir([PATIENT, *resources])[0]


def before_operation(*resources):
    planned = {"patient_id": "p", "started": datetime(2024, 3, 10, 14), "system": "cpt", "code": "44160"}
    return predictors(read(*resources), pl.DataFrame([planned])).row(0, named=True)


@pytest.mark.parametrize(
    ("text", "system", "codes"),
    [
        ("I10, I50.9", "icd10", ["I10", "I50.9"]),
        ("I10 hypertension; I50.9 heart failure", "icd10cm", ["I10", "I50.9"]),
        ("E53.8 lack of B12", "icd10", ["E53.8"]),
        ("I11.9+I50.9*", "icd10", ["I11.9", "I50.9*"]),
        ("428,0", "icd9cm", ["428,0"]),
        ("401.9,428.0", "icd9cm", ["401.9", "428.0"]),
        ("44160-22", "cpt", ["44160"]),
        ("H07.1 Z94.2", "opcs4", ["H07.1", "Z94.2"]),
        ("IMO0002", "icd10cm", []),
        ("428.0", "icd10cm", []),
        ("I50.9", "icd9cm", []),
        ("SUR123", "cpt", []),
    ],
)
def test_a_cell_holds_only_codes_of_its_systems_shape(text, system, codes):
    assert codes_in(text, system) == codes


def test_a_vendors_placeholder_is_unread_and_the_index_has_bounds():
    row = before_operation(diagnosis("C78.7"), diagnosis("IMO0002"))
    assert (row["charlson_metastatic_cancer"], row["charlson_heart_failure"]) == (1, None)
    # The weights add to 33, less the milder forms of liver disease (1), diabetes (1) and cancer (2).
    assert "charlson_index=6-29" in row["unknown_predictors"].split()


@pytest.mark.parametrize(
    "resources",
    [
        [about("DiagnosticReport", "r", status="final", contained=[albumin()])],
        [about("Observation", "panel", code=coded(LOINC, "24323-8"), contained=[albumin()])],
        [stay(), albumin(subject={"display": "Mr X"}, encounter={"reference": "Encounter/e"})],
        [albumin(effectiveDateTime="2024-03-10", issued="2024-03-10T09:00:00")],
    ],
)
def test_a_result_is_found_wherever_it_is_put(resources):
    assert before_operation(*resources)["lab_albumin_last"] == 2.1


def test_a_withdrawn_report_takes_its_results_with_it():
    report = about("DiagnosticReport", "r", status="entered-in-error", contained=[albumin()])
    assert before_operation(report)["lab_albumin_count"] == 0


@pytest.mark.parametrize(
    "lost",
    [
        albumin(subject={"reference": "Patient/nobody"}, encounter={"reference": "Encounter/e"}),
        albumin(code={"text": "#REF!"}),
        *(
            {key: value for key, value in albumin(**why).items() if key != "valueQuantity"}
            for why in ({"dataAbsentReason": {"text": "Haemolysed"}}, {"note": [{"text": "2.1"}]})
        ),
    ],
)
def test_a_later_result_that_is_lost_unsettles_an_earlier_one(lost):
    row = before_operation(stay(), albumin(4, effectiveDateTime="2024-01-01"), lost)
    assert row["lab_albumin_last"] is None
    assert "lab_albumin_*" in row["unknown_predictors"]


def test_a_death_on_a_record_that_was_merged_counts():
    link = [{"type": "replaced-by", "other": {"reference": "Patient/p"}}]
    old = PATIENT | {"id": "old", "link": link, "deceasedDateTime": "2024-03-25"}
    assert with_deaths(read(old))["died"].to_list() == [datetime(2024, 3, 25)]


@pytest.mark.parametrize(
    ("fields", "certain", "doubtful"),
    [
        ({"type": [coded("urn:local", "77", "MICU")]}, 0, 1),
        ({"location": [{"location": {"display": "Surgical ICU"}}]}, 0, 1),
        ({"location": [{"location": {"reference": "Location/gone"}, "period": PERIOD}]}, 0, 1),
        ({"location": [{"location": {"reference": "Location/hospital"}}]}, 0, 0),
        ({"location": [{"location": {"display": "Ward 9"}, "period": PERIOD}]}, 0, 0),
        (
            {
                "contained": [{"resourceType": "Location", "id": "w", "type": [coded("", "ICU")]}],
                "location": [{"location": {"reference": "#w"}}],
            },
            1,
            0,
        ),
    ],
)
def test_a_ward_that_may_be_intensive_care_casts_doubt(fields, certain, doubtful):
    records = read(stay(**fields))
    assert (records.icu.height, records.unread_of("icu").height) == (certain, doubtful)


@pytest.mark.parametrize("encounter", ["theatre", "as-inpatient", "never-sent"])
def test_an_operation_in_an_encounter_of_its_own_belongs_to_the_stay(encounter):
    def operation(code, day, within):
        done = {
            "performedDateTime": f"2024-03-{day}T14:00:00",
            "encounter": {"reference": f"Encounter/{within}"},
        }
        return about("Procedure", code, code=coded("cpt", code), **done)

    theatre = stay(id="theatre", **{"class": {"code": "AMB"}})
    brief = stay(id="as-inpatient", period={"start": "2024-03-10T13:00:00", "end": "2024-03-10T17:00:00"})
    records = read(stay(), theatre, brief, operation("44160", 10, encounter), operation("49002", 13, "e"))
    assert index_operations(records, ExtractionSettings()).operations["stay_id", "code"].rows() == [
        ("e", "44160")
    ]


@pytest.mark.parametrize(
    ("ingredient", "opioid"),
    [
        ({"itemCodeableConcept": {"text": "morphine"}}, 1),
        ({"itemReference": {"reference": "Medication/morphine"}}, 1),
        ({"itemReference": {"reference": "Medication/never-sent"}}, None),
    ],
)
def test_a_mixture_is_read_by_its_ingredients(ingredient, opioid):
    morphine = {"resourceType": "Medication", "id": "morphine", "code": {"text": "Morphine"}}
    mixture = morphine | {"id": "pca", "code": {"text": "PCA syringe"}, "ingredient": [ingredient]}
    order = {"medicationReference": {"reference": "Medication/pca"}, "authoredOn": "2024-03-10T07:00:00"}
    row = before_operation(stay(), morphine, mixture, about("MedicationRequest", "m", **order))
    assert row["drug_opioid"] == opioid


def test_a_search_that_is_labelled_as_redacted_is_incomplete():
    search = {"resourceType": "Bundle", "type": "searchset", "meta": {"security": [{"code": "REDACTED"}]}}
    assert (
        before_operation(search | {"entry": [{"resource": diagnosis("I10")}]})["charlson_heart_failure"]
        is None
    )


def hospital(folder, died=("", ""), **more):
    tables = {
        "patients": f"patient_id,born,died\n1,1950-01-01,{died[0]}\n2,1950-01-01,{died[1]}",
        "stays": "patient_id,stay_id,admitted,discharged\n1,1,2024-03-10,2024-03-20\n2,2,2024-03-10,2024-03-20",
        "operations": "patient_id,started,code\n1,2024-03-11,a\n2,2024-03-11,a",
    }
    for name, text in (tables | more).items():
        (folder / f"{name}.csv").write_text(text + "\n")
    return folder


def test_a_row_whose_patient_is_lost_could_be_anybodys(tmp_path):
    source = hospital(tmp_path, deaths="patient_id,died\n1,2024-03-25\n#REF!,2024-03-25")
    with refused("records.lost_keys", table="deaths"):
        extract(source)
    cohort = extract(source, deaths_until="2025-01-01", allow_unmatched=True).cohort
    assert cohort["death_1m"].to_list() == [1, None]


@pytest.mark.parametrize(("died", "expected"), [(("2024-03-25", "NaT"), [1, 0]), (("", "."), [0, None])])
def test_a_programs_mark_means_alive_only_if_no_cell_is_empty(tmp_path, died, expected):
    assert (
        extract(hospital(tmp_path, died), deaths_until="2025-01-01").cohort["death_1m"].to_list() == expected
    )


def test_bounds_narrow_only_an_empty_cell_that_is_listed():
    question = NumberInput(name="charlson_index", label="Charlson index", min=0, max=20)
    given = read_numbers(question, np.array([np.nan, np.nan, np.nan, 3]), {})
    lists = ["charlson_* charlson_index=6-29", "charlson_*", None]
    found = with_unknowns(given, "charlson_index", lists, np.array([0, 1, 2, 0])).answers
    assert (found.low.tolist(), found.high.tolist()) == ([6, 0, 0, 3], [20, 20, 20, 3])
    assert found.missing.tolist() == [False, False, True, False]


def test_a_local_code_may_have_been_saved_with_a_point():
    assert key_of("test", Coding("", "1526296.0")) == key_of("test", Coding("", "1526296"))


def test_cells_per_microlitre_are_not_units_per_litre():
    count = albumin(code=coded(LOINC, "6690-2"), valueQuantity={"value": 24_000, "unit": "/uL"})
    assert before_operation(count)["lab_white_cells_last"] == 24
