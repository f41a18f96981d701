"""X'WX and x'Ax for many sets of weights, or many matrices, that share one design."""

from functools import cache
from typing import TypeAlias

import numpy as np
import scipy

from periop.arrays import FloatArray, IntArray

SparsePairs: TypeAlias = "scipy.sparse.csr_array | None"

_SPARSE_BELOW = 0.15  # the share of products that are not zero
_FEWEST_PRODUCTS, _MOST_KEPT = 1_000_000, 20_000_000


@cache
def _pairs(columns: int) -> tuple[IntArray, IntArray]:
    first, second = np.triu_indices(columns)
    return first, second


def _shares_products(replicates: int, columns: int) -> bool:
    """Whether it pays to multiply each pair of columns once, for all the replicates."""
    return replicates >= max(6, columns / 3) and columns <= 150


def _pair_products(design: FloatArray) -> FloatArray:
    """A row for each pair of columns, in the order of `_pairs`."""
    columns = np.ascontiguousarray(design.T)
    products, start = np.empty((len(_pairs(len(columns))[0]), len(design))), 0
    for index, column in enumerate(columns):
        np.multiply(columns[index:], column, out=products[start : (start := start + len(columns) - index)])
    return products


def sparse_pairs(design: FloatArray) -> SparsePairs:
    """Each row's products of pairs of columns, if so few are not zero that it pays to keep them for every resample.

    That is usual with categories, since a patient has one level of each.
    """
    rows, columns = design.shape
    filled, products = np.count_nonzero(design, axis=1), rows * columns * (columns + 1) // 2
    kept = filled @ (filled + 1) // 2
    if columns > 150 or products < _FEWEST_PRODUCTS or kept > min(_SPARSE_BELOW * products, _MOST_KEPT):
        return None
    blocks = (_pair_products(design[start : start + 1024]).T for start in range(0, rows, 1024))
    return scipy.sparse.vstack([scipy.sparse.csr_array(block) for block in blocks], format="csr")


def cross_products(design: FloatArray, weights: FloatArray, pairs: SparsePairs = None) -> FloatArray:
    """X'WX for each row of ``weights``. ``pairs`` are the design's `sparse_pairs`."""
    replicates, columns = len(weights), design.shape[1]
    products = np.empty((replicates, columns, columns))
    if pairs is not None or _shares_products(replicates, columns):
        first, second = _pairs(columns)
        sums = weights @ (_pair_products(design).T if pairs is None else pairs)
        products[:, first, second] = products[:, second, first] = sums
    elif columns <= 8:
        transposed = np.ascontiguousarray(design.T)
        for replicate, weight in enumerate(weights):
            products[replicate] = (transposed * weight) @ transposed.T
    else:
        for replicate, root in enumerate(np.sqrt(weights)):
            scaled = design * root[:, None]
            products[replicate] = scaled.T @ scaled  # NumPy sends this to syrk, which does half the work
    return products


def quadratic_forms(design: FloatArray, matrices: FloatArray, pairs: SparsePairs = None) -> FloatArray:
    """x'Ax for each symmetric matrix A and each row x of the design."""
    if pairs is None and not _shares_products(len(matrices), design.shape[1]):
        return np.array([np.einsum("ij,ij->j", matrix @ design.T, design.T) for matrix in matrices])
    first, second = _pairs(design.shape[1])
    entries = matrices[:, first, second] * np.where(first == second, 1, 2)
    return np.asarray(entries @ (_pair_products(design) if pairs is None else pairs.T))
