"""What the records say to a score's questions, with no database."""

import random
from functools import cache

import pytest
from checks import refused

from periop.ehr.records import SourceCoverage
from periop.models.catalogue import load_model, published_names
from periop.platform.db.models import Version
from periop.platform.fhir.entries import KeptResource
from periop.platform.fhir.histories import History
from periop.platform.scoring.assessment import Assessor
from periop.platform.scoring.hooks import unkept_operation
from periop.platform.scoring.rules import RecordOptions, RecordRules
from periop.scoring.procedures import load_procedures
from tests.platform import live
from tests.platform.live import (
    NOW,
    asa,
    cancer,
    colectomy,
    concept,
    haemoglobin,
    observed,
    patient,
    sort_risk,
)

WHOLE = [patient(), colectomy(), asa(), cancer()]
# Aged 74, ASA III, colorectal, extra major, with cancer.
WHOLE_RISK = sort_risk(0.777, 1.411, 0.712, 0.381, 0.667)


@cache
def _rules(**options):
    return RecordRules.load(RecordOptions(**options))


@cache
def _version(name):
    return Version(name, load_model(name))


def assessed(*resources, models=("sort",), incomplete=None, **options):
    scores = {name: _version(name) for name in models}
    history = History(
        ["p1"], [KeptResource.of(each, "p1") for each in resources], _rules(**options), NOW, incomplete or {}
    )
    assessor = Assessor(history.rules, None, [], SourceCoverage(), scores, with_cases=False)
    (plan,) = assessor.assess([history])[0].plans
    return unkept_operation(plan, history, assessor)


def answer(name, *resources, models=("sort", "p-possum", "nela", "rcri"), **options):
    return assessed(
        *{each["id"]: each for each in (patient(), colectomy(), *resources)}.values(),
        models=models,
        **options,
    ).details["answers"][name]


def ends(operation):
    return tuple(operation.assessed[0].risks["death"].values())


def test_sort_is_filled_in_whole_and_each_answer_has_its_source():
    operation = assessed(*WHOLE)
    assert ends(operation) == pytest.approx((WHOLE_RISK, WHOLE_RISK))
    sources = operation.assessed[0].gaps["sources"]
    assert sources["asa"] == {"text": "III", "source": "Observation", "date": "2024-03-04T05:00"}
    assert sources["cancer"]["date"].startswith("2023-01-05")


@pytest.mark.parametrize("name", published_names())
def test_every_published_model_gives_a_risk_or_says_why_not(name):
    (score,) = assessed(*WHOLE, haemoglobin(9), models=[name]).scores
    assert bool(score.prediction) == (name not in ("euroscore2", "nela", "paediatric-tree", "prais4"))
    assert score.prediction or "not" in score.problem
    assert "log" not in (score.problem or "")


@pytest.mark.parametrize(
    ("fields", "grade"),
    [
        ({"valueCodeableConcept": concept(live.SNOMED, "413498004")}, "IV"),
        ({"valueCodeableConcept": None, "valueInteger": 2}, "II"),
        ({"valueCodeableConcept": None, "valueString": "3E"}, "III"),
        ({"valueCodeableConcept": None, "valueQuantity": {"value": 3}}, "III"),
        ({"code": {"text": "ASA grade"}}, "III"),
        ({"valueCodeableConcept": {"text": "see notes"}}, None),
        ({"valueCodeableConcept": None}, None),
        ({"status": "entered-in-error"}, None),
        ({"hours": -24 * 400}, None),
        ({"hours": 48}, None),
        ({"effectiveDateTime": None}, None),
    ],
)
def test_asa(fields, grade):
    assert answer("asa", asa(**fields)).get("text") == grade


def test_an_older_record_never_stands_in_for_a_later_one_that_cannot_be_read():
    assert "text" not in answer("asa", asa("I", hours=-50), asa("?!", "later"))
    assert "text" not in answer("asa", asa("I"), asa("IV", "twin"))
    unread = haemoglobin(7, "later", valueQuantity={"value": 7, "code": "furlongs"})
    assert "text" not in answer("haemoglobin", haemoglobin(14, hours=-50), unread)
    assert "text" not in answer("asa", asa(), incomplete={"Observation": "one page"})


