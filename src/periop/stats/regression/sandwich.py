"""The covariance of a logistic fit whose rows are not independent."""

from dataclasses import replace

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.stats.regression.logistic import LogisticFit


def cluster_robust(
    fit: LogisticFit, design: FloatArray, residuals: FloatArray, clusters: IntArray
) -> LogisticFit:
    """With the sandwich covariance of ``rms::robcov``, but no variance below the model's own.

    For a level with hardly any events the sandwich is far too small.
    """
    scores = np.array([np.bincount(clusters, column * residuals) for column in design.T])
    robust = fit.covariance @ (scores @ scores.T) @ fit.covariance
    return replace(fit, covariance=robust + np.diag(np.diag(fit.covariance - robust).clip(0)))
