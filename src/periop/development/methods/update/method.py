"""Updating a model's intercept, its slope or all its coefficients, and the closed test that chooses which.

Vergouwe and others, Stat Med 2017;36:4529.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import ModelInputs, Preprocessor
from periop.development.methods.base import Method, Refit
from periop.errors import ModelError
from periop.messages import Setting
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import fit_or_firth, independent_columns, refit_logistic
from periop.stats.regression.logistic import LogisticFit

LOG_ODDS = "log odds"
"""The predictor that holds the base model's log odds. The others are the parts of its formula."""

UPDATES = ("none", "intercept", "slope", "refit")
ALPHA = 0.05


class NestedModel(NamedTuple):
    """One kind of update. Its coefficients are changes to the base model, for the ``columns`` that vary."""

    kind: str
    columns: list[int]
    fit: LogisticFit | None
    firth: bool
    deviance: float


@dataclass(frozen=True, eq=False)
class UpdateFit:
    """``nested`` has the updates that were tried, simplest first."""

    chosen: NestedModel
    nested: list[NestedModel]

    @property
    def preprocessors(self) -> list[Preprocessor]:
        return []

    def log_odds(self, data: Dataset) -> FloatArray:
        if not self.chosen.fit:
            return data.number(LOG_ODDS)
        return _moved(data, self.chosen, self.chosen.fit.coefficients[None]).ravel()

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]:
        return {}


@dataclass(frozen=True)
class UpdateMethod(Method):
    """``kind`` is one of `UPDATES`, or None for the simplest that the closed test supports."""

    name = "update"
    kind: str | None = None

    def parameters(self, data: Dataset) -> int:
        return max(len(data.predictors) - 1, 1) if self.kind == "refit" else 1

    def fit(self, data: Dataset, seed: int = 0) -> UpdateFit:
        rows, counts = data.collapsed
        nested = [NestedModel("none", [], None, False, float(_deviance(rows, counts)))]
        for kind in UPDATES[1:] if self.kind is None else [self.kind]:
            design = _design(rows, kind)
            columns = independent_columns(design, counts.patients)
            if self.kind == "slope" and len(columns) < 2:
                raise ModelError(
                    "recalibrate.no_slope",
                    "Every patient has the same risk, so there is no slope.",
                    "Use {option}.",
                    option=Setting("method", "intercept"),
                )
            if len(columns) > len(nested[-1].columns):
                fit, separation = fit_or_firth(design[:, columns], *counts, offset=rows.number(LOG_ODDS))
                nested.append(NestedModel(kind, columns, fit, separation is not None, fit.deviance))
        return UpdateFit(
            nested[self._choose(nested, np.array([[candidate.deviance] for candidate in nested]))[0]], nested
        )

    def refit(self, data: Dataset) -> Refit:
        rows, nested = data.collapsed[0], self.fit(data).nested
        offset = rows.number(LOG_ODDS)

        def log_odds(samples: BinomialCounts) -> FloatArray:
            deviances, candidates = (
                [_deviance(rows, samples)],
                [np.broadcast_to(offset, samples.events.shape)],
            )
            for candidate in nested[1:]:
                assert candidate.fit
                fits = refit_logistic(
                    _design(rows, candidate.kind)[:, candidate.columns],
                    samples,
                    candidate.fit.coefficients,
                    offset,
                )
                deviances.append(fits.deviance)
                candidates.append(_moved(rows, candidate, fits.coefficients))
            return np.asarray(np.choose(self._choose(nested, np.array(deviances))[:, None], candidates))

        return Refit(log_odds, len(nested[-1].columns))

    def _choose(self, nested: list[NestedModel], deviances: FloatArray) -> IntArray:
        """For each column of deviances, the first model that the last is not significantly better than."""
        if self.kind is not None:
            return np.full(deviances.shape[1], len(nested) - 1)
        spare = np.array([[len(nested[-1].columns) - len(candidate.columns)] for candidate in nested[:-1]])
        adequate = special.chdtrc(spare, (deviances[:-1] - deviances[-1]).clip(0)) >= ALPHA
        return np.asarray(np.where(adequate.any(axis=0), adequate.argmax(axis=0), len(nested) - 1))


def _columns(data: Dataset, kind: str) -> list[FloatArray]:
    names: Mapping[str, list[str]] = {
        "intercept": [],
        "slope": [LOG_ODDS],
        "refit": [name for name in data.predictors if name != LOG_ODDS],
    }
    return [np.ones(len(data)), *map(data.number, names[kind])]


def _design(data: Dataset, kind: str) -> FloatArray:
    return np.array(_columns(data, kind)).T


def _moved(data: Dataset, candidate: NestedModel, coefficients: FloatArray) -> FloatArray:
    """The new log odds under each row of ``coefficients``. Adding column by column keeps ties exact."""
    total = np.tile(data.number(LOG_ODDS), (len(coefficients), 1))
    columns = _columns(data, candidate.kind)
    for column, changes in zip(candidate.columns, coefficients.T, strict=True):
        total += changes[:, None] * columns[column]
    return total


def _deviance(data: Dataset, counts: BinomialCounts) -> FloatArray:
    log_odds = data.number(LOG_ODDS)
    return np.asarray(2 * (counts.patients @ np.logaddexp(0, log_odds) - counts.events @ log_odds))
