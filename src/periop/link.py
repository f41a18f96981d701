"""The logistic link, without SciPy, so that scoring one patient starts quickly."""

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import FloatArray


def expit(log_odds: ArrayLike) -> FloatArray:
    """Log odds to probability. Overflow gives exactly 0 or 1."""
    with np.errstate(over="ignore"):
        risk: FloatArray = 1 / (1 + np.exp(-np.asarray(log_odds, dtype=np.float64)))
    return risk


def logit(probability: ArrayLike) -> FloatArray:
    """Probability to log odds. 0 and 1 give infinities."""
    risk = np.asarray(probability, dtype=np.float64)
    with np.errstate(divide="ignore"):
        return np.log(risk / (1 - risk))