@pytest.mark.parametrize(
    ("name", "code", "called", "value", "text"),
    [
        ("asa", "97816-3", "ASA-PS", {"valueInteger": 4}, "IV"),
        ("asa", "97816-3", "ASA Classification", {"valueInteger": 4}, "IV"),
        ("gcs", "9269-2", "Glasgow Coma Scale Score", {"valueInteger": 8}, None),
        ("pulse", "8867-4", "Pulse", {"valueQuantity": {"value": 140, "unit": "bpm"}}, None),
        ("pulse", "8867-4", "Pulse oximetry", {"valueQuantity": {"value": 97, "unit": "%"}}, "70"),
        ("pulse", "8867-4", "Pulse rhythm", {"valueString": "regular"}, "70"),
        ("systolic", "8480-6", "BP", {"valueString": "70/40"}, None),
    ],
)
def test_a_later_observation_is_known_by_its_name(name, code, called, value, text):
    older = observed(code, "older", hours=-9, valueInteger={"asa": 1, "gcs": 15}.get(name, 70))
    later = observed("", "later", code=concept("urn:local", "9", text=called), **value)
    assert answer(name, older, later).get("text") == text


@pytest.mark.parametrize(
    ("records", "is_elective"),
    [
        ([asa("3e")], False),
        ([asa("III (E)")], False),
        ([asa("ASA 3 - Emergency")], False),
        (
            [
                colectomy(
                    code={"text": "Emergency right hemicolectomy"},
                    category=[concept(live.SNOMED, "387713003")],
                )
            ],
            False,
        ),
        ([live.stay(priority=None)], False),
        ([live.stay(priority=None), colectomy(authoredOn=live.at(-1))], False),
        ([live.stay(priority=None), colectomy(authoredOn="2024-02-01")], True),
        ([live.stay(priority=None, type=[{"text": "Emergency"}]), colectomy(authoredOn="2024-02-01")], False),
        (
            [live.stay(priority=None, type=[{"text": "Non-emergency"}]), colectomy(authoredOn="2024-02-01")],
            True,
        ),
    ],
)
def test_routine_is_elective_only_if_nothing_says_otherwise(records, is_elective):
    assert (answer("urgency", *records).get("text") == "elective") == is_elective


def test_results_go_stale_sooner_for_an_acute_patient():
    old = haemoglobin(12.8, hours=-24 * 20)
    assert answer("haemoglobin", old)["text"] == "12.8 g/dL"
    found = answer("haemoglobin", old, colectomy(priority="stat"))
    assert "text" not in found
    assert "13 Feb 2024" in found["passed_over"]


@pytest.mark.parametrize(
    ("name", "code", "value", "unit", "text"),
    [
        ("creatinine", "14682-9", 177, "umol/L", "177 µmol/L"),
        ("urea", "22664-7", 7.5, "mmol/L", "7.5 mmol/L"),
        ("urea", "3094-0", 28, "mg/dL", "28 BUN mg/dL"),
        ("white_cells", "6690-2", 11.2, "10*9/L", "11.2 x10^9/L"),
        ("pulse", "8867-4", 112, "{beats}/min", "112 /min"),
        ("pulse", "8867-4", 2, "Hz", None),
        ("systolic", "8480-6", 14, "kPa", None),
        ("gcs", "9269-2", 14, "{score}", "14"),
    ],
)
def test_measurements_keep_their_units(name, code, value, unit, text):
    assert answer(name, observed(code, "o", valueQuantity={"value": value, "code": unit})).get("text") == text


def test_a_pressure_is_found_among_components():
    part = {"code": concept(live.LOINC, "8480-6"), "valueQuantity": {"value": 95, "code": "mm[Hg]"}}
    assert answer("systolic", observed("85354-9", "bp", component=[part]))["text"] == "95 mmHg"


def test_no_diagnosis_is_never_no_unless_the_hospital_says_so(tmp_path):
    other, unread = live.diagnosis("401.9", "c2"), cancer(code=concept(live.SNOMED, "363406005"))
    for resources in ([], [other], [unread], [cancer(recordedDate="2010-01-01")]):
        assert "text" not in answer("cancer", *resources)
    (table := tmp_path / "answers.csv").write_text("input,source,answer\ncancer,no diagnosis,no\n")
    assert answer("cancer", other, answers=table)["text"] == "no"
    assert answer("cancer", other, cancer(), answers=table)["text"] == "yes"
    for resources in ([], [other, unread], [cancer(recordedDate="2010-01-01")]):
        assert "text" not in answer("cancer", *resources, answers=table)


