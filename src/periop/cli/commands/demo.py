"""``periop demo``."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import periop
from periop.cli.declaring import command
from periop.cli.terminal import print_aside

app = typer.Typer()


@command(app)
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for it all.")] = Path("periop-demo"),
    open_page: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the page in a browser, when run at a terminal.")
    ] = True,
) -> None:
    """Take a synthetic hospital trust through every job, and open a page that leads to each report."""
    import webbrowser

    print_aside("Making up a hospital trust and running every job on it. This takes under a minute.")
    page = periop.run_demo(out, progress=lambda job: print_aside(f"Done: {job}")).absolute().as_uri()
    typer.echo(f"The reports on this synthetic trust are in {out}. Start at this page:\n{page}")
    if open_page and _has_a_screen():
        webbrowser.open(page)


def _has_a_screen() -> bool:
    """Without a desktop, Python would start a text browser and take over the terminal."""
    has_desktop = sys.platform in ("win32", "darwin") or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    return sys.stdout.isatty() and not os.environ.get("CI") and bool(has_desktop)
