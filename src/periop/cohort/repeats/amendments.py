"""Telling a row that amends an earlier one from a second operation on the same day, which looks just like it.

Only its place in the table, or a column of versions, can show which it is.
"""

import re
from collections.abc import Iterable

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.repeats.runs import Hashes, originals

NAMED_AS_VERSION = re.compile(
    r"(?:record|row|form)?(?:version|revision|amendment)(?:no|num|number)?"
    r"|(?:is)?(?:amended|corrected|superseded|current|latest)(?:flag|record|version)?"
)
NAMED_AS_OPERATION = re.compile(
    r"(?:op|operation|proc|procedure|surgery|opcs4?|cpt)(?:name|code|type|performed|description|no|number|id|time)?"
    r"|(?:is)?reop(?:eration)?|returntotheatre|starttime"
)
"""Two rows that differ in such a column are two operations, wherever they stand."""
_RARE, _SHARE_LATE = 1e-4, 0.05


def amendments(
    again: BoolArray,
    original: IntArray,
    days: FloatArray,
    versions: Iterable[Hashes],
    operations: Iterable[Hashes],
) -> BoolArray:
    """Those of the rows that have their ``original``'s identifier and day ``again``, and seem to replace it."""
    found = _out_of_turn(again, original, days) | _appended(again, original)
    for cells in operations:
        found &= cells == cells[original]
    for cells in versions:
        changed = again & (cells != cells[original])
        # A table of only the latest versions has many beyond the first, and nearly all of them stand alone.
        if 2 * changed.sum() > len(cells) - originals(cells)[1].max():
            found |= changed
    return found


def _out_of_turn(again: BoolArray, original: IntArray, days: FloatArray) -> BoolArray:
    """In a table that is in order of date, a second operation stands among those of its own day."""
    for signed in (days, -days):
        is_late = signed < np.fmax.accumulate(signed)
        # A table that is sorted by hospital or specialty first goes through its dates several times.
        if (is_late & ~again).mean() < _SHARE_LATE:
            found: BoolArray = again & is_late & ~is_late[original]
            return found
    return np.zeros_like(again)


def _appended(again: BoolArray, original: IntArray) -> BoolArray:
    """The last rows of a table in any order, if too many of them repeat rows far above for that to be chance."""
    places = np.arange(len(again))
    apart = again & (original < places - 1)
    start = len(apart) - int(np.argmin(apart[::-1]))
    is_far = (places >= start) & (original < start - 1)
    return is_far if apart.mean() ** is_far.sum() < _RARE else np.zeros_like(again)
