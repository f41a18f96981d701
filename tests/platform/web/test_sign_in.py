"""Signing in through OpenID Connect, and keys that are found at the issuer. `test_peers` has a real provider."""

import httpx2
import jwt
import pytest
from checks import refused
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import Response
from fastapi.responses import JSONResponse

from periop.platform.web.config import read_config
from periop.remote import discovery
from tests.platform.record_system import PERIOP, hospital_in, submit, words_of

PEOPLE = 'kind = "user"\nclient_id = "periop"\nkey = "key.pem"\nclaim = "groups"\nread = ["clinicians"]'


@pytest.fixture
def provider(tmp_path):
    """The stand-in's authorisation server, with an OpenID configuration."""
    with hospital_in(tmp_path) as made:
        made.authoriser.callback, made.user_info = f"{PERIOP}/sign-in/callback", {}

        async def openid(request, _):
            configuration = made.authoriser.configuration() | {
                "userinfo_endpoint": f"{made.authoriser.address}/me"
            }
            own = {"/.well-known/openid-configuration": configuration, "/me": made.user_info}
            return JSONResponse(own[request.url.path]) if request.url.path in own else None

        made.fault = openid
        yield made


@pytest.fixture
def client_with(provider, app_for, client_for):
    def client(text):
        (path := provider.folder / "platform.toml").write_text(
            f'[[issuer]]\nissuer = "{provider.authoriser.address}"\n{text}'
        )
        return client_for(app_for(path))

    return client


def sign_in(client, provider, wanted="performance"):
    asked = client.get("/sign-in/start", params={"wanted": wanted}, follow_redirects=False).headers[
        "location"
    ]
    context = {"aud": provider.base, "launch": provider.authoriser.launch_for("p1")}
    return client.get(
        httpx2.get(httpx2.URL(asked).copy_merge_params(context), trust_env=False).headers["location"]
    )


def test_a_person_signs_in_has_their_rights_and_signs_out(provider, client_with, ward, token):
    client = client_with(PEOPLE)
    assert "sign-in/start?at=0&amp;wanted=performance" in client.get("/performance").text
    provider.vouches(groups=["clinicians"], name="<b>A clinician</b>")
    page = sign_in(client, provider)
    assert (page.url.path, "You are <b>A clinician</b>" in words_of(page)) == ("/performance", True)
    assert client.get("/fhir/RiskAssessment?patient=p1").status_code == 401
    cookie = client.cookies["periop_session"]
    assert submit(client, page, "sign-out").status_code == 401
    for stale in ({"cookie": f"periop_session={cookie}"}, {"authorization": f"Bearer {token}"}):
        assert client.get("/worklist", headers=stale).status_code == 401
    assert sign_in(client, provider, "//other.test").url == f"{PERIOP}/worklist"
    ward.wait(hours=12)
    assert client.get("/worklist").status_code == 401


@pytest.mark.parametrize(
    ("claims", "user_info", "status"),
    [
        ({}, {"sub": "demo-clinician", "groups": ["clinicians"]}, 200),
        ({}, {"sub": "another", "groups": ["clinicians"]}, 403),
        ({}, "garbled", 502),
        ({"groups": ["clinicians"]}, "garbled", 200),
        ({"groups": ["porters"]}, {}, 403),
        ({"groups": ["clinicians"], "nonce": None}, {}, 403),
        ({"groups": ["clinicians"], "fhirUser": "Patient/1"}, {}, 403),
    ],
)
def test_who_is_let_in(provider, client_with, claims, user_info, status):
    provider.vouches(**claims)
    provider.user_info = user_info
    assert sign_in(client := client_with(PEOPLE), provider).status_code == status
    assert (client.get("/worklist").status_code == 200) == (status == 200)


def test_keys_are_found_kept_refreshed_when_rotated_and_outlast_an_outage(provider, client_with, monkeypatch):
    client, authoriser = client_with('kind = "system"\naudience = "periop"\nread = true'), provider.authoriser

    def status(key):
        token = jwt.encode(authoriser.claims({}), key, "ES384", {"jku": "https://other.test/keys"})
        return client.get(
            "/fhir/RiskAssessment?patient=p1", headers={"authorization": f"Bearer {token}"}
        ).status_code

    old, new = authoriser.key, ec.generate_private_key(ec.SECP384R1())
    monkeypatch.setattr(discovery, "_ASKED_AT_MOST_EVERY", 3600)
    assert [status(each) for each in (old, old, new, new)] == [200, 200, 401, 401]
    assert len(provider.requests) == 2
    monkeypatch.setattr(discovery, "_ASKED_AT_MOST_EVERY", 0)
    authoriser.key = new
    assert [status(each) for each in (new, old)] == [200, 401]
    provider.answers("/", Response(status_code=503))
    monkeypatch.setattr(discovery, "_FRESH_FOR", 0)
    assert status(new) == 200
    monkeypatch.setattr(discovery, "_OUTLIVES_AN_OUTAGE_FOR", 0)
    assert status(new) == 503


@pytest.mark.parametrize(
    "change", [{"issuer": "https://other.test"}, {"authorization_endpoint": "https://other.test/a"}]
)
def test_a_provider_cannot_send_people_elsewhere(provider, client_with, change):
    provider.answers("openid-configuration", JSONResponse(provider.authoriser.configuration() | change))
    assert client_with(PEOPLE).get("/sign-in/start", follow_redirects=False).status_code == 502


@pytest.mark.parametrize(
    "text",
    [
        'issuer = "ehr"\nkind = "system"\naudience = "a"',
        'issuer = "https://id.test"\nkind = "user"',
        'issuer = "https://id.test"\nkind = "user"\nclient_id = "a"',
        'issuer = "http://id.test"\nkind = "user"\nclient_id = "a"\nread = true',
    ],
)
def test_an_issuer_that_could_not_work_is_refused_at_the_start(tmp_path, text):
    (tmp_path / "platform.toml").write_text(f"[[issuer]]\n{text}")
    with refused("config.malformed"):
        read_config(tmp_path / "platform.toml")
