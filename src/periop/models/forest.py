"""Walking trees that are held as flat arrays, for all patients and trees at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.models.formulas import Trees

_WALKS_AT_ONCE = 1 << 17


class Forest:
    """One set of trees, with the leaf risks of each outcome that shares them."""

    def __init__(self, trees: Trees, risks: Mapping[str, Sequence[float]]) -> None:
        self.terms = trees.terms
        self.outcomes = tuple(risks)
        self._roots = np.array(trees.roots)
        self._term = np.array(trees.term)
        self._threshold = np.array(trees.threshold)
        self._children = np.array([trees.left, trees.right])
        self._risks = np.array(list(risks.values()))

    def risks(self, values: FloatArray) -> FloatArray:
        """Each outcome's risk (rows) per patient (columns), from each term's value (rows) per patient."""
        step = max(1, _WALKS_AT_ONCE // len(self._roots))
        parts = (values[:, start : start + step] for start in range(0, values.shape[1], step))
        return np.hstack([self._mean(self._risks[:, self._leaves(part)]) for part in parts])

    def bounds(self, low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The lowest and highest of ``risks`` for terms that are only known to lie in these ranges."""
        step = max(1, 8 * _WALKS_AT_ONCE // len(self._term))
        parts = [
            self._bounds(low[:, start : start + step], high[:, start : start + step])
            for start in range(0, low.shape[1], step)
        ]
        return np.hstack([lowest for lowest, _ in parts]), np.hstack([highest for _, highest in parts])

    def _leaves(self, values: FloatArray) -> IntArray:
        size = values.shape[1]
        node = np.repeat(self._roots, size)
        walk = np.flatnonzero(self._term[node] >= 0)
        while len(walk):
            at = node[walk]
            goes_right = values[self._term[at], walk % size] >= self._threshold[at]
            node[walk] = at = self._children[goes_right.astype(np.intp), at]
            walk = walk[self._term[at] >= 0]
        return node

    def _bounds(self, low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A patient who could go either way at a node goes both ways."""
        size = low.shape[1]
        node = np.repeat(self._roots, size)
        walk = np.arange(len(node))
        lowest, highest = np.ones((len(node), len(self._risks))), np.zeros((len(node), len(self._risks)))
        while len(walk):
            at_leaf = self._term[node] < 0
            np.minimum.at(lowest, walk[at_leaf], self._risks.T[node[at_leaf]])
            np.maximum.at(highest, walk[at_leaf], self._risks.T[node[at_leaf]])
            walk, node = walk[~at_leaf], node[~at_leaf]
            cell, threshold = (self._term[node], walk % size), self._threshold[node]
            left, right = low[cell] < threshold, high[cell] >= threshold
            walk = np.concatenate([walk[left], walk[right]])
            node = np.concatenate([self._children[0, node[left]], self._children[1, node[right]]])
        return self._mean(lowest.T), self._mean(highest.T)

    def _mean(self, risks: FloatArray) -> FloatArray:
        # Tree by tree: NumPy's own sum changes its order, and so its last bits, with the number of patients.
        by_tree = risks.reshape(len(self._risks), len(self._roots), -1)
        return np.asarray(np.cumsum(by_tree, axis=1)[:, -1] / len(self._roots))
