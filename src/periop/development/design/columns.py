"""A table's columns as predictors. Each becomes an input that reads the same cells the same way when scoring."""

from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.cohort.imputation.columns import MOST_IMPUTED_LEVELS
from periop.development.design.dataset import MISSING, Category, Number, Predictor, changed
from periop.development.design.hierarchies import CodeSystem, hierarchy_of
from periop.development.design.questions import described, number_question, other_names
from periop.errors import TableError
from periop.messages import Message, Setting
from periop.tables.columns.cells import Recoder
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable
from periop.tables.columns.sources import find_source, missing_columns_error
from periop.vocabulary.answers import Choices
from periop.vocabulary.inputs import CategoryInput, Input, Level, NumberInput
from periop.vocabulary.responses import Responses
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called
from periop.vocabulary.spelling import is_missing, level_key

MOST_LEVELS = 50_000
_SPELLINGS = {"yes": ("y", "true", "t", "1"), "no": ("n", "false", "f", "0")}
_FEWEST_RANGES = 20
_RARE = 0.005


def read_predictor(
    data: LoadedTable,
    name: str,
    *,
    categorical: bool = False,
    codes: CodeSystem | None = None,
    spans: bool = False,
) -> tuple[Predictor, BoolArray]:
    """The column for every row, and the rows that cannot be fitted: those with a range, such as ">89", or unreadable.

    It is a category if it is said to be, is a clinical scale such as ASA, holds yes and no, or is mostly words.
    With ``spans``, an answer such as "II-III" is missing from its scale, to be imputed, and is not a level of its own.
    """
    predictor, unfit = _read(data, name, categorical=categorical, codes=codes, spans=spans)
    return replace(predictor, question=described(data, predictor.question)), unfit  # type: ignore[arg-type]


def _read(
    data: LoadedTable, name: str, *, categorical: bool, codes: CodeSystem | None, spans: bool
) -> tuple[Predictor, BoolArray]:
    if codes is not None:
        return _codes(data, name, codes), data.states(name).unreadable
    kind = "category" if categorical else data.kind(name)
    if kind == "date":
        raise TableError(
            "predictors.dates",
            '"{name}" holds dates, which cannot predict for later patients.',
            "Use a number, such as the year.",
            "Dates are for {options}.",
            name=name,
            options=[Setting("date"), Setting("stratify"), Setting("tune_by")],
        )
    shared = shared_input_called(name)
    yes_no = CategoryInput(
        name=name, label=name, levels=(Level(name="no"), Level(name="yes")), spelling="yes_no"
    )
    scales = [scale for scale in (shared, yes_no) if isinstance(scale, CategoryInput)]
    for scale in scales:
        if category := _on_scale(data, name, scale, spans=spans):
            return category, data.states(name).unreadable
    if kind == "number":
        if isinstance(shared, CategoryInput):
            _refuse_strays(data, name, shared, most=len(data))
        return _numbers(data, name)
    for scale in scales:
        if not categorical and (scale.spelling == "yes_no" or scale.name in ORDERED_INPUTS):
            _refuse_strays(data, name, scale, most=max(1, int(_RARE * len(data))))
    return _levels(data, name), data.states(name).unreadable


def check_read_alike(data: LoadedTable, question: Input) -> None:
    """Refuse a mapping by which scoring would read other answers than the fit did."""
    name, source = question.name, find_source(data.table, question)
    fitted = data.entry(name)
    if source is None:
        raise missing_columns_error(data.table, [question], "a saved model")
    if source.entry == fitted:
        return
    scored = source.entry
    alike = (scored.columns, scored.constant) == (fitted.columns, fitted.constant)
    if alike and (scored.values, {*scored.missing}) != (fitted.values, {*fitted.missing}):
        cells = distinct(data.cells(name))[0]
        pairs = zip(map(Recoder(fitted), cells), map(Recoder(scored), cells), strict=True)
        alike = all(a == b or (is_missing(a) and is_missing(b)) for a, b in pairs)
    if not alike:
        raise TableError(
            "predictors.mapped_twice",
            'The mapping describes "{name}" under another name, so a saved model would not read it as it was fitted.',
            "Give the predictor the name of that section, or copy the section to [{name}].",
            name=name,
        )


def is_imputable(predictor: Predictor) -> bool:
    """Codes, a category of very many levels, and one in which only "yes" is ever written keep a level for missing."""
    return isinstance(predictor, Number) or (
        not predictor.hierarchy and 2 <= predictor.size <= MOST_IMPUTED_LEVELS
    )


def restricted(predictor: Predictor, rows: BoolArray) -> Predictor:
    """The predictor among these rows. A level that none of them has is one that the model will not know."""
    if isinstance(predictor, Number):
        return replace(predictor, values=predictor.values[rows])
    question, codes = predictor.question, predictor.values[rows]
    kept = np.bincount(codes, minlength=len(question.levels)) > 0
    seen = {*np.array(question.level_names)[kept]}
    levels = tuple(level for level, keep in zip(question.levels, kept, strict=True) if keep)
    # Where only one of yes and no is ever written, the other must not take its value.
    one_sided = question.spelling == "yes_no" and not seen >= {"no", "yes"}
    if one_sided:
        levels = tuple(
            level.model_copy(update={"synonyms": (*level.synonyms, *_SPELLINGS.get(level.name, ()))})
            for level in levels
        )
    names = {level.name for level in levels}
    spans = {text: span for text, span in question.spans.items() if names.issuperset(span)}
    spelling = "plain" if one_sided or names == {MISSING} else question.spelling
    narrowed = changed(question, levels=levels, spans=spans, spelling=spelling)
    return replace(predictor, question=narrowed, values=(np.cumsum(kept) - 1)[codes])


