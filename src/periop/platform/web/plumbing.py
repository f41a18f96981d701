"""What the platform's routes share."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from periop.errors import InputError, PeriopError, RemoteError, TableError
from periop.platform.db.database import Database
from periop.platform.db.models import live_version
from periop.platform.db.silence import is_silent
from periop.platform.scoring.rescoring import Rescorer
from periop.platform.scoring.rules import RecordRules
from periop.platform.web.access.gate import Gate
from periop.platform.web.config import Config
from periop.remote.calls import in_configuration
from periop.service.log import log

LARGEST_BUNDLE = 32 * 2**20
# As FHIR R4 and CDS Hooks lay down.
_STATUSES = {
    "fhir.several_matches": 412,
    "fhir.id_differs": 400,
    "fhir.unsupported_search": 400,
    "fhir.id_taken": 409,
    "cds.prefetch_incomplete": 412,
}
_JSON_TYPES = ("application/json", "application/fhir+json")


@dataclass(frozen=True)
class Platform:
    database: Database
    config: Config
    gate: Gate
    rescorer: Rescorer

    @classmethod
    def of(cls, database: Database, rules: RecordRules, config: Config) -> "Platform":
        return cls(database, config, Gate(database, config.issuers), Rescorer(database, rules))

    @property
    def rules(self) -> RecordRules:
        return self.rescorer.rules

    @property
    def has_panel(self) -> bool:
        with self.database.reading() as connection:
            return live_version(connection) is not None

    @property
    def is_silent(self) -> bool:
        """Risks are stored, and none may be shown."""
        return is_silent(self.database)


@dataclass(frozen=True)
class Refused:
    status: int
    message: str
    field: str | None = None


def router_refusing(answer: Callable[[Request, Refused], Response], prefix: str = "") -> APIRouter:
    """A router whose refusals take the form that its callers read."""

    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def handle_or_refuse(request: Request) -> Response:
                try:
                    return await handle(request)
                except (HTTPException, PeriopError, RequestValidationError) as error:
                    response = answer(request, refused_for(error))
                    response.headers.update(getattr(error, "headers", None) or {})
                    return response

            return handle_or_refuse

    return APIRouter(prefix=prefix, route_class=Route, include_in_schema=False)


def refused_for(error: Exception) -> Refused:
    match error:
        case HTTPException():
            return Refused(error.status_code, error.detail)
        case InputError():
            return Refused(_STATUSES.get(error.code, 422), str(error), error.field)
        case TableError():
            return Refused(422, str(error))
        case RemoteError():
            log.error("%s", said := in_configuration(error))
            return Refused(504 if error.code == "remote.slow" else 502, said)
        case RequestValidationError():
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"][1:]))
            return Refused(404 if fault["loc"][0] == "path" else 400, f"{place}: {fault['msg']}.", place)
    log.error("%s", error)
    return Refused(503, "The database cannot be used just now. Try again.")


async def _json_body(request: Request) -> bytes:
    # A page on another site cannot send these types without this server's leave.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() not in _JSON_TYPES:
        raise HTTPException(415, f"Send JSON, with the header Content-Type: {' or '.join(_JSON_TYPES)}.")
    return await request.body()


JsonBody = Annotated[bytes, Depends(_json_body)]
"""Put it after the caller among a route's parameters, so that a stranger's body is never read."""


def parsed(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
