"""Screening by variance inflation."""

import numpy as np

from periop.arrays import FloatArray
from periop.stats.regression import newton


def refused_in_order(covariance: FloatArray, limit: float) -> list[tuple[int, float]]:
    """Admit each column in turn, unless its variance inflation factor on those already admitted is above ``limit``.

    Returns the others with their factors. Of a test's latest, lowest and highest result this keeps the latest,
    which dropping the most inflated would lose, since it lies between the other two.
    """
    correlation, _ = newton.unit_diagonal(covariance)
    root, refused = np.zeros_like(correlation), []  # the admitted columns' Cholesky factor
    for column, related in enumerate(correlation):
        left = related - root[column] @ root.T
        if left[column] * limit < 1:
            refused.append((column, 1 / float(left[column]) if left[column] > newton.SINGULAR else np.inf))
        else:
            root[:, column] = left / np.sqrt(left[column])
    return refused
