"""A statistic with its interval."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import erfc, exp, inf, sqrt
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np

from periop.errors import InputError
from periop.link import expit, logit
from periop.options import per_cent_hint

PoolingScale = Literal["identity", "log", "logit"]
TO_SCALE: dict[PoolingScale, Callable[[Any], Any]] = {"identity": np.asarray, "log": np.log, "logit": logit}
FROM_SCALE: dict[PoolingScale, Callable[[Any], Any]] = {
    "identity": np.asarray,
    "log": lambda value: np.exp(np.minimum(value, 700)),
    "logit": expit,
}


def check_level(level: float) -> float:
    """The confidence level, refused unless it is a share such as 0.95."""
    if not 0.5 <= level < 1:
        hint = per_cent_hint(level) if level >= 50 else ""
        raise InputError(
            "stats.level",
            "The confidence level must be at least 0.5 and below 1, not {value:g}.{hint}",
            value=level,
            hint=hint,
            field="level",
        )
    return level


def normal_quantile(level: float) -> float:
    """The number of standard errors on each side of an interval: 1.96 for 0.95."""
    return NormalDist().inv_cdf((1 + check_level(level)) / 2)


@dataclass(frozen=True)
class Estimate:
    """A value and its confidence interval. What cannot be estimated is None, and ``note`` says why.

    ``scale`` is that on which such estimates are pooled, over hospitals or imputations, and ``standard_error`` is
    on that scale: logit for an AUROC or a proportion, log for a ratio. Debray and others, BMJ 2017;356:i6460.
    """

    estimate: float | None
    low: float | None = None
    high: float | None = None
    note: str | None = None
    standard_error: float | None = field(default=None, kw_only=True, compare=False)
    scale: PoolingScale = field(default="identity", kw_only=True, compare=False, repr=False)

    def __repr__(self) -> str:
        if self.estimate is None:
            return f"<{self.note or 'no estimate'}>"
        return f"<{self.estimate:.6g}{'' if self.low is None else f' ({self.low:.6g} to {self.high:.6g})'}>"

    @classmethod
    def not_estimable(cls, reason: str) -> Self:
        return cls(None, note=f"not estimable, because {reason}")

    @classmethod
    def without_interval(cls, value: float, reason: str) -> Self:
        return cls(float(value), note=f"interval not estimable, because {reason}")

    @classmethod
    def wald(
        cls, value: float, standard_error: float, level: float, within: tuple[float, float] = (-inf, inf)
    ) -> Self:
        """The value plus and minus so many standard errors, cut off at the bounds ``within``."""
        margin = normal_quantile(level) * standard_error
        low, high = max(value - margin, within[0]), min(value + margin, within[1])
        return cls(float(value), float(low), float(high), standard_error=float(standard_error))

    @classmethod
    def log_wald(cls, value: float, log_standard_error: float, level: float) -> Self:
        """A positive value, with an interval that is symmetric on the log scale."""
        factor = exp(normal_quantile(level) * log_standard_error)
        low, high = float(value / factor), float(value * factor)
        return cls(float(value), low, high, standard_error=float(log_standard_error), scale="log")

    def pooled_on(self, scale: PoolingScale, standard_error: float | None) -> Self:
        """With the ``standard_error`` of the value itself taken to ``scale`` by the delta method.

        A value at the end of its scale, such as a proportion of 0, has none there.
        """
        slope = _slope(self.estimate, scale)
        error = float(standard_error / slope) if standard_error is not None and slope > 0 else None
        return replace(self, standard_error=error, scale=scale)

    def shifted(self, by: float, within: tuple[float, float] = (-inf, inf)) -> "Estimate":
        """The value and its interval moved together, and cut off at the bounds ``within``."""
        estimate, low, high = (
            None if part is None else float(min(max(part + by, within[0]), within[1]))
            for part in (self.estimate, self.low, self.high)
        )
        error = self.standard_error and self.standard_error * _slope(self.estimate, self.scale)
        return Estimate(estimate, low, high, self.note).pooled_on(self.scale, error)

    def is_above(self, reference: float) -> bool:
        """Whether the whole interval lies above ``reference``."""
        return self.low is not None and self.low > reference

    def excludes(self, reference: float) -> bool:
        """Whether the whole interval lies to one side of ``reference``."""
        return self.is_above(reference) or self.is_below(reference)

    def is_below(self, reference: float) -> bool:
        """Whether the whole interval lies below ``reference``."""
        return self.high is not None and self.high < reference


@dataclass(frozen=True)
class Difference(Estimate):
    """An estimate with a two-sided test that the true value is zero."""

    z: float | None = None
    p: float | None = None

    @classmethod
    def z_test(
        cls, value: float, standard_error: float, level: float, within: tuple[float, float] = (-inf, inf)
    ) -> Self:
        if standard_error == 0:
            return cls.without_interval(value, "it does not vary between patients")
        interval = Estimate.wald(value, standard_error, level, within)
        z = float(value / standard_error)
        return cls(**vars(interval), z=z, p=erfc(abs(z) / sqrt(2)))


def _slope(value: float | None, scale: PoolingScale) -> float:
    """How far the value moves for each unit of the scale."""
    return 0.0 if value is None else {"identity": 1.0, "log": value, "logit": value * (1 - value)}[scale]
