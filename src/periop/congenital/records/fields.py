"""The fields of an audit extract, and the headers under which they are found.

Headers vary (``X3.09.Operation.Performed``, ``3_09_OPERATION_PERFORMED``), so a field is known by its number in
the audit or by the words that follow the number.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from periop.errors import TableError, listed
from periop.messages import Setting
from periop.tables.columns.ages import BIRTH_COLUMNS, OPERATION_COLUMNS
from periop.tables.columns.mapping import ColumnMapping, Entry
from periop.tables.layout.header import unnamed
from periop.tables.table import SourceTable
from periop.vocabulary.spelling import name_key

_NUMBERED = re.compile(r"(?i)\W*[xf_]?(\d)[._ ](\d\d(?:[a-z](?![a-z]))?)(?!\d)(.*)", re.DOTALL)
_ORDINAL = r"\d+(?:to\d+)?"
_LETTERED = re.compile(r"(?i)(.+?)[\W_]+[a-z]\W*")
# Codes of another time, or ones that were not confirmed, are no part of this operation's risk.
_OTHER_CODES = re.compile(
    "previous|prev|prior|past|history|earlier|antenatal|prenatal|fetal|post|discharge|complication|planned|intended"
    "|subsequent|next|referr|suspect|maternal|family|cause"
)


@dataclass(frozen=True)
class Field:
    """``stems`` are those of a field that continues in further columns, such as ``Diagnosis.2``.

    A column with one of ``hints`` in its name continues it too, if it holds the audit's codes.
    """

    name: str
    synonyms: tuple[str, ...] = ()
    number: str = ""
    stems: tuple[str, ...] = ()
    hints: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.synonyms)


_PATIENT = ("patient id", "championpatid", "launchespatid", "nhs number", "nhs number deid", "nhs no")
# A column that is just called "died" or "status" need not be about 30 days, so it has to be mapped.
_STATUS = ("30 day status", "status 30 days", "status at 30 days", "life status 30d", "30 day life status")
_DIED = ("death 30d", "died 30d", "dead 30d", "30 day mortality", "mortality 30d", "died within 30 days")
FIELDS = (
    Field("age", ("age years", "raop", "aop", "age at procedure")),
    Field("weight", ("weight kg", "procedure weight"), "2.03"),
    Field("procedure_type", ("type of procedure",), "3.07"),
    Field("diagnoses", ("diagnosis", "diagnosis codes"), "2.01", ("diagnosis", "diagcode"), "diag|dx"),
    Field(
        "comorbidities",
        ("comorbid conditions", "comorbidity"),
        "2.07",
        ("comorbidity", "comorbidconditions"),
        "comorb|condition|riskfactor|syndrom",
    ),
    Field(
        "procedures",
        ("operation performed", "procedure", "procedure codes"),
        "3.09",
        ("procedure", "proccode"),
        "proc|operation|surger",
    ),
    Field("patient", _PATIENT, "1.03"),
    Field("hospital_number", ("local patient identifier", "local patient id", "patient case record number")),
    Field("centre", ("center", "hospital", "hospital identifier", "hospital code", "unit", "orgid")),
    Field(
        "operation_date", (*OPERATION_COLUMNS, "date of procedure", "date of visit", "rdop", "date"), "3.01"
    ),
    Field("operation_year", ("year of operation", "procedure year", "year of procedure", "year")),
    Field("operation_month", ("month of operation", "procedure month", "month of procedure", "month")),
    Field("birth_date", (*BIRTH_COLUMNS, "rdob")),
    Field("birth_year", ("dob year", "year of birth")),
    Field("birth_month", ("dob month", "month of birth")),
    Field("discharge_date", ("date of discharge",), "4.01"),
    Field("discharge_age", ("discharge age years", "age at discharge", "age at discharge years", "raodis")),
    Field("discharge_status", (), "4.03"),
    Field("death_date", ("date of death",)),
    Field("death_age", ("death age years", "age at death", "age at death years", "age of death", "raod")),
    Field("follow_up_date", ("follow up end", "end of follow up", "date last known alive")),
    Field("status_30d", (*_STATUS, *_DIED)),
    Field("bypass_time", ("total bypass time",), "3.10"),
    Field("synthetic"),
)
HEADERS = tuple(name for field in FIELDS for name in field.names)


def find_fields(table: SourceTable, others: Sequence[str] = ()) -> tuple[SourceTable, dict[str, list[str]]]:
    """The table with a section of its mapping for each field that it has, and each such field's columns.

    ``others`` are further names that the job reads, whose sections are kept.
    """
    table.mapping.check_sections([field.name for field in FIELDS], [*HEADERS, *others, *table.columns])
    entries = {name: entry for name in others if (entry := table.mapping.get(name))}
    columns = {}
    for field in FIELDS:
        entry = table.mapping.get(*field.names) or Entry()
        usual = _usual_columns(table, field)
        if field.name == "patient" and (local := table.mapping.get("hospital_number")) and local.column:
            usual = [column for column in usual if column != table.require(local.column)]
        if entry.constant is None and not entry.columns and (column := _only(table, field, usual)):
            entry = entry.model_copy(update={"column": column})
        if entry.column is not None:
            column = table.require(entry.column)
            columns[field.name] = [column, *_continuations(table, field, column, column in usual)]
        elif entry.constant is not None or entry.born:
            columns[field.name] = []
        if field.name in columns or entry != Entry():
            entries[field.name] = entry
    born, on = (columns.get(name) for name in ("birth_date", "operation_date"))
    if "age" in others and "age" not in entries and born and on:
        entries["age"] = Entry(born=born[0], on=on[0])
    mapping = ColumnMapping({name: entry.model_dump(exclude_none=True) for name, entry in entries.items()})
    mapping.path = table.mapping.path
    return replace(table, mapping=mapping), columns


def column_setting(field: str) -> Setting:
    """The option that says which column holds a field."""
    return Setting("columns", {field: "NAME"})


def possible_continuations(table: SourceTable, columns: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The unused columns that may hold more of a field's codes, each with that field.

    They are named like it, as "Other comorbidities" is, or have no name and follow it.
    """
    fields = sorted((field for field in FIELDS if field.hints), key=lambda field: field.name)
    owners = {column: name for name, held in columns.items() for column in held}
    found, before = {}, None
    for position, column in enumerate(table.columns, start=1):
        key = name_key(column)
        if column in owners:
            before = owners[column]
        elif column != unnamed(position):
            before = next((field.name for field in fields if re.search(field.hints, key)), None)
            before = None if _OTHER_CODES.search(key) else before
        if (
            column not in owners
            and before
            and before in {field.name for field in fields}
            and columns.get(before)
        ):
            found[column] = before
    return found


