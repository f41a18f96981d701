"""Standard errors, tests and tuning for a table in which a patient can have several operations."""

from dataclasses import replace

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import Category, Dataset
from periop.link import expit
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.regression.logistic import LogisticFit


def allowing_for_repeats(
    fit: LogisticFit, design: FloatArray, data: Dataset, offset: FloatArray | float = 0.0
) -> LogisticFit:
    """With the sandwich covariance of ``rms::robcov``, but no variance below the model's own, as a rare level has.

    ``design`` has a row for each row of ``data``, or for each of its patterns. ``offset`` is by row.
    """
    rows = design if len(design) == len(data) else design[data.places]
    residuals = (data.outcome - expit(rows @ fit.coefficients + offset)) / data.datasets
    scores = np.array([np.bincount(data.clusters, column * residuals) for column in rows.T])
    robust = fit.covariance @ (scores @ scores.T) @ fit.covariance
    return replace(fit, covariance=robust + np.diag(np.diag(fit.covariance - robust).clip(0)))


def design_effect(robust: LogisticFit, columns: IntArray | slice = slice(None)) -> float:
    """What a test of these columns is divided by: the correction of Rao and Scott, Ann Stat 1984;12:46."""
    naive = np.linalg.pinv(robust.information, hermitian=True)[columns][:, columns]
    ratios = np.linalg.pinv(naive, hermitian=True) * robust.covariance[columns][:, columns]
    return max(float(ratios.sum()) / len(naive), 1.0)


def rows_per_independent_row(data: Dataset) -> float:
    """The design effect before any fit: that of each predictor's score, averaged.

    Whatever selects or tunes counts the rows as so many times fewer, or a patient's repeats would pass for a pattern.
    """
    if np.count_nonzero(np.bincount(data.rows)) == data.people[0]:
        return 1.0
    residuals, effects = data.outcome - data.outcome.mean(), []
    for predictor in data.predictors.values():
        if isinstance(predictor, Category):
            scores, levels = residuals, predictor.values
        else:
            known = ~predictor.missing
            centred = predictor.values - (predictor.values[known].mean() if known.any() else 0.0)
            scores, levels = residuals * np.nan_to_num(centred), np.zeros_like(data.rows)
        together, apart = (_squared_totals(scores, each, levels) for each in (data.clusters, data.rows))
        effects += [together / apart] if apart else []
    return max(float(np.mean(effects or 1.0)), 1.0)


def _squared_totals(scores: FloatArray, groups: IntArray, levels: IntArray) -> float:
    cells = np.unique(groups.astype(np.int64) * (int(levels.max()) + 1) + levels, return_inverse=True)[1]
    return float(np.square(np.bincount(cells, scores)).sum())


def discounted(counts: BinomialCounts, repeats: float) -> BinomialCounts:
    return BinomialCounts(counts.events / repeats, counts.patients / repeats)
