import re
from pathlib import Path

import polars as pl
import pytest
from checks import refused, warned

from periop import risk, score
from periop.scoring.procedures import load_procedures, with_operations
from periop.tables.table import open_table

PATIENT = {"age": 70, "asa": "III", "urgency": "urgent", "cancer": "yes"}


@pytest.fixture(scope="module")
def schedule(public_data):
    return load_procedures(public_data / "sort-procedures" / "SNAP2_procedurelist_specialty_coded.csv")


@pytest.fixture
def own_list(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text(
        "Operation,Code,Severity,Specialty\n"
        "Head &amp; neck flap,F1,Com,Plastics\n"
        "Tracheostomy,T1,Int,ENT\n"
        "Tracheostomy,T2,Int,Thoracic\n"
        "Biopsy,007,Min,\n"
    )
    return load_procedures(path)


def looked_up(frame, procedures, **options):
    with open_table(frame, [], options) as table:
        return pl.concat(with_operations(table, procedures).batches())


def test_the_built_in_list_is_graded_as_the_published_schedule(schedule):
    assert len(schedule.operations) == 1960
    coded = [operation for operation in load_procedures().operations if operation.code]
    published = [schedule.exactly(operation.code)[0] for operation in coded]
    assert [each.severity for each in coded] == [each.severity for each in published]
    # The schedule goes by part of the body, so it files heart surgery under the chest, for one.
    moved = [
        ours for ours, theirs in zip(coded, published, strict=True) if ours.specialty != theirs.specialty
    ]
    assert len(moved) == 26


def test_every_built_in_name_and_code_has_one_meaning():
    common = load_procedures()
    assert len(common.operations) >= 500
    for operation in common.operations:
        assert (
            common.exactly(operation.name) == common.exactly(operation.code or operation.name) == [operation]
        )
        assert operation.specialty
        assert len(operation.severity) == 1


def test_everyday_phrasings_find_their_operation_in_the_first_three():
    """They are model-labelled, and were written before the list was. Each has a pattern for the right names."""
    phrasings = pl.read_csv(Path(__file__).with_name("everyday_phrasings.csv"))
    missed = [
        typed
        for typed, means in phrasings.iter_rows()
        if not any(re.search(means, each.name) for each in load_procedures().search(typed, 3))
    ]
    assert phrasings.height == 100
    assert len(missed) <= 5, missed


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("lap chole", "Cholecystectomy, laparoscopic"),
        ("TURP", "Prostate resection, transurethral"),
        ("hartmann’s op", "Hartmann's operation"),
        ("R hemicolectomy", "Hemicolectomy, right, open"),
        ("hartmanns", "Hartmann's operation"),
        ("left kene replacment", "Knee replacement, total, first"),
        ("esophagectomy", "Oesophagectomy"),
        ("revision hip", "Hip replacement, revision"),
    ],
)
def test_search_takes_words_in_any_order_and_abbreviations(text, name):
    assert load_procedures().search(text)[0].name == name


@pytest.mark.parametrize("text", [" (* ", "something else", "of the"])
def test_search_finds_nothing_for_no_operation(text):
    assert load_procedures().search(text) == []


def test_names_and_codes_are_matched_exactly(own_list):
    names = ["head & NECK  flap", "t2", "Tracheostomy", "007", "Tracheostom", "Tracheostom", "major", None]
    with warned(
        "procedures.unlisted", rows="3 rows", value='"Tracheostom"', hint=' Did you mean "Tracheostomy"?'
    ):
        found = looked_up(pl.DataFrame({"procedure": names}), own_list)
    assert found["severity"].to_list() == ["complex", "intermediate", "intermediate", "minor", *[None] * 4]
    assert found["specialty"].to_list() == ["plastic", "thoracic", "ENT/thoracic", *[None] * 5]


def test_a_name_under_two_specialties_gives_a_range(own_list):
    found = looked_up(
        pl.DataFrame({"op": ["Tracheostomy"], **PATIENT}), own_list, columns={"operation": "op"}
    )
    scored = score(found.select("severity", "specialty", *PATIENT), "sort")
    ends = [
        risk("sort", PATIENT, severity="intermediate", specialty=name).risk for name in ("ENT", "thoracic")
    ]
    assert list(scored.select("sort_risk", "sort_risk_min", "sort_risk_max").row(0)) == [None, *ends]


def test_the_tables_own_answers_are_kept(own_list):
    found = looked_up(pl.DataFrame({"operation": ["T1"], "speciality": ["vascular"]}), own_list)
    assert found.columns[:-1] == ["operation", "speciality", "severity"]
    with refused("procedures.not_needed"):
        looked_up(pl.DataFrame({"operation": ["T1"], "specialty": ["ENT"], "severity": ["minor"]}), own_list)


def test_a_table_without_operations_is_refused(own_list):
    with refused("procedures.no_column"):
        looked_up(pl.DataFrame(PATIENT), own_list)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("operation,specialty\nA,ENT\n", "procedures.not_a_list"),
        ("operation,severity\nA,minor\nB,huge\n", 'procedures.bad_level: column "severity", row 3'),
    ],
)
def test_a_bad_list_is_refused(tmp_path, text, code):
    (tmp_path / "list.csv").write_text(text)
    with refused(code):
        load_procedures(tmp_path / "list.csv")
