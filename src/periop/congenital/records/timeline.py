"""When each record's operation, discharge and death were: from dates or, in a pseudonymised extract, from ages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import Calendar, days_of
from periop.cohort.deaths import DatesOfDeath, read_deaths
from periop.congenital.records.extract import DAYS_IN_YEAR, Extract
from periop.congenital.records.fields import column_setting
from periop.errors import TableError, counted
from periop.messages import Message
from periop.monitoring.episodes import over_patient
from periop.monitoring.reading import require_unit
from periop.tables.columns.loaded import plain_number
from periop.vocabulary.inputs import NumberInput

_YEAR = NumberInput(name="year", label="Year", min=1900, max=2200, whole=True)
_MONTH = NumberInput(name="month", label="Month", min=1, max=12, whole=True)
_MID_MONTH = 14
_DEAD = "died|dead|death|deceased"
_NOT_DEAD = rf"\b(?:no|not|non|without)[\W_]*(?:{_DEAD})"
_MISTYPED_RECORDS = 20


@dataclass(frozen=True)
class Timeline:
    """Days are whole numbers, with NaN for those that are missing.

    ``operation``, ``discharge`` and ``death`` are exact relative to each other within a patient. ``when`` places the
    operation among other patients', and may be known only to the month, or not at all.
    """

    extract: Extract = field(repr=False)

    @cached_property
    def calendar(self) -> Calendar:
        if self.extract.has("operation_date"):
            return Calendar.of(self.extract.data, "operation_date")
        return Calendar()

    @cached_property
    def is_exact(self) -> bool:
        """Whether ``operation`` is a day of the calendar, and not the patient's age."""
        return self.extract.has("operation_date", "birth_date")

    @cached_property
    def operation(self) -> FloatArray:
        extract = self.extract
        if extract.has("operation_date"):
            return self.calendar.read(extract.data, "operation_date")
        age = extract.age.values
        if extract.age.is_rounded_to(0) and _has_repeats(extract):
            raise TableError(
                "congenital.no_days",
                "{table} has ages in whole years and no dates, so a patient's operations cannot be grouped into "
                "episodes.",
                "Name the column of dates with {option}.",
                table=extract.data.table.name,
                option=column_setting("operation_date"),
            )
        return _in_days(age) + (days_of(extract.data.dates("birth_date")) if self.is_exact else 0)

    @cached_property
    def when(self) -> FloatArray | None:
        if self.is_exact:
            return self.operation
        if (operated := self._mid_month("operation")) is not None:
            return operated
        born = self._mid_month("birth")
        return None if born is None else born + self.operation

    @cached_property
    def years(self) -> FloatArray:
        """The time of each operation in years: 2020.5 is the start of 2 July 2020."""
        if self.when is None or not self.calendar.dated:
            return np.full(len(self.extract), np.nan)
        return decimal_years(self.when)

    @cached_property
    def discharge(self) -> FloatArray:
        return self._event("discharge")

    @property
    def discharge_unknown(self) -> BoolArray:
        """A blank may be a child who is still in hospital, but "unknown" or "#REF!" may be any day."""
        undated, extract = np.isnan(self.discharge), self.extract
        return extract.said_unknown("discharge_date", undated) | extract.said_unknown(
            "discharge_age", undated
        )

    @cached_property
    def death(self) -> DatesOfDeath:
        """A child who died in hospital with no date of death is taken to have died on the day of discharge."""
        extract, dated = self.extract, None
        unknown = np.zeros(len(extract), dtype=bool)
        if extract.has("death_date") and self.is_exact:
            dated, unknown = read_deaths(extract.data, "death_date", self.calendar, self.operation)
        day = self._event("death", dated)
        if extract.has("death_age"):
            # An age at death that gives no day, for want of the age at operation, is still a death.
            states = extract.data.states("death_age")
            unknown = unknown | (states.value & np.isnan(day))
            if states.unknown.any():
                unknown |= read_deaths(extract.data, "death_age", Calendar(dated=False)).unknown
        unknown = unknown | extract.said_unknown("discharge_status", np.isnan(day) & ~self.died_in_hospital)
        if self.died_in_hospital.any():
            undated = np.isnan(over_patient(np.fmin, self._patients, day))
            day = np.where(self.died_in_hospital & undated, self.discharge, day)
        return DatesOfDeath(day, unknown)

    @cached_property
    def died_in_hospital(self) -> BoolArray:
        if not self.extract.has("discharge_status"):
            return np.zeros(len(self.extract), dtype=bool)
        texts, codes = self.extract.data.texts("discharge_status")
        return np.array([_says_died(text) for text in texts])[codes]

    @cached_property
    def mixed_up(self) -> BoolArray:
        """The records under an identifier that seems to be shared by children of different ages."""
        earliest, latest = (
            over_patient(extreme, self._patients, self._birth) for extreme in (np.fmin, np.fmax)
        )
        return latest - earliest > DAYS_IN_YEAR + 1

    @property
    def follow_up(self) -> FloatArray | None:
        """The day up to which each child's death would be known, if the extract says."""
        return self._event("follow_up") if self.extract.has("follow_up_date") else None

    def cautions(self) -> Iterator[Message]:
        """Doubts about episodes. Identifiers that mix up children throughout are an error."""
        extract = self.extract
        by_age = not extract.has("operation_date") or (
            extract.has("death_age") and not extract.has("death_date")
        )
        if by_age and extract.age.is_rounded_to(2):
            yield Message(
                "congenital.rounded_ages",
                "The ages are rounded and stand in for dates, so the 30 days of an episode are only approximate.",
            )
        if len(rows := extract.data.row_numbers[self.mixed_up]):
            caution = Message(
                "congenital.shared_identifier",
                "{table}: in {records} (first: row {row}), one identifier has ages that put the birth over a year "
                "apart, so they may be different children's.",
                "If centres number their own patients, name the column with {option}, not as the patient.",
                table=extract.data.table.name,
                records=counted(len(rows), "record"),
                row=int(rows[0]),
                option=column_setting("hospital_number"),
            )
            if len(rows) > max(_MISTYPED_RECORDS, len(extract) / 10):
                raise TableError(caution)
            yield caution

    @property
    def _patients(self) -> IntArray:
        patients = self.extract.patients
        return np.full(len(self.extract), -1) if patients is None else patients

    @cached_property
    def _birth(self) -> FloatArray:
        """The day from which each record's ages count."""
        if not self.is_exact:
            return np.zeros(len(self.extract))
        return self.operation - _in_days(self.extract.age.values)

    def _event(self, name: str, day: FloatArray | None = None) -> FloatArray:
        extract, dated, aged = self.extract, f"{name}_date", f"{name}_age"
        if extract.has(dated) and self.is_exact:
            day = self.calendar.read(extract.data, dated) if day is None else day
            undated = np.isnan(over_patient(np.fmin, self._patients, day))
            return np.where(undated, self._from_age(aged, undated), day) if extract.has(aged) else day
        if extract.has(aged):
            return self._from_age(aged, np.ones(len(extract), dtype=bool))
        if extract.has(dated):
            raise TableError(
                "congenital.no_operation_date",
                "{table} has a {name}, but no date of operation to count from.",
                "Name its column with {option}.",
                table=extract.data.table.name,
                name=dated,
                option=column_setting("operation_date"),
            )
        return np.full(len(extract), np.nan)

    def _from_age(self, name: str, needed: BoolArray) -> FloatArray:
        """A record that lacks its age at operation counts from the child's other records."""
        extract = self.extract
        require_unit(extract.data, name, "years")
        age = extract.data.numbers(name, plain_number("age").model_copy(update={"name": name, "max": 120}))
        given = age[~np.isnan(age)]
        if (needed & ~np.isnan(age)).any() and (extract.age.is_rounded_to(0) or not (given % 1).any()):
            raise TableError(
                "congenital.whole_ages",
                "{table}: the ages at operation or in {name} are whole numbers, so the days between them cannot be "
                "counted. Give both as years with a fraction (days over 365.25).",
                "Or name a column of dates with {option}.",
                table=extract.data.table.name,
                name=name,
                option=column_setting(name.replace("_age", "_date")),
            )
        birth = np.where(
            np.isnan(self._birth), over_patient(np.fmin, self._patients, self._birth), self._birth
        )
        return birth + _in_days(age)

    def _mid_month(self, name: str) -> FloatArray | None:
        year, month = f"{name}_year", f"{name}_month"
        if not (self.extract.has(year) and self.extract.has(month)):
            return None
        months = (
            12 * (self.extract.data.numbers(year, _YEAR) - 1970)
            + self.extract.data.numbers(month, _MONTH)
            - 1
        )
        firsts = days_of(np.nan_to_num(months).astype(np.int64).astype("datetime64[M]"))
        return np.where(np.isnan(months), np.nan, firsts + _MID_MONTH)


def decimal_years(days: FloatArray) -> FloatArray:
    """Days since 1970 as years, whose whole part is the calendar year."""
    year = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]").astype("datetime64[Y]")
    start, end = days_of(year), days_of(year + np.timedelta64(1, "Y"))
    return np.asarray(1970 + year.astype(np.int64) + (days - start) / (end - start))


def _in_days(years: FloatArray) -> FloatArray:
    return np.rint(years * DAYS_IN_YEAR)


def _has_repeats(extract: Extract) -> bool:
    patients = extract.patients
    return patients is not None and np.bincount(patients[patients >= 0]).max(initial=0) > 1


def _says_died(status: str) -> bool:
    """The audit writes ``D. Died in hospital``, or a code whose label speaks of death."""
    text = status.strip().casefold()
    return text == "d" or bool(re.search(_DEAD, text) and not re.search(_NOT_DEAD, text))
