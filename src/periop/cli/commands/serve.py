"""``periop serve``."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

_NETWORK, _LIVE = "Beyond this computer", "The live platform"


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
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Take records and keep risks here: an SQLite file, or postgresql://user@host/name. "
            "Give the first panel with --model.",
            rich_help_panel=_LIVE,
        ),
    ] = None,
    demo: Annotated[
        bool,
        typer.Option(
            "--demo", help="Start it with a made-up hospital and a trained panel.", rich_help_panel=_LIVE
        ),
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.toml", help="How records are read, and who may sign in.", rich_help_panel=_LIVE
        ),
    ] = None,
    workers: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=64, help="Processes, with PostgreSQL.", rich_help_panel=_LIVE),
    ] = 1,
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
    """Start the bedside calculator, the spreadsheet page and the JSON API. Nothing is kept without --database."""
    from periop.cli.terminal import print_aside
    from periop.errors import InputError
    from periop.scoring.procedures import COMMON
    from periop.service.app import create_app
    from periop.service.server import address_of, listen, server_for
    from periop.service.settings import MARKS, Settings

    load_settings = partial(
        Settings.load,
        marks=mark or MARKS,
        validations=validation or (),
        procedures=procedures or COMMON,
        host=host,
        public=public,
        other_host_names=allow_host or (),
    )
    if database is not None or demo:
        from periop.cli.serving import serve_platform

        with suppress(KeyboardInterrupt):
            serve_platform(
                load_settings,
                model or (),
                port=port,
                database=database,
                config=config,
                demo=demo,
                workers=workers,
            )
        return
    if config or workers > 1:
        raise InputError(
            f"{'--config' if config else '--workers'} is for the live platform, so it needs --database."
        )
    settings = load_settings(model or ())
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