def _split(header: str) -> tuple[str, str]:
    """A header's field number, if it has one, and the key of its words."""
    match = _NUMBERED.fullmatch(header)
    return (f"{match[1]}.{match[2]}", name_key(match[3])) if match else ("", name_key(header))


def _usual_columns(table: SourceTable, field: Field) -> list[str]:
    """The columns with the best claim: by the field's own name, its number, its synonyms, then its stems."""
    headers = {column: _split(column.removesuffix(" (2)")) for column in table.columns}

    def called(name: str) -> list[str]:
        return [column for column, (_, words) in headers.items() if words == name_key(name)]

    numbered = [column for column, (number, _) in headers.items() if number and number == field.number]
    claims = (
        called(field.name),
        numbered,
        *map(called, field.synonyms),
        *(called(f"{stem}{first}") for stem in field.stems for first in "1a"),
    )
    return next(filter(None, claims), [])


def _only(table: SourceTable, field: Field, columns: list[str]) -> str | None:
    if len(columns) > 1 and not field.stems:
        raise TableError(
            "congenital.several_columns",
            "{table} has several columns that could be {name}: {columns}.",
            "Choose one with {option}.",
            table=table.name,
            name=field.name,
            columns=listed(columns),
            option=column_setting(field.name),
        )
    return columns[0] if columns else None


def _continuations(table: SourceTable, field: Field, first: str, is_usual: bool) -> list[str]:
    """The columns that carry on a list of codes: ``Dx 2`` or ``Dx b`` after ``Dx``, ``Procedure.2`` after 3.09."""
    if not field.stems:
        return []
    names = (*field.stems, *field.names) if is_usual else ()
    stems = {_stem(first), *map(name_key, names)} - {""}
    carries_on = re.compile(f"(?:{'|'.join(stems) or '$'}){_ORDINAL}")
    return [
        column
        for column in table.columns
        for number, words in [_split(column)]
        if column != first
        and (
            carries_on.fullmatch(words)
            or (_LETTERED.fullmatch(column) and _stem(column) in stems)
            or (is_usual and number == field.number)
        )
    ]


def _stem(header: str) -> str:
    """The key of a header's words, without the number or letter that says which of several columns it is."""
    lettered = _LETTERED.fullmatch(header)
    return _split(lettered[1] if lettered else header)[1].rstrip("0123456789")
