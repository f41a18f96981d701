"""Losing information may widen an answer or stop it, and may never move it."""

import copy
from functools import cache

import polars as pl
import pytest
from ehr.extraction import sick_patient as patient
from ehr.extraction.sick_patient import OPTIONS, written
from hypothesis import given, settings
from hypothesis import strategies as st

import periop
from periop.ehr.columns import OUTCOMES, UNKNOWN, roles
from periop.ehr.job import extract
from periop.ehr.panel.job import train
from periop.errors import PeriopError
from periop.synthetic.hospital import synthetic_hospital
from periop.vocabulary.unknowns import is_listed

SOURCES = {"own": patient.own, "mimic": patient.mimic, "omop": patient.omop, "fhir": patient.us_core}
# Nobody can tell whose a row is without its key, so such rows are only counted.
KEYS = {"patient_id", "subject_id", "person_id", "id", "reference", "resourceType", "concept"}
WORDS = ["#REF!", "#VALUE!"]


@pytest.fixture(scope="module")
def cohort_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    return lambda records, **options: extract(written(folder, records), **OPTIONS | options).cohort


@pytest.fixture(scope="module")
def whole(cohort_of):
    return cache(lambda source: cohort_of(SOURCES[source]()))


@pytest.fixture(scope="module")
def risks():
    """The least and most risk of intensive care for a cohort's one patient, by a panel of another hospital's."""
    predictors = ["age", "charlson_index", "lab_albumin_last", "lab_haemoglobin_last", "egfr", "drug_opioid"]
    cohort = synthetic_hospital(2500).cohort()
    model = train(
        cohort, complications=["icu_over_48h"], mortality=["death_12m"], predictors=predictors, repeats=0
    ).model

    def of(table):
        scored = periop.score(table, model).select(
            pl.selectors.contains("icu_over_48h") & pl.selectors.float()
        )
        found = [value for value in scored.row(0) if value is not None]
        return min(found), max(found)

    return of


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in KEYS:
                yield from leaves(inner, (*path, key))
    else:
        yield path


def damaged(records, path, word):
    records = inner = copy.deepcopy(records)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = "urn:oid:1.2.3" if path[-1] == "system" and isinstance(records[path[0]], dict) else word
    return records


def assert_no_answer_moved(before, after):
    was, now = before.row(0, named=True), after.row(0, named=True)
    for name in roles(before.columns).predictors:
        is_unknown = now[name] is None and is_listed(now[UNKNOWN], name)
        assert now[name] == was[name] or is_unknown, name
    for name in OUTCOMES:
        assert now[name] in (was[name], None), name


@pytest.mark.parametrize("source", SOURCES)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(data=st.data())
def test_damage_refuses_or_makes_unknown_and_moves_nothing(cohort_of, whole, source, data):
    records = SOURCES[source]()
    for path in data.draw(st.lists(st.sampled_from(list(leaves(records))), min_size=1, max_size=3)):
        records = damaged(records, path, data.draw(st.sampled_from(WORDS)))
    try:
        after = cohort_of(records)
    except PeriopError:
        return
    assert_no_answer_moved(whole(source), after)


@pytest.mark.parametrize("source", SOURCES)
def test_nine_irrelevant_records_for_each_relevant_one_change_nothing(cohort_of, whole, source):
    assert cohort_of(SOURCES[source](irrelevant=9)).equals(whole(source))
    found = whole(source).row(0, named=True)
    assert (found["charlson_index"], found["lab_albumin_last"], found[UNKNOWN]) == (
        patient.CHARLSON,
        2.1,
        None,
    )
    assert [found[name] for name in ("drug_opioid", "acute_kidney_injury", "icu_over_48h", "death_1m")] == [
        1
    ] * 4


def test_one_patient_written_five_ways_has_the_same_features_and_risks(cohort_of, whole, risks, tmp_path):
    header = "id effectiveTime active moduleId refsetId referencedComponentId mapGroup mapPriority mapRule mapAdvice"
    rows = [f"{header} mapTarget correlationId mapCategoryId"] + [
        f"{code} 20240301 1 1 6011000124106 {concept} 1 1 TRUE ALWAYS {code} 447561005 447637006"
        for code, concept in patient.DISEASES.items()
    ]
    (snomed_map := tmp_path / "map.txt").write_text("\n".join(rows).replace(" ", "\t") + "\n")
    local, tables = patient.epic()
    cohorts = [
        whole("omop"),
        whole("fhir"),
        cohort_of(patient.uk_core(), snomed_maps=[snomed_map]),
        cohort_of(local, tables=written(tmp_path, tables)),
    ]
    low, high = risks(whole("own"))
    assert low == high
    for cohort in cohorts:
        assert cohort.drop("stay_id").row(0, named=True) == whole("own").drop("stay_id").row(0, named=True)
        assert risks(cohort) == (low, high)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_an_unread_record_gives_a_range_that_holds_the_risk(whole, risks, tmp_path, suffix):
    records = patient.uk_core()
    records["result-2"]["valueQuantity"]["code"] = "furlongs"
    extract(written(tmp_path, records), out=(out := tmp_path / f"cohort{suffix}"), **OPTIONS)
    (low, high), (risk, _) = risks(out), risks(whole("own"))
    assert low <= risk <= high
    assert low < high
