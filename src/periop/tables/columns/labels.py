"""The groups in a column of categories: what each is called, and their order."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable

import numpy as np

from periop.arrays import IntArray
from periop.vocabulary.answers import Choices
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.responses import read_choices
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called
from periop.vocabulary.spelling import INVISIBLE, value_key

_Label = tuple[tuple[tuple[float, str], ...], str]


def group_labels(
    name: str, texts: list[str], counts: IntArray, is_absent: Callable[[str], bool]
) -> list[_Label | None]:
    """Each text's sort key and group label, or None if it is missing."""
    shared = shared_input_called(name)
    levels = read_choices(shared, texts).answers if isinstance(shared, CategoryInput) else None
    spellings: dict[str, Counter[str]] = {}
    for text, count in zip(texts, counts.tolist(), strict=True):
        spellings.setdefault(value_key(text), Counter())[
            re.sub(
                r"^(-?\d+)\.0+$",
                r"\1",
                " ".join(unicodedata.normalize("NFC", text).translate(INVISIBLE).split()),
            )
        ] += count
    labels: list[_Label | None] = []
    for index, text in enumerate(texts):
        if isinstance(levels, Choices) and isinstance(shared, CategoryInput) and levels.codes[index] >= 0:
            labels.append(
                (((-np.inf, ""), (levels.codes[index], "")), shared.level_names[levels.codes[index]])
            )
        elif is_absent(text):
            labels.append(None)
        else:
            # The commonest spelling; ties go alphabetically, so that the order of rows has no say.
            label = min(spellings[value_key(text)].items(), key=lambda item: (-item[1], item[0]))[0]
            labels.append((_natural_order(label), label))
    return labels


def in_own_order(name: str, labels: tuple[str, ...], own: list[str]) -> tuple[str, ...]:
    """A clinical scale keeps its own order. Labels that the file's order lacks come last."""
    scale = shared_input_called(name)
    if isinstance(scale, CategoryInput) and scale.name in ORDERED_INPUTS and {*labels} & {*scale.level_names}:
        return labels
    rank = {value_key(level): position for position, level in reversed(list(enumerate(own)))}
    return tuple(sorted(labels, key=lambda label: rank.get(value_key(label), len(own))))


def _natural_order(label: str) -> tuple[tuple[float, str], ...]:
    """A sort key by which "ward 9" comes before "ward 10"."""
    parts = re.findall(r"(^-?\d+(?:\.\d+)?|\d+(?:\.\d+)?)|(\D+)", label.casefold())
    return tuple((float(number), "") if number else (np.inf, word) for number, word in parts)
