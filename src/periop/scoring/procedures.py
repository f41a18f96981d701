"""Lists of operations, which give an operation's severity and specialty from its name or code."""

import html
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl

from periop.errors import InputError, TableError, counted, did_you_mean, listed, warn
from periop.messages import Message, Setting
from periop.scoring.operation_search import OperationIndex, surely_named, wordings
from periop.tables.columns.cells import Recoder
from periop.tables.columns.distinct import distinct
from periop.tables.columns.mapping import Complain, Entry
from periop.tables.columns.sources import find_source
from periop.tables.layout.header import ROW
from periop.tables.table import SourceTable, open_table
from periop.tables.writing.files import FilePath
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.parsing import parse_levels
from periop.vocabulary.responses import quoted
from periop.vocabulary.shared import shared_input
from periop.vocabulary.spelling import is_missing, plain, state_of, yes_or_no
from periop.vocabulary.states import State

COMMON = "common"
"""Stands for the built-in list wherever a list's file can be named."""
FILLED_INPUTS = ("severity", "specialty")
MOST_OPERATIONS = 50_000

_MOST_COMPARED = 100
_NAME_COLUMNS = ("operation", "procedure", "operation name", "procedure name", "surgery procedure")
_CODE_COLUMNS = ("operation code", "procedure code", "code")
OPERATION_COLUMNS = (*_NAME_COLUMNS, *_CODE_COLUMNS)
"""The names under which a table may hold each patient's operation."""

_LIST_COLUMNS = {
    "name": (*_NAME_COLUMNS, "name"),
    "code": _CODE_COLUMNS,
    "severity": ("severity", "surgery procedure severity", "procedure severity", "grade"),
    "specialty": ("specialty", "speciality"),
    "also": ("also",),
    "common": ("common",),
}


@dataclass(frozen=True)
class Operation:
    """``severity`` and ``specialty`` hold the levels that the list allows: one as a rule, none if it is silent."""

    name: str
    code: str
    severity: tuple[str, ...]
    specialty: tuple[str, ...]
    also: str = ""
    """Other words by which a search finds it."""
    is_common: bool = False
    """A search offers it ahead of others that match as well."""


@dataclass(frozen=True)
class Procedures:
    """A list of operations. ``path`` is None for the built-in one."""

    operations: tuple[Operation, ...]
    path: Path | None = None

    def exactly(self, name_or_code: str) -> list[Operation]:
        """The entries with this name or code, whatever its case and spacing. A list may repeat a name."""
        return self._by_key.get(_key(name_or_code), [])

    def named(self, text: str) -> list[Operation]:
        """The entries that a booking's wording certainly stands for. Unlike a search, it never guesses."""
        return self.exactly(text) or next(filter(None, map(self._surely, wordings(text))), [])

    def _surely(self, text: str) -> list[Operation]:
        likely = [self.operations[at] for at in self._index.ranked(text)[:_MOST_COMPARED]]
        return [likely[at] for at in surely_named(text, [(each.name, each.also) for each in likely])]

    def search(self, text: str, most: int = 8) -> list[Operation]:
        """The entries that the text could mean, best first. They are offers, for a person to confirm."""
        # An entry that the list repeats under several headings is offered once.
        different: dict[object, Operation] = {}
        for operation in (*self.exactly(text), *(self.operations[at] for at in self._index.ranked(text))):
            different.setdefault((operation.name, operation.severity, operation.specialty), operation)
            if len(different) == most:
                break
        return list(different.values())

    @cached_property
    def _by_key(self) -> dict[str, list[Operation]]:
        entries: dict[str, list[Operation]] = {}
        for operation in self.operations:
            for text in filter(None, (operation.name, operation.code)):
                entries.setdefault(_key(text), []).append(operation)
        return entries

    @cached_property
    def _index(self) -> OperationIndex:
        # The built-in list's codes are numbers, such as 9-4-1, that any stray figure would find.
        return OperationIndex(
            [
                (each.name, f"{each.also} {each.code if self.path else ''}", each.is_common)
                for each in self.operations
            ]
        )


def _key(text: str) -> str:
    # The published list was taken from a web page, and still has "&amp;".
    return plain(html.unescape(text)).replace("’", "'")


def load_procedures(source: FilePath = COMMON) -> Procedures:
    """The built-in list, or a table of operations with their severity and, if it has them, specialty and code."""
    if os.fspath(source) == COMMON:
        return _common()
    return Procedures(_read(Path(source)), Path(source))


@cache
def _common() -> Procedures:
    return Procedures(_read(Path(__file__).with_name("common_operations.csv")))


