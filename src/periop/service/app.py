"""The web application. Another part of the service adds itself as a router."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from periop.reports.document import DISCLAIMER
from periop.service.api import api_routes, guide_routes
from periop.service.calculator.routes import calculator_routes
from periop.service.faults import add_fault_handlers
from periop.service.guards import Discretion
from periop.service.settings import Settings
from periop.service.uploads.routes import upload_routes


def create_app(settings: Settings | None = None, routers: Sequence[APIRouter] = ()) -> FastAPI:
    """The calculator, the spreadsheet page and the API, and any other ``routers`` behind the same guards.

    A route that needs a larger body than the default says so with ``max_body_size``.
    """
    settings = settings or Settings.load()
    app = FastAPI(
        title="periop",
        summary="Surgical risk for one patient or a batch. Risks are probabilities from 0 to 1.",
        description=DISCLAIMER,
        version=version("periop"),
        # FastAPI's own documentation pages load scripts from elsewhere, and its telemetry records bad values.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        middleware=[
            Middleware(Discretion),
            Middleware(TrustedHostMiddleware, allowed_hosts=settings.host_names, www_redirect=False),
            Middleware(RequestBodyLimitMiddleware, max_body_size=settings.limits.body_bytes),
        ],
    )
    add_fault_handlers(app)
    own = (api_routes, guide_routes, calculator_routes, upload_routes)
    for router in (*routers, *(routes(settings) for routes in own)):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("periop.service", "static")]))
    return app
