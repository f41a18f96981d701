"""Standard errors for a table in which a patient can have several operations."""

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.link import expit
from periop.stats.regression.logistic import LogisticFit
from periop.stats.regression.sandwich import cluster_robust


def allowing_for_repeats(
    fit: LogisticFit, design: FloatArray, data: Dataset, offset: FloatArray | float = 0.0
) -> LogisticFit:
    """``design`` has a row for each row of ``data``, or for each of its patterns. ``offset`` is by row."""
    rows = design if len(design) == len(data) else design[data.places]
    residuals = (data.outcome - expit(rows @ fit.coefficients + offset)) / data.datasets
    return cluster_robust(fit, rows, residuals, data.clusters)
