"""The FHIR routes: Bundles in, RiskAssessments out."""

import json
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response

from periop.errors import InputError
from periop.platform.db.access import record_access
from periop.platform.db.operations import BookedOperation, as_predicted, find_patient, predictions_for
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.entries import KEPT, KeptResource
from periop.platform.fhir.ingestion import Fate, ingest
from periop.platform.fhir.references import AWAITED, ID, referent
from periop.platform.web.access.gate import Principal
from periop.platform.web.plumbing import (
    LARGEST_BUNDLE,
    JsonBody,
    Platform,
    Refused,
    parsed,
    refused_for,
    router_refusing,
)
from periop.platform.web.risk_assessment import risk_assessment

Id = Annotated[str, Path(pattern=f"^{ID}$")]
_ISSUES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    409: "conflict",
    412: "multiple-matches",
    413: "too-long",
    415: "not-supported",
    503: "transient",
}
_REMARKS = {
    "unchanged": ("information", "It is already held."),
    "exists": ("information", "A resource meets ifNoneExist, and was left as it is. To change it, use PUT."),
    "absent": ("information", "No resource meets the search, so none was deleted."),
    "outdated": (
        "warning",
        "It was not applied: a later version is held, or this very Bundle has come before.",
    ),
    "ignored": ("information", f"It was not kept. periop keeps patients' {', '.join(KEPT)}."),
}
_WAITING = ("warning", "No Patient has the identifier that it names. It is kept, and counts once one has.")
_SEARCHED_BY = {"patient", "subject", "_count", "_offset", "_format"}


def _fhir(resource: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(resource), status, media_type="application/fhir+json")


def _outcome(severity: str, code: str, message: str, field: str | None = None) -> dict[str, Any]:
    issue = {"severity": severity, "code": code, "diagnostics": message} | (
        {"expression": [field]} if field else {}
    )
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def _error(refused: Refused) -> dict[str, Any]:
    return _outcome("error", _ISSUES.get(refused.status, "invalid"), refused.message, refused.field)


def _refusal(_: Request, refused: Refused) -> Response:
    return _fhir(_error(refused), refused.status)


def _entry_response(entry: KeptResource | InputError | None, fate: Fate) -> dict[str, Any]:
    if isinstance(entry, InputError):
        refused = refused_for(entry)
        return {
            "response": {
                "status": f"{refused.status} {HTTPStatus(refused.status).phrase}",
                "outcome": _error(refused),
            }
        }
    response: dict[str, Any] = {"status": "201 Created" if fate == "created" else "200 OK"}
    if entry:
        response["location"] = f"{entry.kind}/{entry.id}"
    is_waiting = entry and str(entry.patient_id).startswith(AWAITED)
    if remark := _REMARKS.get(fate, _WAITING if is_waiting else None):
        response["outcome"] = _outcome(remark[0], "informational", remark[1])
    return {"response": response}


def _check_not_silent(platform: Platform) -> None:
    """An empty answer would say that the patient has no risk on record."""
    if platform.is_silent:
        raise HTTPException(403, "periop is in silent mode, in which risks are stored and none is shown.")


def read_prediction(platform: Platform, principal: Principal, prediction_id: str) -> BookedOperation:
    _check_not_silent(platform)
    with platform.database.reading() as connection:
        operation = as_predicted(connection, prediction_id)
    if operation is None:
        raise HTTPException(404, "There is no such prediction.")
    about = [(operation.patient_id, operation.id)]
    record_access(platform.database, principal.caller, "read a prediction", about, showed_risk=True)
    return operation


def _predictions(platform: Platform, named: str) -> list[BookedOperation]:
    _check_not_silent(platform)
    kind, patient_id = referent(named if "/" in named else f"Patient/{named}")
    if kind != "Patient" or patient_id is None:
        raise HTTPException(400, "Name one patient, as in RiskAssessment?patient=123.")
    platform.rescorer.refresh([patient_id])
    with platform.database.reading() as connection:
        patient = find_patient(connection, patient_id)
        return [] if patient is None else predictions_for(connection, patient.person_id)


