"""A formula's value for each patient, as the range that their possible answers allow.

Exact answers are the case in which both ends are one array, so the same code serves both.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.link import expit, logit
from periop.models.forest import Forest
from periop.models.formulas import Logistic, Lookup
from periop.models.model import Model, Outcome
from periop.models.pairs import extremes, place_on, tied_by_pairs
from periop.models.terms import BandsTerm, InputTerm, MissingTerm, NumberTerm, NumericTerm, PairTerm, Term
from periop.vocabulary.answers import Answers, Choices, Numbers
from periop.vocabulary.inputs import CategoryInput

# Past this many combinations of shared unknowns, terms are bounded one by one: wider, and never too narrow.
_MOST_COMBINATIONS = 2_000
_GRID_POINTS = 257
_NEAR_CERTAIN = 1e-12
_ROUNDING = 1e-12


class Range(NamedTuple):
    low: FloatArray
    high: FloatArray

    def map(self, monotone: Callable[[FloatArray], FloatArray]) -> "Range":
        if self.low is self.high:
            return _exactly(monotone(self.low))
        return _spanning([monotone(self.low), monotone(self.high)])


KnownTerms = dict[int, tuple[Term, Range]]
"""One patient's terms that have been worked out, by their ``id``."""


def _exactly(values: FloatArray) -> Range:
    return Range(values, values)


def _spanning(values: Sequence[FloatArray]) -> Range:
    return Range(reduce(np.minimum, values), reduce(np.maximum, values))


def _total(ranges: Iterable[Range], start: FloatArray) -> Range:
    # One term at a time, in order, so that the last bits do not depend on the number of patients.
    low = high = start
    for part in ranges:
        exact = low is high and part.low is part.high
        low = low + part.low
        high = low if exact else high + part.high
    return Range(low, high)


def input_term_range(model: Model, term: InputTerm, answers: Answers) -> Range:
    """The range of a term that reads one input."""
    if term.kind == "missing":
        return _exactly(np.where(answers.missing, term.coefficient, 0.0))
    if term.kind == "levels":
        assert isinstance(answers, Choices)
        table = term.table(model.levels_of(term.input))
        if not answers.is_open:
            return _exactly(table[answers.codes])
        # Span i has the code -1 - i, so its entry is counted from the end of the table.
        spans = [table[list(span)] for span in reversed(answers.spans)]
        return Range(*(np.append(table, list(map(end, spans)))[answers.codes] for end in (np.min, np.max)))
    assert isinstance(answers, Numbers)
    if not answers.is_open:
        return _exactly(term.at(answers.low))
    return Range(*term.between(answers.low, answers.high))


