"""A made-up hospital with a trained panel, three years behind it and a week ahead."""

import warnings
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
from sqlalchemy import select

from periop.ehr.panel.job import train
from periop.errors import PeriopWarning
from periop.link import expit, logit
from periop.models.catalogue import load_model
from periop.platform.db import schema
from periop.platform.db.database import Database
from periop.platform.db.models import add_model, promote
from periop.platform.db.queries import put
from periop.platform.demo.fhir_server import Casenotes
from periop.platform.fhir.bookings import SURGICAL
from periop.platform.scoring.replay import FEED, replay
from periop.platform.scoring.rescoring import Rescorer
from periop.platform.scoring.rules import RecordOptions, RecordRules, adopt
from periop.synthetic.hospital import Hospital, synthetic_hospital
from periop.synthetic.hospital.feed import Journey, Resource, journeys, moved

_TRAINING, _PAST, _UPCOMING, _CANCELLED = 4000, 1000, 24, 30
_DAYS_BEHIND, _DAYS_AHEAD = 1100, 5
_ESTIMATED = ("icu_over_48h", "acute_kidney_injury", "death_12m")
_CLINICIAN = "a simulated clinician"
_ICD10, _TEST_DATA = "http://hl7.org/fhir/sid/icd-10", "http://terminology.hl7.org/CodeSystem/v3-ActReason"
# Age, sex, operation, diagnosis and ASA grade.
_CLINIC = (
    (81, "female", "Right hemicolectomy", "C18.2", "III"),
    (72, "male", "Total hip replacement", "M16.1", ""),
    (67, "female", "", "K80.2", "II"),
)


def fill_with_demo(database: Database) -> tuple[Casenotes, list[str]]:
    """Returns what its record system holds, and the patients who are waiting for an operation."""
    rules = RecordRules.load(RecordOptions(synthetic=True, deaths_lag_days=7))
    adopt(database, rules)
    cohort = synthetic_hospital(_TRAINING).cohort()
    with warnings.catch_warnings(action="ignore", category=PeriopWarning):
        known = cohort.drop(
            name for name in cohort.columns if name == "distance_km" or "neighbourhood" in name
        )
        panel = train(known, name="demo-panel", repeats=0, ahead=True).model
    promote(database, add_model(database, load_model("sort"), "published"), FEED)
    promote(database, add_model(database, panel, "demo"), FEED)

    now, hospital = database.now(), synthetic_hospital(_PAST + _UPCOMING + _CANCELLED, seed=1)
    everyone = _up_to_date(hospital, now)
    rescorer = Rescorer(database, rules)
    replay(
        rescorer,
        everyone,
        {each.patient_id: min(each.started - timedelta(minutes=30), now) for each in everyone},
    )
    _simulate_estimates(database, hospital)
    replay(rescorer, everyone, dict.fromkeys((each.patient_id for each in everyone), now))
    rescorer.catch_up()
    clinic = _in_clinic(now)
    waiting = [each.patient_id for each in everyone if each.started > now]
    return clinic | {each.patient_id: each.as_at(now) for each in everyone}, [*clinic, *waiting]


def _in_clinic(now: datetime) -> Casenotes:
    """Patients whom the feed has never sent, so that periop first meets them at a launch."""
    notes: Casenotes = {}
    for number, (age, sex, operation, diagnosis, grade) in enumerate(_CLINIC, start=1):
        name = f"clinic-{number}"
        subject: Resource = {"subject": {"reference": f"Patient/{name}"}}
        patient = {
            "resourceType": "Patient",
            "id": name,
            "gender": sex,
            "birthDate": f"{now.year - age}-01-01",
        }
        condition = {
            "resourceType": "Condition",
            "id": f"c-{name}",
            **subject,
            "code": _concept(_ICD10, diagnosis),
        }
        booking = {
            "resourceType": "ServiceRequest",
            "id": f"b-{name}",
            **subject,
            "code": {"text": operation},
        }
        booking |= {"status": "active", "intent": "order", "priority": "routine"}
        booking |= {"category": [_concept("http://snomed.info/sct", SURGICAL)]}
        notes[name] = [
            patient | {"meta": {"security": [{"system": _TEST_DATA, "code": "HTEST"}]}},
            condition | {"recordedDate": f"{now - timedelta(days=40):%Y-%m-%d}"},
            *[_asa_grade(name, grade, now)] * bool(grade),
            *[booking | {"occurrenceDateTime": f"{now + timedelta(days=9):%Y-%m-%d}"}] * bool(operation),
        ]
    return notes


