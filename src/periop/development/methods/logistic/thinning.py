"""A stand-in for a large cohort, which the bootstrap can fit many times faster.

Most survivors of surgery had a very low risk, and none of them alone moves the fit. Those of like risk are gathered
into small groups, and each takes the predictors of its group's middle patient. Every event stays as it is.
"""

from dataclasses import replace

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.link import expit
from periop.stats.regression import newton
from periop.stats.regression.products import cross_products, quadratic_forms

LARGE = 15_000  # patterns
_FEWEST_GROUPS, _GROUPS_PER_EVENT = 3000, 8
_LARGEST_GROUP = 64


def thinned(data: Dataset, design: FloatArray, log_odds: FloatArray) -> Dataset:
    """``design`` and ``log_odds`` have a row for each pattern. Groups are sized to have about equal leverage."""
    groups = max(_FEWEST_GROUPS, _GROUPS_PER_EVENT * data.events, 100 * design.shape[1])
    if len(design) < max(LARGE, 3 * groups):
        return data
    variance = expit(log_odds) * expit(-log_odds)
    information, scale = newton.unit_diagonal(
        cross_products(design, (variance * data.collapsed[1].patients)[None])[0]
    )
    covariance = np.linalg.pinv(information, 1e-10, hermitian=True) / np.outer(scale, scale)
    survivors = np.flatnonzero(~data.outcome)
    places = data.places[survivors]
    leverage = (variance * quadratic_forms(design, covariance[None])[0])[places].clip(1e-300)
    sizes = 2 ** np.log2((design.shape[1] / groups / leverage).clip(1, _LARGEST_GROUP)).astype(np.intp)
    source = np.arange(len(data))
    for size in np.unique(sizes):
        members = survivors[sizes == size][np.argsort(log_odds[places[sizes == size]], kind="stable")]
        middles = np.arange(len(members)) // size * size + size // 2
        source[members] = members[middles.clip(0, len(members) - 1)]
    order = np.argsort(source, kind="stable")
    return replace(data.take(source[order]), clusters=data.clusters[order])
