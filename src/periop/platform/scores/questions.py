"""The questions of the live scores, each asked once, as the calculator asks them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from periop.models.catalogue import choose_all
from periop.platform.db.models import Version
from periop.platform.scores.sources import populations
from periop.service.calculator.form import Form, Question
from periop.vocabulary.shared import shared_input

Scores = Mapping[str, Version]
"""The live scores. Each goes by the name of the first model in its line, so a recalibrated SORT is under "sort"."""


@dataclass(frozen=True)
class Questionnaire:
    """``keys[score][input]`` is the key of the question that supplies an input.

    A key is the input's name, unless an earlier question has that name and another meaning.
    """

    questions: dict[str, Question]
    keys: dict[str, dict[str, str]]


def questionnaire_of(scores: Scores) -> Questionnaire:
    return _questionnaire(tuple(scores.items()))


@lru_cache(maxsize=16)
def _questionnaire(scores: tuple[tuple[str, Version], ...]) -> Questionnaire:
    form = Form([choose_all(version.model)[0] for _, version in scores])
    named = {
        each.key: each.input.name
        + (f" ({(each.needed_by + each.optional_in)[0]})" if each.is_namesake else "")
        for each in form.questions
    }
    questions = {named[each.key]: each for each in form.questions}
    keys = {}
    for score, version in scores:
        keys[score] = {name: named[each.key] for name, each in form.asked[version.model.name].items()}
        for name in populations().get(score, {}):
            keys[score].setdefault(name, name)
            questions.setdefault(name, Question(name, shared_input(name)))
    return Questionnaire(questions, keys)
