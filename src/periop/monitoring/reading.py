"""What the jobs here share in reading a table: one predictor, the rows left out, and the names of units."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from periop.arrays import FloatArray
from periop.cohort.calendar import EXCEL_1970, Calendar
from periop.cohort.predictions import Prediction, Predictor, gather_predictors
from periop.errors import InputError, TableError, listed
from periop.models.catalogue import ModelSource, choose_all
from periop.tables.columns.loaded import Categories, LoadedTable, entry_for
from periop.validation.naming import predictor_label
from periop.vocabulary.numbers import DecimalMark
from periop.vocabulary.spelling import plain

Sources = ModelSource | Sequence[ModelSource] | None

_PUNCTUATION = re.compile(r"(?<!\d)[.,]|[.,](?!\d)|['’\u2018`]|(?<=[^\W\d]) ?- ?(?=[^\W\d])")
_LONG_WORD = re.compile(r"[^\W\d]{5,30}")
_LONGEST_NAME = 100


def one_predictor(model: Sources, risk: Sources, risk_percent: Sources) -> Predictor:
    found = gather_predictors(model=model, risk=risk, risk_percent=risk_percent)
    if len(found) != 1:
        raise InputError(
            "Name one source of risks: --model M, --risk COL (0 to 1) or --risk-percent COL. "
            "`periop models` lists the published models."
        )
    if found[0].kind == "model" and len(targets := choose_all(found[0].source)) > 1:
        outcomes = listed(target.outcome.name for target in targets)
        raise InputError(f"That model has several outcomes. Choose one with MODEL:OUTCOME, from: {outcomes}.")
    return found[0]


def event_word(given: str | None) -> str | None:
    """``--event-name`` as reports use it, with one word for death."""
    word = (given or "").strip()
    return "death" if word.lower() in ("death", "deaths", "died", "mortality") else word or None


def predictor_name(prediction: Prediction) -> str:
    return predictor_label(prediction) if prediction.target else f"the column “{prediction.name}”"


def read_counts(data: LoadedTable, name: str) -> FloatArray:
    """Numbers that must be whole, so that the mark in 6,579 can only separate thousands. 6,000 stays in doubt."""
    texts = data.cells(name).cast(pl.String).str.strip_chars()
    readings: tuple[tuple[str, DecimalMark], ...] = ((",", "."), (".", ","))
    for thousands, decimal in () if data.table.options.get("decimal") else readings:
        marked = texts.filter(texts.str.contains(r"\d[.,]\d"))
        grouped = marked.str.contains(rf"^[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+$")
        # Where the point is the usual decimal mark, 2.345 is more likely a rate given by mistake.
        plausible = thousands == "," or data.table.grid.separator == ";"
        if plausible and grouped.all() and not marked.str.ends_with("000").all():
            data = copy(data)
            data.table = replace(data.table, options={**data.table.options, "decimal": decimal})
    return data.numbers(name)


def require_unit(data: LoadedTable, name: str, unit: str) -> None:
    """Refuse a mapping that gives a column another unit, since a column of plain numbers is not converted."""
    given = entry_for(data.table, name).unit
    if given is not None and plain(given) not in (unit, unit.removesuffix("s")):
        raise TableError(
            f'The mapping gives "{name}" in {given}, but it must be in {unit}. Convert the column.'
        )


def read_deaths(data: LoadedTable, name: str, calendar: Calendar, operated: FloatArray) -> FloatArray:
    """Dates of death. A stand-in for "alive" would leave out every survivor, so it is refused."""
    death = calendar.read(data, name)
    if not calendar.dated and (death >= EXCEL_1970).any():
        raise TableError(f'"{name}" holds dates, but the operations have day numbers. Write both one way.')
    early = death < operated
    if early.sum() > max(2, (~np.isnan(death)).sum() / 4):
        position = int(np.argmax(early))
        raise TableError(
            f"{data.place(name, position)}: {data.cells(name)[position]} is before the operation, as "
            f"are {early.sum() - 1:,} more. The column must give the day of death, not the days until it. If a "
            f'value stands for "alive", list it as   missing = ["..."]   under [{name}] in a mapping file.'
        )
    return death


def read_units(data: LoadedTable, name: str) -> tuple[Categories, list[str]]:
    """Units, and warnings. Names that differ only in case, spacing or punctuation are one unit.

    Names that are a slip of the keyboard apart stay separate, and are pointed out.
    """
    found = data.categories(name)
    sizes = np.bincount(found.codes + 1, minlength=len(found.labels) + 1)[1:]
    spellings: dict[str, list[int]] = defaultdict(list)
    for code, label in enumerate(found.labels):
        spellings[_PUNCTUATION.sub("", plain(label)).replace("&", "and").replace(" ", "")].append(code)
    merged = np.full(len(found.labels) + 1, -1)
    for position, codes in enumerate(spellings.values()):
        merged[codes] = position
    labels = tuple(found.labels[max(codes, key=sizes.__getitem__)] for codes in spellings.values())
    warnings = []
    if joined := [
        _quoted([found.labels[c] for c in codes]) for codes in spellings.values() if len(codes) > 1
    ]:
        warnings.append(f"Taken as one unit: {listed(joined, 5)}.")
    if alike := list(dict.fromkeys(map(_quoted, _look_alikes(labels)))):
        warnings.append(
            f"Kept as separate units, though their names are nearly the same: {listed(alike, 5)}. To join them, "
            f'put   values = {{ "..." = "..." }}   under [{name}] in a mapping file.'
        )
    return Categories(merged[found.codes], labels), warnings


def _quoted(labels: Sequence[str]) -> str:
    return " and ".join(f'"{label}"' for label in labels)


def _look_alikes(labels: Sequence[str]) -> Iterator[list[str]]:
    """Groups that agree once leading zeros, or one letter of a long word, are dropped. "A" is not like "B"."""
    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for label in labels:
        text = re.sub(r"(?<![\d.])0+(?=\d)", "", plain(label))
        groups[text][label] = None
        for word in _LONG_WORD.finditer(text[:_LONGEST_NAME]):
            # A last letter often tells units apart, as in "WardA".
            for position in range(word.start(), word.end() - 1):
                groups[text[:position] + text[position + 1 :]][label] = None
    return (list(group) for group in groups.values() if len(group) > 1)
