"""`plan`: the critical care that a policy of admitting patients above a risk would need."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import Calendar, Day, longest_gap, outside_period
from periop.cohort.ledger import Exclusion
from periop.cohort.load import load_cohort
from periop.cohort.options import CohortOptions
from periop.cohort.predictions import Prediction
from periop.errors import InputError, TableError, counted
from periop.monitoring.capacity.occupancy import FEWEST_DAYS
from periop.monitoring.capacity.ward import Demand, Ward
from periop.monitoring.operations import sift
from periop.monitoring.reading import (
    Sources,
    one_predictor,
    predictor_name,
    require_unit,
)
from periop.options import check_between
from periop.results import NOT_IN_JSON, Result
from periop.stats.checks import as_thresholds
from periop.tables.columns.dates import DateArray
from periop.tables.columns.loaded import LoadedTable, entry_for
from periop.tables.columns.mapping import missing_advice
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import table_name

THRESHOLDS = (0.01, 0.025, 0.05, 0.1, 0.2)
MOST_THRESHOLDS = 100
LONGEST_STAY = 730
LONGEST_PERIOD = 36_525
_NOT_DAYS = re.compile(r"(?i)hour|minute|(?:hrs|[\W_](?:h|hr|mins))\W*$")


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan(Result):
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
    **options: Unpack[CohortOptions],
) -> Plan:
    """Admissions per day at or above each risk ``threshold``, and the beds that are enough on ``coverage`` of days.

    ``stay`` is the days in critical care: a number, or a column. Days with no operations count as days. Wong and
    others, PLoS Med 2020;17:e1003253, propose this use of a risk model; the method is periop's.
    """
    thresholds = np.unique(as_thresholds(threshold))
    check_between("The number of thresholds", len(thresholds), 1, MOST_THRESHOLDS)
    if not 0.5 <= coverage <= 1:
        raise InputError(
            f"--coverage must be a share from 0.5 to 1, such as 0.95, not {coverage:g}.", field="coverage"
        )
    stay = _number_or_name(stay)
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
    calendar = Calendar.of(data, date)
    day = calendar.read(data, date)
    first, last = calendar.parse(start, "--from", options), calendar.parse(end, "--to", options)
    left_out = cohort.reasons | {"date missing": np.isnan(day)} | outside_period(day, first, last, calendar)
    included, exclusions = sift(left_out, cohort.outcome, table_name(data))
    low, high = _risk_bounds(prediction)
    if (high - low)[included].min() == 1:
        # None has a risk, and this explains why.
        cohort.without(~included, "outside the period").with_every_prediction()
    dated = day[cohort.included & ~np.isnan(day)]
    first = float(dated.min()) if first is None else first
    last = float(dated.max()) if last is None else last
    warnings = list(_check_period(dated, first, last, calendar))
    if undated := int((cohort.included & np.isnan(day)).sum()):
        warnings.append(f"The date is missing in {counted(undated, 'row')}, whose needs are not counted.")
    # Patients from before the period may still be in a bed during it.
    known = cohort.included & (day <= last)
    stays = None if stay is None else _stays(data, stay, known)
    if stays is not None:
        warnings += _missing_stays(stays, known & (high >= thresholds[0]))
    ward = Ward(
        (day[known] - first).astype(np.intp), None if stays is None else stays[known], int(last - first) + 1
    )
    warm_up = ward.warm_up(high[known] >= thresholds[0], first - dated.min())
    demands = tuple(
        ward.demand(each, low[known] >= each, high[known] >= each, coverage, warm_up)
        for each in thresholds.tolist()
    )
    return Plan(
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
        exclusions=exclusions,
        table=table_name(data),
        predictor=predictor_name(prediction),
        calendar=calendar,
        warnings=(*warnings, *_about_undecided(demands)),
        synthetic=cohort.synthetic,
        reading=cohort.reading,
        inputs=tuple(cohort.files),
    )


def _number_or_name(stay: float | str | None) -> float | str | None:
    try:
        days = None if stay is None else float(stay)
    except ValueError:
        return stay
    check_between("stay", days, 0.01, LONGEST_STAY)
    return days


def _risk_bounds(prediction: Prediction) -> tuple[FloatArray, FloatArray]:
    """The lowest and highest risk that each patient's answers allow; 0 and 1 if nothing can be said."""
    risks = prediction.risks
    low, high = (risks.low, risks.high) if risks else (prediction.values, prediction.values)
    return np.nan_to_num(low, nan=0.0), np.nan_to_num(high, nan=1.0)


def _stays(data: LoadedTable, stay: float | str, rows: BoolArray) -> FloatArray:
    if not isinstance(stay, str):
        return np.full(len(data), stay)
    require_unit(data, stay, "days")
    column = entry_for(data.table, stay).column or stay
    if any(_NOT_DAYS.search(name) for name in (stay, column)):
        raise TableError(f'The column "{column}" seems to be in hours or minutes, but --stay takes days.')
    stays = data.numbers(stay)
    if (wrong := rows & ((stays < 0) | (stays > LONGEST_STAY))).any():
        position = int(np.argmax(wrong))
        raise TableError(
            f"{data.place(stay, position)}: {stays[position]:g} is not a stay of 0 to {LONGEST_STAY} days. "
            + missing_advice(stay)
        )
    if np.isnan(stays[rows]).all():
        raise TableError(
            f'The column "{stay}" has no length of stay for these patients. Give --stay a number of days.'
        )
    return stays


def _missing_stays(stays: FloatArray, admitted: BoolArray) -> Iterator[str]:
    if missing := int((np.isnan(stays) & admitted).sum()):
        yield (
            f"The stay is missing for {counted(missing, 'patient')} who may be admitted. It was taken as the mean "
            "stay of the others admitted."
        )
    if (none := int(((stays == 0) & admitted).sum())) > admitted.sum() / 5:
        yield (
            f"The stay is 0 for {counted(none, 'patient')} who may be admitted, so they take no bed. If they were "
            "simply not admitted at the time, give --stay a number of days."
        )


def _check_period(day: FloatArray, first: float, last: float, calendar: Calendar) -> Iterator[str]:
    """Empty days lower every figure, so a mistyped date must not add thousands of them."""
    before, after = longest_gap(np.append(day[(day >= first) & (day <= last)], [first, last]))
    gap = f"There is no operation between {calendar.label(before)} and {calendar.label(after)}."
    if after - before > 366:
        raise TableError(
            f"{gap} If a date is mistyped, correct it, or choose the period with --from and --to."
        )
    check_between("The number of days", last - first + 1, 1, LONGEST_PERIOD)
    if after - before > 21:
        yield f"{gap} Those days count as days with no admissions; --from and --to can leave them out."
    if last - first + 1 < FEWEST_DAYS:
        yield (
            f"The period is only {counted(int(last - first) + 1, 'day')}, so these are the needs of this list alone, "
            "on top of any patients already in a bed. They say little about other weeks."
        )


def _about_undecided(demands: Sequence[Demand]) -> Iterator[str]:
    worst = max(demands, key=lambda demand: demand.undecided / (demand.admissions + 1))
    if worst.undecided > worst.admissions / 10:
        yield (
            f"At a threshold of {100 * worst.threshold:g}%, {counted(worst.undecided, 'patient')} could not be placed "
            f"above or below it, against {worst.admissions:,} admitted. The need may be higher than is shown."
        )
