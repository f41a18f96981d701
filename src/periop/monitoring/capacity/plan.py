"""`plan`: the critical care that a policy of admitting patients above a risk would need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import Calendar, Day, about_gap, longest_gap, outside_period
from periop.cohort.ledger import Exclusion
from periop.cohort.load import load_cohort
from periop.cohort.options import CohortOptions
from periop.cohort.predictions import Prediction, check_certainties
from periop.errors import InputError, TableError, counted
from periop.messages import Message, Setting
from periop.monitoring.capacity.occupancy import FEWEST_DAYS
from periop.monitoring.capacity.stays import about_stays, number_or_name, read_stays
from periop.monitoring.capacity.ward import Demand, Ward
from periop.monitoring.reading import (
    Sources,
    one_predictor,
    predictor_name,
)
from periop.options import check_between, spelled_out
from periop.results import NOT_IN_JSON, Result
from periop.stats.checks import as_thresholds
from periop.tables.columns.dates import DateArray
from periop.tables.columns.loaded import LoadedTable
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import table_name

THRESHOLDS = (0.01, 0.025, 0.05, 0.1, 0.2)
MOST_THRESHOLDS = 100
LONGEST_PERIOD = 36_525


@dataclass(frozen=True, eq=False, kw_only=True)
class CapacityPlan(Result):
    n: int
    days: int
    """Every day of the period, with or without operations."""
    operating_days: int
    start: date | int
    end: date | int
    coverage: float
    stay: float | str | None
    warm_up: int
    """The first days, which the figures for beds leave out because earlier patients are not in the table."""
    thresholds: tuple[Demand, ...]
    dates: DateArray | IntArray = field(repr=False)
    rows: int
    excluded: int
    exclusions: tuple[Exclusion, ...]
    table: str
    predictor: str
    calendar: Calendar = field(metadata=NOT_IN_JSON, repr=False)


@spelled_out(CohortOptions)
def plan(
    table: TableSource,
    *,
    date: str,
    model: Sources = None,
    risk: Sources = None,
    risk_percent: Sources = None,
    threshold: ArrayLike = THRESHOLDS,
    stay: float | str | None = None,
    coverage: float = 0.95,
    start: Day | None = None,
    end: Day | None = None,
    where: str | Sequence[str] = (),
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    skip_unknown: bool = False,
    **options: Unpack[CohortOptions],
) -> CapacityPlan:
    """Admissions per day at or above each risk ``threshold``, and the beds that are enough on ``coverage`` of days.

    ``stay`` is the days in critical care: a number, or a column. Days with no operations count as days. Wong and
    others, PLoS Med 2020;17:e1003253, propose this use of a risk model; the method is periop's. ``skip_unknown``
    leaves out the rows whose stay cannot be read, or that have no date, even where that lowers the need.
    """
    thresholds = np.unique(as_thresholds(threshold))
    check_between("The number of thresholds", len(thresholds), 1, MOST_THRESHOLDS)
    if not 0.5 <= coverage <= 1:
        raise InputError(
            "plan.coverage",
            "{option} must be a share from 0.5 to 1, such as 0.95, not {value:g}.",
            option=Setting("coverage"),
            value=coverage,
            field="coverage",
        )
    stay = number_or_name(stay)
    cohort = load_cohort(
        table,
        options,
        predictors=[one_predictor(model, risk, risk_percent)],
        columns=[date, *([stay] if isinstance(stay, str) else [])],
        where=where,
        assume_normal=assume_normal,
        procedures=procedures,
    )
    data, (prediction,) = cohort.data, cohort.predictions
    check_certainties(prediction, cohort.included)
    calendar = Calendar.of(data, date)
    day = calendar.read(data, date)
    first, last = calendar.parse(start, "start", options), calendar.parse(end, "end", options)
    low, high = _risk_bounds(prediction)
    admissible = cohort.included & (high >= thresholds[0])
    warnings = list(_about_undated(data, date, admissible & np.isnan(day), admissible, skip=skip_unknown))
    cohort = cohort.without(np.isnan(day), "date missing")
    dated = day[cohort.included]
    # Patients from before the period may still be in a bed during it.
    known = cohort.included & (day <= (np.inf if last is None else last))
    ledger = cohort.ledger.without_each(outside_period(day, first, last, calendar))
    ledger.require_rows(table_name(data))
    stays = None
    if stay is not None:
        stays, illegible = read_stays(data, stay, known, known & admissible, skip_unknown=skip_unknown)
        ledger, known = ledger.without(illegible, "stay unknown or unreadable"), known & ~illegible
        warnings += about_stays(stays, known & admissible)
    included = ledger.require_rows(table_name(data)).included
    if (high - low)[included].min() == 1:
        # None has a risk, and this explains why.
        cohort.without(~included, "outside the period").with_every_prediction()
    first = float(dated.min()) if first is None else first
    last = float(dated.max()) if last is None else last
    warnings += _check_period(dated, first, last, calendar)
    ward = Ward(
        (day[known] - first).astype(np.intp), None if stays is None else stays[known], int(last - first) + 1
    )
    warm_up = ward.warm_up(high[known] >= thresholds[0], first - dated.min())
    demands = tuple(
        ward.demand(each, low[known] >= each, high[known] >= each, coverage, warm_up)
        for each in thresholds.tolist()
    )
    return CapacityPlan(
        n=int(included.sum()),
        days=ward.days,
        operating_days=len(np.unique(day[included])),
        start=calendar.value(first),
        end=calendar.value(last),
        coverage=coverage,
        stay=stay,
        warm_up=warm_up,
        thresholds=demands,
        dates=calendar.shown(np.arange(first, last + 1)),
        rows=len(day),
        excluded=int((~included).sum()),
        exclusions=ledger.exclusions,
        table=table_name(data),
        predictor=predictor_name(prediction),
        calendar=calendar,
        warnings=(*warnings, *_about_undecided(demands)),
        synthetic=cohort.synthetic,
        reading=cohort.reading,
        inputs=tuple(cohort.files),
    )


def _risk_bounds(prediction: Prediction) -> tuple[FloatArray, FloatArray]:
    """The lowest and highest risk that each patient's answers allow; 0 and 1 if nothing can be said."""
    risks = prediction.risks
    low, high = (risks.low, risks.high) if risks else (prediction.values, prediction.values)
    return np.nan_to_num(low, nan=0.0), np.nan_to_num(high, nan=1.0)


