"""The launch itself: from the chart or standalone, through the record system's sign-in, to the patient's page."""

import secrets
from contextlib import suppress
from datetime import timedelta

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from periop.ehr.sources.fhir.resources import MALFORMED
from periop.errors import RemoteError
from periop.platform.fhir.banner import banner_of, name_of
from periop.platform.fhir.fetching import PatientSearch, kinds_to_read
from periop.platform.fhir.prefetch import read_prefetch
from periop.platform.web.access.gate import name_in, person_in
from periop.platform.web.access.handshake import Handshake, user_of
from periop.platform.web.access.sessions import LAUNCH_COOKIE, VISIT, Session, Visit
from periop.platform.web.browser import form_fields
from periop.platform.web.smart.charts import Charts
from periop.platform.web.smart.record_system import RecordSystem
from periop.remote.calls import client_of
from periop.vocabulary.text import printable


def launch_routes(charts: Charts) -> APIRouter:
    router, systems, handshake = charts.router(), charts.config.launchers, Handshake(charts, "callback")

    def system_at(address: str | None) -> RecordSystem:
        fitting = [each for each in systems if address is None or each.is_at(address)]
        if len(fitting) != 1:
            raise HTTPException(
                400,
                "periop has not been set up for this record system. "
                "The launch's iss must be the fhir_base of a record_system in periop's configuration.",
            )
        return fitting[0]

    @router.get("/launch")
    def launch(request: Request, iss: str | None = None, launch: str = "") -> Response:
        system = system_at(iss)
        scope = system.scopes(kinds_to_read(has_panel=charts.has_panel), is_standalone=not launch)
        asking = {"scope": scope, "aud": iss or system.fhir_base} | ({"launch": launch} if launch else {})
        return handshake.begin(request, system, system.fhir_base, system.endpoints(), **asking)

    @router.get("/callback")
    def finish(request: Request) -> Response:
        asked = handshake.asked(request)
        # Whatever happens next, the last patient must not be taken for this one.
        charts.sessions.end(request.cookies.get(LAUNCH_COOKIE, ""))
        system = system_at(asked.server)
        token = handshake.token(request, system, asked, system.endpoints())
        claims = user_of(token, asked, system.user_in, needs_nonce=False)
        session = Session(caller=person_in(claims), name=name_in(claims), rights=system.rights(claims))
        if not isinstance(patient := token.get("patient"), str) or not patient:
            raise HTTPException(
                400, "The record system named no patient. Open periop from a patient's chart."
            )
        session.visit = visit = Visit(
            fhir_base=system.fhir_base, token=token, patient=patient.removeprefix("Patient/")
        )
        _read_records(charts, system, session, visit)
        visit.token = {name: token[name] for name in token if name != "id_token" and system.write_back}
        planned = charts.planned(visit)
        charts.sessions.start(cookie := secrets.token_urlsafe(32), session, VISIT)
        response = charts.redirect(request, f"operations/{planned[0].id}" if len(planned) == 1 else "patient")
        charts.set_cookie(request, response, LAUNCH_COOKIE, cookie, VISIT)
        return handshake.end(request, response, asked)

    @router.post("/sign-out", dependencies=[Depends(form_fields)])
    def close(request: Request) -> Response:
        charts.sessions.end(request.cookies.get(LAUNCH_COOKIE, ""))
        response = charts.page(request, None, "closed.html")
        charts.set_cookie(request, response, LAUNCH_COOKIE, "", timedelta())
        return response

    @router.get("/jwks.json")
    def public_keys() -> Response:
        keys = {key["kid"]: key for each in systems for key in each.own_public_keys}
        return JSONResponse({"keys": list(keys.values())})

    return router


def _read_records(charts: Charts, system: RecordSystem, session: Session, visit: Visit) -> None:
    """Without the patient's own record it stops. Any other that cannot be read is a gap, which widens the risk."""
    bearer = {"access_token": visit.token["access_token"], "token_type": "Bearer"}
    with client_of(system.servers, system.seconds, token=bearer) as client:
        search = PatientSearch(client, system.fhir_base, visit.patient, charts.rules.observation_codes)
        patient = search.patient()
        kinds = set(kinds_to_read(has_panel=charts.has_panel)) - {"Patient"}
        records = read_prefetch({"patient": patient, **search.records(kinds)})
        records.gaps = search.under_merged_records(patient) | records.gaps
        if session.caller.known_to_ehr and not session.name:
            with suppress(RemoteError, *MALFORMED):
                session.name = printable(name_of(search.read(str(session.caller.viewer))) or "") or None
    charts.take(session, visit, records)
    has_died = bool(patient.get("deceasedBoolean") or patient.get("deceasedDateTime"))
    visit.banner, visit.gaps = banner_of(patient) | {"has_died": has_died}, records.gaps
    visit.bookings = [
        str(each["resource"].get("id")) for kind, each in records.entries if kind == "ServiceRequest"
    ]
