"""A logistic model's figures: odds ratios, effect plots and the nomogram."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from periop.arrays import FloatArray
from periop.development.methods.logistic.profiles import EffectProfile
from periop.link import expit, logit
from periop.reports import figures, formats
from periop.reports.document import Axes, Figure
from periop.stats.estimate import Estimate, normal_quantile

_RISKS = (0.01, 0.1, 0.5, 0.05, 0.001, 0.2, 0.9, 0.02, 0.005, 0.3, 0.7, 0.0001, 0.002, 0.4, 0.6, 0.8, 0.99)
_Mark = tuple[float, str, Sequence[int]]
"""A place on a scale, its text, and the tiers that it may take: negative ones are above the line."""
_ABOVE, _BELOW, _ANYWHERE = (-1,), (1,), (-1, 1, -2, 2)
_CHARACTER = 1.35  # points of the nomogram that a character covers


def draw_ratios(ratios: Mapping[str, Estimate], figure: Figure) -> None:
    axes = figure.add_subplot(xscale="log", xlabel="Odds ratio")
    ends = [
        end for each in ratios.values() for end in (each.low, each.estimate, each.high) if end is not None
    ]
    axes.set_xlim(max(min([*ends, 1]) / 1.2, 1e-3), min(max([*ends, 1]) * 1.2, 1e4))
    axes.axvline(1, **figures.REFERENCE)
    figures.intervals(axes, range(len(ratios)), list(ratios.values()))
    figures.name_rows(axes, [figures.shortened(label, 40) for label in ratios])
    figures.number_axis(axes.xaxis)


def draw_effects(profiles: Sequence[EffectProfile], level: float, figure: Figure) -> None:
    """Each number's curve, on one scale of risk."""
    panels = figures.panels(figure, len(profiles))
    for axes, profile in zip(panels, profiles, strict=True):
        log_odds = profile.log_odds[: len(profile.x)]
        margin = normal_quantile(level) * profile.errors[: len(profile.x)]
        axes.set(yscale="log", xlabel=figures.shortened(profile.label, 40))
        axes.fill_between(
            profile.x, expit(log_odds - margin), expit(log_odds + margin), alpha=0.2, linewidth=0
        )
        axes.plot(profile.x, expit(log_odds))
    lows, highs = zip(*(axes.get_ylim() for axes in panels), strict=True)
    for axes in panels:
        axes.set_ylim(max(min(lows), max(highs) / 1e5), min(max(highs), 1))
        figures.percent_axis(axes.yaxis)
    panels[0].set_ylabel("Risk")


def draw_nomogram(profiles: Sequence[EffectProfile], figure: Figure) -> None:
    """Harrell's form: the predictor with the widest effect spans 100 points."""
    from matplotlib.ticker import MaxNLocator

    def round_numbers(low: float, high: float, most: int = 10) -> list[float]:
        found = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
        return [float(each) for each in found if low <= each <= high]

    axes = figure.add_subplot(xlim=(-5, 105), ylim=(len(profiles) + 2.6, -0.6), xticks=[], frame_on=False)
    axes.grid(False)
    axes.tick_params(length=0)
    per_point = max(float(np.ptp(each.log_odds)) for each in profiles) / 100
    _scale(axes, 0, 100, [(points, str(points), _ABOVE) for points in range(0, 101, 10)])
    for row, profile in enumerate(profiles, start=1):
        points = (profile.log_odds - profile.log_odds.min()) / per_point
        of_numbers, of_levels = np.split(points, [len(profile.x)])
        marks: list[_Mark] = [
            (*level, _ANYWHERE) for level in zip(of_levels.tolist(), profile.levels, strict=True)
        ]
        if len(profile.x):
            marks += _number_marks(profile.x, of_numbers, round_numbers(profile.x[0], profile.x[-1]))
        _scale(axes, row, float(points.max()), marks)
    lowest = profiles[0].typical + sum(float(each.log_odds.min()) - each.typical for each in profiles)
    # Totals beyond a risk of 99% would only crowd the rest.
    most = sum(float(np.ptp(each.log_odds)) for each in profiles) / per_point
    most = min(most, max(100, (math.log(99) - lowest) / per_point))
    totals = [(100 * total / most, formats.trimmed(total), _ABOVE) for total in round_numbers(0, most)]
    _scale(axes, len(profiles) + 1, 100, totals)
    ends = expit(np.array([lowest, lowest + most * per_point]))
    risks = [*_RISKS, *round_numbers(ends[0], ends[1], 6)]
    at: FloatArray = 100 * (logit(np.array(risks).clip(1e-9, 1 - 1e-9)) - lowest) / per_point / most
    named = {
        formats.exact_percent(risk): place
        for risk, place in zip(risks, at, strict=True)
        if 0 <= place <= 100.01
    }
    _scale(axes, len(profiles) + 2, 100, [(place, text, _ABOVE) for text, place in named.items()])
    labels = ["Points", *(figures.shortened(each.label, 28) for each in profiles), "Total points", "Risk"]
    axes.set_yticks(range(len(labels)), labels)


def _number_marks(x: FloatArray, points: FloatArray, numbers: Sequence[float]) -> list[_Mark]:
    """The ends come first, so that they are not crowded out. Where a curve turns, its falling part is below."""
    slopes = np.gradient(points)
    turns = slopes.min() < -1e-9 and slopes.max() > 1e-9
    return [
        (
            float(np.interp(number, x, points)),
            formats.trimmed(number),
            (_BELOW if np.interp(number, x, slopes) < 0 else _ABOVE) if turns else _ANYWHERE[:2],
        )
        for number in (*numbers[:1], *numbers[:0:-1])
    ]


def _scale(axes: Axes, row: int, end: float, marks: Iterable[_Mark]) -> None:
    """A line with each mark in the first of its tiers that has room. One that fits in none is left out."""
    axes.hlines(row, 0, end, color=figures.INK, linewidth=0.9)
    taken: list[tuple[int, float, float]] = []
    for place, written, tiers in marks:
        text = figures.shortened(written, 16)
        reach = _CHARACTER * (len(text) + 0.6) / 2
        for tier in tiers:
            if all(tier != used or abs(place - other) >= reach + half for used, other, half in taken):
                taken.append((tier, place, reach))
                axes.vlines(place, row, row + math.copysign(0.08, tier), color=figures.INK, linewidth=0.7)
                axes.text(place, row + 0.2 * tier, text, ha="center", va="center", fontsize=7)
                break
