"""What the platform's pages share: templates, forms, and signing in."""

import hmac
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader

from periop.platform.db.tokens import forget_session
from periop.platform.web import wording
from periop.platform.web.gate import SESSION, SESSION_COOKIE, Principal
from periop.platform.web.issuers import Right
from periop.platform.web.plumbing import Platform, Refused, router_refusing
from periop.reports.document import SYNTHETIC_LABEL
from periop.reports.models import risk_percent
from periop.reports.rendering.page import image_of
from periop.service.guards import CONTENT_POLICY
from periop.service.pages import environment

_POLICY = CONTENT_POLICY.replace("form-action 'none'", "form-action 'self'").replace(
    "img-src 'self'", "img-src 'self' data:"
)
_NOT_SAVED = "Your session had ended, so what you sent was not saved. Go back to copy it, and sign in again."
_OWN_PAGE = re.compile(r"worklist|performance|comments|safety|operations/[\w-]+", re.ASCII)


@cache
def _templates() -> Environment:
    templates = environment().overlay(loader=PackageLoader("periop.platform.web"))
    templates.filters = templates.filters | {"risk_percent": risk_percent, "image": image_of}
    return templates


def _root(request: Request) -> str:
    """Addresses are relative, so that a proxy may put the platform under any path."""
    return "../" * (str(request.scope["path"]).count("/") - 1) or "./"


def _rendered(request: Request, template: str, status: int, values: Mapping[str, Any]) -> Response:
    shared = {
        "root": _root(request),
        "synthetic": False,
        "synthetic_label": SYNTHETIC_LABEL,
        "wording": wording,
    }
    html = (
        _templates()
        .get_template(template)
        .render({**shared, "principal": None, "can_sign_out": False, **values})
    )
    return HTMLResponse(html, status, {"content-security-policy": _POLICY})


def redirect(request: Request, to: str) -> Response:
    return RedirectResponse(_root(request) + to, 303)


async def _fields(request: Request) -> dict[str, str]:
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise HTTPException(403, "This form was sent from another site.")
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


Fields = Annotated[dict[str, str], Depends(_fields)]


class Browser:
    def __init__(self, platform: Platform) -> None:
        self.platform, self._gate = platform, platform.gate

    def router(self) -> APIRouter:
        return router_refusing(self._refusal)

    def page(
        self, request: Request, principal: Principal | None, template: str, status: int = 200, **values: Any
    ) -> Response:
        shared = {
            "silent": self.platform.is_silent,
            "principal": principal,
            "form_token": principal and self._gate.form_token(request, principal),
            "can_sign_out": principal and self._gate.is_single_user,
        }
        return _rendered(request, template, status, shared | values)

    def form(self, right: Right) -> Callable[..., Principal]:
        """A dependency that admits a form only if it came from one of this person's own pages."""

        def admit(
            request: Request, principal: Annotated[Principal, Depends(self._gate.page(right))], fields: Fields
        ) -> Principal:
            sent = fields.get("form_token", "").encode()
            if not hmac.compare_digest(sent, self._gate.form_token(request, principal).encode()):
                raise HTTPException(
                    403, "This form is out of date, or came from another site. Open the page again."
                )
            return principal

        return admit

    def _refusal(self, request: Request, refused: Refused) -> Response:
        if refused.status == 401 and self._gate.is_single_user:
            path = request.scope["path"][1:]
            if request.method == "POST" and path.startswith("operations/"):
                return self._sign_in_page(request, path.rpartition("/")[0], _NOT_SAVED)
            return self._sign_in_page(request, path)
        return self.page(request, None, "refusal.html", refused.status, message=refused.message)

    def _sign_in_page(self, request: Request, wanted: str, fault: str = "") -> Response:
        return self.page(request, None, "sign_in.html", 401, wanted=_own_page(wanted), fault=fault)

    def session_routes(self) -> APIRouter:
        router = self.router()

        @router.get("/sign-in")
        @router.get("/sign-out")
        def show_sign_in(request: Request) -> Response:
            """The worklist asks for the token if it is needed."""
            return redirect(request, "worklist")

        @router.post("/sign-in")
        def sign_in(request: Request, fields: Fields) -> Response:
            if (session := self._gate.sign_in(fields.get("token", ""))) is None:
                return self._sign_in_page(request, fields.get("wanted", ""), "That is not the token.")
            response = redirect(request, _own_page(fields.get("wanted", "")))
            is_secure = self.platform.address(request).startswith("https:")
            lasting = int(SESSION.total_seconds())
            response.set_cookie(
                SESSION_COOKIE, session, lasting, secure=is_secure, httponly=True, samesite="lax"
            )
            return response

        # It needs no form token, which in an older tab would be that of an earlier session.
        @router.post("/sign-out", dependencies=[Depends(_fields)])
        def sign_out(request: Request) -> Response:
            forget_session(self.platform.database, request.cookies.get(SESSION_COOKIE, ""))
            response = redirect(request, "worklist")
            response.delete_cookie(SESSION_COOKIE)
            return response

        return router


def _own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else "worklist"
