"""Rubin's rules, with the degrees of freedom of Barnard and Rubin, Biometrika 1999;86:948."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple, TypeVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from periop.arrays import FloatArray
from periop.stats.estimate import FROM_SCALE, TO_SCALE, Difference, Estimate

AnyEstimate = TypeVar("AnyEstimate", bound=Estimate)


class RubinEstimate(NamedTuple):
    """``missing_information`` is the fraction of what could be known that the missing answers took away."""

    estimate: FloatArray
    standard_error: FloatArray
    df: FloatArray
    missing_information: FloatArray

    def limits(self, level: float) -> tuple[FloatArray, FloatArray]:
        margin = scipy.special.stdtrit(self.df, (1 + level) / 2) * self.standard_error
        return self.estimate - margin, self.estimate + margin


def rubins_rules(estimates: ArrayLike, standard_errors: ArrayLike, complete_df: float = inf) -> RubinEstimate:
    """Pool along the first axis, which has an entry for each data set, as R's ``mice::pool`` does."""
    values = np.asarray(estimates, dtype=np.float64)
    between = (1 + 1 / len(values)) * values.var(axis=0, ddof=1)
    total = np.square(standard_errors).mean(axis=0) + between
    share = between / np.maximum(total, 1e-300)
    reciprocal = np.maximum(share, 1e-4) ** 2 / (len(values) - 1)
    if complete_df < inf:
        reciprocal += (complete_df + 3) / ((complete_df + 1) * complete_df * np.maximum(1 - share, 1e-4))
    df = 1 / reciprocal
    return RubinEstimate(values.mean(axis=0), np.sqrt(total), df, share + (1 - share) * 2 / (df + 3))


def on_pooling_scale(estimates: Sequence[Estimate], complete_df: float = inf) -> RubinEstimate | None:
    """None unless every one has a standard error, which a proportion of 0, for one, has not."""
    if any(each.estimate is None or each.standard_error is None for each in estimates):
        return None
    values, errors = np.array([(each.estimate, each.standard_error) for each in estimates]).T
    return rubins_rules(TO_SCALE[estimates[0].scale](values), errors, complete_df)


def pool_estimates(estimates: Sequence[AnyEstimate], level: float, complete_df: float = inf) -> AnyEstimate:
    """One statistic over the data sets. What any of them lacks, the pooled one lacks too."""
    first = min(estimates, key=lambda each: (each.estimate is not None, each.low is not None))
    if first.estimate is None or all(each == first for each in estimates):
        return first
    if (found := on_pooling_scale(estimates, complete_df)) is None or first.low is None:
        return _from_limits(estimates, first, level)
    value, low, high = map(float, FROM_SCALE[first.scale]([found.estimate, *found.limits(level)]))
    pooled = replace(first, estimate=value, low=low, high=high, standard_error=float(found.standard_error))
    if isinstance(pooled, Difference) and found.standard_error > 0:
        z = float(found.estimate / found.standard_error)
        return replace(pooled, z=z, p=float(2 * scipy.special.stdtr(found.df, -abs(z))))
    return pooled


def _from_limits(estimates: Sequence[AnyEstimate], first: AnyEstimate, level: float) -> AnyEstimate:
    """The same rules for each side of an interval by itself, which keeps a lopsided one so."""
    values = np.array([each.estimate for each in estimates], dtype=np.float64)
    limits = np.array([(each.low, each.high) for each in estimates], dtype=np.float64)
    mean = replace(first, estimate=float(values.mean()), low=None, high=None, standard_error=None)
    if not np.isfinite(limits).all():
        return mean
    errors = np.abs(limits - values[:, None]) / scipy.special.ndtri((1 + level) / 2)
    low, high = rubins_rules(np.column_stack([values, values]), errors).limits(level)
    floor = -inf if first.scale == "identity" else 0.0
    ceiling = 1.0 if first.scale == "logit" else inf
    return replace(mean, low=max(float(low[0]), floor), high=min(float(high[1]), ceiling))


def pool_chi_squared(statistics: ArrayLike, df: float) -> tuple[float, float]:
    """The D2 statistic, times ``df`` to read as a chi-squared one, and its p-value.

    Li, Meng, Raghunathan and Rubin, Stat Sin 1991;1:65.
    """
    values = np.maximum(statistics, 0.0)
    m = len(values)
    increase = max((1 + 1 / m) * float(np.sqrt(values).var(ddof=1)), 1e-6)
    ratio = max((values.mean() / df - (m + 1) / (m - 1) * increase) / (1 + increase), 0.0)
    return float(ratio * df), float(
        scipy.special.fdtrc(df, df ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2, ratio)
    )
