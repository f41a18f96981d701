"""Rounds of tasks on a Dask cluster, through Dask's own client.

Data that the tasks share is itself a task, which the scheduler keeps, so any worker or all of them may die. Dask would
wait for ever on a cluster that cannot do the work, so the scheduler is asked about its workers while we wait.
"""

import asyncio
import operator
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import dask.config
from dask.utils import funcname, parse_timedelta
from distributed import KilledWorker

from periop.errors import warn
from periop.parallel.keeping import Answer, Keeping, Kept, Shelf, Value
from periop.parallel.ordering import in_order
from periop.parallel.parcel import ANSWER, pack_task, pack_work, unpack_answer
from periop.parallel.software import ClusterError, check_same, installed, without_periop

_LOOK_EVERY = 1.0  # seconds
_LONGEST_SILENCE = 300.0  # seconds, which is what Dask allows a worker
_PATIENCE = "distributed.comm.timeouts.connect"
_MORE_MEMORY = "The usual cause is lack of memory: give each worker more, or fewer threads."
_PAUSED = ("cluster.paused", "The workers at {address} have been paused for {seconds:g} s.", _MORE_MEMORY)
_NO_WORKERS = (
    "cluster.no_workers",
    "The cluster at {address} has had no workers for {seconds:g} s.",
    "Start some, as with: dask worker {address}",
)


