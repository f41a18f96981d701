"""Where in a table each input is to be found."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from periop.errors import InputError, TableError, listed
from periop.tables.columns.ages import BIRTH_COLUMNS, OPERATION_COLUMNS
from periop.tables.columns.mapping import Entry
from periop.tables.table import Table
from periop.vocabulary.inputs import Input, NumberInput
from periop.vocabulary.spelling import name_key, name_stem

_UNIT_HINTS = {"bun": ("nitrogen",), "month": ("mth", "mo", "mos"), "week": ("wk", "wks")}


@dataclass(frozen=True)
class Source:
    """An input with its mapping entry, in which columns have the table's own spelling."""

    question: Input
    entry: Entry
    factor: float = 1.0


def names_for(question: Input) -> tuple[str, ...]:
    """The column names that may hold an input."""
    return (
        question.name,
        *question.synonyms,
        *(BIRTH_COLUMNS + OPERATION_COLUMNS if _is_age(question) else ()),
    )


def find_source(table: Table, question: Input) -> Source | None:
    """The source that the mapping gives, else a column with the input's name or a synonym, else None."""
    entry = table.mapping.get(question.name, *question.synonyms) or Entry()
    if entry.born is not None and entry.on is not None:
        if not _is_age(question):
            raise TableError(f"Only an age can come from dates, not {question.name}.")
        return Source(
            question,
            entry.model_copy(update={"born": table.require(entry.born), "on": table.require(entry.on)}),
        )
    if entry.constant is not None:
        return Source(question, entry, unit_factor(table, question, entry.unit, None))
    column = table.require(entry.column) if entry.column is not None else _column_for(table, question)
    if column is not None:
        entry = table.entry_at(column, entry)
        return Source(question, entry, unit_factor(table, question, entry.unit, column))
    if _is_age(question) and (born := table.find(*BIRTH_COLUMNS)) and (on := table.find(*OPERATION_COLUMNS)):
        return Source(question, entry.model_copy(update={"born": born, "on": on}))
    return None


def missing_columns_error(table: Table, questions: Iterable[Input], needed_by: str) -> TableError:
    """Name every input that has no column, with the mapping to write."""
    hints, sections, names = [], [], []
    for question in questions:
        guess = table.nearest(question.name, *question.synonyms)
        names.append(question.name)
        hints += [f' Is {question.name} in "{guess}"?'] if guess else []
        key = question.name if re.fullmatch(r"[A-Za-z0-9_-]+", question.name) else json.dumps(question.name)
        sections.append(f"[{key}]\ncolumn = {json.dumps(guess or '...', ensure_ascii=False)}")
    return TableError(
        f"{table.name} has no column for {listed(names)}, which {needed_by} needs.{''.join(hints)}\n"
        f"Name it with --column {names[0]}=NAME, or write this in a mapping file and pass it with --map:\n\n"
        + "\n\n".join(sections)
        + '\n\nFor an answer that is the same for everyone, write constant = "..." in place of column.\n'
        f"The table's columns are: {listed(table.columns, 50)}."
    )


def _is_age(question: Input) -> bool:
    return isinstance(question, NumberInput) and question.name == "age" and question.unit == "years"


def _column_for(table: Table, question: Input) -> str | None:
    if (column := table.find(question.name)) is not None:
        return column
    matches = list(
        dict.fromkeys(column for name in question.synonyms if (column := table.find(name)) is not None)
    )
    if not matches and isinstance(question, NumberInput):
        keys = set(map(name_key, (question.name, *question.synonyms)))
        matches = [column for column in table.columns if _split_unit(question, column)[0] in keys]
    if len(matches) > 1:
        raise TableError(
            f"{table.name} has several columns that could be {question.name}: {listed(matches)}. "
            f"Choose one with --column {question.name}=NAME."
        )
    return matches[0] if matches else None


def _split_unit(question: NumberInput, column: str) -> tuple[str, float | None]:
    """The key of a header without the unit at its end, and that unit's factor: "Hb (g/L)" gives hb and 0.1."""
    starts = [word.start() for word in re.finditer(r"[^\W_]+", column)]
    for start in starts:
        try:
            factor = question.factor(re.sub(r"[][()]", " ", column[start:]).replace("_", "/"))
        except InputError:
            continue
        return name_key(column[:start]) or name_stem(column), factor
    return name_key(column), None


def unit_factor(table: Table, question: Input, unit: str | None, column: str | None) -> float:
    """From the mapping's unit, else from one in the header. A header that hints at another unit is refused."""
    if not isinstance(question, NumberInput):
        if unit is not None:
            raise TableError(f"The mapping gives a unit for {question.name}, which is not a number.")
        return 1.0
    if unit is not None and not question.unit and not question.units:
        raise TableError(
            f'The mapping gives {question.name} in "{unit}", but the model does not say which unit it takes, so '
            "nothing can be converted. Leave the unit out, and give the numbers in the unit that it was fitted in."
        )
    if unit is not None:
        try:
            return question.factor(unit)
        except InputError as error:
            raise TableError(f'The mapping\'s "{unit}" {error}.') from error
    if column is None or not question.units:
        return 1.0
    if (factor := _split_unit(question, column)[1]) is not None:
        return factor
    if _hints_at_another_unit(question, column):
        raise TableError(
            f'{table.name}, column "{column}": its name suggests a unit other than {question.unit}. Under '
            f'[{question.name}] in your mapping file, add unit = "..." '
            f"with one of: {listed([question.unit, *question.units])}."
        )
    return 1.0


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