def periods(data: LoadedTable, name: str) -> IntArray:
    """Each row's group in a column, numbered from 0. Dates count by their year, and missing is a group."""
    if data.kind(name) == "date":
        return np.unique(data.dates(name).astype("datetime64[Y]").astype(np.intp), return_inverse=True)[1]
    return data.categories(name).codes + 1


def _with_missing(question: CategoryInput, codes: IntArray) -> Category:
    """A negative code is a missing answer, which becomes a level."""
    levels = (*question.levels, Level(name=MISSING))
    return Category(changed(question, levels=levels), np.where(codes < 0, len(question.levels), codes))


def _on_scale(data: LoadedTable, name: str, scale: CategoryInput, *, spans: bool) -> Category | None:
    """The column as levels of a known scale, if each answer is exactly one of them."""
    cells = data.cells(name)
    if cells.head(5000).n_unique() > 100:
        return None
    answers = data.levels(name, scale)
    if answers is None:
        return None
    ambiguous = answers.inexact & ~answers.missing
    if spans:  # one that holds no level which is ever written alone cannot be divided
        seen = set(np.unique(answers.codes).tolist())
        ambiguous &= np.isin(
            -1 - answers.codes, [i for i, span in enumerate(answers.spans) if seen.isdisjoint(span)]
        )
    if ambiguous.any() and (ambiguous & ~data.states(name).unreadable).any():
        return None
    question = changed(scale, name=name, synonyms=other_names(data, name))
    return _with_missing(question, np.where(answers.missing, -1, answers.codes))


def _refuse_strays(data: LoadedTable, name: str, scale: CategoryInput, *, most: int) -> None:
    """A few values that are not on a scale, such as an ASA of 9, must not turn it into something else."""
    if data.cells(name).head(5000).n_unique() > 100:
        return
    responses = data.responses(name, scale)
    strays = responses.problems.present.sum()
    if strays <= most and strays < (~responses.answers.inexact).sum():
        data.refuse(name, responses.problems, _as_labels(name))


def _as_labels(name: str) -> Message:
    option = Setting("categorical", [name])
    return Message("predictors.as_labels", "", "If the column holds labels, add {option}.", option=option)


def _numbers(data: LoadedTable, name: str) -> tuple[Number, BoolArray]:
    question = number_question(data, name)
    responses = data.responses(name, question)
    data.refuse(name, responses.problems, fix=_as_labels(name))
    answers = responses.answers.as_ranks()
    values = np.where(answers.inexact, np.nan, answers.low)
    ranges = answers.inexact & ~answers.missing
    bounds = ranges & ~data.states(name).unreadable if ranges.any() else ranges
    if bounds.sum() > max(_FEWEST_RANGES, (~answers.missing).sum() / 4):
        raise TableError(
            "predictors.mostly_ranges",
            '"{name}" is only a range, such as "{value}", in {rows:,} rows. Leaving them out would fit the model to '
            "other patients than yours.",
            'To give them a number, write   values = {{ "{value}" = "..." }}   under [{name}] in a mapping file '
            "({mapping}).",
            name=name,
            value=data.cells(name).filter(bounds).mode().sort()[0],
            rows=int(bounds.sum()),
            mapping=Setting("mapping"),
        )
    return Number(question, values), ranges


def _texts(data: LoadedTable, name: str) -> tuple[list[str], IntArray]:
    texts, codes = data.texts(name)
    if len(texts) > MOST_LEVELS:
        raise TableError(
            "predictors.too_many_levels",
            '"{name}" has {count:,} different values, and a category may have {most:,}.',
            "An identifier or a date cannot be a predictor.",
            name=name,
            count=len(texts) - 1,
            most=MOST_LEVELS,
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
    question = CategoryInput(name=name, label=name, synonyms=other_names(data, name), levels=tuple(levels))
    return _with_missing(question, found.codes)


def _codes(data: LoadedTable, name: str, system: CodeSystem) -> Category:
    hierarchy, cells = hierarchy_of(system), data.cells(name)
    if hierarchy.by_prefix and cells.dtype.is_numeric():
        raise TableError(
            "predictors.codes_as_numbers",
            '"{name}" is stored as numbers, so its codes have lost any leading zeros.',
            "Store it as text.",
            name=name,
        )
    question = CategoryInput(
        name=name,
        label=name,
        synonyms=other_names(data, name),
        levels=(Level(name=MISSING),),
        spelling="code" if hierarchy.by_prefix else "plain",
    )
    texts, positions = _texts(data, name)
    keys = ["" if is_missing(text) else question.key(text).upper() for text in texts]
    place = {code: position for position, code in enumerate(sorted(set(keys) - {""}))}
    levels = (*(Level(name=code) for code in place), Level(name=MISSING))
    codes = np.array([place.get(key, len(place)) for key in keys])[positions]
    return Category(changed(question, levels=levels), codes, hierarchy)


def from_answers(question: CategoryInput | NumberInput, responses: Responses) -> tuple[Predictor, BoolArray]:
    """An existing model's input as a predictor, and the rows without one exact answer to it."""
    answers = responses.answers
    if isinstance(answers, Choices):
        assert isinstance(question, CategoryInput)
        return Category(question, answers.codes.clip(0)), answers.inexact
    assert isinstance(question, NumberInput)
    return Number(question, answers.low), answers.inexact
