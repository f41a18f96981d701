import polars as pl
import pytest
from checks import refused

from periop.ehr.columns import CODED_COMPLICATIONS, MORTALITY
from periop.ehr.features.kidney import creatinine_for, egfr
from periop.ehr.job import extract

DIAGNOSES = "patient_id,stay_id,system,code,present_on_admission\n"
DATED_OPERATION = "patient_id,stay_id,started,system,code\n1,a,2024-03-01,icd9,45.73\n"
TWO_STAYS = (
    "patient_id,stay_id,admitted,discharged\n"
    "1,old,2023-05-01 08:00,2023-05-04 08:00\n1,a,2024-03-01 06:00,2024-03-20 12:00\n"
)


def creatinines(*results, unit="mg/dL"):
    return "patient_id,test,value,unit,taken\n" + "".join(
        f"1,creatinine,{value},{unit},{taken if len(taken) > 11 else f'2024-{taken}'}\n"
        for taken, value in results
    )


def test_egfr_matches_a_published_example_and_its_inverse():
    people = pl.DataFrame({"age": [17, 30, 95], "sex": ["male", "female", "female"]})
    assert people.select(egfr(pl.lit(3.7)))[0, 0] == pytest.approx(23.422, abs=0.001)
    assert people.select(egfr(creatinine_for(75))).to_series().to_list() == pytest.approx([75] * 3)


def test_reference_creatinine_is_the_lowest_of_its_sources(row):
    year = [("2023-09-01 08:00", 0.6), ("2023-10-01 08:00", 0.8), ("2023-11-01 08:00", 1.0)]
    assert row(labs=creatinines(*year, ("02-27 08:00", 0.9)))["reference_creatinine"] == 0.8
    assert (
        row(labs=creatinines(*year, ("02-27 08:00", 0.7), ("03-02 08:00", 0.5)))["reference_creatinine"]
        == 0.7
    )


def test_a_normal_creatinine_is_assumed_only_without_chronic_disease(row):
    assumed = 0.9 * (75 / (142 * 0.9938**63)) ** (-1 / 1.2)
    once = row(labs=creatinines(("02-27 08:00", 2.0)))
    assert (once["reference_creatinine"], once["kidney_stage"]) == (pytest.approx(assumed, abs=1e-4), "G3b")
    lasting = row(labs=creatinines(("2023-10-01 08:00", 2.1), ("02-27 08:00", 2.0)))
    assert (lasting["reference_creatinine"], lasting["kidney_disease"]) == (2.0, "chronic")
    assert row()["egfr"] is None


@pytest.mark.parametrize(
    ("results", "injured"),
    [
        ([("03-01 06:30", 0.9), ("03-02 06:30", 1.2)], 1),
        ([("03-01 06:30", 0.9), ("03-03 06:30", 1.2)], 1),
        ([("03-01 06:30", 0.9), ("03-03 06:31", 1.2)], 0),
        ([("03-01 06:30", 0.9), ("03-02 06:30", 1.19)], 0),
        ([("03-01 06:30", 0.4), ("03-06 06:30", 0.6)], 1),
        ([("02-28 06:30", 1.0), ("03-01 06:30", 1.6), ("03-02 06:30", 1.7)], 0),
        ([("02-28 06:30", 1.0), ("03-01 06:30", 1.6), ("03-02 06:30", 2.0)], 1),
        ([("2023-10-01 08:00", 4.0), ("03-01 06:30", 4.0), ("03-02 06:30", 4.0)], 0),
        ([("03-01 06:30", 0.9), ("03-02 06:30", 0.9), ("03-25 06:30", 3.0)], 0),
        ([("03-01 06:30", 0.9)], None),
    ],
)
def test_kidney_injury(row, results, injured):
    assert row(labs=creatinines(*results))["acute_kidney_injury"] == injured


@pytest.mark.parametrize(("later", "injured"), [(106.5, 1), (106, 0)])
def test_kidney_injury_at_the_threshold_in_si_units(row, later, injured):
    labs = creatinines(("03-01 06:30", 80), ("03-02 06:30", later), unit="umol/L")
    assert row(labs=labs)["acute_kidney_injury"] == injured


