"""``periop validate``."""

from typing import Any, Literal

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import TYPED_ORDER, Option, command, panel
from periop.cli.present import analyse

app = typer.Typer()

_PREDICTORS = [
    *(option.but(kind=list[str]) for option in (shared.MODEL, shared.RISK, shared.RISK_PERCENT)),
    Option("judgement", list[str], "COL", "Clinicians' bands of risk, taken at their midpoints."),
    Option("marker", list[str], "COL", "A ranking that is not a risk, such as ASA."),
]


@command(
    app,
    shared.OUTCOME,
    *_PREDICTORS,
    shared.EVENT,
    shared.WHERE,
    shared.PATIENT.but("Intervals then allow for repeat operations."),
    shared.DUPLICATES,
    shared.ASSUME_NORMAL,
    shared.PROCEDURES,
    *panel(
        "Analysis",
        shared.UNIT.but("Each is measured, and they are pooled by random effects."),
        shared.BY.but("A measurement is cut at its quartiles, and a date into years."),
        shared.CUTS,
        shared.CATEGORICAL,
        Option("describe", list[str], "COL", "Add a column to the cohort table."),
        shared.THRESHOLD.but(default="0.05 and 0.1"),
        Option(
            "cut_off",
            list[Literal["youden", "accuracy"]],
            "WORD",
            "How to choose a cut-off from the data.",
            default="youden",
        ),
        shared.SPECIFICITY.but("The cut-off that has it, such as 0.9, is reported.", kind=list[float]),
        shared.GROUPS.but("They are for calibration.", default=10),
        Option("smoother", Literal["spline", "lowess"], "WORD", "The calibration curve.", default="spline"),
        Option(
            "axes",
            Literal["auto", "linear"],
            "WORD",
            "The calibration plots' axes.",
            default="auto, which is logarithmic for a rare outcome",
        ),
        shared.LEVEL,
        Option(
            "min_cell",
            int,
            "N",
            "For sharing: combine or withhold cells of fewer than N patients, such as 5.",
            default="1, which hides none",
        ),
        shared.SEED,
    ),
    *shared.IMPUTING,
    *panel("Missing answers", shared.WORKERS, shared.CLUSTER),
    *shared.READING,
    *shared.OUTPUT,
)
def validate(context: typer.Context, table: shared.Table, **options: Any) -> None:
    """Measure and compare how well risk tools did.

    Name any number of models and columns; each is compared with those typed before it. For example:

    periop validate operations.csv --outcome died --model sort --marker asa --report report.html
    """
    from periop.cohort.predictions import Predictor

    sources = {each.keyword: iter(options.pop(each.keyword, ())) for each in _PREDICTORS}
    typed = [Predictor(kind, next(sources[kind])) for kind in context.meta[TYPED_ORDER] if kind in sources]
    analyse(periop.validate, table, predictors=typed, **options)
