"""What ``periop serve`` starts, and what it says as it does."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from periop.cli.terminal import print_aside
from periop.models.catalogue import choose_all
from periop.service.app import create_app
from periop.service.server import address_of, listen, server_for
from periop.service.settings import Settings

_UNENCRYPTED = "It does not encrypt, so put it behind a proxy that does."


def serve_calculator(settings: Settings, port: int) -> None:
    server = server_for(create_app(settings))
    with listen(settings.host, port) as listener:
        print_aside(f"The calculator is at {address_of(listener)} (Ctrl-C stops it).")
        if settings.public:
            names = ", ".join(dict.fromkeys(settings.host_names))
            print_aside(f"It answers to {names}; add other names with --allow-host. {_UNENCRYPTED}", "yellow")
        server.run([listener])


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
    """The platform runs all the ``models``, and the calculator offers those that are not a panel."""
    from periop.platform.web.launch import prepared

    chosen = {source: choose_all(source)[0].model for source in models}
    make_settings = partial(load_settings, [source for source, model in chosen.items() if not model.panel])
    settings = make_settings()
    with (
        listen(settings.host, port) as listener,
        prepared(
            database,
            config,
            list(chosen.values()),
            demo=demo,
            workers=workers,
            say=print_aside,
            silent=silent,
            procedures=settings.procedures.path,
        ) as launch,
    ):
        if launch.token:
            print_aside(f"Sign in with this token, which is not shown again: {launch.token}", "bold")
        elif launch.platform.gate.is_single_user:
            print_aside("Sign in with the token from before. periop platform token makes a new one.")
        if demo:
            print_aside(f"Try the commands too, with --database {launch.platform.database.name}")
        if settings.public:
            print_aside(_UNENCRYPTED, "yellow")
        print_aside(f"The worklist is at {address_of(listener)}worklist (Ctrl-C stops it).")
        launch.run(make_settings, listener, workers)