class ClusterSession:
    """Making one waits for a worker, and checks the software of them all."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._unfinished: set[Any] = set()
        self._checked: set[str] = set()
        self._places: list[str] = []
        """A worker's address for each of its threads, in the order in which tasks are dealt to them."""
        with self._explained():
            if not _threads(self._workers()):
                # A cluster that grows on demand starts a worker only when it has a task.
                self._result(self._submit("wake", int), look_every=0.1)
            self.threads = _threads(self._workers())

    def map(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        parcel = self._send(work)
        started = (self._start(funcname(work), parcel, task, turn) for turn, task in enumerate(tasks))
        yield from in_order(started, self._wait_for, self.threads)
        self._release(parcel)

    def map_keeping(
        self, work: Callable[[Any], Keeping[Answer, Value]], tasks: Sequence[Any]
    ) -> Iterator[tuple[Answer, Shelf[Value]]]:
        """What the tasks keep lasts until the session ends. If it dies with a worker, Dask repeats its task."""
        parcel = self._send(work)
        with self._explained():
            method = self._submit("data", getattr, parcel, "keeping")
            shelves = [self._start(funcname(work), method, task, turn) for turn, task in enumerate(tasks)]
            answers = [self._take(shelf, [ANSWER]) for shelf in shelves]
        for answer, shelf in zip(answers, shelves, strict=True):
            yield self._wait_for(answer), partial(self._share_out, shelf)
        self._release(parcel, method)

    def _share_out(self, shelf: Any, groups: Sequence[Sequence[int]]) -> list[Kept[Any]]:
        with self._explained():
            shares: list[Kept[Any]] = [Kept(self._take(shelf, keys)) for keys in groups]
        self._release(shelf)
        return shares

    def _take(self, shelf: Any, keys: Sequence[int | str]) -> Any:
        """It takes no time, and other workers may be waiting for it, so it goes first."""
        return self._submit("take", operator.itemgetter(*keys), shelf, priority=1)

    def _send(self, work: Callable[[Any], Any]) -> Any:
        with self._explained():
            return self._submit("data", pickle.loads, pack_work(work))

    def _release(self, *futures: Any) -> None:
        for future in futures:
            self._unfinished.remove(future)
            future.release()

    def close(self) -> None:
        """Once nothing holds its future, the cluster drops a task and forgets its data."""
        for future in self._unfinished:
            with suppress(OSError):
                future.release()

    def _start(self, kind: str, parcel: Any, task: object, turn: int) -> Any:
        """Dask queues tasks only once there are many. It would heap the first on the worker that has their data."""
        packed, *kept = pack_task(task)
        places = self._places if kept or turn < 2 * len(self._places) else []
        places = [*places, *reversed(places)]  # whoever had the longest task gets the shortest next
        hint = {"workers": [places[turn % len(places)]], "allow_other_workers": True} if places else {}
        with self._explained():
            future = self._submit(kind, operator.call, parcel, packed, *kept, **hint)
        self._release(*kept)
        return future

    def _wait_for(self, future: Any) -> Any:
        with self._explained():
            packed = self._result(future)
        self._release(future)
        return unpack_answer(packed)

    def _submit(self, kind: str, function: Callable[..., object], *arguments: object, **options: Any) -> Any:
        """Only the standard library's functions, so the scheduler needs no periop."""
        # Dask learns how long each kind of task takes. It logs a failed one's arguments, unless its key is this long.
        key = f"periop.{kind.strip('_')}-{uuid.uuid4()}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(function, *arguments, key=key, pure=False, fifo_timeout=0, **options)
        self._unfinished.add(future)
        return future

    def _workers(self) -> list[dict[str, Any]]:
        """What the scheduler knows of each. New ones are checked: one without periop would try for ever."""
        try:
            known = self._client.sync(self._client.scheduler.identity, callback_timeout=_LONGEST_SILENCE)
        except TimeoutError as error:
            raise ClusterError(
                "cluster.silent",
                "The scheduler at {address} has not answered for {seconds:g} s.",
                address=self._address,
                seconds=_LONGEST_SILENCE,
            ) from error
        if new := [*known["workers"].keys() - self._checked]:
            with suppress(TimeoutError):  # they are asked again at the next look
                self._check(new)
        threads = (
            (each, name) for name, worker in known["workers"].items() for each in range(worker["nthreads"])
        )
        self._places = [name for _, name in sorted(threads)]
        return list(known["workers"].values())

    def _check(self, workers: list[str]) -> None:
        answers = self._client.run(
            installed, workers=workers, on_error="return", callback_timeout=_LONGEST_SILENCE
        )
        for worker, theirs in answers.items():
            if isinstance(theirs, dict):
                check_same(f"The worker at {worker}", theirs, installed())
                self._checked.add(worker)
            elif not isinstance(theirs, OSError):  # which is a worker that has just gone
                raise without_periop(f"The worker at {worker}", theirs)

    def _result(self, future: Any, look_every: float = _LOOK_EVERY) -> Any:
        """However long the task takes, and its answer to arrive, so long as there is a worker to do it."""
        patience = parse_timedelta(dask.config.get(_PATIENCE))
        deserted = None
        # A time limit on Dask's own wait would abandon an answer that is on its way, and fetch it afresh.
        fetching = self._client.gather(future, asynchronous=True)
        answer = asyncio.run_coroutine_threadsafe(fetching, self._client.loop.asyncio_loop)
        try:
            while not wait([answer], look_every).done:
                if _threads(workers := self._workers()) or future.done():
                    deserted = None
                elif deserted is None:
                    deserted = time.monotonic()
                    lack = "only workers that are paused" if workers else "no workers"
                    warn(
                        "cluster.waiting",
                        "The cluster at {address} has {lack}. Waiting up to {seconds:g} s for one.",
                        address=self._address,
                        lack=lack,
                        seconds=patience,
                    )
                elif time.monotonic() - deserted > patience:
                    raise ClusterError(
                        *(_PAUSED if workers else _NO_WORKERS), address=self._address, seconds=patience
                    )
            return answer.result()
        except KeyError as error:
            raise ClusterError(
                "cluster.not_repeated",
                "A worker of the cluster at {address} died, and another could not repeat its work.",
                "Check that every worker sees the same files, and that they have not changed.",
                address=self._address,
            ) from error
        finally:
            answer.cancel()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """What Dask raises, in the user's terms. The work's own errors travel inside its answers."""
        try:
            yield
        except ClusterError:
            raise
        except KilledWorker as error:
            raise ClusterError(
                "cluster.task_kills",
                "Workers of the cluster at {address} died each time that they took up one task.",
                _MORE_MEMORY,
                address=self._address,
            ) from error
        except ImportError as error:
            raise without_periop("A worker that joined the cluster late", error) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise ClusterError(
                "cluster.stopped",
                "The cluster at {address} stopped or was restarted before the work was done.",
                address=self._address,
            ) from error


def _threads(workers: list[dict[str, Any]]) -> int:
    """Dask pauses a worker that is short of memory. Unless it has a task to finish, it may never resume."""
    return sum(
        worker["nthreads"]
        for worker in workers
        if worker["status"] != "paused" or worker["metrics"].get("task_counts", {}).get("executing")
    )
