"""Ragged groups as a few rectangular tables, so that NumPy can treat all those of one size at once."""

import numpy as np

from periop.arrays import IntArray


def by_size(groups: IntArray, smallest: int = 1) -> list[IntArray]:
    """For each size of group, a table of positions in ``groups`` with a line for each group of that size."""
    sizes = np.bincount(groups)[groups]
    wanted = np.flatnonzero(sizes >= smallest)
    wanted = wanted[np.argsort(groups[wanted], kind="stable")]
    return [wanted[sizes[wanted] == size].reshape(-1, size) for size in np.unique(sizes[wanted])]