def test_kidney_injury_is_unknown_in_kidney_failure_or_if_it_cannot_be_placed(row):
    labs = creatinines(("02-29 08:00", 1.0), ("03-01 08:00", 1.6), ("03-02 08:00", 1.6))
    assert row(labs=labs, operations=DATED_OPERATION)["acute_kidney_injury"] is None
    labs = creatinines(("02-29 08:00", 1.0), ("03-02 08:00", 3.0))
    assert row(labs=labs)["acute_kidney_injury"] == 1
    assert row(labs=labs, diagnoses=DIAGNOSES + "1,a,icd10cm,N18.6,Y\n")["acute_kidney_injury"] is None


@pytest.mark.parametrize(
    ("periods", "prolonged"),
    [
        ([("03-01 12:00", "03-03 12:00")], 0),
        ([("03-01 12:00", "03-03 12:01")], 1),
        ([("03-01 06:00", "03-03 08:00")], 0),
        ([("03-01 12:00", "03-02 18:00"), ("03-01 13:00", "03-02 19:00")], 0),
        ([("03-01 12:00", "03-02 18:00"), ("03-05 12:00", "03-06 18:00")], 1),
        ([("03-19 12:00", "03-29 12:00")], 0),
        ([("03-02", "03-04")], None),
        ([("03-02", "03-06")], 1),
        ([("03-01 12:00", "03-01 13:00"), ("03-02 12:00", "")], None),
    ],
)
def test_hours_in_intensive_care_run_from_the_operation_to_discharge(row, periods, prolonged):
    rows = "".join(f"1,2024-{start},{end and '2024-' + end}\n" for start, end in periods)
    found = row(icu="patient_id,started,ended\n" + rows)
    assert (found["icu_over_48h"], found["ventilation_over_48h"]) == (prolonged, None)


@pytest.mark.parametrize(
    ("system", "code", "flag", "expected"),
    [
        ("icd10cm", "A41.9", "N", {"sepsis": 1}),
        ("icd10cm", "A41.9", "Y", {}),
        ("icd10cm", "A41.9", "U", {"sepsis": None}),
        ("icd10cm", "T81.44XA", "N", {"sepsis": 1}),
        ("icd10cm", "T81.41XA", "N", {"wound_complication": 1}),
        ("icd10cm", "T81.41XD", "N", {}),
        ("icd10cm", "I95.1", "N", {}),
        ("icd10cm", "I82.A11", "N", {"venous_thromboembolism": 1}),
        ("icd9", "410.71", "N", {"cardiovascular_complication": 1}),
        ("icd9", "410.72", "N", {}),
        ("icd9", "38.9", "N", {"sepsis": 1}),
        ("icd9", "389", "N", {}),
        ("icd9", "293.0", "N", {"neurological_complication": 1}),
    ],
)
def test_coded_complications_were_not_present_on_admission(row, system, code, flag, expected):
    found = row(diagnoses=DIAGNOSES + f"1,a,icd10cm,E87.6,N\n1,a,{system},{code},{flag}\n")
    assert {name: found[name] for name in CODED_COMPLICATIONS} == dict.fromkeys(
        CODED_COMPLICATIONS, 0
    ) | expected


def test_without_flags_complications_are_unknown_unless_new_codes_are_counted(row):
    tables = {
        "stays": TWO_STAYS,
        "diagnoses": DIAGNOSES + "1,old,icd9,0389,\n1,a,icd9,038.9,\n1,a,icd9,998.59,\n",
    }
    assert {row(**tables)[name] for name in CODED_COMPLICATIONS} == {None}
    found = row({"count_new_codes": True}, **tables)
    assert (found["sepsis"], found["wound_complication"]) == (0, 1)


def test_who_codes_give_complications(row):
    assert row(diagnoses=DIAGNOSES + "1,a,icd10,E87.6,N\n")["sepsis"] == 0
    assert row(diagnoses=DIAGNOSES + "1,a,icd10,A41.9,N\n")["sepsis"] == 1


def test_a_source_that_only_ever_says_present_cannot_show_complications(row):
    assert row(diagnoses=DIAGNOSES + "1,a,icd10cm,K35.80,Y\n")["sepsis"] is None


