"""The model file: what it asks, whom it is for, and a formula for each outcome."""

from collections.abc import Collection
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from periop.arrays import FloatArray
from periop.errors import ModelError, counted, listed
from periop.messages import Message
from periop.models.forest import Forest
from periop.models.formulas import Formula, Logistic, Lookup, Probability, SameTrees, Trees
from periop.models.relations import Contradiction, Derivation
from periop.models.terms import (
    BandsTerm,
    InputTerm,
    LevelsTerm,
    MissingTerm,
    PairTerm,
    ProductTerm,
    RiskTerm,
    ScoreTerm,
    TaggedItem,
    Term,
    require_rising,
)
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput, TaggedInput, number_in
from periop.vocabulary.schema import Many, Schema, require
from periop.vocabulary.spelling import name_key

FORMAT = 1
OWN_VALUE = "given the model's value for a missing answer"

SYNTHETIC_NOTE = "It was fitted to synthetic data, and says nothing about real patients."
"""A file with no ``synthetic`` field is known by these words among its notes, so they must not change."""
SYNTHETIC_CAUTION = Message(
    "note.synthetic", "this model was fitted to made-up patients, so its risks are not for real ones"
)


class Group(Schema):
    """A risk group, with the rate observed in it and that rate's interval."""

    name: str
    risk: Probability
    low: Probability | None = None
    high: Probability | None = None


class Outcome(Schema):
    """Something whose risk the model gives."""

    name: str = Field(min_length=1)
    label: str
    mortality: bool = False
    horizon_days: int | None = Field(None, gt=0)
    internal: bool = False
    """It only feeds a later outcome, and is not reported."""
    cut_off: Probability | None = None
    """A risk at or above this is high."""
    formula: Formula
    explained_by: Many[RiskTerm] = ()
    """A weighted sum of earlier outcomes' log odds that stands in for a forest in explanations."""
    groups: Many[Group] = ()
    """In order of risk. Every risk that the formula can give is one group's."""

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        risks, formula = tuple(group.risk for group in self.groups), self.formula
        require_rising(risks, "the groups' risks")
        if isinstance(formula, Lookup):
            require(len(risks) == len(formula.edges) + 1, "a look-up needs one group more than edges")
        elif isinstance(formula, Trees) and risks:
            leaves = {risk for risk, term in zip(formula.risk, formula.term, strict=True) if term < 0}
            require(leaves <= set(risks) and len(formula.roots) == 1, "each leaf must have a group's risk")
        else:
            require(not risks, "only a look-up or a single tree has groups")
        return self


class Score(Schema):
    """A total of points, reported beside the risk."""

    label: str
    terms: Many[TaggedItem] = Field(min_length=1)

    @property
    def is_whole(self) -> bool:
        """Whether every total is a whole number."""
        factors = [factor for term in self.terms for factor in getattr(term, "factors", [term])]
        factors = [each for each in factors if not (each.kind == "missing" and each.coefficient.is_integer())]
        if not all(isinstance(factor, LevelsTerm | BandsTerm) for factor in factors):
            return False
        tables = (term.values.values() if isinstance(term, LevelsTerm) else term.values for term in factors)
        return all(points.is_integer() for table in tables for points in table)


class Restriction(Schema):
    """Patients with one of ``levels``, or with a number under ``min`` or from ``below`` up."""

    input: str
    levels: Many[str] = ()
    min: float | None = None
    below: float | None = None
    note: str = Field(min_length=1)


class Fill(Schema):
    """What the model takes a missing answer to be. ``note`` replaces the usual wording on the row."""

    value: float | str
    note: str = ""


class Provenance(Schema):
    """How a local model was made. It holds no patient rows."""

    method: str
    patients: int
    events: int
    periop_version: str
    rows_fingerprint: str = ""
    table_fingerprint: str = ""
    fingerprints: dict[str, tuple[str, str]] = {}
    """For a panel, those two fingerprints by outcome."""
    details: dict[str, JsonValue] = {}


