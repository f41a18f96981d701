import math
import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
from checks import refused, warned

import periop
from periop import congenital

DATED = {"patient": "a", "operation_date": 0, "discharge_date": None}


def vsd_risk(age=0.512, weight=6.0, extra=0.0, diagnosis=-1.121312848, procedure=-1.015921372):
    """From the published coefficients."""
    size = -0.332330731 * age**0.5 + 0.271075076 * age - 1.564249111 * weight**0.5 + 0.092960832 * weight
    return 1 / (1 + math.exp(-(-1.140438561 + size + diagnosis + procedure - 0.064446932 + extra)))


def test_a_norwood_by_hand():
    flags = (
        "additional_cardiac_risk",
        "acquired_comorbidity",
        "congenital_comorbidity",
        "severity_of_illness",
    )
    answers = dict.fromkeys([*flags, "premature"], "no") | {"bypass": "yes", "univentricular": "yes"}
    row = {"age": "5 days", "weight": 3.2, "diagnosis_group": 1, "procedure_group": "01", **answers}
    assert periop.score(pl.DataFrame([row]), "prais4")["prais4_risk"][0] == pytest.approx(0.052553, abs=5e-7)
    assert periop.load_model("prais4").audit_only


def test_groups_and_flags_come_from_every_field(records, tables):
    given = records(
        {},
        {"comorbidities": "910005;910005", "procedures": "120803;910004"},
        {"comorbidities": "900001"},
        {"procedures": "120803;126420"},
        {"diagnoses": ""},
    )
    found = congenital.score(given, tables)
    wanted = [
        vsd_risk(),
        vsd_risk(extra=0.386456028 + 1.014246812),
        vsd_risk(diagnosis=0, extra=0.848848752),
        vsd_risk(procedure=-0.769031811),
        vsd_risk(diagnosis=-0.289683683),
    ]
    assert found["prais4_risk"].to_list() == pytest.approx(wanted, rel=1e-12)
    assert found["diagnosis_rank"].to_list() == [20, 20, 1, 20, 33]
    assert found["prais4_note"][4] == "no usable diagnosis"
    assert found[given.columns].equals(given)


def test_a_hybrid_is_in_the_norwoods_group(records, tables):
    changes = [{"procedures": f"120100;{codes}"} for codes in ("122020", "121014;121419", "121014")]
    found = congenital.score(records(*changes, procedure_type="7. hybrid"), tables)
    assert found["procedure_group"].to_list() == [1, 1, 20]


def test_no_row_vanishes_and_each_without_a_risk_says_why(records, tables):
    given = records(
        {"age_years": 17.999, "weight_kg": 60.0},
        {"age_years": 18.0, "weight_kg": 60.0},
        {"procedure_type": "3. catheter"},
        {"procedure_type": ""},
        {"procedures": "999999"},
        {"weight_kg": None},
    )
    found = congenital.score(given, tables)
    assert found["prais4_note"].to_list() == [
        None,
        "age 18 or over",
        "the procedure type is not heart surgery",
        "procedure type missing or not understood",
        "no qualifying procedure code",
        "weight missing",
    ]
    assert found["prais4_risk"].null_count() == 5
    assert found["procedure_group"].to_list() == [15, None, None, None, None, 15]
    assert found["prais4_risk_min"][5] < vsd_risk() < found["prais4_risk_max"][5]


UCL_HEADERS = {
    "Raop": 0.512,
    "X2.01.Diagnosis": "900020. Made up",
    "Diagnosis.2": None,
    "Diagnosis.25..to.32": "900022;900006",
    "X2.02.Previous.Procedure": "121000",
    "X2.03.Weight": 6,
    "X2.03b.Height": 65,
    "X2.04.AntenatalDx": "1. Yes",
    "X2.06b.Comorbidity.present": "1. Yes",
    "X2.07.Comorbid.Conditions": "910005",
    "X3.01b.Procedure.urgency": "1. Elective",
    "X3.07.ProcedureType": "1. bypass",
    "X3.09.Operation.Performed": "120801",
    "Procedure.7": "122921",
}
OTHER_HEADERS = {
    "DATE_OF_BIRTH": date(2023, 1, 1),
    "2_01_DIAGNOSIS1": "900020;900006",
    "2_03_WEIGHT": 6,
    "2_03B_HEIGHT": 65,
    "2_07_COMORBID_CONDITIONS": "910005",
    "3_01_DATE_OF_VISIT": "2023-07-07 09:30",
    "3_01B_PROCEDURE_URGENCY": "1. Elective",
    "3_07_TYPE_OF_PROCEDURE": "1. bypass",
    "3_09_OPERATION_PERFORMED": "120801;122921",
}
LOCAL_HEADERS = {
    "Days": 187,
    "Wt": 6000,
    "Kind": "open",
    "Dx 1": "900020",
    "Dx 2": "900006",
    "Ops": "120801;122921",
}
LOCAL_MAPPING = {
    "age": {"column": "Days", "unit": "days"},
    "weight": {"column": "Wt", "unit": "g"},
    "procedure_type": {"column": "Kind", "values": {"open": "1"}},
    "diagnoses": {"column": "Dx 1"},
    "comorbidities": {"constant": "910005"},
    "procedures": {"column": "Ops"},
}


