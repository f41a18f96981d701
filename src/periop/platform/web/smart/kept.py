"""A launch into the platform: the patient's records are stored, and so is the assessment."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from fastapi import APIRouter

from periop.ehr.sources.fhir.elements import Resource
from periop.platform.db.access import endings_of, record_access, records_of
from periop.platform.db.operations import BookedOperation, find_operation
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.ingestion import ingest
from periop.platform.fhir.loading import collection
from periop.platform.fhir.prefetch import Prefetch
from periop.platform.scoring.hooks import stored_operations
from periop.platform.scoring.last_read import keep_read
from periop.platform.scoring.rules import RecordRules
from periop.platform.web.access.sessions import Session, Visit
from periop.platform.web.pages.bedside import answer_routes, feedback_routes, patient_routes
from periop.platform.web.plumbing import Platform
from periop.platform.web.smart.charts import Charts

_WRITTEN = "the record system took the risk marked "


class KeptCharts(Charts):
    keeps = True

    def __init__(self, platform: Platform) -> None:
        super().__init__(platform.config, platform.gate.sessions)
        self._platform, self._database = platform, platform.database

    @property
    def rules(self) -> RecordRules:
        return self._platform.rules

    @property
    def has_panel(self) -> bool:
        return self._platform.has_panel

    @property
    def is_silent(self) -> bool:
        return self._platform.is_silent

    def now(self) -> datetime:
        return self._database.now()

    def take(self, session: Session, visit: Visit, records: Prefetch) -> None:
        visit.person = keep_read(
            self._database,
            session.caller,
            visit.fhir_base,
            visit.patient,
            records,
            self.rules.observation_codes,
        )
        with self._database.reading() as connection:
            visit.written = endings_of(connection, visit.person, _WRITTEN)

    def book(self, session: Session, visit: Visit, booking: Resource) -> None:
        ingest(self._database, read_bundle(collection([booking])), session.caller)

    def planned(self, visit: Visit) -> list[BookedOperation]:
        return stored_operations(self._platform.rescorer, visit.person) or []

    def is_theirs(self, visit: Visit, operation_id: str) -> bool:
        with self._database.reading() as connection:
            operation = find_operation(connection, operation_id)
            return operation is not None and operation.patient_id in records_of(connection, visit.person)

    def log_writing(self, session: Session, operation: BookedOperation) -> None:
        # Anybody may see it there, so no later estimate is blind.
        anybody, about = replace(session.caller, viewer=None), [(operation.patient_id, operation.id)]
        record_access(self._database, anybody, "wrote a risk to the record system", about, showed_risk=True)

    def note_written(self, session: Session, visit: Visit, operation: BookedOperation, mark: str) -> None:
        """A later launch must know too, since many servers ignore If-None-Exist."""
        super().note_written(session, visit, operation, mark)
        record_access(self._database, session.caller, _WRITTEN + mark, [(operation.patient_id, operation.id)])

    def operation_routes(self) -> Sequence[APIRouter]:
        return [routes(self, self._platform) for routes in (patient_routes, answer_routes, feedback_routes)]
