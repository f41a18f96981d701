"""Reading booked operations and their predictions."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, Self

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from periop.platform.db.database import AnyRow
from periop.platform.db.models import Version, version_of
from periop.platform.db.queries import rows_among
from periop.platform.db.schema import operations, patients, predictions, resources
from periop.platform.scoring.gaps import FOR_OTHERS, Gaps

View = Literal["upcoming", "undated", "overdue", "held", "cancelled", "performed"]
Standing = Literal["current", "superseded", "retracted", "cancelled", "withdrawn"]
# A list that runs late keeps its patients.
_STAYS_LISTED = timedelta(hours=12)
_LOOKED_AT_FOR_SURGEONS = 2000


@dataclass(frozen=True)
class StoredPrediction:
    """``risks`` has each outcome's ``low`` and ``high``, which differ only if a missing input leaves the risk open."""

    id: str
    made_at: datetime
    version: Version
    risks: dict[str, dict[str, float]]
    gaps: Gaps
    score: str | None = None
    """The score that it is of, if it is not the panel's."""

    @property
    def maybe_high(self) -> list[str]:
        """The outcomes whose range of risks has the cut-off inside it."""
        return [name for name in self._reaching("high") if name not in self.high_risks]

    @property
    def high_risks(self) -> list[str]:
        """The outcomes whose risk is at or above the model's cut-off."""
        return self._reaching("low")

    def _reaching(self, end: str) -> list[str]:
        return [
            each.name
            for each in self.version.model.reported
            if each.name in self.risks
            and each.cut_off is not None
            and self.risks[each.name][end] >= each.cut_off
        ]


@dataclass(frozen=True)
class StoredScore:
    """One score's assessment, or the ``problem`` that leaves it without one."""

    name: str
    version: Version
    prediction: StoredPrediction | None
    problem: str | None

    @property
    def is_for_others(self) -> bool:
        return (self.problem or "").startswith(FOR_OTHERS)


@dataclass(frozen=True)
class BookedOperation:
    """``details`` are those of ``TrackedBooking.details``, and ``banner`` is that of ``History.banner``."""

    id: str
    patient_id: str
    person_id: str
    request_id: str
    status: str
    booked_for: datetime | None
    began_at: datetime | None
    details: dict[str, Any]
    banner: dict[str, Any] | None
    stale: bool
    standing_id: str | None
    prediction: StoredPrediction | None
    scores: Sequence[StoredScore] = ()

    @classmethod
    def of(cls, connection: Connection, row: AnyRow) -> Self:
        *own, name, made_at, version, risks, gaps, score = row
        return cls(
            *own,
            name
            and StoredPrediction(
                name,
                made_at,
                version_of(connection, version).form_of(gaps or {}),
                risks,
                gaps or Gaps(),
                score,
            ),
        )  # type: ignore[call-arg]

    @property
    def assessed(self) -> list[StoredPrediction]:
        """The scores' predictions."""
        return [each.prediction for each in self.scores if each.prediction]

    @property
    def awaits_estimate(self) -> bool:
        """A score asks for the team's own estimate, which any risk would sway."""
        return self.status == "planned" and any(each.gaps.get("awaits_estimate") for each in self.assessed)

    @property
    def shown(self) -> list[StoredPrediction]:
        """What a card or a list may show: the scores' predictions, and then the panel's."""
        return [] if self.awaits_estimate else [*self.assessed, *filter(None, [self.prediction])]

    @property
    def when(self) -> datetime | None:
        """The booked time on the hospital's clock. Midnight is a date with no time."""
        return datetime.fromisoformat(self.details["when"]) if self.details["when"] else None

    @property
    def is_synthetic(self) -> bool:
        return bool(self.banner and self.banner["synthetic"])

    @property
    def standing(self) -> Standing:
        """What has happened to ``prediction`` since it was made. It is ``retracted`` if there is now no risk."""
        if self.status in ("withdrawn", "cancelled", "died"):
            return "withdrawn" if self.status == "withdrawn" else "cancelled"
        if self.prediction and not self.prediction.id:
            return "current"
        if self.prediction and self.prediction.score:
            if self.prediction.id in (
                each.get("prediction") for each in self.details.get("scores", {}).values()
            ):
                return "current"
            own = self.details.get("scores", {}).get(self.prediction.score, {})
            return "superseded" if own.get("prediction") else "retracted"
        if self.standing_id is None:
            return "retracted"
        return "current" if self.prediction and self.prediction.id == self.standing_id else "superseded"

    def is_overdue(self, now: datetime) -> bool:
        return self.status == "planned" and self.booked_for is not None and self.booked_for < now

    def local(self, instant: datetime) -> datetime:
        return instant.astimezone(timezone(timedelta(minutes=self.details["offset"])))


_COLUMNS = select(
    *operations.c["id", "patient_id"],
    patients.c.person_id,
    *operations.c["request_id", "status", "booked_for", "began_at", "details"],
    *patients.c["banner", "stale"],
    operations.c.prediction_id,
    *predictions.c["id", "made_at", "model_version", "risks", "gaps", "score"],
)
_PREDICTIONS = select(*predictions.c["id", "made_at", "model_version", "risks", "gaps", "score"])
_WITH_PATIENT = operations.join(patients)
_STANDING = _COLUMNS.select_from(
    _WITH_PATIENT.outerjoin(predictions, predictions.c.id == operations.c.prediction_id)
)
_EVERY = _COLUMNS.select_from(_WITH_PATIENT.join(predictions, predictions.c.operation_id == operations.c.id))
_OF_PERSON = _STANDING.where(patients.c.person_id == bindparam("person"))
_BODIES = select(resources.c.body).where(resources.c.patient_id == bindparam("id"))
_PATIENT = select(patients).where(patients.c.id == bindparam("id"))


