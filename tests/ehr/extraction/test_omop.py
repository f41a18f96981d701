import pytest

from periop.ehr.job import extract

TABLES = {
    "concept": "concept_id,concept_name,vocabulary_id,concept_code,domain_id\n"
    "1,Right hemicolectomy,ICD9Proc,45.73,Procedure\n"
    "2,Creatinine in Urine,LOINC,2161-8,Measurement\n"
    "3,Creatinine in Blood,LOINC,38483-4,Measurement\n"
    "4,Dependence on renal dialysis,ICD10CM,Z99.2,Observation\n"
    "5,Tobacco smoking status,LOINC,72166-2,Observation\n",
    "person": "person_id,gender_concept_id,year_of_birth\n1,8507,1960\n",
    "visit_occurrence": "person_id,visit_occurrence_id,visit_concept_id,visit_start_date,visit_end_date\n"
    "1,1,9202,2023-03-01,2023-03-01\n1,2,9201,2024-03-01,2024-03-20\n",
    "procedure_occurrence": "person_id,visit_occurrence_id,procedure_concept_id,procedure_date\n1,2,1,2024-03-04\n",
}


@pytest.fixture
def operation(tmp_path):
    def extracted(**tables):
        for name, text in (TABLES | tables).items():
            (tmp_path / f"{name}.csv").write_text(text)
        return extract(tmp_path).cohort.row(0, named=True)

    return extracted


@pytest.mark.parametrize(("concept", "expected"), [(2, None), (3, 9), (0, 9)])
def test_a_local_name_does_not_overrule_the_concept(operation, concept, expected):
    found = operation(
        measurement="person_id,measurement_concept_id,measurement_date,value_as_number,unit_source_value,"
        f"measurement_source_value\n1,{concept},2024-02-01,9,mg/dL,{'POC' if concept == 3 else 'Creatinine'}\n"
    )
    assert found["lab_creatinine_last"] == expected


@pytest.mark.parametrize(
    ("visit", "day", "expected"), [(1, "2023-03-01", "end stage"), (2, "2024-03-02", None)]
)
def test_icd_codes_among_the_observations_are_diagnoses(operation, visit, day, expected):
    found = operation(
        observation="person_id,visit_occurrence_id,observation_date,observation_source_concept_id\n"
        f"1,{visit},{day},4\n1,{visit},{day},5\n"
    )
    assert found["kidney_disease"] == expected


@pytest.mark.parametrize("concept", [32037, 581379])
def test_both_concepts_of_intensive_care_count(operation, concept):
    found = operation(
        visit_detail="person_id,visit_detail_concept_id,visit_detail_start_date,visit_detail_end_date\n"
        f"1,{concept},2024-03-04,2024-03-10\n"
    )
    assert found["icu_over_48h"] == 1


@pytest.mark.parametrize("respell", [str.lower, str.upper, lambda text: text.replace("ICD10CM", "ICD-10-CM")])
def test_vocabularies_and_domains_in_any_spelling(operation, respell):
    found = operation(
        concept=respell(TABLES["concept"]),
        observation="person_id,observation_date,observation_source_concept_id\n1,2023-03-01,4\n",
    )
    assert found["kidney_disease"] == "end stage"


@pytest.mark.parametrize(
    ("column", "cell", "value", "last", "count"),
    [
        ("measurement_time", "07:00:00", "3.1,", 3.1, 2),
        ("measurement_time", "15:00", "3.1,", 1, 1),
        ("measurement_datetime", "2024-03-10 07:00:00", ",4328749", None, None),
    ],
)
def test_where_conversions_put_a_results_time_and_value(tmp_path, column, cell, value, last, count):
    tables = {
        "person": "person_id,gender_concept_id,year_of_birth\n1,8507,1947",
        "concept": "concept_id,concept_name,vocabulary_id,concept_code,domain_id\n10,Colectomy,CPT4,44160,Procedure",
        "visit_occurrence": "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_start_datetime,"
        "visit_end_date\n5,1,9201,2024-03-10,1970-01-01 00:00:00,2024-03-20",
        "procedure_occurrence": "person_id,procedure_concept_id,procedure_date,procedure_datetime\n"
        "1,10,2024-03-10,2024-03-10 14:00:00",
        "measurement": f"person_id,measurement_concept_id,measurement_date,{column},value_as_number,"
        f"value_as_concept_id,unit_concept_id\n1,3016723,2024-03-10,{cell},{value},8840\n1,3016723,2024-03-01,,1,,8840",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text + "\n")
    found = extract(tmp_path).cohort.select(
        "days_before_operation", "lab_creatinine_last", "lab_creatinine_count"
    )
    assert found.row(0) == (0, last, count)
