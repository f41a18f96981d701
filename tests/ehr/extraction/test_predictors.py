from datetime import datetime

import polars as pl
import pytest
from checks import refused
from polars.testing import assert_frame_equal

from periop.ehr.columns import OUTCOMES, is_cohort, roles
from periop.ehr.features.predictors import predictors
from periop.ehr.job import extract
from periop.synthetic.hospital import synthetic_hospital

LABS = "patient_id,test,value,unit,taken,reported\n"
DIAGNOSES = "patient_id,stay_id,system,code,recorded,present_on_admission\n"
TWO_STAYS = (
    "patient_id,stay_id,admitted,discharged\n"
    "1,old,2023-05-01 08:00,2023-05-04 08:00\n1,a,2024-03-01 06:00,2024-03-20 12:00\n"
)
DATED_OPERATION = "patient_id,stay_id,started,system,code\n1,a,2024-03-01,icd9,45.73\n"


def test_only_results_reported_before_the_operation_are_used(row):
    found = row(
        labs=LABS + "1,hb,11,g/dL,2024-03-01 06:30,2024-03-01 07:00\n"
        "1,hb,9,g/dL,2024-03-01 08:30,2024-03-01 09:40\n1,hb,7,g/dL,2024-03-01 14:00,2024-03-01 15:00\n"
    )
    assert [found[f"lab_haemoglobin_{each}"] for each in ("last", "min", "max", "count")] == [11, 11, 11, 1]


def test_a_result_with_no_time_of_reporting_takes_a_while(row):
    labs = LABS + "1,hb,11,g/dL,2024-03-01 06:30,\n1,hb,9,g/dL,2024-03-01 08:30,\n1,hb,7,g/dL,2024-03-01,\n"
    assert row(labs=labs)["lab_haemoglobin_min"] == 11
    assert row({"result_delay": 0}, labs=labs)["lab_haemoglobin_min"] == 9


def test_an_operation_without_a_time_has_only_earlier_days(row):
    found = row(
        operations=DATED_OPERATION,
        labs=LABS
        + "1,hb,12,g/dL,2024-02-29 20:00,2024-02-29 21:00\n1,hb,9,g/dL,2024-03-01 00:10,2024-03-01 00:30\n",
        medications="patient_id,drug,started\n1,Metoprolol,2024-03-01 06:30\n",
    )
    assert (found["lab_haemoglobin_last"], found["drug_beta_blocker"], found["drug_statin"]) == (
        12,
        None,
        None,
    )


def test_units_are_converted_and_a_slip_is_refused_with_a_hint(source, left_out):
    day = "2024-02-20 08:00,"
    results = [
        "hb,120,g/L",
        "718-7,12,g/dl",
        "hb,120,g/dL",
        "bun,14,mg/dL",
        "urea,5.0,mmol/L",
        "hb,12,",
        "crp,<5,mg/L",
    ]
    results += [
        "creatinine,88.4,µmol/L",
        "wbc,7,x10^9/L",
        "inr,1.1,",
        "sodium,haemolysed,mmol/L",
        "7187,3,g/dL",
    ]
    result = extract(source(labs=LABS + "".join(f"1,{each},{day}\n" for each in results)))
    found = result.cohort.row(0, named=True)
    assert (found["lab_haemoglobin_min"], found["lab_haemoglobin_max"]) == (None, None)
    assert "lab_haemoglobin_*" in found["unknown_predictors"]
    rows = "".join(f"1,{each},{day}\n" for each in results[:2])
    readable = extract(source(labs=LABS + rows)).cohort.row(0, named=True)
    assert (readable["lab_haemoglobin_min"], readable["lab_haemoglobin_max"]) == (12, 12)
    assert [found["lab_urea_nitrogen_min"], found["lab_urea_nitrogen_max"]] == pytest.approx(
        [14, 14], abs=0.01
    )
    assert [found[f"lab_{name}_last"] for name in ("creatinine", "white_cells", "inr", "crp")] == [
        1,
        7,
        1.1,
        5,
    ]
    assert left_out(result, "labs") == {
        "haemoglobin outside 1.5 to 25 g/dL; labelled g/dL, but perhaps in g/L": 1,
        "haemoglobin with no unit": 1,
        "no number": 1,
        "a test that is not understood": 1,
        "repeats another row": 1,
    }


def test_no_earlier_diagnosis_is_unknown_history_and_not_good_health(row):
    found = row(diagnoses=DIAGNOSES + "1,a,icd10cm,I50.9,,Y\n")
    assert (found["history"], found["charlson_index"], found["elixhauser_obesity"]) == ("unknown", None, None)


def test_the_stays_own_diagnoses_count_only_if_dated_or_in_hindsight(row):
    diagnoses = DIAGNOSES + (
        "1,old,icd9,042,,\n1,old,icd9,016.72,,\n1,a,icd10cm,I50.9,,Y\n1,a,icd10cm,I21.4,,N\n"
        "1,a,icd10cm,J44.9,2024-03-01 07:00,\n1,a,icd10cm,C78.0,2024-03-01,\n"
    )
    found = row(stays=TWO_STAYS, diagnoses=diagnoses)
    assert (found["charlson_index"], found["retrospective"]) == (6 + 1, "no")
    found = row({"retrospective": True}, stays=TWO_STAYS, diagnoses=diagnoses)
    assert (found["charlson_index"], found["retrospective"]) == (6 + 1 + 1, "yes")


