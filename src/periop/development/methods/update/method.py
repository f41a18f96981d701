"""Updating a model's intercept, its slope or all its coefficients, and the closed test that chooses which.

Vergouwe and others, Stat Med 2017;36:4529.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import ModelInputs, Preprocessor
from periop.development.methods.base import Fit, Method, Refit
from periop.development.methods.repeats import allowing_for_repeats, design_effect
from periop.development.methods.update.ladders import (
    Ladder,
    ordered_steps,
    refit_in_order,
    resamples_in_order,
)
from periop.development.methods.update.rounding import with_rounded_risks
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
    """``nested`` has the updates that were tried, simplest first.

    ``changes`` and their ``errors`` have an entry for each column of the chosen one. ``absent`` are the columns of
    levels that no patient has, and ``ties`` the pairs of columns that were pooled to keep them in order.
    """

    chosen: NestedModel
    nested: list[NestedModel]
    changes: FloatArray
    errors: FloatArray
    absent: Sequence[int] = ()
    ties: Sequence[IntArray] = ()
    design_effect: float = 1.0
    """What the likelihood ratios are divided by, where patients have several rows."""

    @property
    def preprocessors(self) -> list[Preprocessor]:
        return []

    def log_odds(self, data: Dataset) -> FloatArray:
        if not self.chosen.fit:
            return data.number(LOG_ODDS)
        return _moved(data, self.chosen.kind, self.changes[None]).ravel()

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]:
        return {}


@dataclass(frozen=True)
class UpdateMethod(Method):
    """``kind`` is one of `UPDATES`, or None for the simplest that the closed test supports."""

    name = "update"
    kind: str | None = None
    ladders: Sequence[Ladder] = ()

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
        effect = _design_effect(nested[-1], data)
        chosen = nested[self._choose(nested, np.array([[each.deviance / effect] for each in nested]))[0]]
        return replace(self._settled(chosen, nested, data), design_effect=effect)

    def _settled(self, chosen: NestedModel, nested: list[NestedModel], data: Dataset) -> UpdateFit:
        if chosen.fit is None:
            return UpdateFit(chosen, nested, np.empty(0), np.empty(0))
        rows, counts = data.collapsed
        design, ladders = _design(rows, chosen.kind), self.ladders if chosen.kind == "refit" else ()
        found = refit_in_order(design, counts, rows.number(LOG_ODDS), chosen.columns, ladders)
        fit = found.fit
        if data.is_clustered:
            offset = data.number(LOG_ODDS) + (design @ found.shift)[data.places]
            fit = allowing_for_repeats(fit, design @ found.spread, data, offset)
        errors = np.sqrt(np.diag(found.spread @ fit.covariance @ found.spread.T).clip(0))
        absent = [column for ladder in ladders for column in ladder.columns if not design[:, column].any()]
        ties = [np.flatnonzero(contrast) for contrast in found.ties]
        return UpdateFit(chosen._replace(firth=found.firth), nested, found.changes, errors, absent, ties)

    def condensed(self, data: Dataset, fit: Fit) -> Dataset:
        return with_rounded_risks(data)

    def refit(self, data: Dataset) -> Refit:
        rows, whole = data.collapsed[0], self.fit(data)
        nested, offset = whole.nested, rows.number(LOG_ODDS)

        def log_odds(samples: BinomialCounts) -> FloatArray:
            deviances, changes = [_deviance(rows, samples)], []
            for candidate in nested[1:]:
                assert candidate.fit
                design = _design(rows, candidate.kind)
                fits = refit_logistic(
                    design[:, candidate.columns], samples, candidate.fit.coefficients, offset
                )
                deviances.append(fits.deviance)
                changes.append(fits.coefficients @ np.eye(design.shape[1])[candidate.columns])
            choices = self._choose(nested, np.array(deviances) / whole.design_effect)
            if nested[-1].kind == "refit":
                self._put_in_order(changes[-1], rows, samples, np.flatnonzero(choices == len(nested) - 1))
            moved = (
                _moved(rows, each.kind, change) for each, change in zip(nested[1:], changes, strict=True)
            )
            return np.asarray(
                np.choose(choices[:, None], [np.broadcast_to(offset, samples.events.shape), *moved])
            )

        return Refit(log_odds, len(nested[-1].columns))

    def _put_in_order(
        self, changes: FloatArray, rows: Dataset, samples: BinomialCounts, wanted: IntArray
    ) -> None:
        """Fit again each ``wanted`` sample whose refit is out of order."""
        design = _design(rows, "refit")
        present = [ladder.among(design, samples.patients.sum(axis=0)) for ladder in self.ladders]
        contrasts, gaps = ordered_steps(present, design.shape[1])
        again = wanted[(changes[wanted] @ contrasts.T + gaps < 0).any(axis=1)]
        counts = BinomialCounts(samples.events[again], samples.patients[again])
        changes[again] = resamples_in_order(
            design, counts, rows.number(LOG_ODDS), self.ladders, changes[again]
        )

    def _choose(self, nested: list[NestedModel], deviances: FloatArray) -> IntArray:
        """For each column of deviances, the first model that the last is not significantly better than."""
        if self.kind is not None:
            return np.full(deviances.shape[1], len(nested) - 1)
        spare = np.array([[len(nested[-1].columns) - len(candidate.columns)] for candidate in nested[:-1]])
        adequate = scipy.special.chdtrc(spare, (deviances[:-1] - deviances[-1]).clip(0)) >= ALPHA
        return np.asarray(np.where(adequate.any(axis=0), adequate.argmax(axis=0), len(nested) - 1))


def _design_effect(fullest: NestedModel, data: Dataset) -> float:
    if not (data.is_clustered and fullest.fit):
        return 1.0
    design = _design(data, fullest.kind)[:, fullest.columns]
    robust = allowing_for_repeats(fullest.fit, design, data, data.number(LOG_ODDS))
    return design_effect(robust)


def _columns(data: Dataset, kind: str) -> Iterator[FloatArray]:
    names: Mapping[str, list[str]] = {
        "intercept": [],
        "slope": [LOG_ODDS],
        "refit": [name for name in data.predictors if name != LOG_ODDS],
    }
    yield np.ones(len(data))
    yield from map(data.number, names[kind])


def _design(data: Dataset, kind: str) -> FloatArray:
    return np.array(list(_columns(data, kind))).T


def _moved(data: Dataset, kind: str, changes: FloatArray) -> FloatArray:
    """The new log odds under each row of ``changes``. Adding column by column keeps ties exact."""
    total = np.tile(data.number(LOG_ODDS), (len(changes), 1))
    for column, change in zip(_columns(data, kind), changes.T, strict=True):
        total += change[:, None] * column
    return total.round(12) if kind == "refit" else total  # so that pooled levels tie too


def _deviance(data: Dataset, counts: BinomialCounts) -> FloatArray:
    log_odds = data.number(LOG_ODDS)
    return np.asarray(2 * (counts.patients @ np.logaddexp(0, log_odds) - counts.events @ log_odds))
