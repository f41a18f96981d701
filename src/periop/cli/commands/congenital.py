"""``periop congenital``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from periop.cli.commands.monitor import CasesFile, End, Limit, Period, Recent, RunLength, Start, write_cases
from periop.cli.options import Where, reads_table
from periop.cli.present import AsJson, ReportFile, SaveFolder, present

if TYPE_CHECKING:
    from periop.tables.options import TableOptions

app = typer.Typer(
    name="congenital",
    help="Children's heart surgery, from a national audit (NCHDA) extract.",
    no_args_is_help=True,
)

_FOLLOW_UP = "Episodes and follow-up"

Extract = Annotated[
    Path,
    typer.Argument(
        metavar="EXTRACT", help="The audit's records, as CSV, Excel or Parquet.", show_default=False
    ),
]
Tables = Annotated[
    Path | None,
    typer.Option(
        "--tables",
        metavar="DIR",
        help="UCL's code tables, from https://github.com/UCL-CORU/CHD-research-code.",
    ),
]
OneModel = Annotated[
    str, typer.Option("--model", metavar="M", help="prais4, a recalibration of it, or a file from develop.")
]
Episodes = Annotated[
    Literal["chained", "fixed"] | None,
    typer.Option(
        "--episodes",
        help="PRAiS 4's chained rule, or the 30 days of Pagel 2013. By default, the model's own.",
        rich_help_panel=_FOLLOW_UP,
    ),
]
FollowUpEnd = Annotated[
    str | None,
    typer.Option(
        "--follow-up-end",
        metavar="DATE",
        help="The day up to which deaths are known. By default, that of the last operation.",
        rich_help_panel=_FOLLOW_UP,
    ),
]
Event = Annotated[
    str | None,
    typer.Option(
        "--event", metavar="VALUE", help="The 30-day status that means death.", rich_help_panel=_FOLLOW_UP
    ),
]


@app.command()
@reads_table
def score(
    extract: Extract,
    options: "TableOptions",
    tables: Tables = None,
    model: OneModel = "prais4",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file.")
    ] = None,
    episodes: Episodes = None,
) -> None:
    """Add each record's specific procedure, groups, flags and risk.

    Without --out, CSV goes to a pipe and the first rows to a terminal.
    """
    from periop.cli.terminal import print_aside, print_summary
    from periop.congenital.scored import score_extract
    from periop.reports.scoring import coverage_sentence
    from periop.tables.writing import write_csv, write_table

    _check_outputs(extract, None, out)
    scored = score_extract(extract, tables, options, model, episodes)
    if out:
        write_table(scored.frame, out, scored.inputs)
    elif sys.stdout.isatty():
        from periop.reports.congenital.scored import preview_document

        print_summary(preview_document(scored))
    else:
        write_csv(iter([scored.frame]), sys.stdout.buffer)
    print_aside(coverage_sentence(scored.coverage))
    if out:
        print_aside(f"Scored extract: {out}")


@app.command()
@reads_table
def monitor(
    extract: Extract,
    options: "TableOptions",
    tables: Tables = None,
    model: OneModel = "prais4",
    where: Where = None,
    episodes: Episodes = None,
    follow_up_end: FollowUpEnd = None,
    event: Event = None,
    unknown_alive: Annotated[
        bool,
        typer.Option(
            "--unknown-alive",
            help="Take an unknown 30-day status as alive, as UCL does.",
            rich_help_panel=_FOLLOW_UP,
        ),
    ] = False,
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
    """The mortality review: each centre's VLAD and CUSUM, reinterventions and data quality.

    For example:

    periop congenital monitor extract.csv --tables CHD-research-code --report review.html
    """
    from periop.congenital import review

    _check_outputs(extract, report, cases)
    result = review.monitor(
        extract,
        tables,
        model=model,
        episodes=episodes,
        start=start,
        end=end,
        follow_up_end=follow_up_end,
        event=event,
        unknown_alive=unknown_alive,
        where=where or (),
        limit=limit,
        run_length=run_length,
        recent=recent,
        period=period,
        **options,
    )
    present(result, as_json=as_json, report=report, save=save)
    write_cases(result, cases)


@app.command()
@reads_table
def develop(
    extract: Extract,
    options: "TableOptions",
    tables: Tables = None,
    out: Annotated[Path | None, typer.Option(metavar="MODEL.json", help="Save the model.")] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The model's name. By default, its file's.")
    ] = None,
    era_from: Annotated[
        str | None, typer.Option(metavar="DATE", help="Give operations from this day a term of their own.")
    ] = None,
    low_volume: Annotated[
        int, typer.Option(metavar="N", help="Pool the procedures with fewer episodes.")
    ] = 70,
    test_share: Annotated[
        float, typer.Option(metavar="P", help="The share of children held out to test on.")
    ] = 0.3,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the split.")] = 0,
    where: Where = None,
    follow_up_end: FollowUpEnd = None,
    event: Event = None,
    as_json: AsJson = False,
    report: ReportFile = None,
    save: SaveFolder = None,
) -> None:
    """Fit the model of Pagel 2013 to your own audit data, and test it on children held out."""
    from periop.cli.terminal import print_aside
    from periop.congenital import fitting

    _check_outputs(extract, report, None)
    result = fitting.develop(
        extract,
        tables,
        out=out,
        name=name,
        era_from=era_from,
        low_volume=low_volume,
        test_share=test_share,
        seed=seed,
        follow_up_end=follow_up_end,
        event=event,
        where=where or (),
        **options,
    )
    present(result, as_json=as_json, report=report, save=save)
    if out:
        print_aside(f"Model: {out}")


def _check_outputs(extract: Path, report: Path | None, table: Path | None) -> None:
    """Refuse a file that cannot be written before any work is done."""
    if report:
        from periop.reports.output import check_report

        check_report(report, [extract])
    if table:
        from periop.tables.writing import check_table

        check_table(table, [extract])
