"""Each predictor as a short list of points, so that every term of a GAM is a table over one or two such axes.

A category's points are its levels. A number's are knots, between which a table is interpolated, and then "missing".
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.development.design.dataset import MISSING, Category, Dataset, Number
from periop.development.design.preprocessing import MIN_RECORDS, POOLED, LevelPooling, MeanImputation
from periop.models.model import OWN_VALUE
from periop.stats.fitting.random_effects import Nesting
from periop.stats.fitting.splines import Spline, outlier_limits, place_knots
from periop.stats.tally import distinct, quantiles

_POINTS = 21
_EVEN_POINTS = 65
_TAIL_SHARE, _TAIL_ROWS = 0.001, 3  # beyond which a curve is level
_SAMPLE = (np.arange(400) + 0.5) / 400


class Places(NamedTuple):
    """Each row lies at point ``lower``, or for a number ``beyond`` of the way from there to the next."""

    lower: IntArray
    beyond: FloatArray | None = None

    def take(self, rows: IntArray) -> "Places":
        return Places(self.lower[rows], None if self.beyond is None else self.beyond[rows])

    def read(self, table: FloatArray) -> FloatArray:
        """The value for each row of a table whose last axis is the points."""
        values = table.take(self.lower, axis=-1)
        if self.beyond is not None:
            slopes = np.diff(table, append=table[..., -1:]).take(self.lower, axis=-1)
            slopes *= self.beyond.astype(table.dtype, copy=False)
            values += slopes
        return values

    def shares(self, weights: FloatArray, points: int) -> FloatArray:
        """How the weights fall on the points."""
        upper = 0 * weights if self.beyond is None else weights * self.beyond
        totals = np.bincount(self.lower, weights - upper, points)
        return np.asarray((totals + np.roll(np.bincount(self.lower, upper, points), 1)) / weights.sum())


@dataclass(frozen=True, eq=False)
class NumberAxis:
    """``straight`` and ``curves`` are columns of a design, at each point."""

    preprocessor: MeanImputation
    knots: FloatArray
    straight: FloatArray
    curves: FloatArray

    @classmethod
    def learn(cls, predictor: Number, spline_knots: int, *, by_rank: bool) -> Self:
        imputation = MeanImputation.learn(predictor)
        values, counts = distinct(predictor.values[~predictor.missing])
        if len(values) < 2:
            # Only whether it was measured can matter.
            knots, basis = imputation.mean + np.array([0, 1 + abs(imputation.mean)]), np.zeros((1, 2))
        else:
            knots, scale, joins = (_ranked if by_rank else _even)(values, counts, spline_knots)
            sample = np.append(np.interp(quantiles(values, counts, _SAMPLE), knots, scale), scale[[0, -1]])
            spline, columns = Spline.fit(sample, joins)
            basis = spline.columns(scale).T
            basis[1:] /= np.sqrt(columns[:, 1:].var(axis=0).sum()) or 1
        if imputation.has_missing:
            imputation, missing = replace(imputation, note=OWN_VALUE), np.zeros(len(basis))
        else:
            missing = np.array([np.interp(imputation.mean, knots, column) for column in basis])
        basis = np.column_stack([basis, missing])
        return cls(imputation, knots, basis[:1], basis[1:])

    @property
    def name(self) -> str:
        return self.preprocessor.question.name

    @property
    def is_missing(self) -> BoolArray:
        return np.append(np.zeros(len(self.knots), np.bool_), True)

    def places(self, data: Dataset) -> Places:
        return self.places_of(data.number(self.name))

    def places_of(self, values: FloatArray) -> Places:
        position = np.interp(values, self.knots, np.arange(len(self.knots)))
        position[np.isnan(values)] = len(self.knots)
        lower = position.astype(np.intp)
        return Places(lower, position - lower)


def _ranked(values: FloatArray, counts: IntArray, joins: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Knots at quantiles, a scale midway between the number and its normal score, and the spline's joins on it.

    That leaves a symmetrical number much as it is, and spreads out the crowded end of a skewed one.
    """
    total = counts.sum()
    reach = -scipy.special.ndtri(np.clip(_TAIL_ROWS / total, _TAIL_SHARE, 0.1))
    below = np.cumsum(counts)
    shares = scipy.special.ndtr(np.linspace(-reach, reach, max(_POINTS, 2 * joins + 1)))
    chosen = np.unique(np.searchsorted(below, shares * total).clip(max=len(values) - 1))
    chosen = chosen[np.diff(values[chosen], prepend=-np.inf) > 1e-9 * np.ptp(values[chosen])]
    if len(chosen) < 2:
        chosen = np.array([0, len(values) - 1])
    clamped = values.clip(*outlier_limits(values, counts))
    spread = np.sqrt(np.cov(clamped, fweights=counts))
    scale = (
        scipy.special.ndtri((below - counts / 2)[chosen] / total) + (clamped[chosen] - clamped[0]) / spread
    )
    return values[chosen], scale, place_knots(scale, joins)


