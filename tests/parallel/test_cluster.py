"""What travels to a cluster, and what the user is told when it cannot do the work."""

import asyncio
import os
import pickle
import socket
import sys
import time
import warnings

import dask.config
import pytest
from checks import refused, warned
from distributed import Security, Status

from periop.errors import InputError, PeriopWarning
from periop.parallel import connection, parcel, session, software
from periop.parallel.cluster import Cluster, scheduler_address
from periop.parallel.software import ClusterError
from periop.parallel.tasks import in_parallel
from periop.stats.regression.logistic import FitError


@pytest.fixture
def cluster(client):
    return Cluster.reached(client)


def eventually(holds):
    for _ in range(2400):
        if holds():
            return True
        time.sleep(0.05)
    return False


def test_shared_data_is_sent_once_opened_once_on_each_worker_and_then_forgotten(cluster, tmp_path):
    packed, opened = [], tmp_path / "opened"

    def unpack():
        with opened.open("a") as file:
            print(os.getpid(), file=file)

    class Data:
        def __reduce__(self):
            packed.append(1)
            return unpack, ()

    def work(_):
        # Neither worker can do it all: each waits for the other to have started.
        assert eventually(lambda: len(opened.read_text().split()) >= 2)
        return data, os.getpid()

    data = Data()
    cluster.client.amm.stop()  # which frees an idle worker's copy, so that it fetches another from its peers
    workers = {str(pid) for _, pid in in_parallel(work, range(40), cluster)}
    assert len(packed) == 1
    assert sorted(opened.read_text().split()) == sorted(workers)
    assert eventually(lambda: not cluster.client.cluster.scheduler.tasks)


def test_an_error_arrives_whole_and_dask_never_sees_it(cluster):
    def fail(task):
        raise (
            FitError("Mrs Patient is 131", (2,)) if task else InputError("test", "Mrs Patient", field="age")
        )

    with pytest.raises(FitError) as caught:
        list(in_parallel(fail, [1, 0], cluster))
    assert (str(caught.value), caught.value.columns) == (str(FitError("Mrs Patient is 131")), (2,))
    with pytest.raises(InputError) as caught:
        list(in_parallel(fail, [0, 1], cluster))
    assert caught.value.field == "age"
    with pytest.raises(ZeroDivisionError, match="On a worker"):
        list(in_parallel(lambda task: 1 / task, [1, 0], cluster))

    class OddError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def fail_oddly(task):
        raise OddError(task, task)

    with pytest.raises(RuntimeError, match="OddError: 1 and 1"):
        list(in_parallel(fail_oddly, [1, 2], cluster))
    assert not [step for step in cluster.client.cluster.scheduler.transition_log if step.finish == "erred"]


def test_an_interruption_clears_the_cluster(cluster):
    answers = in_parallel(str, range(1000), cluster)
    assert next(answers) == "0"
    answers.close()
    assert eventually(lambda: not cluster.client.cluster.scheduler.tasks)


@pytest.mark.parametrize("name", ["periop", "numpy"])
def test_other_software_is_refused_at_the_start_and_in_a_worker_that_joins_late(cluster, monkeypatch, name):
    monkeypatch.setitem(software.installed(), name, "0.0.1")
    with pytest.raises(ClusterError, match=f"The worker at tcp://127.0.0.1.* this machine has {name} 0.0.1"):
        Cluster.reached(cluster.address)
    sent = parcel.pack_work(str)
    monkeypatch.undo()
    with refused("cluster.other_software"):
        parcel.unpack_answer(pickle.loads(sent)(parcel.pack(())))


def test_a_worker_without_periop_is_refused_even_if_it_joins_late(start_cluster, tmp_path):
    def slow(_):
        assert eventually((tmp_path / "done").exists)

    with start_cluster(1) as dask_cluster:
        with Cluster(dask_cluster.scheduler_address).session() as running:
            dask_cluster.new_spec["options"]["preload"] = ["import sys\nsys.modules['periop'] = None"]
            dask_cluster.scale(2)
            with refused("cluster.no_periop"):
                list(running.map(slow, range(2)))
        (tmp_path / "done").touch()
        with refused("cluster.no_periop"):
            Cluster.reached(dask_cluster.scheduler_address)


def test_the_death_of_every_worker_loses_nothing_but_a_task_that_always_kills_is_reported(
    start_cluster, tmp_path
):
    def fatal_once(task):
        if task == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return task, os.getpid()

    with start_cluster(1) as dask_cluster, warnings.catch_warnings(action="ignore", category=PeriopWarning):
        cluster = Cluster.reached(dask_cluster.scheduler_address)
        tasks, processes = zip(*in_parallel(fatal_once, range(30), cluster), strict=True)
        assert tasks == tuple(range(30))
        assert (tmp_path / "died").exists()
        assert os.getpid() not in processes
        dask_cluster.scheduler.allowed_failures = 0
        with refused("cluster.task_kills"):
            list(in_parallel(os._exit, [1, 1], cluster))


