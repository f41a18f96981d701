"""How much one patient's risk depends on the sample that the model was fitted to.

Riley and Collins, Biom J 2023;65:2200302.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.link import expit
from periop.results import NOT_IN_JSON

_FOLLOWED = 400


class FollowedPatients(NamedTuple):
    """The ``patterns`` whose risks are kept from each resample, and the share of the patients that each stands for."""

    patterns: IntArray
    risk: FloatArray
    weights: FloatArray

    @classmethod
    def among(cls, risk: FloatArray, patients: FloatArray) -> "FollowedPatients":
        """All of a few patterns. Of many, a systematic sample that favours the rare high risks."""
        order = np.argsort(risk, kind="stable")
        if len(order) <= _FOLLOWED:
            return cls(order, risk[order], patients[order] / patients.sum())
        favour = np.sqrt(risk[order].clip(1e-6))
        reach = np.cumsum(patients[order] * favour)
        marks = (np.arange(_FOLLOWED) + 0.5) / _FOLLOWED * reach[-1]
        chosen, times = np.unique(reach.searchsorted(marks), return_counts=True)
        weights = times / favour[chosen]
        return cls(order[chosen], risk[order[chosen]], weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Instability:
    """``mean_error`` is the mean absolute gap between a patient's risk and those from the resamples' models.

    For the patients who were followed, ``errors`` has each one's gap, and ``centiles`` the 2.5th, 25th, 75th and
    97.5th centiles of their risks.
    """

    mean_error: float
    risk: FloatArray = field(metadata=NOT_IN_JSON, repr=False)
    errors: FloatArray = field(metadata=NOT_IN_JSON, repr=False)
    centiles: FloatArray = field(metadata=NOT_IN_JSON, repr=False)

    @classmethod
    def of(cls, followed: FollowedPatients, log_odds: FloatArray) -> Self:
        """``log_odds`` has a row for each resample's model."""
        risks = expit(log_odds)
        errors = np.abs(risks - followed.risk).mean(axis=0)
        centiles = np.quantile(risks, [0.025, 0.25, 0.75, 0.975], axis=0)
        return cls(float(followed.weights @ errors), followed.risk, errors, centiles)
