"""Each of a GAM's terms as a curve or a set of levels, with its band."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.effects import Indicators, MissingIndicator, SplineEffect, TargetEncoding
from periop.development.methods.gam.method import GamFit
from periop.development.results import Development
from periop.development.run import Findings, FittingRun
from periop.errors import listed
from periop.messages import Message
from periop.stats.estimate import Estimate, normal_quantile

_CURVE_POINTS = 60


@dataclass(frozen=True, eq=False)
class GamTerm:
    """A predictor's share of the log odds, less its mean, at each of ``x`` or of ``levels``, with a band.

    ``freedom`` is its effective degrees of freedom, and ``spread`` its standard deviation over the patients.
    """

    name: str
    freedom: float
    spread: float
    x: FloatArray | None
    levels: Sequence[str] | None
    effect: FloatArray
    low: FloatArray
    high: FloatArray
    missing: Estimate | None


@dataclass(frozen=True, eq=False, kw_only=True)
class GamDevelopment(Development):
    """The ``terms`` that move the risk most come first."""

    terms: Sequence[GamTerm]


def summarise(fit: GamFit, run: FittingRun) -> Findings:
    terms = sorted(
        (_term(fit, name, run.data, run.level) for name in fit.layout.variables),
        key=lambda term: -term.spread,
    )
    left_out = dict.fromkeys(run.unused_by(fit), "all its levels are too rare to encode")
    left_out |= {
        name: f"collinear (variance inflation {min(vif, 1e9):,.0f})" for name, vif in fit.inflated.items()
    }
    remarks = []
    if fit.inflated:
        remarks.append(
            Message(
                "gam.collinear",
                "Left out as collinear with other predictors: {columns}.",
                columns=listed(fit.inflated),
            )
        )
    if fit.obstacle:
        remarks.append(
            Message(
                "gam.shrunk",
                "The fit was shrunk after all, since it has no finite estimate for {columns}.",
                columns=listed(fit.obstacle, 10),
            )
        )
    return Findings(partial(GamDevelopment, terms=terms), left_out, remarks)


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
