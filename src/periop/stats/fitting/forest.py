"""A random forest over the interval of death, whose risk cannot fall as the horizon lengthens.

Breiman, Mach Learn 2001;45:5. scikit-learn chooses the splits, and each leaf then holds a life table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.parallel.tasks import EVERY_CORE, Workers, in_parallel

TREES = 100
_BATCH = 10
_STEPS = 16  # to each unit of a feature, which is a log odds
_FIRST_LEAF = 30  # patients: where tuning starts
_MOST_LEAVES = 512
_SMALLEST_LEAF = 10
_PATIENTS_PER_TREE = 4_000
_BORROWED = 1.0  # deaths
_DECIMALS = 7


class Survival(NamedTuple):
    """A column per interval: who was followed through it, having been alive at its start, and who died in it."""

    at_risk: BoolArray
    died: BoolArray

    @classmethod
    def of(cls, dead: BoolArray, known: BoolArray) -> Self:
        """From each patient's state at rising horizons. Follow-up ends at the first that is unknown."""
        followed = np.logical_and.accumulate(known, axis=1)
        dead_before = np.pad(np.logical_or.accumulate(dead, axis=1)[:, :-1], ((0, 0), (1, 0)))
        at_risk = followed & ~dead_before
        return cls(at_risk, at_risk & dead)

    def hazards(self) -> FloatArray:
        return np.asarray((self.died.sum(axis=0) + 0.5) / (self.at_risk.sum(axis=0) + 1))

    def expected_deaths(self) -> FloatArray:
        """1 or 0 at each horizon. Beyond a patient's follow-up, the overall risk given that they lived so far."""
        return _cumulative(np.where(self.at_risk, self.died, self.hazards()))

    def log_loss(self, risks: FloatArray) -> float:
        """Minus the mean log likelihood of what was seen: a death in one interval, or survival through some."""
        alive = 1 - risks
        survived = (alive / np.pad(alive[:, :-1], ((0, 0), (1, 0)), constant_values=1)).clip(1e-9, 1 - 1e-9)
        losses = -np.log(np.where(self.died, 1 - survived, survived))
        return float(losses[self.at_risk].sum() / self.at_risk[:, 0].sum())


def _cumulative(hazards: FloatArray) -> FloatArray:
    return np.asarray(1 - np.cumprod(1 - hazards, axis=1))


class ForestShape(NamedTuple):
    """The least share of a tree's patients that a leaf holds, and how many features a split chooses among."""

    leaf_share: float
    features: int


class _Tree(NamedTuple):
    splits: Any
    risks: FloatArray
    """A row for each node, and a column for each horizon."""

    def at(self, features: NDArray[np.float32]) -> FloatArray:
        return np.asarray(self.risks.take(self.splits.apply(features), axis=0))


class Nodes(NamedTuple):
    """A forest as flat arrays. A feature at or above its threshold goes right, and a leaf's ``feature`` is -1."""

    roots: IntArray
    feature: IntArray
    threshold: FloatArray
    left: IntArray
    right: IntArray
    risks: FloatArray


@dataclass(frozen=True, eq=False)
class RandomForest:
    """``out_of_bag`` has each training row's risks, from the trees that did not see that patient."""

    shape: ForestShape
    trees: Sequence[_Tree]
    out_of_bag: FloatArray

    def risks(self, features: FloatArray) -> FloatArray:
        """A row for each patient, and a column for each horizon."""
        stepped = _stepped(features)
        return np.asarray(sum(tree.at(stepped) for tree in self.trees) / len(self.trees))

    def nodes(self) -> Nodes:
        splits = [tree.splits for tree in self.trees]
        sizes = [each.node_count for each in splits]
        roots = np.cumsum([0, *sizes[:-1]])
        feature, threshold, left, right = (
            np.concatenate([getattr(each, name) for each in splits])
            for name in ("feature", "threshold", "children_left", "children_right")
        )
        is_leaf, offset = left < 0, np.repeat(roots, sizes)
        return Nodes(
            roots,
            np.where(is_leaf, -1, feature),
            np.where(is_leaf, 0.0, (np.floor(threshold) + 1) / _STEPS),
            np.where(is_leaf, 0, left + offset),
            np.where(is_leaf, 0, right + offset),
            np.concatenate([tree.risks for tree in self.trees]) * is_leaf[:, None],
        )


