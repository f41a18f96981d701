"""The commands, and real servers on loopback."""

import html
import itertools
import json
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import polars as pl
import pytest
import sqlalchemy as sa

from periop.cli.app import run
from periop.models.files import model_json
from periop.platform.db import schema
from periop.platform.db.database import Database
from periop.platform.db.operations import worklist
from periop.platform.db.tokens import is_token
from periop.platform.demo import hospital as demo
from periop.platform.fhir.loading import collection
from periop.platform.performance.review import review
from periop.platform.web.app import create_platform_app
from periop.platform.web.starting import prepared
from periop.service.settings import Settings
from tests.platform.live import (
    booking,
    empty_database,
    haemoglobin,
    panel,
    patient,
    procedure,
    sort_risk,
    stay,
)

RESULTS = 150


@contextmanager
def server(stop, *options):
    """The process, a client of it, and what it said on starting."""
    command = [sys.executable, "-m", "periop", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while "Ctrl-C" not in said:
                line = process.stderr.readline()
                assert line, said
                said += line
            token = re.search(r"periop_[\w-]{43}", said)
            headers = {"authorization": f"Bearer {token[0]}"} if token else {}
            address = re.search(r"http://127\.0\.0\.1:\d+/", said)[0]
            with httpx2.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as client:
                yield process, client, said
        finally:
            stop(process)


@pytest.fixture
def panel_file(tmp_path):
    (tmp_path / "panel.json").write_text(model_json(panel()))
    return tmp_path / "panel.json"


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_killing_the_server_loses_no_acknowledged_bundle_and_leaves_none_half_written(
    kind, tmp_path, panel_file, stop
):
    acknowledged, enough, numbers = [], threading.Event(), itertools.count()

    def post_until_it_dies(client, headers):
        for name in (f"p{number}" for number in numbers):
            results = [
                haemoglobin(9, f"{name}-{each}", name, hours=-2.001 - each / 100) for each in range(RESULTS)
            ]
            try:
                answer = client.post(
                    "fhir", json=collection([patient(name), *results, booking(name, name)]), headers=headers
                )
            except httpx2.TransportError:
                return
            assert answer.status_code == 200
            acknowledged.append(name)
            if len(acknowledged) >= 25:
                enough.set()

    with empty_database(kind, tmp_path) as address:
        with (
            server(stop, "--database", address, "--model", panel_file) as (process, client, _),
            ThreadPoolExecutor() as pool,
        ):
            posters = [
                pool.submit(post_until_it_dies, client, each)
                for each in [{}, *[{"prefer": "respond-async"}] * 3]
            ]
            enough.wait(120)
            process.kill()
            assert [each.result() for each in posters] == [None] * 4
        workers = ["--workers", 2] if kind == "postgresql" else []
        with (
            Database(address) as database,
            server(stop, "--database", address, *workers) as (process, again, said),
        ):
            assert "periop_" not in said

            def counts(column):
                with database.reading() as connection:
                    return dict(connection.execute(sa.select(column, sa.func.count()).group_by(column)).all())

            held = counts(schema.resources.c.patient_id)
            assert len(acknowledged) >= 25
            assert set(acknowledged) <= held.keys() == counts(schema.patients.c.id).keys()
            assert set(held.values()) == {RESULTS + 2}
            deadline = time.monotonic() + 120
            while True in counts(schema.patients.c.stale) and time.monotonic() < deadline:
                time.sleep(0.1)
            assert len(counts(schema.predictions.c.operation_id)) == len(held)
            found = again.get(f"fhir/RiskAssessment?patient={acknowledged[-1]}", headers=client.headers)
            assert found.json()["total"] == 1
        assert process.returncode == 0


def test_the_demo(monkeypatch, client_for, tmp_path):
    monkeypatch.setattr(demo, "_TRAINING", 600)
    monkeypatch.setattr(demo, "_PAST", 120)
    said = []
    with prepared(None, None, [], demo_at="http://localhost/", workers=1, say=said.append) as ready:
        database, (system,) = ready.platform.database, ready.platform.config.record_systems
        found = review(database, ready.platform.rules)
        with database.reading() as connection:
            upcoming = worklist(connection, "upcoming", database.now(), 0, 50)
        client = client_for(create_platform_app(Settings.load(["sort"]), ready.platform))
        with httpx2.Client(base_url=system.embedded_in[0], trust_env=False) as stand_in:
            chart = stand_in.get(re.search(r"/chart/[\w-]+", stand_in.get("/").text)[0])
            launch = html.unescape(re.search(r'<iframe[^>]* src="(.*?)"', chart.text)[1])
            sent = stand_in.get(client.get(launch, follow_redirects=False).headers["location"])
        # ASA III, colorectal, extra major, cancer, aged 80 or more.
        assert (
            f"{sort_risk(1.411, 0.712, 0.381, 0.667, 1.591):.1%}" in client.get(sent.headers["location"]).text
        )
        pull = next(each for each in said if "ehr pull" in each).partition(" periop ")[2].split()
        assert run([*pull[:-1], str(tmp_path / "records")]) == 0
    assert (found.synthetic, found.bookings["cancelled"]) == (True, 30)
    assert found.clinicians["icu_over_48h"].n > 40
    assert sum(each.prediction is None for each in upcoming) == 1 < 15 < len(upcoming)


def test_the_calculator_and_one_patients_risk_do_not_import_the_store():
    script = (
        "import sys, uvicorn; from periop.cli.app import run; uvicorn.Server.run = lambda *_: None;"
        "assert run(['serve', '--port', '0']) == run(['risk', 'srs']) == run(['--help']) == 0;"
        "assert not {'periop.platform', 'sqlalchemy', 'alembic', 'jwt'} & set(sys.modules)"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, check=False, timeout=120
        ).returncode
        == 0
    )


