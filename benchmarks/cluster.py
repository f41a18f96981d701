"""One single-threaded Dask worker against two, on loopback, and what that says of fifty.

The time of a job is taken as a part that stays with the client, and a part that is divided between the workers.
"""

import math
import os
import time
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import polars as pl
from distributed import LocalCluster

import periop
from benchmarks import inputs
from benchmarks.page import Table, at_least
from benchmarks.timing import best_time
from periop.parallel.session import ClusterSession

OPERATIONS, PATIENTS, MANY = 50_000, 40_000, 50
_IMPORTS = "import periop, scipy.special, scipy.linalg; periop.develop, periop.validate, periop.extract"
_WORKERS = {  # as docs/tasks/cluster.md advises
    "POLARS_MAX_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": "268435456",
    "MALLOC_MMAP_THRESHOLD_": "33554432",
}


def _works(run):
    """Each gives its whole answer, when it is called with a cluster."""
    table = pl.concat(inputs.operation_parts(OPERATIONS, run.seed))
    records = inputs.records(run.folder, PATIENTS, run.seed) if run.wants("Extracting") else None

    def develop(cluster):
        predictors = [*inputs.SORT_INPUTS, "haemoglobin", "urea"]
        found = periop.develop(table, "died", predictors, resamples=4000, cluster=cluster)
        return found.corrected.auroc, found.corrected.calibration_slope

    def impute(cluster):
        found = periop.validate(table, "died", model="p-possum", impute=20, cluster=cluster)
        return found.to_json()

    def extract(cluster):
        return periop.extract(records, cluster=cluster).cohort.hash_rows().to_list()

    return {
        f"4,000 resamples of a logistic model, {OPERATIONS:,} operations": develop,
        f"Validating P-POSSUM with 20 imputations, {OPERATIONS:,} operations": impute,
        f"Extracting {PATIENTS:,} patients from CSV": extract,
    }


@contextmanager
def _rounds():
    """The tasks in each round on the cluster, and the seconds from sending its data to its last answer."""
    rounds, original = [], ClusterSession.map

    def timed(session, work, tasks):
        start = time.perf_counter()
        yield from original(session, work, tasks)
        rounds.append((len(tasks), time.perf_counter() - start))

    with patch.object(ClusterSession, "map", timed):
        yield rounds


def _on(workers, works):
    on_loopback = {"host": "127.0.0.1", "dashboard_address": None, "env": _WORKERS}
    with (
        patch.dict(os.environ, _WORKERS),
        LocalCluster(n_workers=workers, threads_per_worker=1, **on_loopback) as cluster,
    ):
        with cluster.get_client() as client:
            client.run(exec, _IMPORTS, {})
        for work in works:
            with _rounds() as rounds:
                yield *best_time(partial(work, cluster.scheduler_address), 1), rounds


def _reckoned(title, seconds, rounds):
    """Seconds on `MANY` workers. A round takes as long as its busiest worker; extraction makes a task for each."""
    shares = [1 / MANY if "Extracting" in title else math.ceil(tasks / MANY) / tasks for tasks, _ in rounds]
    return seconds - sum(taken * (1 - share) for (_, taken), share in zip(rounds, shares, strict=True))


def tables(run):
    exec(_IMPORTS, {})
    works = {title: work for title, work in _works(run).items() if run.wants(title)}
    ones, twos = (list(_on(workers, works.values())) for workers in (1, 2))
    rows = []
    for title, (one, answer, rounds), (two, same, again) in zip(works, ones, twos, strict=True):
        assert answer == same, title
        divided, halved = (sum(seconds for _, seconds in each) for each in (rounds, again))
        gains = f"{one / two:.2f}", at_least(one / two, 1.7), one - divided, f"{divided / halved:.2f}"
        rows.append([title, one, two, *gains, _reckoned(title, one, rounds)])
    columns = [
        "One worker, s",
        "Two, s",
        "Times as fast",
        "Target",
        "Not divided, s",
        "The rest, times as fast",
    ]
    yield Table("cluster", ["Work", *columns, f"Reckoned for {MANY}, s"], rows)
