"""A row that adds up others is never a unit, and a unit is not lost to a coincidence."""

import numpy as np
import polars as pl
import pytest
from checks import codes, refused

from periop.errors import TableError
from periop.monitoring.funnel.job import funnel

HEADER = "unit,cases,deaths"
UNITS = ("Ash,101,3", "Birch,207,5", "Cedar,153,9", "Elm,311,6")


def plot(table, **options):
    return funnel(table, unit="unit", cases="cases", deaths="deaths", **options)


def counts(result):
    return {unit.unit: (unit.n, unit.observed) for unit in result.units}


@pytest.mark.parametrize(
    "rows",
    [
        (*UNITS, "Total,772,23"),
        ("ALL HOSPITALS,772,23", *UNITS),
        (*UNITS, "Grand total:,9999,99"),
        (*UNITS[:3], "STATEWIDE,901,30", UNITS[3]),
        (*UNITS, "Narnia,772,23"),
        (*UNITS, ",772,23"),
        (*UNITS, "National average,193,5.75"),
        (*UNITS, "Fir,41,<5", "Narnia,813,25"),
        (*UNITS[:2], "North total,308,8", *UNITS[2:], "South total,464,15", "England,772,23"),
        ("Narnia,772,23", "North,308,8", *UNITS[:2], "South,464,15", *UNITS[2:]),
        (*UNITS, "Odd,254,12", "Even,518,11"),
    ],
)
def test_totals_are_not_units(csv, rows):
    result = plot(csv(HEADER, *rows), target=0.03)
    assert (list(counts(result)), result.n, result.observed) == (["Ash", "Birch", "Cedar", "Elm"], 772, 23)
    assert "funnel.totals_left_out" in codes(result.warnings)


@pytest.mark.parametrize(
    "rows",
    [
        (*UNITS, "All Saints,311,6"),
        (*UNITS, "National Heart Centre,2000,50"),
        (*UNITS, "Total hip replacement,95,1"),
        ("A,101,2", "B,202,4", "C,303,6"),
        tuple(f"U{n},{50 * 2**n},{2**n}" for n in range(7)),
    ],
)
def test_units_that_resemble_totals_are_kept(csv, rows):
    assert len(plot(csv(HEADER, *rows)).units) == len(rows)


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        (("North,333,9", "A,101,3", "B,112,4", "C,120,2", "D,91,1", "E,87,2"), 2),
        ((*UNITS, "England,9021,240"), 6),
        ((*UNITS, "Fir,<11,0", "Narnia,779,23"), 7),
        (("Partial,207,5", "Wedge,153,4", "Total,95,6"), 4),
    ],
)
def test_a_row_in_doubt_is_named_and_the_user_decides(csv, rows, row):
    with refused("funnel.perhaps_total", row=row):
        plot(csv(HEADER, *rows))
    kept, dropped = (plot(csv(HEADER, *rows), totals=word) for word in ("keep", "drop"))
    assert set(counts(kept)) - set(counts(dropped)) == {rows[row - 2].split(",")[0]}


@pytest.mark.parametrize("name", ["County - All Hospitals", "STATEWIDE", "Narnia"])
def test_totals_are_sought_before_the_rows_are_chosen(csv, name):
    years = {
        2023: ("Ash,211,3", "Birch,305,6", "Cedar,187,2", "Elm,402,7", "Fir,263,4", f"{name},1368,22"),
        2024: ("Ash,224,4", "Birch,318,5", "Cedar,173,3", f"{name},1391,24", "Elm,395,8", "Fir,281,4"),
    }
    table = csv(f"{HEADER},year", *(f"{row},{year}" for year, rows in years.items() for row in rows))
    result = plot(table, where="year=2024")
    assert (len(result.units), result.observed) == (5, 24)
    assert list(counts(plot(table, where=["year=2024", "cases>300"]))) == ["Birch", "Elm"]


@pytest.mark.parametrize("label", ["all", "2021-22"])
def test_a_units_own_total_is_not_added_to_its_years(csv, label):
    rows = (
        "A,101,3,1",
        "A,112,4,2",
        "A,213,7,{}",
        "B,178,3,{}",
        "B,91,1,1",
        "B,87,2,2",
        "C,40,1,2",
        "C,40,1,{}",
    )
    table = csv(f"{HEADER},year", *(row.format(label) for row in rows))
    for where in ((), f"year={label}"):
        assert counts(plot(table, where=where)) == {"A": (213, 7), "B": (178, 3), "C": (40, 1)}
    by_chance = csv(HEADER, "A,10,1", "A,20,1", "A,30,2", "B,10,0", "B,11,0")
    assert counts(plot(by_chance, as_given=True))["A"] == (60, 4)


def test_totals_that_are_chosen_without_their_parts_are_the_units(csv):
    north = ("North,333,9,r", "A,101,3,h", "B,112,4,h", "C,120,2,h")
    table = csv(f"{HEADER},level", *north, "South,178,3,r", "D,91,1,h", "E,87,2,h")
    assert list(counts(plot(table))) == list("ABCDE")
    assert list(counts(plot(table, where="level=r"))) == ["North", "South"]


def hospitals(seed):
    """Two years of up to 40 hospitals, large or small."""
    random = np.random.default_rng(seed)
    size = random.integers(9, 40)
    cases = np.ceil(random.lognormal(random.uniform(4, 6), 0.7, size) * random.uniform(0.8, 1.2, (2, size)))
    return pl.DataFrame(
        {
            "unit": [f"H{n}" for n in range(size)] * 2,
            "region": [f"R{3 * n // size}" for n in range(size)] * 2,
            "year": np.repeat([2023, 2024], size),
            "cases": cases.ravel().astype(int),
            "deaths": random.binomial(cases.ravel().astype(int), 0.03),
        }
    )


@pytest.mark.parametrize("seed", range(12))
def test_subtotals_in_any_order_change_nothing_or_are_refused(seed):
    table = hospitals(seed)
    wanted = counts(plot(table, totals="keep"))
    assert len(wanted) == table["unit"].n_unique()
    sums = pl.col("cases", "deaths").sum()
    layers = [
        table.group_by("region", "year", maintain_order=True).agg(sums).with_columns(unit="region"),
        table.group_by("year", maintain_order=True).agg(sums).with_columns(unit=pl.lit("Narnia")),
    ]
    whole = pl.concat([table, *layers[: 1 + seed % 2]], how="diagonal")
    for order in (whole, whole.sort("year", "region"), whole.sample(fraction=1, shuffle=True, seed=seed)):
        try:
            assert counts(plot(order)) == wanted
        except TableError as error:
            assert (error.code, counts(plot(order, totals="keep"))) == ("funnel.perhaps_total", wanted)  # noqa: PT017
