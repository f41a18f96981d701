"""A table's columns as predictors. Each becomes an input that reads the same cells the same way when scoring."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.development.data import MISSING, Category, Number, Predictor, changed
from periop.development.hierarchies import NAMED, Hierarchy
from periop.errors import InputError, TableError
from periop.tables.inputs import InputReader
from periop.tables.loaded import LoadedTable, entry_for, plain_number
from periop.tables.sources import find_source
from periop.tables.table import open_table
from periop.vocabulary.answers import Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, Level, NumberInput
from periop.vocabulary.responses import Responses
from periop.vocabulary.shared import shared_input_called
from periop.vocabulary.spelling import is_missing, level_key, name_key

CodeSystem = str | os.PathLike[str] | Mapping[str, str]
"""``prefix``, ``icd9``, or each code's group: a dictionary, or a table with the columns ``code`` and ``group``."""

MOST_LEVELS = 50_000
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4}|\d\d?[-/]\w{1,3}[-/]\d\d)([T ]|$)"
_FEW_VALUES = 20  # so few that "0, 1, 2, 3+" is better read as levels than as numbers with a range among them


def read_predictor(
    data: LoadedTable, name: str, *, categorical: bool = False, codes: CodeSystem | None = None
) -> tuple[Predictor, BoolArray]:
    """The column for every row, and the rows that hold only a range, such as ">89", and so cannot be fitted.

    It is a category if it is said to be, is a clinical scale such as ASA, holds yes and no, or is mostly words.
    """
    no_ranges = np.zeros(len(data), dtype=np.bool_)
    if codes is not None:
        return _codes(data, name, codes), no_ranges
    if not categorical and holds_dates(data, name):
        raise TableError(
            f'"{name}" holds dates, which cannot predict for later patients. Use a number, such as the year, '
            "or give the column to --date, --stratify or --tune-by."
        )
    shared = shared_input_called(name)
    yes_no = CategoryInput(
        name=name, label=name, levels=(Level(name="no"), Level(name="yes")), spelling="yes_no"
    )
    for question in (shared, yes_no):
        if isinstance(question, CategoryInput) and (category := _on_scale(data, name, question)):
            return category, no_ranges
    if not categorical and (found := _numbers(data, name)):
        return found
    return _levels(data, name), no_ranges


def restricted(predictor: Predictor, rows: BoolArray) -> Predictor:
    """The predictor among these rows. A level that none of them has is one that the model will not know."""
    if isinstance(predictor, Number):
        return replace(predictor, values=predictor.values[rows])
    question, codes = predictor.question, predictor.values[rows]
    kept = np.bincount(codes, minlength=len(question.levels)) > 0
    if question.spelling == "yes_no" and {"no", "yes"} & {*np.array(question.level_names)[kept]}:
        kept |= np.isin(question.level_names, ["no", "yes"])
    levels = tuple(level for level, keep in zip(question.levels, kept, strict=True) if keep)
    names = {level.name for level in levels}
    spans = {text: span for text, span in question.spans.items() if names.issuperset(span)}
    spelling = "plain" if names == {MISSING} else question.spelling
    narrowed = changed(question, levels=levels, spans=spans, spelling=spelling)
    return replace(predictor, question=narrowed, values=(np.cumsum(kept) - 1)[codes])


def matched(names: Collection[str], predictors: Sequence[str], option: str) -> dict[str, str]:
    """The predictor that each of an option's ``names`` stands for, whatever its case and punctuation."""
    by_key = {name_key(name): name for name in predictors}
    for name in names:
        if name_key(name) not in by_key:
            raise InputError(f'{option} names "{name}", which is not one of the predictors.')
    return {name: by_key[name_key(name)] for name in names}


def periods(data: LoadedTable, name: str) -> IntArray:
    """Each row's group in a column, numbered from 0. Dates count by their year, and missing is a group."""
    if holds_dates(data, name):
        return np.unique(data.dates(name).astype("datetime64[Y]").astype(np.intp), return_inverse=True)[1]
    return data.categories(name).codes + 1


def holds_dates(data: LoadedTable, name: str) -> bool:
    cells = data.cells(name)
    if cells.dtype.is_temporal() or cells.dtype.is_numeric():
        return cells.dtype.is_temporal()
    written = cells.drop_nulls().head(1000).cast(str).str.strip_chars()
    with_digits = written.filter(written.str.contains(r"\d"))
    return bool(2 * with_digits.str.contains(_DATE).sum() > len(with_digits))


def _with_missing(question: CategoryInput, codes: IntArray, hierarchy: Hierarchy | None = None) -> Category:
    """A negative code is a missing answer, which becomes a level."""
    levels = (*question.levels, Level(name=MISSING))
    return Category(
        changed(question, levels=levels), np.where(codes < 0, len(question.levels), codes), hierarchy
    )


def _on_scale(data: LoadedTable, name: str, scale: CategoryInput) -> Category | None:
    """The column as levels of a known scale, if each answer is exactly one of them."""
    cells = data.cells(name)
    if cells.head(5000).n_unique() > 100:
        return None
    answers = data.levels(name, scale)
    if answers is None or (answers.inexact & ~answers.missing).any():
        return None
    same = name_key(name) == name_key(scale.name)
    question = changed(scale, name=name, synonyms=scale.synonyms if same else ())
    return _with_missing(question, np.where(answers.missing, -1, answers.codes))


