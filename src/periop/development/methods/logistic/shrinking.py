"""The penalties, applied to a design's effects."""

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.effects import BandedEffect, DesignLayout, Indicators, MissingIndicator
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import with_intercept_refitted
from periop.stats.regression.logistic import LogisticFit
from periop.stats.regression.penalties import Shrinkage, heuristic_factor, null_deviance, scaled


def ridge_shape(layout: DesignLayout, matrix: FloatArray, patients: FloatArray) -> FloatArray:
    """As in rms: a number is standardised, and levels shrink to their mean, whichever is the reference."""
    n = patients.sum()
    shape = np.diag(patients @ (matrix - patients @ matrix / n) ** 2 / (n - 1))
    for effect, span in zip(layout.effects, layout.spans, strict=True):
        if isinstance(effect, Indicators | BandedEffect | MissingIndicator):
            size = span.stop - span.start
            shape[span, span] = np.eye(size) - 1 / (size + 1)
    return shape


def shrunk_uniformly(
    fit: LogisticFit,
    design: FloatArray,
    counts: BinomialCounts,
    candidates: int,
    factor: float | None,
    repeats: float,
) -> tuple[LogisticFit, Shrinkage]:
    """``candidates`` counts the parameters that were considered, since selection spends those that it drops."""
    if factor is None:
        gain = null_deviance(counts.events.sum(), counts.patients.sum()) - fit.deviance
        factor = heuristic_factor(gain / repeats, candidates)
    shrinkage = Shrinkage("uniform", factor, factor * (len(fit.coefficients) - 1))
    return with_intercept_refitted(scaled(fit, factor), design, counts), shrinkage
