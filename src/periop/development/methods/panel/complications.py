"""A GAM for each complication. The columns that do not depend on the outcome are made once for all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray
from periop.development.design.dataset import MISSING, Category, Dataset
from periop.development.design.effects import (
    AdditiveFit,
    DesignLayout,
    Indicators,
    MainEffect,
    MissingIndicator,
    TargetEncoding,
    encoding_folds,
)
from periop.development.design.preprocessing import LevelPooling
from periop.development.methods.gam.method import GAMMA, EffectColumns, GamMethod, penalty_groups
from periop.stats.fitting.active_set import fit_active_set
from periop.stats.fitting.collinearity import refused_in_order
from periop.stats.fitting.leave_out import left_out_log_odds


class ComplicationFit(NamedTuple):
    """A fit, with the log odds that it would have given each row without that row's tenth of the patients."""

    fit: AdditiveFit
    left_out: FloatArray


@dataclass(frozen=True, eq=False)
class SharedDesign:
    """Patients ready to be fitted for any outcome. The last of ``columns`` are kept for the ``encoded``."""

    data: Dataset
    effects: list[MainEffect]
    encoded: list[LevelPooling]
    columns: NDArray[np.float32]
    inflated: dict[str, float]

    def fit(self, outcome: BoolArray, seed: int, near: FloatArray | None = None) -> ComplicationFit:
        """It writes in ``columns``, so a design fits one outcome at a time."""
        data, effects = replace(self.data, outcome=outcome), list(self.effects)
        folds = encoding_folds(data, seed)
        for row, levels in enumerate(self.encoded, -len(self.encoded)):
            effect, self.columns[row] = TargetEncoding.learn(levels, data, folds)
            effects.append(effect)
        layout = DesignLayout(effects)
        found = fit_active_set(self.columns, outcome, penalty_groups(layout, shrink=True), GAMMA, near)
        coefficients, means = np.zeros((2, len(self.columns)))
        coefficients[found.columns] = found.fit.coefficients
        means[found.columns] = found.design.mean(axis=0)
        # Left out alone, a patient with the event would get lower log odds than a twin without it. The forest would
        # read the outcome from that, and expect every new patient to be spared it.
        left_out = left_out_log_odds(found.design, outcome, found.fit, folds)
        return ComplicationFit(AdditiveFit(layout, coefficients, means), left_out)


class PanelGam(GamMethod):
    """`GamMethod` for wide tables and several outcomes. Encoded variables are not screened for collinearity."""

    def design(self, data: Dataset) -> SharedDesign:
        encoded, plain, gaps = [], [], []
        for predictor in data.predictors.values():
            if isinstance(predictor, Category) and self._is_encoded(predictor):
                encoded.append(LevelPooling.learn(predictor, self.min_records))
            elif isinstance(predictor, Category) and predictor.question.level_names == ("no", "yes", MISSING):
                flag, gap = _flag(predictor, data)
                plain.append(flag)
                gaps.append(gap)
            else:
                for block in self._unencoded(predictor, data):
                    (gaps if isinstance(block.effect, MissingIndicator) else plain).append(block)
        plain, inflated = self._screen([block for block in plain if block.varies])
        blocks = [*plain, *_distinct_gaps([gap for gap in gaps if gap.effect.name not in inflated])]
        ones, spare = np.ones((1, len(data))), np.zeros((len(encoded), len(data)))
        columns = np.concatenate([ones, *(block.columns for block in blocks), spare], dtype=np.float32)
        return SharedDesign(data, [block.effect for block in blocks], encoded, columns, inflated)

    def _inflated(self, covariance: FloatArray) -> list[tuple[int, float]]:
        return refused_in_order(covariance, self.vif)


def _flag(predictor: Category, data: Dataset) -> tuple[EffectColumns, EffectColumns]:
    """A yes or no as one column, in which a missing answer takes the share of yeses; and whether it is missing."""
    no, yes, _ = np.bincount(predictor.values, minlength=3)
    tables = ([0, 1, yes / max(no + yes, 1)], [0, 0, 1])
    flag, gap = (
        Indicators(LevelPooling.learn(predictor), np.array([table], dtype=np.float64)) for table in tables
    )
    return EffectColumns(flag, flag.columns(data)), EffectColumns(gap, gap.columns(data))


def _distinct_gaps(gaps: list[EffectColumns]) -> Iterator[EffectColumns]:
    """Answers go missing together, such as all of an unknown history. One column stands for them all."""
    seen = set()
    for gap in gaps:
        if gap.varies and (pattern := np.packbits(gap.columns > 0).tobytes()) not in seen:
            seen.add(pattern)
            yield gap
