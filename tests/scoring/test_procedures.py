import polars as pl
import pytest
from checks import refused

from periop import risk, score
from periop.errors import PeriopWarning, TableError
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
    for operation in load_procedures().operations:
        (published,) = schedule.exactly(operation.code)
        assert operation.severity == published.severity, operation.name
        # The schedule files heart and endovascular surgery under the chest.
        if not operation.code.startswith("6-10-"):
            assert operation.specialty == published.specialty, operation.name


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("lap chole", "Cholecystectomy, laparoscopic"),
        ("TURP", "Prostate resection, transurethral"),
        ("hartmann’s op", "Hartmann's operation"),
        ("revision hip", "Hip replacement, revision"),
    ],
)
def test_search_takes_words_in_any_order_and_abbreviations(text, name):
    assert load_procedures().search(text)[0].name == name


def test_search_finds_nothing_for_no_words():
    assert load_procedures().search(" (* ") == []


def test_names_and_codes_are_matched_exactly(own_list):
    names = ["head & NECK  flap", "t2", "Tracheostomy", "007", "Tracheostom", "Tracheostom", "major", None]
    with pytest.warns(PeriopWarning, match='3 rows.*"Tracheostom". Did you mean "Tracheostomy"'):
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
    with pytest.raises(TableError, match="its own severity and specialty"):
        looked_up(pl.DataFrame({"operation": ["T1"], "specialty": ["ENT"], "severity": ["minor"]}), own_list)


def test_a_table_without_operations_is_refused(own_list):
    with refused("procedures.no_column"):
        looked_up(pl.DataFrame(PATIENT), own_list)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("operation,specialty\nA,ENT\n", "not a list of operations"),
        ("operation,severity\nA,minor\nB,huge\n", 'column "severity", row 3: "huge" is not one of'),
    ],
)
def test_a_bad_list_is_refused(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(TableError, match=message):
        load_procedures(tmp_path / "list.csv")
