"""What the tests of the store and of the platform share: databases, a panel, and small FHIR resources."""

import math
import os
import uuid
import warnings
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest
import sqlalchemy as sa

from periop.ehr.panel.job import train
from periop.errors import PeriopWarning
from periop.models.catalogue import load_model
from periop.platform.db.access import Caller
from periop.platform.db.database import Database
from periop.platform.db.models import add_model, promote
from periop.platform.db.operations import find_patient, inputs_of, planned_for
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.ingestion import ingest
from periop.platform.fhir.loading import collection
from periop.platform.scoring.rescoring import Rescorer
from periop.platform.scoring.rules import RecordOptions, RecordRules, adopt
from periop.synthetic.hospital import synthetic_hospital

NOW = datetime(2024, 3, 4, 8, 0, tzinfo=UTC)
FEED = Caller("feed")
ICD9 = "http://hl7.org/fhir/sid/icd-9-cm"
OUTCOMES = ["acute_kidney_injury", "icu_over_48h", "death_12m"]


@cache
def panel(seed=0, *, ahead=False):
    cohort = synthetic_hospital(1500, seed).cohort()
    left_out = ("distance_km", "neighbourhood_", "elixhauser_")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PeriopWarning)
        return train(
            cohort,
            name=f"panel{seed}",
            without=[name for name in cohort.columns if name.startswith(left_out)],
            complications=OUTCOMES[:2],
            mortality=OUTCOMES[2:],
            repeats=0,
            workers=1,
            ahead=ahead,
        ).model


@contextmanager
def empty_database(kind, folder):
    """The address of a new database. In PostgreSQL it is a schema, which is quicker to make."""
    if kind == "sqlite":
        yield str(folder / f"{uuid.uuid4().hex}.db")
        return
    if not (server := os.environ.get("PERIOP_TEST_POSTGRES")):
        pytest.skip(
            "set PERIOP_TEST_POSTGRES to the URL of a PostgreSQL database in which tests may create schemas"
        )
    url, name = sa.make_url(server), f"periop_test_{uuid.uuid4().hex}"
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with engine.connect() as admin:
        admin.exec_driver_sql(f"CREATE SCHEMA {name}")
        try:
            yield url.update_query_dict({"options": f"-csearch_path={name}"}).render_as_string(
                hide_password=False
            )
        finally:
            admin.exec_driver_sql(f"DROP SCHEMA {name} CASCADE")


class Ward:
    """A store with a live panel or these models, and a clock that the test moves."""

    def __init__(self, address, *models):
        self.now, self.address = NOW, address
        self.database = Database(address, create=True, now=lambda: self.now)
        self.configure()
        for model in models or [panel()]:
            self.version = add_model(self.database, load_model(model), "file")
            promote(self.database, self.version, FEED)

    def configure(self, **options):
        self.rules = RecordRules.load(RecordOptions(**{"feed_has_tests": True} | options))
        adopt(self.database, self.rules)
        self.rescorer = Rescorer(self.database, self.rules)

    def wait(self, **time):
        self.now += timedelta(**time)

    def post(self, *resources, **envelope):
        receipt = ingest(self.database, read_bundle(collection(resources) | envelope), FEED)
        self.rescorer.refresh(receipt.patients)
        return receipt.fates

    def planned(self, patient_id="p1"):
        with self.database.reading() as connection:
            return planned_for(connection, find_patient(connection, patient_id).person_id)

    def inputs(self, patient_id="p1"):
        (operation,) = self.planned(patient_id)
        with self.database.reading() as connection:
            return inputs_of(connection, operation.prediction.id)

    def rows(self, table):
        with self.database.reading() as connection:
            return connection.execute(sa.select(table).order_by(*table.primary_key)).all()


def at(hours):
    """So many hours after the clock starts."""
    return (NOW + timedelta(hours=hours)).isoformat()


def _about(kind, name, patient_id, fields):
    resource = {"resourceType": kind, "id": name, "subject": {"reference": f"Patient/{patient_id}"}} | fields
    return {key: value for key, value in resource.items() if value is not None}


def concept(system, code, **more):
    return {"coding": [{"system": system, "code": code}], **more}


def patient(name="p1", /, **fields):
    return {"resourceType": "Patient", "id": name, "gender": "female", "birthDate": "1950-01-01"} | fields


def booking(name="b1", of="p1", hours=5, **fields):
    code = concept(ICD9, "36.12", text="Coronary bypass")
    usual = {"status": "active", "intent": "order", "code": code, "occurrenceDateTime": at(hours)}
    return _about("ServiceRequest", name, of, usual | fields)


def appointment(name="a1", of="p1", hours=5, **fields):
    usual = {"resourceType": "Appointment", "id": name, "status": "booked", "start": at(hours)}
    usual |= {
        "basedOn": [{"reference": "ServiceRequest/b1"}],
        "participant": [{"actor": {"reference": f"Patient/{of}"}}],
    }
    return {key: value for key, value in (usual | fields).items() if value is not None}


def haemoglobin(value, name="o1", of="p1", hours=-3, **fields):
    usual = {"status": "final", "code": concept("http://loinc.org", "718-7"), "effectiveDateTime": at(hours)}
    usual |= {"issued": at(hours + 0.5), "valueQuantity": {"value": value, "code": "g/dL"}}
    return _about("Observation", name, of, usual | fields)


def stay(name="e1", of="p1", until=None, **fields):
    period = {"start": at(-4)} | ({"end": at(until)} if until else {})
    usual = {"status": "finished" if until else "in-progress", "class": {"code": "IMP"}, "period": period}
    usual |= {
        "priority": concept("urn:any", "EL"),
        "hospitalization": {"admitSource": concept("urn:any", "gp")},
    }
    return _about("Encounter", name, of, usual | fields)


def procedure(name="x1", of="p1", hours=5, based_on="b1", **fields):
    usual = {"status": "completed", "code": concept(ICD9, "36.12"), "performedDateTime": at(hours)}
    usual["basedOn"] = based_on and [{"reference": f"ServiceRequest/{based_on}"}]
    return _about("Procedure", name, of, usual | fields)


def drug(name="m1", of="p1"):
    given = {
        "status": "completed",
        "medicationCodeableConcept": {"text": "Paracetamol"},
        "effectiveDateTime": at(-2),
    }
    return _about("MedicationAdministration", name, of, given)


def diagnosis(code, name="c1", of="p1", **fields):
    return _about("Condition", name, of, {"code": concept(ICD9, code), "recordedDate": "2023-01-05"} | fields)


LOINC, SNOMED, ICD10 = "http://loinc.org", "http://snomed.info/sct", "http://hl7.org/fhir/sid/icd-10"


def observed(code, name, /, hours=-3, of="p1", **fields):
    usual = {"status": "final", "code": concept(LOINC, code), "effectiveDateTime": at(hours)}
    return _about("Observation", name, of, usual | fields)


def asa(grade="ASA III", name="asa", **fields):
    return observed("97816-3", name, **{"valueCodeableConcept": {"text": grade}} | fields)


def colectomy(name="b1", **fields):
    code = concept("https://fhir.hl7.org.uk/Id/opcs-4", "H07.1", text="Right hemicolectomy")
    return booking(name, **{"code": code, "priority": "routine"} | fields)


def cancer(name="c1", **fields):
    return diagnosis("", name) | {"code": concept(ICD10, "C18.2")} | fields


def sort_risk(*coefficients):
    """By hand, from the coefficients in Protopapa and others, Br J Surg 2014;101:1774."""
    return 1 / (1 + math.exp(7.366 - sum(coefficients)))
