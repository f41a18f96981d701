"""``periop serve``."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

_NETWORK = "Beyond this computer"


@app.command()
def serve(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help="Offer only these: a published name or a model file. Repeatable."),
    ] = None,
    validation: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="RESULT.json", help="Show how a model did here, from periop validate --json. Repeatable."
        ),
    ] = None,
    procedures: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list of operations, in place of the built-in one.")
    ] = None,
    mark: Annotated[
        list[float] | None,
        typer.Option(metavar="RISK", help="A risk of death to mark, in place of 0.05 and 0.10. Repeatable."),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen.", rich_help_panel=_NETWORK)
    ] = "127.0.0.1",
    public: Annotated[
        bool,
        typer.Option(
            "--public", help="Declare that anyone who can reach it may use it.", rich_help_panel=_NETWORK
        ),
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A name or address that users reach it by. Repeatable.",
            rich_help_panel=_NETWORK,
        ),
    ] = None,
) -> None:
    """Start the bedside calculator, the spreadsheet page and the JSON API. Nothing that is entered is kept."""
    from periop.cli.terminal import print_aside
    from periop.scoring.procedures import COMMON
    from periop.service.app import create_app
    from periop.service.server import address_of, listen, server_for
    from periop.service.settings import MARKS, Settings

    settings = Settings.load(
        model or (),
        marks=mark or MARKS,
        validations=validation or (),
        procedures=procedures or COMMON,
        host=host,
        public=public,
        other_host_names=allow_host or (),
    )
    server = server_for(create_app(settings))
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        print_aside(f"The calculator is at {address_of(listener)} (Ctrl-C stops it).")
        if public:
            print_aside(
                f"It answers to {', '.join(dict.fromkeys(settings.host_names))}; add other names with "
                "--allow-host. It does not encrypt, so put it behind a proxy that does.",
                "yellow",
            )
        server.run([listener])
