"""The stand-in record system's FHIR server: reading, paged searches by patient, RiskAssessments, and Bulk Data."""

import json
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from periop.platform.demo.authorisation import CLINICIAN, Authoriser
from periop.synthetic.hospital.feed import Resource

Casenotes = dict[str, list[Resource]]
"""Each patient's resources, by the patient's id."""
_PAGE_SIZE = 20


def _of_kind(kind: str, notes: Casenotes, patient_id: str | None = None) -> Iterator[Resource]:
    whose = notes.values() if patient_id is None else [notes.get(patient_id, [])]
    return (each for own in whose for each in own if each["resourceType"] == kind)


def record_routes(authoriser: Authoriser, notes: Casenotes) -> APIRouter:
    router, token = APIRouter(prefix="/fhir"), Depends(authoriser.patient_of)

    @router.get("/{kind}/{name}")
    def read(kind: str, name: str, own: Annotated[str | None, token]) -> Resource:
        clinician = {
            "resourceType": "Practitioner",
            "id": CLINICIAN,
            "name": [{"text": "the demo’s clinician"}],
        }
        for each in [clinician] if kind == "Practitioner" else _of_kind(kind, notes, own):
            if each["id"] == name:
                return each
        raise HTTPException(404)

    @router.get("/{kind}")
    def search(
        request: Request, kind: str, patient: str, own: Annotated[str | None, token], skip: int = 0
    ) -> Resource:
        if own not in (None, patient):
            raise HTTPException(403, "The token is for another patient.")
        found, end = list(_of_kind(kind, notes, patient)), skip + _PAGE_SIZE
        following = {"relation": "next", "url": str(request.url.include_query_params(skip=end))}
        return {
            **{"resourceType": "Bundle", "type": "searchset", "total": len(found)},
            "link": [{"relation": "self", "url": str(request.url)}, *[following] * (end < len(found))],
            "entry": [{"resource": each, "search": {"mode": "match"}} for each in found[skip:end]],
        }

    @router.post("/RiskAssessment", status_code=201)
    def create(assessment: Resource, own: Annotated[str | None, token]) -> Resource:
        if own is None or assessment.get("subject") != {"reference": f"Patient/{own}"}:
            raise HTTPException(403, "The token is for another patient.")
        if all(
            each["identifier"] != assessment["identifier"] for each in _of_kind("RiskAssessment", notes, own)
        ):
            notes[own].append(assessment | {"id": secrets.token_hex(8)})
        return assessment

    return router


def export_routes(authoriser: Authoriser, notes: Casenotes) -> APIRouter:
    """No record changes after it starts, so an export since then is empty."""
    exports: dict[str, dict[str, Any]] = {}
    started = datetime.now(UTC)

    def backend_service(own: Annotated[str | None, Depends(authoriser.patient_of)]) -> None:
        if own is not None:
            raise HTTPException(403, "The token is for one patient.")

    router = APIRouter(dependencies=[Depends(backend_service)])

    @router.get("/fhir/Patient/$export")
    def start(request: Request) -> Response:
        asked, name = request.query_params, secrets.token_hex(8)
        is_later = "_since" in asked and datetime.fromisoformat(asked["_since"]) > started
        counts = {
            kind: sum(1 for _ in _of_kind(kind, notes)) for kind in asked.get("_type", "Patient").split(",")
        }
        exports[name] = {
            **{"transactionTime": datetime.now(UTC).isoformat(), "requiresAccessToken": True, "error": []},
            "output": [
                {"type": kind, "url": f"{authoriser.address}/exports/{name}/{kind}", "count": count}
                for kind, count in counts.items()
                if count and not is_later
            ],
        }
        return Response(status_code=202, headers={"content-location": f"{authoriser.address}/exports/{name}"})

    @router.get("/exports/{name}")
    def manifest(name: str) -> dict[str, Any]:
        if name not in exports:
            raise HTTPException(404)
        return exports[name]

    @router.get("/exports/{name}/{kind}")
    def file(kind: str) -> Response:
        lines = "".join(json.dumps(each) + "\n" for each in _of_kind(kind, notes))
        return Response(lines, media_type="application/fhir+ndjson")

    return router
