"""The launch's patient: which of their operations is meant, or naming one where none is booked."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from periop.ehr.sources.fhir.revisions import IN_ERROR
from periop.platform.db.operations import BookedOperation
from periop.platform.fhir.bookings import BOOKED_HERE, SURGICAL, booking_of
from periop.platform.web.access.gate import Principal
from periop.platform.web.access.sessions import Visit
from periop.platform.web.browser import Fields
from periop.platform.web.smart.charts import Charts

_LONGEST_NAME = 300
_FURTHEST_AHEAD = timedelta(days=5 * 365)


def _choice(
    charts: Charts,
    request: Request,
    principal: Principal,
    typed: Mapping[str, str],
    faults: Mapping[str, str],
) -> Response:
    planned = charts.planned(charts.launched(request)[1])
    values: dict[str, Any] = {
        "operations": planned,
        "synthetic": any(each.is_synthetic for each in planned),
        "names": sorted({each.name for each in charts.rules.procedures.operations}),
        **{"booked_here": BOOKED_HERE, "longest_name": _LONGEST_NAME, "typed": typed, "faults": faults},
    }
    return charts.page(request, principal, "choose.html", 422 if faults else 200, **values)


def choosing_routes(charts: Charts) -> APIRouter:
    router, writer = charts.router(), Depends(charts.form("write"))

    @router.get("/patient")
    def show_operations(
        request: Request, principal: Annotated[Principal, Depends(charts.admit("read"))]
    ) -> Response:
        return _choice(charts, request, principal, {}, {})

    @router.post("/patient")
    def name_operation(request: Request, principal: Annotated[Principal, writer], fields: Fields) -> Response:
        session, visit, _ = charts.launched(request)
        name, day = " ".join(fields.get("name", "").split())[:_LONGEST_NAME], fields.get("day", "").strip()
        booking = _booking(visit, BOOKED_HERE + secrets.token_hex(12), "active") | {
            "category": [{"coding": [{"system": "http://snomed.info/sct", "code": SURGICAL}]}],
            "code": {"text": name},
            "authoredOn": charts.now().isoformat(timespec="seconds"),
        }
        faults = {}
        if not name or not booking_of(booking, charts.rules.bookings, charts.rules.settings.lookups):
            faults["name"] = "Name an operation."
        if day and not _is_to_come(day, charts.now().date()):
            faults["day"] = "Give today or a day to come, or leave it empty."
        if faults:
            return _choice(charts, request, principal, fields, faults)

        if not _named(charts.planned(visit), name, day):
            charts.book(session, visit, booking | ({"occurrenceDateTime": day} if day else {}))
        return charts.redirect(
            request,
            f"operations/{found}" if (found := _named(charts.planned(visit), name, day)) else "patient",
        )

    @router.post("/operations/{operation_id}/remove", dependencies=[writer])
    def remove_operation(request: Request, operation_id: str) -> Response:
        session, visit, _ = charts.launched(request)
        for each in charts.planned(visit):
            if each.id == operation_id and each.request_id.startswith(BOOKED_HERE):
                charts.book(session, visit, _booking(visit, each.request_id, IN_ERROR))
        return charts.redirect(request, "patient")

    return router


def _named(planned: Iterable[BookedOperation], name: str, day: str) -> str | None:
    """So that a form which is sent twice makes one booking."""
    said = {(each.details["description"], (each.details["when"] or "")[:10]): each.id for each in planned}
    return said.get((name, day))


def _booking(visit: Visit, name: str, status: str) -> dict[str, Any]:
    subject = {"reference": f"Patient/{visit.person}"}
    return {
        "resourceType": "ServiceRequest",
        "id": name,
        "status": status,
        "intent": "plan",
        "subject": subject,
    }


def _is_to_come(day: str, today: date) -> bool:
    """The hospital's day may be behind the server's."""
    try:
        read = date.fromisoformat(day)
    except ValueError:
        return False
    return read.isoformat() == day and today - timedelta(days=1) <= read <= today + _FURTHEST_AHEAD