def _about_undated(
    data: LoadedTable, column: str, undated: BoolArray, admissible: BoolArray, *, skip: bool
) -> Iterator[Message]:
    """A patient with no date takes no bed, so many of them would make the plan too small."""
    rows = counted(count := int(undated.sum()), "patient")
    if count > max(2, admissible.sum() / 20) and not skip:
        raise TableError(
            "plan.many_undated",
            "{place}: the date is missing for {rows} who may be admitted, so the need would be too low.",
            "To plan for the others alone, add {override}.",
            place=data.place(column, int(np.argmax(undated))),
            rows=rows,
            override=Setting("skip_unknown", True),
        )
    if count:
        yield Message(
            "plan.undated",
            "The date is missing for {rows} who may be admitted, whose needs are not counted.",
            rows=rows,
        )


def _check_period(day: FloatArray, first: float, last: float, calendar: Calendar) -> Iterator[Message]:
    """Empty days lower every figure, so a mistyped date must not add thousands of them."""
    before, after = longest_gap(np.append(day[(day >= first) & (day <= last)], [first, last]))
    gap = about_gap(before, after, calendar)
    if after - before > 366:
        raise TableError(
            "plan.long_gap",
            "There is no operation between {before} and {after}. If a date is mistyped, correct it.",
            "Otherwise choose the period with {start} and {end}.",
            **gap,
        )
    check_between("The number of days", last - first + 1, 1, LONGEST_PERIOD)
    if after - before > 21:
        yield Message(
            "plan.gap",
            "There is no operation between {before} and {after}. Those days count as days with no admissions.",
            "{start} and {end} can leave them out.",
            **gap,
        )
    if last - first + 1 < FEWEST_DAYS:
        yield Message(
            "plan.short_period",
            "The period is only {days}, so these are the needs of this list alone, on top of any patients already in "
            "a bed. They say little about other weeks.",
            days=counted(int(last - first) + 1, "day"),
        )


def _about_undecided(demands: Sequence[Demand]) -> Iterator[Message]:
    worst = max(demands, key=lambda demand: demand.undecided / (demand.admissions + 1))
    if worst.undecided > worst.admissions / 10:
        yield Message(
            "plan.undecided",
            "At a threshold of {percent:g}%, {patients} could not be placed above or below it, against {admitted:,} "
            "admitted. The need may be higher than is shown.",
            percent=100 * worst.threshold,
            patients=counted(worst.undecided, "patient"),
            admitted=worst.admissions,
        )
