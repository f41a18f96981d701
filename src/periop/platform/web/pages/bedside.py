"""The patient page. It shows no risk until this person has estimated it or declined to."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from periop.ehr.columns import OUTCOMES
from periop.errors import InputError
from periop.models.model import Model
from periop.platform.db import judgements
from periop.platform.db.access import record_access
from periop.platform.db.confirmations import record_confirmation
from periop.platform.db.judgements import LONGEST_COMMENT, REVEALED, Verdict
from periop.platform.db.models import live_models
from periop.platform.db.operations import (
    BookedOperation,
    as_predicted,
    find_operation,
    inputs_of,
    with_those_replaced,
)
from periop.platform.scores.questions import Scores
from periop.platform.scoring.explanation import explained, known_data
from periop.platform.scoring.gaps import not_measured
from periop.platform.scoring.rules import RecordRules
from periop.platform.web.access.gate import Principal
from periop.platform.web.browser import Fields, Pages
from periop.platform.web.fhir import Id
from periop.platform.web.pages.scores import read_answers, score_values
from periop.platform.web.plumbing import Platform
from periop.platform.web.risk_assessment import mark_of, to_be_written
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.text import printable

VERDICTS: dict[Verdict, str] = {"agree": "I agree", "too high": "Too high", "too low": "Too low"}


def current_operation(platform: Platform, operation_id: str) -> BookedOperation:
    """With any new records read."""
    for is_last in (False, True):
        with platform.database.reading() as connection:
            operation = find_operation(connection, operation_id)
        if operation is None or (operation.status == "withdrawn" and not operation.stale):
            raise HTTPException(404, "There is no such operation. Its booking may have been withdrawn.")
        if is_last or not operation.stale:
            break
        platform.rescorer.refresh([operation.patient_id])
    assert operation is not None
    return operation


def read_estimates(model: Model, fields: Mapping[str, str]) -> tuple[dict[str, float], dict[str, str]]:
    """The probabilities that were typed as percentages, and what is wrong with any of them."""
    risks, faults = {}, {}
    for outcome in model.reported:
        if text := fields.get(outcome.name, "").strip().removesuffix("%").strip():
            try:
                low, high, *_, unit = parse_quantity(text)
            except InputError:
                low, high, unit = 0, 1, ""
            if low == high and 0 <= low <= 100 and not unit:
                risks[outcome.name] = round(low / 100, 12)
            else:
                faults[outcome.name] = "Give one number from 0 to 100."
    return risks, faults or ({} if risks else {"": "Give an estimate for at least one outcome."})


def risk_values(
    operation: BookedOperation,
    inputs: Mapping[str, Any],
    scores: Scores,
    rules: RecordRules,
    now: datetime,
    shows_risks: bool,
    form: Mapping[str, Any],
) -> dict[str, Any]:
    """What ``operation.html`` needs whether or not anything is kept. ``inputs`` are the panel's."""
    prediction, lookups = operation.prediction, rules.settings.lookups
    shown = prediction if shows_risks else None
    return {
        "operation": operation,
        "synthetic": operation.is_synthetic,
        "is_overdue": operation.is_overdue(now),
        "shown": shown,
        "marks": [mark_of(operation, each) for each in to_be_written(operation) if shows_risks],
        **score_values(
            operation, scores, shows_risks=shows_risks, sent=form.get("sent"), faults=form.get("faults")
        ),
        "explained": shown and explained(shown.version.model, inputs, lookups),
        "not_measured": prediction and not_measured(prediction.version.model, inputs),
        "known": prediction and known_data(prediction.version.model, inputs, lookups),
        "faults": {},
    }


def _patient_page(
    browser: Pages,
    platform: Platform,
    request: Request,
    principal: Principal,
    operation: BookedOperation,
    **form: Any,
) -> Response:
    caller, prediction = principal.caller, operation.prediction
    with platform.database.reading() as connection:
        ids = with_those_replaced(connection, operation)
        own = judgements.estimates_by(connection, caller, ids)
        estimate = next((own[name] for name in ids if name in own), None)
        is_open = estimate is not None or not judgements.revealed_to(
            connection, caller, [operation]
        ).isdisjoint(ids)
        inputs = inputs_of(connection, prediction.id) if prediction else {}
        estimated = inputs_of(connection, estimate.prediction_id) if estimate else inputs
        # With no panel's risk there is nothing to estimate.
        shows_risks = (is_open or not prediction) and not operation.awaits_estimate and not platform.is_silent
        feedback = judgements.feedback_on(connection, ids) if shows_risks else []
        scores = live_models(connection)[1]
    judged = (prediction or next(iter(operation.assessed), None)) if shows_risks else None
    mine = [
        each
        for each in feedback
        if judged and (each.prediction_id, each.clinician, each.source) == (judged.id, caller.viewer, "page")
    ]
    about = [(operation.patient_id, operation.id)]
    record_access(
        platform.database, caller, "opened the patient's page", about, showed_risk=judged is not None
    )
    values = {
        **risk_values(operation, inputs, scores, platform.rules, platform.database.now(), shows_risks, form),
        "judged": judged,
        "is_open": is_open,
        "estimate": estimate,
        "is_other_operation": estimated.get("procedure") != inputs.get("procedure"),
        "feedback": feedback,
        "verdicts": VERDICTS,
        "longest_comment": LONGEST_COMMENT,
        "has_given_feedback": bool(mine),
        "typed": {"verdict": mine[-1].verdict, "comment": mine[-1].comment or ""} if mine else {},
    }
    return browser.page(request, principal, "operation.html", 422 if form else 200, **values | form)


