"""Which bookings are scored, from what, and when."""

from checks import refused

from periop.platform.db import schema
from periop.platform.db.models import add_model, check_usable, promote, undo
from periop.platform.scoring import assessment
from periop.platform.web import wording
from tests.platform.live import FEED, ICD9, at, booking, concept, haemoglobin, panel, patient, procedure, stay

LOCAL = concept("urn:theatres", "CABG2", text="Bypass, two vessels")
SURGICAL = [concept("http://snomed.info/sct", "387713003")]


def statuses(ward):
    return {row.request_id: row.status for row in ward.rows(schema.operations)}


def test_nothing_from_after_the_booked_time_is_used(ward):
    early, late = haemoglobin(13, hours=-1.5), haemoglobin(7, "o2", hours=0.5, issued=at(1.7))
    ward.post(patient(), booking(hours=1), stay(), early)
    ward.wait(hours=9)
    ward.post(late, haemoglobin(6, "o3", hours=6.5))
    assert ward.inputs()["lab_haemoglobin_min"] == 13
    assert len(ward.rows(schema.predictions)) == 1


def test_time_alone_brings_in_a_result_whose_delay_has_passed(ward):
    ward.post(patient(), booking(hours=72), haemoglobin(8, hours=-1, issued=None))
    assert "lab_haemoglobin_last" not in ward.inputs()
    ward.wait(minutes=61)
    assert ward.rescorer.catch_up() == 1
    assert ward.inputs()["lab_haemoglobin_last"] == 8
    assert ward.rescorer.catch_up() == 0


def test_times_in_other_zones(ward):
    # It is 03:00 in New York: one result is just in, and the booking, written in UTC, is for 08:00 there.
    local = {"effectiveDateTime": "2024-03-04T02:00:00-05:00", "issued": "2024-03-04T02:50:00-05:00"}
    ward.post(
        patient(),
        booking(),
        haemoglobin(8, **local),
        haemoglobin(5, "o2", **local | {"issued": "2024-03-04T03:10:00-05:00"}),
    )
    assert (ward.inputs()["lab_haemoglobin_min"], wording.time_of_day(ward.planned()[0])) == (8, "13:00 UTC")
    ward.post(haemoglobin(7, "o3"))
    assert ward.inputs()["lab_haemoglobin_min"] == 7
    ward.configure(time_zone="America/New_York")
    ward.rescorer.catch_up()
    assert (ward.inputs()["lab_haemoglobin_min"], wording.time_of_day(ward.planned()[0])) == (7, "08:00")


def test_only_the_hospitals_own_midnight_is_a_booking_with_no_time(ward):
    ward.configure(time_zone="America/New_York")
    times = ["2024-03-05T00:00:00Z", "2024-03-05T00:00:00-05:00", "2024-03-05"]
    ward.post(
        patient(), *(booking(f"b{number}", occurrenceDateTime=time) for number, time in enumerate(times))
    )
    assert [each.details["when"] for each in ward.planned()] == [
        "2024-03-04T19:00:00",
        *["2024-03-05T00:00:00"] * 2,
    ]


def test_an_unmapped_code_gets_no_risk_until_the_table_maps_it(ward, tmp_path):
    other_system = concept("http://www.ama-assn.org/go/cpt", "33533")
    ward.post(
        patient(),
        booking(code=LOCAL),
        patient("p2"),
        booking("b2", "p2", code=other_system, category=SURGICAL),
    )
    for operation in (*ward.planned(), *ward.planned("p2")):
        assert (operation.prediction, operation.details["problem"]) == (None, assessment.UNMAPPED)
    table = tmp_path / "bookings.csv"
    table.write_text("booking_code,system,code\ncabg2,icd9proc,36.12\n33533,,none\n")
    ward.configure(bookings=table)
    ward.rescorer.catch_up()
    assert ward.inputs()["procedure"] == "icd9proc:H:3612"
    assert ward.planned("p2") == []
    table.write_text("booking_code,system,code\ncabg2,icd11,36.12\n")
    with refused("bookings.no_procedure"):
        ward.configure(bookings=table)


def test_a_running_server_follows_options_that_another_process_was_given(ward, tmp_path):
    running, table = ward.rescorer, tmp_path / "bookings.csv"
    table.write_text("booking_system,booking_code,system,code\nurn:theatres,CABG2,icd9proc,36.12\n")
    ward.configure(bookings=table)
    ward.rescorer = running
    ward.post(patient(), booking(code=LOCAL))
    assert ward.inputs()["surgery_type"] == "cardiothoracic"


