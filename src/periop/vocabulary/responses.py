"""Written answers turned into arrays, with what could not be understood kept beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.errors import InputError
from periop.messages import Message
from periop.vocabulary.answers import Answers, Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput
from periop.vocabulary.notes import Notes
from periop.vocabulary.numbers import DecimalMark
from periop.vocabulary.parsing import convert, is_acceptable, parse_levels, parse_number
from periop.vocabulary.spelling import state_of
from periop.vocabulary.states import State

_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Responses:
    """What was said for one input. A row with a problem allows every answer, and is never scored.

    An unreadable cell allows every answer too. It is not ``missing``, so it takes no model's fill.
    """

    answers: Answers
    problems: Notes
    remarks: Notes

    def take(self, rows: IntArray) -> "Responses":
        return Responses(self.answers.take(rows), self.problems.take(rows), self.remarks.take(rows))

    def with_words_as_unreadable(self) -> "Responses":
        """A word in place of a number, such as "haemolysed", then allows every answer and is no problem."""
        if not self.problems:
            return self
        codes = [text.code if isinstance(text, Message) else "" for text in self.problems.texts]
        words = (np.array(codes) == "value.not_a_number")[self.problems.codes]
        return Responses(
            self.answers, self.problems.only(~words), self.problems.only(words).otherwise(self.remarks)
        )


def quoted(text: str) -> str:
    """A user's value as it appears in a message."""
    text = " ".join(text.split())
    return f'"{text[:_LONGEST_QUOTE]}{"..." if len(text) > _LONGEST_QUOTE else ""}"'


def read_texts(question: Input, texts: Sequence[str]) -> Responses:
    """Parse one text per row. An empty text is a missing answer."""
    if isinstance(question, CategoryInput):
        return read_choices(question, texts)
    return read_numbers(question, np.full(len(texts), np.nan), dict(enumerate(texts)))


def read_choices(question: CategoryInput, texts: Sequence[str]) -> Responses:
    """Parse one text per row as a level."""
    anything = tuple(range(len(question.levels)))
    possible = [anything] * len(texts)
    missing = np.zeros(len(texts), dtype=bool)
    problems, remarks = [""] * len(texts), [""] * len(texts)
    for row, text in enumerate(texts):
        try:
            levels = parse_levels(question, text)
        except InputError as error:
            if question.unseen is None:
                problems[row] = f"{question.name} {quoted(text)} {error}"
            else:
                possible[row] = (question.level_names.index(question.unseen),)
                remarks[row] = (
                    f"{question.name} {quoted(text)} is new to the model: taken as {question.unseen}"
                )
        else:
            possible[row], missing[row] = levels or anything, levels is None
            if levels == anything and state_of(text) is State.UNREADABLE:
                remarks[row] = _lost(question)
    return Responses(Choices.of(possible, missing), Notes.of(problems), Notes.of(remarks))


def read_numbers(
    question: NumberInput,
    values: FloatArray,
    texts: dict[int, str],
    *,
    factor: float = 1.0,
    decimal: DecimalMark | None = None,
) -> Responses:
    """Take plain numbers from ``values``, and parse ``texts`` for the rows where it holds NaN.

    A row with neither is missing.
    """
    converted = convert(values, factor)
    accepted = is_acceptable(question, converted)
    if not texts and accepted.all():
        exact = Numbers(converted, converted, np.zeros(len(values), dtype=bool))
        return Responses(exact, Notes.none(len(values)), Notes.none(len(values)))
    low, high = np.where(accepted, converted, question.min), np.where(accepted, converted, question.max)
    missing = np.isnan(values)
    refused = np.flatnonzero(~accepted & ~missing).tolist()
    rows_by_text: dict[tuple[str, DecimalMark | None], list[int]] = {}
    for row, text in ({row: f"{values[row]:.15g}" for row in refused} | texts).items():
        rows_by_text.setdefault((text, decimal if row in texts else "."), []).append(row)
    codes, problems = np.zeros(len(values), dtype=np.intp), [""]
    remarks = Notes.none(len(values))
    lost: list[int] = []
    for (text, mark), rows in rows_by_text.items():
        try:
            ends = parse_number(question, text, factor=factor, decimal=mark)
        except InputError as error:
            codes[rows], missing[rows] = len(problems), False
            problems.append(
                Message(
                    error.code,
                    "{input} {value} {fault}",
                    input=question.name,
                    value=quoted(text),
                    fault=error.message,
                )
            )
        else:
            missing[rows] = ends is None
            low[rows], high[rows] = ends or (question.min, question.max)
            lost += rows if state_of(text) is State.UNREADABLE else []
    if lost:
        remarks = Notes.where(np.isin(np.arange(len(values)), lost), _lost(question))
    return Responses(Numbers(low, high, missing), Notes(codes, tuple(problems)).packed(), remarks)


def refused_number(question: NumberInput, fault: str) -> Responses:
    """One row that has a problem."""
    anything = Numbers(np.array([question.min], float), np.array([question.max], float), np.zeros(1, bool))
    return Responses(anything, Notes.of([f"{question.name} {fault}"]), Notes.none(1))


def joined(parts: Sequence[Responses]) -> Responses:
    """The rows of each part in turn."""
    kind: Any = type(parts[0].answers)
    return Responses(
        kind.joined([part.answers for part in parts]),
        Notes.joined([part.problems for part in parts]),
        Notes.joined([part.remarks for part in parts]),
    )


def _lost(question: Input) -> str:
    return f"{question.name} could not be read"
