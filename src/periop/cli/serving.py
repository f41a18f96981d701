"""What ``periop serve`` starts, and what it says as it does."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from socket import socket
from typing import TYPE_CHECKING

from fastapi import FastAPI

from periop.cli.terminal import print_aside
from periop.errors import InputError
from periop.models.catalogue import choose_all
from periop.models.model import Model
from periop.service.app import create_app
from periop.service.server import address_of, listen, server_for
from periop.service.settings import Settings

if TYPE_CHECKING:
    from periop.platform.web.config import Config

_UNENCRYPTED = "It does not encrypt, so put it behind a proxy that does."


def serve_calculator(settings: Settings, port: int) -> None:
    with listen(settings.host, port) as listener:
        _serve(create_app(settings), settings, listener)


def _serve(app: FastAPI, settings: Settings, listener: socket) -> None:
    print_aside(f"The calculator is at {address_of(listener)} (Ctrl-C stops it).")
    if settings.public:
        names = ", ".join(dict.fromkeys(settings.host_names))
        print_aside(f"It answers to {names}; add other names with --allow-host. {_UNENCRYPTED}", "yellow")
    server_for(app).run([listener])


def serve_launches(
    load_settings: Callable[..., Settings], models: Sequence[str], port: int, config_file: Path
) -> None:
    """With no database. Unless ``models`` are named, a launch shows the calculator's lead."""
    from periop.platform.scoring.rules import RecordOptions
    from periop.platform.web.app import create_launch_app
    from periop.platform.web.config import read_config
    from periop.platform.web.smart.unkept import UnkeptCharts

    config = read_config(config_file)
    if not config.launchers or config.issuers:
        raise InputError(
            "serve.needs_database",
            "With no --database, --config is only for a launch.",
            "It needs a record_system with a client_id, and no issuer.",
        )
    chosen, make_settings = _chosen(load_settings, models)
    settings = make_settings()
    if path := settings.procedures.path:
        records = (config.records or RecordOptions()).model_copy(update={"procedures": path})
        config = config.model_copy(update={"records": records})
    charts = UnkeptCharts(config, chosen or [settings.models[settings.lead]])
    with listen(settings.host, port) as listener:
        _say_what_to_register(config, address_of(listener))
        _serve(create_launch_app(settings, charts), settings, listener)


def _chosen(
    load_settings: Callable[..., Settings], models: Sequence[str]
) -> tuple[list[Model], Callable[[], Settings]]:
    """The models, and the settings of a calculator that offers those which are not a panel."""
    chosen = {source: choose_all(source)[0].model for source in models}
    return list(chosen.values()), partial(
        load_settings, [name for name, each in chosen.items() if not each.panel]
    )


def _say_what_to_register(config: "Config", own_address: str) -> None:
    address = (config.public_url or own_address).rstrip("/")
    if config.launchers:
        print_aside(
            f"Register the launch address {address}/smart/launch and the redirect {address}/smart/callback."
        )
    if config.sign_ons:
        print_aside(f"Register the redirect {address}/sign-in/callback with the sign-on.")


def serve_platform(
    load_settings: Callable[..., Settings],
    models: Sequence[str],
    *,
    port: int,
    database: str | None,
    config: Path | None,
    demo: bool,
    workers: int,
    silent: bool,
) -> None:
    from periop.platform.web.starting import prepared

    chosen, make_settings = _chosen(load_settings, models)
    settings = make_settings()
    with (
        listen(settings.host, port) as listener,
        prepared(
            database,
            config,
            chosen,
            demo_at=address_of(listener) if demo else None,
            workers=workers,
            say=print_aside,
            silent=silent,
            procedures=settings.procedures.path,
        ) as ready,
    ):
        if ready.token:
            print_aside(f"Sign in with this token, which is not shown again: {ready.token}", "bold")
        elif ready.platform.gate.is_single_user:
            print_aside("Sign in with the token from before. periop platform token makes a new one.")
        if demo:
            print_aside(f"Try the commands too, with --database {ready.platform.database.name}")
        else:
            _say_what_to_register(ready.platform.config, address_of(listener))
        if settings.public:
            print_aside(_UNENCRYPTED, "yellow")
        print_aside(f"The worklist is at {address_of(listener)}worklist (Ctrl-C stops it).")
        ready.run(make_settings, listener, workers)
