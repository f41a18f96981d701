"""What acting on a new model would gain, and how far its risks for single patients can be trusted."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from periop.development.methods.report import event_word
from periop.development.resampling.instability import Instability
from periop.development.results import Fitted
from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Text
from periop.reports.validation.decision_curves import draw_decision_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def decision_curve(result: Fitted) -> Iterator[Block]:
    basis = "corrected for optimism" if result.instability else "apparent"
    basis = basis if result.held_out is None else "from held-out risks"
    yield Text(
        f"Net benefit counts the {event_word(result)}s found by acting at a threshold of risk, less the false alarms "
        "weighted by the odds of that threshold. The model is worth using where its curve is above both others."
    )
    curves = [(0, result.name, result.net_benefit)]
    draw = partial(draw_decision_curves, curves, result.treat_all, result.events / result.n)
    yield Chart("decision-curve", f"Decision curve, {basis}.", draw, height=3.2)


def instability(result: Fitted) -> Iterator[Block]:
    if (found := result.instability) is None:
        return
    yield Text(
        "Another sample of the same size would give another model. Over the bootstrap, a patient's risk differs from "
        f"this model's by {formats.significant(100 * found.mean_error, 2)} percentage points on average (the mean "
        "absolute prediction error of Riley and Collins, Biom J 2023;65:2200302)."
    )
    yield Chart(
        "instability",
        "Instability of individual risks. Each line is a patient: it spans 95% of the risks from the bootstrap's "
        "models, and its dark part half of them (left). The same patients' mean absolute errors (right).",
        partial(_draw_instability, found),
        height=3.3,
    )


def _draw_instability(found: Instability, figure: "Figure") -> None:
    spread, errors = figures.panels(figure, 2)
    risk, (lowest, low, high, highest) = found.risk.clip(1e-6), found.centiles.clip(1e-6)
    spread.set(xscale="log", yscale="log", ylabel="Risk from the bootstrap's models")
    spread.vlines(risk, lowest, highest, color=figures.colour(0), alpha=0.25, linewidth=1.2)
    spread.vlines(risk, low, high, color=figures.colour(0), linewidth=1.2)
    spread.plot(risk[[0, -1]], risk[[0, -1]], **figures.REFERENCE)
    spread.set_ylim(top=min(spread.get_ylim()[1], 1))
    errors.plot(risk, found.errors, "o", markersize=2, color=figures.colour(0))
    errors.set(ylabel="Mean absolute error", xlim=(0, None), ylim=(0, None))
    for axes in (spread, errors):
        axes.set_xlabel("Risk from this model")
        figures.percent_axis(axes.xaxis)
        figures.percent_axis(axes.yaxis)
