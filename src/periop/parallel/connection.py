"""A connection to a Dask scheduler, which is made in a few seconds or refused with the reason."""

import asyncio
import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config
from distributed import Client, Security, rpc

from periop.parallel.software import ClusterError

_SECONDS = 4
_SECONDS_ONCE_REACHED = 30  # a job is not given up because others keep the scheduler busy
_LOGGERS = ("distributed", "distributed.client", "tornado.application")


@contextmanager
def connection(address: str, *, first: bool) -> Iterator[Any]:
    if address.startswith("tls:") and not dask.config.get("distributed.comm.tls.ca-file", None):
        raise ClusterError(
            "cluster.no_certificates",
            "{address} needs certificates.",
            "Name their files in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY.",
            address=address,
        )
    with _without_dask_logs():
        try:
            # In a thread, since a notebook's own already has an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(
                    asyncio.run, _greet(address, _SECONDS if first else _SECONDS_ONCE_REACHED)
                ).result()
            # Dask warns of versions that do not matter. Those that do are checked, and refused.
            with warnings.catch_warnings(action="ignore"):
                client = Client(address, timeout=_SECONDS_ONCE_REACHED, set_as_default=False, name="periop")
        except Exception as error:
            raise ClusterError(
                "cluster.unreachable",
                "Cannot reach a Dask scheduler at {address}: {reason}.",
                "Check that it is running, that the port is the scheduler's and not its dashboard's, "
                "and whether it expects tcp:// or tls://.",
                address=address,
                reason=_reason(error),
            ) from error
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=_SECONDS)


async def _greet(address: str, seconds: float) -> None:
    """A client would wait for ever on a port that is open but silent."""
    security = Security().get_connection_args("client")
    async with (
        asyncio.timeout(seconds + 1),
        rpc(address, timeout=seconds, connection_args=security) as peer,
    ):
        if (kind := (await peer.identity())["type"]) in ("Worker", "Nanny"):
            raise ConnectionError(f"that is a {kind.lower()}")


def _reason(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, FileNotFoundError):
        return "a file of its TLS certificates is missing"
    if isinstance(error, MemoryError):  # Dask took the first bytes of another protocol for a length
        return "something else answers there"
    return str(error).rpartition(">: ")[2].rpartition("] ")[2].partition("\n")[0].rstrip(".") or "no answer"


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Whatever goes wrong reaches the user as one error, not as tracebacks."""
    with ExitStack() as restore:
        for logger in map(logging.getLogger, _LOGGERS):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
