"""Lists of operations, which give an operation's severity and specialty from its name or code."""

import html
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl

from periop.errors import InputError, PeriopWarning, TableError, counted, did_you_mean, listed
from periop.tables.columns.cells import Recoder
from periop.tables.columns.distinct import distinct
from periop.tables.columns.mapping import Entry
from periop.tables.columns.sources import find_source
from periop.tables.layout.header import ROW
from periop.tables.table import Table, open_table
from periop.tables.writing.files import FilePath
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.parsing import parse_levels
from periop.vocabulary.responses import quoted
from periop.vocabulary.shared import shared_input
from periop.vocabulary.spelling import is_missing, plain

COMMON = "common"
"""Stands for the built-in list wherever a list's file can be named."""
FILLED_INPUTS = ("severity", "specialty")
MOST_OPERATIONS = 50_000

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


@dataclass(frozen=True)
class Procedures:
    """A list of operations. ``path`` is None for the built-in one."""

    operations: tuple[Operation, ...]
    path: Path | None = None

    def exactly(self, name_or_code: str) -> list[Operation]:
        """The entries with this name or code, whatever its case and spacing. A list may repeat a name."""
        return self._by_key.get(_key(name_or_code), [])

    def search(self, text: str, most: int = 8) -> list[Operation]:
        """Entries in which each word of the text starts a word, or else is part of one; short names first."""
        words = _words(text)
        found = sorted(
            (-sum(f" {word}" in searched for word in words), len(operation.name), position)
            for position, (operation, searched) in enumerate(self._searched)
            if words and all((word if len(word) > 3 else f" {word}") in searched for word in words)
        )
        # An entry that the list repeats under several headings is offered once.
        different = {}
        for operation in (self.operations[position] for *_, position in found):
            different[operation.name, operation.severity, operation.specialty] = operation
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
    def _searched(self) -> list[tuple[Operation, str]]:
        return [
            (each, " " + " ".join(_words(f"{each.name} {each.also} {each.code}"))) for each in self.operations
        ]


def _key(text: str) -> str:
    # The published list was taken from a web page, and still has "&amp;".
    return plain(html.unescape(text)).replace("’", "'")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", _key(text).replace("'", ""))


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
                f'{path} is not a list of operations: it needs the columns "operation" and "severity", and '
                f'may have "specialty" and "code". Its columns are: {listed(table.columns)}.'
            )
        operations: list[Operation] = []
        for batch in table.batches([column for column in columns.values() if column]):
            if len(operations) + batch.height > MOST_OPERATIONS:
                raise TableError(
                    f"{path} has more than the {MOST_OPERATIONS:,} operations that a list may have."
                )
            names, codes, others = (_texts(batch, columns[part]) for part in ("name", "code", "also"))
            levels = (_levels(table, batch, name, columns[name]) for name in FILLED_INPUTS)
            operations += map(Operation, names, codes, *levels, others)
    return tuple(replace(each, name=each.name or each.code) for each in operations if each.name or each.code)


def _texts(batch: pl.DataFrame, column: str | None) -> list[str]:
    if column is None:
        return [""] * batch.height
    return [" ".join(html.unescape(text or "").split()) for text in batch[column].cast(pl.String)]


def _levels(table: Table, batch: pl.DataFrame, name: str, column: str | None) -> list[tuple[str, ...]]:
    question = shared_input(name)
    assert isinstance(question, CategoryInput)
    texts = _texts(batch, column)
    meanings = {}
    for text in dict.fromkeys(texts):
        try:
            meanings[text] = tuple(question.level_names[at] for at in parse_levels(question, text) or ())
        except InputError as error:
            place = table.place(str(column), batch, texts.index(text))
            raise TableError(f"{place}: {quoted(text)} {error}") from error
    return [meanings[text] for text in texts]


def _warn(complaint: str) -> None:
    warnings.warn(complaint, PeriopWarning, stacklevel=3)


def with_operations(table: Table, procedures: Procedures, complain: Callable[[str], None] = _warn) -> Table:
    """The table with a ``severity`` and a ``specialty`` column from the list, unless it has its own.

    Only an exact name or code counts. Any other operation is left blank, and so gets a range of risk; a name
    that the list has under two grades or specialties gets both.
    """
    entry = table.mapping.get("operation") or Entry()
    column = table.require(entry.column) if entry.column else table.find(*OPERATION_COLUMNS)
    if column is None:
        raise TableError(
            f"{table.name} has no column of operations to look up. Name it with --column operation=NAME. "
            f"The table's columns are: {listed(table.columns, 50)}."
        )
    added = [name for name in FILLED_INPUTS if find_source(table, shared_input(name)) is None]
    if not added:
        raise TableError(f"{table.name} has its own severity and specialty, so leave out --procedures.")
    look_up = _LookUp(table, procedures, column, Recoder(entry), added, complain)
    return replace(table, grid=replace(table.grid, columns=[*table.columns, *added], read=look_up.read))


@dataclass(frozen=True)
class _LookUp:
    table: Table
    procedures: Procedures
    column: str
    recode: Recoder
    added: Sequence[str]
    complain: Callable[[str], None]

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
                pl.Series(name, [_either(found, name) for found in entries], pl.String).gather(codes)
                for name in self.added
            )
            yield batch.with_columns(filled)[[*columns, ROW]]
        if unlisted:
            self.complain(self._complaint(unlisted))

    def _complaint(self, unlisted: Counter[str]) -> str:
        commonest = unlisted.most_common(1)[0][0]
        hint = did_you_mean(commonest, (operation.name for operation in self.procedures.operations))
        return (
            f'{self.table.name}, column "{self.column}", {counted(unlisted.total(), "row")}: the operation is '
            f"not on the list, which leaves {' and '.join(self.added)} blank. "
            f"The commonest is {quoted(commonest)}.{hint}"
        )


def _either(entries: Sequence[Operation], name: str) -> str | None:
    """Every level that these entries allow, as an answer. One that is silent allows them all."""
    levels = [getattr(entry, name) for entry in entries]
    return (
        "/".join(dict.fromkeys(level for some in levels for level in some))
        if levels and all(levels)
        else None
    )
