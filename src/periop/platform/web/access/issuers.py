"""Checking a JWT. Keys come from a file or from the configured issuer, and never from an address in the token."""

import json
from collections.abc import Callable, Collection
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from cryptography.x509 import load_pem_x509_certificate
from pydantic import Field, model_validator

from periop.errors import InputError
from periop.remote.calls import malformed, safe_address
from periop.remote.discovery import Endpoints, openid_endpoints, published
from periop.remote.registration import Address, OAuthRegistration
from periop.vocabulary.schema import require

Right = Literal["read", "write"]
Claims = dict[str, Any]
Keys = list[tuple[str | None, Any]]
"""Public keys, each with its id."""
CLOCKS_DIFFER_BY = 60  # seconds
_SCOPES = ("scope", "scp")  # OAuth's claim, and its name in Microsoft Entra
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
_BAD_KEYS = (ValueError, TypeError, AttributeError, UnsupportedAlgorithm, jwt.PyJWTError)


class Grantor(OAuthRegistration):
    """``read`` and ``write`` are true for every token, false for none, or the values of ``claim`` that grant them."""

    claim: str = "scope"
    read: bool | tuple[str, ...] = False
    write: bool | tuple[str, ...] = False

    def rights(self, claims: Claims) -> frozenset[Right]:
        given = claims.get(self.claim)
        # A group's name may have spaces in it.
        held = set(given.split() if self.claim in _SCOPES and isinstance(given, str) else _values(given))
        rules: dict[Right, bool | tuple[str, ...]] = {"read": self.read, "write": self.write}
        return frozenset(
            right
            for right, rule in rules.items()
            if (rule if isinstance(rule, bool) else held.intersection(rule))
        )


class Issuer(Grantor):
    """With an ``audience``, its JWTs are taken from ``header``. With a ``client_id``, people sign in there."""

    issuer: str = Field(min_length=1)
    audience: str = ""
    keys: Path | None = None
    keys_url: Address | None = None
    kind: Literal["system", "user"]
    header: str = "Authorization"
    read: bool | tuple[str, ...] = ("periop.read",)
    write: bool | tuple[str, ...] = ("periop.write",)
    scope: str = "openid profile"

    @model_validator(mode="after")
    def _check_use(self) -> Self:
        require(self.audience or self.client_id, "needs an audience, or a client_id for signing in")
        require(not (self.keys and self.keys_url), "give keys or keys_url, not both")
        if self.client_id:
            require(self.kind == "user", 'signing in is for kind = "user"')
            require("read" in self.model_fields_set, "needs read, which says who may sign in")
            require("openid" in self.scope.split(), "its scope must include openid")
        if self.client_id or not (self.keys or self.keys_url):
            try:
                safe_address(self.issuer)
            except ValueError as error:
                raise ValueError(f"to be asked for its keys, the issuer {error}") from None
        return self

    @property
    def servers(self) -> list[str]:
        return [self.issuer, *self.other_servers, *filter(None, [self.keys_url])]

    def endpoints(self) -> Endpoints:
        return openid_endpoints(self.issuer, self.servers)

    def public_keys(self, afresh: bool = False) -> Keys:
        """A file is read again when it changes, so keys can be rotated without a restart."""
        if self.keys is None:
            return published_keys(self.keys_url or self.endpoints().jwks_uri or "", self.servers, afresh)
        try:
            return _keys_in(self.keys, self.keys.stat().st_mtime_ns)
        except OSError as error:
            raise InputError(
                "keys.unreadable",
                "Cannot read {file}: {cause}.",
                file=self.keys,
                cause=error.strerror,
                field="keys",
            ) from error
        except _BAD_KEYS:
            raise InputError(
                "keys.not_public",
                "{file} must hold public keys only: a JSON Web Key Set, or a PEM key or certificate.",
                file=self.keys,
                field="keys",
            ) from None

    def claims(self, token: str, path: str) -> Claims:
        """``path`` is the route's: a CDS Hooks client names the whole address that it calls as the audience."""
        audiences = [*self._lasting_audiences(path), self.audience.rstrip("/") + path]
        return verified(token, self.public_keys, self.issuer, audiences, is_person=self.kind == "user")

    def _lasting_audiences(self, path: str) -> list[str]:
        """An access token names the server, or the base of its FHIR routes."""
        base = f"{self.audience.rstrip('/')}/fhir"
        return [self.audience, *([base, f"{base}/"] if path.split("/")[1] == "fhir" else [])]

    def is_for_one_call(self, claims: Claims, path: str) -> bool:
        return set(self._lasting_audiences(path)).isdisjoint(_values(claims["aud"]))


def verified(
    token: str, keys: Callable[[bool], Keys], issuer: str, audiences: Collection[str], *, is_person: bool
) -> Claims:
    """If none of the ``keys`` signed it, they are asked for afresh, since they may have been rotated."""
    named = jwt.get_unverified_header(token).get("kid")
    required = ["exp", "iss", "aud", *["sub"] * is_person]
    fault: Exception = jwt.InvalidTokenError("No key has its kid")
    for name, key in (each for afresh in (False, True) for each in keys(afresh)):
        if None in (name, named) or name == named:
            try:
                return jwt.decode(
                    token,
                    key,
                    _ALGORITHMS,
                    {"require": required},
                    audience=audiences,
                    issuer=issuer,
                    leeway=CLOCKS_DIFFER_BY,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):  # perhaps another key's
                fault = jwt.InvalidSignatureError("Signature verification failed")
    raise fault


def published_keys(address: str, servers: Collection[str], afresh: bool) -> Keys:
    try:
        return _key_set(json.dumps(published(address, servers, afresh=afresh)))
    except _BAD_KEYS:
        raise malformed(address, "keys that are not a set of public keys") from None


def _values(claim: object) -> list[str]:
    if isinstance(claim, str):
        return [claim]
    return [each for each in claim if isinstance(each, str)] if isinstance(claim, list) else []


@lru_cache(maxsize=32)
def _keys_in(path: Path, _changed: int) -> Keys:
    text = path.read_bytes()
    if b"BEGIN CERTIFICATE" in text:
        return [(None, load_pem_x509_certificate(text).public_key())]
    if b"-----BEGIN" in text:
        return [(None, load_pem_public_key(text))]
    return _key_set(text.decode("utf-8-sig"))


@lru_cache(maxsize=32)
def _key_set(text: str) -> Keys:
    keys = jwt.PyJWKSet.from_json(text).keys
    if not all(hasattr(each.key, "verify") for each in keys):
        raise ValueError
    return [(each.key_id, each.key) for each in keys if each.public_key_use != "enc"]
