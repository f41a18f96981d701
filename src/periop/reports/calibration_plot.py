"""The calibration plot: observed against predicted risk, in groups and as a smooth curve."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from periop.reports import figures
from periop.reports.document import Axes, Figure
from periop.stats.performance.calibration_curve import CalibrationCurve
from periop.stats.performance.curves import RiskProfile
from periop.stats.performance.groups import RiskGroup

LOWEST_SHOWN = 1e-5
_STRIP, _BINS = 0.1, 30  # the histogram's share of the plot's height, and its bars


class CalibrationPanel(NamedTuple):
    title: str
    groups: Sequence[RiskGroup]
    curve: CalibrationCurve | None
    colour: int
    profile: RiskProfile | None = None
    """For a histogram of the risks above the plot."""


def draw_calibration(
    panels: Sequence[CalibrationPanel],
    figure: Figure,
    *,
    across: int = 3,
    observed: str = "Observed rate",
    same_axes: bool = True,
    linear: bool = False,
) -> list[Axes]:
    """Risks of one outcome share the ``same_axes``, so that they can be compared."""
    everyone = [group for panel in panels for group in panel.groups]
    grid = figures.panels(figure, len(panels), across)
    for axes, panel in zip(grid, panels, strict=True):
        limits = calibration_limits(everyone if same_axes else panel.groups, linear=linear)
        _draw_panel(axes, panel.groups, panel.curve, limits, figures.colour(panel.colour))
        axes.set_title(panel.title, y=1 + 1.2 * _STRIP * bool(panel.profile))
        axes.set_xlabel("Predicted risk")
        if panel.profile:
            _draw_spread(axes, panel.profile, limits, figures.colour(panel.colour))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(observed)
    return grid


def calibration_limits(groups: Sequence[RiskGroup], *, linear: bool = False) -> tuple[float, float]:
    """Axis limits that fit the groups. A lower limit above 0 asks for a log scale, as rare outcomes need."""
    means = [group.mean_risk for group in groups if group.mean_risk > 0] or [1]
    highest = max(max(group.highest, group.observed.estimate or 0) for group in groups)
    if linear or not is_skewed(max(min(means), LOWEST_SHOWN), max(means)):
        return 0, min(1.0, 1.25 * highest) or 1
    lowest = min(*means, *(group.observed.estimate or 1 for group in groups))
    return max(lowest / 2, LOWEST_SHOWN), min(1.0, 1.5 * highest)


def _draw_panel(
    axes: Axes,
    groups: Sequence[RiskGroup],
    curve: CalibrationCurve | None,
    limits: tuple[float, float],
    colour: str,
) -> None:
    floor, scale = limits[0], "log" if limits[0] else "linear"
    axes.set(xscale=scale, yscale=scale, xlim=limits, ylim=limits, box_aspect=1)
    axes.plot(limits, limits, **figures.REFERENCE)
    if curve:
        axes.fill_between(
            curve.risk, curve.low.clip(floor), curve.high.clip(floor), color=colour, alpha=0.18, linewidth=0
        )
        axes.plot(curve.risk, curve.observed, color=colour)
    rows = [
        (group.mean_risk, group.observed.estimate, group.observed.low, group.observed.high)
        for group in groups
    ]
    x, y, low, high = np.array(rows, dtype=np.float64).clip(floor).T
    axes.vlines(x, low, high, color=figures.INK, linewidth=0.8, zorder=3)
    is_below = (y == floor) & (floor > 0)
    for marker, which in (("o", ~is_below), ("v", is_below)):
        if which.any():
            axes.plot(x[which], y[which], marker, color=figures.INK, markersize=3.5, clip_on=False, zorder=4)
    figures.percent_axis(axes.xaxis, axes.yaxis)


def _draw_spread(axes: Axes, profile: RiskProfile, limits: tuple[float, float], colour: str) -> None:
    """Risks beyond the axis are in its end bars."""
    edges = (np.geomspace if limits[0] else np.linspace)(*limits, _BINS + 1)
    at, below = profile.cut_offs[:-1], profile.patients
    if profile.expected is not None and np.allclose(np.diff(profile.expected), at * np.diff(below)):
        inner = below[np.searchsorted(at, edges[1:-1])]  # every risk is a cut-off, so none is spread out
    else:
        inner = np.interp(edges[1:-1], at, below[:-1], left=0, right=below[-1])
    counts = np.diff(inner, prepend=0, append=below[-1])
    heights = 1.01 + _STRIP * counts / counts.max()
    style: dict[str, Any] = {"color": colour, "alpha": 0.45, "linewidth": 0, "clip_on": False}
    axes.stairs(heights, edges, baseline=1.01, fill=True, transform=axes.get_xaxis_transform(), **style)
    axes.set(xlim=limits, ylim=limits)


def is_skewed(lowest: float, highest: float) -> bool:
    """Whether a linear axis would crowd the low risks into a corner."""
    return lowest < 0.02 and highest > 10 * lowest
