"""Dividing work between this machine's threads."""

import subprocess
import sys
import threading

import pytest
from checks import refused
from threadpoolctl import threadpool_info, threadpool_limits

from periop.errors import InputError
from periop.parallel.blas import one_blas_thread
from periop.parallel.tasks import choose_workers, in_parallel


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize("workers", [1, 2, 7, -1])
@pytest.mark.parametrize("count", [0, 1, 2, 100])
def test_answers_come_in_the_order_of_the_tasks(workers, count):
    assert list(in_parallel(str, range(count), workers)) == [str(each) for each in range(count)]


def test_the_error_is_that_of_the_first_task_to_fail_not_the_quickest():
    second_has_failed = threading.Event()

    def fail(task):
        if not task:
            assert second_has_failed.wait(30)
        second_has_failed.set()
        raise InputError("test", "Task {task}", task=task)

    with refused("test", task=0):
        list(in_parallel(fail, range(2), 2))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_task_is_not_divided_again(workers):
    def threads_used(_):
        return set(in_parallel(lambda _: threading.get_ident(), range(8))) - {threading.get_ident()}

    assert list(in_parallel(threads_used, range(3), workers)) == [set()] * 3


def test_an_interruption_drops_the_tasks_that_are_waiting_and_leaves_no_thread():
    started, threads = [], threading.active_count()

    def interrupted():
        for _ in in_parallel(started.append, range(1000), 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert len(started) < 20
    assert threading.active_count() <= threads


def test_blas_keeps_one_thread_until_the_last_user_has_done():
    import numpy  # noqa: F401

    with threadpool_limits(2, user_api="blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
        assert list(in_parallel(lambda _: blas_threads(), range(2), 2)) == [{1}, {1}]


def test_small_jobs_do_not_import_dask():
    script = (
        "import sys, periop.scoring.partitions, periop.parallel.tasks as tasks;"
        "list(tasks.in_parallel(str, [1])), list(tasks.in_parallel(str, [1, 2], 2));"
        "sys.exit('distributed' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False, timeout=120).returncode == 0


@pytest.mark.parametrize(("workers", "cluster"), [(0, None), (1.5, None), (2, "127.0.0.1:8786")])
def test_workers_are_checked(workers, cluster):
    with refused("parallel.workers_and_cluster" if cluster else "option.out_of_range", field="workers"):
        choose_workers(workers, cluster)
