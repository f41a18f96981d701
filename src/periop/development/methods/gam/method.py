"""A generalised additive model, with random effects for categories and penalised terms for pairs of predictors."""

from dataclasses import dataclass

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset, Number, Predictor
from periop.development.methods.base import Method
from periop.development.methods.gam.axes import Axis, CategoryAxis, NumberAxis
from periop.development.methods.gam.design import GamDesign
from periop.development.methods.gam.solution import GamSolution
from periop.development.methods.repeats import discounted, rows_per_independent_row
from periop.errors import InputError
from periop.messages import Setting
from periop.options import check_between
from periop.parallel.blas import one_blas_thread
from periop.stats.fitting.optimism import BinomialCounts

PAIRS = 30
FEWEST_RECORDS = 3  # the effect of a level with fewer would give a patient's outcome away
_MGCV_KNOTS = 5
_ROOM = 900  # columns for all the splines, beyond which each has fewer knots


@dataclass(frozen=True)
class GamMethod(Method):
    """Each number gets a spline with ``knots`` knots: by default 5 to 12, by the events. Categories are random effects.

    Up to ``pairs`` pairs of predictors get a term of their own: by default 30. In codes, and in a category of over
    ``most_levels``, a level that is new or has under ``min_records`` rows takes the average. ``vif`` is the highest
    variance inflation allowed. Without ``shrink`` there are no pairs, and straight parts have no penalty, as in mgcv.
    """

    name = "gam"
    title = "Generalised additive model"
    knots: int | None = None
    pairs: int | None = None
    most_levels: int = 5
    min_records: int = FEWEST_RECORDS
    vif: float = 10.0
    shrink: bool = True

    def __post_init__(self) -> None:
        check_between("knots", self.knots, 2, 30)
        check_between("pairs", self.pairs, 0, 100)
        check_between("most_levels", self.most_levels, 2, 2000)
        check_between("min_records", self.min_records, 1, 100_000)
        check_between("vif", self.vif, 1.0, np.inf)
        if self.pairs and not self.shrink:
            raise InputError(
                "gam.pairs_need_shrinkage",
                "Pairs are chosen by shrinkage, so {pairs} cannot go with {shrink}.",
                pairs=Setting("pairs"),
                shrink=Setting("shrink", False),
                field="pairs",
            )
        if self.pairs is None:
            object.__setattr__(self, "pairs", PAIRS if self.shrink else 0)

    def parameters(self, data: Dataset) -> int | None:
        return None if self.shrink else len(self.design(data, data, np.ones(len(data))).columns) - 1

    @one_blas_thread()
    def fit(self, data: Dataset, seed: int = 0) -> GamSolution:
        patterns, counts = data.collapsed
        counts = discounted(counts, rows_per_independent_row(data))
        return self.solve(self.design(data, patterns, counts.patients), counts)

    def design(self, data: Dataset, rows: Dataset, patients: FloatArray) -> GamDesign:
        """Knots and levels are learnt from ``data``. The columns are for ``rows``, each of so many ``patients``."""
        knots = self.knots or self._knots(data)
        axes = [self._axis(predictor, data, knots) for predictor in data.predictors.values()]
        return GamDesign.of(axes, rows, patients, self.vif)

    def solve(self, design: GamDesign, counts: BinomialCounts) -> GamSolution:
        if self.shrink:
            return GamSolution.shrunk(design, counts, self.pairs or 0)
        return GamSolution.unshrunk(design, counts)

    def _knots(self, data: Dataset) -> int:
        if not self.shrink:
            return _MGCV_KNOTS
        numbers = sum(isinstance(each, Number) for each in data.predictors.values())
        earned = np.clip(
            2.2 * (min(data.events, len(data) - data.events) / data.datasets) ** 0.2, _MGCV_KNOTS, 12
        )
        return max(3, min(round(earned), _ROOM // max(numbers, 1)))

    def _axis(self, predictor: Predictor, data: Dataset, knots: int) -> Axis:
        if isinstance(predictor, Number):
            return NumberAxis.learn(predictor, knots, by_rank=self.shrink)
        is_open = predictor.hierarchy or predictor.size > self.most_levels
        return CategoryAxis.learn(predictor, data, self.min_records if is_open else 0)
