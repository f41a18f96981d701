"""The page on how the live predictions have done, and each outcome's full reports."""

import threading
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse

from periop.ehr.columns import OUTCOMES
from periop.platform.db.access import record_access
from periop.platform.db.judgements import latest_comments
from periop.platform.performance.review import LiveReview, review
from periop.platform.web.access.gate import Principal
from periop.platform.web.access.sign_in import Browser
from periop.platform.web.pages.bedside import VERDICTS
from periop.reports.builders import document_of
from periop.reports.document import Chart, Document
from periop.reports.rendering.page import render_page

_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
_COMMENTS = 100
_CHARTS = ("calibration", "vlad", "cusum")
# Matplotlib's style is global, and a review of many patients is heavy.
_one_at_a_time = threading.Lock()


def _report(found: LiveReview, outcome: str, model: str, kind: str) -> Document:
    return document_of((found.validation if kind == "validation" else found.monitoring)(outcome, model))


def _model(found: LiveReview, version: str) -> str:
    """The model of this version, or else the one that was used last."""
    labels = _labels(found)
    return next((label for label in labels if version and label.endswith(version)), next(iter(labels), ""))


def _labels(found: LiveReview) -> list[str]:
    return [*(label for label, each in found.scores.items() if each.n), *found.by_version]


def _choices(found: LiveReview, model: str) -> dict[str, str]:
    """The outcomes that some patients have had and some have not."""
    if score := found.scores.get(model):
        return {"death": score.outcome} if 0 < score.events < score.n else {}
    return {
        name: OUTCOMES[name]
        for name, each in found.by_version.get(model, {}).items()
        if 0 < each.events < each.n
    }


def performance_routes(browser: Browser) -> APIRouter:
    router, platform = browser.router(), browser.platform
    reader = Depends(platform.gate.page("read"))

    def reviewed(principal: Principal) -> LiveReview:
        record_access(platform.database, principal.caller, "saw the model's performance")
        return review(platform.database, platform.rules)

    @router.get("/performance")
    def show_performance(
        request: Request, principal: Annotated[Principal, reader], outcome: str = "", version: str = ""
    ) -> Response:
        with _one_at_a_time:
            found = reviewed(principal)
            model = _model(found, version)
            choices = _choices(found, model)
            chosen = outcome if outcome in choices else next(iter(choices), None)
            reports = (
                [_report(found, chosen, model, kind) for kind in ("validation", "monitoring")]
                if chosen
                else []
            )
            blocks = (block for report in reports for block in report.blocks())
            charts = [block for block in blocks if isinstance(block, Chart) and block.name in _CHARTS]
            values = {"document": document_of(found), "choices": choices, "chosen": chosen, "charts": charts}
            values |= {"model": model, "models": {label: label.split()[-1] for label in _labels(found)}}
            return browser.page(
                request, principal, "performance.html", 200, synthetic=found.synthetic, **values
            )

    @router.get("/comments")
    def show_comments(
        request: Request,
        principal: Annotated[Principal, reader],
        page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    ) -> Response:
        with platform.database.reading() as connection:
            found = (
                []
                if platform.is_silent
                else latest_comments(connection, (page - 1) * _COMMENTS, _COMMENTS + 1)
            )
        # A comment may quote the risk.
        about = {(each.patient_id, each.operation_id) for each in found[:_COMMENTS]}
        record_access(platform.database, principal.caller, "read the comments", about, showed_risk=True)
        values = {"comments": found[:_COMMENTS], "page": page, "has_more": len(found) > _COMMENTS}
        return browser.page(request, principal, "comments.html", 200, verdicts=VERDICTS, **values)

    @router.get("/performance/{outcome}/{kind}")
    def show_report(
        principal: Annotated[Principal, reader],
        outcome: str,
        kind: Literal["validation", "monitoring"],
        version: str = "",
    ) -> Response:
        with _one_at_a_time:
            found = reviewed(principal)
            page = render_page(_report(found, outcome, _model(found, version), kind))
        return HTMLResponse(page, headers={"content-security-policy": _REPORT_POLICY})

    return router
