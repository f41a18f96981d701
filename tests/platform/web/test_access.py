"""Authentication, rights, forms and the access log."""

import json
import re
import time

import jwt
import pytest
from checks import refused
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fastapi.routing import iter_route_contexts

from periop.platform.db import schema
from periop.platform.db.access import access_log
from periop.platform.db.tokens import new_owner_token
from periop.platform.fhir.loading import collection
from periop.platform.web.config import read_config
from tests.platform.live import at, booking, drug, patient, stay

SERVICE = "/cds-services/periop-risk"
SEARCH = "/fhir/RiskAssessment?patient=p1"
# The calculator and what describes the service. None of them reads a patient from the store.
OPEN = re.compile(
    r"/|/api|/openapi.json|/spreadsheet.*|/calculator/.*|/api/(risks?|models.*|health)|/cds-services|/fhir/metadata|/sign-out"
    r"|/sign-in/(start|callback)|/smart/(launch|callback|jwks.json|sign-out)"
)


def form_token(page):
    return re.search(r'name="form_token" value="(\w+)"', page.text)[1]


def everything(ward):
    return [ward.rows(table) for table in schema.metadata.sorted_tables]


@pytest.mark.parametrize("mode", ["single user", "issuers"])
def test_no_route_gives_or_changes_stored_data_without_authentication(
    mode, ward, app_for, client_for, config, token, signer, hook
):
    ward.post(patient("secret-1", name=[{"family": "Secret"}]), booking(of="secret-1"))
    (operation,) = ward.planned("secret-1")
    app = app_for(config if mode == "issuers" else None)
    client, before = client_for(app), everything(ward)
    known = {"operation_id": operation.id, "prediction_id": operation.prediction.id, "kind": "validation"}
    # Each mode's credentials are worthless in the other.
    others = (
        {"authorization": f"Bearer {token}"} if mode == "issuers" else signer.system() | signer.person("a")
    )
    guarded = set()
    for route in iter_route_contexts(app.routes):
        path = re.sub(r"{(\w+)}", lambda found: known.get(found[1], "sepsis"), route.path)
        for method in route.methods or ["GET"]:
            for headers in ({}, {"authorization": "Bearer wrong", "cookie": "periop_session=wrong"}, others):
                body = collection([patient("new")]) | hook("secret-1") if method == "POST" else None
                answer = client.request(
                    method, path, params={"patient": "secret-1"}, json=body, headers=headers
                )
                assert not re.search(
                    f"secret-1|Secret|{operation.prediction.id}|Coronary bypass", answer.text
                )
                if route.methods and not OPEN.fullmatch(route.path):
                    assert answer.status_code == 401, route.path
                    guarded.add(route.path)
    assert len(guarded) == 27
    assert everything(ward) == before


@pytest.mark.parametrize(
    "claims",
    [
        {"iss": "another"},
        {"aud": "https://another.example.org"},
        {"aud": f"https://risk.example.org{SERVICE}"},
        {"aud": None},
        {"exp": time.time() - 600},
        {"exp": None},
        {"nbf": time.time() + 6000},
        {"key": ec.generate_private_key(ec.SECP384R1())},
        {"algorithm": "none"},
        {"algorithm": "HS256", "key": "a shared secret that is long enough"},
    ],
)
def test_a_jwt_must_be_right_in_every_part(hospital, signer, claims):
    assert hospital.get(SEARCH, headers=signer.system()).status_code == 200
    assert hospital.get(SEARCH, headers=signer.system(**claims)).status_code == 401


def test_a_cds_clients_jwt_is_for_one_address_once(hospital, signer, hook):
    call, audience = hook(prefetch={"serviceRequests": None}), [f"https://risk.example.org{SERVICE}"]
    once = signer.system(aud=audience)
    tries = (once, once, signer.system(aud=audience, jti=None))
    assert [hospital.post(SERVICE, json=call, headers=each).status_code for each in tries] == [200, 401, 401]


def test_an_access_token_for_the_fhir_base_lasts_and_opens_only_that(hospital, signer, hook):
    token = signer.system(aud="https://risk.example.org/fhir")
    answers = [hospital.post("/fhir", json=collection([patient()]), headers=token) for _ in range(2)]
    answers += [hospital.get(SEARCH, headers=token), hospital.post(SERVICE, json=hook(), headers=token)]
    assert [each.status_code for each in answers] == [200, 200, 200, 401]


def test_a_groups_name_is_not_split_on_its_spaces(hospital, signer):
    tokens = [
        signer.sign(iss="sign-on", aud="periop", sub="a", groups=each)
        for each in ("former clinicians", "clinicians")
    ]
    assert [hospital.get("/worklist", headers={"x-token": each}).status_code for each in tokens] == [403, 200]


@pytest.mark.parametrize("user", ["Patient/p1", "RelatedPerson/3", "https://ehr.example.org/fhir/Patient/p1"])
def test_a_patient_is_shown_no_risk(hospital, signer, hook, ward, user):
    ward.post(patient(), booking())
    assert hospital.post(SERVICE, json=hook(user=user), headers=signer.system()).json() == {"cards": []}
    assert hospital.get("/worklist", headers=signer.person("a", fhirUser=user)).status_code == 403


