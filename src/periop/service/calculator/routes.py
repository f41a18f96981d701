"""The calculator's page, and the two requests that it makes. Patients' values travel only in their bodies."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from periop.reports.formats import in_a_sentence
from periop.service.calculator import drawing, record
from periop.service.calculator.assessment import Assessment, Sheet
from periop.service.calculator.form import Form
from periop.service.pages import render
from periop.service.settings import Settings


class Update(BaseModel):
    """The parts of the page that follow the answers. The three kinds of remark go by the questions' keys."""

    results: str
    glance: str
    handout: str
    faults: dict[str, str]
    hints: dict[str, str]
    doubts: dict[str, str]
    shows_risk: bool


class Search(BaseModel):
    text: str = Field(max_length=500)


class Match(BaseModel):
    """An operation, with the answers that it settles."""

    name: str
    detail: str
    answers: dict[str, str]


def calculator_routes(settings: Settings) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    form = Form(settings.targets)

    def update_for(sheet: Sheet) -> Update:
        assessment = Assessment(settings, form, sheet)
        values = {"assessment": assessment, "drawing": drawing, "record": record, "lower": in_a_sentence}
        return Update(
            results=render("results.html", **values),
            glance=render("glance.html", **values),
            handout=render("handout.html", **values).strip(),
            faults=assessment.faults,
            hints=assessment.hints,
            doubts={key: sentence for keys, sentence in assessment.doubts for key in keys},
            shows_risk=assessment.shown is not None,
        )

    start = update_for(Sheet(models=list(settings.chosen)))
    page = render("calculator.html", settings=settings, form=form, start=start)

    @router.get("/")
    async def calculator() -> HTMLResponse:
        return HTMLResponse(page)

    @router.post("/calculator/results")
    def results(sheet: Sheet) -> Update:
        if sheet.edition not in (None, form.edition):
            raise HTTPException(409, "The server now has other models. Reload this page, and answer again.")
        return update_for(sheet)

    @router.post("/calculator/operations")
    def operations(search: Search) -> list[Match]:
        matches = []
        for operation in settings.procedures.search(search.text):
            allowed = {"severity": operation.severity, "specialty": operation.specialty}
            answers = {name: levels[0] for name, levels in allowed.items() if len(levels) == 1}
            detail = " · ".join(" or ".join(levels) for levels in allowed.values() if levels)
            detail = detail.replace("xmajor", "extra major")
            matches.append(Match(name=operation.name, detail=detail, answers=answers))
        return matches

    return router
