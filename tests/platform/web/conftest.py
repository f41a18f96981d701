# ruff: noqa: F401, F811 (the service's fixtures are shared by importing them)
import json
import time
import uuid
from functools import cache

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from periop.platform.db.tokens import new_owner_token
from periop.platform.web.app import create_platform_app
from periop.platform.web.config import read_config
from periop.platform.web.plumbing import Platform
from periop.service.settings import Settings
from tests.platform.live import Ward
from tests.service.conftest import browser, check_usable, client_for, serve, stop, tab_to, visit

CONFIG = """
public_url = "https://risk.example.org"
cds_origins = ["https://ehr.example.org"]

[[issuer]]
issuer = "ehr"
audience = "https://risk.example.org"
keys = "keys.json"
kind = "system"

[[issuer]]
issuer = "sign-on"
audience = "periop"
keys = "keys.json"
kind = "user"
header = "X-Token"
claim = "groups"
read = ["clinicians", "auditors"]
write = ["clinicians"]
"""


@pytest.fixture
def ward(tmp_path):
    made = Ward(str(tmp_path / "periop.db"))
    with made.database:
        yield made


@cache
def _settings():
    return Settings.load(["sort"])


@pytest.fixture
def app_for(ward):
    return lambda config=None: create_platform_app(
        _settings(), Platform.of(ward.database, ward.rules, read_config(config))
    )


@pytest.fixture
def token(ward):
    return new_owner_token(ward.database)


@pytest.fixture
def owner(app_for, client_for, token):
    """A client of the single-user platform, with its token."""
    client = client_for(app_for())
    client.headers["authorization"] = f"Bearer {token}"
    return client


class Signer:
    """The issuers of ``CONFIG``."""

    key = ec.generate_private_key(ec.SECP384R1())

    def sign(self, key=None, algorithm="ES384", **claims):
        claims = {"exp": time.time() + 300, "jti": str(uuid.uuid4())} | claims
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, None if algorithm == "none" else key or self.key, algorithm, {"kid": "one"})

    def system(self, **claims):
        usual = {"iss": "ehr", "aud": "https://risk.example.org", "scope": "periop.read periop.write"}
        return {"authorization": f"Bearer {self.sign(**usual | claims)}"}

    def person(self, name, group="clinicians", **claims):
        return {"x-token": self.sign(iss="sign-on", aud="periop", sub=name, groups=[group], **claims)}


@pytest.fixture
def signer():
    return Signer()


@pytest.fixture
def config(tmp_path):
    public = jwt.algorithms.ECAlgorithm.to_jwk(Signer.key.public_key(), as_dict=True)
    (tmp_path / "keys.json").write_text(json.dumps({"keys": [public | {"kid": "one"}]}))
    (tmp_path / "platform.toml").write_text(CONFIG)
    return tmp_path / "platform.toml"


@pytest.fixture
def hospital(app_for, client_for, config):
    """A client, with no credentials yet, of a platform behind a hospital's sign-on."""
    return client_for(app_for(config))


@pytest.fixture
def hook():
    def call(patient="p1", user="Practitioner/7", **more):
        context = {"userId": user, "patientId": patient}
        return {"hook": "patient-view", "hookInstance": str(uuid.uuid4()), "context": context} | more

    return call
