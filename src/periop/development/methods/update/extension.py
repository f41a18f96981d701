"""A model extended with further predictors: their likelihood-ratio tests, and the risks that result.

Wong and others, PLoS Med 2020;17:e1003253.
"""

from collections.abc import Iterator

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Category, Dataset
from periop.development.methods.logistic.method import RegressionFit
from periop.development.methods.repeats import design_effect
from periop.development.results import LikelihoodRatio, RiskCurve
from periop.link import expit
from periop.models.ranges import on_scale
from periop.stats.fitting.elimination import chi_squared_p
from periop.stats.fitting.robust import fit_or_firth

_MOST_CURVES = 7


def likelihood_ratio(simpler: str, fuller: str, statistic: float, df: int) -> LikelihoodRatio:
    return LikelihoodRatio(simpler, fuller, max(float(statistic), 0.0), df, chi_squared_p(statistic, df))


def added_value(fit: RegressionFit, base: str, data: Dataset) -> Iterator[LikelihoodRatio]:
    """The test of all that was added to the recalibrated ``base``, and of each addition given the others."""
    added = [name for name in fit.layout.variables if name != base]
    tests = [(f"{base} recalibrated", added)]
    if len(added) > 1:
        tests += [(f"extended without {name}", [name]) for name in added]
    for simpler, names in tests:
        kept = np.setdiff1d(fit.selection.columns, [i for name in names for i in fit.layout.variables[name]])
        reduced, _ = fit_or_firth(fit.design.matrix[:, kept], *fit.design.counts)
        gain = reduced.deviance - fit.selection.fit.deviance
        tested = np.flatnonzero(~np.isin(fit.selection.columns, kept))
        if data.is_clustered and len(tested):
            gain /= design_effect(fit.selection.fit, tested)
        yield likelihood_ratio(simpler, "extended", gain, len(tested))


def risk_curves(
    fit: RegressionFit, data: Dataset, base: str, scale: str, grid: FloatArray
) -> Iterator[RiskCurve]:
    """The new risk along a ``grid`` of base risks, for each value of each addition, as in Wong's Figure 5.

    The other additions are held at their median or their commonest level.
    """
    shown = {name: _telling_values(data, name) for name in data.predictors if name != base}
    typical = {name: usual for name, (usual, _) in shown.items()} | {base: on_scale(grid, scale)}
    for name, (_, values) in shown.items():
        for label, value in values.items():
            patients = data.made_up(typical | {name: value}, len(grid))
            yield RiskCurve(name, label, grid, expit(fit.log_odds(patients)))


def _telling_values(data: Dataset, name: str) -> tuple[float, dict[str, float]]:
    """A predictor's usual value, and a few to draw by their labels."""
    predictor = data.predictors[name]
    if isinstance(predictor, Category):
        counts = np.bincount(predictor.values)
        commonest = np.argsort(-counts, kind="stable")[: min(_MOST_CURVES, np.count_nonzero(counts))].tolist()
        return commonest[0], {predictor.question.level_names[level]: level for level in sorted(commonest)}
    centiles = np.nanquantile(predictor.values, [0.1, 0.5, 0.9], method="nearest").tolist()
    return centiles[1], {f"{value:.4g}": value for value in centiles}