@pytest.mark.parametrize("stamp", ["2024-02-27 06:00", "2024-02-27"])
def test_codes_stamped_with_the_admission_are_complications_and_not_history(row, stamp):
    found = row(
        stays="patient_id,stay_id,admitted,discharged\n1,a,2024-02-27 06:00,2024-03-20 12:00\n",
        diagnoses=f"patient_id,stay_id,system,code,present_on_admission,recorded\n1,a,icd10cm,I21.4,N,{stamp}\n",
    )
    assert (found["cardiovascular_complication"], found["history"]) == (1, "unknown")


@pytest.mark.parametrize(
    ("died", "within_a_month"), [("2024-03-01", 1), ("2024-03-31", 1), ("2024-04-01", 0), ("", 0)]
)
def test_a_death_has_a_date_and_day_30_counts(row, died, within_a_month):
    found = row({"deaths_until": "2024-12-31"}, patients=f"patient_id,born,died\n1,1960-06-15,{died}\n")
    assert found["death_1m"] == within_a_month


def test_a_death_does_not_count_before_a_survivor_would(row):
    patients = "patient_id,born,died\n1,1960-06-15,2024-03-20\n"
    assert [row({"deaths_until": "2024-06-01"}, patients=patients)[name] for name in MORTALITY] == [
        1,
        1,
        None,
        None,
        None,
    ]
    assert row({"deaths_until": "2024-03-30"}, patients=patients)["death_1m"] is None
    assert row(patients=patients)["death_1m"] is None


@pytest.mark.parametrize("cells", [",yes", ",Dead", "last spring,"])
def test_a_death_without_a_date_is_not_survival(row, cells):
    found = row(
        {"deaths_until": "2030-01-01"}, patients=f"patient_id,born,died,deceased\n1,1960-06-15,{cells}\n"
    )
    assert found["death_1m"] is None


def test_a_register_adds_deaths_and_must_say_how_far_it_goes(source, tmp_path):
    register = tmp_path / "register.csv"
    register.write_text("patient_id,died\n1,2024-05-01\n9,2024-05-01\n")
    found = extract(source(), deaths=register, deaths_until="2026-12-31").cohort
    assert found.select("death_1m", "death_3m", "days_to_death").row(0) == (0, 1, 61)
    with refused("records.register_without_end"):
        extract(source(), deaths=register)
    register.write_text("patient_id,died\n001,2024-05-01\n")
    with refused("records.broken_keys", table="deaths"):
        extract(source(deaths="patient_id,died\n1,2026-01-01\n"), deaths=register, deaths_until="2026-12-31")


def test_injury_cannot_be_ruled_out_without_a_baseline(row):
    labs = "patient_id,test,value,unit,taken\n1,creatinine,5.0,mg/dL,2024-03-02 08:00\n"
    chronic = {"stays": TWO_STAYS, "diagnoses": DIAGNOSES + "1,old,icd10cm,N18.3,\n"}
    assert row(labs=labs, **chronic)["acute_kidney_injury"] is None
    risen = labs + "1,creatinine,5.5,mg/dL,2024-03-03 08:00\n"
    assert row(labs=risen, **chronic)["acute_kidney_injury"] == 1


@pytest.mark.parametrize("end", ["see notes", "2023-03-09 10:00"])
def test_a_period_with_a_faulty_end_is_unknown_and_not_absent(source, end):
    icu = f"patient_id,started,ended\n1,2020-01-01 10:00,2020-01-02 10:00\n1,2024-03-01 12:00,{end}\n"
    result = extract(source(icu=icu))
    assert result.cohort["icu_over_48h"].to_list() == [None]
    assert sum(result.unrecognised["icu ended"].values()) == 1


def test_a_diagnosis_that_names_no_stay_belongs_to_the_one_that_spans_it(row):
    header = "patient_id,stay_id,system,code,recorded,present_on_admission\n1,a,icd10cm,I10,,Y\n"
    assert row(diagnoses=header + "1,,icd10cm,A41.9,2024-03-05,N\n")["sepsis"] == 1
    assert row(diagnoses=header + "1,,icd10cm,A41.9,2024-06-05,N\n")["sepsis"] == 0
