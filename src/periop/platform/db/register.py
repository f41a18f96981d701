"""Loading a register of deaths."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl
from sqlalchemy import Connection, select

from periop.cohort.calendar import Calendar
from periop.cohort.deaths import read_deaths
from periop.errors import InputError, TableError, listed
from periop.messages import Setting
from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.queries import in_parts, put, set_setting, setting
from periop.platform.db.schema import deaths, identifiers, patients
from periop.platform.fhir.ingestion import mark_stale
from periop.platform.fhir.references import number_key
from periop.tables.columns.loaded import LoadedTable
from periop.tables.columns.mapping import Entry
from periop.tables.options import TableOptions
from periop.tables.table import SourceTable, open_table
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import name_key

_IDS = ("patient_id", "patient", "id")
_NHS_NUMBER = ("nhs number", "nhs no", "dec conf nhs number")
_PATIENT = (*_IDS, *_NHS_NUMBER, "hospital number", "hospital no", "record number", "mrn")
_DIED = ("died", "date of death", "death date", "dod", "reg date of death")
_STATUS = ("vital status", "patient status", "status", "deceased", "dead")
_SAYS_DEAD = r"(?i)^\s*(?:died|dead|deceased|expired|d|y|yes|true)\b"


@dataclass(frozen=True)
class RegisterReceipt:
    """Of the ``deaths`` listed, so many were ``matched`` to a patient, and of those so many are ``undated``."""

    deaths: int
    matched: int
    undated: int


def _key(number: str) -> str:
    """A spreadsheet drops leading zeros or adds ".0", and a death that is missed makes a survivor."""
    return number_key(re.sub(r"(?<=\d)\.0+$", "", number)).replace(" ", "").casefold().lstrip("0")


def _column(table: SourceTable, names: tuple[str, ...], holding: str) -> str:
    """The column that was given for the first of these names, or else one that has any of them."""
    if column := (table.mapping.get(names[0]) or Entry()).column or table.find(*names):
        return table.require(column)
    raise TableError(
        "register.no_column",
        "It is not clear which column of {table} has the {holding}: {columns}.",
        "Name it with {option}.",
        table=table.name,
        holding=holding,
        columns=listed(table.columns, 50),
        option=Setting("columns", {names[0]: "NAME"}),
    )


def _read(source: Path, options: TableOptions) -> tuple[list[tuple[str, date | None]], bool]:
    """Each death, and whether the patients' column is headed as ids."""
    with open_table(source, (*_PATIENT, *_DIED, *_STATUS), options) as table:
        patient, died = _column(table, _PATIENT, "patient's number"), _column(table, _DIED, "date of death")
        status = table.find(*_STATUS)
        data = LoadedTable(table, list(dict.fromkeys([patient, died, status or died])))
        found, who = read_deaths(data, died, Calendar()), data.identifiers(patient)
        has_death, is_named = ~np.isnan(found.day) | found.unknown, who.codes >= 0
        # A list of the dead may lack a date. A list of everybody who was traced has none for the living.
        undated = is_named & ~has_death & (has_death.sum() > (is_named & ~has_death).sum())
        if status:
            is_dead = data.cells(status).cast(pl.String).str.contains(_SAYS_DEAD).fill_null(value=False)
            undated |= is_dead.to_numpy() & ~has_death
        rows = np.flatnonzero(has_death | undated)
        if len(nameless := rows[who.codes[rows] < 0]):
            raise TableError(
                "register.no_patient",
                "{place}: a death names no patient.",
                place=data.place(patient, int(nameless[0])),
            )
        numbers = data.cells(patient).to_list()
    days = [
        None if found.unknown[at] or undated[at] else np.datetime64(int(found.day[at]), "D").item()
        for at in rows
    ]
    return [(as_text(numbers[at]).strip(), day) for at, day in zip(rows, days, strict=True)], name_key(
        patient
    ) in map(name_key, _IDS)


def _people(connection: Connection, *, by_id: bool) -> dict[str, set[str]]:
    """Who has each number. A stranger's record number may be one of our ids, so those count only where the column
    holds ids or the patient has no number."""
    own = (identifiers.c.id == patients.c.id) & (identifiers.c.kind == "Patient")
    query = select(patients.c.id, patients.c.person_id, identifiers.c.value).outerjoin(identifiers, own)
    people: dict[str, set[str]] = {}
    for name, person, number in connection.execute(query):
        for each in (number or name, *[name] * by_id):
            people.setdefault(_key(each), set()).add(person)
    return people


def load_register(
    database: Database,
    source: Path,
    until: date,
    caller: Caller,
    *,
    as_given: bool = False,
    **options: Unpack[TableOptions],
) -> RegisterReceipt:
    """Keep the deaths of the patients who are held, and that every death up to ``until`` is now on record."""
    if until > database.now().date():
        raise InputError("register.future", "{option} cannot be later than today.", option=Setting("until"))
    entries, by_id = _read(source, options)
    with database.writing() as connection:
        people = _people(connection, by_id=by_id)
        found: dict[str, date | None] = {}
        for number, day in entries:
            named = people.get(_key(number), set())
            for person in named:
                # Two dates, or two patients with the number, leave the outcome unknown.
                found[person] = day if len(named) == 1 and found.get(person, day) == day else None
        if entries and not found and not as_given:
            raise TableError(
                "register.matches_nobody",
                "None of the {deaths:,} deaths in {source} has a patient's id, record number or NHS number, so "
                "everybody would count as a survivor.",
                "If none of these patients did die, add {option}.",
                deaths=len(entries),
                source=source,
                option=Setting("as_given", True),
            )
        put(connection, deaths, [{"patient_id": name, "died": day} for name, day in found.items()], ["died"])
        set_setting(
            connection, "register_until", max(until.isoformat(), setting(connection, "register_until", ""))
        )
        for part in in_parts(found):
            mark_stale(connection, database.now(), patients.c.id.in_(part))
        log_access(connection, database.now(), caller, f"loaded a register of deaths, complete until {until}")
    return RegisterReceipt(len(entries), len(found), sum(day is None for day in found.values()))
