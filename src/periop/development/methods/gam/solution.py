"""Fitting a GAM's design to one outcome: straight parts, then curves, then pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import ModelInputs, Preprocessor
from periop.development.methods.gam.design import CURVE, PAIR, ColumnGroup, GamDesign, columns_after, spans_of
from periop.development.methods.gam.pairs import candidate_pairs
from periop.development.methods.gam.tables import Gam, PairTable
from periop.stats.fitting.mixed import MixedFit, fit_mixed
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.reml import UNPENALISED, Smoothing
from periop.stats.fitting.shrinkage import Expectation, VarianceEstimator

_ROUGH, _FINE, _EXACT = 0.3, 0.03, 0.001  # tolerances, in log odds
_FIRST_VARIANCE = 0.02
_CONVINCING = 0.5  # the chance of having any effect that a pair needs
_DOUBT = 1.5  # standard errors of a variance, at which simulated intervals cover as they should
_RUNAWAY = 10  # log odds between two points, which only a predictor that separates the outcomes reaches


@dataclass(frozen=True, eq=False)
class GamSolution:
    """``mixed`` is a fit to the columns of ``groups``. ``obstacle`` names what forced shrinkage on it."""

    design: GamDesign
    groups: Sequence[ColumnGroup]
    mixed: MixedFit
    obstacle: tuple[str, ...] = ()

    @classmethod
    def shrunk(cls, design: GamDesign, counts: BinomialCounts, pairs: int) -> Self:
        # Straight parts alone bring the log odds close, for a fraction of the work.
        straight = [group for group in design.groups if group.kind != CURVE]
        width = 1 + sum(group.size for group in straight)
        mixed = MixedFit.null(
            counts, design.columns[:width], [each.effect for each in design.random.values()]
        )
        mixed = replace(mixed, variances=np.full(width, _FIRST_VARIANCE))
        mixed = cls(design, straight, mixed)._refitted(_ROUGH)[0].mixed
        additive = cls(design, design.groups, mixed.widened(design.columns))._refitted(_FINE)[0]._pruned()
        return additive._with_pairs(pairs) if pairs else additive

    @classmethod
    def unshrunk(cls, design: GamDesign, counts: BinomialCounts) -> Self:
        """Only curvature and random effects are penalised, unless some estimate is then infinite."""
        curved = np.array([group.kind == CURVE for group in design.groups], dtype=np.bool_)
        numbers = np.where(curved, np.cumsum(curved) - 1, UNPENALISED)
        penalties = np.append(UNPENALISED, np.repeat(numbers, [group.size for group in design.groups]))
        start = MixedFit.null(counts, design.columns, [each.effect for each in design.random.values()])
        found = cls(design, design.groups, fit_mixed(start, Smoothing(penalties), _EXACT))
        if runaway := tuple(name for name, table in found.gam.mains.items() if np.ptp(table) > _RUNAWAY):
            errors = np.sqrt(np.diag(found.mixed.uncertainty()[0]))
            if errors[penalties == UNPENALISED].max() > _RUNAWAY and found.mixed.working[0].min() < 1e-4:
                return replace(cls.shrunk(design, counts, 0), obstacle=runaway)
        return found

    def _refitted(
        self, tolerance: float, passed_over: Mapping[Expectation, FloatArray] | None = None
    ) -> tuple[Self, FloatArray]:
        """The fit, and each group's chance of having any effect."""
        shrinkage = VarianceEstimator(
            [group.size for group in self.groups],
            [group.kind for group in self.groups],
            self._variances,
            passed_over,
        )
        return replace(self, mixed=fit_mixed(self.mixed, shrinkage, tolerance)), shrinkage.chances

    @cached_property
    def _spans(self) -> list[slice]:
        return spans_of(self.groups)

    @property
    def _variances(self) -> FloatArray:
        return self.mixed.variances[[span.start for span in self._spans]]

    def _pruned(self, unwanted: Sequence[int] = ()) -> Self:
        """Without the groups that were shrunk to nothing, nor those ``unwanted``."""
        kept = self._variances > 0
        kept[list(unwanted)] = False
        columns = np.flatnonzero(np.append(True, np.repeat(kept, [group.size for group in self.groups])))
        return replace(self, groups=list(compress(self.groups, kept)), mixed=self.mixed.narrowed(columns))

    def _with_pairs(self, most: int) -> Self:
        """More are tried than may be kept, since many only echo another."""
        tried, others = candidate_pairs(self.design, self.mixed, self.gam.mains, 4 * most)
        if not tried:
            return self
        mixed = self.mixed.widened(columns_after(self.mixed.columns, tried, self.design.places))
        wide, chances = replace(self, groups=[*self.groups, *tried], mixed=mixed)._refitted(
            _FINE, {PAIR: others}
        )
        first = len(self.groups)
        ranked = first + np.argsort(-chances[first:], kind="stable")
        kept = ranked[chances[ranked] > _CONVINCING][:most]
        if not len(kept):
            return self
        found = wide._pruned(np.setdiff1d(ranked, kept).tolist())
        variances = found.mixed.variances
        return replace(found, mixed=fit_mixed(found.mixed, lambda *_: variances, _FINE))

    def in_doubt(self) -> Self:
        """The same fit, for intervals. Each variance is itself uncertain, so it is raised.

        Nor is a straight part left out, which would give it an interval of no width."""
        present = {id(group) for group in self.groups}
        absent = [each for each in self.design.groups if each.kind != CURVE and id(each) not in present]
        groups = [*self.groups, *absent]
        mixed = self.mixed.widened(columns_after(self.mixed.columns, absent, self.design.places))
        weights, variances = mixed.working[0], mixed.variances.copy()
        for group, span in zip(groups, spans_of(groups), strict=True):
            if len(group.names) == 1 and group.kind != CURVE:
                columns = mixed.columns[span]
                information = (columns - (columns @ weights / weights.sum())[:, None]) ** 2 @ weights
                information /= 1 + variances[span] * information
                variances[span] += _DOUBT * np.sqrt(2 / max(information @ information, 1))
        random = [effect.in_doubt(weights) for effect in mixed.random]
        return replace(self, groups=groups, mixed=replace(mixed, variances=variances, random=random))

    @cached_property
    def shares(self) -> dict[str, FloatArray]:
        """How the patients fall on the points of each predictor that is used."""
        used = {*self.design.random, *(name for group in self.groups for name in group.names)}
        return {name: shares for name, shares in self.design.shares.items() if name in used}

    def loadings(self, name: str) -> FloatArray:
        """What a unit of each coefficient adds at each of a predictor's points, averaged over any partner in a pair."""
        found = np.zeros((len(self.mixed.coefficients), len(self.shares[name])))
        for group, span in zip(self.groups, self._spans, strict=True):
            if name in group.names:
                tables = [
                    table if each == name else (table @ self.shares[each])[:, None]
                    for each, table in zip(group.names, group.tables, strict=True)
                ]
                found[span] = (
                    (tables[0][:, None] * tables[1]).reshape(group.size, -1) if tables[1:] else tables[0]
                )
        return found

    @cached_property
    def gam(self) -> Gam:
        coefficients, patients = self.mixed.coefficients, self.mixed.counts.patients
        mains = {name: coefficients @ self.loadings(name) for name in self.shares}
        for (name, grouped), effect in zip(self.design.random.items(), self.mixed.random, strict=True):
            mains[name] = effect.effects[grouped.levels]
        means = {name: table @ self.shares[name] for name, table in mains.items()}
        intercept, pairs = coefficients[0] + sum(means.values()), {}
        for group, span in zip(self.groups, self._spans, strict=True):
            if group.kind == PAIR:
                first, second = group.tables
                sides = (coefficients[span].reshape(len(first), -1).T @ first, second)
                centres = [side @ self.shares[name] for side, name in zip(sides, group.names, strict=True)]
                intercept -= centres[0] @ centres[1]  # which both of its predictors have counted
                pair = PairTable(sides[0] - centres[0][:, None], sides[1] - centres[1][:, None], 0.0)
                values = pair.read(*(self.design.places[name] for name in group.names))
                pairs[group.names] = pair._replace(typical=float(np.average(values, weights=patients)))
        centred = {name: table - means[name] for name, table in mains.items()}
        return Gam(self.design.axes, float(intercept), centred, pairs)

    @property
    def preprocessors(self) -> list[Preprocessor]:
        return self.gam.preprocessors

    def log_odds(self, data: Dataset) -> FloatArray:
        return self.gam.log_odds(data)

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]:
        return self.gam.outcome_fields(inputs)
