"""CDS Hooks 2.0: discovery, the patient-view service and its feedback."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AwareDatetime, BaseModel, Field, ValidationError, field_validator
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from periop.errors import InputError
from periop.platform.db.access import Caller
from periop.platform.db.judgements import LONGEST_COMMENT, CardFeedback, issue_cards, record_card_feedback
from periop.platform.db.operations import inputs_of
from periop.platform.fhir.entries import SHARED
from periop.platform.fhir.fetching import PatientSearch, kinds_to_read
from periop.platform.fhir.prefetch import TEMPLATES, read_prefetch
from periop.platform.fhir.references import ID
from periop.platform.scoring.batching import Batcher
from periop.platform.scoring.hooks import planned_operations
from periop.platform.web.access.gate import Principal, is_patient, practitioner
from periop.platform.web.cards import card
from periop.platform.web.fhir import Id, read_prediction
from periop.platform.web.plumbing import (
    LARGEST_BUNDLE,
    JsonBody,
    Platform,
    Refused,
    parsed,
    router_refusing,
)
from periop.remote.calls import client_of
from periop.service.faults import Fault, refusal
from periop.vocabulary.schema import faults_in
from periop.vocabulary.text import printable

SERVICE = "periop-risk"
_SECONDS_TO_FETCH = 5
_DISCOVERY = {
    "hook": "patient-view",
    "id": SERVICE,
    "title": "Risks after surgery",
    "description": "The risks of complications and death after each of the patient's planned operations.",
    "prefetch": TEMPLATES,
    "usageRequirements": "For a patient who is not stored, send all of the prefetch but appointments, unpaged, "
    "or fhirAuthorization for a server that periop is configured to call.",
}
_Body = TypeVar("_Body", bound=BaseModel)


class _Context(BaseModel):
    user: str = Field(alias="userId", min_length=1)
    patient: str = Field(alias="patientId", pattern=f"^(Patient/)?{ID}$")


class _Call(BaseModel):
    hook: Literal["patient-view"]
    instance: str = Field(alias="hookInstance", min_length=1)
    context: _Context
    prefetch: dict[str, Any] | None = None
    server: Any = Field(None, alias="fhirServer")
    access: Any = Field(None, alias="fhirAuthorization")


class _Coding(BaseModel):
    code: str = ""
    display: str = ""


class _Override(BaseModel):
    reason: _Coding = _Coding()
    comment: str = Field("", alias="userComment")


class _Item(BaseModel):
    card: str
    outcome: Literal["accepted", "overridden"]
    at: AwareDatetime = Field(alias="outcomeTimestamp")
    override: _Override = Field(_Override(), alias="overrideReason")

    @field_validator("at")
    @classmethod
    def _check_year(cls, at: AwareDatetime) -> AwareDatetime:
        if not 1900 <= at.year < 2900:
            raise ValueError("is not a plausible time")
        return at

    def kept(self) -> CardFeedback:
        reason = self.override.reason
        comment = ": ".join(filter(None, (reason.display or reason.code, self.override.comment)))
        return CardFeedback(
            printable(self.card).lower(), self.outcome, self.at, comment[:LONGEST_COMMENT] or None
        )


class _Feedback(BaseModel):
    feedback: list[_Item] = Field(min_length=1, max_length=1000)


def _read(kind: type[_Body], body: bytes) -> _Body:
    try:
        return kind.model_validate(parsed(body))
    except ValidationError as error:
        raise InputError("cds.malformed", "{faults}.", faults=faults_in(error)) from None


def _refusal(_: Request, refused: Refused) -> Response:
    return refusal(refused.status, [Fault(field=refused.field, message=refused.message)])


def _on_behalf_of(principal: Principal, user: str) -> Caller:
    """A user who is not named as a Practitioner might be any of those who use the pages."""
    if not principal.is_system:
        return principal.caller
    viewer = practitioner(user)
    return Caller(principal.caller.actor + ("" if viewer else f" for {printable(user)}"), viewer)


def _completed(platform: Platform, call: _Call, patient_id: str) -> dict[str, Any]:
    """The prefetch, with what it lacks fetched if the call grants that. No server is called but a configured one."""
    sent = call.prefetch or {}
    system = next((each for each in platform.config.record_systems if each.is_at(call.server)), None)
    token = call.access.get("access_token") if isinstance(call.access, dict) else None
    if system is None or not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
        return sent
    lacking = {*read_prefetch(sent).gaps, *SHARED}
    bearer = {"access_token": token, "token_type": "Bearer"}
    with client_of(system.servers, min(system.seconds, _SECONDS_TO_FETCH), token=bearer) as client:
        search = PatientSearch(client, system.fhir_base, patient_id, platform.rules.observation_codes)
        fetched = search.records(lacking.intersection(kinds_to_read(has_panel=platform.has_panel)))
    # A failure must not hide that what was sent is only a part.
    return (
        fetched
        | sent
        | {key: each for key, each in fetched.items() if each["resourceType"] != "OperationOutcome"}
    )


def _can_launch(platform: Platform, call: _Call) -> bool:
    return any(call.server is None or each.is_at(call.server) for each in platform.config.launchers)


def cds_routes(platform: Platform) -> APIRouter:
    router, database, batcher = router_refusing(_refusal), platform.database, Batcher()
    reader, writer = Depends(platform.gate.api("read")), Depends(platform.gate.api("write"))

    @router.get("/cds-services")
    async def discovery() -> Response:
        return JSONResponse({"services": [_DISCOVERY]})

    @router.post(f"/cds-services/{SERVICE}", max_body_size=LARGEST_BUNDLE)
    def patient_view(request: Request, principal: Annotated[Principal, reader], body: JsonBody) -> Response:
        call = _read(_Call, body)
        if is_patient(call.context.user) or platform.is_silent:
            return JSONResponse({"cards": []})
        caller, patient_id = (
            _on_behalf_of(principal, call.context.user),
            call.context.patient.removeprefix("Patient/"),
        )
        sent = _completed(platform, call, patient_id)
        with batcher.expecting():
            planned = planned_operations(platform.rescorer, batcher, patient_id, sent)
            names = issue_cards(database, caller, planned) if planned else []
        address, now = platform.config.address(request), database.now()
        return JSONResponse(
            {
                "cards": [
                    card(each, name, address, now, can_launch=_can_launch(platform, call))
                    for each, name in zip(planned, names, strict=True)
                ]
            }
        )

    @router.post(f"/cds-services/{SERVICE}/feedback")
    def card_feedback(principal: Annotated[Principal, writer], body: JsonBody) -> Response:
        items = [item.kept() for item in _read(_Feedback, body).feedback]
        kept = record_card_feedback(database, principal.caller, items)
        return JSONResponse({"kept": kept, "unknown": len(items) - kept})

    @router.get("/api/predictions/{prediction_id}")
    def prediction_with_inputs(principal: Annotated[Principal, reader], prediction_id: Id) -> Response:
        operation = read_prediction(platform, principal, prediction_id)
        prediction = operation.prediction
        assert prediction is not None
        with database.reading() as connection:
            inputs = inputs_of(connection, prediction_id)
        return JSONResponse(
            {"id": prediction.id, "patient": operation.patient_id, "booking": operation.request_id}
            | {"made_at": prediction.made_at.isoformat(), "model": prediction.version.model.name}
            | {"version": prediction.version.id, "standing": operation.standing}
            | {"risks": prediction.risks, "inputs": inputs, "gaps": prediction.gaps}
        )

    return router


class CdsOrigins:
    """Lets record systems that run in a browser call the CDS Hooks routes, and no others."""

    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self._app = app
        self._open = CORSMiddleware(app, origins, ["GET", "POST"], ["Authorization", "Content-Type"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._open if scope.get("path", "").startswith("/cds-services") else self._app)(
            scope, receive, send
        )
