"""Classification trees by Gini impurity, and the pooling of their leaves into risk groups.

Breiman and others, Classification and Regression Trees, 1984. The trees are those of R's rpart without
pruning. scikit-learn's cannot split a set of levels in two, or count grouped patients towards a leaf's size.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from periop.arrays import BoolArray, FloatArray, IntArray


class Column(NamedTuple):
    """A predictor as indices into its rising distinct ``values``; for levels, ``values`` is None."""

    codes: IntArray
    size: int
    values: FloatArray | None

    @classmethod
    def of_numbers(cls, numbers: FloatArray) -> Self:
        values, codes = np.unique(numbers, return_inverse=True)
        return cls(codes, len(values), values)


class Split(NamedTuple):
    """Numbers below ``threshold`` go left. For levels, those in ``levels`` do."""

    column: int
    threshold: float | None
    levels: tuple[int, ...] = ()

    def goes_left(self, values: FloatArray | IntArray) -> BoolArray:
        if self.threshold is not None:
            return values < self.threshold
        is_left = np.zeros(max(self.levels) + 2, dtype=np.bool_)
        is_left[list(self.levels)] = True
        return is_left.take(values.astype(np.intp, copy=False), mode="clip")


@dataclass(frozen=True)
class Node:
    """A leaf has no split and no children. Once leaves are pooled, each has a ``group``, 0 the lowest."""

    patients: int
    events: int
    split: Split | None = None
    children: tuple["Node", ...] = ()
    group: int = 0

    def nodes(self) -> Iterator["Node"]:
        """This node, then everything on its left, then everything on its right."""
        yield self
        for child in self.children:
            yield from child.nodes()

    def leaves(self) -> list["Node"]:
        return [node for node in self.nodes() if not node.children]

    def cut_to(self, depth: int) -> "Node":
        if depth == 0:
            return Node(self.patients, self.events)
        return replace(self, children=tuple(child.cut_to(depth - 1) for child in self.children))

    def groups_of(self, predictors: Sequence[FloatArray | IntArray], rows: IntArray) -> IntArray:
        """The risk group of each of ``rows``."""
        groups = np.full(len(rows), self.group)
        if self.split:
            left = self.split.goes_left(predictors[self.split.column][rows])
            for child, side in zip(self.children, (left, ~left), strict=True):
                groups[side] = child.groups_of(predictors, rows[side])
        return groups

    def refilled(
        self,
        predictors: Sequence[FloatArray | IntArray],
        rows: IntArray,
        events: FloatArray,
        patients: FloatArray,
    ) -> "Node":
        """The same tree, with the counts of other patients."""
        if not self.split:
            return Node(round(patients[rows].sum()), round(events[rows].sum()))
        goes_left = self.split.goes_left(predictors[self.split.column][rows])
        left, right = (
            child.refilled(predictors, rows.compress(side), events, patients)
            for child, side in zip(self.children, (goes_left, ~goes_left), strict=True)
        )
        return Node(left.patients + right.patients, left.events + right.events, self.split, (left, right))

    def leaves_beside(self, fuller: "Node") -> Iterator[tuple["Node", "Node"]]:
        """Each leaf, with the node in its place in a tree from which this one was cut."""
        if not self.children:
            yield self, fuller
        for child, other in zip(self.children, fuller.children, strict=False):
            yield from child.leaves_beside(other)


def grow(
    columns: Sequence[Column], events: FloatArray, patients: FloatArray, leaf_sizes: Sequence[int], depth: int
) -> dict[int, Node]:
    """A tree for each smallest size of leaf. They are grown together, since they share most of their nodes."""

    def branch(rows: IntArray, sizes: Sequence[int], depth: int) -> dict[int, Node]:
        here = events[rows], patients[rows]
        leaf = Node(round(here[1].sum()), round(here[0].sum()))
        trees = dict.fromkeys(sizes, leaf)
        if depth == 0 or leaf.events in (0, leaf.patients) or leaf.patients < 2 * min(sizes):
            return trees
        for split, sharing in _best_splits(columns, rows, *here, sizes).items():
            codes, _, values = columns[split.column]
            left = split.goes_left(codes[rows] if values is None else values[codes[rows]])
            sides = [branch(rows.compress(side), sharing, depth - 1) for side in (left, ~left)]
            for size in sharing:
                trees[size] = replace(leaf, split=split, children=(sides[0][size], sides[1][size]))
        return trees

    return branch(np.flatnonzero(patients), leaf_sizes, depth)


def _best_splits(
    columns: Sequence[Column], rows: IntArray, events: FloatArray, patients: FloatArray, sizes: Sequence[int]
) -> dict[Split, list[int]]:
    """The best splits of a node, each with the leaf sizes for which it is best. Ties go to the first column."""
    best: dict[int, tuple[float, int, IntArray, int, bool]] = {}
    total, rate = patients.sum(), events.sum() / patients.sum()
    excess = events - rate * patients
    for index, column in enumerate(columns):
        present, counts, excesses = _histogram(column, rows, patients, excess)
        if column.values is None:
            order = np.argsort((excesses / counts).round(12), kind="stable")
            present, counts, excesses = present[order], counts[order], excesses[order]
        left = np.cumsum(counts)[:-1]
        gains = np.cumsum(excesses)[:-1] ** 2 * total / (left * (total - left))
        for size in sizes:
            first, last = left.searchsorted(size), left.searchsorted(total - size, "right")
            if first < last:
                cut = int(first + gains[first:last].argmax())
                if gains[cut] > (best[size][0] * (1 + 1e-9) if size in best else 1e-12):
                    best[size] = (gains[cut], index, present, cut + 1, 2 * left[cut] >= total)
    splits = defaultdict(list)
    for size, (_, index, present, cut, left_is_larger) in best.items():
        splits[_split(index, columns[index], present, cut, left_is_larger)].append(size)
    return splits


def _histogram(
    column: Column, rows: IntArray, patients: FloatArray, excess: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    codes = column.codes[rows]
    if column.size > 8 * len(rows):
        present, codes = np.unique(codes, return_inverse=True)
        return present, _sums(codes, patients), _sums(codes, excess)
    counts = _sums(codes, patients)
    present = np.flatnonzero(counts > 0)
    return present, counts[present], _sums(codes, excess)[present]


def _sums(codes: IntArray, weights: FloatArray) -> FloatArray:
    return np.asarray(np.bincount(codes, weights), dtype=np.float64)


def _round_number_between(below: float, above: float) -> float:
    """The number with the fewest digits in the middle half of the gap, so that a rule is easy to read."""
    middle = (below + above) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(
        (each for each in rounded if abs(each - middle) < (above - below) / 4 and each > below), above
    )


def _split(index: int, column: Column, present: IntArray, cut: int, left_is_larger: bool) -> Split:
    if column.values is not None:
        below, above = column.values[present[cut - 1 : cut + 1]]
        return Split(index, _round_number_between(float(below), float(above)))
    # A level that no patient here had follows the majority.
    levels = np.setdiff1d(np.arange(column.size), present[cut:]) if left_is_larger else np.sort(present[:cut])
    return Split(index, None, tuple(levels.tolist()))


@dataclass(frozen=True, eq=False)
class PooledTree:
    """A tree whose leaves belong to risk groups, with the patients and events of each, lowest risk first."""

    root: Node
    patients: IntArray
    events: IntArray

    @property
    def risks(self) -> FloatArray:
        """Each group's rate. Where no one or everyone had the event, half a patient keeps it from 0 or 1."""
        risks = self.events / self.patients
        if risks[0] == 0:
            risks[0] = min([0.5 / (self.patients[0] + 1), *(risks[1:2] / 2)])
        if risks[-1] == 1:
            risks[-1] = max([1 - 0.5 / (self.patients[-1] + 1), *((1 + risks[-2:-1]) / 2)])
        return risks

    def first_high_group(self, specificity: float) -> int:
        """The lowest group that can count as high risk, with those above it, at this specificity."""
        spared = np.cumulative_sum(self.patients - self.events, include_initial=True)
        return int(np.searchsorted(spared, specificity * spared[-1] - 1e-9))