def test_drugs_are_those_of_the_admission_day_before_surgery(row):
    given = [
        "Metoprolol Tartrate,,,2024-03-01 06:30",
        ",atc,C10AA05,2024-03-01 06:30",
        "Heparin Flush,,,2024-03-01 06:30",
        "Nystatin,,,2024-03-01 06:30",
        "Furosemide,,,2024-02-29 06:30",
        "NORepinephrine,,,2024-03-01 10:00",
    ]
    found = row(
        medications="patient_id,drug,system,code,started\n" + "".join(f"1,{each}\n" for each in given)
    )
    taken = {name for name, flag in found.items() if name.startswith("drug_") and flag}
    assert (taken, found["drug_diuretic"]) == ({"drug_beta_blocker", "drug_statin"}, 0)


@pytest.mark.parametrize("tables", [{}, {"medications": "patient_id,drug,started\n1,Aspirin,2024-03-01\n"}])
def test_drugs_are_unknown_in_a_source_without_them_or_their_times(row, tables):
    assert row(**tables)["drug_antiplatelet"] is None


def test_the_booked_procedure_is_preferred_and_ties_go_to_the_lowest_code(row):
    head = "patient_id,stay_id,started,system,code,booked_code\n"
    codes = ("39.61", "36.15", "3612", "3.31")
    found = row(operations=head + "".join(f"1,a,2024-03-01,icd9,{code},\n" for code in codes))
    assert (found["procedure"], found["surgery_type"]) == ("icd9proc:H:3612", "cardiothoracic")
    assert row(operations=head + "1,,2024-03-01 09:00,icd9,51.22,51.23\n")["procedure"] == "icd9proc:J:5123"


def test_neighbourhood_figures_and_distance(row, tmp_path):
    table = tmp_path / "zips.csv"
    table.write_text(
        "ZCTA5,lat,lon,Median income,town\n2114,42,-71,90000,Boston\n10001,43,-71,NA,Elsewhere\n"
    )
    patients = "patient_id,born,zip\n1,1960-06-15,02114-2696\n"
    found = row({"zip_tables": [table], "hospital_zip": "10001"}, patients=patients)
    # A degree of latitude is 6371.0088 km times pi / 180.
    assert (found["zip"], found["neighbourhood_median_income"], found["distance_km"]) == (
        "02114",
        90_000,
        111.2,
    )
    with refused("zips.unknown_hospital"):
        row({"zip_tables": [table], "hospital_zip": "99999"})


def test_no_outcome_identifier_or_race_is_a_predictor(row):
    columns = list(row())
    found = roles(columns)
    assert is_cohort(columns)
    assert set(columns) - set(found.predictors) == {
        *(
            "patient_id",
            "stay_id",
            "date",
            "race",
            "unknown_predictors",
            "days_to_death",
            "follow_up_days",
            "retrospective",
            "synthetic",
        ),
        *OUTCOMES,
    }
    assert (*found.complications, *found.mortality) == tuple(OUTCOMES)


def test_a_planned_operation_gets_the_predictors_that_training_gave_it():
    hospital = synthetic_hospital(200)
    (records,), cohort = hospital.records(), hospital.cohort()
    performed = hospital.tables["operations"]
    for position in (0, 77, 150):
        planned = performed[position]
        ours = predictors(records, planned.drop("stay_id"), hospital.settings)
        assert_frame_equal(ours, cohort.filter(stay_id=planned["stay_id"][0])[ours.columns], check_exact=True)
    long_before = predictors(records, performed[0].with_columns(as_of=pl.lit(datetime(1990, 1, 1))))
    assert long_before.select("history", "lab_sodium_count", "drug_statin").row(0) == ("unknown", 0, None)


@pytest.mark.parametrize(("stay", "recorded"), [("", "2024-03-01"), ("a", "1900-01-01")])
def test_a_discharge_code_with_a_nominal_date_is_not_history(row, stay, recorded):
    found = row(
        operations="patient_id,stay_id,started,system,code\n1,a,2024-03-04 09:00,icd9,45.73\n",
        diagnoses=DIAGNOSES + f"1,{stay},icd10cm,I21.0,{recorded},\n",
    )
    assert found["history"] == "unknown"


def test_a_source_without_results_has_no_count_of_them(row):
    assert row()["lab_sodium_count"] is None
    labs = LABS + "1,hb,11,g/dL,2024-02-01,\n"
    assert row(labs=labs)["lab_sodium_count"] is None
    assert row({"all_tests": True}, labs=labs)["lab_sodium_count"] == 0
    assert row(labs=labs + "1,sodium,140,mmol/L,2024-03-05,\n")["lab_sodium_count"] == 0


def test_a_three_digit_zip_is_not_in_puerto_rico(row, tmp_path):
    def income(zip_code, rows):
        (tmp_path / "zip.csv").write_text("zip,income\n" + rows)
        patients = f"patient_id,born,zip\n1,1960-06-15,{zip_code}\n"
        return row({"zip_tables": [tmp_path / "zip.csv"]}, patients=patients)["neighbourhood_income"]

    assert income("606", "00606,1\n60601,2\n") is None
    assert income("00606", "606,1\n60601,2\n") == 1
    assert income("606", "606,3\n021,4\n") == 3
    assert income("60601", "60601,-666666666\n60602,2\n") is None
