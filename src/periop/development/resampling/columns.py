"""The columns that resampling has to respect: patients, strata, units and dates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.load import Cohort
from periop.cohort.patients import patient_codes
from periop.development.design.columns import periods
from periop.development.design.dataset import Dataset, Predictor
from periop.errors import InputError, TableError, counted
from periop.messages import Setting
from periop.options import several
from periop.stats.performance.discrimination import one_sided

_MOST_UNITS = 50


@dataclass(frozen=True)
class ResamplingColumns:
    """A ``patient``'s rows stay together. The values of ``unit``, such as years, are left out one at a time."""

    patient: str | Sequence[str] | None = None
    stratify: Sequence[str] = ()
    unit: str | None = None
    date: str | None = None
    test_from: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (*several(self.patient), *self.stratify, self.unit, self.date) if name]

    def with_dates(self, cohort: Cohort) -> Cohort:
        """The cohort without the rows that a temporal split could not place."""
        if self.date is None:
            return cohort
        return cohort.without(np.isnan(self._times(cohort, self.date)), f"{self.date} unknown")

    def split_in_time(self, cohort: Cohort, test_share: float) -> tuple[BoolArray | None, str | None]:
        """The included rows to test on, and the date or number at which they start."""
        if self.date is None:
            return None, None
        times = self._times(cohort, self.date)[cohort.included]
        if self.test_from is None:
            start = first_test_time(times, test_share)
        else:
            try:
                start = (
                    np.datetime64(self.test_from, "D") if times.dtype.kind == "M" else float(self.test_from)
                )
            except ValueError as error:
                example = "a date like 2024-03-31" if times.dtype.kind == "M" else "a number"
                raise InputError(
                    "resampling.unreadable_start",
                    '{option} must be {example}, not "{value}".',
                    option=Setting("test_from"),
                    example=example,
                    value=self.test_from,
                    field="test_from",
                ) from error
        later, written = times >= start, f"{start:.15g}" if isinstance(start, float) else str(start)
        if later.all() or not later.any():
            side = "before" if later.all() else "at or after"
            raise InputError(
                "resampling.empty_period",
                "No patient's {column} is {side} {start}.",
                "Choose another {option}.",
                column=self.date,
                side=side,
                start=written,
                option=Setting("test_from"),
            )
        return later, written

    def _times(self, cohort: Cohort, name: str) -> NDArray[Any]:
        """Dates, or plain numbers such as years and day numbers."""
        as_dates = cohort.data.kind(name, as_time=True) == "date" or re.fullmatch(
            r"\d{4}-\d\d-\d\d", self.test_from or ""
        )
        return cohort.data.dates(name) if as_dates else cohort.data.numbers(name)

    def arrange(
        self,
        cohort: Cohort,
        predictors: Sequence[Predictor],
        later: BoolArray | None = None,
        intercepts: IntArray | None = None,
    ) -> Dataset:
        """The included rows as `Dataset`. ``predictors`` must hold just those rows.

        ``intercepts`` are their units, for a method that gives each an intercept.
        """
        table, rows = cohort.data, cohort.included
        outcome = cohort.outcome[rows]
        if obstacle := one_sided(int(outcome.sum()), int((~outcome).sum())):
            raise TableError(
                "develop.one_outcome",
                "A model cannot be fitted to {rows} in which {obstacle}.",
                rows=counted(len(outcome), "row"),
                obstacle=obstacle,
            )
        strata = None
        if self.stratify:
            groups = np.column_stack([periods(table, name)[rows] for name in self.stratify])
            strata = np.unique(groups, axis=0, return_inverse=True)[1]
        units = intercepts
        if self.unit:
            units = periods(table, self.unit)[rows]
            check_units_to_leave_out("tune_by", self.unit, len(np.unique(units)), _MOST_UNITS)
        patients = patient_codes(table, several(self.patient))[rows] if self.patient else None
        return Dataset.of(predictors, outcome, patients=patients, units=units, strata=strata, later=later)


def first_test_time(times: NDArray[Any], share: float) -> Any:
    """The time from which the latest ``share`` of the rows lie. The earliest time is kept for fitting."""
    rising = np.sort(times)
    after_first = min(rising.searchsorted(rising[0], "right"), len(rising) - 1)
    return rising[max(int(len(rising) * (1 - share)), after_first)]


def check_units_to_leave_out(option: str, column: str, count: int, most: int) -> None:
    if not 2 <= count <= most:
        raise InputError(
            "resampling.unit_count",
            '{option} leaves out one value of "{column}" at a time, so it needs from 2 to {most} of them, not '
            "{count:,}.",
            option=Setting(option),
            column=column,
            most=most,
            count=count,
            field=option,
        )


def in_table_order(values: FloatArray, data: Dataset, cohort: Cohort) -> FloatArray:
    """A value for each row of the table, from one for each row of ``data``. Excluded rows get NaN."""
    spread = np.full(len(cohort.included), np.nan)
    spread[np.flatnonzero(cohort.included)[data.rows]] = values
    return spread
