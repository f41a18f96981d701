"""Intervals for counts: proportions, observed over expected, and ratios of risks."""

from math import sqrt

import numpy as np
import scipy
from numpy.typing import ArrayLike

from periop.arrays import FloatArray
from periop.errors import InputError
from periop.stats.estimate import Estimate, check_level, normal_quantile


def binomial_limits(events: ArrayLike, n: ArrayLike, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
    """Exact limits for each proportion ``events / n``, as in R's ``binom.test``.

    Clopper and Pearson, Biometrika 1934;26:404.
    """
    tail = (1 - check_level(level)) / 2
    hits = np.asarray(events, dtype=np.float64)
    misses = np.asarray(n, dtype=np.float64) - hits
    low = np.where(hits > 0, scipy.special.betaincinv(hits, misses + 1, tail), 0.0)
    high = np.where(misses > 0, scipy.special.betaincinv(hits + 1, misses, 1 - tail), 1.0)
    return low, high


def poisson_limits(observed: ArrayLike, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
    """Exact limits for the mean of each count, as in R's ``poisson.test``.

    Garwood, Biometrika 1936;28:437.
    """
    tail = (1 - check_level(level)) / 2
    count = np.asarray(observed, dtype=np.float64)
    low = np.where(count > 0, scipy.special.gammaincinv(count, tail), 0.0)
    return low, np.asarray(scipy.special.gammaincinv(count + 1, 1 - tail))


def wilson_limits(events: ArrayLike, n: int, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
    """Score limits for each proportion ``events / n``. Wilson, J Am Stat Assoc 1927;22:209."""
    z = normal_quantile(level)
    hits = np.asarray(events, dtype=np.float64)
    margin = z * np.sqrt(hits * (n - hits) / n + z**2 / 4)
    return (hits + z**2 / 2 - margin) / (n + z**2), (hits + z**2 / 2 + margin) / (n + z**2)


def proportion(events: int, n: int, level: float = 0.95, *, of: str = "patients") -> Estimate:
    """``events / n`` with its exact binomial interval. ``of`` names what ``n`` counts, should it be 0."""
    if not 0 <= events <= n:
        raise InputError(
            "stats.count_beyond_total",
            "A count must be between 0 and its total, but {events} of {n} was given.",
            events=events,
            n=n,
        )
    if n == 0:
        return Estimate.not_estimable(f"there are no {of}")
    low, high = binomial_limits(events, n, level)
    share = float(events / n)
    return Estimate(share, float(low), float(high)).pooled_on("logit", sqrt(share * (1 - share) / n))


def observed_expected(
    observed: int, expected: float, level: float = 0.95, *, n: int | None = None
) -> Estimate:
    """Observed over expected events, with the exact Poisson interval.

    Above 1, more events occurred than were predicted. The interval is somewhat wide for common outcomes.
    The standard error is binomial if the number of patients ``n`` is given, and otherwise Poisson.
    """
    if not (observed >= 0 and expected >= 0):
        raise InputError(
            "stats.negative_count",
            "Counts cannot be negative or missing, but {observed} and {expected} were given.",
            observed=observed,
            expected=expected,
        )
    if expected == 0:
        return Estimate.not_estimable("no events were expected")
    low, high = poisson_limits(observed, level)
    ratio = Estimate(float(observed / expected), float(low / expected), float(high / expected))
    return ratio.pooled_on("log", sqrt(observed * (1 - observed / n if n else 1)) / expected)


def relative_risk(
    events: int, n: int, reference_events: int, reference_n: int, level: float = 0.95
) -> Estimate:
    """The risk in a group over that in the reference group. Katz and others, Biometrics 1978;34:469."""
    if n == 0 or reference_n == 0:
        return Estimate.not_estimable("one of the two groups is empty")
    if reference_events == 0:
        return Estimate.not_estimable("the reference group has no events")
    if events == 0:
        return Estimate.without_interval(0, "the group has no events")
    ratio = (events / n) / (reference_events / reference_n)
    variance = (1 / events - 1 / n) + (1 / reference_events - 1 / reference_n)
    if variance == 0:
        return Estimate.without_interval(ratio, "every patient had the event")
    return Estimate.log_wald(ratio, sqrt(variance), level)
