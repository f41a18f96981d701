"""A launch with no database. The patient's records and the answers are in memory, until the session ends."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from periop.ehr.records import SourceCoverage
from periop.ehr.sources.fhir.elements import Resource
from periop.errors import InputError
from periop.models.model import Model
from periop.platform.db.database import wall_clock
from periop.platform.db.models import base_name, check_usable, is_score, version_for
from periop.platform.db.operations import BookedOperation
from periop.platform.fhir.entries import SHARED, KeptResource
from periop.platform.fhir.histories import History
from periop.platform.fhir.prefetch import NOT_SUPPLIED, Prefetch, carried_despite
from periop.platform.fhir.references import digest_of
from periop.platform.scoring.assessment import Assessor
from periop.platform.scoring.hooks import unkept_operation
from periop.platform.scoring.joining import matched
from periop.platform.scoring.last_read import own_record
from periop.platform.scoring.rules import RecordOptions, RecordRules
from periop.platform.web.access.gate import Principal
from periop.platform.web.access.sessions import MemorySessions, Session, Visit
from periop.platform.web.browser import Fields
from periop.platform.web.config import Config
from periop.platform.web.pages.bedside import risk_values
from periop.platform.web.pages.scores import read_answers
from periop.platform.web.smart.charts import Charts

_Assessed = tuple[BookedOperation, dict[str, Any]]
"""An operation, and what the panel was given for it."""


class UnkeptCharts(Charts):
    keeps = False
    is_silent = False

    def __init__(
        self, config: Config, models: Sequence[Model], now: Callable[[], datetime] = wall_clock
    ) -> None:
        super().__init__(config, MemorySessions())
        self._rules, self._now = RecordRules.load(config.records or RecordOptions()), now
        for model in models:
            check_usable(model, self._rules.features)
        self._scores = {base_name(each) or each.name: version_for(each) for each in models if is_score(each)}
        self._panel = next((version_for(each) for each in models if not is_score(each)), None)
        if len(self._scores) + bool(self._panel) < len(models):
            raise InputError(
                "platform.rival_models",
                "A launch shows one panel, and one version of each score.",
                field="model",
            )

    @property
    def rules(self) -> RecordRules:
        return self._rules

    @property
    def has_panel(self) -> bool:
        return self._panel is not None

    def now(self) -> datetime:
        return self._now()

    def take(self, session: Session, visit: Visit, records: Prefetch) -> None:
        records.excuse_appointments(NOT_SUPPLIED)
        found = matched(None, records, visit.patient)
        visit.person, visit.records = own_record(found).id, [dict(each.resource) for each in found.fresh]

    def book(self, session: Session, visit: Visit, booking: Resource) -> None:
        visit.records = [*(each for each in visit.records if each["id"] != booking["id"]), dict(booking)]

    def planned(self, visit: Visit) -> list[BookedOperation]:
        return [operation for operation, _ in self._assessed(visit).values()]

    def is_theirs(self, visit: Visit, operation_id: str) -> bool:
        requests = (each["id"] for each in visit.records if each["resourceType"] == "ServiceRequest")
        return operation_id in (_page_of(visit, each) for each in requests)

    def log_writing(self, session: Session, operation: BookedOperation) -> None:
        """The record system has its own log."""

    def _assessed(self, visit: Visit) -> dict[str, _Assessed]:
        now, person = self.now(), visit.person
        entries = [
            KeptResource.of(each, None if each["resourceType"] in SHARED else person, now)
            for each in visit.records
        ]
        own = [each for each in entries if each.patient_id]
        history = History(
            [person], own, self._rules, now, visit.gaps, visit.words, carried=carried_despite(visit.gaps)
        )
        shared, coverage = [each for each in entries if not each.patient_id], SourceCoverage.of_names([])
        assessor = Assessor(self._rules, self._panel, shared, coverage, self._scores, with_cases=False)
        plans = {_page_of(visit, each.request_id): each for each in assessor.assess([history])[0].plans}
        return {
            name: (replace(unkept_operation(plan, history, assessor), id=name), plan.inputs)
            for name, plan in plans.items()
            if plan.status == "planned"
        }

    def _page(
        self, request: Request, principal: Principal, operation_id: str, form: Mapping[str, Any]
    ) -> Response:
        if (found := self._assessed(self.launched(request)[1]).get(operation_id)) is None:
            return self.redirect(request, "patient")
        operation, inputs = found
        values = risk_values(
            operation, inputs, self._scores, self._rules, self.now(), not operation.awaits_estimate, form
        )
        values |= {"is_open": True, "estimate": None, "judged": None, **form}
        return self.page(request, principal, "operation.html", 422 if form else 200, **values)

    def operation_routes(self) -> Sequence[APIRouter]:
        router = self.router()

        @router.get("/operations/{operation_id}")
        def show_operation(
            request: Request, principal: Annotated[Principal, Depends(self.admit("read"))], operation_id: str
        ) -> Response:
            return self._page(request, principal, operation_id, {})

        @router.post("/operations/{operation_id}/answers")
        def confirm_answers(
            request: Request,
            principal: Annotated[Principal, Depends(self.form("write"))],
            operation_id: str,
            fields: Fields,
        ) -> Response:
            word, faults = read_answers(self._scores, fields, principal.signature, self.now())
            if faults:
                return self._page(request, principal, operation_id, {"sent": fields, "faults": faults})
            visit = self.launched(request)[1]
            visit.words |= {each.request_id: word for each in self.planned(visit) if each.id == operation_id}
            return self.redirect(request, f"operations/{operation_id}")

        return [router]


def _page_of(visit: Visit, request_id: str) -> str:
    """It differs in each launch, and tells nothing of the patient."""
    return digest_of(f"{visit.salt} {request_id}")[:32]
