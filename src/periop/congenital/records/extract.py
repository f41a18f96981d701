"""An extract from the National Congenital Heart Disease Audit: a record for each procedure."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.deaths import refuse_displaced_deaths
from periop.cohort.patients import read_patients
from periop.cohort.undated_deaths import refuse_undated_deaths
from periop.cohort.units import read_units
from periop.cohort.voided import refuse_voided, voided_rows
from periop.congenital.coding.codes import Codes
from periop.congenital.coding.procedure_types import ProcedureType, parse_type
from periop.congenital.records.fields import HEADERS, column_setting, find_fields, possible_continuations
from periop.errors import TableError, counted, listed
from periop.messages import Message, Setting
from periop.models.catalogue import load_model
from periop.monitoring.reading import said_unknown, with_blanks
from periop.tables.columns.categories import Categories
from periop.tables.columns.cells import Recoder
from periop.tables.columns.inputs import InputReader
from periop.tables.columns.loaded import LoadedTable
from periop.tables.columns.mapping import Entry
from periop.tables.columns.sources import Source, find_source, missing_columns_error, names_for
from periop.tables.options import TableOptions, TableSource
from periop.tables.table import SourceTable, open_table
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses, quoted, read_numbers
from periop.vocabulary.spelling import yes_or_no

DAYS_IN_YEAR = 365.25
_AGE_DATES = {"birth_date", "operation_date"}
_SAMPLE = 2000
CODE_FIELDS = ("diagnoses", "comorbidities", "procedures")


@dataclass(frozen=True)
class Measure:
    """NaN where it is missing, only a range, or has one of ``problems``."""

    values: FloatArray
    problems: Notes
    illegible: BoolArray
    """Something is written that is no usable value. A blank is not illegible."""

    @classmethod
    def of(cls, responses: Responses, cells: pl.Series | None = None) -> "Measure":
        answers = responses.answers.as_ranks()
        illegible = responses.problems.present | (answers.inexact & ~answers.missing)
        if cells is not None:
            illegible |= said_unknown(cells, answers.missing)
        return cls(np.where(answers.inexact, np.nan, answers.low), responses.problems, illegible)

    def is_rounded_to(self, decimals: int) -> bool:
        known = self.values[~np.isnan(self.values)]
        return bool(len(known) and (known == known.round(decimals)).all())


@dataclass(frozen=True)
class Extract:
    """Each array has an entry per record. ``data`` knows each field in ``columns`` by the field's name."""

    data: LoadedTable
    columns: Mapping[str, Sequence[str]]
    age: Measure
    weight: Measure
    types: IntArray
    diagnoses: Codes
    comorbidities: Codes
    procedures: Codes
    complaints: tuple[str, ...]
    """Cells that could not be read. They quote patients' values."""

    def __len__(self) -> int:
        return len(self.data)

    def has(self, *fields: str) -> bool:
        """Whether it has any of these fields."""
        return any(field in self.columns for field in fields)

    @property
    def code_fields(self) -> dict[str, Codes]:
        return dict(zip(CODE_FIELDS, (self.diagnoses, self.comorbidities, self.procedures), strict=True))

    @property
    def synthetic(self) -> bool:
        return self.has("synthetic") and all(
            yes_or_no(text) for text in self.data.texts("synthetic")[0] if text
        )

    @cached_property
    def _centres(self) -> tuple[Categories | None, list[Message]]:
        is_named = self.has("centre") and self.data.categories("centre").labels
        return read_units(self.data, "centre") if is_named else (None, [])

    @property
    def centres(self) -> Categories | None:
        return self._centres[0]

    @property
    def centre_cautions(self) -> list[Message]:
        """Names of centres that were joined, or that look as if they should be."""
        return self._centres[1]

    def said_unknown(self, field: str, among: BoolArray) -> BoolArray:
        """The records, ``among`` those with no value, in which the field has a word such as "unknown"."""
        return said_unknown(self.data.cells(field), among) if self.has(field) else among & False

    @property
    def unidentified(self) -> BoolArray:
        """The records whose identifier is unknown or unreadable, so that any of them may be a reoperation."""
        assert self.patients is not None
        nameless = self.patients < 0
        return self.said_unknown("patient", nameless) | self.said_unknown("hospital_number", nameless)

    @cached_property
    def patients(self) -> IntArray | None:
        """A number for each patient, or -1. A hospital's own number counts only within that hospital."""
        national = read_patients(self.data, "patient").codes if self.has("patient") else None
        if not self.has("hospital_number"):
            return national
        national = np.full(len(self), -1) if national is None else national
        number = read_patients(self.data, "hospital_number").codes
        centre = self.centres.codes + 1 if self.centres else 0
        local = np.unique(centre * len(self) + number + 1, return_inverse=True)[1]
        # A baby's first record often has no NHS number, but shares its hospital number with a later one.
        linked = np.full(len(self), -1)
        np.maximum.at(linked, local[number >= 0], national[number >= 0])
        by_number = np.where(linked[local] >= 0, linked[local], national.max() + 1 + local)
        return np.where((national < 0) & (number >= 0), by_number, national)