class Ranges:
    """Evaluates one model's terms, scores and outcomes on one set of answers."""

    def __init__(
        self,
        model: Model,
        answers: Mapping[str, Answers],
        perhaps_missing: Mapping[str, BoolArray] | None = None,
        budget: int = _MOST_COMBINATIONS,
        known: Mapping[str, KnownTerms] | None = None,
    ) -> None:
        """``known`` keeps the terms on each input for the next patient who has the same answer."""
        self._known = known or {}
        self._perhaps_missing = perhaps_missing or {}
        self._model = model
        self._answers = answers
        self._budget = budget
        self._size = len(next(iter(answers.values())).missing)
        self._open = {name for name, given in answers.items() if given.is_open}
        self._risks: dict[str, Range] = {}
        self._scores: dict[str, Range] = {}
        self._terms: KnownTerms = {}

    def risk(self, outcome: Outcome) -> Range:
        if outcome.name not in self._risks:
            self._risks[outcome.name] = self._formula(outcome)
        return self._risks[outcome.name]

    def score(self, name: str) -> Range:
        if name not in self._scores:
            self._scores[name] = self._sum(self._model.scores[name].terms)
        return self._scores[name]

    def term(self, term: Term) -> Range:
        if self._size > 1:
            return self._term(term)
        # One patient's terms are asked for again by their explanation.
        known = self._known.get(vars(term).get("input", ""), self._terms)
        if (found := known.get(id(term))) is None:
            found = known[id(term)] = term, self._term(term)
        return found[1]

    def _term(self, term: Term) -> Range:
        # By kind and not by class: isinstance on a schema costs more than one patient's arithmetic.
        if term.kind == "product":
            return reduce(_product, map(self.term, term.factors))
        if term.kind == "pair":
            return self._pair(term)
        if term.kind == "score":
            return self.score(term.score).map(lambda points: term.coefficient * points)
        if term.kind == "risk":
            risk = self.risk(self._model.outcome(term.outcome))
            return risk.map(lambda values: term.coefficient * on_scale(values, term.scale))
        known = input_term_range(self._model, term, self._answers[term.input])
        if term.kind == "missing" and (rows := self._perhaps_missing.get(term.input)) is not None:
            return _spanning([known.low, np.where(rows, term.coefficient, known.low)])
        return known

    def _pair(self, term: PairTerm) -> Range:
        sides = (term.rows, term.columns)
        if any(side.input in self._open or side.input in self._perhaps_missing for side in sides):
            return Range(*extremes(self._model, [term], self._answers, self._perhaps_missing))
        return _exactly(term.at(*(place_on(self._model, side, self._answers[side.input]) for side in sides)))

    def _formula(self, outcome: Outcome) -> Range:
        match formula := outcome.formula:
            case Logistic():
                risk = self._log_odds(formula).map(expit)
                return _after(self.risk(self._model.outcome(formula.after)), risk) if formula.after else risk
            case Lookup(edges=edges):
                rates = np.array([group.risk for group in outcome.groups])
                return self._sum(formula.terms).map(
                    lambda total: rates[np.searchsorted(edges, total, "right")]
                )
            case _:
                self._risks |= self._walk(self._model.forests[outcome.name])
                return self._risks[outcome.name]

    def _log_odds(self, formula: Logistic) -> Range:
        if not formula.stacked:
            return self._sum(formula.terms, formula.intercept)
        own = self._sum([term for term in formula.terms if term.kind != "risk"], formula.intercept)
        risks = (self.term(term) for term in formula.terms if term.kind == "risk")
        return _total([own, *risks], np.zeros(self._size))

    def _walk(self, forest: Forest) -> dict[str, Range]:
        ranges = [self.term(term) for term in forest.terms]
        low, high = (
            np.array([part[end] for part in ranges]).reshape(len(ranges), self._size) for end in (0, 1)
        )
        risks = (
            map(Range, *forest.bounds(low, high))
            if self._open or self._perhaps_missing
            else map(_exactly, forest.risks(low))
        )
        return dict(zip(forest.outcomes, risks, strict=True))

    def _sum(self, terms: Sequence[Term], intercept: float = 0.0) -> Range:
        start = np.full(self._size, intercept)
        if not self._open:
            return _total(map(self.term, terms), start)
        tied, rest = tied_by_pairs(terms)
        together = [Range(*extremes(self._model, tied, self._answers, self._perhaps_missing))] if tied else []
        return _total([*self._at_extremes(rest), *together], start)

    def _at_extremes(self, terms: Sequence[Term]) -> list[Range]:
        """Each term's value when the terms' sum is lowest, and when it is highest."""
        if not self._open:
            return [self.term(term) for term in terms]
        values: dict[int, Range] = {}
        # A missing term is tied to no other, which `_beside_own_terms` makes up for.
        unknowns = [
            frozenset() if term.kind == "missing" else self._model.inputs_of(term) & self._open
            for term in terms
        ]
        for group, shared in _linked(unknowns):
            members = [terms[index] for index in group]
            values.update(zip(group, self._together(members, shared), strict=True))
        for index, term in enumerate(terms):
            if term.kind == "missing" and term.input in self._perhaps_missing:
                own = [(terms[at], values[at]) for at, names in enumerate(unknowns) if term.input in names]
                values[index] = self._beside_own_terms(term, own) or values[index]
        return [values[index] for index in range(len(terms))]

    def _beside_own_terms(self, term: MissingTerm, own: list[tuple[Term, Range]]) -> Range | None:
        """What a missing term can add to its input's other terms: it goes only with the fill, not with any value."""
        curves = [each for each, _ in own if isinstance(each, NumericTerm)]
        if not own or len(curves) < len(own):
            return None
        zero, rows = np.zeros(self._size), self._perhaps_missing[term.input]
        fill = np.array([self._model.fills[term.input].value], dtype=np.float64)
        unmeasured = term.coefficient + sum(curve.at(fill) for curve in curves)
        measured = _total((span for _, span in own), zero)
        known = np.where(self._answers[term.input].missing, term.coefficient, 0.0)
        below, above = unmeasured - measured.low - _ROUNDING, unmeasured - measured.high + _ROUNDING
        return Range(np.where(rows, np.minimum(below, 0), known), np.where(rows, np.maximum(above, 0), known))

    def _together(self, terms: list[Term], shared: str | None) -> list[Range]:
        """Try each telling value of an unknown input that the terms share, and keep the extremes."""
        candidates = [] if shared is None else self._candidates(shared)
        if shared is None or len(candidates) > self._budget:
            return [self.term(term) for term in terms]
        best: list[Range] = []
        zero, budget = np.zeros(self._size), self._budget // len(candidates)
        for candidate in candidates:
            pinned = {**self._answers, shared: self._answers[shared].pin(candidate)}
            trial = Ranges(self._model, pinned, self._perhaps_missing, budget)._at_extremes(terms)
            best = best or trial
            new, old = _total(trial, zero), _total(best, zero)
            lower, higher = new.low < old.low, new.high > old.high
            best = [
                Range(np.where(lower, tried.low, kept.low), np.where(higher, tried.high, kept.high))
                for tried, kept in zip(trial, best, strict=True)
            ]
        return best

    def _candidates(self, name: str) -> list[float]:
        answers = self._answers[name]
        if isinstance(answers, Choices):
            return sorted({level for span in answers.spans for level in span})
        terms = [term for term in self._model.terms_on[name] if isinstance(term, NumericTerm)]
        points = {-np.inf, np.inf, *(point for term in terms for point in term.turning_points.tolist())}
        if not all(map(_is_straight, terms)):
            # A sum of curves can turn where none of them does. The grid is the input's, whatever the batch.
            question = self._model.questions[name]
            assert not isinstance(question, CategoryInput)
            points.update(np.linspace(question.min, question.max, _GRID_POINTS).tolist())
        return sorted(points)


