"""Tells a collinear column from one whose spread was lost in rounding."""

import numpy as np

from periop.arrays import FloatArray
from periop.errors import InputError

_LEAST_SPREAD = 1e-4  # as a share of the values' size


def check_spread(label: str, values: FloatArray) -> None:
    """Refuses a column that would be dropped as a copy of the intercept, though it varies."""
    if 0 < np.ptp(values) < _LEAST_SPREAD * np.abs(values).max():
        raise InputError(
            "logistic.spread_too_small",
            '"{column}" varies too little beside its size to be fitted. '
            "Subtract a typical value from it, and try again.",
            column=label,
        )