@pytest.mark.parametrize(
    ("row", "mapping", "age"),
    [
        (UCL_HEADERS, None, 0.512),
        (OTHER_HEADERS, None, 187 / 365.25),
        (LOCAL_HEADERS, LOCAL_MAPPING, 187 / 365.25),
    ],
)
def test_headers(row, mapping, age, tables, tmp_path):
    text = pl.DataFrame([row | {"synthetic": "yes"}]).write_csv(separator=";")
    (tmp_path / "extract.csv").write_text(f"Audit return – été\n\n{text}", encoding="cp1252")
    found = congenital.score(tmp_path / "extract.csv", tables, mapping=mapping)
    wanted = vsd_risk(age, extra=0.386456028, diagnosis=-1.742176133, procedure=-0.100509009)
    assert found["allocation"][0] == "12:transposition_vsd"
    assert found["prais4_risk"][0] == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize(("rule", "wanted"), [(None, [1, 1, 1, 4]), ("fixed", [1, 1, 3, 4])])
def test_episodes_by_either_rule(rule, wanted, records, tables):
    stays = [{"operation_date": day, "discharge_date": day + 5} for day in (10, 35, 60, 100)]
    found = congenital.score(records(*stays, patient="a"), tables, episodes=rule)
    assert found["episode_row"].to_list() == wanted
    assert found["prais4_risk"].count() == len(set(wanted))


def test_episodes_from_ages_alone_include_day_30(records, tables):
    stays = [
        {"age_years": round(day / 365.25, 6), "Raodis": round((day + 5) / 365.25, 6)}
        for day in (110, 145, 181)
    ]
    assert congenital.score(records(*stays, patient="a"), tables)["episode_row"].to_list() == [1, 1, 3]


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
def test_ages_in_whole_years_cannot_make_episodes(records, tables):
    with refused("congenital.no_days"):
        congenital.score(records({}, {"weight_kg": 7.0}, patient="a", age_years=1), tables)


@pytest.mark.parametrize(("stated", "used"), [(0, 187 / 365.25), (None, 187 / 365.25), (0.512, 0.512)])
def test_dates_replace_an_age_that_is_blank_or_in_whole_years(stated, used, records, tables):
    found = congenital.score(records({"age_years": stated}, birth_date=0, operation_date=187), tables)
    assert found["prais4_risk"][0] == pytest.approx(vsd_risk(used), rel=1e-12)


def test_excluded_records_are_reinterventions_but_never_start_or_extend_an_episode(records, tables):
    given = records(
        {"operation_date": -2, "procedure_type": "3. catheter"},
        {},
        {"operation_date": 1, "procedures": "999999"},
        {"operation_date": 2, "procedure_type": "5. diagnostic catheter"},
        {"operation_date": 30, "procedure_type": "3. catheter"},
        {"operation_date": 31, "procedure_type": "3. catheter"},
        {"operation_date": 32},
        **DATED,
    )
    found = congenital.score(given, tables)
    assert found["episode_row"].to_list() == [None, 2, None, None, None, None, 7]
    assert found["surgical_reinterventions", "catheter_reinterventions"].drop_nulls().rows() == [
        (1, 1),
        (0, 0),
    ]


def test_two_operations_on_a_day_are_one_reintervention_whichever_starts_the_episode(records, tables):
    given = records({"discharge_date": 9, "procedures": "120103"}, {"discharge_date": 3}, **DATED)
    assert congenital.score(given, tables)["surgical_reinterventions"].to_list() == [None, 1]


