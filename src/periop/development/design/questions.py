"""What a developed model asks for a column: its names, label, unit and plausible range."""

from typing import TypeVar

import numpy as np
import polars as pl

from periop.errors import TableError
from periop.tables.columns.loaded import LoadedTable, plain_number
from periop.tables.columns.mapping import Entry
from periop.tables.columns.sources import find_source
from periop.tables.columns.units import factor_of, split_unit, units_in
from periop.vocabulary.inputs import Input, NumberInput
from periop.vocabulary.medians import evident_unit
from periop.vocabulary.shared import shared_definitions, shared_input, shared_input_called
from periop.vocabulary.spelling import name_key

_Asked = TypeVar("_Asked", bound=Input)
_NEARLY_ALL = 0.95
_MOST_CODES, _MOST_NEGATIVE, _LARGEST_Z_SCORE = 4, 0.1, 10


def described(data: LoadedTable, question: _Asked) -> _Asked:
    """With the label and help that the mapping gives."""
    entry = data.entry(question.name)
    words = {"label": entry.label or question.label, "help": entry.help or question.help}
    return question.model_copy(update=words)  # type: ignore[return-value]


def other_names(data: LoadedTable, name: str) -> tuple[str, ...]:
    """The names under which scoring may look too: all of a shared input's, unless a column has just one of them."""
    shared = shared_input_called(name)
    if shared is None:
        return ()
    placed = data.table.find(name) or (data.table.mapping.get(name) or Entry()).column
    if placed and name_key(name) != name_key(shared.name):
        return ()
    return tuple(other for other in (shared.name, *shared.synonyms) if name_key(other) != name_key(name))


def number_question(data: LoadedTable, name: str) -> NumberInput:
    """A number. A known measurement is in the unit that is declared or evident, and converts from its others."""
    question, entry = data.in_percent_if_shown(name, plain_number(name)), data.entry(name)
    if question.completed and _is_standardised(data, name):
        return NumberInput(name=name, label=name)
    if shared := _measurement(name):
        label = shared.label if name_key(name) == name_key(shared.name) else name
        question = question.model_copy(
            update={"label": label, "help": shared.help, "synonyms": other_names(data, name)}
        )
        if shared.unit and not question.unit and (own := _unit(data, question, shared)):
            factors, size = {shared.unit: 1.0, **shared.units}, shared.factor(own)
            others = {unit: factor / size for unit, factor in factors.items() if unit != own}
            return question.model_copy(update={"unit": own, "units": others, "label": shared.label})
    return question.model_copy(update={"unit": question.unit or entry.unit or ""})


def _is_standardised(data: LoadedTable, name: str) -> bool:
    """A slip or a code for unknown makes a few ages negative. Leaving out many would bias a fit."""
    texts, codes = data.texts(name)
    ages = pl.Series(texts, dtype=pl.String).str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
    if (ages < 0).sum() <= _MOST_CODES or (ages < 0)[codes].mean() <= _MOST_NEGATIVE:
        return False
    if np.nanmax(abs(ages)) > _LARGEST_Z_SCORE:
        raise TableError(
            "develop.negative_ages",
            "{place}: many ages are below zero, as when years of birth are put in the wrong century.",
            "Correct them. If you centred the ages, give the column another name, such as centred_age.",
            place=data.place(name, int(np.argmax((ages < 0)[codes]))),
        )
    return True


def plausible_range(question: NumberInput) -> tuple[float, float] | None:
    """What a person can have, in the question's unit, if it is a known measurement and its unit is known."""
    shared = _measurement(question.name)
    if not (shared and shared.unit and question.unit and (factor := factor_of(shared, question.unit))):
        return None
    return float(f"{shared.min / factor:.4g}"), float(f"{shared.max / factor:.4g}")


def _measurement(name: str) -> NumberInput | None:
    """The shared number that has this name, perhaps followed by a unit, as in "Albumin (g/dL)"."""
    if shared := shared_input_called(name):
        return shared if isinstance(shared, NumberInput) else None
    for key, fields in shared_definitions().items():
        stems = tuple(map(name_key, (key, *fields.get("synonyms", ()))))
        if "unit" in fields and not fields.get("completed") and name_key(name).startswith(stems):
            known = shared_input(key)
            if isinstance(known, NumberInput) and split_unit(known, name)[0] in stems:
                return known
    return None


def _unit(data: LoadedTable, question: NumberInput, shared: NumberInput) -> str | None:
    """From a column of units, the mapping or the header, or failing those from the values."""
    written = data.entry(question.name).unit
    if written and not shared.units and factor_of(shared, written) is None:
        return None  # such as HbA1c in mmol/mol, which no factor converts
    known = question.model_copy(update={"unit": shared.unit, "units": shared.units})
    source = find_source(data.table, known)
    if source is None:
        return None
    factor = source.factor
    if source.entry.unit_column:
        found = {factor_of(known, unit) for unit in units_in(data.table, source.entry.unit_column)}
        if found == {None} and not shared.units:
            return None
        factors = [each for each in found if each]
        factor = factors[0] if len(factors) == 1 else factor
    if source.has_unit or split_unit(known, source.entry.column or "")[1]:
        return next(unit for unit in (shared.unit, *shared.units) if shared.factor(unit) == factor)
    return _evident(data, question, shared)


def _evident(data: LoadedTable, question: NumberInput, shared: NumberInput) -> str | None:
    """The only unit in which the values make sense. A column that was transformed has none."""
    responses = data.responses(question.name, question)
    answers = responses.answers.as_ranks()
    values = answers.low[~answers.inexact]
    if not len(values):
        return shared.unit if responses.problems else None  # each cell may carry its own
    if (unit := evident_unit(shared, float(np.median(values)))) is None:
        return None
    converted = values * shared.factor(unit)
    if ((converted >= shared.min) & (converted <= shared.max)).mean() < _NEARLY_ALL:
        return None
    sentence = '"{column}" is taken to be in {unit}.'
    data.table.assumed.add("assumed.unit", sentence, column=data.entry(question.name).column, unit=unit)
    return unit
