"""Mortality by kind of case."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from periop.congenital.mortality import Mortality
from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Figure, Heading, Table, Text

_TITLES = {
    "diagnosis": "primary diagnosis",
    "procedure": "specific procedure",
    "age": "age",
    "weight": "weight",
    "anatomy": "ventricles and arch",
}
_DRAWN = ("diagnosis", "procedure")
_FEWEST_DRAWN = 10
_TALLEST = 8.6  # inches, to fit a printed page
_ANATOMY = (
    "An approximation to the groups of Pagel 2013, whose lists of codes are not in the tables. One ventricle is a "
    "univentricular code or a Norwood, Glenn or Fontan; two is any other congenital diagnosis. Obstruction is of "
    "the arch or the systemic outflow, and includes hypoplastic left heart and aortic stenosis."
)


def blocks(mortality: Mapping[str, Sequence[Mortality]]) -> Iterator[Block]:
    yield Text(
        "Deaths within 30 days, per episode, with exact 95% intervals. A small group has a wide interval, and among "
        "so many groups a few will stand out by chance."
    )
    for name, levels in mortality.items():
        title = _TITLES[name]
        yield Heading(f"By {title}")
        if name in _DRAWN:
            yield from _chart(name, levels)
        rows = ({title.capitalize(): each.level} | cells(each) for each in levels)
        yield Table.of(
            f"mortality-by-{name}", f"Mortality by {title}.", rows, note=_ANATOMY * (name == "anatomy")
        )


def cells(found: Mortality) -> dict[str, str]:
    counts = {
        "Episodes": formats.count(found.n),
        "Deaths": formats.count(found.deaths),
        "Mortality (95% CI)": formats.rate(found.rate),
    }
    if (ratio := found.observed_expected) is None:
        return counts
    return counts | {"Expected": formats.number(found.expected, 2), "O/E (95% CI)": formats.estimate(ratio)}


def _chart(name: str, levels: Sequence[Mortality]) -> Iterator[Chart]:
    """The interval of a tiny group would squeeze all the others, so those are left to the table."""
    drawn = [each for each in levels if each.n >= _FEWEST_DRAWN]
    if len(drawn) > 1:
        overall = sum(each.deaths for each in levels) / sum(each.n for each in levels)
        yield Chart(
            f"mortality-by-{name}",
            f"Mortality by {_TITLES[name]} (95% CI), for groups of {_FEWEST_DRAWN} episodes or more. The dashed "
            "line is that of all episodes.",
            partial(_draw, drawn, overall),
            height=min(1.1 + 0.17 * len(drawn), _TALLEST),
        )


def _draw(levels: Sequence[Mortality], overall: float, figure: Figure) -> None:
    axes = figure.add_subplot(xlabel="Death within 30 days")
    rows = range(len(levels))
    figures.intervals(axes, rows, [each.rate for each in levels], label="Observed")
    if predicted := [each.expected / each.n for each in levels if each.expected is not None]:
        axes.plot(
            predicted,
            rows,
            "|",
            color=figures.colour(1),
            markersize=8,
            markeredgewidth=1.6,
            label="Predicted",
        )
        figures.legend_below(figure, axes)
    axes.axvline(overall, **figures.REFERENCE)
    figures.name_rows(axes, [figures.shortened(each.level, 44) for each in levels])
    axes.set_xlim(-0.0103 * axes.dataLim.x1, 1.03 * axes.dataLim.x1)
    axes.tick_params(axis="y", length=0)
    figures.percent_axis(axes.xaxis)
