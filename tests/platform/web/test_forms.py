"""What the pages do with what is typed into them."""

import re

import pytest
from checks import refused

from periop.platform.db import schema
from periop.platform.db.access import access_log
from periop.platform.db.erasure import erase
from periop.platform.fhir.references import NHS_NUMBER
from tests.platform.live import FEED, ICD9, booking, concept, haemoglobin, patient

ICU = "icu_over_48h"


@pytest.fixture
def send(owner, ward):
    ward.post(patient(), booking())

    def form(action, **fields):
        ward.wait(seconds=1)
        (operation,) = ward.planned()
        page = f"/operations/{operation.id}"
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', owner.get(page).text))
        return owner.post(f"{page}/{action}", data=hidden | fields)

    return form


def test_feedback_counts_once_and_can_be_changed_or_withdrawn(send, ward):
    send("reveal")
    steps = [({"verdict": "agree"}, ["agree"])] * 2 + [
        ({"verdict": "too low"}, ["too low"]),
        ({"withdraw": "yes"}, []),
    ]
    for fields, kept in steps:
        send("feedback", **fields)
        assert [row.verdict for row in ward.rows(schema.feedback)] == kept


def test_an_estimate_is_kept_or_its_author_is_told(send, ward):
    assert "Your estimate: 5%" in send("reveal", **{ICU: "5"}).text
    same, second = (send("estimate", **{ICU: each}) for each in "59")
    assert (same.status_code, second.status_code, "was not kept" in second.text) == (200, 422, True)
    assert [row.risks for row in ward.rows(schema.estimates)] == [{ICU: 0.05}]


def test_what_was_said_follows_a_booking_and_is_marked(send, ward, owner):
    send("estimate", **{ICU: "5"})
    send("feedback", comment="Frail")
    ward.post(booking("b2", replaces=[{"reference": "ServiceRequest/b1"}]))
    text = owner.get(f"/operations/{ward.planned()[0].id}").text
    assert all(each in text for each in ("Your estimate: 5%", "Frail", "booking that this one replaced"))
    ward.post(booking("b2", replaces=[{"reference": "ServiceRequest/b1"}], code=concept(ICD9, "47.09")))
    assert "was for another operation" in owner.get(f"/operations/{ward.planned()[0].id}").text


def test_signing_in_and_out(app_for, client_for, token, ward):
    ward.post(patient(), booking())
    client, page = client_for(app_for()), f"operations/{ward.planned()[0].id}"
    assert 'name="token"' in client.get("/sign-in").text
    lapsed = client.post(f"/{page}/feedback", data={"comment": "Frail"}).text
    assert ("was not saved" in lapsed, f'value="{page}"' in lapsed) == (True, True)
    assert client.post("/sign-in", data={"token": token}).status_code == 200
    client.post("/sign-out", data={"form_token": "from an older tab"})
    assert client.get("/worklist").status_code == 401


def test_the_worklist_has_every_booking_and_can_be_searched(owner, ward):
    nhs = [{"system": NHS_NUMBER, "value": "9434765919"}]
    surgeon = [{"reference": "Practitioner/7f3", "display": "Ms Able"}]
    ward.post(
        patient(name=[{"family": "Ørsted"}], identifier=nhs),
        booking(performer=surgeon),
        patient("p2"),
        booking("b2", "p2", 30),
    )
    ward.post(booking("b3", "p2", status="on-hold"), booking("b4", "p2", status="revoked"))

    def listed(view="upcoming", **sought):
        return owner.post(f"/worklist?view={view}", data=sought).text.count('class="card booking"')

    assert [listed(), listed("held"), listed("cancelled"), listed(day="2024-03-05")] == [2, 1, 1, 1]
    assert [listed(words=each) for each in ("ørsted", "943 476 5919", "able bypass", "nobody")] == [
        1,
        1,
        1,
        0,
    ]
    assert [listed(words=each) for each in ("943-476-5919", "Ms. Ablé", "orsted")] == [1, 1, 1]
    assert all(each in owner.get("/worklist").text for each in ("No. 9434765919", "Surgeon Ms Able"))


def test_the_log_and_erasure_find_a_patient_by_the_number_on_the_page(ward):
    numbered = [{"system": "urn:mrn", "value": "77"}, {"system": "urn:other", "value": "RX9"}]
    ward.post(
        patient(identifier=numbered),
        haemoglobin(9, subject={"identifier": {"system": "urn:mrn", "value": "78"}}),
    )
    for number in ("77", "rx9"):
        assert [line.patient_id for line in access_log(ward.database, patient_id=number)] == ["p1"]
    ward.post(patient("77"))
    with refused("patient.several"):
        erase(ward.database, "77", FEED)
    assert [erase(ward.database, each, FEED).resources for each in ("Patient/77", "77", "78")] == [1, 1, 1]
    assert ward.rows(schema.resources) == []