def _stepped(features: FloatArray) -> NDArray[np.float32]:
    """Whole steps. Trees then grow faster, and a threshold is a round number that is no patient's own value."""
    return np.ascontiguousarray(np.floor(features * _STEPS), dtype=np.float32)


def _sample_size(patients: int) -> int:
    """A half of few patients, and a tenth of many."""
    return max(min(patients // 2, _PATIENTS_PER_TREE), patients // 10, 1)


def grow_forest(
    features: FloatArray,
    survival: Survival,
    clusters: IntArray,
    shape: ForestShape,
    seed: int = 0,
    workers: Workers = EVERY_CORE,
) -> RandomForest:
    """Each tree takes a sample of the ``clusters``, which are patients, without replacement."""
    nursery = _TreeBuilder(features, survival, clusters, shape)

    def batch(first: int) -> tuple[Sequence[_Tree], FloatArray]:
        randoms = (np.random.default_rng([seed, index]) for index in range(first, first + _BATCH))
        trees, leaves = zip(*map(nursery.grow, randoms), strict=True)
        return trees, _added_up(trees, leaves)

    grown: list[_Tree] = []
    totals = np.zeros((len(features), survival.died.shape[1] + 1))
    for trees, added in in_parallel(batch, range(0, TREES, _BATCH), workers):
        grown += trees
        totals += added
    risks, counts = totals[:, :-1], totals[:, -1:]
    overall = _cumulative(survival.hazards()[None])
    return RandomForest(shape, grown, np.where(counts > 0, risks / counts.clip(1), overall))


def _added_up(trees: Sequence[_Tree], leaves: Sequence[IntArray]) -> FloatArray:
    """Each row's total risks, and then the number of trees in the total. A leaf of 0 adds nothing."""
    nothing = np.zeros((1, trees[0].risks.shape[1] + 1))
    tables = [np.vstack([nothing, np.column_stack([tree.risks, np.ones(len(tree.risks))])]) for tree in trees]
    starts = np.cumsum([0, *map(len, tables[:-1])])
    cells = (np.array(leaves) + starts[:, None]).T.ravel()
    members = scipy.sparse.csr_array(
        (np.ones(len(cells)), cells, np.arange(0, len(cells) + 1, len(trees))),
        (len(leaves[0]), sum(map(len, tables))),
    )
    return np.asarray(members @ np.concatenate(tables))


class _TreeBuilder:
    """What the trees of a forest share."""

    def __init__(
        self, features: FloatArray, survival: Survival, clusters: IntArray, shape: ForestShape
    ) -> None:
        self.features, self.clusters, self.shape = _stepped(features), clusters, shape
        self.followed, self.overall = survival.at_risk[:, 0], survival.hazards()
        self.patients = np.flatnonzero(np.bincount(clusters[self.followed]))
        self.targets = survival.expected_deaths()
        # A history is how many intervals a patient entered, and whether they died in the last.
        self.history = 2 * survival.at_risk.sum(axis=1) + survival.died.any(axis=1)
        self.counted = np.zeros((self.history.max() + 1, 2 * len(self.overall)))
        self.counted[self.history] = np.hstack(survival)

    def grow(self, random: np.random.Generator) -> tuple[_Tree, IntArray]:
        """A tree, and each row's leaf counted from 1, or 0 for the patients whom it saw."""
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        drawn = np.zeros(self.clusters.max() + 1, dtype=np.bool_)
        drawn[
            random.choice(self.patients, _sample_size(len(self.patients)), replace=False, shuffle=False)
        ] = True
        seen = drawn[self.clusters]
        rows = np.flatnonzero(seen & self.followed)
        regressor = DecisionTreeRegressor(
            min_samples_leaf=max(round(self.shape.leaf_share * len(rows)), _SMALLEST_LEAF),
            max_features=self.shape.features,
            random_state=np.random.RandomState(random.bit_generator),
        )
        with config_context(skip_parameter_validation=True):  # which takes longer than a small tree does
            sample = (each.take(rows, axis=0) for each in (self.features, self.targets))
            splits = regressor.fit(*sample, check_input=False).tree_
        leaves, kinds = splits.apply(self.features), len(self.counted)
        histories = np.bincount(
            leaves[rows] * kinds + self.history[rows], minlength=splits.node_count * kinds
        )
        risks = self._life_tables(splits, np.dot(histories.reshape(-1, kinds), self.counted))
        return _Tree(splits, risks), (leaves + 1) * ~seen

    def _life_tables(self, splits: Any, counts: FloatArray) -> FloatArray:
        """Each node's risks, from the numbers at risk and the deaths in each leaf.

        A leaf in which no one happened to die must not give a risk of 0, so each node is given patients enough, at
        its parent's hazard, to add one death. All the odds are then scaled to give the deaths that there were.
        """
        left, right = splits.children_left, splits.children_right
        levels, nodes = [], np.array([0])
        while len(parents := nodes[left[nodes] >= 0]):
            levels.append(parents)
            nodes = np.concatenate([left[parents], right[parents]])
        for parents in reversed(levels):
            counts[parents] = counts[left[parents]] + counts[right[parents]]
        at_risk, died = np.hsplit(counts, 2)
        hazards = np.tile(self.overall, (len(counts), 1))
        for parents in levels:
            children = np.array([left[parents], right[parents]])
            hazards[children] = (died[children] + _BORROWED) / (
                at_risk[children] + _BORROWED / hazards[parents]
            )
        in_leaves = at_risk * (left < 0)[:, None]
        for _ in range(3):
            ratio = (died[0] + _BORROWED) / ((in_leaves * hazards).sum(axis=0) + _BORROWED)
            hazards = ratio * hazards / (1 + (ratio - 1) * hazards)
        least = 10.0**-_DECIMALS
        return _cumulative(hazards).round(_DECIMALS).clip(least, 1 - least)


def tune_forest(
    features: FloatArray, survival: Survival, clusters: IntArray, seed: int = 0, workers: Workers = EVERY_CORE
) -> tuple[RandomForest, dict[ForestShape, float]]:
    """The forest with the least out-of-bag log loss, and the loss of each shape that was tried.

    Leaves are halved or doubled for as long as that helps, and then each split is offered twice the features.
    """
    patients = _sample_size(len(np.unique(clusters[survival.at_risk[:, 0]])))
    forests: dict[ForestShape, RandomForest] = {}
    losses: dict[ForestShape, float] = {}

    def best_with(shape: ForestShape) -> ForestShape:
        if shape not in losses:
            forests[shape] = grow_forest(features, survival, clusters, shape, seed, workers=workers)
            losses[shape] = survival.log_loss(forests[shape].out_of_bag)
        return min(losses, key=losses.__getitem__)

    leaves = np.clip(2 ** np.round(np.log2(patients / _FIRST_LEAF)), 2, _MOST_LEAVES)
    best = best_with(ForestShape(float(1 / leaves), max(round(features.shape[1] / 4), 1)))
    for factor in (0.5, 2):
        while max(1 / _MOST_LEAVES, _SMALLEST_LEAF / patients) <= best.leaf_share * factor <= 0.5:
            trial = best._replace(leaf_share=best.leaf_share * factor)
            if (best := best_with(trial)) != trial:
                break
    best = best_with(best._replace(features=min(2 * best.features, features.shape[1])))
    return forests[best], dict(sorted(losses.items()))
