"""``periop score``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from periop.cli.options import AssumeNormal, Models, TablePath, reads_table

if TYPE_CHECKING:
    from periop.tables.options import TableOptions

app = typer.Typer()


@app.command()
@reads_table
def score(
    table: TablePath,
    options: "TableOptions",
    model: Models = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file.")
    ] = None,
    assume_normal: AssumeNormal = False,
    procedures: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Fill in severity and specialty from each operation's exact name or code. "
            "Give a list of operations, or the word common.",
        ),
    ] = None,
) -> None:
    """Add each patient's risk to a table. Without --out, CSV goes to a pipe and the first rows to a terminal."""
    from periop.cli.terminal import print_aside, print_summary
    from periop.reports.scoring import coverage_sentence, preview_document
    from periop.scoring.score import scoring
    from periop.tables.writing import write_csv, write_table

    with scoring(table, model or (), options, assume_normal=assume_normal, procedures=procedures) as run:
        if out == Path("-"):
            out = None
        if out:
            write_table(run.batches(), out, run.inputs)
        elif sys.stdout.isatty():
            print_summary(preview_document(run))
        else:
            write_csv(run.batches(), sys.stdout.buffer)
    for coverage in run.coverage:
        print_aside(coverage_sentence(coverage))
    if out:
        print_aside(f"Scored table: {out}")