def test_looking_after_a_database(tmp_path, panel_file, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PERIOP_DATABASE", "sqlite:///periop.db")

    def said(*words, status=0):
        assert run(["platform", *map(str, words)]) == status
        return " ".join(" ".join(capsys.readouterr()).split())

    assert "There is no database" in said("erase", "p1", status=2)
    resources = [patient(), stay(until=100), procedure(based_on=None), patient("p2"), booking(of="p2")]
    (tmp_path / "past.ndjson").write_text("\n".join(map(json.dumps, resources)))
    assert ("5 created" in said("load", "past.ndjson"), "5 unchanged" in said("load", "past.ndjson")) == (
        True,
        True,
    )
    (tmp_path / "bad.ndjson").write_text("\n".join(map(json.dumps, [patient(), stay(subject=None)])))
    assert "bad.ndjson: resource 2 needs a subject" in said("load", "bad.ndjson", status=2)

    first = re.search(r"version (\w+)", said("promote", panel_file))[1]
    (tmp_path / "second.json").write_text(model_json(panel().model_copy(update={"name": "second"})))
    assert "Now live: second" in said("promote", "second.json")
    assert first in said("undo")
    assert "Already live" in said("promote", first[:6])
    assert "not a published model" in said("promote", "snort", status=2)
    assert re.search(rf"{first} panel0 file \S+ \S+ live", said("models"))
    assert "Still planned 1" in said("review")

    said("export", "--out", "cohort.csv")
    assert pl.read_csv("cohort.csv").select("patient_id", "age").rows() == [("p1", 74)]
    said("backup", "--out", "copy.db")
    assert "exported the cohort" in said("log", "--patient", "p1")
    assert "3 resources" in said("erase", "p1")
    assert "holds nothing" in said("erase", "p1", status=2)
    said("log", "--out", "log.csv")
    assert "p1" not in pl.read_csv("log.csv")["patient"]
    token = said("token")
    with Database("periop.db") as database:
        assert is_token(database, "owner", token)
    assert run(["ehr", "retrain", "--database", "copy.db"]) == 2
    assert "Both are needed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "config", "words"),
    [
        ("--workers 2", "", "needs --database"),
        ("--database p.db --workers 2", "", "need PostgreSQL"),
        ("--database p.db --config c.toml", "time_zone = 'UTC'", "time_zone: Extra inputs"),
        ("--database p.db --config c.toml", "[records]\ntime_zone = 'London'", "not a time zone"),
        ("--database p.db --config c.toml", "[[issuer]]\nissuer = 'a'", "issuer.0.kind: Field required"),
        ("--database p.db --host 0.0.0.0", "", "--public"),
    ],
)
def test_mistakes_in_starting(tmp_path, monkeypatch, capsys, arguments, config, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.toml").write_text(config)
    assert run(["serve", "--port", "0", *arguments.split()]) == 2
    assert words in capsys.readouterr().err
