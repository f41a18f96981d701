"""Weight for age: what is implausible, and the mean that stands in for it when a model is fitted."""

import numpy as np

from periop.arrays import BoolArray, FloatArray

# Age in years, and the lightest, a usual and the heaviest weight in kg. These figures are ours. They are meant to
# catch a slipped decimal point or a wrong unit, and so allow an extremely premature baby or an obese teenager.
_ENVELOPE = np.array(
    [
        (0, 0.3, 3.3, 6.5),
        (0.25, 0.6, 6, 10.5),
        (0.5, 1.5, 7.5, 13),
        (1, 3, 9.5, 17),
        (2, 5, 12, 23),
        (5, 8, 18, 42),
        (10, 13, 32, 90),
        (15, 20, 54, 160),
        (18, 24, 62, 200),
    ]
)
# 23 bands, narrower at young ages, as in Pagel 2013, which does not give their edges.
_BAND_EDGES = np.array([*(np.array([0.5, 1, 2, 3, 4, 6, 9]) / 12), 1, 1.5, *range(2, 15)])


def implausible_for_age(age: FloatArray, weight: FloatArray) -> BoolArray:
    """Children whose weight is known, and far outside what is seen at their age."""
    ages, lightest, _, heaviest = _ENVELOPE.T
    outside = (weight < np.interp(age, ages, lightest)) | (weight > np.interp(age, ages, heaviest))
    return np.asarray(outside & (age < ages[-1]))


def times_usual(age: FloatArray, weight: FloatArray) -> FloatArray:
    """Each weight as a multiple of a usual one for the child's age."""
    ages, _, usual, _ = _ENVELOPE.T
    return np.asarray(weight / np.interp(age, ages, usual))


def mean_for_age(age: FloatArray, reference_age: FloatArray, reference_weight: FloatArray) -> FloatArray:
    """The mean weight of the reference children in each child's age band, or between the nearest bands."""
    bands = np.digitize(reference_age, _BAND_EDGES)
    counts = np.bincount(bands)
    held = np.flatnonzero(counts)
    means = np.bincount(bands, reference_weight)[held] / counts[held]
    return np.asarray(np.interp(np.digitize(age, _BAND_EDGES), held, means))