def pool(root: Node, groups: int | None = None) -> PooledTree:
    """Pool leaves that are neighbours in risk, and remove the splits that then make no difference.

    The pooling is the one with the highest likelihood for its number of groups. Unless ``groups`` is given,
    that number is the best by the Bayesian information criterion.
    """
    leaves = np.array([(leaf.patients, leaf.events) for leaf in root.leaves()])
    rates, rank = np.unique(leaves[:, 1] / leaves[:, 0], return_inverse=True)
    patients, events = (np.bincount(rank, counts).astype(np.intp) for counts in leaves.T)
    starts = _best_partition(patients, events, groups)
    group_at = dict(zip(rates, np.searchsorted(starts, np.arange(len(rates)), "right") - 1, strict=True))

    def relabel(node: Node) -> Node:
        if not node.children:
            return replace(node, group=int(group_at[node.events / node.patients]))
        left, right = map(relabel, node.children)
        if not (left.children or right.children) and left.group == right.group:
            return Node(node.patients, node.events, group=left.group)
        return replace(node, children=(left, right))

    return PooledTree(relabel(root), np.add.reduceat(patients, starts), np.add.reduceat(events, starts))


def _best_partition(patients: IntArray, events: IntArray, groups: int | None) -> list[int]:
    """Where each group starts, by dynamic programming over the deviance of every run of leaves."""
    n, hits = (total - total[:, None] for total in (np.r_[0, patients.cumsum()], np.r_[0, events.cumsum()]))
    deviance = np.where(n > 0, 2 * (scipy.special.entr(hits) + scipy.special.entr(n - hits)), np.inf)
    deviance[n > 0] -= 2 * scipy.special.entr(n[n > 0])
    least, previous = [deviance[0]], []
    for _ in range(min(groups or 12, len(patients)) - 1):
        extended = least[-1][:, None] + deviance
        least.append(extended.min(axis=0))
        previous.append(extended.argmin(axis=0))
    criterion = np.array(least)[:, -1] + np.log(patients.sum()) * np.arange(len(least))
    starts = [len(patients)]
    for pointers in reversed(previous if groups else previous[: criterion.argmin()]):
        starts.append(int(pointers[starts[-1]]))
    return [0, *starts[:0:-1]]
