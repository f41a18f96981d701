"""CDS Hooks and ingestion under load, against `periop serve` on loopback.

A thousand synthetic patients, each with a planned operation, are ingested and scored in the ordinary way by a
panel of all 13 outcomes. Their rows are then copied in SQL under new ids until the store is full size, which would
take too long through the API. Every timed request is a real one, with its token checked and its access logged.
A PostgreSQL database must be empty, and is left full.
"""

import http.client
import itertools
import json
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import numpy as np
import sqlalchemy as sa

from benchmarks.loopback import server
from benchmarks.page import Table, at_most
from periop.ehr.panel.job import train
from periop.platform.db import schema
from periop.platform.db.database import Database, wall_clock
from periop.platform.db.models import add_model, promote
from periop.platform.db.tokens import new_owner_token
from periop.platform.fhir.loading import collection
from periop.platform.fhir.prefetch import TEMPLATES
from periop.platform.scoring.replay import FEED, replay
from periop.platform.scoring.rescoring import Rescorer
from periop.platform.scoring.rules import RecordOptions, RecordRules, adopt
from periop.synthetic.hospital import synthetic_hospital
from periop.synthetic.hospital.feed import journeys, moved

ORIGINALS, STORES = 1000, (10_000, 100_000)
CLIENTS, SECONDS = 16, 6
SERVICE = "/cds-services/periop-risk"
ID_COLUMNS = {"id", "patient_id", "person_id", "operation_id", "prediction_id", "request_id"}


def awaiting_surgery(seed):
    """Each with the moment just before their operation, which was two days ago and is not yet on record."""
    hospital, then = synthetic_hospital(ORIGINALS, seed=seed), wall_clock().date() - timedelta(days=2)
    days = {name: (then - day).days for name, day in hospital.truth.select("patient_id", "date").rows()}
    return {each: each.started - timedelta(minutes=1) for each in journeys(moved(hospital.tables, days))}


def set_up(database, patients):
    rules = RecordRules.load(RecordOptions())
    adopt(database, rules)
    cohort = synthetic_hospital(10_000).cohort()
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


def drive(port, headers, path, body, *, clients, expect):
    """Each client sends its next request as soon as it has an answer. Gives the latencies, and requests a second."""

    def client(_):
        latencies = []
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while time.perf_counter() < start + SECONDS:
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


def measure(database, workers, size, patients):
    """The table's rows for a store of this size."""
    headers, serial = {"authorization": f"Bearer {new_owner_token(database)}"}, itertools.count()
    records = [each.as_at(moment) for each, moment in patients.items()]
    prefetches = [prefetch_call(each) for each in records[:200]]
    prefixes = ["", *(f"c{copy:03}." for copy in range(1, size // ORIGINALS))]
    hooks, feed = {"path": SERVICE, "expect": b"Predicted on"}, {"path": "/fhir", "expect": b"201 Created"}
    a_bundle = f"A Bundle of {np.mean([len(each) for each in records]):.0f} resources"

    def stored():
        return hook(f"{random.choice(prefixes)}{random.randint(1, ORIGINALS)}")

    def bundle():
        return renamed(collection(random.choice(records)), f"n{next(serial)}.")

    address = database.url.render_as_string(hide_password=False)
    with server("--database", address, "--workers", workers) as port:

        def row(name, body, *, path, expect, clients=CLIENTS, target=None, **more):
            latencies, rate = drive(port, headers | more, path, body, clients=clients, expect=expect)
            slow = float(np.percentile(1000 * latencies, 95))
            return [name, size, clients, rate, slow, target and at_most(slow, target)]

        row("Warming up", stored, **hooks)
        yield row("CDS Hooks, stored prediction", stored, target=250, **hooks)
        if size < max(STORES):
            return
        with ThreadPoolExecutor() as pool:
            feeding = pool.submit(row, "Feed", bundle, clients=1, **feed)
            yield row("The same, during a feed at full speed", stored, target=250, **hooks)
            feeding.result()
        for clients in (1, CLIENTS):
            yield row(
                "CDS Hooks, from prefetch",
                lambda: random.choice(prefetches),
                clients=clients,
                target=250,
                **hooks,
            )
        for clients in (1, CLIENTS):
            yield row(f"{a_bundle}, stored and scored", bundle, clients=clients, **feed)
        yield row("The same, with `respond-async`", bundle, prefer="respond-async", **feed)


def tables(run):
    rows, held = [], 1
    with Database(run.database or run.folder / "load.db", create=True) as database:
        with database.reading() as connection:
            if connection.scalar(sa.select(schema.patients.c.id).limit(1)):
                sys.exit("The database must be empty.")
        set_up(database, patients := awaiting_surgery(run.seed))
        for size in STORES:
            copy_patients(database, range(held, held := size // ORIGINALS))
            rows += measure(database, run.workers, size, patients)
    columns = ["Request", "Stored patients", "Clients", "A second", "95th centile, ms", "Target"]
    yield Table("platform", columns, rows)
