"""Where a column's numbers lie, gathered batch by batch. It shows codes for "unknown", and a wrong unit."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from periop.arrays import FloatArray, IntArray

_ALL_NINES = (99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 99_999, 999_999, 9_999_999)
_OTHER_CODES = (9, 777, 888, 997, 998, 7777, 8888, 9997, 9998)
CODES = np.array(
    [-1, -7, -8, -77, -88, -98, *(sign * n for n in _ALL_NINES + _OTHER_CODES for sign in (1, -1))]
)
"""The numbers that by convention stand for "unknown"."""

_SAMPLE_ROWS = 2048
_FEWEST_OTHERS = 5


@dataclass
class Spread:
    low: float = math.inf
    high: float = -math.inf
    """The ends of the values that are not among the `CODES`."""
    beyond: Counter[float] = field(default_factory=Counter)
    """The rows with each of the `CODES`. It is complete only for those beyond the ends."""
    rounded: Counter[float] = field(default_factory=Counter)
    """About how many rows have each value, to three figures. A long batch is sampled."""

    def add(self, values: FloatArray, positions: IntArray | None = None) -> None:
        """Take in a batch: its ``values``, or its rows' ``positions`` among them. NaN is passed over."""
        outside = np.flatnonzero((values < self.low) | (values > self.high))
        is_code = np.isin(values[outside], CODES)
        others = values[outside[~is_code]]
        self.low, self.high = others.min(initial=self.low), others.max(initial=self.high)
        codes = outside[is_code]
        codes = codes[(values[codes] < self.low) | (values[codes] > self.high)]
        if positions is None:
            self.beyond.update(_counted(values[codes]))
        else:
            for position in codes:
                self.beyond[float(values[position])] += int(np.count_nonzero(positions == position))
        step = len(values if positions is None else positions) // _SAMPLE_ROWS or 1
        sample = values[::step] if positions is None else values[positions[::step]]
        with np.errstate(over="ignore"):
            self.rounded.update(_counted(sample[~np.isnan(sample)].astype(np.float16), step))

    @classmethod
    def over(cls, parts: Sequence["Spread"]) -> "Spread":
        whole = cls(min(part.low for part in parts), max(part.high for part in parts))
        for part in parts:
            whole.beyond.update(part.beyond)
            whole.rounded.update(part.rounded)
        return whole

    @property
    def rows(self) -> int:
        return self.rounded.total()

    @property
    def median(self) -> float:
        values = sorted(self.rounded)
        below = np.cumsum([self.rounded[value] for value in values])
        return values[int(np.searchsorted(below, below[-1] / 2))]

    def codes(self, *, is_measurement: bool) -> dict[float, int]:
        """The `CODES` that are repeated and lie far from all the other values, with their numbers of rows.

        ``is_measurement`` says that a patient could have such a value, as with a pulse of 99.
        """
        if self.low > self.high or self.rows - self.beyond.total() < _FEWEST_OTHERS:
            return {}
        repeated = {code: rows for code, rows in sorted(self.beyond.items()) if rows > 1}
        return {code: rows for code, rows in repeated.items() if self._is_far(code, is_measurement)}

    def _is_far(self, code: float, is_measurement: bool) -> bool:
        width = self.high - self.low
        if code == 9:
            return not is_measurement and all(value in (0, 1, 2, 9) for value in self.rounded)
        if code > 0:
            return code >= (3 if is_measurement else 1.5) * self.high and code - self.high > width / 2
        if code == -1:
            return self.low >= 10
        return self.low >= 0 or self.low - code > width


def _counted(values: FloatArray, weight: int = 1) -> dict[float, int]:
    different, rows = np.unique(values, return_counts=True)
    return dict(zip(different.tolist(), (weight * rows).tolist(), strict=True))
