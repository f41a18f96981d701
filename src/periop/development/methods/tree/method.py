"""A classification tree, its stopping rules chosen on held-out years, its leaves pooled into risk groups.

Akbilgic and others, PLoS ONE 2018;13:e0191176.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.development.design.dataset import Dataset, Number
from periop.development.design.effects import Indicators, LinearEffect, MainEffect, MissingIndicator
from periop.development.design.preprocessing import (
    MIN_RECORDS,
    LevelPooling,
    MeanImputation,
    ModelInputs,
    Preprocessor,
)
from periop.development.methods.base import Method
from periop.development.resampling.cross_validation import Partition, each_fold, tuning_partition
from periop.link import logit
from periop.models.formulas import Trees
from periop.models.model import Group
from periop.models.terms import Term
from periop.options import check_between
from periop.stats.fitting.cart import Column, Node, PooledTree, Split, grow, pool
from periop.stats.proportions import binomial_limits

_DEPTHS = (2, 3, 4, 5)
_LEAF_SIZES = (160, 80, 40, 20)

_GROUP_NAMES = {
    1: ("all patients",),
    2: ("low", "high"),
    3: ("low", "intermediate", "high"),
    4: ("very low", "low", "high", "very high"),
    5: ("very low", "moderately low", "moderately high", "high", "very high"),
}


@dataclass(frozen=True)
class RuleTrial:
    """A stopping rule's results, summed over the held-out parts.

    ``found`` is the events found at exactly the required specificity, read off the ROC curve. Whole groups, which
    give the true positives and negatives, would favour whichever tree happened to land nearest that specificity.
    """

    depth: int
    min_leaf: int
    found: int
    true_positives: int
    true_negatives: int
    deviance: float


@dataclass(frozen=True, eq=False)
class TreeFit:
    """``effects`` are what the splits refer to."""

    effects: Sequence[MainEffect]
    pooled: PooledTree
    chosen: RuleTrial
    trials: Sequence[RuleTrial]

    @property
    def group_names(self) -> tuple[str, ...]:
        count = len(self.pooled.events)
        return _GROUP_NAMES.get(count) or tuple(f"group {number + 1}" for number in range(count))

    @property
    def preprocessors(self) -> list[Preprocessor]:
        used = {node.split.column for node in self.pooled.root.nodes() if node.split}
        return [self.effects[column].preprocessor for column in sorted(used)]

    def log_odds(self, data: Dataset) -> FloatArray:
        groups = self.pooled.root.groups_of(_values(self.effects, data), np.arange(len(data)))
        return logit(self.pooled.risks)[groups]

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]:
        """The parts of a model file's outcome that the fit decides."""
        risks, nodes = self.pooled.risks.tolist(), list(self.pooled.root.nodes())
        place = {id(node): position for position, node in enumerate(nodes)}
        terms: list[Term] = []
        arrays: dict[str, Any] = {name: [-1] * len(nodes) for name in ("term", "left", "right")}
        arrays |= {name: [0.0] * len(nodes) for name in ("threshold", "risk")}
        for position, node in enumerate(nodes):
            if not node.split:
                arrays["risk"][position] = risks[node.group]
                continue
            if (term := self._term(node.split, inputs)) not in terms:
                terms.append(term)
            arrays["term"][position] = terms.index(term)
            arrays["threshold"][position] = 0.5 if node.split.threshold is None else node.split.threshold
            arrays["left"][position], arrays["right"][position] = (
                place[id(child)] for child in node.children
            )
        low, high = binomial_limits(self.pooled.events, self.pooled.patients)
        groups = [
            Group(name=name, risk=risk, low=lower, high=upper)
            for name, risk, lower, upper in zip(self.group_names, risks, low, high, strict=True)
        ]
        return {"formula": Trees(terms=tuple(terms), **arrays), "groups": tuple(groups)}

    def _term(self, split: Split, inputs: ModelInputs) -> Term:
        """The number itself, or 1 for the levels that go right."""
        effect = self.effects[split.column]
        if isinstance(effect, Indicators):
            return effect.term(np.where(split.goes_left(np.arange(len(effect.table))), 0.0, 1.0), inputs)
        return effect.term(np.ones(1), inputs)


