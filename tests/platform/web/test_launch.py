"""SMART App Launch, with a database and with none."""

import asyncio
import json
import logging
import random
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from checks import refused
from fastapi import Response
from fastapi.responses import JSONResponse, RedirectResponse, StreamingResponse
from fhir.resources.R4B.riskassessment import RiskAssessment

import periop
from periop.models.catalogue import load_model
from periop.platform.db import schema
from periop.platform.db.access import Caller
from periop.platform.db.erasure import erase
from periop.platform.db.models import add_model, promote
from periop.platform.db.silence import set_silent
from periop.platform.fhir.loading import files_in, load
from periop.platform.scores.review import NEVER_ASSESSED, UNBOOKED, review_scores
from periop.platform.web.app import create_launch_app
from periop.platform.web.config import read_config
from periop.platform.web.smart.unkept import UnkeptCharts
from periop.service.settings import Settings
from tests.platform.live import (
    FEED,
    SNOMED,
    Ward,
    appointment,
    asa,
    booking,
    cancer,
    colectomy,
    concept,
    drug,
    haemoglobin,
    panel,
    patient,
    procedure,
    sort_risk,
    stay,
)
from tests.platform.record_system import hospital_in, submit, words_of

# ASA III, colorectal, extra major, cancer, aged 65 to 79.
RISK = sort_risk(1.411, 0.712, 0.381, 0.667, 0.777)
WHOLE = (patient(name=[{"text": "Test Patient"}]), colectomy(), asa(), cancer())
SETTINGS = Settings.load(["sort"])


@pytest.fixture(scope="module")
def running_hospital(tmp_path_factory):
    with hospital_in(tmp_path_factory.mktemp("hospital")) as made:
        yield made


@pytest.fixture
def ehr(running_hospital):
    running_hospital.reset()
    running_hospital.holds(*WHOLE)
    return running_hospital


@pytest.fixture
def ward(tmp_path):
    made = Ward(str(tmp_path / "periop.db"), "sort")
    with made.database:
        yield made


@pytest.fixture
def kept(ehr, app_for, client_for):
    return lambda more="": client_for(app_for(ehr.config(more)))


@pytest.fixture
def unkept(ehr, ward, client_for):
    def client(more="", models=("sort",)):
        charts = UnkeptCharts(
            read_config(ehr.config(more)), [load_model(each) for each in models], lambda: ward.now
        )
        return client_for(create_launch_app(SETTINGS, charts))

    return client


@pytest.fixture(params=["kept", "unkept"])
def either(request):
    return request.getfixturevalue(request.param)


def shown(page):
    """The ends of SORT's risk, as percentages."""
    figure = re.search(r'id="score-sort".*?<p class="figure"><b>(.*?)</b>', page.text, re.DOTALL)[1]
    ends = [float(each) for each in re.findall(r"[\d.]+", figure)]
    return (0 if figure.startswith("up to") else ends[0]), ends[-1]


def test_a_launch_shows_sort_filled_in_from_every_page_of_the_records(ehr, either):
    ehr.holds(*(haemoglobin(12, f"o{n}", hours=-n - 1) for n in range(45)), *WHOLE)
    page = ehr.launch(either())
    assert shown(page) == (round(100 * RISK, 1),) * 2
    assert "Test Patient" in page.text
    assert "You are the demo’s clinician" in words_of(page)
    assert sum(each.url.path.endswith("/Observation") for each in ehr.requests) == 3
    assert re.fullmatch(r"http://localhost/smart/operations/[0-9a-f-]+", str(page.url))


@pytest.mark.parametrize(("launch", "scope"), [({"launch": "x"}, "launch"), ({}, "launch/patient")])
def test_it_asks_with_pkce_for_no_more_than_a_score_needs(ehr, either, launch, scope):
    sent = either().get("/smart/launch", params=launch, follow_redirects=False).headers["location"]
    asked = {name: value for name, (value,) in parse_qs(urlsplit(sent).query).items()}
    kinds = ("Patient", "ServiceRequest", "Appointment", "Encounter", "Condition", "Procedure", "Observation")
    assert set(asked["scope"].split()) == {
        "openid",
        "fhirUser",
        scope,
        *(f"patient/{each}.rs" for each in kinds),
    }
    assert (asked["code_challenge_method"], asked["aud"], asked.get("launch")) == (
        "S256",
        ehr.base,
        launch.get("launch"),
    )


