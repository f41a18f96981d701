"""Screening by variance inflation that prefers earlier columns."""

import numpy as np

from periop.arrays import FloatArray
from periop.stats import newton


def refused_in_order(covariance: FloatArray, limit: float) -> list[tuple[int, float]]:
    """Admit each column in turn, unless that would put some variance inflation factor above ``limit``.

    Returns the others, each with the factor that it would have caused. Of a test's latest, lowest and highest
    result this keeps the latest, which dropping the most inflated would lose, since it lies between the other two.
    """
    correlation, _ = newton.unit_diagonal(covariance)
    # The inverse of the admitted columns' Cholesky factor, whose columns' sums of squares are their factors.
    whitening, factors = np.zeros_like(correlation), np.zeros(len(correlation))
    refused = []
    for column, related in enumerate(correlation):
        explained = whitening @ related
        left = related[column] - explained @ explained
        if left < newton.SINGULAR:
            refused.append((column, np.inf))
            continue
        row = -explained @ whitening
        row[column] = 1
        if (worst := float((factors + row**2 / left).max())) > limit:
            refused.append((column, worst))
        else:
            whitening[column] = row / np.sqrt(left)
            factors += row**2 / left
    return refused
