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
            raise InputError(f"Cannot read {self.keys}: {error.strerror}.", field="keys") from error
        except (ValueError, TypeError, AttributeError, UnsupportedAlgorithm, jwt.PyJWTError):
            raise InputError(
                f"{self.keys} must hold public keys only: a JSON Web Key Set, or a PEM key or certificate.",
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
                        audience=[self.audience, self.audience.rstrip("/") + path],
                        issuer=self.issuer,
                        leeway=CLOCKS_DIFFER_BY,
                    )
                except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):  # perhaps another key's
                    fault = jwt.InvalidSignatureError("Signature verification failed")
        raise fault

    def is_for_one_call(self, claims: Claims) -> bool:
        return self.audience not in _values(claims["aud"])

    def rights(self, claims: Claims) -> frozenset[Right]:
        held = set(_values(claims.get(self.claim)))
        rules: dict[Right, bool | tuple[str, ...]] = {"read": self.read, "write": self.write}
        return frozenset(
            right
            for right, rule in rules.items()
            if (rule if isinstance(rule, bool) else held.intersection(rule))
        )


def _values(claim: object) -> list[str]:
    if isinstance(claim, str):
        return [claim, *claim.split()]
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