def test_a_hospitals_own_codes_are_rows_in_a_table(tmp_path):
    (table := tmp_path / "own.csv").write_text(
        "input,source,codes,answer,unit\nasa,observation,PREOP7,,\nseverity,operation,T41,complex,\n"
    )
    resources = [asa(code=concept("urn:ours", "PREOP7")), colectomy(code=concept("urn:theatres", "T41"))]
    assert [answer(name, *resources, answers=table)["text"] for name in ("asa", "severity")] == [
        "III",
        "complex",
    ]
    (bad := tmp_path / "bad.csv").write_text("input,source\nasa,horoscope\n")
    with refused("answers.bad_row"):
        _rules(answers=bad)


@pytest.mark.parametrize(
    ("priority", "admitted", "urgency"),
    [
        ("routine", None, "elective"),
        ("urgent", None, "expedited/urgent"),
        ("stat", "EL", "immediate"),
        (None, None, None),
        (None, "EL", "elective"),
        ("routine", "EM", "expedited/urgent/immediate"),
    ],
)
def test_urgency(priority, admitted, urgency):
    stays = [live.stay(priority=concept("urn:any", admitted))] if admitted else []
    assert answer("urgency", colectomy(priority=priority), *stays).get("text") == urgency


def test_an_elective_admission_says_nothing_of_a_return_to_theatre():
    earlier = live.procedure(hours=-2, based_on=None)
    assert "text" not in answer("urgency", colectomy(priority=None), live.stay(), earlier)


@pytest.mark.parametrize(
    "record",
    [
        live.appointment(
            appointmentType=concept("http://terminology.hl7.org/CodeSystem/v2-0276", "EMERGENCY")
        ),
        colectomy(
            _priority={"extension": [{"url": "urn:why", "valueCodeableConcept": {"text": "Emergency"}}]}
        ),
        live.stay(priority=None, hospitalization=None, **{"class": {"code": "UNK"}}),
    ],
)
def test_a_routine_booking_is_doubted_by_its_appointment_its_reason_or_an_unclassed_visit(record):
    assert "text" not in answer("urgency", record)


@pytest.mark.parametrize(
    ("code", "day", "expected"),
    [
        ("413498004", "2024-03-04", None),
        ("413497009", "2024-03-04", "III"),
        ("413498004", "2023-03-04", "III"),
    ],
)
def test_a_later_grade_on_the_problem_list_must_agree(code, day, expected):
    listed = cancer(code=concept(live.SNOMED, code), recordedDate=day)
    assert answer("asa", asa(hours=-900), listed).get("text") == expected


def test_an_unclassed_visit_does_not_unsettle_an_earlier_booking():
    visit = live.stay(priority=None, hospitalization=None, **{"class": {"code": "UNK"}})
    assert answer("urgency", colectomy(authoredOn=live.at(-500)), visit)["text"] == "elective"


def test_an_emergency_visit_does_not_rule_out_that_an_earlier_routine_booking_is_elective():
    visit = live.stay(priority=concept("urn:any", "EM"))
    assert "text" not in answer("urgency", colectomy(hours=500, authoredOn=live.at(-500)), visit)


def test_a_year_of_birth_gives_both_ages():
    assert answer("age", patient(birthDate="1959"))["text"] == "64-65 years"


@pytest.mark.parametrize(
    ("text", "severities"),
    [
        ("Laparoscopic cholecystectomy", {"xmajor"}),
        ("Left total hip replacement", {"xmajor"}),
        ("Revision of hip replacement", {"complex"}),
        ("TURP", {"major"}),
        ("Right hemicolectomy for cancer", {"xmajor"}),
        ("Cholecystectomy", {"major", "xmajor"}),
        ("Hemicolectomy and liver transplant", set()),
        ("Pancreaticoduodenectomy", {"complex"}),
        ("Transurethral prostatectomy", {"major"}),
        ("Right VATS upper lobectomy", {"major"}),
        ("Left lower lobectomy", {"major", "complex"}),
        ("Open sigmoid colectomy", {"xmajor"}),
        ("Open nephrectomy", {"major", "xmajor"}),
        ("Vaginal hysterectomy", {"major"}),
        ("Laparotomy for perforated colon", {"major", "complex"}),
        ("Inguinal hernia repair for recurrence", {"major"}),
        ("Open fundoplication", set()),
        ("Open prostate resection", set()),
        ("Open tibial fracture", set()),
        ("Hip fracture", set()),
        ("Removal of total knee replacement", set()),
        ("Hip", set()),
        ("Day list T41", set()),
    ],
)
def test_an_operation_is_matched_only_when_its_name_leaves_no_doubt(text, severities):
    assert {level for each in load_procedures().named(text) for level in each.severity} == severities