def _concept(system: str, code: str) -> Resource:
    return {"coding": [{"system": system, "code": code}]}


def _asa_grade(patient_id: str, grade: str, now: datetime) -> Resource:
    return {
        **{"resourceType": "Observation", "id": f"asa-{patient_id}", "status": "final"},
        "subject": {"reference": f"Patient/{patient_id}"},
        "code": _concept("http://loinc.org", "97816-3"),
        "effectiveDateTime": (now - timedelta(days=3)).isoformat(timespec="seconds"),
        "valueString": grade,
    }


def _up_to_date(hospital: Hospital, now: datetime) -> list[Journey]:
    ahead = np.arange(_UPCOMING) % _DAYS_AHEAD
    behind = np.linspace(-_DAYS_BEHIND, -1, hospital.truth.height - _UPCOMING).astype(int)
    days = {
        name: (now.date() - day).days + int(offset)
        for (name, day), offset in zip(
            hospital.truth.select("patient_id", "date").rows(), [*behind, *ahead], strict=True
        )
    }
    found = sorted(journeys(moved(hospital.tables, days)), key=lambda each: each.started)
    for position in range(0, _PAST, _PAST // _CANCELLED):
        found[position] = _called_off(found[position])
    for position, each in enumerate(found[-_UPCOMING:]):
        _add_preassessment(each, position, now)
    # One booking has a local code that nobody has mapped.
    found[-2].booking["code"] = {
        "coding": [{"system": "urn:example:theatres", "code": "T41"}],
        "text": "Day list T41",
    }
    return found


def _add_preassessment(journey: Journey, position: int, now: datetime) -> None:
    """A booking's priority and, for most, an ASA grade, from which SORT is filled in."""
    journey.booking["priority"] = "urgent" if position % 6 == 5 else "routine"
    grade = _asa_grade(journey.patient_id, ("II", "III", "II", "IV")[position % 4], now)
    journey.resources.extend([grade] * (position % 5 > 0))


def _called_off(journey: Journey) -> Journey:
    patient = [each for each in journey.resources if each["resourceType"] == "Patient"]
    return replace(journey, resources=patient, is_cancelled=True)


def _simulate_estimates(database: Database, hospital: Hospital) -> None:
    """A clinician who is noisy and a little gloomy, for every other past operation."""
    random = np.random.default_rng(0)
    truth = hospital.truth.rows_by_key("patient_id", named=True, unique=True)
    scored = select(schema.operations).where(schema.operations.c.prediction_id.is_not(None))
    past = scored.where(schema.operations.c.booked_for < database.now()).order_by(
        schema.operations.c.booked_for
    )
    with database.writing() as connection:
        rows = []
        for operation in connection.execute(past).all()[::2]:
            true = np.array([truth[operation.patient_id][f"true_{name}"] for name in _ESTIMATED])
            guesses = expit(logit(true) + random.normal(0.3, 1.2, len(true))).round(2).tolist()
            rows.append(
                {
                    "operation_id": operation.id,
                    "prediction_id": operation.prediction_id,
                    "clinician": _CLINICIAN,
                }
                | {"at": operation.booked_for - timedelta(minutes=20), "blind": True}
                | {"risks": dict(zip(_ESTIMATED, guesses, strict=True))}
            )
        put(connection, schema.estimates, rows)