@dataclass(frozen=True)
class TreeMethod(Method):
    """The ``depth`` and ``min_leaf`` that are not given are those with the best sensitivity at ``specificity``.

    They are tried on each value of the column ``tune_by`` in turn, or on random folds. ``groups`` fixes the number of
    risk groups. In codes, and in a category of more than ``most_levels``, levels with fewer than ``min_records``
    rows are pooled first.
    """

    name = "tree"
    title = "Classification tree"
    specificity: float = 0.95
    depth: int | None = None
    min_leaf: int | None = None
    groups: int | None = None
    most_levels: int = 20
    min_records: int = MIN_RECORDS
    tune_by: str | None = None

    @property
    def unit(self) -> str | None:
        return self.tune_by

    def __post_init__(self) -> None:
        check_between("specificity", self.specificity, 0.01, 0.9999)
        check_between("depth", self.depth, 1, 10)
        check_between("groups", self.groups, 2, 100)
        check_between("most_levels", self.most_levels, 2, 2000)
        check_between("min_leaf", self.min_leaf, 1, 100_000)
        check_between("min_records", self.min_records, 1, 100_000)

    def fit(self, data: Dataset, seed: int = 0) -> TreeFit:
        effects = self._effects(data)
        rows, counts = data.collapsed
        values = _values(effects, rows)
        columns = [
            Column(each.astype(np.intp), len(effect.table), None)
            if isinstance(effect, Indicators)
            else Column.of_numbers(np.asarray(each, dtype=np.float64))
            for effect, each in zip(effects, values, strict=True)
        ]
        folds = tuning_partition(data, seed)
        trials = self._trials(data, folds, columns, values)
        chosen = max(trials, key=lambda trial: (trial.found, -round(trial.deviance, 6)))
        root = grow(columns, *counts, [chosen.min_leaf], chosen.depth)[chosen.min_leaf]
        return TreeFit(effects, pool(root, self.groups), chosen, trials)

    def _effects(self, data: Dataset) -> list[MainEffect]:
        effects: list[MainEffect] = []
        for predictor in data.predictors.values():
            if isinstance(predictor, Number):
                filled = MeanImputation.learn(predictor)
                effects += [*([MissingIndicator(filled)] if filled.has_missing else []), LinearEffect(filled)]
            else:
                many = predictor.hierarchy or predictor.size > self.most_levels
                levels = LevelPooling.learn(predictor, self.min_records if many else 0)
                effects.append(Indicators(levels, np.eye(len(levels.names))))
        return effects

    def _trials(
        self,
        data: Dataset,
        folds: Partition,
        columns: Sequence[Column],
        values: Sequence[FloatArray | IntArray],
    ) -> list[RuleTrial]:
        """Every stopping rule, simplest first, each grown without a fold and tested on it."""
        depths = (self.depth,) if self.depth else _DEPTHS
        sizes = (self.min_leaf,) if self.min_leaf else _LEAF_SIZES
        rules, whole = list(product(depths, sizes)), data.collapsed[1]

        def test_rules(fold: BoolArray) -> FloatArray:
            if fold.all():
                return np.zeros((len(rules), 4))
            (events,), (patients,) = data.count(np.flatnonzero(fold))
            trees = grow(columns, whole.events - events, whole.patients - patients, sizes, max(depths))
            tested = np.flatnonzero(patients)
            held_out = {tree: tree.refilled(values, tested, events, patients) for tree in set(trees.values())}
            return np.array(
                [self._test(trees[size].cut_to(depth), held_out[trees[size]]) for depth, size in rules]
            )

        totals = np.sum([found for *_, found in each_fold(test_rules, [folds], workers=1)], axis=0)
        return [
            RuleTrial(*rule, round(found), int(hits), int(spared), float(loss))
            for rule, (found, hits, spared, loss) in zip(rules, totals, strict=True)
        ]

    def _test(self, root: Node, held_out: Node) -> tuple[float, float, float, float]:
        pooled = pool(root, self.groups)
        risks, (died, lived) = pooled.risks, np.zeros((2, len(pooled.events)))
        for leaf, tested in pooled.root.leaves_beside(held_out):
            died[leaf.group] += tested.events
            lived[leaf.group] += tested.patients - tested.events
        high = pooled.first_high_group(self.specificity)
        deviance = -2 * float(died @ np.log(risks) + lived @ np.log1p(-risks))
        missed = np.interp(self.specificity * lived.sum(), np.r_[0, lived.cumsum()], np.r_[0, died.cumsum()])
        return died.sum() - missed, died[high:].sum(), lived[:high].sum(), deviance


def _values(effects: Sequence[MainEffect], data: Dataset) -> list[FloatArray | IntArray]:
    return [
        each.preprocessor.values(data) if isinstance(each, Indicators) else each.columns(data)[0]
        for each in effects
    ]
