"""What drives one patient's risk, term by term."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from periop.models.formulas import Logistic, Trees
from periop.models.model import Model, Outcome
from periop.models.ranges import Ranges
from periop.models.terms import BandsTerm, LevelsTerm, MissingTerm, RiskTerm, ScoreTerm, Term
from periop.vocabulary.answers import Answers
from periop.vocabulary.inputs import CategoryInput


@dataclass(frozen=True)
class Driver:
    """One term's part in a risk. A value is None where it does not apply or the answer is not known."""

    label: str
    answer: str
    inputs: tuple[str, ...]
    points: float | None = None
    odds_ratio: float | None = None
    """Against the term's lowest-risk answer or, in a fitted model, its typical value."""


def drivers_of(
    model: Model, answers: Mapping[str, Answers], shown: Mapping[str, str], outcome: Outcome
) -> list[Driver]:
    """The drivers for the first patient in ``answers``, strongest first. For a tree, the questions on their path.

    ``shown`` is each answer in words.
    """
    explainer = _Explainer(model, Ranges(model, answers), shown)
    return sorted(
        explainer.outcome(outcome, 1.0), key=lambda driver: -(driver.odds_ratio or driver.points or 0)
    )


@dataclass(frozen=True)
class _Explainer:
    model: Model
    ranges: Ranges
    shown: Mapping[str, str]

    def outcome(self, outcome: Outcome, weight: float) -> Iterator[Driver]:
        formula = outcome.formula
        if isinstance(formula, Trees):
            return (self._driver(term, None, is_points=False) for term in self._path(formula))
        return self._terms(formula.terms, weight if isinstance(formula, Logistic) else None, is_points=False)

    def _terms(self, terms: Sequence[Term], weight: float | None, *, is_points: bool) -> Iterator[Driver]:
        """``weight`` turns these terms into log odds; None where they do not act on the odds."""
        for term in terms:
            if isinstance(term, ScoreTerm):
                inner = None if weight is None else weight * term.coefficient
                yield from self._terms(self.model.scores[term.score].terms, inner, is_points=True)
            elif isinstance(term, RiskTerm) and term.scale == "logit" and weight is not None:
                yield from self.outcome(self.model.outcome(term.outcome), weight * term.coefficient)
            elif not isinstance(term, MissingTerm) or self._value(term):
                yield self._driver(term, weight, is_points=is_points)

    def _path(self, trees: Trees) -> list[Term]:
        if len(trees.roots) > 1:
            return list(trees.terms)
        node, path = trees.roots[0], {}
        while trees.term[node] >= 0:
            term = trees.terms[trees.term[node]]
            path[self.model.inputs_of(term)] = term
            low, high = (end[0] >= trees.threshold[node] for end in self.ranges.term(term))
            if low != high:
                break
            node = trees.right[node] if low else trees.left[node]
        return list(path.values())

    def _value(self, term: Term) -> float | None:
        low, high = self.ranges.term(term)
        return float(low[0]) if low[0] == high[0] else None

    def _driver(self, term: Term, weight: float | None, *, is_points: bool) -> Driver:
        used = self.model.inputs_of(term)
        inputs = tuple(name for name in self.model.questions if name in used)
        label = " with ".join(self.model.questions[name].label for name in inputs)
        answer = ", ".join(self.shown[name] for name in inputs)
        if isinstance(term, RiskTerm):
            source = self.model.outcome(term.outcome)
            low, high = (f"{end[0]:.2%}" for end in self.ranges.risk(source))
            label, answer = source.label, low if low == high else f"{low} to {high}"
        value, odds_ratio = self._value(term), None
        if value is not None and weight is not None:
            odds_ratio = math.exp(min(weight * (value - self._baseline(term, weight)), 700))
        return Driver(term.label or label, answer, inputs, value if is_points else None, odds_ratio)

    def _baseline(self, term: Term, weight: float) -> float:
        lowest_risk = min if weight >= 0 else max
        if term.typical is not None:
            return term.typical
        if isinstance(term, BandsTerm):
            return lowest_risk(term.values)
        if isinstance(term, LevelsTerm):
            question = self.model.questions[term.input]
            assert isinstance(question, CategoryInput)
            barred = {
                level for limit in self.model.limits if limit.input == term.input for level in limit.levels
            }
            return lowest_risk(
                term.values.get(name, 0.0) for name in question.level_names if name not in barred
            )
        return 0.0
