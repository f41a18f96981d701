"""A recalibrated or extended model: what changed, why, and the new risk against the old."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from periop.development.methods import report as common
from periop.development.methods.update.updated_model import MOVED, POOLED
from periop.development.results import Coefficient, Recalibration, RiskCurve
from periop.link import expit, logit
from periop.messages import Message, Setting
from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Figure, Section, Table, Text

_EXAMPLE_RISKS = (0.01, 0.1, 0.5)
_UPDATES = {
    "none": "no change",
    "intercept": "a new intercept",
    "slope": "a new intercept and slope",
    "refit": "refitting every coefficient",
}


def changes(result: Recalibration) -> Section:
    return Section(
        "What changed", [Text(_finding(result), summary=True), _coefficients(result), _tests(result)]
    )


def _finding(result: Recalibration) -> str:
    gain = f" The AUROC changes by {formats.estimate(result.auroc_gain, 3)}, allowing for optimism."
    gain = "" if result.auroc_gain.estimate is None else gain
    if result.method == "extension":
        added, test = [each.name for each in result.predictors if not each.left_out], result.tests[0]
        verdict = "improves" if test.p < 0.05 else "does not clearly improve"
        columns = formats.joined(added) or "these columns"
        alone = f"the risk by {result.base_label}{' in per cent' * (result.scale == 'percent')} alone"
        return (
            f"Adding {columns} {verdict} the fit, compared with {alone} ({formats.p_clause(test.p)}).{gain}"
        )
    if result.method == "none":
        return Message(
            "recalibrate.unchanged",
            "These patients give no clear evidence that {base} needs changing, so {name} gives the same risks.",
            "To update it all the same, use {option}.",
            base=result.base_label,
            name=result.name,
            option=Setting("method", "intercept"),
        )
    how = "The simplest update that these patients support is" if result.chosen_by_test else "The update is"
    return f"{how} {_UPDATES[result.method]}.{gain if result.method == 'refit' else _example(result)}"


def _example(result: Recalibration) -> str:
    """What the update does to a risk that these patients have."""
    if not result.curves:
        return ""
    base = result.curves[0].base
    shown = [risk for risk in _EXAMPLE_RISKS if base[0] <= risk <= base[-1]]
    changes = (
        f"{formats.exact_percent(risk)} becomes {formats.percent(updated(result, risk))}" for risk in shown
    )
    return f" A risk of {formats.joined(changes)}." if shown else ""


def updated(result: Recalibration, risk: float) -> float:
    """Read off the curve of new against old risks."""
    curve = result.curves[0]
    return float(expit(np.interp(logit(np.array([risk])), logit(curve.base), logit(curve.risk)))[0])


def _coefficients(result: Recalibration) -> Table:
    if result.method == "extension":
        table = common.coefficient_table(result.coefficients, result.level, firth=result.firth)
        unit = "1% of its risk" if result.scale == "percent" else "unit of its log odds"
        return replace(table, note=f"{table.note} The figures for {result.base_label} are per {unit}.")
    rows = [
        [common.term(label), common.coefficient(result.original[label]), _after(each)]
        for label, each in result.coefficients.items()
    ]
    if result.method != "refit":
        note = f"New log odds = intercept + slope × log odds by {result.base_label}."
    else:
        note = "A term is unchanged if these patients say nothing about it." * any(
            row[2] == "unchanged" for row in rows
        )
    columns = ["Term", "Before", f"After ({formats.interval(result.level)})"]
    return Table("coefficients", "Coefficients, in log odds.", columns, rows, note=note, summary=True)


def _after(value: Coefficient) -> str:
    if value.low is not None:
        return formats.estimate(value, common.coefficient)
    if value.note in (MOVED, POOLED):
        return formats.showing(f"{common.coefficient(value.estimate)} ({value.note})", value.estimate)
    return "unchanged"


def _tests(result: Recalibration) -> Table:
    rows = (
        {
            "Model": _UPDATES.get(test.fuller, test.fuller),
            "Against": _UPDATES.get(test.simpler, test.simpler),
            **common.chi_squared_cells(test.statistic, test.df, test.p),
        }
        for test in result.tests
    )
    caption = "The closed test." if result.chosen_by_test else "Likelihood-ratio tests."
    note = "Going down, the first p of 0.05 or more keeps the simpler model." * result.chosen_by_test
    return Table.of("likelihood-ratios", caption, rows, note=note, labels=2, summary=True)


def curves_against_old(result: Recalibration) -> Iterator[Block]:
    for predictor, curves in groupby(result.curves, key=lambda curve: curve.predictor):
        caption = f"The new risk against the risk by {result.base_label}"
        if predictor is not None:
            others = " Other additions are at their median or commonest level." * (len(result.predictors) > 1)
            caption += f", by {predictor}.{others}"
        yield Chart(
            "new-against-old",
            caption.removesuffix(".") + ".",
            partial(_draw_curves, result, list(curves)),
            height=3.3,
        )


def _draw_curves(result: Recalibration, curves: Sequence[RiskCurve], figure: Figure) -> None:
    """On a plain scale, as in Wong's Figure 5, and on a log scale, where most patients can be seen."""
    panels = figures.panels(figure, 2)
    for axes, scale in zip(panels, ("linear", "log"), strict=True):
        axes.set(xscale=scale, yscale=scale, title=f"{scale.capitalize()} scale")
        axes.plot(curves[0].base, curves[0].base, **figures.REFERENCE, label="No change")
        for index, curve in enumerate(curves):
            label = figures.shortened(curve.label or result.name, 20)
            axes.plot(curve.base, curve.risk, label=label, **figures.line_style(index))
        axes.set_xlabel(f"Risk by {figures.shortened(result.base_label)}")
        axes.set_ylim(0 if scale == "linear" else None, min(axes.get_ylim()[1], 1))
        figures.percent_axis(axes.xaxis, axes.yaxis)
    panels[0].set_ylabel("New risk")
    figures.legend_below(figure, panels[0], columns=4)


def methods(result: Recalibration) -> str:
    if result.method == "extension":
        scale = "in per cent" if result.scale == "percent" else "as log odds"
        return (
            f"A logistic model of the risk by {result.base_label}, {scale}, and the added columns, after Wong "
            "and others (PLoS Med 2020;17:e1003253). The change in AUROC has DeLong's interval."
        )
    text = (
        f"The update was fitted by maximum likelihood, with the log odds by {result.base_label} as an offset."
    )
    if result.chosen_by_test:
        text += (
            " It was chosen by the closed testing procedure of Vergouwe and others (Stat Med 2017;36:4529), which "
            "keeps the chance of changing a correct model to 5%."
        )
    return text
