"""A risk as a number of people."""

import math
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Frequency:
    """A risk as people: from ``fewest`` to ``most`` of ``among``. It is never put as nobody, or as everybody."""

    fewest: int
    most: int
    among: int

    @classmethod
    def of(cls, low: float, high: float) -> Self:
        among = 1000 if people_at(high, 1000) < 10 else 100
        return cls(people_at(low, among), people_at(high, among), among)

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


def people_at(risk: float, among: int) -> int:
    # Half up, after shedding the binary error that would put 0.145 x 100 just below 14.5.
    return math.floor(round(risk * among, 9) + 0.5)
