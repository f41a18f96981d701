"""Work shared between cores, with answers that are the same to the last bit however many there are.

Fitting makes thousands of small matrix products. BLAS's own threads gain little on those, and lose tenfold when
the machine is busy, so BLAS is held to one thread and the work is divided here instead.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_this_thread = threading.local()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def in_parallel(work: Callable[[Task], Answer], tasks: Sequence[Task], workers: int = -1) -> Iterator[Answer]:
    """The answers in the order of the tasks. -1 is a worker per core. Work that is itself a task is not divided."""
    if len(tasks) == 1 or getattr(_this_thread, "is_worker", False):
        yield from map(work, tasks)
        return
    count = _cores() if workers == -1 else workers
    with one_blas_thread(), ThreadPoolExecutor(count, initializer=_become_worker) as pool:
        yield from pool.map(work, tasks)


def _become_worker() -> None:
    _this_thread.is_worker = True
