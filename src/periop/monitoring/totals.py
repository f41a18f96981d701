"""Finding the rows of a table of counts that are totals of other rows."""

import re
from collections.abc import Callable

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.tables.loaded import Categories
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


def _rows_added_up(counts: FloatArray, skipped: BoolArray) -> IntArray:
    """For each row, how many of the rows just above it, or just below, add up to its counts; 0 if none do."""
    running = np.vstack([[0, 0], np.cumsum(counts[~skipped], axis=0)])
    here = np.cumsum(~skipped)
    most = np.zeros(len(counts), dtype=np.intp)
    for target in (running[here] - counts, running[here] + counts):
        found = np.minimum(np.searchsorted(running[:, 0], target[:, 0]), len(running) - 1)
        most = np.maximum(most, np.abs(found - here) * (running[found] == target).all(axis=1))
    return most
