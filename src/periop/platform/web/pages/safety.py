"""The safety officer's page: intended use, device status, flows of data and a starter hazard log."""

import tomllib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Depends, Request, Response

from periop.platform.db.models import live_models
from periop.platform.web.access.gate import Principal
from periop.platform.web.access.sign_in import Browser

_HEADINGS = {
    **{"hazard": "Hazard", "cause": "Cause", "harm": "Harm"},
    **{"controls": "periop's controls", "left": "Left to the hospital"},
}
_TO_FILL_IN = ("Severity", "Likelihood", "Owner", "Status")


@cache
def _content() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("safety.toml").read_text(encoding="utf-8"))


def safety_routes(browser: Browser) -> APIRouter:
    router, platform = browser.router(), browser.platform
    reader = Depends(platform.gate.page("read"))

    @router.get("/safety")
    def show_safety(request: Request, principal: Annotated[Principal, reader]) -> Response:
        with platform.database.reading() as connection:
            panel, scores = live_models(connection)
        values = {
            "live": [*scores.values(), *filter(None, [panel])],
            "release": version("periop"),
            "store": "an SQLite file" if platform.database.path else "PostgreSQL",
            "is_single_user": platform.gate.is_single_user,
        }
        return browser.page(request, principal, "safety.html", 200, **values, **_content())

    @router.get("/safety/hazards.csv", dependencies=[reader])
    def hazard_log() -> Response:
        log = pl.DataFrame(_content()["hazards"]).rename(_HEADINGS)
        log = log.with_columns(pl.lit(None, pl.String).alias(name) for name in _TO_FILL_IN)
        saved_as = {"content-disposition": 'attachment; filename="periop-hazards.csv"'}
        return Response(log.write_csv(include_bom=True), headers=saved_as, media_type="text/csv")

    return router
