"""The report of `periop.plan`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from periop.cohort.calendar import day_label
from periop.errors import counted
from periop.messages import Message, Setting
from periop.monitoring.capacity.occupancy import BLOCK_DAYS
from periop.monitoring.capacity.plan import CapacityPlan
from periop.monitoring.capacity.ward import Demand
from periop.reports import figures, formats
from periop.reports.builders import builder
from periop.reports.document import Block, Chart, Document, Figure, Section, Table, Text
from periop.reports.flow import flow_table
from periop.reports.monitoring.charts import BAND_95
from periop.reports.monitoring.timeline import time_axis
from periop.stats.estimate import Estimate

_USUAL_THRESHOLD = 0.05
_LONGEST_LIST = 31


@builder.register
def plan_document(result: CapacityPlan) -> Document:
    return Document(
        "Critical-care demand",
        f"{result.table}: {counted(result.n, 'operation')} in {counted(result.days, 'day')}, "
        f"{day_label(result.start)} to {day_label(result.end)}. Risks are from {result.predictor}.",
        [
            Section("What is needed", _needs(result)),
            Section("Day by day", _days(result)),
            Section("Rows", [flow_table(result.rows, result.exclusions, (result.n, 0))]),
            Section("Methods", _methods(result)),
        ],
    )


def _example(result: CapacityPlan) -> Demand:
    return min(result.thresholds, key=lambda demand: abs(demand.threshold - _USUAL_THRESHOLD))


def _cell(value: Estimate | None, decimals: int) -> str:
    if value is None or value.low is None:
        return formats.number(value.estimate if value else None, decimals)
    return formats.estimate(value, decimals)


def _needs(result: CapacityPlan) -> Iterator[Block]:
    example, covered = _example(result), f"{formats.exact_percent(result.coverage)} of days"
    yield Text(
        Message(
            "plan.needs",
            "Admitting every patient with a risk of {threshold} or more means {admissions}, or {daily} a day.",
            "{beds} would be enough on {covered}."
            if example.beds
            else "Give {stay} to turn admissions into beds.",
            threshold=formats.exact_percent(example.threshold),
            admissions=counted(example.admissions, "admission"),
            daily=formats.number(example.admissions_per_day.estimate),
            beds=example.beds and counted(int(example.beds.estimate or 0), "bed"),
            covered=covered,
            stay=Setting("stay"),
        ),
        summary=True,
    )
    intervals = example.admissions_per_day.note or "brackets hold 95% intervals"
    yield Table.of(
        "admissions",
        "Admissions",
        (
            {
                "Risk from": formats.exact_percent(demand.threshold),
                "Patients": formats.count(demand.admissions),
                "Share": formats.rate(demand.share),
                "Mean a day": _cell(demand.admissions_per_day, 2),
                f"At most, on {covered}": _cell(demand.admissions_covering, 0),
                "Peak": formats.count(demand.most_admissions),
                "Undecided": formats.count(demand.undecided),
            }
            for demand in result.thresholds
        ),
        note=f"{formats.capitalised(intervals)}. Undecided patients lack something that could put them on either side "
        "of the threshold, and are not among the admissions.",
        summary=True,
    )
    if result.stay is not None:
        stay = (
            f"the stays in “{result.stay}”" if isinstance(result.stay, str) else f"a {result.stay:g}-day stay"
        )
        rows = (
            {
                "Risk from": formats.exact_percent(demand.threshold),
                f"Enough on {covered}": _cell(demand.beds, 0),
                "If the undecided come too": formats.count(demand.beds_with_undecided),
                "Mean in use": _cell(demand.mean_beds, 1),
                "Peak": formats.count(demand.peak_beds),
            }
            for demand in result.thresholds
        )
        note = "For these patients only. Unplanned and medical admissions need beds too."
        yield Table.of("beds", f"Beds, with {stay}", rows, note=note, summary=True)
    if len(result.thresholds) > 1:
        yield Chart("thresholds", "Demand at each threshold.", partial(_draw_thresholds, result), height=3)


def _days(result: CapacityPlan) -> Iterator[Block]:
    example = _example(result)
    what = "Admissions" if example.daily_beds is None else "Beds in use"
    caption = f"{what} on each day, at a threshold of {formats.exact_percent(example.threshold)}."
    yield Chart("days", caption, partial(_draw_days, result, example), height=2.8)
    if result.days <= _LONGEST_LIST:
        yield Table(
            "days",
            f"Admissions on each day{'' if result.stay is None else ', and in brackets the beds in use'}",
            ["Day", *(f"From {formats.exact_percent(demand.threshold)}" for demand in result.thresholds)],
            [
                [
                    day_label(day),
                    *(
                        f"{each.daily_admissions[index]:,}"
                        + ("" if each.daily_beds is None else f" ({each.daily_beds[index]:,})")
                        for each in result.thresholds
                    ),
                ]
                for index, day in enumerate(result.dates.tolist())
            ],
            summary=True,
        )


def _methods(result: CapacityPlan) -> Iterator[str]:
    yield (
        f"A patient is admitted on the day of the operation if their risk by {result.predictor} is at or above the "
        f"threshold. Every day of the period counts; there were operations on {result.operating_days:,} of the "
        f"{result.days:,}. Wong and others (PLoS Med 2020;17:e1003253) propose using risk to plan critical care; this "
        "method is periop’s own, and has not been tested against real occupancy."
    )
    if result.stay is not None:
        filling = (
            f" The figures for beds start after {counted(result.warm_up, 'day')}, as until then patients from before "
            "the table would still have been there."
        )
        yield (
            "A stay is rounded up to whole days, and takes a bed from the day of the operation; the bed is free again "
            f"on the day of discharge. Each row is an admission of its own.{filling if result.warm_up else ''}"
        )
    yield (
        f"Intervals for daily figures come from resampling blocks of {BLOCK_DAYS} days. They reflect chance from week "
        "to week, but not seasons, growth in activity or errors in the risks."
    )


def _draw_thresholds(result: CapacityPlan, figure: Figure) -> None:
    axes, demands = figure.subplots(), result.thresholds
    x = [demand.threshold for demand in demands]
    covering = [demand.beds or demand.admissions_covering for demand in demands]
    means = [demand.mean_beds or demand.admissions_per_day for demand in demands]
    low, high = (np.array([getattr(each, end) for each in covering], dtype=float) for end in ("low", "high"))
    axes.fill_between(x, low, high, color=BAND_95, alpha=0.6, linewidth=0)
    for index, (label, series) in enumerate(
        ((f"Enough on {formats.exact_percent(result.coverage)} of days", covering), ("Mean", means))
    ):
        values = np.array([each.estimate for each in series])
        axes.plot(x, values, marker="o", label=label, clip_on=False, **figures.line_style(index))
    axes.set_xscale("log")
    axes.set_ylim(0, None)
    axes.locator_params(axis="y", integer=True)
    axes.set(xlabel="Admit from this risk", ylabel="Admissions a day" if result.stay is None else "Beds")
    figures.percent_axis(axes.xaxis)
    if len(x) <= 8:
        axes.set_xticks(x)
    figures.legend_below(figure, axes)


def _draw_days(result: CapacityPlan, demand: Demand, figure: Figure) -> None:
    axes, days = figure.subplots(), result.dates.astype(np.int64)
    daily = demand.daily_admissions if demand.daily_beds is None else demand.daily_beds
    axes.stairs(daily, np.append(days, days[-1] + 1) - 0.5, fill=True, color=figures.colour(0), alpha=0.55)
    enough = (demand.beds or demand.admissions_covering).estimate or 0
    label = f"Enough on {formats.exact_percent(result.coverage)} of days"
    axes.axhline(enough, color=figures.colour(1), linewidth=1.1, label=label)
    axes.set_ylim(0, 1.1 * max(daily.max(), 1))
    axes.set_ylabel("Admissions" if demand.daily_beds is None else "Beds in use")
    axes.locator_params(axis="y", integer=True)
    time_axis(axes, days[0] - 0.5, days[-1] - 0.5, dated=result.calendar.dated, ticks=9)
    figures.legend_below(figure, axes)
