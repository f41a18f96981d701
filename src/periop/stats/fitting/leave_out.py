"""Each patient's log odds as if they had been left out of a logistic fit, without fitting again.

One Newton step from the fit to everyone. Rad and Maleki, J R Stat Soc B 2020;82:965.
"""

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.link import expit
from periop.stats.fitting.batches import by_size
from periop.stats.regression.logistic import LogisticFit


def left_out_log_odds(
    design: FloatArray, events: BoolArray, fit: LogisticFit, clusters: IntArray
) -> FloatArray:
    """Rows with one number in ``clusters`` are left out together. The penalty is held as it is."""
    log_odds = design @ fit.coefficients
    risk = expit(log_odds)
    weights, residuals = risk * (1 - risk), events - risk
    pulls = fit.covariance @ design.T
    variances = np.einsum("ij,ij->j", pulls, design.T)
    left_out = log_odds - variances * residuals / np.maximum(1 - weights * variances, 1e-6)
    for rows in by_size(clusters, smallest=2):
        x, pull = design[rows], pulls.T[rows]
        if rows.shape[1] <= design.shape[1]:
            among = x @ pull.mT
            moved = among @ np.linalg.solve(_one_less(weights[rows, None] * among), residuals[rows, None])
        else:
            # The same step, solved for the coefficients, which are now the fewer.
            leverage = pull.mT @ (weights[rows, None] * x)
            moved = x @ np.linalg.solve(_one_less(leverage), pull.mT @ residuals[rows, None])
        left_out[rows] = log_odds[rows] - moved[..., 0]
    return np.asarray(left_out)


def _one_less(matrices: FloatArray) -> FloatArray:
    return np.asarray((1 + 1e-6) * np.eye(matrices.shape[-1]) - matrices)
