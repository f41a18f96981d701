"""The one drawing of decision curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from periop.arrays import FloatArray
from periop.reports import figures
from periop.stats.performance.net_benefit import NetBenefit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_decision_curves(
    curves: Sequence[tuple[int, str, Sequence[NetBenefit]]],
    treat_all: Sequence[NetBenefit],
    rate: float,
    figure: "Figure",
    thresholds: Sequence[float] = (),
    *,
    dotted: bool = False,
) -> None:
    """Each curve has its colour's number and its label. Dots mark the thresholds, where some are withheld."""
    axes = figure.add_subplot(xlabel="Threshold", ylabel="Net benefit per 1,000 patients")
    worthwhile = [at.threshold for *_, curve in curves for at in curve if (at.estimate or 0) > rate / 10]
    reach = max([*worthwhile, *thresholds, 0])
    end = next((limit for limit in (0.05, 0.1, 0.2, 0.3, 0.5) if limit >= 1.2 * reach), 1)
    for index, label, curve in curves:
        x, y, low, high = _arrays(curve)
        axes.fill_between(
            x, low, high, color=figures.colour(index), alpha=0.2 / len(curves) ** 0.6, linewidth=0
        )
        marker = "o" if dotted else None
        axes.plot(
            x, y, label=figures.shortened(label), marker=marker, markersize=2.5, **figures.line_style(index)
        )
    axes.plot(*_arrays(treat_all)[:2], label="Act on everyone", **figures.REFERENCE)
    axes.axhline(0, color=figures.INK, linewidth=0.9, label="Act on no one")
    axes.set(xlim=(0, end), ylim=(-250 * rate, 1100 * rate))
    axes.locator_params(axis="x", steps=[1, 2, 5, 10])
    figures.percent_axis(axes.xaxis)
    figures.legend_below(figure, axes)


def _arrays(curve: Sequence[NetBenefit]) -> FloatArray:
    rows = [(at.threshold, at.estimate, at.low, at.high) for at in curve]
    return np.asarray((np.array(rows, dtype=np.float64).reshape(-1, 4) * [1, 1000, 1000, 1000]).T)
