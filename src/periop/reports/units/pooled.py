"""Performance in each unit and pooled, as sentences, tables and forest plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from periop.errors import counted
from periop.reports import figures, formats
from periop.reports.document import Axes, Block, Bullets, Chart, Figure, Table
from periop.stats.meta_analysis import PooledEstimate
from periop.stats.performance.units import POOLED_MEASURES, PooledPerformance, UnitPerformance

MOST_NAMED = 40
POOLING_METHOD = (
    "Units were pooled by random effects (Debray and others, BMJ 2017;356:i6460): the logit of the AUROC with "
    "DeLong’s variance, the log of observed/expected (O/E) with variance (1 − O/n)/O, and the calibration slope. The "
    "variance between units was estimated by REML. Confidence intervals are Hartung and Knapp’s, with a variance no "
    "smaller than the usual one, and prediction intervals are on k − 2 degrees of freedom for k units. If the median "
    "unit has fewer than 10 events, or fewer than k, O/E comes instead from a Poisson model of the counts with a "
    "normal random effect (Stijnen and others, Stat Med 2010;29:3046). Otherwise a unit with no events enters O/E "
    "with 0.5 added to O and to E. A unit is left out of any measure for which it has no standard error."
)
_DECIMALS = {"auroc": 3, "observed_expected": 2, "calibration_slope": 2}
# Intervals run off the edge beyond these, so that one tiny unit does not squash the others.
_WIDEST = {"auroc": (0.0, 1.0), "observed_expected": (0.05, 20.0), "calibration_slope": (-1.0, 3.0)}


@dataclass(frozen=True)
class AcrossUnits:
    """One predictor. ``kind`` is what the units are, such as "hospital"."""

    label: str
    units: Mapping[str, UnitPerformance]
    pooled: PooledPerformance
    kind: str
    event: str
    level: float

    @property
    def measures(self) -> list[str]:
        is_risk = any(each.expected is not None for each in self.units.values())
        return list(POOLED_MEASURES) if is_risk else ["auroc"]

    @property
    def percent(self) -> str:
        return formats.exact_percent(self.level)


def pooled_blocks(predictors: Sequence[AcrossUnits]) -> list[Block]:
    blocks: list[Block] = [
        Bullets([finding(each) for each in predictors], summary=True),
        _pooled_table(predictors),
    ]
    for number, each in enumerate(predictors, start=1):
        suffix = f"-{number}" * (number > 1)
        blocks += [
            Chart(
                f"forest{suffix}",
                f"{formats.capitalised(each.label)} in each unit, with {each.percent} confidence intervals. The "
                "diamond is the pooled estimate and its interval, and the bar below it is the prediction interval. "
                "A line that reaches the edge goes on beyond it.",
                partial(draw_forest, each, each.measures),
                height=1.3 + 0.2 * min(len(each.units), MOST_NAMED),
            ),
            _units_table(each, f"units{suffix}", summary=len(predictors) == 1),
        ]
    return blocks


def finding(found: AcrossUnits) -> str:
    pooled = {name: getattr(found.pooled, name) for name in found.measures}
    averages = [
        f"{POOLED_MEASURES[name]} {formats.number(each.estimate)}"
        for name, each in pooled.items()
        if each.estimate is not None
    ]
    label = formats.capitalised(found.label)
    if not averages:
        return f"{label}: too few units have figures to pool."
    ranges = [
        f"{POOLED_MEASURES[name]} {_prediction(each, 2)}"
        for name, each in pooled.items()
        if each.prediction_low is not None
    ]
    elsewhere = (
        f"In another like these, expect {formats.joined(ranges)} ({found.percent} prediction intervals)."
        if ranges
        else "It takes three to say what to expect in another."
    )
    return f"{label}, in the average of {counted(len(found.units), 'unit')}: {formats.joined(averages)}. {elsewhere}"


def _prediction(pooled: PooledEstimate, decimals: int) -> str:
    low, high = pooled.prediction_low, pooled.prediction_high
    if low is None or high is None:
        return formats.ABSENT
    return formats.composed(
        "{low} to {high}", "", low=formats.number(low, decimals), high=formats.number(high, decimals)
    )


def _pooled_table(predictors: Sequence[AcrossUnits]) -> Table:
    rows, notes = [], []
    for each in predictors:
        for name in each.measures:
            pooled = getattr(each.pooled, name)
            rows.append(
                {
                    "Predictor": each.label,
                    "Measure": formats.capitalised(POOLED_MEASURES[name]),
                    "Units": formats.count(pooled.units),
                    f"Pooled ({each.percent} CI)": formats.estimate(pooled, _DECIMALS[name]),
                    "Prediction interval": _prediction(pooled, _DECIMALS[name]),
                    "τ²": formats.number(pooled.tau2, 3),
                    "I²": formats.percent(pooled.i2),
                }
            )
            subject = POOLED_MEASURES[name] + f" of {each.label}" * (len(predictors) > 1)
            is_counted = name == "observed_expected" and each.pooled.from_counts
            notes += [
                (subject, pooled.note),
                (subject, "from a Poisson model, as events are few" * is_counted),
            ]
    return Table.of(
        "pooled",
        "Performance pooled over the units.",
        rows,
        note="τ² is the variance between units, of the logit of the AUROC and the log of O/E. I² is the share of the "
        f"variation that is beyond chance. {formats.notes(notes)}".strip(),
        labels=2,
        summary=True,
    )


def _units_table(found: AcrossUnits, name: str, *, summary: bool) -> Table:
    headings = {
        each: f"{formats.capitalised(POOLED_MEASURES[each])} ({found.percent} CI)" for each in found.measures
    }
    rows = (
        {
            "": unit,
            "Patients": formats.count(each.n),
            f"{found.event.capitalize()}s": formats.count(each.events),
        }
        | {heading: formats.estimate(getattr(each, measure)) for measure, heading in headings.items()}
        for unit, each in found.units.items()
    )
    caption, is_short = f"{formats.capitalised(found.label)} in each unit.", len(found.units) <= MOST_NAMED
    return Table.of(name, caption, rows, formats.capitalised(found.kind), summary=summary and is_short)


def draw_forest(found: AcrossUnits, measures: Sequence[str], figure: Figure) -> None:
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    count = len(found.units)
    step = max(1.0, count / MOST_NAMED)
    below = (count - 1 + 1.5 * step, count - 1 + 2.5 * step)
    for axes, measure in zip(panels, measures, strict=True):
        _draw_measure(axes, found, measure, below, 0.35 * step)
    names = [figures.shortened(name, 24) for name in found.units] if count <= MOST_NAMED else []
    panels[0].set_yticks([*range(len(names)), *below], [*names, "Pooled", "Another unit"])
    panels[0].set_ylim(below[1] + step, -step)
    for label in panels[0].get_yticklabels()[-2:]:
        label.set_fontweight("bold")


def _draw_measure(
    axes: Axes, found: AcrossUnits, measure: str, below: tuple[float, float], half: float
) -> None:
    estimates = [getattr(each, measure) for each in found.units.values()]
    pooled: PooledEstimate = getattr(found.pooled, measure)
    is_ratio, size = measure == "observed_expected", 4 if len(estimates) <= MOST_NAMED else 2
    figures.intervals(axes, range(len(estimates)), estimates, color=figures.INK, marker="s", markersize=size)
    if pooled.estimate is not None:
        across = [pooled.low, pooled.estimate, pooled.high, pooled.estimate]
        axes.fill(across, [below[0], below[0] - half, below[0], below[0] + half], color=figures.colour(0))
    if pooled.prediction_low is not None and pooled.prediction_high is not None:
        axes.hlines(below[1], pooled.prediction_low, pooled.prediction_high, figures.colour(1), linewidth=3)
    ends = [end for each in (*estimates, pooled) for end in (each.low, each.high) if end is not None]
    ends += [end for end in (pooled.prediction_low, pooled.prediction_high) if end is not None]
    points = [each.estimate for each in estimates if each.estimate]
    if measure != "auroc":
        axes.axvline(1, **figures.REFERENCE)
        points.append(1)
    widest = _WIDEST[measure]
    seen = [*points, *(min(max(end, widest[0]), widest[1]) for end in ends if end or not is_ratio)] or widest
    low, high = min(seen), max(seen)
    if is_ratio:
        axes.set(xscale="log", xlim=(low / 1.15, high * 1.15))
        figures.ratio_axis(axes.xaxis)
    else:
        margin = 0.04 * (high - low) or 0.05
        axes.set_xlim(low - margin, high + margin)
    axes.set_title(formats.capitalised(POOLED_MEASURES[measure]))
    axes.grid(axis="y", visible=False)
    axes.tick_params(axis="y", length=0)
