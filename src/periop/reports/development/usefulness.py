"""What a new model is worth: its net benefit, the stability of its risks, and how it fares against a black box."""

from collections.abc import Iterator
from functools import partial

from periop.development.methods.report import event_word
from periop.development.resampling.bootstrap import Instability
from periop.development.results import Development, Fitted
from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Figure, Table, Text
from periop.reports.validation.charts import draw_decision_curves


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


def _draw_instability(found: Instability, figure: Figure) -> None:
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
        figures.percent_axis(axes.xaxis, axes.yaxis)


def beside_boosting(result: Development) -> Iterator[Block]:
    if (found := result.boosting) is None:
        return
    if found.model is None or found.boosting is None:
        yield Text(f"There is no comparison with boosting: {found.cost.note}.", summary=True)
        return
    tested = f"{found.scheme.folds} folds" if found.scheme.kind == "cv" else "held-out patients"
    yield Table.of(
        "boosting",
        f"This model and gradient boosting, on the same {tested} ({formats.interval(result.level)}).",
        (
            {
                "Model": name,
                "AUROC": formats.estimate(each.performance.auroc, 3),
                "Calibration slope": formats.estimate(each.performance.calibration_slope, 2),
                "Log loss": formats.significant(each.log_loss, 4),
            }
            for name, each in (("This model", found.model), ("Gradient boosting", found.boosting))
        ),
        note="Lower log loss is better. The boosting is scikit-learn’s, with the same predictors, stopped when it no "
        "longer improved on part of its training patients. It was not otherwise tuned, and is not saved.",
        summary=True,
    )
    verdict = "These patients cannot tell the two apart"
    if found.cost.is_above(0):
        verdict = "Boosting is more accurate, which is the price of a model that can be read"
    elif found.cost.is_below(0):
        verdict = "This model is more accurate than boosting"
    gap = formats.estimate(found.cost, lambda value: formats.significant(value, 2))
    yield Text(f"{verdict}. The model’s log loss less boosting’s is {gap}.", summary=True)
