"""How terms become a risk: through the logistic link, a look-up table, or trees."""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from periop.arrays import FloatArray
from periop.models.terms import TaggedTerm, require_rising
from periop.vocabulary.schema import Schema, require

Probability = Annotated[float, Field(ge=0, le=1)]


class Logistic(Schema):
    """The log odds are the intercept plus the terms, added in order."""

    kind: Literal["logistic"] = "logistic"
    intercept: float
    terms: tuple[TaggedTerm, ...]


class Lookup(Schema):
    """The terms' sum picks one of the outcome's groups. A sum on an edge belongs to the group above it."""

    kind: Literal["lookup"] = "lookup"
    terms: tuple[TaggedTerm, ...] = Field(min_length=1)
    edges: tuple[float, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_rising(self.edges, "edges")
        return self


class Trees(Schema):
    """One tree or a forest, as arrays with an entry per node. The risk is the mean over the trees.

    A node goes ``right`` when ``terms[term]`` is at or above its ``threshold``. A leaf has ``term`` -1.
    Children come after their parent. ``risk`` is read at leaves only.
    """

    kind: Literal["trees"] = "trees"
    terms: tuple[TaggedTerm, ...]
    roots: tuple[int, ...] = Field((0,), min_length=1)
    term: tuple[int, ...]
    threshold: tuple[float, ...]
    left: tuple[int, ...]
    right: tuple[int, ...]
    risk: tuple[Probability, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = len(self.term)
        arrays = (self.threshold, self.left, self.right, self.risk)
        require(all(len(array) == size for array in arrays), "the node arrays differ in length")
        require(all(-1 <= term < len(self.terms) for term in self.term), "a node splits on no known term")
        splits = [node for node, term in enumerate(self.term) if term >= 0]
        children = [(node, child) for node in splits for child in (self.left[node], self.right[node])]
        require(all(child > node for node, child in children), "a child must come after its parent")
        reached = sorted([*self.roots, *(child for _, child in children)])
        require(reached == list(range(size)), "each node must be a root or the child of one other")
        return self

    @cached_property
    def nodes(self) -> "_Nodes":
        return _Nodes(self)


class _Nodes:
    """The arrays of ``Trees``, ready to be walked."""

    def __init__(self, trees: Trees) -> None:
        self._roots = np.array(trees.roots)
        self._term = np.array(trees.term)
        self._threshold = np.array(trees.threshold)
        self._children = np.array([trees.left, trees.right])
        self._risk = np.array(trees.risk)

    def risks(self, low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The lowest and highest risk for terms (rows) known to lie in these ranges, per patient (columns).

        A patient who could go either way at a node goes both ways.
        """
        size, count = low.shape[1], len(self._roots)
        lowest, highest = np.ones(count * size), np.zeros(count * size)
        walk, node = np.arange(count * size), np.repeat(self._roots, size)
        while len(walk):
            at_leaf = self._term[node] < 0
            np.minimum.at(lowest, walk[at_leaf], self._risk[node[at_leaf]])
            np.maximum.at(highest, walk[at_leaf], self._risk[node[at_leaf]])
            walk, node = walk[~at_leaf], node[~at_leaf]
            cell, threshold = (self._term[node], walk % size), self._threshold[node]
            left, right = low[cell] < threshold, high[cell] >= threshold
            walk = np.concatenate([walk[left], walk[right]])
            node = np.concatenate([self._children[0, node[left]], self._children[1, node[right]]])
        return _mean(lowest.reshape(count, size)), _mean(highest.reshape(count, size))


def _mean(risks: FloatArray) -> FloatArray:
    # Tree by tree: NumPy's own sum changes its order, and so its last bits, with the number of patients.
    return np.asarray(sum(risks) / len(risks))


Formula = Annotated[Logistic | Lookup | Trees, Field(discriminator="kind")]
