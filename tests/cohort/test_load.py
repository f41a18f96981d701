import numpy as np
import polars as pl
import pytest
from checks import refused

from periop.cohort.ledger import Exclusion
from periop.cohort.load import load_cohort
from periop.cohort.predictions import Predictor


def outcomes(cells, event=None, name="y", **options):
    cohort = load_cohort(pl.DataFrame({name: cells}), options, outcome=name, event=event)
    return [
        bool(happened) if known else None
        for happened, known in zip(cohort.outcome, cohort.known, strict=True)
    ]


@pytest.mark.parametrize(
    ("cells", "event"),
    [
        ([1, 0, None], None),
        ([1.0, 0.0, float("nan")], None),
        ([True, False, None], None),
        ([" YES", "n", "NA"], None),
        (["Dead", "alive", "unknown"], None),
        (["Poor", "Good", ""], "poor"),
        ([2.0, 1.0, None], 2),
        ([0, 1, None], "0"),
    ],
)
def test_outcomes(cells, event):
    assert outcomes(cells, event) == [True, False, None]


@pytest.mark.parametrize(
    ("cells", "event", "code"),
    [
        ([1, 2], None, "outcome.unreadable"),
        (["Poor", "Good"], "Por", "outcome.no_such_event"),
        (["Dead", "Alive", "Lost"], "Dead", "outcome.several_non_events"),
        ([None, "NA"], None, "cohort.no_rows"),
    ],
)
def test_an_unclear_outcome_is_refused(cells, event, code):
    with refused(code):
        outcomes(cells, event)


def test_a_column_about_survival_needs_its_event_named():
    with refused("outcome.yes_may_be_alive"):
        outcomes([1, 0], name="Survived")
    assert outcomes([1, 0], 0, name="Survived") == [False, True]


def test_the_word_died_does_not_make_a_yes_for_survival_an_event():
    with refused("outcome.yes_may_be_alive"):
        outcomes(["Yes", "No"], "died", name="Survived")
    with refused("outcome.yes_may_be_alive"):
        load_cohort(pl.DataFrame({"alive": [1, 0]}), {"columns": {"died": "alive"}}, outcome="died")


@pytest.mark.parametrize("name", ["outcome", "status"])
def test_an_outcome_is_recoded_once(name):
    assert outcomes([1, 2], name=name, mapping={"outcome": {"values": {"1": "0", "2": "1"}}}) == [False, True]


@pytest.mark.parametrize(
    ("name", "cells"), [("asa", [1, 3, 9]), ("asa", ["II", "3E", "not done"]), ("age", [1, 70, 999])]
)
def test_a_code_for_unknown_is_not_ranked_as_the_highest(name, cells):
    frame = pl.DataFrame({name: cells})
    for use in ({"where": f"{name}>=3"}, {"predictors": [Predictor("marker", name)]}):
        with refused("columns.unusable_value: row 3", spellings=[str(cells[2])]):
            load_cohort(frame, {}, **use)


def test_a_mapping_says_what_further_outcome_values_mean():
    mapping = {"y": {"values": {"Home": "alive"}, "missing": ["Lost"]}}
    assert outcomes(["Dead", "home", "Lost"], mapping=mapping) == [True, False, None]


TABLE = pl.DataFrame(
    {
        "age": ["30", "65", ">89", "60-69", None],
        "ASA grade": ["1", "III", "3E", "II-III", "4"],
        "specialty": ["Obs", "GI", "colorectal", "dental", "general surgery"],
        "site": ["North", " north", "South", "NA", "East"],
        "day": ["2024-01-01", "30/06/2024 10:00", "2024-07-01", None, "2025-01-01"],
        "smoker": ["Y", "no", "TRUE", "0", None],
        "code": ["N", "F", "A", "0", "C"],
        "dose": ["1.50", "1,5", "15", "2", None],
        "y": [1, 0, 1, 1, 0],
    }
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("age>=65", [1, 2]),
        ("age < 70", [0, 1, 3]),
        ("age=65.0", [1]),
        ("asa=3", [1, 2]),
        ("ASA grade>=III", [1, 2, 4]),
        ("specialty!=obstetrics", [1, 2, 3, 4]),
        ("specialty=gastrointestinal", [1, 2]),
        ("specialty=dental", [3]),
        ("SITE=north|east", [0, 1, 4]),
        ("site!=North", [2, 4]),
        ("site=NA", [3]),
        ("asa=4|NA", [4]),
        ("age!=90", [0, 1, 3]),
        ("age=30|NA", [0, 4]),
        ("day=2024-06-30", [1]),
        ("code=N", [0]),
        ("dose=1.5", [0, 1]),
        ("smoker=yes", [0, 2]),
        ("day<2024-07-01", [0, 1]),
        ("day<=2024", [0, 1, 2]),
        ("day>2024", [4]),
        ("day>=2025", [4]),
        ("day<2025", [0, 1, 2]),
        ("day=2024", [0, 1, 2]),
        ("day!=2024", [4]),
        ("day<=2024-06", [0, 1]),
        ("day>June 2024", [2, 4]),
        ("day=06/2024|2025", [1, 4]),
        ("day=2024-Q3", [2]),
        ("day<=30/06/2024", [0, 1]),
        ("day>=1 Jul 2024", [2, 4]),
    ],
)
def test_where(where, rows):
    assert np.flatnonzero(load_cohort(TABLE, {}, where=where).included).tolist() == rows


