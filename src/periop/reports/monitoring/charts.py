"""The figures of a mortality review."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.monitoring.comparison import ObservedAgainstPredicted, PredictedRange
from periop.monitoring.result import Monitoring
from periop.monitoring.tracks import CENTILES, Track
from periop.reports import figures, formats
from periop.reports.document import Axes, Figure
from periop.reports.figures import COLOURS, GREY, INK, REFERENCE
from periop.reports.monitoring.timeline import moments, outline, time_axis

MOST_MARKS = 600
MOST_NAMED_LINES = 12
BAND_95, BAND_998, WINDOW = "#a9cbe3", "#dfecf5", "#f1f3f5"
_BLUE, _RED, _GREEN = COLOURS[:3]
_SIGNAL = {"marker": "D", "color": INK, "zorder": 4}
_MARKS = (("^", _GREEN), ("s", COLOURS[6]), ("D", COLOURS[4]))


def vlad(result: Monitoring, figure: Figure) -> None:
    """The whole period, and beside it the recent window, which starts again from zero."""
    start = _recent_position(result, result)
    if start:
        whole, recent = figure.subplots(1, 2, width_ratios=(2, 1))
        _vlad_panel(recent, result, result, start, ticks=4)
        recent.set_title("Recent window")
        recent.set_facecolor(WINDOW)
    else:
        whole = figure.subplots()
    _vlad_panel(whole, result, result)
    whole.set_title("Whole period")
    whole.set_ylabel(f"Expected minus observed {result.subject.event}s")
    figures.legend_below(figure, recent if start and len(recent.lines) > len(whole.lines) else whole)


def cusum(result: Monitoring, figure: Figure) -> None:
    axes = figure.subplots()
    _cusum_panel(axes, result, result)
    axes.set_ylabel("CUSUM")
    figures.legend_below(figure, axes)


def unit_tracks(result: Monitoring, units: Sequence[Track], figure: Figure) -> None:
    """A row for each unit: its VLAD, its recent window and its CUSUMs."""
    grid = figure.subplots(len(units), 3, squeeze=False, width_ratios=(3, 1.7, 3))
    for (whole, recent, right), unit in zip(grid, units, strict=True):
        _vlad_panel(whole, result, unit, ticks=5)
        _vlad_panel(recent, result, unit, _recent_position(result, unit), ticks=3, zoomed=True)
        _cusum_panel(right, result, unit, ticks=5)
        whole.set_title(figures.shortened(unit.unit, 28))
        whole.set_ylabel("VLAD")
        recent.set_title("Recent window", fontweight="normal", fontsize=8)
        recent.set_facecolor(WINDOW)
        right.set_ylabel("CUSUM")
    named = {str(line.get_label()): line for axes in grid.flat for line in axes.lines}
    shown = {label: line for label, line in named.items() if not label.startswith("_")}
    figure.legend(shown.values(), shown, loc="outside lower center", ncols=5)


def one_among_others(result: Monitoring, chosen: Track, figure: Figure) -> None:
    """Every unit's VLAD on one scale, with the chosen one picked out and its signals of doubled odds marked."""
    axes = figure.subplots()
    axes.axhline(0, **REFERENCE)
    _time_axis(axes, result, ticks=6)
    for unit in result.units:
        kept = outline(unit.vlad)
        colour = _RED if unit is chosen else GREY
        axes.plot(
            moments(unit.dates, kept),
            unit.vlad[kept],
            color=colour,
            linewidth=1.2,
            alpha=1 if unit is chosen else 0.45,
        )
        if unit is chosen:
            axes.lines[-1].set(label=figures.shortened(unit.unit), zorder=3)
            signalled = np.array(unit.cusum.signals, dtype=np.intp) - 1
            _mark(axes, unit, signalled, unit.vlad[signalled], "signal of doubled odds", **_SIGNAL)
    axes.plot([], [], color=GREY, alpha=0.45, label="The others")
    axes.set_ylabel(f"Expected minus observed {result.subject.event}s")
    figures.legend_below(figure, axes)


