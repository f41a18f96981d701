"""Binary search of many values at once."""

import numpy as np

from periop.arrays import FloatArray, IntArray

_BLOCK = 16_384


def count_below(ordered: FloatArray, values: FloatArray) -> IntArray:
    """``np.searchsorted(ordered, values)``, several times faster for many values in no order.

    NumPy searches for one value at a time and mispredicts half of its branches. Here a block of values
    that fits the cache takes each halving step together, with no branch.
    """
    steps = len(ordered).bit_length()
    padded = np.full(1 << steps, np.inf)
    padded[: len(ordered)] = ordered
    # levels[k][j] is the value to compare with at step k, after the earlier steps have spelled j in binary.
    levels = [padded[(1 << step) - 1 :: 2 << step].copy() for step in reversed(range(steps))]
    counts = np.zeros(len(values), dtype=np.intp)
    for start in range(0, len(values), _BLOCK):
        block, found = values[start : start + _BLOCK], counts[start : start + _BLOCK]
        for level in levels:
            is_above = level.take(found, mode="clip") < block
            found += found
            found += is_above
    return counts
