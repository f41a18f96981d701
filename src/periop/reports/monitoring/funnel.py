"""The report of `periop.funnel`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from periop.errors import counted
from periop.monitoring.funnel.result import Funnel, ShrunkenUnit
from periop.reports import figures, formats
from periop.reports.builders import builder
from periop.reports.document import Axes, Block, Bullets, Chart, Document, Figure, Section, Table
from periop.reports.flow import flow_table
from periop.reports.monitoring import ranges
from periop.reports.monitoring.charts import BAND_95, BAND_998
from periop.reports.units.odds_ratios import ODDS_RATIO_METHOD, odds_ratio_blocks

_MOST_LABELS = 20
_METHODS = {"additive": "the additive random-effects method", "multiplicative": "the multiplicative method"}


@builder.register
def funnel_document(result: Funnel) -> Document:
    flow = flow_table(
        result.rows, result.exclusions, (result.rows - result.excluded, result.observed), result.event
    )
    return Document(
        f"Funnel plot of {result.event}s by {result.unit}",
        f"{result.table}: {counted(len(result.units), 'unit')}, {counted(result.n, 'case')}, "
        f"{counted(result.observed, result.event)}",
        [
            Section("What was found", _findings(result)),
            Section("Units", _units(result)),
            Section("Shrunken odds ratios", _odds_ratios(result)),
            Section("Rows", [flow]),
            Section("Methods", _methods(result)),
        ],
    )


def _findings(result: Funnel) -> Iterator[Block]:
    outside = ranges.unit_findings(result.units, result.unit, result.event)
    yield Bullets([*outside, _standard(result), *_adjustment(result)], summary=True)
    yield ranges.brief_meaning()
    yield from ranges.small_counts(result.units)
    caption = "Each dot is a unit. The ranges narrow to the right, as chance matters less in larger units."
    yield Chart("funnel", caption, partial(_draw, result), height=4.2)
    yield from ranges.meaning(result.event, adjusted=result.target is None)


def _odds_ratios(result: Funnel) -> list[Block]:
    ratios = {unit.unit: unit.shrunken_odds_ratio for unit in result.units if isinstance(unit, ShrunkenUnit)}
    if result.between_units is None:
        return []
    allowance = f"given {result.predictor}" if result.predictor else "with no allowance for case mix"
    return odds_ratio_blocks(ratios, result.between_units, result.unit, result.event, allowance)


def _standard(result: Funnel) -> str:
    if result.target is None:
        source = f", from {result.predictor}" if result.predictor else ""
        return (
            f"Each unit is compared with its own expected {result.event}s{source}. Together, observed over expected "
            f"is {formats.estimate(result.observed_expected)}."
        )
    whose = "the target" if result.target_given else "the rate of all the units together"
    return f"Each unit is compared with {whose}, {formats.percent(result.target)}, with no allowance for case mix."


def _adjustment(result: Funnel) -> Iterator[str]:
    found = result.overdispersion
    if found.method and found.applied:
        yield f"The limits are widened for overdispersion by {_METHODS[found.method]} (Spiegelhalter, 2005)."
    elif found.method and found.phi.estimate is not None:
        yield f"By {_METHODS[found.method]} there is no overdispersion to allow for, so the limits are the exact ones."


def _units(result: Funnel) -> Iterator[Table]:
    units, heads = [(unit.unit, unit) for unit in result.units], (result.unit, "case", result.event)
    yield ranges.comparison_table("units", "Each unit against its own range", heads, units, summary=True)
    yield Table(
        "rates",
        "Crude rates",
        [
            formats.capitalised(result.unit),
            f"{formats.capitalised(result.event)} rate (95% CI)",
            "Expected rate",
        ],
        [[name, formats.rate(unit.rate), formats.percent(unit.expected / unit.n)] for name, unit in units],
    )


def _methods(result: Funnel) -> Iterator[str]:
    kind = (
        "Poisson distribution about its expected count" if result.target is None else "binomial distribution"
    )
    yield (
        f"A unit’s ranges come from the {kind} (Spiegelhalter, Stat Med 2005;24:1185). It is outside one if a count "
        "so extreme has a probability of at most 2.5%, or 0.1%, on that side. The curves are interpolated between "
        "whole counts, so that a dot is outside a curve exactly when the unit is outside its range. Rates have "
        "exact binomial intervals, and O/E exact Poisson ones."
    )
    if result.between_units:
        offset = "The log odds of each patient’s risk is an offset. " * bool(result.predictor)
        yield f"{ODDS_RATIO_METHOD} {offset}".strip()
    found = result.overdispersion
    if found.phi.estimate is None:
        yield f"Overdispersion is {found.phi.note}."
        return
    scale = "square-root" if result.target is None else "arcsine"
    widened = "The limits are not adjusted for it."
    if found.applied:
        how = (
            f"a variance between units of {formats.significant(found.spread.between)} is added"
            if found.method == "additive"
            else "the variance is multiplied by it"
        )
        widened = f"On that scale {how}, and no limit is narrower than the exact one."
    yield (
        f"The overdispersion factor is {formats.estimate(found.phi)}, with a 95% bootstrap interval; chance alone "
        f"gives 1 or somewhat less. It is the mean squared z-score on the {scale} scale, winsorised by 10% at each "
        f"end (Spiegelhalter, Qual Saf Health Care 2005;14:347). {widened}"
    )


def _draw(result: Funnel, figure: Figure) -> None:
    axes, event = figure.subplots(), result.event
    x = np.array([unit.expected if result.target is None else unit.n for unit in result.units])
    y = np.array([unit.observed for unit in result.units]) / x
    inner, outer = result.curves
    for curve, colour in ((outer, BAND_998), (inner, BAND_95)):
        label = f"{formats.exact_percent(curve.level)} range"
        axes.fill_between(curve.size, curve.low, curve.high, color=colour, linewidth=0, label=label)
    centre = 1 if result.target is None else result.target
    axes.axhline(centre, **figures.REFERENCE, label="As expected")
    outside = np.array([unit.position != "within" for unit in result.units])
    dots: dict[str, Any] = {"linestyle": "none", "markersize": 4.5 if len(x) < 80 else 3, "clip_on": False}
    axes.plot(x[~outside], y[~outside], marker="o", color=figures.INK, label="Within its 95% range", **dots)
    if outside.any():
        axes.plot(x[outside], y[outside], marker="D", color=figures.colour(1), label="Outside it", **dots)
    axes.set_xlim(outer.size[0], outer.size[-1])
    axes.set_ylim(0, 1.12 * max(y.max(), float(np.interp(np.quantile(x, 0.1), outer.size, outer.high)), 1e-3))
    if result.target is None:
        axes.set(xlabel=f"Expected {event}s", ylabel=f"Observed / expected {event}s")
    else:
        axes.set(xlabel="Cases", ylabel=f"{formats.capitalised(event)} rate")
        figures.percent_axis(axes.yaxis)
    figures.number_axis(axes.xaxis)
    named = np.argsort(~outside, kind="stable")[: len(x) if len(x) <= _MOST_LABELS else outside.sum()]
    if len(named) <= _MOST_LABELS:
        _label(axes, x, y, {index: figures.shortened(result.units[index].unit, 28) for index in named})
    figures.legend_below(figure, axes, columns=5)


def _label(axes: Axes, x: np.ndarray, y: np.ndarray, names: dict[int, str]) -> None:
    """Put each name at the first side of its dot where it covers no dot or earlier name."""
    across, up = np.interp(x, axes.get_xlim(), (0, 1)), y / axes.get_ylim()[1]
    point_across, point_up = 1 / axes.figure.bbox.width, 1 / axes.figure.bbox.height
    gap, letter, height = 6 * point_across, 4.7 * point_across, 9.7 * point_up
    taken = [(a - 0.006, a + 0.006, b - 0.01, b + 0.01) for a, b in zip(across, up, strict=True)]
    for index, name in names.items():
        a, b, width = across[index], up[index], letter * len(name)
        sides = [(a + gap, b - height / 2), (a - gap - width, b - height / 2)]
        sides += [
            (left, low) for low in (b + 0.013, b - 0.013 - height) for left in (a - width / 2, a, a - width)
        ]
        boxes = [
            (left, left + width, low, low + height) for left, low in sides if 0 < left < 1 - width and low > 0
        ]
        clear = (
            box
            for box in boxes
            if not any(box[0] < t[1] and t[0] < box[1] and box[2] < t[3] and t[2] < box[3] for t in taken)
        )
        if box := next(clear, boxes[0] if boxes else None):
            taken.append(box)
            edge, align = (box[1], "right") if box[1] <= a else (box[0], "left")
            axes.text(
                edge, box[2] + height / 2, name, transform=axes.transAxes, fontsize=7, ha=align, va="center"
            )
