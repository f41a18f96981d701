"""What is a booking, when it is for, and whether it stands."""

import pytest

from periop.platform.db import schema
from periop.platform.web import wording
from tests.platform.live import appointment, at, booking, concept, haemoglobin, patient, stay


def state(ward):
    (row,) = ward.rows(schema.operations)
    return row.status, row.booked_for and row.booked_for.isoformat()


def test_an_appointment_times_moves_and_cancels_its_booking(ward):
    steps = [
        ([patient(), booking(occurrenceDateTime=None)], ("planned", None)),
        ([appointment(hours=30)], ("planned", at(30))),
        ([appointment(hours=50, participant=None)], ("planned", at(50))),
        ([appointment(hours=50, status="cancelled")], ("cancelled", at(50))),
        ([appointment("a2", hours=41)], ("planned", at(41))),
        ([appointment("a2", hours=41, status="noshow")], ("cancelled", at(50))),
        ([booking(hours=200)], ("planned", at(200))),
    ]
    for resources, expected in steps:
        ward.wait(minutes=1)
        ward.post(*resources)
        assert state(ward) == expected


@pytest.mark.parametrize("timing", [{"event": [at(30)]}, {"repeat": {"boundsPeriod": {"start": at(30)}}}])
def test_a_timing_gives_a_booking_its_time(ward, timing):
    ward.post(patient(), booking(occurrenceDateTime=None, occurrenceTiming=timing))
    assert state(ward) == ("planned", at(30))


def test_a_clinic_appointment_does_not_speak_for_the_operation(ward, tmp_path):
    (tmp_path / "bookings.csv").write_text("booking_code,system,code\nPREOP,,none\n")
    ward.configure(bookings=tmp_path / "bookings.csv")
    clinic = appointment(hours=2, status="cancelled", serviceType=[concept("urn:local", "PREOP")])
    meeting = appointment("a2", basedOn=None, participant=None)
    assert ward.post(patient(), booking(hours=90), clinic, meeting)[-1] == "ignored"
    assert state(ward) == ("planned", at(90))


def test_a_local_category_does_not_hide_a_local_code(ward, tmp_path):
    local, imaging = concept("urn:local", "T1"), concept("http://snomed.info/sct", "363679005")
    ward.post(
        patient(),
        booking(code=local, category=[concept("urn:local", "OR")]),
        booking("b2", code=local, category=[imaging]),
    )
    assert [each.request_id for each in ward.planned()] == ["b1"]
    (tmp_path / "bookings.csv").write_text("booking_code,system,code\nOR,,none\n")
    ward.configure(bookings=tmp_path / "bookings.csv")
    ward.rescorer.catch_up()
    assert ward.planned() == []


def test_without_a_zone_the_pages_keep_the_bookings_own_clock(ward):
    ward.post(patient(), booking(occurrenceDateTime="2024-03-04T19:30:00-05:00"))
    ward.post(haemoglobin(8))
    assert wording.booked(ward.planned()[0]) == "Mon 4 Mar 2024, 19:30"
    assert ward.planned()[0].booked_for.isoformat() == "2024-03-05T00:30:00+00:00"


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_the_same_instants_in_any_zones_give_the_same_inputs(ward, zone):
    ward.configure(time_zone=zone)
    ward.wait(hours=30)
    spellings = {
        "local": ["2024-03-04T19:00:00-05:00", "2024-03-04T19:40:00-05:00"],
        "utc": ["2024-03-05T00:00:00Z", "2024-03-05T00:40:00Z"],
        "mixed": ["2024-03-05T09:00:00+09:00", "2024-03-04T16:40:00-08:00"],
    }
    for name, times in spellings.items():
        results = [
            haemoglobin(8 + n, f"{name}{n}", name, effectiveDateTime=time, issued=time)
            for n, time in enumerate(times)
        ]
        admitted = stay(name, name, period={"start": "2024-03-04T04:00:00Z"})
        ward.post(
            patient(name),
            booking(name, name, occurrenceDateTime="2024-03-04T19:30:00-05:00"),
            admitted,
            *results,
        )
    assert ward.inputs("local") == ward.inputs("utc") == ward.inputs("mixed")
    assert (ward.inputs("utc")["lab_haemoglobin_last"], ward.inputs("utc")["days_before_operation"]) == (8, 1)
