"""How terms become a risk: through the logistic link, a look-up table, or trees."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from periop.models.terms import TaggedTerm, require_rising
from periop.vocabulary.schema import Many, Schema, require

Probability = Annotated[float, Field(ge=0, le=1)]


class Logistic(Schema):
    """The log odds are the intercept plus the terms, added in order."""

    kind: Literal["logistic"] = "logistic"
    intercept: float
    terms: Many[TaggedTerm]
    after: str | None = None
    """An earlier outcome that this one includes. The log odds are then those of a patient who was spared it."""
    stacked: bool | None = None
    """Its risk terms share many inputs, so each is bounded alone: trying their answers together would be slow."""


class Lookup(Schema):
    """The terms' sum picks one of the outcome's groups. A sum on an edge belongs to the group above it."""

    kind: Literal["lookup"] = "lookup"
    terms: Many[TaggedTerm] = Field(min_length=1)
    edges: Many[float]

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
    terms: Many[TaggedTerm]
    roots: Many[int] = Field((0,), min_length=1)
    term: Many[int]
    threshold: Many[float]
    left: Many[int]
    right: Many[int]
    risk: Many[Probability]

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


class SameTrees(Schema):
    """The trees of an earlier outcome with other risks at their leaves, as for death by a later date."""

    kind: Literal["same_trees"] = "same_trees"
    outcome: str
    risk: Many[Probability]

    @property
    def terms(self) -> tuple[()]:
        return ()


Formula = Annotated[Logistic | Lookup | Trees | SameTrees, Field(discriminator="kind")]
