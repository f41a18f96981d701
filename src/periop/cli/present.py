"""How every analysis is presented: a summary or JSON, a report, and its figures and tables as files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from periop.results import Result

_PANEL = "Output"

AsJson = Annotated[
    bool,
    typer.Option("--json", help="Print the result as JSON instead of the summary.", rich_help_panel=_PANEL),
]
ReportFile = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Write the full report.", rich_help_panel=_PANEL),
]
SaveFolder = Annotated[
    Path | None,
    typer.Option(
        "--save",
        metavar="DIR",
        help="Save each figure (SVG, PNG) and table (CSV) here.",
        rich_help_panel=_PANEL,
    ),
]


def present(
    result: "Result", *, as_json: bool = False, report: Path | None = None, save: Path | None = None
) -> None:
    """Write the files that were asked for, then print the result. Warnings go to standard error."""
    from periop.cli import terminal
    from periop.errors import counted
    from periop.reports import output
    from periop.reports.builders import document_of

    document = document_of(result)
    written = []
    if report:
        written.append(f"Report: {output.write_page(document, report, result.inputs)}")
    if save:
        written.append(
            f"Saved {counted(len(output.write_parts(document, save, result.inputs)), 'file')} in {save}"
        )
    if as_json:
        typer.echo(result.to_json())
    else:
        terminal.print_summary(document)
    terminal.print_warnings(document)
    for line in written:
        terminal.print_aside(line)
