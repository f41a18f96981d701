"""The JSON API."""

import json
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, TypeAdapter
from pydantic_core import PydanticCustomError

from periop.errors import InputError
from periop.models.model import Model
from periop.models.patient import PatientRisk, patient_risk, patient_risks
from periop.models.relations import Contradiction, Derivation
from periop.service.faults import REFUSALS, Refusal, parsed
from periop.service.pages import render
from periop.service.settings import Settings
from periop.vocabulary.inputs import TaggedInput

_LONGEST_ANSWER = 200
_EXAMPLE = {"age": 70, "asa": "III", "urgency": "urgent", "severity": "xmajor", "specialty": "colorectal"}
_EXAMPLE |= {"cancer": True}


def _answer(value: object) -> object:
    """One check in place of a union of types, whose refusal would name a field for each of them."""
    if isinstance(value, (list, dict)) or (isinstance(value, str) and not _is_short_text(value)):
        raise PydanticCustomError(
            "answer",
            f"An answer is a number, true, false, null, or text of up to {_LONGEST_ANSWER} characters",
        )
    return value


def _is_short_text(text: str) -> bool:
    """JSON can carry half of a surrogate pair, which is not text."""
    return len(text) <= _LONGEST_ANSWER and (text.isascii() or text.encode(errors="replace").decode() == text)


Answer = Annotated[
    object,
    PlainValidator(
        _answer,
        json_schema_input_type=Annotated[str, Field(max_length=_LONGEST_ANSWER)] | float | bool | None,
    ),
]
Answers = dict[Annotated[str, Field(max_length=_LONGEST_ANSWER)], Answer]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    model: str = Field(description="A model's name, or `model:outcome`.", examples=["sort"])
    assume_normal: bool = Field(False, description="Take missing POSSUM blood results as normal.")


class OnePatient(_Request):
    """Answers are spelt as in a table, and may carry a unit: `"120 g/L"`. One that is absent is unknown,
    and gives a range. One that is null was not measured, and takes the model's own term for that if it has one.
    """

    answers: Answers = Field(examples=[_EXAMPLE])
    explain: bool = Field(False, description="Also say what drives the risk.")


class Batch(_Request):
    """Each patient's answers."""

    patients: list[Answers] = Field(examples=[[_EXAMPLE]])


class BatchRisks(BaseModel):
    """A result for every patient, in the order in which they were sent."""

    results: list[PatientRisk]


class OutcomeSummary(BaseModel):
    """Ask for an outcome as `model:outcome`. The first is the default, except in a panel."""

    name: str
    label: str
    mortality: bool
    horizon_days: int | None
    cut_off: float | None


class ModelSummary(BaseModel):
    """What a model asks, what it predicts, and for whom."""

    name: str
    title: str
    population: str
    citation: str
    confirmation: str
    audit_only: bool
    retrospective: bool
    panel: bool
    outcomes: list[OutcomeSummary]
    inputs: list[TaggedInput]
    optional: list[str]
    derivations: list[Derivation]
    contradictions: list[Contradiction]


class Health(BaseModel):
    status: Literal["ok"]
    version: str


def _summary(model: Model) -> ModelSummary:
    fields: dict[str, Any] = {name: getattr(model, name) for name in ModelSummary.model_fields}
    optional = list(filter(model.is_optional, model.questions))
    return ModelSummary.model_validate(
        fields | {"outcomes": model.reported, "optional": optional}, from_attributes=True
    )


def guide_routes(settings: Settings) -> APIRouter:
    """The API as a page for people to read."""
    router = APIRouter(include_in_schema=False)

    @router.get("/api")
    def guide(request: Request) -> HTMLResponse:
        example = json.dumps({"model": "sort", "answers": _EXAMPLE})
        paths = {
            path: each for path, each in request.app.openapi()["paths"].items() if path.startswith("/api/")
        }
        return HTMLResponse(render("api.html", settings=settings, paths=paths, example=example))

    return router


def api_routes(settings: Settings) -> APIRouter:
    router = APIRouter(prefix="/api")
    summaries = {name: _summary(model) for name, model in settings.models.items()}
    well = Health(status="ok", version=version("periop"))
    as_json = TypeAdapter(PatientRisk).serializer.to_json
    limits = settings.limits

    # Pydantic reads this body itself: FastAPI's way of binding one takes as long as the risk does.
    content = {"application/json": {"schema": OnePatient.model_json_schema()}}
    takes_one_patient = {"requestBody": {"required": True, "content": content}}

    @router.post("/risk", response_model=PatientRisk, responses=REFUSALS, openapi_extra=takes_one_patient)
    async def score_one(request: Request) -> Response:
        """One patient's risk. With answers missing, the lowest and highest that are possible."""
        body = parsed(OnePatient, await request.body())
        target = settings.target(body.model)
        given, outcome = body.answers.items(), target.outcome.name
        work = partial(patient_risk, target.model, outcome, given, body.assume_normal, explain=body.explain)
        # A full set of answers takes less time than a change of thread. The search for a range takes more.
        is_quick = len(given) >= len(target.model.terms_on) and None not in body.answers.values()
        try:
            result = work() if is_quick else await run_in_threadpool(work)
        except InputError as error:
            raise error.within("answers") from error
        return Response(as_json(result), media_type="application/json")

    @router.post("/risks", responses=REFUSALS, max_body_size=limits.batch_bytes)
    def score_batch(body: Batch) -> BatchRisks:
        """Many patients' risks. One whose answers cannot be understood gets a note, and the rest are scored."""
        target = settings.target(body.model)
        if len(body.patients) > limits.batch_patients:
            raise InputError(
                "api.batch_too_large",
                "Send up to {batch_patients:,} patients at a time.",
                batch_patients=limits.batch_patients,
                field="patients",
            )
        try:
            results = patient_risks(
                target.model, target.outcome.name, body.patients, assume_normal=body.assume_normal
            )
        except InputError as error:
            raise error.within("patients") from error
        return BatchRisks.model_construct(results=results)

    @router.get("/models")
    async def list_models() -> list[ModelSummary]:
        """The models on offer."""
        return list(summaries.values())

    @router.get("/models/{name}", responses={404: {"model": Refusal}, 422: REFUSALS[422]})
    async def describe_model(name: str) -> ModelSummary:
        """One model, with the answers that each input takes."""
        if name not in summaries:
            raise HTTPException(404, "There is no such model. /api/models lists them.")
        return summaries[name]

    @router.get("/health")
    async def health() -> Health:
        """Answers whenever the server is up."""
        return well

    return router
