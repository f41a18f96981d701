"""One single-threaded Dask worker against two, on loopback, and what that says of fifty.

The time of a job is taken as a part that stays with the client, and a part that is divided between the workers.
"""

import math
import os
import time
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from unittest.mock import patch

import polars as pl
from distributed import LocalCluster

import periop
from benchmarks import inputs
from benchmarks.accuracy import CARES
from benchmarks.extraction import CHUNK_PATIENTS, CHUNK_RESULTS, write_large
from benchmarks.imputation import OUTCOME, cares
from benchmarks.page import Table, at_least
from benchmarks.timing import best_time, public_data
from periop.ehr.sources.dividing import MOST_SPANS
from periop.parallel.session import ClusterSession
from periop.tables.table import open_table

OPERATIONS, PATIENTS, CHUNKS, MANY, TURNS = 50_000, 40_000, 4, 50, 3
_IMPORTS = "import periop, scipy.special, scipy.linalg; periop.develop, periop.validate, periop.extract"
_WORKERS = {  # as docs/tasks/cluster.md advises
    "POLARS_MAX_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": "268435456",
    "MALLOC_MMAP_THRESHOLD_": "33554432",
}


def _works(run):
    """Each gives its whole answer, when it is called with a cluster."""
    table = pl.concat(inputs.operation_parts(OPERATIONS, run.seed))

    def develop(cluster):
        predictors = [*inputs.SORT_INPUTS, "haemoglobin", "urea"]
        found = periop.develop(table, "died", predictors, resamples=4000, cluster=cluster)
        return found.corrected.auroc, found.corrected.calibration_slope

    def impute(cluster):
        found = periop.validate(table, "died", model="p-possum", impute=20, cluster=cluster)
        return found.to_json()

    def impute_cares(table, cluster):
        sort = {"model": "sort", "mapping": public_data("cares", "sort-map.toml")}
        return periop.validate(table, OUTCOME, **sort, impute=20, auxiliary=CARES, cluster=cluster).to_json()

    def extract(records, cluster):
        found = periop.extract(records, deaths_until="2014-01-31", cluster=cluster)
        return found.to_json(), found.cohort.hash_rows().to_list()

    works = {
        f"4,000 resamples of a logistic model, {OPERATIONS:,} operations": develop,
        f"Validating P-POSSUM with 20 imputations, {OPERATIONS:,} operations": impute,
    }
    if run.wants(title := "Validating SORT with 20 imputations of CARES's 15 predictors"):
        works[title] = partial(impute_cares, cares())
    if run.wants(title := f"Extracting {PATIENTS:,} patients from CSV"):
        works[title] = partial(extract, inputs.records(run.folder, PATIENTS, run.seed))
    patients, results = CHUNKS * CHUNK_PATIENTS, CHUNKS * CHUNK_RESULTS
    if run.wants(title := f"Extracting {patients:,} patients with {results:,} results from CSV"):
        (large := run.folder / "large").mkdir()
        write_large(large, run, CHUNKS)
        works[title] = partial(extract, large)
    return works


@contextmanager
def _rounds():
    """The tasks in each round on the cluster, and the seconds from sending its data to its last answer."""
    rounds = []

    def timed(original):
        def each_round(session, work, tasks):
            start = time.perf_counter()
            yield from original(session, work, tasks)
            rounds.append((len(tasks), time.perf_counter() - start))

        return each_round

    methods = {name: timed(getattr(ClusterSession, name)) for name in ("map", "map_keeping")}
    with patch.multiple(ClusterSession, **methods):
        yield rounds


@contextmanager
def _cluster(workers):
    on_loopback = {"host": "127.0.0.1", "dashboard_address": None, "env": _WORKERS}
    with (
        patch.dict(os.environ, _WORKERS),
        LocalCluster(n_workers=workers, threads_per_worker=1, **on_loopback) as cluster,
    ):
        with cluster.get_client() as client:
            client.run(exec, _IMPORTS, {})
        yield cluster.scheduler_address


def _on(workers, works):
    with _cluster(workers) as address:
        for work in works:
            with _rounds() as rounds:
                yield *best_time(partial(work, address), 1), rounds


def _in_turns(works):
    """Each work's fastest run on one worker, and on two. They take turns, so that other work slows them alike."""
    turns = [[list(_on(workers, works)) for workers in (1, 2)] for _ in range(TURNS)]
    return [
        [min(runs, key=itemgetter(0)) for runs in zip(*each, strict=True)]
        for each in zip(*turns, strict=True)
    ]


def _reckoned(seconds, rounds):
    """Seconds on `MANY` workers. A round takes as long as its busiest worker."""
    return seconds - sum(taken * (1 - math.ceil(tasks / MANY) / tasks) for tasks, taken in rounds)


def _reckoned_extraction(records, seconds, rounds):
    """The results are read in a few spans, of which the last parses them all. Each worker builds a share."""
    (_, reading), (_, building) = rounds
    start = time.process_time()
    with open_table(records / "labs.csv", (), {}) as table:
        sum(map(len, table.batches()))
    parsing = time.process_time() - start
    return seconds - reading - building + parsing + (reading - parsing) / MOST_SPANS + building / MANY


def tables(run):
    exec(_IMPORTS, {})
    works = {title: work for title, work in _works(run).items() if run.wants(title)}
    ones, twos = _in_turns(works.values())
    rows = []
    for title, (one, answer, rounds), (two, same, again) in zip(works, ones, twos, strict=True):
        assert answer == same, title
        divided, halved = (sum(seconds for _, seconds in each) for each in (rounds, again))
        gains = f"{one / two:.2f}", at_least(one / two, 1.7), one - divided, f"{divided / halved:.2f}"
        reckon = partial(_reckoned_extraction, *works[title].args) if "Extracting" in title else _reckoned
        rows.append([title, one, two, *gains, reckon(one, rounds)])
    columns = [
        "One worker, s",
        "Two, s",
        "Times as fast",
        "Target",
        "Not divided, s",
        "The rest, times as fast",
    ]
    yield Table("cluster", ["Work", *columns, f"Reckoned for {MANY}, s"], rows)
