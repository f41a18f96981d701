"""From a table's columns to episodes and their outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import Calendar, Day
from periop.cohort.patients import joint_codes, read_patients
from periop.cohort.where import Condition
from periop.errors import InputError, counted, did_you_mean
from periop.monitoring.episodes import count_reinterventions, fixed_episodes, over_patient, starts_episode
from periop.monitoring.follow_up import Outcomes, outcomes_from_dates, outcomes_from_status
from periop.monitoring.reading import read_deaths
from periop.tables.columns.loaded import Categories, LoadedTable
from periop.vocabulary.spelling import name_key

_SHORTEST_PERIOD = 21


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

    @property
    def later(self) -> BoolArray:
        """The operations that belong to an episode which another started."""
        return (self.first >= 0) & ~starts_episode(self.first)

    @property
    def reoperated(self) -> BoolArray:
        starts = starts_episode(self.first)
        return count_reinterventions(self.patient, self.day, starts, ~starts, horizon=self.horizon) > 0

    def outcomes(
        self,
        status: tuple[BoolArray, BoolArray] | None,
        death_date: str | None,
        follow_up_end: Day | None,
        *,
        fatal: bool,
        first_record: bool,
    ) -> Outcomes:
        """``status`` is each row's event and whether it is known. A date of death overrules it."""
        death = np.full(len(self.day), np.nan)
        if death_date:
            death = read_deaths(self.data, death_date, self.calendar, self.day)
        stated = None
        if status is not None:
            undated = np.isnan(over_patient(np.fmin, self.patient, death))
            stated = outcomes_from_status(
                self.patient,
                np.where(undated, self.first, -1),
                *status,
                np.where(undated, self.day, np.nan),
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
                "With --death-date, say up to which day deaths are known, with --follow-up-end DATE or a column of "
                f"such dates. Otherwise recent deaths would count before recent survivors.{hint}",
                field="follow_up_end",
            )
        table = self.data.table
        if isinstance(given, str) and (table.mapping.get(given) or table.find(given)):
            return self.calendar.read(self.data, given)
        try:
            return float(self.calendar.parse(given, "--follow-up-end", table.options) or 0)
        except InputError as error:
            hint = did_you_mean(str(given), table.columns)
            raise InputError(f"{error} It may also be a column.{hint}", field="follow_up_end") from None

    def cautions(self, unit: IntArray | None, chosen: BoolArray) -> Iterator[str]:
        """What may be amiss with the column of patients, in the ``chosen`` rows."""
        if nameless := int(((self.patient < 0) & (self.first >= 0) & chosen).sum()):
            yield (
                f"The patient is missing in {counted(nameless, 'row')}. Each was taken as an episode of its own, so "
                "a reoperation among them would count twice."
            )
        later, starts = self.later & chosen, starts_episode(self.first) & chosen
        earlier = count_reinterventions(self.patient, self.day, self.first < 0, starts, horizon=self.horizon)
        if follow := len(np.unique(self.patient[earlier > 0])):
            yield (
                f"For {counted(follow, 'patient')}, an episode starts within {self.horizon} days of an operation that "
                "--where left out, so a review of those other rows would count the same outcome. To compare "
                "hospitals or surgeons, name their column with --unit."
            )
        if unit is not None and (moved := int((later & (unit != unit[self.first])).sum())):
            yield (
                f"The unit differs from that of the episode's first operation in {counted(moved, 'row')}. An episode "
                "belongs to its first unit. If units number their patients separately, repeat --patient with the "
                "unit's column."
            )
        if same_day := int((later & (self.day == self.day[self.first])).sum()):
            yield (
                f"The date is that of the episode's first operation in {counted(same_day, 'further row')}. These "
                "count as reinterventions, so remove any that are duplicates or parts of one operation."
            )
        if later.sum() > max(10, (later | starts).sum() / 3):
            yield (
                f"{counted(int(later.sum()), 'row')} fell within an earlier operation's episode, which is unusually "
                "many. Check that --patient identifies patients, and that rows are not repeated."
            )


def read_histories(
    data: LoadedTable, date: str, patient: Sequence[str], unit: str | None, where: Sequence[str], horizon: int
) -> Histories:
    """Without columns for the ``patient``, each operation is an episode.

    A condition that picks units or a stretch of time chooses among whole episodes, so that a death is in one unit's
    and one period's review alone. Any other says which rows are operations at all.
    """
    calendar = Calendar.of(data, date)
    day = calendar.read(data, date)
    identity = {name: read_patients(data, name) for name in patient}
    codes = joint_codes(identity.values(), len(day))
    eligible = np.ones(len(day), dtype=bool)
    for condition in map(Condition.parse, where):
        meets = condition.test(data)[0]
        if name_key(condition.column) != name_key(unit or "") and not _is_period(meets, day):
            eligible &= meets
    first = fixed_episodes(codes, day, eligible=eligible, horizon=horizon)
    return Histories(data, calendar, codes, day, first, horizon, identity)


def _is_period(rows: BoolArray, day: FloatArray) -> bool:
    """Whether these are all the rows of three weeks or more, as those of one year are."""
    start, end = (extreme.reduce(day[rows], initial=np.nan) for extreme in (np.fmin, np.fmax))
    return bool(end - start >= _SHORTEST_PERIOD and rows[(day >= start) & (day <= end)].all())
