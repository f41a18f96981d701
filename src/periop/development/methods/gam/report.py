"""A GAM's terms, as a table and as curves with their bands."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from periop.development.methods import report as common
from periop.development.methods.gam.summary import GamDevelopment, GamTerm
from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FADED = 0.005  # a standard deviation in log odds that moves no one's risk
_PER_FIGURE = 12
_MOST_LABELLED = 16


def sections(result: GamDevelopment) -> list[Section]:
    return [Section("Terms", list(_terms(result)))]


def _terms(result: GamDevelopment) -> Iterator[Block]:
    active = [term for term in result.terms if term.spread >= _FADED]
    faded = [term.name for term in result.terms if term.spread < _FADED]
    if result.terms:
        yield Table(
            "terms",
            "The terms, most influential first.",
            ["Predictor", "Spread of effect", "Degrees of freedom"],
            [[term.name, formats.number(term.spread), formats.number(term.freedom, 1)] for term in active],
            note="The spread is the standard deviation of the term's log odds over the patients."
            + (f" Shrunk to nothing, and so not drawn: {formats.joined(faded)}." if faded else ""),
            summary=True,
        )
    for start in range(0, len(active), _PER_FIGURE):
        part = active[start : start + _PER_FIGURE]
        caption = (
            f"Each term's change in log odds from the average patient ({common.interval(result.level)}). "
            "Beyond either end of a curve, the effect stays as it is at that end."
        )
        height = 0.2 + 1.85 * figures.grid_shape(len(part))[0]
        yield Chart("terms", "Terms, continued." if start else caption, partial(_draw, part), height=height)


def _draw(terms: Sequence[GamTerm], figure: "Figure") -> None:
    for axes, term in zip(figures.panels(figure, len(terms)), terms, strict=True):
        axes.set_title(figures.shortened(term.name, 22), fontsize=8.5)
        if term.x is None:
            _draw_levels(axes, term)
            continue
        axes.axhline(0, **figures.REFERENCE)
        axes.fill_between(term.x, term.low, term.high, alpha=0.2, linewidth=0)
        axes.plot(term.x, term.effect)
        axes.set_ylabel("Log odds")
        if term.missing:
            shown = formats.estimate(term.missing, 1)
            axes.set_xlabel(
                f"If missing: {'as the mean' if shown.endswith('(0.0 to 0.0)') else shown}", fontsize=7.5
            )


def _draw_levels(axes: "Axes", term: GamTerm) -> None:
    levels = term.levels or ()
    labelled = len(levels) <= _MOST_LABELLED
    order = np.arange(len(levels)) if labelled else np.argsort(-term.effect)
    rows = np.arange(len(levels))
    axes.axvline(0, **figures.REFERENCE)
    axes.hlines(
        rows,
        term.low[order],
        term.high[order],
        linewidth=1.2 if labelled else 0.6,
        alpha=1 if labelled else 0.4,
    )
    axes.plot(term.effect[order], rows, "o", markersize=3.5 if labelled else 1.5)
    if labelled:
        axes.set_yticks(
            rows, [figures.shortened(level, 14) for level in levels], fontsize=7 if len(levels) < 11 else 5.5
        )
    else:
        axes.set(yticks=[], ylabel=f"{len(levels):,} levels, ranked")
    axes.set(ylim=(len(levels) - 0.4, -0.6), xlabel="Log odds")
    axes.grid(False, axis="y")


def methods(result: GamDevelopment) -> str:
    settings = result.settings
    penalised = (
        "the curvature, each straight part and each set of levels" if settings["shrink"] else "the curvature"
    )
    return (
        "A generalised additive model, after Bihorac and others (Ann Surg 2019;269:652). Each number has a natural "
        f"cubic spline with up to {settings['knots']} knots, after outliers were clamped. The penalties on {penalised} "
        f"were chosen by REML. Codes, and categories with more than {settings['most_levels']} levels, were encoded out "
        f"of fold as a log ratio of prevalences; levels with under {settings['min_records']} records were pooled. "
        f"Predictors with a variance inflation factor above {settings['vif']:g} were left out. A missing answer is "
        "a level of its own; a missing number takes the mean, with a term that marks it."
    )