def test_damage_may_widen_the_risk_and_never_moves_it():
    chance = random.Random(0)
    for _ in range(40):
        damaged = [dict(each) for each in WHOLE]
        for resource in chance.sample(damaged, 2):
            key = chance.choice(
                sorted(resource.keys() - {"resourceType", "id", "status", "subject", "occurrenceDateTime"})
            )
            resource[key] = {"text": "#REF!"} if isinstance(resource[key], dict) else "#REF!"
        for prediction in assessed(*damaged).assessed:
            assert (
                prediction.risks["death"]["low"] - 1e-12
                <= WHOLE_RISK
                <= prediction.risks["death"]["high"] + 1e-12
            )


@pytest.mark.parametrize(
    "fields",
    [
        {"hospitalization": {"admitSource": concept("urn:any", "emd")}, "priority": None},
        {"priority": concept("urn:local", "Q7")},
        {
            "class": {"code": "OBSENC"},
            "priority": concept("urn:any", "EM"),
            "period": {"start": live.at(-60)},
        },
        {"classHistory": [{"class": {"code": "EMER"}}], "priority": None},
        {"period": {"start": "2024-13-45"}},
    ],
    ids=str,
)
def test_a_routine_booking_is_not_elective_if_the_admission_may_be_an_emergency(fields):
    assert "text" not in assessed(*WHOLE, live.stay(**fields)).details["answers"]["urgency"]


@pytest.mark.parametrize(
    ("later", "used"),
    [({"component": None}, "IV"), ({"hours": 0.05}, "IV"), ({"hours": 5}, None), ({"component": [5]}, None)],
    ids=str,
)
def test_an_older_grade_never_stands_in_for_an_odd_later_one(later, used):
    odd = asa("ASA IV", "later", hours=later.get("hours", -1)) | {
        key: later[key] for key in later.keys() - {"hours"}
    }
    assert assessed(*WHOLE, odd).details["answers"]["asa"].get("text") == used


def test_a_diagnosis_that_is_not_understood_is_shown_and_not_used():
    coded = cancer(code=concept(live.SNOMED, "363406005", text="Malignant neoplasm of colon"))
    answer = assessed(*WHOLE[:3], coded).details["answers"]["cancer"]
    assert ("text" in answer, "Malignant neoplasm of colon" in answer["passed_over"]) == (False, True)


@pytest.mark.parametrize(
    ("fields", "used"),
    [
        (
            {
                "component": [
                    {"code": concept(live.LOINC, "8480-6"), "valueQuantity": {"value": 70, "code": "mm[Hg]"}}
                ]
            },
            "70 mmHg",
        ),
        ({"valueString": "70/40"}, None),
        ({"dataAbsentReason": {"text": "Unrecordable"}}, None),
    ],
)
def test_an_older_pressure_never_stands_in_for_a_later_one(fields, used):
    older = observed("8480-6", "older", hours=-5, valueQuantity={"value": 125, "code": "mm[Hg]"})
    answers = assessed(*WHOLE, older, observed("85354-9", "later", **fields), models=["p-possum"]).details[
        "answers"
    ]
    assert answers["systolic"].get("text") == used


def test_a_result_above_a_limit_is_a_range():
    potassium = observed("2823-3", "k", valueQuantity={"value": 5.5, "comparator": ">", "code": "mmol/L"})
    assert (
        assessed(*WHOLE, potassium, models=["p-possum"]).details["answers"]["potassium"]["text"]
        == ">5.5 mmol/L"
    )


@pytest.mark.parametrize(("hours", "urgency"), [(-4, None), (-200, "elective")])
def test_a_visit_to_the_emergency_department_counts_if_the_admission_followed_it(hours, urgency):
    visit = live.stay("visit", priority=None, **{"class": {"code": "EMER"}})
    visit |= {"status": "finished", "period": {"start": live.at(hours - 5), "end": live.at(hours)}}
    booked = colectomy(authoredOn="2024-01-05")
    assert answer("urgency", booked, visit, live.stay(priority=None)).get("text") == urgency


def test_a_booking_that_names_a_second_operation_is_not_graded_by_the_firsts_code():
    code = {"coding": [{"system": "urn:local", "code": "1", "display": "Right hemicolectomy"}]}
    found = assessed(patient(), colectomy(code=code | {"text": "Right hemicolectomy and liver resection"}))
    assert (
        "liver resection" in found.details["description"],
        "text" in found.details["answers"]["severity"],
    ) == (True, False)


