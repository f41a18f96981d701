"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_TYPES: dict[str, Any] = {
    **{"time": sa.DateTime, "flag": sa.Boolean, "serial": _SERIAL, "integer": sa.BigInteger},
    "": sa.Text,
}
_PARENTS = {
    "patient": ("patient_id", "patients.id", "CASCADE"),
    "operation": ("operation_id", "operations.id", "CASCADE"),
    "prediction": ("prediction_id", "predictions.id", "CASCADE"),
    "model": ("model_version", "models.version", None),
}


def _table(
    name: str,
    key: str,
    others: str = "",
    *,
    parents: str = "",
    indexes: tuple[str, ...] = (),
    unique: str = "",
) -> None:
    """A column is ``name`` for text or ``name:type``, and ends in ``?`` if it may be null."""
    parts: list[Any] = []
    for written in f"{key} {others}".split():
        column, _, kind = written.rstrip("?").partition(":")
        parts.append(sa.Column(column, _TYPES[kind], nullable=written.endswith("?")))
    parts.append(
        sa.PrimaryKeyConstraint(*(each.partition(":")[0] for each in key.split()), name=f"pk_{name}")
    )
    for column, target, on_delete in (_PARENTS[parent] for parent in parents.split()):
        parts.append(sa.ForeignKeyConstraint([column], [target], f"fk_{name}_{column}", ondelete=on_delete))
    if unique:
        parts.append(sa.UniqueConstraint(*unique.split(), name="_".join(["uq", name, *unique.split()])))
    op.create_table(name, *parts)
    for index in indexes:
        op.create_index("_".join(["ix", name, *index.split()]), name, index.split())


def upgrade() -> None:
    _table("settings", "name", "value")
    _table("tokens", "kind digest", "expires_at:time?", indexes=("expires_at",))
    _table(
        "patients",
        "id",
        "revision changed_at:time stale:flag due_at:time? person_id banner?",
        indexes=("due_at", "person_id"),
    )
    _table(
        "resources",
        "kind id",
        "patient_id? body received_at:time",
        parents="patient",
        indexes=("patient_id",),
    )
    _table("mentions", "patient_id kind id", parents="patient", indexes=("kind id",))
    _table("receipts", "patient_id digest")
    _table("models", "version", "name body added_at:time origin")
    _table("deployments", "id:serial", "model_version action undo_to:integer? at:time actor", parents="model")
    _table(
        "operations",
        "id",
        "patient_id request_id status booked_for:time? began_at:time? details prediction_id?",
        parents="patient",
        indexes=("status booked_for",),
        unique="patient_id request_id",
    )
    _table(
        "predictions",
        "id",
        "operation_id made_at:time model_version risks inputs",
        parents="operation model",
        indexes=("operation_id made_at",),
    )
    _table("cases", "patient_id stay_id", "began_at:time outcomes features", parents="patient")
    _table(
        "estimates",
        "operation_id clinician",
        "prediction_id at:time blind:flag risks",
        parents="operation prediction",
        indexes=("prediction_id",),
    )
    _table("cards", "id", "prediction_id clinician", parents="prediction", indexes=("prediction_id",))
    _table("feedback", "prediction_id clinician at:time", "source verdict? comment?", parents="prediction")
    _table(
        "accesses",
        "id:serial",
        "at:time actor viewer? action patient_id? operation_id? showed_risk:flag",
        indexes=("at", "patient_id"),
    )
    trigger = "CREATE TRIGGER predictions_stand BEFORE UPDATE ON predictions"
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{trigger} BEGIN SELECT RAISE(ABORT, 'a prediction is never altered'); END")
    else:
        op.execute(
            "CREATE FUNCTION refuse_update() RETURNS trigger LANGUAGE plpgsql "
            "AS $$ BEGIN RAISE EXCEPTION 'a prediction is never altered'; END $$"
        )
        op.execute(f"{trigger} FOR EACH ROW EXECUTE FUNCTION refuse_update()")
