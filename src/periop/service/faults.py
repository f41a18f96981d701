"""The one form in which a request is refused."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from periop.errors import InputError

_MOST_FAULTS = 20
_Body = TypeVar("_Body", bound=BaseModel)


class Fault(BaseModel):
    """One thing that is wrong with a request."""

    field: str | None = Field(description="Its place in the body, such as `answers.asa`.")
    message: str
    code: str = Field("request.invalid", description="Which fault this is. It outlasts a change of wording.")


class Refusal(BaseModel):
    """Why a request was refused."""

    errors: list[Fault]


REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"model": Refusal, "description": "The body cannot be read."},
    413: {"description": "The body is too large.", "content": {"text/plain": {}}},
    422: {"model": Refusal, "description": "A field is missing, unknown or cannot be understood."},
}


def refusal(status: int, faults: Sequence[Fault], headers: Mapping[str, str] | None = None) -> Response:
    # json's escapes can write any text back, even half of a surrogate pair.
    body = json.dumps({"errors": [vars(fault) for fault in faults]})
    return Response(body, status, headers, media_type="application/json")


def parsed(schema: type[_Body], body: bytes) -> _Body:
    """A JSON body, refused as FastAPI would refuse it."""
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        raise RequestValidationError(
            [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
        ) from error


def add_fault_handlers(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_value(_: Request, error: InputError) -> Response:
        return refusal(422, [Fault.model_construct(field=error.field, message=str(error), code=error.code)])

    @app.exception_handler(RequestValidationError)
    async def bad_body(_: Request, error: RequestValidationError) -> Response:
        return refusal(422, [_fault(each) for each in error.errors()[:_MOST_FAULTS]])

    @app.exception_handler(HTTPException)
    async def other(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, [Fault(field=None, message=error.detail)], error.headers)


def _fault(error: Mapping[str, Any]) -> Fault:
    place = ".".join(map(str, error["loc"][1:]))
    if error["type"] == "json_invalid":
        return Fault(field=None, message=f"The body is not valid JSON: {error['ctx']['error']}.")
    if not place:
        return Fault(
            field=None, message="Send a JSON object, with the header Content-Type: application/json."
        )
    return Fault.model_construct(field=place, message=error["msg"])
