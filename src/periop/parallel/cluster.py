"""The ``cluster`` option: a Dask cluster that someone else runs."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from periop.errors import InputError, warn
from periop.messages import Setting
from periop.parallel.software import ClusterError

if TYPE_CHECKING:
    from periop.parallel.session import ClusterSession

ClusterSource: TypeAlias = Any
"""The address of a Dask scheduler, or a ``distributed.Client``."""

_ADDRESS = re.compile(
    r"(?:(?P<scheme>tcp|tls)://)?(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(?::(?P<port>\d{1,5}))?/?"
)
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")


@dataclass(frozen=True)
class Cluster:
    """``client`` is the caller's, and is left open. Without one, each round of tasks has its own connection."""

    address: str
    client: Any = None
    threads: int = 1
    """How many its workers had when it was first reached."""
    open_session: "ClusterSession | None" = None

    @classmethod
    def reached(cls, source: ClusterSource) -> Self:
        """A cluster that answers, and whose workers have our software."""
        if not find_spec("distributed"):
            raise ClusterError(
                "cluster.not_installed",
                "{option} needs the cluster extra: pip install distributed",
                option=Setting("cluster"),
            )
        cluster = (
            cls(scheduler_address(source)) if isinstance(source, str) else cls(_address_of(source), source)
        )
        with cluster.session(first=True) as running:
            return replace(cluster, threads=running.threads)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, such as travels with a task, is one thread of whichever machine it is on."""
        return int, (1,)

    @contextmanager
    def held(self) -> Iterator[Self]:
        """With one session for every round, so that tasks can keep values for later ones."""
        with self.session() as running:
            yield replace(self, open_session=running)

    @contextmanager
    def session(self, *, first: bool = False) -> Iterator["ClusterSession"]:
        from periop.parallel.connection import connection
        from periop.parallel.session import ClusterSession

        if self.open_session:
            yield self.open_session
            return
        with ExitStack() as resources:
            client = self.client or resources.enter_context(connection(self.address, first=first))
            yield resources.enter_context(closing(ClusterSession(client, self.address)))


def scheduler_address(text: str) -> str:
    """In full, with Dask's usual port. Only this machine's may leave out the protocol."""
    found = _ADDRESS.fullmatch(text.strip())
    if not found or int(found["port"] or 0) > 65_535:
        raise InputError(
            "cluster.bad_address",
            '{option} is "{value}", and must be the address of a Dask scheduler, such as tls://scheduler:8786.',
            option=Setting("cluster"),
            value=text,
            field="cluster",
        )
    address = f"{found['scheme'] or 'tcp'}://{found['host']}:{found['port'] or 8786}"
    if found["scheme"] != "tls" and not _THIS_MACHINE.fullmatch(found["host"]):
        if not found["scheme"]:
            raise InputError(
                "cluster.no_protocol",
                "Patients' rows would travel to {value}, so say how: {encrypted} encrypts them, and {plain} does not.",
                value=found["host"],
                encrypted=Setting("cluster", address.replace("tcp", "tls", 1)),
                plain=Setting("cluster", address),
                field="cluster",
            )
        warn(
            "cluster.unencrypted",
            "Patients' rows will travel to {address} unencrypted.",
            "A tls:// address encrypts them.",
            address=address,
        )
    return address


def _address_of(client: Any) -> str:
    from distributed import Client

    if not isinstance(client, Client):
        raise InputError(
            "cluster.not_a_client",
            "{option} must be an address or a distributed.Client, not {kind}.",
            option=Setting("cluster"),
            kind=type(client).__name__,
            field="cluster",
        )
    if client.asynchronous or client.status != "running":
        raise InputError(
            "cluster.client_closed", "The Dask client must be open, and not asynchronous.", field="cluster"
        )
    return str(client.scheduler.address)
