"""``periop funnel``."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from periop.cli.options import TablePath, Where, reads_table
from periop.cli.present import AsJson, ReportFile, SaveFolder, present

if TYPE_CHECKING:
    from periop.tables.options import TableOptions

app = typer.Typer()


@app.command()
@reads_table
def funnel(
    table: TablePath,
    unit: Annotated[str, typer.Option(metavar="COL", help="The hospital, team or surgeon.")],
    cases: Annotated[str, typer.Option(metavar="COL", help="The number of operations.")],
    deaths: Annotated[str, typer.Option(metavar="COL", help="The number of deaths.")],
    options: "TableOptions",
    expected: Annotated[
        str | None, typer.Option(metavar="COL", help="The number of deaths that a risk model predicts.")
    ] = None,
    target: Annotated[
        float | None,
        typer.Option(
            metavar="RATE", help="The rate to compare with, such as 0.02; the pooled rate by default."
        ),
    ] = None,
    overdispersion: Annotated[
        Literal["additive", "multiplicative"] | None,
        typer.Option(help="Widen the limits if units vary more than chance explains."),
    ] = None,
    event_name: Annotated[
        str, typer.Option(metavar="WORD", help="What is counted: death, readmission, ...")
    ] = "death",
    where: Where = None,
    as_json: AsJson = False,
    report: ReportFile = None,
    save: SaveFolder = None,
) -> None:
    """Compare each unit's count of deaths with the range that chance would give it.

    For example:

    periop funnel units.csv --unit hospital --cases operations --deaths deaths --report funnel.html
    """
    from periop.monitoring import funnel as job

    result = job.funnel(
        table,
        unit=unit,
        cases=cases,
        deaths=deaths,
        expected=expected,
        target=target,
        overdispersion=overdispersion,
        event_name=event_name,
        where=where or (),
        **options,
    )
    present(result, as_json=as_json, report=report, save=save)
