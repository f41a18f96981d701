"""Control limits for counts, and their widening for overdispersion.

Spiegelhalter, Stat Med 2005;24:1185, and Qual Saf Health Care 2005;14:347.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from periop.arrays import FloatArray
from periop.stats.estimate import Estimate, normal_quantile

Adjustment = Literal["additive", "multiplicative"]

FEWEST_UNITS = 5
WINSORISED = 0.1
_RESAMPLES = 1000


@dataclass(frozen=True)
class Counts:
    """What chance alone would give each unit: binomial counts out of ``cases``, or without those Poisson counts."""

    expected: FloatArray
    cases: FloatArray | None = None

    def limits(self, level: float, spread: "ExtraVariance | None" = None) -> tuple[FloatArray, FloatArray]:
        """Limits on the count that vary smoothly with a unit's size.

        A whole count is beyond one exactly when its tail probability is at most half of ``1 - level``, unless
        ``spread`` widens them. It never narrows them.
        """
        low, high = self._quantile((1 - level) / 2), self._quantile((1 + level) / 2) + 1
        # The count just above the exact range must stay outside it when its tail equals the level.
        high = np.nextafter(high, 0)
        if spread is not None and (spread.factor > 1 or spread.between > 0):
            centre = self.stabilised(self.expected)
            margin = normal_quantile(level) * np.sqrt(spread.factor * self.variance + spread.between)
            low = np.minimum(low, self._count_at(centre - margin))
            high = np.maximum(high, self._count_at(centre + margin))
        return np.maximum(low, 0), high if self.cases is None else np.minimum(high, self.cases)

    def stabilised(self, count: FloatArray) -> FloatArray:
        """The count on a scale where its variance depends only on the unit's size."""
        if self.cases is None:
            return np.sqrt(count / self.expected)
        return np.asarray(np.arcsin(np.sqrt(count / self.cases)))

    @property
    def variance(self) -> FloatArray:
        return 1 / (4 * (self.expected if self.cases is None else self.cases))

    def _count_at(self, value: FloatArray) -> FloatArray:
        if self.cases is None:
            return np.asarray(self.expected * np.maximum(value, 0) ** 2)
        return np.asarray(self.cases * np.sin(np.clip(value, 0, np.pi / 2)) ** 2)

    def _cumulative(self, count: FloatArray) -> FloatArray:
        whole = np.maximum(count, 0)
        if self.cases is None:
            return np.where(count < 0, 0.0, scipy.special.pdtr(whole, self.expected))
        rest = self.cases - whole
        below = scipy.special.betaincc(whole + 1, np.maximum(rest, 1), self.expected / self.cases)
        return np.where(count < 0, 0.0, np.where(rest > 0, below, 1.0))

    def _quantile(self, share: float) -> FloatArray:
        """The quantile, interpolated between the first count that reaches ``share`` and the one before."""
        reach = 10 * np.sqrt(self.expected) + 10
        short, enough = np.maximum(np.floor(self.expected - reach), -1), np.ceil(self.expected + reach)
        while (enough - short > 1).any():
            middle = np.floor((short + enough) / 2)
            reached = self._cumulative(middle) >= share
            short, enough = np.where(reached, short, middle), np.where(reached, middle, enough)
        before, at = self._cumulative(short), self._cumulative(enough)
        return np.asarray(short + (share - before) / (at - before))


@dataclass(frozen=True)
class ExtraVariance:
    """On the stabilised scale, a unit's variance is ``factor`` times that of chance, plus ``between``."""

    factor: float = 1.0
    between: float = 0.0


def dispersion(observed: FloatArray, counts: Counts) -> Estimate:
    """The mean squared z-score, the most extreme tenth at each end being pulled in. Above 1 is overdispersion.

    The 95% interval is from a seeded bootstrap of the units.
    """
    if len(observed) < FEWEST_UNITS:
        return Estimate.not_estimable(f"there are fewer than {FEWEST_UNITS} units")
    if not counts.expected.any():
        return Estimate.not_estimable("there are no events")
    z = np.sort((counts.stabilised(observed) - counts.stabilised(counts.expected)) / np.sqrt(counts.variance))
    random = np.random.default_rng(0)
    batches = (random.choice(z, (_RESAMPLES // 10, len(z))) for _ in range(10))
    low, high = np.quantile([_winsorised_mean_square(batch) for batch in batches], [0.025, 0.975])
    return Estimate(float(_winsorised_mean_square(z)), float(low), float(high))


def spread_for(adjustment: Adjustment, phi: float, counts: Counts) -> ExtraVariance:
    """The extra variance that a dispersion of ``phi`` implies: a factor, or DerSimonian and Laird's tau squared."""
    if adjustment == "multiplicative":
        return ExtraVariance(factor=max(phi, 1.0))
    weights = 1 / counts.variance
    excess = len(weights) * phi - (len(weights) - 1)
    return ExtraVariance(
        between=max(float(excess / (weights.sum() - (weights**2).sum() / weights.sum())), 0.0)
    )


def _winsorised_mean_square(z: FloatArray) -> FloatArray:
    low, high = np.quantile(z, [WINSORISED, 1 - WINSORISED], axis=-1, keepdims=True)
    return np.asarray((np.clip(z, low, high) ** 2).mean(axis=-1))
