"""``periop serve``."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import typer

from periop.cli import options as shared
from periop.cli.declaring import Option, command, panel, switch
from periop.errors import InputError

app = typer.Typer()

# The options that `Settings.load` has other names for.
_KEYWORDS = {"mark": "marks", "performance": "validations", "allow_host": "other_host_names"}


@command(
    app,
    Option(
        "port",
        int,
        "N",
        "The port to listen on; 0 takes any that is free.",
        default=8000,
        settings={"min": 0, "max": 65535},
    ),
    shared.MODEL.but("Only these are offered.", kind=list[str]),
    Option("lead", str, "M", "The model whose risk the calculator shows.", default="the first"),
    Option(
        "units",
        list[str],
        "UNITS",
        "Laboratory units: uk, us, or one such as haemoglobin=g/dL.",
        default="uk",
    ),
    Option(
        "performance", list[Path], "RESULT.json", "Show how a model did here, from periop validate --json."
    ),
    shared.PROCEDURES.but("It replaces the built-in one."),
    Option("mark", list[float], "RISK", "A risk of death to mark.", default="0.05 and 0.1"),
    *panel(
        "The live platform",
        # Not from the environment: keeping patients' records must be asked for.
        shared.DATABASE.but(
            "Records and risks are kept there. Give its scores or its panel with --model.",
            required=False,
            settings={},
        ),
        switch("demo", "Start it with a made-up hospital, a trained panel and a stand-in record system."),
        switch("silent", "Store risks and show none, until periop platform silent off."),
        shared.CONFIG.but("With no --database, it sets up a launch from the chart that keeps nothing."),
        shared.WORKERS.but("More than one needs PostgreSQL.", default=1, settings={"min": 1, "max": 64}),
    ),
    *panel(
        "Beyond this computer",
        Option("host", str, "ADDRESS", "Where to listen.", default="127.0.0.1"),
        switch("public", "Declare that anyone who can reach it may use it."),
        Option("allow_host", list[str], "NAME", "A name or address that users reach it by."),
    ),
)
def serve(
    *,
    port: int = 8000,
    model: Sequence[str] = (),
    database: str | None = None,
    demo: bool = False,
    silent: bool = False,
    config: Path | None = None,
    workers: int = 1,
    **settings: Any,
) -> None:
    """Start the bedside calculator, the spreadsheet page and the JSON API.

    Nothing is kept without --database.
    """
    from periop.cli.serving import serve_calculator, serve_launches, serve_platform
    from periop.service.settings import Settings

    load_settings: Callable[..., Settings] = partial(
        Settings.load, **{_KEYWORDS.get(name, name): each for name, each in settings.items()}
    )
    with suppress(KeyboardInterrupt):
        if database is not None or demo:
            serve_platform(
                load_settings,
                model,
                port=port,
                database=database,
                config=config,
                demo=demo,
                workers=workers,
                silent=silent,
            )
        elif silent or workers > 1:
            raise InputError(
                "serve.needs_database",
                "{option} is for the live platform, so it needs --database.",
                option="--silent" if silent else "--workers",
            )
        elif config:
            serve_launches(load_settings, model, port, config)
        else:
            serve_calculator(load_settings(model), port)
