"""Habits of record systems that could move a live risk or outcome."""

import pytest

from periop.platform.performance.cohort import stored_cohort
from tests.platform.live import appointment, at, booking, concept, haemoglobin, patient, procedure, stay


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"hours": 88, "status": "cancelled", "serviceType": [{"text": "Pre-op assessment"}]}, [at(90)]),
        ({"hours": 900, "description": "Outpatient clinic"}, [at(90)]),
        ({"hours": 2, "status": "cancelled"}, [at(90)]),
        ({"hours": 2, "status": "cancelled", "serviceType": [{"text": "Cardiac surgery"}]}, []),
        ({"hours": 90, "status": "cancelled"}, []),
    ],
)
def test_only_the_operations_own_appointment_moves_or_cancels_it(ward, fields, expected):
    ward.post(patient(), booking(hours=90), appointment(**fields))
    assert [each.booked_for.isoformat() for each in ward.planned()] == expected


def test_results_inside_a_report_count_until_it_is_cancelled(ward):
    report = {"resourceType": "DiagnosticReport", "id": "r1", "subject": {"reference": "Patient/p1"}}
    ward.post(patient(), booking(), report | {"status": "final", "contained": [haemoglobin(7)]})
    assert ward.inputs()["lab_haemoglobin_last"] == 7
    ward.post(report | {"status": "cancelled"})
    assert ward.inputs()["lab_haemoglobin_count"] == 0


def test_local_discharge_codes_cast_no_doubt_once_deaths_are_seen_to_have_dates(ward):
    def operated(name, **fields):
        left = {"dischargeDisposition": concept("urn:local", "7")}
        done = procedure(name, name, based_on=None)
        ward.post(patient(name, **fields), stay(name, name, until=100, hospitalization=left), done)

    def deaths():
        return stored_cohort(ward.database, ward.rules)["death_1m"].to_list()

    ward.configure(deaths_lag_days=0)
    ward.wait(days=60)
    operated("p1")
    assert deaths() == [None]
    operated("p2", deceasedDateTime=at(100))
    assert deaths() == [0, 1]