def _day(result: Monitoring, day: object) -> float:
    return float(np.array(day).astype(result.dates.dtype).astype(np.int64))


def _recent_position(result: Monitoring, track: Track) -> int:
    return int(np.searchsorted(track.dates.view(np.int64), int(_day(result, result.recent_start))))


def _time_axis(axes: Axes, result: Monitoring, ticks: int, *, recent: bool = False) -> None:
    first = _day(result, result.recent_start if recent else result.start)
    time_axis(axes, first, _day(result, result.end), dated=result.operations.calendar.dated, ticks=ticks)


def _vlad_panel(
    axes: Axes, result: Monitoring, track: Track, start: int = 0, *, ticks: int = 7, zoomed: bool = False
) -> None:
    zoomed = zoomed or start > 0
    axes.axhline(0, **REFERENCE)
    _time_axis(axes, result, ticks, recent=zoomed)
    if not zoomed and result.recent_start != result.start:
        axes.axvspan(_day(result, result.recent_start), _day(result, result.end) + 1, color=WINDOW, zorder=0)
    if start == track.n:
        return
    base, kept = track.vlad[start - 1] if start else 0, start + outline(track.vlad[start:])
    x, y = moments(track.dates, np.append(start, kept)), np.append(0, track.vlad[kept] - base)
    axes.plot(x, y, color=_BLUE, linewidth=1.1, drawstyle="steps-post")

    def show(marked: BoolArray, name: str, **style: Any) -> None:
        at = start + np.flatnonzero(marked[start:])
        _mark(axes, track, at, track.vlad[at] - base, name, **style)

    show(track.outcome, result.subject.event, marker="o", color=_RED, zorder=4)
    for index, (name, mark) in enumerate(track.marks.items()):
        marker, colour = _MARKS[index % len(_MARKS)]
        show(mark.marked, name, marker=marker, color=colour, markerfacecolor="none")


def _mark(axes: Axes, track: Track, at: IntArray, y: FloatArray, name: str, **style: Any) -> None:
    if 0 < (count := len(at)) <= MOST_MARKS:
        size = 3.6 if count <= 30 else 2.4 if count <= 100 else 1.5
        label = formats.capitalised(figures.shortened(name))
        axes.plot(
            moments(track.dates, at),
            y,
            linestyle="none",
            markersize=size,
            markeredgewidth=0.7,
            label=label,
            **style,
        )


def _cusum_panel(axes: Axes, result: Monitoring, track: Track, ticks: int = 9) -> None:
    """Doubled odds above the axis, and halved odds below it."""
    charts = ((track.cusum, 1, _RED, "Doubled odds"), (track.cusum_lower, -1, _BLUE, "Halved odds"))
    for chart, sign, colour, label in charts:
        kept = outline(chart.values)
        axes.plot(
            moments(track.dates, kept),
            sign * chart.values[kept],
            color=colour,
            linewidth=0.9,
            label=label,
            drawstyle="steps-post",
        )
    for chart, sign, *_ in charts:
        axes.axhline(sign * chart.limit, **REFERENCE, label="Limit" if sign > 0 else None)
    at = np.unique(np.array([*track.cusum.signals, *track.cusum_lower.signals], dtype=np.intp)) - 1
    upper, lower = track.cusum.values[at], track.cusum_lower.values[at]
    _mark(axes, track, at, np.where(upper >= track.cusum.limit, upper, -lower), "signal", **_SIGNAL)
    axes.set_ylim(-1.1 * track.cusum_lower.limit - 0.7, 1.1 * track.cusum.limit + 0.7)
    axes.yaxis.set_major_formatter(lambda value, _: formats.trimmed(abs(value)))
    _time_axis(axes, result, ticks)


