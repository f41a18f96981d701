"""Keeping predictions and cases in step with the resources, the live model and the time."""

import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from periop.ehr.records import SourceCoverage
from periop.platform.db.confirmations import last_confirmations
from periop.platform.db.database import AnyRow, Database
from periop.platform.db.models import Version, live_models
from periop.platform.db.queries import in_parts, put, rows_among, set_setting, setting
from periop.platform.db.schema import cases, deaths, operations, patients, predictions
from periop.platform.fhir.histories import History, ScoreRisks, TrackedBooking, merged_groups, read_entries
from periop.platform.fhir.ingestion import mark_stale, new_revision
from periop.platform.scoring.assessment import Assessor, Finding
from periop.platform.scoring.fulfilment import DAYS_LATE
from periop.platform.scoring.last_read import as_last_read, last_reads
from periop.platform.scoring.rules import RecordRules, options_in

_BATCH = 200
_ATTEMPTS = 3
_SOONEST, _LATEST = timedelta(minutes=10), timedelta(days=1)
_DERIVED = ("patient_id", "status", "booked_for", "began_at", "details", "prediction_id")


class Rescorer:
    """The work is done outside any transaction, and kept only if the patient has not changed meanwhile."""

    def __init__(self, database: Database, rules: RecordRules) -> None:
        self.database, self.rules = database, rules
        self._adopted = rules.fingerprint
        self._turn = threading.Lock()
        self._waiting: list[str] = []

    def refresh(self, ids: Collection[str]) -> None:
        """Return once these patients' new records are scored. Callers that arrive together share the work."""
        if not (ids := self._stale(ids)):
            return
        self._waiting.extend(ids)
        with self._turn:
            for _ in range(_ATTEMPTS):
                if not (stale := self._stale(ids)):
                    break
                others = [self._waiting.pop() for _ in range(min(len(self._waiting), _BATCH))]
                for part in in_parts({*stale, *self._stale(others)}, _BATCH):
                    self.rescore(part)
            del self._waiting[:-_BATCH]

    def _stale(self, ids: Collection[str]) -> list[str]:
        with self.database.reading() as connection:
            query = select(patients.c.id).where(patients.c.stale)
            return [name for (name,) in rows_among(connection, query, patients.c.id, ids)]

    def catch_up(self, stopping: Callable[[], bool] = lambda: False, grace: timedelta = timedelta()) -> int:
        """Look at every patient who has been due for ``grace``, and say how many there were."""
        due = select(patients.c.id).where(patients.c.due_at <= self.database.now() - grace)
        count = 0
        while not stopping():
            with self.database.reading() as connection:
                batch = list(connection.scalars(due.order_by(patients.c.due_at).limit(_BATCH)))
            if not batch:
                break
            self.rescore(batch)
            count += len(batch)
        return count

    def rescore(self, ids: Iterable[str], at: Mapping[str, datetime] | None = None) -> None:
        """``at`` gives patients a time other than now, for replaying a made-up hospital."""
        with self.database.reading() as connection:
            groups = merged_groups(connection, ids)
            before = _states(connection, [name for group in groups for name in group])
            assessor, histories = self.load(connection, groups)
        known = assessor.coverage
        for history in histories if at else ():
            history.now = (at or {}).get(history.ids[0], history.now)
        findings = assessor.assess(histories)
        with self.database.writing() as connection:
            after = _states(connection, list(before))
            if live_models(connection) != (assessor.version, assessor.scores):
                return
            current = [
                each for each in findings if all(before.get(n) == after.get(n) for n in each.history.ids)
            ]
            if assessor.coverage.names() != known.names():
                self._widen_coverage(connection, assessor.coverage)
            _write(connection, current, before, assessor)

    def load(self, connection: Connection, groups: list[list[str]]) -> tuple[Assessor, list[History]]:
        if (adopted := setting(connection, "rules")) != self._adopted:
            # Another process has been given new options, or has found a table edited.
            self.rules, self._adopted = RecordRules.load(options_in(connection)), adopted
        reads = last_reads(connection, [name for group in groups for name in group])
        ids, (panel, scores) = list(reads), live_models(connection)
        own, shared = read_entries(connection, ids)
        said, now = last_confirmations(connection, ids if scores else ()), self.database.now()
        died = {
            row.patient_id: row.died
            for row in rows_among(connection, select(deaths), deaths.c.patient_id, ids)
        }
        histories = [
            History(
                group,
                [entry for name in group for entry in own[name]],
                self.rules,
                now,
                confirmations={request: word for name in group for request, word in said[name].items()},
                registered_deaths={name: died[name] for name in group if name in died},
            )
            for group in groups
        ]
        coverage = self._coverage(connection)
        histories = [
            as_last_read(
                each, list(filter(None, map(reads.get, each.ids))), feed_has_drugs=coverage.medications
            )
            for each in histories
        ]
        return Assessor(self.rules, panel, shared, coverage, scores), histories

    def _widen_coverage(self, connection: Connection, seen: SourceCoverage) -> None:
        """The first drug ever posted turns everybody's "unknown" into "none"."""
        found = set(seen.names()) - set(self.rules.options.declared)
        set_setting(connection, "feed_carries", sorted({*setting(connection, "feed_carries", []), *found}))
        mark_stale(connection, self.database.now())

    def _coverage(self, connection: Connection) -> SourceCoverage:
        return SourceCoverage.of_names(
            [*self.rules.options.declared, *setting(connection, "feed_carries", [])]
        )


