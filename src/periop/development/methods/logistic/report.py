"""A logistic model's tables: coefficients, each predictor alone, and the steps of elimination."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from periop.development.methods import report as common
from periop.development.methods.logistic.summary import LogisticDevelopment
from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Section, Table
from periop.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 45


def sections(result: LogisticDevelopment) -> list[Section]:
    return [
        Section("The model", list(_model(result))),
        Section("Each predictor alone", [_univariable(result)]),
    ]


def _model(result: LogisticDevelopment) -> Iterator[Block]:
    yield common.coefficient_table(result.coefficients, result.level, firth=result.firth)
    ratios = {
        common.term(label): each.odds_ratio
        for label, each in list(result.coefficients.items())[1:]
        if each.odds_ratio
    }
    if 0 < len(ratios) <= _MOST_DRAWN:
        caption = f"Odds ratios, each adjusted for the other terms ({common.interval(result.level)})."
        yield Chart("odds-ratios", caption, partial(_draw_ratios, ratios), height=0.8 + 0.19 * len(ratios))
    if result.eliminated:
        yield Table(
            "elimination",
            "Backward elimination, in order.",
            ["Dropped", "p"],
            [[name, formats.p_value(p)] for name, p in result.eliminated.items()],
            note="The intervals and p-values of the terms that remain take no account of this selection.",
        )


def _draw_ratios(ratios: Mapping[str, Estimate], figure: "Figure") -> None:
    axes = figure.add_subplot(xscale="log", xlabel="Odds ratio")
    ends = [end for each in ratios.values() for end in (each.low, each.high) if end is not None]
    axes.set_xlim(max(min([*ends, 1]) / 1.2, 1e-3), min(max([*ends, 1]) * 1.2, 1e4))
    axes.axvline(1, **figures.REFERENCE)
    figures.intervals(axes, range(len(ratios)), list(ratios.values()))
    axes.set_yticks(range(len(ratios)), [figures.shortened(label, 40) for label in ratios])
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    axes.grid(False, axis="y")
    figures.number_axis(axes.xaxis)


def _univariable(result: LogisticDevelopment) -> Table:
    rows: list[Sequence[str] | str] = []
    notes = []
    for variable in result.univariable:
        rows.append(f"{variable.name} ({formats.p_clause(variable.p)})")
        for row in variable.rows:
            events = (
                formats.ABSENT
                if not row.n
                else formats.count_and_share(row.events or 0, (row.events or 0) / row.n)
            )
            ratio = common.odds_ratio(row.odds_ratio) if row.odds_ratio else "reference"
            rows.append([row.label, formats.count(row.n), events, ratio])
            notes.append((f"odds ratios of {variable.name}", row.odds_ratio.note if row.odds_ratio else None))
    return Table(
        "univariable",
        "Univariable analysis.",
        [
            "",
            "Patients",
            f"{common.event_word(result).capitalize()}s",
            f"Odds ratio ({common.interval(result.level)})",
        ],
        rows,
        note=f"p is from the chi-squared (score) test of the whole predictor. {formats.notes(notes)}".strip(),
    )


def methods(result: LogisticDevelopment) -> str:
    settings = result.settings
    text = "Logistic regression, after Protopapa and others (Br J Surg 2014;101:1774), with Wald intervals."
    if settings["screen"] is not None:
        text += f" Only predictors with p at most {settings['screen']} on their own were entered."
    if settings["eliminate"] is not None:
        unit = "level" if settings["by_level"] else "predictor"
        text += f" The {unit} with the largest Wald p was dropped, and the model refitted, "
        text += f"until none was above {settings['eliminate']}."
    if any(each.missing for each in result.predictors):
        text += " A missing answer is a level of its own; a missing number takes the mean, with a term that marks it."
    return text
