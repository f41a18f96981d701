"""Each of a GAM's terms as a curve or a set of levels, with its band."""

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.effects import Indicators, MissingIndicator, SplineEffect, TargetEncoding
from periop.development.methods.gam.method import GamFit
from periop.development.results import GamTerm
from periop.stats.estimate import Estimate, normal_quantile

_CURVE_POINTS = 60


def gam_terms(fit: GamFit, data: Dataset, level: float) -> list[GamTerm]:
    """The terms that move the risk most come first."""
    terms = [_term(fit, name, data, level) for name in fit.layout.variables]
    return sorted(terms, key=lambda term: -term.spread)


def _term(fit: GamFit, name: str, data: Dataset, level: float) -> GamTerm:
    own = [pair for pair in zip(fit.layout.effects, fit.layout.spans, strict=True) if pair[0].name == name]
    columns, effect = fit.layout.variables[name], own[0][0]
    x = levels = missing = None
    if isinstance(effect, SplineEffect):
        x = np.linspace(effect.spline.knots[0], effect.spline.knots[-1], _CURVE_POINTS)
        points = effect.spline.columns(np.append(x, effect.preprocessor.mean))
        if len(own) > 1:
            points = np.column_stack([points, np.eye(len(points))[-1]])
            missing = Estimate(*np.array(_band(fit, name, points, level))[:, -1].tolist())
        points = points[:-1]
    elif isinstance(effect, MissingIndicator):
        levels, points = ["recorded", "missing"], np.array([[0.0], [1.0]])
    else:
        assert isinstance(effect, Indicators | TargetEncoding)
        seen = np.flatnonzero(np.bincount(effect.preprocessor.values(data)))
        levels, points = [effect.preprocessor.names[group] for group in seen], effect.table.T[seen]
    spread = np.std(sum(each.contribution(fit.coefficients[span], data) for each, span in own))
    freedom = fit.penalised.freedom[columns].sum()
    return GamTerm(name, float(freedom), float(spread), x, levels, *_band(fit, name, points, level), missing)


def _band(
    fit: GamFit, name: str, points: FloatArray, level: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Wahba's Bayesian interval, which allows for the smoothing's bias as well as its variance."""
    columns = fit.layout.variables[name]
    centred = points - fit.means[columns]
    effect = centred @ fit.coefficients[columns]
    variance = np.vecdot(centred @ fit.penalised.fit.covariance[np.ix_(columns, columns)], centred)
    margin = normal_quantile(level) * np.sqrt(variance.clip(0))
    return effect, effect - margin, effect + margin