def _even(values: FloatArray, counts: IntArray, joins: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The same for mgcv's spline in the number itself."""
    low, high = outlier_limits(values, counts)
    inside = np.concatenate([[low], values[(values > low) & (values < high)], [high]])
    knots = place_knots(inside, _EVEN_POINTS)
    if len(inside) > _EVEN_POINTS:
        knots = np.union1d(knots, np.linspace(low, high, _EVEN_POINTS)[1:-1])
    return knots, knots, place_knots(inside, joins)


@dataclass(frozen=True, eq=False)
class CategoryAxis:
    """``records`` counts each point's rows. A pool of few rows counts as having none, and so takes the average."""

    preprocessor: LevelPooling
    records: IntArray

    @classmethod
    def learn(cls, predictor: Category, data: Dataset, min_records: int) -> Self:
        pooling = LevelPooling.learn(predictor, min_records)
        records = np.bincount(pooling.values(data), minlength=len(pooling.names))
        if pooling.pools and (pooling.hierarchy or records[-1] < MIN_RECORDS):
            records[-1] = 0
        return cls(pooling, records)

    @property
    def name(self) -> str:
        return self.preprocessor.question.name

    @property
    def is_missing(self) -> BoolArray:
        return np.array([name == MISSING for name in self.preprocessor.names])

    @property
    def straight(self) -> FloatArray:
        """A column for each level, or one for two levels, with the average in place of a missing answer.

        The scale is such that two levels differ as a number does over two standard deviations.
        """
        answered = np.where(self.is_missing, 0, self.records)
        present = np.flatnonzero(answered)
        table = (present[:, None] == np.arange(len(answered))) * np.sqrt(2)
        if len(present) <= 2:
            table = (table[1:] - table[:1]) / np.sqrt(2) if len(present) == 2 else table[:0]
        table -= (table @ answered / max(answered.sum(), 1))[:, None]
        table[:, self.is_missing] = 0
        return np.asarray(table)

    def nesting(self) -> tuple[Nesting, IntArray]:
        """The levels below a root, and the level that stands for each point."""
        pooling, root = self.preprocessor, len(self.records)
        parents, levels = np.full(root + 1, root), np.arange(root)
        if pooling.hierarchy:
            position = {name: index for index, name in enumerate(pooling.names)}
            for index, name in enumerate(pooling.names):
                if name not in (MISSING, POOLED):
                    above = (
                        position[each] for each in pooling.hierarchy.lineage(name)[1:] if each in position
                    )
                    parents[index] = next(above, root)
        if pooling.pools and not self.records[-1]:
            levels[-1] = root
        return Nesting(parents), levels

    def places(self, data: Dataset) -> Places:
        return Places(self.preprocessor.values(data))


Axis = NumberAxis | CategoryAxis