@pytest.mark.parametrize(
    ("where", "code"),
    [
        ("site!=Nroth", "where.no_such_value"),
        ("site", "where.malformed"),
        ("asa!=1,2", "where.not_a_level"),
        ("day<=March", "where.not_a_date"),
        ("day<=01/02/2024", "where.not_a_date"),
        ("day<2024-02-30", "where.not_a_date"),
        ("age>old", "where.not_on_a_scale"),
    ],
)
def test_a_faulty_where(where, code):
    with refused(code):
        load_cohort(TABLE, {}, where=where)


def test_each_row_is_counted_under_its_first_reason_with_its_events():
    assert load_cohort(TABLE, {}, outcome="y", where=["age>=65", "site=north"]).exclusions == (
        Exclusion("not age >= 65", 1, 1, filtered=True),
        Exclusion("unknown whether age >= 65", 2, 1, filtered=True),
        Exclusion("not site = north", 1, 1, filtered=True),
    )


def predicted(kind, cells):
    (prediction,) = load_cohort(pl.DataFrame({"p": cells}), {}, predictors=[Predictor(kind, "p")]).predictions
    return [None if np.isnan(value) else value for value in prediction.values.tolist()]


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("risk", ["0,2", "1e-3", "12%", "", "<0.01"], [0.2, 0.001, 0.12, None, None]),
        ("risk_percent", ["0.2", "1.1", "12 %"], [0.002, 0.011, 0.12]),
        (
            "judgement",
            ["<1%", "1–2.5%", "2.6-5", "5.1-10", "10.1-50", ">50", None],
            [0.005, 0.0175, 0.0375, 0.075, 0.3, 0.75, None],
        ),
        ("risk", ["<1%", ">50%"], [0.005, 0.75]),
        ("marker", ["II", "I", "IV-VI"], [1, 0, 3]),
        ("marker", ["II", "III", "II-III"], [1, 2, None]),
        ("marker", ["-1.5", "80", ">89"], [-1.5, 80, pytest.approx(89)]),
    ],
)
def test_columns_as_predictors(kind, cells, expected):
    assert predicted(kind, cells) == expected


def test_per_cent_is_declared_and_never_guessed():
    in_percent = {"mapping": {"p": {"unit": "%"}}}
    with refused("risk.out_of_range", value=12.0):
        predicted("risk", [0.2, 12.0])
    with refused("risk.has_unit"):
        load_cohort(pl.DataFrame({"p": [0.2]}), in_percent, predictors=[Predictor("risk", "p")])
    with refused("risk.not_per_cent"):
        predicted("risk_percent", [0.5] * 100)
    declared = load_cohort(
        pl.DataFrame({"p": [0.5] * 100}), in_percent, predictors=[Predictor("risk_percent", "p")]
    )
    assert set(declared.predictions[0].values) == {0.005}


def test_outcomes_tell_probabilities_from_small_risks_in_per_cent():
    def load(deaths):
        table = pl.DataFrame({"p": [0.2] * 200, "y": [1] * deaths + [0] * (200 - deaths)})
        return load_cohort(table, {}, outcome="y", predictors=[Predictor("risk_percent", "p")])

    assert set(load(1).predictions[0].values) == {0.002}
    with refused("risk.not_per_cent"):
        load(40)


@pytest.mark.parametrize("damage", ["see notes", "#REF!", "unknown"])
@pytest.mark.parametrize(
    ("name", "values"), [("year", ["2023", "2024"]), ("smoker", ["no", "Y"]), ("asa", ["I", "3"])]
)
@pytest.mark.parametrize("sign", ["=", "!="])
def test_an_unreadable_cell_neither_meets_nor_fails_a_condition(name, values, sign, damage):
    cohort = load_cohort(pl.DataFrame({name: [damage, *values * 5]}), {}, where=f"{name}{sign}{values[0]}")
    condition = f"{name} {sign} {values[0]}"
    assert cohort.ledger.counts == {f"not {condition}": 5, f"unknown whether {condition}": 1}


def test_a_word_that_is_a_category_among_numbers_is_compared():
    wards = pl.DataFrame({"ward": ["1", "2", "3", "4", "ICU"] * 4})
    assert load_cohort(wards, {}, where="ward!=1").ledger.used == 16


def test_a_spreadsheet_error_is_not_known_to_be_missing():
    table = pl.DataFrame({"left": ["home", None, "#REF!"]})
    assert load_cohort(table, {}, where="left=NA").included.tolist() == [False, True, False]


def test_a_fingerprint_ignores_the_order_of_rows_and_notices_a_changed_outcome():
    def fingerprints(outcome, risk):
        return load_cohort(pl.DataFrame({"y": outcome}), {}, outcome="y").fingerprints(np.array(risk))

    assert (
        fingerprints([1, 0], [0.1, 0.2])
        == fingerprints([0, 1], [0.2, 0.1])
        != fingerprints([0, 1], [0.1, 0.2])
    )


def test_a_column_called_unit_beside_the_risks_need_not_be_loaded():
    table = pl.DataFrame({"died": [1, 0, 0], "risk": [0.3, 0.2, 0.1], "unit": ["Ash", "Elm", "Ash"]})
    cohort = load_cohort(table, {}, outcome="died", predictors=[Predictor("risk", "risk")])
    assert cohort.predictions[0].values.tolist() == [0.3, 0.2, 0.1]
