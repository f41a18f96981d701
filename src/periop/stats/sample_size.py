"""Riley's criteria for the number of patients needed to develop a model, or to validate one.

Riley and others, BMJ 2020;368:m441 and Stat Med 2021;40:4230. Where R's pmsampsize and pmvalsampsize simulate a
million patients, these integrate over the same distributions.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from periop.arrays import FloatArray
from periop.link import expit

_Z = 1.96  # as the papers have it
_MARGIN = 0.05
_CAUTIOUS_SHARE = 0.15
_GRID = np.linspace(-9, 9, 721)


class LogOdds(NamedTuple):
    """The distribution of a model's log odds over patients, as points and their weights."""

    values: FloatArray
    weights: FloatArray

    @classmethod
    def normal(cls, mean: float, sd: float) -> "LogOdds":
        density = np.exp(-(_GRID**2) / 2)
        return cls(mean + sd * _GRID, density / density.sum())

    @classmethod
    def calibrated(cls, rate: float, auroc: float) -> "LogOdds":
        """Normal with one variance in events and in non-events. Riley and others, Stat Med 2021;40:859."""
        gap, centre = math.sqrt(2) * NormalDist().inv_cdf(auroc), math.log(rate / (1 - rate))
        events, others = (cls.normal(centre + side * gap**2 / 2, gap) for side in (1, -1))
        return cls(
            np.concatenate([events.values, others.values]),
            np.concatenate([rate * events.weights, (1 - rate) * others.weights]),
        )


def _null_log_likelihood(rate: float) -> float:
    return rate * math.log(rate) + (1 - rate) * math.log1p(-rate)


def largest_r_squared(rate: float) -> float:
    """The Cox-Snell R² of a perfect model."""
    return -math.expm1(2 * _null_log_likelihood(rate))


def cox_snell_r_squared(rate: float, auroc: float | None) -> float:
    """That of a calibrated model with this AUROC. Without one, the 15% of the largest that Riley suggests."""
    if auroc is None:
        return _CAUTIOUS_SHARE * largest_r_squared(rate)
    values, weights = LogOdds.calibrated(rate, auroc)
    log_likelihood = float(weights @ (expit(values) * values - np.logaddexp(0, values)))
    return -math.expm1(2 * (_null_log_likelihood(rate) - log_likelihood))


def to_develop(rate: float, parameters: int, r_squared: float, shrinkage: float = 0.9) -> dict[str, int]:
    """The patients needed to limit shrinkage, to limit the optimism in R², and to know the overall risk."""

    def for_shrinkage(factor: float) -> int:
        return math.ceil(parameters / ((factor - 1) * math.log1p(-r_squared / factor)))

    return {
        "shrinkage": for_shrinkage(shrinkage),
        "optimism": for_shrinkage(r_squared / (r_squared + _MARGIN * largest_r_squared(rate))),
        "overall_risk": math.ceil((_Z / _MARGIN) ** 2 * rate * (1 - rate)),
    }


def to_validate(
    rate: float,
    auroc: float,
    log_odds: LogOdds | None = None,
    *,
    observed_expected_width: float = 0.2,
    slope_width: float = 0.2,
    auroc_width: float = 0.1,
) -> dict[str, int]:
    """The patients needed for 95% intervals of these widths, if O/E and the calibration slope are 1."""
    # Rounded up to four places, as in the paper's 0.051 for a width of 0.2.
    log_error = math.ceil(1e4 * math.asinh(observed_expected_width / 2) / _Z) / 1e4
    values, weights = log_odds or LogOdds.calibrated(rate, auroc)
    information = weights * expit(values) * expit(-values)
    spread = float(information @ (values - np.average(values, weights=information)) ** 2)
    return {
        "observed_expected": math.ceil((1 - rate) / (rate * log_error**2)),
        "calibration_slope": math.ceil((2 * _Z / slope_width) ** 2 / spread),
        "auroc": _for_auroc(rate, auroc, auroc_width / (2 * _Z)),
    }


def _for_auroc(rate: float, auroc: float, standard_error: float) -> int:
    """Newcombe's variance is a(1 + b(n/2 - 1))/n², which is solved for n."""
    a = auroc * (1 - auroc) / (rate * (1 - rate)) / standard_error**2
    b = (1 - auroc) / (2 - auroc) + auroc / (1 + auroc)
    return math.ceil(a * b / 4 + math.sqrt((a * b / 4) ** 2 + a * (1 - b)))
