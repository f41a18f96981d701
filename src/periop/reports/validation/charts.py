"""The figures of the validation report. Each function draws into the figure that it is given last."""

from collections.abc import Sequence

import numpy as np

from periop.arrays import FloatArray
from periop.reports import figures, formats
from periop.reports.calibration_plot import (
    LOWEST_SHOWN,
    CalibrationPanel,
    calibration_limits,
    draw_calibration,
    is_skewed,
)
from periop.reports.document import Figure
from periop.reports.validation.words import Words, numbered, risks
from periop.stats.performance.curves import RiskProfile
from periop.stats.performance.net_benefit import NetBenefit
from periop.validation.result import PredictorPerformance, Validation


def across(panels: int) -> int:
    """The most panels to put in a row."""
    return 2 if panels in (2, 4) else 3


def roc(result: Validation, figure: Figure) -> None:
    axes = figure.add_subplot(aspect="equal", xlim=(-0.01, 1), ylim=(0, 1.01))
    axes.plot([0, 1], [0, 1], **figures.REFERENCE)
    is_crowded = len(result.predictors) > 8
    for index, predictor in numbered(result):
        if curve := (predictor.points_profile or predictor.profile).roc:
            name = figures.shortened(predictor.label, 24)
            label = (
                f"{name} {formats.number(predictor.auroc.estimate, 3)}"
                if is_crowded
                else f"{name}\n{formats.estimate(predictor.auroc, 3)}"
            )
            marker = "o" if len(curve.cut_offs) <= 12 else None
            axes.plot(
                1 - curve.specificity,
                curve.sensitivity,
                label=label,
                marker=marker,
                **figures.line_style(index),
            )
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
    figures.percent_axis(axes.xaxis, axes.yaxis)
    lines = axes.lines[1:]
    labels = [str(line.get_label()) for line in lines]
    axes.legend(
        lines, labels, loc="lower left", bbox_to_anchor=(1.02, 0), labelspacing=0.2 if is_crowded else 0.8
    )


def risk_by_outcome(result: Validation, words: Words, figure: Figure) -> None:
    axes = figure.add_subplot(xlabel="Predicted risk")
    predictors = risks(result)
    drawn = []
    for row, predictor in enumerate(predictors):
        for shift, label, colour, spread in (
            (-0.19, words.did_not, figures.GREY, predictor.spread_in_non_events),
            (0.19, words.had_it, figures.INK, predictor.spread_in_events),
        ):
            p5, p25, median, p75, p95 = centiles = np.array(list(vars(spread).values()), dtype=np.float64)
            drawn += centiles[np.isfinite(centiles)].tolist()
            at = [row + shift] * 2
            axes.plot([p5, p95], at, color=colour, linewidth=1)
            face = figures.COLOURS[1] if shift > 0 else figures.COLOURS[5]
            axes.plot(
                [p25, p75], at, color=face, linewidth=9, solid_capstyle="butt", label=None if row else label
            )
            axes.plot([median], at[:1], color=figures.INK, marker="|", markersize=11, markeredgewidth=1.6)
    if drawn and min(drawn) > LOWEST_SHOWN**2 and is_skewed(min(drawn), max(drawn)):
        axes.set_xscale("log")
    figures.name_rows(axes, [figures.shortened(each.label, 24) for each in predictors])
    figures.percent_axis(axes.xaxis)
    figures.legend_below(figure, axes)


def calibration(result: Validation, words: Words, figure: Figure) -> None:
    shown = [
        CalibrationPanel(
            figures.shortened(each.label, 24),
            each.hosmer_lemeshow.groups,
            each.calibration_curve,
            index,
            each.profile,
        )
        for index, each in numbered(result, risks_only=True)
    ]
    calibration_panels(shown, result, words, figure)


def calibration_panels(
    shown: Sequence[CalibrationPanel], result: Validation, words: Words, figure: Figure
) -> None:
    linear = result.settings.axes == "linear"
    draw_calibration(
        shown, figure, across=across(len(shown)), observed=f"Observed {words.rate}", linear=linear
    )