def test_a_cluster_with_no_workers_says_so_and_gives_up(start_cluster):
    with (
        start_cluster(0) as empty,
        dask.config.set(patience="500ms"),
        warned("cluster.waiting"),
        refused("cluster.no_workers"),
    ):
        Cluster.reached(empty.scheduler_address)


def test_paused_workers_are_given_up_unless_one_has_a_task_to_finish(client, tmp_path):
    def become(status, dask_worker):
        dask_worker.status = status

    def executing():
        return sum(each.metrics["task_counts"].get("executing", 0) for each in workers)

    workers, done = client.cluster.scheduler.workers.values(), tmp_path / "done"
    running = client.submit(lambda: eventually(done.exists))
    assert eventually(executing)
    client.run(become, Status.paused)
    try:
        assert eventually(lambda: all(each.status == Status.paused for each in workers))
        assert Cluster.reached(client).threads == 1
        done.touch()
        assert running.result()
        assert eventually(lambda: not executing())
        with (
            dask.config.set(patience="0s"),
            warned("cluster.waiting"),
            refused("cluster.paused"),
        ):
            list(in_parallel(str, [1, 2], Cluster.reached(client)))
    finally:
        done.touch()
        client.run(become, Status.running)
        assert eventually(lambda: all(each.status == Status.running for each in workers))


def test_an_answer_that_is_slow_to_arrive_is_fetched_once(cluster, monkeypatch):
    handlers, fetched = cluster.client.cluster.scheduler.handlers, []
    gather = handlers["gather"]

    async def slowly(keys, **options):
        fetched.extend(keys)
        await asyncio.sleep(1.2 * session._LOOK_EVERY if len(fetched) == 1 else 0)
        return await gather(keys=keys, **options)

    monkeypatch.setitem(handlers, "gather", slowly)
    assert list(in_parallel(str, [1, 2], cluster)) == ["1", "2"]
    assert len(fetched) == 2


def test_a_scheduler_may_be_slow_once_it_has_been_reached_but_not_silent(cluster, monkeypatch):
    scheduler = cluster.client.cluster.scheduler

    async def slowly(**options):
        await asyncio.sleep(0.5)
        return scheduler.identity(**options)

    with monkeypatch.context() as patch:
        patch.setitem(scheduler.handlers, "identity", slowly)
        patch.setattr(session, "_LONGEST_SILENCE", 0.01)
        with refused("cluster.silent"):
            list(in_parallel(str, [1, 2], cluster))
    by_address, greet, limits = Cluster.reached(cluster.address), connection._greet, []
    monkeypatch.setattr(
        connection, "_greet", lambda address, limit: limits.append(limit) or greet(address, limit)
    )
    assert list(in_parallel(str, [1, 2], by_address)) == ["1", "2"]
    assert limits == [connection._SECONDS_ONCE_REACHED]


def test_a_scheduler_that_stops_is_reported(start_cluster):
    with start_cluster(1, processes=False, protocol="tcp") as dask_cluster:
        answers = in_parallel(str, range(100), Cluster.reached(dask_cluster.scheduler_address))
        next(answers)
    with refused("cluster.stopped"):
        list(answers)


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_with_no_scheduler_is_refused(monkeypatch, capfd, listens):
    monkeypatch.setattr(connection, "_SECONDS", 0.3)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        with refused("cluster.unreachable"):
            Cluster.reached(f"127.0.0.1:{port.getsockname()[1]}")
    assert capfd.readouterr() == ("", "")


def test_tls_takes_its_certificates_from_dasks_settings(start_cluster, tmp_path):
    security = Security.temporary()
    for name in ("ca_file", "client_cert", "client_key"):
        (tmp_path / name).write_text(getattr(security, f"tls_{name}"))
    files = {"ca-file": "ca_file", "client.cert": "client_cert", "client.key": "client_key"}
    with start_cluster(1, processes=False, protocol="tls", security=security) as secure:
        with refused("cluster.no_certificates"):
            Cluster.reached(secure.scheduler_address)
        with dask.config.set(
            {f"distributed.comm.tls.{key}": str(tmp_path / name) for key, name in files.items()}
        ):
            cluster = Cluster.reached(secure.scheduler_address)
            assert cluster.address.startswith("tls://")
            assert list(in_parallel(str, [1, 2], cluster)) == ["1", "2"]


def test_addresses_are_completed_and_an_open_network_is_pointed_out():
    assert scheduler_address(" localhost ") == "tcp://localhost:8786"
    assert scheduler_address("tls://scheduler.invalid:9") == "tls://scheduler.invalid:9"
    with warned("cluster.unencrypted"):
        scheduler_address("tcp://scheduler.invalid:9")
    with refused("cluster.no_protocol"):
        scheduler_address("scheduler.invalid:9")
    for text in ("", "tcp://", "http://localhost:8787/status", "localhost:99999"):
        with refused("cluster.bad_address"):
            scheduler_address(text)
    with refused("cluster.not_a_client"):
        Cluster.reached(8786)


def test_the_missing_extra_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with refused("cluster.not_installed"):
        Cluster.reached("localhost")


def test_a_few_tasks_are_dealt_to_different_workers(cluster):
    first, second, *_ = in_parallel(lambda _: os.getpid(), range(3), cluster)
    assert first != second
