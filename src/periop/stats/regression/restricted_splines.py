"""Restricted cubic splines, with the knots and columns of R's ``rms::rcs``.

Harrell, Regression Modeling Strategies, 2nd edition, 2015, sections 2.4.5 and 2.4.6.
"""

import numpy as np

from periop.arrays import FloatArray

DEFAULT_KNOTS = 5
_MANY_TIES = 0.05


def default_knots(values: FloatArray, count: int) -> FloatArray:
    """At set centiles, or fewer where values are tied. A spline needs three."""
    rising = np.sort(values)
    distinct, repeats = np.unique(rising, return_counts=True)
    if len(distinct) - 2 <= count:
        return distinct[1:-1]
    outer = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    # A heap of values at either end, such as zeros, gets a knot just inside it.
    heaped = repeats / len(rising) >= _MANY_TIES
    low, high = heaped[[0, -1]] & ~heaped[1:-1].any()
    ends = distinct[[1, -2]][[low, high]]
    inner = rising[(~low | (rising > distinct[1])) & (~high | (rising < distinct[-2]))]
    left = count - len(ends)
    if left == 1:
        return np.unique([*ends, np.median(inner)])
    knots = np.quantile(inner, np.linspace(0.5 if left == 2 else outer, 1 - outer, left))
    if len(np.unique(knots)) < min(left, 3):
        knots = np.quantile(inner, np.linspace(outer, 1 - outer, 2 * left))
    if 5 <= len(inner) < 100:
        knots[0], knots[left - 1] = knots[0] if low else inner[4], knots[left - 1] if high else inner[-5]
    return np.unique([*ends, *knots])


def cube_weights(knots: FloatArray) -> FloatArray:
    """For each column after the first, its multiple of the cube of the distance above each knot."""
    free, before, last = knots[:-2], knots[-2], knots[-1]
    tail = np.column_stack([free - last, before - free]) / (last - before)
    return np.asarray(np.hstack([np.eye(len(free)), tail]) / (last - knots[0]) ** 2)


def spline_columns(values: FloatArray, knots: FloatArray) -> FloatArray:
    """The number itself and its curves, a column to a row."""
    above = (values - knots[:, None]).clip(0)
    return np.vstack([values, cube_weights(knots) @ (above * above * above)])


def cubic_pieces(knots: FloatArray, coefficients: FloatArray, start: float) -> FloatArray:
    """The coefficients of 1, d, d² and d³ from ``start`` and from each knot, where d is the distance beyond it."""
    starts = np.append(start, knots)
    distance = starts[:, None] - knots
    weights = (distance >= 0) * (coefficients[1:] @ cube_weights(knots))
    pieces = np.column_stack(
        [
            (factor * weights * distance ** (3 - power)).sum(axis=1)
            for power, factor in enumerate([1, 3, 3, 1])
        ]
    )
    pieces[:, 0] += coefficients[0] * starts
    pieces[:, 1] += coefficients[0]
    pieces[-1, 2:] = 0  # they cancel, but for rounding
    return pieces
