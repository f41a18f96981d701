"""Each of a GAM's terms as a curve or a set of levels with its band, and each of its pairs as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import MISSING
from periop.development.methods.gam.axes import NumberAxis
from periop.development.methods.gam.design import spans_of
from periop.development.methods.gam.solution import GamSolution
from periop.development.results import Development
from periop.development.run import FittingRun, MethodSummary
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


@dataclass(frozen=True, eq=False)
class PairSide:
    """The ``points`` are levels, or numbers and then perhaps "missing". ``shares`` has the patients at each."""

    name: str
    points: Sequence[str | float]
    shares: FloatArray


@dataclass(frozen=True, eq=False)
class GamPair:
    """What two predictors add to the log odds together, beyond their own terms: ``effect[row][column]``."""

    rows: PairSide
    columns: PairSide
    freedom: float
    spread: float
    effect: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class GamDevelopment(Development):
    """The ``terms`` and ``pairs`` that move the risk most come first."""

    terms: Sequence[GamTerm]
    pairs: Sequence[GamPair]


def summarise(fit: GamSolution, run: FittingRun) -> MethodSummary:
    terms, pairs = described(fit, run.level)
    inflated = fit.design.inflated
    left_out = dict.fromkeys(run.unused_by(fit), "shrunk to nothing")
    left_out |= {
        name: f"collinear (variance inflation {min(vif, 1e9):,.0f})" for name, vif in inflated.items()
    }
    return MethodSummary(partial(GamDevelopment, terms=terms, pairs=pairs), left_out, list(_remarks(fit)))


def _remarks(fit: GamSolution) -> Iterator[Message]:
    if inflated := fit.design.inflated:
        yield Message(
            "gam.collinear",
            "Left out as collinear with other predictors: {columns}.",
            columns=listed(inflated),
        )
    if fit.obstacle:
        sentence = "The fit was shrunk after all, since it has no finite estimate for {columns}."
        yield Message("gam.shrunk", sentence, columns=listed(fit.obstacle, 10))


def described(fit: GamSolution, level: float) -> tuple[list[GamTerm], list[GamPair]]:
    """A predictor that was shrunk to nothing has a level term, with a band like any other."""
    gam, fit = fit.gam, fit.in_doubt()
    mixed, (covariance, falls) = fit.mixed, fit.mixed.uncertainty()
    score = mixed.columns @ mixed.working[1].astype(np.float32) - mixed.coefficients / mixed.variances
    posterior = _Posterior(fit, covariance, falls, covariance @ score)
    spreads = {
        names: float(np.sqrt(np.cov(values, aweights=fit.mixed.counts.patients, ddof=0)))
        for names, values in gam.contributions(fit.design.places)
    }
    terms = [posterior.term(name, spreads.get((name,), 0.0), level) for name in fit.design.axes]
    pairs = []
    for names, pair in gam.pairs.items():
        rows, columns = (_side(fit, name) for name in names)
        table = (pair.first.T @ pair.second)[np.ix_(*(fit.shares[name] > 0 for name in names))]
        pairs.append(GamPair(rows, columns, posterior.freedom(names), spreads[names], table))
    return sorted(terms, key=lambda each: -each.spread), sorted(pairs, key=lambda each: -each.spread)


def _side(fit: GamSolution, name: str) -> PairSide:
    axis, shares = fit.design.axes[name], fit.shares[name]
    points = [*axis.knots.tolist(), MISSING] if isinstance(axis, NumberAxis) else axis.preprocessor.names
    return PairSide(name, [points[at] for at in np.flatnonzero(shares)], shares[shares > 0])


class _Posterior(NamedTuple):
    """Wahba's Bayesian intervals, which allow for the bias of shrinkage as well as for chance."""

    fit: GamSolution
    covariance: FloatArray
    falls: list[FloatArray]
    bias: FloatArray
    """How far the coefficients would move under the raised variances."""

    def term(self, name: str, spread: float, level: float) -> GamTerm:
        axis, freedom = self.fit.design.axes[name], self.freedom((name,)) if spread else 0.0
        effect = self.fit.gam.mains.get(name, np.zeros(len(axis.is_missing)))
        variance = np.zeros(len(effect))
        if name in self.fit.design.random:
            variance, freedom = self._of_random_effect(name)
        elif name in self.fit.shares:
            variance = self._variance(self.fit.loadings(name), name)
        margin = normal_quantile(level) * np.sqrt(variance.clip(0))
        band = np.array([effect, effect - margin, effect + margin])
        if isinstance(axis, NumberAxis):
            x = np.linspace(axis.knots[0], axis.knots[-1], _CURVE_POINTS)
            missing = Estimate(*band[:, -1].tolist()) if axis.preprocessor.has_missing else None
            middle, low, high = axis.places_of(x).read(band)
            return GamTerm(name, freedom, spread, x, None, middle, low, high, missing)
        seen = np.unique(self.fit.design.places[name].lower)
        middle, low, high = band[:, seen]
        levels = [axis.preprocessor.names[at] for at in seen]
        return GamTerm(name, freedom, spread, None, levels, middle, low, high, None)

    def freedom(self, names: tuple[str, ...]) -> float:
        groups, each = self.fit.groups, 1 - np.diag(self.covariance) / self.fit.mixed.variances
        spans = (span for group, span in zip(groups, spans_of(groups), strict=True) if group.names == names)
        return float(sum(each[span].sum() for span in spans))

    def _variance(self, loadings: FloatArray, name: str) -> FloatArray:
        centred = loadings - (loadings @ self.fit.shares[name])[:, None]
        return np.asarray((self.covariance @ centred * centred).sum(axis=0) + (self.bias @ centred) ** 2)

    def _of_random_effect(self, name: str) -> tuple[FloatArray, float]:
        """Each point's variance, as a difference from the patients' mean; and the degrees of freedom."""
        index = [*self.fit.design.random].index(name)
        effect, levels = self.fit.mixed.random[index], self.fit.design.random[name].levels
        weights = effect.totals(self.fit.mixed.working[0])
        shares = np.bincount(levels, self.fit.shares[name], len(weights)).astype(np.float64)
        # The means are then each level's covariance with the mean.
        found = effect.posterior(weights, shares)
        own = (found.variances - 2 * found.means + shares @ found.means)[levels]
        variance = own + self._variance(self.falls[index][levels].T, name)
        return variance, max(float(weights @ effect.posterior(weights, shares, free=True).variances) - 1, 0.0)
