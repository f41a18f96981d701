"""CDS Hooks."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from periop.platform.db import schema
from periop.platform.db.access import access_log
from periop.platform.fhir.loading import collection
from tests.platform.live import (
    ICD9,
    at,
    booking,
    concept,
    diagnosis,
    drug,
    haemoglobin,
    patient,
    procedure,
    stay,
)

SERVICE = "/cds-services/periop-risk"
FAILED = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}


def epic(number, code):
    details = concept("urn:oid:1.2.840.114350.1.13.0.1.7.2.657369", number)
    return {
        "resourceType": "OperationOutcome",
        "issue": [{"severity": "warning", "code": code, "details": details}],
    }


WITHHELD = epic("59204", "suppressed")


def ends(card):
    """The lowest and highest of each risk."""
    return [[float(each) for each in re.findall(r"([\d.]+)%", line)] for line in risks_in(card)]


def found(*resources, **more):
    return collection(resources) | {"type": "searchset"} | more


def prefetch(**changes):
    whole = {"patient": patient(), "serviceRequests": found(booking()), "encounters": found(stay())}
    whole |= {
        "conditions": found(diagnosis("428.0")),
        "observations": found(haemoglobin(8)),
        "procedures": None,
    }
    whole |= {"medicationRequests": found(), "medicationAdministrations": found(drug())}
    return {key: value for key, value in (whole | changes).items() if value != "absent"}


def risks_in(card):
    return [line for line in card["detail"].splitlines() if line.startswith("| ") and "%" in line]


def has_no_empty_field(value):
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value not in (None, "", [], {}) and all(map(has_no_empty_field, parts))


def test_discovery_asks_for_all_that_the_service_needs(owner):
    (service,) = owner.get("/cds-services").json()["services"]
    assert (service["hook"], f"/cds-services/{service['id']}") == ("patient-view", SERVICE)
    assert service["prefetch"].keys() == {*prefetch(), "appointments"}
    assert has_no_empty_field(service)


def test_a_stored_prediction_is_given_with_its_time_and_prefetch_gives_the_same(owner, ward, hook):
    (unstored,) = owner.post(SERVICE, json=hook(prefetch=prefetch())).json()["cards"]
    assert [ward.rows(table) for table in (schema.patients, schema.resources, schema.predictions)] == [
        [],
        [],
        [],
    ]
    ward.post(patient(), booking(), stay(), diagnosis("428.0"), haemoglobin(8), drug())
    ward.wait(hours=2)
    (stored,) = owner.post(SERVICE, json=hook(prefetch=prefetch(observations=None))).json()["cards"]
    assert len(risks_in(stored)) == 3
    assert risks_in(stored) == risks_in(unstored)
    assert "Predicted on Mon 4 Mar 2024, 08:00" in stored["detail"]
    assert stored["links"][0]["url"] == f"http://localhost/operations/{ward.planned()[0].id}"
    assert has_no_empty_field([stored, unstored])
    cards = [(line.viewer, line.patient_id) for line in access_log(ward.database) if line.showed_risk]
    assert cards == [("Practitioner/7", "p1")] * 2


def test_null_prefetch_means_none_recorded(owner, hook):
    cards = [
        owner.post(SERVICE, json=hook(prefetch=prefetch(conditions=each))).json()["cards"][0]
        for each in (None, found(), found(diagnosis("428.0")))
    ]
    assert risks_in(cards[0]) == risks_in(cards[1]) != risks_in(cards[2])


@pytest.mark.parametrize(
    "changes",
    [
        {"conditions": "absent"},
        {"conditions": FAILED},
        {"conditions": found(FAILED)},
        {"conditions": "text"},
        {"conditions": found(haemoglobin(8))},
        {"conditions": found(diagnosis("412"), total=2)},
        {"observations": found(haemoglobin(8), link=[{"relation": "next", "url": "page-2"}])},
        {"observations": found(haemoglobin(8, of="another"))},
        {"serviceRequests": "absent"},
        {"patient": None},
        {"conditions": found(WITHHELD)},
    ],
)
def test_incomplete_prefetch_is_412_and_never_a_healthy_patients_risk(owner, hook, changes):
    assert owner.post(SERVICE, json=hook(prefetch=prefetch(**changes))).status_code == 412


def card_for(owner, call):
    (card,) = owner.post(SERVICE, json=call).json()["cards"]
    return card


def test_epics_warnings_are_no_gap(owner, hook):
    noted = prefetch(
        procedures=found(epic("4101", "processing"), total=0),
        observations=found(haemoglobin(8), epic("4119", "processing"), total=1),
    )
    assert risks_in(card_for(owner, hook(prefetch=noted))) == risks_in(
        card_for(owner, hook(prefetch=prefetch()))
    )


@pytest.mark.parametrize("stored_as", ["p1", "from-the-engine"])
def test_the_prefetch_is_joined_with_the_store_and_not_kept(owner, ward, hook, stored_as):
    who = {"identifier": [{"system": "urn:mrn", "value": "7"}]}
    whole = card_for(owner, hook(prefetch=prefetch()))
    ward.post(patient(stored_as, **who), booking(stored_as, stored_as), haemoglobin(8, of=stored_as))
    before = [ward.rows(table) for table in (schema.resources, schema.predictions)]
    joined = card_for(owner, hook(prefetch=prefetch(patient=patient(**who), observations=None)))
    assert risks_in(joined) == risks_in(whole) != risks_in(card_for(owner, hook(stored_as)))
    assert [ward.rows(table) for table in (schema.resources, schema.predictions)] == before
    assert access_log(ward.database)[-2].patient_id == stored_as


def test_a_booking_that_only_the_prefetch_has_gets_a_card(owner, ward, hook):
    ward.post(patient())
    assert len(risks_in(card_for(owner, hook(prefetch=prefetch())))) == 3


@pytest.mark.parametrize(
    "changes",
    [
        {"conditions": found(diagnosis("401.9", "c2"), WITHHELD)},
        {"conditions": found(WITHHELD)},
        {"conditions": "absent"},
        {"conditions": FAILED},
        {
            "observations": found(
                haemoglobin(14, "o2", hours=-9), link=[{"relation": "next", "url": "page-2"}]
            )
        },
        {"observations": found(haemoglobin(8, code="718-7"))},
        {
            "medicationAdministrations": found(
                drug()
                | {"medicationCodeableConcept": None, "medicationReference": {"reference": "Medication/1"}}
            )
        },
    ],
)
def test_an_incomplete_prefetch_widens_a_stored_patients_risks(owner, ward, hook, changes):
    ward.post(patient(), booking())
    whole, part = (card_for(owner, hook(prefetch=each)) for each in (prefetch(), prefetch(**changes)))
    assert all(wide[0] <= risk <= wide[-1] for (risk,), wide in zip(ends(whole), ends(part), strict=True))
    assert ("Could not be used" in part["detail"], ends(whole) != ends(part)) == (True, True)


def test_it_never_calls_the_server_that_a_request_names(owner, hook):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        server = {
            "fhirServer": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "fhirAuthorization": {"access_token": "x"},
        }
        assert owner.post(SERVICE, json=hook(**server)).status_code == 412
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_no_planned_operation_no_cards(owner, ward, hook):
    ward.post(
        patient(), patient("p2"), booking("b2", "p2", status="revoked"), patient("p3"), booking("b3", "p3")
    )
    ward.post(procedure(of="p3", based_on="b3"))
    for call in (hook(), hook("p2"), hook("p3"), hook("stranger", prefetch={"serviceRequests": None})):
        assert owner.post(SERVICE, json=call).json() == {"cards": []}


def test_records_posted_without_waiting_are_in_the_next_answer(owner, hook):
    owner.post("/fhir", json=collection([patient(), booking()]), headers={"prefer": "respond-async"})
    assert len(owner.post(SERVICE, json=hook()).json()["cards"]) == 1
    assert "Coronary bypass" in owner.get("/worklist").text
    owner.post("/fhir", json=collection([booking(status="revoked")]), headers={"prefer": "respond-async"})
    assert "Coronary bypass" not in owner.get("/worklist").text


def test_an_unmapped_code_is_said_and_the_records_words_stay_text(owner, ward, hook):
    words = "[Open](javascript:x) <b>" + "long " * 50
    ward.post(
        patient(),
        booking(code=concept("urn:theatres", "T1")),
        booking("b2", hours=9, code=concept(ICD9, "36.12", text=words)),
    )
    unmapped, wordy = owner.post(SERVICE, json=hook()).json()["cards"]
    assert ("not mapped" in unmapped["detail"], risks_in(unmapped)) == (True, [])
    assert len(wordy["summary"]) < 140
    assert r"\[Open\]\(javascript\:x\) \<b\>" in wordy["detail"]


def test_cards_pages_and_risk_assessments_all_say_what_could_not_be_used(owner, ward, hook):
    ward.post(patient(), booking(), diagnosis("412") | {"code": concept("urn:local", "X17")})
    pages = (f"/operations/{ward.planned()[0].id}", "/fhir/RiskAssessment?patient=p1")
    for said in (card_for(owner, hook())["detail"], *(owner.get(each).text for each in pages)):
        assert ("X17" in said, "Earlier diagnoses" in said) == (True, True)


def test_feedback_is_kept_once(owner, ward, hook):
    ward.post(patient(), booking())
    (card,) = owner.post(SERVICE, json=hook()).json()["cards"]
    reason = {"reason": card["overrideReasons"][0], "userComment": "Fitter than she looks"}
    item = {
        "card": card["uuid"],
        "outcome": "overridden",
        "outcomeTimestamp": at(0),
        "overrideReason": reason,
    }
    for _ in range(2):
        answer = owner.post(f"{SERVICE}/feedback", json={"feedback": [item, item | {"card": "other"}]})
        assert answer.json() == {"kept": 1, "unknown": 1}
    (row,) = ward.rows(schema.feedback)
    assert (row.clinician, row.comment) == (
        "Practitioner/7",
        "The risks seem too high: Fitter than she looks",
    )
    assert (
        owner.post(f"{SERVICE}/feedback", json={"feedback": [item | {"outcome": "liked"}]}).status_code == 422
    )
    assert owner.post(SERVICE, json=hook() | {"hook": "order-sign"}).status_code == 422


def test_a_real_patients_risks_say_that_the_panel_was_fitted_to_made_up_ones(owner, ward, hook):
    ward.post(patient(), booking())
    (card,) = owner.post(SERVICE, json=hook()).json()["cards"]
    for said in (card["detail"], owner.get("/fhir/RiskAssessment?patient=p1").text):
        assert "fitted to made-up patients" in said
        assert "Synthetic data" not in said


def test_calls_that_arrive_together_get_what_each_would_alone(owner, hook):
    """Some share a patient's id, and some only the ids of their other resources."""

    def call(n):
        name, own = f"p{n % 5}", {"of": f"p{n % 5}"}
        sent = prefetch(
            patient=patient(name, birthDate=f"{1935 + 4 * n}-01-01"),
            serviceRequests=found(booking(f"b{n % 7}", **own)),
            encounters=found(stay(f"e{n % 7}", **own)),
            conditions=found(*[diagnosis("428.0", f"c{n}", **own)] * (n % 2)),
            observations=found(haemoglobin(7 + n / 2, f"o{n}", **own)),
            medicationAdministrations=found(drug(f"m{n}", **own)),
        )
        return risks_in(owner.post(SERVICE, json=hook(name, prefetch=sent)).json()["cards"][0])

    alone = list(map(call, range(12)))
    assert len(set(map(str, alone))) == 12
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(call, range(12))) == alone
