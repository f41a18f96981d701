"""Beds in use day by day, and how sure a summary of those days is. Days count from 0."""

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.stats.estimate import Estimate

FEWEST_DAYS = 56
BLOCK_DAYS = 14
_RESAMPLES = 400


def beds_in_use(admitted: IntArray, stay: IntArray, days: int) -> IntArray:
    """Patients in a bed on each day. A stay of ``n`` takes the day of admission and the ``n - 1`` after it.

    Patients admitted before day 0 count for what is left of their stay.
    """
    arrivals, departures = (
        np.bincount(np.clip(day, 0, days), minlength=days + 1) for day in (admitted, admitted + stay)
    )
    return np.cumsum(arrivals - departures)[:days]


def enough_for(daily: IntArray, coverage: float) -> IntArray:
    """The smallest number that is enough on at least ``coverage`` of the days, which are the last axis."""
    rank = max(int(np.ceil(coverage * daily.shape[-1] - 1e-9)) - 1, 0)
    return np.partition(daily, rank, axis=-1)[..., rank]


def daily_mean(daily: IntArray) -> Estimate:
    resampled = _resampled(daily)
    return _estimate(float(daily.mean()), None if resampled is None else resampled.mean(axis=1))


def daily_cover(daily: IntArray, coverage: float) -> Estimate:
    resampled = _resampled(daily)
    replicates = None if resampled is None else enough_for(resampled, coverage).astype(np.float64)
    return _estimate(int(enough_for(daily, coverage)), replicates)


def _resampled(daily: IntArray) -> IntArray | None:
    """A seeded circular block bootstrap. Whole fortnights keep the weekly pattern and most stays intact."""
    days = len(daily)
    if days < FEWEST_DAYS:
        return None
    blocks = np.lib.stride_tricks.sliding_window_view(np.append(daily, daily[: BLOCK_DAYS - 1]), BLOCK_DAYS)
    starts = np.random.default_rng(0).integers(days, size=(_RESAMPLES, -(-days // BLOCK_DAYS)))
    return blocks[starts].reshape(_RESAMPLES, -1)[:, :days]


def _estimate(value: float, replicates: FloatArray | None) -> Estimate:
    if replicates is None:
        return Estimate.without_interval(value, f"there are fewer than {FEWEST_DAYS} days")
    low, high = np.quantile(replicates, [0.025, 0.975], method="inverted_cdf")
    return Estimate(value, float(min(low, value)), float(max(high, value)))
