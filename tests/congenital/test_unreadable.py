"""A field that cannot be read gives a range, no risk or a refusal. It never counts as "none" or "alive"."""

import polars as pl
import pytest
from checks import refused, warned

from periop import congenital

pytestmark = pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")

COMORBIDITY, DIAGNOSIS, WEIGHT = "2.07 Comorbid conditions", "2.01 Diagnosis", "2.03 Weight"
END = "2030-01-01"


@pytest.fixture(scope="module")
def some(extract):
    return extract.head(600)


def risks(given, tables, **options):
    return congenital.score(given, tables, **options)["prais4_risk"]


@pytest.mark.parametrize("field", ["comorbidities", "diagnoses", "procedures"])
@pytest.mark.parametrize("word", ["unknown", "#REF!", "pneumonia", "9100"])
def test_an_unreadable_code_gives_a_range_that_holds_the_risk(field, word, records, tables):
    whole = {"comorbidities": "910005;910004", "diagnoses": "900020;900001", "procedures": "120803;121000"}
    found = congenital.score(records(whole, whole | {field: f"{whole[field][:6]};{word}"}, {}), tables)
    assert found["prais4_risk", "prais4_note"].row(1) == (None, f"{field}: some text is not a code")
    assert found["prais4_risk_min"][1] <= found["prais4_risk"][0] <= found["prais4_risk_max"][1]
    assert found["premature", "congenital_comorbidity"].row(1) == (1, None)


@pytest.mark.parametrize("column", [COMORBIDITY, DIAGNOSIS])
@pytest.mark.parametrize("where", [pl.lit(value=True), pl.col("centre") == "Centre B"])
def test_a_field_with_no_codes_at_all_is_refused(column, where, some, tables):
    emptied = some.with_columns(pl.when(~where).then(column).alias(column))
    with refused("congenital.no_codes", column=column):
        congenital.monitor(emptied, tables)
    assert risks(emptied, tables, as_given=True).count() == risks(some, tables).count()


@pytest.mark.parametrize(
    "names",
    [
        ("Comorbidity", "Comorbidity_b"),
        ("Comorbidity A", "Comorbidity B"),
        ("comorbidities", "Comorbidities 2"),
        (COMORBIDITY, "Other comorbidities"),
        (COMORBIDITY, "Secondary diagnosis"),
    ],
)
def test_codes_are_read_from_every_column_that_holds_them(names, some, tables):
    first, rest = (pl.col(COMORBIDITY).str.slice(*part) for part in ((0, 6), (7,)))
    divided = (
        some.with_columns(_a=first, _b=rest)
        .drop(COMORBIDITY)
        .rename(dict(zip(("_a", "_b"), names, strict=True)))
    )
    assert risks(divided, tables).equals(risks(some, tables))


def test_codes_of_another_time_and_mere_numbers_are_not_read(records, tables):
    others = {"Previous procedure": "121000", "Postoperative diagnosis": "910004", "procedure_id": 555001}
    found = congenital.score(records({}, **others), tables)
    assert found["prais4_risk", "prais4_note"].row(0) == (risks(records({}), tables)[0], None)


@pytest.mark.filterwarnings("default::periop.errors.PeriopWarning")
def test_a_slipped_decimal_point_gives_no_risk(records, tables):
    given = records({"weight_kg": 51.3}, {"weight_kg": 5.13}, {"age_years": 0.02, "weight_kg": 0.5})
    with warned("congenital.odd_weight"):
        found = congenital.score(given, tables)
    assert found["prais4_note"].to_list() == ["weight implausible for age", None, None]
    assert found["prais4_risk"].is_null().to_list() == [True, False, False]
    assert risks(given, tables, any_weight=True).count() == 3


