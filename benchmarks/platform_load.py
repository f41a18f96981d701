"""CDS Hooks and ingestion under load, against `periop serve` on loopback.

    python benchmarks/platform_load.py [--patients 10000 100000] [--database postgresql://... --workers 2]

A thousand synthetic patients, each with a planned operation, are ingested and scored in the ordinary way by a
panel of all 13 outcomes. Their rows are then copied in SQL under new ids until the store is full size, which would
take too long through the API. Every timed request is a real one, with its token checked and its access logged.
A PostgreSQL database must be empty, and is left full.
"""

import argparse
import http.client
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from timing import print_table

from periop.ehr.panel.job import train
from periop.service.platform.prefetch import TEMPLATES
from periop.store import schema
from periop.store.access import new_owner_token
from periop.store.database import Database, wall_clock
from periop.store.loading import collection
from periop.store.models import add_model, promote
from periop.store.replay import FEED, replay
from periop.store.rescoring import Rescorer
from periop.store.rules import RecordOptions, Rules, adopt
from periop.synthetic.hospital import synthetic_hospital
from periop.synthetic.hospital.feed import journeys, moved

ORIGINALS = 1000
SERVICE = "/cds-services/periop-risk"
ID_COLUMNS = {"id", "patient_id", "person_id", "operation_id", "prediction_id", "request_id"}


def awaiting_surgery():
    """Each with the moment just before their operation, which was two days ago and is not yet on record."""
    hospital, then = synthetic_hospital(ORIGINALS, seed=1), wall_clock().date() - timedelta(days=2)
    days = {name: (then - day).days for name, day in hospital.truth.select("patient_id", "date").rows()}
    return {each: each.started - timedelta(minutes=1) for each in journeys(moved(hospital.tables, days))}


def set_up(database, patients):
    rules = Rules.load(RecordOptions())
    adopt(database, rules)
    cohort = synthetic_hospital(10_000).cohort()
    with warnings.catch_warnings(action="ignore"):
        panel = train(cohort, without=["distance_km", "neighbourhood_percent_in_poverty"], repeats=0).model
    promote(database, add_model(database, panel, "file"), FEED)
    rescorer = Rescorer(database, rules)
    replay(rescorer, list(patients), {each.patient_id: moment for each, moment in patients.items()})
    rescorer.catch_up()


def copy_patients(database, copies):
    tables = (schema.patients, schema.resources, schema.operations, schema.predictions)
    with database.writing() as connection:
        for table in tables:
            connection.exec_driver_sql(
                f"CREATE TEMPORARY TABLE first_{table.name} AS SELECT * FROM {table.name} WHERE id NOT LIKE '%%.%%'"
            )
        for copy, table in itertools.product(copies, tables):
            names = [column.name for column in table.columns]
            columns = (f"'c{copy:03}.' || {name}" if name in ID_COLUMNS else name for name in names)
            connection.exec_driver_sql(
                f"INSERT INTO {table.name} SELECT {', '.join(columns)} FROM first_{table.name}"
            )
        for table in tables:
            connection.exec_driver_sql(f"DROP TABLE first_{table.name}")
    if database.path:
        database.outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def server(address, workers):
    command = [
        sys.executable,
        "-m",
        "periop",
        "serve",
        "--port",
        "0",
        "--database",
        address,
        "--workers",
        str(workers),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                int(found[1]) for line in process.stderr if (found := re.search(r":(\d+)/worklist", line))
            )
        finally:
            process.terminate()


def drive(port, headers, path, body, *, clients, seconds, expect):
    """Each client sends its next request as soon as it has an answer. Gives the latencies, and requests a second."""

    def client(_):
        latencies = []
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while time.perf_counter() < start + seconds:
                sent = body().encode()
                began = time.perf_counter()
                connection.request("POST", path, sent, headers | {"content-type": "application/json"})
                answer = connection.getresponse().read()
                latencies.append(time.perf_counter() - began)
                if expect not in answer:
                    sys.exit(f"{path} answered {answer[:300]}")
        return latencies

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        latencies = np.concatenate(list(pool.map(client, range(clients))))
    return latencies, len(latencies) / (time.perf_counter() - start)


def hook(patient_id, **more):
    context = {"userId": "Practitioner/1", "patientId": patient_id}
    return json.dumps({"hook": "patient-view", "hookInstance": "1", "context": context} | more)


