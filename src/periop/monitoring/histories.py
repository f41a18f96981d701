"""From a table's columns to episodes and their outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import Calendar, Day
from periop.cohort.deaths import DatesOfDeath, read_deaths
from periop.cohort.load import Cohort
from periop.cohort.patients import joint_codes, read_patients
from periop.cohort.where import Condition
from periop.errors import InputError, TableError, counted, did_you_mean
from periop.messages import Message, Setting
from periop.monitoring.cautions import AS_GIVEN
from periop.monitoring.episodes import (
    count_reinterventions,
    fixed_episodes,
    on_patient,
    outside_episodes,
    over_patient,
    starts_episode,
)
from periop.monitoring.follow_up import Outcomes, outcomes_from_dates, outcomes_from_status
from periop.monitoring.reading import said_unknown
from periop.tables.columns.categories import Categories
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.spelling import name_key

_FEWEST_SHARED = 10
_SHORTEST_PERIOD = 21


class Status(NamedTuple):
    """A column of outcomes. An ``illegible`` one, such as "#REF!", is not ``known``, and nor is a blank."""

    event: BoolArray
    known: BoolArray
    illegible: BoolArray


@dataclass(frozen=True, eq=False)
class Histories:
    """Each row's patient and day, and ``first``, the row that starts its episode."""

    data: LoadedTable
    calendar: Calendar
    patient: IntArray
    day: FloatArray
    first: IntArray
    horizon: int
    identity: dict[str, Categories]
    """The columns that identify a patient."""
    left_out: dict[str, BoolArray]
    """The rows that start no episode, or may start none, by reason."""
    copies: BoolArray
    """The rows that repeat others, and so are no operations."""

    @property
    def later(self) -> BoolArray:
        """The operations that belong to an episode which another started."""
        return (self.first >= 0) & ~starts_episode(self.first)

    @property
    def reoperated(self) -> BoolArray:
        starts = starts_episode(self.first)
        return (
            count_reinterventions(
                self.patient, self.day, starts, ~starts & ~self.copies, horizon=self.horizon
            )
            > 0
        )

    def outcomes(
        self,
        status: Status | None,
        death_date: str | None,
        follow_up_end: Day | None,
        *,
        fatal: bool,
        first_record: bool,
    ) -> Outcomes:
        """A date of death overrules the ``status``."""
        death = DatesOfDeath(np.broadcast_to(np.nan, len(self.day)), np.zeros(len(self.day), dtype=bool))
        if death_date:
            death = read_deaths(self.data, death_date, self.calendar, self.day)
        stated = None
        if status is not None:
            undated = np.isnan(over_patient(np.fmin, self.patient, death.day))
            stated = outcomes_from_status(
                self.patient,
                np.where(undated, self.first, -1) if death_date else self.first,
                status.event,
                status.known,
                np.where(undated, self.day, np.nan) if death_date else self.day,
                illegible=status.illegible,
                fatal=fatal,
                first_record_only=first_record,
                horizon=self.horizon,
            )
            if not death_date and follow_up_end is None:
                return stated
        end = self._follow_up_end(follow_up_end)
        found = outcomes_from_dates(self.patient, self.day, death, end, status=stated, horizon=self.horizon)
        return Outcomes(found.event, found.left_out, (*(stated.warnings if stated else ()), *found.warnings))

    def _follow_up_end(self, given: Day | None) -> float | FloatArray:
        if given is None:
            last = np.fmax.reduce(self.day)
            hint = "" if np.isnan(last) else f" The last operation was on {self.calendar.label(last)}."
            raise InputError(
                "monitor.no_follow_up_end",
                "With {death_date}, say up to which day deaths are known, with {end}: a date, or a column of dates. "
                "Otherwise recent deaths would count before recent survivors.{hint}",
                death_date=Setting("death_date"),
                end=Setting("follow_up_end"),
                hint=hint,
                field="follow_up_end",
            )
        table = self.data.table
        if isinstance(given, str) and (table.mapping.get(given) or table.find(given)):
            return self.calendar.read(self.data, given)
        try:
            return float(self.calendar.parse(given, "follow_up_end", table.options) or 0)
        except InputError as error:
            raise InputError(
                "monitor.unclear_follow_up_end",
                "{cause} It may also be a column.{hint}",
                cause=error.message,
                hint=did_you_mean(str(given), table.columns),
                field="follow_up_end",
            ) from None

    def require_own_numbers(self, unit: IntArray, column: str) -> None:
        """Refuse identifiers that mostly recur in several units, as when each hospital counts from 1."""
        named = self.patient >= 0
        placed, last = named & (unit >= 0), np.zeros(self.patient.max(initial=0) + 1, dtype=np.int32)
        last[self.patient[placed]] = unit[placed]
        shared = len(np.unique(self.patient[placed & (last[self.patient] != unit)]))
        if shared >= max(_FEWEST_SHARED, np.count_nonzero(np.bincount(self.patient[named])) / 2):
            raise TableError(
                "monitor.patients_numbered_by_unit",
                '{table}: {shared:,} identifiers are each found under more than one "{column}", so they may be '
                "different patients.",
                "If units number their patients separately, give {both}.",
                "If they are the same patients, add {override}.",
                table=self.data.table.name,
                shared=shared,
                column=column,
                both=Setting("patient", [column, *self.identity]),
                override=AS_GIVEN,
            )

    def cautions(self, unit: IntArray | None, chosen: BoolArray) -> Iterator[Message]:
        """What the reader should know of how the ``chosen`` rows were grouped."""
        if nameless := int(((self.patient < 0) & (self.first >= 0) & chosen).sum()):
            yield Message(
                "episodes.no_patient",
                "The patient is missing in {rows}. Each was taken as an episode of its own, so a reoperation among "
                "them would count twice.",
                rows=counted(nameless, "row"),
            )
        later, starts = self.later & chosen, starts_episode(self.first) & chosen
        outside = (self.first < 0) & ~self.copies
        earlier = count_reinterventions(
            self.patient, self.day, outside, starts & on_patient(self.patient, outside), horizon=self.horizon
        )
        if follow := len(np.unique(self.patient[earlier > 0])):
            yield Message(
                "episodes.follows_filtered_row",
                "For {patients}, an episode starts within {horizon} days of an operation that {where} left out, so a "
                "review of those other rows would count the same outcome.",
                "To compare hospitals or surgeons, name their column with {unit}.",
                patients=counted(follow, "patient"),
                horizon=self.horizon,
                where=Setting("where"),
                unit=Setting("unit"),
            )
        if unit is not None and (moved := int((later & (unit != unit[self.first])).sum())):
            yield Message(
                "episodes.unit_differs",
                "The unit differs from that of the episode's first operation in {rows}. An episode belongs to its "
                "first unit.",
                "If units number their patients separately, add the unit's column to {patient}.",
                rows=counted(moved, "row"),
                patient=Setting("patient"),
            )
        if same_day := int((later & (self.day == self.day[self.first])).sum()):
            yield Message(
                "episodes.same_day",
                "The date is that of the episode's first operation in {rows}. These count as reinterventions, so "
                "remove any that are parts of one operation.",
                rows=counted(same_day, "further row"),
            )
        if later.sum() > max(10, (later | starts).sum() / 3):
            yield Message(
                "episodes.many_later",
                "{rows} fell within an earlier operation's episode, which is unusually many.",
                "Check that {patient} identifies patients.",
                rows=counted(int(later.sum()), "row"),
                patient=Setting("patient"),
            )


