"""A statistic with its interval."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Estimate:
    """A value and its confidence interval. What cannot be estimated is None, and ``note`` says why."""

    estimate: float | None
    low: float | None = None
    high: float | None = None
    note: str | None = None

    @classmethod
    def not_estimable(cls, reason: str) -> Self:
        return cls(None, note=f"not estimable, because {reason}")
