"""Death, from the predictors as well as the complications' risks.

Each interval between horizons has a GAM for dying in it, among those alive at its start. Its log odds are then stacked
with the complications' and the previous horizon's, all out of sample. Breiman, Mach Learn 1996;24:49.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from periop.arrays import BoolArray, FloatArray
from periop.development.methods.gam.tables import Gam
from periop.link import expit
from periop.models.ranges import on_scale

_SPREAD = 0.3  # of each weight, about the direct model's alone, before any death is seen
_LEAST_WEIGHT = 0.005


@dataclass(frozen=True, eq=False)
class Hazard:
    """The log odds of dying in an interval: ``direct``'s, and ``weights`` times those of some earlier outcomes."""

    direct: Gam
    weights: FloatArray

    @classmethod
    def stacked(
        cls, direct: Gam, own: FloatArray, earlier: FloatArray, died: BoolArray, at_risk: BoolArray
    ) -> tuple["Hazard", FloatArray]:
        """The hazard, and its log odds given the ``own`` ones of ``direct``. No weight is negative."""
        features, outcome = np.column_stack([own, earlier])[at_risk], died[at_risk]
        centre = features.mean(axis=0)
        design = np.asfortranarray(np.column_stack([np.ones(len(features)), features - centre]))
        expected = np.eye(design.shape[1])[1]
        penalty = np.append(1e-6, np.full(len(centre), _SPREAD**-2))
        found = np.append(centre[0], expected[1:])
        for _ in range(30):
            risk = expit(design @ found)
            information = (design.T * (risk * (1 - risk))) @ design + np.diag(penalty)
            response = information @ found + design.T @ (outcome - risk) - penalty * (found - expected)
            # The intercept may have either sign, so it is solved for afterwards.
            share = information[0, 1:] / information[0, 0]
            root = np.linalg.cholesky(information[1:, 1:] - np.outer(share, information[0, 1:]))
            weights = scipy.optimize.nnls(root.T, np.linalg.solve(root, response[1:] - share * response[0]))[
                0
            ]
            weights[weights < _LEAST_WEIGHT] = 0
            step = np.append(response[0] / information[0, 0] - share @ weights, weights) - found
            found += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-3:
                break
        shift = found[0] - centre @ found[1:]
        hazard = cls(direct.scaled(float(found[1]), float(shift)), found[2:])
        return hazard, found[1] * own + shift + earlier @ hazard.weights


def with_horizon(complications: FloatArray, before: FloatArray | None) -> FloatArray:
    """The log odds that a hazard weighs: each complication's, and then that of death by the previous horizon."""
    return complications if before is None else np.column_stack([complications, on_scale(before, "logit")])


def accumulated(before: FloatArray | None, log_odds: FloatArray) -> FloatArray:
    """The risk of death by the end of an interval, which cannot be less than that ``before`` it."""
    return expit(log_odds) if before is None else before + (1 - before) * expit(log_odds)
