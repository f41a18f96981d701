import logging
import os
import signal
from contextlib import contextmanager

import dask.config
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from periop.parallel import connection, session


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Limits that suit a slow machine. The wait for a worker gets a setting that Dask's connections do not share."""
    monkeypatch.setattr(connection, "_SECONDS", 60)
    monkeypatch.setattr(session, "_PATIENCE", "patience")
    with dask.config.set(patience="120s"):
        yield


@contextmanager
def loopback(workers, **options):
    """A Dask cluster that listens only on this machine, with no dashboard."""
    with (
        # Otherwise a worker is given up for good if, 15 s after one death, it is restarting from another.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1 day"}),
        LocalCluster(
            n_workers=workers,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            memory_limit=None,
            **{"threads_per_worker": 1, **options},
        ) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="session")
def start_cluster():
    return loopback


@pytest.fixture(scope="module")
def client():
    with loopback(2) as cluster, Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


class Watch:
    """Which processes finished the cluster's tasks. Once armed, it kills a worker at the end of one of them."""

    def __init__(self, client, folder):
        self.address = client.scheduler.address
        self._log, self._trigger = log, trigger = folder / "finished", folder / "trigger"
        log.touch()

        class Plugin(WorkerPlugin):
            def setup(self, worker):
                self.data = worker.data

            def transition(self, key, start, finish, **_):
                if (start, finish) != ("executing", "memory") or not isinstance(self.data[key], bytes):
                    return
                with log.open("a") as file:
                    print(os.getpid(), file=file)
                if len(log.read_text().split()) >= 2:
                    try:
                        trigger.unlink()
                    except FileNotFoundError:
                        return
                    # The task has had all its effects, but its answer has not left.
                    os.kill(os.getpid(), signal.SIGKILL)

        client.register_plugin(Plugin(), name="watch")

    @property
    def finished_by(self):
        return [int(pid) for pid in self._log.read_text().split()]

    def arm(self):
        self._log.write_text("")
        self._trigger.touch()

    @property
    def has_killed(self):
        return not self._trigger.exists()


@pytest.fixture
def watch(client, tmp_path_factory):
    yield Watch(client, tmp_path_factory.mktemp("watch"))
    client.wait_for_workers(2, timeout=60)  # one that is half started has not yet got the plugin to remove
    client.unregister_worker_plugin("watch")