def renamed(resources, prefix):
    """The same records, as JSON, about a new patient."""
    return re.sub(r'("id": "|"reference": "(?!Practitioner)\w+/)', rf"\g<1>{prefix}", json.dumps(resources))


def prefetch_call(resources):
    kinds = {key: re.match(r"\w+", query)[0] for key, query in TEMPLATES.items()}
    found = {
        key: collection([each for each in resources if each["resourceType"] == kind])
        for key, kind in kinds.items()
    }
    (patient,) = (each for each in resources if each["resourceType"] == "Patient")
    return hook(f"x.{patient['id']}", prefetch=json.loads(renamed(found, "x.")))


def waiting(database):
    with database.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).where(schema.patients.c.due_at.is_not(None)))


def measure(database, options, size, patients, is_last):
    """The table's rows for a store of this size."""
    headers, serial = {"authorization": f"Bearer {new_owner_token(database)}"}, itertools.count()
    records = [each.as_at(moment) for each, moment in patients.items()]
    prefetches = [prefetch_call(each) for each in records[:200]]
    prefixes = ["", *(f"c{copy:03}." for copy in range(1, size // ORIGINALS))]

    def stored():
        return hook(f"{random.choice(prefixes)}{random.randint(1, ORIGINALS)}")

    def bundle():
        return renamed(collection(random.choice(records)), f"n{next(serial)}.")

    address = database.url.render_as_string(hide_password=False)
    with server(address, options.workers) as port:

        def row(name, path, body, expect, clients=options.clients, seconds=options.seconds / 2, **more):
            latencies, rate = drive(
                port, headers | more, path, body, clients=clients, seconds=seconds, expect=expect
            )
            return [
                name,
                f"{size:,}",
                clients,
                f"{len(latencies):,}",
                rate,
                *np.percentile(1000 * latencies, [50, 95, 99]),
            ]

        row("Warming up", SERVICE, stored, b"Predicted on")
        yield row("CDS Hooks, stored prediction", SERVICE, stored, b"Predicted on", seconds=options.seconds)
        if not is_last:
            return
        for clients in (1, options.clients):
            yield row(
                "CDS Hooks, from prefetch",
                SERVICE,
                lambda: random.choice(prefetches),
                b"Predicted on",
                clients,
            )
        for clients in (1, options.clients):
            yield row("A new patient's Bundle, stored and scored", "/fhir", bundle, b"201 Created", clients)
        with ThreadPoolExecutor() as pool:
            feed = pool.submit(row, "Feed", "/fhir", bundle, b"201 Created", 1)
            yield row("CDS Hooks, stored, during a feed at full speed", SERVICE, stored, b"Predicted on")
            feed.result()
        start = time.perf_counter()
        yield (
            last := row(
                "A new patient's Bundle, respond-async",
                "/fhir",
                bundle,
                b"201 Created",
                prefer="respond-async",
            )
        )
        while waiting(database):
            time.sleep(0.25)
        posted = int(last[3].replace(",", ""))
        yield [
            "The same, until all are scored",
            *last[1:4],
            posted / (time.perf_counter() - start),
            "",
            "",
            "",
        ]
    print(f"A Bundle holds {np.mean([len(each) for each in records]):.0f} resources on average.\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--patients", type=int, nargs="+", default=[10_000, 100_000], help="whole thousands")
    parser.add_argument("--database", help="an empty PostgreSQL database, in place of SQLite")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=12)
    options, rows, held = parser.parse_args(), [], 1
    with (
        tempfile.TemporaryDirectory() as folder,
        Database(options.database or Path(folder, "load.db"), create=True) as database,
    ):
        with database.reading() as connection:
            if connection.scalar(sa.select(schema.patients.c.id).limit(1)):
                sys.exit("The database must be empty.")
        set_up(database, patients := awaiting_surgery())
        for size in sorted(options.patients):
            copy_patients(database, range(held, held := size // ORIGINALS))
            rows += measure(database, options, size, patients, is_last=size == max(options.patients))
    print_table(
        [
            "Request",
            "Stored patients",
            "Clients",
            "Requests",
            "A second",
            "Median, ms",
            "95th, ms",
            "99th, ms",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
