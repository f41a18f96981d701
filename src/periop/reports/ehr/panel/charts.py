"""The figures of a panel's report. Each function draws into the figure that it is given last."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np

from periop.ehr.panel.results import CrossValidated, PanelOutcome
from periop.reports import figures, formats
from periop.reports.calibration_plot import CalibrationPanel, draw_calibration
from periop.reports.document import Axes, Figure

Tested = tuple[PanelOutcome, CrossValidated]
_ACROSS = 4
_ROW_HEIGHT = 2.0  # inches


def grid_height(panels: int) -> float:
    return 3.0 if panels <= 2 else _ROW_HEIGHT * figures.grid_shape(panels, _ACROSS)[0] + 0.3


def roc(groups: Mapping[str, Sequence[Tested]], figure: Figure) -> None:
    """The paper's Figure 3, with a dot at each cut-off."""
    grid = figure.add_gridspec(2, len(groups), height_ratios=[2.3, roc_legend_height(groups)])
    for column, (title, members) in enumerate(groups.items()):
        axes = figure.add_subplot(grid[0, column], box_aspect=1, xlim=(-0.01, 1), ylim=(0, 1.01), title=title)
        axes.plot([0, 1], [0, 1], **figures.REFERENCE)
        lines, labels = [], []
        for index, (outcome, validated) in enumerate(members):
            found, curve = validated.performance, validated.profile.roc
            assert curve
            lines += axes.plot(
                1 - curve.specificity, curve.sensitivity, linewidth=1.2, **figures.line_style(index)
            )
            labels.append(f"{figures.shortened(outcome.label, 28)}\n{formats.estimate(found.auroc, 3)}")
            at = (1 - (found.specificity.estimate or 0), found.sensitivity.estimate or 0)
            axes.plot(*at, "o", color=figures.colour(index), markeredgecolor="white", markersize=6, zorder=4)
        axes.set(xlabel="1 − specificity", ylabel="" if column else "Sensitivity")
        figures.percent_axis(axes.xaxis, axes.yaxis)
        below = figure.add_subplot(grid[1, column])
        below.set_axis_off()
        below.legend(lines, labels, loc="upper center", fontsize=7.5, borderaxespad=0).set_in_layout(False)


def roc_legend_height(groups: Mapping[str, Sequence[Tested]]) -> float:
    return 0.33 * max(map(len, groups.values())) + 0.1


def calibration(tested: Sequence[Tested], figure: Figure) -> None:
    panels = [
        CalibrationPanel("", validated.hosmer_lemeshow.groups, validated.calibration_curve, outcome.mortality)
        for outcome, validated in tested
    ]
    for axes in _titled(draw_calibration(panels, figure, across=_ACROSS, same_axes=False), tested):
        if axes.get_xscale() == "log" and axes.get_xlim()[1] > 30 * axes.get_xlim()[0]:
            axes.locator_params(axis="x", subs=[1])  # a small panel has room for the decades only


def predictiveness(tested: Sequence[Tested], figure: Figure) -> None:
    """Risk against its own centile, with the share of events and of non-events that lie above each centile."""
    panels = _titled(figures.panels(figure, len(tested), _ACROSS), tested)
    across = figures.grid_shape(len(tested), _ACROSS)[1]
    for number, (axes, (outcome, validated)) in enumerate(zip(panels, tested, strict=True), 1):
        profile, curve = validated.profile, validated.profile.roc
        assert curve
        centile, risk = profile.patients / profile.patients[-1], profile.cut_offs[:-1]
        prevalence = outcome.events / outcome.n
        axes.plot(centile[:-1], risk, label="Predicted risk (left)", zorder=3, **figures.line_style(0))
        axes.axhline(prevalence, color=figures.GREY, linewidth=0.7, label="Prevalence (left)")
        if cut_off := outcome.cut_off.estimate:
            axes.axvline(float(np.interp(cut_off, risk, centile[:-1])), label="Cut-off", **figures.REFERENCE)
        lowest = min(np.interp(0.02, centile[:-1], risk), prevalence) / 1.5
        axes.set(xlim=(0, 1), yscale="log", ylim=(lowest, 1), xticks=[0, 0.5, 1])
        right = axes.twinx()
        right.set(ylim=(0, 1), yticks=[0, 0.5, 1])
        right.grid(False)
        right.tick_params(labelsize=7, labelright=number % across == 0 or number == len(tested))
        right.spines["right"].set_visible(True)
        for index, name, share in (
            (1, "Sensitivity", curve.sensitivity),
            (2, "1 − specificity", 1 - curve.specificity),
        ):
            right.plot(centile, share, linewidth=1, **figures.line_style(index))
            axes.plot(
                [], [], linewidth=1, label=f"{name} (right)", **figures.line_style(index)
            )  # for the legend
        figures.percent_axis(axes.xaxis, axes.yaxis, right.yaxis)
    figures.legend_below(figure, panels[0])


def _titled(panels: list[Axes], tested: Sequence[Tested]) -> list[Axes]:
    width = 17 if len(tested) > 2 else 40
    for axes, (outcome, _) in zip(panels, tested, strict=True):
        axes.set_title(textwrap.fill(outcome.label, width, max_lines=3, placeholder="…"), fontsize=7.5)
        axes.tick_params(labelsize=7)
    return panels
