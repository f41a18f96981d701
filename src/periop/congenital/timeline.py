"""When each record's operation, discharge and death were: from dates or, in a pseudonymised extract, from ages."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from periop.arrays import FloatArray
from periop.congenital.extract import DAYS_IN_YEAR, Extract
from periop.errors import TableError
from periop.monitoring.days import Calendar, days_of
from periop.tables.loaded import plain_number
from periop.vocabulary.inputs import NumberInput

_YEAR = NumberInput(name="year", label="Year", min=1900, max=2200, whole=True)
_MONTH = NumberInput(name="month", label="Month", min=1, max=12, whole=True)
_MID_MONTH = 14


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
                f"{extract.data.table.name} has ages in whole years and no dates, so a patient's operations cannot "
                "be grouped into episodes. Name the column of dates with --column operation_date=NAME."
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

    @cached_property
    def death(self) -> FloatArray:
        """A child who died in hospital with no date of death is taken to have died on the day of discharge."""
        death = self._event("death")
        if not self.extract.has("discharge_status"):
            return death
        texts, codes = self.extract.data.texts("discharge_status")
        died = np.array([_says_died(text) for text in texts])[codes]
        return np.where(died & np.isnan(death), self.discharge, death)

    @property
    def follow_up(self) -> FloatArray | None:
        """The day up to which each child's death would be known, if the extract says."""
        return self._event("follow_up") if self.extract.has("follow_up_date") else None

    @property
    def cautions(self) -> list[str]:
        if self.extract.has("operation_date") or not self.extract.age.is_rounded_to(2):
            return []
        return [
            "The ages are rounded and there are no dates, so the 30 days of an episode are only approximate."
        ]

    def _event(self, name: str) -> FloatArray:
        extract, dated, aged = self.extract, f"{name}_date", f"{name}_age"
        if extract.has(dated) and self.is_exact:
            return self.calendar.read(extract.data, dated)
        if extract.has(aged):
            age = extract.data.numbers(
                aged, plain_number("age").model_copy(update={"name": aged, "max": 120})
            )
            return self.operation + _in_days(age) - _in_days(extract.age.values)
        if extract.has(dated):
            raise TableError(
                f"{extract.data.table.name} has a {dated}, but no date of operation to count from. Name its "
                "column with --column operation_date=NAME."
            )
        return np.full(len(extract), np.nan)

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
    return text == "d" or any(word in text for word in ("died", "dead", "death"))
