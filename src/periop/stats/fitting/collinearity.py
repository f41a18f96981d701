"""Screening by variance inflation: dropping the worst column first, or admitting columns in order."""

import numpy as np

from periop.arrays import FloatArray
from periop.stats.regression import newton
from periop.stats.regression.logistic import dependent_columns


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


def inflated_columns(covariance: FloatArray, limit: float) -> list[tuple[int, float]]:
    """Columns to drop, worst first, until no variance inflation factor is above ``limit``.

    Each comes with its factor at that point. Of two that are equally inflated, the later one goes.
    """
    dropped = [(column, np.inf) for column in dependent_columns(covariance)]
    kept = np.delete(np.arange(len(covariance)), [column for column, _ in dropped])
    precision = np.linalg.inv(newton.unit_diagonal(covariance[np.ix_(kept, kept)])[0])
    while len(kept) and (factors := np.diag(precision)).max() > limit:
        worst = np.flatnonzero(factors > factors.max() * (1 - 1e-6))[-1]
        dropped.append((int(kept[worst]), float(factors[worst])))
        precision = precision - np.outer(precision[worst], precision[worst] / factors[worst])
    return dropped
