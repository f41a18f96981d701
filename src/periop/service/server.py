"""Listening for requests."""

import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from periop.errors import InputError
from periop.messages import Setting
from periop.service.settings import in_url

_SECONDS_TO_FINISH = 3


def listen(host: str, port: int) -> socket.socket:
    """A socket that already accepts connections. Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            "serve.cannot_listen",
            "Cannot listen on {host}, port {port}: {cause}.",
            "Choose another with {port_option} or {host_option}.",
            host=host,
            port=port,
            cause=cause,
            port_option=Setting("port"),
            host_option=Setting("host"),
            field="port",
        ) from error
    # asyncio sets this only on sockets that it makes. Without it a response can wait 40 ms for its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """Where a browser on this computer finds the server."""
    host, port, *_ = listener.getsockname()
    return f"http://{'localhost' if host in ('0.0.0.0', '::') else in_url(host)}:{port}/"


def server_for(app: FastAPI | Callable[[], FastAPI], workers: int = 1) -> uvicorn.Server:
    """A server that logs its own faults, and no requests. Start it with ``run([listener])``."""
    return uvicorn.Server(
        uvicorn.Config(
            app,
            factory=not isinstance(app, FastAPI),
            workers=workers,
            access_log=False,
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
    )
