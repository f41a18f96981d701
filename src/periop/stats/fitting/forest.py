"""A random forest over the interval of death, whose risk cannot fall as the horizon lengthens.

Breiman, Mach Learn 2001;45:5. scikit-learn chooses the splits, and each leaf then holds a life table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.stats.threads import in_parallel

TREES = 100
_STEPS = 16  # to each unit of a feature, which is a log odds
_FIRST_LEAF = 50  # patients: where tuning starts
_MOST_LEAVES = 512
_SMALLEST_LEAF = 10
_PATIENTS_PER_TREE = 8_000
_BORROWED = 2  # patients' worth of its parent's hazard that a node takes, so that no risk is 0 or 1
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


class Shape(NamedTuple):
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
class Forest:
    """``out_of_bag`` has each training row's risks, from the trees that did not see that patient."""

    shape: Shape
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
    """A half of few patients, and a fifth of many."""
    return max(min(patients // 2, _PATIENTS_PER_TREE), patients // 5, 1)


def grow_forest(
    features: FloatArray,
    survival: Survival,
    units: IntArray,
    shape: Shape,
    seed: int = 0,
    workers: int = -1,
) -> Forest:
    """Each tree takes a sample of the ``units``, which are patients, without replacement."""
    stepped = _stepped(features)
    followed = survival.at_risk[:, 0]
    patients = np.unique(units[followed])
    size = _sample_size(len(patients))
    grow = partial(_grow, stepped, survival.expected_deaths(), np.hstack(survival), survival.hazards(), shape)

    def one(index: int) -> tuple[_Tree, BoolArray]:
        random = np.random.default_rng([seed, index])
        drawn = np.zeros(units.max() + 1, dtype=np.bool_)
        drawn[random.choice(patients, size, replace=False)] = True
        seen = drawn[units]
        return grow(np.flatnonzero(seen & followed), int(random.integers(2**31))), seen

    grown, totals, counts = [], np.zeros(survival.died.shape), np.zeros(len(stepped))
    for tree, seen in in_parallel(one, range(TREES), workers):
        grown.append(tree)
        # A last row of zeros stands for the patients whom the tree saw.
        leaves = np.where(seen, -1, tree.splits.apply(stepped))
        totals += np.pad(tree.risks, ((0, 1), (0, 0))).take(leaves, axis=0)
        counts += ~seen
    overall = _cumulative(survival.hazards()[None])
    return Forest(shape, grown, np.where(counts[:, None] > 0, totals / counts.clip(1)[:, None], overall))


def _grow(
    features: NDArray[np.float32],
    targets: FloatArray,
    counted: BoolArray,
    overall: FloatArray,
    shape: Shape,
    rows: IntArray,
    seed: int,
) -> _Tree:
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    leaf = max(round(shape.leaf_share * len(rows)), _SMALLEST_LEAF)
    sample = features[rows]
    regressor = DecisionTreeRegressor(min_samples_leaf=leaf, max_features=shape.features, random_state=seed)
    with config_context(skip_parameter_validation=True):  # which takes longer than a small tree does
        splits = regressor.fit(sample, targets[rows], check_input=False).tree_
    at_risk, died = np.hsplit(splits.decision_path(sample).T @ counted[rows].astype(np.float64), 2)
    hazards = np.empty_like(died)
    level, inherited = np.array([0]), overall
    while len(level):
        hazards[level] = (died[level] + _BORROWED * inherited) / (at_risk[level] + _BORROWED)
        parents = level[splits.children_left[level] >= 0]
        level = np.concatenate([splits.children_left[parents], splits.children_right[parents]])
        inherited = np.tile(hazards[parents], (2, 1))
    least = 10.0**-_DECIMALS
    return _Tree(splits, _cumulative(hazards).round(_DECIMALS).clip(least, 1 - least))


def tune_forest(
    features: FloatArray, survival: Survival, units: IntArray, seed: int = 0, workers: int = -1
) -> tuple[Forest, dict[Shape, float]]:
    """The forest with the least out-of-bag log loss, and the loss of each shape that was tried.

    Leaves are halved or doubled for as long as that helps, and then each split is offered twice the features.
    """
    patients = _sample_size(len(np.unique(units[survival.at_risk[:, 0]])))
    forests: dict[Shape, Forest] = {}
    losses: dict[Shape, float] = {}

    def best_with(shape: Shape) -> Shape:
        if shape not in losses:
            forests[shape] = grow_forest(features, survival, units, shape, seed, workers=workers)
            losses[shape] = survival.log_loss(forests[shape].out_of_bag)
        return min(losses, key=losses.__getitem__)

    leaves = np.clip(2 ** np.round(np.log2(patients / _FIRST_LEAF)), 2, _MOST_LEAVES)
    best = best_with(Shape(float(1 / leaves), max(round(features.shape[1] / 4), 1)))
    for factor in (0.5, 2):
        while max(1 / _MOST_LEAVES, _SMALLEST_LEAF / patients) <= best.leaf_share * factor <= 0.5:
            trial = best._replace(leaf_share=best.leaf_share * factor)
            if (best := best_with(trial)) != trial:
                break
    best = best_with(best._replace(features=min(2 * best.features, features.shape[1])))
    return forests[best], dict(sorted(losses.items()))
