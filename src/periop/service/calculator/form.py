"""The calculator's questions: every input of every model, each asked once."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from periop.errors import InputError
from periop.models.catalogue import Target
from periop.models.model import Model, Restriction
from periop.reports.formats import in_a_sentence
from periop.scoring.procedures import FILLED_INPUTS
from periop.service.pages import unit_label
from periop.vocabulary.inputs import CategoryInput, Input, Level, NumberInput, number_in
from periop.vocabulary.parsing import parse_levels, parse_number
from periop.vocabulary.responses import quoted
from periop.vocabulary.shared import shared_input, shared_input_called

_MOST_BUTTONS = 8
_MOST_IN_A_MENU = 200


@dataclass
class Question:
    """One question on the page, with the names of the models that ask it."""

    key: str
    input: Input
    needed_by: list[str] = field(default_factory=list)
    optional_in: list[str] = field(default_factory=list)
    filled_by: list[str] = field(default_factory=list)
    """The models that have an answer of their own for "not known"."""
    is_namesake: bool = False
    """An earlier question has its name and another meaning."""
    usual: Restriction | None = None
    """The range that a local model was fitted to, which is the only guide to a number that has no unit."""
    serves: str = ""
    """The label of the input that it helps to work out."""

    @property
    def number(self) -> NumberInput | None:
        """What can be typed for it."""
        return number_in(self.input)

    @property
    def levels(self) -> list[Level]:
        assert isinstance(self.input, CategoryInput)
        return _answers_to(self.input) if self.filled_by else list(self.input.levels)

    @property
    def help(self) -> str:
        usual = self.usual
        has_unit = isinstance(self.input, NumberInput) and self.input.unit
        if has_unit or usual is None or usual.min is None or usual.below is None:
            return self.input.help
        return f"{self.input.help} The model was fitted to values between {usual.min:g} and {usual.below:g}.".strip()

    @property
    def keypad(self) -> str:
        """The keys that a phone shows. Its number pads have no minus sign."""
        assert self.number
        lowest = self.number.min if self.usual is None or self.usual.min is None else self.usual.min
        return "text" if lowest < 0 else "numeric" if self.number.whole else "decimal"

    @property
    def has_laboratory_unit(self) -> bool:
        """A laboratory's unit serves the next patient too. An age in months or a weight in pounds must not."""
        return self.number is not None and "/" in self.number.unit

    @property
    def is_estimate(self) -> bool:
        """Whether it is the team's own estimate, which must be made before any risk is seen."""
        return self.input.name == "judgement"

    @property
    def comes_from_operation(self) -> bool:
        if self.input.name not in FILLED_INPUTS or not isinstance(self.input, CategoryInput):
            return False
        shared = shared_input(self.input.name)
        return isinstance(shared, CategoryInput) and self.input.level_names == shared.level_names

    @property
    def control(self) -> str:
        if isinstance(self.input, NumberInput):
            return "number"
        levels = len(self.input.levels)
        if self.input.spelling == "code" or levels > _MOST_IN_A_MENU:
            return "text"
        return "buttons" if levels <= _MOST_BUTTONS else "menu"

    def fault_in(self, text: str) -> str | None:
        """Why this answer cannot be used."""
        try:
            if isinstance(self.input, NumberInput):
                parse_number(self.input, text)
                # A model saved long ago may have limits too wide to catch a slip of the unit switch.
                shared = shared_input_called(self.input.name)
                if isinstance(shared, NumberInput) and shared.units and _also_answers(shared, self.input):
                    parse_number(shared, text)
            elif self.input.unseen is None:
                parse_levels(self.input, text)
        except InputError as error:
            fault = f"{quoted(self.in_words(text))} {unit_label(str(error))}"
            return fault + ("" if str(error).endswith("?") else ".")
        return None

    def in_words(self, text: str) -> str:
        levels = self.input.levels if isinstance(self.input, CategoryInput) else ()
        named = (each.label or each.name for each in levels if each.name == text)
        return next(named, unit_label(text.replace(" x10", " 10").replace(" %", "%")))

    def band_of(self, text: str) -> str:
        """The level that a measurement falls in. Any other answer has none."""
        question = self.input
        if isinstance(question, NumberInput) or not question.measurement or text in question.level_names:
            return ""
        return " or ".join(
            self.in_words(question.level_names[at]) for at in parse_levels(question, text) or ()
        )


class Form:
    """``asked[model][input]`` is the question that supplies a model's input."""

    def __init__(self, targets: Iterable[Target]) -> None:
        self.asked: dict[str, dict[str, Question]] = {}
        self._by_name: dict[str, list[Question]] = {}
        self._questions: list[Question] = []
        # A published definition has the fullest help and the most levels, so a local model borrows it.
        models = {target.model.name: target.model for target in targets}
        for model in sorted(models.values(), key=lambda model: model.provenance is not None):
            self.asked[model.name] = {each.name: self._add(model, each) for each in model.inputs}

    @property
    def questions(self) -> list[Question]:
        return sorted(self._questions, key=lambda question: not question.is_estimate)

    @cached_property
    def edition(self) -> str:
        """Keys are positions, so answers mean nothing to a form with another edition."""
        meanings = "".join(question.input.model_dump_json() for question in self._questions)
        return hashlib.sha256(f"{list(self.asked)}{meanings}".encode()).hexdigest()[:16]

    def _add(self, model: Model, asked: Input) -> Question:
        namesakes = self._by_name.setdefault(asked.name, [])
        question = next((each for each in namesakes if _also_answers(each.input, asked)), None)
        if question is None:
            question = Question(f"q{len(self._questions)}", asked, is_namesake=bool(namesakes))
            if model.provenance:
                question.usual = next((rule for rule in model.cautions if rule.input == asked.name), None)
            namesakes.append(question)
            self._questions.append(question)
        # An input that the model only checks others against is not worth a question of its own.
        if asked.name not in model.supporting:
            (question.optional_in if asked.name in model.optional else question.needed_by).append(model.name)
        elif served := [each.input for each in model.derivations if asked.name in each.sources]:
            question.optional_in.append(model.name)
            question.serves = in_a_sentence(model.questions[served[0]].label)
        if asked.name in model.fills:
            question.filled_by.append(model.name)
        return question


def _answers_to(question: CategoryInput) -> list[Level]:
    """A fitted model may have a level for a missing answer, which the page offers as "Not known"."""
    return [level for level in question.levels if level.name != "missing"]


def _also_answers(shown: Input, other: Input) -> bool:
    """Whether an answer to the one means the same to the other, which has the same name."""
    if isinstance(shown, CategoryInput) and isinstance(other, CategoryInput):
        return {level.name for level in _answers_to(other)} <= set(shown.level_names) | {other.unseen}
    if isinstance(shown, NumberInput) and isinstance(other, NumberInput):
        return (shown.unit, shown.units) == (other.unit, other.units)
    return False