def test_a_file_in_pounds_is_refused_until_it_is_declared(some, tables):
    in_pounds = some.with_columns(pl.col(WEIGHT) / 0.45359237)
    with refused("congenital.weights_misfit_ages", unit="lb"):
        congenital.monitor(in_pounds, tables)
    declared = risks(in_pounds, tables, mapping={"weight": {"unit": "lb"}})
    assert declared.sum() == pytest.approx(risks(some, tables).sum())


def test_ages_in_another_unit_or_in_whole_years_are_refused(records, tables):
    with refused("congenital.weights_misfit_ages", name="age"):
        congenital.score(records(*({"age_years": 3.5 + n} for n in range(12))), tables)
    with refused("congenital.ages_in_whole_years"):
        congenital.score(records({"age_years": 0}), tables)


@pytest.mark.parametrize("word", ["unknown", "#REF!"])
@pytest.mark.parametrize(
    ("row", "field"),
    [
        *(
            (0, field)
            for field in ("weight_kg", "procedure_type", "procedures", "comorbidities", "operation_date")
        ),
        (1, "death_date"),
        (1, "operation_date"),
    ],
)
def test_an_episode_with_an_unreadable_field_is_left_out_whole(row, field, word, records, tables):
    rows = [
        {"patient": "a", "operation_date": "2023-01-01"},
        {"patient": "a", "operation_date": "2023-01-09", "death_date": "2023-01-12"},
        {"patient": "b", "operation_date": "2023-01-02"},
    ]
    rows[row] |= {field: word}
    result = congenital.monitor(records(*rows, weight_kg="6", death_date=None), tables, follow_up_end=END)
    assert (result.n, result.observed, result.excluded) == (1, 0, 2)


def test_an_unknown_age_at_death_or_status_at_discharge_is_no_survival(records, tables):
    changes = ({"death_age": "NK"}, {"discharge_status": "#REF!"}, {"death_age": "0.52"}, {})
    rows = [{"patient": f"p{n}", "operation_date": n, **each} for n, each in enumerate(changes)]
    result = congenital.monitor(
        records(*rows, death_age=None, discharge_status="A"), tables, follow_up_end=END
    )
    assert (result.n, result.observed, result.excluded) == (2, 1, 2)


def test_an_unreadable_discharge_makes_no_second_episode(records, tables):
    rows = (
        {"operation_date": 0, "discharge_date": "#REF!"},
        {"operation_date": 50, "discharge_date": "2023-03-30"},
    )
    assert congenital.monitor(records(*rows, patient="a", death_date=None), tables, follow_up_end=END).n == 1


def test_a_field_that_stops_being_filled_is_refused(some, tables):
    date = "3.01 Date of procedure"
    stopped = some.with_columns(pl.when(pl.col(date).rank() < 300).then(COMORBIDITY).alias(COMORBIDITY))
    with refused("congenital.no_codes", column=COMORBIDITY):
        congenital.score(stopped, tables)


def test_codes_that_are_spread_over_several_rows(some, tables):
    joined = some.with_columns(pl.col(COMORBIDITY).str.split(";")).explode(COMORBIDITY, empty_as_null=True)
    continued = pl.concat(
        [some.head(40), pl.DataFrame({COMORBIDITY: ["910003"], "synthetic": ["yes"]})], how="diagonal"
    )
    for table in (joined, continued):
        with refused("congenital.split_records"):
            risks(table, tables)
        assert len(risks(table, tables, as_given=True)) == table.height


def test_what_the_extracts_other_columns_say(some, tables):
    death = pl.col("date_of_death")
    undated = some.with_columns(
        vital_status=pl.when(death.is_null()).then(pl.lit("Alive")).otherwise(pl.lit("Dead")),
        date_of_death=pl.when(death == death.min()).then(death),
    )
    with refused("deaths.undated"):
        congenital.monitor(undated, tables, follow_up_end=END)
    with refused("cohort.voided_rows", row=6):
        congenital.monitor(some.with_columns(cancelled=pl.int_range(600) == 5), tables, follow_up_end=END)
