"""What a server publishes of itself: its OAuth endpoints and its keys. Both are kept for a while."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from periop.errors import RemoteError
from periop.remote.calls import FHIR_JSON, calling, client_of, get_json, malformed

_SECONDS_TO_ANSWER = 10
_FRESH_FOR = 600
_ASKED_AT_MOST_EVERY = 5
_OUTLIVES_AN_OUTAGE_FOR = 24 * 3600


class Endpoints(BaseModel):
    """As OpenID Connect and SMART both name them."""

    token_endpoint: str = ""
    authorization_endpoint: str = ""
    userinfo_endpoint: str | None = None
    issuer: str | None = None
    jwks_uri: str | None = None
    capabilities: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = []

    def reading(self, level: str, kind: str) -> str:
        """The scope to read and search a type of resource, in the server's version of SMART."""
        return f"{level}/{kind}.{'rs' if 'permission-v2' in self.capabilities else 'read'}"

    def creating(self, level: str, kind: str) -> str:
        return f"{level}/{kind}.{'c' if 'permission-v2' in self.capabilities else 'write'}"


@dataclass
class _Copy:
    content: dict[str, Any] | None = None
    fault: RemoteError | None = None
    fetched: float = -float("inf")
    asked: float = -float("inf")
    turn: threading.Lock = field(default_factory=threading.Lock)


_copies: dict[tuple[str, frozenset[str]], _Copy] = {}


def published(
    address: str, servers: Collection[str], *, afresh: bool = False, accept: str = "application/json"
) -> dict[str, Any]:
    """A public document. Strangers can cause it to be asked for ``afresh``, so that is done only now and then."""
    copy = _copies.setdefault((address, frozenset(servers)), _Copy())
    if copy.content is not None and not afresh and time.monotonic() - copy.fetched < _FRESH_FOR:
        return copy.content
    with copy.turn:
        if time.monotonic() - copy.asked >= _ASKED_AT_MOST_EVERY:
            try:
                with client_of(servers, _SECONDS_TO_ANSWER) as client:
                    copy.content, copy.fetched = get_json(client, address, accept), time.monotonic()
            except RemoteError as error:
                copy.fault = error
            copy.asked = time.monotonic()
    if copy.content is None or time.monotonic() - copy.fetched > _OUTLIVES_AN_OUTAGE_FOR:
        assert copy.fault is not None
        raise RemoteError(copy.fault.message)
    return copy.content


def openid_endpoints(issuer: str, servers: Collection[str]) -> Endpoints:
    found = published(f"{issuer.rstrip('/')}/.well-known/openid-configuration", servers)
    if found.get("issuer") != issuer:
        raise malformed(
            issuer, "an OpenID configuration whose issuer is not, to the letter, the one expected"
        )
    with calling(issuer):
        return Endpoints.model_validate(found)


def smart_endpoints(fhir_base: str, servers: Collection[str]) -> Endpoints:
    """Servers of SMART's first version may have them only in their CapabilityStatement."""
    with calling(fhir_base):
        try:
            found = published(f"{fhir_base}/.well-known/smart-configuration", servers)
        except RemoteError as error:
            if error.code != "remote.refused" or error.is_passing:
                raise
            found = _in_capabilities(published(f"{fhir_base}/metadata", servers, accept=FHIR_JSON))
        endpoints = Endpoints.model_validate(found)
    if not endpoints.token_endpoint:
        raise malformed(fhir_base, "no SMART configuration")
    return endpoints


def _in_capabilities(statement: dict[str, Any]) -> dict[str, str]:
    names = {"authorize": "authorization_endpoint", "token": "token_endpoint"}
    return {
        names[each["url"]]: each["valueUri"]
        for rest in statement.get("rest", ())
        for extension in dict(dict(rest).get("security", {})).get("extension", ())
        if str(extension["url"]).endswith("/oauth-uris")
        for each in extension["extension"]
        if each["url"] in names
    }
