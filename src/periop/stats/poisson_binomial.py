"""The exact distribution of the number of events among patients who each have their own risk."""

from dataclasses import dataclass

import numpy as np

from periop.arrays import FloatArray

_GROUP = 16
_NEGLIGIBLE = 1e-15  # the rounding error of a Fourier transform


@dataclass(frozen=True)
class PoissonBinomial:
    """``chances[i]`` is the probability of ``first + i`` events. Other counts have a negligible one."""

    first: int
    chances: FloatArray

    def quantile(self, share: float) -> int:
        """The smallest count whose cumulative probability reaches ``share``, as in R's ``qbinom``."""
        return self.first + int(np.searchsorted(np.cumsum(self.chances), share - 1e-12))

    def central_range(self, level: float) -> tuple[int, int]:
        """The counts beyond each of which lies at most half of ``1 - level``."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)


def poisson_binomial(risk: FloatArray) -> PoissonBinomial:
    """Convolve the patients' distributions: small groups directly, then pairs of groups by Fourier transform."""
    groups = np.append(risk, np.zeros(-len(risk) % _GROUP if len(risk) else _GROUP)).reshape(_GROUP, -1)
    chances = np.zeros((_GROUP + 1, groups.shape[1]))
    chances[0] = 1
    for seen, risks in enumerate(groups, start=1):
        moved = chances[:seen] * risks
        chances[:seen] -= moved
        chances[1 : seen + 1] += moved
    chances, first = chances.T, 0
    while len(chances) > 1:
        if len(chances) % 2:
            chances = np.vstack([chances, np.eye(1, chances.shape[1])])
        size = 2 * chances.shape[1] - 1
        spectra = np.fft.rfft(chances, 1 << size.bit_length())
        chances = np.fft.irfft(spectra[::2] * spectra[1::2])[:, :size]
        # Dropping counts that no group can reach keeps the work in step with the number of patients.
        reached = np.flatnonzero(chances.max(axis=0) > _NEGLIGIBLE)
        chances = chances[:, reached[0] : reached[-1] + 1]
        first += int(reached[0]) * len(chances)
    return PoissonBinomial(first, np.maximum(chances[0], 0))
