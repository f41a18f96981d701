"""Local linear smoothing of event rates, as R's ``lowess(risk, outcome, iter = 0)`` does it.

Cleveland, J Am Stat Assoc 1979;74:829.
"""

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.stats.tally import Tally

_SPAN = 2 / 3
_BLOCK = 2048


def lowess(tally: Tally) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The scores at which lines are fitted, the smoothed rates there, and their covariance.

    The curve runs straight between those scores. The tally must hold at least two.
    """
    x = tally.scores
    anchors = x[_anchors(x)]
    reach = _reach(tally, anchors)[:, None]
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(x), _BLOCK)]

    def weights(block: slice) -> tuple[FloatArray, FloatArray]:
        offset = x[block] - anchors[:, None]
        near = np.abs(offset)
        inside = 1 - np.minimum(near / np.where(reach > 0, reach, 1), 1) ** 3
        return np.where(near <= 0.001 * reach, 1, (near <= 0.999 * reach) * inside * inside * inside), offset

    moments = np.zeros((5, len(anchors)))
    for block in blocks:
        weight, offset = weights(block)
        powers = np.array([weight, weight * offset, weight * offset**2])
        moments += np.vstack([powers @ tally.patients[block], powers[:2] @ tally.events[block]])
    total = moments[0]
    centre, square, rate, product = moments[1:] / total
    variance = square - centre**2
    has_slope = variance > (0.001 * (x[-1] - x[0])) ** 2
    tilt = np.where(has_slope, -centre / np.where(has_slope, variance, 1), 0)
    fitted = rate + tilt * (product - centre * rate)

    covariance = np.zeros((len(anchors), len(anchors)))
    for block in blocks:
        weight, offset = weights(block)
        influence = weight * (1 + tilt[:, None] * (offset - centre[:, None])) / total[:, None]
        smoothed = np.interp(x[block], anchors, fitted).clip(0.5 / tally.n, 1 - 0.5 / tally.n)
        covariance += (influence * (tally.patients[block] * smoothed * (1 - smoothed))) @ influence.T
    return anchors, fitted, covariance


def _anchors(x: FloatArray) -> IntArray:
    """Each is the last score within a hundredth of the range from the one before, or else the next score."""
    found = [0]
    while found[-1] < len(x) - 1:
        within = np.searchsorted(x, x[found[-1]] + 0.01 * (x[-1] - x[0]), side="right") - 1
        found.append(max(int(within), found[-1] + 1))
    return np.array(found)


def _reach(tally: Tally, anchors: FloatArray) -> FloatArray:
    """The distance from each anchor that takes in the nearest two thirds of the patients."""
    everyone = np.repeat(tally.scores, tally.patients)
    size = max(2, int(_SPAN * tally.n + 1e-7))
    lefts, rights = everyone[: tally.n - size + 1], everyone[size - 1 :]
    centred = np.searchsorted((lefts + rights) / 2, anchors)
    windows = np.array([centred - 1, centred]).clip(0, len(lefts) - 1)
    return np.asarray(np.maximum(anchors - lefts[windows], rights[windows] - anchors).min(axis=0))
