"""``periop validate``."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from periop.cli.options import AssumeNormal, Event, Models, OutcomeColumn, TablePath, Where, reads_table
from periop.cli.predictors import Judgements, KeepsOrder, Markers, RiskPercents, Risks, in_typed_order
from periop.cli.present import AsJson, ReportFile, SaveFolder, present

if TYPE_CHECKING:
    from periop.tables.options import TableOptions

app = typer.Typer()


class CutOff(StrEnum):
    YOUDEN = "youden"
    ACCURACY = "accuracy"


def _analysis(metavar: str | None, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Analysis")


@app.command(cls=KeepsOrder)
@reads_table
def validate(
    context: typer.Context,
    table: TablePath,
    outcome: OutcomeColumn,
    options: "TableOptions",
    model: Models = None,
    risk: Risks = None,
    risk_percent: RiskPercents = None,
    judgement: Judgements = None,
    marker: Markers = None,
    event: Event = None,
    where: Where = None,
    assume_normal: AssumeNormal = False,
    by: Annotated[
        list[str] | None, _analysis("COL", "Compare the subgroups of a column. Repeatable.")
    ] = None,
    describe: Annotated[
        list[str] | None, _analysis("COL", "Add a column to the cohort table. Repeatable.")
    ] = None,
    threshold: Annotated[
        list[float] | None, _analysis("T", "A risk at which to act; 0.05 and 0.1 by default. Repeatable.")
    ] = None,
    cut_off: Annotated[
        list[CutOff] | None, _analysis(None, "How to choose a cut-off from the data; youden by default.")
    ] = None,
    specificity: Annotated[
        list[float] | None, _analysis("S", "Choose the cut-off with this specificity, such as 0.9.")
    ] = None,
    groups: Annotated[int, _analysis("N", "Groups of risk for calibration.")] = 10,
    smoother: Annotated[Literal["spline", "lowess"], _analysis(None, "The calibration curve.")] = "spline",
    level: Annotated[float, _analysis("L", "The confidence level.")] = 0.95,
    min_cell: Annotated[
        int, _analysis("N", "For sharing: combine or withhold cells of fewer than N patients, such as 5.")
    ] = 1,
    seed: Annotated[int, _analysis("N", "The seed for resampling.")] = 0,
    as_json: AsJson = False,
    report: ReportFile = None,
    save: SaveFolder = None,
) -> None:
    """Measure and compare how well risk tools did.

    Name any number of models and columns; each is compared with those typed before it. For example:

    periop validate operations.csv --outcome died --model sort --marker asa --report report.html
    """
    from periop.reports.output import check_report
    from periop.validation import job

    if report:
        check_report(report, [table])
    result = job.validate(
        table,
        outcome=outcome,
        predictors=in_typed_order(
            context, model=model, risk=risk, risk_percent=risk_percent, judgement=judgement, marker=marker
        ),
        event=event,
        where=where or (),
        by=by or (),
        describe=describe or (),
        threshold=threshold or job.THRESHOLDS,
        cut_off=[rule.value for rule in cut_off or [CutOff.YOUDEN]],
        specificity=specificity or (),
        groups=groups,
        smoother=smoother,
        level=level,
        min_cell=min_cell,
        assume_normal=assume_normal,
        seed=seed,
        **options,
    )
    present(result, as_json=as_json, report=report, save=save)
