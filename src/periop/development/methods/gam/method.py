"""A generalised additive model, with encoded categories and screening by variance inflation.

Bihorac and others, Ann Surg 2019;269:652.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import Category, Dataset, Number
from periop.development.design.effects import (
    AdditiveFit,
    DesignLayout,
    Indicators,
    MainEffect,
    MissingIndicator,
    SplineEffect,
    TargetEncoding,
    encoding_folds,
)
from periop.development.design.preprocessing import LevelPooling, MeanImputation
from periop.development.methods.base import MOST_COLUMNS, Method, check_size
from periop.messages import Setting
from periop.options import check_between
from periop.stats.fitting.collinearity import inflated_columns
from periop.stats.fitting.encoding import MIN_RECORDS
from periop.stats.fitting.reml import UNPENALISED, PenalisedFit, fit_reml
from periop.stats.fitting.splines import Spline, outlier_limits, place_knots
from periop.stats.regression.logistic import CollinearityError, SeparationError
from periop.stats.tally import distinct

GAMMA = 2.0  # a term is then shrunk to nothing about where Akaike's criterion would drop it


class EffectColumns(NamedTuple):
    """An effect with its training columns."""

    effect: MainEffect
    columns: FloatArray

    @property
    def varies(self) -> bool:
        return bool(len(self.columns) and np.ptp(self.columns[0]) > 0)


@dataclass(frozen=True, eq=False)
class GamFit(AdditiveFit):
    """``inflated`` has the variables that were screened out, each with its variance inflation factor.

    ``obstacle`` names the columns that forced shrinkage on a fit that was to have none.
    """

    penalised: PenalisedFit
    inflated: dict[str, float]
    obstacle: tuple[str, ...]


@dataclass(frozen=True)
class GamMethod(Method):
    """Each number gets a spline with ``knots`` knots. Codes, and categories of over ``most_levels``, are encoded.

    With ``shrink`` the straight parts and the levels have REML penalties too, so that weak predictors fade away.
    Without it only curvature is penalised, as in mgcv. ``vif`` is the highest variance inflation allowed.
    """

    name = "gam"
    title = "Generalised additive model"
    knots: int = 5
    most_levels: int = 5
    min_records: int = MIN_RECORDS
    vif: float = 10.0
    shrink: bool = True

    def __post_init__(self) -> None:
        check_between("knots", self.knots, 2, 30)
        check_between("most_levels", self.most_levels, 2, MOST_COLUMNS)
        check_between("min_records", self.min_records, 1, 100_000)
        check_between("vif", self.vif, 1.0, np.inf)

    def parameters(self, data: Dataset) -> int | None:
        return None if self.shrink else sum(len(block.columns) for block in self._blocks(data, 0))

    def fit(self, data: Dataset, seed: int = 0) -> GamFit:
        blocks, inflated = self._screen(self._blocks(data, seed))
        layout = DesignLayout([block.effect for block in blocks])
        check_size(layout, [Setting("knots")])
        design = np.concatenate([np.ones((1, len(data))), *(block.columns for block in blocks)]).T
        del blocks
        penalised = None
        obstacle: tuple[str, ...] = ()
        if not self.shrink:
            try:
                penalised = fit_reml(design, data.outcome, penalty_groups(layout, shrink=False))
            except (SeparationError, CollinearityError) as error:
                obstacle = tuple(layout.labels[column] for column in error.columns if column)
        penalised = penalised or fit_reml(design, data.outcome, penalty_groups(layout, shrink=True), GAMMA)
        return GamFit(layout, penalised.fit.coefficients, design.mean(axis=0), penalised, inflated, obstacle)

    def _blocks(self, data: Dataset, seed: int) -> list[EffectColumns]:
        """Each effect with its training columns. Those that do not vary are left out."""
        blocks: list[EffectColumns] = []
        folds = encoding_folds(data, seed) if any(map(self._is_encoded, data.predictors.values())) else None
        for predictor in data.predictors.values():
            if folds is not None and isinstance(predictor, Category) and self._is_encoded(predictor):
                blocks.append(
                    EffectColumns(
                        *TargetEncoding.learn(LevelPooling.learn(predictor, self.min_records), data, folds)
                    )
                )
            else:
                blocks += self._unencoded(predictor, data)
        return [block for block in blocks if block.varies]

    def _unencoded(self, predictor: Number | Category, data: Dataset) -> list[EffectColumns]:
        """These blocks do not depend on the outcome."""
        if isinstance(predictor, Number):
            return self._numeric(predictor, data)
        # Under a penalty every level has a column, so that none is favoured as the reference.
        symmetric = self.shrink and len(predictor.question.levels) > 2
        effect = Indicators.learn(LevelPooling.learn(predictor), data, None if symmetric else 0)
        return [EffectColumns(effect, effect.columns(data))]

    def _is_encoded(self, predictor: Number | Category) -> bool:
        return isinstance(predictor, Category) and (
            bool(predictor.hierarchy) or predictor.size > self.most_levels
        )

    def _numeric(self, predictor: Number, data: Dataset) -> list[EffectColumns]:
        filled, blocks = MeanImputation.learn(predictor), []
        values, counts = distinct(predictor.values[~predictor.missing])
        if len(values) > 1:
            low, high = outlier_limits(values, counts)
            inside = np.concatenate([[low], values[(values > low) & (values < high)], [high]])
            spline, columns = Spline.fit(filled.values(data), place_knots(inside, self.knots))
            blocks.append(EffectColumns(SplineEffect(filled, spline), columns.T))
        if filled.has_missing:
            blocks.append(EffectColumns(MissingIndicator(filled), MissingIndicator(filled).columns(data)))
        return blocks

    def _screen(self, blocks: list[EffectColumns]) -> tuple[list[EffectColumns], dict[str, float]]:
        """Screen the variables that are one number: by its straight part, its encoding, or its two levels."""
        single = [
            block
            for block in blocks
            if isinstance(block.effect, SplineEffect | TargetEncoding)
            or (isinstance(block.effect, Indicators) and len(block.columns) == 1)
        ]
        if len(single) < 2 or self.vif == np.inf:
            return blocks, {}
        stacked = np.array([block.columns[0] for block in single])
        stacked -= stacked.mean(axis=1, keepdims=True)
        inflated = {single[i].effect.name: vif for i, vif in self._inflated(stacked @ stacked.T)}
        return [block for block in blocks if block.effect.name not in inflated], inflated

    def _inflated(self, covariance: FloatArray) -> list[tuple[int, float]]:
        return inflated_columns(covariance, self.vif)


def penalty_groups(layout: DesignLayout, *, shrink: bool) -> IntArray:
    """A penalty for each spline's curvature and, to shrink, one for every straight part and set of levels."""
    groups = np.full(len(layout.labels), UNPENALISED)
    for effect, span in zip(layout.effects, layout.spans, strict=True):
        if shrink:
            groups[span] = groups.max() + 1
        if isinstance(effect, SplineEffect):
            groups[span.start + 1 : span.stop] = groups.max() + 1
    return groups
