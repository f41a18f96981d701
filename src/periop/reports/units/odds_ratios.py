"""Each unit's shrunken odds ratio, as a table and a caterpillar plot."""

from collections.abc import Mapping
from functools import partial

from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Figure, Table, Text
from periop.stats.estimate import Estimate
from periop.stats.regression.random_intercept import BetweenUnits

MOST_NAMED = 40
ODDS_RATIO_METHOD = (
    "Shrunken odds ratios are from a logistic model with a fixed intercept and a normally distributed intercept for "
    "each unit, fitted by Laplace’s approximation as in lme4. Each is the unit’s conditional mode, with an interval "
    "from its conditional variance. The intervals take the variance between units as known, so with few units they "
    "are too narrow."
)


def odds_ratio_blocks(
    ratios: Mapping[str, Estimate],
    between: BetweenUnits,
    kind: str,
    event: str,
    allowance: str,
    level: float = 0.95,
) -> list[Block]:
    """``kind`` is what the units are, and ``allowance`` says what was done about case mix."""
    interval = f"{formats.exact_percent(level)} interval"
    table = Table(
        "odds-ratios",
        f"Each unit’s odds of {event} against the average unit’s, {allowance}.",
        [formats.capitalised(kind), f"Shrunken odds ratio ({interval})"],
        [[name, formats.estimate(ratio)] for name, ratio in ratios.items()],
        summary=between.sd > 0 and len(ratios) <= MOST_NAMED,
    )
    if between.sd == 0:
        alike = (
            "The units vary no more than chance would make them, so every shrunken odds ratio is 1. That does not "
            f"show that they are alike: there may be too few {event}s to tell."
        )
        return [Text(alike, summary=True), table]
    return [
        Text(
            f"Between two units taken at random, the odds of {event} typically differ by a factor of "
            f"{formats.number(between.median_odds_ratio)} (the median odds ratio; the standard deviation of their "
            f"log odds is {formats.number(between.sd)}). Each unit’s odds ratio is drawn towards 1, and most for the "
            "smallest units, whose own figures are largely chance.",
            summary=True,
        ),
        Chart(
            "caterpillar",
            f"Shrunken odds ratios with {interval}s. The order is not a league table: most of it may be chance.",
            partial(_draw, ratios, event),
            height=1.2 + 0.19 * min(max(len(ratios), 6), MOST_NAMED),
        ),
        table,
    ]


def _draw(ratios: Mapping[str, Estimate], event: str, figure: Figure) -> None:
    axes = figure.subplots()
    names = sorted(ratios, key=lambda name: ratios[name].estimate or 0)
    apart = [ratios[name].excludes(1) for name in names]
    styles = (("The interval holds 1", "o", figures.GREY), ("It does not", "D", figures.colour(1)))
    for is_apart, (label, marker, colour) in enumerate(styles):
        if rows := [row for row, each in enumerate(apart) if each == is_apart]:
            shown, size = [ratios[names[row]] for row in rows], 4 if len(names) <= MOST_NAMED else 2
            figures.intervals(axes, rows, shown, label=label, marker=marker, color=colour, markersize=size)
    axes.axvline(1, **figures.REFERENCE)
    axes.set(xscale="log", xlabel=f"Odds of {event} against the average unit", ylim=(-1, len(names)))
    figures.ratio_axis(axes.xaxis)
    if len(names) <= MOST_NAMED:
        axes.set_yticks(range(len(names)), [figures.shortened(name) for name in names])
    else:
        axes.set(yticks=[], ylabel=f"{len(names):,} units")
    axes.grid(axis="y", visible=False)
    figures.legend_below(figure, axes)
