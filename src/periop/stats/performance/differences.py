"""Paired differences between two risks for the same patients, in Brier score and in net benefit."""

from dataclasses import dataclass, field

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.stats.estimate import Difference


@dataclass(frozen=True)
class NetBenefitDifference(Difference):
    threshold: float = field(kw_only=True)


def brier_changes(event: BoolArray, a: FloatArray, b: FloatArray) -> FloatArray:
    """Each patient's squared error under ``b``, less that under ``a``."""
    return (b - a) * (b + a - 2 * event)


def benefit_changes(event: BoolArray, a: FloatArray, b: FloatArray, threshold: float) -> FloatArray:
    """What each patient adds to the net benefit of ``b``, less what they add to that of ``a``."""
    moved = (b >= threshold).view(np.int8) - (a >= threshold).view(np.int8)
    return np.asarray(moved * np.where(event, 1.0, -threshold / (1 - threshold)))


def mean_difference(changes: FloatArray, level: float) -> Difference:
    """The mean of the patients' changes, with a paired z test."""
    if len(changes) < 2:
        return Difference.not_estimable("there is only one patient")
    return Difference.z_test(float(changes.mean()), float(changes.std(ddof=1) / np.sqrt(len(changes))), level)
