"""The table that says which record answers which input, and for how long."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from periop.ehr.terminology.code_lists import CodeList, Rule
from periop.ehr.terminology.list_files import table_rows
from periop.ehr.terminology.lookups import Lookups
from periop.errors import InputError, TableError, listed

BUILT_IN = Path(__file__).with_name("answers.csv")
SOURCES = (
    *("age", "sex", "observation", "test", "diagnosis", "no diagnosis"),
    *("priority", "admission", "list", "operation"),
)
OF_THE_BOOKING = ("priority", "admission", "list", "operation")
_SYSTEMS = {"diagnosis": "diagnosis_system", "operation": "procedure_system"}
_WITH_ANSWER = ("diagnosis", "no diagnosis", "priority", "admission", "operation")
_WITH_CODES = ("observation", "test", "diagnosis", "priority", "admission", "operation")
_OPTIONAL = ("systems", "codes", "words", "answer", "unit", "days", "acute_days", "caveat")


@dataclass(frozen=True, eq=False)
class AnswerSource:
    """One row. A record is stale after ``days``, or ``acute_days`` for an acute patient. With a ``caveat``, it is
    shown and not used."""

    kind: str
    codes: tuple[str, ...]
    listed: CodeList
    answer: str
    unit: str
    days: float | None
    acute_days: float | None
    caveat: str

    def lasts(self, *, is_acute: bool) -> float | None:
        return self.acute_days if is_acute and self.acute_days is not None else self.days


AnswerSources = dict[str, list[AnswerSource]]
"""For each input, in the order in which they are tried."""


def read_answer_sources(path: Path | None, lookups: Lookups) -> AnswerSources:
    """A hospital's rows are tried before the built-in ones, and replace those of the same input and source."""
    found: AnswerSources = {}
    for name, row in _rows(path, lookups, is_own=True) if path else ():
        found.setdefault(name, []).append(row)
    replaced = {(name, row.kind) for name, rows in found.items() for row in rows if row.kind != "operation"}
    for name, row in _rows(BUILT_IN, lookups, is_own=False):
        if (name, row.kind) not in replaced:
            found.setdefault(name, []).append(row)
    return found


@cache
def _cells(path: Path, _changed: int) -> list[tuple[str, dict[str, str]]]:
    return list(table_rows(path, ["input", "source"], _OPTIONAL))


def _rows(path: Path, lookups: Lookups, *, is_own: bool) -> Iterator[tuple[str, AnswerSource]]:
    for place, row in _cells(path, path.stat().st_mtime_ns if path.is_file() else 0):
        try:
            source = _source(row, lookups)
            if is_own and source.kind == "test" and not set(source.codes) <= set(lookups.laboratory.tests):
                raise _wrong("codes", f"among {listed(lookups.laboratory.tests, 50)}")
        except InputError as error:
            raise TableError(error.code, "{place}: {fault}", place=place, fault=error.message) from error
        yield from ((name, source) for name in row["input"].split())


def _wrong(column: str, wanted: str) -> InputError:
    return InputError("answers.bad_row", '"{column}" must be {wanted}.', column=column, wanted=wanted)


def _source(row: dict[str, str], lookups: Lookups) -> AnswerSource:
    kind, codes, words = row["source"].casefold(), tuple(row["codes"].split()), tuple(row["words"].split())
    if kind not in SOURCES:
        raise _wrong("source", f"one of {listed(SOURCES, len(SOURCES))}")
    if kind in _WITH_ANSWER and not row["answer"]:
        raise _wrong("answer", "given")
    if kind in _WITH_CODES and not (codes or words):
        raise _wrong("codes", "given")
    field = _SYSTEMS.get(kind, "")
    systems = tuple(lookups.values.meaning(field, each) or "" for each in row["systems"].split() if field)
    if not all(systems) or (kind == "diagnosis" and not systems):
        raise _wrong("systems", f"among {listed(lookups.values.allowed(field))}")
    return AnswerSource(
        kind,
        codes,
        CodeList([Rule(kind, systems, codes if systems else (), words)]),
        row["answer"],
        row["unit"],
        _days(row, "days"),
        _days(row, "acute_days"),
        row["caveat"],
    )


def _days(row: dict[str, str], column: str) -> float | None:
    if row[column] and not row[column].replace(".", "", 1).isdecimal():
        raise _wrong(column, "a number of days")
    return float(row[column]) if row[column] else None


@cache
def populations() -> dict[str, dict[str, frozenset[str]]]:
    """For a score that is meant for some operations only, the answers that its patients have."""
    found: dict[str, dict[str, frozenset[str]]] = {}
    for _, row in table_rows(BUILT_IN.with_name("populations.csv"), ["model", "input", "answers"]):
        found.setdefault(row["model"], {})[row["input"]] = frozenset(row["answers"].split("/"))
    return found
