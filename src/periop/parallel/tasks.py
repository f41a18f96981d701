"""The one way to divide work. Answers are the same to the last bit, however many workers there are and wherever."""

import operator
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Generic, TypeVar

from periop.errors import InputError
from periop.messages import Setting
from periop.options import check_between
from periop.parallel.blas import one_blas_thread
from periop.parallel.cluster import Cluster, ClusterSource
from periop.parallel.keeping import Keeping, Shelf, Value
from periop.parallel.ordering import in_order

Task = TypeVar("Task")
Answer = TypeVar("Answer")

Workers = int | Cluster
"""A number of this machine's threads, or a cluster."""
EVERY_CORE = -1
_MOST_ROWS_AT_ONCE = 4_000_000

_this_thread = threading.local()


def choose_workers(workers: int | None, cluster: ClusterSource | None) -> Workers:
    """From the options of these names. A cluster that cannot be used is refused now, before any work is done."""
    if workers is None or workers == EVERY_CORE:
        return EVERY_CORE if cluster is None else Cluster.reached(cluster)
    check_between("workers", workers, 1, 1024)
    if cluster is not None:
        raise InputError(
            "parallel.workers_and_cluster",
            "{option} counts this machine's cores, so it cannot go with {other}.",
            option=Setting("workers"),
            other=Setting("cluster"),
            field="workers",
        )
    return int(workers)


def in_parallel(
    work: Callable[[Task], Answer], tasks: Sequence[Task], workers: Workers = EVERY_CORE
) -> Generator[Answer, None, None]:
    """The answers in the order of the tasks, or the error of the first in that order to fail.

    A lone task is done here, and work that is itself a task is not divided. A cluster is sent ``work``, with all that
    it refers to, once; and it repeats a task whose worker dies, so that must do no harm.
    """
    if len(tasks) <= 1 or getattr(_this_thread, "is_busy", False):
        yield from map(work, tasks)
    elif workers == 1:
        yield from map(_Whole(work), tasks)
    elif isinstance(workers, int):
        yield from _in_threads(_Whole(work), tasks, workers)
    else:
        with one_blas_thread(), workers.session() as session:
            yield from session.map(_Whole(work), tasks)


def keeping_on(
    cluster: Cluster, work: Callable[[Task], Keeping[Answer, Value]], tasks: Sequence[Task]
) -> Iterator[tuple[Answer, Shelf[Value]]]:
    """`in_parallel`, for tasks that leave values to later ones on a cluster that is `held`."""
    assert cluster.open_session
    return cluster.open_session.map_keeping(_Whole(work), tasks)


def side_by_side(*works: Callable[[], Any], rows: int, workers: int = EVERY_CORE) -> list[Any]:
    """The answers of different pieces of work on one table. Those on a very long one take turns, to spare memory."""
    return list(in_parallel(operator.call, works, workers if rows <= _MOST_ROWS_AT_ONCE else 1))


@contextmanager
def importing(*modules: str) -> Iterator[None]:
    """Import these while the block reads a table. SciPy is slow to load, and unsafe to load in two threads at once."""
    with ThreadPoolExecutor(1) as pool:
        imported = pool.map(import_module, modules)
        yield
        list(imported)


def _in_threads(work: Callable[[Task], Answer], tasks: Sequence[Task], threads: int) -> Iterator[Answer]:
    if threads == EVERY_CORE:
        from polars import thread_pool_size  # unlike os.cpu_count, it heeds a container's quota

        threads = thread_pool_size()
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        try:
            yield from in_order((pool.submit(work, task) for task in tasks), Future.result, threads)
        finally:
            pool.shutdown(cancel_futures=True)


class _Whole(Generic[Task, Answer]):
    """Work that is done in one thread, whatever it calls."""

    def __init__(self, work: Callable[[Task], Answer]) -> None:
        self._work = work
        self.__name__ = getattr(getattr(work, "func", work), "__name__", "task")

    def __call__(self, task: Task) -> Answer:
        _this_thread.is_busy = True
        try:
            with one_blas_thread():
                return self._work(task)
        finally:
            _this_thread.is_busy = False