@pytest.mark.parametrize(
    ("until", "later"),
    [(None, {"class": {"code": "AMB"}}), (None, {"status": "planned"}), (-2, {"priority": None})],
    ids=["a clinic visit", "a planned stay", "a change of ward"],
)
def test_a_later_encounter_does_not_hide_an_emergency_admission(until, later):
    emergency = live.stay(until=until, priority=concept("urn:any", "EM"))
    answers = assessed(*WHOLE, emergency, live.stay("e2", period={"start": live.at(-2)}, **later)).details[
        "answers"
    ]
    assert answers["urgency"].get("text") != "elective"


def test_an_e_after_the_grade_or_a_second_operation_in_the_order_opens_a_question():
    assert "text" not in assessed(patient(), colectomy(), asa("3E")).details["answers"]["urgency"]
    for detail, severity in (("with small bowel resection", False), ("Left side", True)):
        answers = assessed(patient(), colectomy(orderDetail=[{"text": detail}])).details["answers"]
        assert ("text" in answers["severity"]) == severity


@pytest.mark.parametrize(("hours", "used"), [(-9, True), (-1, False)])
def test_a_coma_score_is_not_used_once_one_of_its_parts_is_later(hours, used):
    total, eyes = (
        observed("9269-2", "total", hours=-9, valueInteger=15),
        observed("9267-6", "eyes", hours=hours, valueInteger=4),
    )
    assert ("text" in assessed(*WHOLE, total, eyes, models=["p-possum"]).details["answers"]["gcs"]) == used


MODIFIED = {"modifierExtension": [{"url": "urn:example:negated", "valueBoolean": True}]}
RESOLVED = {"clinicalStatus": concept("urn:any", "resolved")}


@pytest.mark.parametrize(
    ("name", "resource", "expected"),
    [
        ("urgency", colectomy(note=[{"text": "EMERGENCY - perforated"}]), None),
        ("urgency", colectomy(note=[{"text": "Obstructed, so do as an emergency"}]), None),
        ("urgency", colectomy(orderDetail=[{"text": "Emergency"}]), None),
        ("urgency", colectomy(category=[{"text": "Emergency operation"}]), None),
        ("urgency", colectomy(note=[{"text": "Emergency contact: son. Not urgent."}]), "elective"),
        ("urgency", colectomy(orderDetail=[{"text": "Urgent frozen section"}]), "elective"),
        ("urgency", colectomy(**MODIFIED), None),
        ("asa", asa(valueCodeableConcept=concept(live.SNOMED, "413496000", text="ASA 4")), None),
        ("asa", asa(valueCodeableConcept=concept(live.SNOMED, "413496000", text="ASA 2")), "II"),
        ("asa", asa(**MODIFIED), None),
        ("haemoglobin", haemoglobin(12, **MODIFIED), None),
        ("cancer", cancer(**MODIFIED), None),
        ("cancer", cancer(abatementDateTime="1999-05"), None),
        ("cancer", cancer(onsetDateTime="1998", **RESOLVED), None),
        ("cancer", cancer(onsetDateTime="1998"), "yes"),
        ("cancer", cancer(abatementAge={"value": 50, "code": "a"}), None),
        ("cancer", cancer(abatementPeriod={"end": "1999"}), None),
        ("cancer", cancer(onsetString="In childhood", **RESOLVED), None),
        ("cancer", cancer(onsetString="In childhood"), "yes"),
        ("asa", asa(focus=[{"reference": "RelatedPerson/donor"}]), None),
        ("asa", asa(focus=[{"reference": "Patient/p1"}, {"reference": "ServiceRequest/b1"}]), "III"),
        ("urgency", live.appointment(description="Emergency theatre list"), None),
        ("urgency", live.appointment(comment="Now an emergency"), None),
        (
            "urgency",
            live.appointment(description="Main theatres", comment="Emergency contact: son"),
            "elective",
        ),
        ("cancer", cancer(onsetDateTime="1998", abatementDateTime="2022", **RESOLVED), "yes"),
        ("severity", colectomy(code=concept("https://fhir.hl7.org.uk/Id/opcs-4", "W40.1")), "xmajor"),
    ],
)
def test_a_record_is_not_used_against_what_the_rest_of_it_says(name, resource, expected):
    assert answer(name, resource).get("text") == expected