def _read(path: Path) -> tuple[Operation, ...]:
    with open_table(path, [name for names in _LIST_COLUMNS.values() for name in names], {}) as table:
        columns = {part: table.find(*names) for part, names in _LIST_COLUMNS.items()}
        if not columns["name"] or not columns["severity"]:
            raise TableError(
                "procedures.not_a_list",
                '{path} is not a list of operations: it needs the columns "operation" and "severity", and may have '
                '"specialty" and "code".',
                "Its columns are: {columns}.",
                path=path,
                columns=listed(table.columns),
            )
        operations: list[Operation] = []
        for batch in table.batches([column for column in columns.values() if column]):
            if len(operations) + batch.height > MOST_OPERATIONS:
                raise TableError(
                    "procedures.too_many",
                    "{path} has more than the {most:,} operations that a list may have.",
                    path=path,
                    most=MOST_OPERATIONS,
                )
            names, codes, others = (_texts(batch, columns[part]) for part in ("name", "code", "also"))
            levels = (_levels(table, batch, name, columns[name]) for name in FILLED_INPUTS)
            common = (bool(yes_or_no(text)) for text in _texts(batch, columns["common"]))
            operations += map(Operation, names, codes, *levels, others, common)
    return tuple(replace(each, name=each.name or each.code) for each in operations if each.name or each.code)


def _texts(batch: pl.DataFrame, column: str | None) -> list[str]:
    if column is None:
        return [""] * batch.height
    return [" ".join(html.unescape(text or "").split()) for text in batch[column].cast(pl.String)]


def _levels(table: SourceTable, batch: pl.DataFrame, name: str, column: str | None) -> list[tuple[str, ...]]:
    question = shared_input(name)
    assert isinstance(question, CategoryInput)
    texts = _texts(batch, column)
    meanings = {}
    for text in dict.fromkeys(texts):
        try:
            meanings[text] = tuple(question.level_names[at] for at in parse_levels(question, text) or ())
        except InputError as error:
            place = table.place(str(column), batch, texts.index(text))
            raise TableError(
                "procedures.bad_level",
                "{place}: {value} {fault}",
                place=place,
                value=quoted(text),
                fault=error.message,
            ) from error
    return [meanings[text] for text in texts]


def with_operations(table: SourceTable, procedures: Procedures, complain: Complain = warn) -> SourceTable:
    """The table with a ``severity`` and a ``specialty`` column from the list, unless it has its own.

    Only an exact name or code counts. Any other operation is left blank, and so gets a range of risk; a name
    that the list has under two grades or specialties gets both.
    """
    entry = table.mapping.get("operation") or Entry()
    column = table.require(entry.column) if entry.column else table.find(*OPERATION_COLUMNS)
    if column is None:
        raise TableError(
            "procedures.no_column",
            "{table} has no column of operations to look up.",
            "Name it with {option}.",
            "The table's columns are: {columns}.",
            table=table.name,
            option=Setting("columns", {"operation": "NAME"}),
            columns=listed(table.columns, 50),
        )
    added = [name for name in FILLED_INPUTS if find_source(table, shared_input(name)) is None]
    if not added:
        raise TableError(
            "procedures.not_needed",
            "{table} has its own severity and specialty.",
            "Leave out {option}.",
            table=table.name,
            option=Setting("procedures"),
        )
    sentence = 'The list of operations gives {inputs}, by "{column}".'
    table.assumed.add("assumed.looked_up", sentence, inputs=" and ".join(added), column=column)
    look_up = _LookUp(table, procedures, column, Recoder(entry), added, complain)
    return replace(table, grid=replace(table.grid, columns=[*table.columns, *added], read=look_up.read))


@dataclass(frozen=True)
class _LookUp:
    table: SourceTable
    procedures: Procedures
    column: str
    recode: Recoder
    added: Sequence[str]
    complain: Complain

    def read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        own = [name for name in columns if name not in self.added]
        if len(own) == len(columns):
            yield from self.table.grid.read(columns)
            return
        unlisted: Counter[str] = Counter()
        for batch in self.table.grid.read(list(dict.fromkeys([*own, self.column]))):
            values, codes = distinct(batch[self.column])
            texts = list(map(self.recode, values))
            entries = list(map(self.procedures.exactly, texts))
            for text, found, rows in zip(
                texts, entries, np.bincount(codes, minlength=len(texts)), strict=True
            ):
                if rows and not found and not is_missing(text):
                    unlisted[text] += int(rows)
            filled = (
                pl.Series(
                    name,
                    [_either(text, found, name) for text, found in zip(texts, entries, strict=True)],
                    pl.String,
                ).gather(codes)
                for name in self.added
            )
            yield batch.with_columns(filled)[[*columns, ROW]]
        if unlisted:
            self.complain(self._complaint(unlisted))

    def _complaint(self, unlisted: Counter[str]) -> Message:
        commonest = unlisted.most_common(1)[0][0]
        hint = did_you_mean(commonest, (operation.name for operation in self.procedures.operations))
        return Message(
            "procedures.unlisted",
            '{table}, column "{column}", {rows}: the operation is not on the list, which leaves {inputs} blank.',
            "The commonest is {value}.{hint}",
            table=self.table.name,
            column=self.column,
            rows=counted(unlisted.total(), "row"),
            inputs=" and ".join(self.added),
            value=quoted(commonest),
            hint=hint,
        )


def _either(text: str, entries: Sequence[Operation], name: str) -> str | None:
    """Every level that these entries allow, as an answer. One that is silent allows them all."""
    if state_of(text) is State.UNREADABLE:
        return text
    levels = [getattr(entry, name) for entry in entries]
    return (
        "/".join(dict.fromkeys(level for some in levels for level in some))
        if levels and all(levels)
        else None
    )
