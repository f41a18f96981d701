"""``periop score``."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import argument, command
from periop.cli.terminal import print_aside, progress_bar

app = typer.Typer()


@command(
    app,
    shared.MODEL.but(kind=list[str]),
    shared.SCORED_FILE.but("For a folder, name a new folder."),
    shared.ASSUME_NORMAL,
    shared.PROCEDURES,
    shared.WORKERS.but("They take a folder's files."),
    shared.CLUSTER,
    *shared.READING,
)
def score(
    table: Annotated[
        Path,
        argument("TABLE", "A CSV, TSV, Excel, Parquet, Stata or SPSS file, or a folder of Parquet files."),
    ],
    *,
    model: Sequence[str] = (),
    out: Path | None = None,
    assume_normal: bool = False,
    procedures: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    **reading: Any,
) -> None:
    """Add each patient's risk to a table.

    Without --out, CSV goes to a pipe and the first rows to a terminal. For example:

    periop score operations.csv --model sort --model srs --out scored.xlsx
    """
    from periop.reports.scoring import coverage_sentence, preview_document, reading_lines
    from periop.scoring.partitions import goes_by_parts
    from periop.scoring.score import scoring
    from periop.tables.options import TableOptions
    from periop.tables.writing.tables import write_csv, write_table

    how: dict[str, Any] = {"assume_normal": assume_normal, "procedures": procedures}
    if goes_by_parts(table, out, cluster) and out:
        with progress_bar("Scoring", "Scoring") as progress:
            coverage = periop.score_folder(
                table, model, out, workers=workers, cluster=cluster, progress=progress, **how, **reading
            )
    else:
        with scoring(table, model, cast(TableOptions, reading), **how) as run:
            if out:
                write_table(run.batches(), out, run.inputs, run.table.grid)
            elif sys.stdout.isatty():
                from periop.cli.summary import print_summary

                print_summary(preview_document(run))
            else:
                write_csv(run.batches(), sys.stdout.buffer)
        coverage = run.coverage
    for line in reading_lines(coverage[0]):
        print_aside(line)
    for each in coverage:
        print_aside(coverage_sentence(each))
    if out:
        print_aside(f"Scored table: {out}")
