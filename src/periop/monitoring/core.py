"""Monitoring from arrays, for any job that has its operations in hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from math import log
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray, narrowed
from periop.cohort.calendar import Calendar, Interval, outside_period
from periop.cohort.ledger import Ledger
from periop.cohort.units import check_unit_count
from periop.link import logit
from periop.monitoring.cautions import cautions, refuse_biased_outcomes, refuse_stray_dates
from periop.monitoring.comparison import compare_patients
from periop.monitoring.episodes import LATER_OPERATION
from periop.monitoring.follow_up import PENDING
from periop.monitoring.operations import ChartSettings, Operations, Subject
from periop.monitoring.result import Monitoring, Pending, Period
from periop.monitoring.tracks import CaseSeries, follow
from periop.parallel.tasks import side_by_side
from periop.results import TableReading
from periop.stats.checks import as_risk
from periop.stats.estimate import Estimate
from periop.stats.regression.logistic import FitError, fit_logistic
from periop.tables.columns.categories import Categories

ALL = "All"
NOT_RECORDED = "(not recorded)"
_YEAR = 365.25


def monitor_operations(
    operations: Operations,
    settings: ChartSettings | None = None,
    subject: Subject | None = None,
    *,
    warnings: Sequence[str] = (),
    synthetic: bool = False,
    reading: TableReading | None = None,
    inputs: Sequence[Path] = (),
) -> Monitoring:
    """VLAD, CUSUMs, predicted ranges, case mix and drift, for all the operations and for each unit.

    Records outside the period are left out first, then the ``filtered``, then those in ``left_out``, then any that
    still lack a day or a risk. Operations on one day keep their order.
    """
    settings, subject, calendar = settings or ChartSettings(), subject or Subject(), operations.calendar
    filtered = outside_period(operations.day, settings.start, settings.end, calendar) | {
        **operations.filtered
    }
    left_out = filtered | {
        **operations.left_out,
        "date missing": np.isnan(operations.day),
        "no risk": np.isnan(operations.risk),
    }
    # An episode's outcome belongs to its first operation alone.
    events = operations.outcome & ~left_out.get(LATER_OPERATION, np.False_)
    ledger = Ledger.of(len(events), events, operations.rows).without_each(left_out)
    included = ledger.require_rows(subject.table, subject.event).included
    order = _in_order_of_day(included, operations.day)
    series = CaseSeries.of(operations, order)
    as_risk(series.risk, ledger.used)
    first, last = operations.day[order[[0, -1]]]
    names, codes = _units_of(operations.unit, order, subject)
    recent_start = max(last - settings.recent + 1, first)
    track = partial(follow, recent_start=recent_start, settings=settings)
    # The trend goes first, as it needs the memory that the tracks will then keep.
    trend, periods, (whole,), units = side_by_side(
        lambda: _trend(series),
        lambda: tuple(_periods(series, calendar, settings.period)),
        lambda: track({ALL: series}),
        lambda: track(dict(zip(names, series.divided(codes), strict=True))) if len(names) > 1 else (),
        rows=len(order),
    )
    units = units or (replace(whole, unit=names[0]),)
    pending = np.flatnonzero(ledger.reasons.get(PENDING, []))
    result = Monitoring(
        **vars(whole),
        units=units,
        periods=periods,
        trend=trend,
        start=calendar.value(first),
        end=calendar.value(last),
        recent_start=calendar.value(recent_start),
        rows=ledger.rows,
        excluded=ledger.rows - len(order) - len(pending),
        exclusions=tuple(left for left in ledger.exclusions if left.reason != PENDING),
        pending=Pending(len(pending), int(operations.outcome[pending].sum())),
        target_run_length=None if settings.limit else settings.wanted_run_length,
        subject=subject,
        operations=operations,
        pending_positions=pending,
        synthetic=synthetic,
        reading=reading,
        inputs=tuple(inputs),
    )
    lost = [left for left in result.exclusions if left.reason not in (*filtered, LATER_OPERATION)]
    if not settings.as_given:
        refuse_stray_dates(result)
        refuse_biased_outcomes(result, ledger)
    return replace(result, warnings=(*warnings, *cautions(result, lost)))


def _in_order_of_day(included: BoolArray, day: FloatArray) -> IntArray:
    """Days are whole, and NumPy sorts narrow integers by radix."""
    rows: NDArray[Any] = np.flatnonzero(included).astype(np.int32)
    days = day[included]
    days -= days.min()
    return rows[np.argsort(days.astype(np.uint16) if days.max() < 2**16 else days, kind="stable")]


def _units_of(unit: Categories | None, order: IntArray, subject: Subject) -> tuple[list[str], IntArray]:
    """The units that have operations, and a code for each operation that rises with them.

    Those with no unit stay in, as a group of their own, so that no death is lost.
    """
    if unit is None:
        return [ALL], np.zeros_like(order)
    labels = (*unit.labels, NOT_RECORDED)
    # -1 takes the last entry. A table may itself use that label, and the two are then one group.
    codes = narrowed(np.append(np.arange(len(unit.labels)), labels.index(NOT_RECORDED)))[unit.codes[order]]
    names = list(compress(labels, np.bincount(codes)))
    check_unit_count(len(names), subject.unit)
    return names, codes


def _periods(series: CaseSeries, calendar: Calendar, interval: Interval | None) -> Iterator[Period]:
    day, outcome, risk = series.days, series.outcome, series.risk
    years = (day[-1] - day[0]) / _YEAR
    interval = interval or ("month" if years < 0.75 else "quarter" if years < 4 else "year")
    new_days = np.flatnonzero(np.append(True, day[1:] != day[:-1]))
    edges = new_days[1:][np.diff(calendar.periods(day[new_days], interval)) != 0]
    for days, outcomes, risks in zip(*(np.split(each, edges) for each in (day, outcome, risk)), strict=True):
        yield Period(
            period=calendar.period_label(days[0], days[-1], interval), **compare_patients(outcomes, risks)
        )


def _trend(series: CaseSeries) -> Estimate:
    """The odds ratio per year, from a logistic regression on time with the predicted log odds as an offset."""
    is_uncertain = (series.risk > 0) & (series.risk < 1)
    series = series if is_uncertain.all() else series.part(is_uncertain)
    outcome, days = series.outcome, series.days
    if min(events := np.count_nonzero(outcome), len(outcome) - events) < 10:
        return Estimate.not_estimable("fewer than 10 patients had one of the outcomes")
    if (days[-1] - days[0]) / _YEAR < 0.5:
        return Estimate.not_estimable("the operations span less than six months")
    design = np.ones((len(outcome), 2), order="F")
    np.subtract(days, days.mean(), out=design[:, 1])
    design[:, 1] /= _YEAR
    no_trend = [log(events / series.risk.sum()), 0]
    try:
        fit = fit_logistic(design, outcome, offset=logit(series.risk), start=no_trend)
    except FitError as error:
        return Estimate.not_estimable(error.reason)
    if abs(fit.coefficients[1]) + 2 * fit.standard_errors[1] > 20:
        return Estimate.not_estimable("the events are too close together in time")
    return Estimate.log_wald(np.exp(fit.coefficients[1]), fit.standard_errors[1], 0.95)