def _numbers(data: LoadedTable, name: str) -> tuple[Number, BoolArray] | None:
    question, unit = plain_number(name), entry_for(data.table, name).unit
    shared = shared_input_called(name)
    if isinstance(shared, NumberInput) and name_key(name) == name_key(shared.name):
        question = question.model_copy(update={"label": shared.label, "synonyms": shared.synonyms})
    if unit and not question.unit:
        question = question.model_copy(update={"unit": unit})
    responses = _as_when_scoring(data, question)
    answers = responses.answers
    assert isinstance(answers, Numbers)
    odd = answers.inexact & ~answers.missing
    if odd.any():
        if odd.sum() > (~answers.missing).sum() / 2 or len(data.texts(name)[0]) <= _FEW_VALUES:
            return None
        if responses.problems.present.any():
            position = int(np.argmax(responses.problems.present))
            raise TableError(
                f"{data.place(name, position)}: {responses.problems[position].removesuffix('?')}, though most of "
                f'the column is. If it stands for "unknown", list it as   missing = ["..."]   under [{name}] in a '
                f'mapping file. If the column holds labels, add --categorical "{name}".'
            )
    return Number(question, np.where(answers.inexact, np.nan, answers.low)), odd


def _as_when_scoring(data: LoadedTable, question: NumberInput) -> Responses:
    """With the unit that the mapping or the header declares, which `LoadedTable.responses` leaves aside."""
    source = find_source(data.table, question)
    if source is None or not set(source.entry.columns) <= set(data.frame.columns):
        return data.responses(question.name, question)
    return InputReader(data.table, source).read(data.frame)


def _texts(data: LoadedTable, name: str) -> tuple[list[str], IntArray]:
    texts, codes = data.texts(name)
    if len(texts) > MOST_LEVELS:
        raise TableError(
            f'"{name}" has {len(texts) - 1:,} different values, and a category may have {MOST_LEVELS:,}. '
            "An identifier or a date cannot be a predictor."
        )
    return texts, codes


def _levels(data: LoadedTable, name: str) -> Category:
    texts, positions = _texts(data, name)
    found = data.categories(name)
    level_of_text = np.full(len(texts), -1)
    level_of_text[positions] = found.codes
    spellings: list[dict[str, str]] = [{level_key(label): label} for label in found.labels]
    for text, level in sorted(zip(texts, level_of_text.tolist(), strict=True)):
        if level >= 0:
            spellings[level].setdefault(level_key(text), text.strip())
    levels = [Level(name=first, synonyms=tuple(others)) for first, *others in map(dict.values, spellings)]
    return _with_missing(CategoryInput(name=name, label=name, levels=tuple(levels)), found.codes)


def _codes(data: LoadedTable, name: str, system: CodeSystem) -> Category:
    named = NAMED.get(system) if isinstance(system, str) else None
    hierarchy = replace(named) if named else Hierarchy(by_prefix=False, parents=_code_groups(system))
    cells = data.cells(name)
    if hierarchy.by_prefix and cells.dtype.is_numeric():
        raise TableError(
            f'"{name}" is stored as numbers, so its codes have lost any leading zeros. Store it as text.'
        )
    question = CategoryInput(
        name=name,
        label=name,
        levels=(Level(name=MISSING),),
        spelling="code" if hierarchy.by_prefix else "plain",
    )
    texts, positions = _texts(data, name)
    keys = ["" if is_missing(text) else question.key(text).upper() for text in texts]
    place = {code: position for position, code in enumerate(sorted(set(keys) - {""}))}
    levels = (*(Level(name=code) for code in place), Level(name=MISSING))
    codes = np.array([place.get(key, len(place)) for key in keys])[positions]
    return Category(changed(question, levels=levels), codes, hierarchy)


def _code_groups(system: CodeSystem) -> dict[str, str]:
    if isinstance(system, Mapping):
        pairs = [(str(code), str(group)) for code, group in system.items()]
    elif not os.path.isfile(system):  # noqa: PTH113 (pathlib raises on a name too long to be a file)
        raise InputError(
            f'Codes nest by "prefix", "icd9" or a table of groups, and "{system}" is none of these.'
        )
    else:
        with open_table(system, ["code", "group"], {}) as table:
            loaded = LoadedTable(table, ["code", "group"])
        codes, groups = (
            np.array(texts)[rows].tolist() for texts, rows in map(loaded.texts, ("code", "group"))
        )
        pairs = list(zip(codes, groups, strict=True))
    parents: dict[str, str] = {}
    for code, group in pairs:
        if is_missing(code) or is_missing(group):
            continue
        if (
            parents.setdefault(level_key(code).upper(), f"group {level_key(group)}")
            != f"group {level_key(group)}"
        ):
            raise TableError(f'The code "{code}" is in two groups.')
    return parents


def from_answers(question: CategoryInput | NumberInput, responses: Responses) -> tuple[Predictor, BoolArray]:
    """An existing model's input as a predictor, and the rows without one exact answer to it."""
    answers = responses.answers
    if isinstance(answers, Choices):
        assert isinstance(question, CategoryInput)
        return Category(question, answers.codes.clip(0)), answers.inexact
    assert isinstance(question, NumberInput)
    return Number(question, answers.low), answers.inexact
