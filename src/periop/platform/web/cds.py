"""CDS Hooks 2.0: discovery, the patient-view service and its feedback. ``fhirServer`` is never read or called."""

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
from periop.platform.fhir.prefetch import TEMPLATES
from periop.platform.fhir.references import ID
from periop.platform.scoring.hooks import planned_operations
from periop.platform.web.cards import card
from periop.platform.web.fhir import Id, read_prediction
from periop.platform.web.gate import Principal, is_patient, practitioner, printable
from periop.platform.web.plumbing import (
    LARGEST_BUNDLE,
    JsonBody,
    Platform,
    Refused,
    parsed,
    router_refusing,
)
from periop.service.faults import Fault, refusal
from periop.vocabulary.schema import faults_in

SERVICE = "periop-risk"
_DISCOVERY = {
    "hook": "patient-view",
    "id": SERVICE,
    "title": "Risks after surgery",
    "description": "The risks of complications and death after each of the patient's planned operations.",
    "prefetch": TEMPLATES,
    "usageRequirements": "For a patient who is not stored, all of the prefetch but appointments is needed, unpaged.",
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


def cds_routes(platform: Platform) -> APIRouter:
    router, database = router_refusing(_refusal), platform.database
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
        planned = planned_operations(platform.rescorer, patient_id, call.prefetch or {})
        names = issue_cards(database, caller, planned) if planned else []
        address, now = platform.address(request), database.now()
        return JSONResponse(
            {"cards": [card(each, name, address, now) for each, name in zip(planned, names, strict=True)]}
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
