"""Stretches of a table that come again in the same order, found from a hash of each row."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray

Hashes = NDArray[np.uint64]
MOST_COPIES = 4
_RUN_LENGTHS = (8, 32, 256)
_LONGEST_ROTA, _ROTA_SAMPLE = 100, 2000
_BITS_OF_SAFETY = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def count_different(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    return len(hashes) - int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def all_differ(hashes: Hashes) -> bool:
    return count_different(hashes) == len(hashes)


def mixed(hashes: Hashes, others: Iterable[Hashes]) -> Hashes:
    """One hash for each row of several columns of them."""
    for more in others:
        hashes = hashes * _MIXER
        hashes ^= hashes >> np.uint64(29)
        hashes += more
    return hashes


def originals(hashes: Hashes) -> tuple[IntArray, IntArray]:
    """For each row, the position of the first that is like it, and how many are. Both are of 32 bits."""
    order = np.argsort(hashes).astype(np.int32)
    ordered = hashes[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])).astype(np.int32)
    del ordered
    counts = np.diff(starts, append=np.int32(len(hashes)))
    original, copies = cast("IntArray", np.empty((2, len(hashes)), dtype=np.int32))
    original[order] = np.repeat(np.minimum.reduceat(order, starts), counts)
    copies[order] = np.repeat(counts, counts)
    return original, copies


def in_runs(hashes: Hashes, copies: IntArray) -> BoolArray:
    """Stretches of rows that come again in the same order.

    A row's surprise is the bits against meeting it by chance, and nothing if it follows its like, as in a sorted
    table. A window counts if it has more than chance would give to any pair of places in the table.
    """
    rows = len(hashes)
    if not _throughout(copies > 1, _RUN_LENGTHS[0]).any():
        return np.zeros(rows, dtype=bool)
    changes = np.append(True, hashes[1:] != hashes[:-1])
    if _is_a_rota(hashes, changes):
        return np.zeros(rows, dtype=bool)
    surprise = np.where(changes, np.log2(rows / np.maximum(copies - 1, 1)), 0)
    repeated = np.zeros(rows, dtype=bool)
    windows, width = hashes, 1
    for length in (length for length in _RUN_LENGTHS if 2 * length <= rows):
        while width < length:
            windows, width = mixed(windows[:-width], [windows[width:]]), 2 * width
        # A short run proves nothing unless its rows are rare ones.
        unfit = (copies == 1) | ((copies > MOST_COPIES) & (length == _RUN_LENGTHS[0]))
        starts = np.flatnonzero(
            _throughout(~unfit, length)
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


def _throughout(holds: BoolArray, length: int) -> BoolArray:
    """For each window of a ``length`` that is a power of two, whether all of it holds."""
    for step in range(length.bit_length() - 1):
        holds = holds[: -(2**step)] & holds[2**step :]
    return holds


def _window_sums(values: FloatArray, length: int) -> FloatArray:
    totals = np.cumulative_sum(values, include_initial=True)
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