def read_extract(
    source: TableSource,
    options: TableOptions,
    known_codes: Set[str],
    others: Sequence[str] = (),
    *,
    whole: bool = False,
) -> Extract:
    """Read the audit's fields and any ``others``; with ``whole``, every column is kept."""
    age, weight = _questions()
    with open_table(source, [*HEADERS, *names_for(age), *others], options) as opened:
        table, columns = find_fields(opened, others)
        sources = _measures(table, columns, age, weight)
        further = possible_continuations(table, columns)
        held = table.columns if whole else [*chain.from_iterable(columns.values()), *further]
        data = LoadedTable(table, others, [*sources.values(), *map(_held, held)])
        for dated in columns.get("death_date", ()):
            refuse_displaced_deaths(table, dated)
        if not whole:
            read = [
                *chain.from_iterable(columns.values()),
                *(data.entry(name).column or name for name in others),
            ]
            refuse_voided(
                table.name, voided_rows(table, read), data.row_numbers, np.ones(len(data), dtype=bool)
            )
            for dated in columns.get("death_date", ()):
                refuse_undated_deaths(table, dated, columns.get("patient", ()), read)
    readers = {name: InputReader(data.table, source) for name, source in sources.items()}
    written = {name: source.entry.column for name, source in sources.items()}
    measures = {
        name: Measure.of(reader.read(data.frame), data.column(column) if (column := written[name]) else None)
        for name, reader in readers.items()
    }
    for column, field in further.items():
        if _holds_codes(data.column(column), known_codes):
            columns[field].append(column)
    for field in CODE_FIELDS:
        if len(columns[field]) > 1:
            data.table.assumed.add(
                "assumed.code_columns",
                "The {name} are those in {columns}.",
                name=field,
                columns=listed(columns[field], 8),
            )
    codes = {field: _codes(data, field, columns[field]) for field in CODE_FIELDS}
    texts, positions = data.texts("procedure_type")
    types = np.array(list(map(parse_type, texts)), dtype=np.intp)[positions]
    complaints = [
        *(reader.complaint() for reader in readers.values()),
        _type_complaint(data, types),
        *(_code_complaint(data, field, columns[field], each) for field, each in codes.items()),
    ]
    return Extract(
        data=data,
        columns=columns | {name: source.entry.columns for name, source in sources.items()},
        age=_best_age(data, age, measures.get("age"), has_dates=columns.keys() >= _AGE_DATES),
        weight=measures["weight"],
        types=types,
        complaints=tuple(filter(None, complaints)),
        **codes,
    )


def _questions() -> tuple[NumberInput, NumberInput]:
    age, weight = (load_model("prais4").questions[name] for name in ("age", "weight"))
    assert isinstance(age, NumberInput)
    assert isinstance(weight, NumberInput)
    return age, weight


def _held(column: str) -> Source:
    """A column by its exact header, which a field's name cannot shadow."""
    return Source(NumberInput(name="held", label=""), Entry(column=column))


def _measures(
    table: SourceTable, columns: Mapping[str, Sequence[str]], age: NumberInput, weight: NumberInput
) -> dict[str, Source]:
    """Where age and weight are, or an error that names every field that scoring lacks."""
    found = {question.name: find_source(table, question) for question in (age, weight)}
    from_dates = columns.keys() >= _AGE_DATES
    if from_dates and "age" not in columns and not (found["age"] and found["age"].entry.column):
        del found["age"]
    absent = [name for name, source in found.items() if source is None]
    absent += [name for name in ("procedure_type", *CODE_FIELDS) if name not in columns]
    if absent:
        questions = [NumberInput(name=name, label=name) for name in absent]
        raise missing_columns_error(table, questions, "an audit extract")
    return {name: source for name, source in found.items() if source}


