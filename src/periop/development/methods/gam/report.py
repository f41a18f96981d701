"""A GAM's terms, as a table and as curves with their bands, and its pairs as coloured tables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from periop.development.methods.gam.summary import GamDevelopment, GamPair, GamTerm, PairSide
from periop.reports import figures, formats
from periop.reports.document import Axes, Block, Chart, Figure, Section, Table

_FADED = 0.005  # a standard deviation in log odds that moves no one's risk
_PER_FIGURE = 12
_MOST_LABELLED = 16
_PAIRS_PER_FIGURE = 6
_MOST_TICKS = 7


def sections(result: GamDevelopment) -> list[Section]:
    return [Section("Terms", _terms(result)), Section("Pairs", _pairs(result.pairs))]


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
            f"Each term's change in log odds from the average patient ({formats.interval(result.level)}). "
            "Beyond either end of a curve, the effect stays as it is at that end."
        )
        height = 0.2 + 1.85 * figures.grid_shape(len(part))[0]
        yield Chart("terms", "Terms, continued." if start else caption, partial(_draw, part), height=height)


def _draw(terms: Sequence[GamTerm], figure: Figure) -> None:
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
            axes.set_xlabel(f"If missing: {formats.estimate(term.missing, 1)}", fontsize=7.5)


def _draw_levels(axes: Axes, term: GamTerm) -> None:
    levels = term.levels or ()
    rows, effect = np.arange(len(levels)), term.effect
    axes.axvline(0, **figures.REFERENCE)
    axes.set_xlabel("Log odds")
    if len(levels) <= _MOST_LABELLED:
        axes.hlines(rows, term.low, term.high, linewidth=1.2)
        axes.plot(effect, rows, "o", markersize=3.5)
        names = [figures.shortened(level, 14) for level in levels]
        figures.name_rows(axes, names, fontsize=7 if len(levels) < 11 else 5.5)
    else:
        ranks = np.argsort(np.argsort(effect))
        axes.hlines(ranks, term.low, term.high, linewidth=0.6, alpha=0.4)
        axes.plot(effect, ranks, "o", markersize=1.5)
        axes.set(yticks=[], ylabel=f"{len(levels):,} levels, ranked")


def _pairs(pairs: Sequence[GamPair]) -> Iterator[Block]:
    yield Table.of(
        "pairs",
        "The pairs of predictors that alter each other’s effect, most influential first.",
        (
            {
                "Predictor": pair.rows.name,
                "With": pair.columns.name,
                "Spread of effect": formats.number(pair.spread),
                "Degrees of freedom": formats.number(pair.freedom, 1),
            }
            for pair in pairs
        ),
        note="The data chose these from many, so each is a finding to confirm.",
        labels=2,
        summary=True,
    )
    for start in range(0, len(pairs), _PAIRS_PER_FIGURE):
        part = pairs[start : start + _PAIRS_PER_FIGURE]
        caption = (
            "What each pair adds to the log odds, beyond its two predictors’ own terms. Red is more risk than they "
            "would give, and blue is less. Numbers are spaced by rank."
        )
        height = 0.2 + 2.4 * ((len(part) + 1) // 2)
        yield Chart(
            "pairs", "Pairs, continued." if start else caption, partial(_draw_pairs, part), height=height
        )


def _draw_pairs(pairs: Sequence[GamPair], figure: Figure) -> None:
    for index, pair in enumerate(pairs):
        axes = figure.add_subplot((len(pairs) + 1) // 2, 2, index + 1)
        reach = np.abs(pair.effect).max()
        mesh = axes.pcolormesh(pair.effect, cmap="RdBu_r", vmin=-reach, vmax=reach)
        figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1))).ax.tick_params(labelsize=7)
        axes.set_xticks(*_ticks(pair.columns), fontsize=7, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_yticks(*_ticks(pair.rows), fontsize=7)
        axes.set_xlabel(figures.shortened(pair.columns.name, 28), fontsize=8)
        axes.set_ylabel(figures.shortened(pair.rows.name, 24), fontsize=8)
        axes.grid(False)


def _ticks(side: PairSide) -> tuple[list[float], list[str]]:
    """Every level, and some of the numbers."""
    step, last = -(-len(side.points) // _MOST_TICKS), len(side.points) - 1
    shown = {
        at + 0.5: figures.shortened(point, 14) if isinstance(point, str) else formats.trimmed(point, 3)
        for at, point in enumerate(side.points)
        if isinstance(point, str) or (last - at) % step == 0
    }
    return [*shown], [*shown.values()]


def methods(result: GamDevelopment) -> str:
    return f"A generalised additive model. {procedure(result.settings)}"


def procedure(settings: Mapping[str, object]) -> str:
    """How a GAM with these settings is fitted, in words that could go in a paper."""
    knots = f"up to {settings['knots'] or (12 if settings['shrink'] else 5)}"
    fitted = (
        f"Each number has a natural cubic spline with {knots} knots, on a scale midway between the number and its "
        "normal score. Each category is a random effect. Every term is shrunk by empirical Bayes, which can remove it."
        if settings["shrink"]
        else f"Each number has a natural cubic spline with {knots} knots, after outliers were clamped. Curvature is "
        "penalised by REML. Codes and large categories are random effects."
    )
    if settings["pairs"]:
        fitted += (
            f" Up to {settings['pairs']} pairs of predictors could have a penalised term of their own, chosen by "
            "score tests on the additive model’s residuals."
        )
    return (
        f"{fitted} Codes that nest are nested random effects. In these, and in categories with more than "
        f"{settings['most_levels']} levels, a level with under {settings['min_records']} records has no effect of its "
        "own. Predictors were admitted in order, unless their variance inflation factor on earlier ones exceeded "
        f"{settings['vif']:g}. A missing answer has a term of its own."
    )
