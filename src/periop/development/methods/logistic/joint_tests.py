"""Wald tests of each whole predictor, and of its curvature, as ``anova`` gives them in rms."""

from dataclasses import dataclass

import numpy as np

from periop.arrays import BoolArray
from periop.development.design.effects import Effect, Interaction, SplineEffect
from periop.development.methods.logistic.method import RegressionFit
from periop.stats.fitting.elimination import chi_squared_p, wald_statistic


@dataclass(frozen=True)
class WaldTest:
    statistic: float
    df: int
    p: float


@dataclass(frozen=True)
class JointTest(WaldTest):
    """A predictor is tested with its interactions. ``nonlinear`` tests whether a straight line would do."""

    nonlinear: WaldTest | None = None


def joint_tests(fit: RegressionFit) -> dict[str, JointTest]:
    """None for the lasso, which has no standard errors, or for a model that was shrunk to nothing."""
    if not (np.diag(fit.selection.fit.covariance) > 0).all():
        return {}
    tests = {}
    for name in fit.layout.variables:
        own, curved = np.zeros((2, len(fit.coefficients)), dtype=np.bool_)
        for effect, span in fit.used:
            if name in (each.name for each in (effect, *effect.parts)):
                own[span], curved[span] = True, _curved(effect, name)
        if whole := _wald(fit, own):
            tests[name] = JointTest(**vars(whole), nonlinear=_wald(fit, curved))
    return tests


def _curved(effect: Effect, name: str) -> BoolArray:
    """The effect's columns that are not straight in the predictor ``name``."""
    if isinstance(effect, Interaction):
        return np.logical_or.outer(_curved(effect.first, name), _curved(effect.second, name)).ravel()
    return (np.arange(len(effect.labels)) > 0) & (isinstance(effect, SplineEffect) and effect.name == name)


def _wald(fit: RegressionFit, chosen: BoolArray) -> WaldTest | None:
    if not len(columns := np.flatnonzero(chosen[fit.selection.columns])):
        return None
    statistic = wald_statistic(fit.selection.fit, columns)
    return WaldTest(statistic, len(columns), chi_squared_p(statistic, len(columns)))
