"""The exact distribution of the number of events among patients who each have their own risk."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor, sqrt

import numpy as np
from numpy.typing import NDArray

from periop.arrays import FloatArray

_NEGLIGIBLE = 38  # e to the minus this is below rounding error
_SERIES_UP_TO = 0.25
_ORDERS = np.arange(1, 31)
_BLOCK = 16_384
ComplexArray = NDArray[np.complex128]


@dataclass(frozen=True)
class PoissonBinomial:
    """``chances[i]`` is the probability of ``first + i`` events. Other counts have a negligible one."""

    first: int
    chances: FloatArray

    @cached_property
    def _cumulative(self) -> FloatArray:
        return self.chances.cumsum()

    def quantile(self, share: float) -> int:
        """The smallest count whose cumulative probability reaches ``share``, as in R's ``qbinom``."""
        return self.first + int(self._cumulative.searchsorted(share - 1e-12))

    def central_range(self, level: float) -> tuple[int, int]:
        """The counts beyond each of which lies at most half of ``1 - level``."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)


def poisson_binomial(risk: FloatArray) -> PoissonBinomial:
    """By inverting the characteristic function: Hong, Comput Stat Data Anal 2013;59:41.

    However many the patients, it is negligible at all but a few dozen frequencies.
    """
    mean = float(risk.sum())
    variance = max(mean - float(risk @ risk), 0)
    reach = _NEGLIGIBLE / 3 + sqrt(_NEGLIGIBLE**2 / 9 + 2 * _NEGLIGIBLE * variance)  # Bernstein's inequality
    first = max(floor(mean - reach), 0)
    size = min(ceil(mean + reach), len(risk)) - first + 1
    angles = 2 * np.pi / size * np.arange(size // 2 + 1)
    angles = angles[variance * (1 - np.cos(angles)) < _NEGLIGIBLE]
    steps = np.expm1(-1j * angles)
    spectrum, certain = np.ones_like(steps), 0
    for start in range(0, len(risk), _BLOCK):
        block = risk[start : start + _BLOCK]
        if (likely := block > 0.5).any():
            # For these, count down from an event.
            spectrum *= _product(1 - block[likely], steps).conj()
            block, certain = block[~likely], certain + int(likely.sum())
        spectrum *= _product(block, steps)
    return PoissonBinomial(first, np.maximum(np.roll(np.fft.irfft(spectrum, size), certain - first), 0))


def _product(risk: FloatArray, steps: ComplexArray) -> ComplexArray:
    """For each step, the product of ``1 + risk * step``. For small risks, its log is a series in sums of powers."""
    is_large = risk * abs(steps[-1]) > _SERIES_UP_TO
    low, high = np.empty((6, len(risk))), np.ones((5, len(risk)))
    np.multiply(risk, ~is_large, out=low[0])
    for order in range(1, 6):
        np.multiply(low[order - 1], low[0], out=low[order])
    for order in range(1, 5):
        np.multiply(high[order - 1], low[5], out=high[order])
    series = np.vander(-steps, len(_ORDERS) + 1, increasing=True)[:, 1:] @ ((high @ low.T).ravel() / _ORDERS)
    return np.asarray(np.exp(-series) * (1 + risk[is_large, None] * steps).prod(axis=0))
