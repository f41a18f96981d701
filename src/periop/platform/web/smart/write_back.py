"""Writing a launch's assessments to the record system, as RiskAssessments."""

import uuid
from dataclasses import replace
from typing import Any

import httpx2
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from periop.errors import RemoteError
from periop.platform.db.operations import BookedOperation, StoredPrediction
from periop.platform.web.access.sessions import Session, Visit
from periop.platform.web.browser import Fields
from periop.platform.web.risk_assessment import mark_of, risk_assessment, to_be_written
from periop.platform.web.smart.charts import Charts
from periop.remote.calls import FHIR_JSON, calling, in_configuration, json_of

_URI = "urn:ietf:rfc:3986"


def write_back_routes(charts: Charts) -> APIRouter:
    router = charts.router()

    @router.post("/operations/{operation_id}/write", dependencies=[Depends(charts.form("write"))])
    def write(request: Request, operation_id: str, fields: Fields) -> Response:
        session, visit, system = charts.launched(request)
        if not system.write_back or charts.is_silent:
            raise HTTPException(403, "periop is not set to write to the record system.")
        operation = next((each for each in charts.planned(visit) if each.id == operation_id), None)
        predictions = (
            {mark_of(operation, each): each for each in to_be_written(operation)} if operation else {}
        )
        if operation is None or not predictions or list(predictions) != fields.get("marks", "").split():
            raise HTTPException(
                409, "Nothing was written: the assessment has changed. Go back and reload the page."
            )
        charts.log_writing(session, operation)
        try:
            with system.client(
                system.fhir_base, system.endpoints(), system.seconds, token=visit.token, leeway=0
            ) as client:
                for mark in [each for each in predictions if each not in visit.written]:
                    name = uuid.UUID(mark[:32], version=4).urn
                    # If an answer is lost, writing again makes no second copy.
                    headers = {
                        "content-type": FHIR_JSON,
                        "accept": FHIR_JSON,
                        "if-none-exist": f"identifier={_URI}|{name}",
                    }
                    resource = _as_theirs(operation, predictions[mark], session, visit, name)
                    with calling(system.fhir_base):
                        try:
                            answer = client.post(
                                f"{system.fhir_base}/RiskAssessment",
                                json=resource,
                                headers=headers,
                                follow_redirects=False,
                            )
                        finally:
                            visit.token = dict(client.token or {})
                        _check_taken(answer)
                    charts.note_written(session, visit, operation, mark)
        except RemoteError as error:
            raise HTTPException(502, _not_written(error)) from None
        finally:
            charts.save(request, session)
        return charts.redirect(request, f"operations/{operation_id}#written")

    return router


def _check_taken(answer: httpx2.Response) -> None:
    """A gateway's sign-in page comes with a 200 too."""
    if answer.raise_for_status().status_code == 200 and answer.content.strip():
        body = json_of(answer)
        has_failed = any(each["severity"] in ("error", "fatal") for each in body.get("issue", ()))
        if has_failed or body["resourceType"] not in ("RiskAssessment", "OperationOutcome"):
            raise ValueError


def _not_written(error: RemoteError) -> str:
    if error.code == "remote.no_token" or error.fields.get("status") == 401:
        return "The risk was not written: the record system's permission has lapsed. Open periop again from the chart."
    return f"The risk may not have been written. {in_configuration(error)} Go back to try again."


def _as_theirs(
    operation: BookedOperation, prediction: StoredPrediction, session: Session, visit: Visit, name: str
) -> dict[str, Any]:
    """It names the patient, the booking and the clinician as the record system does."""
    resource = risk_assessment(replace(operation, prediction=prediction))
    del resource["id"], resource["basedOn"]
    resource["note"].insert(0, {"text": f"For this operation: {operation.details['description']}."})
    resource |= {
        "identifier": [{"system": _URI, "value": name}],
        "subject": {"reference": f"Patient/{visit.patient}"},
    }
    if operation.request_id in visit.bookings:
        resource["basedOn"] = {"reference": f"ServiceRequest/{operation.request_id}"}
    if session.caller.known_to_ehr:
        resource["performer"] = {"reference": session.caller.viewer}
    return resource
