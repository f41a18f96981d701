"""A table's own list of the empty cells that are unknown, where any other empty cell was not measured."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray
from periop.vocabulary.responses import Responses

UNKNOWN_PREDICTORS = "unknown_predictors"
"""The column. Its cells name columns, with a last * for a family: ``sex lab_albumin_* drug_*``."""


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


def with_unknowns(given: Responses, listed: BoolArray) -> Responses:
    """The listed rows that have no answer give a range, and never take a model's term for a missing value."""
    return replace(given, answers=replace(given.answers, missing=given.answers.missing & ~listed))
