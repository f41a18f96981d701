"""``periop recalibrate``."""

from typing import Any, Literal

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, command
from periop.cli.present import fit

app = typer.Typer()


@command(
    app,
    shared.OUTCOME,
    shared.MODEL.but("It is the one to start from."),
    shared.RISK.but("It is another program's, updated in place of a model."),
    shared.RISK_PERCENT,
    shared.MODEL_FILE,
    shared.NAME,
    Option(
        "method",
        Literal["auto", "intercept", "slope", "refit"],
        "WORD",
        "What to update.",
        default="auto, the least that a closed test supports",
    ),
    Option("add", list[str], "COL", "Extend the model with this predictor."),
    Option(
        "scale",
        Literal["logit", "percent"],
        "WORD",
        "How the model's risk enters beside --add.",
        default="logit",
    ),
    shared.CATEGORICAL,
    shared.COMPLETE_CASES,
    shared.LABEL,
    shared.EVENT,
    shared.WHERE,
    shared.DUPLICATES,
    shared.ASSUME_NORMAL,
    shared.PROCEDURES,
    *shared.IMPUTING,
    *shared.INTERNAL_VALIDATION,
    *shared.READING,
    *shared.OUTPUT,
)
def recalibrate(table: shared.Table, **options: Any) -> None:
    """Fit an existing model to your patients, or extend it.

    The result is a model file with a name of its own. For example:

    periop recalibrate operations.csv --outcome died --model sort --name local --out local.json
    """
    fit(periop.recalibrate, table, **options)
