"""Each predictor's effect on a typical patient, for the effect plots and the nomogram."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from periop.arrays import FloatArray
from periop.development.design.dataset import Category, Dataset, Predictor
from periop.development.design.description import heading
from periop.development.methods.logistic.method import RegressionFit

_POINTS = 120


@dataclass(frozen=True, eq=False)
class EffectProfile:
    """The log odds, and their standard errors, at each of ``x`` and then at each of ``levels``.

    A number's only level is the missing one, if any were missing. ``typical`` is the log odds of the typical patient,
    who has the median of each number and the commonest level of each category.
    """

    label: str
    x: FloatArray
    levels: list[str]
    log_odds: FloatArray
    errors: FloatArray
    typical: float


def effect_profiles(fit: RegressionFit, data: Dataset) -> list[EffectProfile]:
    usual = {name: _usual(predictor) for name, predictor in data.predictors.items()}
    typical = float(fit.log_odds(data.made_up(usual, 1))[0])
    used = {each.question.name for each in fit.preprocessors}
    profiles = []
    for name in filter(used.__contains__, data.predictors):
        x, levels, values = _shown(data.predictors[name])
        design = fit.layout.matrix(data.made_up({**usual, name: values}, len(values))).T
        kept = design[fit.selection.columns]
        errors = np.sqrt((kept * (fit.selection.fit.covariance @ kept)).sum(axis=0).clip(0))
        label = heading(data.predictors[name].question)
        profiles.append(EffectProfile(label, x, levels, fit.coefficients @ design, errors, typical))
    return profiles


def usual_span(values: FloatArray) -> tuple[float, float]:
    """The 1st to the 99th centile. A value that most patients share, such as no transfusions, counts only once."""
    median = np.nanmedian(values)
    if (values == median).mean() > 0.5:
        values = np.append(values[values != median], median)
    low, high = np.nanquantile(values, [0.01, 0.99], method="nearest")
    low, high = min(low, median), max(high, median)
    return (float(low), float(high)) if low < high else (float(np.nanmin(values)), float(np.nanmax(values)))


def _usual(predictor: Predictor) -> float:
    if isinstance(predictor, Category):
        return int(np.bincount(predictor.values).argmax())
    return float(np.nanmedian(predictor.values))


def _shown(predictor: Predictor) -> tuple[FloatArray, list[str], NDArray[Any]]:
    if isinstance(predictor, Category):
        present = np.flatnonzero(np.bincount(predictor.values))
        return np.empty(0), [predictor.question.level_names[level] for level in present], present
    x, gaps = np.linspace(*usual_span(predictor.values), _POINTS), int(predictor.missing.any())
    return x, ["missing"] * gaps, np.append(x, [np.nan] * gaps)
