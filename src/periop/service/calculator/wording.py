"""A risk in the words of the bedside."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from periop.models.model import Outcome
from periop.reports.formats import exact_percent
from periop.reports.models import risk_percent

_SMALLEST_GROUP_RATE = 0.001
_NEAR_CERTAIN = 1e-9


@dataclass(frozen=True)
class Frequency:
    """A risk as people: from ``fewest`` to ``most`` of ``among``. It is never put as nobody, or as everybody."""

    fewest: int
    most: int
    among: int

    @classmethod
    def of(cls, low: float, high: float) -> Self:
        among = 1000 if _people(high, 1000) < 10 else 100
        return cls(_people(low, among), _people(high, among), among)

    @property
    def others(self) -> "Frequency":
        return Frequency(self.among - self.most, self.among - self.fewest, self.among)

    @property
    def people(self) -> str:
        """``about 3``, ``fewer than 1``, ``between 3 and 15``."""
        if self.fewest == self.most:
            return self._count(self.most, "about ")
        if self.fewest == 0 and self.most < self.among:
            return f"up to {self.most:,}"
        if self.most == self.among and self.fewest > 0:
            return f"at least {self.fewest:,}"
        return f"between {self._count(self.fewest)} and {self._count(self.most)}"

    def _count(self, people: int, prefix: str = "") -> str:
        if people == self.among:
            return f"more than {people - 1:,}"
        return f"{prefix}{people:,}" if people else "fewer than 1"

    def __str__(self) -> str:
        return f"{self.people} in {self.among:,}"


def _people(risk: float, among: int) -> int:
    # Half up, after shedding the binary error that would put 0.145 x 100 just below 14.5.
    return math.floor(round(risk * among, 9) + 0.5)


def percentage(low: float, high: float, outcome: Outcome, marks: Sequence[float] = ()) -> str:
    """``14.67%`` or ``0.33% to 14.67%``. A risk below a mark is never rounded up to it."""

    def written(risk: float) -> str:
        if risk < _SMALLEST_GROUP_RATE and any(
            each.risk == risk and each.low is None for each in outcome.groups
        ):
            return f"under {exact_percent(_SMALLEST_GROUP_RATE)}"
        for mark in marks:
            if risk < mark and risk_percent(risk) == risk_percent(mark):
                return f"just under {exact_percent(mark)}"
        # With a number unanswered and unbounded, an end can round to 0 or 1. No risk is either.
        return risk_percent(min(max(risk, _NEAR_CERTAIN), 1 - _NEAR_CERTAIN))

    return " to ".join(dict.fromkeys(map(written, (low, high))))


def against_marks(low: float, high: float, marks: Sequence[float]) -> str:
    """Where a risk certainly stands, such as ``at or above the 5% mark, below 10%``. Empty if that is open."""
    reached = [mark for mark in marks if low >= mark]
    unreached = [mark for mark in marks if high < mark]
    if not reached:
        return f"below the {exact_percent(unreached[0])} mark" if unreached else ""
    ceiling = f", below {exact_percent(unreached[0])}" if unreached else ""
    return f"at or above the {exact_percent(reached[-1])} mark{ceiling}"


def in_a_sentence(label: str) -> str:
    """A label without its first capital, unless it starts with an abbreviation."""
    return label if label[1:2].isupper() else label[:1].lower() + label[1:]
