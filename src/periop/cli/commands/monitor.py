"""``periop monitor``, and the options that other commands for monitoring share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from periop.cli.options import AssumeNormal, Event, Models, TablePath, Where, reads_table
from periop.cli.predictors import RiskPercents, Risks
from periop.cli.present import AsJson, ReportFile, SaveFolder, present

if TYPE_CHECKING:
    from periop.monitoring.result import Monitoring
    from periop.tables.options import TableOptions

app = typer.Typer()


def _in(panel: str, flag: str, metavar: str | None, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel)


_EPISODES, _CHARTS = "Episodes and follow-up", "Period and charts"

DateColumn = Annotated[
    str, typer.Option("--date", metavar="COL", help="The operation's date, or a day number.")
]
Start = Annotated[str | None, _in(_CHARTS, "--from", "DATE", "The first day of the period.")]
End = Annotated[str | None, _in(_CHARTS, "--to", "DATE", "The last day of the period.")]
Limit = Annotated[
    float | None, _in(_CHARTS, "--limit", "H", "The CUSUM's limit, such as 4.5, in place of --run-length.")
]
RunLength = Annotated[
    float | None,
    _in(_CHARTS, "--run-length", "N", "Average operations between false alarms; 10000 by default."),
]
Recent = Annotated[int, _in(_CHARTS, "--recent", "DAYS", "The length of the recent window.")]
Period = Annotated[
    Literal["month", "quarter", "year"] | None,
    _in(_CHARTS, "--period", None, "The periods for O/E; chosen to suit the data by default."),
]
FollowUpEnd = Annotated[
    str | None,
    _in(_EPISODES, "--follow-up-end", "DATE|COL", "The day up to which deaths are known."),
]
CasesFile = Annotated[
    Path | None,
    _in("Output", "--cases", "FILE", "Write the cases behind each signal. It identifies patients."),
]


def write_cases(result: "Monitoring", path: Path | None) -> None:
    from periop.cli.terminal import print_aside
    from periop.errors import counted
    from periop.tables.writing import write_table

    if path:
        cases = result.cases()
        write_table(cases, path, result.inputs)
        print_aside(f"Cases: {path} ({counted(cases.height, 'row')}; it identifies patients)")


@app.command()
@reads_table
def monitor(
    table: TablePath,
    date: DateColumn,
    options: "TableOptions",
    outcome: Annotated[
        str | None, typer.Option(metavar="COL", help="The outcome: 0/1, yes/no, true/false or dead/alive.")
    ] = None,
    model: Models = None,
    risk: Risks = None,
    risk_percent: RiskPercents = None,
    unit: Annotated[
        str | None, typer.Option(metavar="COL", help="Also follow each hospital, team or surgeon.")
    ] = None,
    event: Event = None,
    event_name: Annotated[
        str | None, typer.Option(metavar="WORD", help="What the outcome is: death, readmission, ...")
    ] = None,
    where: Where = None,
    assume_normal: AssumeNormal = False,
    patient: Annotated[
        list[str] | None,
        _in(
            _EPISODES,
            "--patient",
            "COL",
            "Form episodes per patient. Repeat it for a key of several columns.",
        ),
    ] = None,
    death_date: Annotated[
        str | None, _in(_EPISODES, "--death-date", "COL", "Take the outcome from the date of death.")
    ] = None,
    follow_up_end: FollowUpEnd = None,
    horizon: Annotated[
        int | None, _in(_EPISODES, "--horizon", "DAYS", "The outcome's horizon: the model's, or else 30.")
    ] = None,
    first_record: Annotated[
        bool, _in(_EPISODES, "--first-record", None, "Take an episode's outcome from its first row alone.")
    ] = False,
    reintervention: Annotated[
        str | None, _in(_EPISODES, "--reintervention", "COL", "A yes/no column to mark on the VLAD.")
    ] = None,
    start: Start = None,
    end: End = None,
    limit: Limit = None,
    run_length: RunLength = None,
    recent: Recent = 91,
    period: Period = None,
    as_json: AsJson = False,
    report: ReportFile = None,
    save: SaveFolder = None,
    cases: CasesFile = None,
) -> None:
    """Follow risk-adjusted outcomes over time: VLAD, CUSUM and predicted ranges.

    For example:

    periop monitor operations.csv --outcome died --model sort --date date --unit hospital --report review.html
    """
    from periop.monitoring import job
    from periop.reports.output import check_report
    from periop.tables.writing import check_table

    if report:
        check_report(report, [table])
    if cases:
        check_table(cases, [table])
    result = job.monitor(
        table,
        date=date,
        outcome=outcome,
        model=model,
        risk=risk,
        risk_percent=risk_percent,
        unit=unit,
        event=event,
        event_name=event_name,
        where=where or (),
        assume_normal=assume_normal,
        patient=patient or (),
        death_date=death_date,
        follow_up_end=follow_up_end,
        horizon=horizon,
        first_record=first_record,
        reintervention=reintervention,
        start=start,
        end=end,
        limit=limit,
        run_length=run_length,
        recent=recent,
        period=period,
        **options,
    )
    present(result, as_json=as_json, report=report, save=save)
    write_cases(result, cases)
