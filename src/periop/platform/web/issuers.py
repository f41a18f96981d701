"""Checking a JWT against a configured issuer. Keys come from a local file, and never from an address in the token."""

from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from cryptography.x509 import load_pem_x509_certificate
from pydantic import Field

from periop.errors import InputError
from periop.vocabulary.schema import Schema

Right = Literal["read", "write"]
Claims = dict[str, Any]
CLOCKS_DIFFER_BY = 60  # seconds
_SCOPES = ("scope", "scp")  # OAuth's claim, and its name in Microsoft Entra
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]


class Issuer(Schema):
    """``read`` and ``write`` are true for every token, false for none, or the values of ``claim`` that grant them."""

    issuer: str = Field(min_length=1)
    audience: str = Field(min_length=1)
    keys: Path
    kind: Literal["system", "user"]
    header: str = "Authorization"
    claim: str = "scope"
    read: bool | tuple[str, ...] = ("periop.read",)
    write: bool | tuple[str, ...] = ("periop.write",)

    def public_keys(self) -> list[tuple[str | None, Any]]:
        """Each with its id. The file is read again when it changes, so keys can be rotated without a restart."""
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
        except (ValueError, TypeError, AttributeError, UnsupportedAlgorithm, jwt.PyJWTError):
            raise InputError(
                "keys.not_public",
                "{file} must hold public keys only: a JSON Web Key Set, or a PEM key or certificate.",
                file=self.keys,
                field="keys",
            ) from None

    def claims(self, token: str, path: str) -> Claims:
        """``path`` is the route's: a CDS Hooks client names the whole address that it calls as the audience."""
        named = jwt.get_unverified_header(token).get("kid")
        fault: Exception = jwt.InvalidTokenError("No key has its kid")
        for name, key in self.public_keys():
            if None in (name, named) or name == named:
                try:
                    return jwt.decode(
                        token,
                        key,
                        _ALGORITHMS,
                        {"require": ["exp", "iss", "aud", *(["sub"] if self.kind == "user" else [])]},
                        audience=[*self._lasting_audiences(path), self.audience.rstrip("/") + path],
                        issuer=self.issuer,
                        leeway=CLOCKS_DIFFER_BY,
                    )
                except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):  # perhaps another key's
                    fault = jwt.InvalidSignatureError("Signature verification failed")
        raise fault

    def _lasting_audiences(self, path: str) -> list[str]:
        """An access token names the server, or the base of its FHIR routes."""
        base = f"{self.audience.rstrip('/')}/fhir"
        return [self.audience, *([base, f"{base}/"] if path.split("/")[1] == "fhir" else [])]

    def is_for_one_call(self, claims: Claims, path: str) -> bool:
        return set(self._lasting_audiences(path)).isdisjoint(_values(claims["aud"]))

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


def _values(claim: object) -> list[str]:
    if isinstance(claim, str):
        return [claim]
    return [each for each in claim if isinstance(each, str)] if isinstance(claim, list) else []


@lru_cache(maxsize=32)
def _keys_in(path: Path, _changed: int) -> list[tuple[str | None, Any]]:
    text = path.read_bytes()
    if b"BEGIN CERTIFICATE" in text:
        return [(None, load_pem_x509_certificate(text).public_key())]
    if b"-----BEGIN" in text:
        return [(None, load_pem_public_key(text))]
    keys = jwt.PyJWKSet.from_json(text.decode("utf-8-sig")).keys
    if not all(hasattr(each.key, "verify") for each in keys):
        raise ValueError
    return [(each.key_id, each.key) for each in keys if each.public_key_use != "enc"]