def on_scale(risk: FloatArray, scale: str) -> FloatArray:
    """A risk as it enters another model. The logit of 0 or 1 is kept finite."""
    if scale == "logit":
        return logit(np.clip(risk, _NEAR_CERTAIN, 1 - _NEAR_CERTAIN))
    return 100 * risk if scale == "percent" else risk


def _after(earlier: Range, since: Range) -> Range:
    low = earlier.low + (1 - earlier.low) * since.low
    if earlier.low is earlier.high and since.low is since.high:
        return _exactly(low)
    return Range(low, earlier.high + (1 - earlier.high) * since.high)


def _product(a: Range, b: Range) -> Range:
    if a.low is a.high and b.low is b.high:
        return _exactly(a.low * b.low)
    return _spanning([x * y for x in a for y in b])


def _is_straight(term: NumericTerm) -> bool:
    if isinstance(term, NumberTerm):
        return term.transform == "none" and len(term.coefficients) == 1
    return isinstance(term, BandsTerm)


def _linked(unknowns: list[frozenset[str]]) -> list[tuple[list[int], str | None]]:
    """Groups of terms joined by unknown inputs, each with the input that most of them share."""
    uses = Counter(name for names in unknowns for name in names)
    alone: list[tuple[list[int], str | None]] = []
    groups: list[tuple[list[int], frozenset[str]]] = []
    for index, names in enumerate(unknowns):
        if all(uses[name] == 1 for name in names):
            alone.append(([index], None))
            continue
        joined = [group for group in groups if group[1] & names]
        groups = [group for group in groups if not group[1] & names]
        members = sorted([index, *(member for group in joined for member in group[0])])
        groups.append((members, names.union(*(group[1] for group in joined))))
    return alone + [(members, max(sorted(names), key=uses.__getitem__)) for members, names in groups]
