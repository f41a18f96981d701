"""Suppression, checked by a reader who has the JSON and knows how its tables overlap."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from periop.link import expit
from periop.validation.disclosure import DisclosureControl
from periop.validation.job import validate

COUNTS = {
    "n",
    "events",
    "lost",
    "missing",
    "missing_in_lost",
    "up",
    "down",
    "unchanged",
    "contradicted",
    "coverage",
}
COUNTS |= {"true_positives", "false_positives", "false_negatives", "true_negatives", "table", "patients"}


def is_small(*counts):
    return any(0 < count < 5 for count in counts)


def small(rows, event):
    return is_small((rows & event).sum(), (rows & ~event).sum())


def follows_from(shown, rows):
    """Whether adding and subtracting the sets of rows that are ``shown`` can leave exactly ``rows``."""
    weights = np.linalg.lstsq(shown.T, rows.astype(float))[0]
    return np.allclose(weights @ shown, rows)


def hospitals(seed, n=3000):
    """Hospitals lie within regions, one risk is a rescaling of the other, and the grade is behind both."""
    random = np.random.default_rng(seed)
    grade = random.choice(6, n, p=[0.3, 0.3, 0.25, 0.12, 0.028, 0.002])
    hospital = random.choice(12, n, p=np.arange(1, 13) / 78)
    log_odds = (grade - 5.5 + random.normal(0, 0.5, n)).round(1)
    return pl.DataFrame(
        {
            "died": random.random(n) < expit(log_odds),
            "risk": expit(log_odds),
            "rescaled": expit(0.8 * log_odds - 0.3),
            "grade": grade,
            "hospital": [f"h{each}" for each in hospital],
            "region": [f"r{each % 3}" for each in hospital],
        }
    )


def rows_of_levels(column, counted):
    """Checks each level's count. Levels too many to name are whatever the others leave."""
    names = column.cast(str).to_numpy()
    masks = [
        None if " others" in each["level"] else np.isin(names, each["level"].split(" or "))
        for each in counted
    ]
    for index, each in enumerate(counted):
        if masks[index] is None:
            others = [mask for mask in masks if mask is not None]
            masks[index] = ~np.any([np.zeros(len(names), dtype=bool), *others], axis=0)
        assert masks[index].sum() == each["n"]
    return masks


def shown_rows(table, result):
    shown = [np.ones(table.height, dtype=bool)]
    for name, found in result["predictors"].items():
        values = table[name].to_numpy()
        cuts = [
            *found["profile"]["cut_offs"][:-1],
            *(each["lowest"] for each in found["hosmer_lemeshow"]["groups"]),
        ]
        cuts += [each["threshold"] for each in found["net_benefit"]]
        tables = [*found["at_thresholds"], *(each["classification"] for each in found["at_chosen_cut_offs"])]
        shown += [values >= cut for cut in {*cuts, *(each["cut_off"] for each in tables if each)}]
    for name, breakdown in result["subgroups"].items():
        shown += rows_of_levels(table[name], breakdown["groups"])
    for variable in result["cohort"]:
        if not variable["centiles"]:
            shown += rows_of_levels(table[variable["name"]], variable["levels"])
    return np.unique(shown, axis=0)


def recoverable_small_cells(table, min_cell):
    result = validate(
        table,
        outcome="died",
        risk=["risk", "rescaled"],
        marker="grade",
        by=["hospital", "region", "grade"],
        min_cell=min_cell,
    ).to_dict()
    shown, event = shown_rows(table, result), table["died"].to_numpy()
    cells = [
        (table[name] == value).to_numpy() for name in ("hospital", "grade") for value in table[name].unique()
    ]
    found = [cell for cell in cells if small(cell, event) and follows_from(shown.astype(float), cell)]
    both_ways = [*shown, *~shown]
    found += [a & ~b for a in both_ways for b in both_ways if not (b & ~a).any() and small(a & ~b, event)]
    return len(found), result


def counts_in(value, key=None):
    if isinstance(value, dict):
        if isinstance(value.get("n"), int) and isinstance(value.get("events"), int):
            yield value["n"] - value["events"]
        for name, item in value.items():
            yield from counts_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from counts_in(item, key)
    elif key in COUNTS and isinstance(value, int):
        yield value


