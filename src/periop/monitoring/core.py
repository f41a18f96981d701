"""Monitoring from arrays, for any job that has its operations in hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import Calendar, Interval, longest_gap, outside_period
from periop.cohort.ledger import Exclusion
from periop.errors import InputError, counted
from periop.link import logit
from periop.monitoring.comparison import compare_patients
from periop.monitoring.follow_up import PENDING, UNKNOWN
from periop.monitoring.operations import LATER_OPERATION, MOST_UNITS, Operations, Settings, Subject, sift
from periop.monitoring.result import Monitoring, Pending, Period
from periop.monitoring.tracks import follow
from periop.results import TableReading
from periop.stats.checks import as_risk
from periop.stats.estimate import Estimate
from periop.stats.regression.logistic import FitError, fit_logistic

ALL = "All"
NOT_RECORDED = "(not recorded)"
_YEAR = 365.25


def monitor_operations(
    operations: Operations,
    settings: Settings | None = None,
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
    settings, subject, calendar = settings or Settings(), subject or Subject(), operations.calendar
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
    included, exclusions = sift(left_out, events, subject.table, subject.event)
    order = np.flatnonzero(included)
    order = order[np.argsort(operations.day[order], kind="stable")]
    day, outcome = operations.day[order], operations.outcome[order]
    risk = as_risk(operations.risk[order], len(order))
    groups = _by_unit(operations, order, subject)
    recent_start = max(day[-1] - settings.recent + 1, day[0])
    whole = follow(ALL, operations, order, recent_start, settings)
    if len(groups) > 1:
        units = tuple(follow(unit, operations, rows, recent_start, settings) for unit, rows in groups.items())
    else:
        units = (replace(whole, unit=next(iter(groups))),)
    pending = _first_left_out_for(PENDING, left_out, len(included))
    result = Monitoring(
        **vars(whole),
        units=units,
        periods=tuple(_periods(day, outcome, risk, calendar, settings.period)),
        trend=_trend(day, outcome, risk),
        start=calendar.value(day[0]),
        end=calendar.value(day[-1]),
        recent_start=calendar.value(recent_start),
        rows=len(included),
        excluded=len(included) - len(order) - len(pending),
        exclusions=tuple(left for left in exclusions if left.reason != PENDING),
        pending=Pending(len(pending), int(operations.outcome[pending].sum())),
        target_run_length=None if settings.limit else settings.wanted_run_length,
        subject=subject,
        operations=operations,
        pending_positions=pending,
        synthetic=synthetic,
        reading=reading,
        inputs=tuple(inputs),
    )
    unknown = operations.day[_first_left_out_for(UNKNOWN, left_out, len(included))]
    lost = [left for left in result.exclusions if left.reason not in (*filtered, LATER_OPERATION)]
    return replace(result, warnings=(*warnings, *_cautions(result, day, risk, unknown, lost)))


def _first_left_out_for(reason: str, left_out: dict[str, BoolArray], size: int) -> IntArray:
    remaining = np.ones(size, dtype=bool)
    for each, rows in left_out.items():
        if each == reason:
            return np.flatnonzero(remaining & rows)
        remaining &= ~rows
    return np.array([], dtype=np.intp)


def _by_unit(operations: Operations, order: IntArray, subject: Subject) -> dict[str, IntArray]:
    """Each unit's operations. Those with no unit stay in, as a group of their own, so that no death is lost."""
    if operations.unit is None:
        return {ALL: order}
    labels = (*operations.unit.labels, NOT_RECORDED)
    codes = operations.unit.codes[order] % len(labels)
    sizes = np.bincount(codes, minlength=len(labels))
    if (count := np.count_nonzero(sizes)) > MOST_UNITS:
        raise InputError(
            f'"{subject.unit}" has {count:,} different values, but at most {MOST_UNITS:,} units can be monitored.',
            field="unit",
        )
    parts = np.split(order[np.argsort(codes, kind="stable")], np.cumsum(sizes)[:-1])
    return {label: part for label, part in zip(labels, parts, strict=True) if len(part)}


def _periods(
    day: FloatArray, outcome: BoolArray, risk: FloatArray, calendar: Calendar, interval: Interval | None
) -> Iterator[Period]:
    years = (day[-1] - day[0]) / _YEAR
    interval = interval or ("month" if years < 0.75 else "quarter" if years < 4 else "year")
    edges = np.flatnonzero(np.diff(calendar.periods(day, interval))) + 1
    for days, outcomes, risks in zip(*(np.split(each, edges) for each in (day, outcome, risk)), strict=True):
        yield Period(
            period=calendar.period_label(days[0], days[-1], interval), **compare_patients(outcomes, risks)
        )


def _trend(day: FloatArray, outcome: BoolArray, risk: FloatArray) -> Estimate:
    """The odds ratio per year, from a logistic regression on time with the predicted log odds as an offset."""
    uncertain = (risk > 0) & (risk < 1)
    years, outcome = day[uncertain] / _YEAR, outcome[uncertain]
    if min(outcome.sum(), (~outcome).sum()) < 10:
        return Estimate.not_estimable("fewer than 10 patients had one of the outcomes")
    if np.ptp(years) < 0.5:
        return Estimate.not_estimable("the operations span less than six months")
    design = np.column_stack([np.ones(len(years)), years - years.mean()])
    try:
        fit = fit_logistic(design, outcome.astype(np.float64), offset=logit(risk[uncertain]))
    except FitError as error:
        return Estimate.not_estimable(error.reason)
    if abs(fit.coefficients[1]) + 2 * fit.standard_errors[1] > 20:
        return Estimate.not_estimable("the events are too close together in time")
    return Estimate.log_wald(np.exp(fit.coefficients[1]), fit.standard_errors[1], 0.95)


def _cautions(
    result: Monitoring, day: FloatArray, risk: FloatArray, unknown: FloatArray, lost: Sequence[Exclusion]
) -> Iterator[str]:
    event, case, calendar = result.subject.event, result.subject.case, result.operations.calendar
    ratio = result.observed_expected
    if ratio.is_above(3) or ratio.is_below(1 / 3):
        yield (
            f"The review has {counted(result.observed, event)} against {result.expected:,.1f} expected. Before reading "
            "on, check that the risks are for this outcome and on the right scale, and that the outcome is coded "
            "the right way round (--event)."
        )
    if certain := int((np.abs(risk - result.outcome) == 1).sum()):
        yield f"A risk of exactly 0 or 1 proved wrong for {counted(certain, case)}. Check that 0 does not mean missing."
    before, after = longest_gap(day)
    if after - before > _YEAR:
        yield (
            f"There is no {case} between {calendar.label(before)} and {calendar.label(after)}. If a date is "
            "mistyped, correct it, or choose the period with --from and --to."
        )
    lately = day > day[-1] - 30
    unknown_lately = int((unknown > day[-1] - 30).sum())
    if unknown_lately > max(lately.sum() / 4, len(unknown) / 2) and result.outcome[lately].any():
        yield (
            f"The outcome is unknown for {counted(unknown_lately, f'recent {case}')}, while {event}s of the same "
            "weeks are counted. If those are simply known sooner, the recent rate is inflated: give --follow-up-end."
        )
    rows, events = sum(left.n for left in lost), sum(left.events for left in lost)
    if events or rows > result.n / 20:
        yield (
            f"{counted(rows, 'row')}, with {counted(events, f'known {event}')}, could not be analysed and "
            f"{'is' if rows == 1 else 'are'} in no chart or total. The commonest reason: "
            f"{max(lost, key=lambda left: left.n).reason}."
        )
