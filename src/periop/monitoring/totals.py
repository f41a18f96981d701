"""Finding the rows of a table of counts that are totals of other rows."""

import re
from collections.abc import Callable

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.tables.columns.loaded import Categories
from periop.vocabulary.spelling import plain

_UNITS = "(?:units?|hospitals?|cent(?:re|er)s?|sites?|trusts?|providers?|surgeons?|teams?|cases|operations)"
_SURELY = re.compile(
    rf"\W*(?:(?:grand|sub|overall|national)\W?)?(?:totals?|sum|all|overall|combined)"
    rf"(?:\W+(?:of |for )?(?:all )?{_UNITS})?\W*"
)
_PERHAPS = re.compile(
    r"total|\b(?:all|overall|sum|combined|national|region|england|scotland|wales|uk|united kingdom|ireland)\b"
)
_FEWEST_PARTS = 4  # fewer units could add up to another by chance, as could round numbers
_FEWEST_CASES = 30


def find_totals(units: Categories, cases: FloatArray, deaths: FloatArray) -> tuple[BoolArray, BoolArray]:
    """The rows that are totals, and those that may be but were kept.

    A total is called just that; or has a word like it in its name and adds up the rows next to it; or, whatever its
    name, adds up all the other rows.
    """
    names = [*map(plain, units.labels), ""]

    def named(test: Callable[[str], object]) -> BoolArray:
        return np.array([bool(test(name)) for name in names])[units.codes]

    totals, says_total = named(_SURELY.fullmatch), named(re.compile("total|overall").search)
    hinted = named(_PERHAPS.search) & ~totals
    counts = np.where((units.codes < 0)[:, None], 0, np.nan_to_num(np.column_stack([cases, deaths])))
    neighbours = _rows_added_up(counts, totals | hinted)
    totals |= hinted & (neighbours >= np.where(says_total, 1, 2))

    # By unit, since a table by unit and year has a total for each year.
    kept = ~totals & (units.codes >= 0) & ~(np.isnan(cases) & np.isnan(deaths))
    sums = np.zeros((len(names), 2))
    np.add.at(sums, units.codes[kept], counts[kept])
    others = np.count_nonzero(sums[:, 0]) - 1
    excess = (2 * sums - sums.sum(axis=0))[units.codes]
    # A suppressed count leaves a total somewhat larger than the sum of its parts.
    suppressed = np.array([np.isnan(column[kept]).any() for column in (cases, deaths)])
    adds_up = kept & np.where(suppressed, excess >= 0, excess == 0).all(axis=1) & (others >= 2)
    beyond_chance = others >= _FEWEST_PARTS and not suppressed[0] and bool((sums[:, 0] % 10).any())
    totals |= adds_up & (says_total | (hinted & ~suppressed[0]) | beyond_chance)
    outweighs = kept & (excess[:, 0] >= 0) & (others >= _FEWEST_PARTS)
    return totals, (adds_up | outweighs | says_total) & ~totals


def find_subtotals(
    units: Categories, cases: FloatArray, deaths: FloatArray, rows: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Like `find_totals`, for those among ``rows`` that no name gives away: a unit's years together, or a region.

    Any one could add up by chance, so they are totals only if they run through the table.
    """
    totals, doubtful = np.zeros((2, len(rows)), dtype=bool)
    left = np.flatnonzero(rows & (units.codes >= 0) & (cases > 0))
    totals[left] = _totals_of_own_unit(units.codes[left], cases[left], deaths[left])
    left = left[~totals[left]]
    counts = np.nan_to_num(np.column_stack([cases, deaths]))[left]
    parts = _rows_added_up(counts, np.zeros(len(left), dtype=bool))
    adds_up = (parts >= 2) & (counts[:, 0] >= _FEWEST_CASES) & (counts[:, 1] > 0)
    sizes = counts[adds_up, 0]
    # Regions hold half of all the cases, or a third if there is also a grand total.
    if len(sizes) >= 2 and 3 * sizes.sum() >= counts[:, 0].sum() and (sizes % 10).any():
        totals[left[adds_up]] = True
    else:
        doubtful[left[adds_up & (parts >= 3)]] = True
    return totals, doubtful


def _totals_of_own_unit(unit: IntArray, cases: FloatArray, deaths: FloatArray) -> BoolArray:
    """A row for each unit that adds up its other rows, if most units with several rows have one."""
    sizes = np.bincount(unit)
    # A suppressed count makes the sum of the deaths NaN, which leaves the cases to decide.
    adds_up = (2 * cases == np.bincount(unit, cases)[unit]) & ~(
        abs(2 * deaths - np.bincount(unit, deaths)[unit]) > 0
    )
    found, firsts = np.unique(unit[adds_up], return_index=True)
    totals = np.zeros(len(unit), dtype=bool)
    if 2 * len(found) > max((sizes > 1).sum(), 2) and (sizes[found] > 2).any():
        totals[np.flatnonzero(adds_up)[firsts]] = True
    return totals


def _rows_added_up(counts: FloatArray, skipped: BoolArray) -> IntArray:
    """For each row, how many of the rows just above it, or just below, add up to its counts; 0 if none do."""
    running = np.vstack([[0, 0], np.cumsum(counts[~skipped], axis=0)])
    after = np.cumsum(~skipped)
    most = np.zeros(len(counts), dtype=np.intp)
    for here, direction in ((after - ~skipped, -1), (after, 1)):
        target = running[here] + direction * counts
        found = np.minimum(np.searchsorted(running[:, 0], target[:, 0]), len(running) - 1)
        most = np.maximum(most, np.abs(found - here) * (running[found] == target).all(axis=1))
    return most