@pytest.mark.parametrize("seed", range(4))
def test_no_small_cell_is_shown_or_left_by_subtraction(seed):
    recovered, result = recoverable_small_cells(hospitals(seed), 5)
    assert recovered == 0
    assert not is_small(*counts_in(result))
    assert len(result["predictors"]["risk"]["at_thresholds"]) == 2
    assert len(result["subgroups"]["hospital"]["groups"]) > 3


def test_the_same_reader_finds_small_cells_when_nothing_is_suppressed():
    recovered, result = recoverable_small_cells(hospitals(0), 1)
    assert recovered > 0
    assert is_small(*counts_in(result))


def test_suppression_leaves_the_main_estimates_alone():
    plain, safe = (
        validate(hospitals(0), outcome="died", risk="risk", min_cell=size).predictors["risk"]
        for size in (1, 5)
    )
    for measure in ("auroc", "observed_expected", "brier", "calibration_slope", "ici", "at_thresholds"):
        assert getattr(safe, measure) == getattr(plain, measure)


def without_risk(table, rows):
    return table.with_columns(risk=table["risk"].clone().scatter(rows, None))


def test_a_few_excluded_rows_take_the_total_with_them():
    result = validate(
        without_risk(hospitals(0), [0, 1]), outcome="died", risk="risk", marker="grade", min_cell=5
    )
    assert (result.n, result.rows, result.eligible, result.lost_rate.estimate) == (2998, None, None, None)
    assert [(each.n, each.events) for each in result.exclusions] == [(None, None)]
    assert [each.coverage for each in result.predictors.values()] == [None, None]
    assert {level.lost for variable in result.cohort for level in variable.levels} == {None}


def test_a_few_deaths_among_the_excluded_are_withheld_but_their_number_is_not():
    table = hospitals(0)
    rows = [*table["died"].arg_true()[:2], *(~table["died"]).arg_true()[:40]]
    result = validate(without_risk(table, rows), outcome="died", risk="risk", min_cell=5)
    assert [(each.n, each.events) for each in result.exclusions] == [(42, None)]
    assert (result.rows, result.lost_rate.estimate) == (3000, None)


def test_a_small_reason_is_pooled_with_another():
    table = without_risk(hospitals(0), range(40))
    table = table.with_columns(died=table["died"].cast(int).scatter([100, 101], None))
    result = validate(table, outcome="died", risk="risk", min_cell=5)
    assert [(each.reason, each.n) for each in result.exclusions] == [("outcome unknown or risk missing", 42)]
    assert (result.predictors["risk"].coverage, result.lost_rate.estimate) == (None, None)


def test_a_cohort_that_is_itself_a_small_cell_gives_the_same_whatever_its_counts():
    one, other = (
        validate(pl.DataFrame({"y": [1] * deaths + [0] * n, "p": 0.1}), outcome="y", risk="p", min_cell=5)
        for deaths, n in ((2, 20), (4, 31))
    )
    assert one.withheld
    assert one.to_json() == other.to_json()


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.integers(0, 4), st.booleans(), st.integers(1, 9)),
        min_size=1,
        max_size=12,
    ),
    st.booleans(),
)
def test_no_small_cell_of_two_divisions_follows_from_their_margins(cells, ordered):
    first, second, event = (
        np.repeat(column, [cell[3] for cell in cells]) for column in list(zip(*cells, strict=True))[:3]
    )
    ledger = DisclosureControl(event, 5)
    assume(ledger.is_safe)
    a = ledger.pool(first, 5)[first]
    b = (ledger.merge if ordered else ledger.pool)(second, 5)[second]
    shown = np.array([division == block for division in (a, b) for block in range(5)], dtype=float)
    crossed = [(a == i) & (b == j) for i in range(5) for j in range(5)]
    assert not any(
        small(rows, event) and follows_from(shown, rows) for rows in [*crossed, *shown.astype(bool)]
    )


def test_ordered_levels_are_merged_no_more_than_they_need_be():
    codes = np.repeat(np.arange(40), 50)
    blocks = DisclosureControl(np.arange(len(codes)) % 50 < 3, 5).merge(codes, 40)
    assert np.unique(blocks, return_counts=True)[1].tolist() == [2] * 20