class Model(Schema):
    """A risk model. Published, recalibrated and locally fitted models are all one of these."""

    format: Literal[1] = 1
    name: str = Field(pattern=r"^\w[\w .+-]{0,63}$")
    title: str
    population: str
    citation: str = ""
    confirmation: str = ""
    """How well the figures in this file are confirmed."""
    errata: Many[str] = ()
    notes: Many[str] = ()
    synthetic: bool = Field(default_factory=lambda read: SYNTHETIC_NOTE in read.get("notes", ()))
    """It was fitted to made-up patients."""
    audit_only: bool = False
    """It is meant for monitoring a service, not for advising one patient."""
    retrospective: bool = False
    """It uses diagnoses that are coded after discharge, so its risks do not hold before an operation."""
    provenance: Provenance | None = None
    inputs: Many[TaggedInput] = Field(min_length=1, max_length=5000)
    optional: Many[str] = ()
    """Inputs that no formula uses, read only to apply limits and cautions when they are given."""
    limits: Many[Restriction] = ()
    """Patients who get no risk."""
    cautions: Many[Restriction] = ()
    """Patients who get a risk with a note."""
    derivations: Many[Derivation] = Field((), max_length=100)
    """In order, so that one may use what an earlier one worked out."""
    contradictions: Many[Contradiction] = Field((), max_length=1000)
    fills: dict[str, Fill] = {}
    normal: dict[str, float] = {}
    """What a missing result is taken to be when the user asks to assume that it is normal."""
    scores: dict[str, Score] = {}
    outcomes: Many[Outcome] = Field(min_length=1, max_length=64)
    panel: bool = False
    """All its outcomes are reported together. Otherwise the first is the default."""
    ahead: "Model | None" = None
    """The same panel, fitted without what is known only on the day of admission. The platform uses it until then."""

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        require(len(self.questions) == len(self.inputs), "two inputs have the same name")
        require(
            len({outcome.name for outcome in self.outcomes}) == len(self.outcomes),
            "two outcomes share a name",
        )
        require(self.reported, "every outcome is internal")
        earlier: dict[str, object] = {}
        for outcome in self.outcomes:
            for term in (*outcome.formula.terms, *outcome.explained_by):
                if isinstance(term, RiskTerm):
                    require(term.outcome in earlier, f'"{term.outcome}" is not an earlier outcome')
                elif isinstance(term, ScoreTerm):
                    require(term.score in self.scores, f'there is no score "{term.score}"')
            if isinstance(outcome.formula, Logistic) and (after := outcome.formula.after) is not None:
                require(after in earlier, f'"{after}" is not an earlier outcome')
            if isinstance(outcome.formula, SameTrees):
                trees = earlier.get(outcome.formula.outcome)
                fits = isinstance(trees, Trees) and len(trees.risk) == len(outcome.formula.risk)
                require(fits, f"{outcome.name} needs a risk for each node of an earlier outcome's trees")
            earlier[outcome.name] = outcome.formula
        return self

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        for name, terms in self.terms_on.items():
            for term in terms:
                if isinstance(term, MissingTerm):
                    require(name in self.fills, f"{name} has a missing term, so it needs a fill")
                else:
                    self._check_use(name, tuple(term.values) if isinstance(term, LevelsTerm) else None)
        for rule in (*self.limits, *self.cautions):
            self._check_use(rule.input, rule.levels or None)
        for name, value in (*self.normal.items(), *((name, fill.value) for name, fill in self.fills.items())):
            self._check_use(name, (value,) if isinstance(value, str) else None)
        unused = set(self.questions) - set(self.terms_on)
        require(set(self.optional) <= unused, "an optional input must be an input that no formula uses")
        return self

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        pairs = (term for outcome in self.outcomes for term in outcome.formula.terms if term.kind == "pair")
        for side in (side for pair in pairs for side in (pair.rows, pair.columns) if side.levels):
            question = self.questions[side.input]
            complete = isinstance(question, CategoryInput) and len(question.levels) == len(side.levels)
            require(complete, f"a pair must list every level of {side.input}")
        return self

    @model_validator(mode="after")
    def _check_relations(self) -> Self:
        for position, derivation in enumerate(self.derivations):
            name, later = derivation.input, {each.input for each in self.derivations[position:]}
            require(later.isdisjoint(derivation.sources), f"{name} is derived from itself or a later one")
            require(
                name in self.questions and number_in(self.questions[name]),
                f"{name} is derived, so it must be a number or have a measurement",
            )
            for term in (*derivation.factors, *derivation.divisors):
                self._check_use(term.input, tuple(term.values) if isinstance(term, LevelsTerm) else None)
            if override := derivation.unless:
                self._check_use(override.input, override.levels)
                self._check_use(name, (override.gives,))
        for rule in self.contradictions:
            for name, levels in rule.answers.items():
                self._check_use(name, levels)
            require(rule.answers.keys() & self.terms_on, "a contradiction needs an input that a formula uses")
        return self

    def _check_use(self, name: str, levels: tuple[str, ...] | None) -> None:
        question = self.questions.get(name)
        if levels is None:
            require(isinstance(question, NumberInput), f'there is no numeric input "{name}"')
        elif isinstance(question, CategoryInput):
            unknown = sorted(set(levels) - set(question.level_names))
            require(not unknown, f"{name} has no level {listed(unknown)}")
        else:
            raise ValueError(f'there is no categorical input "{name}"')

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        outcomes = listed((outcome.name for outcome in self.reported), 4)
        return f"<Model {self.name}: {outcomes} from {counted(len(self.inputs), 'input')}>"

    __str__ = __repr__

    def predict(self, table: object, *, outcome: str | None = None, **options: Any) -> FloatArray:
        """Each row's risk, with NaN where there is only a range or no risk at all.

        ``table`` is a pandas or Polars frame, or a path. ``outcome`` chooses among the model's outcomes, which a
        panel needs. The other keywords are those of `periop.score`, which also gives ranges and notes.
        """
        # Tables stand above models, and one patient's risk must not import them.
        risks: FloatArray = resolve_name("periop.scoring.prediction:predict")(self, table, outcome, **options)
        return risks

    @cached_property
    def questions(self) -> dict[str, Input]:
        """The inputs by name."""
        return {question.name: question for question in self.inputs}

    @property
    def remarks(self) -> tuple[str, ...]:
        """What its card says of it."""
        return tuple(dict.fromkeys([*self.notes, *[SYNTHETIC_NOTE] * self.synthetic]))

    @cached_property
    def reported(self) -> tuple[Outcome, ...]:
        """The outcomes that a user can ask for."""
        return tuple(outcome for outcome in self.outcomes if not outcome.internal)

    @cached_property
    def terms_on(self) -> dict[str, list[InputTerm]]:
        """Every term in the file that reads an input directly, by that input."""
        found: dict[str, list[InputTerm]] = {}
        for part in (*self.scores.values(), *(outcome.formula for outcome in self.outcomes)):
            for term in part.terms:
                for factor in term.factors if isinstance(term, ProductTerm | PairTerm) else (term,):
                    if isinstance(factor, InputTerm):
                        found.setdefault(factor.input, []).append(factor)
        return found

    @cached_property
    def inputs_behind(self) -> dict[str, frozenset[str]]:
        """The inputs on which each outcome depends."""
        behind: dict[str, frozenset[str]] = {}
        for outcome in self.outcomes:
            parts = (
                behind[term.outcome] if isinstance(term, RiskTerm) else self.inputs_of(term)
                for term in outcome.formula.terms
            )
            match outcome.formula:
                case SameTrees(outcome=earlier) | Logistic(after=str(earlier)):
                    behind[outcome.name] = behind[earlier].union(*parts)
                case _:
                    behind[outcome.name] = frozenset().union(*parts)
        return behind

    @cached_property
    def supporting(self) -> frozenset[str]:
        """The inputs that serve only to derive or to check others. None of them has to be given."""
        related = {name for each in self.derivations for name in each.sources}
        related |= {name for rule in self.contradictions for name in rule.answers}
        return frozenset(related - set(self.terms_on) - {rule.input for rule in self.limits})

    def levels_of(self, name: str) -> tuple[str, ...]:
        """The names of a categorical input's levels."""
        question = self.questions[name]
        assert question.kind == "category"
        return question.level_names

    def levels_barred(self, name: str) -> set[str]:
        """Those with which a patient gets no risk."""
        return {level for limit in self.limits if limit.input == name for level in limit.levels}

    def is_optional(self, name: str) -> bool:
        return name in self.optional or name in self.supporting

    def input_called(self, written: str) -> str | None:
        """The input that has this name or synonym, whatever its case and punctuation."""
        spellings = ((each.name, map(name_key, (each.name, *each.synonyms))) for each in self.inputs)
        return next((name for name, keys in spellings if name_key(written) in keys), None)

    def inputs_read(self, outcome: str) -> Collection[str]:
        """The inputs that scoring an outcome reads. A panel's outcomes are scored together, so it reads them all."""
        return self.terms_on if self.panel else self.inputs_behind[outcome]

    @cached_property
    def forests(self) -> dict[str, Forest]:
        """The trees behind each outcome that has them."""
        forests: dict[str, Forest] = {}
        for owner in self.outcomes:
            if isinstance(owner.formula, Trees):
                sharing = {
                    outcome.name: outcome.formula.risk
                    for outcome in self.outcomes
                    if isinstance(outcome.formula, SameTrees) and outcome.formula.outcome == owner.name
                }
                forest = Forest(owner.formula, {owner.name: owner.formula.risk, **sharing})
                forests |= dict.fromkeys(forest.outcomes, forest)
        return forests

    def inputs_of(self, term: Term) -> frozenset[str]:
        """The inputs on which a term depends, however indirectly."""
        match term:
            case ProductTerm() | PairTerm():
                return frozenset(factor.input for factor in term.factors)
            case ScoreTerm():
                return frozenset().union(*map(self.inputs_of, self.scores[term.score].terms))
            case RiskTerm():
                return self.inputs_behind[term.outcome]
            case _:
                return frozenset([term.input])

    def outcome(self, name: str | None = None) -> Outcome:
        """The outcome of this name, or the default one."""
        if name is None:
            return self.reported[0]
        for outcome in self.outcomes:
            if outcome.name.casefold() == name.casefold():
                return outcome
        names = listed(outcome.name for outcome in self.reported)
        raise ModelError(
            "model.no_outcome",
            '{name} has no outcome "{outcome}". Its outcomes are: {names}.',
            name=self.name,
            outcome=name,
            names=names,
        )