def patient_routes(browser: Pages, platform: Platform) -> APIRouter:
    router = browser.router()
    reader, writer = Depends(browser.admit("read")), Depends(browser.form("write"))

    @router.get("/operations/{operation_id}")
    def show_operation(
        request: Request, principal: Annotated[Principal, reader], operation_id: Id
    ) -> Response:
        return _patient_page(browser, platform, request, principal, current_operation(platform, operation_id))

    @router.post("/operations/{operation_id}/estimate", dependencies=[reader])
    def give_estimate(
        request: Request, principal: Annotated[Principal, writer], operation_id: Id, fields: Fields
    ) -> Response:
        operation = current_operation(platform, operation_id)
        if operation.prediction is None or operation.status != "planned":
            raise HTTPException(409, "The estimate was not kept: the operation is no longer waiting for one.")
        risks, faults = read_estimates(operation.prediction.version.model, fields)
        if faults:
            return _patient_page(
                browser, platform, request, principal, operation, typed=fields, faults=faults
            )
        if not judgements.record_estimate(platform.database, principal.caller, operation, risks):
            with platform.database.reading() as connection:
                first = judgements.estimates_by(connection, principal.caller, [operation.id])[operation.id]
            if first.risks != risks:
                faults = {
                    "estimate": "That estimate was not kept: you have already given one, and it stands."
                }
                return _patient_page(browser, platform, request, principal, operation, faults=faults)
        return browser.redirect(request, f"operations/{operation_id}")

    @router.post("/operations/{operation_id}/reveal")
    def reveal(
        request: Request,
        principal: Annotated[Principal, Depends(browser.form("read"))],
        operation_id: Id,
        fields: Fields,
    ) -> Response:
        if "write" in principal.rights and any(fields.get(name, "").strip() for name in OUTCOMES):
            return give_estimate(request, principal, operation_id, fields)
        about = [(current_operation(platform, operation_id).patient_id, operation_id)]
        if not platform.is_silent:
            record_access(platform.database, principal.caller, REVEALED, about, showed_risk=True)
        return browser.redirect(request, f"operations/{operation_id}")

    return router


def answer_routes(browser: Pages, platform: Platform) -> APIRouter:
    router = browser.router()
    reader, writer = Depends(browser.admit("read")), Depends(browser.form("write"))

    @router.post("/operations/{operation_id}/answers", dependencies=[reader])
    def confirm_answers(
        request: Request, principal: Annotated[Principal, writer], operation_id: Id, fields: Fields
    ) -> Response:
        operation = current_operation(platform, operation_id)
        with platform.database.reading() as connection:
            scores = live_models(connection)[1]
        if operation.status != "planned" or not scores:
            raise HTTPException(
                409, "The answers were not kept: the operation is no longer waiting for them."
            )
        word, faults = read_answers(scores, fields, principal.signature, platform.database.now())
        if faults:
            return _patient_page(browser, platform, request, principal, operation, sent=fields, faults=faults)
        record_confirmation(platform.database, principal.caller, operation, word)
        platform.rescorer.refresh([operation.patient_id])
        return browser.redirect(request, f"operations/{operation_id}")

    return router


def feedback_routes(browser: Pages, platform: Platform) -> APIRouter:
    router = browser.router()
    reader, writer = Depends(browser.admit("read")), Depends(browser.form("write"))

    @router.post("/operations/{operation_id}/feedback", dependencies=[reader])
    def give_feedback(
        request: Request, principal: Annotated[Principal, writer], operation_id: Id, fields: Fields
    ) -> Response:
        # It is about the prediction that was on the page, even if a newer one has been made since.
        with platform.database.reading() as connection:
            seen = as_predicted(connection, printable(fields.get("prediction", "")))
        if seen is None or seen.id != operation_id:
            raise HTTPException(404, "There is no such prediction.")
        verdict = next((each for each in VERDICTS if each == fields.get("verdict")), None)
        comment = fields.get("comment", "").strip().replace("\r\n", "\n")
        if "withdraw" in fields:
            verdict, comment = None, ""
        elif not (verdict or comment) or len(comment) > LONGEST_COMMENT:
            faults = {
                "comment": f"Choose an answer, or write a comment of up to {LONGEST_COMMENT:,} characters."
            }
            operation = current_operation(platform, operation_id)
            return _patient_page(
                browser, platform, request, principal, operation, typed=fields, faults=faults
            )
        judgements.record_feedback(platform.database, principal.caller, seen, verdict, comment or None)
        return browser.redirect(request, f"operations/{operation_id}#feedback")

    return router