def test_provenance_that_was_not_asked_for_changes_nothing(ehr, either):
    ehr.holds(*WHOLE)
    found = [{"resource": cancer()}, {"resource": {"resourceType": "Provenance", "id": "v1"}}]
    ehr.answers("/Condition", JSONResponse({"resourceType": "Bundle", "type": "searchset", "entry": found}))
    assert shown(ehr.launch(either())) == (round(100 * RISK, 1),) * 2


def test_confirmed_answers_are_written_back_once(ehr, either):
    ehr.holds(*WHOLE[:2], cancer())
    client = either("write_back = true")
    page = ehr.launch(client)
    assert shown(page)[0] < 100 * RISK < shown(page)[1]
    assert "/write" not in page.text
    confirmed = submit(client, page, "answers", **{"answer:asa": "III"})
    assert "Confirmed by the demo’s clinician" in words_of(confirmed)
    for _ in range(2):
        assert "has been written to the patient’s record" in words_of(submit(client, confirmed, "write"))
    (written,) = (each for each in ehr.notes["p1"] if each["resourceType"] == "RiskAssessment")
    RiskAssessment.model_validate(written)
    assert written["prediction"][0]["probabilityDecimal"] == pytest.approx(100 * RISK)
    assert (written["status"], written["basedOn"]) == ("final", {"reference": "ServiceRequest/b1"})


def test_a_later_launch_knows_what_was_written(ehr, kept):
    client = kept("write_back = true")
    submit(client, submit(client, ehr.launch(client), "answers"), "write")
    page = ehr.launch(client)
    assert ("has been written" in page.text, "/write" in page.text) == (True, False)


def test_an_operation_that_was_never_assessed_is_left_out_of_the_scores_that_it_is_for(ward):
    promote(ward.database, add_model(ward.database, load_model("euroscore2"), "file"), FEED)
    ward.post(patient(), booking(), procedure(hours=-48, based_on="b0"), colectomy("b0", hours=-48))
    ward.wait(days=1)
    for name, born in (("adult", "1950-01-01"), ("child", "2020-01-01")):
        done = procedure(name, name, based_on=name)
        ward.post(patient(name, birthDate=born), colectomy(name, of=name, priority="stat"), done)
    ward.wait(days=9)
    ward.post(patient("p2"), stay("e2", "p2", until=99), procedure("x2", "p2", based_on=None))
    found = {each.score: each.excluded for each in review_scores(ward.database, ward.rules).values()}
    assert found == {"sort": {NEVER_ASSESSED: 1, UNBOOKED: 1}, "euroscore2": {UNBOOKED: 1}}


