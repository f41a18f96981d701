"""Natural cubic regression splines, written as a straight line plus columns that take a ridge penalty.

The functions and the penalty, the integrated squared second derivative, are those of mgcv's ``bs = "cr"``.
Wood, Generalized Additive Models, 2nd edition, 2017, sections 5.3.1 and 5.4.3.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.stats.tally import quantiles

_OUTLIER = 3.5 / 0.6745  # median absolute deviations


def outlier_limits(values: FloatArray, counts: IntArray) -> tuple[float, float]:
    """The range that holds all but outliers, given rising distinct ``values`` and how often each occurs.

    An outlier has a modified z-score above 3.5 and also lies outside the 1st to 99th centiles.
    """
    first, median, last = quantiles(values, counts, [0.01, 0.5, 0.99])
    reach = _OUTLIER * np.median(np.abs(np.repeat(values, counts) - median))
    low, high = max(min(first, median - reach), values[0]), min(max(last, median + reach), values[-1])
    # A value that nearly everyone shares would otherwise become the only one.
    return (float(low), float(high)) if low < high else (float(values[0]), float(values[-1]))


@dataclass(frozen=True, eq=False)
class Spline:
    """A basis that is constant beyond its outer knots.

    Column 0 is the standardised number. The others are curves with no straight part in the training data,
    scaled so that the penalty is the sum of their squared coefficients. Each column is a row of ``mix``
    times 1, u and ``|u - knot|^3`` for each knot, where u runs from 0 to 1 between the outer knots.
    """

    knots: FloatArray
    mix: FloatArray

    @classmethod
    def fit(cls, values: FloatArray, knots: FloatArray) -> tuple[Self, FloatArray]:
        """The basis, and its columns at ``values``. Two knots give a straight line."""
        gaps = np.diff(knots) / (knots[-1] - knots[0])
        mix = np.zeros((len(knots) - 1, len(knots) + 2))
        mix[0, 1] = 1
        if len(knots) > 2:
            differences = np.diff(np.diff(np.eye(len(knots)), axis=0) / gaps[:, None], axis=0)
            beside = np.diag(gaps[1:-1] / 6, 1)
            roughness = np.diag((gaps[:-1] + gaps[1:]) / 3) + beside + beside.T
            mix[1:, 2:] = np.linalg.solve(np.linalg.cholesky(roughness), differences) / 12
        pieces = _pieces(values, knots)
        moments = mix @ (pieces @ pieces[:2].T) / len(values)
        mix[:, 0] -= moments[:, 0]
        covariances = moments[:, 1] - moments[:, 0] * moments[0, 0]
        mix[1:] -= np.outer(covariances[1:] / covariances[0], mix[0])
        mix[0] /= np.sqrt(covariances[0])
        return cls(knots, mix), (mix @ pieces).T

    def columns(self, values: FloatArray) -> FloatArray:
        return (self.mix @ _pieces(values, self.knots)).T


def place_knots(distinct: FloatArray, most: int) -> FloatArray:
    """Knots spread evenly through rising distinct values, as mgcv places them."""
    count = min(most, len(distinct))
    knots = np.interp(np.linspace(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)
    # Values that differ only by rounding error must not become separate knots.
    apart = np.diff(knots) > 1e-7 * (knots[-1] - knots[0])
    return np.append(knots[:-1][apart], knots[-1])


def _pieces(values: FloatArray, knots: FloatArray) -> FloatArray:
    width = knots[-1] - knots[0]
    pieces = np.ones((len(knots) + 2, len(values)))
    pieces[1] = (values.clip(knots[0], knots[-1]) - knots[0]) / width
    for piece, knot in zip(pieces[2:], (knots - knots[0]) / width, strict=True):
        distance = np.abs(pieces[1] - knot)
        np.multiply(distance, distance * distance, out=piece)
    return pieces
