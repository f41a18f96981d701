"""The unit of a column of numbers: from a column of units beside it, from the mapping, or from its header."""

import re
from functools import lru_cache

import polars as pl

from periop.errors import InputError, TableError, listed
from periop.messages import Setting
from periop.tables.columns.cells import Recoder
from periop.tables.columns.distinct import distinct
from periop.tables.columns.mapping import Entry
from periop.tables.table import SourceTable
from periop.vocabulary.inputs import Input, Measurement, NumberInput, number_in
from periop.vocabulary.spelling import is_missing, name_key, name_stem, plain

_UNIT_HINTS = {"bun": ("nitrogen",), "month": ("mth", "mo", "mos"), "week": ("wk", "wks")}
_UNIT_WORD = "(?:units?(?:ofmeasure(?:ment)?)?|uom)"
_UNIT_HEADING = re.compile(rf"(?P<before>.*?){_UNIT_WORD}(?:of|for)?(?P<after>.*)")
_VAGUE_HEADING = re.compile("(?P<rest>.+?)(?:type|in|measure|scale|qualifier|period)")
_ANY_UNIT = re.compile(
    r"\S*/ ?(?:[a-zμ]?l|min|h|kg|m2|mol|mm3)|[kmμu]?g|lbs?|[cm]?m|in|ml|l|%|mmhg|kpa|°?[cf]"
    r"|(?:year|yr|month|week|day|hour|hr|minute|min)s?"
)


def unit_column_for(table: SourceTable, column: str, entry: Entry, question: Input | None) -> str | None:
    """The column that gives each row's unit: the mapping's, or one named like ``hb_unit``, or a next one of units."""
    if entry.unit_column is not None:
        return table.require(entry.unit_column) if entry.unit_column else None
    names = {name_key(column), name_stem(column)}
    names |= set(map(name_key, (question.name, *question.synonyms))) if question else set()
    for position, other in _perhaps_of_units(tuple(table.columns)):
        if other != column and _gives_units_by_another_name(table, other, names, question):
            return other
        if other == column or not (heading := _UNIT_HEADING.fullmatch(name_key(other))):
            continue
        rest = heading["before"] + heading["after"]
        is_named = rest in names
        is_next = (not rest or rest.isdigit()) and position > 0 and table.columns[position - 1] == column
        if not (is_named or is_next):
            continue
        # The name alone is not enough: a "unit" may be a hospital, and "blood units" a count.
        words = [text for text in units_in(table, other) if re.search(r"[^\d.,\s]", text)]
        if any(_is_unit(question, text) for text in words) or (
            words and is_named and isinstance(question, NumberInput) and question.unit
        ):
            return other
    return None


@lru_cache(maxsize=8)
def _perhaps_of_units(columns: tuple[str, ...]) -> list[tuple[int, str]]:
    """The few headings worth a look, with their positions. Each column of a wide table asks for them."""
    return [
        (position, column)
        for position, column in enumerate(columns)
        if _UNIT_HEADING.fullmatch(key := name_key(column)) or _VAGUE_HEADING.fullmatch(key)
    ]


def _gives_units_by_another_name(
    table: SourceTable, column: str, names: set[str], question: Input | None
) -> bool:
    """As "Age type" does if it says "Months", but not if it says "Adult"."""
    heading = _VAGUE_HEADING.fullmatch(name_key(column))
    if not (heading and heading["rest"] in names and isinstance(question, NumberInput)):
        return False
    return any(factor_of(question, text) is not None for text in units_in(table, column))


def units_in(table: SourceTable, column: str) -> list[str]:
    """The different values in a column of units."""
    recode = Recoder(table.mapping.get(column) or Entry())
    parts = (batch[column] for batch in table.batches([column]))
    cells = distinct(
        pl.concat(part.unique() if part.dtype == pl.String else distinct(part)[0] for part in parts)
    )[0]
    return sorted({text for text in map(str.strip, map(recode, cells)) if not is_missing(text)})


def _is_unit(question: Input | None, text: str) -> bool:
    known = isinstance(question, NumberInput) and factor_of(question, text) is not None
    return known or _ANY_UNIT.fullmatch(plain(text)) is not None


def measured_unit(measurement: Measurement, column: str) -> str | None:
    """The unit of a category's column that is named for its measurement, or has one of its units in the header."""
    stem, factor = split_unit(measurement, column)
    if factor is None:
        return measurement.unit if measurement.is_called(stem) else None
    return next(unit for unit in (measurement.unit, *measurement.units) if measurement.factor(unit) == factor)


def factor_of(question: NumberInput, unit: str) -> float | None:
    try:
        return question.factor(unit)
    except InputError:
        return None


def split_unit(question: NumberInput, column: str) -> tuple[str, float | None]:
    """The key of a header without the unit at its end, and that unit's factor: "Hb (g/L)" gives hb and 0.1."""
    for start in (word.start() for word in re.finditer(r"[^\W_]+", column)):
        ending = re.sub(r"[][()]", " ", column[start:]).replace("_", "/")
        if (factor := factor_of(question, ending)) is not None:
            return name_key(column[:start]) or name_stem(column), factor
    return name_key(column), None


def declared_factor(table: SourceTable, question: Input, entry: Entry) -> float | None:
    """From the mapping's unit, else from one in the header. A header that hints at another unit is refused."""
    if entry.unit is not None:
        return _mapped_factor(question, entry.unit)
    if not isinstance(question, NumberInput) or entry.column is None or not question.units:
        return None
    factor = split_unit(question, entry.column)[1]
    if factor is None and not entry.unit_column and _hints_at_another_unit(question, entry.column):
        raise TableError(
            "columns.unit_in_name",
            '{table}, column "{column}": its name suggests a unit other than {assumed}.',
            'Under [{name}] in a mapping file ({mapping}), add unit = "..." with one of: {units}.',
            table=table.name,
            column=entry.column,
            assumed=question.unit,
            name=question.name,
            units=listed([question.unit, *question.units]),
            mapping=Setting("mapping"),
        )
    return factor


def _mapped_factor(question: Input, unit: str) -> float:
    question = number_in(question) or question
    if not isinstance(question, NumberInput):
        raise TableError(
            "mapping.unit_of_category",
            "The mapping gives a unit for {name}, which is not a number.",
            name=question.name,
        )
    if not question.unit and not question.units:
        raise TableError(
            "mapping.model_has_no_unit",
            'The mapping gives {name} in "{unit}", but the model does not say which unit it takes, so nothing can '
            "be converted.",
            "Leave the unit out, and give the numbers in the unit that it was fitted in.",
            name=question.name,
            unit=unit,
        )
    try:
        return question.factor(unit)
    except InputError as error:
        raise TableError(
            "mapping.unknown_unit", 'The mapping\'s "{unit}" {fault}.', unit=unit, fault=error.message
        ) from error


def _hints_at_another_unit(question: NumberInput, column: str) -> bool:
    if name_key(column) in map(name_key, (question.name, *question.synonyms)):
        return False
    units = {name_key(word).removesuffix("s") for unit in question.units for word in unit.split()}
    units -= {name_key(question.name)}
    words = {word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)}
    text = name_key(column.replace("%", "dl")).replace(name_key(question.unit), " ")
    signs = {sign for unit in units for sign in (unit, *_UNIT_HINTS.get(unit, ()))}
    # A short sign, such as the L for litres, counts only as a word of its own.
    hinted = any(sign in text if len(sign) > 2 else sign in words for sign in signs)
    return hinted or bool(re.search(r"[(\[].*/", column))
