"""A table's own list of the empty cells that are unknown, where any other empty cell was not measured."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.vocabulary.answers import Numbers
from periop.vocabulary.responses import Responses

UNKNOWN_PREDICTORS = "unknown_predictors"
"""The column. Its cells name columns, with a last * for a family: ``sex lab_albumin_* drug_*``.

A whole number may have bounds too: ``charlson_index=6-9``.
"""


def is_listed(text: str | None, name: str) -> bool:
    """Whether an empty cell in the column ``name`` is unknown. A cell with a value is known, listed or not."""
    return any(
        each == name or (each[-1] == "*" and name.startswith(each[:-1])) for each in (text or "").split()
    )


def unknown_rows(texts: Iterable[str | None], name: str) -> BoolArray:
    """`is_listed`, for each row."""
    texts = list(texts)
    listing = {text for text in set(texts) if is_listed(text, name)}
    return np.fromiter((text in listing for text in texts), bool) if listing else np.zeros(len(texts), bool)


def with_unknowns(given: Responses, name: str, texts: Sequence[str | None], rows: IntArray) -> Responses:
    """The listed rows that have no answer give a range, and never take a model's term for a missing value.

    ``rows`` has each row's position in ``texts``.
    """
    answers = given.answers
    unknown = answers.missing & unknown_rows(texts, name)[rows]
    if not unknown.any():
        return given
    if isinstance(answers, Numbers):
        bounds = np.array([_bounds(text, name) for text in texts])[rows]
        least, most = np.clip(bounds.T, answers.low, answers.high)
        low, high = np.where(unknown, least, answers.low), np.where(unknown, most, answers.high)
        answers = replace(answers, low=low, high=high)
    return replace(given, answers=replace(answers, missing=answers.missing & ~unknown))


def _bounds(text: str | None, name: str) -> tuple[float, float]:
    found = (
        re.search(rf"(?<!\S){re.escape(name)}=(\d+)-(\d+)(?!\S)", text)
        if text and f"{name}=" in text
        else None
    )
    return (
        (float(found[1]), float(found[2])) if found and int(found[1]) <= int(found[2]) else (-np.inf, np.inf)
    )
