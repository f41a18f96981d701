"""Finding the rows of a table of counts that are totals of other rows."""

import re

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.tables.loaded import Categories
from periop.vocabulary.spelling import plain

_UNITS = "(?:units?|hospitals?|cent(?:re|er)s?|sites?|trusts?|providers?|surgeons?|teams?|cases|operations)"
_SURELY = re.compile(
    rf"\W*(?:(?:grand|sub|overall|national)\W?)?(?:totals?|sum|all|overall|combined)"
    rf"(?:\W+(?:of |for )?(?:all )?{_UNITS})?\W*"
)
_PERHAPS = re.compile(r"total|\b(?:all|overall|sum|combined|national|average|mean)\b")
_FEWEST_PARTS = 4  # fewer units could add up to another by chance


def find_totals(units: Categories, cases: FloatArray, deaths: FloatArray) -> tuple[BoolArray, BoolArray]:
    """The rows that are totals, and those that may be but were kept.

    A total is called just that; or has a word like it in its name and adds up the rows next to it; or, whatever its
    name, adds up all the other rows.
    """
    names = [*map(plain, units.labels), ""]
    totals = np.array([bool(_SURELY.fullmatch(name)) for name in names])[units.codes]
    hinted = np.array([bool(_PERHAPS.search(name)) for name in names])[units.codes] & ~totals
    counts = np.nan_to_num(np.column_stack([cases, deaths]))
    counts[units.codes < 0] = 0
    parts = np.where((totals | hinted)[:, None], 0, counts)
    running = np.vstack([[0, 0], np.cumsum(parts, axis=0)])
    for target in (running[:-1] - counts, running[:-1] + counts):
        found = np.minimum(np.searchsorted(running[:, 0], target[:, 0]), len(counts))
        totals |= hinted & (running[found] == target).all(axis=1)
    # By unit, since a table by unit and year has a total for each year.
    kept = ~totals & (units.codes >= 0)
    sums = np.zeros((len(names), 2))
    np.add.at(sums, units.codes[kept], counts[kept])
    others = np.count_nonzero(sums[:, 0]) - 1
    adds_up = kept & (2 * sums == sums.sum(axis=0)).all(axis=1)[units.codes] & (others >= 2)
    totals |= adds_up & (hinted | (others >= _FEWEST_PARTS))
    # Suppressed counts leave a total somewhat larger than the sum of its parts.
    outweighs = kept & (2 * sums[:, 0] >= sums[:, 0].sum())[units.codes] & (others >= _FEWEST_PARTS)
    named = np.array([bool(re.search("total|overall", name)) for name in names])[units.codes]
    totals |= outweighs & hinted
    return totals, (adds_up | outweighs | named) & ~totals
