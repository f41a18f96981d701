"""The pages for those with rights over all patients, and how people sign in to them."""

import re
import secrets
from collections.abc import Callable
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from periop.errors import RemoteError
from periop.platform.db.access import record_access
from periop.platform.db.tokens import forget_session
from periop.platform.web.access.gate import Principal, name_in, person_in
from periop.platform.web.access.handshake import Handshake, SignInRequest, user_of
from periop.platform.web.access.issuers import Claims, Issuer, Right, verified
from periop.platform.web.access.sessions import LAUNCH_COOKIE, SESSION, SESSION_COOKIE, Session
from periop.platform.web.browser import Fields, Pages, form_fields
from periop.platform.web.plumbing import Platform, Refused
from periop.remote.calls import client_of, get_json

_NOT_SAVED = "Your session had ended, so what you sent was not saved. Go back to copy it, and sign in again."
_OWN_PAGE = re.compile(r"worklist|performance|comments|safety|operations/[\w-]{1,128}", re.ASCII)
_SECONDS_FOR_CLAIMS = 10


class Browser(Pages):
    def __init__(self, platform: Platform) -> None:
        super().__init__(platform.config)
        self.platform, self._gate = platform, platform.gate
        self._can_sign_in = self._gate.is_single_user or bool(self.config.sign_ons)

    def admit(self, right: Right) -> Callable[[Request], Principal]:
        return self._gate.page(right)

    def form_token(self, request: Request, principal: Principal) -> str:
        return self._gate.form_token(request, principal)

    def surroundings(self, request: Request, principal: Principal | None) -> dict[str, Any]:
        has_session = self._can_sign_in or LAUNCH_COOKIE in request.cookies
        return {
            "silent": self.platform.is_silent,
            "can_sign_out": principal and has_session,
            "has_menu": True,
        }

    def refusal(self, request: Request, refused: Refused) -> Response:
        if refused.status != 401 or not self._can_sign_in:
            return super().refusal(request, refused)
        path = request.scope["path"][1:]
        if request.method == "POST" and path.startswith("operations/"):
            return self.sign_in_page(request, path.rpartition("/")[0], _NOT_SAVED)
        return self.sign_in_page(request, path)

    def sign_in_page(self, request: Request, wanted: str, fault: str = "") -> Response:
        sign_ons = [urlsplit(each.issuer).hostname for each in self.config.sign_ons]
        return self.page(
            request, None, "sign_in.html", 401, wanted=_own_page(wanted), fault=fault, sign_ons=sign_ons
        )

    def signed_in(self, request: Request, token: str, wanted: str) -> Response:
        response = self.redirect(request, _own_page(wanted))
        self.set_cookie(request, response, SESSION_COOKIE, token, SESSION)
        return response


def _own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else "worklist"


def session_routes(browser: Browser) -> APIRouter:
    router, platform = browser.router(), browser.platform

    @router.get("/sign-in")
    @router.get("/sign-out")
    def show_sign_in(request: Request) -> Response:
        """The worklist asks for a sign-in if it is needed."""
        return browser.redirect(request, "worklist")

    @router.post("/sign-in")
    def sign_in(request: Request, fields: Fields) -> Response:
        if (session := platform.gate.sign_in(fields.get("token", ""))) is None:
            return browser.sign_in_page(request, fields.get("wanted", ""), "That is not the token.")
        return browser.signed_in(request, session, fields.get("wanted", ""))

    # It needs no form token, which in an older tab would be that of an earlier session.
    @router.post("/sign-out", dependencies=[Depends(form_fields)])
    def sign_out(request: Request) -> Response:
        forget_session(platform.database, request.cookies.get(SESSION_COOKIE, ""))
        response = browser.redirect(request, "worklist")
        for name in (SESSION_COOKIE, LAUNCH_COOKIE):
            platform.gate.sessions.end(request.cookies.get(name, ""))
        browser.set_cookie(request, response, SESSION_COOKIE, "", timedelta())
        return response

    return router


def openid_routes(browser: Browser) -> APIRouter:
    router, platform, sign_ons = browser.router(), browser.platform, browser.config.sign_ons
    handshake = Handshake(browser, "sign-in/callback")

    @router.get("/sign-in/start")
    def start(request: Request, at: int = 0, wanted: str = "") -> Response:
        if not 0 <= at < len(sign_ons):
            raise HTTPException(404, "There is no such sign-on.")
        issuer = sign_ons[at]
        return handshake.begin(
            request, issuer, issuer.issuer, issuer.endpoints(), _own_page(wanted), scope=issuer.scope
        )

    @router.get("/sign-in/callback")
    def finish(request: Request) -> Response:
        asked = handshake.asked(request)
        if (issuer := next((each for each in sign_ons if each.issuer == asked.server), None)) is None:
            raise HTTPException(400, "There is no such sign-on.")
        claims = _claims(issuer, handshake.token(request, issuer, asked, issuer.endpoints()), asked)
        session = Session(caller=person_in(claims), name=name_in(claims), rights=issuer.rights(claims))
        if "read" not in session.rights:
            lacking = "" if issuer.claim in claims else f' The sign-on sent no "{issuer.claim}" claim.'
            raise HTTPException(
                403, f"You have signed in, but have not been given the use of periop.{lacking}"
            )
        record_access(platform.database, session.caller, "signed in")
        platform.gate.sessions.end(request.cookies.get(SESSION_COOKIE, ""))
        platform.gate.sessions.start(token := secrets.token_urlsafe(32), session, SESSION)
        return handshake.end(request, browser.signed_in(request, token, asked.wanted), asked)

    return router


def _claims(issuer: Issuer, token: dict[str, Any], asked: SignInRequest) -> Claims:
    """Many providers keep groups, names and ``fhirUser`` out of the ID token, and give them as user information."""

    def verify(id_token: str) -> Claims:
        return verified(id_token, issuer.public_keys, issuer.issuer, [str(issuer.client_id)], is_person=True)

    claims = user_of(token, asked, verify, needs_nonce=True)
    lacks_rights = issuer.claim not in claims and not isinstance(issuer.read, bool)
    if (lacks_rights or "name" not in claims) and (address := issuer.endpoints().userinfo_endpoint):
        try:
            with client_of(issuer.servers, _SECONDS_FOR_CLAIMS, token=token, leeway=0) as client:
                more = get_json(client, address)
        except RemoteError:
            if lacks_rights:
                raise
            return claims
        claims = more | claims if more.get("sub") == claims["sub"] else claims
    return claims
