"""The web application with the platform in it."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles

from periop.platform.web.access.sign_in import Browser, openid_routes, session_routes
from periop.platform.web.cds import CdsOrigins, cds_routes
from periop.platform.web.config import Config
from periop.platform.web.fhir import fhir_routes
from periop.platform.web.pages.bedside import answer_routes, feedback_routes, patient_routes
from periop.platform.web.pages.performance import performance_routes
from periop.platform.web.pages.safety import safety_routes
from periop.platform.web.pages.worklist import worklist_routes
from periop.platform.web.plumbing import Platform
from periop.platform.web.smart.charts import Charts
from periop.platform.web.smart.choosing import choosing_routes
from periop.platform.web.smart.kept import KeptCharts
from periop.platform.web.smart.launching import launch_routes
from periop.platform.web.smart.write_back import write_back_routes
from periop.service.app import create_app
from periop.service.settings import Settings


def create_platform_app(settings: Settings, platform: Platform) -> FastAPI:
    browser = Browser(platform)
    routers = [
        *(routes(platform) for routes in (cds_routes, fhir_routes)),
        *(routes(browser) for routes in (session_routes, openid_routes)),
        *(routes(browser) for routes in (worklist_routes, performance_routes, safety_routes)),
        *(routes(browser, platform) for routes in (patient_routes, answer_routes, feedback_routes)),
        *_smart_routes(KeptCharts(platform)),
    ]
    app = _app(replace(settings, has_platform=True), platform.config, routers)
    if platform.config.cds_origins:
        app.add_middleware(CdsOrigins, origins=platform.config.cds_origins)
    return app


def create_launch_app(settings: Settings, charts: Charts) -> FastAPI:
    """With no database: the calculator, and the launch."""
    return _app(settings, charts.config, _smart_routes(charts))


def _smart_routes(charts: Charts) -> list[APIRouter]:
    own = (launch_routes, choosing_routes, write_back_routes)
    return [*(routes(charts) for routes in own), *charts.operation_routes()]


def _app(settings: Settings, config: Config, routers: Sequence[APIRouter]) -> FastAPI:
    names = (*settings.other_host_names, *filter(None, [urlsplit(config.public_url or "").hostname]))
    app = create_app(replace(settings, other_host_names=names), routers)
    app.mount("/platform-static", StaticFiles(packages=[("periop.platform.web", "static")]))
    return app