def read_histories(
    cohort: Cohort, date: str, patient: Sequence[str], unit: str | None, where: Sequence[str], horizon: int
) -> Histories:
    """Without columns for the ``patient``, each operation is an episode.

    A condition that picks units or a stretch of time chooses among whole episodes, so that a death is in one unit's
    and one period's review alone. Any other says which rows are operations at all.
    """
    data = cohort.data
    calendar = Calendar.of(data, date)
    data.require_filled_down(date)
    day = calendar.read(data, date)
    identity = {name: read_patients(data, name) for name in patient}
    codes = joint_codes(identity.values(), len(day))
    illegible = np.zeros(len(day), dtype=bool)
    for name, column in identity.items():
        if not column.labels:
            raise TableError(
                "monitor.no_patients",
                '{table}, column "{column}": no row names a patient, so a death could count twice.',
                "Name another column with {option}.",
                table=data.table.name,
                column=name,
                option=Setting("patient"),
            )
        illegible |= said_unknown(data.cells(name), column.codes < 0)
    eligible = ~cohort.duplicates & ~illegible
    possible = eligible.copy()
    for condition in map(Condition.parse, where):
        meets, fails = condition.test(data)
        if name_key(condition.column) != name_key(unit or "") and not _is_period(meets, ~fails, day):
            eligible &= meets
            possible &= ~fails
    first = fixed_episodes(codes, day, eligible=eligible, horizon=horizon)
    left_out = outside_episodes(codes, day, first, possible, illegible)
    if (possible & ~eligible).any():
        widest = fixed_episodes(codes, day, eligible=possible, horizon=horizon)
        left_out["follows an operation that may meet the conditions"] = ~starts_episode(widest)
    return Histories(data, calendar, codes, day, first, horizon, identity, left_out, cohort.duplicates)


def _is_period(rows: BoolArray, possible: BoolArray, day: FloatArray) -> bool:
    """Whether these are all the rows of three weeks or more, as those of one year are, but for any in doubt."""
    start, end = (extreme.reduce(day[rows], initial=np.nan) for extreme in (np.fmin, np.fmax))
    within = (day >= start) & (day <= end)
    return bool(end - start >= _SHORTEST_PERIOD and possible[within].all() and rows[within].mean() > 0.9)