def test_read_and_write_are_separate_rights(hospital, signer, hook, ward):
    reader, writer = (signer.system(scope=f"periop.{right}") for right in ("read", "write"))
    bundle = collection([patient(), booking()])
    posters = (reader, signer.person("a"), writer)
    assert [hospital.post("/fhir", json=bundle, headers=each).status_code for each in posters] == [
        403,
        403,
        200,
    ]
    assert [hospital.get(SEARCH, headers=each).status_code for each in (reader, writer)] == [200, 403]
    assert [hospital.post(SERVICE, json=hook(), headers=each).status_code for each in (reader, writer)] == [
        200,
        403,
    ]
    feedback = {"feedback": [{"card": "x", "outcome": "accepted", "outcomeTimestamp": at(0)}]}
    assert hospital.post(f"{SERVICE}/feedback", json=feedback, headers=reader).status_code == 403
    page, auditor = f"/operations/{ward.planned()[0].id}", signer.person("b", "auditors")
    assert [
        hospital.get(page, headers=each).status_code for each in (reader, signer.person("c", "porters"))
    ] == [403, 403]
    form = {"form_token": form_token(hospital.get(page, headers=auditor)), "icu_over_48h": "5"}
    assert hospital.post(f"{page}/estimate", data=form, headers=auditor).status_code == 403
    assert 'id="panel"' in hospital.post(f"{page}/reveal", data=form, headers=auditor).text


def test_forms_from_elsewhere_are_refused(hospital, signer, ward):
    ward.post(patient(), booking())
    page, me = f"/operations/{ward.planned()[0].id}", signer.person("me")
    mine, theirs = (form_token(hospital.get(page, headers=each)) for each in (me, signer.person("them")))
    form = {"icu_over_48h": "5", "verdict": "agree", "prediction": ward.planned()[0].prediction.id}
    before = everything(ward)
    for action in ("estimate", "reveal", "feedback"):
        for sent, site in (("", "same-origin"), ("é", "none"), (theirs, "same-origin"), (mine, "same-site")):
            answer = hospital.post(
                f"{page}/{action}", data=form | {"form_token": sent}, headers=me | {"sec-fetch-site": site}
            )
            assert answer.status_code == 403
    assert everything(ward) == before
    assert hospital.post(f"{page}/estimate", data=form | {"form_token": mine}, headers=me).status_code == 200


def test_each_clinician_is_blind_until_a_risk_reaches_them(hospital, signer, ward, hook):
    ward.post(patient(), booking(), stay(), drug())
    page = f"/operations/{ward.planned()[0].id}"
    hospital.post(SERVICE, json=hook(user="Practitioner/1"), headers=signer.system())
    for number in "12":
        who = signer.person(f"user{number}", fhirUser=f"https://ehr.example.org/fhir/Practitioner/{number}")
        unopened = hospital.get(page, headers=who)
        for text in (unopened.text, hospital.get("/worklist", headers=who).text):
            assert not re.search(r"\d%|[Hh]igh risk|cut-off", text)
        hospital.post(
            f"{page}/estimate",
            data={"icu_over_48h": "2,5 %", "form_token": form_token(unopened)},
            headers=who,
        )
    kept = [(row.clinician, row.blind, row.risks) for row in ward.rows(schema.estimates)]
    assert kept == [(f"Practitioner/{n}", n == 2, {"icu_over_48h": 0.025}) for n in (1, 2)]
    assert [
        (line.action, line.showed_risk) for line in access_log(ward.database, patient_id="p1", user="user2")
    ] == [
        ("opened the patient's page", False),
        ("saw the worklist", False),
        ("gave an estimate", False),
        ("opened the patient's page", True),
    ]


def test_sessions(app_for, client_for, token, ward):
    client = client_for(app_for())

    def sign_in():
        return client.post("/sign-in", data={"token": token, "wanted": "//elsewhere"}, follow_redirects=False)

    assert sign_in().headers["location"] == "./worklist"
    assert "HttpOnly" in sign_in().headers["set-cookie"]
    assert [client.get(path).status_code for path in ("/worklist", SEARCH)] == [200, 401]
    cookie = {"cookie": f"periop_session={client.cookies['periop_session']}"}
    client.post("/sign-out", data={"form_token": form_token(client.get("/worklist"))})
    assert client.get("/worklist", headers=cookie).status_code == 401
    for end in (lambda: ward.wait(hours=13), lambda: new_owner_token(ward.database)):
        assert sign_in().status_code == 303
        end()
        assert client.get("/worklist").status_code == 401
    assert sign_in().status_code == 401
    assert token not in str(everything(ward))


def test_other_origins_may_call_only_cds_hooks_and_only_if_listed(hospital):
    def allowed(path, origin):
        answer = hospital.options(path, headers={"origin": origin, "access-control-request-method": "POST"})
        return "access-control-allow-origin" in answer.headers

    assert allowed(SERVICE, "https://ehr.example.org")
    assert not allowed(SERVICE, "https://other.example.org")
    assert not allowed("/fhir", "https://ehr.example.org")


def test_keys_can_be_rotated_and_must_be_public(hospital, signer, config):
    keys, new = config.with_name("keys.json"), rsa.generate_private_key(65537, 2048)
    rotated = signer.system(key=new, algorithm="RS384")
    assert hospital.get(SEARCH, headers=rotated).status_code == 401
    keys.write_bytes(
        new.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
    )
    assert [hospital.get(SEARCH, headers=each).status_code for each in (rotated, signer.system())] == [
        200,
        401,
    ]
    for key in (jwt.algorithms.RSAAlgorithm.to_jwk(new, as_dict=True), {"kty": "oct", "k": "c2VjcmV0"}):
        keys.write_text(json.dumps({"keys": [key]}))
        with refused("keys.not_public"):
            read_config(config)
