"""A small stand-in for a hospital's record system, from whose charts periop can be launched."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from joserfc.jwk import ECKey

from periop.platform.demo.authorisation import CLIENT_ID, Authoriser, authorisation_routes
from periop.platform.demo.fhir_server import Casenotes, export_routes, record_routes
from periop.platform.fhir.banner import banner_of
from periop.platform.web import wording
from periop.platform.web.smart.record_system import RecordSystem
from periop.reports.rendering.templating import templates_of
from periop.service.server import listen, server_for


def stand_in_app(authoriser: Authoriser, notes: Casenotes, listed: list[str]) -> FastAPI:
    """Its first page has the ``listed`` patients."""
    app = FastAPI(openapi_url=None)
    app.include_router(authorisation_routes(authoriser))
    for router in (
        export_routes(authoriser, notes),
        record_routes(authoriser, notes),
        _pages(authoriser, notes, listed),
    ):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("periop.service", "static")]))
    return app


def _pages(authoriser: Authoriser, notes: Casenotes, listed: list[str]) -> APIRouter:
    router, templates = APIRouter(), templates_of("periop.platform.demo")
    launch = f"{authoriser.callback.removesuffix('callback')}launch"

    def about(name: str) -> dict[str, Any]:
        kinds = {each["resourceType"]: each for each in notes[name]}
        booking = kinds.get("ServiceRequest")
        booked = booking and f"{booking['code']['text']}, {booking['occurrenceDateTime'][:10]}"
        return {"banner": banner_of(kinds["Patient"]), "booked": booked or "Nothing is booked"}

    def page(template: str, **values: Any) -> Response:
        return HTMLResponse(templates.get_template(template).render(wording=wording, **values))

    @router.get("/")
    def patients() -> Response:
        return page(
            "patients.html", patients={f"/chart/{name}": about(name) for name in listed}, standalone=launch
        )

    @router.get("/choose")
    def choose(request: Request) -> Response:
        asked = dict(request.query_params)
        links = {
            f"/authorize?{urlencode(asked | {'launch': authoriser.launch_for(name)})}": name
            for name in listed
        }
        return page(
            "patients.html", patients={link: about(name) for link, name in links.items()}, standalone=None
        )

    @router.get("/chart/{name}")
    def chart(name: str) -> Response:
        if name not in notes:
            raise HTTPException(404)
        context = {"iss": f"{authoriser.address}/fhir", "launch": authoriser.launch_for(name)}
        written = [each for each in notes[name] if each["resourceType"] == "RiskAssessment"]
        return page("chart.html", **about(name), launch=f"{launch}?{urlencode(context)}", written=written)

    return router


@contextmanager
def standing_in(periop: str, notes: Casenotes, listed: list[str], folder: Path) -> Iterator[RecordSystem]:
    """Runs it on this computer, for the periop at that address, whose key is written in ``folder``."""
    key = folder / "demo-key.pem"
    key.write_bytes(ECKey.generate_key("P-384").as_pem(private=True))
    with listen("127.0.0.1", 0) as listener:
        # Under one name, a browser takes the two for one site, and lets periop's cookies into the chart's frame.
        host = "localhost" if urlsplit(periop).hostname == "localhost" else "127.0.0.1"
        address = f"http://{host}:{listener.getsockname()[1]}"
        system = RecordSystem(
            fhir_base=f"{address}/fhir", client_id=CLIENT_ID, key=key, embedded_in=(address,), write_back=True
        )
        authoriser = Authoriser(address, f"{periop.rstrip('/')}/smart/callback", system.own_public_keys[0])
        server = server_for(stand_in_app(authoriser, notes, listed))
        thread = threading.Thread(target=server.run, args=([listener],), name="record system", daemon=True)
        thread.start()
        try:
            yield system
        finally:
            server.should_exit = True
            thread.join()
