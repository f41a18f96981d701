"""What the platform's pages share: templates, forms and cookies."""

import hmac
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader

from periop.platform.web import wording
from periop.platform.web.access.gate import Principal
from periop.platform.web.access.issuers import Right
from periop.platform.web.config import Config
from periop.platform.web.plumbing import Refused, router_refusing
from periop.reports.document import SYNTHETIC_LABEL
from periop.reports.models import risk_percent
from periop.reports.rendering.page import image_of
from periop.service.guards import CONTENT_POLICY
from periop.service.pages import environment

_POLICY = CONTENT_POLICY.replace("form-action 'none'", "form-action 'self'").replace(
    "img-src 'self'", "img-src 'self' data:"
)


@cache
def _templates() -> Environment:
    templates = environment().overlay(loader=PackageLoader("periop.platform.web"))
    templates.filters = templates.filters | {"risk_percent": risk_percent, "image": image_of}
    return templates


def _root(request: Request) -> str:
    """Addresses are relative, so that a proxy may put the platform under any path."""
    return "../" * (str(request.scope["path"]).count("/") - 1) or "./"


async def form_fields(request: Request) -> dict[str, str]:
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise HTTPException(403, "This form was sent from another site.")
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


Fields = Annotated[dict[str, str], Depends(form_fields)]


class Pages(ABC):
    """The pages behind one way in. Their addresses start with ``folder``, and only ``framed_by`` may embed them."""

    folder = ""

    def __init__(self, config: Config, framed_by: Sequence[str] = ()) -> None:
        self.config, self._framed_by = config, framed_by
        ancestors = " ".join(["frame-ancestors", *(framed_by or ["'none'"])])
        self._policy = {"content-security-policy": _POLICY.replace("frame-ancestors 'none'", ancestors)}

    @abstractmethod
    def admit(self, right: Right) -> Callable[[Request], Principal]:
        """A dependency that gives the person who is asking, or refuses them."""

    @abstractmethod
    def form_token(self, request: Request, principal: Principal) -> str:
        """What a form must send back. A page on another site cannot read it."""

    @abstractmethod
    def surroundings(self, request: Request, principal: Principal | None) -> dict[str, Any]:
        """The values of ``platform.html``."""

    def refusal(self, request: Request, refused: Refused) -> Response:
        return self.page(request, None, "refusal.html", refused.status, message=refused.message)

    def router(self) -> APIRouter:
        return router_refusing(self.refusal, f"/{self.folder}".rstrip("/"))

    def page(
        self, request: Request, principal: Principal | None, template: str, status: int = 200, **values: Any
    ) -> Response:
        shared = {
            **{"root": _root(request), "folder": _root(request) + self.folder, "wording": wording},
            **{"synthetic": False, "synthetic_label": SYNTHETIC_LABEL, "principal": principal},
            **{"visit": None, "form_token": principal and self.form_token(request, principal)},
        }
        html = (
            _templates()
            .get_template(template)
            .render(shared | self.surroundings(request, principal) | values)
        )
        return HTMLResponse(html, status, self._policy)

    def redirect(self, request: Request, to: str) -> Response:
        return RedirectResponse(_root(request) + self.folder + to, 303)

    def form(self, right: Right) -> Callable[..., Principal]:
        """A dependency that admits a form only if it came from one of this person's own pages."""

        def admit(
            request: Request, principal: Annotated[Principal, Depends(self.admit(right))], fields: Fields
        ) -> Principal:
            sent = fields.get("form_token", "").encode()
            if not hmac.compare_digest(sent, self.form_token(request, principal).encode()):
                raise HTTPException(
                    403, "This form is out of date, or came from another site. Open the page again."
                )
            return principal

        return admit

    def set_cookie(
        self, request: Request, response: Response, name: str, value: str, lasting: timedelta
    ) -> None:
        """With no time to last, it is removed. Inside another site's frame, a browser keeps only a partitioned one."""
        address = urlsplit(self.config.address(request))
        is_secure = address.scheme == "https"
        within = "SameSite=None; Partitioned" if is_secure and self._framed_by else "SameSite=lax"
        parts = [f"{name}={value}", f"Max-Age={lasting.total_seconds():.0f}", f"Path={address.path or '/'}"]
        response.headers.append(
            "set-cookie", "; ".join([*parts, "HttpOnly", within, *["Secure"] * is_secure])
        )
