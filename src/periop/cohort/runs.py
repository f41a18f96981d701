"""Stretches of a table that come again in the same order, found from a hash of each row."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray

Hashes = NDArray[np.uint64]
MOST_COPIES = 4
_RUN_LENGTHS = (8, 32, 256)
_LONGEST_ROTA, _ROTA_SAMPLE = 100, 2000
_BITS_OF_SAFETY = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def all_differ(hashes: Hashes) -> bool:
    return bool(np.diff(np.sort(hashes)).all())


def in_runs(hashes: Hashes, copies: IntArray) -> BoolArray:
    """Stretches of rows that come again in the same order.

    A row's surprise is the bits against meeting it by chance, and nothing if it follows its like, as in a sorted
    table. A window counts if it has more than chance would give to any pair of places in the table.
    """
    rows = len(hashes)
    changes = np.append(True, hashes[1:] != hashes[:-1])
    if _is_a_rota(hashes, changes):
        return np.zeros(rows, dtype=bool)
    surprise = np.where(changes, np.log2(rows / np.maximum(copies - 1, 1)), 0)
    repeated = np.zeros(rows, dtype=bool)
    windows, width = hashes, 1
    for length in (length for length in _RUN_LENGTHS if 2 * length <= rows):
        while width < length:
            mixed = windows[:-width] * _MIXER
            windows, width = (mixed ^ (mixed >> np.uint64(29))) + windows[width:], 2 * width
        # A short run proves nothing unless its rows are rare ones.
        unfit = (copies == 1) | ((copies > MOST_COPIES) & (length == _RUN_LENGTHS[0]))
        starts = np.flatnonzero(
            (_window_sums(unfit, length) == 0)
            & (_window_sums(surprise, length) > 2 * np.log2(rows) + _BITS_OF_SAFETY)
        )
        if not all_differ(windows[starts]):
            _mark_runs(repeated, hashes, starts, windows[starts], length)
    return repeated


def _is_a_rota(hashes: Hashes, changes: BoolArray) -> bool:
    """Whether nearly all the rows come round in one short cycle, more often than an export is ever pasted."""
    longest = min(_LONGEST_ROTA, len(hashes) // (2 * MOST_COPIES + 1))
    places = longest + np.flatnonzero(changes[longest:])
    places = places[:: 1 + len(places) // _ROTA_SAMPLE]
    return any(
        (hashes[places] == hashes[places - period]).sum() > 0.8 * len(places)
        for period in range(2, longest + 1)
    )


def is_patterned(columns: Iterable[Hashes]) -> bool:
    """Whether most columns come round in cycles of their own, as in a made-up table. Pasting gives them all one."""
    periods = [period for period in map(_period, columns) if period > 1]
    return 2 * sum(period < max(periods) for period in periods) > len(periods)


def _period(cells: Hashes) -> int:
    """The length of the shortest cycle, or of the whole if there is none."""
    lengths = range(1, min(_LONGEST_ROTA, len(cells) // 2) + 1)
    return next((each for each in lengths if (cells[each:] == cells[:-each]).all()), len(cells))


def _window_sums(values: FloatArray | BoolArray, length: int) -> FloatArray:
    totals: FloatArray = np.append(0.0, np.cumsum(values))
    return totals[length:] - totals[:-length]


def _mark_runs(repeated: BoolArray, hashes: Hashes, starts: IntArray, windows: Hashes, length: int) -> None:
    """Mark each window that repeats an earlier one, as far as the two agree on either side."""
    order = np.argsort(windows, kind="stable")
    earlier, later = starts[order[:-1]], starts[order[1:]]
    # Windows that overlap are a short cycle, such as the days of the week.
    recurs = (np.diff(windows[order]) == 0) & (later - earlier >= length)
    gaps = np.zeros(len(hashes), dtype=np.intp)
    gaps[later[recurs]] = (later - earlier)[recurs]
    for start in np.flatnonzero((gaps > 0) & (gaps != np.roll(gaps, 1))):
        if not repeated[start]:
            gap = gaps[start]
            forwards = _agreeing(hashes[start:], hashes[start - gap : -gap])
            backwards = _agreeing(hashes[gap:start][::-1], hashes[: start - gap][::-1])
            repeated[start - backwards : start + forwards] = True


def _agreeing(one: Hashes, other: Hashes) -> int:
    """How many entries are equal before the first that is not."""
    return int(np.argmin(np.append(one == other, False)))
