"""OAuth's authorization code with PKCE, which signing in and launching both use."""

import base64
import secrets
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import jwt
from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from periop.platform.web.access.issuers import Claims
from periop.platform.web.browser import Pages
from periop.remote.calls import calling, check_allowed, malformed
from periop.remote.discovery import Endpoints
from periop.remote.registration import OAuthRegistration
from periop.vocabulary.text import printable

_COOKIE = "periop_asked_"
_TIME_TO_SIGN_IN = timedelta(minutes=10)
_MOST_AT_ONCE = 5
_SECONDS_FOR_A_TOKEN = 10


class SignInRequest(BaseModel):
    """It waits in the browser's own cookie, so the answer counts only there, and strangers can fill no store."""

    server: str
    wanted: str
    state: str
    verifier: str
    nonce: str


class Handshake:
    """The server sends the browser back to ``callback``, one of ``pages``."""

    def __init__(self, pages: Pages, callback: str) -> None:
        self._pages, self._callback = pages, callback

    def begin(
        self,
        request: Request,
        client: OAuthRegistration,
        server: str,
        endpoints: Endpoints,
        wanted: str = "",
        **asking: str,
    ) -> Response:
        if not endpoints.authorization_endpoint:
            raise malformed(server, "no address at which to sign in")
        check_allowed(endpoints.authorization_endpoint, [server, *client.other_servers])
        state, verifier, nonce = (secrets.token_urlsafe(size) for size in (24, 48, 24))
        asked = SignInRequest(server=server, wanted=wanted, state=state, verifier=verifier, nonce=nonce)
        with self._client(request, client, server, endpoints) as oauth:
            address, _ = oauth.create_authorization_url(
                endpoints.authorization_endpoint, state, verifier, nonce=nonce, **asking
            )
        response = RedirectResponse(address, 303)
        for name in [each for each in request.cookies if each.startswith(_COOKIE)][:-_MOST_AT_ONCE]:
            self._pages.set_cookie(request, response, name, "", timedelta())
        packed = base64.urlsafe_b64encode(asked.model_dump_json().encode()).decode().rstrip("=")
        self._pages.set_cookie(request, response, _COOKIE + state[:8], packed, _TIME_TO_SIGN_IN)
        return response

    def asked(self, request: Request) -> SignInRequest:
        """What this browser asked for, if this is the answer to it."""
        state = request.query_params.get("state", "")
        try:
            packed = request.cookies[_COOKIE + state[:8]]
            asked = SignInRequest.model_validate_json(base64.urlsafe_b64decode(packed + "=="))
        except (KeyError, ValueError):
            asked = None
        if asked is None or not secrets.compare_digest(asked.state.encode(), state.encode()):
            raise HTTPException(
                400,
                "This sign-in has lapsed, or was not begun in this browser. Start again. "
                "If it keeps happening, the browser is blocking periop's cookies: open periop in a window of its own.",
            )
        if not request.query_params.get("code"):
            reason = printable(request.query_params.get("error", "no reason given"))[:60]
            raise HTTPException(403, f"The sign-in was not allowed ({reason}).")
        return asked

    def token(
        self, request: Request, client: OAuthRegistration, asked: SignInRequest, endpoints: Endpoints
    ) -> dict[str, Any]:
        if endpoints.issuer and request.query_params.get("iss", endpoints.issuer) != endpoints.issuer:
            raise HTTPException(400, "The answer came from another server than the one that was asked.")
        with (
            self._client(request, client, asked.server, endpoints) as oauth,
            calling(endpoints.token_endpoint),
        ):
            token = oauth.fetch_token(code=request.query_params["code"], code_verifier=asked.verifier)
            if (
                not token["access_token"].isascii()
                or token.get("token_type", "bearer").casefold() != "bearer"
            ):
                raise ValueError
        return {**token, "token_type": "Bearer"}

    def end(self, request: Request, response: Response, asked: SignInRequest) -> Response:
        self._pages.set_cookie(request, response, _COOKIE + asked.state[:8], "", timedelta())
        return response

    def _client(self, request: Request, client: OAuthRegistration, server: str, endpoints: Endpoints) -> Any:
        back = f"{self._pages.config.address(request)}/{self._pages.folder}{self._callback}"
        return client.client(
            server, endpoints, _SECONDS_FOR_A_TOKEN, redirect_uri=back, code_challenge_method="S256"
        )


def user_of(
    token: dict[str, Any], asked: SignInRequest, verify: Callable[[str], Claims], *, needs_nonce: bool
) -> Claims:
    """The claims of the ID token. Some SMART servers send no nonce back, and there PKCE does its work."""
    if not isinstance(id_token := token.get("id_token"), str):
        raise HTTPException(
            403,
            "The server did not say who you are. periop must be allowed the scopes openid and fhirUser there.",
        )
    try:
        claims = verify(id_token)
    except (jwt.PyJWTError, OverflowError, RecursionError) as error:
        raise HTTPException(403, f"The server's ID token was refused: {printable(error)}.") from None
    if claims.get("nonce", None if needs_nonce else asked.nonce) != asked.nonce:
        raise HTTPException(403, "The server's ID token is for another sign-in.")
    return claims