def fhir_routes(platform: Platform) -> APIRouter:
    router = router_refusing(_refusal)
    reader, writer = Depends(platform.gate.api("read")), Depends(platform.gate.api("write"))

    @router.post("/fhir", max_body_size=LARGEST_BUNDLE)
    @router.post("/fhir/Bundle", max_body_size=LARGEST_BUNDLE)
    def post_bundle(request: Request, principal: Annotated[Principal, writer], body: JsonBody) -> Response:
        if not principal.is_system:
            raise HTTPException(403, "Records are posted by systems, and this token is a person's.")
        bundle = read_bundle(parsed(body))
        receipt = ingest(platform.database, bundle, principal.caller)
        if "respond-async" not in request.headers.get("prefer", ""):
            platform.rescorer.refresh(receipt.patients)
        answer = {
            "resourceType": "Bundle",
            "type": f"{'batch' if bundle.is_batch else 'transaction'}-response",
        }
        entries = list(map(_entry_response, receipt.entries, receipt.fates))
        return _fhir(answer | ({"entry": entries} if entries else {}))

    @router.get("/fhir/RiskAssessment/{prediction_id}")
    def read_risk_assessment(principal: Annotated[Principal, reader], prediction_id: Id) -> Response:
        return _fhir(risk_assessment(read_prediction(platform, principal, prediction_id)))

    @router.get("/fhir/RiskAssessment")
    def search_risk_assessments(
        request: Request,
        principal: Annotated[Principal, reader],
        most: Annotated[int, Query(alias="_count", ge=0, le=1000)] = 50,
        skip: Annotated[int, Query(alias="_offset", ge=0)] = 0,
    ) -> Response:
        asked = request.query_params
        named = [*asked.getlist("patient"), *asked.getlist("subject")]
        if set(asked) - _SEARCHED_BY or len(named) != 1:
            raise HTTPException(400, "Search by one patient, and optionally _count. The latest comes first.")
        found = _predictions(platform, named[0])
        shown, base = found[skip : skip + most], f"{platform.config.address(request)}/fhir/RiskAssessment"
        about = {(each.patient_id, each.id) for each in shown or found}
        record_access(
            platform.database, principal.caller, "searched predictions", about, showed_risk=bool(shown)
        )
        pages = {"self": skip} | ({"next": skip + most} if shown and skip + most < len(found) else {})
        links = [
            {
                "relation": name,
                "url": f"{base}?{urlencode({'patient': named[0], '_count': most, '_offset': start})}",
            }
            for name, start in pages.items()
        ]
        entries = [
            {"fullUrl": f"{base}/{each['id']}", "resource": each, "search": {"mode": "match"}}
            for each in map(risk_assessment, shown)
        ]
        answer = {"resourceType": "Bundle", "type": "searchset", "total": len(found), "link": links}
        return _fhir(answer | ({"entry": entries} if entries else {}))

    @router.get("/fhir/metadata")
    async def capabilities(request: Request) -> Response:
        return _fhir(
            _capabilities(f"{platform.config.address(request)}/fhir", f"{platform.database.now():%Y-%m-%d}")
        )

    return router


def _kept(kind: str) -> dict[str, Any]:
    deletes = kind != "Patient"
    return {
        "type": kind,
        "documentation": "Only within a Bundle.",
        "interaction": [{"code": code} for code in ("create", "update", *["delete"] * deletes)],
        **dict.fromkeys(("updateCreate", "conditionalCreate", "conditionalUpdate"), True),
        "conditionalDelete": "single" if deletes else "not-supported",
        "referencePolicy": ["literal", "logical"],
    }


def _capabilities(base: str, today: str) -> dict[str, Any]:
    assessments = {
        "type": "RiskAssessment",
        "documentation": "probabilityDecimal is a percentage: 3.2 means 3.2%.",
        "interaction": [{"code": "read"}, {"code": "search-type"}],
        "searchParam": [{"name": name, "type": "reference"} for name in ("patient", "subject")],
    }
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": today,
        "kind": "instance",
        "software": {"name": "periop", "version": version("periop")},
        "implementation": {"description": "Risks after surgery", "url": base},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [
            {
                "mode": "server",
                "documentation": "A Bundle other than a batch is kept whole or not at all.",
                "security": {"description": "Send the header Authorization: Bearer TOKEN."},
                "resource": [assessments, *map(_kept, KEPT)],
                "interaction": [{"code": "transaction"}, {"code": "batch"}],
            }
        ],
    }