def _operations(connection: Connection, rows: Iterable[AnyRow]) -> list[BookedOperation]:
    found = [BookedOperation.of(connection, row) for row in list(rows)]
    standing = [each.details.get("scores", {}) for each in found]
    ids = [score["prediction"] for each in standing for score in each.values() if score["prediction"]]
    made = {
        name: StoredPrediction(name, at, version_of(connection, version), risks, gaps, score)
        for name, at, version, risks, gaps, score in rows_among(
            connection, _PREDICTIONS, predictions.c.id, ids
        )
    }

    def stored(name: str, score: dict[str, Any]) -> StoredScore:
        version = version_of(connection, score["version"])
        return StoredScore(name, version, made.get(score["prediction"]), score["problem"])

    return [
        replace(each, scores=[stored(*pair) for pair in scores.items()]) if scores else each
        for each, scores in zip(found, standing, strict=True)
    ]


def find_patient(connection: Connection, patient_id: str) -> AnyRow | None:
    return connection.execute(_PATIENT, {"id": patient_id}).first()


def find_operation(connection: Connection, operation_id: str) -> BookedOperation | None:
    rows = connection.execute(_STANDING.where(operations.c.id == operation_id))
    return next(iter(_operations(connection, rows)), None)


def bodies_of(connection: Connection, patient_id: str) -> set[str]:
    return set(connection.scalars(_BODIES, {"id": patient_id}))


def planned_for(connection: Connection, person_id: str) -> list[BookedOperation]:
    """Soonest first."""
    # The status is tested here, or SQLite may choose its index and walk through every planned operation.
    found = _operations(connection, connection.execute(_OF_PERSON, {"person": person_id}))
    planned = (each for each in found if each.status == "planned")
    return sorted(planned, key=lambda each: (each.when or datetime.max, each.request_id))


def _in_view(view: View, now: datetime) -> ColumnElement[bool]:
    planned, booked = operations.c.status == "planned", operations.c.booked_for
    return {
        "upcoming": planned & (booked >= now - _STAYS_LISTED),
        "undated": planned & booked.is_(None),
        "overdue": planned & (booked < now - _STAYS_LISTED),
        "held": operations.c.status == "on hold",
        "cancelled": operations.c.status.in_(["cancelled", "died"]),
        "performed": operations.c.status == "performed",
    }[view]


def count_in(connection: Connection, view: View, now: datetime) -> int:
    return connection.execute(select(func.count()).where(_in_view(view, now))).scalar_one()


def worklist(
    connection: Connection,
    view: View,
    now: datetime,
    skip: int,
    most: int,
    among: Collection[str] | None = None,
) -> list[BookedOperation]:
    """What is to come, soonest first; or what is past, latest first."""
    booked = operations.c.booked_for
    order = booked if view == "upcoming" else booked.desc().nulls_last()
    query = _STANDING.where(_in_view(view, now)).order_by(order, operations.c.id).offset(skip).limit(most)
    if among is not None:
        query = query.where(operations.c.id.in_(among))
    return _operations(connection, connection.execute(query))


def labels_in(connection: Connection, view: View, now: datetime) -> Iterator[AnyRow]:
    """The id, details and banner of each operation in a view, latest first."""
    query = select(operations.c.id, operations.c.details, patients.c.banner).select_from(_WITH_PATIENT)
    return iter(connection.execute(query.where(_in_view(view, now)).order_by(operations.c.booked_for.desc())))


def surgeons_in(connection: Connection, view: View, now: datetime) -> list[str]:
    """Those of a view's latest operations."""
    query = select(operations.c.details).where(_in_view(view, now)).order_by(operations.c.booked_for.desc())
    named = {details["surgeon"] for details in connection.scalars(query.limit(_LOOKED_AT_FOR_SURGEONS))}
    return sorted(filter(None, named), key=str.casefold)


def with_those_replaced(connection: Connection, operation: BookedOperation) -> list[str]:
    """The ids of an operation and of the bookings that it replaced."""
    earlier = operations.c.request_id.in_(operation.details.get("replaces", []))
    query = select(operations.c.id).join(patients).where(patients.c.person_id == operation.person_id, earlier)
    return [operation.id, *connection.scalars(query)]


def as_predicted(connection: Connection, prediction_id: str) -> BookedOperation | None:
    """The operation, with this prediction in place of the one that stands."""
    rows = connection.execute(_EVERY.where(predictions.c.id == prediction_id))
    return next(iter(_operations(connection, rows)), None)


def predictions_for(connection: Connection, person_id: str) -> list[BookedOperation]:
    """An entry for every prediction ever made, latest first."""
    query = _EVERY.where(patients.c.person_id == person_id).order_by(
        predictions.c.made_at.desc(), predictions.c.id
    )
    return _operations(connection, connection.execute(query))


def inputs_of(connection: Connection, prediction_id: str) -> dict[str, Any]:
    """Every predictor that was known. One that is absent was not measured, unless `gaps.is_unknown`."""
    inputs: dict[str, Any] = connection.scalar(
        select(predictions.c.inputs).where(predictions.c.id == prediction_id)
    )
    return inputs
