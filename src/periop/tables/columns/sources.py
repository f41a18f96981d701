"""Where in a table each input is to be found."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from periop.errors import TableError, listed
from periop.messages import Setting
from periop.tables.columns.ages import BIRTH_COLUMNS, OPERATION_COLUMNS
from periop.tables.columns.assumptions import Assumptions
from periop.tables.columns.complaints.advice import section
from periop.tables.columns.mapping import Entry
from periop.tables.columns.units import declared_factor, measured_unit, split_unit, unit_column_for
from periop.tables.table import SourceTable
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput, number_in
from periop.vocabulary.responses import read_texts
from periop.vocabulary.spelling import name_key

_COMPARED_ROWS = 500


@dataclass(frozen=True)
class Source:
    """An input with its mapping entry, in which columns have the table's own spelling."""

    question: Input
    entry: Entry
    declared_factor: float | None = None
    """What converts from the unit that the mapping or the header gives."""

    @property
    def factor(self) -> float:
        return self.declared_factor or 1.0

    @property
    def has_unit(self) -> bool:
        """Whether the unit was stated, and not assumed."""
        return self.declared_factor is not None or bool(self.entry.unit_column)

    def record_in(self, assumed: Assumptions) -> None:
        question, entry = self.question, self.entry
        assumed.add_entry(question.name, entry)
        if not isinstance(question, NumberInput) or not question.unit or entry.column is None:
            return
        if entry.unit_column:
            sentence = '"{column}" is in the units that "{units}" gives.'
            assumed.add("assumed.unit_column", sentence, column=entry.column, units=entry.unit_column)
        elif self.has_unit:
            unit = next(
                unit for unit in (question.unit, *question.units) if question.factor(unit) == self.factor
            )
            assumed.add("assumed.declared_unit", '"{column}" is in {unit}.', column=entry.column, unit=unit)
        elif set(question.units.values()) - {1}:
            sentence = '"{column}" is taken to be in {unit}.'
            assumed.add("assumed.unit", sentence, column=entry.column, unit=question.unit)


def names_for(question: Input) -> tuple[str, ...]:
    """The column names that may hold an input."""
    return (
        question.name,
        *question.synonyms,
        *(BIRTH_COLUMNS + OPERATION_COLUMNS if _is_age(question) else ()),
    )


def find_source(table: SourceTable, question: Input) -> Source | None:
    """The source that the mapping gives, else a column with the input's name or a synonym, else None."""
    entry = table.mapping.get(question.name, *question.synonyms) or Entry()
    if entry.born is not None and entry.on is not None:
        if not _is_age(question):
            raise TableError(
                "mapping.not_an_age", "Only an age can come from dates, not {name}.", name=question.name
            )
        return Source(
            question,
            entry.model_copy(update={"born": table.require(entry.born), "on": table.require(entry.on)}),
        )
    if entry.constant is not None:
        return Source(question, entry, declared_factor(table, question, entry))
    column = table.require(entry.column) if entry.column is not None else _column_for(table, question)
    if column is not None:
        entry = with_unit_column(table, table.entry_at(column, entry), question)
        return Source(question, entry, declared_factor(table, question, entry))
    if _is_age(question) and (born := table.find(*BIRTH_COLUMNS)) and (on := table.find(*OPERATION_COLUMNS)):
        return Source(question, entry.model_copy(update={"born": born, "on": on}))
    return None


def with_unit_column(table: SourceTable, entry: Entry, question: Input | None) -> Entry:
    """The entry with the column that gives its units, if the table has one."""
    if isinstance(question, CategoryInput):
        if question.measurement and entry.unit is None:
            return entry.model_copy(update={"unit": measured_unit(question.measurement, str(entry.column))})
        return entry
    column = unit_column_for(table, str(entry.column), entry, question)
    return entry.model_copy(update={"unit_column": column}) if column else entry


def missing_columns_error(table: SourceTable, questions: Iterable[Input], needed_by: str) -> TableError:
    """Name every input that has no column, with the mapping to write."""
    guesses = {question.name: table.nearest(question.name, *question.synonyms) for question in questions}
    return TableError(
        "columns.not_found",
        "{table} has no column for {shown}, which {needed_by} needs.{hints}",
        "\nName it with {option}, or write this in a mapping file and pass it with {mapping}:\n\n{sections}\n\n"
        'For an answer that is the same for everyone, write constant = "..." in place of column.',
        "\nThe table's columns are: {columns}.",
        table=table.name,
        names=list(guesses),
        shown=listed(guesses),
        needed_by=needed_by,
        hints="".join(f' Is {name} in "{guess}"?' for name, guess in guesses.items() if guess),
        option=Setting("columns", {next(iter(guesses)): "NAME"}),
        mapping=Setting("mapping"),
        sections="\n\n".join(section(name, guess or "...") for name, guess in guesses.items()),
        columns=listed(table.columns, 50),
    )


def _is_age(question: Input) -> bool:
    return isinstance(question, NumberInput) and question.name == "age" and question.unit == "years"


def _column_for(table: SourceTable, question: Input) -> str | None:
    if (column := table.find(question.name)) is not None:
        return column
    matches = list(
        dict.fromkeys(column for name in question.synonyms if (column := table.find(name)) is not None)
    )
    if not matches and (number := number_in(question)):
        keys = set(map(name_key, (question.name, *question.synonyms)))
        matches = [column for column in table.columns if split_unit(number, column)[0] in keys]
    if len(matches) > 1:
        raise _several(table, question, matches)
    return matches[0] if matches else None


def refuse_rival_columns(table: SourceTable, question: Input) -> None:
    """The input's own name wins over a synonym only if they agree, as "age" and "age at operation" may not.

    The table must be open.
    """
    entry = table.mapping.get(question.name, *question.synonyms) or Entry()
    by_key = {name_key(column): column for column in table.columns}
    own = by_key.get(name_key(question.name))
    rivals = {by_key[key] for key in map(name_key, question.synonyms) if key in by_key} - {own}
    if own is None or not rivals or entry.columns or entry.constant is not None:
        return
    for rival in sorted(rivals):
        pairs = next(table.batches([own, rival]))[[own, rival]].head(_COMPARED_ROWS).cast(pl.String).unique()
        read = [read_texts(question, cells.fill_null("").to_list()) for cells in pairs]
        one, other = (each.answers.as_ranks() for each in read)
        both = ~np.any([one.missing, other.missing, *(each.problems.present for each in read)], axis=0)
        # One may be rounded, or in completed years.
        slack = 1 if isinstance(question, NumberInput) else 0.5
        if (both & ((one.low - other.high >= slack) | (other.low - one.high >= slack))).any():
            raise _several(table, question, [own, rival])


def _several(table: SourceTable, question: Input, columns: list[str]) -> TableError:
    return TableError(
        "columns.several",
        "{table} has several columns that could be {name}: {columns}.",
        "Choose one with {option}.",
        table=table.name,
        name=question.name,
        columns=listed(columns),
        option=Setting("columns", {question.name: "NAME"}),
    )
