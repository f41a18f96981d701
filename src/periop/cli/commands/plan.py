"""``periop plan``."""

from typing import TYPE_CHECKING, Annotated

import typer

from periop.cli.commands.monitor import DateColumn, End, Start
from periop.cli.options import AssumeNormal, Models, TablePath, Where, reads_table
from periop.cli.predictors import RiskPercents, Risks
from periop.cli.present import AsJson, ReportFile, SaveFolder, present

if TYPE_CHECKING:
    from periop.tables.options import TableOptions

app = typer.Typer()


@app.command()
@reads_table
def plan(
    table: TablePath,
    date: DateColumn,
    options: "TableOptions",
    model: Models = None,
    risk: Risks = None,
    risk_percent: RiskPercents = None,
    threshold: Annotated[
        list[float] | None,
        typer.Option(metavar="T", help="A risk from which to admit, such as 0.05. Repeatable."),
    ] = None,
    stay: Annotated[
        str | None, typer.Option(metavar="DAYS|COL", help="Days in critical care: a number, or a column.")
    ] = None,
    coverage: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of days on which the beds must be enough.")
    ] = 0.95,
    where: Where = None,
    assume_normal: AssumeNormal = False,
    start: Start = None,
    end: End = None,
    as_json: AsJson = False,
    report: ReportFile = None,
    save: SaveFolder = None,
) -> None:
    """Work out the critical-care admissions and beds needed above each risk threshold.

    For example:

    periop plan operations.csv --model sort --date date --stay 2 --report plan.html
    """
    from periop.monitoring import plan as job
    from periop.reports.output import check_report

    if report:
        check_report(report, [table])
    result = job.plan(
        table,
        date=date,
        model=model,
        risk=risk,
        risk_percent=risk_percent,
        threshold=threshold or job.THRESHOLDS,
        stay=stay,
        coverage=coverage,
        start=start,
        end=end,
        where=where or (),
        assume_normal=assume_normal,
        **options,
    )
    present(result, as_json=as_json, report=report, save=save)
