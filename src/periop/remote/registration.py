"""periop as a server's OAuth client, and how it proves that it is."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from authlib.integrations.httpx_client import OAuth2Client
from authlib.oauth2.rfc7523 import PrivateKeyJWT
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, JWKRegistry, RSAKey
from pydantic import AfterValidator, Field, model_validator

from periop.errors import InputError
from periop.remote.calls import client_of, safe_address
from periop.remote.discovery import Endpoints
from periop.tables.writing.files import FilePath, check_output, write_file
from periop.vocabulary.schema import Schema, require

Address = Annotated[str, AfterValidator(safe_address)]
_ASSERTION_LASTS = 240  # SMART allows five minutes, and clocks differ
_CURVES = {"P-256": "ES256", "P-384": "ES384", "P-521": "ES512"}


class OAuthRegistration(Schema):
    """With neither a ``key`` nor a ``secret_file``, the client is a public one."""

    client_id: str | None = Field(None, min_length=1)
    key: Path | None = None
    key_id: str | None = None
    secret_file: Path | None = None
    other_servers: tuple[Address, ...] = ()
    """Those that the main one may point to: its token endpoint, its keys or its exported files."""

    @model_validator(mode="after")
    def _check_proof(self) -> Self:
        require(not (self.key and self.secret_file), "give a key or a secret file, not both")
        require(self.client_id or not (self.key or self.secret_file), "a key or a secret needs a client id")
        return self

    def within(self, folder: Path) -> Self:
        """With its paths taken from ``folder``. Its files are read, so that a fault in them is told at once."""
        paths = {name: folder / path for name, path in self if isinstance(path, Path)}
        moved = self.model_copy(update=paths)
        _ = moved.private_key, moved.secret
        return moved

    @cached_property
    def secret(self) -> str | None:
        return _text_of(self.secret_file).strip() if self.secret_file else None

    @cached_property
    def private_key(self) -> dict[str, Any] | None:
        """As a JSON Web Key, with its id and algorithm."""
        if self.key is None:
            return None
        text = _text_of(self.key)
        try:
            key = _private_key(text)
        except (ValueError, TypeError, KeyError, AttributeError, StopIteration, JoseError):
            raise InputError(
                "key.not_private",
                "{file} must hold an RSA or elliptic-curve private key, in PEM or as a JSON Web Key, with no password.",
                file=self.key,
                field="key",
            ) from None
        found = key.as_dict(private=True)
        return {
            **{name: value for name, value in found.items() if name not in ("key_ops", "ext")},
            "kid": self.key_id or key.kid or key.thumbprint(),
            "alg": found.get("alg") or _CURVES.get(str(found.get("crv")), "RS384"),
        }

    @property
    def own_public_keys(self) -> list[dict[str, Any]]:
        key = self.private_key
        return [{**JWKRegistry.import_key(key).as_dict(private=False), "use": "sig"}] if key else []

    def client(self, server: str, endpoints: Endpoints, seconds: float | None, **oauth: Any) -> OAuth2Client:
        """One that can ask ``server`` for a token."""
        proof: Any = self.secret
        method: Any = None
        if key := self.private_key:
            proof, headers = key, {"kid": key["kid"], "typ": "JWT"}
            method = PrivateKeyJWT(endpoints.token_endpoint, None, headers, key["alg"], _ASSERTION_LASTS)
        elif proof and "client_secret_basic" not in (
            endpoints.token_endpoint_auth_methods_supported or ["client_secret_basic"]
        ):
            method = "client_secret_post"
        return client_of(
            [server, *self.other_servers],
            seconds,
            client_id=self.client_id,
            client_secret=proof,
            token_endpoint_auth_method=method,
            token_endpoint=endpoints.token_endpoint,
            **oauth,
        )


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(
            "key.unreadable", "Cannot read {file}: {cause}.", file=path, cause=error.strerror, field="key"
        ) from error


def _private_key(text: str) -> RSAKey | ECKey:
    if text.lstrip().startswith("{"):
        found = json.loads(text)
        key: Any = JWKRegistry.import_key(next(each for each in found.get("keys", [found]) if "d" in each))
    else:
        try:
            key = RSAKey.import_key(text)
        except (ValueError, JoseError):
            key = ECKey.import_key(text)
    if not isinstance(key, RSAKey | ECKey) or not key.is_private:
        raise ValueError
    return key


def write_key(path: FilePath) -> Path:
    """Make a private key for periop to prove itself with. Returns the file of its public half, to be registered."""
    private = Path(path)
    public = private.with_name(f"{private.stem}.public.json")
    for each in (private, public):
        check_output(each)
        if os.path.lexists(each):
            raise InputError(
                "key.exists", "{file} exists, and a key replaces nothing.", file=each, field="out"
            )
    private.touch(0o600)
    write_file(private, RSAKey.generate_key(3072).as_pem(private=True))
    write_file(
        public, json.dumps({"keys": OAuthRegistration(client_id="-", key=private).own_public_keys}, indent=2)
    )
    return public
