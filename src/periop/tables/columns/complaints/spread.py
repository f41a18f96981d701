"""Where a column's numbers lie, gathered batch by batch. It shows codes for "unknown", and a wrong unit."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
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
_FEW_VALUES = 20


@dataclass
class ColumnSpread:
    low: float = math.inf
    high: float = -math.inf
    """The ends of the values that are not among the `CODES`."""
    beyond: Counter[float] = field(default_factory=Counter)
    """The rows with each of the `CODES`. It is complete only for those beyond the ends."""
    rounded: Counter[float] = field(default_factory=Counter)
    """About how many rows have each value, to three figures unless it is a code. A long batch is sampled."""

    def add(self, values: FloatArray, positions: IntArray | None = None) -> None:
        """Take in a batch: its ``values``, or its rows' ``positions`` among them. NaN is passed over."""
        if positions is None and len(values) > _SAMPLE_ROWS and self.low > self.high:
            # The first rows set the ends that most of the others fall between.
            first = values[:_SAMPLE_ROWS]
            first = first[~np.isin(first, CODES) & ~np.isnan(first)]
            self.low, self.high = first.min(initial=self.low), first.max(initial=self.high)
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
        sample = sample[~np.isnan(sample)]
        with np.errstate(over="ignore"):
            self.rounded.update(
                _counted(np.where(np.isin(sample, CODES), sample, sample.astype(np.float16)), step)
            )

    @classmethod
    def over(cls, parts: Sequence["ColumnSpread"]) -> "ColumnSpread":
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

    def codes(self, *, is_measurement: bool) -> list[float]:
        """The `CODES` that are repeated and lie far from the other values.

        ``is_measurement`` says that a patient could have such a value, as with a pulse of 99.
        """
        if self.low > self.high or self.rows - self.beyond.total() < _FEWEST_OTHERS:
            return []
        found = {
            code
            for code, rows in self.beyond.items()
            if rows > 1 and self._is_far(code, self.low, self.high, is_measurement)
        }
        for code in filter(self.rounded.__contains__, CODES.tolist()):
            # A few stray values must not hide a code that is ten times as common.
            strays = min(self.rounded[code] // 10, self.rows // 200)
            if strays and self._is_far(code, *self._ends_without(strays), is_measurement):
                found.add(code)
        return sorted(found)

    def impossible_codes(self) -> list[float]:
        """For a measurement that is always above 0, such as haemoglobin, in whatever unit. One such code is enough."""
        if self.low > self.high or self.rows - self.beyond.total() < _FEWEST_OTHERS or self.median <= 0:
            return []
        codes = [code for code in self.beyond if code < 0 or code > 10 * self.high]
        return [*codes, 0.0] if self.low == 0 else codes

    def has_lone_zero(self, least: float) -> bool:
        """Whether 0 is repeated, though a minority, and every other value is ``least`` or more."""
        return 1 < self.rounded[0] < self.rows / 2 and all(value >= least for value in self.rounded if value)

    def has_heap_at_zero(self) -> bool:
        """Whether 0 is commoner than all the values up to a tenth of the median together, though a minority."""
        tenth = self.median / 10
        near = sum(rows for value, rows in self.rounded.items() if 0 < value <= tenth)
        return max(near, _FEWEST_OTHERS - 1) < self.rounded[0] < self.rows / 2

    def has_gap_at(self, limit: float) -> bool:
        """Whether a tenth or more of the values lie on each side of ``limit``, with none for twofold between."""
        below = [value for value in self.rounded if 0 < value <= limit]
        above = [value for value in self.rounded if value > limit and value not in CODES]
        fewest = min(sum(map(self.rounded.__getitem__, side)) for side in (below, above))
        return fewest >= max(self.rows / 10, _FEWEST_OTHERS) and min(above) > 2 * max(below)

    def has_two_scales(self, factors: Collection[float]) -> bool:
        """Whether the values fall in two groups, with none for twofold between, as far apart as two units are."""
        values = np.array(sorted(value for value in self.rounded if value > 0 and value not in CODES))
        for at in np.flatnonzero(values[1:] > 2 * values[:-1]) + 1:
            # A heap at a limit of detection has one value, not several.
            if min(at, len(values) - at) >= _FEWEST_OTHERS:
                apart = np.log(np.median(values[at:]) / np.median(values[:at]))
                if any(abs(apart - abs(math.log(factor))) < math.log(1.5) for factor in factors):
                    return True
        return False

    def _ends_without(self, strays: int) -> tuple[float, float]:
        values = np.setdiff1d(list(self.rounded), CODES)
        below = np.cumsum([self.rounded[value] for value in values.tolist()])
        if not len(values) or below[-1] <= 2 * strays:
            return self.low, self.high
        low, high = values[np.searchsorted(below, [strays + 1, below[-1] - strays])]
        return float(low), float(high)

    def _is_far(self, code: float, low: float, high: float, is_measurement: bool) -> bool:
        if code == 9:
            return not is_measurement and all(value in (0, 1, 2, 9) for value in self.rounded)
        if code > 0:
            return code >= (3 if is_measurement else 1.5) * high and code - high > (high - low) / 2
        if code == -1:
            # A count, such as days from admission, may well run from -1 through 0.
            is_continuous = any(value % 1 for value in self.rounded)
            is_varied = len(self.rounded) > _FEW_VALUES
            return low >= 10 or (is_varied and (low > 0 or (low == 0 and is_continuous)))
        return low >= 0 or low - code > high - low


def _counted(values: FloatArray, weight: int = 1) -> dict[float, int]:
    different, rows = np.unique(values, return_counts=True)
    return dict(zip(different.tolist(), (weight * rows).tolist(), strict=True))
