"""The web application with the platform in it."""

from dataclasses import replace
from urllib.parse import urlsplit

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from periop.platform.web.browser import Browser
from periop.platform.web.cds import CdsOrigins, cds_routes
from periop.platform.web.fhir import fhir_routes
from periop.platform.web.pages.bedside import answer_routes, feedback_routes, patient_routes
from periop.platform.web.pages.performance import performance_routes
from periop.platform.web.pages.safety import safety_routes
from periop.platform.web.pages.worklist import worklist_routes
from periop.platform.web.plumbing import Platform
from periop.service.app import create_app
from periop.service.settings import Settings


def create_platform_app(settings: Settings, platform: Platform) -> FastAPI:
    browser = Browser(platform)
    pages = (
        browser.session_routes(),
        worklist_routes(browser),
        patient_routes(browser),
        answer_routes(browser),
        feedback_routes(browser),
        performance_routes(browser),
        safety_routes(browser),
    )
    public_host = urlsplit(platform.config.public_url or "").hostname
    names = (*settings.other_host_names, *filter(None, [public_host]))
    app = create_app(
        replace(settings, has_platform=True, other_host_names=names),
        [cds_routes(platform), fhir_routes(platform), *pages],
    )
    app.mount("/platform-static", StaticFiles(packages=[("periop.platform.web", "static")]))
    if platform.config.cds_origins:
        app.add_middleware(CdsOrigins, origins=platform.config.cds_origins)
    return app
