"""Databases that earlier releases wrote. Never regenerate the dumps: they stand for those that hospitals have."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from checks import refused

from periop.platform.db import schema
from periop.platform.db.database import VERSION_TABLE, Database
from periop.platform.db.operations import planned_for, predictions_for
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.ingestion import ingest
from periop.platform.fhir.loading import collection
from periop.platform.fhir.references import NHS_NUMBER
from periop.platform.scores.review import review_scores
from periop.platform.scoring.rescoring import Rescorer
from periop.platform.scoring.rules import RecordOptions, RecordRules, adopt, kept_rules
from tests.platform.live import FEED, NOW, at, booking, haemoglobin, patient, sort_risk

ORDER = [{"system": "urn:orders", "value": "55"}]


def restored(address, release, now=NOW):
    kind = "postgresql" if "://" in address else "sqlite"
    dump = Path(__file__).with_name(f"{release}.{kind}.sql").read_text()
    if kind == "sqlite":
        with closing(sqlite3.connect(address)) as old:
            old.executescript(dump)
    else:
        engine = sa.create_engine(
            sa.make_url(address).set(drivername="postgresql+psycopg"), poolclass=sa.NullPool
        )
        with engine.begin() as connection:
            connection.exec_driver_sql(dump.replace("%", "%%"))
    return Database(address, now=lambda: now)


@pytest.fixture
def migrated(address):
    with restored(address, "first_release_identifiers") as database:
        yield database


def put(database, resource, query):
    sent = {key: value for key, value in resource.items() if key != "id"}
    entry = {"resource": sent, "request": {"method": "PUT", "url": f"{sent['resourceType']}?{query}"}}
    return ingest(database, read_bundle({"resourceType": "Bundle", "entry": [entry]}), FEED)


def test_all_that_it_held_is_there_and_is_found_by_its_identifiers(migrated):
    adopt(migrated, rules := kept_rules(migrated))
    assert Rescorer(migrated, rules).catch_up() == 3
    first = [
        patient(identifier=[{"system": NHS_NUMBER, "value": "943 476 5919"}]),
        booking(identifier=ORDER),
        haemoglobin(9.5),
    ]
    retried = ingest(migrated, read_bundle(collection(first) | {"id": "first"}), FEED)
    assert retried.fates == ["unchanged", "outdated", "unchanged"]
    with migrated.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        (operation,) = planned_for(connection, "p1")
        (estimate,) = connection.execute(sa.select(schema.estimates))
        assert estimate.prediction_id in [each.prediction.id for each in predictions_for(connection, "p1")]
    # The model is logit(risk) = -4 + 0.02 x age, and the patient is 74.
    assert operation.prediction.risks["sepsis"]["low"] == pytest.approx(0.0744679, abs=1e-7)
    assert (operation.booked_for.isoformat(), estimate.risks) == (at(30), {"sepsis": 0.05})
    subject = {"reference": f"Patient?identifier={NHS_NUMBER}|9434765919"}
    revoked = put(
        migrated, booking(identifier=ORDER, status="revoked", subject=subject), "identifier=urn:orders|55"
    )
    assert (revoked.fates, revoked.entries[0].id, revoked.patients) == (["updated"], "b1", {"p1"})


def test_a_patient_whom_it_made_twice_is_named_so_that_they_can_be_merged(migrated):
    with refused("fhir.several_matches") as caught:
        put(migrated, patient(), "identifier=urn:mrn|7")
    assert "Patient/twice-a, Patient/twice-b" in str(caught.value)


def test_a_launch_its_answers_and_a_register_of_deaths_from_release_0_3(address):
    with restored(address, "release_0_3", NOW + timedelta(days=3)) as database:
        adopt(database, rules := kept_rules(database))
        Rescorer(database, rules).rescore(["p1", "p2"])
        with database.reading() as connection:
            (operation,) = planned_for(connection, "p1")
            (said,) = connection.execute(sa.select(schema.feedback))
        database.now = lambda: NOW + timedelta(days=60)
        (review,) = review_scores(database, RecordRules.load(RecordOptions(deaths_lag_days=0))).values()
    # ASA III, which a clinician gave; colorectal, extra major, cancer, aged 74.
    risk = pytest.approx(sort_risk(1.411, 0.712, 0.381, 0.667, 0.777))
    assert list(operation.assessed[0].risks.values()) == [{"low": risk, "high": risk}]
    assert ("Procedure" in operation.details["incomplete"], said.comment) == (True, "Frail")
    assert (review.events, review.expected) == (1, risk)