def _states(connection: Connection, ids: list[str]) -> dict[str, AnyRow]:
    query = select(patients.c.id, patients.c.revision, patients.c.changed_at)
    return {row.id: row for row in rows_among(connection, query, patients.c.id, ids)}


def _write(
    connection: Connection, findings: list[Finding], states: Mapping[str, AnyRow], assessor: Assessor
) -> None:
    marks = [
        {
            "key": name,
            "revision": new_revision(),
            "stale": False,
            "due_at": _next_look(finding, states[name].changed_at),
            "person_id": finding.history.person(name),
            "banner": finding.history.banner(name),
            "tallies": finding.tallies if name == min(set(finding.history.ids) & states.keys()) else None,
        }
        for finding in findings
        for name in finding.history.ids
        if name in states
    ]
    if not marks:
        return
    ids = [mark["key"] for mark in marks]
    connection.execute(update(patients).where(patients.c.id == bindparam("key")), marks)
    _write_operations(connection, findings, ids, assessor)
    for part in in_parts(ids):
        connection.execute(delete(cases).where(cases.c.patient_id.in_(part)))
    put(connection, cases, [vars(case) for finding in findings for case in finding.cases])


def _write_operations(
    connection: Connection, findings: list[Finding], ids: list[Any], assessor: Assessor
) -> None:
    standing = select(operations, *predictions.c["model_version", "inputs", "gaps"]).outerjoin(
        predictions, predictions.c.id == operations.c.prediction_id
    )
    held = {
        (row.patient_id, row.request_id): row
        for row in rows_among(connection, standing, operations.c.patient_id, ids)
    }
    assessed = [
        each["prediction"] for row in held.values() for each in row.details.get("scores", {}).values()
    ]
    before = {
        row.id: row
        for row in rows_among(connection, select(predictions), predictions.c.id, filter(None, assessed))
    }
    rows, made, version = [], list[dict[str, Any]](), assessor.version
    for history, plan in ((each.history, plan) for each in findings for plan in each.plans):
        # A merge may have moved the booking to another of the patient's records.
        keys = ((name, plan.request_id) for name in (plan.patient_id, *history.ids))
        old = next((held.pop(key) for key in keys if key in held), None)
        row: dict[str, Any] = _operation(history, plan) | {"id": old.id if old else str(uuid.uuid4())}
        row["prediction_id"] = old.prediction_id if old and (plan.risks or plan.status != "planned") else None
        new = {"operation_id": row["id"], "made_at": history.now}
        if version and plan.risks and not _is_unchanged(old, version, plan):
            made.append(new | _prediction(version, plan, None))
            row["prediction_id"] = made[-1]["id"]
        scores = old.details.get("scores", {}) if old else {}
        if plan.status != "planned":
            row["details"] |= {"scores": scores, "answers": old.details.get("answers", {}) if old else {}}
        else:
            row["details"]["scores"] = {}
        for name, found in plan.scores.items():
            live, last = assessor.scores[name], scores.get(name, {}).get("prediction")
            if found.risks and not _is_unchanged(before.get(last), live, found):
                made.append(new | _prediction(live, found, name))
                last = made[-1]["id"]
            entry = {
                "version": live.id,
                "prediction": last if found.risks else None,
                "problem": found.problem,
            }
            if found.problem:
                entry["since"] = scores.get(name, {}).get("since", history.now.isoformat())
            row["details"]["scores"][name] = entry
        rows.append(row)
    put(connection, operations, rows, _DERIVED)
    if made:
        connection.execute(insert(predictions), made)
    for part in in_parts(row.id for row in held.values()):
        connection.execute(update(operations).where(operations.c.id.in_(part)).values(status="withdrawn"))


def _is_unchanged(old: AnyRow | None, version: Version, found: TrackedBooking | ScoreRisks) -> bool:
    return bool(
        old and (old.model_version, old.inputs, old.gaps or {}) == (version.id, found.inputs, found.gaps)
    )


def _prediction(version: Version, found: TrackedBooking | ScoreRisks, score: str | None) -> dict[str, Any]:
    said = {"risks": found.risks, "inputs": found.inputs, "gaps": found.gaps}
    return {"id": str(uuid.uuid4()), "model_version": version.id, "score": score, **said}


def _operation(history: History, plan: TrackedBooking) -> dict[str, Any]:
    return {
        "patient_id": plan.patient_id,
        "request_id": plan.request_id,
        "status": plan.status,
        "booked_for": history.instant(plan.when, end_of_day=True),
        "began_at": history.instant(plan.began),
        "details": plan.details(history),
    }


def _next_look(finding: Finding, changed_at: datetime) -> datetime | None:
    """Time alone changes what is known: a result's assumed delay passes, an answer goes stale, or the day of
    admission begins.

    So look again, soon after new records or shortly before the operation, and otherwise daily until
    it is overdue.
    """
    history, waits = finding.history, []
    for plan in finding.plans:
        booked = history.instant(plan.when, end_of_day=True)
        if (
            plan.status == "planned"
            and (plan.risks or plan.scores)
            and (booked is None or booked > history.now)
        ):
            waits += [history.now - changed_at, _LATEST if booked is None else (booked - history.now) / 4]
        elif plan.status == "planned" and booked and booked < history.now < booked + DAYS_LATE:
            waits.append(booked + DAYS_LATE - history.now)
    return history.now + min(max(min(waits), _SOONEST), _LATEST) if waits else None
