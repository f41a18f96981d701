"""What drives one patient's risk, term by term."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from periop.models.formulas import Logistic, Trees
from periop.models.model import Model, Outcome
from periop.models.ranges import Ranges
from periop.models.terms import BandsTerm, LevelsTerm, Term

_TINY = 1e-300


@dataclass(frozen=True)
class Driver:
    """One term's part in a risk. A value is None where it does not apply or the answer is not known."""

    label: str
    answer: str
    inputs: tuple[str, ...]
    points: float | None = None
    odds_ratio: float | None = None
    """Against the term's lowest-risk answer or, in a fitted model, its typical value."""


class _Contribution(NamedTuple):
    """A term's points, and its effect on the log odds."""

    term: Term
    inputs: frozenset[str]
    points: float | None
    effect: float | None


class Explainer:
    """Explains the first patient of ``ranges``. ``shown`` is each of their answers in words."""

    def __init__(self, model: Model, ranges: Ranges, shown: Mapping[str, str]) -> None:
        self.model = model
        self.ranges = ranges
        self.shown = shown
        self._parts: dict[str, list[_Contribution]] = {}

    def drivers(self, outcome: Outcome) -> list[Driver]:
        """What drives the risk, strongest first. For a tree, the questions on the patient's path."""
        drivers = map(self._driver, self._parts_of(outcome))
        return sorted(drivers, key=lambda driver: -(driver.odds_ratio or driver.points or 0))

    def _parts_of(self, outcome: Outcome) -> list[_Contribution]:
        if outcome.name not in self._parts:
            formula = outcome.formula
            if isinstance(formula, Logistic) and formula.after and not outcome.explained_by:
                parts = self._accumulated(outcome, formula, self.model.outcome(formula.after))
            elif outcome.explained_by or isinstance(formula, Logistic):
                parts = self._flattened(outcome.explained_by or formula.terms, 1.0)
            elif isinstance(formula, Trees):
                parts = self._flattened(self._path(formula), None)
            else:
                forest = self.model.forests.get(outcome.name)
                parts = self._flattened((forest or formula).terms, None)
            self._parts[outcome.name] = _merged(parts)
        return self._parts[outcome.name]

    def _accumulated(self, outcome: Outcome, formula: Logistic, earlier: Outcome) -> Iterator[_Contribution]:
        """The earlier risk's parts and the formula's own, each by how fast it moves this patient's log odds."""
        before, whole = (float(np.mean(self.ranges.risk(each))) for each in (earlier, outcome))
        since = (whole - before) / max(1 - before, _TINY)
        for part in self._parts_of(earlier):
            yield part._replace(effect=part.effect and part.effect * before / max(whole, _TINY))
        yield from self._flattened(formula.terms, since / max(whole, _TINY))

    def _flattened(
        self, terms: Sequence[Term], weight: float | None, *, in_score: bool = False
    ) -> Iterator[_Contribution]:
        """``weight`` turns these terms into log odds; None where they do not act on the odds."""
        for term in terms:
            if term.kind == "score":
                inner = None if weight is None else weight * term.coefficient
                yield from self._flattened(self.model.scores[term.score].terms, inner, in_score=True)
            elif term.kind == "risk" and term.scale == "logit" and weight is not None:
                for part in self._parts_of(self.model.outcome(term.outcome)):
                    yield part._replace(effect=part.effect and weight * term.coefficient * part.effect)
            else:
                value = self._value(term)
                effect = (
                    None
                    if value is None or weight is None
                    else weight * (value - self._baseline(term, weight))
                )
                yield _Contribution(term, self.model.inputs_of(term), value if in_score else None, effect)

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

    def _driver(self, part: _Contribution) -> Driver:
        term, inputs = part.term, tuple(part.inputs)
        if len(inputs) > 1:
            inputs = tuple(name for name in self.model.questions if name in part.inputs)
        if term.kind == "risk":
            source = self.model.outcome(term.outcome)
            low, high = (f"{end[0]:.2%}" for end in self.ranges.risk(source))
            label, answer = source.label, low if low == high else f"{low} to {high}"
        else:
            label = " with ".join(self.model.questions[name].label for name in inputs)
            answer = ", ".join(self.shown[name] for name in inputs)
        odds_ratio = None if part.effect is None else math.exp(min(part.effect, 700))
        return Driver(term.label or label, answer, inputs, part.points, odds_ratio)

    def _baseline(self, term: Term, weight: float) -> float:
        lowest_risk = min if weight >= 0 else max
        if term.typical is not None:
            return term.typical
        if isinstance(term, BandsTerm):
            return lowest_risk(term.values)
        if isinstance(term, LevelsTerm):
            allowed = set(self.model.levels_of(term.input)) - self.model.levels_barred(term.input)
            return lowest_risk(term.values.get(name, 0.0) for name in allowed)
        return 0.0


def _merged(parts: Iterable[_Contribution]) -> list[_Contribution]:
    """One part for all the terms on the same inputs, such as a curve and its term for a missing value."""
    merged: dict[object, _Contribution] = {}
    for part in parts:
        key = part.term.outcome if part.term.kind == "risk" else part.inputs
        if first := merged.get(key):
            part = first._replace(
                points=_plus(first.points, part.points), effect=_plus(first.effect, part.effect)
            )
        merged[key] = part
    return list(merged.values())


def _plus(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a + b
