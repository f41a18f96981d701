"""``periop demo``."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for it all.")] = Path("periop-demo"),
) -> None:
    """Take a synthetic hospital through every job, and write a page that leads to each report."""
    from periop.cli.terminal import print_aside
    from periop.demo.run import run_demo

    index = run_demo(out, progress=lambda title: print_aside(f"Done: {title}"))
    typer.echo(f"The reports on this synthetic hospital are in {out}. Open this page in a browser:")
    typer.echo(index.absolute().as_uri())
