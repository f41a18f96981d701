"""What clinicians say: their own estimates, and what they make of the model's."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, delete, insert, select

from periop.platform.db.access import CARD, Caller, log_access, may_have_seen_risk
from periop.platform.db.database import AnyRow, Database
from periop.platform.db.operations import BookedOperation
from periop.platform.db.queries import put_new, rows_among
from periop.platform.db.schema import accesses, cards, estimates, feedback, models, operations, predictions

Verdict = Literal["agree", "too high", "too low", "accepted", "overridden"]
REVEALED = "chose to see the risks"
LONGEST_COMMENT = 2000


@dataclass(frozen=True)
class CardFeedback:
    card: str
    verdict: Verdict
    at: datetime
    comment: str | None


def record_estimate(
    database: Database, caller: Caller, operation: BookedOperation, risks: Mapping[str, float]
) -> bool:
    """A clinician's first estimate for an operation is their only one. Returns whether this was it."""
    assert operation.prediction is not None
    with database.writing() as connection:
        now = database.now()
        is_first = put_new(
            connection,
            estimates,
            operation_id=operation.id,
            clinician=caller.viewer,
            prediction_id=operation.prediction.id,
            at=now,
            blind=not may_have_seen_risk(connection, caller, operation.patient_id),
            risks=dict(risks),
        )
        if is_first:
            log_access(connection, now, caller, "gave an estimate", [(operation.patient_id, operation.id)])
    return is_first


def estimates_by(connection: Connection, caller: Caller, ids: Collection[str]) -> dict[str, AnyRow]:
    query = select(estimates).where(estimates.c.clinician == caller.viewer)
    return {row.operation_id: row for row in rows_among(connection, query, estimates.c.operation_id, ids)}


def revealed_to(connection: Connection, caller: Caller, among: Sequence[BookedOperation]) -> set[str]:
    """The operations whose risks this person has chosen to see without estimating."""
    query = select(accesses.c.operation_id).where(
        accesses.c.viewer == caller.viewer, accesses.c.action == REVEALED
    )
    ids = {each.patient_id for each in among}
    return {name for (name,) in rows_among(connection, query, accesses.c.patient_id, ids)}


def record_feedback(
    database: Database,
    caller: Caller,
    operation: BookedOperation,
    verdict: Verdict | None,
    comment: str | None,
) -> None:
    """It takes the place of this person's last on the same prediction. With nothing to say, that is withdrawn."""
    assert operation.prediction is not None
    whose = {"prediction_id": operation.prediction.id, "clinician": caller.viewer, "source": "page"}
    with database.writing() as connection:
        now, theirs = database.now(), select(feedback).filter_by(**whose)
        if last := connection.execute(theirs.order_by(feedback.c.at.desc())).first():
            if (last.verdict, last.comment) == (verdict, comment):
                return
            connection.execute(delete(feedback).filter_by(**whose, at=last.at))
        if verdict or comment:
            put_new(connection, feedback, **whose, at=now, verdict=verdict, comment=comment)
        action = "gave feedback" if verdict or comment else "withdrew feedback"
        log_access(connection, now, caller, action, [(operation.patient_id, operation.id)])


def feedback_on(connection: Connection, operation_ids: Collection[str]) -> Sequence[AnyRow]:
    query = (
        select(feedback, predictions.c.operation_id)
        .join(predictions)
        .where(predictions.c.operation_id.in_(operation_ids))
    )
    return connection.execute(query.order_by(feedback.c.at)).all()


def latest_comments(connection: Connection, skip: int, most: int) -> Sequence[AnyRow]:
    """On any operation, each with the name of the model that it was about."""
    query = (
        select(feedback, predictions.c.operation_id, *operations.c["patient_id", "details"], models.c.name)
        .select_from(
            feedback.join(predictions)
            .join(models)
            .join(operations, operations.c.id == predictions.c.operation_id)
        )
        .where(feedback.c.comment.is_not(None))
    )
    return connection.execute(query.order_by(feedback.c.at.desc()).offset(skip).limit(most)).all()


def issue_cards(database: Database, caller: Caller, shown: Sequence[BookedOperation]) -> list[str]:
    """Log that these operations are about to be shown, and give each card an id that feedback can name."""
    names = [str(uuid.uuid4()) for _ in shown]
    with database.writing(alone=False) as connection:
        now = database.now()
        for name, operation in zip(names, shown, strict=True):
            about, prediction = (
                [(operation.patient_id, operation.id or None)],
                next(iter(operation.shown), None),
            )
            log_access(connection, now, caller, CARD, about, showed_risk=prediction is not None)
            if prediction and prediction.id:
                card = {
                    "id": name,
                    "prediction_id": prediction.id,
                    "clinician": caller.viewer or caller.actor,
                }
                connection.execute(insert(cards), card)
    return names


def record_card_feedback(database: Database, caller: Caller, items: Sequence[CardFeedback]) -> int:
    """Returns how many of the items were about cards that showed a stored prediction."""
    query = select(cards, operations.c.patient_id, predictions.c.operation_id).select_from(
        cards.join(predictions).join(operations, operations.c.id == predictions.c.operation_id)
    )
    with database.writing() as connection:
        known = {
            row.id: row for row in rows_among(connection, query, cards.c.id, {item.card for item in items})
        }
        kept = [(item, known[item.card]) for item in items if item.card in known]
        for item, card in kept:
            row = {
                "prediction_id": card.prediction_id,
                "clinician": card.clinician,
                "at": item.at,
                "source": "card",
            }
            if put_new(connection, feedback, **row, verdict=item.verdict, comment=item.comment):
                about = [(card.patient_id, card.operation_id)]
                log_access(
                    connection, database.now(), Caller(caller.actor, card.clinician), "gave feedback", about
                )
    return len(kept)