def test_what_is_written_is_what_was_on_the_page(ehr, either):
    client = either("write_back = true")
    seen = submit(client, ehr.launch(client), "answers")
    submit(client, seen, "answers", **{"answer:asa": "IV"})
    assert submit(client, seen, "write").status_code == 409
    rejected = JSONResponse({"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]})
    for fault in (Response(status_code=500), FAULTS["a sign-in page"], rejected):
        ehr.answers("RiskAssessment", fault)
        assert submit(client, client.get(seen.url), "write").status_code == 502
    assert "/write" in client.get(seen.url).text
    assert ehr.notes["p1"] == list(WHOLE)


def test_nothing_is_written_unless_that_is_set_nor_in_silent_mode(ehr, kept, ward):
    for more, is_silent in (("", False), ("write_back = true", True)):
        set_silent(ward.database, FEED, silent=is_silent)
        page = submit(client := kept(more), ehr.launch(client), "answers")
        token = re.search(r'name="form_token" value="(.*?)"', page.text)[1]
        assert "/write" not in page.text
        assert ("score-sort" in page.text) != is_silent
        assert client.post(f"{page.url}/write", data={"form_token": token}).status_code == 403


def test_with_nothing_booked_the_clinician_names_the_operation(ehr, either):
    ehr.holds(patient(), asa(), cancer())
    choice = ehr.launch(client := either())
    assert "no booked operation" in choice.text
    assert submit(client, choice, "patient", name="Right hemicolectomy", day="2020-01-01").status_code == 422
    for _ in range(2):
        page = submit(client, choice, "patient", name="Right hemicolectomy", day="2024-03-11")
    assert (
        shown(submit(client, page, "answers", **{"answer:urgency": "elective"}))
        == (round(100 * RISK, 1),) * 2
    )
    listed = client.get("/smart/patient")
    assert listed.text.count("Named in periop") == 1
    assert "no booked operation" in submit(client, listed, "remove").text


def test_an_operation_that_was_named_at_a_launch_is_followed_to_its_outcome(ehr, kept, ward):
    ward.configure(deaths_lag_days=0)
    ehr.holds(patient(), asa(), cancer())
    page = submit(
        client := kept(), ehr.launch(client), "patient", name="Right hemicolectomy", day="2024-03-05"
    )
    ward.wait(minutes=1)
    submit(client, page, "answers", **{"answer:urgency": "elective"})
    ward.wait(days=60)
    ward.post(procedure(hours=26, based_on=None), patient(deceasedDateTime="2024-03-20"))
    (review,) = review_scores(ward.database, ward.rules).values()
    assert (review.events, review.expected) == (1, pytest.approx(RISK))


@pytest.mark.parametrize("arriving", ["early", "late", "with its real booking"])
def test_a_death_after_an_operation_that_was_not_quite_as_named_still_counts(ehr, kept, ward, arriving):
    ward.configure(deaths_lag_days=0)
    ehr.holds(patient(), asa(), cancer())
    page = submit(
        client := kept(), ehr.launch(client), "patient", name="Right hemicolectomy", day="2024-03-08"
    )
    ward.wait(minutes=1)
    submit(client, page, "answers", **{"answer:urgency": "elective"})
    ward.wait(hours=1)
    if is_booked := arriving == "with its real booking":
        ward.post(colectomy(hours=98, priority=None))
    ward.wait(days=60)
    done = procedure(hours={"early": 50, "late": 190}.get(arriving, 98), based_on="b1" if is_booked else None)
    ward.post(done, patient(deceasedDateTime="2024-03-20"))
    (review,) = review_scores(ward.database, ward.rules).values()
    assert (review.events, review.expected) == (1, pytest.approx(RISK))


def test_a_patient_whom_the_feed_sends_after_a_launch_is_the_same_one(ehr, kept, ward):
    ward.configure(deaths_lag_days=0)
    number = {"identifier": [{"system": "urn:example:mrn", "value": "77"}]}
    ehr.holds(patient(**number), *WHOLE[1:])
    ehr.launch(client := kept())
    ward.wait(hours=1)
    ward.post(patient("fed", **number), asa("ASA IV", "newer", of="fed", hours=0.5))
    risk = sort_risk(2.388, 0.712, 0.381, 0.667, 0.777)
    assert shown(ehr.launch(client)) == (round(100 * risk, 1),) * 2
    ward.wait(days=60)
    ward.post(procedure(of="fed", based_on=None), patient("fed", deceasedDateTime="2024-03-20", **number))
    (review,) = review_scores(ward.database, ward.rules).values()
    assert (review.events, review.expected) == (1, pytest.approx(risk))


def test_the_panel_does_not_rest_on_an_open_stay_that_cannot_be_read_again(ehr, kept, ward):
    promote(ward.database, add_model(ward.database, panel(), "file"), FEED)
    ehr.holds(patient(), booking(priority="routine"), stay())
    ehr.launch(client := kept())
    assert ward.inputs()["admission_urgency"] == "elective"
    ehr.answers("/Encounter", FAULTS["down"])
    ehr.launch(client)
    assert "admission_urgency" not in ward.inputs()


@pytest.mark.parametrize("kind", ["rebooked", "revoked and booked again", "dated only", "merged"])
def test_a_death_counts_after_a_rebooking_a_merge_or_an_operation_with_no_time(ehr, kept, ward, kind):
    ward.configure(deaths_lag_days=0)
    page = ehr.launch(client := kept())
    ward.wait(minutes=1)
    submit(client, page, "answers")
    ward.wait(days=60)
    later = [
        colectomy("b2", hours=50, replaces=[{"reference": "ServiceRequest/b1"}]),
        procedure(hours=50, based_on="b2"),
    ]
    done = later if kind == "rebooked" else [procedure(performedDateTime="2024-03-04")]
    if kind == "revoked and booked again":
        done = [colectomy(status="revoked"), colectomy("b2", hours=50), procedure(hours=50, based_on="b2")]
    if kind == "merged":
        link = [{"type": "replaces", "other": {"reference": "Patient/p1"}}]
        done = [
            patient("p2", link=link, deceasedDateTime="2024-03-20"),
            colectomy(of="p2"),
            procedure(of="p2"),
        ]
    ward.post(*done, patient(deceasedDateTime="2024-03-20"))
    (review,) = review_scores(ward.database, ward.rules).values()
    assert (review.events, review.expected) == (1, pytest.approx(RISK))


def test_an_unread_diagnosis_that_follows_a_clinicians_no_opens_the_question_again(ehr, kept):
    ehr.holds(*WHOLE[:3])
    submit(client := kept(), ehr.launch(client), "answers", **{"answer:cancer": "no"})
    ehr.holds(*WHOLE[:3], cancer(code=concept(SNOMED, "363406005", text="Malignant tumour of colon")))
    page = ehr.launch(client)
    assert ("Malignant tumour of colon" in page.text, shown(page)[1]) == (True, round(100 * RISK, 1))
    low, high = shown(submit(client, page, "answers", **{"answer:cancer": "no"}))
    assert low == high < 100 * RISK


@pytest.mark.parametrize(
    "left_behind", [[], [asa("ASA V", "newer", of="old", hours=-1)]], ids=["moved", "left behind"]
)
def test_records_that_a_merge_left_behind_are_a_gap(ehr, either, left_behind):
    async def of_the_old_record(request, _):
        if request.query_params.get("patient") == "old":
            return bundle(*left_behind * request.url.path.endswith("Observation"))
        return None

    ehr.holds(patient(link=[{"type": "replaces", "other": {"reference": "Patient/old"}}]), *WHOLE[1:])
    ehr.fault = of_the_old_record
    low, high = shown(ehr.launch(either()))
    assert (low < high) == bool(left_behind)


def test_appointments_that_are_no_longer_given_leave_the_day_in_doubt(ehr, kept):
    ehr.answers("/Appointment", Response(status_code=404))
    client = kept()
    assert "not-read" not in ehr.launch(client).text
    ehr.fault, unoffered = None, ehr.fault
    ehr.holds(*WHOLE, appointment(hours=900))
    ehr.launch(client)
    ehr.fault = unoffered
    assert "Appointments:" in ehr.launch(client).text


def test_a_booking_that_was_moved_to_the_right_patient_is_theirs(ehr, kept, ward):
    ehr.launch(client := kept())
    ehr.holds(patient("p2"), colectomy(of="p2"), of="p2")
    assert "score-sort" in ehr.launch(client, "p2").text
    ward.rescorer.catch_up()
    assert (len(ward.planned("p1")), len(ward.planned("p2"))) == (0, 1)


def test_a_session_sees_only_its_own_patient(ehr, either):
    ehr.holds(patient("p2"), colectomy("b2", of="p2"), of="p2")
    first = ehr.launch(client := either())
    second = ehr.launch(client, "p2")
    assert client.get(first.url).status_code == 403
    assert submit(client, first, "answers").status_code == 403
    for path in (
        "/worklist",
        "/performance",
        second.url.path.removeprefix("/smart"),
        "/fhir/RiskAssessment?patient=p2",
    ):
        assert client.get(path).status_code in (401, 404)
    submit(client, second, "sign-out")
    assert client.get(second.url).status_code == 401


def test_a_users_rights_may_say_more(ehr, kept, ward):
    client = kept('claim = "groups"\nread = ["audit"]')
    ehr.vouches(groups=["audit"])
    page = ehr.launch(client)
    assert client.get("/worklist").status_code == 200
    ward.wait(minutes=61)
    assert {client.get(each).status_code for each in ("/worklist", page.url)} == {401}
    ehr.vouches(groups=["former audit"])
    ehr.launch(client)
    assert client.get("/worklist").status_code == 401


@pytest.mark.parametrize(
    "claims",
    [
        {"fhirUser": "Patient/p1"},
        {"aud": "another app"},
        {"iss": "https://other.test"},
        {"nonce": "old"},
        {"exp": 1},
    ],
    ids=str,
)
def test_a_patient_or_a_token_that_is_not_for_this_launch_is_refused(ehr, kept, ward, claims):
    ehr.vouches(**claims)
    assert ehr.launch(kept()).status_code == 403
    assert ward.rows(schema.patients) == []


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(ehr, either):
    callback = ehr.callback(client := either())
    assert either().get(callback).status_code == 400
    assert client.get(callback.replace("state=", "state=x")).status_code == 400
    assert client.get(callback).status_code == 200
    assert client.get(callback).status_code == 400


def test_only_configured_servers_are_called(ehr, either, tmp_path):
    with hospital_in(tmp_path) as other:
        client = either()
        assert client.get("/smart/launch", params={"iss": other.base, "launch": "x"}).status_code == 400
        link = [{"relation": "next", "url": f"{other.base}/Observation?patient=p1"}]
        for answer in (
            RedirectResponse(f"{other.base}/Observation?patient=p1"),
            JSONResponse(
                {
                    "resourceType": "Bundle",
                    "type": "searchset",
                    "link": link,
                    "entry": [{"resource": asa("I")}],
                }
            ),
        ):
            ehr.answers("/Observation", answer)
            page = ehr.launch(client)
            assert shown(page)[0] < 100 * RISK < shown(page)[1]
        ehr.answers("/token", RedirectResponse(f"{other.authoriser.address}/token"))
        assert ehr.launch(client).status_code == 502
        assert other.requests == []


def bundle(*resources, **more):
    entries = [{"resource": each} for each in resources]
    return JSONResponse({"resourceType": "Bundle", "type": "searchset", "entry": entries} | more)


OLDER = asa("ASA I", "older", hours=-90)
WITHHELD = {"resourceType": "OperationOutcome", "issue": [{"severity": "warning", "code": "suppressed"}]}
FAULTS = {
    "down": Response(status_code=503),
    "forbidden": Response(status_code=403),
    "lapsed": Response(status_code=401),
    "a sign-in page": Response("<html>Sign in</html>"),
    "empty": Response(""),
    "cut short": Response(json.dumps({"resourceType": "Bundle", "entry": [{"resource": OLDER}]})[:-9]),
    "a list": JSONResponse([OLDER]),
    "no Bundle": JSONResponse(OLDER),
    "bad entries": bundle(entry=["x"]),
    "bad links": bundle(OLDER, link="next"),
    "fewer than its total": bundle(OLDER, total=2),
    "a loop": bundle(OLDER, link=[{"relation": "next", "url": "Observation?again"}]),
    "withheld": bundle(OLDER, WITHHELD),
    "a bad resource": bundle(OLDER, asa() | {"subject": 5}),
    "another patient's": bundle(OLDER, asa(of="p2")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_search_that_goes_wrong_is_told_and_only_widens_the_risk(ehr, either, fault):
    ehr.answers("/Observation", FAULTS[fault])
    page = ehr.launch(either())
    assert "Test results and observations:" in page.text
    assert shown(page)[0] < 100 * RISK < shown(page)[1]


@pytest.mark.parametrize("path", ["/Patient/", "/token"])
def test_without_the_patient_or_a_token_there_is_a_clear_page_and_no_earlier_patient(
    ehr, either, path, caplog
):
    earlier = ehr.launch(client := either())
    for fault in ("down", "forbidden", "a sign-in page", "a list", "no Bundle"):
        ehr.answers(path, FAULTS[fault])
        page = ehr.launch(client)
        assert (page.status_code, ehr.authoriser.address in page.text) == (502, True)
    assert client.get(earlier.url).status_code == 401
    assert "p1" not in caplog.text


def test_a_server_that_hangs_or_drips_is_given_up_on(ehr, unkept):
    async def drip():
        for _ in range(100):
            yield b" "
            await asyncio.sleep(0.1)

    async def hang(request, _):
        if "/Patient/" in request.url.path:
            await asyncio.sleep(2)

    ehr.fault = hang
    assert ehr.launch(unkept("seconds = 0.5")).status_code == 504
    ehr.answers("/Patient/", StreamingResponse(drip()))
    assert ehr.launch(unkept("seconds = 0.5")).status_code == 504


def test_a_server_that_wants_a_category_or_a_code_is_asked_by_each(ehr, either):
    async def as_epic(request, _):
        if request.url.path.endswith("/Observation"):
            if "97816-3" in request.query_params.get("code", ""):
                return bundle(asa())
            return (
                bundle() if request.query_params.keys() & {"category", "code"} else Response(status_code=400)
            )
        return None

    ehr.fault = as_epic
    assert shown(ehr.launch(either())) == (round(100 * RISK, 1),) * 2


def test_a_blood_result_with_no_category_is_sought_by_its_code(ehr, kept, ward, tmp_path):
    promote(ward.database, add_model(ward.database, load_model("p-possum"), "file"), FEED)
    (tables := tmp_path / "tables").mkdir()
    (tables / "local_tests.csv").write_text('system,code,meaning\nurn:lab,"HB,POC",haemoglobin\n')
    ward.configure(tables=tables)
    older = haemoglobin(14, "older", hours=-90)
    by_code = {
        "718-7": haemoglobin(9, "o2", hours=-9),
        r"HB\,POC": haemoglobin(7, code=concept("urn:lab", "HB,POC")),
    }

    async def strict(request, _):
        asked = request.query_params
        if not request.url.path.endswith("/Observation"):
            return None
        if len(request.url.query) > 2000 or not asked.keys() & {"category", "code"}:
            return Response(status_code=400)
        found = [each for code, each in by_code.items() if code in asked.get("code", "")]
        return (
            Response(status_code=400) if None in found else bundle(*found, *[older] * ("category" in asked))
        )

    def answer():
        ehr.launch(client)
        return ward.planned()[0].details["answers"]["haemoglobin"].get("text")

    ehr.fault, client = strict, kept()
    assert answer() == "7 g/dL"
    by_code.popitem()
    assert answer() == "9 g/dL"
    by_code["718-7"] = None
    assert answer() is None


def test_a_gap_lasts_until_a_launch_reads_the_records_whole(ehr, kept, ward):
    ehr.launch(client := kept())
    ehr.answers("/Observation", FAULTS["down"])
    ehr.launch(client)
    ward.wait(hours=1)
    ward.rescorer.rescore(["p1"])
    (risk,) = ward.planned()[0].assessed[0].risks.values()
    assert risk["low"] < RISK < risk["high"]
    ehr.fault = None
    assert shown(ehr.launch(client)) == (round(100 * RISK, 1),) * 2


def test_what_the_record_system_has_deleted_or_cancelled_no_longer_counts(ehr, kept):
    ehr.launch(client := kept())
    ehr.holds(*WHOLE[:3])
    assert shown(ehr.launch(client))[0] < round(100 * RISK, 1)
    ehr.holds(patient(), colectomy(status="revoked"))
    assert "no booked operation" in ehr.launch(client).text


@pytest.mark.parametrize("status", [403, 500])
def test_a_routine_booking_is_not_elective_while_the_stays_are_unread(ehr, either, status):
    ehr.answers("/Encounter", Response(status_code=status))
    page = ehr.launch(either())
    assert "the admission could not be read" in page.text
    assert shown(page)[1] > 100 * sort_risk(1.411, 0.712, 0.381, 0.667, 0.777, 1.657)


def test_a_booking_or_its_day_that_cannot_be_read_again_is_not_relied_on(ehr, kept):
    ehr.holds(patient(birthDate="1944-04-01"), *WHOLE[1:])
    ehr.launch(client := kept())
    ehr.answers("/Appointment", FAULTS["down"])
    assert shown(ehr.launch(client)) == (
        round(100 * RISK, 1),
        round(100 * sort_risk(1.411, 0.712, 0.381, 0.667, 1.591), 1),
    )
    ehr.answers("/ServiceRequest", FAULTS["down"])
    page = ehr.launch(client)
    assert "the booking could not be read again" in page.text
    assert shown(page)[1] > 100 * sort_risk(1.411, 0.712, 0.381, 0.667, 1.591, 1.657)


def test_a_forbidden_category_may_hide_a_later_grade(ehr, either):
    async def without_surveys(request, _):
        if request.url.path.endswith("/Observation"):
            asked = request.query_params
            if asked.get("category") == "survey" or not asked.keys() & {"category", "code"}:
                return Response(status_code=403)
            return bundle(*[OLDER] * ("code" in asked))
        return None

    ehr.fault = without_surveys
    page = ehr.launch(either())
    assert ("Vital signs and assessments:" in page.text, "Test results and" in page.text) == (True, False)
    assert shown(page)[0] < 100 * RISK < shown(page)[1]


def test_what_was_pulled_and_has_since_been_deleted_goes_and_the_feeds_own_stays(ehr, kept, ward, tmp_path):
    ehr.holds(*WHOLE, asa("ASA I", "mistaken", hours=-1), colectomy("deleted", hours=50))
    periop.pull(ehr.base, tmp_path / "pulled", client_id="periop", key=ehr.key)
    load(ward.database, files_in([tmp_path / "pulled"]), FEED)
    ward.post(haemoglobin(9, "posted"))
    ehr.holds(*WHOLE)
    client = kept()
    assert shown(ehr.launch(client)) == (round(100 * RISK, 1),) * 2
    ward.wait(days=3)
    ehr.holds(patient(), cancer())
    ehr.launch(client)
    assert [each.id for each in ward.rows(schema.resources)] == ["c1", "posted", "p1", "b1"]


def test_a_launch_finds_the_feeds_patient_by_number_and_never_takes_another_for_them(ehr, kept, ward):
    number = {"identifier": [{"system": "urn:example:mrn", "value": "77"}]}
    ward.post(patient("fed", **number), colectomy("fed-b", of="fed"), stay("fed-e", of="fed"))
    ehr.holds(patient(**number), colectomy(), asa(), cancer(), stay())
    client = kept()
    assert shown(ehr.launch(client)) == (round(100 * RISK, 1),) * 2
    assert [each.id for each in ward.rows(schema.patients)] == ["fed"]
    assert [each.id for each in ward.rows(schema.resources)] == ["c1", "fed-e", "asa", "fed", "fed-b"]
    ehr.holds(patient("fed", birthDate="1999-09-09"), of="fed")
    assert ehr.launch(client, "fed").status_code == 422
    assert shown(ehr.launch(client)) == (round(100 * RISK, 1),) * 2


def test_a_launch_tells_the_panel_nothing_of_other_patients_or_of_later_days(ehr, kept, ward):
    promote(ward.database, add_model(ward.database, panel(), "file"), FEED)
    ward.post(patient("fed"), booking("fed-b", of="fed"), stay("fed-e", of="fed"))
    before = ward.planned("fed")[0].prediction
    ehr.holds(patient(), booking(hours=30), stay(), drug())
    ehr.launch(kept())
    ward.rescorer.catch_up()
    drugs = "Drugs on the day of admission"
    assert ward.planned("fed")[0].prediction == before
    assert drugs in before.gaps["unknown"]
    assert drugs not in ward.planned()[0].prediction.gaps.get("unknown", ())
    ward.wait(hours=24)
    ward.rescorer.rescore(["p1"])
    assert drugs in ward.planned()[0].prediction.gaps["unknown"]


def test_losing_any_part_of_the_records_leaves_the_panels_risks_inside_the_range(ehr, kept, ward):
    promote(ward.database, add_model(ward.database, panel(), "file"), FEED)
    ehr.holds(patient(), booking(), stay(), drug(), haemoglobin(7), cancer(recordedDate="2023-05-05"))
    ehr.launch(client := kept())
    whole, chance = ward.planned()[0].prediction.risks, random.Random(0)
    for kind in ("Encounter", "Condition", "Procedure", "Observation", "MedicationAdministration"):
        erase(ward.database, "p1", FEED)
        ehr.answers(f"/{kind}", FAULTS[chance.choice(["down", "forbidden", "empty", "bad entries"])])
        ehr.launch(client)
        for name, risk in ward.planned()[0].prediction.risks.items():
            assert (
                risk["low"]
                <= whole[name]["low"] + 1e-12
                <= whole[name]["high"] + 1e-12
                <= risk["high"] + 2e-12
            ), kind


def test_with_no_database_a_panel_is_shown_and_nothing_outlasts_the_session(ehr, unkept):
    ehr.holds(patient(), booking(), stay(), haemoglobin(7))
    page = ehr.launch(client := unkept(models=["sort", panel()]))
    assert ('id="panel"' in page.text, 'id="feedback"' in page.text) == (True, False)
    assert "Confirmed by" in submit(client, page, "answers", **{"answer:asa": "II"}).text
    assert "Confirmed by" not in ehr.launch(client).text


def test_the_database_and_the_log_hold_no_token(ehr, kept, ward, caplog):
    caplog.set_level(logging.INFO, "periop")
    ehr.launch(client := kept("write_back = true"))
    token = next(
        each.headers["authorization"] for each in ehr.requests if "/Patient/" in each.url.path
    ).split()[1]
    held = caplog.text + str([ward.rows(each) for each in schema.metadata.sorted_tables])
    assert token not in held
    assert client.cookies["periop_launch"] not in held
    assert Caller(*ward.rows(schema.accesses)[-1][2:4]).viewer == "Practitioner/demo-clinician"


def test_only_the_launchs_pages_may_be_framed_and_only_by_those_configured(ehr, kept):
    client = kept('embedded_in = ["https://ehr.example.org"]')
    for page, ancestors in (
        (ehr.launch(client), "https://ehr.example.org"),
        (client.get("/smart/callback"), "https://ehr.example.org"),
        (client.get("/worklist"), "'none'"),
        (ehr.launch(kept()), "'none'"),
    ):
        assert page.headers["content-security-policy"].endswith(f"frame-ancestors {ancestors}")


def test_a_program_that_logs_everything_gets_no_address_with_a_patient(ehr, unkept, caplog):
    caplog.set_level(logging.INFO)
    ehr.launch(unkept())
    assert "patient=p1" not in caplog.text


def test_a_hook_fetches_what_its_prefetch_lacks_and_links_to_the_launch(ehr, kept, token, hook, tmp_path):
    client = kept()
    client.headers["authorization"] = f"Bearer {token}"
    ehr.launch(kept(), "p1")
    access = {"access_token": ehr.requests[-1].headers["authorization"].split()[1]}
    ehr.holds(patient(), colectomy(), asa("IV"), cancer())

    def card(**call):
        return client.post("/cds-services/periop-risk", json=hook(**call)).json()["cards"][0]

    fetched = card(fhirServer=f"{ehr.base}/", fhirAuthorization=access, prefetch={"patient": patient()})
    assert f" {100 * sort_risk(2.388, 0.712, 0.381, 0.667, 0.777):.1f}%" in fetched["summary"]
    assert fetched["links"] == [
        {"label": "Check the answers", "type": "smart", "url": "http://localhost/smart/launch"}
    ]
    ehr.requests.clear()
    with hospital_in(tmp_path) as other:
        for call in ({"fhirServer": ehr.base}, {"fhirServer": other.base, "fhirAuthorization": access}):
            assert f"{100 * RISK:.1f}%" in card(**call)["summary"]
        assert ehr.requests == other.requests == []


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('fhir_base = "http://ehr.example.org/fhir"', "config.malformed"),
        ('fhir_base = "https://ehr.test"\nkey = "key.pem"', "config.malformed"),
        (
            'fhir_base = "https://ehr.test"\nembedded_in = ["https://a.test; script-src *"]',
            "config.malformed",
        ),
        ('fhir_base = "https://ehr.test"\nclient_id = "a"\nkey = "absent.pem"', "key.unreadable"),
        ('fhir_base = "https://ehr.test"\nclient_id = "a"\nkey = "smart.toml"', "key.not_private"),
    ],
)
def test_a_record_system_that_could_not_work_is_refused_at_the_start(tmp_path, text, code):
    (tmp_path / "smart.toml").write_text(f"[[record_system]]\n{text}")
    with refused(code):
        read_config(tmp_path / "smart.toml")
