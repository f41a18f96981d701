"""The variables that describe a cohort or divide it into subgroups, for every row of its table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.cohort.load import Cohort
from periop.errors import InputError
from periop.tables.columns.loaded import LoadedTable, plain_number
from periop.validation.candidates import Candidate
from periop.validation.disclosure import DisclosureControl
from periop.validation.result import MISSING
from periop.validation.subgroups.bands import Bands, date_bands
from periop.vocabulary.answers import Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, Input
from periop.vocabulary.responses import Responses
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called
from periop.vocabulary.spelling import name_key

_MOST_LEVELS = 40  # in the cohort table, which must never become a list of patients
MOST_NUMBERS_AS_LEVELS = 10
_MOST_NAMED = 3


@dataclass(frozen=True, eq=False)
class Levels:
    """Each row's position in ``names``. Neighbours are alike if the levels are ``ordered``."""

    codes: IntArray
    names: tuple[str, ...]
    ordered: bool = False

    @classmethod
    def of_bands(cls, bands: Bands) -> "Levels":
        codes, names = bands
        return cls(np.where(codes < 0, len(names), codes), (*names, MISSING), ordered=True)

    def of(self, rows: BoolArray) -> "Levels":
        return replace(self, codes=self.codes[rows])

    def combined(self, ledger: DisclosureControl, rows: BoolArray) -> "Levels":
        """These levels, combined until the ledger of ``rows`` lets them be shown."""
        if ledger.min_cell == 1:
            return self
        blocks = (ledger.merge if self.ordered else ledger.pool)(self.codes[rows], len(self.names))
        kept, position = np.unique(blocks, return_inverse=True)
        names = ([self.names[level] for level in np.flatnonzero(blocks == block)] for block in kept)
        return replace(self, codes=position[self.codes], names=tuple(map(either, names)))


@dataclass(frozen=True, eq=False)
class Variable:
    """The last level is always the missing one. A number has one other level, and its ``numbers``."""

    name: str
    label: str
    levels: Levels
    numbers: Numbers | None = None
    is_input: bool = False
    is_risk: bool = False


def either(names: Sequence[str]) -> str:
    """The name of several levels taken together."""
    if len(names) > _MOST_NAMED:
        return f"{names[0]} or one of {len(names) - 1} others"
    return " or ".join(names)


def variables_of(
    cohort: Cohort, candidates: Sequence[Candidate], by: Sequence[str], describe: Sequence[str]
) -> Iterator[Variable]:
    """The models' inputs, the columns asked for, the subgroups and the predictors, each once and one at a time."""
    seen = set()
    for variable in _variables(cohort, candidates, by, describe):
        shared = shared_input_called(variable.name)
        if (key := name_key(shared.name if shared else variable.name)) not in seen:
            seen.add(key)
            yield variable


def _variables(
    cohort: Cohort, candidates: Sequence[Candidate], by: Sequence[str], describe: Sequence[str]
) -> Iterator[Variable]:
    data = cohort.data
    for prediction in cohort.predictions:
        if target := prediction.target:
            behind = target.model.inputs_behind[target.outcome.name]
            for name in filter(behind.__contains__, prediction.responses):
                yield _input(target.model.questions[name], prediction.responses[name])
    yield from (_described(data, name) for name in describe)
    yield from (each for name in by if (each := _column(data, name)))
    for prediction, candidate in zip(cohort.predictions, candidates, strict=True):
        values = Numbers(prediction.values, prediction.values, np.isnan(prediction.values))
        if prediction.kind in ("marker", "judgement") and (
            column := _column(prediction.data or data, prediction.name)
        ):
            yield replace(column, is_input=True)
        else:
            label = f"Risk from {candidate.label}" if candidate.is_risk else candidate.label
            yield replace(_number(label, label, values), is_risk=candidate.is_risk)


def _described(data: LoadedTable, name: str) -> Variable:
    if (variable := _column(data, name)) is None:
        raise InputError(
            "validate.cannot_describe",
            '"{column}" cannot be described: it holds neither numbers, dates nor at most {most} categories.',
            column=name,
            most=_MOST_LEVELS,
            field="describe",
        )
    return variable


def _column(data: LoadedTable, name: str) -> Variable | None:
    """A column as a number, as periods or, if it has few values or is text, as levels."""
    count = data.cells(name).n_unique()
    kind = data.kind(name) if count > MOST_NUMBERS_AS_LEVELS else "category"
    if kind == "number":
        responses = data.responses(name, data.in_percent_if_shown(name, plain_number(name)))
        numbers = responses.answers.as_ranks()
        return _number(name, name, replace(numbers, missing=numbers.missing | responses.problems.present))
    if kind == "date":
        return Variable(
            name, name, Levels.of_bands(date_bands(data.dates(name), np.ones(len(data), dtype=bool)))
        )
    if count > 10 * _MOST_LEVELS or len((levels := category_levels(data, name)).names) > _MOST_LEVELS + 1:
        return None
    return Variable(name, name, levels)


def category_levels(data: LoadedTable, name: str) -> Levels:
    found, shared = data.categories(name), shared_input_called(name)
    is_scale = len(found.labels) <= _MOST_LEVELS and all(label[:1].isdigit() for label in found.labels)
    ordered = is_scale or bool(shared and shared.name in ORDERED_INPUTS)
    codes = np.where(found.codes < 0, len(found.labels), found.codes)
    return Levels(codes, (*found.labels, MISSING), ordered)


def _input(question: Input, responses: Responses) -> Variable:
    answers = responses.answers
    missing = answers.missing | responses.problems.present
    if isinstance(answers, Choices) and isinstance(question, CategoryInput):
        names = (*question.level_names, "ambiguous", MISSING)
        codes = np.where(missing, len(names) - 1, np.where(answers.inexact, len(names) - 2, answers.codes))
        is_long = len(names) > _MOST_LEVELS
        levels = _recorded(missing) if is_long else Levels(codes, names, question.name in ORDERED_INPUTS)
        return Variable(question.name, question.label, levels, is_input=True)
    unit = "" if isinstance(question, CategoryInput) or not question.unit else f" ({question.unit})"
    variable = _number(question.name, question.label + unit, replace(answers.as_ranks(), missing=missing))
    return replace(variable, is_input=True)


def _number(name: str, label: str, numbers: Numbers) -> Variable:
    return Variable(name, label, _recorded(numbers.missing), numbers)


def _recorded(missing: BoolArray) -> Levels:
    return Levels(missing.astype(np.intp), ("recorded", MISSING))