def madcap(result: Validation, words: Words, figure: Figure) -> None:
    madcap_panels(
        [(each.label, index, each.profile) for index, each in numbered(result, risks_only=True)],
        words,
        figure,
    )


def madcap_panels(profiles: Sequence[tuple[str, int, RiskProfile]], words: Words, figure: Figure) -> None:
    """A panel for each title, number of colour and profile."""
    panels = figures.panels(figure, len(profiles), across(len(profiles)))
    for axes, (title, index, profile) in zip(panels, profiles, strict=True):
        assert profile.expected is not None
        share = profile.patients / profile.patients[-1]
        axes.plot(share, profile.events, color=figures.INK, linewidth=1.2, label="Observed")
        axes.plot(
            share, profile.expected, color=figures.colour(index), linestyle=(0, (3, 1.2)), label="Predicted"
        )
        axes.set(title=figures.shortened(title, 24), xlim=(0, 1.01), xticks=[0, 0.5, 1], ylim=(0, None))
        figures.percent_axis(axes.xaxis)
        place = axes.get_subplotspec()
        if place and place.is_first_col():
            axes.set_ylabel(f"Cumulative {words.events}")
        if place and place.is_last_row():
            axes.set_xlabel("Patients, lowest risk first")
    panels[0].legend(loc="upper left")


def published_groups(predictor: PredictorPerformance, figure: Figure) -> None:
    axes = figure.add_subplot(xlabel="Risk")
    groups = predictor.published_groups
    rows = np.arange(len(groups))
    figures.intervals(
        axes,
        (rows - 0.13).tolist(),
        [each.published for each in groups],
        label="Model",
        color=figures.GREY,
        marker="s",
    )
    figures.intervals(axes, (rows + 0.13).tolist(), [each.observed for each in groups], label="Observed")
    # Linear below the lowest risk, so that a group with no events has a place.
    lowest = min(each.published.estimate or 1 for each in groups)
    start = 10.0 ** np.floor(np.log10(lowest))
    axes.set_xscale("symlog", linthresh=start, linscale=0.4)
    axes.set_xlim(-start / 10, min(1.0, 1.5 * axes.dataLim.x1))
    figures.name_rows(axes, [figures.shortened(each.name) for each in groups])
    figures.percent_axis(axes.xaxis)
    figures.legend_below(figure, axes)


def decision_curves(result: Validation, figure: Figure) -> None:
    curves = [(index, each.label, each.net_benefit) for index, each in numbered(result, risks_only=True)]
    settings, rate = result.settings, max(result.events, 1) / result.n
    draw_decision_curves(
        curves, result.treat_all, rate, figure, settings.thresholds, dotted=settings.suppresses
    )


def draw_decision_curves(
    curves: Sequence[tuple[int, str, Sequence[NetBenefit]]],
    treat_all: Sequence[NetBenefit],
    rate: float,
    figure: Figure,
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


def predictiveness(result: Validation, words: Words, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    predictors = numbered(result, risks_only=True)
    for index, predictor in predictors:
        profile, style = predictor.profile, figures.line_style(index)
        centile = profile.patients / result.n
        risk = np.append(profile.cut_offs[:-1], profile.cut_offs[-2])
        left.step(centile, risk, where="post", label=figures.shortened(predictor.label), **style)
        right.plot(centile, 1 - profile.events / max(result.events, 1), **style)
    for threshold in result.settings.thresholds:
        left.axhline(threshold, **figures.REFERENCE)
    low, high = calibration_limits([group for _, each in predictors for group in each.hosmer_lemeshow.groups])
    left.set(yscale="log" if low else "linear", ylim=(low, high), ylabel="Predicted risk")
    right.plot([0, 1], [1, 0], **figures.REFERENCE)
    right.set(ylim=(0, 1.01), ylabel=f"Share of {words.events} above the centile")
    for axes in (left, right):
        axes.set(xlim=(0, 1), xlabel="Centile of risk")
        figures.percent_axis(axes.xaxis, axes.yaxis)
    figures.legend_below(figure, left)