def _best_age(
    data: LoadedTable, question: NumberInput, stated: Measure | None, *, has_dates: bool
) -> Measure:
    """The stated age, unless dates can do better than a blank or than whole years, in which every baby is 0."""
    if stated is None or (has_dates and stated.is_rounded_to(0)):
        return _age_from_dates(data, question)
    blank = np.isnan(stated.values) & ~stated.problems.present
    if not (has_dates and blank.any()):
        return stated
    values = np.where(blank, _age_from_dates(data, question).values, stated.values)
    return replace(stated, values=values, illegible=stated.illegible & np.isnan(values))


def _age_from_dates(data: LoadedTable, question: NumberInput) -> Measure:
    """Days over 365.25, as the audit reckons it."""
    years = (data.dates("operation_date") - data.dates("birth_date")) / np.timedelta64(1, "D") / DAYS_IN_YEAR
    unborn = Notes.where(years < 0, "the date of birth is after the operation")
    measure = Measure.of(read_numbers(question, years, {}))
    illegible = measure.illegible | said_unknown(data.cells("birth_date"), np.isnan(years))
    return Measure(measure.values, unborn.otherwise(measure.problems), illegible)


def _holds_codes(cells: pl.Series, known: Set[str]) -> bool:
    """Whether the column has the audit's codes, and not numbers that merely have six digits."""
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Categorical)):
        return False
    codes = Codes.read([cells.drop_nulls().unique(maintain_order=True).head(_SAMPLE)])
    return bool(2 * codes.any_of(known).sum() > codes.present.sum())


def _codes(data: LoadedTable, field: str, columns: Sequence[str]) -> Codes:
    entry = data.table.mapping.get(field) or Entry()
    cells = [with_blanks(data.column(column)) for column in columns] or [data.cells(field)]
    if entry.values or entry.missing:
        recode = Recoder(entry)
        cells = [each.replace({text: recode(text) for text in each.drop_nulls().unique()}) for each in cells]
    return Codes.read(cells)


def _type_complaint(data: LoadedTable, types: IntArray) -> Message | None:
    if not len(records := np.flatnonzero(types == ProcedureType.UNREADABLE)):
        return None
    return Message(
        "congenital.unreadable_type",
        '{place}: {value} is not one of the audit\'s procedure types, such as "1. bypass" or "2. non-bypass" ({rows} '
        "in all).",
        'To say what it means, add   values = {{ "..." = "1" }}   under [procedure_type] in a mapping file '
        "({mapping}).",
        place=data.place("procedure_type", int(records[0])),
        value=quoted(str(data.cells("procedure_type")[int(records[0])])),
        rows=counted(len(records), "row"),
        mapping=Setting("mapping"),
    )


def _code_complaint(data: LoadedTable, field: str, columns: Sequence[str], codes: Codes) -> Message | None:
    """A field that mostly holds words is refused: it is the wrong column, or the word stands for "none"."""
    if not len(records := np.flatnonzero(codes.unreadable)):
        return None
    cells = [
        with_blanks(each)[records[:1]]
        for each in [data.column(column) for column in columns] or [data.cells(field)]
    ]
    cell = next(
        (each for each in cells if Codes.read([each.extend_constant(None, 1)]).unreadable[0]), cells[0]
    )
    message = Message(
        "congenital.unreadable_codes",
        '{table}, column "{column}", row {row}: {value} is not a list of codes such as "120803. Label;120101". The '
        "{name} are unknown in {rows}, so there is no exact risk.",
        'If it means that there are none, add   values = {{ {value} = "none" }}   under [{name}] in a mapping file '
        "({mapping}).",
        table=data.table.name,
        column=cell.name,
        row=int(data.row_numbers[records[0]]),
        value=quoted(str(cell[0])),
        name=field,
        rows=counted(len(records), "row"),
        mapping=Setting("mapping"),
    )
    if 2 * len(records) > len(data):
        raise TableError(
            "congenital.not_codes",
            "{cause}",
            "If the codes are in another column, name it with {option}.",
            cause=message,
            name=field,
            option=column_setting(field),
        )
    return message
