"""``periop recalibrate``."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from periop.cli import fitting
from periop.cli.options import AssumeNormal, Event, OutcomeColumn, TablePath, Where
from periop.cli.present import AsJson, ReportFile, SaveFolder

if TYPE_CHECKING:
    from periop.development.fitting import FittingOptions

app = typer.Typer()


@app.command()
@fitting.fits_table
def recalibrate(
    table: TablePath,
    outcome: OutcomeColumn,
    model: Annotated[str, typer.Option(metavar="M", help="The published model or model file to start from.")],
    options: "FittingOptions",
    name: fitting.ModelName = None,
    out: fitting.ModelFile = None,
    method: Annotated[
        Literal["auto", "intercept", "slope", "refit"],
        typer.Option(help="What to update. auto takes the simplest that a closed test supports."),
    ] = "auto",
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Extend the model with this predictor. Repeatable."),
    ] = None,
    scale: Annotated[
        Literal["logit", "percent"], typer.Option(help="How the model's risk enters beside --add.")
    ] = "logit",
    categorical: fitting.Categorical = None,
    complete_cases: fitting.CompleteCases = False,
    label: fitting.OutcomeLabel = None,
    event: Event = None,
    where: Where = None,
    assume_normal: AssumeNormal = False,
    level: fitting.ConfidenceLevel = 0.95,
    as_json: AsJson = False,
    report: ReportFile = None,
    save: SaveFolder = None,
) -> None:
    """Fit an existing model to your patients, or extend it.

    The result is a model file with a name of its own. For example:

    periop recalibrate operations.csv --outcome died --model sort --name local --out local.json
    """
    from periop.development import recalibration

    fitting.check_destinations(table, out, report)
    with fitting.progress_bar() as progress:
        result = recalibration.recalibrate(
            table,
            outcome,
            model,
            name=name,
            out=out,
            method=method,
            add=add or (),
            scale=scale,
            categorical=categorical or (),
            complete_cases=complete_cases,
            label=label,
            event=event,
            where=where or (),
            assume_normal=assume_normal,
            level=level,
            progress=progress,
            **options,
        )
    fitting.finish(result, out, as_json=as_json, report=report, save=save)