def test_what_becomes_of_each_booking(ward):
    cases = {
        "planned": ({}, []),
        "on hold": ({"status": "on-hold"}, []),
        "cancelled": ({"status": "revoked"}, []),
        "withdrawn": ({"status": "entered-in-error"}, []),
        "completed": ({"status": "completed"}, []),
        "performed": ({}, [{"status": "in-progress"}]),
        "cancelled-on-the-day": ({}, [{"status": "not-done"}]),
        "planned-again": ({"occurrenceDateTime": at(100)}, [{"status": "not-done"}]),
        "planned-as-the-procedure-was-an-error": ({}, [{"status": "entered-in-error"}]),
        "performed-without-a-link": ({}, [{"basedOn": None, "performedDateTime": at(3)}]),
        "planned-after-another-operation": (
            {},
            [{"basedOn": None, "performedDateTime": at(-2), "code": concept(ICD9, "45.73")}],
        ),
        "planned-after-a-central-line": ({}, [{"basedOn": None, "code": concept(ICD9, "38.93")}]),
    }
    resources, expected = [], {}
    for number, (name, (booked, done)) in enumerate(cases.items()):
        key = f"k{number}"
        resources += [patient(key), booking(key, key, **booked)]
        resources += [procedure(key, key, based_on=key) | each for each in done]
        expected[key] = name.partition("-")[0]
    resources += [patient("dead", deceasedDateTime=at(-1)), booking("dead", "dead"), patient()]
    resources += [
        booking("test", code=concept("http://loinc.org", "718-7")),
        booking("line", code=concept(ICD9, "38.93")),
    ]
    ward.post(*({key: value for key, value in each.items() if value is not None} for each in resources))
    assert statuses(ward) == expected | {"dead": "died"}


def test_a_booking_that_is_made_again_or_replaced(ward):
    ward.post(patient(), booking(), procedure(status="not-done", performedDateTime=None))
    assert statuses(ward) == {"b1": "cancelled"}
    ward.wait(hours=1)
    ward.post(booking(hours=200))
    assert statuses(ward) == {"b1": "planned"}
    ward.post(booking("b2", replaces=[{"reference": "ServiceRequest/b1"}]))
    assert statuses(ward) == {"b1": "withdrawn", "b2": "planned"}


def test_no_risk_outside_the_cohort(ward):
    ward.post(
        patient(birthDate="2010-01-01"),
        booking(),
        {"resourceType": "Patient", "id": "p2"},
        booking("b2", "p2"),
    )
    assert "for adults" in ward.planned()[0].details["problem"]
    assert "date of birth" in ward.planned("p2")[0].details["problem"]
    assert ward.rows(schema.predictions) == []


def test_one_unreadable_patient_harms_no_other(ward, monkeypatch, caplog):
    predictors = assessment.predictors

    def fussy(records, operations, settings):
        if "p2" in operations["patient_id"]:
            raise RuntimeError("a value of the patient's")
        return predictors(records, operations, settings)

    monkeypatch.setattr(assessment, "predictors", fussy)
    ward.post(*(each for name in ("p1", "p2", "p3") for each in (patient(name), booking(name, name))))
    assert [bool(ward.planned(name)[0].prediction) for name in ("p1", "p2", "p3")] == [True, False, True]
    assert "RuntimeError" in caplog.text
    assert "a value of" not in caplog.text.replace('RuntimeError("a value of', "")


def test_promotion_rescores_and_can_be_undone_step_by_step(ward):
    ward.post(patient(), booking())
    second, third = (
        add_model(ward.database, panel().model_copy(update={"name": name}), "file") for name in "bc"
    )
    assert ward.rescorer.catch_up() == 0
    for version in (second, third):
        assert promote(ward.database, version, FEED)
    ward.rescorer.catch_up()
    assert ward.planned()[0].prediction.version.id == third.id
    assert [undo(ward.database, FEED, ward.rules.features).id for _ in range(2)] == [
        second.id,
        ward.version.id,
    ]
    with refused("platform.nothing_to_undo"):
        undo(ward.database, FEED, ward.rules.features)
    ward.rescorer.catch_up()
    assert ward.planned()[0].prediction.version.id == ward.version.id
    assert len(ward.rows(schema.predictions)) == 3


def test_a_model_that_cannot_run_live_is_refused():
    with refused("platform.model_needs_more"):
        check_usable(panel(), ["age"])
    with refused("platform.retrospective_model"):
        check_usable(panel().model_copy(update={"retrospective": True}), panel().questions)
