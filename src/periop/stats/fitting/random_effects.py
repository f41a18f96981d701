"""A random effect for any number of levels, which may nest.

A level's effect is its parent's plus a normal step, with one variance for each depth. For a working linear model the
posterior is exact after one pass up the tree and one down, so the cost grows only with the number of levels.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray, IntArray

_FIRST_VARIANCE = 0.05
_TUNING_STEPS = 3


@dataclass(frozen=True, eq=False)
class Nesting:
    """Each level's parent. The last level is the root, which is its own parent and has no effect."""

    parents: IntArray

    @cached_property
    def tiers(self) -> list[IntArray]:
        """The levels at each depth below the root."""
        tiers, above = [], np.array([len(self.parents) - 1])
        while len(above := np.flatnonzero(np.isin(self.parents[:-1], above))):
            tiers.append(above)
        return tiers


class LevelPosterior(NamedTuple):
    """``kept`` is the share of its parent's effect that each level keeps, whatever its own patients say."""

    means: FloatArray
    variances: FloatArray
    kept: FloatArray


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """``levels`` has each row's level, ``effects`` each level's log odds, and ``variances`` each depth's."""

    nesting: Nesting
    levels: IntArray
    variances: FloatArray
    effects: FloatArray

    @classmethod
    def unfitted(cls, nesting: Nesting, levels: IntArray) -> Self:
        variances = np.full(len(nesting.tiers), _FIRST_VARIANCE)
        return cls(nesting, levels, variances, np.zeros(len(nesting.parents)))

    def totals(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.levels, values, len(self.effects)).astype(np.float64, copy=False)

    def posterior(self, weights: FloatArray, responses: FloatArray, *, free: bool = False) -> LevelPosterior:
        """Given each level's sums of w and wz. If the root is ``free``, it stands for the intercept."""
        parents, size = self.nesting.parents, len(weights)
        tiers = list(zip(self.nesting.tiers, self.variances, strict=True))
        weights, responses, kept = weights.copy(), responses.copy(), np.ones(size)
        for tier, variance in reversed(tiers):
            kept[tier] = share = 1 / (1 + variance * weights[tier])
            above = parents[tier]
            weights += np.bincount(above, share * weights[tier], size)
            responses += np.bincount(above, share * responses[tier], size)
        means, variances = np.zeros((2, size))
        if free:
            variances[-1] = 1 / max(weights[-1], 1e-9)
            means[-1] = responses[-1] * variances[-1]
        for tier, variance in tiers:
            share, above = kept[tier], parents[tier]
            means[tier] = share * (means[above] + variance * responses[tier])
            variances[tier] = share * (variance + share * variances[above])
        return LevelPosterior(means, variances, kept)

    def stepped(self, weights: FloatArray, residuals: FloatArray) -> tuple[Self, float]:
        """After one Newton step with freshly tuned variances, and how far that moves the intercept."""
        totals = self.totals(weights)
        responses, tuned = self.totals(residuals) + totals * self.effects, self
        for _ in range(_TUNING_STEPS):
            tuned = tuned._retuned(tuned.posterior(totals, responses, free=True))
        means = tuned.posterior(totals, responses, free=True).means
        # A level that is far from its risk would be overshot.
        step = (means - means[-1] - self.effects).clip(-1, 1)
        return replace(tuned, effects=self.effects + step), float(means[-1].clip(-1, 1))

    def in_doubt(self, weights: FloatArray) -> Self:
        """With each variance raised by half its standard error, for intervals. Its prior has raised it already."""
        own = 1 - self.posterior(totals := self.totals(weights), totals).kept
        errors = [np.sqrt(2 / max(float(own[tier] @ own[tier]), 1)) for tier in self.nesting.tiers]
        return replace(self, variances=self.variances * (1 + np.array(errors) / 2))

    def _retuned(self, found: LevelPosterior) -> Self:
        """A fixed-point step of REML, with a weak prior that keeps a variance off zero, where intervals vanish.

        Chung and others, Psychometrika 2013;78:685.
        """
        variances = []
        for tier, variance in zip(self.nesting.tiers, self.variances, strict=True):
            above, own = self.nesting.parents[tier], 1 - found.kept[tier]
            steps = found.means[tier] - found.means[above]
            freedom = own.sum() - own**2 @ found.variances[above] / variance
            variances.append((steps @ steps + variance) / (max(freedom, 0) + variance))
        return replace(self, variances=np.array(variances))