def predicted_ranges(
    result: Monitoring, rows: Sequence[tuple[str, ObservedAgainstPredicted]], figure: Figure
) -> None:
    """Survival, or the rate of any other event, as a dot on each row's own predicted ranges."""
    axes, survival = figure.subplots(), result.subject.event == "death"
    n, places = np.array([found.n for _, found in rows]), np.arange(len(rows))

    def share(counts: Sequence[int]) -> FloatArray:
        return np.asarray(1 - counts / n if survival else counts / n)

    def band(ranges: Sequence[PredictedRange], colour: str, label: str) -> None:
        low, high = share([each.low for each in ranges]), share([each.high for each in ranges])
        axes.barh(places, high - low, 0.6, low, color=colour, label=label)

    axes.use_sticky_edges = False
    band([found.range_998 for _, found in rows], BAND_998, "99.8% predicted range")
    band([found.range_95 for _, found in rows], BAND_95, "95% predicted range")
    axes.plot(share([found.observed for _, found in rows]), places, "o", color=INK, label="Observed")
    figures.name_rows(axes, [figures.shortened(label) for label, _ in rows])
    low, high = axes.get_xlim()
    axes.set_xlim(max(low, -0.01 * (high - low)), min(high, 1 + 0.01 * (high - low)))
    axes.set_xlabel("Survival" if survival else f"{formats.capitalised(result.subject.event)} rate")
    figures.percent_axis(axes.xaxis)
    figures.legend_below(figure, axes)


def ratios(
    axes: Axes, x: Sequence[float], found: Sequence[ObservedAgainstPredicted], width: float, *, dot: float = 4
) -> None:
    """O/E as dots on upright bars, which are each one's own predicted ranges."""
    expected = np.array([each.expected or np.nan for each in found])
    for name, colour, label in (("range_998", BAND_998, "99.8%"), ("range_95", BAND_95, "95%")):
        low, high = (
            np.array([getattr(getattr(each, name), end) for each in found]) for end in ("low", "high")
        )
        axes.vlines(
            x, low / expected, high / expected, colour, linewidth=width, label=f"{label} predicted range"
        )
    axes.axhline(1, **{**REFERENCE, "zorder": 2})
    observed = np.array([each.observed for each in found]) / expected
    axes.plot(x, observed, "o", color=INK, markersize=dot, label="Observed", clip_on=False)
    axes.set_ylim(0, None)
    axes.set_ylabel("Observed / expected")


def many_units(result: Monitoring, figure: Figure) -> None:
    axes = figure.subplots()
    ratios(axes, [unit.expected for unit in result.units], result.units, 2.5, dot=2.5)
    axes.set_xlabel(f"Expected {result.subject.event}s")
    figures.legend_below(figure, axes)


def periods(result: Monitoring, figure: Figure) -> None:
    axes, count = figure.subplots(), len(result.periods)
    ratios(axes, range(count), result.periods, min(18, 300 / count))
    labelled = range(0, count, -(-count // 12))
    labels = [result.periods[index].period.replace(" ", "\n", 1).replace(" to ", "–\n") for index in labelled]
    axes.set_xticks(labelled, labels)
    axes.set_xlim(-0.6, count - 0.4)
    axes.grid(axis="x", visible=False)
    figures.legend_below(figure, axes)


def case_mix(result: Monitoring, figure: Figure) -> None:
    axes = figure.subplots()
    floor = max(min(unit.case_mix.centiles[1] for unit in result.units), 1e-4)

    def draw(track: Track, **style: Any) -> None:
        axes.plot(np.maximum(track.case_mix.centiles, floor), CENTILES, **style)

    if result.has_units and len(result.units) <= MOST_NAMED_LINES:
        for index, unit in enumerate(result.units):
            draw(unit, label=figures.shortened(unit.unit), linewidth=1.1, **figures.line_style(index))
    else:
        for unit in result.units[:: -(-len(result.units) // 200)] if result.has_units else ():
            draw(unit, color=GREY, alpha=0.3, linewidth=0.5)
        draw(result, color=_BLUE, label=f"All {result.subject.case}s")
    axes.set_xscale("log")
    axes.set_xlim(floor / 1.5, min(1, 1.5 * max(result.case_mix.centiles[-1], floor)))
    axes.set(xlabel="Predicted risk", ylabel=f"{result.subject.case.capitalize()}s at or below that risk")
    figures.percent_axis(axes.xaxis, axes.yaxis)
    figures.legend_below(figure, axes, columns=6)
