"""The stand-in record system's SMART authorisation server. Whoever asks is its one clinician."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode

import jwt
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

CLIENT_ID, CLINICIAN = "periop", "demo-clinician"
_TOKEN_LASTS = 3600
_CAPABILITIES = ["launch-ehr", "launch-standalone", "client-confidential-asymmetric", "sso-openid-connect"]


@dataclass
class Authoriser:
    """It is at ``address``. periop is registered with its ``callback`` and its public ``client_key``."""

    address: str
    callback: str
    client_key: dict[str, Any]
    key: ec.EllipticCurvePrivateKey = field(default_factory=lambda: ec.generate_private_key(ec.SECP384R1()))
    launches: dict[str, str] = field(default_factory=dict)
    """The patient of each launch that a chart has offered."""
    _codes: dict[str, dict[str, str]] = field(default_factory=dict)
    _tokens: dict[str, str | None] = field(default_factory=dict)

    def launch_for(self, patient_id: str) -> str:
        self.launches[name := secrets.token_urlsafe(12)] = patient_id
        return name

    def patient_of(self, request: Request) -> str | None:
        """The one whom a request's token is for. A backend service's is for all."""
        if (token := request.headers.get("authorization", "").removeprefix("Bearer ")) not in self._tokens:
            raise HTTPException(401, "Send an access token.")
        return self._tokens[token]

    def configuration(self) -> dict[str, Any]:
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "jwks"}
        return {name: f"{self.address}/{path}" for name, path in paths.items()} | {
            "issuer": self.address,
            "grant_types_supported": ["authorization_code", "client_credentials"],
            "code_challenge_methods_supported": ["S256"],
            "capabilities": [*_CAPABILITIES, "permission-v2"],
        }

    def authorize(self, asked: dict[str, str]) -> Response:
        """A standalone launch goes by way of the list of patients."""
        expected = {"client_id": CLIENT_ID, "redirect_uri": self.callback, "code_challenge_method": "S256"}
        if not (expected | {"aud": f"{self.address}/fhir"}).items() <= asked.items():
            raise HTTPException(
                400, f"That is not how periop is registered. Its callback is {self.callback}."
            )
        if "launch" not in asked:
            return RedirectResponse(f"{self.address}/choose?{urlencode(asked)}", 303)
        answer = {"error": "invalid_request", "state": asked.get("state", "")}
        if patient := self.launches.get(asked["launch"]):
            self._codes[code := secrets.token_urlsafe(24)] = asked | {"patient": patient}
            answer = {"code": code, "state": answer["state"]}
        return RedirectResponse(f"{self.callback}?{urlencode(answer)}", 303)

    def token(self, sent: dict[str, str]) -> Response:
        try:
            assertion, key = sent.get("client_assertion", ""), jwt.PyJWK(self.client_key)
            jwt.decode(assertion, key, audience=f"{self.address}/token", issuer=CLIENT_ID, subject=CLIENT_ID)
        except jwt.PyJWTError:
            return JSONResponse({"error": "invalid_client"}, 401)
        answer = {
            "access_token": secrets.token_urlsafe(24),
            "token_type": "Bearer",
            "expires_in": _TOKEN_LASTS,
        }
        asked = self._codes.pop(sent.get("code", ""), {})
        if sent.get("grant_type") != "client_credentials":
            if asked.get("code_challenge") != create_s256_code_challenge(sent.get("code_verifier", "")):
                return JSONResponse({"error": "invalid_grant"}, 400)
            id_token = jwt.encode(self.claims(asked), self.key, "ES384")
            answer |= {"patient": asked["patient"], "id_token": id_token}
        self._tokens[str(answer["access_token"])] = asked.get("patient")
        return JSONResponse(answer | {"scope": (asked or sent).get("scope", "")})

    def claims(self, asked: dict[str, str]) -> dict[str, Any]:
        return {
            **{"iss": self.address, "aud": CLIENT_ID, "sub": CLINICIAN, "nonce": asked.get("nonce")},
            **{
                "exp": int(time.time()) + _TOKEN_LASTS,
                "fhirUser": f"{self.address}/fhir/Practitioner/{CLINICIAN}",
            },
        }


def authorisation_routes(authoriser: Authoriser) -> APIRouter:
    router = APIRouter()

    @router.get("/fhir/.well-known/smart-configuration")
    def configuration() -> dict[str, Any]:
        return authoriser.configuration()

    @router.get("/jwks")
    def keys() -> dict[str, Any]:
        return {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(authoriser.key.public_key(), as_dict=True)]}

    @router.get("/authorize")
    def authorize(request: Request) -> Response:
        return authoriser.authorize(dict(request.query_params))

    @router.post("/token")
    async def token(request: Request) -> Response:
        return authoriser.token(dict(parse_qsl((await request.body()).decode(errors="replace"))))

    return router
