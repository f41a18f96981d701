"""The risk-adjusted CUSUM. Steiner, Cook, Farewell and Treasure, Biostatistics 2000;1:441."""

from math import log

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray

_LONGEST_STRETCH = 4096


def cusum_weights(outcome: BoolArray | bool, risk: FloatArray, odds_ratio: float) -> FloatArray:
    """Each operation's log likelihood ratio, for odds multiplied by ``odds_ratio`` against odds as predicted."""
    return np.asarray(outcome * log(odds_ratio) - np.log1p((odds_ratio - 1) * risk))


def cusum(
    outcome: BoolArray, risk: FloatArray, odds_ratio: float, limit: float
) -> tuple[FloatArray, IntArray]:
    """The chart after each operation, and the positions at which it reached ``limit``.

    It is never negative, whichever way the odds change, and starts again from zero after a signal.
    """
    chart, done, carried, stretch = np.empty(len(risk)), 0, 0.0, _LONGEST_STRETCH
    while done < len(chart):
        # Until it signals, the chart is the running total's height above its lowest point so far.
        rows = slice(done, done + stretch)
        total = carried + cusum_weights(outcome[rows], risk[rows], odds_ratio).cumsum()
        values = chart[rows] = total - np.minimum(np.minimum.accumulate(total), 0)
        first = int((values >= limit).argmax())
        kept, carried = (first + 1, 0.0) if values[first] >= limit else (len(values), values[-1])
        done, stretch = done + kept, min(4 * kept + 64, _LONGEST_STRETCH)
    return chart, np.flatnonzero(chart >= limit)