def test_duplicates(records, tables):
    given = records(
        {"diagnoses": "900020;900021"},
        {"diagnoses": "900021. Label;900020", "record": 2},
        {"patient": "b"},
        {"patient": "b", "weight_kg": 6.1},
        {"patient": "c", "weight_kg": 7.0, "discharge_date": 9},
        {"patient": "c", "weight_kg": 7.0, "discharge_date": 9, "operation_date": 1},
        {"patient": "d", "weight_kg": 7.0},
        **DATED,
    )
    with warned("congenital.probable_duplicates"):
        found = congenital.score(given, tables)
    assert found["duplicate_of_row"].to_list() == [None, 1, None, 3, None, 5, 5]
    assert found["prais4_note"][1] == "an exact copy of an earlier record"
    assert found["surgical_reinterventions"].to_list() == [0, None, 1, None, 1, None, 0]


def test_alike_records_of_unnamed_patients_are_all_scored(records, tables):
    assert congenital.score(records({}, {}), tables)["prais4_risk"].count() == 2


def test_a_hospitals_own_number_counts_only_there_and_links_to_the_nhs_number(records, tables):
    given = records(
        {"centre": "A", "nhs_number": None},
        {"centre": "B", "nhs_number": None, "operation_date": 1},
        {"centre": "A", "nhs_number": "123", "operation_date": 2},
        {"centre": "C", "nhs_number": "123", "operation_date": 3, "hospital_number": "9"},
        hospital_number="7",
        operation_date=0,
        discharge_date=None,
    )
    assert congenital.score(given, tables)["episode_row"].to_list() == [1, 2, 1, 1]


def test_a_column_of_the_extract_is_never_overwritten(records, tables):
    with warned("congenital.renamed"):
        found = congenital.score(records({}, allocation="ours"), tables)
    assert found["allocation_given", "allocation"].row(0) == ("ours", "51:vsd")


def test_a_pandas_frame_gives_one_back(records, tables):
    pandas = pytest.importorskip("pandas")
    found = congenital.score(pandas.DataFrame(records({}).to_dicts(), index=[7]), tables)
    assert found.loc[7, "prais4_risk"] == pytest.approx(vsd_risk())


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
def test_the_synthetic_extract_scores_as_it_was_made_in_any_order(extract, tables):
    found = congenital.score(extract.sample(fraction=1, shuffle=True, seed=1), tables)
    clean = found.filter(
        pl.col("prais4_note").is_null(), pl.col("duplicate_of_row").is_null(), centre="Centre A"
    )
    clean = clean.filter(pl.col("true_risk").is_not_null(), pl.col("surgical_reinterventions") == 0)
    assert len(clean) > 2500
    np.testing.assert_allclose(clean["prais4_risk"], clean["true_risk"], rtol=1e-9)


def test_without_tables_the_error_says_where_to_get_them(records, tmp_path):
    for folder in (None, tmp_path, tmp_path / "absent"):
        with refused("congenital.no_tables"):
            congenital.score(records({}), folder)


def test_the_made_up_tables_never_score_real_patients(records, tables):
    with refused("congenital.made_up_tables"):
        congenital.score(records({}).drop("synthetic"), tables)


@pytest.mark.parametrize(
    ("file", "line", "code"),
    [
        ("PRAIS_additional_risk_factors.txt", "910009\tFrailty\tyes", "congenital.altered_table"),
        ("PRAIS_all_codes_ranking.txt", "900020\t3\t0\tyes", "congenital.code_listed_twice"),
    ],
)
def test_an_altered_table_is_refused(file, line, code, records, tables, tmp_path):
    shutil.copytree(tables, tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_text((tables / file).read_text() + line)
    with refused(code):
        congenital.score(records({}), tmp_path)


def test_what_cannot_be_scored_is_refused_with_the_fix(records, tables):
    with refused("columns.not_found"):
        congenital.score(records({}).drop("weight_kg", "comorbidities"), tables)
    with refused("congenital.not_codes", name="diagnoses"):
        congenital.score(records({"diagnoses": "VSD"}), tables)
    with refused("columns.wrong_unit"):
        congenital.score(records(*[{"weight_kg": 6000}] * 30).rename({"weight_kg": "weight"}), tables)
    with refused("congenital.none_scored", note="age 18 or over"):
        congenital.score(records({"age_years": 40}), tables)
    with refused("congenital.other_model"):
        congenital.score(records({}), tables, model="sort")
