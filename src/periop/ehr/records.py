"""The record tables, into which every source is read.

Times are on the hospital's clock. A time of exactly midnight stands for a date whose time is not known.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import cache, cached_property

import polars as pl

TIME = pl.Datetime("us")
ANY_TIME = datetime(1000, 1, 1)
"""Stands for text that is not a time, which is not the same as no time."""
NOT_AN_OPERATION = "a procedure that is not an operation"
UNKNOWN_WARD = "the type of ward is not understood"
_COMMON = 0.1
_TEXT, _FLAG = pl.String(), pl.Boolean()
_PERIOD = {"patient_id": _TEXT, "started": TIME, "ended": TIME}

SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "patients": {
        **{"patient_id": _TEXT, "born": TIME, "sex": _TEXT, "race": _TEXT, "zip": _TEXT},
        **{"died": TIME, "deceased": _FLAG},
    },
    "stays": {
        **{"patient_id": _TEXT, "stay_id": _TEXT, "admitted": TIME, "discharged": TIME, "inpatient": _FLAG},
        **{"admission_urgency": _TEXT, "admission_source": _TEXT, "died_in_hospital": _FLAG},
    },
    "operations": {
        **{"patient_id": _TEXT, "stay_id": _TEXT, "started": TIME, "system": _TEXT, "code": _TEXT},
        **{"description": _TEXT, "booked_system": _TEXT, "booked_code": _TEXT, "surgeon": _TEXT},
        "surgery_type": _TEXT,
    },
    "diagnoses": {
        **{"patient_id": _TEXT, "stay_id": _TEXT, "system": _TEXT, "code": _TEXT, "recorded": TIME},
        "present_on_admission": _FLAG,
    },
    "labs": {"patient_id": _TEXT, "test": _TEXT, "value": pl.Float64(), "taken": TIME, "reported": TIME},
    "medications": {"patient_id": _TEXT, "drug": _TEXT, "system": _TEXT, "code": _TEXT, "started": TIME},
    "icu": _PERIOD,
    "ventilation": _PERIOD,
    "deaths": {"patient_id": _TEXT, "died": TIME},
}
UNREAD: dict[str, pl.DataType] = {
    **{"patient_id": _TEXT, "kind": _TEXT, "stay_id": _TEXT, "time": TIME, "until": TIME},
    **{"present_on_admission": _FLAG, "about": _TEXT, "system": _TEXT, "code": _TEXT, "display": _TEXT},
    "cause": _TEXT,
}
"""Records that arrived and could not be used. ``kind`` is the table, and ``until`` an end or a time of reporting.

``about`` narrows the doubt to one test, one field or ``ITS_CODE``, or widens it to ``EVERYTHING``. Without it, the
record may be any one of its kind.
"""
ITS_CODE = "its code"
"""The code was understood, so the record could mean that and nothing else."""
EVERYTHING = "everything"
"""Any number of records may be missing, so even the latest result that was read may not be the latest."""
EVERYBODY = "\0"
"""The ``patient_id`` of a doubt that falls on every patient, until the tables are linked."""


@dataclass(frozen=True)
class SourceCoverage:
    """What a source records at all. Where it records nothing, having no row means "unknown" and not "no"."""

    labs: bool = True
    medications: bool = True
    medication_times: bool = True
    icu: bool = True
    ventilation: bool = True
    admission_flags: bool = True
    """Some diagnosis is marked as not present on admission. Marks of "present" alone cannot show a complication."""
    diagnoses: bool = True
    dates_of_death: bool = True
    tests: frozenset[str] | None = None
    """The laboratory tests that it has been seen to carry, or None if it is known to carry them all."""

    def carries(self, test: str) -> bool:
        return self.labs and (self.tests is None or test in self.tests)

    def deaths_go_by_dates(self, unread_discharges: int, stays: int) -> bool:
        """Whether deaths have dates and local discharge codes are the norm. Doubt would leave only the dead."""
        return self.dates_of_death and unread_discharges > _COMMON * stays

    def names(self) -> list[str]:
        """All that is carried, in a form that can be stored."""
        kinds = [each.name for each in fields(self) if getattr(self, each.name) is True]
        return [*kinds, *(f"test:{name}" for name in (["*"] if self.tests is None else sorted(self.tests)))]

    @classmethod
    def of_names(cls, names: Iterable[str]) -> "SourceCoverage":
        given = set(names)
        tests = frozenset(name.removeprefix("test:") for name in given if name.startswith("test:"))
        kinds = {each.name: each.name in given for each in fields(cls) if each.name != "tests"}
        return cls(**kinds, tests=None if "*" in tests else tests)

    def __or__(self, other: "SourceCoverage") -> "SourceCoverage":
        return self.of_names([*self.names(), *other.names()])


@dataclass(frozen=True, eq=False)
class Records:
    """Everything about some patients, with the columns in ``SCHEMAS``. Laboratory values are in standard units."""

    patients: pl.DataFrame
    stays: pl.DataFrame
    operations: pl.DataFrame
    diagnoses: pl.DataFrame
    labs: pl.DataFrame
    medications: pl.DataFrame
    icu: pl.DataFrame
    ventilation: pl.DataFrame
    deaths: pl.DataFrame
    unread: pl.DataFrame
    coverage: SourceCoverage

    def unread_of(self, *kinds: str) -> pl.DataFrame:
        found = [self._unread_by_kind[kind,] for kind in kinds if (kind,) in self._unread_by_kind]
        return pl.concat(found) if found else self.unread.clear()

    @cached_property
    def _unread_by_kind(self) -> dict[tuple[str, ...], pl.DataFrame]:
        return self.unread.partition_by("kind", as_dict=True) if self.unread.height else {}

    @classmethod
    def of(cls, tables: Mapping[str, pl.DataFrame], coverage: SourceCoverage | None = None) -> "Records":
        """A table that is not given is empty."""
        frames = {name: tables[name] if name in tables else _empty(name) for name in (*SCHEMAS, "unread")}
        return cls(**frames, coverage=coverage or SourceCoverage())


@cache
def _empty(table: str) -> pl.DataFrame:
    return pl.DataFrame(schema=SCHEMAS.get(table, UNREAD))


def nulls(name: str, kind: pl.DataType, rows: int) -> pl.Series:
    return _null(name, kind).new_from_index(0, rows)


@cache
def _null(name: str, kind: pl.DataType) -> pl.Series:
    return pl.Series(name, [None], kind)


def is_date_only(time: pl.Expr) -> pl.Expr:
    return time == time.dt.truncate("1d")


def at_latest(time: pl.Expr) -> pl.Expr:
    """The last moment that a time may stand for: itself, or the end of the day if it is only a date."""
    return pl.when(is_date_only(time)).then(time + timedelta(days=1, microseconds=-1)).otherwise(time)
