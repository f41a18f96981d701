"""Subgroups of a column that has too many values to be labels: bands of a number, or periods of a date."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.tables.columns.dates import DateArray
from periop.vocabulary.answers import Numbers

Bands = tuple[IntArray, list[str]]
"""Each row's position among the names, or -1 if it is in no one band."""

_MOST_WHOLE_LEVELS = 20
_MOST_FRACTIONAL_LEVELS = 10
_NAMES_A_LABEL = re.compile(
    r"(?i:surgeon|consultant|operator|an(a?)esthe|clinician|doctor|hospital|cent(re|er)|site|trust|provider|team"
    r"|firm|ward|unit|theatre|region|group|cluster|code|procedure|category|(^|[\W_])(id|no|number))[\W_]*$"
    r"|[a-z]I[Dd]$|^(?i:year|month|week)$"
)


def is_continuous(name: str, numbers: Numbers) -> bool:
    """Whether numbers measure something, as age does, and do not name something, as a surgeon's number does."""
    values = np.unique(numbers.low[~numbers.missing & ~numbers.inexact])
    if _NAMES_A_LABEL.search(name):
        return False
    return len(values) > (_MOST_FRACTIONAL_LEVELS if (values % 1).any() else _MOST_WHOLE_LEVELS)


def quartile_cuts(values: FloatArray) -> list[float]:
    """The quartiles, rounded as far as their spread allows. A cut with nobody below it is left out."""
    if not len(values):
        return []
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], method="higher")
    spread = quartiles[2] - quartiles[0] or np.ptp(values) or 1
    cuts = np.unique(np.round(quartiles, 1 - int(np.floor(np.log10(spread)))))
    if cuts[0] <= (least := values.min()):  # most are alike, as with days in intensive care
        cuts = np.unique([*cuts[cuts > least], *np.sort(values[values > least])[:1]])
    return [float(cut) for cut in cuts]


def number_bands(numbers: Numbers, cuts: Sequence[float]) -> Bands:
    """A band includes its lower cut. A range such as ">89" is placed if it lies wholly in one band."""
    low, high = (np.searchsorted(cuts, ends, side="right") for ends in (numbers.low, numbers.high))
    edges = [f"{cut:.10g}" for cut in cuts]
    inner = [f"{start} to under {end}" for start, end in pairwise(edges)]
    names = [f"under {edges[0]}", *inner, f"{edges[-1]} or over"] if edges else ["any"]
    return np.where(numbers.missing | (low != high), -1, low), names


def date_bands(dates: DateArray, rows: BoolArray) -> Bands:
    """Calendar years, or quarters if these ``rows`` are all of one year."""
    known = ~np.isnat(dates)
    months = dates.astype("datetime64[M]").astype(np.int64)
    by_year = len(np.unique(months[known & rows] // 12)) != 1
    periods, positions = np.unique(months[known] // (12 if by_year else 3), return_inverse=True)
    codes = np.full(len(dates), -1)
    codes[known] = positions
    return codes, [f"{1970 + each}" if by_year else f"{1970 + each // 4} Q{each % 4 + 1}" for each in periods]
