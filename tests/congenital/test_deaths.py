"""A death is found wherever the extract records it, or its absence is explained."""

import pytest
from checks import codes, refused

from periop import congenital

pytestmark = pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")


@pytest.fixture
def review(records, tables):
    def run(*changes, unknown_alive=False, **shared):
        rows = [{"patient": f"p{n}", "operation_date": n, **change} for n, change in enumerate(changes)]
        return congenital.monitor(
            records(*rows, **shared), tables, follow_up_end="2030-01-01", unknown_alive=unknown_alive
        )

    return run


@pytest.mark.parametrize("unknown_alive", [False, True])
@pytest.mark.parametrize("word", ["D. Died in hospital", "Deceased"])
def test_a_death_in_hospital_counts_when_the_status_is_blank(review, word, unknown_alive):
    shared = {"status_30d": "alive", "discharge_status": "A", "discharge_date": 5}
    result = review({"status_30d": None, "discharge_status": word}, {}, unknown_alive=unknown_alive, **shared)
    assert (result.n, result.observed) == (2, 1)


@pytest.mark.parametrize("word", ["No death", "Alive, not deceased"])
def test_a_status_that_denies_death_is_not_one(review, word):
    result = review({"discharge_status": "D"}, {}, discharge_status=word, discharge_date=5, death_date=None)
    assert (result.n, result.observed) == (2, 1)


def test_a_death_in_hospital_on_an_unknown_day_is_not_a_survival(review):
    dead = {"patient": "a", "discharge_status": "D", "discharge_date": None, "operation_date": 90}
    result = review({"patient": "a"}, dead, discharge_status="A", discharge_date=5, death_date=None)
    assert (result.n, result.observed) == (1, 0)
    assert [(left.reason, left.n) for left in result.exclusions] == [
        ("died in hospital on an unknown day", 1)
    ]
    assert "congenital.death_unplaced" in codes(result.warnings)


def test_an_age_at_death_stands_in_for_a_blank_date(review):
    assert review({"death_age": 0.52}, {"death_date": 4}, {}, death_age=None, death_date=None).observed == 2


def test_an_age_at_death_counts_on_a_record_with_no_age_at_operation(review):
    assert review({}, {"patient": "p0", "age_years": None, "death_age": 0.53}, death_age=None).observed == 1


@pytest.mark.parametrize(("age", "at_death"), [(1, 1.01), (0.512, 1)])
def test_thirty_days_cannot_be_counted_in_whole_years(review, age, at_death):
    with refused("congenital.whole_ages"):
        review({"death_age": at_death}, {}, age_years=age, death_age=None)


def test_a_date_of_death_that_stands_for_alive_is_refused(review):
    with refused("deaths.before_operations"):
        review({}, {}, {}, {"death_date": "2023-01-09"}, death_date="1900-01-01")


def test_a_stand_in_nhs_number_does_not_spread_a_death(review):
    nameless = {"patient": "9999999999"}
    result = review(nameless, nameless | {"death_date": 4}, death_date=None)
    assert (result.n, result.observed) == (2, 1)


def test_children_of_different_ages_under_one_identifier_are_pointed_out(review):
    result = review({}, {"patient": "p0", "age_years": 9.3, "weight_kg": 30.0}, {}, death_date=None)
    assert "congenital.shared_identifier" in codes(result.warnings)
    assert [len(query.rows) for query in result.quality.queries if "identifier" in query.problem] == [2]


def test_centres_that_number_their_own_children(records, tables):
    rows = [
        {"patient_id": n, "centre": centre, "age_years": age, "operation_date": n, "death_date": death}
        for n in range(15)
        for centre, age, death in (("X", 0.512, None), ("Y", 1.812, n + 2))
    ]
    given, end = records(*rows, comorbidities="910005"), "2030-01-01"
    with refused("congenital.shared_identifier"):
        congenital.monitor(given, tables, follow_up_end=end)
    result = congenital.monitor(given, tables, follow_up_end=end, columns={"hospital_number": "patient_id"})
    assert [(unit.n, unit.observed) for unit in result.units] == [(15, 0), (15, 15)]


def test_the_audits_words_do_not_settle_what_yes_means(records, tables):
    given = records(*({"patient": text, "alive_30d": text} for text in ("1", "0", "U")), operation_date=0)
    with refused("outcome.yes_may_be_alive"):
        congenital.monitor(given, tables, columns={"status_30d": "alive_30d"})


def test_a_mapped_unit_of_age_at_death_is_not_ignored(records, tables):
    given = records({"patient": "a", "operation_date": 0, "death_age": 6.5})
    with refused("monitor.unit_not_converted"):
        congenital.monitor(given, tables, mapping={"death_age": {"unit": "months"}})
